//! A fleet of services in a sandbox of its own.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use sandbox::aws::Aws;
use sandbox::{Cluster, Release};
use serde_json::{Value, json};

use crate::operator::{Flags, Running};

const GROUP: &str = "ecs-operator.dev";
pub const PER_NAMESPACE: usize = 100;
const ROUTES_PER_BALANCER: usize = 50;
const WAVE: usize = 250;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub struct Fleet {
    pub size: usize,
    /// One service in this many has a route and a task role.
    routed_every: usize,
    pub aws: Aws,
    pub cluster: Cluster,
    release: Release,
    binary: PathBuf,
}

fn namespace(index: usize) -> String {
    format!("team-{}", index / PER_NAMESPACE)
}

pub fn name(index: usize) -> String {
    format!("svc{index:04}")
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
    /// Starts the sandbox, with AWS's token buckets enforced and nothing applied yet.
    pub async fn prepare(binary: &Path, size: usize, routed_every: usize) -> Result<Self> {
        let (cluster, aws) = tokio::try_join!(Cluster::start(), Aws::start())?;
        aws.configure(|settings| {
            (settings.rate_limits, settings.pad_events) = (Some(1.0), true);
            (settings.roles, settings.watch_traffic) = (size * 2 + 10, false);
        });
        let mut values = Release::default_values();
        values["defaultEnvironment"] = json!({"create": false});
        let (release, kube) = (Release::install(&cluster, &values).await?, Kube::of(&cluster).await?);
        let fleet = Self { size, routed_every, aws, cluster, release, binary: binary.into() };

        let balancers = (0..=fleet.balancer(size - 1)).map(|number| json!({"name": format!("public-{number}")}));
        let environment = json!({"spec": {"loadBalancers": balancers.collect::<Value>()}});
        kube.apply(&kind("EcsEnvironment"), None, "default", environment).await?;
        let namespaces = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Namespace"));
        for index in (0..size).step_by(PER_NAMESPACE) {
            kube.apply(&namespaces, None, &namespace(index), json!({})).await?;
        }
        Ok(fleet)
    }

    pub async fn start_operator(&self, flags: Flags) -> Result<Running> {
        Running::start(&self.binary, &self.cluster, &self.release, &self.aws, flags).await
    }

    /// Creates the whole fleet with the rate limits lifted and no events added, and returns the operator that did.
    pub async fn create_quickly(&self) -> Result<Running> {
        self.aws.configure(|settings| (settings.rate_limits, settings.pad_events) = (None, false));
        let operator = self.start_operator(Flags { rate_factor: 1000.0, ..Flags::WITHOUT_DRIFT }).await?;
        // In waves, so that no call waits long enough to time out.
        for first in (0..self.size).step_by(WAVE) {
            let end = self.size.min(first + WAVE);
            self.deploy(first..end, 1).await?;
            operator.all_ready(end).await?;
        }
        // An object is counted as ready just before its status says so.
        until("the last write of a status", async || {
            let audit = self.cluster.audit_log();
            tokio::time::sleep(Duration::from_secs(2)).await;
            Ok(audit.requests()?.iter().all(|request| !request.is_write()).then_some(()))
        })
        .await?;
        self.aws.configure(|settings| (settings.rate_limits, settings.pad_events) = (Some(1.0), true));
        Ok(operator)
    }

    /// Applies these services with this version of their image.
    pub async fn deploy(&self, services: Range<usize>, version: u32) -> Result<()> {
        let kube = Kube::of(&self.cluster).await?;
        let apply = async |index| {
            let manifest = json!({"spec": self.spec(index, version)});
            kube.apply(&kind("EcsService"), Some(&namespace(index)), &name(index), manifest).await
        };
        futures::stream::iter(services).map(apply).buffer_unordered(4).try_collect().await
    }

    /// Deletes every service and then the environment, and waits until they are gone.
    pub async fn destroy(&self) -> Result<()> {
        let kube = Kube::of(&self.cluster).await?;
        for index in 0..self.size {
            kube.api(&kind("EcsService"), Some(&namespace(index))).delete(&name(index), &Default::default()).await?;
        }
        let environments = kube.api(&kind("EcsEnvironment"), None);
        environments.delete("default", &Default::default()).await?;
        until("the fleet to go", async || Ok(environments.get_opt("default").await?.is_none().then_some(()))).await
    }

    pub async fn environment_condition(&self, name: &str) -> Result<Option<Value>> {
        let kube = Kube::of(&self.cluster).await?;
        let environment = kube.api(&kind("EcsEnvironment"), None).get("default").await?;
        let mut conditions = environment.data["status"]["conditions"].as_array().into_iter().flatten();
        Ok(conditions.find(|condition| condition["type"] == name).cloned())
    }

    /// Waits until the operator only polls, and fails if the sandbox saw anything wrong.
    pub async fn settle(&self) -> Result<()> {
        until("the operator to fall quiet", async || {
            let mark = self.aws.mark();
            tokio::time::sleep(Duration::from_secs(6)).await;
            Ok(self.aws.calls_since(mark).iter().all(|call| call.action == "DescribeServices").then_some(()))
        })
        .await?;
        let violations = self.aws.violations();
        ensure!(violations.is_empty(), "{}", violations.join("\n"));
        Ok(())
    }

    fn balancer(&self, index: usize) -> usize {
        index / self.routed_every / ROUTES_PER_BALANCER
    }

    /// With a route, the same as a service of baseline.tf.
    fn spec(&self, index: usize, version: u32) -> Value {
        let container = json!({"name": "web", "image": format!("example.invalid/web:{version}"), "ports": [{"containerPort": 8080}]});
        let mut spec = json!({"replicas": 2, "containers": [container]});
        if index.is_multiple_of(self.routed_every) {
            spec["taskRole"] = json!({});
            spec["routes"] = json!([{
                "loadBalancer": format!("public-{}", self.balancer(index)),
                "hosts": [format!("{}.example.test", name(index))],
                "healthCheck": {"path": "/healthz"},
                "deregistrationDelaySeconds": 30,
            }]);
        }
        spec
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
