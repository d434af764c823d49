//! What a workload finds in AWS: its secrets, and a way in that someone else built.

use sandbox::aws::Stack;
use serde_json::{Value, json};

use super::{Test, text};

pub struct ForeignBackend {
    /// Behind a load balancer of its own.
    pub target_group_arn: String,
    /// For the tasks: it admits that load balancer.
    pub security_group_id: String,
}

impl Test {
    /// Returns the reply, with `ARN` and `VersionId`.
    pub async fn create_aws_secret(&self, name: &str, document: Value) -> Value {
        let params = json!({"Name": name, "SecretString": document.to_string()});
        self.foreign_call("secretsmanager", "CreateSecret", params).await
    }

    /// Creates a parameter, or gives it a new version.
    pub async fn put_parameter(&self, name: &str, value: &str) {
        let params = json!({"Name": name, "Value": value, "Type": "String", "Overwrite": true});
        self.foreign_call("ssm", "PutParameter", params).await;
    }

    /// A stack with one of everything that a spec can refer to. Its role and its queue have its name, and so has the
    /// export of the group. It is also its own nested stack `Inner`.
    pub async fn put_stack_for(&self, name: &str, secret_arn: &str, group_id: &str, registry_arn: &str) {
        let subnets = self.subnets_of(&self.default_vpc().await).await[..2].join(",");
        let queue = self.call("sqs", "CreateQueue", json!({"QueueName": name})).await;
        let arn = self.aws.put_stack(name, Stack::default());
        let strings = |map: Value| serde_json::from_value(map).unwrap();
        let resources = json!({
            "Inner": arn, "Role": name, "Queue": queue["QueueUrl"], "Files": "fs-0ccccccc", "AccessPoint": "fsap-0ccccccc",
        });
        let stack = Stack {
            outputs: strings(json!({"Secret": secret_arn, "Subnets": subnets, "Registry": registry_arn})),
            exports: strings(json!({name: group_id})),
            resources: strings(resources),
        };
        self.aws.put_stack(name, stack);
    }

    pub async fn create_backend(&self, name: &str, port: u16) -> ForeignBackend {
        let vpc = self.default_vpc().await;
        let balancer = self.create_load_balancer(name).await;
        let group = json!({
            "Name": name, "VpcId": vpc, "Protocol": "HTTP", "Port": port, "TargetType": "ip",
        });
        let reply = self.foreign_call("elbv2", "CreateTargetGroup", group).await;
        let target_group_arn = text(&reply["TargetGroups"][0]["TargetGroupArn"]).to_owned();
        let forward = json!({
            "ListenerArn": balancer.listener_arn,
            "DefaultActions": [{"Type": "forward", "TargetGroupArn": target_group_arn}],
        });
        self.foreign_call("elbv2", "ModifyListener", forward).await;

        let tasks = format!("{name}-tasks");
        let security_group_id = self.create_security_group(&vpc, &tasks).await;
        let rule = json!({"GroupId": security_group_id, "IpPermissions": [{
            "IpProtocol": "tcp", "FromPort": port, "ToPort": port,
            "UserIdGroupPairs": [{"GroupId": balancer.security_group_id}],
        }]});
        self.foreign_call("ec2", "AuthorizeSecurityGroupIngress", rule).await;
        ForeignBackend { target_group_arn, security_group_id }
    }
}
