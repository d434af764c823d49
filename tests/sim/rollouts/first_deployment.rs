//! A first deployment that fails takes back what it made.

use super::last_failure;
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn it_is_destroyed_in_reverse_order_except_for_its_logs_and_what_others_use() {
    let t = Test::start().await;
    t.aws.set_image("example/broken:1", Behaviour::Exit(1));
    let neighbour = t.service("neighbour", "").await;
    neighbour.ready().await;
    let mark = t.settle().await;
    let before = t.snapshot().await;

    let spec = "
        containers: [{name: web, image: 'example/broken:1', ports: [{containerPort: 8080}]}]
        routes: [{name: outside}, {name: inside, loadBalancer: internal}]";
    let web = t.service("web", spec).await;
    let failed = web.stalled("RolloutFailed").await;

    t.eventually("only the logs to be left", async || {
        let now = t.snapshot().await;
        let added = now.added_since(&before);
        let names = Vec::from_iter(added.iter().map(|it| it.name.clone()));
        let only_logs = names == [text(&last_failure(&failed)["logGroup"])];
        only_logs.then_some(()).ok_or(names)
    })
    .await;
    assert_eq!(t.snapshot().await.changed_since(&before), [""; 0]);
    let order = [
        ("DeleteService", "DeleteRule"),
        ("DeleteRule", "DeleteTargetGroup"),
        ("DeleteService", "DeleteSecurityGroup"),
        ("DeleteService", "DeleteRole"),
        ("DeleteRule", "DeleteLoadBalancer"),
    ];
    t.assert_order_since(&mark, &order);

    let mark = t.settle().await;
    t.restart_operator().await;
    t.drift_checks(1).await;
    t.assert_no_aws_writes_since(&mark);
    assert!(neighbour.get().await.is_ready());
    assert!(web.get().await["status"]["url"].is_null());

    web.set_image("example/web:1").await;
    web.ready().await;
    t.finish().await;
}

/// Has AWS refuse each of `calls` in turn as invalid, to a service that needs every kind of resource.
async fn leaves_nothing_when_refused(calls: &[(&str, &str, &str)]) {
    let t = Test::setup().values("readSecrets: true").start().await;
    let zone = t.create_hosted_zone("example.com").await;
    let environment = json!({
        "dns": {"hostedZoneIds": [zone]},
        "discovery": {"namespace": "test.internal"},
        "policy": {"unrestricted": true},
    });
    t.environment("default", environment).await;
    t.secret("db", "url: postgres://db").await;
    // A deployment that had completed would not be undone.
    t.aws.set_image("example/web:1", Behaviour::NeverFinishes);
    let spec = "
        containers:
          - name: web
            image: example/web:1
            ports: [{containerPort: 8080}]
            envFrom: [{secretRef: {name: db}}]
        routes: [{hosts: [web.example.com]}]
        discovery: {name: web}
        taskRole: {statements: [{actions: ['s3:GetObject'], resources: ['arn:aws:s3:::files/*']}]}
        autoscaling: {minReplicas: 1, maxReplicas: 2, cpuPercent: 60}";

    for (service, action, code) in calls {
        let message = format!("{action} does not take this value");
        let refusal = t.aws.inject(Fault::on(service, action).error(code, &message));
        let web = t.service("web", spec).await;

        let failed = web.stalled("RolloutFailed").await;
        assert_eq!(last_failure(&failed)["reason"], "RefusedByAws");
        assert!(failed.mentions(action) && failed.mentions(code), "{action}");
        // What Secrets Manager says might quote a value.
        assert_eq!(failed.mentions(&message), *service != "secretsmanager");
        t.nothing_left().await;

        web.delete().await;
        refusal.clear();
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_when_a_prerequisite_of_its_tasks_is_refused() {
    leaves_nothing_when_refused(&[
        ("logs", "CreateLogGroup", "InvalidParameterException"),
        ("secretsmanager", "CreateSecret", "InvalidParameterException"),
        ("iam", "CreateRole", "ValidationError"),
        ("iam", "PutRolePolicy", "MalformedPolicyDocument"),
        ("ec2", "AuthorizeSecurityGroupIngress", "InvalidParameterValue"),
        ("servicediscovery", "CreateService", "InvalidInput"),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_when_its_route_or_its_service_is_refused() {
    leaves_nothing_when_refused(&[
        ("elbv2", "CreateTargetGroup", "ValidationError"),
        ("elbv2", "CreateRule", "ValidationError"),
        ("ecs", "RegisterTaskDefinition", "ClientException"),
        ("ecs", "CreateService", "InvalidParameterException"),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_when_something_shared_is_refused() {
    leaves_nothing_when_refused(&[
        ("ecs", "CreateCluster", "InvalidParameterException"),
        ("ec2", "CreateSecurityGroup", "InvalidParameterValue"),
        ("elbv2", "CreateLoadBalancer", "ValidationError"),
        ("elbv2", "CreateListener", "ValidationError"),
        ("servicediscovery", "CreatePrivateDnsNamespace", "InvalidInput"),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_when_its_record_or_its_autoscaling_is_refused() {
    let scaling = "application-autoscaling";
    leaves_nothing_when_refused(&[
        ("route53", "ChangeResourceRecordSets", "InvalidInput"),
        (scaling, "RegisterScalableTarget", "ValidationException"),
        (scaling, "PutScalingPolicy", "ValidationException"),
    ])
    .await;
}
