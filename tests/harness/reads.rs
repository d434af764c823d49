//! Looking at AWS behind the operator's back. Nothing here is logged as a call or hit by a fault.

use std::collections::BTreeMap;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use sandbox::aws::Snapshot;
use serde_json::{Value, json};

use super::{GROUP, Resource, State, Test, Yaml};

/// The string that `value` must be.
#[track_caller]
pub fn text(value: &Value) -> &str {
    match value.as_str() {
        Some(text) => text,
        None => panic!("expected a string, found {value}"),
    }
}

/// The items of a list that may be absent.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn assert_shows(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "no {part:?} in\n{output}");
    }
}

impl Test {
    /// Makes a call that must succeed, in the operator's own account and region.
    pub async fn call(&self, service: &str, action: &str, params: impl Yaml) -> Value {
        let outcome = self.aws.call(service, action, params.into_value()).await;
        outcome.unwrap_or_else(|error| panic!("{service} {action}: {error}"))
    }

    pub async fn snapshot(&self) -> Snapshot {
        self.aws.snapshot()
    }

    /// The resources that are tagged as those of the service `namespace/name`.
    pub async fn owned_by(&self, service: &str) -> Snapshot {
        let tag = format!("{GROUP}/service");
        let is_owned = |resource: &Resource| resource.tags.get(&tag).is_some_and(|v| v == service);
        self.snapshot().await.filter(is_owned)
    }

    /// Calls an ECS action, such as UpdateService, on the service that `state` lists.
    pub async fn call_on_service(&self, state: &State, action: &str, params: impl Yaml) -> Value {
        let mut params = params.into_value();
        let arn = state.id("Service");
        params["cluster"] = cluster_of(&arn).into();
        params["service"] = arn.into();
        self.call("ecs", action, params).await
    }

    /// Stops one of the running tasks of the service that `state` lists.
    pub async fn stop_a_task(&self, state: &State) {
        let task = self.task_arns(state).await.remove(0);
        self.call("ecs", "StopTask", json!({"cluster": cluster_of(&state.id("Service")), "task": task})).await;
    }

    /// The ECS service that `state` lists, with its tags.
    pub async fn ecs_service(&self, state: &State) -> Value {
        let arn = state.id("Service");
        let params = json!({"cluster": cluster_of(&arn), "services": [arn], "include": ["TAGS"]});
        self.call("ecs", "DescribeServices", params).await["services"][0].take()
    }

    /// The subnets of the service that `state` lists, sorted.
    pub async fn task_subnets(&self, state: &State) -> Vec<String> {
        let service = self.ecs_service(state).await;
        let ids = items(&service["networkConfiguration"]["awsvpcConfiguration"]["subnets"]).iter();
        ids.map(|id| text(id).to_owned()).sorted().collect()
    }

    /// Waits until the service that `state` lists has completed a deployment of this image, and has no other.
    pub async fn serves(&self, state: &State, image: &str) {
        self.eventually(format!("ECS to run {image}"), async || {
            let service = self.ecs_service(state).await;
            let definition = json!({"taskDefinition": service["taskDefinition"]});
            let definition = self.call("ecs", "DescribeTaskDefinition", definition).await;
            let is_done = matches!(items(&service["deployments"]), [only] if only["rolloutState"] == "COMPLETED");
            is_done && definition["taskDefinition"]["containerDefinitions"][0]["image"] == image
        })
        .await
    }

    /// The task definition that `state` says is serving.
    pub async fn task_definition(&self, state: &State) -> Value {
        let params = json!({"taskDefinition": state.task_definition_arn()});
        self.call("ecs", "DescribeTaskDefinition", params).await["taskDefinition"].take()
    }

    /// The tasks that ECS wants running for the service that `state` lists.
    pub async fn task_arns(&self, state: &State) -> Vec<Value> {
        let service = state.resource("Service");
        let params = json!({"cluster": cluster_of(&service.id), "serviceName": service.name});
        items(&self.call("ecs", "ListTasks", params).await["taskArns"]).to_vec()
    }

    /// The subnet that each of those tasks runs in.
    pub async fn occupied_subnets(&self, state: &State) -> Vec<Value> {
        let params = json!({"cluster": cluster_of(&state.id("Service")), "tasks": self.task_arns(state).await});
        let reply = self.call("ecs", "DescribeTasks", params).await;
        let details = items(&reply["tasks"]).iter().flat_map(|task| items(&task["attachments"][0]["details"]));
        details.filter(|detail| detail["name"] == "subnetId").map(|detail| detail["value"].clone()).collect()
    }

    pub async fn target_group(&self, arn: &str) -> Value {
        let params = json!({"TargetGroupArns": [arn]});
        self.call("elbv2", "DescribeTargetGroups", params).await["TargetGroups"][0].take()
    }

    pub async fn load_balancer(&self, arn: &str) -> Value {
        let params = json!({"LoadBalancerArns": [arn]});
        self.call("elbv2", "DescribeLoadBalancers", params).await["LoadBalancers"][0].take()
    }

    /// A load balancer's listeners by port.
    pub async fn listeners(&self, load_balancer_arn: &str) -> BTreeMap<u16, Value> {
        let params = json!({"LoadBalancerArn": load_balancer_arn});
        let reply = self.call("elbv2", "DescribeListeners", params).await;
        (items(&reply["Listeners"]).iter())
            .map(|listener| (text(&listener["Port"]).parse().unwrap(), listener.clone()))
            .collect()
    }

    /// A listener's rules in order of priority, without the default one.
    pub async fn rules(&self, listener_arn: &str) -> Vec<Value> {
        let params = json!({"ListenerArn": listener_arn});
        let reply = self.call("elbv2", "DescribeRules", params).await;
        let by_priority: BTreeMap<u32, _> = (items(&reply["Rules"]).iter())
            .filter_map(|rule| Some((text(&rule["Priority"]).parse().ok()?, rule.clone())))
            .collect();
        by_priority.into_values().collect()
    }

    /// A security group's inbound rules, sorted, each like `tcp 8080 from sg-1`.
    pub async fn ingress(&self, group_id: &str) -> Vec<String> {
        let params = json!({"Filters": [{"Name": "group-id", "Values": [group_id]}]});
        let reply = self.call("ec2", "DescribeSecurityGroupRules", params).await;
        let describe = |rule: &Value| {
            let sources = [&rule["referencedGroupInfo"]["groupId"], &rule["cidrIpv4"], &rule["cidrIpv6"]];
            let source = sources.into_iter().find_map(Value::as_str).unwrap_or("?");
            let port = |field: &str| rule[field].as_str().unwrap_or("-1").to_owned();
            let mut ports = vec![port("fromPort"), port("toPort")];
            ports.dedup();
            format!("{} {} from {source}", text(&rule["ipProtocol"]), ports.join("-"))
        };
        let rules = items(&reply["securityGroupRuleSet"]).iter();
        let mut inbound: Vec<_> = rules.filter(|r| r["isEgress"] == "false").map(describe).collect();
        inbound.sort();
        inbound
    }

    /// The ARN of a role's permissions boundary, or null.
    pub async fn role_boundary(&self, role_name: &str) -> Value {
        let mut reply = self.call("iam", "GetRole", json!({"RoleName": role_name})).await;
        reply["Role"]["PermissionsBoundary"]["PermissionsBoundaryArn"].take()
    }

    /// The statements of all of a role's inline policies. `Action` and `Resource` are always lists.
    pub async fn role_statements(&self, role_name: &str) -> Vec<Value> {
        let listed = self.call("iam", "ListRolePolicies", json!({"RoleName": role_name})).await;
        let mut statements = Vec::new();
        for name in items(&listed["PolicyNames"]) {
            let params = json!({"RoleName": role_name, "PolicyName": name});
            let reply = self.call("iam", "GetRolePolicy", params).await;
            let document = percent_decode_str(text(&reply["PolicyDocument"])).decode_utf8_lossy();
            let mut document: Value = serde_json::from_str(&document).unwrap();
            statements.extend(as_list(document["Statement"].take()));
        }
        for statement in &mut statements {
            for field in ["Action", "Resource"] {
                statement[field] = as_list(statement[field].take()).into();
            }
        }
        statements
    }

    /// A hosted zone's records, without its own NS and SOA.
    pub async fn records(&self, zone_id: &str) -> Vec<Value> {
        let params = json!({"HostedZoneId": zone_id});
        let reply = self.call("route53", "ListResourceRecordSets", params).await;
        let mut records = items(&reply["ResourceRecordSets"]).to_vec();
        records.retain(|record| record["Type"] != "NS" && record["Type"] != "SOA");
        records
    }
}

/// From `arn:aws:ecs:REGION:ACCOUNT:service/CLUSTER/NAME`.
fn cluster_of(service_arn: &str) -> &str {
    service_arn.split('/').nth(1).expect("a service's ARN")
}

fn as_list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(list) => list,
        single => vec![single],
    }
}
