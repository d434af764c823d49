//! How much time the operator adds to AWS's own, for one service with a route.

use std::cell::OnceCell;
use std::time::Duration;

use itertools::Itertools;
use sandbox::FleetPlan;
use tokio::time::{Instant, sleep};

use super::fleet::Fleet;
use crate::harness::*;

/// Each has other latencies, and falls elsewhere between two polls.
const SEEDS: u64 = 20;
const LOOK: Duration = Duration::from_millis(100);
/// That of a load balancer in the emulator. No task can pass its health check sooner.
const PROVISIONING: Duration = Duration::from_mins(3);
/// `CreateService` and `UpdateService`.
const DEPLOYING: &str = "*ateService";

struct Rollout {
    /// From `CreateService` or `UpdateService` until ECS has completed the deployment, and before that any wait
    /// for a load balancer.
    in_aws: Duration,
    /// From the apply until `Ready`.
    in_all: Duration,
}

pub async fn measure() -> String {
    let mut report = "## From apply to Ready, over AWS's own time\n\n".to_owned();
    for has_events in [false, true] {
        let (mut first, mut image, mut lost) = (Vec::new(), Vec::new(), Vec::new());
        for seed in 0..SEEDS {
            let fleet = Fleet::prepare(FleetPlan { size: 1, routed_every: 1 }, seed).await;
            if has_events {
                fleet.t.environment_named("default").patch(fleet.t.set_up_events().await).await;
            }
            fleet.t.start_operator().await;
            first.push(roll_out(&fleet, 1, PROVISIONING).await);
            image.push(roll_out(&fleet, 2, Duration::ZERO).await);
            lost.push(lose_a_task(&fleet).await.as_secs_f64());
            fleet.t.abandon();
        }
        report += if has_events { "With events:\n" } else { "Polled:\n" };
        for (what, rollouts) in [("a first service", first), ("a new image", image)] {
            let ratios = rollouts.iter().map(|it| it.in_all.div_duration_f64(it.in_aws)).collect_vec();
            let seconds = rollouts.iter().map(|it| it.in_aws.as_secs_f64()).collect_vec();
            report += &format!("- {what}: {} times AWS's {} s\n", spread(&ratios, 3), spread(&seconds, 0));
        }
        report += &format!("- from a task's end to status: {} s\n", spread(&lost, 1));
    }
    report
}

async fn roll_out(fleet: &Fleet, version: u32, provisioning: Duration) -> Rollout {
    sleep(Duration::from_secs(400) + Duration::from_secs(30).mul_f64(fastrand::f64())).await;
    let (applied, mark) = (Instant::now(), fleet.t.mark());
    fleet.deploy(0..1, version).await;
    let completed = OnceCell::new();
    let note_completion = async || {
        let Some(update) = fleet.t.writes_since(&mark).action(DEPLOYING).succeeded().first().cloned() else {
            return;
        };
        let name = update.params.get("service").unwrap_or(&update.params["serviceName"]);
        let asked = json!({"cluster": update.params["cluster"], "services": [name]});
        if fleet.t.call("ecs", "DescribeServices", asked).await["services"][0]["deployments"][0]["rolloutState"]
            == "COMPLETED"
        {
            completed.get_or_init(Instant::now);
        }
    };
    fleet
        .until(LOOK, async || {
            note_completion().await;
            fleet.service(0).get().await.is_ready()
        })
        .await;
    let began = fleet.t.writes_since(&mark).action(DEPLOYING)[0].at;
    let completed = *completed.get().expect("ECS has completed what is Ready");
    Rollout { in_aws: provisioning + (completed - began), in_all: applied.elapsed() }
}

async fn lose_a_task(fleet: &Fleet) -> Duration {
    sleep(Duration::from_secs(400) + Duration::from_secs(30).mul_f64(fastrand::f64())).await;
    let (service, stopped) = (fleet.service(0), Instant::now());
    fleet.t.stop_a_task(&service.get().await).await;
    // A task can be replaced between two polls, and status then never shows that it was lost.
    let is_over = || stopped.elapsed() > Duration::from_secs(30);
    fleet.until(LOOK, async || is_over() || service.get().await["status"]["readyReplicas"] == 1).await;
    stopped.elapsed()
}

fn spread(values: &[f64], digits: usize) -> String {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let most = values.iter().copied().fold(0.0, f64::max);
    format!("{mean:.digits$} (at most {most:.digits$})")
}
