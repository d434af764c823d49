//! What Windows, and Fargate's older platform versions, do not have.

use itertools::Itertools;

use super::{forbid, one_of};
use crate::api::{Container, EcsServiceSpec, LinuxParameters, NetworkMode, Volume};
use crate::model::{Problems, size};

/// Each family, and whether Fargate has it.
const FAMILIES: [(&str, bool); 10] = [
    ("LINUX", true),
    ("WINDOWS_SERVER_2016_FULL", false),
    ("WINDOWS_SERVER_2004_CORE", false),
    ("WINDOWS_SERVER_20H2_CORE", false),
    ("WINDOWS_SERVER_2019_CORE", true),
    ("WINDOWS_SERVER_2019_FULL", true),
    ("WINDOWS_SERVER_2022_CORE", true),
    ("WINDOWS_SERVER_2022_FULL", true),
    ("WINDOWS_SERVER_2025_CORE", true),
    ("WINDOWS_SERVER_2025_FULL", true),
];

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    if let Some(family) = spec.runtime_platform.as_ref().and_then(|it| it.operating_system_family.as_ref()) {
        let offered = FAMILIES.iter().filter(|(_, on_fargate)| *on_fargate || !spec.on_fargate());
        let offered = offered.map(|(name, _)| *name).collect_vec();
        problems.take("spec.runtimePlatform.operatingSystemFamily", one_of(family, &offered));
    }
    if spec.on_windows() {
        windows(spec, problems);
    }
    if spec.on_fargate()
        && let Some(version) = spec.platform_version.as_ref().filter(|version| *version != "LATEST")
    {
        problems.take("spec.platformVersion", check_version(spec, version));
    }
}

fn is_arm(spec: &EcsServiceSpec) -> bool {
    spec.runtime_platform.as_ref().is_some_and(|platform| platform.cpu_architecture.as_deref() == Some("ARM64"))
}

fn uses_spot(spec: &EcsServiceSpec) -> bool {
    spec.capacity_provider_strategy.iter().any(|provider| provider.capacity_provider == "FARGATE_SPOT")
}

fn windows(spec: &EcsServiceSpec, problems: &mut Problems) {
    const UNSUPPORTED: &str = "Windows containers do not support this";
    forbid(problems, "spec", [("capacityProviderStrategy", uses_spot(spec))], "FARGATE_SPOT runs no Windows tasks");
    let is_linux_mode = matches!(spec.network_mode(), NetworkMode::Host | NetworkMode::None);
    forbid(problems, "spec", [("networkMode", is_linux_mode)], "Windows has only awsvpc and default");
    let fields = [
        ("runtimePlatform.cpuArchitecture", is_arm(spec)),
        ("pidMode", spec.pid_mode.is_some()),
        ("ipcMode", spec.ipc_mode.is_some()),
        ("proxyConfiguration", spec.proxy_configuration.is_some()),
    ];
    forbid(problems, "spec", fields, UNSUPPORTED);
    for (index, volume) in spec.volumes.iter().enumerate() {
        let field = format!("spec.volumes[{index}]");
        forbid(problems, &field, [("efsVolumeConfiguration", volume.efs_volume_configuration.is_some())], UNSUPPORTED);
        let driver = volume.docker_volume_configuration.as_ref().and_then(|docker| docker.driver.as_deref());
        let is_foreign = driver.is_some_and(|driver| driver != "local");
        forbid(problems, &field, [("dockerVolumeConfiguration.driver", is_foreign)], "Windows has only local");
    }
    for (index, container) in spec.containers.iter().enumerate() {
        let linux = container.linux_parameters.as_ref();
        let fields = [
            ("user", container.user.is_some()),
            ("privileged", container.privileged == Some(true)),
            ("readonlyRootFilesystem", container.readonly_root_filesystem == Some(true)),
            ("linuxParameters", linux.is_some_and(|linux| **linux != LinuxParameters::default())),
            ("ulimits", !container.ulimits.is_empty()),
            ("systemControls", !container.system_controls.is_empty()),
            ("links", !container.links.is_empty()),
            ("disableNetworking", container.disable_networking == Some(true)),
            ("dnsServers", !container.dns_servers.is_empty()),
            ("dnsSearchDomains", !container.dns_search_domains.is_empty()),
            ("extraHosts", !container.extra_hosts.is_empty()),
            ("firelensConfiguration", container.firelens_configuration.is_some()),
        ];
        forbid(problems, &format!("spec.containers[{index}]"), fields, UNSUPPORTED);
    }
}

fn check_version(spec: &EcsServiceSpec, version: &str) -> Result<(), String> {
    let numbers = version.split('.').map(|number| number.parse::<u32>().ok()).collect_tuple();
    let Some((Some(major), Some(minor), Some(_))) = numbers else {
        return Err(format!("{version:?} is neither LATEST nor a version like 1.4.0"));
    };
    if spec.on_windows() {
        return one_of(version, &["LATEST", "1.0.0"]);
    }
    let any = |test: fn(&Container) -> bool| spec.containers.iter().any(test);
    let adds_capability = |container: &Container| {
        let capabilities = container.linux_parameters.as_ref().and_then(|linux| linux.capabilities.as_ref());
        capabilities.is_some_and(|capabilities| !capabilities.add.is_empty())
    };
    let is_large = size::of(spec).is_ok_and(|size| size.cpu >= Some(8192));
    // Each feature, whether it is used, and the minor version that brought it.
    let features = [
        ("ARM64", is_arm(spec), 4),
        ("8 vCPUs or more", is_large, 4),
        ("ephemeralStorage", spec.ephemeral_storage.is_some(), 4),
        ("pidMode", spec.pid_mode.is_some(), 4),
        ("enableExecuteCommand", spec.enable_execute_command == Some(true), 4),
        ("an EFS volume", spec.volumes.iter().any(|volume| volume.efs_volume_configuration.is_some()), 4),
        ("an EBS volume", spec.volumes.iter().any(|volume| volume.managed_ebs_volume.is_some()), 4),
        ("a volume of files", spec.volumes.iter().any(Volume::has_files), 4),
        ("environmentFiles", any(|container| !container.environment_files.is_empty()), 4),
        ("systemControls", any(|container| !container.system_controls.is_empty()), 4),
        ("capabilities.add", any(adds_capability), 4),
        ("FARGATE_SPOT", uses_spot(spec), 3),
        ("dependsOn", any(|container| !container.depends_on.is_empty()), 3),
        ("startTimeout", any(|container| container.start_timeout.is_some()), 3),
        ("stopTimeout", any(|container| container.stop_timeout.is_some()), 3),
        ("healthCheck", any(|container| container.health_check.is_some()), 1),
    ];
    match features.into_iter().find(|(_, is_used, since)| *is_used && (major, minor) < (1, *since)) {
        Some((feature, _, since)) => Err(format!("for {feature} it must be 1.{since}.0 or later")),
        None => Ok(()),
    }
}
