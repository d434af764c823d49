//! The operator's binary, run as the chart's Pod would run it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{Cluster, Port, Process, Release, Scratch, tools};

const LOG: &str = "operator.log";

pub struct Operator {
    pub process: Process,
    port: Port,
    scratch: Scratch,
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
        // Parsing the system's certificates is a quarter of a short run, and no real server has to be trusted.
        command.env("SSL_CERT_FILE", cluster.certificate());
        command.envs(release.env.iter().cloned()).envs(env).env("KUBECONFIG", kubeconfig).env("POD_NAME", pod_name);
        let process = Process::spawn(&mut command, &scratch.join(LOG))?;
        Ok(Self { process, port, scratch })
    }

    /// Waits for its readiness probe to pass.
    pub async fn ready(&mut self) -> Result<()> {
        let probe = || self.port.answers("/readyz");
        self.process.wait_until_ready("the operator", probe).await
    }

    pub fn url(&self) -> String {
        self.port.http_url()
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
