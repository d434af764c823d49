use std::process::ExitCode;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::Host;
use super::output::{self, Format, FormatFlag};
use super::target::{SERVICES, TargetFlags};
use crate::controller::revisions;
use crate::rollout::history::{Entry, Outcome};

/// List a service's revisions, with their images, times and outcomes
///
/// A revision keeps its number, also when it is returned to.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator history web -n shop
  ecs-operator history web -o json")]
pub struct Args {
    #[command(flatten)]
    output: FormatFlag,
    #[command(flatten)]
    target: TargetFlags,
}

#[derive(Serialize)]
struct Row {
    revision: i64,
    /// When its latest rollout began.
    started: Timestamp,
    outcome: &'static str,
    images: Vec<String>,
    note: Option<String>,
}

pub async fn run(args: &Args, host: &dyn Host) -> Result<ExitCode> {
    let target = args.target.connect(host, SERVICES).await?;
    let entries = revisions::list(&target.client, target.object.meta()).await?;
    let rows = entries.iter().map(|entry| row(entry, &entries)).sorted_by_key(|row| row.revision).collect_vec();
    match args.output.format {
        Format::Json => host.print_json(&rows)?,
        Format::Text if rows.is_empty() => host.remark(format_args!("The {} has no revision yet.", target.title()))?,
        Format::Text => {
            let cells = rows.into_iter().map(|row| {
                let number = row.revision.to_string();
                let started = format!("{:.0}", row.started);
                [number, started, row.outcome.into(), row.images.join(", "), row.note.unwrap_or_default()]
            });
            host.print(output::table(["REVISION", "STARTED", "OUTCOME", "IMAGES", "NOTE"], cells))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(entry: &Entry, entries: &[Entry]) -> Row {
    let is = |other: Option<&Entry>| other.is_some_and(|other| other.order == entry.order);
    let outcome = match &entry.attempt.outcome {
        Outcome::Failed(_) => "Failed",
        Outcome::Running if is(entries.last()) => "RollingOut",
        Outcome::Running => "Unfinished",
        _ if is(serving(entries)) => "Serving",
        _ => "Replaced",
    };
    let pin = entries.last().and_then(|newest| newest.attempt.pin.as_ref());
    let is_found = entry.content.as_ref().is_some_and(|content| content.stored.found.is_some());
    let note = match entry.attempt.failed() {
        Some(failed) => Some(failed.failure.reason.clone()),
        None if pin.is_some_and(|pin| pin.number == entry.number()) => Some("rolled back to".into()),
        None => is_found.then(|| "as it was adopted".into()),
    };
    Row { revision: entry.number(), started: entry.attempt.started, outcome, images: images(entry), note }
}

/// The last that was rolled out.
pub fn serving(entries: &[Entry]) -> Option<&Entry> {
    entries.iter().rfind(|entry| entry.attempt.outcome.is_rolled_out())
}

/// None for a service as it was adopted, whose task definition is someone else's.
pub fn images(entry: &Entry) -> Vec<String> {
    let stored = entry.content.iter().map(|content| &content.stored).filter(|stored| stored.found.is_none());
    stored.flat_map(|stored| &stored.revision.spec.containers).map(|container| container.image.clone()).collect()
}
