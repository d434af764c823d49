//! The plan for what an environment's services would share in the end.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;

use super::{Action, Object, Preview, check_complete, steps};
use crate::api::{EcsEnvironment, EcsEnvironmentStatus, Kind, Ownership, Reason};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::names::WorkloadName;
use crate::planner::environment::{self, EnvironmentInputs};
use crate::planner::{Memory, Peer, Report};

/// `going` has the ARNs and ids of what the services would remove.
pub async fn plan(preview: &Preview<'_>, peers: &BTreeMap<WorkloadName, Peer>, going: BTreeSet<String>) -> Object {
    let (environment, location) = (&preview.environment, &preview.account.aws.location);
    let object = Object {
        kind: "EcsEnvironment",
        name: environment.object.name_any(),
        account: Some(location.account.clone()),
        region: Some(location.region.clone()),
        in_files: environment.in_files,
        ..Object::default()
    };
    let report = match decide(preview, peers, going).await {
        Ok(report) => report,
        Err(not_yet) => return Object { problem: not_yet.detail().map(Into::into), ..object },
    };
    let (changes, mut notes) = (steps::of(&report, Ownership::Shared), steps::notes(&report));
    if !report.is_searched() {
        notes.push("Not all of its services can be read, so shared resources that would go are not shown.".into());
    }
    let mut destroyed = changes.iter().filter(|step| step.action == Action::Destroy);
    match environment.object.spec.keep_unused_seconds {
        Some(seconds @ 1..) if destroyed.next().is_some() => {
            notes.push(format!("A shared resource goes once it has been unused for {seconds} seconds."));
        }
        None if destroyed.any(|step| step.kind == Kind::LoadBalancer) => {
            notes.push(format!(
                "A load balancer goes once it has been unused for {} seconds.",
                environment::BALANCER_GRACE.as_secs()
            ));
        }
        _ => {}
    }
    if preview.is_suspended() && !changes.is_empty() {
        notes.push(steps::SUSPENDED.into());
    }
    Object { changes, notes, ..object }
}

async fn decide(
    preview: &Preview<'_>,
    peers: &BTreeMap<WorkloadName, Peer>,
    mut going: BTreeSet<String>,
) -> Eventually<Report> {
    let EcsEnvironment { mut metadata, spec, status } = preview.resumed_environment();
    metadata.deletion_timestamp = None;
    let status = EcsEnvironmentStatus { conditions: Vec::new(), installation_id: None, ..status.unwrap_or_default() };
    let mut memory = Memory::default();
    let pass = |snapshot: Snapshot| loop {
        let inputs = EnvironmentInputs {
            common: preview.inputs(&metadata, snapshot.clone(), peers),
            spec: Ok(&spec),
            status: &status,
            default_boundary: status.default_permissions_boundary_arn.as_deref(),
            namespace_labels: &|namespace| preview.labels_of(namespace),
            stretched: None,
            feed: None,
            is_definition_going: false,
            sees_all: preview.cluster.sees_all,
            going: &going,
        };
        let mut decision = environment::decide(&inputs, &mut memory);
        check_complete(&decision)?;
        if preview.environment.is_edited {
            let mut conditions = decision.status.iter().flat_map(|status| &status.conditions);
            let preflight = conditions.find(|condition| condition.type_ == "PreflightPassed").ok_or(NotYet::Reading)?;
            if preflight.status == "False" {
                return Err(NotYet::stalled(Reason::PreflightFailed, &preflight.message));
            }
        }
        let report = decision.reports.pop().unwrap_or_default();
        // A removal can allow more: the port of a listener is closed only once that has gone.
        let known = going.len();
        going.extend(steps::removed(&report));
        if going.len() == known {
            return Ok(report);
        }
    };
    Snapshot::until_read(&preview.account.inventory, pass).await
}
