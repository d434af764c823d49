//! Two accounts would also be equal if a field never reached ECS, so each is looked for there.

use crate::harness::*;

const OF_THE_TASK: [&str; 6] =
    ["ephemeralStorage", "ipcMode", "pidMode", "proxyConfiguration", "runtimePlatform", "volumes"];

const OF_THE_SERVICE: [&str; 10] = [
    "enableECSManagedTags",
    "availabilityZoneRebalancing",
    "capacityProviderStrategy",
    "enableExecuteCommand",
    "healthCheckGracePeriodSeconds",
    "launchType",
    "placementConstraints",
    "placementStrategy",
    "platformVersion",
    "propagateTags",
];

pub fn assert_all(spec: &Value, definition: &Value, service: &Value) {
    let spec = &with_volumes_as_declared(spec, service);
    let deployment = &service["deploymentConfiguration"];
    assert_renamed(&deployment["deploymentCircuitBreaker"], &spec["deployment"]["circuitBreaker"]);
    assert_renamed(&deployment["earlySuccessCriteria"], &spec["deployment"]["earlySuccessCriteria"]);
    assert_renamed(
        &deployment["lifecycleHooks"][0]["hookDetails"],
        &spec["deployment"]["lifecycleHooks"][0]["hookDetails"],
    );
    for (fields, live) in [(&OF_THE_TASK[..], definition), (&OF_THE_SERVICE, service)] {
        for field in fields.iter().filter(|field| !spec[field].is_null()) {
            assert_holds(field, &live[field], &spec[field]);
        }
    }
    match spec["networkMode"].as_str() {
        Some("default") => assert_eq!(definition["networkMode"], Value::Null),
        _ => assert_renamed(&definition["networkMode"], &spec["networkMode"]),
    }
    assert_renamed(&definition["placementConstraints"], &spec["taskPlacementConstraints"]);
    assert_renamed(&service["serviceRegistries"][0]["port"], &spec["discovery"]["srvPort"]);
    for container in items(&spec["containers"]) {
        let mut all = items(&definition["containerDefinitions"]).iter();
        let live = all.find(|it| it["name"] == container["name"]).unwrap();
        for (field, value) in container.as_object().unwrap() {
            if let Some((field, value)) = as_ecs_has_it(field, value) {
                assert_holds(field, &live[field], &value);
            }
        }
    }
}

/// An EBS volume's settings are the service's. The tests of files and of references follow the other fields.
fn with_volumes_as_declared(spec: &Value, service: &Value) -> Value {
    let mut spec = spec.clone();
    for volume in spec["volumes"].as_array_mut().into_iter().flatten() {
        let configured = &service["deployments"][0]["volumeConfigurations"][0];
        assert_renamed(&configured["managedEBSVolume"], &volume["managedEBSVolume"]);
        let fields = volume.as_object_mut().unwrap();
        fields.retain(|name, value| {
            !["managedEBSVolume", "configMap", "secret"].contains(&name.as_str()) && value["fileSystemIdFrom"].is_null()
        });
    }
    spec
}

fn as_ecs_has_it<'a>(field: &'a str, value: &Value) -> Option<(&'a str, Value)> {
    let each = |convert: fn(&Value) -> Value| items(value).iter().map(convert).collect();
    Some(match field {
        // The tests of configuration follow these.
        "env" | "envFrom" => return None,
        "command" => ("entryPoint", value.clone()),
        "args" => ("command", value.clone()),
        "workingDir" => ("workingDirectory", value.clone()),
        "ports" => ("portMappings", each(port_mapping)),
        "volumeMounts" => ("mountPoints", each(mount_point)),
        _ => (field, value.clone()),
    })
}

fn port_mapping(port: &Value) -> Value {
    let mut mapping = port.clone();
    mapping["protocol"] = (port["protocol"].as_str().unwrap_or("TCP").to_lowercase()).into();
    mapping
}

fn mount_point(mount: &Value) -> Value {
    json!({
        "sourceVolume": mount["name"],
        "containerPath": mount["mountPath"],
        "readOnly": mount["readOnly"],
    })
}

fn assert_renamed(live: &Value, wanted: &Value) {
    if !wanted.is_null() {
        assert_holds("", live, wanted);
    }
}

/// ECS may add defaults, and it returns what to pack by in upper case.
fn assert_holds(field: &str, live: &Value, wanted: &Value) {
    let mut wanted = wanted.clone();
    for strategy in wanted.as_array_mut().into_iter().flatten().filter(|item| item["type"] == "binpack") {
        strategy["field"] = text(&strategy["field"]).to_uppercase().into();
    }
    let live = leaves(field, live);
    for (path, value) in leaves(field, &wanted) {
        assert_eq!(live.get(&path), Some(&value), "{path}");
    }
}
