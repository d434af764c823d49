//! What becomes of a deleted service.

use std::collections::BTreeMap;

use serde_json::json;
use tokio::time::Instant;

use crate::api::{EcsEnvironment, FINALIZER, Reason};
use crate::inventory::NotYet;
use crate::model::tests::fixture::{environment, owner, spec};
use crate::planner::service::{ServiceInputs, decide};
use crate::planner::workload::WorkloadInputs;
use crate::planner::{Inputs, Memory, Mode, Update};

#[test]
fn a_deleted_service_is_let_go_only_if_its_resources_are_meant_to_stay() {
    // The service's fields, its environment's if that exists, and why it is held.
    let cases = [
        ("deletionPolicy: Retain", Some(""), None),
        ("deletionPolicy: Retain", None, None),
        ("", Some("deletionPolicy: Retain"), None),
        ("adopt: {serviceName: old}", Some(""), None),
        ("", None, None),
        ("deletionPolicy: Delete", None, Some(Reason::DeletionBlocked)),
        ("suspend: true", Some(""), Some(Reason::Suspended)),
        ("", Some("suspend: true"), Some(Reason::Suspended)),
        ("", Some(""), Some(Reason::AccessDenied)),
        ("deletionPolicy: Delete", Some("deletionPolicy: Retain"), Some(Reason::AccessDenied)),
    ];
    let meta = json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": [FINALIZER]});
    for (fields, of_environment, reason) in cases {
        let object = of_environment.map(|fields| EcsEnvironment::new("prod", environment(fields)));
        let object = object.map(|object| kube::core::DeserializeGuard(Ok(object)));
        let inputs = WorkloadInputs {
            common: Inputs {
                meta: &serde_json::from_value(meta.clone()).unwrap(),
                installation: "acme",
                holder: "this cluster",
                snapshot: Err(NotYet::stalled(Reason::AccessDenied, "AWS is out of reach")),
                peers: &BTreeMap::new(),
                now: jiff::Timestamp::UNIX_EPOCH,
                instant: Instant::now(),
                timing: Default::default(),
                mode: Mode::Apply,
            },
            name: owner("shop/web").workload.unwrap(),
            spec: Ok(&spec(fields)),
            conditions: &[],
            last_handled_reconcile: None,
            history: &Default::default(),
            environment: object.as_ref(),
            namespace_labels: &BTreeMap::new(),
            sources: Ok(&BTreeMap::new()),
            shared: &Default::default(),
            may_have_rival: false,
            retained_because: None,
        };
        let decision =
            decide(&inputs, ServiceInputs { status: &Default::default(), requested: None }, &mut Memory::default());
        let held_for = decision.readiness.map(|readiness| readiness.detail().reason);
        let is_let_go = decision.updates.contains(&Update::RemoveFinalizer);
        assert_eq!((held_for, is_let_go), (reason, reason.is_none()), "{fields} in {of_environment:?}");
    }
}
