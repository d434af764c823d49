//! Bounds that change at set times.

use std::time::Duration;

use jiff::ToSpan;
use tokio::time::sleep;

use crate::harness::*;

const HOUR: Duration = Duration::from_hours(1);

/// A night that began an hour ago and ends in one, and begins again an hour later. Tokyo has no summer time.
fn spec(t: &Test) -> Value {
    let at = |hours: &[i64]| {
        let local = |hours: i64| (t.aws.now() + hours.hours()).in_tz("Asia/Tokyo").unwrap();
        let listed = Vec::from_iter(hours.iter().map(|hours| local(*hours).hour().to_string()));
        format!("{} {} * * *", local(0).minute(), listed.join(","))
    };
    json!({"autoscaling": {"minReplicas": 2, "maxReplicas": 6, "cpuPercent": 60, "schedules": [
        {"name": "night", "schedule": at(&[-1, 2]), "timeZone": "Asia/Tokyo", "minReplicas": 0, "maxReplicas": 0},
        {"name": "day", "schedule": at(&[1]), "timeZone": "Asia/Tokyo"},
    ]}})
}

async fn bounds(t: &Test) -> [Value; 2] {
    let snapshot = t.snapshot().await;
    ["MinCapacity", "MaxCapacity"].map(|bound| snapshot.of_kind("ScalableTarget")[0].config[bound].clone())
}

#[tokio::test(start_paused = true)]
async fn a_service_starts_in_the_window_and_the_schedules_bounds_are_no_drift() {
    let t = Test::start().await;
    let worker = t.worker("worker", spec(&t)).await;
    worker.ready().await;
    assert_eq!(t.aws.calls().action("CreateService").mentioning(r#""desiredCount":0"#).len(), 1);
    assert_eq!(bounds(&t).await, [0, 0]);
    let mark = t.settle().await;

    for (expected, tasks) in [([2, 6], 2), ([0, 0], 0)] {
        sleep(HOUR).await;
        worker.wait_for("its tasks", |it| it.is_ready() && it["status"]["readyReplicas"] == tasks).await;
        assert_eq!(bounds(&t).await, expected);
    }
    t.drift_checks(2).await;

    t.assert_no_aws_writes_since(&mark);
    assert!(worker.history().iter().all(|state| !state.mentions("has yet to be updated")));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn plan_and_status_name_the_schedule_that_stops_the_tasks() {
    let t = Test::start().await;
    t.worker("worker", "replicas: 2").await.ready().await;
    t.settle().await;

    let plan = t.run_plan("", &[Test::worker_manifest("worker", spec(&t))]).await.success();
    assert_shows(&plan, &["Its tasks will go from 2 to 0, since the schedule night is in force."]);

    t.start_operator().await;
    t.worker("worker", spec(&t)).await.ready().await;
    assert_shows(&t.cli("status worker").await.success(), &["Scaling schedule in force: night"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn drift_is_repaired_to_the_window_and_a_missed_action_is_made_up_for() {
    let t = Test::start().await;
    let worker = t.worker("worker", spec(&t)).await;
    let state = worker.ready().await;
    let call =
        async |action, fields: &str| t.call("application-autoscaling", action, state.scaling_params(fields)).await;

    call("RegisterScalableTarget", "{MinCapacity: 2, MaxCapacity: 6}").await;
    call("DeleteScheduledAction", "ScheduledActionName: ecs-operator-day").await;
    t.drift_checks(2).await;
    assert_eq!(bounds(&t).await, [0, 0]);
    assert_eq!(t.snapshot().await.of_kind("ScheduledAction").len(), 2);

    call("RegisterScalableTarget", "SuspendedState: {ScheduledScalingSuspended: true}").await;
    sleep(HOUR).await;
    assert_eq!(bounds(&t).await, [2, 6]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_pinned_count_outlasts_a_schedules_time() {
    let t = Test::start().await;
    let worker = t.worker("worker", spec(&t)).await;
    worker.ready().await;

    worker.annotate("replicas", "1").await;
    worker.wait_for("a task", |it| it.is_ready() && it["status"]["readyReplicas"] == 1).await;
    let mark = t.settle().await;
    sleep(HOUR).await;
    t.assert_no_aws_writes_since(&mark);
    assert_eq!(bounds(&t).await, [1, 1]);

    worker.annotate("replicas", None).await;
    worker.wait_for("the day's tasks", |it| it.is_ready() && it["status"]["readyReplicas"] == 2).await;
    assert_eq!(t.snapshot().await.of_kind("ScheduledAction").len(), 2);

    worker.patch("autoscaling: {schedules: null}").await;
    worker.ready().await;
    let mark = t.settle().await;
    t.drift_checks(1).await;
    assert!(t.snapshot().await.of_kind("ScheduledAction").is_empty());
    assert!(t.calls_since(&mark).action("DescribeScheduledActions").is_empty());
    t.finish().await;
}
