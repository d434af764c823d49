//! Running under the names by which kubectl finds a plugin and its completions.

use std::ffi::OsString;
use std::path::Path;

use clap::Command;

const BINARY: &str = "ecs-operator";

#[derive(Clone, Copy, PartialEq)]
pub enum Invocation {
    Direct,
    /// As `kubectl-ecs`.
    Plugin,
    /// As `kubectl_complete-ecs`, with the words typed so far.
    PluginCompletion,
}

impl Invocation {
    pub fn of(arguments: &[OsString]) -> Self {
        match arguments.first().and_then(|program| Path::new(program).file_stem()?.to_str()) {
            Some("kubectl-ecs") => Self::Plugin,
            Some("kubectl_complete-ecs") => Self::PluginCompletion,
            _ => Self::Direct,
        }
    }

    /// Makes usage and examples show the command as the user types it.
    pub fn name(self, command: Command) -> Command {
        let typed = if self == Self::Direct { BINARY } else { "kubectl ecs" };
        command.bin_name(typed).mut_subcommands(|subcommand| match subcommand.get_after_long_help() {
            Some(examples) => {
                let examples = examples.to_string().replace(&format!("{BINARY} "), &format!("{typed} "));
                subcommand.after_long_help(examples)
            }
            None => subcommand,
        })
    }
}

/// The answer that kubectl expects: a candidate for the last of `words` on each line, then a directive.
/// `names` is set where the name of an object goes.
pub fn completions(mut root: Command, words: &[String], names: Option<Vec<String>>) -> String {
    const FILES: &str = ":0";
    const NO_FILES: &str = ":4";
    root.build();
    let (word, earlier) = words.split_last().map_or(("", &[][..]), |(word, earlier)| (word, earlier));
    let command = earlier.first().and_then(|name| root.find_subcommand(name));
    let flags = || command.unwrap_or(&root).get_arguments().filter(|it| !it.is_positional());
    let spellings = |flag: &clap::Arg| {
        flag.get_long()
            .map(|long| format!("--{long}"))
            .into_iter()
            .chain(flag.get_short().map(|short| format!("-{short}")))
    };
    let open_flag =
        flags().find(|flag| flag.get_action().takes_values() && spellings(flag).any(|it| Some(&it) == earlier.last()));
    let described = |name: String, help: Option<&clap::builder::StyledStr>| match help {
        Some(help) => format!("{name}\t{help}"),
        None => name,
    };
    let candidates: Vec<String> = match (open_flag, command) {
        (Some(flag), _) => flag.get_possible_values().iter().map(|it| it.get_name().into()).collect(),
        _ if word.starts_with('-') => {
            flags().filter_map(|it| Some(described(spellings(it).next()?, it.get_help()))).collect()
        }
        (_, None) => root.get_subcommands().map(|it| described(it.get_name().into(), it.get_about())).collect(),
        _ => names.clone().unwrap_or_default(),
    };
    let directive = if candidates.is_empty() && names.is_none() { FILES } else { NO_FILES };
    let matching = candidates.into_iter().filter(|it| it.starts_with(word));
    matching.chain([directive.into()]).collect::<Vec<_>>().join("\n")
}
