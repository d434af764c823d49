//! `deployment.after` holds a new revision until what it names is done.

use std::time::Duration;

use tokio::time::sleep;

use crate::harness::*;

const STEP: &str = "deployment: {preDeploy: [{name: migrate, args: [migrate]}]}";
const AFTER_WEB: &str = "deployment: {after: [{service: web}]}";

async fn assert_held_until_ready(t: &Test, dependency: &Object<'_>, image: &str) {
    t.eventually("the dependency to be Ready", async || {
        let writes = t.aws.calls().writes().mentioning(image);
        let is_ready = dependency.get().await.is_ready();
        assert!(is_ready || writes.is_empty(), "{writes}");
        is_ready
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_arrives_first_waits_for_the_migration_and_the_rollout() {
    let t = Test::start().await;
    let worker = t.worker("worker", AFTER_WEB).await;
    sleep(Duration::from_secs(20)).await;
    let web = t.service("web", STEP).await;
    assert_held_until_ready(&t, &web, "example/worker:1").await;
    worker.ready().await;
    t.settle().await;

    worker.set_image("example/worker:2").await;
    sleep(Duration::from_secs(20)).await;
    web.set_image("example/web:2").await;

    assert!(worker.reason("WaitingForDependency").await.mentions("EcsService web"));
    assert_held_until_ready(&t, &web, "example/worker:2").await;
    t.serves(&worker.ready().await, "example/worker:2").await;

    // A release of the worker alone goes out too.
    worker.set_image("example/worker:3").await;
    worker.ready().await;
    assert!(!worker.history().iter().any(|it| it.is("Stalled")));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_dependency_stalls_with_its_name_while_scaling_and_repair_go_on() {
    let t = Test::start().await;
    t.aws.set_image("example/web:2", Behaviour::Exit(1));
    let (web, worker) = (t.service("web", STEP).await, t.worker("worker", AFTER_WEB).await);
    let good = worker.ready().await;

    web.set_image("example/web:2").await;
    worker.set_image("example/worker:2").await;

    assert!(worker.stalled("DependencyFailed").await.mentions("EcsService web, which is stalled (RolledBack)"));
    worker.patch("replicas: 3").await;
    t.eventually("three tasks", async || t.task_arns(&good).await.len() == 3).await;
    let (mark, role) = (t.mark(), good.resource("ExecutionRole").name);
    t.delete_role_policies(&role).await;
    t.eventually("the repair", async || !t.writes_since(&mark).action("PutRolePolicy").is_empty()).await;
    t.serves(&good, "example/worker:1").await;

    web.set_image("example/web:3").await;
    t.serves(&worker.ready().await, "example/worker:2").await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_holds_a_service_until_it_is_complete() {
    let t = Test::start().await;
    t.aws.set_image("example/job:1", Behaviour::Exit(1));
    let web = t.worker("web", "deployment: {after: [{job: migrate}]}").await;
    assert!(web.stalled("DependencyFailed").await.mentions("EcsJob migrate does not exist"));
    let job = t.job("migrate", "").await;
    web.wait_for("the failure", |it| it.mentions("EcsJob migrate, which has failed")).await;
    assert!(t.aws.calls().action("CreateService").is_empty());

    job.delete().await;
    t.job("migrate", "{ttlSecondsAfterFinished: 0, containers: [{name: job, image: example/job:2}]}").await;

    web.ready().await;
    assert!(job.get().await.is("Complete"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_cycle_is_stalled_with_its_names() {
    let t = Test::start().await;
    let manifests = [
        Test::worker_manifest("worker", AFTER_WEB),
        Test::worker_manifest("web", "deployment: {after: [{service: worker}]}"),
    ];
    let files = format!("{}\n---\n{}", manifests[0], manifests[1]);
    assert_shows(&offline_cli("validate -", &files).await.stdout, &["deployment.after", "web", "worker", "error"]);
    let (worker, web) = (t.apply(manifests[0].clone()).await, t.apply(manifests[1].clone()).await);

    for service in [&worker, &web] {
        let stalled = service.stalled("DependencyFailed").await;
        assert!(stalled.mentions("web") && stalled.mentions("worker"), "{stalled:?}");
    }
    web.patch("deployment: null").await;
    worker.ready().await;
    t.finish().await;
}
