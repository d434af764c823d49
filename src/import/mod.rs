//! From a task definition and its service, as ECS or a file has them, to a manifest.
//!
//! The manifest describes an equal service, so that adopting it restarts no task. Wherever it
//! cannot, a note says so.

mod cloudformation;
mod conform;
mod connect;
mod container;
pub mod copilot;
mod defaults;
mod deployment;
mod find;
mod kinds;
pub mod live;
mod logs;
mod needs;
mod notes;
mod placeholders;
mod schedule;
mod scheduled;
mod service;
mod task;
mod template;
mod wire;
pub mod yaml;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Context, bail};
use itertools::Itertools;
use kube::Resource;
use serde_json::{Value, json};

pub use find::{Workload, workloads};
pub use notes::{Kind, Note};
pub use template::parse;

use crate::api::{
    Adopt, DEFAULT_ENVIRONMENT, EcsCronJob, EcsCronJobSpec, EcsEnvironment, EcsService, EcsServiceSpec, EnvVar, compact,
};
use crate::manifest::Manifests;
use crate::manifest::document::Node;
use crate::model::arn::{Arn, last_part};
use crate::model::names::{Owner, WorkloadName};
use crate::model::task::LOAD_BALANCER_VARIABLE;
use notes::Notes;

pub struct Options {
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub environment: Option<String>,
    pub adopt: bool,
}

pub struct Imported {
    pub name: String,
    /// None for what the operator cannot run. The notes then say what to do instead.
    pub manifest: Option<Value>,
    pub notes: Vec<Note>,
    /// What the spec of its EcsEnvironment must hold, if anything.
    pub environment: Option<Value>,
}

pub fn convert(workloads: Vec<Workload>, options: &Options) -> anyhow::Result<Vec<Imported>> {
    if options.name.is_some() && workloads.len() > 1 {
        bail!("--name needs one service, but the input holds {}", workloads.len());
    }
    let mut names = HashSet::new();
    (workloads.into_iter()).map(|workload| convert_one(workload, options, &mut names)).collect()
}

/// For a whole cluster, where a service that cannot be adopted must not keep the others from being printed.
pub fn convert_each(services: Vec<(String, anyhow::Result<Vec<Workload>>)>, options: &Options) -> Vec<Imported> {
    let mut names = HashSet::new();
    let mut imported = Vec::new();
    for (name, workloads) in services {
        let convert = |workload| convert_one(workload, options, &mut names);
        match workloads.and_then(|workloads| workloads.into_iter().map(convert).try_collect::<_, Vec<_>, _>()) {
            Ok(converted) => imported.extend(converted),
            Err(error) => {
                let mut notes = Notes::default();
                notes.not_carried("service", format!("{error:#}"));
                imported.push(Imported { name, manifest: None, notes: notes.into_list(), environment: None });
            }
        }
    }
    imported
}

/// A Copilot application: its environment, and then its workloads.
pub fn convert_copilot(paths: &[PathBuf], options: &copilot::Options) -> anyhow::Result<Vec<Imported>> {
    let imported = |copilot::Converted { name, namespace, spec, mut notes, literals }| {
        let manifest = match spec {
            copilot::Spec::Environment(spec) => Some(manifest::<EcsEnvironment>(&name, None, compact(&spec))),
            copilot::Spec::Service(spec) => {
                Some(manifest::<EcsService>(&name, namespace.as_deref(), defaults::without(&spec)))
            }
            copilot::Spec::CronJob(spec) => Some(cron_job_manifest(&name, namespace.as_deref(), &spec)),
            copilot::Spec::None => None,
        };
        if let Some(manifest) = &manifest {
            note_remaining_problems(manifest, &literals, &mut notes);
        }
        Imported { name, manifest, notes: notes.into_list(), environment: None }
    };
    Ok(copilot::convert(paths, options)?.into_iter().map(imported).collect())
}

fn convert_one(workload: Workload, options: &Options, taken_names: &mut HashSet<String>) -> anyhow::Result<Imported> {
    let mut notes = workload.notes;
    let definition = conform::read::<wire::TaskDefinition>(&workload.definition, &mut notes)?;
    let service =
        (workload.service.as_ref()).map(|service| conform::read::<wire::Service>(service, &mut notes)).transpose()?;
    if definition.container_definitions.is_empty() {
        let reasons = notes.reasons();
        bail!("{}: the task definition has no containers{reasons}", workload.definition.file);
    }
    let service = service.as_ref();
    let arns = [definition.task_definition_arn.as_deref(), service.and_then(|it| it.service_arn.as_deref())];
    let source_arn = arns.into_iter().flatten().find_map(Arn::parse);

    let mut spec = task::spec(&definition, service, &mut notes);
    logs::share(&mut spec, source_arn.map(|arn| arn.region));
    if let Some(service) = service {
        service::apply(service, &mut spec, &mut notes);
        let given = service.service_connect_configuration.as_ref();
        spec.service_connect = given.and_then(|given| connect::convert(given, &mut notes)).map(Box::new);
    }
    spec.environment_name = (options.environment.clone()).filter(|it| it != DEFAULT_ENVIRONMENT);
    if options.adopt && workload.scheduled.is_none() {
        let service = service.context("--adopt needs the service beside its task definition")?;
        adopt(service, &mut spec)?;
    } else {
        drop_operators_variable(&mut spec, &mut notes);
    }

    let names = [service.and_then(wire::Service::name), definition.family.as_deref(), Some(&spec.containers[0].name)];
    let name = (options.name.clone()).unwrap_or_else(|| unused_name(names, taken_names));
    let namespace = options.namespace.as_deref();
    let manifest = match &workload.scheduled {
        Some(scheduled) => cron_job_manifest(&name, namespace, &scheduled.cron_job(&spec, &mut notes)),
        None => manifest::<EcsService>(&name, namespace, defaults::without(&spec)),
    };
    note_remaining_problems(&manifest, &BTreeSet::new(), &mut notes);
    let cluster = service.and_then(wire::Service::cluster).map(last_part);
    let environment = needs::environment(&spec, source_arn, cluster, options.namespace.as_deref());
    let needs_cluster = environment.as_ref().is_some_and(|needs| needs.get("cluster").is_some());
    if !needs_cluster && let Some(cluster) = cluster {
        let fix = format!("to stay in {cluster}, set the environment's cluster.existingName");
        notes.not_carried("cluster", format!("a service runs in its environment's cluster; {fix}"));
    }
    Ok(Imported { environment, notes: notes.into_list(), name, manifest: Some(manifest) })
}

fn manifest<K: Resource<DynamicType = ()>>(name: &str, namespace: Option<&str>, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    compact(&json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "spec": spec}))
}

fn cron_job_manifest(name: &str, namespace: Option<&str>, spec: &EcsCronJobSpec) -> Value {
    let mut own = spec.clone();
    let task = defaults::without(&std::mem::take(&mut own.job_template.spec.task));
    let mut value = compact(&own);
    for (field, given) in task.as_object().into_iter().flatten() {
        value["jobTemplate"]["spec"][field] = given.clone();
    }
    manifest::<EcsCronJob>(name, namespace, value)
}

fn adopt(service: &wire::Service, spec: &mut EcsServiceSpec) -> anyhow::Result<()> {
    let name = service.name().context("the service has no serviceName to adopt it by")?;
    let obstacle = match (service.controller(), service.status.as_deref()) {
        ("ECS", None | Some("ACTIVE")) => None,
        ("ECS", Some(status)) => Some(format!("it is {status}")),
        ("CODE_DEPLOY", _) => Some(foreign_controller("CodeDeploy")),
        _ => Some(foreign_controller("an external controller")),
    };
    if let Some(obstacle) = service.owner().and_then(already_managed).or(obstacle) {
        bail!("cannot adopt {name}: {obstacle}");
    }
    spec.adopt = Some(Adopt { service_name: name.into() });
    // Without the field, an adopted service keeps what it has.
    spec.enable_ecs_managed_tags = None;
    // ECS lists variables in another order each time.
    for container in &mut spec.containers {
        container.env.sort_by(|a, b| a.name.cmp(&b.name));
    }
    Ok(())
}

fn already_managed(owner: Owner) -> Option<String> {
    let WorkloadName { namespace, name, kind } = owner.workload?;
    Some(format!(
        "it already belongs to the {kind} {namespace}/{name} of the installation {}, whose manifest \
         `kubectl get ecs{} -n {namespace} {name} -o yaml` prints",
        owner.installation,
        kind.word()
    ))
}

/// In a new service it would name the load balancer of the old one.
fn drop_operators_variable(spec: &mut EcsServiceSpec, notes: &mut Notes) {
    for (index, container) in spec.containers.iter_mut().enumerate() {
        let is_operators = |it: &mut EnvVar| it.name == LOAD_BALANCER_VARIABLE && it.value.is_some();
        if container.env.extract_if(.., is_operators).count() > 0 {
            let why = format!(
                "the operator sets {LOAD_BALANCER_VARIABLE} itself, for a route through the environment's load balancer"
            );
            notes.not_carried(format!("spec.containers[{index}].env"), why);
        }
    }
}

fn foreign_controller(who: &str) -> String {
    format!(
        "{who} deploys it, and the operator drives only ECS's own controller; switch its \
         deploymentController to ECS first, or import its task definition as a new service"
    )
}

/// Notes the placeholders, and whatever else `validate` will say. `literals` only look like placeholders.
fn note_remaining_problems(manifest: &Value, literals: &BTreeSet<String>, notes: &mut Notes) {
    let mut placeholders = placeholders::all(manifest);
    placeholders.retain(|placeholder| !literals.contains(&placeholder.text));
    for finding in Manifests::of("", Node::from(manifest)).check() {
        let field = finding.field.unwrap_or_default();
        let is_explained = placeholders.iter().any(|placeholder| {
            let is_quoted = finding.message.to_lowercase().contains(&placeholder.text.to_lowercase());
            placeholder.field == field || (is_quoted && placeholders::is_in(&placeholder.text))
        });
        if !is_explained {
            notes.add(Kind::Problem, field, finding.message);
        }
    }
    for placeholder in placeholders {
        if !notes.has(Kind::Placeholder, &placeholder.field, &placeholder.text) {
            notes.add(Kind::Placeholder, &placeholder.field, &placeholder);
        }
    }
}

/// The first of `names` that is no placeholder, numbered if another object has it.
fn unused_name(names: [Option<&str>; 3], taken: &mut HashSet<String>) -> String {
    let names = names.into_iter().flatten();
    let first = names.filter(|it| !placeholders::is_in(it)).find_map(label);
    let first = first.unwrap_or("imported".into());
    let mut name = first.clone();
    let mut number = 1;
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{first:.56}-{number}");
    }
    name
}

/// `text` as a DNS label, if it has any letters or digits.
fn label(text: &str) -> Option<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let mut label = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    label.truncate(63);
    Some(label.trim_end_matches('-').to_ascii_lowercase()).filter(|label| !label.is_empty())
}
