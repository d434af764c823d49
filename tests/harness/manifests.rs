//! Short ways to write the manifests that tests apply.

use serde_json::{Value, json};

use super::yaml::merged;
use super::{Object, Test, Yaml};

const API_VERSION: &str = "ecs-operator.dev/v1alpha1";

/// Splits `namespace/name`, or puts a bare name in `default`.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("default", name))
}

fn namespaced(kind: &str, name: &str, spec: Value) -> Value {
    let (namespace, name) = split(name);
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

impl Test {
    /// Applies a web service, with `spec` merged over:
    ///
    /// ```yaml
    /// containers: [{name: web, image: example/web:1, ports: [{name: http, containerPort: 8080}]}]
    /// routes: [{paths: [/NAME]}]
    /// ```
    pub async fn service(&self, name: &str, spec: impl Yaml) -> Object<'_> {
        self.apply(Self::service_manifest(name, spec)).await
    }

    /// Applies a service with no port and no route, which is quicker.
    pub async fn worker(&self, name: &str, spec: impl Yaml) -> Object<'_> {
        self.apply(Self::worker_manifest(name, spec)).await
    }

    pub fn worker_manifest(name: &str, spec: impl Yaml) -> Value {
        let containers = json!([{"name": "worker", "image": "example/worker:1"}]);
        Self::service_manifest(name, merged(json!({"containers": containers, "routes": []}), spec.into_value()))
    }

    /// What [`Self::service`] applies.
    pub fn service_manifest(name: &str, spec: impl Yaml) -> Value {
        let ports = json!([{"name": "http", "containerPort": 8080}]);
        let base = json!({
            "containers": [{"name": "web", "image": "example/web:1", "ports": ports}],
            "routes": [{"paths": [format!("/{}", split(name).1)]}],
        });
        namespaced("EcsService", name, merged(base, spec.into_value()))
    }

    /// Applies a job, with `spec` merged over one container of the image `example/job:1`.
    pub async fn job(&self, name: &str, spec: impl Yaml) -> Object<'_> {
        self.apply(Self::job_manifest(name, spec)).await
    }

    pub fn job_manifest(name: &str, spec: impl Yaml) -> Value {
        let base = json!({"containers": [{"name": "job", "image": "example/job:1"}]});
        namespaced("EcsJob", name, merged(base, spec.into_value()))
    }

    /// Applies a cron job that runs [`Self::job`] in leap years, with `spec` merged over that.
    pub async fn cron_job(&self, name: &str, spec: impl Yaml) -> Object<'_> {
        self.apply(Self::cron_job_manifest(name, spec)).await
    }

    pub fn cron_job_manifest(name: &str, spec: impl Yaml) -> Value {
        let base = json!({"schedule": "17 4 29 2 *", "jobTemplate": {"spec": Self::job_manifest(name, "")["spec"]}});
        namespaced("EcsCronJob", name, merged(base, spec.into_value()))
    }

    /// Applies an environment, and lets a running operator notice it. It keeps nothing that is unused,
    /// unless the spec has `keepUnusedSeconds`, which is `null` for the default.
    pub async fn environment(&self, name: &str, spec: impl Yaml) -> Object<'_> {
        let environment = self.apply(Self::environment_manifest(name, spec)).await;
        if self.has_running_operator() {
            environment.observed().await;
        }
        environment
    }

    pub fn environment_manifest(name: &str, spec: impl Yaml) -> Value {
        json!({
            "apiVersion": API_VERSION,
            "kind": "EcsEnvironment",
            "metadata": {"name": name},
            "spec": merged(json!({"keepUnusedSeconds": 0}), spec.into_value()),
        })
    }

    /// Lets services in the environment `default` name any ARN.
    pub async fn unrestrict(&self) {
        let environment = self.environment_named("default");
        environment.patch("policy: {unrestricted: true}").await;
        if self.has_running_operator() {
            environment.observed().await;
        }
    }

    pub async fn namespace(&self, name: &str, labels: impl Yaml) -> Object<'_> {
        let metadata = json!({"name": name, "labels": labels.into_value()});
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await
    }

    pub async fn config_map(&self, name: &str, data: impl Yaml) -> Object<'_> {
        self.apply_data("ConfigMap", name, "data", data).await
    }

    pub async fn secret(&self, name: &str, data: impl Yaml) -> Object<'_> {
        self.apply_data("Secret", name, "stringData", data).await
    }

    async fn apply_data(&self, kind: &str, name: &str, field: &str, data: impl Yaml) -> Object<'_> {
        let (namespace, name) = split(name);
        let metadata = json!({"namespace": namespace, "name": name});
        let data = data.into_value();
        self.apply(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: data})).await
    }
}
