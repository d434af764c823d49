//! Gathering what the decision for an EcsService needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::context::Context;
use super::queue::WorkQueue;
use super::reconcile::{Pass, Reconciler};
use super::revisions::Revisions;
use super::sources::Held;
use crate::api::{EcsService, EcsServiceSpec, EcsServiceStatus, Metadata, Reason};
use crate::aws::{Access, Caller};
use crate::inventory::NotYet;
use crate::model::config::{self, Data, Source, SourceKind};
use crate::model::names::ServiceName;
use crate::model::{Problems, validate};
use crate::planner::service::{self, ServiceInputs, ServiceMemory};
use crate::planner::{Decision, EnvironmentObject, Inputs, Memory, ServiceObject};

#[derive(Default)]
pub struct ServiceReconciler {
    environment_name: String,
    /// The one that its account was reached by.
    environment: Option<Arc<EnvironmentObject>>,
    sources: BTreeMap<Source, Arc<Data>>,
    /// Keeps them in memory, and the service subscribed to them.
    held: Vec<Arc<Held>>,
    source_trouble: Option<NotYet>,
    deletion: Option<Box<Deletion>>,
}

struct Deletion {
    spec: Result<EcsServiceSpec, String>,
    retained_because: Option<&'static str>,
}

impl Reconciler for ServiceReconciler {
    type Name = ServiceName;
    type Object = EcsService;
    type Status = EcsServiceStatus;
    type Memory = ServiceMemory;
    const KIND: &'static str = "EcsService";

    fn queue(context: &Context) -> &Arc<WorkQueue<ServiceName>> {
        &context.services
    }

    fn object(context: &Context, name: &ServiceName) -> Option<Arc<ServiceObject>> {
        context.objects.service(name)
    }

    fn span(name: &ServiceName) -> tracing::Span {
        tracing::info_span!("service", namespace = name.namespace, service = name.name)
    }

    fn conditions(status: &EcsServiceStatus) -> &[Condition] {
        &status.conditions
    }

    fn environment(&self) -> &str {
        &self.environment_name
    }

    fn caller(name: &ServiceName) -> Caller {
        Caller::Tenant(name.namespace.as_str().into())
    }

    async fn gather(&mut self, pass: &Pass<'_, Self>) -> Result<Option<Access>> {
        let mut region = None;
        if pass.handle.meta.is_deleted() {
            let spec = service::spec_to_tear_down(&pass.raw_spec).map_err(|error| error.to_string());
            self.deletion = Some(Box::new(Deletion { spec, retained_because: self.retained_because(pass).await? }));
            let history = pass.context.revisions.of(pass.handle.meta.uid());
            region = history.latest_revision().map(|revision| revision.placement.location.region.clone());
        } else if let Ok(service) = &pass.object.0 {
            self.source_trouble = self.read_sources(pass, &service.spec).await.err();
        }
        self.environment_name = self.spec(pass).map(EcsServiceSpec::environment_name).unwrap_or_default().into();
        self.environment = pass.context.objects.environment(&self.environment_name);
        let spec = self.environment.as_ref().and_then(|object| Some(&object.0.as_ref().ok()?.spec));
        Ok(spec.map(|spec| Access { region: region.or(spec.region.clone()), ..Access::of(spec) }))
    }

    fn decide(
        &self,
        pass: &Pass<Self>,
        common: Inputs,
        memory: &mut Memory<ServiceMemory>,
    ) -> Decision<EcsServiceStatus> {
        let context = pass.context;
        // This comes before any lookup, so that a deletion shows in the one or the other.
        let shared = context.shared.lock().get(&self.environment_name).cloned().unwrap_or_default();
        let inputs = ServiceInputs {
            name: pass.name.clone(),
            spec: self.spec(pass),
            status: &pass.status,
            history: &context.revisions.of(common.meta.uid()),
            environment: self.environment.as_deref(),
            namespace_labels: &context.objects.namespace_labels(&pass.name.namespace),
            sources: self.source_trouble.clone().map_or(Ok(&self.sources), Err),
            shared: &shared,
            may_have_rival: !context.options.namespaces.is_empty(),
            retained_because: self.deletion.as_ref().and_then(|deletion| deletion.retained_because),
            common,
        };
        service::decide(&inputs, memory)
    }

    fn forget(&self, context: &Context) {
        context.environments.wake(self.environment_name.clone());
    }
}

impl ServiceReconciler {
    fn spec<'a>(&'a self, pass: &'a Pass<Self>) -> Result<&'a EcsServiceSpec, &'a str> {
        match &self.deletion {
            Some(deletion) => deletion.spec.as_ref().map_err(String::as_str),
            None => pass.object.0.as_ref().map(|service| &service.spec).map_err(|unreadable| unreadable.error.as_str()),
        }
    }

    async fn retained_because(&self, pass: &Pass<'_, Self>) -> Result<Option<&'static str>> {
        let (api, handle) = (&pass.context.api, &pass.handle);
        if api.is_definition_going(handle).await? {
            return Ok(Some("the EcsService CRD is being deleted"));
        }
        if self.deletion.as_ref().is_some_and(|deletion| deletion.retained_because.is_none()) {
            return Ok(None);
        }
        // That finalizer goes only after the revisions have been cut loose, so one of the two shows.
        let is_orphaned = handle.is_orphaning() || Revisions::are_orphaned(api, handle).await?;
        Ok(is_orphaned.then_some("it was deleted with --cascade=orphan"))
    }

    async fn read_sources(&mut self, pass: &Pass<'_, Self>, spec: &EcsServiceSpec) -> Result<(), NotYet> {
        let Context { options, api, sources, .. } = pass.context;
        let mut named = config::sources(spec);
        // The names in an invalid spec are not fit for a request.
        if !named.is_empty() && validate::service(spec).is_err() {
            named.clear();
        }
        let (mut found, mut held) = (BTreeMap::new(), Vec::new());
        for source in named {
            if source.0 == SourceKind::Secret && !options.read_secrets {
                let fix = "the operator may not read Kubernetes Secrets; set the chart's readSecrets, or use awsSecret";
                return Err(NotYet::stalled(
                    Reason::InvalidSpec,
                    Problems::one(format!("spec.containers (Secret {})", source.1), fix),
                ));
            }
            let read = sources.get(&api.client, &pass.name.namespace, &source, &pass.subscription).await;
            let (hold, data) = read.map_err(|error| {
                NotYet::waiting(Reason::Retrying, format!("reading the {} {}: {error:#}", source.0, source.1))
            })?;
            held.push(hold);
            found.extend(data.map(|data| (source, data)));
        }
        (self.sources, self.held) = (found, held);
        Ok(())
    }
}
