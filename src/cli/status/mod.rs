mod live;
mod phase;
mod snapshot;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use self::live::Live;
use self::phase::Phase;
use self::snapshot::Snapshot;
use super::Host;
use super::output::{self, Format, FormatFlag};
use super::target::{ANY_KIND, Target, TargetFlags};
use crate::api::Kind;
use crate::aws::{Accounts, Aws};

/// Show the resources, tasks and target health of a service, or how a job is doing
///
/// The tree and its conditions come from Kubernetes. Deployments, tasks and targets are read from
/// AWS with your own credentials, and are left out without them.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator status web -n shop
  ecs-operator status job/migrate --watch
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
    let mut observer = Observer { host, target: args.target.connect(host, ANY_KIND).await?, aws: OnceCell::new() };
    if args.watch {
        let watching = tokio::time::timeout(args.timeout.unwrap_or(Duration::MAX), watch(&mut observer, args));
        return watching.await.map_err(|_| anyhow!("it did not end within the time-out"))?;
    }
    let snapshot = observer.snapshot().await;
    match args.output.format {
        Format::Json => host.print_json(&snapshot)?,
        Format::Text => host.print(text::tree(&snapshot, observer.time()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a line for each change, which reads as well in a pipeline's log as on a terminal.
async fn watch(observer: &mut Observer<'_>, args: &Args) -> Result<ExitCode> {
    let host = observer.host;
    let mut last = None;
    loop {
        let now = observer.snapshot().await;
        let time = observer.time();
        let is_over = now.phase != Phase::Reconciling;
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
            return Ok(ExitCode::from(u8::from(now.phase == Phase::Stalled)));
        }
        last = Some(now);
        observer.target.poll(host).await?;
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

    async fn snapshot(&self) -> Snapshot {
        let has_seen_inputs = phase::has_seen_inputs(&self.target).await;
        let live = self.live().await.map_err(|error| format!("{error:#}"));
        Snapshot::of(&self.target.object, has_seen_inputs, live, self.time())
    }

    async fn live(&self) -> Result<Live> {
        let status = self.target.object.service().and_then(|service| service.status.as_ref());
        let resources = status.map_or(&[][..], |status| &status.resources);
        if !resources.iter().any(|it| it.kind == Kind::Service) {
            return Ok(Live::default());
        }
        let aws = self.aws.get_or_try_init(|| self.reach()).await?;
        Live::read(aws, resources).await.map_err(|error| anyhow!("{error}"))
    }

    async fn reach(&self) -> Result<Aws> {
        let environment = self.target.environment().await?;
        let accounts = Accounts::read_only(self.host.sdk_config().await);
        Ok(accounts.reach(&environment.spec, &environment.status.unwrap_or_default()).await?.aws)
    }
}
