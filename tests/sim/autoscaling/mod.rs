//! The autoscaler owns the count.

mod metrics;
mod schedules;

use std::collections::BTreeMap;

use crate::harness::*;

/// The target-tracking configuration of each policy, by its metric.
async fn policies(t: &Test) -> BTreeMap<String, Value> {
    let snapshot = t.snapshot().await;
    let entry = |policy: &Resource| {
        let tracking = policy.config["TargetTrackingScalingPolicyConfiguration"].clone();
        let metric = &tracking["PredefinedMetricSpecification"]["PredefinedMetricType"];
        (text(metric).to_owned(), tracking)
    };
    snapshot.of_kind("ScalingPolicy").into_iter().map(entry).collect()
}

#[tokio::test(start_paused = true)]
async fn the_count_that_the_autoscaler_chose_stays() {
    let t = Test::start().await;
    let spec = "
        replicas: 1
        autoscaling:
          {minReplicas: 2, maxReplicas: 10, cpuPercent: 60, memoryPercent: 75, requests: {perTarget: 500}}";
    let web = t.service("web", spec).await;
    let state = web.ready().await;
    let count = async || t.ecs_service(&state).await["desiredCount"].take();

    assert_eq!(count().await, 2);
    let snapshot = t.snapshot().await;
    let range = &snapshot.of_kind("ScalableTarget")[0].config;
    assert_eq!([&range["MinCapacity"], &range["MaxCapacity"]], [2, 10]);
    let tracked = policies(&t).await;
    assert_eq!(tracked["ECSServiceAverageCPUUtilization"]["TargetValue"], 60.0);
    assert_eq!(tracked["ECSServiceAverageMemoryUtilization"]["TargetValue"], 75.0);
    let requests = &tracked["ALBRequestCountPerTarget"];
    assert_eq!(requests["TargetValue"], 500.0);
    let (balancer, group) = (state.id("LoadBalancer"), state.id("TargetGroup"));
    let label = format!("{}/{}", balancer.split_once("loadbalancer/").unwrap().1, group.rsplit_once(':').unwrap().1);
    assert_eq!(requests["PredefinedMetricSpecification"]["ResourceLabel"], label);

    let mark = t.settle().await;
    let (cluster, service) = (state.id("Cluster"), state.id("Service"));
    t.aws.set_desired_count(&cluster, &service, 8).unwrap();
    web.wait_for("8 tasks", |s| s["status"]["readyReplicas"] == 8).await;
    t.drift_checks(1).await;
    t.assert_no_aws_writes_since(&mark);

    web.patch("tags: {team: shop}").await;
    web.ready().await;
    web.set_image("example/web:2").await;
    web.ready().await;
    assert_eq!(count().await, 8);
    let updates = t.writes_since(&mark).action("UpdateService");
    assert!(updates.mentioning("desiredCount").is_empty());

    web.patch("autoscaling: {memoryPercent: null, requests: null}").await;
    web.ready().await;
    assert_eq!(policies(&t).await.len(), 1);
    assert_eq!(count().await, 8);

    web.patch("autoscaling: null").await;
    web.ready().await;
    assert_eq!(count().await, 1);
    assert!(t.snapshot().await.of_kind("ScalableTarget").is_empty());
    t.finish().await;
}
