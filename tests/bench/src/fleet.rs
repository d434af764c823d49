//! A fleet of services in a sandbox of its own.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use sandbox::aws::Aws;
use sandbox::{Cluster, FleetPlan, Release};
use serde_json::{Value, json};

use crate::operator::Running;

const GROUP: &str = "ecs-operator.dev";
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub struct Fleet {
    plan: FleetPlan,
    pub aws: Aws,
    cluster: Cluster,
    release: Release,
    binary: PathBuf,
}

/// Repeats `check` until it has an answer.
pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    while started.elapsed() < LONGEST_WAIT {
        if let Some(answer) = check().await? {
            return Ok(answer);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    bail!("gave up waiting for {what}")
}

impl Fleet {
    /// Starts the sandbox, with no service yet.
    pub async fn prepare(binary: &Path, plan: FleetPlan) -> Result<Self> {
        let (cluster, aws) = tokio::try_join!(Cluster::start(), Aws::start())?;
        aws.configure(|settings| plan.prepare(settings));
        let mut values = Release::default_values();
        values["defaultEnvironment"] = json!({"create": false});
        let release = Release::install(&cluster, &values).await?;

        let kube = Kube::of(&cluster).await?;
        kube.apply(&kind("EcsEnvironment"), None, "default", json!({"spec": plan.environment_spec()})).await?;
        let namespaces = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Namespace"));
        for namespace in plan.namespaces() {
            kube.apply(&namespaces, None, &namespace, json!({})).await?;
        }
        Ok(Self { plan, aws, cluster, release, binary: binary.into() })
    }

    /// At the default intervals, unless `flags` say otherwise.
    pub async fn start_operator(&self, flags: &[&str]) -> Result<Running> {
        let flags = [&["--status-interval=30s", "--drift-interval=5m"], flags].concat();
        Running::start(&self.binary, &self.cluster, &self.release, &self.aws, &flags).await
    }

    /// Creates the whole fleet with the rate limits lifted, and returns the operator that did.
    pub async fn create(&self) -> Result<Running> {
        let operator = self.start_operator(&["--aws-rate-factor=1000", "--drift-interval=7d"]).await?;
        for wave in self.plan.waves() {
            self.deploy(wave.clone()).await?;
            operator.all_ready(wave.end).await?;
        }
        // An object is counted as ready just before its status says so.
        until("the last write of a status", async || {
            let audit = self.cluster.audit_log();
            tokio::time::sleep(Duration::from_secs(2)).await;
            Ok(audit.requests()?.iter().all(|request| !request.is_write()).then_some(()))
        })
        .await?;
        Ok(operator)
    }

    async fn deploy(&self, services: Range<usize>) -> Result<()> {
        let kube = Kube::of(&self.cluster).await?;
        let apply = async |index| {
            let manifest = json!({"spec": self.plan.service_spec(index, 1)});
            kube.apply(&kind("EcsService"), Some(&FleetPlan::namespace(index)), &FleetPlan::name(index), manifest).await
        };
        futures::stream::iter(services).map(apply).buffer_unordered(4).try_collect().await
    }
}

/// Made for each use, since the API server closes a connection that has been idle.
struct Kube(Client);

impl Kube {
    async fn of(cluster: &Cluster) -> Result<Self> {
        Ok(Self(cluster.client().await?))
    }

    async fn apply(&self, kind: &ApiResource, namespace: Option<&str>, name: &str, mut manifest: Value) -> Result<()> {
        (manifest["apiVersion"], manifest["kind"]) = (json!(kind.api_version), json!(kind.kind));
        manifest["metadata"] = json!({"name": name});
        self.api(kind, namespace).patch(name, &PatchParams::apply("bench"), &Patch::Apply(manifest)).await?;
        Ok(())
    }

    fn api(&self, kind: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, kind),
            None => Api::all_with(self.0.clone(), kind),
        }
    }
}

fn kind(name: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1alpha1", name))
}
