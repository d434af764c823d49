//! Looking for what AWS shows to be probably a mistake in a service's spec.

use std::cell::Cell;

use super::Planner;
use crate::api::EcsServiceSpec;
use crate::model::names::WorkloadName;
use crate::model::revision::Revision;
use crate::planner::workload::WorkloadContext;
use crate::preflight::Warnings;

impl Planner<'_> {
    pub(super) fn look_for_warnings(&mut self, context: &WorkloadContext, revision: &Revision) {
        let joins = |spec: &EcsServiceSpec| {
            spec.environment_name() == context.owner.environment && spec.has_own_security_group()
        };
        let peers = self.inputs.common.peers;
        let awaits_peer = Cell::new(false);
        let is_coming = |name: &WorkloadName| {
            let is_coming = peers.get(name).is_some_and(|peer| peer.intent().is_some_and(joins));
            awaits_peer.set(awaits_peer.get() || is_coming);
            is_coming
        };
        // With the pass's own subscription, a slow read here would delay the wake-up for all the others.
        let (snapshot, subscription) = context.snapshot.subscribed_apart();
        let found =
            Warnings { snapshot: &snapshot, revision, environment: &context.environment.spec, is_coming: &is_coming }
                .find();
        self.memory.warnings = Some(subscription);
        // A peer that is deleted before it has a security group changes nothing in AWS, and so wakes nobody.
        if awaits_peer.get() {
            self.decision.wake_in(context.timing().status);
        }
        self.findings.awaits_warnings = found.is_none();
        self.findings.warnings.0.extend(found.unwrap_or_default().0);
    }
}
