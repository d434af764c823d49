//! An operator process, and what can be measured of it.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use sandbox::aws::{Aws, Calls, Mark};
use sandbox::cluster::AuditLog;
use sandbox::{Cluster, Operator, Release, http_get};

use crate::fleet::until;

pub const STATUS_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Flags {
    pub rate_factor: f64,
    pub drift_interval: Duration,
}

impl Flags {
    /// The operator's own.
    pub const DEFAULT: Self = Self { rate_factor: 0.5, drift_interval: Duration::from_secs(300) };
    /// So that no drift check falls into what is measured.
    pub const WITHOUT_DRIFT: Self = Self { drift_interval: Duration::from_secs(24 * 3600), ..Self::DEFAULT };
}

/// In MiB.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Memory {
    resident: u64,
    mapped_from_files: u64,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MiB ({} of them the executable's pages)", self.resident, self.mapped_from_files)
    }
}

/// Stops the operator when dropped.
pub struct Running {
    operator: Operator,
    pub started: Instant,
    mark: Mark,
    audit: AuditLog,
}

impl Running {
    pub async fn start(binary: &Path, cluster: &Cluster, release: &Release, aws: &Aws, flags: Flags) -> Result<Self> {
        let mut release = release.clone();
        for (flag, value) in [
            ("--status-interval=", format!("{}s", STATUS_INTERVAL.as_secs())),
            ("--drift-interval=", format!("{}s", flags.drift_interval.as_secs())),
            ("--aws-rate-factor=", flags.rate_factor.to_string()),
        ] {
            release.arguments.retain(|argument| !argument.starts_with(flag));
            release.arguments.push(format!("{flag}{value}"));
        }
        let (started, mark, audit) = (Instant::now(), aws.mark(), cluster.audit_log());
        let mut operator = Operator::spawn(binary, cluster, &release, aws.env())?;
        operator.ready().await?;
        Ok(Self { operator, started, mark, audit })
    }

    pub async fn reach_age(&self, age: Duration) {
        tokio::time::sleep_until((self.started + age).into()).await;
    }

    pub fn aws_calls(&self, aws: &Aws) -> Calls {
        aws.calls_since(self.mark)
    }

    /// How often it has written to AWS and to the API server.
    pub fn writes(&self, aws: &Aws) -> Result<(usize, usize)> {
        let to_kubernetes = self.audit.requests()?.iter().filter(|request| request.is_write()).count();
        Ok((self.aws_calls(aws).writes().len(), to_kubernetes))
    }

    /// The sum of a metric's series that have all these labels.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let (_, text) = http_get(self.operator.url() + "/metrics").await?;
        let prefix = format!("ecs_operator_{name}{{");
        let has_labels = |line: &&str| labels.iter().all(|(key, value)| line.contains(&format!("{key}=\"{value}\"")));
        let series = text.lines().filter(|line| line.starts_with(&prefix)).filter(has_labels);
        Ok(series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).fold(0.0, |sum, value| sum + value))
    }

    /// Waits until it has found this many services `Ready`.
    pub async fn all_ready(&self, count: usize) -> Result<()> {
        self.reach("objects", &[("kind", "EcsService"), ("state", "ready")], count).await
    }

    pub async fn all_rolled_out(&self, count: usize) -> Result<()> {
        self.reach("rollouts_total", &[("outcome", "succeeded")], count).await
    }

    async fn reach(&self, name: &str, labels: &[(&str, &str)], count: usize) -> Result<()> {
        until(name, async || {
            let stalled = self.metric("objects", &[("state", "stalled")]).await?;
            ensure!(stalled == 0.0, "{stalled} objects stalled:\n{}", self.operator.process.log_tail(30));
            Ok((self.metric(name, labels).await? >= count as f64).then_some(()))
        })
        .await
    }

    pub fn peak_memory(&self) -> Result<Memory> {
        let status = self.proc_file("status")?;
        let mebibytes = |field: &str| {
            let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
            anyhow::Ok(kibibytes.with_context(|| format!("no {field}"))?.parse::<u64>()?.div_ceil(1024))
        };
        Ok(Memory { resident: mebibytes("VmHWM:")?, mapped_from_files: mebibytes("RssFile:")? })
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        // User and system time, in hundredths of a second.
        let ticks =
            self.proc_file("stat")?.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / 100.0)
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/{name}", self.operator.process.id()))?)
    }
}

/// How many calls there are of each action, the most frequent first.
pub fn by_action(calls: &Calls) -> String {
    let counts = calls.actions().into_iter().counts().into_iter().map(|(action, count)| (count, action));
    counts.sorted().rev().map(|(count, action)| format!("{count} {action}")).join(", ")
}

pub fn throttled(calls: &Calls) -> usize {
    let is_throttling = |code: &String| code.starts_with("Throttl") || code == "RequestLimitExceeded";
    calls.iter().filter(|call| call.error.as_ref().is_some_and(is_throttling)).count()
}
