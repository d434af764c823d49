//! Running the operator's own commands. Arguments are split at white space.

use aws_config::{Region, SdkConfig};
use sandbox::Output;

use super::host::SimulatedHost;
use super::process::{Process, execute};
use crate::harness::Test;

impl Test {
    /// Runs `ecs-operator` as the cluster's administrator, with the test's AWS account.
    pub async fn cli(&self, arguments: &str) -> Output {
        self.cli_with_input(arguments, "").await
    }

    pub async fn cli_with_input(&self, arguments: &str, input: &str) -> Output {
        let host = SimulatedHost { stdin: input.into(), ..self.host(self.aws.sdk_config()) };
        self.within_timeout(arguments, run(arguments, host)).await
    }

    /// As a user whose own region is another than the operator's.
    pub async fn cli_in_region(&self, arguments: &str, region: &'static str) -> Output {
        let host = self.host(self.aws.sdk_config().into_builder().region(Region::new(region)).build());
        self.within_timeout(arguments, run(arguments, host)).await
    }

    /// Starts a command without waiting for it.
    pub fn spawn_cli(&self, arguments: &str) -> Process {
        Process::spawn(words(arguments), self.host(self.aws.sdk_config()), None)
    }

    fn host(&self, aws: SdkConfig) -> SimulatedHost {
        SimulatedHost { api_server: Some(self.api_server().clone()), aws: Some(aws), ..Default::default() }
    }
}

/// Runs `ecs-operator` with no cluster and no credentials.
pub async fn offline_cli(arguments: &str, input: &str) -> Output {
    run(arguments, SimulatedHost { stdin: input.into(), ..Default::default() }).await
}

async fn run(arguments: &str, host: SimulatedHost) -> Output {
    let code = execute(words(arguments), &host).await;
    let command = format!("ecs-operator {arguments}");
    Output { command, code: Some(code), stdout: host.stdout.text(), stderr: host.stderr.text() }
}

fn words(arguments: &str) -> Vec<String> {
    arguments.split_whitespace().map(Into::into).collect()
}
