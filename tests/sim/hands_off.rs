//! Telling the operator to leave things as they are: `deletionPolicy: Retain` and `suspend`.

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn a_retained_service_keeps_what_it_needs_and_is_taken_back() {
    let t = Test::start().await;
    let zone = t.create_hosted_zone("example.com").await;
    let spec = json!({
        "deletionPolicy": "Retain",
        "dns": {"hostedZoneIds": [zone]},
        "network": {"tagSubnets": true},
    });
    t.environment("default", spec).await;
    let spec = "routes: [{hosts: [shop.example.com]}]";
    let web = t.service("web", spec).await;
    let before = web.ready().await;
    let mark = t.settle().await;

    web.delete().await;
    t.restart_operator().await;
    t.namespace("other", "").await;
    let rival = t.service("other/web", spec).await;
    rival.stalled("Conflict").await;
    rival.delete().await;
    t.settle().await;
    assert_eq!(t.ecs_service(&before).await["runningCount"], 1);

    let web = t.service("web", spec).await;
    assert_eq!(web.ready().await.resources(), before.resources());
    t.assert_no_aws_writes_since(&mark);

    web.patch("deletionPolicy: Delete").await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn suspending_a_service_or_its_environment_stops_every_write() {
    let t = Test::start().await;
    let environment = t.environment_named("default");
    let worker = t.worker("worker", "replicas: 1").await;
    let state = worker.ready().await;

    worker.patch("{suspend: true, replicas: 2}").await;
    let mark = t.mark();
    worker.reason("Suspended").await;
    t.call_on_service(&state, "UpdateService", "desiredCount: 3").await;
    worker.wait_for("the live count", |it| it["status"]["readyReplicas"] == 3).await;
    t.assert_no_aws_writes_since(&mark);
    worker.patch("suspend: false").await;
    assert_eq!(worker.ready().await["status"]["replicas"], 2);

    let mark = t.settle().await;
    environment.patch("{suspend: true, tags: {team: shop}}").await;
    environment.reason("Suspended").await;
    let web = t.service("web", "").await;
    web.reason("Suspended").await;
    worker.start_deleting().await;
    t.settle().await;
    assert!(worker.reason("Suspended").await.has_finalizer());
    t.assert_no_aws_writes_since(&mark);

    environment.patch("suspend: false").await;
    worker.gone().await;
    web.ready().await;
    t.finish().await;
}
