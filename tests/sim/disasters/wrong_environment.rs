//! A service is restored before its environment has its spec back, as when the chart makes a blank one.

use crate::harness::shop::force_away;
use crate::harness::*;

/// Returns the message of the refusal, having checked that the right environment ends it and that nothing was written.
async fn restore_into_a_blank(t: &Test, spec: Value, routes: &str) -> String {
    let (environment, web) = (t.environment("default", spec.clone()).await, t.service("web", routes).await);
    let original = web.ready().await;
    let mark = t.settle().await;
    t.kill_operators();
    force_away(&web).await;
    force_away(&environment).await;

    t.environment("default", "").await;
    t.start_operator().await;
    environment.wait_for("a verdict", |it| it.is_ready() || it.is("Stalled")).await;
    let plan = t.cli_with_input("plan -", &Test::service_manifest("web", routes).to_string()).await;
    assert!(plan.code == Some(1) && plan.stdout.contains("it already runs in"), "{plan}");
    let refused = t.service("web", routes).await.stalled("EnvironmentChanged").await;

    t.environment("default", spec).await.ready().await;
    assert_eq!(web.ready().await.resources(), original.resources());
    t.assert_no_aws_writes_since(&mark);
    refused.condition("Stalled").message
}

#[tokio::test(start_paused = true)]
async fn it_is_not_started_again_in_another_cluster() {
    let t = Test::start().await;
    let refusal = restore_into_a_blank(&t, json!({"cluster": {"name": "prod"}}), "").await;
    assert_shows(&refusal, &["it already runs in the cluster prod, not in default-"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn it_is_not_moved_to_another_vpc() {
    for routes in ["routes: []", "routes: [{loadBalancer: internal}]"] {
        let t = Test::start().await;
        let vpc = t.create_closed_vpc().await;
        let refusal = restore_into_a_blank(&t, json!({"network": {"vpcId": vpc}}), routes).await;
        assert_shows(&refusal, &[&t.subnets_of(&vpc).await[0]]);
        t.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_role_that_may_not_list_clusters_still_makes_a_lost_service_again() {
    let t = Test::start().await;
    let worker = t.worker("worker", "").await;
    let original = worker.ready().await;
    t.kill_operators();
    force_away(&worker).await;
    let cluster = original.id("Cluster");
    t.call("ecs", "DeleteService", json!({"cluster": cluster, "service": original.id("Service"), "force": true})).await;

    t.aws.deny("ecs:ListClusters");
    t.worker("worker", "").await;
    t.start_operator().await;
    worker.ready().await;

    assert!(!t.aws.calls().action("ListClusters").is_empty());
    t.aws.allow("ecs:ListClusters");
    t.finish().await;
}
