use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::Host;
use super::history::{images, serving};
use super::release::report;
use super::target::{SERVICES, TargetFlags};
use crate::api::{Metadata, annotation};
use crate::controller::revisions;
use crate::planner::service::{requested_revision, rollback_request};
use crate::rollout::history::Entry;

/// Serve an earlier revision in place of the spec
///
/// It runs no pre-deploy step and leaves the spec as it is, so Git has nothing to undo. It holds
/// until the spec or one of its ConfigMaps changes, or until --cancel.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator rollback web -n shop
  ecs-operator rollback web --to 12
  ecs-operator rollback web --cancel")]
pub struct Args {
    /// The revision's number in `history` [default: the last that served before the latest release]
    #[arg(long, value_name = "NUMBER")]
    to: Option<i64>,
    /// Roll the spec out again, even if it has failed or been aborted before
    #[arg(long, conflicts_with = "to")]
    cancel: bool,
    #[command(flatten)]
    target: TargetFlags,
}

pub async fn run(args: &Args, host: &dyn Host) -> Result<ExitCode> {
    let target = args.target.connect(host, SERVICES).await?;
    let meta = target.object.meta();
    let entries = revisions::list(&target.client, meta).await?;
    if args.cancel {
        ensure!(meta.annotation(annotation::ROLLBACK_TO).is_some(), "the {} is not rolled back", target.title());
        target.annotate(annotation::ROLLBACK_TO, None).await?;
        let of_spec = entries.iter().filter(|entry| entry.attempt.generation == meta.generation());
        let failed = of_spec.filter(|entry| entry.attempt.failed().is_some()).map(Entry::number).next_back();
        let retry = failed.map(|number| format!(", and so tries revision {number} again, which has failed before"));
        return report(host, &target, &format!("returns to its spec{}", retry.unwrap_or_default()));
    }
    let entry = choose(&entries, args.to, requested_revision(meta))?;
    let request = rollback_request(entry.number(), meta, &target.service()?.spec);
    target.annotate(annotation::ROLLBACK_TO, Some(request)).await?;
    let verb = if serving(&entries).is_some_and(|it| it.order == entry.order) { "stays on" } else { "returns to" };
    report(host, &target, &format!("{verb} revision {} ({})", entry.number(), images(entry).join(", ")))
}

/// `pinned` is the revision that an earlier rollback has asked for. It may serve under a newer number.
fn choose(entries: &[Entry], number: Option<i64>, pinned: Option<i64>) -> Result<&Entry> {
    let has_spec = |entry: &Entry| entry.content.as_ref().is_some_and(|content| content.stored.found.is_none());
    let Some(number) = number else {
        let serving = serving(entries).context("no revision has been rolled out yet")?;
        // While a later one is on its way or has failed, the one that serves is the one to return to.
        let is_superseded = entries.last().is_some_and(|newest| !newest.attempt.outcome.is_rolled_out());
        if is_superseded && pinned.is_none() && has_spec(serving) {
            return Ok(serving);
        }
        let present = pinned.unwrap_or(serving.number());
        let earlier = entries.iter().filter(|entry| entry.number() < present);
        let usable = earlier.filter(|entry| entry.attempt.was_rolled_out() && has_spec(entry));
        return usable
            .max_by_key(|entry| entry.number())
            .with_context(|| format!("no revision before {present} can be returned to; `history` lists them"));
    };
    let entry = entries.iter().find(|entry| entry.number() == number);
    let entry = entry.with_context(|| format!("there is no revision {number}; `history` lists them"))?;
    ensure!(has_spec(entry), "revision {number} is the service as it was adopted, which has no spec");
    ensure!(entry.attempt.was_rolled_out(), "revision {number} has never been rolled out");
    Ok(entry)
}
