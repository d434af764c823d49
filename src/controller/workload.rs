//! Gathering what the decision for a service, a job or a cron job needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::context::Context;
use super::reconcile::{Pass, Reconciler};
use super::revisions::Revisions;
use super::sources::Held;
use crate::api::{EcsServiceSpec, Metadata, Reason};
use crate::aws::{Access, Caller};
use crate::inventory::NotYet;
use crate::model::config::{self, Data, Source, SourceKind};
use crate::model::names::WorkloadName;
use crate::model::{Problems, validate};
use crate::planner::workload::{self, WorkloadInputs};
use crate::planner::{EnvironmentObject, Inputs, Peers};

#[derive(Default)]
pub struct Gathered {
    pub environment_name: String,
    /// The Secrets of a revision that stands in for the spec.
    pub further_secrets: Vec<Source>,
    /// The one that its account was reached by.
    environment: Option<Arc<EnvironmentObject>>,
    sources: BTreeMap<Source, Arc<Data>>,
    /// Keeps them in memory, and the workload subscribed to them.
    held: Vec<Arc<Held>>,
    source_trouble: Option<NotYet>,
    deletion: Option<Box<Deletion>>,
}

struct Deletion {
    spec: Result<EcsServiceSpec, String>,
    retained_because: Option<&'static str>,
}

pub fn caller(name: &WorkloadName) -> Caller {
    Caller::Tenant(name.namespace.as_str().into())
}

impl Gathered {
    /// `spec` is that of its tasks, and `raw_spec` the same as the API server has it for one that is deleted. It says
    /// how to reach the account.
    pub async fn gather<R: Reconciler<Name = WorkloadName>>(
        &mut self,
        pass: &Pass<'_, R>,
        spec: Option<&EcsServiceSpec>,
        raw_spec: &Value,
    ) -> Result<Option<Access>> {
        let context = pass.context;
        let own = context.get(pass.name);
        let mut region = None;
        if pass.handle.meta.is_deleted() {
            let spec = workload::spec_to_tear_down(raw_spec).map_err(|error| error.to_string());
            self.deletion = Some(Box::new(Deletion { spec, retained_because: self.retained_because(pass).await? }));
            let history = context.revisions.of(pass.handle.meta.uid());
            region = history.latest_revision().map(|revision| revision.placement.location.region.clone());
        } else if own.as_ref().is_some_and(|own| own.has_finished()) {
            self.held.clear();
        } else if let Some(spec) = spec {
            self.source_trouble = self.read_sources(pass, spec).await.err();
        }
        self.environment_name =
            self.spec(spec.ok_or("")).map(EcsServiceSpec::environment_name).unwrap_or_default().into();
        self.environment = context.objects.environment(&self.environment_name);
        let spec = self.environment.as_ref().and_then(|object| Some(&object.0.as_ref().ok()?.spec));
        Ok(spec.map(|spec| Access { region: region.or(spec.region.clone()), ..Access::of(spec) }))
    }

    fn spec<'a>(&'a self, cached: Result<&'a EcsServiceSpec, &'a str>) -> Result<&'a EcsServiceSpec, &'a str> {
        self.deletion.as_ref().map_or(cached, |deletion| deletion.spec.as_ref().map_err(String::as_str))
    }

    /// Hands `decide` what every kind of workload is decided on.
    pub fn with_inputs<R: Reconciler<Name = WorkloadName>, T>(
        &self,
        pass: &Pass<R>,
        common: Inputs,
        spec: Result<&EcsServiceSpec, &str>,
        last_handled_reconcile: Option<&String>,
        decide: impl FnOnce(&WorkloadInputs) -> T,
    ) -> T {
        let context = pass.context;
        // This comes before any lookup, so that a deletion shows in the one or the other.
        let shared = context.shared.lock().get(&self.environment_name).cloned().unwrap_or_default();
        decide(&WorkloadInputs {
            name: pass.name.clone(),
            spec: self.spec(spec),
            conditions: R::conditions(&pass.status),
            history: &context.revisions.of(common.meta.uid()),
            environment: self.environment.as_deref(),
            namespace_labels: &context.objects.namespace_labels(&pass.name.namespace),
            sources: self.source_trouble.clone().map_or(Ok(&self.sources), Err),
            shared: &shared,
            may_have_rival: !context.options.namespaces.is_empty(),
            retained_because: self.deletion.as_ref().and_then(|deletion| deletion.retained_because),
            last_handled_reconcile,
            common,
        })
    }

    pub fn forget(&self, context: &Context) {
        context.environments.wake(self.environment_name.clone());
    }

    async fn retained_because<R: Reconciler>(&self, pass: &Pass<'_, R>) -> Result<Option<&'static str>> {
        let (api, handle) = (&pass.context.api, &pass.handle);
        if api.is_definition_going(handle).await? {
            return Ok(Some("its CRD is being deleted"));
        }
        if self.deletion.as_ref().is_some_and(|deletion| deletion.retained_because.is_none()) {
            return Ok(None);
        }
        // That finalizer goes only after the revisions have been cut loose, so one of the two shows.
        let is_orphaned = handle.is_orphaning() || Revisions::are_orphaned(api, handle).await?;
        Ok(is_orphaned.then_some("it was deleted with --cascade=orphan"))
    }

    async fn read_sources<R: Reconciler<Name = WorkloadName>>(
        &mut self,
        pass: &Pass<'_, R>,
        spec: &EcsServiceSpec,
    ) -> Result<(), NotYet> {
        let Context { options, api, sources, .. } = pass.context;
        let mut named = config::sources(spec);
        // The names in an invalid spec are not fit for a request.
        if !named.is_empty() && validate::service(spec).is_err() {
            named.clear();
        }
        named.extend(self.further_secrets.iter().cloned());
        let (mut found, mut held) = (BTreeMap::new(), Vec::new());
        for source in named {
            if source.0 == SourceKind::Secret && !options.read_secrets {
                let fix = "the operator may not read Kubernetes Secrets; set the chart's readSecrets, or use awsSecret";
                return Err(NotYet::stalled(
                    Reason::InvalidSpec,
                    Problems::one(format!("spec (Secret {})", source.1), fix),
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
