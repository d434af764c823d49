//! A failed update returns to the last good revision, and stays there.

use super::{last_failure, revision_name, rolled_out, second_deployment};
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn after_the_breaker_trips_everything_returns_and_holds_until_a_retry() {
    let t = Test::start().await;
    t.aws.set_image("example/web:2", Behaviour::Exit(3));
    let web = t.service("web", "replicas: 1").await;
    let good = web.ready().await;
    let good_definition = good.task_definition_arn();
    let configuration = &t.ecs_service(&good).await["deploymentConfiguration"];
    assert_eq!(configuration["deploymentCircuitBreaker"]["enable"], true);
    let mark = t.settle().await;
    let others = |it: &Resource| !matches!(it.kind.as_str(), "TaskDefinition" | "Service");
    let before = t.snapshot().await.filter(others).normalised();

    web.patch(
        "
        containers: [{name: web, image: 'example/web:2', ports: [{containerPort: 8080}]}]
        routes: [{paths: [/web, /more], healthCheck: {path: /healthz}}]
        logs: {retentionDays: 7}
        tags: {team: shop}
        network: {allowFrom: [{cidr: 10.0.0.0/16, ports: [8080]}]}",
    )
    .await;
    let failed = web.stalled("RolledBack").await;

    let updates = t.writes_since(&mark).action("UpdateService");
    let bad_definition = text(&updates[0].params["taskDefinition"]).to_owned();
    let message = failed.condition("Ready").message;
    for definition in [good_definition, &bad_definition] {
        assert!(message.contains(revision_name(definition)), "{message}");
    }
    assert_eq!(failed.task_definition_arn(), good_definition);
    assert_eq!(last_failure(&failed)["generation"], failed.generation());
    assert_eq!(last_failure(&failed)["exitCode"], 3);
    let event = web.event("RolledBack", "").await;
    assert_eq!(event.r#type, "Warning");
    rolled_out(&t, &good, good_definition).await;
    let mark = t.settle().await;
    assert_eq!(t.snapshot().await.filter(others).normalised(), before);
    assert!(web.history().iter().filter(|it| it.generation() > good.generation()).all(|it| it.is("Available")));

    // Neither a restart nor a lost status makes it try again, and scaling still works.
    t.kill_operators();
    web.wipe_status().await;
    t.restart_operator().await;
    web.stalled("RolledBack").await;
    web.patch("replicas: 2").await;
    web.wait_for("two tasks", |it| it["status"]["readyReplicas"] == 2).await;
    t.drift_checks(1).await;
    web.stalled("RolledBack").await;
    let writes = t.writes_since(&mark);
    assert_eq!(writes.actions(), ["UpdateService"]);
    assert!(writes.mentioning(&bad_definition).is_empty());

    t.aws.set_image("example/web:2", Behaviour::Healthy);
    web.annotate("reconcile", "1").await;
    let retried = web.ready().await;
    let definition = t.task_definition(&retried).await;
    assert_eq!(definition["containerDefinitions"][0]["image"], "example/web:2");
    assert_eq!(retried["status"]["lastHandledReconcile"], "1");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_deployment_that_ecs_undoes_before_it_is_recorded_is_not_sent_again() {
    let t = Test::start().await;
    t.aws.set_image("example/worker:2", Behaviour::Exit(3));
    let worker = t.worker("worker", "").await;
    let good = worker.ready().await;

    let update = t.aws.inject(Fault::on("ecs", "UpdateService").times(1).hold_after());
    worker.set_image("example/worker:2").await;
    t.within_timeout("the update", update.reached()).await;
    t.kill_operators();
    update.release();
    rolled_out(&t, &good, good.task_definition_arn()).await;
    t.restart_operator().await;

    let failed = worker.stalled("RolledBack").await;
    assert_eq!(last_failure(&failed)["exitCode"], 3);
    assert_eq!(t.aws.calls().action("UpdateService").len(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_deadline_catches_a_crash_loop_that_the_breaker_misses() {
    let t = Test::start().await;
    t.aws.set_image("example/worker:2", Behaviour::CrashLoop(7));
    let worker = t.worker("worker", "").await;
    let good = worker.ready().await;

    worker
        .patch(
            "
            containers: [{name: worker, image: 'example/worker:2'}]
            deployment: {progressDeadlineSeconds: 300}",
        )
        .await;
    let failed = worker.stalled("RolledBack").await;

    let warns = |it: &State| it.is("Reconciling") && last_failure(it)["exitCode"] == 7;
    assert!(worker.history().iter().any(warns));
    assert_eq!(last_failure(&failed)["exitCode"], 7);
    assert!(failed.mentions("deadline"));
    rolled_out(&t, &good, good.task_definition_arn()).await;

    // A new revision ends the hold.
    worker.patch("{containers: [{name: worker, image: 'example/worker:3'}], deployment: null}").await;
    let fixed = worker.ready().await;
    assert_ne!(fixed.task_definition_arn(), good.task_definition_arn());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_alarm_fails_a_rollout() {
    let t = Test::start().await;
    let worker = t.worker("worker", "deployment: {alarmNames: [errors, latency]}").await;
    let good = worker.ready().await;

    t.aws.pause_at(Stage::BakeTime);
    worker.set_image("example/worker:2").await;
    second_deployment(&t, &good).await;
    t.aws.set_alarm("errors", true);
    let failed = worker.stalled("RolledBack").await;

    assert_eq!(last_failure(&failed)["reason"], "AlarmFired");
    assert!(text(&last_failure(&failed)["message"]).contains("the alarm \"errors\" fired"));
    rolled_out(&t, &good, good.task_definition_arn()).await;

    t.aws.resume();
    worker.patch("deployment: null").await;
    let service = t.ecs_service(&worker.ready().await).await;
    assert_ne!(service["deploymentConfiguration"]["alarms"]["enable"], true);
    t.finish().await;
}
