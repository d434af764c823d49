//! What the Kubernetes cluster holds, and what it would hold with the files applied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ListParams, ObjectMeta};
use kube::core::DeserializeGuard;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use crate::api::{ConditionDetail, EcsEnvironment, EcsEnvironmentStatus, EcsServiceSpec, Metadata, Reason, StringMap};
use crate::controller::api_server::{Scope, is_status, read};
use crate::controller::revisions::{self, Revisions};
use crate::controller::{lookup, sources};
use crate::manifest::{Manifests, admission};
use crate::model::config::{self, Data, Source, SourceKind};
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::planner::service::requested_revision;
use crate::planner::{Peer, WorkloadObject};
use crate::rollout::history::Stored;

const READS_IN_FLIGHT: usize = 8;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Cluster {
    client: Client,
    environments: BTreeMap<String, EcsEnvironment>,
    pub workloads: BTreeMap<WorkloadName, Peer>,
    /// False if some of them may not, or cannot, be read.
    pub sees_all: bool,
    /// The UID of `kube-system`, if that may be read.
    pub holder: Option<String>,
}

/// An environment as it would be.
pub struct Environment {
    pub object: EcsEnvironment,
    pub in_files: bool,
    pub is_edited: bool,
}

/// A service, a job or a cron job as it would be, with all that it refers to.
pub struct Candidate {
    pub peer: Peer,
    /// The revision that a service's `rollback-to` names.
    pub requested: Option<Arc<Stored>>,
    pub in_files: bool,
    /// Why applying it would fail.
    pub refusal: Option<ConditionDetail>,
    pub sources: BTreeMap<Source, Arc<Data>>,
    /// The sources that its copied Secrets come from today. None if they may not be read.
    pub cluster_sources: Option<BTreeMap<Source, Arc<Data>>>,
}

/// With whether that is all. Someone who plans only services need not be allowed to list jobs.
async fn list(client: &Client, scope: &Scope, manifests: &Manifests) -> Result<(Vec<WorkloadObject>, bool)> {
    let mut all = Vec::new();
    let mut is_all = true;
    let plans_jobs = manifests.workloads.iter().any(|it| !it.object.kind().is_service());
    for kind in WorkloadKind::ALL {
        match lookup::list(client, kind, scope).await {
            Err(error) if is_status(&error, &[403]) && !kind.is_service() && !plans_jobs => is_all = false,
            listed => all.extend(listed?),
        }
    }
    Ok((all, is_all))
}

impl Cluster {
    /// Someone who may not read every namespace gets those that the files name.
    pub async fn read(client: Client, manifests: &Manifests) -> Result<Self> {
        let api = Api::<DeserializeGuard<EcsEnvironment>>::all(client.clone());
        let environments = read(api.list(&ListParams::default())).await.context("listing EcsEnvironments")?;
        let namespaces = manifests.named_namespaces();
        let (listed, revisions, is_everything) =
            match tokio::try_join!(list(&client, &None, manifests), Revisions::load(&client, &[])) {
                Err(error) if is_status(&error, &[403]) && !namespaces.is_empty() => {
                    let mut listed = Vec::new();
                    for namespace in &namespaces {
                        listed.extend(list(&client, &Some(namespace.clone()), manifests).await?.0);
                    }
                    (listed, Revisions::load(&client, &namespaces).await?, false)
                }
                all => all
                    .map(|((listed, is_all), revisions)| (listed, revisions, is_all))
                    .context("listing services and jobs")?,
            };
        let holder = match read(Api::<Namespace>::all(client.clone()).get_metadata("kube-system")).await {
            Err(error) if is_status(&error, &[403]) => None,
            namespace => namespace.context("reading the namespace kube-system")?.metadata.uid,
        };
        let peer = |object: WorkloadObject| Peer::new(object.clone(), revisions.of(object.meta().uid()));
        Ok(Self {
            environments: environments.into_iter().filter_map(|it| it.0.ok()).map(|it| (it.name_any(), it)).collect(),
            sees_all: is_everything && listed.iter().all(|it| it.task_spec().is_some()),
            workloads: listed.into_iter().map(peer).map(|peer| (peer.name(), peer)).collect(),
            client,
            holder,
        })
    }

    /// A status that tells of an environment's installation. A new one will belong to that which has the others.
    pub fn claimed_status(&self, environment: &str) -> Option<&EcsEnvironmentStatus> {
        let all = self.environments.get(environment).into_iter().chain(self.environments.values());
        all.filter_map(|it| it.status.as_ref()).find(|status| status.installation_id.is_some())
    }

    pub fn environment(&self, name: &str, manifests: &Manifests) -> Option<Environment> {
        let given = manifests.environment(name).map(|found| &found.object);
        let live = self.environments.get(name);
        let mut object = live.or(given)?.clone();
        object.spec.clone_from(&given.or(live)?.spec);
        let is_edited = live.is_none_or(|live| live.spec != object.spec);
        object.metadata.generation = Some(object.metadata.generation() + i64::from(is_edited));
        Some(Environment { object, in_files: given.is_some(), is_edited })
    }

    /// The workloads in the files, those whose environment, ConfigMaps or Secrets are, and the clients of Service
    /// Connect that may have to learn of an endpoint.
    pub async fn candidates(&self, manifests: &Manifests) -> Result<Vec<Candidate>> {
        let servers = manifests.workloads.iter().filter_map(|given| self.changed_server(&given.object));
        let with_new_endpoints: BTreeSet<_> = servers.map(EcsServiceSpec::environment_name).collect();
        let is_affected = |peer: &&Peer| {
            let Some(spec) = peer.object.task_spec() else {
                return false;
            };
            let meta = peer.object.meta();
            let is_edited = self.environment(spec.environment_name(), manifests).is_some_and(|it| it.is_edited);
            let is_client = spec.service_connect.is_some() && with_new_endpoints.contains(spec.environment_name());
            // A job that exists is not run again for either.
            peer.object.kind() != WorkloadKind::Job
                && !meta.is_deleted()
                && (is_edited || is_client || !manifests.sources(meta.namespace.as_deref(), spec).is_empty())
        };
        let affected = self.workloads.values().filter(is_affected).map(|peer| (peer.name(), (&peer.object, false)));
        let given = manifests.workloads.iter().map(|given| (given.object.name(), (&given.object, true)));
        let all = BTreeMap::from_iter(affected.chain(given));
        let candidates =
            all.into_values().map(|(given, in_files)| self.candidate(given, in_files, manifests)).collect_vec();
        futures::stream::iter(candidates).buffered(READS_IN_FLIGHT).try_collect().await
    }

    /// The spec of a server of Service Connect, unless the cluster has it with the same endpoints and clients.
    fn changed_server<'a>(&self, given: &'a WorkloadObject) -> Option<&'a EcsServiceSpec> {
        let spec = given.task_spec().filter(|spec| spec.has_endpoints())?;
        let live = self.workloads.get(&given.name()).and_then(|peer| peer.object.task_spec());
        live.is_none_or(|live| (&live.service_connect, &live.network) != (&spec.service_connect, &spec.network))
            .then_some(spec)
    }

    async fn candidate(&self, given: &WorkloadObject, in_files: bool, manifests: &Manifests) -> Result<Candidate> {
        let spec = given.task_spec().context("a manifest cannot be read")?;
        let name = given.name();
        let namespace = name.namespace.as_str();
        let peer = self.workloads.get(&name);
        let mut sources = manifests.sources(Some(namespace), spec);
        for source in config::sources(spec).into_iter().filter(|source| !sources.contains_key(source)).collect_vec() {
            let data = self.fetch(namespace, &source).await?;
            sources.extend(data.map(|data| (source, data)));
        }
        let live = peer.map(|peer| &peer.object).filter(|live| live.task_spec().is_some());
        let object = as_applied(given, live)?;
        let history = peer.map(|peer| peer.history.clone()).unwrap_or_default();
        let spec_today = history.latest_revision().map_or(spec, |revision| &revision.spec);
        let cluster_sources = self.secret_sources(namespace, spec_today).await?;
        // A Secret in the files that is as the cluster has it gets no new version by being applied.
        for (source, live) in cluster_sources.iter().flatten() {
            if let Some(data) = sources.get_mut(source).filter(|data| data.values == live.values) {
                data.clone_from(live);
            }
        }
        let refusal = if in_files { live.and_then(|live| check_update(given, live).err()) } else { None };
        let requested = match requested_revision(object.meta()) {
            Some(number) => revisions::stored(&self.client, object.meta(), &history, number).await?,
            None => None,
        };
        Ok(Candidate { peer: Peer::new(object, history), requested, in_files, refusal, sources, cluster_sources })
    }

    /// The labels that each of these namespaces would have.
    pub async fn namespace_labels(
        &self,
        names: BTreeSet<String>,
        manifests: &Manifests,
    ) -> Result<BTreeMap<String, StringMap>> {
        let labels = names.into_iter().map(|name| async move {
            let found = read(Api::<Namespace>::all(self.client.clone()).get_opt(&name)).await;
            let found = found.with_context(|| format!("reading the namespace {name}"))?;
            let mut labels = found.and_then(|namespace| namespace.metadata.labels).unwrap_or_default();
            labels.extend(manifests.namespace_labels(&name).cloned().unwrap_or_default());
            labels.insert("kubernetes.io/metadata.name".into(), name.clone());
            Ok((name, labels))
        });
        futures::stream::iter(labels).buffered(READS_IN_FLIGHT).try_collect().await
    }

    async fn fetch(&self, namespace: &str, source: &Source) -> Result<Option<Arc<Data>>> {
        let (kind, name) = source;
        let data = sources::fetch(&self.client, namespace, source).await;
        data.with_context(|| format!("reading the {kind} {namespace}/{name}"))
    }

    /// With the ConfigMaps, which decide which of a Secret's keys are used.
    async fn secret_sources(
        &self,
        namespace: &str,
        spec: &EcsServiceSpec,
    ) -> Result<Option<BTreeMap<Source, Arc<Data>>>> {
        let named = config::sources(spec);
        let mut found = BTreeMap::new();
        if !named.iter().any(|(kind, _)| *kind == SourceKind::Secret) {
            return Ok(Some(found));
        }
        for source in named {
            let data = match self.fetch(namespace, &source).await {
                Err(error) if is_status(&error, &[403]) => return Ok(None),
                data => data?,
            };
            found.extend(data.map(|data| (source, data)));
        }
        Ok(Some(found))
    }
}

/// The object that applying `given` would leave.
fn as_applied(given: &WorkloadObject, live: Option<&WorkloadObject>) -> Result<WorkloadObject> {
    let mut meta = live.unwrap_or(given).meta().clone();
    let mut object = live.unwrap_or(given).to_json();
    let spec = given.to_json()["spec"].take();
    meta.uid.get_or_insert("(the new object's UID)".into());
    meta.generation = Some(meta.generation() + i64::from(live.is_none() || object["spec"] != spec));
    let by_hand = live.map(|live| annotations_set_by_hand(live.meta())).into_iter().flatten();
    meta.annotations = Some(by_hand.chain(given.meta().annotations.clone().into_iter().flatten()).collect());
    object["metadata"] = serde_json::to_value(meta)?;
    object["spec"] = spec;
    Ok(WorkloadObject::from_json(given.kind(), object)?)
}

fn check_update(given: &WorkloadObject, live: &WorkloadObject) -> Result<(), ConditionDetail> {
    if live.meta().is_deleted() {
        return Err(ConditionDetail::new(Reason::Deleting, "it is being deleted; apply it once it has gone"));
    }
    admission::workload(given.kind()).check_rules(&given.to_json(), Some(&live.to_json())).map_err(|problems| {
        ConditionDetail::new(Reason::InvalidSpec, format!("the API server would refuse it: {problems}"))
    })
}

/// Applying keeps these, and removes what an earlier manifest set and this one does not.
fn annotations_set_by_hand(live: &ObjectMeta) -> StringMap {
    let last: Value = live.annotation(LAST_APPLIED).and_then(|text| text.parse().ok()).unwrap_or_default();
    let applied = live.managed_fields.iter().flatten().filter(|it| it.operation.as_deref() == Some("Apply"));
    let applied = applied.filter_map(|it| it.fields_v1.as_ref()).collect_vec();
    let was_applied = |name: &String| {
        last["metadata"]["annotations"].get(name).is_some()
            || applied.iter().any(|it| it.0["f:metadata"]["f:annotations"].get(format!("f:{name}")).is_some())
    };
    live.annotations.clone().into_iter().flatten().filter(|(name, _)| !was_applied(name)).collect()
}
