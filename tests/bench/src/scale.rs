//! Time, memory and the age of health, for a fleet in which one service in five has a route.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use sandbox::aws::Calls;
use tokio::time::Instant;

use crate::fleet::Fleet;
use crate::operator::{Flags, STATUS_INTERVAL, by_action, throttled};

/// Long enough for the first drift check of 5,000 services to end.
const WATCHED_FOR: Duration = Duration::from_secs(480);

pub async fn measure(binary: &Path, size: usize) -> Result<()> {
    println!("\n## {size} services\n");
    let fleet = Fleet::prepare(binary, size, 5).await?;
    let operator = fleet.create_quickly().await?;
    println!(
        "Created in {} s, with {:.1} s of CPU and a peak of {}",
        operator.started.elapsed().as_secs(),
        operator.cpu_seconds()?,
        operator.peak_memory()?
    );
    drop(operator);
    observe_settled(&fleet).await?;
    observe_at_default_rate(&fleet).await
}

async fn observe_settled(fleet: &Fleet) -> Result<()> {
    let size = fleet.size;
    let operator = fleet.start_operator(Flags { rate_factor: 0.9, ..Flags::DEFAULT }).await?;
    operator.all_ready(size).await?;
    let (seconds, cpu) = (operator.started.elapsed().as_secs_f64(), operator.cpu_seconds()?);
    println!("Restarted at the rate factor 0.9: every resource compared in {seconds:.1} s, with {cpu:.1} s of CPU");
    let passes = operator.metric("reconciles_total", &[("kind", "EcsService")]).await? / size as f64;
    println!("- {passes:.1} passes for each service, and {}", by_action(&operator.aws_calls(&fleet.aws)));
    operator.reach_age(WATCHED_FOR).await;
    let (calls, (to_aws, to_kubernetes)) = (operator.aws_calls(&fleet.aws), operator.writes(&fleet.aws)?);
    println!("In its first {} s, which include a drift check:", WATCHED_FOR.as_secs());
    println!("- health was at most {:.1} s old", oldest_health(&calls, size)?.as_secs_f64());
    println!("- {} calls, of which {} were throttled", calls.len(), throttled(&calls));
    println!("- {to_aws} writes to AWS and {to_kubernetes} to the API server");
    println!("- {:.1} s of CPU and a peak of {}", operator.cpu_seconds()?, operator.peak_memory()?);
    Ok(())
}

async fn observe_at_default_rate(fleet: &Fleet) -> Result<()> {
    let operator = fleet.start_operator(Flags::DEFAULT).await?;
    operator.all_ready(fleet.size).await?;
    tokio::time::sleep(STATUS_INTERVAL * 3 / 2).await;
    let stretch = operator.metric("sweep_stretch_ratio", &[("table", "services")]).await?;
    let condition = fleet.environment_condition("IntervalsStretched").await?;
    println!("At the default rate factor, the health interval is {stretch:.2} times what was configured");
    println!("- IntervalsStretched: {}", condition.map_or("absent".into(), |it| it["message"].to_string()));
    println!("- {} calls were throttled", throttled(&operator.aws_calls(&fleet.aws)));
    Ok(())
}

/// The longest that any service went unread, from its first read until now.
fn oldest_health(calls: &Calls, size: usize) -> Result<Duration> {
    let (mut last_read, mut oldest) = (HashMap::new(), Duration::ZERO);
    for call in calls.iter().filter(|call| call.action == "DescribeServices" && call.error.is_none()) {
        for name in call.params["services"].as_array().into_iter().flatten() {
            oldest = oldest.max(last_read.insert(name, call.at).map_or(Duration::ZERO, |before| call.at - before));
        }
    }
    ensure!(last_read.len() == size, "only {} services were read", last_read.len());
    let end = calls.last().map_or_else(Instant::now, |call| call.at);
    Ok(last_read.values().map(|at| end - *at).fold(oldest, Duration::max))
}
