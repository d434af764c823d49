//! `status` shows a service as a tree and follows its rollouts, also as a plugin of kubectl.

use sandbox::{Process, Scratch};

use crate::harness::*;

async fn watch(t: &Test, scratch: &Scratch, first_line: &str) -> Process {
    let log = scratch.join(fastrand::u64(..).to_string());
    let process = Process::spawn(t.cli_command().args(["status", "web", "--watch"]), &log).unwrap();
    t.eventually(first_line, async || Some(process.log()).filter(|log| log.contains(first_line)).ok_or(process.log()))
        .await;
    process
}

async fn outcome(t: &Test, mut process: Process) -> (Option<i32>, String) {
    let status = t.eventually("the watch to end", async || process.exit_status()).await;
    println!("{}", process.log());
    (status.code(), process.log())
}

#[tokio::test]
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

#[tokio::test]
async fn watching_ends_with_the_outcome_of_the_latest_change() {
    let (t, scratch) = (Test::setup().without_operator().start().await, Scratch::new().unwrap());
    let web = t.service("web", "").await;
    let waiting = "The operator has yet to report";
    assert_shows(&t.cli("status web --watch --timeout 1s").await.failure(), &["did not end within the time-out"]);

    let first = watch(&t, &scratch, waiting).await;
    t.start_operator().await;
    let (code, output) = outcome(&t, first).await;
    assert_eq!(code, Some(0));
    assert_shows(&output, &["EcsService default/web: Ready"]);

    // Status stays Ready until the operator has seen the annotation, which must not end the watch.
    t.kill_operators();
    web.annotate("restart", "now").await;
    t.aws.pause_at(Stage::ScaleUp);
    let restart = watch(&t, &scratch, "Reconciling").await;
    t.start_operator().await;
    t.eventually("progress", async || restart.log().contains("in progress") && restart.log().contains(" Task ")).await;
    t.aws.resume();
    assert_eq!(outcome(&t, restart).await.0, Some(0));

    t.aws.set_image("example/web:2", Behaviour::Exit(3));
    web.set_image("example/web:2").await;
    let (code, output) = outcome(&t, watch(&t, &scratch, "").await).await;
    assert_eq!(code, Some(1));
    assert_shows(&output, &["EcsService default/web: Stalled (Roll"]);
    let stream = t.cli("status web --watch -o json").await;
    assert_eq!(stream.code, Some(1));
    let last: Value = stream.stdout.lines().last().unwrap().parse().unwrap();
    assert_eq!(last["state"], "Stalled");
    t.finish().await;
}

#[tokio::test]
async fn watching_outlasts_a_restart_of_the_api_server() {
    let (t, scratch) = (Test::setup().own_cluster().without_operator().start().await, Scratch::new().unwrap());
    t.worker("web", "").await;
    let watcher = watch(&t, &scratch, "The operator has yet to report").await;

    t.stop_api_server();
    t.eventually("a warning", async || watcher.log().contains("trying again")).await;
    t.start_api_server().await;
    t.start_operator().await;

    let (code, output) = outcome(&t, watcher).await;
    assert_eq!((code, output.matches("trying again").count()), (Some(0), 1));
    t.finish().await;
}

#[tokio::test]
async fn kubectl_runs_it_as_a_plugin() {
    let (t, bin) = (Test::setup().without_operator().start().await, Scratch::new().unwrap());
    t.service("web", "").await;
    for name in ["kubectl-ecs", "kubectl_complete-ecs"] {
        std::os::unix::fs::symlink(t.cli_command().get_program(), bin.join(name)).unwrap();
    }
    let kubectl = async |arguments: &[&str]| {
        let mut command = t.command("kubectl").await;
        command.args(arguments).env("PATH", &*bin).envs(t.aws.env());
        sandbox::run(command, "").await.unwrap()
    };

    assert_shows(&kubectl(&["ecs", "status", "web", "-n", "default"]).await.success(), &["EcsService default/web"]);
    let help = kubectl(&["ecs", "plan", "--help"]).await.success();
    assert_shows(&help, &["Usage: kubectl ecs plan", "  kubectl ecs plan web.yaml"]);
    let misuse = kubectl(&["ecs", "status"]).await;
    assert!(misuse.code == Some(2) && misuse.stderr.contains("Usage: kubectl ecs status"), "{misuse}");

    for (typed, offered) in
        [(&["st"][..], "status\t"), (&["logs", "--fo"], "--follow\t"), (&["plan", "-o", "j"], "json\n")]
    {
        let answer = kubectl(&[&["__complete", "ecs"], typed].concat()).await.success();
        assert!(answer.contains(offered), "{answer}");
    }
    t.finish().await;
}
