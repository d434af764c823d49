//! Gathering what the decision for an EcsEnvironment needs, and telling its services of its writes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use tokio::time::Instant;

use super::context::Context;
use super::queue::WorkQueue;
use super::reconcile::{Pass, Reconciler};
use crate::api::{EcsEnvironment, EcsEnvironmentStatus, Events, Metadata, Ownership, ResourceStatus};
use crate::aws::{Access, Caller};
use crate::events::Consumer;
use crate::inventory::Feed;
use crate::planner::environment::{self, EnvironmentInputs, EnvironmentMemory};
use crate::planner::{Decision, EnvironmentObject, Inputs, Memory, RetryTracker, SharedProgress, Verb, Write};

#[derive(Default)]
pub struct EnvironmentReconciler {
    name: String,
    is_definition_going: bool,
    /// Reads its events, if it names a queue.
    consumer: Option<Consumer>,
}

impl Reconciler for EnvironmentReconciler {
    type Name = String;
    type Object = EcsEnvironment;
    type Status = EcsEnvironmentStatus;
    type Memory = EnvironmentMemory;
    const KIND: &'static str = "EcsEnvironment";
    const OWNERSHIP: Ownership = Ownership::Shared;

    fn queue(context: &Context) -> &Arc<WorkQueue<String>> {
        &context.environments
    }

    fn object(context: &Context, name: &String) -> Option<Arc<EnvironmentObject>> {
        context.objects.environment(name)
    }

    fn span(name: &String) -> tracing::Span {
        tracing::info_span!("environment", environment = name)
    }

    fn conditions(status: &EcsEnvironmentStatus) -> &[Condition] {
        &status.conditions
    }

    fn resources(status: &EcsEnvironmentStatus) -> &[ResourceStatus] {
        &status.resources
    }

    fn environment(&self) -> &str {
        &self.name
    }

    fn caller(name: &String) -> Caller {
        // No namespace has such a name.
        Caller::Tenant(format!("environment/{name}").into())
    }

    async fn gather(&mut self, pass: &Pass<'_, Self>) -> Result<Option<Access>> {
        self.name.clone_from(pass.name);
        self.is_definition_going =
            pass.handle.meta.is_deleted() && pass.context.api.is_definition_going(&pass.handle).await?;
        Ok(pass.object.0.as_ref().ok().map(|environment| Access::of(&environment.spec)))
    }

    fn note_account(&mut self, pass: &Pass<Self>) {
        let Context { options, accounts, .. } = pass.context;
        let spec = pass.object.0.as_ref().ok().map(|environment| &environment.spec);
        let readable = spec.filter(|spec| environment::may_read_events(spec, &pass.status, &options.installation));
        let usable = readable.and_then(|spec| spec.events.as_ref());
        let (Some(Events { queue_url }), Some(cluster), Ok(account)) =
            (usable, &pass.status.cluster_name, &pass.account)
        else {
            self.consumer = None;
            return;
        };
        if !self.consumer.as_ref().is_some_and(|consumer| consumer.is_for(queue_url, cluster, account)) {
            let was_arriving = environment::were_events_arriving(&pass.status, pass.handle.meta.generation());
            let feed = Feed::new(cluster, was_arriving, options.timing);
            self.consumer = Some(Consumer::start(queue_url, feed, account, accounts.inventories.clone()));
        }
    }

    fn decide(
        &self,
        pass: &Pass<Self>,
        common: Inputs,
        memory: &mut Memory<EnvironmentMemory>,
    ) -> Decision<EcsEnvironmentStatus> {
        let inputs = EnvironmentInputs {
            spec: pass
                .object
                .0
                .as_ref()
                .map(|environment| &environment.spec)
                .map_err(|unreadable| unreadable.error.as_str()),
            status: &pass.status,
            default_boundary: pass.context.options.permissions_boundary.as_deref(),
            namespace_labels: &|namespace| pass.context.objects.namespace_labels(namespace),
            stretched: pass.account.as_ref().ok().and_then(|account| account.inventory.stretched()),
            feed: self.consumer.as_ref().and_then(Consumer::state),
            is_definition_going: self.is_definition_going,
            sees_all: true,
            going: &BTreeSet::new(),
            common,
        };
        environment::decide(&inputs, memory)
    }

    fn note_writes(&self, context: &Context, writes: &[Write], retries: &RetryTracker) {
        let deletions = writes.iter().filter(|write| write.action.verb == Verb::Delete);
        let progress = SharedProgress {
            failures: retries.troubles(Instant::now(), context.options.timing),
            being_deleted: deletions.map(|write| write.id.clone()).collect(),
        };
        context.shared.lock().insert(self.name.clone(), Arc::new(progress));
    }

    /// A pass counts every service, and each new one asks for a pass. Resting in proportion keeps the
    /// work for a large `apply` from growing with its square.
    fn rest(status: &EcsEnvironmentStatus) -> Duration {
        Duration::from_millis(2) + Duration::from_micros(200) * status.services.unwrap_or_default().unsigned_abs()
    }

    fn forget(&self, context: &Context) {
        context.shared.lock().remove(&self.name);
    }
}
