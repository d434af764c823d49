//! The release binary's memory and CPU, for a fleet in which one service in five has a route.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use sandbox::FleetPlan;

use crate::fleet::Fleet;

/// Long enough for the first drift check of 5,000 services to end.
const WATCHED_FOR: Duration = Duration::from_secs(460);

pub async fn measure(binary: &Path, size: usize) -> Result<()> {
    println!("\n## The release binary with {size} services\n");
    let fleet = Fleet::prepare(binary, FleetPlan { size, routed_every: 5 }).await?;
    let operator = fleet.create().await?;
    let cpu = operator.cpu_seconds()?;
    println!(
        "Created in {} s, with {cpu:.1} s of CPU ({:.1} ms and {:.1} passes for each service) and a peak of {}",
        operator.started.elapsed().as_secs(),
        cpu * 1000.0 / size as f64,
        operator.metric("reconciles_total", &[("kind", "EcsService")]).await? / size as f64,
        operator.peak_memory()?
    );
    drop(operator);

    fleet.aws.configure(|settings| (settings.rate_limits, settings.pad_events) = (Some(1.0), true));
    let operator = fleet.start_operator(&["--aws-rate-factor=0.9"]).await?;
    operator.all_ready(size).await?;
    println!(
        "Restarted at the rate factor 0.9: every status was current after {:.1} s, with {:.1} s of CPU",
        operator.started.elapsed().as_secs_f64(),
        operator.cpu_seconds()?
    );
    tokio::time::sleep_until((operator.started + WATCHED_FOR).into()).await;
    let (to_aws, to_kubernetes) = operator.writes(&fleet.aws)?;
    println!("In its first {} s, which include a drift check:", WATCHED_FOR.as_secs());
    println!("- {to_aws} writes to AWS and {to_kubernetes} to the API server");
    println!("- {:.1} s of CPU and a peak of {}", operator.cpu_seconds()?, operator.peak_memory()?);
    Ok(())
}
