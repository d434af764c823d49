//! The plans for an environment's services.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;
use kube::core::DeserializeGuard;

use super::cluster::Candidate;
use super::{Object, Preview, check_complete, replacements, steps};
use crate::api::{EcsServiceSpec, EcsServiceStatus, Ownership, Reason, annotation};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::names::{Owner, ServiceName};
use crate::model::{config, warnings};
use crate::planner::service::{self, ServiceInputs, ServiceMemory};
use crate::planner::{Decision, Memory, Peer, Report, ResourceReport, SharedProgress, Update};
use crate::resources::secret;
use crate::rollout::history::{Attempt, Outcome};

/// More than it takes to record what has served, admit a revision and note its deployment.
const MOST_ROUNDS: usize = 12;

pub fn object(candidate: &Candidate) -> Object {
    Object {
        kind: "EcsService",
        name: candidate.name().to_string(),
        in_files: candidate.in_files,
        warnings: warnings::service(&candidate.object.spec).0.iter().map(ToString::to_string).collect(),
        ..Object::default()
    }
}

/// It also returns the ARNs and ids of what they would remove, and leaves `peers` as they would be in the end.
pub async fn plan(
    preview: &Preview<'_>,
    candidates: &[&Candidate],
    peers: &mut BTreeMap<ServiceName, Peer>,
) -> (Vec<Object>, BTreeSet<String>) {
    let start =
        |candidate| ServicePlan { preview, candidate, memory: Memory::default(), decision: Err(NotYet::Reading) };
    let mut plans = candidates.iter().copied().map(start).collect_vec();
    for _ in 0..MOST_ROUNDS {
        join_all(plans.iter_mut().map(|plan| plan.decide(peers))).await;
        let saves = |plan: &ServicePlan| plan.decision.as_ref().is_ok_and(Decision::saves_a_revision);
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

struct ServicePlan<'a> {
    preview: &'a Preview<'a>,
    candidate: &'a Candidate,
    memory: Memory<ServiceMemory>,
    decision: Eventually<Decision<EcsServiceStatus>>,
}

impl ServicePlan<'_> {
    async fn decide(&mut self, peers: &BTreeMap<ServiceName, Peer>) {
        let Self { preview, candidate, .. } = *self;
        let name = candidate.name();
        let (None, Some(peer)) = (&candidate.refusal, peers.get(&name)) else {
            self.decision = Err(candidate.refusal.clone().map_or(NotYet::Reading, NotYet::Stalled));
            return;
        };
        let spec = EcsServiceSpec { suspend: None, ..candidate.object.spec.clone() };
        let status = EcsServiceStatus { conditions: Vec::new(), ..candidate.object.status.clone().unwrap_or_default() };
        let environment = DeserializeGuard(Ok(preview.resumed_environment()));
        let pass = |snapshot: Snapshot| {
            self.assume_secret_values(&snapshot)?;
            let inputs = ServiceInputs {
                common: preview.inputs(&candidate.object.metadata, snapshot, peers),
                name: name.clone(),
                spec: Ok(&spec),
                status: &status,
                history: &peer.history,
                environment: Some(&environment),
                namespace_labels: &preview.labels_of(&name.namespace),
                sources: Ok(&candidate.sources),
                shared: &SharedProgress::default(),
                may_have_rival: false,
                retained_because: None,
            };
            let decision = service::decide(&inputs, &mut self.memory);
            if !decision.saves_a_revision() {
                check_complete(&decision)?;
                decision.warnings.as_ref().ok_or(NotYet::Reading)?;
            }
            Ok(decision)
        };
        self.decision = Snapshot::until_read(&preview.account.inventory, pass).await;
    }

    /// A plan may not read the copy of Secrets in AWS, so it takes the version in use to hold what the cluster does.
    fn assume_secret_values(&mut self, snapshot: &Snapshot) -> Eventually<()> {
        let Candidate { object, history, sources, cluster_sources, .. } = self.candidate;
        if sources.keys().all(|source| source.0 != config::SourceKind::Secret) {
            return Ok(());
        }
        let owner = Owner::environment(self.preview.installation, object.spec.environment_name())
            .with_service(self.candidate.name());
        let (recorded, stored) = (service::secret_versions(history), secret::stored_versions(snapshot, &owner)?);
        let current = stored.iter().find(|(_, labels)| labels.contains("AWSCURRENT")).map(|(id, _)| id);
        let spec = history.latest_revision().map_or(&object.spec, |revision| &revision.spec);
        let copied = cluster_sources.as_ref().and_then(|sources| config::resolve(&owner, spec, sources).ok()?.1);
        for version in recorded.iter().chain(stored.keys()) {
            let is_in_use = Some(version) == recorded.first().or(current);
            self.memory.own.fingerprints.assume(version, if is_in_use { copied.as_ref() } else { None });
        }
        Ok(())
    }

    fn store(&self, peers: &mut BTreeMap<ServiceName, Peer>) {
        for update in self.decision.iter().flat_map(|decision| &decision.updates) {
            if let (Update::SaveRevision(entry), Some(peer)) = (update, peers.get_mut(&self.candidate.name())) {
                Arc::make_mut(&mut peer.history).put((**entry).clone());
            }
        }
    }

    fn finish(&self, peers: &mut BTreeMap<ServiceName, Peer>) -> Object {
        let candidate = self.candidate;
        let mut object = object(candidate);
        let Some(peer) = peers.get_mut(&candidate.name()) else {
            return Object { problem: candidate.refusal.clone().map(Into::into), ..object };
        };
        let decision = match &self.decision {
            Ok(decision) => decision,
            Err(not_yet) => {
                peer.history.clone_from(&candidate.history);
                return Object { problem: not_yet.detail().map(Into::into), ..object };
            }
        };
        let Some(mut newest) = peer.history.newest().cloned() else {
            return object;
        };
        object.warnings = decision.warnings.iter().flat_map(|warnings| &warnings.0).map(ToString::to_string).collect();
        object.warnings.extend(
            newest
                .attempt
                .preflight
                .clone()
                .filter(|passed| passed.reason == Reason::Warning)
                .map(|passed| passed.message),
        );
        if candidate.cluster_sources.is_none() && !service::secret_versions(&peer.history).is_empty() {
            object.notes.push(
                "Its Secrets in the cluster may not be read, so those in the files are taken to differ from them."
                    .into(),
            );
        }
        if let Some(failed) = newest.attempt.failed() {
            let (cause, retry) = (&failed.failure.reason, annotation::RECONCILE);
            object.notes.push(format!(
                "This revision has failed ({cause}). To try it again, give the annotation {retry} a new value."
            ));
        }
        for report in &decision.reports {
            object.changes.extend(steps::of(report, Ownership::Owned));
            object.notes.extend(steps::notes(report));
        }
        let service = decision.reports.iter().find_map(Report::service);
        let target = if newest.attempt.failed().is_some() { peer.history.fallback() } else { Some(&newest) };
        if let Some((service, target)) = service.zip(target.and_then(|entry| entry.content.as_ref())) {
            replacements::pair_up(&mut object.changes, service, &candidate.history, &target.stored.revision);
        }
        let has_tasks = decision.status.as_ref().is_some_and(|status| status.replicas > Some(0));
        object.restarts_tasks = has_tasks && service.is_some_and(ResourceReport::restarts_tasks);
        if (self.preview.is_suspended() || candidate.object.spec.suspend == Some(true)) && !object.changes.is_empty() {
            object.notes.push(steps::SUSPENDED.into());
        }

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
