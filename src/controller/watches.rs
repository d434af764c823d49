//! Watches on the API server, and who is woken by what.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all, ready};
use futures::{FutureExt, Stream, StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::core::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::api_server::{Scope, scoped, scopes, slim};
use super::context::Context;
use super::objects::Writers;
use crate::api::Metadata;
use crate::model::config::SourceKind;
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::planner::{EnvironmentObject, Peer, Peers, WorkloadObject};

pub async fn run(writers: Writers, context: Arc<Context>) {
    let context = &*context;
    let mut watches = vec![environments(writers.environments, context), namespaces(writers.namespaces, context)];
    watches.extend(
        writers.services.into_iter().map(|it| workloads(WorkloadKind::Service, WorkloadObject::Service, it, context)),
    );
    watches.extend(writers.jobs.into_iter().map(|it| workloads(WorkloadKind::Job, WorkloadObject::Job, it, context)));
    watches.extend(
        writers.cron_jobs.into_iter().map(|it| workloads(WorkloadKind::CronJob, WorkloadObject::CronJob, it, context)),
    );
    for scope in scopes(&context.options.namespaces) {
        watches.push(sources::<ConfigMap>(SourceKind::ConfigMap, &scope, context));
        if context.options.read_secrets {
            watches.push(sources::<Secret>(SourceKind::Secret, &scope, context));
        }
    }
    join_all(watches).await;
}

fn lacks_crd(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404)
}

/// Watches for ever.
fn watch<K>(api: Api<K>) -> impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let log = |event: &Result<_, watcher::Error>| match event {
        Err(error) if lacks_crd(error) => {
            tracing::warn!("the cluster lacks the CRDs; run `ecs-operator crds | kubectl apply --server-side -f -`")
        }
        Err(error) => tracing::warn!(%error, "a watch failed, and starts again"),
        Ok(_) => {}
    };
    let events = watcher::watcher(api, watcher::Config::default().page_size(250)).default_backoff();
    events.modify(|object| slim(object.meta_mut())).inspect(log)
}

fn on_each<'a, K>(
    events: impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + 'a,
    mut handle: impl FnMut(Event<K>) + Send + 'a,
) -> BoxFuture<'a, ()> {
    let handled = events.for_each(move |event| {
        event.into_iter().for_each(&mut handle);
        ready(())
    });
    handled.boxed()
}

fn wake_workloads(context: &Context, which: impl Fn(&Peer) -> bool) {
    context.all().iter().filter(|peer| which(peer)).for_each(|peer| context.wake(peer.name()));
}

fn workloads<'a, K>(
    kind: WorkloadKind,
    as_workload: fn(Arc<K>) -> WorkloadObject,
    (scope, writer): (Scope, Writer<K>),
    context: &'a Context,
) -> BoxFuture<'a, ()>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    // A cluster that lacks the CRDs of jobs has none, and its services must not wait for them.
    let mut may_be_missing = !kind.is_service();
    let events = watch(scoped(&context.api.client, &scope)).flat_map(move |event| {
        let is_missing = event.as_ref().is_err_and(lacks_crd) && std::mem::take(&mut may_be_missing);
        stream::iter(if is_missing { vec![Ok(Event::Init), Ok(Event::InitDone)] } else { vec![event] })
    });
    // These may have gone while nothing was watching.
    let mut earlier = Vec::new();
    let names = move || Vec::from_iter(context.objects.workloads(&[kind], None).iter().map(WorkloadObject::name));
    on_each(events.reflect(writer), move |event| match event {
        Event::Apply(object) => wake_for(&as_workload(Arc::new(object)), context),
        Event::Delete(object) => {
            let object = as_workload(Arc::new(object));
            context.job_records.forget(object.meta().uid());
            wake_for(&object, context);
        }
        Event::Init => earlier = names(),
        Event::InitApply(_) => {}
        Event::InitDone => {
            std::mem::take(&mut earlier).into_iter().for_each(|name| context.wake(name));
            wake_workloads(context, |peer| peer.object.kind() == kind || peer.object.kind() == WorkloadKind::CronJob);
            context.objects.environment_names().into_iter().for_each(|name| context.environments.wake(name));
        }
    })
}

fn wake_for(object: &WorkloadObject, context: &Context) {
    let name = object.name();
    if let Some((cron_job, _)) = object.meta().cron_job() {
        context.wake(WorkloadName::new(WorkloadKind::CronJob, &name.namespace, cron_job));
    }
    if let Some(spec) = object.task_spec().filter(|_| object.conditions().is_empty()) {
        context.environments.wake(spec.environment_name().into());
    }
    // A client of Service Connect may know less than it should from the moment at which it is admitted.
    let server = object.task_spec().filter(|spec| spec.service_connect.is_some());
    let admitted = server.iter().flat_map(|spec| &spec.network).flat_map(|network| &network.allow_from);
    admitted.filter_map(|from| from.service.as_ref()).for_each(|client| context.wake(name.referring_to(client)));
    context.wake(name);
}

fn environments(writer: Writer<EnvironmentObject>, context: &Context) -> BoxFuture<'_, ()> {
    let wake_users = |name: &str| wake_workloads(context, |peer| peer.environment_among(context) == name);
    // What matters to the services of each. Most writes of its status leave that as it is.
    let mut seen = BTreeMap::new();
    let with_defaults = watch(Api::all(context.api.client.clone())).modify(|object: &mut EnvironmentObject| {
        if let Ok(environment) = &mut object.0 {
            environment.spec.default_boundary_to(context.options.permissions_boundary.as_deref());
        }
    });
    on_each(with_defaults.reflect(writer), move |event| match event {
        Event::Apply(object) | Event::InitApply(object) => {
            let status = object.0.as_ref().ok().and_then(|environment| environment.status.as_ref());
            let version =
                (object.uid(), object.meta().generation, status.and_then(|status| status.installation_id.clone()));
            if seen.insert(object.name_any(), version.clone()) != Some(version) {
                wake_users(&object.name_any());
            }
            context.environments.wake(object.name_any());
        }
        Event::Delete(object) => {
            seen.remove(&object.name_any());
            wake_users(&object.name_any());
            context.environments.wake(object.name_any());
        }
        Event::Init => {}
        Event::InitDone => {
            wake_workloads(context, |_| true);
            seen.keys().for_each(|name| context.environments.wake(name.clone()));
        }
    })
}

/// A namespace's labels decide what its services may do.
fn namespaces(writer: Writer<Namespace>, context: &Context) -> BoxFuture<'_, ()> {
    on_each(watch(Api::<Namespace>::all(context.api.client.clone())).reflect(writer), |event| match event {
        Event::Apply(namespace) => {
            wake_workloads(context, |peer| peer.object.meta().namespace == namespace.metadata.name)
        }
        Event::InitDone => wake_workloads(context, |_| true),
        _ => {}
    })
}

/// Only metadata is watched, and none of it kept: a body is fetched once a service uses it.
fn sources<'a, K>(kind: SourceKind, scope: &Scope, context: &'a Context) -> BoxFuture<'a, ()>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    on_each(watch(scoped::<PartialObjectMeta<K>>(&context.api.client, scope)), move |event| match event {
        Event::Apply(object) | Event::Delete(object) => {
            context.sources.invalidate(&object.namespace().unwrap_or_default(), (kind, object.name_any()))
        }
        Event::InitDone => context.sources.invalidate_all(kind),
        _ => {}
    })
}
