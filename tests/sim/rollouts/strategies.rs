//! ECS's own BlueGreen, Canary and Linear strategies.

use super::{last_failure, rolled_out, weights};
use crate::harness::*;

/// Waits until the target group `old` has this weight out of 100.
async fn shifted(t: &Test, state: &State, old: &str, weight: u32) {
    t.eventually(format!("a weight of {weight}"), async || {
        let now = weights(t, state).await;
        let is_there = now[old] == weight && now.values().sum::<u32>() == 100;
        is_there.then_some(()).ok_or(now)
    })
    .await;
}

async fn live_group(t: &Test, state: &State) -> String {
    let mut live = weights(t, state).await;
    live.retain(|_, weight| *weight > 0);
    assert_eq!(live.len(), 1, "{live:?}");
    live.into_keys().next().unwrap()
}

async fn at_stage(service: &Object<'_>, stage: &str) -> State {
    service.wait_for(stage, |it| it["status"]["deploymentStage"] == stage).await
}

#[tokio::test(start_paused = true)]
async fn the_weights_of_a_canary_survive_drift_checks_and_a_host_edit() {
    let t = Test::start().await;
    t.unrestrict().await;
    let spec = "{routes: [{hosts: [a.example.com]}], deployment: {strategy: Canary}}";
    let web = t.service("web", spec).await;
    let first = web.ready().await;
    assert_eq!(first.resources_of("TargetGroup").len(), 2);
    assert!(first.is("DeploymentRoleReady"));
    let old = live_group(&t, &first).await;

    t.aws.pause_at(Stage::TrafficShift);
    web.set_image("example/web:2").await;
    shifted(&t, &first, &old, 90).await;
    assert!(at_stage(&web, "PRODUCTION_TRAFFIC_SHIFT").await.is("Reconciling"));
    let mark = t.mark();
    t.drift_checks(1).await;
    t.assert_no_aws_writes_since(&mark);

    web.patch("routes: [{hosts: [b.example.com]}]").await;
    t.settle().await;
    t.assert_no_aws_writes_since(&mark);
    shifted(&t, &first, &old, 90).await;

    t.aws.pause_at(Stage::BakeTime);
    at_stage(&web, "BAKE_TIME").await;
    shifted(&t, &first, &old, 0).await;
    t.aws.resume();
    let second = web.ready().await;
    assert!(second["status"]["deploymentStage"].is_null());
    assert_eq!(t.writes_since(&mark).mentioning("b.example.com").actions(), ["ModifyRule"]);

    web.patch("routes: [{hosts: [c.example.com]}]").await;
    web.ready().await;
    t.drift_checks(1).await;
    shifted(&t, &first, &old, 0).await;
    assert_eq!(t.writes_since(&mark).actions(), ["ModifyRule"; 2]);

    // ECS would have to shift traffic between target groups that are being replaced.
    let mark = t.mark();
    web.patch("routes: [{hosts: [c.example.com], protocol: HTTPS}]").await;
    assert!(web.stalled("InvalidSpec").await.mentions("Rolling"));
    web.patch("routes: [{hosts: [c.example.com], listenerPort: 8000}]").await;
    assert!(web.stalled("InvalidSpec").await.mentions("another listener"));
    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_switches_from_rolling_and_back_whichever_group_is_live() {
    // No drift check shows it where ECS has moved the traffic.
    let t = Test::setup().values("driftInterval: 1d").start().await;
    let web = t.service("web", "").await;
    let rolling = web.ready().await;
    let strategy = async || t.ecs_service(&rolling).await["deploymentConfiguration"]["strategy"].take();

    web.patch("deployment: {strategy: BlueGreen, bakeTimeMinutes: 1}").await;
    web.ready().await;
    assert_eq!(strategy().await, "BLUE_GREEN");
    if live_group(&t, &rolling).await == rolling.id("TargetGroup") {
        web.set_image("example/web:2").await;
        web.ready().await;
    }
    assert_ne!(live_group(&t, &rolling).await, rolling.id("TargetGroup"));

    web.patch("deployment: null").await;
    let back = web.ready().await;
    let mark = t.settle().await;
    web.reconcile().await;
    t.settle().await;
    t.assert_no_aws_writes_since(&mark);
    // A pass that overtakes the cache repeats the write, which is refused as a conflict.
    let mut writes = t.kube_writes_since(&mark);
    writes.retain(|write| write.code != 409);
    assert_eq!(writes.len(), 1, "more was written than lastHandledReconcile: {writes:?}");

    assert_eq!(strategy().await, "ROLLING");
    assert_eq!(live_group(&t, &back).await, back.id("TargetGroup"));
    let owned = t.owned_by("default/web").await;
    assert_eq!(owned.of_kind("TargetGroup").len(), 1);
    assert_eq!(owned.of_kind("Role").len(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_linear_shift_is_stopped_for_a_newer_revision_and_undone_by_an_alarm() {
    let t = Test::start().await;
    let spec = "deployment:
        {strategy: Linear, linear: {stepPercent: 25, waitMinutes: 1}, alarmNames: [errors]}";
    let web = t.service("web", spec).await;
    let good = web.ready().await;
    let old = live_group(&t, &good).await;

    t.aws.pause_at(Stage::TrafficShift);
    web.set_image("example/web:2").await;
    shifted(&t, &good, &old, 75).await;
    let mark = t.mark();
    web.set_image("example/web:3").await;
    t.eventually("the newer deployment", async || !t.writes_since(&mark).action("UpdateService").is_empty()).await;
    shifted(&t, &good, &old, 75).await;
    let deployments = t.writes_since(&mark).action("*Service*").succeeded();
    assert_eq!(deployments.actions(), ["StopServiceDeployment", "UpdateService"]);

    t.aws.set_alarm("errors", true);
    t.aws.pause_at(Stage::BakeTime);
    let failed = web.stalled("RolledBack").await;

    assert_eq!(last_failure(&failed)["reason"], "AlarmFired");
    rolled_out(&t, &good, good.task_definition_arn()).await;
    shifted(&t, &good, &old, 100).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_role_for_shifting_traffic_is_waited_for() {
    let t = Test::start().await;
    let old = t.service("old", "").await;
    old.ready().await;
    t.aws.configure(|aws| aws.role_delay = std::time::Duration::MAX);

    let blue_green = "deployment: {strategy: BlueGreen, bakeTimeMinutes: 1}";
    let containers = "containers: [{name: web, image: example/web:2, ports: [{name: http, containerPort: 8080}]}]";
    old.patch(format!("{{{blue_green}, {containers}}}")).await;
    let new = t.service("new", blue_green).await;
    for service in [&old, &new] {
        let is_explained = |state: &State| last_failure(state)["reason"] == "RoleNotAssumable";
        let state = service.wait_for("the role to be blamed", is_explained).await;
        assert!(text(&last_failure(&state)["message"]).contains("ECS Infrastructure Role"));
    }
    t.aws.configure(|aws| aws.role_delay = std::time::Duration::ZERO);

    for service in [&old, &new] {
        service.ready().await;
        assert!(!service.history().iter().any(|state| state.is("Stalled")));
    }
    assert!(t.aws.calls().action("Delete*").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_shift_whose_old_tasks_are_gone_is_not_stopped_for_a_newer_revision() {
    let t = Test::start().await;
    let web = t.service("web", "deployment: {strategy: BlueGreen, bakeTimeMinutes: 0}").await;
    web.ready().await;
    t.aws.pause_at(Stage::CleanUp);
    web.set_image("example/web:2").await;
    at_stage(&web, "CLEAN_UP").await;

    web.set_image("example/web:3").await;

    t.settle().await;
    t.aws.resume();
    t.serves(&web.ready().await, "example/web:3").await;
    assert!(t.aws.calls().action("StopServiceDeployment").is_empty());
    t.finish().await;
}
