use super::forbid;
use crate::api::{EcsServiceSpec, NetworkMode, Volume};
use crate::model::Problems;
use crate::model::problem::choices;

/// ECS's limit for those of the task definition and the service together.
const MAX_CONSTRAINTS: usize = 10;

/// A proxy needs one property from each of these.
const PROXY_PROPERTIES: [&[&str]; 4] =
    [&["AppPorts"], &["ProxyIngressPort"], &["ProxyEgressPort"], &["IgnoredUID", "IgnoredGID"]];

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    for (index, volume) in spec.volumes.iter().enumerate() {
        check_volume(spec, &format!("spec.volumes[{index}]"), volume, problems);
    }
    if spec.placement_constraints.len() + spec.task_placement_constraints.len() > MAX_CONSTRAINTS {
        let why = format!("ECS allows {MAX_CONSTRAINTS}, placementConstraints included");
        problems.add("spec.taskPlacementConstraints", why);
    }
    if let Some(proxy) = &spec.proxy_configuration {
        let names = || spec.containers.iter().map(|container| &container.name);
        if names().all(|name| *name != proxy.container_name) {
            let why = format!("no container is called {:?}; {}", proxy.container_name, choices(names()));
            problems.add("spec.proxyConfiguration.containerName", why);
        }
        let has = |name: &&str| proxy.properties.iter().any(|it| it.name == *name && !it.value.is_empty());
        for names in PROXY_PROPERTIES.iter().filter(|names| !names.iter().any(has)) {
            problems.add("spec.proxyConfiguration.properties", format!("ECS needs {}", names.join(" or ")));
        }
    }
    if spec.network_mode() != NetworkMode::Awsvpc {
        let fields = [
            ("proxyConfiguration", spec.proxy_configuration.is_some()),
            ("discovery.srvPort", spec.discovery.as_ref().is_some_and(|it| it.srv_port.is_some())),
        ];
        forbid(problems, "spec", fields, "only the awsvpc network mode supports this");
    }
}

fn check_volume(spec: &EcsServiceSpec, field: &str, volume: &Volume, problems: &mut Problems) {
    let is_fsx = volume.fsx_windows_file_server_volume_configuration.is_some();
    let sources = [
        ("host", volume.host.is_some()),
        ("efsVolumeConfiguration", volume.efs_volume_configuration.is_some()),
        ("dockerVolumeConfiguration", volume.docker_volume_configuration.is_some()),
        ("fsxWindowsFileServerVolumeConfiguration", is_fsx),
        ("managedEBSVolume", volume.managed_ebs_volume.is_some()),
        ("configMap", volume.config_map.is_some()),
        ("secret", volume.secret.is_some()),
    ];
    let given = Vec::from_iter(sources.into_iter().filter_map(|(name, set)| set.then_some(name)));
    if given.len() > 1 {
        problems.add(field, format!("set only one of {}", given.join(" and ")));
    }
    let system = spec.runtime_platform.as_ref().and_then(|it| it.operating_system_family.as_deref());
    let misplaced = is_fsx && (spec.on_fargate() || system == Some("LINUX"));
    let why = "only Windows container instances mount FSx";
    forbid(problems, field, [("fsxWindowsFileServerVolumeConfiguration", misplaced)], why);

    let Some(efs) = &volume.efs_volume_configuration else { return };
    let authorizes = (efs.authorization_config.as_ref())
        .is_some_and(|it| it.access_point_id.is_some() || it.iam.as_deref() == Some("ENABLED"));
    let has_port = efs.transit_encryption_port.is_some_and(|port| port != 0);
    let plain = (authorizes || has_port) && efs.transit_encryption.as_deref() != Some("ENABLED");
    let why = "an access point, IAM and transitEncryptionPort each need ENABLED";
    forbid(problems, field, [("efsVolumeConfiguration.transitEncryption", plain)], why);

    let has_access_point = efs.authorization_config.as_ref().is_some_and(|it| it.access_point_id.is_some());
    let has_directory = efs.root_directory.as_deref().is_some_and(|directory| !["", "/"].contains(&directory));
    let why = "the access point sets the directory, so leave this out or write /";
    forbid(problems, field, [("efsVolumeConfiguration.rootDirectory", has_access_point && has_directory)], why);
}
