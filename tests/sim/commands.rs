//! The commands of day two. None writes to a spec, which the harness checks of every version of every object.

use crate::harness::*;

const STEP: &str = "deployment: {preDeploy: [{name: migrate, args: [migrate]}]}";

/// Each revision's number, outcome and first image.
async fn history(t: &Test) -> Vec<String> {
    let rows: Value = t.cli("history web -o json").await.success().parse().unwrap();
    items(&rows)
        .iter()
        .map(|it| format!("{} {} {}", it["revision"], text(&it["outcome"]), text(&it["images"][0])))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_rollback_runs_no_step_and_holds_until_the_spec_changes_or_it_is_cancelled() {
    let t = Test::start().await;
    t.aws.set_image("example/web:3", Behaviour::ImageNotFound);
    let web = t.service("web", STEP).await;
    let first = web.ready().await;
    assert_shows(&t.cli("rollback web").await.failure(), &["no revision before 1"]);
    web.set_image("example/web:3").await;
    web.stalled("RolledBack").await;
    web.set_image("example/web:2").await;
    let second = web.ready().await;
    assert_shows(&t.cli("rollback web --to 2").await.failure(), &["revision 2 has never been rolled out"]);
    assert_shows(&t.cli("rollback web --to 9").await.failure(), &["no revision 9"]);
    let mark = t.settle().await;

    assert_shows(&t.cli("rollback web").await.success(), &["revision 1 (example/web:1)"]);
    assert_shows(&t.cli("status web --watch").await.success(), &["Ready (Pinned)", "Images: example/web:1"]);

    t.serves(&first, "example/web:1").await;
    assert_eq!(web.get().await.generation(), second.generation());
    assert_eq!(history(&t).await, ["1 Serving example/web:1", "2 Failed example/web:3", "3 Replaced example/web:2"]);
    assert_shows(&t.cli("history web").await.success(), &["REVISION", "rolled back to", "ImageNotFound"]);
    web.patch("replicas: 2").await;
    t.restart_operator().await;
    assert_eq!(web.ready().await["status"]["images"], json!(["example/web:1"]));
    t.assert_quiet().await;

    t.cli("rollback web --cancel").await.success();
    assert_shows(&t.cli("status web --watch").await.success(), &["Images: example/web:2"]);
    t.cli("rollback web --to 1").await.success();
    t.cli("status web --watch").await.success();
    assert!(t.writes_since(&mark).action("RunTask").is_empty());

    let edited = merged(
        STEP.into_value(),
        json!({"replicas": 2, "containers": [{"name": "web", "image": "example/web:4", "ports": [{"containerPort": 8080}]}]}),
    );
    let plan = t.run_plan("", &[Test::service_manifest("web", edited)]).await.success();
    assert_shows(&plan, &["example/web:4", "> run     PreDeploy"]);
    assert!(!plan.contains("It is held"), "{plan}");
    t.start_operator().await;
    web.set_image("example/web:4").await;
    let fourth = web.ready().await;
    assert_eq!(fourth["status"]["images"], json!(["example/web:4"]));
    assert!(fourth["metadata"]["annotations"]["ecs-operator.dev/rollback-to"].is_null());
    assert_eq!(t.writes_since(&mark).action("RunTask").len(), 1);
    let rows = history(&t).await;
    assert!(rows[0].starts_with("1 Replaced") && rows[3].ends_with(" Serving example/web:4"), "{rows:?}");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn restart_replaces_the_tasks_and_abort_ends_a_rolling_deployment() {
    let t = Test::start().await;
    let web = t.service("web", "").await;
    let good = web.ready().await;
    let before = t.task_arns(&good).await;
    assert_shows(&t.cli("abort web").await.failure(), &["no rollout in progress"]);
    assert_shows(&t.cli("promote web").await.failure(), &["does not wait for a promotion"]);

    t.cli("restart web").await.success();
    t.cli("status web --watch").await.success();
    assert!(!t.task_arns(&good).await.contains(&before[0]));

    t.aws.set_image("example/web:2", Behaviour::NeverFinishes);
    web.set_image("example/web:2").await;
    web.reason("RollingOut").await;
    t.cli("abort web").await.success();
    let aborted = web.stalled("RolledBack").await;
    assert_eq!(aborted["status"]["lastFailure"]["reason"], "Aborted");
    t.serves(&good, "example/web:1").await;

    // The old request does not end the next rollout.
    web.set_image("example/web:3").await;
    web.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn task_prints_the_output_and_exits_with_the_code() {
    let t = Test::start().await;
    t.aws.set_command("fail", Behaviour::Exit(7));
    t.worker("web", "").await.ready().await;

    assert_eq!(t.cli("task web -- rake fix").await.success(), "starting example/worker:1\nexiting with code 0\n");
    let failed = t.cli("task web -- fail").await;
    assert_eq!(failed.code, Some(7), "{failed}");
    assert_shows(&failed.stderr, &["Created the EcsJob web-task-", "BackoffLimitExceeded"]);
    assert_shows(&t.cli("task web").await.failure(), &["give what to run after --"]);

    // One that cannot start must not run later, when nobody expects it.
    assert_shows(&t.cli("task web -c db -- fix").await.failure(), &["did not run", "container"]);
    t.eventually("two jobs", async || t.jobs().await.len() == 2).await;
    t.cron_job("web", "").await;
    assert_shows(&t.cli("task web -- fix").await.failure(), &["service/web or cronjob/web"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn exec_says_what_is_missing_and_then_hands_a_session_to_the_plugin() {
    let t = Test::start().await;
    let web =
        t.worker("web", "containers: [{name: worker, image: example/worker:1, readonlyRootFilesystem: true}]").await;
    web.ready().await;
    assert_shows(&t.cli("exec web").await.failure(), &["spec.enableExecuteCommand: true", "readonlyRootFilesystem"]);

    t.aws.set_image("example/worker:2", Behaviour::NeverFinishes);
    web.patch("{enableExecuteCommand: true, containers: [{name: worker, image: example/worker:2}]}").await;
    web.reason("RollingOut").await;
    assert_shows(&t.cli("exec web").await.failure(), &["was started without enableExecuteCommand"]);

    t.aws.set_image("example/worker:2", Behaviour::Healthy);
    web.patch("replicas: 2").await;
    let ready = web.ready().await;
    let agent = t.aws.inject(Fault::on("ecs", "DescribeTasks").rewrite(|reply| {
        for task in reply["tasks"].as_array_mut().into_iter().flatten() {
            task["containers"][0]["managedAgents"][0]["lastStatus"] = "PENDING".into();
        }
    }));
    assert_shows(&t.cli("exec web").await.failure(), &["agent in the task", "is pending", "ssmmessages"]);
    agent.clear();

    let tasks = t.task_arns(&ready).await;
    for task in tasks.iter().map(|arn| text(arn).rsplit('/').next().unwrap()) {
        let handed = t.cli(&format!("exec web --task {task:.8} -- echo $HOME;")).await.success();
        let target = format!("ecs:{}_{task}_", ready.resource("Cluster").name);
        assert_shows(&handed, &["session-manager-plugin\n{", "TokenValue", "\nStartSession\n", &target]);
        assert_eq!(t.aws.calls().action("ExecuteCommand").last().unwrap().params["command"], "echo '$HOME;'");
    }

    let sick = tasks[0].clone();
    t.aws.inject(Fault::on("ecs", "DescribeTasks").rewrite(move |reply| {
        for task in reply["tasks"].as_array_mut().into_iter().flatten().filter(|task| task["taskArn"] == sick) {
            task["healthStatus"] = "UNHEALTHY".into();
        }
    }));
    t.cli("exec web").await.success();
    let request = t.aws.calls().action("ExecuteCommand").last().unwrap().params.clone();
    assert!(text(&tasks[1]).ends_with(text(&request["task"])) && request["command"] == "/bin/sh", "{request}");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn names_are_completed_for_the_kinds_that_a_command_takes() {
    let t = Test::setup().without_operator().start().await;
    t.namespace("shop", "{}").await;
    t.worker("shop/cart", "").await;
    t.worker("checkout", "").await;
    t.cron_job("shop/clean", "").await;
    t.job("shop/copy", "").await;

    for (typed, names) in [
        ("status -n shop c", "cart\ncronjob/clean\n"),
        ("logs -n shop -f j", "job/copy\n"),
        ("rollback -n shop c", "cart\n"),
        ("task c", "checkout\n"),
        ("logs -c c", ""),
        ("status checkout c", ""),
        ("validate c", ""),
    ] {
        assert_eq!(t.cli(&format!("__names {typed}")).await.success(), names, "{typed}");
    }
    t.abandon();
}

#[tokio::test(start_paused = true)]
async fn a_rollback_has_todays_secrets_and_a_second_one_goes_further_back() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.secret("db", "URL: old").await;
    let web = t.worker("web", "").await;
    for (version, sources) in [(1, "[]"), (2, "[{secretRef: {name: db}}]"), (3, "[]")] {
        web.patch(format!("containers: [{{name: worker, image: 'example/worker:{version}', envFrom: {sources}}}]"))
            .await;
        web.ready().await;
    }
    t.secret("db", "URL: rotated").await;

    assert_shows(&t.cli("rollback web").await.success(), &["example/worker:2"]);
    t.cli("status web --watch").await.success();

    let copy = json!({"SecretId": web.get().await.id("Secret")});
    assert_shows(text(&t.call("secretsmanager", "GetSecretValue", copy).await["SecretString"]), &["rotated"]);
    assert_shows(&t.cli("rollback web").await.success(), &["example/worker:1"]);
    t.finish().await;
}
