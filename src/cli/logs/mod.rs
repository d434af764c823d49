mod feed;

use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Duration;

use anstyle::AnsiColor;
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use regex::Regex;

use self::feed::{Feed, Line};
use super::Host;
use super::flags;
use super::output::{self, FAINT, Format, FormatFlag, WARNING, escaped, styled};
use super::target::TargetFlags;
use crate::api::EcsEnvironmentSpec;
use crate::aws::Accounts;
use crate::model::names::{Owner, ServiceName};
use crate::model::task;

const POLL: Duration = Duration::from_secs(2);
const COLOURS: [AnsiColor; 4] = [AnsiColor::Cyan, AnsiColor::Magenta, AnsiColor::Blue, AnsiColor::Green];

/// Print what a service's containers have logged
///
/// Merges the CloudWatch streams of all its tasks by time, those of stopped and pre-deploy tasks
/// included. Each line starts with its container and the first characters of its task's id.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator logs web -n shop --since 15m
  ecs-operator logs web -f -c proxy
  ecs-operator logs web -o json | jq -r .message")]
pub struct Args {
    /// Keep printing new lines
    #[arg(short, long)]
    follow: bool,
    /// Only this container; may be repeated
    #[arg(short, long)]
    container: Vec<String>,
    /// How far back to start, such as 30s, 15m or 2d
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Duration,
    /// Start each line with its time
    #[arg(long)]
    timestamps: bool,
    /// The installation that manages it [default: the one in the environment's status]
    #[arg(long, env = "ECS_OPERATOR_INSTALLATION_ID", value_parser = flags::installation_id)]
    installation_id: Option<String>,
    #[command(flatten)]
    output: FormatFlag,
    #[command(flatten)]
    target: TargetFlags,
}

pub async fn run(args: &Args, host: &dyn Host) -> Result<ExitCode> {
    let mut feeds = feeds(args, host).await?;
    let containers = feeds.iter().map(|feed| feed.container.clone()).collect_vec();
    let (mut is_empty, mut warned) = (true, Vec::<String>::new());
    loop {
        let warnings: Vec<String> = match feed::earliest(&mut feeds).await {
            Ok(Some(line)) => {
                let text = match args.output.format {
                    Format::Json => output::json_line(&line)?,
                    Format::Text => text(&line, &containers, args.timestamps),
                };
                if !host.print_while_read(text)? {
                    return Ok(ExitCode::SUCCESS);
                }
                is_empty = false;
                continue;
            }
            // A log group comes with the first deployment, which may be what is being followed.
            Ok(None) => (feeds.iter().filter_map(Feed::missing_group).unique())
                .map(|group| format!("the log group {group} does not exist yet"))
                .collect(),
            Err(error) if args.follow && error.is_passing() => vec![format!("{error}; trying again")],
            Err(error) => bail!(error),
        };
        warnings.iter().filter(|it| !warned.contains(*it)).try_for_each(|warning| warn(host, warning))?;
        warned = warnings;
        if !args.follow {
            break;
        }
        tokio::time::sleep(POLL).await;
        feeds.iter_mut().for_each(Feed::look_again);
    }
    if is_empty {
        let since = humantime::format_duration(args.since);
        host.remark(format_args!("Nothing was logged in the last {since}; --since looks further back."))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn warn(host: &dyn Host, message: impl std::fmt::Display) -> std::io::Result<()> {
    host.remark(format_args!("{}: {}", styled(WARNING, "warning"), escaped(message)))
}

/// One for each chosen container that logs to CloudWatch. The spec says where, so the logs of a
/// first deployment can be read even after it has been undone.
async fn feeds(args: &Args, host: &dyn Host) -> Result<Vec<Feed>> {
    let target = args.target.connect(host).await?;
    let service = target.service().await?;
    let names = service.spec.containers.iter().map(|it| &it.name).collect_vec();
    if let Some(unknown) = args.container.iter().find(|it| !names.contains(it)) {
        bail!("the service has no container {unknown}; choose from {}", names.iter().join(", "));
    }
    let environment = target.environment(&service).await?;
    let status = environment.status.unwrap_or_default();
    let installation = args.installation_id.as_ref().or(status.installation_id.as_ref());
    let installation =
        installation.context("the operator has not seen its environment yet, so give --installation-id")?;
    let name = ServiceName::new(&service.namespace().unwrap_or_default(), &service.name_any());
    let owner = Owner::environment(installation, service.spec.environment_name()).with_service(name);

    let accounts = Accounts::read_only(host.sdk_config().await);
    let aws = accounts.reach(&environment.spec, &status).await?.aws;
    let home = aws.location.region.clone();
    let start = aws.clock.now().checked_sub(args.since).unwrap_or_default().max(Timestamp::UNIX_EPOCH);
    let mut feeds = Vec::new();
    for container in &service.spec.containers {
        if !args.container.is_empty() && !args.container.contains(&container.name) {
            continue;
        }
        let Some(streams) = task::log_streams(&service.spec, container, owner.names(&home)) else {
            warn(
                host,
                format_args!("the container {} does not log to CloudWatch with the awslogs driver", container.name),
            )?;
            continue;
        };
        if streams.prefix.is_none() {
            let (name, group) = (&container.name, &streams.group);
            warn(
                host,
                format_args!("the container {name} has no stream prefix, so all of {group} is shown as its output"),
            )?;
        }
        let region = streams.region.clone().or(Some(home.clone()));
        let account = accounts.reach(&EcsEnvironmentSpec { region, ..environment.spec.clone() }, &status).await?;
        feeds.push(Feed::new(account.aws, &container.name, streams, start));
    }
    ensure!(!feeds.is_empty(), "there are no logs to read");
    Ok(feeds)
}

fn text(line: &Line, containers: &[String], with_time: bool) -> String {
    // A program's own colours would only be spelled out.
    static STYLES: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("the pattern is valid"));
    let width = containers.iter().map(String::len).max().unwrap_or_default();
    let colour = COLOURS[containers.iter().position(|it| *it == line.container).unwrap_or_default() % COLOURS.len()];
    let time = if with_time { format!("{} ", styled(FAINT, format!("{:.3}", line.time))) } else { String::new() };
    let source = styled(colour.on_default(), format!("{:width$} {:.8}", line.container, line.task));
    // Each line of a message gets the prefix, so that none can pass for another container's.
    let message = STYLES.replace_all(&line.message, "");
    let parts = message.trim_end_matches(['\r', '\n']).split('\n');
    parts
        .map(|part| format!("{time}{source} {}", part.trim_end_matches('\r').split('\t').map(escaped).join("\t")))
        .join("\n")
}
