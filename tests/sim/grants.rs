//! Every write passes today's policy, whichever revision it comes from.

use crate::harness::*;

const ADMIN: &str = "arn:aws:iam::aws:policy/AdministratorAccess";
const BOUNDARY: &str = "arn:aws:iam::aws:policy/PowerUserAccess";

#[tokio::test(start_paused = true)]
async fn a_recorded_revision_brings_back_no_revoked_right_and_removes_no_boundary() {
    let t = Test::start().await;
    t.aws.set_image("example/crash:*", Behaviour::Exit(1));
    let environment = t.environment("default", json!({"policy": {"grants": [{"arns": [ADMIN]}]}})).await;
    let admin = t.worker("admin", json!({"taskRole": {"policyArns": [ADMIN]}})).await;
    let plain = t.worker("plain", "").await;
    let (before, plain_before) = (admin.ready().await, plain.ready().await);

    t.kill_operators();
    environment.patch(json!({"policy": {"grants": null, "permissionsBoundaryArn": BOUNDARY}})).await;
    let detach = json!({"RoleName": before.resource("TaskRole").name, "PolicyArn": ADMIN});
    t.call("iam", "DetachRolePolicy", detach).await;
    let missing = "containers: [{name: worker, image: 'example/worker:1', envFrom: [{configMapRef: {name: none}}]}]";
    admin.patch(merged(missing.into_value(), json!({"replicas": 2, "taskRole": {"create": true}}))).await;
    admin.patch("taskRole: {policyArns: null}").await;
    plain.set_image("example/crash:1").await;
    let mark = t.mark();
    t.start_operator().await;

    admin.reason("ConfigNotFound").await;
    admin.wait_for("two tasks", |it| it["status"]["readyReplicas"] == 2).await;
    admin.patch("containers: [{name: worker, image: 'example/crash:1'}]").await;
    let denied = admin.stalled("PolicyDenied").await;
    assert!(denied.mentions("not rolled back") && denied.mentions(ADMIN), "{:?}", denied.conditions());
    plain.stalled("RolledBack").await;
    t.drift_checks(1).await;

    let writes = t.writes_since(&mark);
    assert!(writes.clone().action("AttachRolePolicy").is_empty(), "{writes}");
    assert!(writes.clone().action("DeleteRolePermissionsBoundary").is_empty(), "{writes}");
    for (state, kind) in [(&before, "TaskRole"), (&plain_before, "ExecutionRole")] {
        assert_eq!(t.role_boundary(&state.resource(kind).name).await, BOUNDARY);
    }
    admin.set_image("example/worker:2").await;
    admin.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_environment_neither_removes_nor_repairs_what_is_no_longer_granted() {
    let t = Test::start().await;
    let zone = t.create_hosted_zone("example.com").await;
    let granting = |hosts: &[&str]| json!({"dns": {"hostedZoneIds": [zone]}, "policy": {"grants": [{"hosts": hosts}]}});
    t.environment("default", granting(&["*.example.com"])).await;
    let web = t.service("web", "routes: [{hosts: [web.example.com]}]").await;
    web.ready().await;
    let mark = t.settle().await;

    t.environment("default", granting(&["other.example.com"])).await;
    web.stalled("PolicyDenied").await;
    t.settle().await;
    for record in t.records(&zone).await {
        t.change_record(&zone, "DELETE", record).await;
    }
    t.environment_named("default").reconcile().await;
    t.settle().await;
    t.assert_no_aws_writes_since(&mark);

    t.environment("default", granting(&["*.example.com"])).await;
    t.eventually("the record to be back", async || t.records(&zone).await.len() == 2).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_namespace_with_no_grant_reaches_nobody_elses_traffic_images_or_rights() {
    let t = Test::start().await;
    let theirs = t.create_load_balancer("theirs").await;
    let admin = t.create_task_role("admin").await;
    let spec = json!({
        "network": {"assignPublicIp": false},
        "loadBalancers": [{"name": "public"}, {"name": "theirs", "existing": {"listenerArns": [theirs.listener_arn]}}],
        "tags": {"team": "platform"},
    });
    t.environment("default", spec).await;
    let registry = format!("{}.dkr.ecr.us-east-1.amazonaws.com", t.aws.account_id());
    let image =
        |repository: &str| json!({"containers": [{"name": "worker", "image": format!("{registry}/{repository}:1")}]});

    for (spec, reason) in [
        ("routes: [{hosts: ['*.amazonaws.com']}]", "InvalidSpec"),
        ("routes: [{hosts: ['*.test']}]", "PolicyDenied"),
        ("routes: [{loadBalancer: theirs}]", "PolicyDenied"),
        ("network: {assignPublicIp: true}", "PolicyDenied"),
    ] {
        t.service("web", spec).await.stalled(reason).await;
    }
    assert!(t.worker("worker", image("blog/web")).await.stalled("PolicyDenied").await.mentions("repository/blog/web"));
    // IAM finds a role by its name alone, so a made-up path must not satisfy a grant, even if IAM cannot be asked.
    let grants = json!([{"arns": ["arn:aws:iam::*:role/{namespace}/*"]}]);
    t.environment_named("default").patch(json!({"policy": {"grants": grants}})).await;
    t.aws.deny("iam:GetRole");
    let disguised = json!({"taskRole": {"arn": admin.replace("role/", "role/default/")}});
    assert!(t.worker("worker", disguised).await.stalled("PreflightFailed").await.mentions("another role of that name"));
    t.aws.allow("iam:GetRole");
    assert!(t.aws.calls().writes().is_empty());

    let spec = merged(image("default/web"), json!({"tags": {"team": "admins", "access": "all"}}));
    let state = t.worker("worker", spec).await.ready().await;
    let snapshot = t.owned_by("default/worker").await;
    let tags_of = |kind: &str, name: String| {
        let tags = &snapshot.find(kind, &name).expect(kind).tags;
        (tags["team"].as_str(), tags.contains_key("access"))
    };
    assert_eq!(tags_of("Role", state.resource("ExecutionRole").name), ("platform", false));
    assert_eq!(tags_of("LogGroup", state.resource("LogGroup").name), ("admins", true));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_namespaces_limits_refuse_growth_and_stop_nothing_that_runs() {
    let t = Test::start().await;
    t.namespace("other", "").await;
    let environment = t.environment("default", "policy: {limits: {tasks: 3}}").await;
    let first = t.worker("first", "replicas: 2").await;
    let state = first.ready().await;
    t.worker("other/worker", "replicas: 3").await.ready().await;

    let too_many = Test::worker_manifest("second", "autoscaling: {minReplicas: 1, maxReplicas: 2, cpuPercent: 60}");
    assert_shows(&t.cli_with_input("plan -", &too_many.to_string()).await.stdout, &["PolicyDenied", "4 tasks"]);
    assert!(t.apply(too_many).await.stalled("PolicyDenied").await.mentions("4 tasks, and may have 3"));
    t.worker("second", "replicas: 1").await.ready().await;

    first.annotate("replicas", "3").await;
    first.stalled("PolicyDenied").await;
    assert_eq!(t.ecs_service(&state).await["desiredCount"], 2);
    first.annotate("replicas", None).await;

    first.patch("{suspend: true, replicas: 0}").await;
    first.stalled("Suspended").await;
    t.worker("third", "").await.stalled("PolicyDenied").await;
    first.patch("{suspend: null, replicas: 2}").await;

    environment.patch("policy: {limits: {tasks: 1}}").await;
    first.set_image("example/worker:2").await;
    first.ready().await;
    t.finish().await;
}
