//! The operator's binary, run as the chart's Pod would run it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{Cluster, Container, Port, Process, Release, Scratch, answers, tools};

const LOG: &str = "operator.log";

pub struct Operator {
    pub process: Process,
    url: String,
    _place: Place,
    scratch: Scratch,
}

/// What has to last as long as it runs.
#[expect(dead_code, reason = "they are only held")]
enum Place {
    Port(Port),
    Container(Box<Container>),
}

impl Operator {
    /// Starts `binary` with the release's arguments and service account, and `env` on top.
    pub fn spawn(binary: &Path, cluster: &Cluster, release: &Release, env: Vec<(String, String)>) -> Result<Self> {
        let (scratch, port) = (Scratch::new()?, Port::reserve()?);
        let pod_name = format!("{}-{:05x}", Release::NAME, fastrand::u32(..1 << 20));
        let kubeconfig = scratch.join("kubeconfig");
        cluster.write_kubeconfig(&kubeconfig, &release.token, Release::NAMESPACE)?;

        let mut command = tools::isolated(binary, &scratch);
        // As an installed binary would, it runs outside the checkout.
        command.current_dir(&*scratch);
        add_arguments(&mut command, release, &port);
        // Parsing the system's certificates is a quarter of a short run, and only the real AWS needs them.
        if is_emulated(&env) {
            command.env("SSL_CERT_FILE", cluster.certificate());
        }
        command.envs(release.env.iter().cloned()).envs(env).env("KUBECONFIG", kubeconfig).env("POD_NAME", pod_name);
        let process = Process::spawn(&mut command, &scratch.join(LOG))?;
        Ok(Self { process, url: port.http_url(), _place: Place::Port(port), scratch })
    }

    /// Starts the container of the chart's Pod.
    pub fn in_container(container: Container) -> Result<Self> {
        let scratch = Scratch::new()?;
        let process = Process::spawn(&mut container.command(), &scratch.join(LOG))?;
        Ok(Self { process, url: container.url(), _place: Place::Container(container.into()), scratch })
    }

    /// Waits for its readiness probe to pass.
    pub async fn ready(&mut self) -> Result<()> {
        let probe = || answers(format!("{}/readyz", self.url));
        self.process.wait_until_ready("the operator", probe).await
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn log_path(&self) -> PathBuf {
        self.scratch.join(LOG)
    }
}

/// Pods each have an address of their own; processes have to make do with a port each.
fn add_arguments(command: &mut Command, release: &Release, port: &Port) {
    for argument in &release.arguments {
        match argument.split_once('=') {
            Some((flag @ "--http-address", _)) => command.arg(format!("{flag}={}", port.address())),
            _ => command.arg(argument),
        };
    }
}

fn is_emulated(env: &[(String, String)]) -> bool {
    env.iter().any(|(name, value)| name == "AWS_ENDPOINT_URL" && value.starts_with("http://"))
}

/// In the text of `/metrics`, the sum of a metric's series that have all these labels.
pub fn sum_of_metric(text: &str, name: &str, labels: &[(&str, &str)]) -> f64 {
    let prefix = format!("ecs_operator_{name}{{");
    let has_labels = |line: &&str| labels.iter().all(|(key, value)| line.contains(&format!("{key}=\"{value}\"")));
    let series = text.lines().filter(|line| line.starts_with(&prefix)).filter(has_labels);
    series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::Aws;

    #[tokio::test]
    async fn an_operator_for_the_real_aws_keeps_the_systems_certificates() {
        assert!(is_emulated(&Aws::start().await.unwrap().env()));
        assert!(!is_emulated(&[("AWS_PROFILE".into(), "test".into())]));
    }
}
