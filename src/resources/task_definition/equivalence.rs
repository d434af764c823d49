//! Whether someone else's task definition runs the same tasks as ours would, whatever ECS has
//! filled in or reordered.

use std::collections::BTreeSet;
use std::fmt::Debug;

use aws_sdk_ecs::operation::register_task_definition::builders::RegisterTaskDefinitionInputBuilder;
use aws_sdk_ecs::types as sdk;
use itertools::Itertools;

/// Makes fields that hold their type's default, such as `[]` or `false`, unset.
macro_rules! unset_defaults {
    ($value:expr => $($field:ident),+) => {
        $($value.$field.take_if(|field| is_default(field));)+
    };
}

pub fn holds(wanted: &RegisterTaskDefinitionInputBuilder, live: &sdk::TaskDefinition) -> bool {
    let mode = live.network_mode().unwrap_or(&sdk::NetworkMode::Bridge);
    let containers = |all: &[sdk::ContainerDefinition]| {
        all.iter().map(|it| container(it.clone(), mode)).sorted_by_key(|it| it.name.clone()).collect_vec()
    };
    let volumes =
        |all: &[sdk::Volume]| all.iter().cloned().map(volume).sorted_by_key(|it| it.name.clone()).collect_vec();
    wanted.get_network_mode().as_ref().unwrap_or(&sdk::NetworkMode::Bridge) == mode
        && (wanted.get_cpu(), wanted.get_memory()) == (&live.cpu, &live.memory)
        && (wanted.get_execution_role_arn(), wanted.get_task_role_arn())
            == (&live.execution_role_arn, &live.task_role_arn)
        && (wanted.get_pid_mode(), wanted.get_ipc_mode(), wanted.get_ephemeral_storage())
            == (&live.pid_mode, &live.ipc_mode, &live.ephemeral_storage)
        && platform(wanted.get_runtime_platform()) == platform(&live.runtime_platform)
        && expressions(wanted.get_placement_constraints().as_deref().unwrap_or_default())
            == expressions(live.placement_constraints())
        && wanted.get_proxy_configuration().as_ref().map(proxy) == live.proxy_configuration().map(proxy)
        && containers(wanted.get_container_definitions().as_deref().unwrap_or_default())
            == containers(live.container_definitions())
        && volumes(wanted.get_volumes().as_deref().unwrap_or_default()) == volumes(live.volumes())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn unset<T: PartialEq>(field: &mut Option<T>, default: impl Into<T>) {
    let default = default.into();
    field.take_if(|value| *value == default);
}

/// Orders a list that is a set. The SDK's types have no order of their own.
fn sort<T: Debug>(set: &mut Option<Vec<T>>) {
    if let Some(items) = set {
        items.sort_by_cached_key(|item| format!("{item:?}"));
    }
}

fn platform(given: &Option<sdk::RuntimePlatform>) -> (&str, &str) {
    let architecture = given.as_ref().and_then(|it| it.cpu_architecture()).map_or("X86_64", |it| it.as_str());
    (architecture, given.as_ref().and_then(|it| it.operating_system_family()).map_or("LINUX", |it| it.as_str()))
}

fn expressions(constraints: &[sdk::TaskDefinitionPlacementConstraint]) -> BTreeSet<&str> {
    constraints.iter().filter_map(|it| it.expression()).collect()
}

fn proxy(it: &sdk::ProxyConfiguration) -> (&str, BTreeSet<(&str, &str)>) {
    let properties = it.properties().iter().filter_map(|it| it.name().zip(it.value()));
    (it.container_name(), properties.filter(|(_, value)| !value.is_empty()).collect())
}

fn container(mut container: sdk::ContainerDefinition, mode: &sdk::NetworkMode) -> sdk::ContainerDefinition {
    unset_defaults!(container => links, port_mappings, entry_point, command, environment, environment_files,
        mount_points, volumes_from, secrets, depends_on, dns_servers, dns_search_domains, extra_hosts,
        docker_security_options, docker_labels, ulimits, system_controls, resource_requirements, credential_specs,
        privileged, readonly_root_filesystem, disable_networking, interactive, pseudo_terminal);
    unset(&mut container.essential, true);
    unset(&mut container.version_consistency, "enabled");
    container.environment.iter_mut().flatten().for_each(|variable| unset(&mut variable.value, ""));
    container.mount_points.iter_mut().flatten().for_each(|mount| unset(&mut mount.read_only, false));
    container.volumes_from.iter_mut().flatten().for_each(|from| unset(&mut from.read_only, false));
    for port in container.port_mappings.iter_mut().flatten() {
        unset(&mut port.protocol, "tcp");
        let usual_host_port = if *mode == sdk::NetworkMode::Bridge { 0 } else { port.container_port.unwrap_or(0) };
        unset(&mut port.host_port, usual_host_port);
    }
    // The order of commands, environment files, name servers and search domains means something.
    sort(&mut container.environment);
    sort(&mut container.secrets);
    sort(&mut container.port_mappings);
    sort(&mut container.links);
    sort(&mut container.mount_points);
    sort(&mut container.volumes_from);
    sort(&mut container.depends_on);
    sort(&mut container.ulimits);
    sort(&mut container.system_controls);
    sort(&mut container.extra_hosts);
    sort(&mut container.resource_requirements);
    if let Some(check) = &mut container.health_check {
        for (field, default) in
            [(&mut check.interval, 30), (&mut check.timeout, 5), (&mut check.retries, 3), (&mut check.start_period, 0)]
        {
            unset(field, default);
        }
    }
    if let Some(policy) = &mut container.restart_policy {
        unset_defaults!(policy => ignored_exit_codes);
        unset(&mut policy.restart_attempt_period, 300);
    }
    if let Some(logging) = &mut container.log_configuration {
        unset_defaults!(logging => options, secret_options);
        sort(&mut logging.secret_options);
    }
    if let Some(firelens) = &mut container.firelens_configuration {
        unset_defaults!(firelens => options);
    }
    if let Some(linux) = &mut container.linux_parameters {
        unset_defaults!(linux => devices, tmpfs, init_process_enabled);
        if let Some(capabilities) = &mut linux.capabilities {
            unset_defaults!(capabilities => add, drop);
            sort(&mut capabilities.add);
            sort(&mut capabilities.drop);
        }
        unset(&mut linux.capabilities, sdk::KernelCapabilities::builder().build());
    }
    unset(&mut container.linux_parameters, sdk::LinuxParameters::builder().build());
    container
}

fn volume(mut volume: sdk::Volume) -> sdk::Volume {
    unset(&mut volume.host, sdk::HostVolumeProperties::builder().build());
    unset(&mut volume.configured_at_launch, false);
    if let Some(docker) = &mut volume.docker_volume_configuration {
        unset_defaults!(docker => autoprovision, driver_opts, labels);
        unset(&mut docker.scope, "task");
        unset(&mut docker.driver, "local");
    }
    if let Some(efs) = &mut volume.efs_volume_configuration {
        unset(&mut efs.root_directory, "/");
        unset(&mut efs.transit_encryption, "DISABLED");
        efs.authorization_config.iter_mut().for_each(|config| unset(&mut config.iam, "DISABLED"));
        unset(&mut efs.authorization_config, sdk::EfsAuthorizationConfig::builder().build());
    }
    volume
}

#[cfg(test)]
mod tests {
    use aws_sdk_ecs::types::builders::ContainerDefinitionBuilder;

    use super::*;

    fn named(name: &str) -> ContainerDefinitionBuilder {
        sdk::ContainerDefinition::builder().name(name)
    }

    fn is_equal(sent: ContainerDefinitionBuilder, returned: ContainerDefinitionBuilder) -> bool {
        let wanted = RegisterTaskDefinitionInputBuilder::default()
            .container_definitions(sent.build())
            .container_definitions(named("sidecar").build());
        let live = sdk::TaskDefinition::builder()
            .container_definitions(named("sidecar").build())
            .container_definitions(returned.build());
        holds(&wanted, &live.build())
    }

    #[test]
    fn order_counts_only_where_it_means_something() {
        type Add = fn(ContainerDefinitionBuilder, i32) -> ContainerDefinitionBuilder;
        let cases: [(&str, Add, bool); 9] = [
            ("ports", |it, n| it.port_mappings(sdk::PortMapping::builder().container_port(n).build()), true),
            ("links", |it, n| it.links(n.to_string()), true),
            ("env", |it, n| it.environment(sdk::KeyValuePair::builder().name(n.to_string()).build()), true),
            ("mounts", |it, n| it.mount_points(sdk::MountPoint::builder().source_volume(n.to_string()).build()), true),
            ("from", |it, n| it.volumes_from(sdk::VolumeFrom::builder().source_container(n.to_string()).build()), true),
            (
                "sysctl",
                |it, n| it.system_controls(sdk::SystemControl::builder().namespace(n.to_string()).build()),
                true,
            ),
            ("command", |it, n| it.command(n.to_string()), false),
            ("dnsServers", |it, n| it.dns_servers(n.to_string()), false),
            ("dnsSearchDomains", |it, n| it.dns_search_domains(n.to_string()), false),
        ];
        for (field, add, is_set) in cases {
            let with = |items: [i32; 2]| items.into_iter().fold(named("web"), add);
            assert_eq!(is_equal(with([1, 2]), with([2, 1])), is_set, "{field}");
            assert!(!is_equal(with([1, 2]), with([1, 3])), "{field}");
        }
    }

    #[test]
    fn what_ecs_fills_in_is_no_difference() {
        let port = || sdk::PortMapping::builder().container_port(80);
        let linux = || sdk::LinuxParameters::builder().init_process_enabled(true);
        let web = || named("web");
        for (sent, returned) in [
            (web(), web().essential(true).set_command(Some(vec![])).set_docker_labels(Some([].into()))),
            (
                web().port_mappings(port().build()),
                web().port_mappings(port().host_port(0).protocol("tcp".into()).build()),
            ),
            (
                web().linux_parameters(linux().build()),
                web().linux_parameters(linux().set_tmpfs(Some(vec![])).set_devices(Some(vec![])).build()),
            ),
        ] {
            assert!(is_equal(sent, returned.clone()), "{returned:?}");
        }

        let data = || sdk::Volume::builder().name("data");
        let docker = sdk::DockerVolumeConfiguration::builder;
        for (sent, returned) in [
            (data(), data().host(sdk::HostVolumeProperties::builder().build())),
            (
                data().docker_volume_configuration(docker().build()),
                data().docker_volume_configuration(docker().scope("task".into()).driver("local").build()),
            ),
        ] {
            assert_eq!(volume(sent.build()), volume(returned.build()));
        }
    }
}
