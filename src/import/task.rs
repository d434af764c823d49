//! The part of a spec that a task definition decides, and where its tasks run.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::notes::Notes;
use super::{container, wire};
use crate::api::{
    CapacityProvider, Container, EcsServiceSpec, LaunchType, NetworkMode, Role, SchedulingStrategy, Volume, units,
};
use crate::model::{tags, validate};

pub fn spec(definition: &wire::TaskDefinition, service: Option<&wire::Service>, notes: &mut Notes) -> EcsServiceSpec {
    let mut spec = EcsServiceSpec {
        cpu: amount(definition.cpu.as_deref(), units::cpu_units),
        memory: amount(definition.memory.as_deref(), units::memory_mib),
        runtime_platform: definition.runtime_platform.clone(),
        ephemeral_storage: definition.ephemeral_storage.clone(),
        volumes: definition.volumes.iter().map(|given| volume(given, service, notes)).collect(),
        pid_mode: definition.pid_mode.clone(),
        ipc_mode: definition.ipc_mode.clone(),
        task_placement_constraints: definition.placement_constraints.clone(),
        proxy_configuration: definition.proxy_configuration.as_ref().map(wire::Proxy::configuration).map(Box::new),
        task_role: definition.task_role_arn.as_deref().map(existing_role).map(Box::new),
        ..Default::default()
    };
    let declared = set_declared_capacity(definition, service, &mut spec);
    let has_vpc = service.is_some_and(|it| it.network_configuration.awsvpc_configuration.is_some());
    let mode = definition.network_mode.unwrap_or_else(|| {
        if has_vpc || (declared && spec.on_fargate()) {
            notes.changed("networkMode", "not given; this service needs awsvpc");
            return NetworkMode::Awsvpc;
        }
        if looks_like_windows(definition, &spec) { NetworkMode::Default } else { NetworkMode::Bridge }
    });
    spec.network_mode = Some(mode);
    for (index, given) in definition.container_definitions.iter().enumerate() {
        let field = format!("spec.containers[{index}]");
        spec.containers.push(container::convert(given, spec.network_mode(), &field, notes));
    }
    if !declared {
        guess_capacity(&mut spec, notes);
    }
    spec.execution_role = execution_role(definition, &spec, notes).map(Box::new);
    add_tags(&definition.tags, &mut spec, notes);
    note_differences(definition, &spec, notes);
    spec
}

/// A task definition only declares an EBS volume, and its service has the settings.
fn volume(given: &wire::Volume, service: Option<&wire::Service>, notes: &mut Notes) -> Volume {
    let name = &given.rest.name;
    let configuration = service.iter().flat_map(|service| &service.volume_configurations).find(|it| it.name == *name);
    let managed_ebs_volume = configuration.and_then(|it| it.managed_ebs_volume.clone());
    if given.configured_at_launch && managed_ebs_volume.is_none() {
        let why = "no service gives this EBS volume a size, so it becomes scratch space; add managedEBSVolume";
        notes.not_carried(format!("volumes[{name}].configuredAtLaunch"), why);
    }
    Volume { managed_ebs_volume, ..given.rest.clone() }
}

/// A wrong yes does no harm, since on Linux the default network mode is bridge.
fn looks_like_windows(definition: &wire::TaskDefinition, spec: &EcsServiceSpec) -> bool {
    let has_drive = |path: &String| path.get(1..2) == Some(":");
    let shows_it = |container: &wire::Container| {
        let image = container.rest.image.to_lowercase();
        let mounts = container.mount_points.iter().map(|mount| &mount.container_path);
        let program = container.entry_point.iter().chain(&container.rest.command).next();
        ["windows", "servercore", "nanoserver"].iter().any(|word| image.contains(word))
            || mounts.chain(&container.working_directory).chain(program).any(has_drive)
            || program.is_some_and(|program| program.starts_with("powershell") || program.ends_with(".exe"))
    };
    let mut expressions = definition.placement_constraints.iter().map(|constraint| &constraint.expression);
    spec.on_windows()
        || definition.container_definitions.iter().any(shows_it)
        || expressions.any(|expression| expression.contains("windows"))
}

/// A number if it can be read, else the text, for `validate` to explain.
fn amount(text: Option<&str>, read: fn(&IntOrString) -> Option<u32>) -> Option<IntOrString> {
    let given = IntOrString::String(text.filter(|text| *text != "0")?.into());
    let number = read(&given).and_then(|number| number.try_into().ok());
    Some(number.map_or(given, IntOrString::Int))
}

fn existing_role(arn: &str) -> Role {
    Role { arn: Some(arn.into()), ..Default::default() }
}

/// Returns whether the input says where tasks run.
fn set_declared_capacity(
    definition: &wire::TaskDefinition,
    service: Option<&wire::Service>,
    spec: &mut EcsServiceSpec,
) -> bool {
    let providers = service.map_or(&[][..], |it| &it.capacity_provider_strategy);
    let weight_of_absent = if providers.iter().any(|it| it.weight.is_some()) { 0 } else { 1 };
    let provider = |given: &CapacityProvider| CapacityProvider {
        // To ECS no weight is 0, and to the operator 1.
        weight: given.weight.or(Some(weight_of_absent)),
        ..given.clone()
    };
    spec.capacity_provider_strategy = providers.iter().map(provider).collect();
    let is_required = |launch_type: &LaunchType| {
        let mut required = definition.requires_compatibilities.iter();
        required.any(|name| name.eq_ignore_ascii_case(launch_type.into()))
    };
    if !providers.is_empty() {
        let is_managed = is_required(&LaunchType::ManagedInstances) && !spec.on_fargate();
        spec.launch_type = is_managed.then_some(LaunchType::ManagedInstances);
        return true;
    }
    if service.is_none() && definition.requires_compatibilities == ["MANAGED_INSTANCES"] {
        spec.launch_type = Some(LaunchType::ManagedInstances);
        let provider = CapacityProvider { capacity_provider: "<CAPACITY_PROVIDER>".into(), ..Default::default() };
        spec.capacity_provider_strategy.push(provider);
        return true;
    }
    let is_daemon = service.is_some_and(|it| it.scheduling_strategy == Some(SchedulingStrategy::Daemon));
    let required = [LaunchType::Fargate, LaunchType::Ec2, LaunchType::External]
        .into_iter()
        .filter(|launch_type| !is_daemon || *launch_type != LaunchType::Fargate)
        .find(is_required);
    spec.launch_type = (service.and_then(|it| it.launch_type).or(required)).or(is_daemon.then_some(LaunchType::Ec2));
    spec.launch_type.is_some()
}

/// Fargate needs no instances, so it is taken if the task fits it as it is.
fn guess_capacity(spec: &mut EcsServiceSpec, notes: &mut Notes) {
    let mut problems_on = |launch_type| {
        spec.launch_type = Some(launch_type);
        validate::service(spec).map_or_else(|problems| problems.0.len(), |()| 0)
    };
    let fits = problems_on(LaunchType::Fargate) <= problems_on(LaunchType::Ec2);
    if fits && spec.cpu.is_some() && spec.memory.is_some() {
        spec.launch_type = Some(LaunchType::Fargate);
        notes.changed("launchType", "not given; FARGATE is assumed, since the task fits it");
    } else {
        notes.changed("launchType", "not given; EC2 is assumed, since Fargate would refuse the task as it is");
    }
}

fn execution_role(definition: &wire::TaskDefinition, spec: &EcsServiceSpec, notes: &mut Notes) -> Option<Role> {
    if let Some(arn) = &definition.execution_role_arn {
        return Some(existing_role(arn));
    }
    // On an instance, the instance's own role pulls images and writes logs.
    let needs_one = |container: &Container| {
        let logging = container.log_configuration.as_ref();
        let uses_aws = container.image.contains(".dkr.ecr") || logging.is_some_and(|it| it.log_driver == "awslogs");
        (uses_aws && spec.on_fargate())
            || container.env.iter().any(|it| it.value_from.is_some())
            || container.repository_credentials.is_some()
            || !container.environment_files.is_empty()
            || logging.is_some_and(|it| !it.secret_options.is_empty())
    };
    let mounts_fsx = spec.volumes.iter().any(|it| it.fsx_windows_file_server_volume_configuration.is_some());
    if mounts_fsx || spec.containers.iter().any(needs_one) {
        let how = "not given, but the task needs one; the operator will make it";
        notes.changed("executionRoleArn", how);
        return None;
    }
    Some(Role { create: Some(false), ..Default::default() })
}

/// Later calls win.
pub fn add_tags(given: &[wire::Tag], spec: &mut EcsServiceSpec, notes: &mut Notes) {
    for wire::Tag { key, value } in given {
        let field = format!("tags[{key}]");
        if key == tags::INSTALLATION {
            let why = format!("it belongs to the installation {value}, and no other can adopt it");
            notes.not_carried(field, why);
        } else if key.to_lowercase().starts_with("aws:") {
            notes.not_carried(field, "only AWS sets this tag");
        } else if !key.starts_with(tags::PREFIX) {
            let tags = spec.tags.get_or_insert_default();
            if tags.insert(key.clone(), value.clone()).is_some_and(|old| old != *value) {
                notes.not_carried(field, format!("it has several values; {value:?} is kept"));
            }
        }
    }
}

fn note_differences(definition: &wire::TaskDefinition, spec: &EcsServiceSpec, notes: &mut Notes) {
    let kept: &str = match spec.on_fargate() {
        true => LaunchType::Fargate.into(),
        false => spec.launch_type.unwrap_or(LaunchType::Ec2).into(),
    };
    let required = definition.requires_compatibilities.iter();
    let others = required.filter(|it| !it.eq_ignore_ascii_case(kept)).join(", ");
    if !others.is_empty() {
        let why = format!("{others}; the task is registered only for {kept}, where it runs");
        notes.not_carried("requiresCompatibilities", why);
    }
    let bare_cpu = definition.cpu.as_ref().and_then(|it| it.parse::<f64>().ok());
    if let Some(cpu) = bare_cpu.filter(|cpu| *cpu > 0.0 && *cpu < 128.0) {
        notes.changed("cpu", format!("{cpu} is too few units for ECS, so it is read as vCPUs"));
    }
    let efs = spec.volumes.iter();
    let mut efs = efs.filter_map(|it| it.efs_volume_configuration.as_ref()?.authorization_config.as_ref());
    if spec.task_role.is_none() && efs.any(|it| it.iam.as_deref() == Some("ENABLED")) {
        let how = "not given, but EFS's IAM authorization needs one; the operator will make it";
        notes.changed("taskRoleArn", how);
    }
}
