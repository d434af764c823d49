//! Completing the name of a service, a job or a cron job from the cluster.

use std::time::Duration;

use clap::{Command, FromArgMatches};

use super::flags::KubernetesFlags;
use super::target::{ANY_KIND, SERVICES};
use super::{Host, task};
use crate::api::Metadata;
use crate::controller::lookup;

/// The first argument by which a completion script asks. The words that have been typed follow.
pub const REQUEST: &str = "__names";
/// A shell hangs for as long as this takes.
const PATIENCE: Duration = Duration::from_secs(3);

/// None unless the last of `words` is where a name goes. A cluster that does not answer has no names.
pub async fn complete(root: Command, words: &[String], host: &dyn Host) -> Option<Vec<String>> {
    const PLACEHOLDER: &str = "0-placeholder";
    let (word, earlier) = words.split_last().filter(|(word, _)| !word.starts_with('-'))?;
    let line = earlier.iter().map(String::as_str).chain([PLACEHOLDER]);
    let matches = root.no_binary_name(true).try_get_matches_from(line).ok()?;
    let (command, matches) = matches.subcommand()?;
    matches.try_get_raw("name").ok()??.find(|name| *name == PLACEHOLDER)?;
    let flags = KubernetesFlags::from_arg_matches(matches).ok()?;
    let kinds = match command {
        "status" | "logs" => ANY_KIND,
        "task" => task::KINDS,
        _ => SERVICES,
    };
    let mut names = Vec::new();
    let listing = async {
        let client = host.kube_client(&flags).await?;
        for kind in kinds {
            let objects = lookup::list(&client, *kind, &Some(client.default_namespace().into())).await?;
            let prefix = if kind.is_service() { String::new() } else { format!("{}/", kind.word()) };
            names.extend(objects.iter().map(|object| format!("{prefix}{}", object.meta().name())));
        }
        anyhow::Ok(())
    };
    let _ = tokio::time::timeout(PATIENCE, listing).await;
    names.retain(|name| name.starts_with(word));
    Some(names)
}
