//! How soon an image edit reaches `UpdateService` in a settled fleet.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;
use tokio::time::Instant;

use crate::fleet::{Fleet, PER_NAMESPACE, name, until};
use crate::operator::Flags;

const EDITS: usize = 40;
/// Slower than task definitions may be registered, so that no edit waits for that limit.
const PAUSE: Duration = Duration::from_secs(3);

pub async fn measure(binary: &Path, size: usize) -> Result<()> {
    ensure!(size >= 2 * PER_NAMESPACE, "edits need a fleet of at least {}", 2 * PER_NAMESPACE);
    println!("\n## Edits among {size} services\n");
    let fleet = Fleet::prepare(binary, size, 5).await?;
    drop(fleet.create_quickly().await?);
    let operator = fleet.start_operator(Flags { drift_interval: Duration::from_secs(90), ..Flags::DEFAULT }).await?;
    operator.all_ready(size).await?;

    let mut edits = Vec::new();
    for index in (PER_NAMESPACE..).take(EDITS) {
        tokio::time::sleep(PAUSE).await;
        edits.push((Instant::now(), edit(&fleet, index).await?));
    }
    // Only a drift check reads these.
    let sweep = operator.aws_calls(&fleet.aws).action("DescribeTargetGroupAttributes");
    let is_in_sweep =
        |at: Instant| sweep.iter().any(|call| call.at.max(at) - call.at.min(at) < Duration::from_millis(500));
    for (title, in_sweep) in [("Between drift checks", false), ("During a drift check", true)] {
        let chosen = edits.iter().filter(|(at, _)| is_in_sweep(*at) == in_sweep);
        let times = chosen.map(|(_, took)| took.as_millis()).sorted().collect_vec();
        if let Some(slowest) = times.last() {
            println!("{title}: {} edits, median {} ms, slowest {slowest} ms", times.len(), times[times.len() / 2]);
        }
    }

    let started = Instant::now();
    fleet.deploy(0..PER_NAMESPACE, 2).await?;
    tokio::time::sleep(PAUSE).await;
    let alone = edit(&fleet, size - 1).await?;
    operator.all_rolled_out(EDITS + PER_NAMESPACE + 1).await?;
    println!(
        "While one namespace's {PER_NAMESPACE} rollouts took {} s, another's edit took {:.1} s",
        started.elapsed().as_secs(),
        alone.as_secs_f64()
    );
    Ok(())
}

/// From before the request to the API server until the call arrives at AWS.
async fn edit(fleet: &Fleet, index: usize) -> Result<Duration> {
    let (started, mark) = (Instant::now(), fleet.aws.mark());
    fleet.deploy(index..index + 1, 2).await?;
    until("UpdateService", async || {
        let updates = fleet.aws.calls_since(mark).action("UpdateService").mentioning(&name(index));
        Ok(updates.first().map(|call| call.at - started))
    })
    .await
}
