//! Takes out of a snapshot what differs between two equal accounts: ids, times and order.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::Resource;
use crate::aws::json::Fields;

const VOLATILE: [&str; 10] = [
    "CreateDate",
    "CreatedTime",
    "CreationTime",
    "CreatorRequestId",
    "RoleId",
    "createdAt",
    "createdBy",
    "creationTime",
    "registeredAt",
    "registeredBy",
];

/// The lists whose order means something.
const ORDERED: [&str; 4] = ["command", "entryPoint", "placementStrategy", "dnsServers"];

static GENERATED: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    [
        (r"(task-definition/[\w-]+):\d+", "$1"),
        (r"(:secret:[\w/+=.@-]+)-[A-Za-z0-9]{6}\b", "$1"),
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID"),
        (r"-[0-9]+(\.[\w-]+\.elb\.amazonaws\.com)", "$1"),
        (r"\b[0-9]{12}\b", "ACCOUNT"),
        (r"\b[0-9a-f]{16,}\b", "ID"),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern).expect("the pattern is valid"), replacement))
    .into()
});

static EC2_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(sg|subnet|vpc)-[0-9a-f]{8,17}\b").expect("the pattern is valid"));

pub fn normalise(resources: &[Resource]) -> Value {
    let names: BTreeMap<_, _> =
        resources.iter().map(|resource| (resource.id.as_str(), resource.name.as_str())).collect();
    let mut entries = Vec::new();
    for resource in
        resources.iter().filter(|resource| resource.kind != "ServiceLinkedRole" && !is_history(resource, resources))
    {
        let mut config = resource.config.clone();
        let name = match resource.kind.as_str() {
            "TaskDefinition" => resource.config.text("family"),
            _ => &resource.name,
        };
        config.unset("revision");
        // These, once set, can be turned off but not removed.
        for setting in ["alarms", "earlySuccessCriteria"] {
            let deployment = config.get_mut("deploymentConfiguration");
            deployment.into_iter().filter(|it| !it[setting].flag("enable")).for_each(|it| it.unset(setting));
        }
        let key = [resource.kind.as_str(), &resource.region, name]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        entries.push((text(&key, &names), value("", json!({"tags": resource.tags, "config": config}), &names)));
    }
    entries.sort_by_cached_key(|(key, entry)| (key.clone(), entry.to_string()));
    let mut normalised = Map::new();
    for (mut key, entry) in entries {
        while normalised.contains_key(&key) {
            key.push('\'');
        }
        normalised.insert(key, entry);
    }
    normalised.into()
}

/// A task definition that no service uses, in a family where another is in use or newer.
fn is_history(resource: &Resource, all: &[Resource]) -> bool {
    let is_used = |definition: &Resource| {
        all.iter().any(|service| service.kind == "Service" && service.config["taskDefinition"] == definition.id)
    };
    let mut family = all.iter().filter(|other| {
        (&other.kind, &other.account, &other.region) == (&resource.kind, &resource.account, &resource.region)
            && other.config["family"] == resource.config["family"]
    });
    resource.kind == "TaskDefinition"
        && !is_used(resource)
        && family.any(|other| is_used(other) || other.config.int("revision") > resource.config.int("revision"))
}

fn value(key: &str, original: Value, names: &BTreeMap<&str, &str>) -> Value {
    match original {
        Value::String(original) => text(&original, names).into(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(|item| value(key, item, names)).collect();
            if !ORDERED.contains(&key) {
                items.sort_by_cached_key(Value::to_string);
            }
            items.into()
        }
        Value::Object(members) => {
            let mut members: Vec<_> =
                members.into_iter().filter(|(key, _)| !VOLATILE.contains(&key.as_str())).collect();
            members.sort_by(|(a, _), (b, _)| a.cmp(b));
            members.into_iter().map(|(key, member)| (text(&key, names), value(&key, member, names))).collect()
        }
        scalar => scalar,
    }
}

/// EC2's ids say nothing of what they name, so they become the name.
fn text(original: &str, names: &BTreeMap<&str, &str>) -> String {
    let named =
        EC2_ID.replace_all(original, |id: &Captures| format!("{}-{}", &id[1], names.get(&id[0]).unwrap_or(&"default")));
    GENERATED
        .iter()
        .fold(named.into_owned(), |text, (pattern, replacement)| pattern.replace_all(&text, *replacement).into_owned())
}
