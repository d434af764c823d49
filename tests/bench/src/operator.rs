//! An operator process, and what can be measured of it.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sandbox::aws::{Aws, Mark};
use sandbox::cluster::AuditLog;
use sandbox::{Cluster, Operator, Release, http_get, sum_of_metric};

use crate::fleet::until;

/// In MiB.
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
    /// `flags`, each as `--name=value`, stand in for the chart's.
    pub async fn start(binary: &Path, cluster: &Cluster, release: &Release, aws: &Aws, flags: &[&str]) -> Result<Self> {
        let mut release = release.clone();
        for flag in flags {
            release.arguments.retain(|argument| argument.split('=').next() != flag.split('=').next());
            release.arguments.push(flag.to_string());
        }
        let (started, mark, audit) = (Instant::now(), aws.mark(), cluster.audit_log());
        let mut operator = Operator::spawn(binary, cluster, &release, aws.env())?;
        operator.ready().await?;
        Ok(Self { operator, started, mark, audit })
    }

    /// How often it has written to AWS and to the API server.
    pub fn writes(&self, aws: &Aws) -> Result<(usize, usize)> {
        let to_kubernetes = self.audit.requests()?.iter().filter(|request| request.is_write()).count();
        Ok((aws.calls_since(self.mark).writes().len(), to_kubernetes))
    }

    /// The sum of a metric's series that have all these labels.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let (_, text) = http_get(self.operator.url() + "/metrics").await?;
        Ok(sum_of_metric(&text, name, labels))
    }

    /// Waits until it has found this many services `Ready`.
    pub async fn all_ready(&self, count: usize) -> Result<()> {
        until("the services", async || {
            let stalled = self.metric("objects", &[("state", "stalled")]).await?;
            ensure!(stalled == 0.0, "{stalled} objects stalled:\n{}", self.operator.process.log_tail(30));
            let ready = self.metric("objects", &[("kind", "EcsService"), ("state", "ready")]).await?;
            Ok((ready >= count as f64).then_some(()))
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
