//! The plans for an environment's services and jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DeserializeGuard;

use super::cluster::Candidate;
use super::{Autoscaler, Object, Preview, Reference, check_complete, replacements, steps};
use crate::api::{EcsJobSpec, EcsServiceSpec, EcsServiceStatus, Kind, Ownership, Reason, annotation};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::names::{Owner, WorkloadKind, WorkloadName};
use crate::model::{config, dependencies, warnings};
use crate::planner::cron_job::{self, CronJobInputs};
use crate::planner::job::{self, JobInputs, JobMemory};
use crate::planner::service::{self, ServiceInputs, ServiceMemory};
use crate::planner::workload::{self, AdmissionMemory, WorkloadInputs};
use crate::planner::{Decision, Memory, Peer, Report, ResourceReport, SharedProgress, Update, WorkloadObject};
use crate::resources::secret;
use crate::rollout::history::{Attempt, Entry, History, Outcome};

/// More than it takes to record what has served, admit a revision and note its deployment.
const MOST_ROUNDS: usize = 12;
const UNPIN: Update = Update::Annotate(annotation::ROLLBACK_TO, None);

pub fn object(candidate: &Candidate) -> Object {
    let warnings = candidate.peer.object.task_spec().map(warnings::service).unwrap_or_default();
    Object {
        kind: candidate.peer.object.kind().into(),
        name: candidate.peer.name().path(),
        in_files: candidate.in_files,
        warnings: warnings.0.iter().map(ToString::to_string).collect(),
        ..Object::default()
    }
}

/// It also returns the ARNs and ids of what they would remove, and leaves `peers` as they would be in the end.
pub async fn plan(
    preview: &Preview<'_>,
    candidates: &[&Candidate],
    peers: &mut BTreeMap<WorkloadName, Peer>,
) -> (Vec<Object>, BTreeSet<String>) {
    let start =
        |candidate| WorkloadPlan { preview, candidate, memory: Memories::default(), decision: Err(NotYet::Reading) };
    let mut plans = candidates.iter().copied().map(start).collect_vec();
    for _ in 0..MOST_ROUNDS {
        join_all(plans.iter_mut().map(|plan| plan.decide(peers))).await;
        let saves = |plan: &WorkloadPlan| plan.decision.as_ref().is_ok_and(is_stored);
        if !plans.iter().any(saves) {
            break;
        }
        // One by one, as the operator admits them, so that each is checked beside those before it.
        for plan in plans.iter_mut().filter(|plan| saves(plan)) {
            if plan.decision.as_ref().is_ok_and(|decision| decision.is_exclusive) {
                plan.decide(peers).await;
            }
            plan.store(peers);
        }
    }
    let reports = plans.iter().flat_map(|plan| &plan.decision).flat_map(|decision| &decision.reports);
    let removed = reports.flat_map(steps::removed).collect();
    (plans.iter().map(|plan| plan.finish(peers)).collect(), removed)
}

/// Whether the operator would note something in Kubernetes, and then decide again.
fn is_stored(decision: &Decision<bool>) -> bool {
    decision.saves_a_revision() || decision.updates.contains(&UNPIN)
}

struct WorkloadPlan<'a> {
    preview: &'a Preview<'a>,
    candidate: &'a Candidate,
    memory: Memories,
    /// Its status says whether it has tasks.
    decision: Eventually<Decision<bool>>,
}

/// Only that of its own kind is used.
#[derive(Default)]
struct Memories {
    service: Memory<ServiceMemory>,
    job: Memory<JobMemory>,
    cron_job: Memory<()>,
}

impl Memories {
    fn admission(&mut self, kind: WorkloadKind) -> &mut AdmissionMemory {
        match kind {
            WorkloadKind::Service => &mut self.service.admission,
            WorkloadKind::Job => &mut self.job.admission,
            WorkloadKind::CronJob => &mut self.cron_job.admission,
        }
    }

    /// Decides as if the object were not suspended, and had no conditions yet.
    fn decide(&mut self, inputs: &WorkloadInputs, candidate: &Candidate) -> Decision<bool> {
        let object = &candidate.peer.object;
        if let (Some(job), Some(record)) = (object.job(), &candidate.peer.record) {
            let spec = EcsJobSpec { task: job.spec.template(), ..job.spec.clone() };
            let job = JobInputs { spec: Some(&spec), status: &Default::default(), record };
            return job::decide(inputs, job, &mut self.job).map_status(|_| false);
        }
        let Some(service) = object.service() else {
            let cron_job = CronJobInputs { object: object.cron_job(), status: &Default::default() };
            return cron_job::decide(inputs, cron_job, &mut self.cron_job).map_status(|_| false);
        };
        let status = EcsServiceStatus { conditions: Vec::new(), ..service.status.clone().unwrap_or_default() };
        let service = ServiceInputs { status: &status, requested: candidate.requested.as_deref() };
        service::decide(inputs, service, &mut self.service).map_status(|status| status.replicas > Some(0))
    }
}

impl WorkloadPlan<'_> {
    async fn decide(&mut self, peers: &BTreeMap<WorkloadName, Peer>) {
        let Self { preview, candidate, .. } = *self;
        let name = candidate.peer.name();
        let (None, Some(peer)) = (&candidate.refusal, peers.get(&name)) else {
            self.decision = Err(candidate.refusal.clone().map_or(NotYet::Reading, NotYet::Stalled));
            return;
        };
        let of_service = || peer.service().map(|service| EcsServiceSpec { suspend: None, ..service.spec.clone() });
        let spec = peer.template(peers).or_else(of_service).unwrap_or_default();
        let environment = DeserializeGuard(Ok(preview.resumed_environment()));
        let pass = |snapshot: Snapshot| {
            self.assume_secret_values(&spec, &snapshot)?;
            let inputs = WorkloadInputs {
                common: preview.inputs(peer.object.meta(), snapshot, peers),
                name: name.clone(),
                spec: Ok(&spec),
                conditions: &[],
                last_handled_reconcile: None,
                history: &peer.history,
                environment: Some(&environment),
                namespace_labels: &preview.labels_of(&name.namespace),
                sources: Ok(&candidate.sources),
                shared: &SharedProgress::default(),
                may_have_rival: false,
                retained_because: None,
            };
            let decision = self.memory.decide(&inputs, candidate);
            if !is_stored(&decision) {
                check_complete(&decision)?;
                if name.kind.is_service() && decision.warnings.is_none() {
                    return Err(NotYet::Reading);
                }
            }
            Ok(decision)
        };
        self.decision = Snapshot::until_read(&preview.account.inventory, pass).await;
    }

    /// A plan may not read the copy of Secrets in AWS, so it takes the version in use to hold what the cluster does.
    fn assume_secret_values(&mut self, spec: &EcsServiceSpec, snapshot: &Snapshot) -> Eventually<()> {
        let Candidate { peer: Peer { object, history, .. }, sources, cluster_sources, .. } = self.candidate;
        if sources.keys().all(|source| source.0 != config::SourceKind::Secret) {
            return Ok(());
        }
        let owner = Owner::environment(self.preview.installation, spec.environment_name())
            .with_workload(self.candidate.peer.name());
        let recorded = workload::secret_versions(history);
        let stored = secret::stored_versions(snapshot, &owner)?;
        let current = stored.iter().find(|(_, labels)| labels.contains("AWSCURRENT")).map(|(id, _)| id);
        let spec = history.latest_revision().map_or(spec, |revision| &revision.spec);
        let copied = cluster_sources.as_ref().and_then(|sources| config::resolve(&owner, spec, sources).ok()?.1);
        for version in recorded.iter().chain(stored.keys()) {
            let is_in_use = Some(version) == recorded.first().or(current);
            let values = if is_in_use { copied.as_ref() } else { None };
            self.memory.admission(object.kind()).fingerprints.assume(version, values);
        }
        Ok(())
    }

    fn store(&self, peers: &mut BTreeMap<WorkloadName, Peer>) {
        let Some(peer) = peers.get_mut(&self.candidate.peer.name()) else {
            return;
        };
        for update in self.decision.iter().flat_map(|decision| &decision.updates) {
            if let Update::SaveRevision(entry) = update {
                Arc::make_mut(&mut peer.history).put((**entry).clone());
            } else if *update == UNPIN
                && let Some(mut service) = peer.service().cloned()
            {
                service.annotations_mut().remove(annotation::ROLLBACK_TO);
                peer.object = WorkloadObject::Service(Arc::new(DeserializeGuard(Ok(service))));
            }
        }
    }

    fn finish(&self, peers: &mut BTreeMap<WorkloadName, Peer>) -> Object {
        let candidate = self.candidate;
        let mut object = object(candidate);
        let Some(peer) = peers.get_mut(&candidate.peer.name()) else {
            return Object { problem: candidate.refusal.clone().map(Into::into), ..object };
        };
        let decision = match &self.decision {
            Ok(decision) => decision,
            Err(not_yet) => {
                peer.history.clone_from(&candidate.peer.history);
                return Object { problem: not_yet.detail().map(Into::into), ..object };
            }
        };
        for report in &decision.reports {
            object.changes.extend(steps::of(report, Ownership::Owned));
            object.notes.extend(steps::notes(report));
        }
        object.references = decision.references.iter().filter_map(Reference::of).collect();
        object.notes.extend(delay_note(&peer.object, decision, &object));
        if object.changes.iter().any(|step| step.kind == Kind::Autoscaling) {
            object.notes.extend(scaling_note(&peer.object, self.preview.account.aws.clock.now()));
        }
        let is_suspended =
            self.preview.is_suspended() || peer.object.task_spec().is_some_and(|spec| spec.suspend == Some(true));
        if is_suspended && !object.changes.is_empty() {
            object.notes.push(steps::SUSPENDED.into());
        }
        let Some(mut newest) = peer.history.newest().cloned() else {
            return object;
        };
        if let Some(warnings) = &decision.warnings {
            object.warnings = warnings.0.iter().map(ToString::to_string).collect();
        }
        if let Some(passed) = &newest.attempt.preflight
            && passed.reason == Reason::Warning
        {
            object.warnings.push(passed.message.clone());
        }
        if candidate.cluster_sources.is_none() && !workload::secret_versions(&peer.history).is_empty() {
            object.notes.push(
                "Its Secrets in the cluster may not be read, so those in the files are taken to differ from them."
                    .into(),
            );
        }
        if may_restore_secrets(&candidate.peer.history, &newest) {
            object.notes.push(
                "A plan cannot read the Secrets' values that serve since the rollback. If the files restore them, \
                 they restart nothing."
                    .into(),
            );
        }
        if let Some(failed) = newest.attempt.failed() {
            let cause = &failed.failure.reason;
            let retry = annotation::RECONCILE;
            object.notes.push(format!(
                "This revision has failed ({cause}). To try it again, give the annotation {retry} a new value."
            ));
        }
        let service = decision.reports.iter().find_map(Report::service);
        let target = if newest.attempt.failed().is_some() { peer.history.fallback() } else { Some(&newest) };
        if let Some((service, target)) = service.zip(target.and_then(|entry| entry.content.as_ref())) {
            replacements::pair_up(&mut object.changes, service, &candidate.peer.history, &target.stored.revision);
        }
        let has_tasks = decision.status == Some(true);
        object.restarts_tasks = has_tasks && service.is_some_and(ResourceReport::restarts_tasks);

        let is_being_undone =
            decision.readiness.as_ref().is_some_and(|readiness| readiness.detail().reason == Reason::RollingBack);
        match &mut newest.attempt.outcome {
            Outcome::Failed(failed) => failed.undone |= is_being_undone,
            _ => newest.attempt = Attempt { outcome: Outcome::Good, ..newest.attempt.superseding_nothing() },
        }
        Arc::make_mut(&mut peer.history).put(newest);
        object
    }
}

/// Whether a failed revision had other values of Secrets than the one that serves, and `planned` has yet others.
fn may_restore_secrets(history: &History, planned: &Entry) -> bool {
    let version = |entry: &Entry| entry.content.as_ref()?.stored.revision.config.copy_version.clone();
    let failed = history.newest().filter(|entry| entry.attempt.failed().is_some());
    let versions = [failed, history.fallback(), Some(planned)].map(|entry| entry.and_then(version));
    versions.iter().all(Option::is_some) && versions.iter().all_unique()
}

/// How the bounds that are in force change the count of a service.
fn scaling_note(object: &WorkloadObject, now: Timestamp) -> Option<String> {
    let service = object.service()?;
    let tasks = service.status.as_ref()?.replicas?;
    Autoscaler::of(service, now)?.note(tasks)
}

/// Why the spec would not be carried out at once, which its changes do not show.
fn delay_note(object: &WorkloadObject, decision: &Decision<bool>, planned: &Object) -> Option<String> {
    let detail = decision.readiness.as_ref()?.detail();
    let after = object.service().map(|service| dependencies::of(&service.spec, "")).unwrap_or_default();
    if decision.is_final {
        Some(format!("It has finished ({}), and is not run again.", detail.reason))
    } else if let Some(number) = service::requested_revision(object.meta()) {
        Some(format!("It is held at revision {number} by the annotation {}.", annotation::ROLLBACK_TO))
    } else if !after.is_empty() && !planned.changes.is_empty() {
        Some(format!(
            "A new revision waits for {}.",
            after.iter().map(|it| format!("the {} {}", it.kind, it.name)).join(", ")
        ))
    } else {
        None
    }
}
