//! The service, job or cron job that a command is about.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::Host;
use super::flags::KubernetesFlags;
use crate::api::{EcsEnvironment, EcsService, Metadata};
use crate::controller::api_server::{is_status, read};
use crate::controller::lookup;
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::planner::{Peer, WorkloadObject};

/// In the order in which a name without a kind is looked up.
pub const ANY_KIND: &[WorkloadKind] = &[WorkloadKind::Service, WorkloadKind::CronJob, WorkloadKind::Job];
pub const SERVICES: &[WorkloadKind] = &[WorkloadKind::Service];

const POLL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct TargetFlags {
    /// The object, as NAME, service/NAME, job/NAME or cronjob/NAME
    #[arg(value_parser = reference)]
    name: Reference,
    #[command(flatten)]
    kubernetes: KubernetesFlags,
}

#[derive(Clone)]
struct Reference {
    kind: Option<WorkloadKind>,
    name: String,
}

/// The name becomes part of a URL. The kind may also be spelled as kubectl prints it.
fn reference(text: &str) -> Result<Reference, &'static str> {
    const ADVICE: &str = "give NAME, service/NAME, job/NAME or cronjob/NAME, and its namespace with -n";
    let (kind, name) = match text.split_once('/') {
        Some((word, name)) => {
            let word = word.trim_start_matches("ecs").trim_end_matches(".ecs-operator.dev");
            (Some(WorkloadKind::ALL.into_iter().find(|kind| kind.word() == word).ok_or(ADVICE)?), name)
        }
        None => (None, text),
    };
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_name = name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || ".-".contains(c));
    is_name.then(|| Reference { kind, name: name.into() }).ok_or(ADVICE)
}

#[derive(Clone)]
pub struct Target {
    pub client: Client,
    /// As it was last read.
    pub object: WorkloadObject,
}

impl TargetFlags {
    pub fn has_kind(&self) -> bool {
        self.name.kind.is_some()
    }

    /// The first of `kinds` that has an object of the name.
    pub async fn connect(&self, host: &dyn Host, kinds: &[WorkloadKind]) -> Result<Target> {
        let Reference { kind: given, name } = &self.name;
        if let Some(given) = given.filter(|given| !kinds.contains(given)) {
            bail!("this command is for an {}, not for an {given}", kinds.iter().join(" or an "));
        }
        let kinds = kinds.iter().filter(|kind| given.is_none_or(|given| given == **kind)).collect_vec();
        let client = host.kube_client(&self.kubernetes).await?;
        for (at, kind) in kinds.iter().enumerate() {
            match lookup::get(&client, **kind, name).await {
                Ok(Some(object)) => return Target::new(client, object),
                Ok(None) => {}
                // A user may be allowed to read services alone.
                Err(error) if at > 0 && is_status(&error, &[403]) => {}
                Err(error) => return Err(error.context(format!("reading the {kind} {name}"))),
            }
        }
        let others = kinds.iter().skip(1).map(|kind| format!(", and no {kind} of that name")).join("");
        bail!("the namespace {} has no {} {name}{others}", client.default_namespace(), kinds[0])
    }
}

impl Target {
    pub fn new(client: Client, object: WorkloadObject) -> Result<Self> {
        let name = object.name();
        ensure!(object.task_spec().is_some(), "the {} {} cannot be read; its status says why", name.kind, name.name);
        Ok(Self { client, object })
    }

    /// Such as `EcsService web`.
    pub fn title(&self) -> String {
        format!("{} {}", self.object.kind(), self.object.meta().name())
    }

    /// Reads the object again. False if it is gone.
    pub async fn refresh(&mut self) -> Result<bool> {
        let found = self.other(&self.object.name()).await?;
        let Some(same) = found.filter(|found| found.meta().uid() == self.object.meta().uid()) else {
            return Ok(false);
        };
        self.object = same;
        Ok(true)
    }

    /// Reads the object again after a moment. A rollout outlasts a restart of the API server, and so does watching it.
    pub async fn poll(&mut self, host: &dyn Host) -> Result<()> {
        let mut has_warned = false;
        loop {
            tokio::time::sleep(POLL).await;
            match self.refresh().await {
                Ok(true) => return Ok(()),
                Ok(false) => bail!("the {} has been deleted", self.object.kind()),
                Err(error) if is_status(&error, &[401, 403]) => return Err(error),
                Err(error) if !has_warned => host.warn(format_args!("{error:#}; trying again"))?,
                Err(_) => {}
            }
            has_warned = true;
        }
    }

    /// Another object in its namespace.
    pub async fn other(&self, WorkloadName { kind, name, .. }: &WorkloadName) -> Result<Option<WorkloadObject>> {
        lookup::get(&self.client, *kind, name).await.with_context(|| format!("reading the {kind} {name}"))
    }

    /// The jobs that a cron job has made, or that run the tasks of a service.
    pub async fn jobs(&self) -> Result<Vec<WorkloadObject>> {
        let name = self.object.name();
        let mut jobs = lookup::list(&self.client, WorkloadKind::Job, &Some(name.namespace.clone())).await?;
        let is_its_own = |job: &WorkloadObject| job.meta().cron_job() == Some((&name.name, self.object.meta().uid()));
        jobs.retain(|job| is_its_own(job) || job.runs_from().as_ref() == Some(&name));
        Ok(jobs)
    }

    pub fn service(&self) -> Result<&EcsService> {
        self.object.service().with_context(|| format!("the {} is no service", self.title()))
    }

    pub async fn environment(&self) -> Result<EcsEnvironment> {
        let peer = |object| Peer::new(object, Default::default());
        let mut peers = BTreeMap::new();
        if let Some(service) = self.object.runs_from() {
            peers.extend(self.other(&service).await?.map(|object| (service, peer(object))));
        }
        let name = peer(self.object.clone()).environment_among(&peers);
        let api = Api::all(self.client.clone());
        let found = read(api.get_opt(&name)).await.with_context(|| format!("reading the EcsEnvironment {name}"))?;
        found.with_context(|| format!("the EcsEnvironment {name} does not exist"))
    }

    /// Sets or removes one annotation. No command writes anything else to an object that exists.
    pub async fn annotate(&self, annotation: &str, value: Option<String>) -> Result<()> {
        let name = self.object.name();
        let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation: value}}}));
        let params = PatchParams { field_manager: Some("ecs-operator-cli".into()), ..PatchParams::default() };
        let api = lookup::api(&self.client, name.kind, &Some(name.namespace));
        let patched = read(api.patch(&name.name, &params, &patch)).await;
        patched.map(drop).with_context(|| format!("annotating the {}", self.title()))
    }

    /// The command that waits for what has just been asked for.
    pub fn watch_advice(&self) -> String {
        let name = self.object.name();
        format!("`ecs-operator status {} -n {} --watch` follows it.", name.name, name.namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_have_its_kind_as_we_or_kubectl_spell_it() {
        for (text, expected) in [
            ("web", Some((None, "web"))),
            ("job/fix-1", Some((Some(WorkloadKind::Job), "fix-1"))),
            ("ecscronjob.ecs-operator.dev/nightly", Some((Some(WorkloadKind::CronJob), "nightly"))),
            ("ecsservice/web", Some((Some(WorkloadKind::Service), "web"))),
            ("shop/web", None),
            ("job/../secrets", None),
            ("job/", None),
        ] {
            let found = reference(text).ok();
            assert_eq!(found.as_ref().map(|it| (it.kind, it.name.as_str())), expected, "{text}");
        }
    }
}
