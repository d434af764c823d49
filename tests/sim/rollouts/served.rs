//! What has served is read from AWS, since the operator may have missed it.

use crate::harness::*;

/// Kills the operator at the next call of `action`, which succeeds though it never hears so.
async fn die_at<T>(t: &Test, action: &str, cause: impl Future<Output = T>) -> T {
    let held = t.aws.inject(Fault::on("ecs", action).times(1).hold_after());
    let value = cause.await;
    t.within_timeout(action, held.reached()).await;
    t.kill_operators();
    held.release();
    value
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_completed_unseen_is_what_a_failure_returns_to() {
    let t = Test::start().await;
    t.aws.set_image("example/crash:*", Behaviour::Exit(1));
    let web = die_at(&t, "CreateService", t.service("web", "")).await;
    t.eventually("the first deployment to complete", async || {
        let snapshot = t.snapshot().await;
        let arn = &snapshot.of_kind("Service")[0].id;
        let params = json!({"cluster": arn.split('/').nth(1), "services": [arn]});
        t.call("ecs", "DescribeServices", params).await["services"][0]["deployments"][0]["rolloutState"] == "COMPLETED"
    })
    .await;

    web.set_image("example/crash:1").await;
    t.start_operator().await;

    let state = web.stalled("RolledBack").await;
    t.serves(&state, "example/web:1").await;
    assert!(t.aws.calls().action("DeleteService").is_empty());

    die_at(&t, "UpdateService", web.set_image("example/web:2")).await;
    t.serves(&state, "example/web:2").await;
    web.set_image("example/crash:2").await;
    t.start_operator().await;

    let state = web.stalled("RolledBack").await;
    t.serves(&state, "example/web:2").await;
    assert_eq!(state["status"]["images"], json!(["example/web:2"]));

    // Another try is the same revision.
    let failure = "The rollout of revision 4 ";
    assert!(state.mentions(failure), "{:?}", state.conditions());
    let mark = t.settle().await;
    web.annotate("reconcile", "1").await;
    t.eventually("another try", async || !t.writes_since(&mark).action("UpdateService").is_empty()).await;
    t.settle().await;
    assert!(web.stalled("RolledBack").await.mentions(failure));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_first_deployment_that_serves_is_not_undone_by_a_late_refusal() {
    let t = Test::start().await;
    // Its task serves, but its deployment does not complete.
    t.aws.pause_at(Stage::CleanUp);
    let scaling = || Fault::on("application-autoscaling", "RegisterScalableTarget");
    let held = t.aws.inject(scaling().times(1).hold_before());
    let web = t.service("web", "autoscaling: {minReplicas: 1, maxReplicas: 2, cpuPercent: 60}").await;
    t.within_timeout("RegisterScalableTarget", held.reached()).await;
    t.kill_operators();
    held.discard();
    t.eventually("a healthy target", async || {
        let group = json!({"TargetGroupArn": t.snapshot().await.of_kind("TargetGroup")[0].id});
        let reply = t.call("elbv2", "DescribeTargetHealth", group).await;
        items(&reply["TargetHealthDescriptions"]).iter().any(|it| it["TargetHealth"]["State"] == "healthy")
    })
    .await;

    t.aws.inject(scaling().error("ValidationException", "This is not allowed."));
    t.start_operator().await;

    web.wait_for("the refusal", |it| it.mentions("This is not allowed") && it.mentions("are kept")).await;
    t.drift_checks(1).await;
    assert!(t.aws.calls().action("Delete*").is_empty());
    t.aws.resume();
    web.wait_for("Available", |it| it.is("Available")).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn draining_for_longer_than_the_deadline_is_progress() {
    let t = Test::start().await;
    let spec = "
        routes: [{deregistrationDelaySeconds: 1200}]
        deployment: {progressDeadlineSeconds: 600}";
    let web = t.service("web", spec).await;
    web.ready().await;

    web.set_image("example/web:2").await;

    let state = web.wait_for("its outcome", |it| it.is_current() && (it.is("Ready") || it.is("Stalled"))).await;
    assert!(state.is_ready(), "{:?}", state.conditions());
    assert_eq!(state["status"]["images"], json!(["example/web:2"]));
    t.finish().await;
}
