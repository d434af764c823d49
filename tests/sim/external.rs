//! On other people's infrastructure, the operator adds and removes only its own pieces.

use itertools::Itertools;

use crate::harness::*;

const SHARED_TAG: &str = "sandbox/default";

async fn tag(t: &Test, subnets: &[String], keys: impl IntoIterator<Item = String>) {
    let tags = keys.into_iter().map(|it| json!({"Key": it, "Value": "x"}));
    let params = json!({"Resources": subnets, "Tags": tags.collect_vec()});
    t.call("ec2", "CreateTags", params).await;
}

async fn shared_subnets(t: &Test) -> Vec<String> {
    let snapshot = t.snapshot().await;
    let subnets = snapshot.of_kind("Subnet").into_iter();
    let shared = subnets.filter(|it| it.tags.get(SHARED_TAG).is_some_and(|v| v == "shared"));
    shared.map(|subnet| subnet.id.clone()).sorted().collect()
}

async fn default_subnets(t: &Test) -> Vec<String> {
    let subnets = t.subnets_of(&t.default_vpc().await).await;
    subnets.into_iter().sorted().collect()
}

#[tokio::test(start_paused = true)]
async fn a_service_runs_on_nothing_but_existing_resources() {
    let t = Test::start().await;
    let (vpc, subnets) = (t.default_vpc().await, default_subnets(&t).await);
    tag(&t, &subnets[..2], ["tier".into()]).await;
    t.call("ecs", "CreateCluster", "clusterName: legacy").await;
    t.call("logs", "CreateLogGroup", "logGroupName: legacy").await;
    let role = t.create_task_role("legacy").await;
    let balancer = t.create_load_balancer("corporate").await;
    let group = t.create_security_group(&vpc, "legacy").await;
    let from = json!([{"GroupId": balancer.security_group_id}]);
    let permission = json!({"IpProtocol": "tcp", "FromPort": 8080, "ToPort": 8080, "UserIdGroupPairs": from});
    let ingress = json!({"GroupId": group, "IpPermissions": [permission]});
    t.call("ec2", "AuthorizeSecurityGroupIngress", ingress).await;
    let params = format!("{{Name: legacy, Protocol: HTTP, Port: 80, TargetType: ip, VpcId: {vpc}}}");
    let reply = t.call("elbv2", "CreateTargetGroup", params).await;
    let target_group = &reply["TargetGroups"][0]["TargetGroupArn"];
    let forward = json!({
        "ListenerArn": balancer.listener_arn,
        "DefaultActions": [{"Type": "forward", "TargetGroupArn": target_group}],
    });
    t.call("elbv2", "ModifyListener", forward).await;
    let spec = json!({
        "cluster": {"existingName": "legacy"},
        "network": {"vpcId": vpc, "subnets": {"tags": {"tier": "x"}}},
        "loadBalancers": [{"name": "public", "existing": {"listenerArns": [balancer.listener_arn]}}],
        "policy": {"unrestricted": true},
    });
    t.environment("default", spec).await;

    let spec = json!({
        "routes": [{"targetGroupArn": target_group}],
        "network": {"securityGroupIds": [group], "createSecurityGroup": false},
        "executionRole": {"arn": role},
        "taskRole": {"arn": role},
        "logs": {"groupName": "legacy"},
    });
    let bare = t.service("bare", spec).await.ready().await;

    let writes = t.aws.calls().writes().actions();
    assert_eq!(writes, ["RegisterTaskDefinition", "CreateService"]);
    let kinds = "Cluster Subnets TargetGroup SecurityGroup ExecutionRole TaskRole LogGroup";
    for kind in kinds.split(' ') {
        let ownership = bare.resources_of(kind).into_iter().map(|it| it.ownership);
        assert_eq!(ownership.unique().collect_vec(), ["External"], "{kind}");
    }
    let definition = t.task_definition(&bare).await.to_string();
    assert!(!definition.contains("ECS_OPERATOR_LB_DNS"));
    assert_eq!(t.task_subnets(&bare).await, subnets[..2]);

    let spec = json!({"network": {"subnets": {"ids": [subnets[0]]}}});
    let routed = t.service("routed", spec).await.ready().await;

    for kind in ["LoadBalancer", "Listener"] {
        assert_eq!(routed.resource(kind).ownership, "External", "{kind}");
    }
    assert_eq!(routed.resource("ListenerRule").ownership, "Owned");
    assert_eq!(t.task_subnets(&routed).await, subnets[..1]);

    let attached = t.service("attached", json!({"routes": [{"targetGroupArn": target_group}]})).await.ready().await;
    let admitted = format!("tcp 8080 from {}", balancer.security_group_id);
    assert_eq!(t.ingress(&attached.id("SecurityGroup")).await, [admitted]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn subnets_are_tagged_first_and_untagged_last_and_once() {
    let t = Test::start().await;
    let subnets = default_subnets(&t).await;
    tag(&t, &subnets, ["other/default".into()]).await;
    t.environment("default", "network: {tagSubnets: true}").await;

    let web = t.service("web", "").await;
    web.ready().await;
    assert_eq!(shared_subnets(&t).await, subnets);

    // Reads go on showing the tag after it is removed.
    let lag = std::time::Duration::from_secs(60);
    t.aws.inject(Fault::on("ec2", "DescribeSubnets").lag(lag));
    web.delete().await;
    t.nothing_left().await;
    tokio::time::sleep(lag).await;

    let writes = t.aws.calls().writes();
    let positions = writes.iter().positions(|call| call.mentions(SHARED_TAG) && call.action.ends_with("Tags"));
    assert_eq!(positions.collect_vec(), [0, writes.len() - 1], "{writes}");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn failing_to_tag_or_untag_a_subnet_is_only_a_warning() {
    let t = Test::start().await;
    let subnets = default_subnets(&t).await;
    tag(&t, &subnets[..1], (0..50).map(|n| format!("tag-{n}"))).await;
    let environment = t.environment("default", "network: {tagSubnets: true}").await;

    let worker = t.worker("worker", "").await;
    worker.ready().await;
    let state = environment.reason("Warning").await;
    assert!(state.mentions(&subnets[0]), "{:?}", state.conditions());
    environment.ready().await;
    assert_eq!(shared_subnets(&t).await, subnets[1..]);

    t.aws.deny("ec2:DeleteTags");
    worker.delete().await;
    environment.wait_for("a warning", |state| state.mentions("DeleteTags")).await;
    environment.delete().await;
    assert_eq!(shared_subnets(&t).await, subnets[1..]);

    let leftover = json!({"Resources": subnets[1..], "Tags": [{"Key": SHARED_TAG}]});
    t.call("ec2", "DeleteTags", leftover).await;
    t.finish().await;
}
