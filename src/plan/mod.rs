//! What applying some manifests would do in AWS.
//!
//! It follows the two controllers: each service is checked and walked as its own would, and then
//! what they share. Nothing is written.

mod cluster;
mod describe;
mod environment;
mod fields;
mod secrets;
mod service;
mod steps;

use std::collections::BTreeSet;

use anyhow::Context;
use kube::ResourceExt;
use serde::Serialize;

use self::cluster::Cluster;
pub use self::fields::Field;
pub use self::steps::{Action, Step};
use crate::api::Reason;
use crate::aws::Accounts;
use crate::controller::Stop;
use crate::controller::status::Standing;
use crate::engine::{Report, State};
use crate::manifest::Manifests;
use crate::model::names::{Owner, ServiceName};
use crate::resources::Note;

/// What would become of one EcsService or EcsEnvironment.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub kind: &'static str,
    pub name: String,
    /// For an environment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// False for one that the files only affect.
    pub in_files: bool,
    pub changes: Vec<Step>,
    pub restarts_tasks: bool,
    pub notes: Vec<String>,
    /// What the condition `PreflightPassed` would warn of.
    pub warnings: Vec<String>,
    /// What keeps it from being applied, or from being planned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl From<Note> for Problem {
    fn from(note: Note) -> Self {
        Self { reason: note.reason.into(), message: note.message }
    }
}

/// Each environment concerned, followed by its services.
pub async fn make(
    manifests: &Manifests,
    client: kube::Client,
    accounts: &Accounts,
    installation: Option<&str>,
) -> anyhow::Result<Vec<Object>> {
    let cluster = Cluster::read(client, manifests).await?;
    let candidates = cluster.candidates(manifests).await?;
    let given = manifests.environments.iter().map(|it| it.object.name_any());
    let names: BTreeSet<_> = given.chain(candidates.iter().map(|it| it.spec.environment_name().into())).collect();

    let mut objects = Vec::new();
    for name in &names {
        let services: Vec<_> = candidates.iter().filter(|it| it.spec.environment_name() == name).collect();
        let Some(environment) = cluster.environment(name, manifests) else {
            let message = format!("the EcsEnvironment {name} is neither in the cluster nor among the files");
            let missing = Note::new(Reason::EnvironmentNotFound, message);
            objects.extend(services.iter().map(|it| Object { problem: Some(missing.clone().into()), ..it.object() }));
            continue;
        };
        let installation = installation.or(cluster.installation(name));
        let installation =
            installation.context("the operator has not seen any environment yet, so give --installation-id")?;
        let account = accounts.reach(&environment.spec, &environment.status).await;
        let account = account.with_context(|| format!("reaching the account of the EcsEnvironment {name}"))?;
        let owner = Owner::environment(installation, name);
        let with_groups = services.iter().filter(|it| it.spec.has_own_security_group());
        let peers = with_groups.map(|it| it.name.clone()).collect();
        let ground = Ground { cluster: &cluster, environment, owner, account, peers };
        objects.extend(environment::plan(&ground, &services).await);
    }
    Ok(objects)
}

/// An environment as it would be, with the way to its account.
struct Ground<'a> {
    cluster: &'a Cluster,
    environment: cluster::Environment,
    owner: Owner,
    account: crate::aws::Account,
    /// The services in this plan that others can admit.
    peers: BTreeSet<ServiceName>,
}

/// For [`crate::aws::inventory::settle`]: nothing while the inventory has yet to answer.
fn answer<T>(pass: Result<T, Stop>) -> Option<Result<T, Note>> {
    match pass {
        Ok(found) => Some(Ok(found)),
        Err(Stop::Reading) => None,
        Err(Stop::Waiting(note) | Stop::Stalled(note)) => Some(Err(note)),
        Err(Stop::Api(error)) => Some(Err(Note::new(Reason::Retrying, format!("{error:#}")))),
    }
}

/// A report that shows everything. Part of a plan would pass for the whole.
fn complete(report: Report) -> Result<Report, Stop> {
    if let Some(Standing::Stalled(note)) = Standing::of(&report, "") {
        return Err(Stop::Stalled(note));
    }
    if report.is_reading() {
        return Err(Stop::Reading);
    }
    let states = report.outcomes().map(|it| (it.id.to_string(), &it.state));
    for (subject, state) in states.chain(report.survey.iter().map(|state| ("What is to be removed".into(), state))) {
        if let State::Waiting(Note { reason: reason @ (Reason::Throttled | Reason::Retrying), message }) = state {
            return Err(Stop::Waiting(Note::new(*reason, format!("{subject} {message}"))));
        }
    }
    Ok(report)
}
