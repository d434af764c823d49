//! Calls to the Kubernetes API server, each with a time-out and, for writes, the leadership check.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Namespace, ObjectReference};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::ApiResource;
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::status::shorten;
use crate::api::FINALIZER;
use crate::runtime::{Clock, Fence};

const TIMEOUT: Duration = Duration::from_secs(20);
const MANAGER: &str = "ecs-operator";

pub async fn read<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(TIMEOUT, request).await.context("the API server did not answer")??)
}

/// Whether the API server answered with one of these status codes.
pub fn is_status(error: &anyhow::Error, codes: &[u16]) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if codes.contains(&status.code))
}

/// Drops the parts that are large and never read.
pub(super) fn slim(meta: &mut ObjectMeta) {
    meta.managed_fields = None;
    meta.annotations.iter_mut().for_each(|all| all.retain(|name, _| name.starts_with("ecs-operator.dev/")));
}

pub struct ApiServer {
    pub client: Client,
    pub clock: Clock,
    fence: Fence,
    /// Each request in flight takes a connection, and a large `apply` would open thousands.
    in_flight: Semaphore,
}

/// One of our objects, as last seen. Writes to it hold only if it has not changed since.
#[derive(Clone, Debug)]
pub struct Subject {
    resource: ApiResource,
    pub meta: ObjectMeta,
}

impl Subject {
    pub fn new<K: Resource<DynamicType = ()>>(meta: &ObjectMeta) -> Self {
        Self { resource: ApiResource::erase::<K>(&()), meta: meta.clone() }
    }

    /// Takes a newer version's metadata.
    pub fn refresh(&mut self, meta: ObjectMeta) {
        self.meta = meta;
        slim(&mut self.meta);
    }

    pub fn name(&self) -> &str {
        self.meta.name.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.meta.uid.as_deref().unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.meta.generation.unwrap_or_default()
    }

    pub fn annotation(&self, name: &str) -> Option<String> {
        self.meta.annotations.as_ref()?.get(name).cloned()
    }

    pub fn is_deleted(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.meta.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }

    /// Whether it is being deleted with `--cascade=orphan`, and the garbage collector has yet to see to that.
    pub fn is_orphaning(&self) -> bool {
        self.meta.finalizers.iter().flatten().any(|finalizer| finalizer == "orphan")
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(self.resource.api_version.clone()),
            kind: Some(self.resource.kind.clone()),
            name: self.meta.name.clone(),
            namespace: self.meta.namespace.clone(),
            uid: self.meta.uid.clone(),
            ..Default::default()
        }
    }
}

impl ApiServer {
    pub fn new(client: Client, clock: Clock, fence: Fence) -> Self {
        Self { client, clock, fence, in_flight: Semaphore::new(16) }
    }

    pub async fn write<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let _turn = self.in_flight.acquire().await?;
        ensure!(self.fence.is_open(), "this process is no longer the leader");
        read(request).await
    }

    pub async fn cluster_id(&self) -> Result<String> {
        let namespace = read(Api::<Namespace>::all(self.client.clone()).get_metadata("kube-system"))
            .await
            .context("reading kube-system")?;
        namespace.metadata.uid.context("kube-system has no UID")
    }

    fn api(&self, subject: &Subject) -> Api<DynamicObject> {
        match &subject.meta.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &subject.resource),
            None => Api::all_with(self.client.clone(), &subject.resource),
        }
    }

    /// The object as the API server has it now, unless it is gone or has been replaced by a namesake.
    pub async fn current(&self, subject: &Subject) -> Result<Option<DynamicObject>> {
        Ok(read(self.api(subject).get_opt(subject.name()))
            .await?
            .filter(|object| object.metadata.uid == subject.meta.uid))
    }

    /// Deleting a CRD deletes all its objects, which nobody means as "destroy the fleet".
    pub async fn is_definition_going(&self, subject: &Subject) -> Result<bool> {
        let name = format!("{}.{}", subject.resource.plural, subject.resource.group);
        let definition =
            read(Api::<CustomResourceDefinition>::all(self.client.clone()).get_metadata_opt(&name)).await?;
        Ok(definition.is_none_or(|definition| definition.metadata.deletion_timestamp.is_some()))
    }

    pub async fn set_finalizer(&self, subject: &mut Subject, present: bool) -> Result<()> {
        if subject.has_finalizer() == present {
            return Ok(());
        }
        let others =
            subject.meta.finalizers.iter().flatten().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": subject.meta.resource_version, "finalizers": finalizers}}),
        );
        let patched = self.write(self.api(subject).patch(subject.name(), &params(), &patch)).await?;
        subject.refresh(patched.metadata);
        Ok(())
    }

    pub async fn set_status(&self, subject: &Subject, status: Value) -> Result<()> {
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": subject.meta.resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations)?);
        self.write(self.api(subject).patch_status(subject.name(), &params(), &patch)).await.map(drop)
    }

    /// Logs something that happened, and tells it as an event. Each is its own object, since kube's
    /// recorder would merge those that differ only in their note.
    pub async fn tell(&self, subject: &Subject, is_warning: bool, reason: &str, note: &str) {
        tracing::info!(reason, "{note}");
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", subject.name().replace('.', "-"))),
                ..Default::default()
            },
            event_time: Some(MicroTime(self.clock.now())),
            type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.into()),
            action: Some("Reconcile".into()),
            note: Some(shorten(note, 1000)),
            regarding: Some(subject.reference()),
            reporting_controller: Some("ecs-operator.dev/ecs-operator".into()),
            reporting_instance: Some(MANAGER.into()),
            ..Default::default()
        };
        let events =
            Api::<Event>::namespaced(self.client.clone(), subject.meta.namespace.as_deref().unwrap_or("default"));
        if let Err(error) = self.write(events.create(&PostParams::default(), &event)).await {
            tracing::warn!(%error, "could not record an event");
        }
    }
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() }
}
