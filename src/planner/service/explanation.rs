//! Gathering the evidence for why a service's tasks fail.

use std::time::Duration;

use itertools::Itertools;

use super::Planner;
use super::rollout::Rollout;
use crate::api::{ConditionDetail, Failure, Metadata, Reason};
use crate::inventory::{Eventually, NotYet, Snapshot, if_readable};
use crate::planner::status::Readiness;
use crate::planner::{Report, ResourceReport};
use crate::resources::PlanContext;
use crate::resources::common::tasks::{Tasks, Which};
use crate::resources::service::{ServiceDeployment, StatusReasons};
use crate::resources::target_group::TargetHealth;
use crate::rollout::Ending;
use crate::rollout::diagnosis::{self, Cause, Diagnosis, Evidence};
use crate::rollout::evidence::{DeploymentRef, DeploymentState, LiveService};
use crate::rollout::history::Attempt;

/// Longer than it takes healthy tasks to start and old ones to drain.
const DRAGS_ON: Duration = Duration::from_secs(4 * 60);

const REPAIR_FAILED: &str = "ECS gave up on a deployment that repairs it, which is tried again";

impl Planner<'_> {
    /// Where a walk leaves the service, with the cause if its tasks are failing.
    pub(super) fn describe(
        &mut self,
        rollout: &Rollout,
        report: Report,
        attempt: Option<&Attempt>,
    ) -> Option<Readiness> {
        let is_repair_failing = attempt.is_none() && self.is_repair_failing(rollout, &report);
        Some(match self.describe_tasks(rollout, report, attempt)? {
            Readiness::Reconciling(detail) if is_repair_failing => Readiness::Stalled(ConditionDetail::new(
                Reason::RolloutFailed,
                format!("{REPAIR_FAILED}. {}", detail.message),
            )),
            readiness => readiness,
        })
    }

    /// A revision that has worked is sent again whenever ECS undoes it, and each try looks like progress.
    fn is_repair_failing(&self, rollout: &Rollout, report: &Report) -> bool {
        // ECS soon forgets the failure, so status remembers it until the service is ready.
        if self.object.status.conditions.iter().any(|it| it.type_ == "Stalled" && it.message.contains(REPAIR_FAILED)) {
            return true;
        }
        if !report.service().is_some_and(ResourceReport::restarts_tasks) {
            return false;
        }
        let cx = &rollout.context.graph(rollout.target).cx;
        let since = cx.now.checked_sub(cx.timing.drift).unwrap_or(cx.now).max(rollout.newest.attempt.started);
        let live = cx.own_service().ok().flatten();
        live.is_some_and(|live| live.state.trouble.iter().any(|event| event.at > since && event.ends_a_deployment()))
    }

    fn describe_tasks(&mut self, rollout: &Rollout, report: Report, attempt: Option<&Attempt>) -> Option<Readiness> {
        let cx = &rollout.context.graph(rollout.target).cx;
        let readiness = Readiness::of(&report, "This generation is serving, and every resource matches it");
        self.findings.report = Some(report);
        let live = cx.own_service().ok().flatten();
        if let Some(live) = &live {
            self.observe_shift(cx, live, attempt);
        }
        let Some(live) = live.filter(|live| !live.state.is_rolled_out() || live.state.running < live.state.desired)
        else {
            self.memory.unsettled_since = None;
            self.memory.diagnosis = None;
            return readiness;
        };

        // Reading tasks costs calls, so it waits for a sign of trouble or for a rollout to drag on.
        let primary = live.state.primary()?;
        let now = cx.snapshot.taken;
        let drags_on = now - *self.memory.unsettled_since.get_or_insert(now) > DRAGS_ON
            && attempt.is_none_or(|attempt| attempt.promotion.paused_at.is_none());
        let has_trouble = primary.failed_tasks > 0
            || live.state.trouble.iter().any(|event| event.at >= primary.created && !event.ends_a_deployment());
        let is_ours = attempt
            .is_none_or(|attempt| attempt.deployment.as_ref().is_some_and(|deployment| deployment.id == primary.id));
        let mut diagnosis = None;
        if is_ours && (drags_on || has_trouble) {
            let following = cx.with_snapshot(cx.snapshot.every(cx.timing.poll() * 2));
            diagnosis = self.explain(&following, &live, &primary.reference()).ok().flatten();
        }
        let Some(Diagnosis { failure, .. }) = diagnosis.or_else(|| self.remembered(&primary.task_definition)) else {
            return readiness;
        };

        let explained = |reason, message| ConditionDetail::new(reason, format!("{message}. {}", failure.message));
        let readiness = readiness.map(|readiness| match readiness {
            Readiness::Reconciling(detail) if primary.state == DeploymentState::Failed && attempt.is_none() => {
                Readiness::Stalled(explained(Reason::RolloutFailed, detail.message))
            }
            Readiness::Reconciling(detail) => Readiness::Reconciling(explained(detail.reason, detail.message)),
            other => other,
        });
        self.note_failure(failure);
        readiness
    }

    fn note_failure(&mut self, failure: Failure) {
        self.findings.failure = Some(Failure { generation: Some(self.inputs.common.meta.generation()), ..failure });
    }

    fn remembered(&self, task_definition: &str) -> Option<Diagnosis> {
        self.memory.diagnosis.as_ref().filter(|known| known.0 == task_definition).map(|known| known.1.clone())
    }

    /// Evidence that cannot be read is done without.
    fn explain(
        &mut self,
        cx: &PlanContext,
        live: &LiveService,
        deployment: &DeploymentRef,
    ) -> Eventually<Option<Diagnosis>> {
        let tasks =
            cx.snapshot.get::<Tasks>(&(cx.placement.cluster.clone(), Which::Stopped { service: live.name.clone() }));
        let health = if_readable(cx.snapshot.get_all::<TargetHealth>(live.target_groups()))?.unwrap_or_default();
        let tasks = if_readable(tasks)?.flatten();
        let evidence = Evidence {
            tasks: tasks.iter().flat_map(|tasks| &tasks.0).filter(|task| task.started_by == deployment.id).collect(),
            events: &live.state.trouble,
            since: deployment.created,
            complaint: health.iter().find_map(|health| health.complaint.clone()),
            definition: cx.stack.wants().next(),
        };
        // The first task with a cause stays the example, so that status does not change with each crash.
        let known = self.remembered(&deployment.task_definition);
        let found = diagnosis::diagnose(&evidence)
            .filter(|new| known.as_ref().is_none_or(|known| known.failure.message != new.failure.message))
            .or(known);
        self.memory.diagnosis = found.clone().map(|found| Box::new((deployment.task_definition.clone(), found)));
        Ok(found)
    }

    pub(super) fn explain_ending(
        &mut self,
        cx: &PlanContext,
        live: &LiveService,
        deployment: Option<&DeploymentRef>,
        ending: &Ending,
    ) -> Eventually<Diagnosis> {
        let Some(deployment) = deployment else {
            return Ok(Diagnosis::of_ending(ending, &[]));
        };
        let ended_at = *self.memory.ended_at.get_or_insert(cx.snapshot.taken);
        let fresh = cx.with_snapshot(cx.snapshot.since(ended_at));
        // Both are asked before either is judged, so that they are read together.
        let confirmed = fresh.service();
        let found = self.explain(&fresh, live, deployment);
        // What is wrong with a role or a load balancer is told only in ECS's own record of the deployment.
        let mut recorded = None;
        if let Ending::Abandoned(_) = ending {
            let reasons = match fresh.snapshot.get::<StatusReasons>(&cx.service_key()) {
                // Without it the revision may get the blame, so only a lasting error is no reason to wait.
                Err(NotYet::Unreadable(error)) if !error.is_passing() => None,
                answer => answer?,
            };
            recorded = reasons.and_then(|reasons| Some(Ending::Abandoned(reasons.of(&deployment.id)?.into())));
        }
        confirmed?;
        let of_ending = Diagnosis::of_ending(recorded.as_ref().unwrap_or(ending), &live.state.trouble);
        match of_ending.cause {
            // ECS fails such a deployment at once, so without a pause one try would chase another.
            Cause::RoleNotAssumable if cx.snapshot.taken < ended_at + cx.timing.status => {
                self.decision.wake_in(ended_at + cx.timing.status - cx.snapshot.taken);
                self.note_failure(of_ending.failure.clone());
                Err(NotYet::waiting(Reason::Retrying, of_ending.failure.message))
            }
            Cause::RoleNotAssumable => Ok(of_ending),
            Cause::AlarmFired => {
                Ok(Diagnosis::of_alarms(&suspected_alarms(live, &fresh.snapshot)?).unwrap_or(of_ending))
            }
            _ => Ok(found?.map_or(of_ending, |found| found.leading_to(ending))),
        }
    }
}

/// The alarms that ended its deployment, or all that it watches if ECS no longer says which.
fn suspected_alarms(live: &LiveService, snapshot: &Snapshot) -> Eventually<Vec<String>> {
    let records = if_readable(snapshot.get_all::<ServiceDeployment>(live.current_deployment.clone()))?;
    let fired = records.iter().flatten().flat_map(|record| record.fired_alarms.clone()).collect_vec();
    Ok(if fired.is_empty() { live.config.rollout.alarms.clone() } else { fired })
}
