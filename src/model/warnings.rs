//! What is valid, but probably does not do what its author expects. `validate`, `plan` and the
//! condition `PreflightPassed` all show this one list.

use std::fmt::Arguments;
use std::sync::LazyLock;

use itertools::Itertools;
use kube::api::ObjectMeta;
use regex::Regex;

use super::Problems;
use super::service_config::Rollout;
use super::task::uses_default_logging;
use crate::api::{Container, EcsServiceSpec, Logs, Metadata, NetworkMode, Strategy, Transport};

/// SSH, Docker and the ECS agent.
const RESERVED_HOST_PORTS: [i32; 6] = [22, 2375, 2376, 51678, 51679, 51680];

pub fn service(spec: &EcsServiceSpec) -> Problems {
    let mut warnings = Problems::default();
    for check in [scaling, rollout_room, logs, volumes, unexpanded_variables, closed_server] {
        check(spec, &mut warnings);
    }
    for (index, container) in spec.containers.iter().enumerate() {
        let field = format!("spec.containers[{index}]");
        unsplit_commands(spec, &field, container, &mut warnings);
        ignored_settings(spec, &field, container, &mut warnings);
        reserved_ports(spec, &field, container, &mut warnings);
    }
    warnings
}

/// Helm waits for no hook but a Job or a Pod, so to Helm any other has succeeded as soon as it exists.
pub fn job(meta: &ObjectMeta) -> Problems {
    let policy = meta.annotation("helm.sh/hook-delete-policy").unwrap_or_default();
    if !policy.contains("hook-succeeded") {
        return Problems::default();
    }
    let why = "with hook-succeeded, Helm deletes an EcsJob before it has run; use before-hook-creation";
    Problems::one("metadata.annotations[helm.sh/hook-delete-policy]", why)
}

fn scaling(spec: &EcsServiceSpec, warnings: &mut Problems) {
    let Some(scaling) = &spec.autoscaling else { return };
    if spec.replicas.is_some() {
        warnings.add("spec.replicas", "it is ignored while autoscaling is set; remove it");
    }
    let follows_tasks = scaling.cpu_percent.is_some()
        || scaling.memory_percent.is_some()
        || scaling.requests.is_some()
        || scaling.response_time.is_some();
    let may_leave_zero = scaling.queues().next().is_some() || !scaling.metrics.is_empty();
    let mut bounds = scaling.schedules.iter().map(|schedule| scaling.bounds_of(schedule)).collect_vec();
    if bounds.is_empty() {
        bounds.push((scaling.min_replicas, scaling.max_replicas));
    }
    if !follows_tasks && !may_leave_zero && scaling.schedules.is_empty() {
        let why = "it has no target, so the count does not follow the load; set cpuPercent, memoryPercent or requests";
        warnings.add("spec.autoscaling", why);
    } else if !may_leave_zero && bounds.iter().any(|(least, most)| *least == 0 && *most > 0) {
        let why = "with no task there is nothing to measure, so the service never scales up from 0; set it to 1";
        warnings.add("spec.autoscaling.minReplicas", why);
    }
    if scaling.schedules.len() == 1 {
        let why = "nothing ends the only schedule, so its bounds always hold; add one for when the usual ones return";
        warnings.add("spec.autoscaling.schedules", why);
    }
    let reserves_cpu =
        spec.on_fargate() || spec.cpu.is_some() || spec.containers.iter().any(|container| container.cpu > Some(0));
    if scaling.cpu_percent.is_some() && !reserves_cpu {
        let why = "it is a share of the CPU that a task reserves, and none is reserved; set cpu";
        warnings.add("spec.autoscaling.cpuPercent", why);
    }
}

fn closed_server(spec: &EcsServiceSpec, warnings: &mut Problems) {
    let admits = spec.network.as_ref().is_some_and(|it| {
        !it.allow_from.is_empty() || !it.security_group_ids.is_empty() || !it.security_groups.is_empty()
    });
    if spec.has_endpoints() && spec.has_own_security_group() && !admits {
        warnings.add("spec.serviceConnect.services", "no client is admitted; name the clients in network.allowFrom");
    }
}

/// ECS rounds the minimum up and the maximum down, which can leave a small service no room.
fn rollout_room(spec: &EcsServiceSpec, warnings: &mut Problems) {
    let count = spec.autoscaling.as_ref().map(|scaling| scaling.min_replicas).or(spec.replicas);
    let Some(count) = count.map(i64::from).filter(|count| *count > 0) else { return };
    let rollout = Rollout::of(spec);
    let may_stop_one = (count - 1) * 100 >= count * i64::from(rollout.minimum_percent);
    let may_start_one = (count + 1) * 100 <= count * i64::from(rollout.maximum_percent);
    if rollout.strategy == Strategy::Rolling && !may_stop_one && !may_start_one {
        let why = format!(
            "at a count of {count}, a rollout could neither start nor stop a task; raise it, or lower minimumHealthyPercent"
        );
        warnings.add("spec.deployment.maximumPercent", why);
    }
}

fn logs(spec: &EcsServiceSpec, warnings: &mut Problems) {
    let Some(logs) = &spec.logs else { return };
    // `retainOnDelete` still decides over a group that was used before.
    let has_settings = Logs { enabled: None, retain_on_delete: None, ..logs.clone() } != Logs::default();
    if has_settings && !uses_default_logging(spec) {
        let why = "its settings reach no container, since enabled is false or each has a logConfiguration";
        warnings.add("spec.logs", why);
    }
}

fn volumes(spec: &EcsServiceSpec, warnings: &mut Problems) {
    for (index, volume) in spec.volumes.iter().enumerate() {
        let field = format!("spec.volumes[{index}]");
        let mut mounts = spec.containers.iter().flat_map(|container| &container.volume_mounts);
        if mounts.all(|mount| mount.name != volume.name) {
            warnings.add(&field, "no container mounts it; add it to volumeMounts");
        }
        if let Some(docker) = &volume.docker_volume_configuration
            && docker.autoprovision == Some(true)
            && docker.scope.as_deref() != Some("shared")
        {
            warnings
                .add(format!("{field}.dockerVolumeConfiguration.autoprovision"), "it applies only with scope: shared");
        }
    }
}

/// No shell splits a program's name, so a space in it is nearly always a whole command line.
fn unsplit_commands(spec: &EcsServiceSpec, field: &str, container: &Container, warnings: &mut Problems) {
    let is_line = |word: &String| !spec.on_windows() && word.trim().contains(' ');
    if container.command.first().is_some_and(is_line) {
        warnings.add(format!("{field}.command[0]"), "it is taken as one program's name; make each word an item");
    }
    if let Some([form, program, ..]) = container.health_check.as_ref().map(|check| check.command.as_slice())
        && form == "CMD"
        && is_line(program)
    {
        let why = "it is taken as one program's name; make each word an item, or use CMD-SHELL";
        warnings.add(format!("{field}.healthCheck.command[1]"), why);
    }
}

fn ignored_settings(spec: &EcsServiceSpec, field: &str, container: &Container, warnings: &mut Problems) {
    if spec.enable_execute_command == Some(true) && container.readonly_root_filesystem == Some(true) {
        let why = "enableExecuteCommand will not reach this container, since its agent writes to the root file system";
        warnings.add(format!("{field}.readonlyRootFilesystem"), why);
    }
    if let Some(linux) = &container.linux_parameters {
        let field = format!("{field}.linuxParameters.swappiness");
        match (linux.max_swap, linux.swappiness) {
            (None, Some(_)) => warnings.add(field, "it is ignored without maxSwap"),
            (Some(_), None) => warnings.add(field, "ECS may refuse maxSwap without it; 60 is the usual value"),
            _ => {}
        }
    }
    if let Some(options) = container.log_configuration.as_ref().and_then(|logging| logging.options.as_ref())
        && options.contains_key("awslogs-datetime-format")
        && options.contains_key("awslogs-multiline-pattern")
    {
        let field = format!("{field}.logConfiguration.options.awslogs-multiline-pattern");
        warnings.add(field, "it does not work beside awslogs-datetime-format; keep one of them");
    }
}

/// An instance can be told to reserve other ports, so this is no error.
fn reserved_ports(spec: &EcsServiceSpec, field: &str, container: &Container, warnings: &mut Problems) {
    for (index, port) in container.ports.iter().enumerate() {
        let (name, on_host) = match spec.network_mode() {
            NetworkMode::Bridge => ("hostPort", port.host_port),
            NetworkMode::Host => ("containerPort", port.container_port),
            _ => return,
        };
        if let Some(number) = on_host
            && RESERVED_HOST_PORTS.contains(&number)
            && port.protocol != Some(Transport::Udp)
        {
            let why = format!("instances reserve {number} by default, so ECS would find no place for the task");
            warnings.add(format!("{field}.ports[{index}].{name}"), why);
        }
    }
}

fn unexpanded_variables(spec: &EcsServiceSpec, warnings: &mut Problems) {
    let mut check = |field: Arguments<'_>, text: &str| {
        if let Some(name) = pod_style_reference(text, &spec.containers) {
            let why = format!(
                "$({name}) is not expanded, as it would be in a Pod; have a shell expand ${name}, or write the value"
            );
            warnings.add(field, why);
        }
    };
    for (index, container) in spec.containers.iter().enumerate() {
        let field = format!("spec.containers[{index}]");
        for (name, words) in [("command", &container.command), ("args", &container.args)] {
            for (at, word) in words.iter().enumerate() {
                check(format_args!("{field}.{name}[{at}]"), word);
            }
        }
        for (at, variable) in container.env.iter().enumerate() {
            let value = variable.value.as_deref().unwrap_or_default();
            check(format_args!("{field}.env[{at}].value"), value);
        }
    }
    for (index, step) in spec.pre_deploy().iter().enumerate() {
        let field = format!("spec.deployment.preDeploy[{index}]");
        for (at, word) in step.args.iter().enumerate() {
            check(format_args!("{field}.args[{at}]"), word);
        }
        for (at, variable) in step.env.iter().enumerate() {
            check(format_args!("{field}.env[{at}].value"), &variable.value);
        }
    }
}

/// `$(date)` is a shell's business, so a name counts only if it is declared or in capitals.
fn pod_style_reference<'a>(text: &'a str, containers: &[Container]) -> Option<&'a str> {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\(([A-Za-z_][A-Za-z0-9_.-]*)\)").expect("the pattern is valid"));
    let is_declared = |name: &str| (containers.iter().flat_map(|it| &it.env)).any(|variable| variable.name == name);
    (REFERENCE.captures_iter(text))
        .map(|found| found.extract::<1>().1[0])
        .find(|name| !name.contains(char::is_lowercase) || is_declared(name))
}
