//! `status` shows a service as a tree and follows its rollouts.

use crate::backend::Process;
use crate::harness::*;

async fn watch(t: &Test, first_line: &str) -> Process {
    let process = t.spawn_cli("status web --watch");
    let has_begun = async || if process.output().contains(first_line) { Ok(()) } else { Err(process.output()) };
    t.eventually(first_line, has_begun).await;
    process
}

async fn outcome(t: &Test, process: Process) -> (Option<i32>, String) {
    t.eventually("the watch to end", async || process.exit_code()).await;
    println!("{}", process.output());
    (process.exit_code(), process.output())
}

#[tokio::test(start_paused = true)]
async fn it_draws_resources_tasks_and_targets() {
    let t = Test::start().await;
    let shop = t.full_stack().await.service;
    let state = shop.wait_for("two tasks", |it| it.is_ready() && it["status"]["readyReplicas"] == 2).await;

    let healthy = async || {
        let tree = t.cli("status shop").await.success();
        Some(tree.clone()).filter(|tree| tree.contains("2 of 2 targets healthy")).ok_or(tree)
    };
    let tree = t.eventually("healthy targets", healthy).await;

    println!("{tree}");
    assert_shows(
        &tree,
        &["EcsService default/shop: Ready\n", "https://shop.example.com/api", "✓ 2 of 2 tasks running"],
    );
    for resource in state.resources() {
        assert_shows(&tree, &[&resource.name]);
    }
    for arn in t.task_arns(&state).await {
        assert_shows(&tree, &[&format!("─ Task {}  ✓ running", text(&arn).rsplit('/').next().unwrap())]);
    }
    let report: Value = t.cli("status shop -o json").await.success().parse().unwrap();
    let deployment = &report["resources"][0]["children"][0]["children"][0];
    assert_eq!((&report["state"], &deployment["kind"]), (&json!("Ready"), &json!("Deployment")));
    assert_eq!(items(&deployment["children"]).len(), 2);

    // The operator does not list the tasks of a settled service, so this stops only the command.
    t.aws.deny("ecs:ListTasks");
    let partial = t.cli("status shop").await.success();
    t.aws.allow("ecs:ListTasks");
    assert_shows(&partial, &["2 of 2 tasks running", "tasks and targets are left out", "ecs:ListTasks"]);

    assert_shows(&t.cli("status shop -n kube-system").await.failure(), &["kube-system has no EcsService shop"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn watching_ends_with_the_outcome_of_the_latest_change() {
    let t = Test::setup().without_operator().start().await;
    let web = t.service("web", "").await;
    let waiting = "The operator has yet to report";
    assert_shows(&t.cli("status web --watch --timeout 1s").await.failure(), &["did not end within the time-out"]);

    let first = watch(&t, waiting).await;
    t.start_operator().await;
    let (code, output) = outcome(&t, first).await;
    assert_eq!(code, Some(0));
    assert_shows(&output, &["EcsService default/web: Ready"]);

    // Status stays Ready until the operator has seen the annotation, which must not end the watch.
    t.kill_operators();
    web.annotate("restart", "now").await;
    t.aws.pause_at(Stage::ScaleUp);
    let restart = watch(&t, "Reconciling").await;
    t.start_operator().await;
    t.eventually("progress", async || restart.output().contains("in progress") && restart.output().contains(" Task "))
        .await;
    t.aws.resume();
    assert_eq!(outcome(&t, restart).await.0, Some(0));

    t.aws.set_image("example/web:2", Behaviour::Exit(3));
    web.set_image("example/web:2").await;
    let (code, output) = outcome(&t, watch(&t, "").await).await;
    assert_eq!(code, Some(1));
    assert_shows(&output, &["EcsService default/web: Stalled (Roll"]);
    let stream = t.cli("status web --watch -o json").await;
    assert_eq!(stream.code, Some(1));
    let last: Value = stream.stdout.lines().last().unwrap().parse().unwrap();
    assert_eq!(last["state"], "Stalled");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn watching_outlasts_a_restart_of_the_api_server() {
    let t = Test::setup().without_operator().start().await;
    t.worker("web", "").await;
    let watcher = watch(&t, "The operator has yet to report").await;

    t.stop_api_server();
    t.eventually("a warning", async || watcher.output().contains("trying again")).await;
    t.start_api_server();
    t.start_operator().await;

    let (code, output) = outcome(&t, watcher).await;
    assert_eq!((code, output.matches("trying again").count()), (Some(0), 1));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn watching_after_a_config_map_edit_waits_for_that_rollout() {
    let t = Test::start().await;
    t.config_map("settings", "LEVEL: info").await;
    let spec = "containers: [{name: worker, image: example/worker:1, envFrom: [{configMapRef: {name: settings}}]}]";
    let web = t.worker("web", spec).await;
    let first = web.ready().await;
    t.kill_operators();

    t.config_map("settings", "LEVEL: debug").await;

    assert_shows(&t.cli("status web --watch --timeout 5m").await.failure(), &["did not end"]);
    t.spawn_operator();
    t.cli("status web --watch").await.success();
    assert_ne!(web.get().await.task_definition_arn(), first.task_definition_arn());
    t.finish().await;
}
