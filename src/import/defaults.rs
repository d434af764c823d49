//! Keeps a manifest short: it says nothing that would hold anyway.

use serde_json::Value;

use crate::api::{EcsServiceSpec, compact};
use crate::manifest::document::child;

/// Each field's path, without list indexes, and the value that means the same as none.
const DEFAULTS: &[(&str, &str)] = &[
    ("capacityProviderStrategy.base", "0"),
    ("capacityProviderStrategy.weight", "1"),
    ("containers.cpu", "0"),
    ("containers.disableNetworking", "false"),
    ("containers.environmentFiles.type", "s3"),
    ("containers.essential", "true"),
    ("containers.healthCheck.interval", "30"),
    ("containers.healthCheck.retries", "3"),
    ("containers.healthCheck.startPeriod", "0"),
    ("containers.healthCheck.timeout", "5"),
    ("containers.interactive", "false"),
    ("containers.linuxParameters.initProcessEnabled", "false"),
    ("containers.memory", "0"),
    ("containers.memoryReservation", "0"),
    ("containers.ports.hostPort", "0"),
    ("containers.ports.protocol", "TCP"),
    ("containers.privileged", "false"),
    ("containers.pseudoTerminal", "false"),
    ("containers.readonlyRootFilesystem", "false"),
    ("containers.versionConsistency", "enabled"),
    ("containers.volumeMounts.readOnly", "false"),
    ("containers.volumesFrom.readOnly", "false"),
    ("deployment.bakeTimeMinutes", "5"),
    ("deployment.onFailure", "Rollback"),
    ("enableECSManagedTags", "true"),
    ("enableExecuteCommand", "false"),
    ("launchType", "FARGATE"),
    ("logs.streamPrefix", "ecs"),
    ("platformVersion", "LATEST"),
    ("propagateTags", "SERVICE"),
    ("proxyConfiguration.type", "APPMESH"),
    ("schedulingStrategy", "REPLICA"),
    ("taskPlacementConstraints.type", "memberOf"),
    ("volumes.efsVolumeConfiguration.authorizationConfig.iam", "DISABLED"),
    ("volumes.efsVolumeConfiguration.rootDirectory", "/"),
    ("volumes.efsVolumeConfiguration.transitEncryption", "DISABLED"),
];

/// The objects that mean the same empty as absent. Any other may turn something on, as `discovery: {}` does.
const NOTHING_IF_EMPTY: &[&str] = &[
    "containers.dockerLabels",
    "containers.firelensConfiguration.options",
    "containers.healthCheck",
    "containers.linuxParameters",
    "containers.linuxParameters.capabilities",
    "containers.logConfiguration.options",
    "deployment",
    "deployment.lifecycleHooks.hookDetails",
    "logs",
    "network",
    "network.subnets",
    "network.subnets.tags",
    "runtimePlatform",
    "serviceConnect.logConfiguration.options",
    "tags",
    "volumes.dockerVolumeConfiguration.driverOpts",
    "volumes.dockerVolumeConfiguration.labels",
    "volumes.efsVolumeConfiguration.authorizationConfig",
    "volumes.host",
];

pub fn without(spec: &EcsServiceSpec) -> Value {
    let unstated = EcsServiceSpec { launch_type: spec.launch_type, ..Default::default() };
    let mut defaults = DEFAULTS.to_vec();
    defaults.push(("networkMode", unstated.network_mode().into()));
    if spec.routes.is_empty() {
        defaults.push(("healthCheckGracePeriodSeconds", "0"));
    }
    // On instances, a stated platform also limits where a task is placed.
    if spec.on_fargate() {
        defaults.push(("runtimePlatform.cpuArchitecture", "X86_64"));
        defaults.push(("runtimePlatform.operatingSystemFamily", "LINUX"));
    }
    let mut value = compact(spec);
    prune(&mut value, "", &defaults);
    value
}

fn prune(value: &mut Value, path: &str, defaults: &[(&str, &str)]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| prune(it, path, defaults)),
        Value::Object(fields) => fields.retain(|name, value| {
            let path = child(path, name);
            prune(value, &path, defaults);
            match value {
                Value::Object(fields) => !fields.is_empty() || !NOTHING_IF_EMPTY.contains(&path.as_str()),
                Value::Array(_) => true,
                Value::String(text) => !defaults.contains(&(path.as_str(), text.as_str())),
                other => !defaults.contains(&(path.as_str(), other.to_string().as_str())),
            }
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_empty_object_goes_only_if_it_is_known_to_mean_nothing() {
        let mut given = json!({
            "containers": [{"name": "web", "image": "web"}],
            "discovery": {},
            "serviceConnect": {},
            "routes": [{"stickiness": {}}],
            "volumes": [{"name": "a", "dockerVolumeConfiguration": {}}, {"name": "b", "managedEBSVolume": {}}],
        });
        let expected = given.clone();
        given["deployment"] = json!({"onFailure": "Rollback"});
        given["network"] = json!({});
        given["containers"][0]["linuxParameters"] = json!({"capabilities": {}, "initProcessEnabled": false});
        assert_eq!(without(&serde_json::from_value(given).unwrap()), expected);
    }

    #[test]
    fn an_empty_object_that_is_not_listed_stays() {
        let mut value = json!({"newSwitch": {}, "deployment": {"lifecycleHooks": [{"hookDetails": {"network": {}}}]}});
        let expected = value.clone();
        prune(&mut value, "", DEFAULTS);
        assert_eq!(value, expected);
    }
}
