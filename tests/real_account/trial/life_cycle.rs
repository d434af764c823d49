//! One service's life: created, scaled, updated, rolled back under two strategies, and deleted.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use sandbox::Cluster;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::object::Object;
use super::report::{Assumption, Finding, Report};
use super::role::Role;
use super::{Options, Trial, eventually, say};

pub const FIRST_IMAGE: &str = "public.ecr.aws/nginx/nginx:1.27";
const SECOND_IMAGE: &str = "public.ecr.aws/nginx/nginx:1.28";
/// Its shell has no input, and so exits at once.
pub const FAILING_IMAGE: &str = "public.ecr.aws/docker/library/busybox:1.36";
pub const MISSING_IMAGE: &str = "public.ecr.aws/nginx/nginx:no-such-tag";

pub struct LifeCycle<'a, F> {
    trial: &'a Trial<F>,
    cluster: &'a Cluster,
    role: &'a Role,
    environment: Object,
    web: Object,
    /// It has most other kinds of resource, but no task and no route, and its image does not exist.
    idle: Object,
}

/// For the probes to find resources by. That of an object which was never made is null.
pub struct Statuses {
    pub environment: Value,
    pub web: Value,
    pub idle: Value,
}

impl<'a, F: AsyncFn(&str) -> bool> LifeCycle<'a, F> {
    pub async fn new(trial: &'a Trial<F>, cluster: &'a Cluster, role: &'a Role) -> Result<Self> {
        let (client, lag) = (cluster.client().await?, trial.lag);
        let [web, idle] = ["web", "idle"].map(|name| Object::service(&client, name, lag));
        Ok(Self { trial, cluster, role, environment: Object::environment(&client, lag), web, idle })
    }

    pub async fn live(&self, report: &mut Report) -> Result<()> {
        let Options { region, vpc_id, .. } = &self.trial.options;
        report.step("Checking the account");
        let mut spec = self.role.environment_spec()?;
        spec["region"] = json!(region);
        spec["network"] = json!({"vpcId": vpc_id});
        spec["discovery"] = json!({"namespace": format!("{}.internal", self.role.installation)});
        spec["policy"]["unrestricted"] = true.into();
        self.environment.create(spec).await?;
        self.environment.reaches("Ready").await?;

        report.step("Creating the service");
        let logs = json!({"retainOnDelete": false});
        self.web.create(json!({"containers": containers(FIRST_IMAGE), "routes": [{}], "logs": logs})).await?;
        let first = self.serving("Ready").await?;

        report.step("Scaling it to two tasks");
        self.web.change(json!({"replicas": 2})).await?;
        self.web.until(|status| Ok(status["readyReplicas"] == 2)).await?;

        report.step("Updating its image, and with a new health check its target group");
        let routes = json!([{"healthCheck": {"path": "/index.html"}}]);
        self.web.change(json!({"containers": containers(SECOND_IMAGE), "routes": routes})).await?;
        let second = self.serving("Ready").await?;
        ensure!(second["taskDefinitionArn"] != first["taskDefinitionArn"], "the old task definition still serves");

        report.step("Releasing an image that fails, which has to be rolled back");
        self.fail_a_release(&second).await?;

        report.step("Making a service with autoscaling, discovery and a Secret, but no load balancer and no task");
        self.make_idle_service(logs).await?;
        report.record(Assumption::GracePeriodWithoutBalancer, self.try_grace_period().await);
        report.record(Assumption::SimulatorShowsDenials, self.try_unlisted_role().await);
        self.idle.reaches("Ready").await?;

        report.step("Changing the strategy to BlueGreen");
        let deployment = json!({"strategy": "BlueGreen", "bakeTimeMinutes": 1});
        self.web.change(json!({"containers": containers(SECOND_IMAGE), "deployment": deployment})).await?;
        let third = self.serving("Ready").await?;
        report.record(Assumption::ReadsMatchWrites, self.compare_with_aws().await);

        report.step("Releasing the image that fails under BlueGreen");
        self.fail_a_release(&third).await
    }

    pub async fn statuses(&self) -> Result<Statuses> {
        Ok(Statuses {
            environment: self.environment.status().await?,
            web: self.web.status().await?,
            idle: self.idle.status().await?,
        })
    }

    /// All are deleted before any is waited for, so that one which is stuck does not keep the load balancer.
    pub async fn delete(&self) -> Result<()> {
        let all = [&self.web, &self.idle, &self.environment];
        try_join_all(all.map(Object::start_deleting)).await?;
        join_all(all.map(Object::gone)).await.into_iter().collect()
    }

    async fn make_idle_service(&self, logs: Value) -> Result<()> {
        let secret = json!({"metadata": {"name": "idle"}, "stringData": {"TOKEN": "not a real one"}});
        let secrets = Api::<Secret>::default_namespaced(self.cluster.client().await?);
        secrets.create(&Default::default(), &serde_json::from_value(secret)?).await?;
        let mut containers = containers(MISSING_IMAGE);
        containers[0]["envFrom"] = json!([{"secretRef": {"name": "idle"}}]);
        let spec = json!({
            "containers": containers,
            "autoscaling": {"minReplicas": 0, "maxReplicas": 1, "cpuPercent": 80},
            "discovery": {"name": "idle"},
            "taskRole": {},
            "logs": logs,
        });
        self.idle.create(spec).await?;
        self.idle.reaches("Ready").await?;
        Ok(())
    }

    async fn try_grace_period(&self) -> Result<Finding> {
        self.idle.change(json!({"healthCheckGracePeriodSeconds": 30})).await?;
        let Err(refusal) = self.idle.reaches("Ready").await else {
            return Ok(Finding::held("the service became Ready"));
        };
        self.idle.change(json!({"healthCheckGracePeriodSeconds": null})).await?;
        Ok(Finding::differs(format!("{refusal:#}")))
    }

    /// ECS cannot assume this role either, so preflight fails whatever the simulator says.
    async fn try_unlisted_role(&self) -> Result<Finding> {
        self.idle.change(json!({"taskRole": {"arn": self.role.arn()}})).await?;
        let refused = self.idle.reaches("PreflightFailed").await;
        self.idle.change(json!({"taskRole": {"arn": null}})).await?;
        let is_shown = refused?["conditions"].to_string().contains("may not call iam:PassRole");
        Ok(Finding::of(is_shown, if is_shown { "preflight reported it" } else { "preflight did not report it" }))
    }

    async fn fail_a_release(&self, good: &Value) -> Result<()> {
        self.web.change(json!({"containers": containers(FAILING_IMAGE)})).await?;
        let restored = self.serving("RolledBack").await?;
        ensure!(restored["taskDefinitionArn"] == good["taskDefinitionArn"], "the last good revision does not serve");
        Ok(())
    }

    /// `plan` shows each field that AWS returns otherwise than the operator has written it.
    async fn compare_with_aws(&self) -> Result<Finding> {
        let manifests = json!([self.web.manifest().await?, self.idle.manifest().await?]).to_string();
        let plan = self.trial.command(self.cluster, &["plan", "--exit-code", "-"], &manifests).await?;
        match plan.code {
            Some(3) => Ok(Finding::differs(plan.stdout)),
            _ => plan.checked().map(|_| Finding::held("`plan` shows no change")),
        }
    }

    /// Waits for a reason, and then for the service to answer.
    async fn serving(&self, reason: &str) -> Result<Value> {
        let status = self.web.reaches(reason).await?;
        let url = status["url"].as_str().context("the status has no url")?;
        if !self.trial.options.no_requests {
            // A new load balancer's name takes a while to resolve.
            eventually(Duration::from_secs(5 * 60), async || {
                let answered = timeout(Duration::from_secs(10), (self.trial.answers)(url)).await;
                ensure!(answered == Ok(true), "{url} does not answer");
                Ok(())
            })
            .await?;
            say(format!("    {url} answers"));
        }
        Ok(status)
    }
}

fn containers(image: &str) -> Value {
    json!([{"name": "web", "image": image, "ports": [{"containerPort": 80}]}])
}
