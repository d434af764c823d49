//! What other users of the account do behind the operator's back.

use super::Simulation;
use crate::harness::*;
use crate::invariants::name_of;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    DeleteService,
    ScaleService,
    DeregisterTaskDefinition,
    DeleteRule,
    DeleteListener,
    DeleteLoadBalancer,
    ChangeHealthCheck,
    OpenSecurityGroup,
    AttachPolicy,
    DeleteLogGroup,
}

impl Damage {
    pub const ALL: [Self; 10] = [
        Self::DeleteService,
        Self::ScaleService,
        Self::DeregisterTaskDefinition,
        Self::DeleteRule,
        Self::DeleteListener,
        Self::DeleteLoadBalancer,
        Self::ChangeHealthCheck,
        Self::OpenSecurityGroup,
        Self::AttachPolicy,
        Self::DeleteLogGroup,
    ];

    /// As `status.resources` calls it.
    fn kind(self) -> &'static str {
        match self {
            Self::DeleteService | Self::ScaleService => "Service",
            Self::DeregisterTaskDefinition => "TaskDefinition",
            Self::DeleteRule => "ListenerRule",
            Self::DeleteListener => "Listener",
            Self::DeleteLoadBalancer => "LoadBalancer",
            Self::ChangeHealthCheck => "TargetGroup",
            Self::OpenSecurityGroup => "SecurityGroup",
            Self::AttachPolicy => "ExecutionRole",
            Self::DeleteLogGroup => "LogGroup",
        }
    }

    fn call(self, id: &str, name: &str) -> (&'static str, &'static str, Value) {
        let cluster = id.split('/').nth(1);
        match self {
            Self::DeleteService => ("ecs", "DeleteService", json!({"cluster": cluster, "service": id, "force": true})),
            Self::ScaleService => {
                ("ecs", "UpdateService", json!({"cluster": cluster, "service": id, "desiredCount": 4}))
            }
            Self::DeregisterTaskDefinition => ("ecs", "DeregisterTaskDefinition", json!({"taskDefinition": id})),
            Self::DeleteRule => ("elbv2", "DeleteRule", json!({"RuleArn": id})),
            Self::DeleteListener => ("elbv2", "DeleteListener", json!({"ListenerArn": id})),
            Self::DeleteLoadBalancer => ("elbv2", "DeleteLoadBalancer", json!({"LoadBalancerArn": id})),
            Self::ChangeHealthCheck => {
                ("elbv2", "ModifyTargetGroup", json!({"TargetGroupArn": id, "HealthCheckPath": "/other"}))
            }
            Self::OpenSecurityGroup => {
                let ssh =
                    json!({"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]});
                ("ec2", "AuthorizeSecurityGroupIngress", json!({"GroupId": id, "IpPermissions": [ssh]}))
            }
            Self::AttachPolicy => {
                let policy = "arn:aws:iam::aws:policy/PowerUserAccess";
                ("iam", "AttachRolePolicy", json!({"RoleName": name, "PolicyArn": policy}))
            }
            Self::DeleteLogGroup => ("logs", "DeleteLogGroup", json!({"logGroupName": name})),
        }
    }
}

impl Simulation {
    /// Does nothing if the service's status lists no such resource of the operator's.
    pub async fn damage(&self, service: &str, damage: Damage) {
        let Some(state) = self.try_state(service) else {
            return;
        };
        let Some(victim) = state.resources_of(damage.kind()).into_iter().find(|it| it.ownership != "External") else {
            return;
        };
        // That count is the autoscaler's to put right, and the sandbox has none.
        if damage == Damage::ScaleService && !state["spec"]["autoscaling"].is_null() {
            return;
        }
        let users = self.objects().into_iter().filter(|it| it.resources().iter().any(|listed| listed.id == victim.id));
        for user in users {
            self.invariants.excuses(|excuses| match damage {
                // A gap that the call itself makes is excused as it happens. These stop tasks later.
                Damage::DeleteService | Damage::ChangeHealthCheck => excuses.harm_tasks(&name_of(&user)),
                // A target group that has lost its last rule checks its targets afresh, and a discovery name waits for that.
                Damage::DeleteRule | Damage::DeleteListener | Damage::DeleteLoadBalancer
                    if user["spec"]["discovery"].is_object() =>
                {
                    excuses.harm_tasks(&name_of(&user));
                }
                _ => excuses.touch(&name_of(&user)),
            });
        }
        self.disturb_unseen();
        let (api, action, params) = damage.call(&victim.id, &victim.name);
        if let Err(error) = self.t.aws.call(api, action, params).await {
            // The operator may have been quicker, but a call that is malformed must not pass for that.
            let is_late =
                ["NotFound", "NotActive", "Duplicate", "NoSuchEntity"].iter().any(|it| error.code.contains(it));
            // ECS has no code of its own for a task definition that is gone.
            assert!(is_late || damage == Damage::DeregisterTaskDefinition, "{action}: {error}");
        }
    }

    /// Gives a namespace's ConfigMap and Secret called `a` a new value.
    pub async fn change_configuration(&self, namespace: &str, value: &str) {
        for service in self.objects().iter().filter(|it| it["metadata"]["namespace"] == namespace) {
            if service["spec"]["containers"].to_string().contains("Ref\"") {
                self.invariants.excuses(|it| it.touch(&name_of(service)));
            }
        }
        self.disturb();
        self.t.config_map(&format!("{namespace}/a"), json!({"A": value})).await;
        self.t.secret(&format!("{namespace}/a"), json!({"A": value})).await;
    }

    /// Adds a small private subnet to the VPC, which gives nothing a reason to move.
    pub async fn add_subnet(&self) {
        self.disturb_unseen();
        let vpc = self.scenery.get("VPC");
        self.t.add_subnet(vpc, "172.31.255.0/28", "us-east-1a", Egress::Nat, "").await;
    }
}
