//! A restart with a large fleet, in which one service in five has a route, and what that fleet then costs.

use std::time::Duration;

use itertools::Itertools;
use sandbox::FleetPlan;
use sandbox::aws::Calls;
use tokio::time::{Instant, sleep, sleep_until};

use super::fleet::{Fleet, by_action};

const LOOK: Duration = Duration::from_millis(250);
/// Two drift checks.
const WATCHED_FOR: Duration = Duration::from_mins(10);

pub async fn measure(size: usize) -> String {
    let fleet = Fleet::settled(FleetPlan { size, routed_every: 5 }).await;
    let mut report = format!("## {size} services\n\n");
    // Each restart edits two other services that have a route: one as it begins, and one when it is busiest.
    for (factor, edited) in [(0.5, [size - 5, size - 10]), (0.9, [size - 15, size - 20])] {
        fleet.t.kill_operators();
        // AWS's buckets fill up, and the Lease runs out.
        sleep(Duration::from_mins(2)).await;
        report += &restart(&fleet, factor, edited).await;
    }
    report += &format!("\nCalls a second when polled: {}\n", settled_rates(&fleet).await);
    fleet.turn_events_on().await;
    report += &format!("Calls a second with events: {}\n", settled_rates(&fleet).await);
    fleet.t.abandon();
    report
}

async fn restart(fleet: &Fleet, factor: f64, edited: [usize; 2]) -> String {
    let (started, mark) = (Instant::now(), fleet.t.mark());
    fleet.t.start_operator_with(&[&format!("--aws-rate-factor={factor}")]).await;
    let edit = async |index: usize, delay: u64| {
        sleep_until(started + Duration::from_secs(delay)).await;
        let (applied, mark) = (Instant::now(), fleet.t.mark());
        fleet.deploy(index..index + 1, 2).await;
        let updates = || fleet.t.calls_since(&mark).action("UpdateService").mentioning(&FleetPlan::name(index));
        fleet.until(Duration::from_secs(1), async || !updates().is_empty()).await;
        (updates()[0].at - applied).as_secs_f64()
    };
    let all_current = async {
        let services = [("kind", "EcsService")];
        fleet.until(LOOK, async || fleet.metric("objects", &services).await == fleet.plan.size).await;
        started.elapsed().as_secs_f64()
    };
    let (current, early, late) = tokio::join!(all_current, edit(edited[0], 0), edit(edited[1], 10));
    sleep_until(started + Duration::from_secs(295)).await;
    let calls = fleet.t.calls_since(&mark);
    let attributes = calls.clone().action("DescribeTargetGroupAttributes");
    let compared = attributes.last().map_or(0.0, |call| (call.at - started).as_secs_f64()).max(current);
    fleet.ready(fleet.plan.size, LOOK).await;
    fleet.t.settle().await;
    format!(
        "Restarted at the rate factor {factor}: every status was current after {current:.1} s, and everything compared \
         after {compared:.1} s. An edit at the start reached ECS in {early:.1} s, and one 10 s later in {late:.1} s.\n\
         - {} calls failed, of {}\n",
        calls.clone().failed().len(),
        by_action(&calls)
    )
}

/// By service, since each has its own rate limits.
async fn settled_rates(fleet: &Fleet) -> String {
    sleep(WATCHED_FOR / 2).await;
    let mark = fleet.t.mark();
    sleep(WATCHED_FOR).await;
    let calls: Calls = fleet.t.calls_since(&mark);
    let limit_of = |call: &sandbox::aws::Call| match call.service.as_str() {
        "ecs" => call.action.clone(),
        service => service.to_owned(),
    };
    let counts = calls.iter().map(limit_of).counts().into_iter().sorted();
    counts.map(|(limit, count)| format!("{:.3} {limit}", count as f64 / WATCHED_FOR.as_secs_f64())).join(", ")
}
