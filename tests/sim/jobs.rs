//! A job runs to its end once, says how that went, and leaves only its logs.

use std::time::Duration;

use sandbox::aws::Calls;
use tokio::time::{Instant, sleep};

use crate::harness::*;

fn runs(t: &Test) -> Calls {
    t.aws.calls().action("RunTask")
}

fn tasks_in_ecs(t: &Test) -> usize {
    t.aws.view(|aws| aws.runs().len())
}

#[tokio::test(start_paused = true)]
async fn a_job_completes_beside_a_service_of_its_name_and_leaves_only_its_logs() {
    let t = Test::start().await;
    let service = t.worker("fix", "").await.ready().await;
    let job = t.job("fix", "tags: {team: shop}").await;

    let done = job.ended().await;

    assert!(done.is("Complete") && done.is_ready(), "{done:?}");
    assert!(done["status"]["startTime"].is_string() && done["status"]["completionTime"].is_string());
    let [attempt] = items(&done["status"]["attempts"]) else { panic!("{done:?}") };
    assert_eq!((&attempt["exitCode"], text(&attempt["reason"])), (&json!(0), "Completed"));
    assert!(text(&attempt["logStream"]).ends_with(text(&attempt["taskArn"]).rsplit('/').next().unwrap()));
    assert_eq!(runs(&t)[0].params["cluster"], service.resource("Cluster").name);
    assert!(runs(&t)[0].mentions("shop"));
    assert_shows(&t.cli("logs job/fix").await.success(), &["starting example/job:1", "exiting with code 0"]);
    assert_shows(
        &t.cli("status job/fix --watch").await.success(),
        &["EcsJob default/fix: Ready (Complete)", "exited with 0"],
    );

    job.wait_for("its resources to go", |it| !it.has_finalizer()).await;
    let left = t.snapshot().await.filter(|it| it.tags.contains_key("ecs-operator.dev/job"));
    assert!(left.iter().all(|it| it.kind == "LogGroup"), "{left:?}");
    assert_eq!(t.cli("orphans").await.success().lines().count(), 1);

    // As GitOps applies it again, and as a restore loses its status.
    t.job("fix", "tags: {team: shop}").await;
    job.wipe_status().await;
    t.restart_operator().await;
    assert_eq!(job.ended().await["status"]["attempts"], done["status"]["attempts"]);
    t.assert_quiet().await;
    assert_eq!(runs(&t).len(), 1);
    assert!(t.service_named("fix").get().await.is_ready());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_failing_job_uses_up_its_tries_and_names_the_cause() {
    let t = Test::start().await;
    t.aws.set_image("example/job:1", Behaviour::OutOfMemory);

    let failed = t.job("fix", "backoffLimit: 2").await.ended().await;

    assert_eq!(failed.condition("Failed").reason, "BackoffLimitExceeded");
    assert!(failed.is("Stalled") && failed.mentions("All 3 tries failed"), "{failed:?}");
    let attempts = items(&failed["status"]["attempts"]);
    assert_eq!((attempts.len(), tasks_in_ecs(&t)), (3, 3));
    assert!(attempts.iter().all(|it| it["exitCode"] == 137 && it["reason"] == "OutOfMemory"), "{attempts:?}");
    t.cli("status job/fix --watch").await.failure();
    let metrics = t.operator().get("/metrics").await.1;
    assert_shows(&metrics, &[r#"ecs_operator_jobs_total{outcome="failed"} 1"#, r#"kind="EcsJob""#]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_task_that_never_starts_uses_up_no_try() {
    for (behaviour, reason) in [(Behaviour::NoCapacity, "Retrying"), (Behaviour::ImageNotFound, "TaskNotStarted")] {
        let t = Test::start().await;
        t.aws.set_image("example/job:1", behaviour);
        let job = t.job("fix", "").await;
        t.eventually("three requests", async || runs(&t).len() >= 3).await;
        assert!(!job.reason(reason).await.is("Failed"));

        t.aws.set_image("example/job:1", Behaviour::Healthy);

        assert!(job.ended().await.is("Complete"));
        t.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_is_stopped_at_the_deadline_and_when_its_job_is_deleted() {
    let t = Test::start().await;
    t.aws.set_image("example/job:1", Behaviour::NeverFinishes);
    let endless = t.job("endless", "").await;

    let failed = t.job("late", "{activeDeadlineSeconds: 600, backoffLimit: 3}").await.ended().await;

    assert_eq!(failed.condition("Failed").reason, "DeadlineExceeded");
    assert_eq!(t.aws.calls().action("StopTask").len(), 1);
    assert_eq!(endless.get().await.condition("Ready").reason, "Running");
    t.environment_named("default").wait_for("one job", |it| it["status"]["jobs"] == 1).await;
    endless.delete().await;
    assert!(t.aws.view(|aws| aws.runs().iter().all(|run| run.has_stopped)));
    assert_eq!(tasks_in_ecs(&t), 2);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_runs_once_through_a_lost_reply_and_a_crash_on_either_side_of_the_request() {
    let request = || Fault::on("ecs", "RunTask").nth(1);
    for (fault, crashes) in
        [(request().lose_reply(), false), (request().hold_before(), true), (request().hold_after(), true)]
    {
        let t = Test::start().await;
        let fault = t.aws.inject(fault);
        let job = t.job("fix", "").await;
        if crashes {
            t.within_timeout("the request", fault.reached()).await;
            t.kill_operators();
            fault.discard();
            job.wipe_status().await;
            t.restart_operator().await;
        }

        assert!(job.ended().await.is("Complete"));
        assert_eq!(tasks_in_ecs(&t), 1);
        t.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_outcome_that_ecs_has_forgotten_is_unknown_and_the_job_does_not_run_again() {
    let t = Test::start().await;
    let started = t.aws.inject(Fault::on("ecs", "RunTask").nth(1).hold_after());
    let job = t.job("fix", "backoffLimit: 3").await;
    t.within_timeout("the request", started.reached()).await;
    t.kill_operators();
    started.discard();
    sleep(Duration::from_secs(3 * 3600)).await;
    t.restart_operator().await;

    assert_eq!(job.ended().await.condition("Failed").reason, "OutcomeUnknown");
    job.reconcile().await;
    t.settle().await;
    assert_eq!(tasks_in_ecs(&t), 0);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_from_a_service_runs_what_serves_with_one_write() {
    let t = Test::start().await;
    t.aws.set_image("example/web:2", Behaviour::Exit(1));
    let web = t.service("web", "").await;
    let good = web.ready().await;
    web.set_image("example/web:2").await;
    web.stalled("RolledBack").await;
    let mark = t.settle().await;

    let from = "{containers: null, fromService: {name: web, args: [rake, fix], env: [{name: DRY, value: 'no'}]}}";
    assert!(t.job("fix", from).await.ended().await.is("Complete"));

    t.settle().await;
    let writes = t.writes_since(&mark);
    assert_eq!(writes.actions(), ["RunTask"]);
    let request = &writes[0].params;
    assert_eq!(request["taskDefinition"], good.task_definition_arn());
    assert_eq!(
        request["networkConfiguration"]["awsvpcConfiguration"]["securityGroups"],
        json!([good.id("SecurityGroup")])
    );
    let expected =
        json!([{"name": "web", "command": ["rake", "fix"], "environment": [{"name": "DRY", "value": "no"}]}]);
    assert_eq!(request["overrides"]["containerOverrides"], expected);
    assert_shows(&t.cli("logs web").await.success(), &["[job fix] exiting with code 0"]);
    assert_eq!(t.cli("logs job/fix").await.success().lines().count(), 2);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_never_answered_does_not_hold_up_the_deletion_of_its_service() {
    let t = Test::start().await;
    let web = t.worker("web", "").await;
    web.ready().await;
    t.aws.inject(Fault::on("ecs", "RunTask").server_error());
    let job = t.job("fix", "{containers: null, fromService: {name: web, args: [fix]}}").await;
    t.eventually("the request", async || !runs(&t).is_empty()).await;
    let began = Instant::now();

    web.delete().await;

    assert!(began.elapsed() < Duration::from_secs(20 * 60), "{:?}", began.elapsed());
    assert_eq!(job.ended().await.condition("Failed").reason, "OutcomeUnknown");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_obeys_the_policy_and_the_refusal_prints_a_grant_that_works() {
    let t = Test::start().await;
    let spec = "taskRole: {statements: [{actions: ['s3:GetObject'], resources: ['arn:aws:s3:::data/*']}]}";
    let job = t.job("fix", spec).await;
    job.stalled("PolicyDenied").await;
    assert!(t.aws.calls().writes().is_empty());

    let status = t.cli("status job/fix").await.success();
    let yaml = status.split_once("EcsEnvironment:\n").unwrap().1;
    let yaml = Vec::from_iter(yaml.lines().take_while(|line| line.starts_with([' ', 's']))).join("\n");
    let files = format!("{}\n---\n{}", Test::environment_manifest("default", ""), Test::job_manifest("fix", spec));
    assert_shows(&offline_cli("validate -", &files).await.stdout, &[&yaml]);
    assert_shows(&t.run_plan("", &[Test::job_manifest("fix", spec)]).await.stdout, &[&yaml]);
    t.start_operator().await;
    t.environment_named("default").patch(yaml.as_str().into_value()["spec"].take()).await;

    assert!(job.ended().await.is("Complete"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_ttl_deletes_a_job_unless_gitops_would_then_run_it_again() {
    let t = Test::start().await;
    let labels = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}});
    let synced = t.apply(merged(Test::job_manifest("synced", "ttlSecondsAfterFinished: 60"), labels)).await;
    let plain = t.job("plain", "ttlSecondsAfterFinished: 60").await;

    plain.ended().await;
    plain.gone().await;

    sleep(Duration::from_secs(600)).await;
    assert!(synced.get().await.is("Complete"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_suspended_job_waits_and_plan_shows_what_it_will_run() {
    let t = Test::start().await;
    let plan = t.run_plan("", &[Test::job_manifest("fix", ""), Test::cron_job_manifest("nightly", "")]).await.success();
    assert_shows(
        &plan,
        &[
            "EcsJob default/fix",
            "> run     Task",
            "EcsCronJob default/nightly",
            "+ create  TaskDefinition default-nightly",
        ],
    );
    t.start_operator().await;
    let job = t.job("fix", "suspend: true").await;
    job.stalled("Suspended").await;
    t.settle().await;
    assert!(runs(&t).is_empty());

    job.patch("suspend: false").await;

    assert!(job.ended().await.is("Complete"));
    t.settle().await;
    assert_shows(&t.run_plan("", &[Test::job_manifest("fix", "")]).await.success(), &["No changes."]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn what_a_job_leaves_when_it_is_forced_away_is_an_orphan() {
    let t = Test::start().await;
    let cron_job = t.cron_job("nightly", "").await;
    cron_job.ready().await;
    assert_shows(&t.cli("orphans").await.success(), &["0 orphaned resources"]);
    t.kill_operators();
    shop::force_away(&cron_job).await;

    assert_shows(&t.cli("orphans").await.success(), &["EcsCronJob default/nightly", "ExecutionRole", "suspend: true"]);

    t.restart_operator().await;
    t.cron_job("nightly", "").await.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_record_that_its_author_has_written_reaches_no_other_namespace() {
    let t = Test::start().await;
    t.namespace("shop", "{}").await;
    t.worker("shop/web", "").await.ready().await;
    t.worker("web", "").await.ready().await;
    let spec = "{containers: null, fromService: {name: web, args: [fix]}}";
    let held = t.aws.inject(Fault::on("ecs", "RunTask").nth(1).hold_before());
    let job = t.job("fix", spec).await;
    t.within_timeout("the request", held.reached()).await;
    t.kill_operators();
    held.discard();

    let mut record: Value = text(&job.get().await["metadata"]["annotations"]["ecs-operator.dev/runs"]).parse().unwrap();
    record["request"]["source"]["namespace"] = "shop".into();
    job.annotate("runs", record.to_string().as_str()).await;
    t.restart_operator().await;

    assert_eq!(job.ended().await.condition("Failed").reason, "OutcomeUnknown");
    assert_eq!(tasks_in_ecs(&t), 0);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_every_request_is_throttled_is_known_not_to_have_run() {
    let t = Test::start().await;
    t.aws.inject(Fault::on("ecs", "RunTask").throttle());

    let failed = t.job("fix", "activeDeadlineSeconds: 3600").await.ended().await;

    assert_eq!(failed.condition("Failed").reason, "DeadlineExceeded", "{failed:?}");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_for_room_within_its_namespaces_limits() {
    let t = Test::start().await;
    t.environment("default", "policy: {limits: {tasks: 1}}").await;
    t.aws.set_image("example/job:1", Behaviour::NeverFinishes);
    let first = t.job("first", "").await;
    first.reason("Running").await;

    let second = t.job("second", "containers: [{name: job, image: example/job:2}]").await;

    assert!(second.reason("PolicyDenied").await.is("Reconciling"));
    t.settle().await;
    assert_eq!(tasks_in_ecs(&t), 1);
    first.delete().await;
    assert!(second.ended().await.is("Complete"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_iam_policy_is_enough_for_jobs_and_promotions() {
    let t = Test::setup().without_operator().start().await;
    t.enforce_iam_policy("--installation-id sandbox").await;
    t.aws.set_image("example/job:1", Behaviour::NeverFinishes);
    t.start_operator().await;

    let stopped = t.job("late", "activeDeadlineSeconds: 300").await.ended().await;
    t.service("web", "deployment: {strategy: BlueGreen, promotion: Manual}").await.ready().await;

    assert_eq!(stopped.condition("Failed").reason, "DeadlineExceeded");
    for action in ["StopTask", "ContinueServiceDeployment"] {
        assert_eq!(t.aws.calls().action(action).succeeded().len(), 1, "{action}");
    }
    let aws = t.aws.clone();
    t.finish().await;
    assert_eq!(denials(&aws), "");
}
