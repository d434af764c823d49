//! `promote`, `abort` and `restart`, each of which sets the annotation of its name.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::Host;
use super::output::escaped;
use super::target::{SERVICES, Target, TargetFlags};
use crate::api::annotation;
use crate::controller::revisions;
use crate::rollout::history::Outcome;

/// Let a rollout that waits for a promotion take its next step
///
/// The approval counts for the pause that the rollout is at now, and for no later one.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator promote web -n shop")]
pub struct PromoteArgs {
    #[command(flatten)]
    target: TargetFlags,
}

/// End the rollout in progress, and go back to the revision that served before
///
/// The service is then Stalled until its spec changes, or the reconcile annotation asks for another try.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator abort web -n shop")]
pub struct AbortArgs {
    #[command(flatten)]
    target: TargetFlags,
}

/// Replace a service's tasks with new ones of the same revision
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator restart web -n shop && ecs-operator status web -n shop --watch")]
pub struct RestartArgs {
    #[command(flatten)]
    target: TargetFlags,
}

pub async fn promote(args: &PromoteArgs, host: &dyn Host) -> Result<ExitCode> {
    let target = args.target.connect(host, SERVICES).await?;
    let shift = target.service()?.status.as_ref().and_then(|status| status.shift.as_ref());
    let (percent, pause) = shift
        .and_then(|shift| Some((shift.percent, shift.pause.clone()?)))
        .with_context(|| format!("the {} does not wait for a promotion{}", target.title(), present_state(&target)))?;
    target.annotate(annotation::PROMOTE, Some(format!("{pause}.{}", new_value(&target)))).await?;
    report(host, &target, &format!("goes on from {percent}% of the traffic"))
}

pub async fn abort(args: &AbortArgs, host: &dyn Host) -> Result<ExitCode> {
    let target = args.target.connect(host, SERVICES).await?;
    let newest = revisions::list(&target.client, target.object.meta()).await?.pop();
    let running = newest.filter(|entry| entry.attempt.outcome == Outcome::Running).with_context(|| {
        format!("the {} has no rollout in progress; `rollback` undoes one that has ended", target.title())
    })?;
    target.annotate(annotation::ABORT, Some(new_value(&target))).await?;
    report(host, &target, &format!("gives up revision {}", running.number()))
}

pub async fn restart(args: &RestartArgs, host: &dyn Host) -> Result<ExitCode> {
    let target = args.target.connect(host, SERVICES).await?;
    ensure!(target.service()?.spec.suspend != Some(true), "the {} is suspended; resume it first", target.title());
    target.annotate(annotation::RESTART, Some(new_value(&target))).await?;
    let is_shifting = target.service()?.status.as_ref().is_some_and(|status| status.shift.is_some());
    report(
        host,
        &target,
        if is_shifting { "replaces its tasks once its rollout has ended" } else { "replaces its tasks" },
    )
}

/// No annotation of the object has had it before, since setting one changes it.
fn new_value(target: &Target) -> String {
    target.object.meta().resource_version.clone().unwrap_or_default()
}

fn present_state(target: &Target) -> String {
    let ready = target.object.conditions().iter().find(|condition| condition.type_ == "Ready");
    ready.map(|ready| format!(" ({}: {})", ready.reason, ready.message)).unwrap_or_default()
}

pub fn report(host: &dyn Host, target: &Target, what: &str) -> Result<ExitCode> {
    host.print(escaped(format!("The {} {what}. {}", target.title(), target.watch_advice())))?;
    Ok(ExitCode::SUCCESS)
}
