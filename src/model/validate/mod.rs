//! Checks that need nothing but the spec, beyond what the CRD's schema can tell.
//!
//! What AWS documents as invalid or unsupported is refused. What it accepts and then ignores belongs
//! in [`super::warnings`].

mod capacity;
mod connect;
mod containers;
mod environment;
mod jobs;
mod linux;
mod logging;
mod platform;
mod ports;
mod roles;
mod route_options;
mod routes;
mod scaling;
mod task;
mod volumes;

pub use environment::{environment, environment_settings, load_balancer, load_balancers};
pub use jobs::{JOB_TEMPLATE, cron_job, in_job_template, job};

use itertools::Itertools;
use serde_json::json;

use super::arn::Location;
use super::problem::choices;
use super::service_config::Rollout;
use super::task::MAX_BYTES as MAX_DEFINITION_BYTES;
use super::{Problems, firewall, lookups, references, size, tags};
use crate::api::{EcsServiceSpec, NetworkMode, PlainVariable, Strategy, compact};

/// Room for the largest task definition, with its policies and routes.
const MAX_SPEC_BYTES: usize = 4 * MAX_DEFINITION_BYTES;

/// RunTask's limit for the JSON of its overrides.
const MAX_OVERRIDE_CHARACTERS: usize = 8192;

pub fn service(spec: &EcsServiceSpec) -> Result<(), Problems> {
    check_length(spec)?;
    let mut problems = empty_selectors(spec);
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
        network,
        roles::check,
        logging::check,
        scaling::check,
        deployment,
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

/// No tags at all would select whichever group happens to be the only one.
fn empty_selectors(spec: &EcsServiceSpec) -> Problems {
    let mut problems = Problems::default();
    for (index, group) in spec.network.iter().flat_map(|network| &network.security_groups).enumerate() {
        if group.tags.as_ref().is_some_and(|tags| tags.is_empty()) {
            problems.add(format!("spec.network.securityGroups[{index}].tags"), "give at least one tag");
        }
    }
    problems
}

fn network(spec: &EcsServiceSpec, problems: &mut Problems) {
    let Some(network) = &spec.network else { return };
    let (own_group, groups) = (network.create_security_group != Some(false), network.security_group_ids.len());
    if spec.network_mode() != NetworkMode::Awsvpc {
        let fields = [
            ("subnets", network.subnets.is_some()),
            ("securityGroupIds", groups > 0),
            ("allowFrom", !network.allow_from.is_empty()),
        ];
        return forbid(
            problems,
            "spec.network",
            fields,
            "only the awsvpc network mode gives tasks a network of their own",
        );
    }
    let mut refuse = |field, wrong: bool, why| forbid(problems, "spec.network", [(field, wrong)], why);
    refuse("securityGroupIds", !own_group && groups == 0, "name a group, since createSecurityGroup is false");
    refuse("securityGroupIds", groups + usize::from(own_group) > 5, "ECS allows 5 groups, the service's own included");
    refuse(
        "allowFrom",
        !own_group && !network.allow_from.is_empty(),
        "it needs the service's own group, but createSecurityGroup is false",
    );
    let has_ports = spec.containers.iter().any(|container| !container.ports.is_empty());
    for (index, from) in network.allow_from.iter().enumerate() {
        let field = format!("spec.network.allowFrom[{index}]");
        problems.take(format!("{field}.cidr"), from.cidr.as_deref().map(firewall::cidr).transpose());
        forbid(
            problems,
            &field,
            [("ports", from.ports.is_empty() && !has_ports)],
            "list the ports, since no container declares any",
        );
    }
}

fn moves(spec: &EcsServiceSpec, problems: &mut Problems) {
    let is_both = spec.moved_to.is_some() && spec.moved_to == spec.moved_from;
    forbid(problems, "spec", [("movedTo", is_both)], "it names the same service as movedFrom; remove one of them");
}

fn deployment(spec: &EcsServiceSpec, problems: &mut Problems) {
    let Some(deployment) = &spec.deployment else {
        return;
    };
    let (strategy, rollout) = (spec.strategy(), Rollout::of(spec));
    let misplaced = [
        ("canary", deployment.canary.is_some() && strategy != Strategy::Canary),
        ("linear", deployment.linear.is_some() && strategy != Strategy::Linear),
        ("bakeTimeMinutes", deployment.bake_time_minutes.is_some() && strategy == Strategy::Rolling),
        ("promotion", spec.is_promoted_by_hand() && strategy == Strategy::Rolling),
        // AWS does not say that a rolling deployment calls them, and one that is skipped would let any release through.
        ("lifecycleHooks", !deployment.lifecycle_hooks.is_empty() && strategy == Strategy::Rolling),
        ("earlySuccessCriteria", deployment.early_success_criteria.is_some() && strategy != Strategy::Rolling),
    ];
    forbid(problems, "spec.deployment", misplaced, &format!("it does not apply to the {strategy:?} strategy"));
    let mut refuse = |field, wrong: bool, why| forbid(problems, "spec.deployment", [(field, wrong)], why);
    let stuck = rollout.minimum_percent == 100 && rollout.maximum_percent == 100;
    refuse("maximumPercent", stuck, "with minimumHealthyPercent also 100, ECS could neither start nor stop a task");
    let is_too_early = rollout.early_success.as_ref().is_some_and(|it| it.healthy_percent < rollout.minimum_percent);
    refuse("earlySuccessCriteria.healthyPercent", is_too_early, "it may not be below minimumHealthyPercent");
    let threshold = rollout.breaker.as_ref().and_then(|breaker| breaker.threshold_configuration.as_ref());
    let is_no_share = threshold.is_some_and(|it| it.r#type != "COUNT" && it.value > 100);
    refuse("circuitBreaker.thresholdConfiguration.value", is_no_share, "a percentage is at most 100");
    let foreign = spec.routes.iter().any(|route| route.target_group_arn.is_some());
    refuse(
        "strategy",
        strategy != Strategy::Rolling && foreign,
        "a route with targetGroupArn needs the Rolling strategy",
    );
    refuse(
        "strategy",
        rollout.step.is_some() && !spec.has_forwarding_route(),
        "Canary and Linear shift traffic, so they need a route",
    );
    refuse(
        "promotion",
        spec.is_promoted_by_hand() && !spec.has_forwarding_route(),
        "it holds up a shift of traffic, so it needs a route",
    );

    let canary = deployment.canary.as_ref().and_then(|canary| canary.percent);
    let linear = deployment.linear.as_ref().and_then(|linear| linear.step_percent);
    let is_too_fine = |percent: f64| (percent * 10.0).round() / 10.0 != percent;
    let shares =
        [("canary.percent", canary.is_some_and(is_too_fine)), ("linear.stepPercent", linear.is_some_and(is_too_fine))];
    forbid(problems, "spec.deployment", shares, "ECS takes only multiples of 0.1");
    for (index, name) in deployment.alarm_names.iter().enumerate() {
        if !(1..=255).contains(&name.chars().count()) {
            problems.add(format!("spec.deployment.alarmNames[{index}]"), "an alarm's name has 1 to 255 characters");
        }
    }

    for (index, step) in deployment.pre_deploy.iter().enumerate() {
        let field = format!("spec.deployment.preDeploy[{index}]");
        let container =
            problems.take(format!("{field}.container"), deciding_container(spec, step.container.as_deref()));
        overrides(&field, container.unwrap_or_default(), &step.args, &step.env, problems);
    }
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
