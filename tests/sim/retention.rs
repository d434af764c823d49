//! What outlives an edit or a deletion: logs, a load balancer's name, and an orphaned service.

use std::time::Duration;

use kube::api::DeleteParams;

use crate::harness::*;

const DAY: Duration = Duration::from_secs(86_400);

async fn log_group(t: &Test, name: &str) -> Option<Resource> {
    t.snapshot().await.find("LogGroup", name).cloned()
}

#[tokio::test(start_paused = true)]
async fn logs_outlive_their_use_and_their_service_until_they_expire() {
    let t = Test::start().await;
    t.call("logs", "CreateLogGroup", "logGroupName: other").await;
    t.unrestrict().await;
    let worker = t.worker("worker", "").await;
    let group = worker.ready().await.resource("LogGroup");
    let is_unused = async || holds_old_logs(&log_group(&t, &group.name).await.expect("the group stays"));

    worker.patch("logs: {groupName: other}").await;
    worker.ready().await;
    assert!(is_unused().await);

    // Even with false, a group that the tasks write to is not deleted from under them.
    let options = json!({"awslogs-group": group.name, "awslogs-region": "us-east-1", "awslogs-stream-prefix": "a"});
    let logging = json!({"logDriver": "awslogs", "options": options});
    let containers = json!([{"name": "worker", "image": "example/worker:1", "logConfiguration": logging}]);
    worker.patch(json!({"containers": containers, "logs": {"groupName": null, "retainOnDelete": false}})).await;
    worker.ready().await;
    assert!(!is_unused().await);

    worker.patch("logs: null").await;
    worker.delete().await;
    assert!(is_unused().await);
    assert!(t.cli("orphans").await.success().contains("0 orphaned resources"));
    t.worker("worker", "").await.ready().await;
    assert!(!is_unused().await);
    worker.delete().await;

    let long_ago = json!({"resourceArn": group.id, "tags": {format!("{GROUP}/unused-since"): "2020-01-01T00:00:00Z"}});
    t.call("logs", "TagResource", long_ago).await;
    let mark = t.mark();
    t.eventually("two looks at its last event", async || t.calls_since(&mark).action("DescribeLogStreams").len() > 1)
        .await;
    assert!(t.aws.calls().action("DeleteLogGroup").is_empty());

    t.aws.age_logs(&group.name, DAY * 31);
    t.eventually("the group to go", async || log_group(&t, &group.name).await.is_none()).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn logs_stay_at_any_age_and_streams_are_read_only_while_no_size_shows() {
    let t = Test::start().await;
    for (name, age, reads_streams) in [("young", Duration::ZERO, true), ("old", DAY * 2, false)] {
        let worker = t.worker(name, "").await;
        let group = worker.ready().await.resource("LogGroup");
        t.aws.age_logs(&group.name, age);
        tokio::time::sleep(Duration::from_mins(1)).await;
        let mark = t.mark();
        worker.delete().await;
        assert!(holds_old_logs(&log_group(&t, &group.name).await.expect("the group stays")), "{name}");
        assert_eq!(!t.calls_since(&mark).action("DescribeLogStreams").is_empty(), reads_streams, "{name}");
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn only_a_retention_that_is_asked_for_cuts_logs_short() {
    let t = Test::start().await;
    let worker = t.worker("worker", "").await;
    for (logs, expected) in [("{retentionDays: 3653}", 3653), ("null", 3653), ("{retentionDays: 7}", 7), ("null", 30)] {
        worker.patch(format!("logs: {logs}")).await;
        let group = json!({"logGroupNamePrefix": worker.ready().await.resource("LogGroup").name});
        assert_eq!(
            t.call("logs", "DescribeLogGroups", group).await["logGroups"][0]["retentionInDays"],
            expected,
            "{logs}"
        );
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_group_goes_at_once_if_it_is_empty_or_told_to_and_never_if_it_is_retained() {
    let t = Test::start().await;
    let cases = [
        ("empty", "replicas: 0", false),
        ("unwanted", "logs: {retainOnDelete: false}", false),
        ("retained", "logs: {retainOnDelete: true}", true),
    ];
    for (name, spec, stays) in cases {
        let worker = t.worker(name, spec).await;
        let group = worker.ready().await.resource("LogGroup").name;
        worker.delete().await;
        let left = log_group(&t, &group).await;
        assert_eq!(left.as_ref().map(holds_old_logs), stays.then_some(false), "{name}");
    }
    t.exempt(|resource| resource.name.ends_with("/retained"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_outlives_a_replaced_service_but_not_its_environment() {
    let t = Test::start().await;
    let environment = t.environment("default", "keepUnusedSeconds: null").await;
    let web = t.service("web", "routes: [{hosts: [web.example.com]}]").await;
    let before = web.ready().await;
    let live = t.load_balancer(&before.id("LoadBalancer")).await;
    let listed = json!([{"name": "public", "dnsName": live["DNSName"], "hostedZoneId": live["CanonicalHostedZoneId"]}]);
    assert_eq!(before["status"]["loadBalancers"], listed);
    assert_shows(&t.cli("status web").await.success(), &[text(&live["DNSName"]), "example/web:1"]);

    let unrouted = Test::service_manifest("web", "routes: []").to_string();
    assert_shows(&t.cli_with_input("plan -", &unrouted).await.success(), &["unused for 3600 seconds"]);

    web.delete().await;
    t.eventually("all else to go", async || t.snapshot().await.of_kind("Cluster").is_empty()).await;
    assert_eq!(environment.ready().await["status"]["loadBalancers"], listed);

    assert_eq!(t.service("web", "").await.ready().await["status"]["loadBalancers"], listed);
    assert!(t.aws.calls().action("DeleteLoadBalancer").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn deleting_with_cascade_orphan_retains_even_if_the_operator_is_away() {
    let t = Test::start().await;
    let worker = t.worker("worker", "").await;
    worker.ready().await;
    let mark = t.settle().await;

    t.kill_operators();
    worker.api.delete("worker", &DeleteParams::orphan()).await.unwrap();
    worker
        .wait_for("the garbage collector", |it| it["metadata"]["finalizers"] == json!([format!("{GROUP}/finalizer")]))
        .await;
    t.start_operator().await;
    worker.gone().await;
    worker.event("Retained", "--cascade=orphan").await;

    t.worker("worker", "").await.ready().await;
    worker.api.delete("worker", &DeleteParams::orphan()).await.unwrap();
    worker.gone().await;
    t.worker("worker", "").await.ready().await;
    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn unused_resources_are_kept_for_as_long_as_asked() {
    let t = Test::start().await;
    let environment = t.environment("default", "keepUnusedSeconds: 3600").await;
    let web = t.service("web", "").await;
    let balancer = web.ready().await.id("LoadBalancer");
    web.delete().await;
    t.settle().await;

    let web = t.service("web", "").await;
    assert_eq!(web.ready().await.id("LoadBalancer"), balancer);
    assert!(t.aws.calls().action("DeleteCluster").is_empty());

    web.delete().await;
    environment.patch("keepUnusedSeconds: 1").await;
    t.nothing_left().await;
    t.finish().await;
}
