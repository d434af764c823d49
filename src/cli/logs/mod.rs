mod feed;
mod reader;

use std::collections::VecDeque;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Duration;

use anstyle::AnsiColor;
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use regex::Regex;

use self::feed::Line;
pub use self::reader::Reader;
use super::Host;
use super::flags;
use super::output::{self, FAINT, Format, FormatFlag, STRONG, escaped, styled};
use super::target::{ANY_KIND, Target, TargetFlags};
use crate::model::connect;

const DEFAULT_SINCE: Duration = Duration::from_secs(60 * 60);
const POLL: Duration = Duration::from_secs(2);
const COLOURS: [AnsiColor; 4] = [AnsiColor::Cyan, AnsiColor::Magenta, AnsiColor::Blue, AnsiColor::Green];

/// Print what the containers of a service or a job have logged
///
/// Merges the CloudWatch streams of all its tasks by time, those of stopped and pre-deploy tasks
/// included. Each line starts with its container and the first characters of its task's id,
/// and names the step or the job that wrote it.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator logs web -n shop --since 15m
  ecs-operator logs web -f -c proxy --tail 20
  ecs-operator logs cronjob/nightly
  ecs-operator logs web -o json | jq -r .message")]
pub struct Args {
    /// Keep printing new lines
    #[arg(short, long)]
    follow: bool,
    /// Only this container, or service-connect for that proxy; may be repeated
    #[arg(short, long)]
    container: Vec<String>,
    /// How far back to start, such as 30s, 15m or 2d [default: 1h, or as far as the latest job]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Of the lines since then, only this many of the last
    #[arg(long, value_name = "LINES")]
    tail: Option<usize>,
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
    let mut target = args.target.connect(host, ANY_KIND).await?;
    check_containers(&target, &args.container)?;
    let mut reader = Reader::open(host, &target, args.installation_id.as_ref(), args.container.clone()).await?;
    let since = args.since.unwrap_or_else(|| default_since(&target, reader.now()));
    reader.start_at(reader.now().checked_sub(since).unwrap_or_default());
    reader.look_again(host, &target).await?;
    ensure!(!reader.containers().is_empty() || target.object.job_spec().is_some(), "there are no logs to read");

    let mut last_lines = match args.tail {
        Some(count) => tail(&mut reader, count).await?,
        None => VecDeque::new(),
    };
    let mut is_empty = args.tail != Some(0);
    let mut warned = Vec::<String>::new();
    loop {
        let next = if last_lines.is_empty() { reader.next().await } else { Ok(last_lines.pop_front()) };
        let warnings: Vec<String> = match next {
            Ok(Some(line)) => {
                let text = match args.output.format {
                    Format::Json => output::json_line(&line)?,
                    Format::Text => text(&line, &reader.containers(), args.timestamps),
                };
                if !host.print_while_read(text)? {
                    return Ok(ExitCode::SUCCESS);
                }
                is_empty = false;
                continue;
            }
            // A log group comes with the first deployment, which may be what is being followed.
            Ok(None) => {
                reader.missing_groups().map(|group| format!("the log group {group} does not exist yet")).collect()
            }
            Err(error) if args.follow && error.is_passing() => vec![format!("{error}; trying again")],
            Err(error) => bail!(error),
        };
        warnings.iter().filter(|it| !warned.contains(*it)).try_for_each(|warning| host.warn(warning))?;
        warned = warnings;
        if !args.follow {
            break;
        }
        tokio::time::sleep(POLL).await;
        // The streams that are known go on without the API server, which only tells of new steps and jobs.
        let _ = target.refresh().await;
        let _ = reader.look_again(host, &target).await;
    }
    if is_empty {
        let since = humantime::format_duration(since);
        host.remark(format_args!("Nothing was logged in the last {since}; --since looks further back."))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn check_containers(target: &Target, chosen: &[String]) -> Result<()> {
    let spec = target.object.task_spec();
    let proxy = spec.filter(|spec| spec.service_connect.is_some()).map(|_| connect::LOG_PREFIX);
    let names = spec.iter().flat_map(|spec| &spec.containers).map(|it| it.name.as_str()).chain(proxy).collect_vec();
    match chosen.iter().find(|name| !names.is_empty() && !names.contains(&name.as_str())) {
        Some(unknown) => {
            bail!(
                "the {} has no container {unknown}; choose from {}",
                target.object.kind().word(),
                names.iter().join(", ")
            )
        }
        None => Ok(()),
    }
}

fn default_since(target: &Target, now: Timestamp) -> Duration {
    let of_job = target.object.job().and_then(|job| job.status.as_ref()?.start_time.as_ref());
    let of_cron_job = target.object.cron_job().and_then(|it| it.status.as_ref()?.last_schedule_time.as_ref());
    let hours = of_job.or(of_cron_job).map_or(0, |time| now.duration_since(time.0).as_hours());
    DEFAULT_SINCE * u32::try_from(hours).unwrap_or_default().saturating_add(1)
}

/// CloudWatch gives the lines of several streams only from the oldest on.
async fn tail(reader: &mut Reader, count: usize) -> Result<VecDeque<Line>> {
    let mut lines = VecDeque::new();
    while let Some(line) = reader.next().await? {
        lines.push_back(line);
        if lines.len() > count {
            lines.pop_front();
        }
    }
    Ok(lines)
}

fn text(line: &Line, containers: &[String], with_time: bool) -> String {
    let width = containers.iter().map(String::len).max().unwrap_or_default();
    let colour = COLOURS[containers.iter().position(|it| *it == line.container).unwrap_or_default() % COLOURS.len()];
    let time = if with_time { format!("{} ", styled(FAINT, format!("{:.3}", line.time))) } else { String::new() };
    let source = styled(colour.on_default(), format!("{:width$} {:.8}", line.container, line.task));
    let run = line.step.iter().map(|step| ("step", step)).chain(line.job.iter().map(|job| ("job", job)));
    let mark = run.map(|(kind, name)| format!(" {}", styled(STRONG, format!("[{kind} {name}]")))).join("");
    // Each line of a message gets the prefix, so that none can pass for another container's.
    parts(&line.message).iter().map(|part| format!("{time}{source}{mark} {part}")).join("\n")
}

/// The lines of a message, as they are safe to print.
pub fn parts(message: &str) -> Vec<String> {
    // A program's own colours would only be spelled out.
    static STYLES: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("the pattern is valid"));
    let message = STYLES.replace_all(message, "");
    let parts = message.trim_end_matches(['\r', '\n']).split('\n');
    parts.map(|part| part.trim_end_matches('\r').split('\t').map(escaped).join("\t")).collect()
}
