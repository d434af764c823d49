//! What fleets cost in calls and in AWS's time. On the paused clock both are exact, and the same on every machine.
//!
//! The tests hold the calls to their targets. The ignored one prints every figure, for `scripts/bench`.

mod calls;
mod fleet;
mod latency;
mod restart;

use self::calls::Limits;
use crate::simulation::{on_all_cores, say, simulate};

/// For each of 100 services, to create, check, change and destroy them. docs/scale.md says what bounds the last.
const TARGETS: [f64; 4] = [14.5, 1.5, 2.8, 14.5];
const FLEET: usize = 100;

#[tokio::test(start_paused = true)]
async fn a_hundred_services_cost_no_more_calls_than_their_targets() {
    let run = calls::measure(FLEET, Limits::Enforced).await;
    assert!(run.each().iter().zip(TARGETS).all(|(calls, target)| *calls <= target), "{run}");
}

#[tokio::test(start_paused = true)]
async fn they_cost_little_more_when_no_write_has_to_queue() {
    let run = calls::measure(FLEET, Limits::Lifted).await;
    assert!(run.each().iter().zip(TARGETS).all(|(calls, target)| *calls <= target * 1.25), "{run}");
}

#[tokio::test(start_paused = true)]
async fn with_events_a_settled_service_costs_a_fiftieth_of_a_call_or_less() {
    let reads = calls::health_reads(FLEET).await;
    assert!((0.099..0.101).contains(&reads.polled) && reads.with_events <= 0.02, "{reads}");
}

#[derive(Clone, Copy)]
enum Part {
    Restart(usize),
    Calls(Limits),
    Health,
    Latency,
}

#[test]
#[ignore = "scripts/bench"]
fn report() {
    let sizes = std::env::var("SIZES").unwrap_or("500,5000".into());
    let restarts = sizes.split(',').map(|size| Part::Restart(size.parse().expect("SIZES is a list of numbers")));
    let others = [Part::Calls(Limits::Enforced), Part::Calls(Limits::Lifted), Part::Health, Part::Latency];
    on_all_cores(restarts.chain(others).collect(), |part| {
        let report = simulate(async {
            match part {
                Part::Restart(size) => restart::measure(size).await,
                Part::Calls(limits) => calls::measure(FLEET, limits).await.to_string(),
                Part::Health => calls::health_reads(FLEET).await.to_string(),
                Part::Latency => latency::measure().await,
            }
        });
        say(format!("\n{}", report.unwrap()));
    });
}
