//! The loop's part for an EcsService.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::context::Context;
use super::queue::WorkQueue;
use super::reconcile::{Pass, Reconciler};
use super::revisions;
use super::workload::{self, Gathered};
use crate::api::{EcsService, EcsServiceStatus, Metadata, ResourceStatus};
use crate::aws::{Access, Caller};
use crate::model::config::{self, SourceKind};
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::planner::service::{self, ServiceInputs, ServiceMemory};
use crate::planner::{Decision, Inputs, Memory, ServiceObject};
use crate::rollout::history::Stored;

#[derive(Default)]
pub struct ServiceReconciler {
    gathered: Gathered,
    /// The revision that `rollback-to` names, with its number.
    requested: Option<(i64, Arc<Stored>)>,
}

impl Reconciler for ServiceReconciler {
    type Name = WorkloadName;
    type Object = EcsService;
    type Status = EcsServiceStatus;
    type Memory = ServiceMemory;
    const KIND: &'static str = "EcsService";

    fn queue(context: &Context) -> &Arc<WorkQueue<WorkloadName>> {
        context.queue(WorkloadKind::Service)
    }

    fn object(context: &Context, name: &WorkloadName) -> Option<Arc<ServiceObject>> {
        context.objects.services.get(name)
    }

    fn span(name: &WorkloadName) -> tracing::Span {
        tracing::info_span!("service", namespace = name.namespace, service = name.name)
    }

    fn conditions(status: &EcsServiceStatus) -> &[Condition] {
        &status.conditions
    }

    fn resources(status: &EcsServiceStatus) -> &[ResourceStatus] {
        &status.resources
    }

    fn environment(&self) -> &str {
        &self.gathered.environment_name
    }

    fn caller(name: &WorkloadName) -> Caller {
        workload::caller(name)
    }

    async fn gather(&mut self, pass: &Pass<'_, Self>) -> Result<Option<Access>> {
        let (context, meta) = (pass.context, &pass.handle.meta);
        let number = service::requested_revision(meta);
        self.requested.take_if(|(known, _)| Some(*known) != number);
        if let (Some(number), None) = (number, &self.requested) {
            let stored =
                revisions::stored(&context.api.client, meta, &context.revisions.of(meta.uid()), number).await?;
            self.requested = stored.map(|stored| (number, stored));
        }
        let pinned = self.requested.iter().flat_map(|(_, stored)| config::sources(&stored.revision.spec));
        let history = context.revisions.of(meta.uid());
        let of_logins = history.client_secrets().map(|key| (SourceKind::Secret, key.name.clone()));
        self.gathered.further_secrets =
            pinned.filter(|source| source.0 == SourceKind::Secret).chain(of_logins).collect();
        let spec = pass.object.0.as_ref().ok().map(|service| &service.spec);
        self.gathered.gather(pass, spec, &pass.raw_spec).await
    }

    fn decide(
        &self,
        pass: &Pass<Self>,
        common: Inputs,
        memory: &mut Memory<ServiceMemory>,
    ) -> Decision<EcsServiceStatus> {
        let spec = pass.object.0.as_ref().map(|service| &service.spec).map_err(|unreadable| unreadable.error.as_str());
        let (status, requested) = (&pass.status, self.requested.as_ref().map(|(_, stored)| &**stored));
        self.gathered.with_inputs(pass, common, spec, status.last_handled_reconcile.as_ref(), |inputs| {
            service::decide(inputs, ServiceInputs { status, requested }, memory)
        })
    }

    fn forget(&self, context: &Context) {
        self.gathered.forget(context);
    }
}
