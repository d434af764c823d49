//! Deciding for a service: resolve its inputs, choose a revision, converge that, report.

mod admission;
mod attempt;
mod claims;
mod dependencies;
mod explanation;
mod failure;
mod moves;
mod pin;
mod promotion;
mod restored;
mod rollout;
mod served;
mod status;
mod steps;
mod teardown;
mod warnings;

use std::cell::RefCell;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use tokio::time::Instant;

pub use self::pin::{requested_revision, rollback_request};
use self::status::Findings;
use super::status::Readiness;
use super::workload::{self, PassResult, Workload, WorkloadContext, WorkloadInputs, WorkloadPlanner};
use super::{Decision, Memory, Mode, RetryTracker, invalid};
use crate::api::{Autoscaling, EcsServiceSpec, EcsServiceStatus, Metadata};
use crate::inventory::{Eventually, NotYet, Snapshot, Subscription};
use crate::model::revision::Overrides;
use crate::model::{self, scaling, validate};
use crate::rollout::deadline::Progress;
use crate::rollout::diagnosis::Diagnosis;
use crate::rollout::history::Stored;

pub struct ServiceInputs<'a> {
    pub status: &'a EcsServiceStatus,
    /// The revision that the `rollback-to` annotation names, if there is one.
    pub requested: Option<&'a Stored>,
}

#[derive(Default)]
pub struct ServiceMemory {
    /// Whether a pass has come far enough to say where the service stands.
    is_reported: bool,
    /// Follows what the warnings rest on.
    warnings: Option<Arc<Subscription>>,
    /// Since when it has lacked tasks, or been rolling out.
    unsettled_since: Option<Instant>,
    /// When its attempt was first seen to have ended.
    ended_at: Option<Instant>,
    /// For a revision that was rolled out with no tasks: since when it has been asked for some, and has had them all.
    first_tasks: Option<(Instant, Option<Instant>)>,
    /// Whether ECS has shown that no pre-deploy step runs, and none can have started since.
    steps_have_ended: bool,
    /// How far the deployment with this id has come, which its attempt records only now and then.
    progress: Option<Box<(String, Progress)>>,
    /// The last explanation for the tasks of this task definition, whose evidence may since be gone.
    diagnosis: Option<Box<(String, Diagnosis)>>,
    /// The revision that waits for `deployment.after`, and since when.
    dependent: Option<(String, Instant)>,
}

type Planner<'a> = WorkloadPlanner<'a, ServiceInputs<'a>>;

pub fn decide<'a>(
    inputs: &'a WorkloadInputs<'a>,
    service: ServiceInputs<'a>,
    memory: &'a mut Memory<ServiceMemory>,
) -> Decision<EcsServiceStatus> {
    workload::decide(inputs, service, memory)
}

impl<'a> Workload<'a> for ServiceInputs<'a> {
    type Status = EcsServiceStatus;
    type Memory = ServiceMemory;
    type Findings = Findings;

    fn pass(planner: &mut Planner<'a>, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        if planner.inputs.common.meta.is_deleted() {
            planner.tear_down(snapshot, retries)
        } else {
            planner.converge(snapshot, retries)
        }
    }

    fn status(planner: &mut Planner<'a>, readiness: &Readiness, is_decided: bool) -> Option<EcsServiceStatus> {
        planner.memory.is_reported |= is_decided;
        planner.new_status(readiness, is_decided)
    }
}

impl Planner<'_> {
    fn converge(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let inputs = self.inputs;
        let meta = inputs.common.meta;
        let spec = inputs.spec.map_err(workload::unreadable)?;
        let overrides =
            validate::service(spec).and_then(|()| Overrides::of(spec, &meta.annotations.clone().unwrap_or_default()));
        if overrides.is_ok() {
            self.findings.warnings = model::warnings::service(spec);
        }
        let snapshot = snapshot.map(|snapshot| snapshot.in_background(self.is_settled()));
        let mut context = match (self.context(spec, snapshot, retries), &overrides) {
            (Err(_), Err(problems)) => return Err(invalid(problems.clone())),
            (context, _) => context?,
        };
        let outcome = match overrides {
            _ if context.has_moved() => self.hand_over(&context),
            Ok(overrides) => match self.autoscaling(&context) {
                Ok(autoscaling) => {
                    let (inherited_count, now) = (context.inherited_count(), inputs.common.now);
                    self.roll_out(&context, &Overrides { autoscaling, inherited_count, now, ..overrides })
                }
                Err(NotYet::Reading) => Err(NotYet::Reading),
                Err(obstacle) => self.carry_on(&context, None, obstacle),
            },
            Err(problems) => {
                context.spec = inputs.history.latest_revision().map_or(spec, |revision| &revision.spec);
                self.carry_on(&context, None, invalid(problems))
            }
        };
        self.observe_service(&context);
        Ok(outcome?.map(|readiness| if context.is_suspended { readiness.while_suspended() } else { readiness }))
    }

    /// Whether it is only being checked, as most services are after a restart. Their reads give way to an edit's.
    fn is_settled(&self) -> bool {
        let WorkloadInputs { common, conditions, history, .. } = self.inputs;
        let is_ready = |condition: &Condition| {
            condition.type_ == "Ready"
                && condition.status == "True"
                && condition.observed_generation == common.meta.generation
        };
        common.mode == Mode::Apply
            && conditions.iter().any(is_ready)
            && history.newest().is_some_and(|entry| entry.attempt.outcome.is_rolled_out())
    }

    /// It is part of no revision, so its references are resolved and held to the policy by themselves.
    fn autoscaling(&mut self, context: &WorkloadContext) -> Eventually<Option<Autoscaling>> {
        let Some(given) = &context.spec.autoscaling else {
            return Ok(None);
        };
        self.inputs.await_namespace()?;
        if let Some(time) = scaling::next_check(given, self.inputs.common.now) {
            self.wake_at(time);
        }
        let alone = EcsServiceSpec { autoscaling: Some(given.clone()), ..EcsServiceSpec::default() };
        if !given.metrics.is_empty() {
            context.check_policy(&alone, &[])?;
        }
        let resolved = self.resolve_references(context, &alone)?.map_or(alone, |resolved| resolved.spec);
        Ok(resolved.autoscaling.map(|autoscaling| *autoscaling))
    }
}
