//! The policy that `iam-policy` prints is enough for the operator, and no more than that.

use crate::harness::*;

async fn policy() -> Value {
    let output = offline_cli("iam-policy --installation-id sandbox", "").await;
    serde_json::from_str(&output.success()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_region_brings_its_partition() {
    let policy = offline_cli("iam-policy --installation-id prod --region cn-north-1", "").await.success();
    assert!(policy.contains("arn:aws-cn:ecs:cn-north-1:") && !policy.contains("arn:aws:"), "{policy}");
}

#[tokio::test(start_paused = true)]
async fn every_kind_is_made_changed_and_destroyed_under_the_policy() {
    let t = Test::setup().values("readSecrets: true").without_operator();
    let t = t.start().await;
    t.aws.enforce_policy(Some(policy().await));

    make_change_and_destroy_every_kind(t, json!({}), &[]).await;
}

/// No call may be denied. `access` is added to the environment's spec, and `flags` are the operator's.
pub async fn make_change_and_destroy_every_kind(t: Test, access: Value, flags: &[&str]) {
    let zone = t.create_hosted_zone("example.com").await;
    let certificate = t.create_certificate("*.example.com").await;
    let corporate = t.create_load_balancer("corporate").await;
    let acl = t.call("wafv2", "CreateWebACL", "Name: shop").await["Summary"]["ARN"].take();
    let spec = json!({
        "network": {"tagSubnets": true},
        "dns": {"hostedZoneIds": [zone], "issueCertificates": true},
        "discovery": {"namespace": "prod.internal"},
        "loadBalancers": [
            {"name": "public", "certificateArns": [certificate], "webAclArn": acl},
            {"name": "edge", "type": "Network"},
            {"name": "corporate", "existing": {"listenerArns": [corporate.listener_arn]}},
        ],
        "tags": {"stage": "one"},
        "policy": {"unrestricted": true},
    });
    let environment = t.environment("default", merged(spec, access)).await;
    t.secret("db", "url: one").await;
    t.start_operator_with(flags).await;
    let spec = "
        containers:
          - name: web
            image: example/web:1
            ports: [{name: http, containerPort: 8080}]
            envFrom: [{secretRef: {name: db}}]
        routes: [{hosts: [shop.example.com]}]
        discovery: {name: web}
        autoscaling: {minReplicas: 1, maxReplicas: 2, cpuPercent: 60}
        taskRole:
          policyArns: ['arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess']
          statements: [{actions: ['s3:PutObject'], resources: ['arn:aws:s3:::shop/*']}]
        deployment: {revisionHistoryLimit: 1, preDeploy: [{name: migrate, container: web}]}";
    let web = t.service("web", spec).await;
    let spec = "{routes: [{loadBalancer: corporate}], deployment: {strategy: BlueGreen}}";
    let api = t.service("api", spec).await;
    let spec = "
        routes: [{loadBalancer: edge, protocol: TLS, hosts: [db.eu.example.com]}]
        serviceConnect: {services: [{}]}";
    let database = t.service("database", spec).await;
    let worker = referring_worker(&t).await;
    worker.ready().await;
    worker.patch("autoscaling: {schedules: null}").await;
    worker.ready().await;
    web.ready().await;
    api.ready().await;
    database.ready().await;

    let edit = "{tags: {stage: null, team: shop}, cluster: {containerInsights: true}}";
    environment.patch(edit).await;
    t.secret("db", "url: two").await;
    let edit = "
        routes: [{hosts: [www.example.com], protocol: HTTPS}]
        autoscaling: {maxReplicas: 3, cpuPercent: null, memoryPercent: 70}
        logs: {retentionDays: 7}
        taskRole: {policyArns: null}";
    web.patch(edit).await;
    api.set_image("example/web:2").await;
    web.ready().await;
    api.ready().await;
    database.ready().await;
    environment.ready().await;
    t.cli("doctor default").await.success();

    let aws = t.aws.clone();
    t.finish().await;
    assert_eq!(denials(&aws), "");
}

/// To the sandbox's IAM, every VPC but the default one is shared by another account.
#[tokio::test(start_paused = true)]
async fn a_policy_for_one_account_reaches_a_vpc_that_another_shares() {
    let t = Test::setup().without_operator().start().await;
    let command = format!("iam-policy --installation-id sandbox --account-id {}", t.aws.account_id());
    t.aws.enforce_policy(Some(offline_cli(&command, "").await.success().parse().unwrap()));
    let vpc = t.create_closed_vpc().await;
    t.environment("default", json!({"network": {"vpcId": vpc, "tagSubnets": true}})).await;
    t.start_operator().await;

    t.worker("worker", "").await.ready().await;

    assert!(!t.aws.calls().action("CreateTags").mentioning("subnet-").succeeded().is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn roles_are_passed_only_to_ecs_and_written_only_under_the_installations_path() {
    let policy = policy().await;
    let list = |value: &Value| -> Vec<String> {
        let values = value.as_array().cloned().unwrap_or(vec![value.clone()]);
        values.iter().map(|it| text(it).to_owned()).collect()
    };
    let allowing = |action: &'static str| {
        let statements = items(&policy["Statement"]).iter();
        let found = statements.filter(|it| list(&it["Action"]).contains(&action.into()));
        let found = Vec::from_iter(found);
        assert!(!found.is_empty(), "nothing allows {action}");
        found
    };

    for statement in allowing("iam:PassRole") {
        let services = list(&statement["Condition"]["StringEquals"]["iam:PassedToService"]);
        assert!(services.iter().all(|it| it.starts_with("ecs")), "{statement}");
    }
    for action in ["iam:CreateRole", "iam:PutRolePolicy", "iam:AttachRolePolicy"] {
        for resource in allowing(action).iter().flat_map(|it| list(&it["Resource"])) {
            assert!(resource.ends_with(":role/ecs-operator/sandbox/*"), "{resource}");
        }
    }
    for action in ["ecs:DeleteCluster", "ec2:DeleteSecurityGroup", "elasticloadbalancing:DeleteLoadBalancer"] {
        for statement in allowing(action) {
            let tag = format!("aws:ResourceTag/{GROUP}/installation");
            assert_eq!(statement["Condition"]["StringEquals"][tag], "sandbox");
        }
    }
}

/// With references of each kind, an EBS volume, a queue and a schedule.
async fn referring_worker(t: &Test) -> Object<'_> {
    let secret = t.create_aws_secret("named", json!({})).await;
    let group = t.create_security_group(&t.default_vpc().await, "named").await;
    for name in ["a", "b"] {
        t.put_stack_for(name, text(&secret["ARN"]), &group, "").await;
    }
    let spec = "
        containers:
          - name: worker
            image: example/worker:1
            env:
              - {name: A, valueFrom: {awsSecret: {name: named}}}
              - {name: B, valueFrom: {stackOutput: {stack: a, key: Subnets}}}
              - {name: C, valueFrom: {stackOutput: {stack: b, key: Subnets}}}
        network: {securityGroups: [{name: named}, {stackOutput: {export: a}}]}
        volumes: [{name: disk, managedEBSVolume: {sizeInGiB: 10}}]
        autoscaling:
          minReplicas: 1
          maxReplicas: 3
          queue: {nameFrom: {stackOutput: {stack: a, resource: Queue}}, messagesPerTask: 10}
          schedules: [{name: yearly, schedule: '@yearly'}]";
    t.worker("worker", spec).await
}
