//! Checks that need nothing but the spec, beyond what the CRD's schema can tell.
//!
//! What AWS documents as invalid or unsupported is refused. What it accepts and then ignores belongs
//! in [`super::warnings`].

mod capacity;
mod connect;
mod containers;
mod deployment;
mod environment;
mod jobs;
mod linux;
mod logging;
mod network;
mod platform;
mod ports;
mod roles;
mod route_options;
mod routes;
mod scaling;
mod task;
mod volumes;

pub use environment::{environment, environment_settings, events, load_balancer, load_balancers};
pub use jobs::{JOB_TEMPLATE, cron_job, in_job_template, job};

use itertools::Itertools;
use serde_json::json;

use super::arn::Location;
use super::problem::choices;
use super::task::MAX_BYTES as MAX_DEFINITION_BYTES;
use super::{Problems, lookups, references, size, tags};
use crate::api::{EcsServiceSpec, PlainVariable, compact};

/// Room for the largest task definition, with its policies and routes.
const MAX_SPEC_BYTES: usize = 4 * MAX_DEFINITION_BYTES;

/// RunTask's limit for the JSON of its overrides.
const MAX_OVERRIDE_CHARACTERS: usize = 8192;

pub fn service(spec: &EcsServiceSpec) -> Result<(), Problems> {
    check_length(spec)?;
    let mut problems = network::empty_selectors(spec);
    let assumed = lookups::assume_anywhere(spec);
    let spec = &*assumed;
    problems.0.extend(size::of(spec).err().unwrap_or_default().0);
    let checks = [
        containers::check,
        ports::check,
        linux::check,
        task::check,
        volumes::check,
        routes::check,
        route_options::check,
        connect::check,
        capacity::check,
        platform::check,
        network::check,
        roles::check,
        logging::check,
        scaling::check,
        deployment::check,
        moves,
    ];
    for check in checks {
        check(spec, &mut problems);
    }
    if let Some(given) = &spec.tags {
        tags::validate(given, &mut problems);
    }
    for reference in references::of(spec, &Location::anywhere(), "cluster") {
        problems.take(reference.field, reference.target.check(&reference.arn));
    }
    problems.or(())
}

/// Some checks are quadratic, and one huge spec must not hold up other services.
fn check_length(spec: &EcsServiceSpec) -> Result<(), Problems> {
    // The compact form is never the longer one, and takes more work to make.
    if serde_json::to_vec(spec).is_ok_and(|json| json.len() <= MAX_SPEC_BYTES) {
        return Ok(());
    }
    let bytes = compact(spec).to_string().len();
    if bytes > MAX_SPEC_BYTES {
        let message = format!(
            "it takes {bytes} bytes, and ECS allows {MAX_DEFINITION_BYTES} for a task definition; move variables to environmentFiles"
        );
        return Err(Problems::one("spec", message));
    }
    Ok(())
}

/// Notes `why` for each of `fields` that is set.
fn forbid<const N: usize>(problems: &mut Problems, parent: &str, fields: [(&str, bool); N], why: &str) {
    for (field, _) in fields.into_iter().filter(|(_, set)| *set) {
        problems.add(format!("{parent}.{field}"), why);
    }
}

/// Whether ECS takes `text` as the name of something.
fn is_name(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

fn one_of(given: &str, allowed: &[&str]) -> Result<(), String> {
    if allowed.contains(&given) { Ok(()) } else { Err(format!("{given:?} is not allowed; {}", choices(allowed))) }
}

fn moves(spec: &EcsServiceSpec, problems: &mut Problems) {
    let is_both = spec.moved_to.is_some() && spec.moved_to == spec.moved_from;
    forbid(problems, "spec", [("movedTo", is_both)], "it names the same service as movedFrom; remove one of them");
}

/// The container whose exit code counts for a task that runs to its end.
pub fn deciding_container<'a>(spec: &'a EcsServiceSpec, named: Option<&str>) -> Result<&'a str, String> {
    let essential = || spec.containers.iter().filter(|it| it.essential != Some(false)).map(|it| it.name.as_str());
    let fitting = essential().filter(|name| named.is_none_or(|wanted| wanted == *name));
    fitting
        .exactly_one()
        .map_err(|_| format!("name an essential container, whose exit ends the task; {}", choices(essential())))
}

fn overrides(field: &str, container: &str, args: &[String], env: &[PlainVariable], problems: &mut Problems) {
    let sent = json!({"containerOverrides": [{"name": container, "command": args, "environment": env}]});
    let characters = compact(&sent).to_string().chars().count();
    if characters > MAX_OVERRIDE_CHARACTERS {
        let why = format!(
            "its args and env take {characters} characters, and ECS allows {MAX_OVERRIDE_CHARACTERS}; move them into the image"
        );
        problems.add(field, why);
    }
    for (index, variable) in env.iter().enumerate() {
        if variable.name.trim().is_empty() {
            problems.add(format!("{field}.env[{index}].name"), "it must not be blank");
        }
    }
}
