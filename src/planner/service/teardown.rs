//! Removing what a service owns: when it is deleted, and when its first deployment fails.

use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::{ServiceContext, Target};
use super::{PassResult, Planner};
use crate::api::{DeletionPolicy, EcsServiceSpec, Metadata, Reason};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::environment::Placement;
use crate::model::stack::Stack;
use crate::planner::prune::Pruning;
use crate::planner::status::Readiness;
use crate::planner::{Mode, Report, RetryTracker, Update, holder};
use crate::preflight::{Preflight, Verdict};
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::{KeepLogs, Phase};

fn blocked(message: impl std::fmt::Display) -> NotYet {
    NotYet::stalled(Reason::DeletionBlocked, message)
}

/// The spec, or if that cannot be read the fields that say what its deletion means.
pub fn spec_to_tear_down(spec: &Value) -> serde_json::Result<EcsServiceSpec> {
    EcsServiceSpec::deserialize(spec).or_else(|_| {
        EcsServiceSpec::deserialize(json!({
            "containers": [],
            "environmentName": spec["environmentName"],
            "deletionPolicy": spec["deletionPolicy"],
            "adopt": spec["adopt"],
            "suspend": spec["suspend"],
            "logs": {"retainOnDelete": spec["logs"]["retainOnDelete"]},
        }))
    })
}

impl Planner<'_> {
    pub(super) fn tear_down(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let inputs = self.inputs;
        if let Some(why) = inputs.retained_because {
            return self.release(Some(why));
        }
        let spec = inputs.spec.map_err(|error| blocked(format!("its spec cannot be read, so correct it: {error}")))?;
        let name = spec.environment_name();
        let environment = inputs.environment.and_then(|object| object.0.as_ref().ok());
        let policy = (spec.deletion_policy.or(spec.adopt.as_ref().map(|_| DeletionPolicy::Retain)))
            .or(environment.map(|environment| environment.spec.deletion_policy.unwrap_or_default()));
        let environment = match (policy, environment) {
            (Some(DeletionPolicy::Retain), _) => return self.release(Some("its deletionPolicy is Retain")),
            (Some(DeletionPolicy::Delete), Some(environment)) => environment,
            _ if inputs.environment.is_some() => {
                return Err(blocked(format!(
                    "the EcsEnvironment {name} cannot be read; correct it, or set deletionPolicy: Retain"
                )));
            }
            (Some(DeletionPolicy::Delete), None) => {
                return Err(blocked(format!(
                    "the EcsEnvironment {name} is missing; restore it, or set deletionPolicy: Retain"
                )));
            }
            (None, _) => return self.release(Some("its environment, which has its deletionPolicy, is missing")),
        };
        if spec.suspend == Some(true) || environment.spec.suspend == Some(true) {
            return Err(NotYet::stalled(
                Reason::Suspended,
                "Suspended, so nothing is deleted; remove suspend to go on",
            ));
        }

        let context = &ServiceContext::new(inputs, spec, environment, snapshot?, retries);
        let placement = match inputs.history.latest_revision() {
            Some(revision) => revision.placement.clone(),
            None => placement_of(context)?,
        };
        if placement.location != *context.snapshot.location {
            let account = &placement.location.account;
            return Err(blocked(format!(
                "its resources are in the account {account}, which the environment {name} no longer reaches"
            )));
        }
        let target = self.nothing(context, &placement)?;
        let graph = context.graph(&target);
        match holder::check(&graph.cx) {
            Err(NotYet::Stalled(_)) => return self.release(Some("another Kubernetes cluster holds them")),
            held => held?,
        }
        let mut report = Report::default();
        graph.prune(&mut report, &Pruning { is_last: true, ..Pruning::default() });
        self.decision.commit(&report);
        if report.is_pruned() {
            return self.release(None);
        }
        let readiness = Readiness::of(&report, "").filter(|readiness| !matches!(readiness, Readiness::Ready(_)));
        self.observe_service(context);
        self.findings.report = Some(report);
        Ok(readiness)
    }

    /// Removes what a failed first deployment created, and nothing that was there before it.
    pub(super) fn undo(&mut self, context: &ServiceContext, placement: &Placement) -> Eventually<Report> {
        let mut target = self.nothing(context, placement)?;
        if target.retention.keep_logs == KeepLogs::No {
            target.retention.keep_logs = KeepLogs::IfAny;
        }
        let mut report = Report::default();
        // Nothing looks again once it is undone, unless the spec changes.
        let is_last = self.inputs.common.mode != Mode::Preview;
        let pruning = Pruning { created_by: Some(self.inputs.common.meta.uid().into()), is_last, ..Pruning::default() };
        context.graph(&target).prune(&mut report, &pruning);
        self.decision.commit(&report);
        Ok(report)
    }

    /// The target in which nothing of the service is left.
    fn nothing(&self, context: &ServiceContext, placement: &Placement) -> Eventually<Target> {
        let environment = &context.environment.spec;
        let revisions =
            context.history.entries().iter().filter_map(|entry| Some(&entry.content.as_ref()?.stored.revision));
        let specs = revisions.clone().map(|revision| &revision.spec).chain([context.spec]).collect_vec();
        let mut target =
            context.target(placement, Stack::empty(context.owner.clone()), context.previous(context.history.active()));
        // A rule that someone has pointed elsewhere is found only by searching every load balancer.
        if specs.iter().any(|spec| !spec.routes.is_empty()) {
            let prefix = context.owner.shared().names(&placement.location.region).balancing_prefix();
            let shared = LiveBalancer::of_environment(&context.snapshot, prefix, &BTreeSet::new())?;
            let existing = environment
                .load_balancers
                .iter()
                .filter_map(|balancer| balancer.existing.as_ref()?.load_balancer_arn().ok());
            if let Ok(balancers) = &mut target.scope.balancers {
                balancers.extend(shared.into_iter().map(|balancer| balancer.arn).chain(existing));
            }
        }
        target.scope.has_loose_tasks = self.may_have_running_step()
            || specs.iter().any(|spec| !spec.pre_deploy().is_empty() || !spec.has_own_security_group());
        target.scope.namespace = environment.discovery.as_ref().map(|discovery| discovery.namespace.clone());
        target.retention.log_groups.clear();
        target.phase = Phase::TearingDown;
        Ok(target)
    }

    /// Lets the object go, leaving its resources in AWS if there is a reason to.
    fn release(&mut self, retained_because: Option<&str>) -> PassResult {
        let updates = &mut self.decision.updates;
        if let Some(why) = retained_because {
            let message = format!("Its resources stay in AWS, since {why}");
            updates.push(Update::Event { is_warning: false, reason: "Retained".into(), message });
        }
        updates.push(Update::RemoveFinalizer);
        // The garbage collector would do this, but another finalizer could keep the object, and so its claims.
        updates.extend(
            self.inputs.history.entries().iter().map(|entry| Update::RemoveRevision(entry.attempt.hash.clone())),
        );
        Ok(None)
    }
}

/// Where the environment puts things now, for a service whose history is lost.
fn placement_of(context: &ServiceContext) -> Eventually<Placement> {
    let mut preflight =
        Preflight::new(context.snapshot.every(context.timing().status), &context.owner, &context.environment.spec);
    match (preflight.resolve(&[], false), preflight.summary(Verdict::Failed)) {
        (Some(resolved), _) => Ok(resolved.placement()),
        (None, Some(problems)) => Err(blocked(problems)),
        (None, None) => Err(preflight.unreadable.map_or(NotYet::Reading, NotYet::Unreadable)),
    }
}
