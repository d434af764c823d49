//! The operator in an AWS account, under the role that `setup` prints, and a report of where AWS differs.

pub mod life_cycle;
mod object;
mod options;
mod probes;
mod report;
mod role;

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_config::SdkConfig;
use sandbox::{Cluster, Operator, Output, Release, Scratch, run, tools};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::life_cycle::LifeCycle;
pub use self::options::Options;
use self::report::{Assumption, Finding, Report};
use self::role::Role;

const GROUP: &str = "ecs-operator.dev";
const POLL: Duration = Duration::from_millis(300);

pub struct Trial<F> {
    pub options: Options,
    pub binary: PathBuf,
    /// The variables that tell the operator's SDK who and where it is.
    pub credentials: Vec<(String, String)>,
    /// The same for this process's own calls.
    pub aws: SdkConfig,
    /// The chart's values.
    pub values: Value,
    /// How long AWS may take to show a write.
    pub lag: Duration,
    /// Whether a GET of a URL succeeds.
    pub answers: F,
}

impl<F: AsyncFn(&str) -> bool> Trial<F> {
    /// Fails if a step does, or if AWS differs. Once anything has been tried, there is a report either way.
    pub async fn run(mut self, interrupted: impl Future<Output = ()>) -> Result<()> {
        // An id of its own keeps it from everything that another installation or run has made.
        let installation = format!("test-{:08x}", fastrand::u32(..));
        self.values["installationId"] = installation.as_str().into();
        self.values["defaultEnvironment"] = json!({"create": false});
        self.values["readSecrets"] = true.into();
        self.credentials.push(("AWS_REGION".into(), self.options.region.clone()));
        let role = Role::plan(&self.aws, &self.binary, &self.options.account_id, &installation).await?;

        let mut report = Report::new(&self.options.region);
        let outcome = self.run_under(&role, &mut report, interrupted).await;
        let outcome = both(outcome, role.delete(self.lag).await);

        let text = report.render(&outcome);
        say(format!("\n{text}"));
        let path = self.options.report.display();
        std::fs::write(&self.options.report, text).with_context(|| format!("writing {path}"))?;
        say(format!("==> That report is in {path}. Please read it, and then send it to the maintainers"));
        outcome?;
        ensure!(!report.has_differences(), "AWS differs from what the operator assumes");
        say("==> Passed");
        Ok(())
    }

    async fn run_under(&self, role: &Role, report: &mut Report, interrupted: impl Future<Output = ()>) -> Result<()> {
        let installation = &role.installation;
        say(format!("==> Starting a local API server and the operator, as the installation {installation}"));
        let cluster = Cluster::start().await?;
        let release = Release::install(&cluster, &self.values).await?;
        let start_operator = async || {
            let mut operator = Operator::spawn(&self.binary, &cluster, &release, self.credentials.clone())?;
            operator.ready().await.map(|()| operator)
        };
        let mut operator = start_operator().await?;
        let life_cycle = LifeCycle::new(self, &cluster, role).await?;

        // The role and the probes make things that only they can remove, so neither is cut short.
        let outcome = async {
            report.step("Making the role, policies and boundary of `setup`");
            role.create(self.lag).await?;
            let lived = tokio::select! {
                biased;
                () = interrupted => bail!("interrupted"),
                outcome = life_cycle.live(report) => outcome,
                status = exit_of(&mut operator) => Err(anyhow!("the operator ended with {status}")),
            };
            report.record(Assumption::PoliciesSuffice, Ok(finding_on_policies(&lived)));
            if let Err(error) = &lived {
                say(format!("error: {error:#}"));
                report.failed(operator.process.log_tail(20));
            }
            // Most need little of the life cycle, so they are worth making after a failure too.
            report.step("Trying the other assumptions");
            both(lived, probes::run(&self.aws, role, &life_cycle.statuses().await?, self.lag, report).await)
        }
        .await;

        report.step("Deleting everything (Ctrl-C does not stop this)");
        let clean_up = async {
            if operator.process.exit_status().is_some() {
                operator = start_operator().await?;
            }
            life_cycle.delete().await
        };
        let cleaned = clean_up.await.with_context(|| {
            format!("resources may be left in AWS; they have the tag {GROUP}/installation={installation}")
        });
        if let Err(error) = &cleaned {
            report.record(Assumption::PoliciesSuffice, Ok(finding_on_failure(error)));
        }
        both(outcome, cleaned)?;

        report.step("Searching the account for anything left");
        let orphans = ["orphans", "--output=json", "--installation-id", installation];
        let found: Value = self.command(&cluster, &orphans, "").await?.checked()?.parse()?;
        ensure!(found["orphans"] == json!([]), "these are left in AWS: {:#}", found["orphans"]);
        Ok(())
    }

    /// Runs `ecs-operator` with the user's credentials.
    async fn command(&self, cluster: &Cluster, arguments: &[&str], input: &str) -> Result<Output> {
        let mut variables = self.credentials.clone();
        variables.push(("KUBECONFIG".into(), cluster.kubeconfig().display().to_string()));
        command(&self.binary, arguments, variables, input).await
    }
}

/// Neither error hides the other.
fn both(first: Result<()>, second: Result<()>) -> Result<()> {
    match (first, second) {
        (Err(first), Err(second)) => bail!("{first:#}\nAnd then: {second:#}"),
        (first, second) => first.and(second),
    }
}

fn finding_on_policies(lived: &Result<()>) -> Finding {
    match lived {
        Ok(()) => Finding::held("every step passed under them; DNS records and certificates were not tried"),
        Err(error) => finding_on_failure(error),
    }
}

fn finding_on_failure(error: &anyhow::Error) -> Finding {
    let message = format!("{error:#}");
    if ["AccessDenied", "not authorized", "may not call"].iter().any(|sign| message.contains(sign)) {
        Finding::differs(message)
    } else {
        Finding::not_seen("a step failed for another cause")
    }
}

async fn command(binary: &Path, arguments: &[&str], variables: Vec<(String, String)>, input: &str) -> Result<Output> {
    let home = Scratch::new()?;
    let mut command = tools::isolated(binary, &home);
    command.args(arguments).envs(variables);
    run(command, input).await
}

/// Tries again until it succeeds or `patience` is up.
async fn eventually<T>(patience: Duration, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = tokio::time::Instant::now() + patience;
    loop {
        match attempt().await {
            Err(_) if tokio::time::Instant::now() < deadline => sleep(patience / 60).await,
            outcome => return outcome,
        }
    }
}

async fn exit_of(operator: &mut Operator) -> std::process::ExitStatus {
    loop {
        match operator.process.exit_status() {
            Some(status) => return status,
            None => sleep(POLL).await,
        }
    }
}

/// Unlike `println`, it does not panic once the terminal is closed, which would end the clean-up.
fn say(line: impl Display) {
    if cfg!(test) {
        // The test runner captures only this.
        return println!("{line}");
    }
    writeln!(std::io::stdout(), "{line}").ok();
}
