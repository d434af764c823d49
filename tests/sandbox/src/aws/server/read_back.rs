//! What AWS does to lists on their way back: sets come in an order of its own, and unset lists come empty.
//!
//! Only replies to an SDK are reshaped, so that a test which looks out of band finds things where they were put.

use serde_json::{Value, json};

use crate::aws::{
    json::{Fields, each_member, items_mut},
    request::{Request, Service},
};

const ECS_SETS: [&str; 9] = [
    "capacityProviders",
    "containerDefinitions",
    "containers",
    "links",
    "portMappings",
    "requiresCompatibilities",
    "securityGroups",
    "subnets",
    "volumesFrom",
];
const ELB_SETS: [&str; 5] = ["Attributes", "AvailabilityZones", "Conditions", "SecurityGroups", "Values"];

const CONTAINER_LISTS: [&str; 13] = [
    "command",
    "credentialSpecs",
    "dependsOn",
    "dnsSearchDomains",
    "dnsServers",
    "dockerSecurityOptions",
    "entryPoint",
    "environmentFiles",
    "extraHosts",
    "links",
    "resourceRequirements",
    "secrets",
    "ulimits",
];

pub fn reshape(request: &Request, mut reply: Value) -> Value {
    let sets: &[&str] = match request.service {
        Service::Ecs => &ECS_SETS,
        Service::Elb => &ELB_SETS,
        _ => return reply,
    };
    each_member(&mut reply, &mut |name, member| {
        if sets.contains(&name)
            && let Value::Array(items) = member
        {
            items.reverse();
        }
    });
    if let Some(definition) = reply.get_mut("taskDefinition") {
        add_empty_members(definition);
    }
    reply
}

fn add_empty_members(definition: &mut Value) {
    definition.or_default("inferenceAccelerators", json!([]));
    for volume in items_mut(definition, "volumes") {
        let has_only_a_name = volume.as_object().is_some_and(|members| members.len() == 1);
        if has_only_a_name {
            volume["host"] = json!({});
        }
    }
    for container in items_mut(definition, "containerDefinitions") {
        container.or_default("dockerLabels", json!({}));
        for list in CONTAINER_LISTS {
            container.or_default(list, json!([]));
        }
        if let Some(linux) = container.get_mut("linuxParameters") {
            linux.or_default("devices", json!([]));
            linux.or_default("tmpfs", json!([]));
        }
    }
}
