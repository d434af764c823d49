//! The command line: one file for each command.

mod completions;
mod crds;
mod doctor;
mod exec;
mod flags;
mod history;
mod host;
mod iam_policy;
mod import;
mod logs;
mod names;
mod orphans;
mod output;
mod plan;
mod plugin;
mod release;
mod rollback;
mod run;
mod setup;
mod status;
mod target;
mod task;
mod validate;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use futures::future::LocalBoxFuture;

pub use self::flags::KubernetesFlags;
pub use self::host::Host;
use self::plugin::Invocation;

/// Runs Amazon ECS services and jobs from Kubernetes manifests.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 fine, 1 error, 2 wrong usage.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Crds(crds::Args),
    Setup(setup::Args),
    IamPolicy(iam_policy::Args),
    Doctor(doctor::Args),
    Orphans(orphans::Args),
    Validate(validate::Args),
    Plan(plan::Args),
    Status(status::Args),
    Logs(logs::Args),
    History(history::Args),
    Rollback(rollback::Args),
    Promote(release::PromoteArgs),
    Abort(release::AbortArgs),
    Restart(release::RestartArgs),
    Task(task::Args),
    Exec(exec::Args),
    Import(import::Args),
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
// One for each of a large node's cores would each keep memory of its own.
#[tokio::main(worker_threads = 2)]
pub async fn main() -> ExitCode {
    execute(std::env::args_os().collect(), &host::Process).await
}

/// Runs a command line, whose first word is the program's name. Dropping the future stops the command.
pub fn execute(arguments: Vec<OsString>, host: &dyn Host) -> LocalBoxFuture<'_, ExitCode> {
    Box::pin(async move {
        dispatch(arguments, host).await.unwrap_or_else(|error| {
            let label = output::styled(output::BAD, "error");
            let cause = format!("{error:#}");
            // With standard error gone too, only the exit status is left to tell.
            let _ = host.remark(format_args!("{label}: {}", output::escaped(cause)));
            ExitCode::FAILURE
        })
    })
}

async fn dispatch(arguments: Vec<OsString>, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let invocation = Invocation::of(&arguments);
    let words: Vec<_> = arguments.iter().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    if invocation == Invocation::PluginCompletion {
        let names = names::complete(Cli::command(), &words, host).await;
        host.print(plugin::completions(Cli::command(), &words, names))?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some((_, typed)) = words.split_first().filter(|(first, _)| *first == names::REQUEST) {
        names::complete(Cli::command(), typed, host).await.iter().flatten().try_for_each(|name| host.print(name))?;
        return Ok(ExitCode::SUCCESS);
    }
    let matches = invocation.name(Cli::command()).try_get_matches_from(arguments);
    let command = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli.command,
        // Help and the version end up here too.
        Err(error) => {
            let text = error.render().ansi().to_string();
            if error.use_stderr() { host.remark(text.trim_end()) } else { host.print(text.trim_end()) }?;
            return Ok(ExitCode::from(u8::try_from(error.exit_code())?));
        }
    };
    match command {
        Command::Run(args) => run::run(&args, host).await,
        Command::Setup(args) => setup::run(&args, host),
        Command::IamPolicy(args) => iam_policy::run(&args, host),
        Command::Doctor(args) => doctor::run(&args, host).await,
        Command::Orphans(args) => orphans::run(&args, host).await,
        Command::Crds(args) => crds::run(&args, host),
        Command::Validate(args) => validate::run(&args, host),
        Command::Plan(args) => plan::run(&args, host).await,
        Command::Status(args) => status::run(&args, host).await,
        Command::Logs(args) => logs::run(&args, host).await,
        Command::History(args) => history::run(&args, host).await,
        Command::Rollback(args) => rollback::run(&args, host).await,
        Command::Promote(args) => release::promote(&args, host).await,
        Command::Abort(args) => release::abort(&args, host).await,
        Command::Restart(args) => release::restart(&args, host).await,
        Command::Task(args) => task::run(&args, host).await,
        Command::Exec(args) => exec::run(&args, host).await,
        Command::Completions(args) => completions::run(&args, host),
        Command::Import(args) => import::run(&args, host).await,
    }
}
