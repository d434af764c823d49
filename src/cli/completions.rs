use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Host, names};

/// Print a shell's completion script for ecs-operator
///
/// Those for bash, zsh and fish also complete the names of services and jobs, from the cluster.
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
    host.print(with_names(args.shell, &script).trim_end())?;
    Ok(ExitCode::SUCCESS)
}

/// Makes a script ask this program for the names of objects.
fn with_names(shell: Shell, script: &str) -> String {
    let ask = format!("ecs-operator {}", names::REQUEST);
    match shell {
        Shell::Bash => format!(
            r#"{script}
_ecs_operator_with_names() {{
    COMPREPLY=($({ask} "${{COMP_WORDS[@]:1:COMP_CWORD}}" 2>/dev/null))
    [[ ${{#COMPREPLY[@]}} -gt 0 ]] || _ecs__operator "$@"
}}
complete -F _ecs_operator_with_names -o bashdefault -o default ecs-operator"#
        ),
        Shell::Zsh => {
            let names = format!(r#"{{compadd -- ${{(f)"$({ask} "${{(@)words[1,CURRENT]}}" 2>/dev/null)"}}}}"#);
            script.replace("cronjob/NAME:_default", &format!("cronjob/NAME:{names}"))
        }
        Shell::Fish => format!(
            r#"{script}complete -c ecs-operator -a '({ask} (commandline -opc)[2..] (commandline -ct | string collect -a))'"#
        ),
        _ => script.into(),
    }
}
