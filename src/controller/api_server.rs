//! Calls to the Kubernetes API server, each with a time-out and, for writes, the leadership check.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Namespace, ObjectReference};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::ApiResource;
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::api::{self, EcsJob, FINALIZER, Metadata, compact};
use crate::planner::JobObject;
use crate::planner::status::shorten;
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

/// A namespace, or all of them.
pub type Scope = Option<String>;

pub fn scopes(namespaces: &[String]) -> Vec<Scope> {
    if namespaces.is_empty() { vec![None] } else { namespaces.iter().cloned().map(Some).collect() }
}

pub fn scoped<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(client: &Client, scope: &Scope) -> Api<K> {
    scope.as_ref().map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

/// A job's spec is held in that of a service, whose other fields the API server would not know.
pub async fn create_job(client: &Client, job: &EcsJob, params: &PostParams) -> kube::Result<DynamicObject> {
    let object = serde_json::from_value(compact(job)).map_err(kube::Error::SerdeError)?;
    let namespace = job.metadata.namespace.as_deref().unwrap_or(client.default_namespace());
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<EcsJob>(&())).create(params, &object).await
}

/// Drops the parts that are large and never read.
pub(super) fn slim(meta: &mut ObjectMeta) {
    meta.managed_fields = None;
    meta.annotations.iter_mut().for_each(|all| all.retain(|name, _| api::is_read(name)));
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
pub struct ObjectHandle {
    resource: ApiResource,
    pub meta: ObjectMeta,
}

impl ObjectHandle {
    pub fn new<K: Resource<DynamicType = ()>>(meta: &ObjectMeta) -> Self {
        Self { resource: ApiResource::erase::<K>(&()), meta: meta.clone() }
    }

    /// Takes a newer version's metadata.
    pub fn refresh(&mut self, meta: ObjectMeta) {
        self.meta = meta;
        slim(&mut self.meta);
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

    fn api(&self, handle: &ObjectHandle) -> Api<DynamicObject> {
        match &handle.meta.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &handle.resource),
            None => Api::all_with(self.client.clone(), &handle.resource),
        }
    }

    /// The object as the API server has it now, unless it is gone or has been replaced by a namesake.
    pub async fn current(&self, handle: &ObjectHandle) -> Result<Option<DynamicObject>> {
        Ok(read(self.api(handle).get_opt(handle.meta.name()))
            .await?
            .filter(|object| object.metadata.uid == handle.meta.uid))
    }

    /// Deleting a CRD deletes all its objects, which nobody means as "destroy the fleet".
    pub async fn is_definition_going(&self, handle: &ObjectHandle) -> Result<bool> {
        let name = format!("{}.{}", handle.resource.plural, handle.resource.group);
        let definition =
            read(Api::<CustomResourceDefinition>::all(self.client.clone()).get_metadata_opt(&name)).await?;
        Ok(definition.is_none_or(|definition| definition.metadata.deletion_timestamp.is_some()))
    }

    pub async fn set_finalizer(&self, handle: &mut ObjectHandle, present: bool) -> Result<()> {
        if handle.meta.has_finalizer() == present {
            return Ok(());
        }
        let others =
            handle.meta.finalizers.iter().flatten().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        self.patch_metadata(handle, json!({"finalizers": finalizers})).await
    }

    pub async fn annotate(&self, handle: &mut ObjectHandle, name: &str, value: Option<String>) -> Result<()> {
        self.patch_metadata(handle, json!({"annotations": {name: value}})).await
    }

    async fn patch_metadata(&self, handle: &mut ObjectHandle, mut metadata: Value) -> Result<()> {
        metadata["resourceVersion"] = json!(handle.meta.resource_version);
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let patched = self.write(self.api(handle).patch(handle.meta.name(), &params(), &patch)).await?;
        handle.refresh(patched.metadata);
        Ok(())
    }

    /// Its name stands for its time, so one that exists already will do.
    pub async fn create_job(&self, job: &EcsJob) -> Result<()> {
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        match self.write(create_job(&self.client, job, &params)).await {
            Err(error) if !is_status(&error, &[409]) => Err(error),
            _ => Ok(()),
        }
    }

    /// It fails if the job has changed, since it may have started meanwhile.
    pub async fn delete_job(&self, meta: &ObjectMeta) -> Result<()> {
        let preconditions = Preconditions { uid: meta.uid.clone(), resource_version: meta.resource_version.clone() };
        let params = DeleteParams::background().preconditions(preconditions);
        match self.write(scoped::<JobObject>(&self.client, &meta.namespace).delete(meta.name(), &params)).await {
            Err(error) if !is_status(&error, &[404]) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn set_status(&self, handle: &ObjectHandle, status: Value) -> Result<()> {
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": handle.meta.resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations)?);
        self.write(self.api(handle).patch_status(handle.meta.name(), &params(), &patch)).await.map(drop)
    }

    /// Logs something that happened, and publishes it as an event. Each is its own object, since kube's
    /// recorder would merge those that differ only in their note.
    pub async fn publish_event(&self, handle: &ObjectHandle, is_warning: bool, reason: &str, message: &str) {
        tracing::info!(reason, "{message}");
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", handle.meta.name().replace('.', "-"))),
                ..Default::default()
            },
            event_time: Some(MicroTime(self.clock.now())),
            type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.into()),
            action: Some("Reconcile".into()),
            note: Some(shorten(message, 1000)),
            regarding: Some(handle.reference()),
            reporting_controller: Some("ecs-operator.dev/ecs-operator".into()),
            reporting_instance: Some(MANAGER.into()),
            ..Default::default()
        };
        let events =
            Api::<Event>::namespaced(self.client.clone(), handle.meta.namespace.as_deref().unwrap_or("default"));
        match self.write(events.create(&PostParams::default(), &event)).await {
            Err(error) if !is_namespace_going(&error) => tracing::warn!(%error, "could not record an event"),
            _ => {}
        }
    }
}

/// A namespace that is being deleted takes no new objects.
fn is_namespace_going(error: &anyhow::Error) -> bool {
    let Some(kube::Error::Api(status)) = error.downcast_ref() else {
        return false;
    };
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "NamespaceTerminating")
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() }
}
