//! What applying some manifests would do in AWS.
//!
//! It runs the operator's own planner on the objects as they would be. Nothing is written.

mod autoscaler;
mod cluster;
mod environment;
mod fields;
mod replacements;
mod steps;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Serialize;

pub use self::autoscaler::Autoscaler;
use self::cluster::Cluster;
pub use self::fields::Field;
pub use self::steps::{Action, Step};
use crate::api::{ConditionDetail, EcsEnvironment, Reason, StringMap};
use crate::aws::{Account, Accounts};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::manifest::Manifests;
use crate::model::installation::Installation;
use crate::model::lookups::{Answer, Lookup};
use crate::planner::status::Readiness;
use crate::planner::{Decision, Inputs, Mode, Peers, ResourceState};
use crate::runtime::Timing;

/// What would become of one object.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub kind: &'static str,
    pub name: String,
    /// For an environment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// False for one that the files only affect.
    pub in_files: bool,
    pub changes: Vec<Step>,
    pub restarts_tasks: bool,
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
    /// What the condition `PreflightPassed` would warn of.
    pub warnings: Vec<String>,
    /// What keeps it from being applied, or from being planned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
}

/// What a reference in a spec stands for today.
#[derive(Serialize)]
pub struct Reference {
    pub field: String,
    pub source: String,
    pub value: String,
}

impl Reference {
    fn of(Answer { field, lookup, value }: &Answer) -> Option<Self> {
        match lookup {
            Lookup::Queue(_) => None,
            _ => Some(Self { field: field.clone(), source: lookup.to_string(), value: value.clone()? }),
        }
    }
}

#[derive(Serialize)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl From<ConditionDetail> for Problem {
    fn from(detail: ConditionDetail) -> Self {
        Self { reason: detail.reason.into(), message: detail.message }
    }
}

/// Each environment concerned, followed by its services and jobs.
pub async fn make(
    manifests: &Manifests,
    client: kube::Client,
    accounts: &Accounts,
    installation: &Installation,
) -> anyhow::Result<Vec<Object>> {
    let cluster = Cluster::read(client, manifests).await?;
    let candidates = cluster.candidates(manifests).await?;
    let mut peers = cluster.workloads.clone();
    for candidate in candidates.iter().filter(|candidate| candidate.refusal.is_none()) {
        peers.insert(candidate.peer.name(), candidate.peer.clone());
    }
    let by_environment = candidates.iter().into_group_map_by(|candidate| candidate.peer.environment_among(&peers));
    let given = manifests.environments.iter().map(|given| given.object.name_any());
    let names: BTreeSet<_> = given.chain(by_environment.keys().cloned()).collect();
    let concerned = peers.iter().filter(|(_, peer)| names.contains(&peer.environment_among(&peers)));
    let namespace_labels =
        cluster.namespace_labels(concerned.map(|(name, _)| name.namespace.clone()).collect(), manifests).await?;

    let mut objects = Vec::new();
    for name in &names {
        let services = by_environment.get(name).map_or(&[][..], Vec::as_slice);
        let Some(mut environment) = cluster.environment(name, manifests) else {
            let message = format!("the EcsEnvironment {name} is neither in the cluster nor among the files");
            let missing = ConditionDetail::new(Reason::EnvironmentNotFound, message);
            objects.extend(
                services
                    .iter()
                    .map(|candidate| Object { problem: Some(missing.clone().into()), ..workload::object(candidate) }),
            );
            continue;
        };
        let Installation { id, permissions_boundary } = installation.or_reported(cluster.claimed_status(name));
        let installation = &id.context("the operator has not seen any environment yet, so give --installation-id")?;
        environment.object.spec.default_boundary_to(permissions_boundary.as_deref());
        let account =
            accounts.reach(&environment.object.spec, &environment.object.status.clone().unwrap_or_default()).await;
        let account = account.with_context(|| format!("reaching the account of the EcsEnvironment {name}"))?;
        let preview =
            Preview { cluster: &cluster, environment, installation, account, namespace_labels: &namespace_labels };
        let (services, removed) = workload::plan(&preview, services, &mut peers).await;
        objects.push(environment::plan(&preview, &peers, removed).await);
        objects.extend(services);
    }
    Ok(objects)
}

/// An environment as it would be, with the way to its account.
struct Preview<'a> {
    cluster: &'a Cluster,
    environment: cluster::Environment,
    installation: &'a str,
    account: Account,
    namespace_labels: &'a BTreeMap<String, StringMap>,
}

impl Preview<'_> {
    fn inputs<'a>(&'a self, meta: &'a ObjectMeta, snapshot: Snapshot, peers: &'a dyn Peers) -> Inputs<'a> {
        Inputs {
            installation: self.installation,
            holder: self.cluster.holder.as_deref().unwrap_or_default(),
            now: self.account.aws.clock.now(),
            instant: snapshot.taken,
            snapshot: Ok(snapshot),
            timing: Timing::default(),
            mode: Mode::Preview,
            meta,
            peers,
        }
    }

    fn labels_of(&self, namespace: &str) -> StringMap {
        self.namespace_labels.get(namespace).cloned().unwrap_or_default()
    }

    /// A plan shows what would happen once it is resumed.
    fn resumed_environment(&self) -> EcsEnvironment {
        let mut environment = self.environment.object.clone();
        environment.spec.suspend = None;
        environment
    }

    fn is_suspended(&self) -> bool {
        self.environment.object.spec.suspend == Some(true)
    }
}

/// Refuses a decision that does not show everything. Part of a plan would pass for the whole.
fn check_complete<Status>(decision: &Decision<Status>) -> Eventually<()> {
    for report in &decision.reports {
        if let Some(Readiness::Stalled(detail)) = Readiness::of(report, "") {
            return Err(NotYet::Stalled(detail));
        }
        if report.is_reading() {
            return Err(NotYet::Reading);
        }
        let states = report.resources().map(|resource| (resource.id.to_string(), resource.state.clone()));
        let search =
            report.search.clone().and_then(Result::err).map(|not_yet| ("What is to be removed".into(), not_yet.into()));
        for (subject, state) in states.chain(search) {
            if let ResourceState::NotYet(NotYet::Waiting(ConditionDetail {
                reason: reason @ (Reason::Throttled | Reason::Retrying),
                message,
            })) = state
            {
                return Err(NotYet::waiting(reason, format!("{subject} {message}")));
            }
        }
    }
    match decision.readiness.as_ref().ok_or(NotYet::Reading)? {
        _ if decision.is_final => Ok(()),
        Readiness::Reconciling(ConditionDetail { reason: Reason::Running, .. }) => Ok(()),
        // These tell of the past, not of what the files would do.
        readiness
            if matches!(
                readiness.detail().reason,
                Reason::RolledBack | Reason::RollingBack | Reason::RolloutFailed | Reason::Moved
            ) =>
        {
            Ok(())
        }
        Readiness::Stalled(detail) if detail.reason != Reason::PreflightFailed => Err(NotYet::Stalled(detail.clone())),
        Readiness::Stalled(detail) | Readiness::Reconciling(detail) if decision.reports.is_empty() => {
            Err(NotYet::Stalled(detail.clone()))
        }
        _ => Ok(()),
    }
}
