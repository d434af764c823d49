mod live;
mod snapshot;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use self::live::Live;
use self::snapshot::{Snapshot, Standing};
use super::Host;
use super::output::{self, Format, FormatFlag, WARNING, escaped, styled};
use super::target::{Target, TargetFlags};
use crate::api::{EcsService, Kind};
use crate::aws::{Accounts, Aws};
use crate::controller::api_server::is_status;

const POLL: Duration = Duration::from_secs(2);

/// Show a service's resources, tasks and target health
///
/// The tree and its conditions come from Kubernetes. Deployments, tasks and targets are read from
/// AWS with your own credentials, and are left out without them.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator status web -n shop
  kubectl apply -f web.yaml && ecs-operator status web --watch --timeout 20m")]
pub struct Args {
    /// Follow the rollout, and exit with 0 once it is Ready or with 1 if it stalls
    #[arg(short, long)]
    watch: bool,
    /// Give up watching after this long, such as 90s or 20m
    #[arg(long, requires = "watch", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: FormatFlag,
    #[command(flatten)]
    target: TargetFlags,
}

pub async fn run(args: &Args, host: &dyn Host) -> Result<ExitCode> {
    let observer = Observer { host, target: args.target.connect(host).await?, aws: OnceCell::new() };
    let service = observer.target.service().await?;
    if args.watch {
        let watching = tokio::time::timeout(args.timeout.unwrap_or(Duration::MAX), watch(&observer, service, args));
        return watching.await.map_err(|_| anyhow!("the rollout did not end within the time-out"))?;
    }
    let snapshot = observer.snapshot(&service).await;
    match args.output.format {
        Format::Json => host.print_json(&snapshot)?,
        Format::Text => host.print(text::tree(&snapshot, observer.time()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a line for each change, which reads as well in a pipeline's log as on a terminal.
async fn watch(observer: &Observer<'_>, mut service: EcsService, args: &Args) -> Result<ExitCode> {
    let host = observer.host;
    let (uid, mut last) = (service.metadata.uid.clone(), None);
    loop {
        let now = observer.snapshot(&service).await;
        let time = observer.time();
        let is_over = now.standing != Standing::Reconciling;
        match args.output.format {
            Format::Json if last.as_ref() != Some(&now) => host.print(output::json_line(&now)?)?,
            Format::Json => {}
            Format::Text if is_over => {
                host.print(format_args!("{}{}", if last.is_some() { "\n" } else { "" }, text::tree(&now, time)))?
            }
            Format::Text => {
                text::progress(last.as_ref(), &now, time).into_iter().try_for_each(|line| host.print(line))?
            }
        }
        if is_over {
            return Ok(ExitCode::from(u8::from(now.standing == Standing::Stalled)));
        }
        last = Some(now);
        service = match next(host, &observer.target).await? {
            Some(service) if service.metadata.uid == uid => service,
            _ => bail!("the EcsService has been deleted"),
        };
    }
}

/// A rollout outlasts a restart of the API server, and so does watching it.
async fn next(host: &dyn Host, target: &Target) -> Result<Option<EcsService>> {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(POLL).await;
        match target.find().await {
            Err(error) if !is_status(&error, &[401, 403]) => {
                if !std::mem::replace(&mut has_warned, true) {
                    let cause = escaped(format!("{error:#}"));
                    host.remark(format_args!("{}: {cause}; trying again", styled(WARNING, "warning")))?;
                }
            }
            found => return found,
        }
    }
}

struct Observer<'a> {
    host: &'a dyn Host,
    target: Target,
    /// Reached once the service has something there.
    aws: OnceCell<Aws>,
}

impl Observer<'_> {
    fn time(&self) -> Timestamp {
        self.aws.get().map(|aws| aws.clock.clone()).unwrap_or_default().now()
    }

    async fn snapshot(&self, service: &EcsService) -> Snapshot {
        let resources = service.status.as_ref().map_or(&[][..], |status| &status.resources);
        if !resources.iter().any(|it| it.kind == Kind::Service) {
            return Snapshot::of(service, Ok(Live::default()));
        }
        let live = match self.aws.get_or_try_init(|| self.reach(service)).await {
            Ok(aws) => Live::read(aws, resources).await.map_err(|error| error.to_string()),
            Err(error) => Err(format!("{error:#}")),
        };
        Snapshot::of(service, live)
    }

    async fn reach(&self, service: &EcsService) -> Result<Aws> {
        let environment = self.target.environment(service).await?;
        let accounts = Accounts::read_only(self.host.sdk_config().await);
        Ok(accounts.reach(&environment.spec, &environment.status.unwrap_or_default()).await?.aws)
    }
}
