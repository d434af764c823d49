//! What the decisions for a service, a job and a cron job have in common: each has an environment, resolves its spec
//! to a revision, is held to the policy, and removes what it owns.

mod admission;
mod context;
mod coverage;
mod inputs;
pub mod limits;
mod references;
mod teardown;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use tokio::time::Instant;

pub(super) use self::context::{Target, WorkloadContext};
pub(super) use self::inputs::Candidate;
pub use self::inputs::secret_versions;
pub(super) use self::teardown::deletion_policy;
pub use self::teardown::spec_to_tear_down;
use super::status::Readiness;
use super::{Decision, EnvironmentObject, Inputs, Memory, RetryTracker, SharedProgress, Update, claim, invalid};
use crate::api::{ConditionDetail, EcsEnvironment, EcsServiceSpec, Metadata, Reason, StringMap, annotation};
use crate::inventory::{Eventually, NotYet, Snapshot, Subscription};
use crate::model::config::{Data, Source};
use crate::model::names::WorkloadName;
use crate::model::{Problems, validate};
use crate::resources::secret::Fingerprints;
use crate::rollout::history::{Attempt, Entry, History};
use crate::runtime::Timing;

pub struct WorkloadInputs<'a> {
    pub common: Inputs<'a>,
    pub name: WorkloadName,
    /// For a job, that of a service with the same tasks. Or why it cannot be read.
    pub spec: Result<&'a EcsServiceSpec, &'a str>,
    pub conditions: &'a [Condition],
    pub last_handled_reconcile: Option<&'a String>,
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

impl WorkloadInputs<'_> {
    /// The policy cannot be applied without the namespace's labels.
    pub fn await_namespace(&self) -> Eventually<()> {
        if self.namespace_labels.is_empty() { Err(NotYet::Reading) } else { Ok(()) }
    }
}

/// What is remembered on the way to a revision.
#[derive(Default)]
pub struct AdmissionMemory {
    /// Since when something that it names has been missing, by the reason that it stalls with.
    missing_since: Vec<(Reason, Instant)>,
    /// The revision that waits to be admitted, and since when.
    pub(super) applicant: Option<(String, Instant)>,
    /// Follows what the last pass checked for that revision.
    checks: Option<Arc<Subscription>>,
    pub fingerprints: Fingerprints,
}

/// Where a pass leaves the object. None while the inventory has yet to say, or an update to be stored.
pub(super) type PassResult = Eventually<Option<Readiness>>;

/// What is particular to one kind of workload. A value holds the object's own inputs.
pub(super) trait Workload<'a>: Sized {
    type Status;
    type Memory: 'a;
    /// What a pass learns for status.
    type Findings: Default;

    fn pass(
        planner: &mut WorkloadPlanner<'a, Self>,
        snapshot: Eventually<Snapshot>,
        retries: &RefCell<RetryTracker>,
    ) -> PassResult;

    /// Words the status. `is_decided` is false if the readiness only says that there is none yet.
    fn status(planner: &mut WorkloadPlanner<'a, Self>, readiness: &Readiness, is_decided: bool)
    -> Option<Self::Status>;
}

/// One pass over one workload.
pub(super) struct WorkloadPlanner<'a, W: Workload<'a>> {
    pub inputs: &'a WorkloadInputs<'a>,
    pub object: W,
    pub admission: &'a mut AdmissionMemory,
    pub memory: &'a mut W::Memory,
    pub decision: Decision<W::Status>,
    pub findings: W::Findings,
    /// Whether what it waits for has a time-out of its own, or may take any time.
    pub has_deadline: bool,
}

pub(super) fn decide<'a, W: Workload<'a>>(
    inputs: &'a WorkloadInputs<'a>,
    object: W,
    memory: &'a mut Memory<W::Memory>,
) -> Decision<W::Status> {
    let Inputs { meta, instant, timing, mode, .. } = inputs.common;
    if meta.is_deleted() && !meta.has_finalizer() {
        return Decision::new(mode);
    }
    let snapshot = memory.begin(&inputs.common, inputs.last_handled_reconcile);
    memory.admission.checks = None;
    let mut planner = WorkloadPlanner {
        inputs,
        object,
        admission: &mut memory.admission,
        memory: &mut memory.own,
        decision: Decision::new(mode),
        findings: W::Findings::default(),
        has_deadline: false,
    };
    let outcome = W::pass(&mut planner, snapshot, &memory.retries);
    if meta.is_deleted() && planner.decision.updates.contains(&Update::RemoveFinalizer) {
        return planner.decision;
    }
    let mut readiness = outcome.unwrap_or_else(|not_yet| Readiness::after(&not_yet));
    if planner.has_deadline {
        memory.waiting = None;
    } else {
        readiness =
            readiness.map(|readiness| readiness.within_patience(&mut memory.waiting, inputs.conditions, instant));
    }
    if !matches!(readiness, Some(Readiness::Ready(_))) && !planner.decision.is_final {
        planner.decision.wake_in(timing.status);
    }
    if readiness.is_some() {
        memory.check_since = None;
    }
    planner.report(readiness);
    planner.decision
}

impl<'a, W: Workload<'a>> WorkloadPlanner<'a, W> {
    /// Without a readiness, status that is current stays as it is.
    fn report(&mut self, readiness: Option<Readiness>) {
        let meta = self.inputs.common.meta;
        let is_current = self.inputs.conditions.iter().any(|it| it.observed_generation == meta.generation);
        let undecided = |reason, message| Readiness::Reconciling(ConditionDetail::new(reason, message));
        let told = match &readiness {
            Some(readiness) => readiness.clone(),
            None if is_current || self.decision.saves_a_revision() => return,
            None if meta.is_deleted() => undecided(Reason::Deleting, "Looking for what to remove"),
            None => undecided(Reason::Pending, "Comparing this generation with AWS"),
        };
        self.decision.status = W::status(self, &told, readiness.is_some());
        self.decision.readiness = readiness;
    }

    /// What status says of the `reconcile` annotation.
    pub fn handled_reconcile(&self, is_decided: bool) -> Option<String> {
        let handled = self.inputs.common.meta.annotation(annotation::RECONCILE).filter(|_| is_decided);
        handled.or_else(|| self.inputs.last_handled_reconcile.cloned())
    }

    /// The workload in its environment, once that can be reached.
    pub fn context<'c>(
        &mut self,
        spec: &'c EcsServiceSpec,
        snapshot: Eventually<Snapshot>,
        retries: &'c RefCell<RetryTracker>,
    ) -> Eventually<WorkloadContext<'c>>
    where
        'a: 'c,
    {
        let environment = self.environment(spec)?;
        let snapshot = snapshot.or_else(|not_yet| {
            let subject = format!("EcsEnvironment {}", spec.environment_name());
            validate::environment_settings(&environment.spec)
                .map_err(|problems| invalid(Problems::one(subject, problems)))?;
            Err(not_yet)
        })?;
        Ok(WorkloadContext::new(self.inputs, spec, environment, snapshot, retries))
    }

    fn environment(&mut self, spec: &EcsServiceSpec) -> Eventually<&'a EcsEnvironment> {
        let WorkloadInputs { common, environment, .. } = self.inputs;
        let name = spec.environment_name();
        let Some(object) =
            environment.filter(|object| !kube::Resource::meta(*object).is_deleted() || common.meta.has_finalizer())
        else {
            let message = format!("the EcsEnvironment {name} does not exist, or is being deleted; create it");
            return Err(self.missing(Reason::EnvironmentNotFound, message));
        };
        self.found(Reason::EnvironmentNotFound);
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
    pub fn missing(&mut self, reason: Reason, message: String) -> NotYet {
        let (now, known) = (self.inputs.common.instant, &mut self.admission.missing_since);
        let since = known.iter().find(|(other, _)| *other == reason).map(|(_, since)| *since);
        let waited = now - since.unwrap_or_else(|| known.push_mut((reason, now)).1);
        let mut conditions = self.inputs.conditions.iter();
        let was_stalled =
            conditions.any(|condition| condition.type_ == "Stalled" && condition.reason == reason.to_string());
        if was_stalled || waited >= Timing::ARRIVAL_GRACE {
            return NotYet::stalled(reason, message);
        }
        self.decision.wake_in(Timing::ARRIVAL_GRACE - waited);
        NotYet::waiting(reason, message)
    }

    /// What was [`Self::missing`] for this reason is there.
    pub fn found(&mut self, reason: Reason) {
        self.admission.missing_since.retain(|(other, _)| *other != reason);
    }

    /// The next pass begins at once, with this revision in its history.
    pub fn save(&mut self, entry: &Entry, attempt: Attempt) {
        self.decision.updates.push(Update::SaveRevision(Box::new(Entry { attempt, ..entry.clone() })));
        self.decision.wake_in(Duration::ZERO);
    }

    pub fn add_finalizer(&mut self) {
        if !self.inputs.common.meta.has_finalizer() {
            self.decision.updates.push(Update::AddFinalizer);
        }
    }

    pub fn wake_at(&mut self, time: Timestamp) {
        self.decision.wake_in(self.inputs.common.now.duration_until(time).try_into().unwrap_or_default());
    }

    /// For a wait on another object, whose changes wake nobody.
    pub fn poll(&mut self) {
        self.decision.wake_in(self.inputs.common.timing.poll());
    }

    pub fn event(&mut self, is_warning: bool, reason: &str, message: impl Into<String>) {
        self.decision.updates.push(Update::Event { is_warning, reason: reason.into(), message: message.into() });
    }
}

/// For a spec that the API server has and the operator cannot read.
pub(super) fn unreadable(error: &str) -> NotYet {
    invalid(Problems::one("spec", format!("cannot be read: {error}")))
}
