//! The state in AWS follows from the spec alone, whatever the spec was before.
//!
//! Each file here holds three specs: `least`, and `a` and `b`, which set all they can and differ
//! wherever they can. `$NAME` stands for something that the test makes.

mod carried;
mod coverage;

use crate::harness::*;

const FARGATE: &str = include_str!("fargate.yaml");
const EC2: &str = include_str!("ec2.yaml");
const WINDOWS: &str = include_str!("windows.yaml");
const BORROWED: &str = include_str!("borrowed.yaml");
const NETWORK: &str = include_str!("network.yaml");
const REFERRING: &str = include_str!("referring.yaml");
const SHIFTING: &str = include_str!("shifting.yaml");

#[tokio::test(start_paused = true)]
async fn on_fargate() {
    let t = Test::setup().values("readSecrets: true").start().await;
    let vpc = t.default_vpc().await;
    let subnets = t.subnets_of(&vpc).await;
    let tag = json!({"Resources": [subnets[1]], "Tags": [{"Key": "tier", "Value": "b"}]});
    t.call("ec2", "CreateTags", tag).await;
    let mut specs = FARGATE.replace("$SUBNET_A", &subnets[0]);
    for (name, key) in [("a", "A"), ("b", "B")] {
        let data = json!({key: name});
        t.config_map(name, data.clone()).await;
        t.secret(name, data).await;
        t.put_parameter(&format!("/{name}"), name).await;
        let secret = t.create_aws_secret(name, json!({name: "value"})).await;
        let certificate = t.create_certificate(&format!("{name}.example.com")).await;
        let group = t.create_security_group(&vpc, name).await;
        specs = specs
            .replace(&format!("$SECRET_{key}"), text(&secret["ARN"]))
            .replace(&format!("$VERSION_{key}"), text(&secret["VersionId"]))
            .replace(&format!("$CERTIFICATE_{key}"), &certificate)
            .replace(&format!("$GROUP_{key}"), &group);
    }
    let environment = json!({
        "dns": {"hostedZoneIds": [t.create_hosted_zone("example.com").await]},
        "discovery": {"namespace": "test.internal"},
        "policy": {"unrestricted": true},
    });
    t.environment("default", environment).await;

    assert_history_leaves_no_trace(&t, specs).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn on_ec2() {
    let t = Test::setup().without_environment().start().await;
    t.call("ecs", "CreateCluster", "clusterName: fleet").await;
    t.aws.add_ec2_capacity("fleet", 3).unwrap();
    let environment = "
        cluster: {existingName: fleet}
        discovery: {namespace: test.internal}
        policy: {unrestricted: true}";
    t.environment("default", environment).await;

    assert_history_leaves_no_trace(&t, EC2).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn on_windows_instances() {
    let t = Test::setup().without_environment().start().await;
    t.call("ecs", "CreateCluster", "clusterName: fleet").await;
    t.aws.add_ec2_capacity("fleet", 3).unwrap();
    t.put_parameter("/a", "a").await;
    t.environment("default", "{cluster: {existingName: fleet}, policy: {unrestricted: true}}").await;

    assert_history_leaves_no_trace(&t, WINDOWS).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn with_borrowed_resources() {
    let t = Test::start().await;
    t.unrestrict().await;
    let vpc = t.default_vpc().await;
    let mut specs = BORROWED.to_owned();
    for (name, key) in [("a", "A"), ("b", "B")] {
        t.call("logs", "CreateLogGroup", json!({"logGroupName": name})).await;
        let backend = t.create_backend(name, 8080).await;
        let registry = create_registry(&t, &vpc, name).await;
        specs = specs
            .replace(&format!("$TARGET_GROUP_{key}"), &backend.target_group_arn)
            .replace(&format!("$GROUP_{key}"), &backend.security_group_id)
            .replace(&format!("$REGISTRY_{key}"), &registry)
            .replace(&format!("$ROLE_{key}"), &t.create_task_role(name).await);
    }

    assert_history_leaves_no_trace(&t, specs).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn with_traffic_shifting() {
    let t = Test::start().await;
    assert_history_leaves_no_trace(&t, SHIFTING).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn with_route_options_and_service_connect() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.secret("login", "secret: value").await;
    create_registry(&t, &t.default_vpc().await, "borrowed").await;
    let secret = t.create_aws_secret("token", json!({"token": "value"})).await;
    let balancer = json!({"name": "public", "certificateArns": [t.create_certificate("*.example.com").await]});
    t.environment("default", json!({"loadBalancers": [balancer], "policy": {"unrestricted": true}})).await;

    assert_history_leaves_no_trace(&t, NETWORK.replace("$SECRET", text(&secret["ARN"]))).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn with_references_files_and_scaling() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.unrestrict().await;
    let vpc = t.default_vpc().await;
    for (name, key) in [("a", "A"), ("b", "B")] {
        t.config_map(name, json!({key: name})).await;
        t.secret(name, json!({key: name})).await;
        t.create_task_role(name).await;
        let secret = t.create_aws_secret(name, json!({})).await;
        let group = t.create_security_group(&vpc, name).await;
        t.call("ec2", "CreateTags", json!({"Resources": [group], "Tags": [{"Key": "name", "Value": name}]})).await;
        t.put_stack_for(name, text(&secret["ARN"]), &group, &create_registry(&t, &vpc, name).await).await;
    }

    assert_history_leaves_no_trace(&t, REFERRING.replace("$ECS_ROLE", &t.create_ecs_role("ecs").await)).await;
    t.finish().await;
}

async fn assert_history_leaves_no_trace(t: &Test, specs: impl Yaml) {
    // Each spec may give up the routes of the last, whose traffic then ends.
    t.aws.configure(|settings| settings.watch_traffic = false);
    let specs = specs.into_value();
    let fresh_b = deploy(t, &specs["b"]).await;
    t.service_named("subject").delete().await;
    t.nothing_left().await;

    let fresh_least = deploy(t, &specs["least"]).await;
    deploy(t, &specs["a"]).await;
    for (name, mut fresh) in [("b", fresh_b), ("least", fresh_least)] {
        let mut changed = deploy(t, &specs[name]).await;
        for state in [&mut fresh, &mut changed] {
            state.retain(|path, _| !is_meant_to_last(&specs[name], path));
        }
        let differences = differences(&fresh, &changed).join("\n");
        assert!(differences.is_empty(), "at {name}:\n{differences}");
    }
}

/// Without `replicas` the live count stays, and ECS swaps a pair of target groups at each deployment.
/// A target group keeps the port that it was made with, since each target has its own.
/// A task definition's digest covers generated ARNs, which differ for each incarnation.
fn is_meant_to_last(spec: &Value, path: &str) -> bool {
    path.ends_with("ecs-operator.dev/definition")
        || (path.starts_with(".TargetGroup ") && path.ends_with(".config.Port"))
        || (path.ends_with(".desiredCount") && spec["replicas"].is_null())
        || (path.ends_with(".Weight") && !spec["deployment"]["strategy"].is_null())
}

/// Applies exactly `spec`, and returns what AWS holds once nothing moves any more.
async fn deploy(t: &Test, spec: &Value) -> Leaves {
    let mut manifest = Test::service_manifest("subject", "");
    manifest["spec"] = spec.clone();
    let subject = t.apply(manifest).await;
    let state = t
        .eventually("Ready", async || {
            let state = subject.get().await;
            if let Some(pause) = state["status"]["shift"]["pause"].as_str() {
                subject.annotate("promote", pause).await;
            }
            state.is_ready().then_some(state)
        })
        .await;
    carried::assert_all(spec, &t.task_definition(&state).await, &t.ecs_service(&state).await);
    t.settle().await;
    t.environment_named("default").ready().await;
    let snapshot = t.snapshot().await;
    let mut held = snapshot.filter(|resource| !holds_old_logs(resource)).normalised().to_string();
    // A target group that replaces another cannot have its name.
    if let [group] = snapshot.of_kind("TargetGroup")[..] {
        held = held.replace(&group.name, "the-group");
    }
    leaves("", &held.parse().unwrap())
}

/// Returns the ARN of a Cloud Map service in a namespace of its own.
async fn create_registry(t: &Test, vpc: &str, name: &str) -> String {
    let call = async |action, params| t.call("servicediscovery", action, params).await;
    let namespace = json!({"Name": format!("{name}.internal"), "Vpc": vpc});
    let operation = call("CreatePrivateDnsNamespace", namespace).await;
    let operation = call("GetOperation", operation).await;
    let service = json!({
        "Name": name,
        "NamespaceId": operation["Operation"]["Targets"]["NAMESPACE"],
        "DnsConfig": {"DnsRecords": [{"Type": "A", "TTL": 10}]},
    });
    text(&call("CreateService", service).await["Service"]["Arn"]).to_owned()
}
