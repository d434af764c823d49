//! A service revision: everything that only new tasks can take up.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{connect::Connect, definitions::Definition};
use crate::aws::{
    ec2::Network,
    elb::Elb,
    json::{Fields, merged},
    state::Scope,
};

/// The members of a service whose change starts a deployment.
pub const FIELDS: [&str; 9] = [
    "capacityProviderStrategy",
    "gatewayConnectors",
    "loadBalancers",
    "networkConfiguration",
    "platformVersion",
    "serviceConnectConfiguration",
    "serviceRegistries",
    "volumeConfigurations",
    "vpcLatticeConfigurations",
];

pub struct Revision {
    pub number: u64,
    /// The service's ARN; empty for a task of `RunTask`.
    pub service: String,
    pub definition: Arc<Definition>,
    /// [`FIELDS`], `launchType` and `taskDefinition`.
    pub fields: Value,
    pub network: Network,
    pub bindings: Vec<Binding>,
    pub connect: Connect,
    created: f64,
}

/// One entry of `loadBalancers`, resolved to the target group that this revision's tasks join.
pub struct Binding {
    pub target_group: String,
    pub port: i64,
    pub shift: Option<Shift>,
}

/// Where ECS moves the traffic, outside rolling deployments.
pub struct Shift {
    pub rule: String,
    /// Empty if there is none.
    pub test_rule: String,
    pub other_group: String,
}

impl Revision {
    pub(super) fn new(
        scope: &Scope,
        service: &str,
        definition: Arc<Definition>,
        fields: Value,
        shifts_traffic: bool,
    ) -> Arc<Self> {
        let configuration = &fields["networkConfiguration"]["awsvpcConfiguration"];
        Arc::new(Self {
            number: fastrand::u64(10_u64.pow(18)..10_u64.pow(19)),
            service: service.to_owned(),
            connect: Connect::new(scope, &fields, &definition),
            definition,
            network: scope.ec2.network(configuration.strings("subnets"), configuration.strings("securityGroups")),
            bindings: fields
                .list("loadBalancers")
                .iter()
                .map(|entry| Binding::new(scope.elb, entry, shifts_traffic))
                .collect(),
            fields,
            created: scope.clock.seconds(),
        })
    }

    pub fn arn(&self) -> String {
        format!("{}/{}", self.service.replacen(":service/", ":service-revision/", 1), self.number)
    }

    pub fn deployment_id(&self) -> String {
        format!("ecs-svc/{}", self.number)
    }

    pub fn is_fargate(&self) -> bool {
        is_fargate(&self.fields)
    }

    pub(super) fn description(&self, cluster_arn: &str) -> Value {
        let resolved = self.bindings.iter().map(|binding| json!({"targetGroupArn": binding.target_group, "productionListenerRule": binding.shift.as_ref().map(|shift| &shift.rule)}));
        let images = self
            .definition
            .containers()
            .iter()
            .map(|container| json!({"containerName": container["name"], "image": container["image"]}));
        merged(
            &self.fields,
            json!({
                "serviceRevisionArn": self.arn(),
                "serviceArn": self.service,
                "clusterArn": cluster_arn,
                "createdAt": self.created,
                "containerImages": images.collect::<Value>(),
                "resolvedConfiguration": {"loadBalancers": resolved.collect::<Value>()},
            }),
        )
    }
}

pub fn is_fargate(fields: &Value) -> bool {
    fields["launchType"] == "FARGATE"
        || fields.list("capacityProviderStrategy").iter().any(|item| is_fargate_provider(item.text("capacityProvider")))
}

pub fn is_fargate_provider(name: &str) -> bool {
    matches!(name, "FARGATE" | "FARGATE_SPOT")
}

impl Binding {
    /// A shifting deployment joins the idle group of the pair; a rolling one, the live group.
    fn new(elb: &Elb, entry: &Value, shifts_traffic: bool) -> Self {
        let advanced = &entry["advancedConfiguration"];
        let rule = advanced.text("productionListenerRule");
        let (mut live, mut idle) = (entry.text("targetGroupArn"), advanced.text("alternateTargetGroupArn"));
        if elb.weight(rule, idle) > Some(0) && elb.weight(rule, live).unwrap_or(0) == 0 {
            std::mem::swap(&mut live, &mut idle);
        }
        Self {
            target_group: if shifts_traffic { idle } else { live }.to_owned(),
            port: entry.int("containerPort").unwrap_or(0),
            shift: shifts_traffic.then(|| Shift {
                rule: rule.to_owned(),
                test_rule: advanced.text("testListenerRule").to_owned(),
                other_group: live.to_owned(),
            }),
        }
    }
}
