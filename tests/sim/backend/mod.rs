//! What the harness runs on here: the operator, an API server and AWS in this thread, on a paused clock.

mod commands;
mod host;
mod log;
mod process;
mod replica;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use aws_smithy_async::time::SharedTimeSource;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use sandbox::cluster::AuditLog;
use sandbox::{ApiServer, Release, RenderedChart};
use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::commands::offline_cli;
pub use self::process::Process;
pub use self::replica::Replica;
use crate::harness::{Aws, Mark, Setup, Test, items, text};

#[derive(Default)]
pub struct Options {
    seed: Option<u64>,
}

/// A cluster with the chart installed.
pub struct Site {
    api_server: ApiServer,
    chart: RenderedChart,
}

impl Site {
    pub async fn client(&self) -> Result<kube::Client> {
        Ok(self.api_server.client("default"))
    }

    pub fn audit_log(&self) -> AuditLog {
        self.api_server.audit_log()
    }

    pub fn arguments(&self) -> &[String] {
        &self.chart.arguments
    }
}

/// The intervals and the rate factor are the chart's own.
pub fn default_values() -> Value {
    Release::real_values()
}

pub fn timeout() -> Duration {
    Duration::from_secs(2 * 3600)
}

/// The pause between two tries of a check. It grows, since most waits last minutes.
pub fn poll_interval(waited: Duration) -> Duration {
    (waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(10))
}

/// A cluster, and a new AWS account unless one is given.
pub async fn start(options: Options, values: Value, aws: Option<Arc<Aws>>) -> Result<(Site, Arc<Aws>)> {
    let aws = aws.unwrap_or_else(|| {
        let from_environment =
            || std::env::var("SIM_SEED").map_or(0, |seed| seed.parse().expect("SIM_SEED is a number"));
        fastrand::seed(options.seed.unwrap_or_else(from_environment));
        Arc::new(Aws::in_process())
    });
    let api_server = ApiServer::new(SharedTimeSource::new(aws.clock()));
    let namespaces = Api::<Namespace>::all(api_server.client("default"));
    for name in items(&values["watchNamespaces"]).iter().filter(|name| *name != "default") {
        namespaces.create(&Default::default(), &serde_json::from_value(json!({"metadata": {"name": name}}))?).await?;
    }
    Ok((Site { api_server, chart: RenderedChart::with(&values)? }, aws))
}

impl Setup {
    /// Seeds every id and latency. The default is `SIM_SEED`, or else 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }
}

impl Test {
    pub fn api_server(&self) -> &ApiServer {
        &self.site.api_server
    }

    pub fn stop_api_server(&self) {
        self.api_server().stop();
    }

    pub fn start_api_server(&self) {
        self.api_server().start();
    }

    /// Waits until the operator has written nothing for two status intervals, and marks that moment.
    #[track_caller]
    pub fn settle(&self) -> impl Future<Output = Mark> {
        let quiet = humantime::parse_duration(self.flag("--status-interval")).unwrap() * 2;
        let (mut mark, mut since) = (self.mark(), Instant::now());
        self.eventually("the operator to stop writing", async move || {
            if !self.writes_since(&mark).is_empty() || !self.kube_writes_since(&mark).is_empty() {
                (mark, since) = (self.mark(), Instant::now());
            }
            (since.elapsed() > quiet).then(|| mark.clone())
        })
    }

    pub(crate) fn last_events(&self) -> String {
        let events = self.api_server().objects("events").into_iter();
        let events = events.sorted_by_key(|event| text(&event["eventTime"]).to_owned()).tail(40);
        let line = |event: Value| {
            let fields = [&event["eventTime"], &event["regarding"]["name"], &event["reason"], &event["note"]];
            fields.map(text).join(" ")
        };
        events.map(line).join("\n")
    }
}
