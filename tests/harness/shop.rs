//! A service with every kind of resource, and what is compared of it.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{GROUP, Object, State, Test, Value, differences, json};

const FIRST: &str = "
    containers:
      - name: web
        image: example/web:1
        ports: [{name: http, containerPort: 8080}]
        env: [{name: DB, valueFrom: {secretKeyRef: {name: db, key: old}}}]
    routes: [{hosts: [shop.example.com]}]
    discovery: {name: shop}
    autoscaling: {minReplicas: 1, maxReplicas: 2, cpuPercent: 60}
    taskRole:
      policyArns: ['arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess']
      statements: [{actions: ['s3:PutObject'], resources: ['arn:aws:s3:::old/*']}]
    deployment: {preDeploy: [{name: migrate}]}
    tags: {stage: old}";

/// Changes or replaces each resource that the service owns.
const SECOND: &str = "
    containers:
      - name: web
        image: example/web:2
        ports: [{name: http, containerPort: 9090}]
        env: [{name: DB, valueFrom: {secretKeyRef: {name: db, key: new}}}]
    routes: [{hosts: [shop.example.com, www.example.com]}]
    discovery: {name: store}
    autoscaling: {minReplicas: 1, maxReplicas: 3, memoryPercent: 70}
    taskRole:
      statements: [{actions: ['s3:PutObject'], resources: ['arn:aws:s3:::new/*']}]
    deployment: {preDeploy: [{name: migrate}]}
    logs: {retentionDays: 7}
    tags: {team: new}";

pub struct Shop<'t> {
    t: &'t Test,
    name: &'static str,
    environment_spec: Value,
    pub service: Object<'t>,
    pub environment: Object<'t>,
}

/// AWS's resources and both objects' status, without what differs between any two runs.
pub type Outcome = BTreeMap<String, Value>;

impl<'t> Shop<'t> {
    /// Applies the environment `default` and the Secret. The operator has to read Secrets.
    pub async fn prepare(t: &'t Test, name: &'static str) -> Self {
        let environment_spec = json!({
            "network": {"tagSubnets": true},
            "dns": {"hostedZoneIds": [t.create_hosted_zone("example.com").await]},
            "discovery": {"namespace": "prod.internal"},
            "loadBalancers": [{"name": "public", "certificateArns": [t.create_certificate("*.example.com").await]}],
            "policy": {"unrestricted": true},
        });
        let (service, environment) = (t.service_named(name), t.environment_named("default"));
        let shop = Self { t, name, environment_spec, service, environment };
        shop.apply_environment().await;
        shop.apply_secret().await;
        shop
    }

    pub async fn apply_environment(&self) {
        self.t.environment("default", self.environment_spec.clone()).await;
    }

    pub async fn apply_secret(&self) -> Object<'t> {
        let namespace = self.name.split_once('/').map_or("default", |(namespace, _)| namespace);
        self.t.secret(&format!("{namespace}/db"), "{old: one, new: two}").await
    }

    pub async fn create(&self) {
        self.t.service(self.name, FIRST).await;
    }

    pub async fn update(&self) {
        self.t.service(self.name, SECOND).await;
    }

    /// Waits until both objects have reported all that there is to report.
    pub async fn settled(&self) -> Outcome {
        let mut shared = self.service.ready().await.resources();
        shared.retain(|resource| resource.ownership == "Shared");
        let lists_all = |it: &State| shared.iter().all(|ours| it.resources().iter().any(|it| it.id == ours.id));
        self.environment.wait_for("all that is shared", |it| it.is_ready() && lists_all(it)).await;
        self.t.settle().await;
        self.outcome().await
    }

    pub async fn returns_to(&self, expected: &Outcome) {
        self.service.ready().await;
        let check = async || {
            let differences = differences(expected, &self.outcome().await);
            if differences.is_empty() { Ok(()) } else { Err(differences) }
        };
        self.t.eventually("the outcome of an undisturbed run", check).await;
    }

    async fn outcome(&self) -> Outcome {
        let snapshot = self.t.snapshot().await;
        let mut outcome: Outcome = serde_json::from_value(snapshot.normalised()).unwrap();
        for resource in outcome.values_mut() {
            // The digest covers generated ARNs, and any free number in a band will do as a priority.
            resource["tags"][format!("{GROUP}/definition")].take();
            resource["config"]["Priority"].take();
        }
        outcome.insert("task definitions".into(), snapshot.of_kind("TaskDefinition").len().into());
        outcome.insert("the service's status".into(), summary(&self.service.get().await));
        outcome.insert("the environment's status".into(), summary(&self.environment.get().await));
        outcome
    }
}

fn summary(state: &State) -> Value {
    // That one depends on how busy the machine is.
    let conditions = state.conditions().into_iter().filter(|it| it.r#type != "IntervalsStretched");
    let resources = state.resources().into_iter().map(|it| {
        let name = if it.kind == "TaskDefinition" { "" } else { &it.name };
        format!("{} {} {name}", it.ownership, it.kind)
    });
    let status = &state["status"];
    json!({
        "conditions": conditions.map(|it| format!("{}={} {}", it.r#type, it.status, it.reason)).sorted().collect_vec(),
        "resources": resources.sorted().collect_vec(),
        "fields": (["url", "replicas", "readyReplicas", "lastFailure"].map(|field| &status[field])),
    })
}

/// Removes an object behind the operator's back, as an impatient administrator does.
pub async fn force_away(object: &Object<'_>) {
    object.start_deleting().await;
    object.remove_finalizers().await;
    object.gone().await;
}
