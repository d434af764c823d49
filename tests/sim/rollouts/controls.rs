//! The annotations, and the limit on history.

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::Api;

use super::revision_name;
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn each_annotation_acts_once_for_each_value() {
    // Only the annotation can start a drift check here.
    let t = Test::setup().values("driftInterval: 1d").start().await;
    let worker = t.worker("worker", "replicas: 1").await;
    let state = worker.ready().await;
    let has_tasks = async |count: i32| {
        let is_there = move |it: &State| it.is_ready() && it["status"]["readyReplicas"] == count;
        worker.wait_for("the count", is_there).await;
    };
    let (mark, tasks) = (t.settle().await, t.task_arns(&state).await);

    worker.annotate("restart", "1").await;
    t.eventually("new tasks", async || !t.task_arns(&state).await.contains(&tasks[0])).await;
    t.settle().await;
    worker.wipe_status().await;
    t.restart_operator().await;
    worker.ready().await;
    worker.annotate("restart", None).await;
    t.settle().await;
    assert_eq!(t.writes_since(&mark).action("UpdateService").len(), 1);
    assert!(t.writes_since(&mark).action("RegisterTaskDefinition").is_empty());

    worker.annotate("replicas", "3").await;
    has_tasks(3).await;
    worker.annotate("replicas", None).await;
    has_tasks(1).await;
    worker.patch("autoscaling: {minReplicas: 2, maxReplicas: 4, cpuPercent: 60}").await;
    has_tasks(2).await;
    worker.annotate("replicas", "6").await;
    has_tasks(6).await;
    worker.annotate("replicas", None).await;
    has_tasks(4).await;

    let mark = t.settle().await;
    let retention = json!({"logGroupName": state.resource("LogGroup").name, "retentionInDays": 1});
    t.call("logs", "PutRetentionPolicy", retention).await;
    worker.annotate("reconcile", "now").await;
    t.eventually("the repair", async || t.writes_since(&mark).actions() == ["PutRetentionPolicy"]).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn history_is_pruned_to_the_newest_the_last_good_and_the_foreign() {
    let t = Test::start().await;
    t.aws.set_image("example/worker:bad-*", Behaviour::Exit(1));
    let worker = t.worker("worker", "deployment: {revisionHistoryLimit: 3}").await;
    let first = worker.ready().await;
    let (family, _) = revision_name(first.task_definition_arn()).split_once(':').unwrap();
    let container = json!({"name": "other", "image": "example/other:1", "memory": 128});
    let foreign = json!({"family": family, "containerDefinitions": [container]});
    t.foreign_call("ecs", "RegisterTaskDefinition", foreign).await;

    for version in 2..=6 {
        worker.set_image(&format!("example/worker:{version}")).await;
        worker.ready().await;
    }
    for version in 7..=10 {
        worker.set_image(&format!("example/worker:bad-{version}")).await;
        worker.stalled("RolledBack").await;
    }

    // The foreign revision is number 2, so the last good image is in number 7.
    let kept = [10, 11, 2, 7, 9].map(|number| format!("{family}:{number}"));
    t.eventually("old task definitions to go", async || {
        let now = t.snapshot().await;
        let names = Vec::from_iter(now.of_kind("TaskDefinition").iter().map(|it| it.name.clone()));
        (names == kept).then_some(()).ok_or(names)
    })
    .await;
    let revisions = Api::<ControllerRevision>::namespaced(t.kube.clone(), "default");
    let revisions = revisions.list(&Default::default()).await.unwrap().items;
    assert!(revisions.len() <= 4, "{} revisions", revisions.len());
    let stored = json!(revisions).to_string();
    assert!(stored.contains("example/worker:6") && stored.contains("example/worker:bad-10"));
    t.finish().await;
}
