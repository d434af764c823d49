//! Deciding for a service: resolve its inputs, choose a revision, converge that, report.

mod admission;
mod attempt;
mod context;
mod explanation;
mod failure;
mod inputs;
mod limits;
mod restored;
mod rollout;
mod served;
mod status;
mod steps;
mod teardown;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use self::context::ServiceContext;
pub use self::inputs::secret_versions;
use self::status::Findings;
pub use self::teardown::spec_to_tear_down;
use super::status::Readiness;
use super::{Decision, EnvironmentObject, Inputs, Memory, RetryTracker, SharedProgress, Update, claim, invalid};
use crate::api::{EcsEnvironment, EcsServiceSpec, EcsServiceStatus, Metadata, Reason, StringMap};
use crate::inventory::{Eventually, NotYet, Snapshot, Subscription};
use crate::model::Problems;
use crate::model::config::{Data, Source};
use crate::model::names::ServiceName;
use crate::model::revision::Overrides;
use crate::model::{validate, warnings};
use crate::resources::secret::Fingerprints;
use crate::rollout::deadline::Progress;
use crate::rollout::diagnosis::Diagnosis;
use crate::rollout::history::{Attempt, Entry, History};
use crate::runtime::Timing;

pub struct ServiceInputs<'a> {
    pub common: Inputs<'a>,
    pub name: ServiceName,
    /// Or why it cannot be read.
    pub spec: Result<&'a EcsServiceSpec, &'a str>,
    pub status: &'a EcsServiceStatus,
    pub history: &'a History,
    pub environment: Option<&'a EnvironmentObject>,
    /// Empty until the namespace has been seen.
    pub namespace_labels: &'a StringMap,
    /// The ConfigMaps and Secrets that it names, as far as they exist.
    pub sources: Eventually<&'a BTreeMap<Source, Arc<Data>>>,
    pub shared: &'a SharedProgress,
    /// Whether another installation may see the environment too.
    pub may_have_rival: bool,
    /// For one that is being deleted: why the way in which it is leaves its resources in AWS.
    pub retained_because: Option<&'static str>,
}

#[derive(Default)]
pub struct ServiceMemory {
    /// Whether a pass has come far enough to say where the service stands.
    is_reported: bool,
    /// Since when its environment, a ConfigMap or a Secret has been missing.
    missing_since: Option<Instant>,
    /// The revision that waits to be admitted, and since when.
    applicant: Option<(String, Instant)>,
    /// Follows what the last pass checked for that revision.
    checks: Option<Arc<Subscription>>,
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
    pub fingerprints: Fingerprints,
}

/// Where a pass leaves the service. None while the inventory has yet to say, or a revision to be stored.
type PassResult = Eventually<Option<Readiness>>;

/// One pass over one service.
struct Planner<'a> {
    inputs: &'a ServiceInputs<'a>,
    memory: &'a mut ServiceMemory,
    decision: Decision<EcsServiceStatus>,
    findings: Findings,
}

pub fn decide(inputs: &ServiceInputs, memory: &mut Memory<ServiceMemory>) -> Decision<EcsServiceStatus> {
    let Inputs { meta, instant, timing, .. } = inputs.common;
    if meta.is_deleted() && !meta.has_finalizer() {
        return Decision::new(inputs.common.mode);
    }
    let snapshot = memory.begin(&inputs.common, inputs.status.last_handled_reconcile.as_ref());
    memory.own.checks = None;
    let mut planner = Planner {
        inputs,
        memory: &mut memory.own,
        decision: Decision::new(inputs.common.mode),
        findings: Findings::default(),
    };
    let outcome = if meta.is_deleted() {
        planner.tear_down(snapshot, &memory.retries)
    } else {
        planner.converge(snapshot, &memory.retries)
    };
    if planner.decision.updates.contains(&Update::RemoveFinalizer) {
        return planner.decision;
    }
    let mut readiness = outcome.unwrap_or_else(|not_yet| Readiness::after(&not_yet));
    if !planner.findings.has_deadline {
        readiness = readiness
            .map(|readiness| readiness.within_patience(&mut memory.waiting, &inputs.status.conditions, instant));
    }
    if !matches!(readiness, Some(Readiness::Ready(_))) {
        planner.decision.wake_in(timing.status);
    }
    if readiness.is_some() {
        memory.check_since = None;
        planner.memory.is_reported = true;
    }
    planner.report(readiness);
    planner.decision
}

impl<'a> Planner<'a> {
    fn converge(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let inputs = self.inputs;
        let meta = inputs.common.meta;
        let spec = inputs.spec.map_err(|error| invalid(Problems::one("spec", format!("cannot be read: {error}"))))?;
        let overrides =
            validate::service(spec).and_then(|()| Overrides::of(spec, &meta.annotations.clone().unwrap_or_default()));
        if overrides.is_ok() {
            self.findings.warnings = warnings::service(spec);
        }
        let reachable = self.environment(spec).and_then(|environment| {
            let subject = format!("EcsEnvironment {}", spec.environment_name());
            Ok((
                environment,
                snapshot.or_else(|not_yet| {
                    validate::environment_settings(&environment.spec)
                        .map_err(|problems| invalid(Problems::one(subject, problems)))?;
                    Err(not_yet)
                })?,
            ))
        });
        let (environment, snapshot) = match (reachable, &overrides) {
            (Err(_), Err(problems)) => return Err(invalid(problems.clone())),
            (reachable, _) => reachable?,
        };
        let mut context = ServiceContext::new(inputs, spec, environment, snapshot, retries);
        let outcome = match overrides {
            Ok(overrides) => self.roll_out(&context, &overrides),
            Err(problems) => {
                context.spec = inputs.history.latest_revision().map_or(spec, |revision| &revision.spec);
                self.carry_on(&context, None, invalid(problems))
            }
        };
        self.observe_service(&context);
        Ok(outcome?.map(|readiness| if context.is_suspended { readiness.while_suspended() } else { readiness }))
    }

    fn environment(&mut self, spec: &EcsServiceSpec) -> Eventually<&'a EcsEnvironment> {
        let ServiceInputs { common, environment, .. } = self.inputs;
        let name = spec.environment_name();
        let Some(object) =
            environment.filter(|object| !kube::Resource::meta(*object).is_deleted() || common.meta.has_finalizer())
        else {
            let message = format!("the EcsEnvironment {name} does not exist, or is being deleted; create it");
            return Err(self.missing(Reason::EnvironmentNotFound, message));
        };
        let environment = object
            .0
            .as_ref()
            .map_err(|unreadable| invalid(Problems::one(format!("EcsEnvironment {name}"), &unreadable.error)))?;
        match claim::other_installation(environment, common.installation) {
            Some(other) => Err(claim::conflict(name, other)),
            None => Ok(environment),
        }
    }

    /// What is missing may be in the same `apply`, and `Stalled` would fail `helm --wait` at once.
    fn missing(&mut self, reason: Reason, message: String) -> NotYet {
        let now = self.inputs.common.instant;
        let waited = now - *self.memory.missing_since.get_or_insert(now);
        let mut conditions = self.inputs.status.conditions.iter();
        let was_stalled =
            conditions.any(|condition| condition.type_ == "Stalled" && condition.reason == reason.to_string());
        if was_stalled || waited >= Timing::ARRIVAL_GRACE {
            return NotYet::stalled(reason, message);
        }
        self.decision.wake_in(Timing::ARRIVAL_GRACE - waited);
        NotYet::waiting(reason, message)
    }

    /// The next pass begins at once, with this revision in its history.
    fn save(&mut self, entry: &Entry, attempt: Attempt) {
        self.decision.updates.push(Update::SaveRevision(Box::new(Entry { attempt, ..entry.clone() })));
        self.decision.wake_in(Duration::ZERO);
    }

    fn add_finalizer(&mut self) {
        if !self.inputs.common.meta.has_finalizer() {
            self.decision.updates.push(Update::AddFinalizer);
        }
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.decision.wake_in(self.inputs.common.now.duration_until(time).try_into().unwrap_or_default());
    }
}
