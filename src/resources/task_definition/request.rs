//! A task definition in the form that ECS takes.

use std::collections::HashMap;

use aws_sdk_ecs::error::BuildError;
use aws_sdk_ecs::operation::register_task_definition::builders::{
    RegisterTaskDefinitionFluentBuilder, RegisterTaskDefinitionInputBuilder,
};
use aws_sdk_ecs::types as sdk;

use crate::api::{self, Kind, StringMap};
use crate::aws::Aws;
use crate::model::stack::Id;
use crate::model::task::{Container, LOAD_BALANCER_VARIABLE, TaskDefinition};
use crate::resources::PlanContext;
use crate::resources::common::{ecs, non_empty};

type Built<T> = Result<T, BuildError>;

/// A definition, a request for one and that request's builder have the same fields, but share no type.
macro_rules! copy_fields {
    ($builder:expr, $source:expr) => {{
        let source = $source;
        $builder
            .set_container_definitions(source.container_definitions)
            .set_cpu(source.cpu)
            .set_enable_fault_injection(source.enable_fault_injection)
            .set_ephemeral_storage(source.ephemeral_storage)
            .set_execution_role_arn(source.execution_role_arn)
            .set_ipc_mode(source.ipc_mode)
            .set_memory(source.memory)
            .set_network_mode(source.network_mode)
            .set_pid_mode(source.pid_mode)
            .set_placement_constraints(source.placement_constraints)
            .set_proxy_configuration(source.proxy_configuration)
            .set_requires_compatibilities(source.requires_compatibilities)
            .set_runtime_platform(source.runtime_platform)
            .set_task_role_arn(source.task_role_arn)
            .set_volumes(source.volumes)
    }};
}

/// What a task definition says of another resource: a load balancer's DNS name, else the ARN.
pub fn reference(id: &Id, cx: &PlanContext) -> String {
    match cx.outputs.get(id).and_then(|output| output.alias.as_ref()) {
        Some(alias) if id.kind == Kind::LoadBalancer => alias.dns_name.clone(),
        _ => cx.resolve(id),
    }
}

pub fn register(wanted: &TaskDefinition, cx: &PlanContext) -> Built<RegisterTaskDefinitionInputBuilder> {
    let platform = wanted.runtime_platform.as_ref().map(|it| {
        sdk::RuntimePlatform::builder()
            .set_cpu_architecture(choice(&it.cpu_architecture))
            .set_operating_system_family(choice(&it.operating_system_family))
            .build()
    });
    Ok((RegisterTaskDefinitionInputBuilder::default().family(&wanted.family))
        .set_network_mode(wanted.stated_network_mode().map(|mode| <&str>::from(mode).into()))
        .requires_compatibilities(wanted.compatibility.into())
        .set_cpu(wanted.cpu.map(|units| units.to_string()))
        .set_memory(wanted.memory.map(|mib| mib.to_string()))
        .set_execution_role_arn(wanted.execution_role.as_ref().map(|id| reference(id, cx)))
        .set_task_role_arn(wanted.task_role.as_ref().map(|id| reference(id, cx)))
        .set_runtime_platform(platform)
        .set_ephemeral_storage(
            wanted.ephemeral_storage.map(|size| sdk::EphemeralStorage::builder().size_in_gib(size).build()),
        )
        .set_pid_mode(choice(&wanted.pid_mode))
        .set_ipc_mode(choice(&wanted.ipc_mode))
        .set_placement_constraints(each(&wanted.placement_constraints, |expression| {
            let member_of = sdk::TaskDefinitionPlacementConstraintType::MemberOf;
            sdk::TaskDefinitionPlacementConstraint::builder().r#type(member_of).expression(expression).build()
        }))
        .set_proxy_configuration(wanted.proxy.as_ref().map(proxy).transpose()?)
        .set_volumes(try_each(&wanted.volumes, volume)?)
        .set_container_definitions(try_each(&wanted.containers, |it| container(wanted, it, cx))?))
}

/// The same definition as someone else's, in another family.
pub fn copy_of(found: &sdk::TaskDefinition, family: &str) -> RegisterTaskDefinitionInputBuilder {
    copy_fields!(RegisterTaskDefinitionInputBuilder::default().family(family), found.clone())
}

pub fn send(aws: &Aws, input: &RegisterTaskDefinitionInputBuilder) -> Built<RegisterTaskDefinitionFluentBuilder> {
    let input = input.clone().build()?;
    let request = aws.ecs.register_task_definition().set_family(input.family.clone());
    Ok(copy_fields!(request, input))
}

fn choice<'a, T: From<&'a str>>(text: &'a Option<String>) -> Option<T> {
    text.as_deref().map(T::from)
}

fn list<T: Clone>(items: &[T]) -> Option<Vec<T>> {
    non_empty(items.to_vec())
}

fn each<T, U>(items: &[T], convert: impl Fn(&T) -> U) -> Option<Vec<U>> {
    non_empty(items.iter().map(convert))
}

fn try_each<T, U>(items: &[T], convert: impl Fn(&T) -> Built<U>) -> Built<Option<Vec<U>>> {
    Ok(non_empty(items.iter().map(convert).collect::<Built<Vec<_>>>()?))
}

fn map(entries: &Option<StringMap>) -> Option<HashMap<String, String>> {
    entries.clone().map(HashMap::from_iter)
}

fn secret(name: &str, from: &str) -> Built<sdk::Secret> {
    sdk::Secret::builder().name(name).value_from(from).build()
}

fn container(task: &TaskDefinition, container: &Container, cx: &PlanContext) -> Built<sdk::ContainerDefinition> {
    let it = &container.spec;
    let mut secrets = container.secrets.clone();
    if let Some((copy, version)) = &task.copy {
        secrets.extend(
            container
                .copied
                .iter()
                .map(|(name, key)| (name.clone(), format!("{}:{key}::{version}", reference(copy, cx)))),
        );
    }
    let mut environment = container.environment.clone();
    if let Some(balancer) = &task.load_balancer
        && !secrets.contains_key(LOAD_BALANCER_VARIABLE)
    {
        environment.entry(LOAD_BALANCER_VARIABLE.into()).or_insert_with(|| reference(balancer, cx));
    }
    let environment =
        environment.into_iter().map(|(name, value)| sdk::KeyValuePair::builder().name(name).value(value).build());
    let credentials = it
        .repository_credentials
        .as_ref()
        .map(|it| sdk::RepositoryCredentials::builder().credentials_parameter(&it.credentials_parameter).build());
    let firelens = (it.firelens_configuration.as_ref()).map(|it| {
        sdk::FirelensConfiguration::builder().r#type(it.r#type.as_str().into()).set_options(map(&it.options)).build()
    });

    Ok((sdk::ContainerDefinition::builder().name(&it.name).image(&it.image))
        .set_entry_point(list(&it.command))
        .set_command(list(&it.args))
        .set_working_directory(it.working_dir.clone())
        .set_port_mappings(each(&it.ports, port))
        .set_environment(non_empty(environment))
        .set_secrets(try_each(&Vec::from_iter(secrets), |(name, from)| secret(name, from))?)
        .set_environment_files(try_each(&it.environment_files, |it| {
            sdk::EnvironmentFile::builder().value(&it.value).r#type(sdk::EnvironmentFileType::S3).build()
        })?)
        .set_mount_points(each(&it.volume_mounts, |it| {
            sdk::MountPoint::builder()
                .source_volume(&it.name)
                .container_path(&it.mount_path)
                .set_read_only(it.read_only)
                .build()
        }))
        .set_volumes_from(each(&it.volumes_from, |it| {
            sdk::VolumeFrom::builder().source_container(&it.source_container).set_read_only(it.read_only).build()
        }))
        .set_essential(it.essential)
        .set_health_check(it.health_check.as_deref().map(health_check).transpose()?)
        .set_depends_on(try_each(&it.depends_on, |it| {
            sdk::ContainerDependency::builder()
                .container_name(&it.container_name)
                .condition(it.condition.as_str().into())
                .build()
        })?)
        .set_restart_policy(it.restart_policy.as_ref().map(restart_policy).transpose()?)
        .set_start_timeout(it.start_timeout)
        .set_stop_timeout(it.stop_timeout)
        .set_cpu(it.cpu)
        .set_memory(it.memory)
        .set_memory_reservation(it.memory_reservation)
        .set_resource_requirements(try_each(&it.resource_requirements, |it| {
            sdk::ResourceRequirement::builder().r#type(it.r#type.as_str().into()).value(&it.value).build()
        })?)
        .set_repository_credentials(credentials.transpose()?)
        .set_version_consistency(choice(&it.version_consistency))
        .set_log_configuration(it.log_configuration.as_deref().map(ecs::log_configuration).transpose()?)
        .set_firelens_configuration(firelens.transpose()?)
        .set_user(it.user.clone())
        .set_privileged(it.privileged)
        .set_readonly_root_filesystem(it.readonly_root_filesystem)
        .set_linux_parameters(it.linux_parameters.as_deref().map(linux).transpose()?)
        .set_ulimits(try_each(&it.ulimits, |it| {
            sdk::Ulimit::builder()
                .name(it.name.as_str().into())
                .soft_limit(it.soft_limit)
                .hard_limit(it.hard_limit)
                .build()
        })?)
        .set_system_controls(each(&it.system_controls, |it| {
            sdk::SystemControl::builder().namespace(&it.namespace).value(&it.value).build()
        }))
        .set_docker_security_options(list(&it.docker_security_options))
        .set_credential_specs(list(&it.credential_specs))
        .set_docker_labels(map(&it.docker_labels))
        .set_interactive(it.interactive)
        .set_pseudo_terminal(it.pseudo_terminal)
        .set_hostname(it.hostname.clone())
        .set_links(list(&it.links))
        .set_disable_networking(it.disable_networking)
        .set_dns_servers(list(&it.dns_servers))
        .set_dns_search_domains(list(&it.dns_search_domains))
        .set_extra_hosts(try_each(&it.extra_hosts, |it| {
            sdk::HostEntry::builder().hostname(&it.hostname).ip_address(&it.ip_address).build()
        })?)
        .build())
}

fn port(it: &api::Port) -> sdk::PortMapping {
    (sdk::PortMapping::builder().set_name(it.name.clone()).set_container_port(it.container_port))
        .set_container_port_range(it.container_port_range.clone())
        // Only the bridge mode takes 0, and there it means the same as none.
        .set_host_port(it.host_port.filter(|port| *port != 0))
        .protocol(<&str>::from(it.protocol.unwrap_or_default()).into())
        .set_app_protocol(choice(&it.app_protocol))
        .build()
}

fn health_check(it: &api::ContainerHealthCheck) -> Built<sdk::HealthCheck> {
    (sdk::HealthCheck::builder()
        .set_command(Some(it.command.clone()))
        .set_interval(it.interval)
        .set_timeout(it.timeout))
    .set_retries(it.retries)
    .set_start_period(it.start_period)
    .build()
}

fn restart_policy(it: &api::RestartPolicy) -> Built<sdk::ContainerRestartPolicy> {
    (sdk::ContainerRestartPolicy::builder().enabled(it.enabled).set_ignored_exit_codes(list(&it.ignored_exit_codes)))
        .set_restart_attempt_period(it.restart_attempt_period)
        .build()
}

fn linux(it: &api::LinuxParameters) -> Built<sdk::LinuxParameters> {
    let device = |it: &api::Device| {
        let permissions = each(&it.permissions, |permission| permission.as_str().into());
        sdk::Device::builder()
            .host_path(&it.host_path)
            .set_container_path(it.container_path.clone())
            .set_permissions(permissions)
            .build()
    };
    Ok(sdk::LinuxParameters::builder()
        .set_capabilities(
            it.capabilities
                .as_ref()
                .map(|it| sdk::KernelCapabilities::builder().set_add(list(&it.add)).set_drop(list(&it.drop)).build()),
        )
        .set_devices(try_each(&it.devices, device)?)
        .set_init_process_enabled(it.init_process_enabled)
        .set_shared_memory_size(it.shared_memory_size)
        .set_tmpfs(try_each(&it.tmpfs, |it| {
            sdk::Tmpfs::builder()
                .container_path(&it.container_path)
                .size(it.size)
                .set_mount_options(list(&it.mount_options))
                .build()
        })?)
        .set_max_swap(it.max_swap)
        .set_swappiness(it.swappiness)
        .build())
}

fn proxy(it: &api::ProxyConfiguration) -> Built<sdk::ProxyConfiguration> {
    (sdk::ProxyConfiguration::builder().r#type(sdk::ProxyConfigurationType::Appmesh).container_name(&it.container_name))
        .set_properties(each(&it.properties, |it| sdk::KeyValuePair::builder().name(&it.name).value(&it.value).build()))
        .build()
}

fn fsx(it: &api::FsxVolume) -> Built<sdk::FSxWindowsFileServerVolumeConfiguration> {
    let api::FsxAuthorization { credentials_parameter, domain } = &it.authorization_config;
    let authorization = sdk::FSxWindowsFileServerAuthorizationConfig::builder()
        .credentials_parameter(credentials_parameter)
        .domain(domain)
        .build()?;
    sdk::FSxWindowsFileServerVolumeConfiguration::builder()
        .file_system_id(&it.file_system_id)
        .root_directory(&it.root_directory)
        .authorization_config(authorization)
        .build()
}

fn volume(it: &api::Volume) -> Built<sdk::Volume> {
    let efs = it.efs_volume_configuration.as_ref().map(|it| {
        let authorization = (it.authorization_config.as_ref()).map(|it| {
            sdk::EfsAuthorizationConfig::builder()
                .set_access_point_id(it.access_point_id.clone())
                .set_iam(choice(&it.iam))
                .build()
        });
        (sdk::EfsVolumeConfiguration::builder()
            .file_system_id(&it.file_system_id)
            .set_root_directory(it.root_directory.clone()))
        .set_transit_encryption(choice(&it.transit_encryption))
        .set_transit_encryption_port(it.transit_encryption_port)
        .set_authorization_config(authorization)
        .build()
    });
    let docker = it.docker_volume_configuration.as_ref().map(|it| {
        (sdk::DockerVolumeConfiguration::builder().set_scope(choice(&it.scope)).set_autoprovision(it.autoprovision))
            .set_driver(it.driver.clone())
            .set_driver_opts(map(&it.driver_opts))
            .set_labels(map(&it.labels))
            .build()
    });
    Ok((sdk::Volume::builder().name(&it.name))
        .set_host(
            it.host
                .as_ref()
                .map(|it| sdk::HostVolumeProperties::builder().set_source_path(it.source_path.clone()).build()),
        )
        .set_configured_at_launch(it.managed_ebs_volume.as_ref().map(|_| true))
        .set_efs_volume_configuration(efs.transpose()?)
        .set_docker_volume_configuration(docker)
        .set_fsx_windows_file_server_volume_configuration(
            it.fsx_windows_file_server_volume_configuration.as_ref().map(fsx).transpose()?,
        )
        .build())
}
