//! From an AWS Copilot application to an environment, its services and its cron jobs.
//!
//! They run beside Copilot's own, whose stacks stay: those hold the VPC, the queues, the topics and the addons.
//! So what Copilot has made is named by references to its stacks, and by placeholders only where none will do.

mod addons;
mod application;
mod containers;
mod discovery;
mod environment;
mod field;
mod hosts;
mod http;
mod interpolate;
mod logging;
mod manifest;
mod merge;
mod messaging;
mod network;
mod nlb;
mod roles;
mod routes;
mod scaling;
mod schedule;
mod storage;
mod taskdef_overrides;
#[cfg(test)]
mod tests;
mod variables;
mod workload;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, bail};
use itertools::Itertools;
use serde_json::json;

use super::label;
use super::notes::{Kind, Notes};
use super::placeholders;
use crate::api::{EcsCronJobSpec, EcsEnvironmentSpec, EcsServiceSpec, compact};
use application::Application;
use environment::Needs;
use manifest::Manifest;
use workspace::Workspace;

pub struct Options {
    /// Copilot's environment.
    pub environment: String,
    /// Default: the one in `copilot/.workspace`.
    pub application: Option<String>,
    /// The EcsEnvironment's name. Default: APP-ENV.
    pub environment_name: Option<String>,
    /// Default: APP-ENV.
    pub namespace: Option<String>,
    /// The values for `${VAR}`.
    pub variables: BTreeMap<String, String>,
}

pub enum Spec {
    Environment(Box<EcsEnvironmentSpec>),
    Service(Box<EcsServiceSpec>),
    CronJob(Box<EcsCronJobSpec>),
    /// Not the operator's to run, so there are only notes.
    None,
}

pub struct Converted {
    pub name: String,
    pub namespace: Option<String>,
    pub spec: Spec,
    pub notes: Notes,
    /// What looks like a placeholder in the spec, and is meant as it stands.
    pub literals: BTreeSet<String>,
}

/// The environment comes first.
pub fn convert(paths: &[PathBuf], options: &Options) -> anyhow::Result<Vec<Converted>> {
    let workspace = Workspace::read(paths, &options.environment)?;
    let name = options.application.clone().or(workspace.application);
    let name = name.context("no copilot/.workspace names the application; give its name with --copilot-app")?;
    let mut application = Application::new(name, options)?;

    let variables = interpolate::Variables::new(&application, &options.variables);
    let resolve = |document| Manifest::resolve(document, &options.environment, &variables);
    let environment = workspace.environment.map_or_else(Manifest::absent, resolve);
    let workloads = workspace.workloads.into_iter().map(resolve).collect_vec();
    // One service's TLS listener tells how all are served, so these are read first.
    let listeners = workloads.iter().map(nlb::listeners).collect_vec();
    let has_tls_listener = listeners.iter().any(|listeners| nlb::has_tls(listeners));
    application.https = hosts::Https::of(&environment, &workloads, has_tls_listener);

    let mut needs = Needs::default();
    let mut all = Vec::new();
    for (manifest, listeners) in workloads.iter().zip(&listeners) {
        let (name, spec) = workload::convert(manifest, listeners, &application, &mut needs)?;
        let namespace = Some(application.namespace.clone());
        all.push(Converted { name, namespace, spec, notes: manifest.finish()?, literals: manifest.literals.clone() });
    }
    if let Some(name) = all.iter().map(|converted| &converted.name).duplicates().next() {
        bail!("two of the manifests are for a workload called {name}; import one at a time");
    }
    discovery::admit_clients(&mut all);

    let spec = Spec::Environment(Box::new(environment::convert(&environment, &application, needs)));
    let mut notes = environment.finish()?;
    notes.append(&workspace.notes);
    let name = application.environment_name.clone();
    all.insert(0, Converted { name, namespace: None, spec, notes, literals: environment.literals });
    for converted in &mut all {
        explain_placeholders(converted, &application);
    }
    Ok(all)
}

fn explain_placeholders(converted: &mut Converted, application: &Application) {
    let spec = match &converted.spec {
        Spec::Environment(spec) => compact(spec),
        Spec::Service(spec) => compact(spec),
        Spec::CronJob(spec) => compact(spec),
        Spec::None => return,
    };
    for placeholder in placeholders::all(&json!({"spec": spec})) {
        if let Some(meaning) = application.meaning_of(&placeholder.text) {
            converted.notes.add(Kind::Placeholder, placeholder.field, format!("{} is {meaning}", placeholder.text));
        }
    }
}
