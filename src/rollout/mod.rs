//! Which revision to converge, and why one failed. Nothing here does I/O.

pub mod deadline;
pub mod diagnosis;
pub mod evidence;
pub mod history;
pub mod network;
pub mod promotion;
pub mod run;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

use self::evidence::{DeploymentState, Event, ServiceState};
use self::history::{Attempt, Failed, History, Outcome};
use crate::api::{EcsServiceSpec, OnFailure};
use crate::model::service_config::Rollout;

/// What to do about the revision that the spec asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RolloutAction {
    /// Admit and record it, as a new attempt.
    Begin,
    /// Converge it, and watch whether it works.
    Attempt,
    /// Converge it. It has worked, so nothing that happens to it now rolls it back.
    Maintain,
    /// It failed: converge the last good one.
    RollBack,
    /// It failed, and nothing ever worked: remove what it made.
    Undo,
    /// It failed: leave things as they are.
    Hold,
}

/// What can make a failed revision worth another try.
#[derive(Clone, Debug, Default)]
pub struct Signals {
    pub now: Timestamp,
    /// The `reconcile` annotation.
    pub retry: Option<String>,
    pub environment_generation: Option<i64>,
    /// How long to wait after a failure that something outside the revision caused.
    pub blocked_wait: Duration,
    /// Whether the deployment that was given up on has completed after all.
    pub recovered: bool,
}

pub fn choose(history: &History, hash: &str, on_failure: OnFailure, signals: &Signals) -> RolloutAction {
    let Some(attempt) = history.newest().map(|entry| &entry.attempt).filter(|attempt| attempt.hash == hash) else {
        return RolloutAction::Begin;
    };
    let failed = match &attempt.outcome {
        Outcome::Running | Outcome::Completed => return RolloutAction::Attempt,
        Outcome::Good => return RolloutAction::Maintain,
        Outcome::Failed(failed) => failed,
    };
    let action = after_failure(history, on_failure);
    let retries = (signals.retry.is_some() && signals.retry != attempt.retry)
        || failed.environment_generation.is_some_and(|then| Some(then) != signals.environment_generation)
        || retry_at(failed, signals.blocked_wait).is_some_and(|at| signals.now >= at)
        || (action == RolloutAction::Hold && signals.recovered);
    if retries { RolloutAction::Begin } else { action }
}

/// What to do while the newest revision stays failed.
pub fn after_failure(history: &History, on_failure: OnFailure) -> RolloutAction {
    let is_hopeless_first = |attempt: &Attempt| attempt.first && attempt.failed().is_some_and(|failed| !failed.blocked);
    let failed = history.newest().and_then(|entry| entry.attempt.failed());
    let is_aborted = failed.is_some_and(|failed| failed.failure.reason == diagnosis::Cause::Aborted.to_string());
    match on_failure {
        _ if is_aborted && history.fallback().is_some() => RolloutAction::RollBack,
        OnFailure::Rollback if history.fallback().is_some() => RolloutAction::RollBack,
        OnFailure::Rollback if history.newest().is_some_and(|entry| is_hopeless_first(&entry.attempt)) => {
            RolloutAction::Undo
        }
        _ => RolloutAction::Hold,
    }
}

/// Whether another try takes nothing from what serves. With no room for extra tasks, ECS stops the old ones first.
pub fn is_safe_to_retry(attempt: &Attempt, spec: &EcsServiceSpec, has_fallback: bool) -> bool {
    !has_fallback || attempt.deployment.is_none() || Rollout::of(spec).maximum_percent > 100
}

pub fn retry_at(failed: &Failed, blocked_wait: Duration) -> Option<Timestamp> {
    failed.blocked.then(|| failed.at.saturating_add(blocked_wait).unwrap_or(Timestamp::MAX))
}

/// After this many failed tasks, ECS's circuit breaker would have ended a deployment of few tasks.
const FAILED_TASKS: i32 = 3;

/// ECS watches a deployment only until it completes, which with no tasks is at once. This judges such a one
/// when it has had tasks to start for `tried`.
pub fn judge_first_tasks(spec: &EcsServiceSpec, state: &ServiceState, tried: Duration) -> Option<Ending> {
    let seconds = deadline::seconds(spec);
    if state.primary()?.failed_tasks >= FAILED_TASKS {
        return Some(Ending::Abandoned("it completed with no tasks, and those started since keep failing".into()));
    }
    (tried.as_secs() > seconds.unsigned_abs().into()).then_some(Ending::Overdue { seconds })
}

/// How an attempt came to nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// ECS gave up on it, for this reason if it said one.
    Abandoned(String),
    Overdue {
        seconds: i32,
    },
}

/// Whether AWS shows that a service has served. `healthy_targets` is None for one with no target group.
pub fn has_served(state: &ServiceState, healthy_targets: Option<usize>) -> bool {
    let mut deployments = state.deployments.iter();
    let has_completed = deployments.clone().any(|deployment| deployment.state == DeploymentState::Completed);
    let serves_now = match healthy_targets {
        Some(count) => count > 0,
        None => deployments.any(|deployment| deployment.running > 0 && deployment.failed_tasks == 0),
    };
    has_completed || serves_now
}

/// What has become of the revision in the primary deployment, as another is about to replace it.
pub fn outcome_when_replaced(state: &ServiceState, healthy_targets: Option<usize>) -> Outcome {
    match state.deployments.as_slice() {
        [primary, ..] if primary.state == DeploymentState::Completed && primary.running > 0 => Outcome::Good,
        // With older tasks beside it, the healthy targets may be theirs.
        [only] if only.state != DeploymentState::Failed && has_served(state, healthy_targets) => Outcome::Completed,
        _ => Outcome::Running,
    }
}

/// The id of a deployment that began and failed during this try without having been recorded, as when
/// the operator dies right after `UpdateService`. Once ECS has rolled it back, only its event is left.
pub fn unrecorded_failure<'a>(attempt: &Attempt, state: &'a ServiceState) -> Option<&'a str> {
    let deployment = attempt.deployment.as_ref();
    let since = deployment.map_or(attempt.started, |deployment| deployment.created.max(attempt.started));
    let id = state.trouble.iter().filter(|event| event.at >= since).find_map(Event::failed_deployment)?;
    let is_known =
        attempt.predecessors.iter().chain(deployment.map(|deployment| &deployment.id)).any(|known| known == id);
    (!is_known).then_some(id)
}

/// A rollback by ECS ends as COMPLETED, so what counts is whose deployment is the primary one.
pub fn judge(attempt: &Attempt, spec: &EcsServiceSpec, state: &ServiceState, now: Timestamp) -> Option<Ending> {
    let (deployment, primary) = (attempt.deployment.as_ref()?, state.primary()?);
    let ours = state.deployments.iter().find(|live| live.id == deployment.id);
    if let Some(failed) = ours.filter(|ours| ours.state == DeploymentState::Failed) {
        return Some(Ending::Abandoned(failed.reason.clone()));
    }
    if primary.id != deployment.id {
        let is_named = |event: &Event| event.failed_deployment() == Some(&deployment.id);
        let was_undone = primary.created < deployment.created || state.trouble.iter().any(is_named);
        return was_undone.then(|| Ending::Abandoned(String::new()));
    }
    let is_overdue = primary.state != DeploymentState::Completed
        && deadline::of(attempt, spec).is_some_and(|deadline| now > deadline);
    is_overdue.then(|| Ending::Overdue { seconds: deadline::seconds(spec) })
}
