//! What can be known before the first write is reported before it, by the operator and by `doctor`.

use crate::harness::*;

/// What `doctor` prints, having exited with `code`.
async fn doctor(t: &Test, code: i32) -> String {
    let output = t.cli("doctor default").await;
    let printed = format!("{}{}", output.stdout, output.stderr);
    assert_eq!(output.code, Some(code), "{printed}");
    printed
}

async fn assert_fails(object: &Object<'_>, causes: &[&str]) {
    let what = format!("preflight to fail on {causes:?}");
    object
        .wait_for(&what, |state| {
            let check = state.condition("PreflightPassed");
            state.is_current()
                && state.is("Stalled")
                && check.status == "False"
                && causes.iter().all(|cause| check.message.contains(cause))
        })
        .await;
}

async fn assert_environment_fails(t: &Test, spec: Value, causes: &[&str]) {
    assert_fails(&t.environment("default", spec).await, causes).await;
    assert_shows(&doctor(t, 1).await, causes);
}

#[tokio::test(start_paused = true)]
async fn an_environments_problems_are_reported_together() {
    let t = Test::start().await;
    let account = t.aws.account_id();
    let subnets = t.subnets_of(&t.default_vpc().await).await;
    let certificate = format!("arn:aws:acm:us-east-1:{account}:certificate/00000000-0000-0000-0000-000000000000");

    let guard = json!({"accountId": "999999999999"});
    assert_environment_fails(&t, guard, &["999999999999", account]).await;
    let web = t.service("web", "").await;
    assert!(web.stalled("PreflightFailed").await.mentions(account));

    let vpc = json!({
        "network": {"vpcId": "vpc-0123456789abcdef0"},
        "cluster": {"existingName": "no-such-cluster"},
    });
    assert_environment_fails(&t, vpc, &["vpc-0123456789abcdef0", "no-such-cluster"]).await;

    let several = json!({
        "cluster": {"existingName": "no-such-cluster"},
        "dns": {"hostedZoneIds": ["ZMISSING"]},
        "loadBalancers": [{
            "name": "public",
            "subnets": {"ids": [subnets[0]]},
            "certificateArns": [certificate],
            "securityGroupIds": ["sg-0123456789abcdef0"],
        }],
    });
    let causes = ["no-such-cluster", "ZMISSING", "two zones", &certificate, "sg-0123456789abcdef0"];
    assert_environment_fails(&t, several, &causes).await;
    web.stalled("PreflightFailed").await;
    assert!(t.aws.calls().writes().is_empty());

    t.environment("default", "").await;
    assert!(web.ready().await.is("PreflightPassed"));
    assert!(doctor(&t, 0).await.contains(account));

    // It looks where the operator does, whatever the user's own region.
    t.cli_in_region("doctor", "eu-west-1").await.success();
    assert!(t.aws.calls().iter().all(|call| call.region != "eu-west-1"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_proceeds_unaided_once_what_it_names_exists() {
    let t = Test::start().await;
    t.unrestrict().await;
    let role = format!("arn:aws:iam::{}:role/shop", t.aws.account_id());
    let spec = json!({
        "taskRole": {"arn": role},
        "logs": {"groupName": "shop-logs"},
        "network": {"securityGroupIds": ["sg-0123456789abcdef0"]},
    });

    let worker = t.worker("worker", spec).await;
    assert_fails(&worker, &[&role, "shop-logs", "sg-0123456789abcdef0"]).await;
    worker.patch("network: null").await;
    t.create_task_role("shop").await;
    assert_fails(&worker, &["shop-logs"]).await;
    assert!(!worker.stalled("PreflightFailed").await.has_finalizer());
    assert!(t.aws.calls().writes().is_empty());

    t.foreign_call("logs", "CreateLogGroup", "logGroupName: shop-logs").await;
    worker.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn missing_permissions_are_found_before_the_first_write() {
    let t = Test::setup().without_operator().start().await;
    let denied = ["ecs:CreateService", "iam:CreateServiceLinkedRole"];
    denied.iter().for_each(|action| t.aws.deny(action));
    t.start_operator().await;

    let worker = t.worker("worker", "").await;
    assert_fails(&worker, &denied).await;
    assert_shows(&doctor(&t, 1).await, &denied);
    assert!(t.aws.calls().writes().is_empty());

    denied.iter().for_each(|action| t.aws.allow(action));
    worker.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_denial_that_only_the_simulator_sees_stops_nothing() {
    let t = Test::setup().without_operator().start().await;
    let allowing_all_but = |denials: &[(&str, Value)]| {
        let deny = |(action, condition): &(&str, Value)| json!({"Effect": "Deny", "Action": action, "Resource": "*", "Condition": condition});
        let mut statements = vec![json!({"Effect": "Allow", "Action": "*", "Resource": "*"})];
        statements.extend(denials.iter().map(deny));
        Some(json!({"Statement": statements}))
    };
    let unless_secure = json!({"BoolIfExists": {"aws:SecureTransport": "false"}});
    let unless_tagged = |key: &str, value| json!({"StringNotLike": {format!("aws:RequestTag/{key}"): value}});
    t.aws.enforce_organisation_policy(allowing_all_but(&[
        ("logs:CreateLogGroup", unless_secure.clone()),
        ("ecs:CreateCluster", unless_tagged("stage", "prod")),
        ("ecs:CreateService", unless_tagged("team", "shop")),
    ]));
    t.aws.enforce_policy(allowing_all_but(&[
        ("iam:CreateRole", unless_secure),
        ("ecs:RegisterTaskDefinition", unless_tagged(&format!("{GROUP}/service"), "default/*")),
    ]));
    t.environment("default", "tags: {stage: prod}").await;
    t.start_operator().await;

    let check = t.worker("worker", "tags: {team: shop}").await.ready().await.condition("PreflightPassed");

    assert_eq!((check.status.as_str(), check.reason.as_str()), ("True", "Warning"));
    assert!(check.message.contains("service control policies may deny logs:CreateLogGroup;"), "{check:?}");
    assert!(!check.message.contains("ecs:") && !check.message.contains("iam:"), "{check:?}");

    t.aws.enforce_policy(None);
    t.aws.deny("ec2:GetSecurityGroupsForVpc");
    assert_shows(&doctor(&t, 0).await, &["may deny logs:CreateLogGroup", "may not call ec2:GetSecurityGroupsForVpc"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_warning_or_a_check_that_cannot_be_made_stops_nothing() {
    let t = Test::setup().without_operator().start().await;
    t.aws.deny("iam:SimulatePrincipalPolicy");
    let vpc = t.create_closed_vpc().await;
    t.environment("default", json!({"network": {"vpcId": vpc}, "loadBalancers": [{"name": "internal"}]})).await;
    t.start_operator().await;

    let worker = t.worker("worker", "").await;

    let check = worker.ready().await.condition("PreflightPassed");
    assert_eq!(check.status, "True");
    assert!(check.message.contains("NAT"), "{check:?}");
    // The warning does not depend on one write of the status.
    t.kill_operators();
    worker.wipe_status().await;
    t.start_operator().await;
    assert_eq!(worker.ready().await.condition("PreflightPassed").message, check.message);
    assert_shows(&doctor(&t, 0).await, &["NAT", "unknown", "SimulatePrincipalPolicy"]);
    t.finish().await;
}
