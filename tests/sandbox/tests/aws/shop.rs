//! A service behind a load balancer, on a paused clock.

use std::time::Duration;

use sandbox::aws::Aws;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub const MINUTE: Duration = Duration::from_secs(60);

/// The listener forwards to `blue`, and names `green` with no weight. Both check `/healthz` every 10 seconds.
pub struct Shop {
    pub aws: Aws,
    pub blue: Value,
    pub green: Value,
    pub subnets: Value,
}

impl Shop {
    /// With `count` healthy tasks of the image `v1`.
    pub async fn serving(count: usize, deployment: Value) -> Self {
        let shop = Self::empty().await;
        let service = json!({
            "serviceName": "web",
            "taskDefinition": shop.register("v1", 80).await,
            "desiredCount": count,
            "launchType": "FARGATE",
            "availabilityZoneRebalancing": "DISABLED",
            "networkConfiguration": {"awsvpcConfiguration": {"subnets": shop.subnets}},
            "loadBalancers": binding(&shop.blue, 80),
            "deploymentConfiguration": deployment,
        });
        shop.call("ecs", "CreateService", service).await;
        shop.until(async || shop.is_rolled_out().await).await;
        shop
    }

    pub async fn empty() -> Self {
        let mut shop = Self { aws: Aws::in_process(), blue: Value::Null, green: Value::Null, subnets: Value::Null };
        let subnets = shop.call("ec2", "DescribeSubnets", json!({})).await["subnetSet"].take();
        shop.subnets = json!([subnets[0]["subnetId"], subnets[1]["subnetId"]]);
        shop.blue = shop.target_group("blue", &subnets[0]["vpcId"]).await;
        shop.green = shop.target_group("green", &subnets[0]["vpcId"]).await;
        let balancer = shop.call("elbv2", "CreateLoadBalancer", json!({"Name": "shop", "Subnets": shop.subnets})).await;
        let groups = json!([{"TargetGroupArn": shop.blue, "Weight": 1}, {"TargetGroupArn": shop.green, "Weight": 0}]);
        let listener = json!({
            "LoadBalancerArn": balancer["LoadBalancers"][0]["LoadBalancerArn"],
            "Protocol": "HTTP",
            "Port": 80,
            "DefaultActions": [{"Type": "forward", "ForwardConfig": {"TargetGroups": groups}}],
        });
        shop.call("elbv2", "CreateListener", listener).await;
        shop.call("ecs", "CreateCluster", json!({})).await;
        shop
    }

    async fn target_group(&self, name: &str, vpc: &Value) -> Value {
        let group = json!({
            "Name": name, "VpcId": vpc, "Protocol": "HTTP", "Port": 80, "TargetType": "ip",
            "HealthCheckPath": "/healthz", "HealthCheckIntervalSeconds": 10,
            "HealthyThresholdCount": 2, "UnhealthyThresholdCount": 3,
        });
        self.call("elbv2", "CreateTargetGroup", group).await["TargetGroups"][0]["TargetGroupArn"].take()
    }

    pub async fn call(&self, service: &str, action: &str, params: Value) -> Value {
        self.aws.call(service, action, params).await.unwrap()
    }

    async fn register(&self, image: &str, port: u16) -> Value {
        let definition = json!({
            "family": "web", "cpu": "256", "memory": "512", "networkMode": "awsvpc",
            "requiresCompatibilities": ["FARGATE"],
            "containerDefinitions": [{"name": "web", "image": image, "portMappings": [{"containerPort": port}]}],
        });
        self.call("ecs", "RegisterTaskDefinition", definition).await["taskDefinition"]["taskDefinitionArn"].take()
    }

    pub async fn deploy(&self, image: &str, group: &Value, port: u16) {
        let definition = self.register(image, port).await;
        let update = json!({"service": "web", "taskDefinition": definition, "loadBalancers": binding(group, port)});
        self.call("ecs", "UpdateService", update).await;
    }

    pub async fn service(&self) -> Value {
        self.call("ecs", "DescribeServices", json!({"services": ["web"]})).await["services"][0].take()
    }

    pub async fn is_rolled_out(&self) -> bool {
        matches!(items(&self.service().await["deployments"]), [only] if only["rolloutState"] == "COMPLETED")
    }

    /// Each as its port and state, sorted.
    pub async fn targets(&self, group: &Value) -> Vec<String> {
        let reply = self.call("elbv2", "DescribeTargetHealth", json!({"TargetGroupArn": group})).await;
        let summary = |it: &Value| format!("{} {}", text(&it["Target"]["Port"]), text(&it["TargetHealth"]["State"]));
        let mut targets: Vec<_> = items(&reply["TargetHealthDescriptions"]).iter().map(summary).collect();
        targets.sort();
        targets
    }

    pub async fn healthy(&self, group: &Value) -> usize {
        self.targets(group).await.iter().filter(|target| target.ends_with(" healthy")).count()
    }

    /// Looks every second, and returns how many it took.
    pub async fn until(&self, mut holds: impl AsyncFnMut() -> bool) -> u64 {
        let started = Instant::now();
        while !holds().await {
            assert!(started.elapsed() < 60 * MINUTE, "it never happened: {}", self.service().await);
            sleep(Duration::from_secs(1)).await;
        }
        started.elapsed().as_secs()
    }
}

fn binding(group: &Value, port: u16) -> Value {
    json!([{"targetGroupArn": group, "containerName": "web", "containerPort": port}])
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
