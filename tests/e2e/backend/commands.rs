//! Running kubectl, Helm and the operator's own commands, from the repository's root.
//!
//! Arguments are split at white space. For anything else, build a `Command` and `sandbox::run` it.

use std::path::Path;
use std::process::Command;

use sandbox::{Output, Scratch, tools};

use super::replica::BINARY;
use crate::harness::Test;

impl Test {
    pub async fn kubectl(&self, arguments: &str) -> Output {
        self.kubectl_with_input(arguments, "").await
    }

    pub async fn kubectl_with_input(&self, arguments: &str, input: &str) -> Output {
        run(self.command("kubectl").await, arguments, input).await
    }

    /// A test that changes the operator's own release needs its own cluster.
    pub async fn helm(&self, arguments: &str) -> Output {
        run(self.command("helm").await, arguments, "").await
    }

    /// Runs `ecs-operator` with an administrator's kubeconfig and the test's AWS account.
    pub async fn cli(&self, arguments: &str) -> Output {
        self.cli_with_input(arguments, "").await
    }

    pub async fn cli_with_input(&self, arguments: &str, input: &str) -> Output {
        run(self.cli_command(), arguments, input).await
    }

    pub fn cli_command(&self) -> Command {
        let kubeconfig = self.cluster().kubeconfig();
        let mut command = tools::isolated(Path::new(BINARY), kubeconfig.parent().unwrap());
        command.envs(self.aws.env()).env("KUBECONFIG", &kubeconfig).current_dir(tools::repository());
        command
    }

    /// A command for an installed program, as the cluster's administrator.
    pub async fn command(&self, program: &str) -> Command {
        // It may apply the first service.
        self.record_baseline().await;
        self.cluster().command(program).unwrap()
    }

    /// Call before changing what a wipe would not put back, such as CRDs or RBAC.
    pub fn spoil_cluster(&self) {
        self.site.spoil();
    }
}

/// Runs `ecs-operator` with no cluster and no credentials.
pub async fn offline_cli(arguments: &str, input: &str) -> Output {
    run_offline(Path::new(BINARY), arguments, input).await
}

/// Runs an installed program, such as `helm` or `kustomize`, with no cluster.
pub async fn offline_tool(program: &str, arguments: &str, input: &str) -> Output {
    run_offline(&tools::path(program).unwrap(), arguments, input).await
}

async fn run_offline(program: &Path, arguments: &str, input: &str) -> Output {
    let home = Scratch::new().unwrap();
    let mut command = tools::isolated(program, &home);
    command.current_dir(tools::repository());
    run(command, arguments, input).await
}

async fn run(mut command: Command, arguments: &str, input: &str) -> Output {
    command.args(arguments.split_whitespace());
    sandbox::run(command, input).await.unwrap()
}
