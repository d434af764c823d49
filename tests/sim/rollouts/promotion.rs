//! `promotion: Manual` and a route's preview.

use std::time::Duration;

use itertools::Itertools;
use sandbox::aws::audit::Request;
use tokio::time::sleep;

use super::last_failure;
use crate::harness::*;
use crate::invariants::INTERNET;

/// The images that answer a host.
fn images_at(t: &Test, state: &State, host: &str) -> Vec<String> {
    let request = Request::get(INTERNET, host, 80, "/");
    let delivery = t.aws.view(|aws| aws.send_to(text(&state["status"]["loadBalancers"][0]["dnsName"]), &request));
    assert_eq!(delivery.gap, None, "{host}");
    delivery.recipients.iter().map(|it| it.image().to_owned()).sorted().dedup().collect()
}

async fn waits_at(service: &Object<'_>, percent: f64) -> State {
    let waits = |it: &State| it.condition("Ready").reason == "AwaitingPromotion";
    service.wait_for("a pause", |it| it.is_current() && waits(it) && it["status"]["shift"]["percent"] == percent).await
}

#[tokio::test(start_paused = true)]
async fn a_preview_reaches_the_new_tasks_while_the_shift_waits_past_the_deadline() {
    let t = Test::start().await;
    let spec = "
        routes: [{hosts: [shop.example.com], preview: {hosts: [next.example.com]}}]
        deployment: {strategy: BlueGreen, promotion: Manual, bakeTimeMinutes: 10, progressDeadlineSeconds: 600}";
    let web = t.service("web", spec).await;
    let first = web.ready().await;
    assert_eq!(images_at(&t, &first, "next.example.com"), ["example/web:1"]);

    web.set_image("example/web:2").await;
    assert!(waits_at(&web, 0.0).await.mentions("ecs-operator promote web -n default"));
    let mark = t.settle().await;
    t.restart_operator().await;
    sleep(Duration::from_secs(3600)).await;

    t.assert_no_aws_writes_since(&mark);
    assert!(waits_at(&web, 0.0).await.is("Available"));
    assert_eq!(images_at(&t, &first, "next.example.com"), ["example/web:2"]);
    assert_eq!(images_at(&t, &first, "shop.example.com"), ["example/web:1"]);
    assert_shows(
        &t.cli("status web").await.success(),
        &["have 0% of the traffic", "unless it is promoted", "New images: example/web:2", "Preview: next.example.com"],
    );

    t.cli("promote web").await.success();
    web.wait_for("the bake time", |it| it["status"]["deploymentStage"] == "BAKE_TIME").await;
    assert_shows(
        &t.cli("status web").await.success(),
        &["100% of the traffic, at the stage BAKE_TIME, about 10m left"],
    );
    web.ready().await;
    assert_eq!(images_at(&t, &first, "shop.example.com"), ["example/web:2"]);

    // The old approval does not count, and an abort takes the preview back too.
    web.set_image("example/web:3").await;
    waits_at(&web, 0.0).await;
    t.cli("abort web").await.success();
    assert_eq!(last_failure(&web.stalled("RolledBack").await)["reason"], "Aborted");
    t.settle().await;
    for host in ["next.example.com", "shop.example.com"] {
        assert_eq!(images_at(&t, &first, host), ["example/web:2"]);
    }

    // Neither a rollback nor a restart waits for anyone.
    for command in ["rollback web --to 1", "restart web"] {
        t.cli(command).await.success();
        t.cli("status web --watch").await.success();
    }
    assert_eq!(images_at(&t, &first, "shop.example.com"), ["example/web:1"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn each_step_of_a_canary_or_a_linear_shift_needs_an_approval_of_its_own() {
    for (strategy, steps) in [
        ("strategy: Canary, canary: {percent: 10, waitMinutes: 1}", &[10.0][..]),
        ("strategy: Linear, linear: {stepPercent: 40, waitMinutes: 1}", &[40.0, 80.0]),
    ] {
        let t = Test::start().await;
        let web = t.service("web", format!("deployment: {{{strategy}, promotion: Manual, bakeTimeMinutes: 1}}")).await;
        web.ready().await;

        web.set_image("example/web:2").await;

        for (step, percent) in steps.iter().enumerate() {
            waits_at(&web, *percent).await;
            sleep(Duration::from_secs(900)).await;
            assert_eq!(web.get().await["status"]["shift"]["percent"], *percent);
            web.annotate("promote", step.to_string().as_str()).await;
        }
        t.serves(&web.ready().await, "example/web:2").await;

        // Once the field is gone, so is the hook.
        web.patch("deployment: {promotion: null}").await;
        web.set_image("example/web:3").await;
        let ready = web.ready().await;
        assert_eq!(items(&t.ecs_service(&ready).await["deploymentConfiguration"]["lifecycleHooks"]).len(), 0);
        t.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_revision_replaces_one_that_waits_and_scaling_goes_on() {
    let t = Test::start().await;
    let web = t.service("web", "deployment: {strategy: BlueGreen, promotion: Manual, bakeTimeMinutes: 0}").await;
    let first = web.ready().await;
    web.set_image("example/web:2").await;
    let old_pause = waits_at(&web, 0.0).await["status"]["shift"]["pause"].clone();
    web.patch("replicas: 3").await;
    t.eventually("three tasks", async || t.ecs_service(&first).await["desiredCount"] == 3).await;

    web.set_image("example/web:3").await;
    web.wait_for("another pause", |it| it["status"]["shift"]["pause"].as_str().is_some_and(|it| old_pause != it)).await;
    web.annotate("promote", old_pause.as_str()).await;

    t.settle().await;
    assert_eq!(web.get().await.condition("Ready").reason, "AwaitingPromotion");
    t.cli("promote web").await.success();
    t.serves(&web.ready().await, "example/web:3").await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_is_refused_does_not_promote_the_revision_that_waits() {
    let t = Test::start().await;
    t.unrestrict().await;
    let role = "taskRole: {statements: [{actions: ['s3:GetObject'], resources: ['*']}]}";
    let web = t.service("web", format!("{role}\ndeployment: {{strategy: BlueGreen, promotion: Manual}}")).await;
    web.ready().await;
    web.patch("{taskRole: null, containers: [{name: web, image: example/web:2, ports: [{containerPort: 8080}]}]}")
        .await;
    waits_at(&web, 0.0).await;
    t.environment_named("default").patch("policy: null").await;
    let mark = t.settle().await;

    t.cli("rollback web").await.success();

    web.stalled("PolicyDenied").await;
    t.settle().await;
    assert!(t.writes_since(&mark).action("ContinueServiceDeployment").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_during_a_pause_follows_the_release() {
    let t = Test::start().await;
    let web = t.service("web", "deployment: {strategy: BlueGreen, promotion: Manual, bakeTimeMinutes: 0}").await;
    web.ready().await;
    web.set_image("example/web:2").await;
    waits_at(&web, 0.0).await;
    let mark = t.settle().await;

    assert_shows(&t.cli("restart web").await.success(), &["once its rollout has ended"]);

    t.settle().await;
    t.assert_no_aws_writes_since(&mark);
    t.cli("promote web").await.success();
    assert_shows(&t.cli("status web --watch").await.success(), &["Images: example/web:2"]);
    assert_eq!(t.writes_since(&mark).mentioning("forceNewDeployment").len(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_someone_has_deleted_comes_back_without_a_promotion() {
    let t = Test::start().await;
    t.aws.configure(|settings| settings.watch_traffic = false);
    let web = t.service("web", "deployment: {strategy: BlueGreen, promotion: Manual, bakeTimeMinutes: 0}").await;
    t.delete_service_by_hand(&web.ready().await).await;

    web.set_image("example/web:2").await;

    t.serves(&web.ready().await, "example/web:2").await;
    t.finish().await;
}
