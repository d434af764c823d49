//! Asking AWS what has served. History may be behind it, since tasks start while the operator is away.

use tokio::time::Instant;

use super::Planner;
use crate::api::Reason;
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::revision::Overrides;
use crate::model::service::Steps;
use crate::planner::workload::WorkloadContext;
use crate::planner::{Mode, ResourceState, Update};
use crate::resources::PlanContext;
use crate::resources::target_group::{LiveTargetGroup, TargetHealth};
use crate::rollout;
use crate::rollout::evidence::{Deployment, DeploymentState, LiveService};
use crate::rollout::history::{Attempt, Content, Outcome};

impl Planner<'_> {
    /// Records how far the newest revision has come, before another replaces it. A rollback returns there.
    /// It says whether there was anything to record.
    pub(super) fn note_what_served(&mut self, context: &WorkloadContext, since: Instant) -> Eventually<bool> {
        let history = context.history;
        let open =
            history.newest().filter(|entry| matches!(entry.attempt.outcome, Outcome::Running | Outcome::Completed));
        let Some((entry, Content { stored, .. })) = open.and_then(|entry| Some((entry, entry.content.as_ref()?)))
        else {
            return Ok(false);
        };
        let Ok(stack) = context.stack_of(stored, &Overrides::default(), Steps::Skip) else {
            return Ok(false);
        };
        let target = context.target(&stored.revision.placement, stack, context.previous(history.previous(entry)));
        let fresh = context.graph(&target).cx.with_snapshot(context.snapshot.since(since));
        let Some(live) = fresh.active_service()? else {
            return Ok(false);
        };
        let outcome = rollout::outcome_when_replaced(&live.state, healthy_tasks(&live, &fresh.snapshot)?);
        // What completed with no tasks has yet to show that it works.
        let is_unproven = entry.attempt.outcome == Outcome::Completed
            && live.state.primary().is_some_and(|primary| primary.failed_tasks > 0);
        let has_served = outcome != Outcome::Running && outcome != entry.attempt.outcome && !is_unproven;
        // A first deployment may yet serve, and is then known by its id.
        let is_unrecorded = history.fallback().is_none()
            && entry.attempt.deployment.is_none()
            && live.state.primary().is_some_and(|primary| primary.state != DeploymentState::Failed);
        if !has_served && !is_unrecorded {
            return Ok(false);
        }
        // The primary deployment is the revision's only if that would start no other.
        let report = context.observe(&target);
        if report.is_reading() {
            return Err(NotYet::Reading);
        }
        let mut is_deployed =
            report.service().is_some_and(|service| service.output.is_some() && !service.restarts_tasks());
        // Recording it moves its DNS records, so its rules come first. If they cannot, it stays behind the last good one.
        if is_deployed
            && !report.are_rules_ready()
            && outcome == Outcome::Good
            && self.inputs.common.mode == Mode::Apply
        {
            if context.snapshot.taken < since + context.timing().consistency && !context.is_suspended {
                return Err(NotYet::waiting(Reason::RollingOut, "The last revision's routes are taking effect first"));
            }
            is_deployed = history.fallback().is_none();
        }
        // One that needs no deployment of its own has served only once all else of it is in place.
        if entry.attempt.predecessors.iter().any(|id| id == live.primary_id()) {
            is_deployed &= report.wanted.iter().all(|resource| resource.state == ResourceState::Ready);
        }
        if is_deployed {
            if outcome == Outcome::Good {
                self.decision.updates.push(Update::RolloutEnded("succeeded"));
            }
            let deployment = live.state.primary().map(Deployment::reference);
            let mut attempt = Attempt { deployment, ..entry.attempt.clone() };
            if has_served {
                attempt.outcome = outcome;
                attempt.first = false;
                attempt.blocked_by = None;
            }
            self.save(entry, attempt);
        }
        Ok(is_deployed)
    }

    /// Records a first deployment that has come to serve only after it was replaced, so that a failure returns
    /// there. It says whether there was one.
    pub(super) fn note_what_serves_late(&mut self, context: &WorkloadContext) -> Eventually<bool> {
        let history = context.history;
        let replaced = history.entries().iter().rev().skip(1);
        let mut candidates = replaced.filter(|it| it.attempt.outcome == Outcome::Running && it.content.is_some());
        if history.fallback().is_some() || candidates.clone().next().is_none() {
            return Ok(false);
        }
        let Some(live) = context.live_service()? else {
            return Ok(false);
        };
        let mut with_tasks = live.state.deployments.iter().filter(|it| it.running > 0);
        let (Some(only), None) = (with_tasks.next(), with_tasks.next()) else {
            return Ok(false);
        };
        let Some(entry) = candidates.find(|it| it.attempt.deployment.as_ref().is_some_and(|known| known.id == only.id))
        else {
            return Ok(false);
        };
        let serves = only.id != live.primary_id()
            && match healthy_tasks(&live, &context.snapshot.fresh())? {
                Some(count) => count > 0,
                None => only.failed_tasks == 0,
            };
        if serves {
            self.save(entry, Attempt { outcome: Outcome::Completed, first: false, ..entry.attempt.clone() });
        }
        Ok(serves)
    }
}

/// Whether a service that is about to be undone has served after all. A deletion rests only on fresh reads.
pub(super) fn has_served(cx: &PlanContext) -> Eventually<bool> {
    let fresh = cx.fresh();
    let Some(live) = fresh.active_service()? else {
        return Ok(false);
    };
    // A standby serves from a group that the service itself has left.
    let own = LiveTargetGroup::own(cx)?.into_iter();
    let in_own_group =
        fresh.snapshot.get_all::<TargetHealth>(own.map(|group| group.arn))?.iter().any(|it| it.healthy > 0);
    Ok(in_own_group || rollout::has_served(&live.state, healthy_tasks(&live, &fresh.snapshot)?))
}

/// The task definition that serves, given the one that last did.
pub(super) fn serving(live: &LiveService, until_now: Option<&str>, snapshot: &Snapshot) -> Eventually<Option<String>> {
    let Some(deployment) = live.state.serving(until_now) else {
        return Ok(None);
    };
    // A first deployment may have been replaced before any of its tasks became healthy.
    let is_proven = until_now.is_some()
        || live.state.deployments.iter().any(|any| any.state == DeploymentState::Completed)
        || healthy_tasks(live, &snapshot.fresh())?.is_some_and(|count| count > 0);
    Ok(is_proven.then(|| deployment.task_definition.clone()))
}

/// How many targets are healthy in the groups that the service is attached to. None if it has no such group.
pub(super) fn healthy_tasks(live: &LiveService, snapshot: &Snapshot) -> Eventually<Option<usize>> {
    let groups = snapshot.get_all::<TargetHealth>(live.target_groups())?;
    Ok(groups.iter().map(|group| group.healthy).reduce(|sum, healthy| sum + healthy))
}
