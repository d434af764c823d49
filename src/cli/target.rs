//! The EcsService that a command is about.

use anyhow::{Context, Result};
use kube::Api;

use super::Host;
use super::flags::KubernetesFlags;
use crate::api::{EcsEnvironment, EcsService};
use crate::controller::api_server::read;

#[derive(clap::Args)]
pub struct TargetFlags {
    /// The EcsService
    #[arg(value_parser = object_name)]
    name: String,
    #[command(flatten)]
    kubernetes: KubernetesFlags,
}

/// It becomes part of a URL.
fn object_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    match text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || ".-".contains(c)) {
        true => Ok(text.into()),
        false => Err("give the object's name alone, and its namespace with -n"),
    }
}

pub struct Target {
    client: kube::Client,
    name: String,
}

impl TargetFlags {
    pub async fn connect(&self, host: &dyn Host) -> Result<Target> {
        Ok(Target { client: host.kube_client(&self.kubernetes).await?, name: self.name.clone() })
    }
}

impl Target {
    pub async fn find(&self) -> Result<Option<EcsService>> {
        let api = Api::default_namespaced(self.client.clone());
        read(api.get_opt(&self.name)).await.with_context(|| format!("reading the EcsService {}", self.name))
    }

    pub async fn service(&self) -> Result<EcsService> {
        let namespace = self.client.default_namespace();
        self.find().await?.with_context(|| format!("the namespace {namespace} has no EcsService {}", self.name))
    }

    pub async fn environment(&self, service: &EcsService) -> Result<EcsEnvironment> {
        let (api, name) = (Api::all(self.client.clone()), service.spec.environment_name());
        let found = read(api.get_opt(name)).await.with_context(|| format!("reading the EcsEnvironment {name}"))?;
        found.with_context(|| format!("the EcsEnvironment {name} does not exist"))
    }
}
