//! A cron job creates jobs on time, and they share its resources.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::time::sleep;

use crate::harness::*;

const MINUTE: Duration = Duration::from_secs(60);

fn running(t: &Test) -> usize {
    t.aws.view(|aws| aws.runs().iter().filter(|run| !run.has_stopped).count())
}

fn requests(t: &Test) -> usize {
    t.aws.calls().action("RunTask").len()
}

#[tokio::test(start_paused = true)]
async fn a_firing_costs_one_write_and_old_jobs_go() {
    let t = Test::start().await;
    let cron_job = t.cron_job("report", "{schedule: '*/10 * * * *', successfulJobsHistoryLimit: 2}").await;
    cron_job.wait_for("a success", |it| it["status"]["lastSuccessfulTime"].is_string()).await;
    let mark = t.mark();

    sleep(30 * MINUTE).await;
    t.settle().await;

    assert_eq!(t.writes_since(&mark).actions(), ["RunTask"; 3]);
    assert_eq!(t.jobs().await.len(), 2);
    assert_shows(
        &t.cli("status report").await.success(),
        &["EcsCronJob default/report: Ready", "*/10 * * * * (UTC)", "Next run"],
    );
    assert_shows(&t.cli("logs report").await.success(), &["[job report-"]);

    cron_job.patch("jobTemplate: {spec: {containers: [{name: job, image: example/job:2}]}}").await;
    sleep(12 * MINUTE).await;
    assert_shows(&t.cli("logs cronjob/report --tail 2").await.success(), &["starting example/job:2"]);
    cron_job.delete().await;
    t.eventually("its jobs to go", async || t.jobs().await.is_empty()).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn each_concurrency_policy_treats_a_job_that_still_runs_in_its_way() {
    for (policy, tasks, stops, at_once) in [("Forbid", 1, 0, 1), ("Allow", 3, 0, 3), ("Replace", 3, 2, 1)] {
        let t = Test::start().await;
        t.aws.set_image("example/job:1", Behaviour::NeverFinishes);
        t.cron_job("report", format!("{{schedule: '*/10 * * * *', concurrencyPolicy: {policy}}}")).await;
        t.eventually("the first task", async || running(&t) == 1).await;

        let mut most = 0;
        for _ in 0..25 * 60 {
            sleep(Duration::from_secs(1)).await;
            most = most.max(running(&t));
        }

        assert_eq!((requests(&t), t.aws.calls().action("StopTask").len(), most), (tasks, stops, at_once), "{policy}");
        t.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_only_the_last_missed_run_is_made_up_unless_that_is_too_late() {
    for (deadline, expected) in [("null", 1), ("300", 0)] {
        let t = Test::start().await;
        let cron_job =
            t.cron_job("report", format!("{{schedule: '@hourly', startingDeadlineSeconds: {deadline}}}")).await;
        cron_job.wait_for("a success", |it| it["status"]["lastSuccessfulTime"].is_string()).await;
        t.kill_operators();
        sleep(200 * MINUTE).await;

        t.restart_operator().await;
        sleep(15 * MINUTE).await;

        assert_eq!(requests(&t), 1 + expected, "{deadline}");
        t.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_schedule_follows_its_time_zone_and_a_bad_one_names_its_field() {
    let t = Test::start().await;
    let cron_job = t.cron_job("report", "{schedule: '30 3 * * *', timeZone: Asia/Kolkata}").await;
    let next: Timestamp = text(&cron_job.ready().await["status"]["nextScheduleTime"]).parse().unwrap();
    assert_eq!(next.to_zoned(TimeZone::UTC).strftime("%H:%M").to_string(), "22:00");

    for (spec, field) in [("schedule: '61 * * * *'", "spec.schedule"), ("timeZone: Mars/Olympus", "spec.timeZone")] {
        assert!(t.cron_job("bad", spec).await.stalled("InvalidSpec").await.mentions(field));
        let manifest = Test::cron_job_manifest("bad", spec).to_string();
        assert_shows(&offline_cli("validate -", &manifest).await.stdout, &["EcsCronJob/bad", field, "1 error"]);
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_shows_on_the_cron_job_and_a_suspended_one_fires_only_by_hand() {
    let t = Test::start().await;
    t.aws.set_image("example/job:1", Behaviour::Exit(3));
    let cron_job = t.cron_job("report", "{schedule: '* * * * *', suspend: true}").await;
    sleep(10 * MINUTE).await;
    assert_eq!(requests(&t), 0);

    let output = t.cli("task report").await;

    assert_eq!(output.code, Some(3), "{output}");
    let failed = cron_job.wait_for("the failure", |it| it["status"]["lastFailure"]["exitCode"] == 3).await;
    assert_eq!(failed["status"]["lastFailure"]["reason"], "ContainerExited");
    t.finish().await;
}
