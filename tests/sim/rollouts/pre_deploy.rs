//! Tasks that run before a rollout, and gate it.

use super::last_failure;
use crate::harness::*;

const STEPS: &str = "
    deployment:
      preDeploy:
        - {name: migrate, args: [migrate], env: [{name: LOCK, value: held}]}
        - {name: seed, args: [seed]}";

#[tokio::test(start_paused = true)]
async fn steps_run_in_order_once_for_each_task_definition_even_across_a_crash() {
    let t = Test::start().await;
    let worker = t.worker("worker", STEPS).await;
    let first = worker.ready().await;
    let mark = t.settle().await;

    let started = t.aws.inject(Fault::on("ecs", "RunTask").nth(1).hold_after());
    worker.set_image("example/worker:2").await;
    t.within_timeout("the first step", started.reached()).await;
    t.kill_operators();
    started.discard();
    worker.wipe_status().await;
    t.restart_operator().await;
    let second = worker.ready().await;

    let writes = t.writes_since(&mark);
    let mut actions = writes.actions();
    actions.retain(|action| action != "TagResource");
    assert_eq!(actions, ["RegisterTaskDefinition", "RunTask", "RunTask", "UpdateService"]);
    for (run, command) in writes.action("RunTask").iter().zip(["migrate", "seed"]) {
        let container = &run.params["overrides"]["containerOverrides"][0];
        assert_eq!(run.params["taskDefinition"], second.task_definition_arn());
        assert_eq!(container["command"], json!([command]));
        assert_eq!(run.mentions("LOCK"), command == "migrate");
    }

    let (mark, tasks) = (t.mark(), t.task_arns(&first).await);
    worker.annotate("restart", "1").await;
    worker.patch("{replicas: 2, tags: {team: shop}}").await;
    t.eventually("new tasks", async || !t.task_arns(&first).await.contains(&tasks[0])).await;
    worker.ready().await;
    assert!(t.writes_since(&mark).action("RunTask").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_step_that_fails_or_hangs_leaves_the_service_untouched() {
    let t = Test::start().await;
    t.aws.configure(|settings| settings.guard_duty = true);
    t.aws.set_image("example/worker:2", Behaviour::Exit(4));
    t.aws.set_image("example/worker:3", Behaviour::NeverFinishes);
    let worker = t.worker("worker", STEPS).await;
    let good = worker.ready().await;
    let mark = t.settle().await;

    worker.set_image("example/worker:2").await;
    let failed = worker.stalled("RolledBack").await;

    let failure = last_failure(&failed);
    assert_eq!(failure["reason"], "PreDeployFailed");
    assert_eq!(failure["exitCode"], 4);
    assert!(text(&failure["message"]).contains("migrate"), "{failure}");
    assert!(failure["logStream"].is_string() && failed.is("Available"));
    t.restart_operator().await;
    t.drift_checks(1).await;
    assert_eq!(t.writes_since(&mark).action("RunTask").len(), 1);

    worker
        .patch(
            "
            containers: [{name: worker, image: 'example/worker:3'}]
            deployment: {preDeploy: [{name: migrate, timeoutSeconds: 120}]}",
        )
        .await;
    let timed_out = worker.stalled("RolledBack").await;
    assert_eq!(last_failure(&timed_out)["reason"], "PreDeployFailed");
    assert_eq!(t.writes_since(&mark).action("StopTask").len(), 1);
    assert!(t.writes_since(&mark).action("UpdateService").is_empty());
    assert_eq!(timed_out.task_definition_arn(), good.task_definition_arn());

    // A retry runs the step that failed again.
    t.aws.set_image("example/worker:2", Behaviour::Exit(4));
    let worker = t.worker("worker", STEPS).await;
    worker.set_image("example/worker:2").await;
    worker.stalled("RolledBack").await;
    t.aws.set_image("example/worker:2", Behaviour::Healthy);
    worker.annotate("reconcile", "1").await;
    let definition = t.task_definition(&worker.ready().await).await;
    assert_eq!(definition["containerDefinitions"][0]["image"], "example/worker:2");
    t.finish().await;
}

/// The groups of the steps that have yet to stop.
async fn running_steps(t: &Test) -> Vec<String> {
    t.snapshot().await.of_kind("Task").iter().map(|task| task.name.clone()).collect()
}

async fn until_running(service: &Object<'_>, step: &str) {
    let message = format!("{step} is running as the task");
    service.wait_for(&message, |state| state.is_current() && state.mentions(&message)).await;
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_superseded_keeps_its_own_time_out_and_is_awaited() {
    let t = Test::start().await;
    t.aws.set_image("example/worker:2", Behaviour::NeverFinishes);
    let worker = t.worker("worker", "").await;
    worker.ready().await;
    let release = |image: &str, steps: &str| {
        format!("{{containers: [{{name: worker, image: '{image}'}}], deployment: {{preDeploy: [{steps}]}}}}")
    };
    let migrate = "{name: migrate, timeoutSeconds: 3600}";
    worker.patch(release("example/worker:2", migrate)).await;
    until_running(&worker, "migrate").await;
    let (mark, migration) = (t.mark(), running_steps(&t).await);

    // The new revision's first step would have timed out by now.
    worker.patch(release("example/worker:3", &format!("{{name: check, timeoutSeconds: 240}}, {migrate}"))).await;
    worker.wait_for("the wait", |state| state.mentions("an earlier revision's step")).await;
    t.restart_operator().await;
    t.drift_checks(2).await;
    assert_eq!(running_steps(&t).await, migration);
    assert!(t.writes_since(&mark).action("*Task").is_empty());

    t.aws.set_image("example/worker:2", Behaviour::Healthy);
    worker.ready().await;
    assert_eq!(t.writes_since(&mark).action("RunTask").len(), 2);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_task_has_expired_stalls_until_someone_asks_for_it_again() {
    let t = Test::start().await;
    t.aws.set_image("example/worker:2", Behaviour::NeverFinishes);
    let worker = t.worker("worker", "deployment: {preDeploy: [{name: migrate}]}").await;
    let good = worker.ready().await;
    worker.set_image("example/worker:2").await;
    until_running(&worker, "migrate").await;

    t.kill_operators();
    t.aws.set_image("example/worker:2", Behaviour::Healthy);
    t.eventually("the step to end", async || running_steps(&t).await.is_empty()).await;
    t.aws.forget_stopped_tasks();
    worker.annotate("reconcile", "before the stall").await;
    let mark = t.mark();
    t.start_operator().await;

    let stalled = worker.stalled("OutcomeUnknown").await;
    assert!(stalled.mentions("migrate") && stalled.is("Available"));
    assert_eq!(stalled.task_definition_arn(), good.task_definition_arn());
    t.restart_operator().await;
    t.drift_checks(1).await;
    assert_eq!(t.writes_since(&mark).actions(), ["TagResource"]);

    worker.annotate("reconcile", "run it again").await;
    assert_ne!(worker.ready().await.task_definition_arn(), good.task_definition_arn());
    assert_eq!(t.writes_since(&mark).action("RunTask").len(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_step_of_a_reverted_release_ends_at_its_time_out_or_with_its_service() {
    let t = Test::start().await;
    t.aws.set_image("example/worker:2", Behaviour::NeverFinishes);
    let worker = t.worker("worker", "").await;
    worker.ready().await;
    let release = async |timeout: u32| {
        let spec = json!({
            "containers": [{"name": "worker", "image": "example/worker:2"}],
            "enableExecuteCommand": true,
            "deployment": {"preDeploy": [{"name": format!("migrate-{timeout}"), "timeoutSeconds": timeout}]},
        });
        t.worker("worker", spec).await;
        until_running(&worker, &format!("migrate-{timeout}")).await;
        t.kill_operators();
        t.worker("worker", "").await;
        t.start_operator().await;
        worker.ready().await;
    };
    let roles = async || t.owned_by("default/worker").await.of_kind("Role").len();

    release(300).await;
    t.eventually("the step to be stopped", async || running_steps(&t).await.is_empty()).await;
    assert_eq!(t.aws.calls().action("StopTask").mentioning("timeoutSeconds").len(), 1);
    t.eventually("its task role to go", async || roles().await == 1).await;

    release(3600).await;
    t.drift_checks(1).await;
    assert_eq!((running_steps(&t).await.len(), roles().await), (1, 2));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_step_that_found_no_capacity_is_requested_with_a_new_token() {
    let t = Test::start().await;
    t.aws.set_image("example/worker:1", Behaviour::NoCapacity);
    let worker = t.worker("worker", "deployment: {preDeploy: [{name: migrate}]}").await;
    assert!(worker.stalled("AwsError").await.mentions("Capacity is unavailable"));

    t.aws.set_image("example/worker:1", Behaviour::Healthy);

    assert_eq!(worker.ready().await.generation(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_step_that_was_noted_but_never_requested_runs_after_a_crash() {
    let t = Test::start().await;
    let request = t.aws.inject(Fault::on("ecs", "RunTask").nth(1).hold_before());
    let worker = t.worker("worker", "deployment: {preDeploy: [{name: migrate}]}").await;
    t.within_timeout("the request", request.reached()).await;
    t.kill_operators();
    request.discard();

    t.start_operator().await;

    worker.ready().await;
    let requests = t.aws.calls().action("RunTask");
    assert_eq!(requests.len(), 2);
    assert_eq!(requests[0].params["clientToken"], requests[1].params["clientToken"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn going_back_in_git_reruns_no_migration() {
    let t = Test::start().await;
    let web = t.worker("web", "deployment: {preDeploy: [{name: migrate, args: [migrate]}]}").await;
    for version in 1..=4 {
        web.set_image(&format!("example/worker:{version}")).await;
        web.ready().await;
    }
    let mark = t.settle().await;

    web.set_image("example/worker:1").await;

    t.serves(&web.ready().await, "example/worker:1").await;
    assert!(t.writes_since(&mark).action("RunTask").is_empty());
    t.finish().await;
}
