use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Host};

/// Print a shell's completion script for ecs-operator
///
/// For `kubectl ecs`, link the binary as kubectl_complete-ecs instead: kubectl's own completion
/// then asks it.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  source <(ecs-operator completions bash)
  ecs-operator completions fish > ~/.config/fish/completions/ecs-operator.fish")]
pub struct Args {
    /// The shell to write it for
    shell: Shell,
}

pub fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ecs-operator", &mut script);
    // For bash, clap_complete spells the hyphen of the program's name in two ways, which then never match.
    let script = String::from_utf8(script)?.replace("ecs__subcmd__operator", "ecs__operator");
    host.print(script.trim_end())?;
    Ok(ExitCode::SUCCESS)
}
