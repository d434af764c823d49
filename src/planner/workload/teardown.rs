//! Removing what a workload owns: when it is deleted, and when it has no more use for any of it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Target, Workload, WorkloadContext, WorkloadPlanner};
use crate::api::{DeletionPolicy, EcsEnvironment, EcsServiceSpec, Metadata, Reason};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::environment::Placement;
use crate::model::environment::discovery_namespace;
use crate::model::stack::Stack;
use crate::planner::prune::Pruning;
use crate::planner::status::Readiness;
use crate::planner::{Mode, Report, RetryTracker, Update, holder};
use crate::preflight::{Preflight, Verdict};
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::registry::AnyLive;
use crate::resources::{Keep, KeepLogs, Phase, PlanContext};

fn blocked(message: impl std::fmt::Display) -> NotYet {
    NotYet::stalled(Reason::DeletionBlocked, message)
}

/// The spec, or if that cannot be read the fields that say what its deletion means.
pub fn spec_to_tear_down(spec: &Value) -> serde_json::Result<EcsServiceSpec> {
    EcsServiceSpec::deserialize(spec).or_else(|_| {
        EcsServiceSpec::deserialize(json!({
            "environmentName": spec["environmentName"],
            "deletionPolicy": spec["deletionPolicy"],
            "adopt": spec["adopt"],
            "suspend": spec["suspend"],
            "logs": {"retainOnDelete": spec["logs"]["retainOnDelete"]},
        }))
    })
}

/// None if it is left to an environment that is not there.
pub fn deletion_policy(spec: &EcsServiceSpec, environment: Option<&EcsEnvironment>) -> Option<DeletionPolicy> {
    (spec.deletion_policy.or(spec.adopt.as_ref().map(|_| DeletionPolicy::Retain)))
        .or(environment.map(|environment| environment.spec.deletion_policy.unwrap_or_default()))
}

impl<'a, W: Workload<'a>> WorkloadPlanner<'a, W> {
    /// The context of a deleted object, and the target in which nothing of it is left. None if its resources are to
    /// stay, and it has been let go. `placement` is for one whose history does not say where it is.
    pub fn begin_deletion<'c>(
        &mut self,
        placement: Option<&Placement>,
        snapshot: Eventually<Snapshot>,
        retries: &'c RefCell<RetryTracker>,
    ) -> Eventually<Option<(WorkloadContext<'c>, Target)>>
    where
        'a: 'c,
    {
        let inputs = self.inputs;
        if let Some(why) = inputs.retained_because {
            return self.retain(why);
        }
        let spec = inputs.spec.map_err(|error| blocked(format!("its spec cannot be read, so correct it: {error}")))?;
        let name = spec.environment_name();
        let environment = inputs.environment.and_then(|object| object.0.as_ref().ok());
        let environment = match (deletion_policy(spec, environment), environment) {
            (Some(DeletionPolicy::Retain), _) => return self.retain("its deletionPolicy is Retain"),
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
            (None, _) => return self.retain("its environment, which has its deletionPolicy, is missing"),
        };
        if spec.suspend == Some(true) || environment.spec.suspend == Some(true) {
            return Err(NotYet::stalled(
                Reason::Suspended,
                "Suspended, so nothing is deleted; remove suspend to go on",
            ));
        }

        let context = WorkloadContext::new(inputs, spec, environment, snapshot?, retries);
        let placement = match inputs.history.latest_revision().map(|revision| &revision.placement).or(placement) {
            Some(placement) => placement.clone(),
            None => placement_of(&context)?,
        };
        if placement.location != *context.snapshot.location {
            let account = &placement.location.account;
            return Err(blocked(format!(
                "its resources are in the account {account}, which the environment {name} no longer reaches"
            )));
        }
        let target = context.nothing(&placement)?;
        match holder::check(&context.graph(&target).cx) {
            Err(NotYet::Stalled(_)) => return self.retain("another Kubernetes cluster holds them"),
            held => held?,
        }
        Ok(Some((context, target)))
    }

    /// Removes all that it owns. What remains is in the report.
    pub fn remove_all(&mut self, context: &WorkloadContext, target: &Target, pruning: Pruning) -> Report {
        let in_use = |live: &dyn AnyLive, going: &BTreeSet<String>, cx: &PlanContext| match context.job_that_uses(live)
        {
            Some(job) => Ok(Some(Keep::Until(format!("the EcsJob {} has ended", job.name)))),
            None => (pruning.in_use)(live, going, cx),
        };
        let mut report = Report::default();
        let is_last = self.inputs.common.mode != Mode::Preview;
        context.graph(target).prune(&mut report, &Pruning { is_last, in_use: &in_use, ..pruning.clone() });
        self.decision.commit(&report);
        // Until it has been let go, the environment keeps the cluster for it.
        if let Some(job) = report.is_pruned().then(|| context.running_job()).flatten() {
            let message = format!("goes once the EcsJob {} has ended", job.name);
            report.search = Some(Err(NotYet::waiting(Reason::Deleting, message)));
        }
        report
    }

    /// Where [`Self::remove_all`] leaves it. Once nothing is left, the object is let go.
    pub fn release_if_removed(&mut self, report: &Report) -> Option<Readiness> {
        if report.is_pruned() {
            self.release();
        }
        Readiness::of(report, "").filter(|readiness| !matches!(readiness, Readiness::Ready(_)))
    }

    /// Removes what a failed first deployment created, and nothing that was there before it.
    pub fn undo(&mut self, context: &WorkloadContext, mut target: Target) -> Report {
        target.keep_any_logs();
        let created_by = Some(self.inputs.common.meta.uid().into());
        self.remove_all(context, &target, Pruning { created_by, ..Pruning::default() })
    }

    fn retain<T>(&mut self, why: &str) -> Eventually<Option<T>> {
        self.event(false, "Retained", format!("Its resources stay in AWS, since {why}"));
        self.release();
        Ok(None)
    }

    /// Lets the object go.
    pub fn release(&mut self) {
        self.decision.updates.push(Update::RemoveFinalizer);
        // The garbage collector would do this, but another finalizer could keep the object, and so its claims.
        self.forget_revisions();
    }

    pub fn forget_revisions(&mut self) {
        let hashes = self.inputs.history.entries().iter().map(|entry| entry.attempt.hash.clone());
        self.decision.updates.extend(hashes.map(Update::RemoveRevision));
    }
}

impl Target {
    /// `retainOnDelete: false` takes logs only from an object that is deleted.
    pub fn keep_any_logs(&mut self) {
        if self.retention.keep_logs == KeepLogs::No {
            self.retention.keep_logs = KeepLogs::IfAny;
        }
    }
}

impl WorkloadContext<'_> {
    /// The target in which nothing of the workload is left.
    pub fn nothing(&self, placement: &Placement) -> Eventually<Target> {
        let environment = &self.environment.spec;
        let revisions =
            self.history.entries().iter().filter_map(|entry| Some(&entry.content.as_ref()?.stored.revision));
        let specs = revisions.clone().map(|revision| &revision.spec).chain([self.spec]).collect_vec();
        let mut target = self.target(placement, Stack::empty(self.owner.clone()), self.previous(self.history.active()));
        // A redirect, or a rule that someone has pointed elsewhere, is found only by searching every load balancer.
        let has_target_groups = target.scope.target_groups.as_ref().is_ok_and(|groups| !groups.is_empty());
        if has_target_groups || specs.iter().any(|spec| !spec.routes.is_empty()) {
            let prefix = self.owner.shared().names(&placement.location.region).balancing_prefix();
            let shared = LiveBalancer::of_environment(&self.snapshot, prefix, &BTreeSet::new())?;
            let existing = environment
                .load_balancers
                .iter()
                .filter_map(|balancer| balancer.existing.as_ref()?.load_balancer_arn().ok());
            if let Ok(balancers) = &mut target.scope.balancers {
                balancers.extend(shared.into_iter().map(|balancer| balancer.arn).chain(existing));
            }
        }
        target.scope.has_loose_tasks =
            specs.iter().any(|spec| !spec.pre_deploy().is_empty() || !spec.has_own_security_group());
        let namespace = self.owner.workload.as_ref().map_or("", |workload| &workload.namespace);
        target.scope.namespaces.extend(discovery_namespace(environment, namespace));
        target.retention.log_groups.clear();
        target.phase = Phase::TearingDown;
        Ok(target)
    }
}

/// Where the environment puts things now, for a workload whose history is lost.
fn placement_of(context: &WorkloadContext) -> Eventually<Placement> {
    let mut preflight =
        Preflight::new(context.snapshot.every(context.timing().status), &context.owner, &context.environment.spec);
    match (preflight.resolve(&[], false), preflight.summary(Verdict::Failed)) {
        (Some(resolved), _) => Ok(resolved.placement()),
        (None, Some(problems)) => Err(blocked(problems)),
        (None, None) => Err(preflight.unreadable.map_or(NotYet::Reading, NotYet::Unreadable)),
    }
}
