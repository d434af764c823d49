//! Status and events say why tasks fail.

use futures::future::join_all;

use super::last_failure;
use crate::harness::*;

/// Waits for this cause in status and in an event. Its message must have all of `words`.
async fn explained(service: &Object<'_>, reason: &str, words: &[&str]) -> Value {
    let state = service.wait_for(reason, |it| it.is("Stalled") && last_failure(it)["reason"] == reason).await;
    assert_shows(text(&last_failure(&state)["message"]), words);
    service.event(&state.condition("Ready").reason, words[0]).await;
    last_failure(&state).clone()
}

#[tokio::test(start_paused = true)]
async fn tasks_that_are_blocked_from_outside_are_explained_and_come_up_unaided() {
    let t = Test::start().await;
    let cases = [
        ("unpushed", Behaviour::ImageNotFound, "ImageNotFound", "example/unpushed:1"),
        ("cut-off", Behaviour::NoRouteToRegistry, "RegistryUnreachable", "NAT"),
        ("locked-out", Behaviour::SecretNotReadable, "SecretNotReadable", "secret"),
        ("crowded", Behaviour::NoCapacity, "NoCapacity", "apacity"),
    ];

    join_all(cases.map(async |(name, behaviour, reason, word)| {
        let image = format!("example/{name}:1");
        t.aws.set_image(&image, behaviour);
        let spec = json!({
            "containers": [{"name": "worker", "image": image}],
            "deployment": {"progressDeadlineSeconds": 240},
        });
        let worker = t.worker(name, spec).await;
        explained(&worker, reason, &[word]).await;

        t.drift_checks(1).await;
        t.aws.set_image(&image, Behaviour::Healthy);
        assert_eq!(worker.ready().await.generation(), 1);
    }))
    .await;

    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_log_group_that_is_deleted_under_a_rollout_is_not_blamed_on_the_revision() {
    let t = Test::start().await;
    let deployment = t.aws.inject(Fault::on("ecs", "CreateService").hold_before());
    let worker = t.worker("worker", "").await;
    t.within_timeout("the deployment", deployment.reached()).await;
    // A drift check would otherwise be free to repair it before the tasks have failed.
    let repair = t.aws.inject(Fault::on("logs", "CreateLogGroup").server_error());
    let group = t.snapshot().await.of_kind("LogGroup")[0].name.clone();
    t.call("logs", "DeleteLogGroup", json!({"logGroupName": group})).await;
    deployment.release();

    worker.wait_for("the failure", |it| it.is("Stalled") && last_failure(it)["reason"] == "LogsNotWritable").await;
    repair.clear();

    assert_eq!(worker.ready().await.generation(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_update_to_an_image_that_is_pushed_late_rolls_out_unaided() {
    let t = Test::start().await;
    t.aws.set_image("example/web:2", Behaviour::ImageNotFound);
    let web = t.service("web", "").await;
    let good = web.ready().await;

    web.set_image("example/web:2").await;
    explained(&web, "ImageNotFound", &["example/web:2"]).await;
    t.drift_checks(2).await;
    assert_eq!(web.get().await.task_definition_arn(), good.task_definition_arn());
    t.aws.set_image("example/web:2", Behaviour::Healthy);

    let definition = t.task_definition(&web.ready().await).await;
    assert_eq!(definition["containerDefinitions"][0]["image"], "example/web:2");
    assert!(web.history().iter().filter(|it| it.generation() > good.generation()).all(|it| it.is("Available")));
    assert_eq!(t.aws.calls().action("RegisterTaskDefinition").len(), 2);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn tasks_that_die_are_explained_with_a_pointer_to_their_logs_and_can_be_kept() {
    let t = Test::start().await;
    t.aws.configure(|settings| settings.guard_duty = true);
    t.aws.set_image("example/hungry:1", Behaviour::OutOfMemory);
    t.aws.set_image("example/broken:1", Behaviour::Exit(3));
    t.aws.set_image("example/web:1", Behaviour::responds_with(503));
    let keep = json!({"onFailure": "Keep"});
    let with_sidecar = |image: &str| {
        let containers = json!([
            {"name": "proxy", "image": "example/proxy:1"},
            {"name": "app", "image": image},
        ]);
        json!({"containers": containers, "deployment": keep})
    };
    let hungry = t.worker("hungry", with_sidecar("example/hungry:1")).await;
    let broken = t.worker("broken", with_sidecar("example/broken:1")).await;
    let web = t.service("web", json!({"deployment": keep})).await;

    let out_of_memory = explained(&hungry, "OutOfMemory", &["memory", "app"]).await;
    let exited = explained(&broken, "ContainerExited", &["app", "3"]).await;
    let unhealthy = explained(&web, "HealthCheckFailed", &["503"]).await;

    assert_eq!(out_of_memory["exitCode"], 137);
    assert_eq!(exited["exitCode"], 3);
    assert_eq!(exited["container"], "app");
    for failure in [out_of_memory, exited, unhealthy] {
        let params = json!({"logGroupName": failure["logGroup"]});
        let reply = t.call("logs", "DescribeLogStreams", params).await;
        let mut streams = items(&reply["logStreams"]).iter();
        assert!(streams.any(|it| it["logStreamName"] == failure["logStream"]), "{failure}");
    }
    for service in [&hungry, &broken, &web] {
        let state = service.stalled("RolloutFailed").await;
        assert!(!state.is("Available"));
        // What the emulated containers log.
        assert!(!state.mentions("exiting with code") && !state.mentions("starting example/"));
    }
    t.drift_checks(1).await;
    assert!(t.aws.calls().action("De*").writes().is_empty());
    t.finish().await;
}
