//! The AWS calls that it takes to create, check, change and destroy a fleet.

use std::path::Path;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use itertools::Itertools;
use sandbox::aws::Calls;

use crate::fleet::Fleet;
use crate::operator::{Flags, Memory, STATUS_INTERVAL, by_action, throttled};

pub const PHASES: [&str; 4] = ["Create", "Full drift check", "Image change", "Destroy"];
const POLL: &str = "DescribeServices";

/// The calls of each of the [`PHASES`] for one size of fleet.
pub struct Run {
    pub size: usize,
    pub calls: [usize; 4],
}

struct Measured {
    phases: [Calls; 4],
    polls_per_interval: f64,
    /// To AWS and to the API server, by a restarted operator through one drift check.
    writes_when_settled: (usize, usize),
    peak_memory: Memory,
}

pub async fn measure_all(binary: &Path, sizes: &[usize]) -> Result<Vec<Run>> {
    let run = async |size: &usize| {
        let measured = measure(binary, *size).await?;
        let calls = measured.phases.each_ref().map(|calls| calls.iter().filter(|call| call.action != POLL).count());
        let run = Run { size: *size, calls };
        print(&run, &measured);
        Ok(run)
    };
    // The operator mostly waits for AWS's rate limits, so the fleets run side by side.
    try_join_all(sizes.iter().map(run)).await
}

/// Its own fleet, so that each service has one task definition when it is destroyed, as in OpenTofu.
async fn create_and_destroy(binary: &Path, size: usize) -> Result<(Calls, Calls, Memory)> {
    let fleet = Fleet::prepare(binary, size, 1).await?;
    let operator = fleet.start_operator(Flags::WITHOUT_DRIFT).await?;
    fleet.deploy(0..size, 1).await?;
    operator.all_ready(size).await?;
    fleet.settle().await?;
    let (create, mark) = (operator.aws_calls(&fleet.aws), fleet.aws.mark());
    fleet.destroy().await?;
    Ok((create, fleet.aws.calls_since(mark), operator.peak_memory()?))
}

async fn check_and_change(binary: &Path, size: usize) -> Result<(Calls, Calls, (usize, usize), Memory)> {
    let fleet = Fleet::prepare(binary, size, 1).await?;
    drop(fleet.create_quickly().await?);

    // One whole interval holds one sweep of everything, wherever it starts.
    let drift_interval = STATUS_INTERVAL * 2;
    let operator = fleet.start_operator(Flags { drift_interval, ..Flags::DEFAULT }).await?;
    operator.all_ready(size).await?;
    operator.reach_age(STATUS_INTERVAL * 3 / 2).await;
    let mark = fleet.aws.mark();
    tokio::time::sleep(drift_interval).await;
    let (drift, writes_when_settled) = (fleet.aws.calls_since(mark), operator.writes(&fleet.aws)?);
    let peak = operator.peak_memory()?;
    drop(operator);

    let operator = fleet.start_operator(Flags::WITHOUT_DRIFT).await?;
    operator.all_ready(size).await?;
    let mark = fleet.aws.mark();
    fleet.deploy(0..size, 2).await?;
    operator.all_rolled_out(size).await?;
    fleet.settle().await?;
    let image = fleet.aws.calls_since(mark);
    let writes = image.clone().writes().succeeded().actions().into_iter().counts();
    let once_each = ["RegisterTaskDefinition", "UpdateService"].map(|action| (action.to_owned(), size));
    ensure!(writes == once_each.into(), "an image change wrote {writes:?}");
    Ok((drift, image, writes_when_settled, peak.max(operator.peak_memory()?)))
}

async fn measure(binary: &Path, size: usize) -> Result<Measured> {
    let ((create, destroy, one_peak), (drift, image, writes_when_settled, other_peak)) =
        tokio::try_join!(create_and_destroy(binary, size), check_and_change(binary, size))?;
    Ok(Measured {
        polls_per_interval: drift.clone().action(POLL).len() as f64 / 2.0,
        phases: [create, drift, image, destroy],
        writes_when_settled,
        peak_memory: one_peak.max(other_peak),
    })
}

fn print(run: &Run, measured: &Measured) {
    let each = |count: usize| format!("{:.2}", count as f64 / run.size as f64);
    println!("\n## AWS calls per service, for {} services\n", run.size);
    println!("| | Calls | Of which writes | {POLL} polls | Throttled | Seconds |\n|---|---|---|---|---|---|");
    for (at, (phase, calls)) in PHASES.iter().zip(&measured.phases).enumerate() {
        let seconds = calls.first().zip(calls.last()).map_or(0, |(first, last)| (last.at - first.at).as_secs());
        println!(
            "| {phase} | {} | {} | {} | {} | {seconds} |",
            each(run.calls[at]),
            each(calls.clone().writes().len()),
            each(calls.len() - run.calls[at]),
            throttled(calls),
        );
    }
    let (to_aws, to_kubernetes) = measured.writes_when_settled;
    println!("\nHealth poll: {:.2} calls per service and interval", measured.polls_per_interval / run.size as f64);
    println!("Peak memory: {}", measured.peak_memory);
    println!("Writes from a restart through a drift check: {to_aws} to AWS, {to_kubernetes} to the API server\n");
    for (phase, calls) in PHASES.iter().zip(&measured.phases) {
        println!("{phase}: {}", by_action(calls));
    }
}
