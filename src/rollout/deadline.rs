//! When a deployment is given up on: once it has made no progress for `progressDeadlineSeconds`.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::evidence::ServiceState;
use super::history::Attempt;
use crate::api::{EcsServiceSpec, Strategy};
use crate::model::service_config::Rollout;

/// The furthest that a deployment has come. Tasks that crash and start again do not move it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// Its running tasks, less those that it has yet to replace.
    pub lead: i32,
    pub at: Timestamp,
}

pub fn seconds(spec: &EcsServiceSpec) -> i32 {
    spec.deployment.as_ref().and_then(|deployment| deployment.progress_deadline_seconds).unwrap_or(900)
}

/// The clock starts once ECS has the deployment, so waiting for a rate limit or a load balancer does
/// not count, and starts again with each step forward. It stands still during a pause.
fn clock_start(attempt: &Attempt) -> Option<Timestamp> {
    if attempt.promotion.paused_at.is_some() {
        return None;
    }
    let began =
        attempt.deployment.as_ref()?.created.max(attempt.started).max(attempt.promotion.resumed.unwrap_or_default());
    Some(attempt.progress.map_or(began, |progress| progress.at.max(began)))
}

/// When the attempt's deployment has to have moved forward.
pub fn of(attempt: &Attempt, spec: &EcsServiceSpec) -> Option<Timestamp> {
    // On a network load balancer, ECS adds ten minutes to each of three stages of a shift.
    let added = if spec.has_network_route() && spec.strategy() != Strategy::Rolling { 30 } else { 0 };
    let waiting = Rollout::of(spec).waiting_minutes() + added;
    let allowed = SignedDuration::from_secs(i64::from(seconds(spec)) + waiting * 60);
    clock_start(attempt)?.checked_add(allowed).ok()
}

/// When half of the time is gone. Until then, progress is worth neither a write nor a further read.
pub fn halfway(attempt: &Attempt, spec: &EcsServiceSpec) -> Option<Timestamp> {
    of(attempt, spec)?.checked_sub(SignedDuration::from_secs(i64::from(seconds(spec) / 2))).ok()
}

/// How far the primary deployment has come. `is_draining` says that a load balancer has healthy targets
/// and is draining others. That is progress for as long as it lasts, unless it is failed tasks that drain.
pub fn advance(known: Option<Progress>, state: &ServiceState, is_draining: bool, now: Timestamp) -> Option<Progress> {
    let (primary, others) = state.deployments.split_first()?;
    let lead = primary.running - others.iter().map(|deployment| deployment.running).sum::<i32>();
    let Some(known) = known else {
        return Some(Progress { lead, at: if primary.running > 0 { now } else { primary.created } });
    };
    let has_trouble = primary.failed_tasks > 0 || state.trouble.iter().any(|event| event.at >= known.at);
    let drains_old_tasks = is_draining && primary.running > 0 && !has_trouble;
    Some(if lead > known.lead || drains_old_tasks { Progress { lead: lead.max(known.lead), at: now } } else { known })
}
