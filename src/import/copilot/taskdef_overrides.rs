//! `taskdef_overrides`. A spec has most of a task definition's fields under ECS's own names, so a rule is tried on the
//! spec, and kept if the spec can hold all of it.

use serde_json::{Value, json};

use super::field::Field;
use crate::api::{EcsServiceSpec, compact};
use crate::import::cloudformation::is_function;
use crate::manifest::document::{Content, Node};

/// The parts of a task definition that a rule may reach.
const ROOTS: [&str; 9] = [
    "containers",
    "cpu",
    "ephemeralStorage",
    "ipcMode",
    "memory",
    "pidMode",
    "proxyConfiguration",
    "runtimePlatform",
    "volumes",
];

/// Maps whose keys are the user's, and whose values are all text.
const TEXT_MAPS: [&str; 2] = ["dockerLabels", "options"];

pub fn apply(rules: &Field, spec: &mut EcsServiceSpec) {
    for rule in rules.items() {
        let Some(path) = rule.get("path").required().text() else { continue };
        let changed = rule.get("value").take().and_then(|value| {
            // CloudFormation turns a number into text, or text into a number, wherever it has to.
            [Scalars::AsWritten, Scalars::Text, Scalars::Parsed]
                .into_iter()
                .find_map(|how| with(spec, &path, value, how))
        });
        match changed {
            Some(changed) => *spec = changed,
            None => {
                rule.not_carried(format!("{path} cannot be set like this; make the change in the printed manifest"))
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Scalars {
    AsWritten,
    Text,
    Parsed,
}

fn with(spec: &EcsServiceSpec, path: &str, value: &Node, scalars: Scalars) -> Option<EcsServiceSpec> {
    let mut whole = compact(spec);
    let mut place = &mut whole;
    let mut name = String::new();
    for step in path.split('.') {
        let (key, index) = match step.split_once('[') {
            Some((key, index)) => (key, Some(index.strip_suffix(']')?)),
            None => (step, None),
        };
        let is_root = name.is_empty();
        name = our_name(&name, key);
        if is_root && !ROOTS.contains(&name.as_str()) {
            return None;
        }
        if place.is_null() {
            *place = json!({});
        }
        place = place.as_object_mut()?.entry(&name).or_insert(Value::Null);
        if let Some(index) = index {
            place = item(place, &name, index)?;
        }
    }
    *place = translate(&name, value, scalars)?;
    // Reading drops the keys that a spec does not have, and comparing finds that out.
    let changed: EcsServiceSpec = serde_json::from_value(whole.clone()).ok()?;
    (compact(&changed) == compact(&whole)).then_some(changed)
}

/// The index `-` adds an item.
fn item<'a>(list: &'a mut Value, name: &str, index: &str) -> Option<&'a mut Value> {
    if list.is_null() {
        *list = json!([]);
    }
    let items = list.as_array_mut()?;
    let index = match index {
        "-" => items.len(),
        // Ours has the secrets too, so an index would mean another variable.
        _ if name == "env" => return None,
        index => index.parse().ok()?,
    };
    if index == items.len() {
        items.push(Value::Null);
    }
    items.get_mut(index)
}

/// The value of the field `name`, with our names for its keys.
fn translate(name: &str, node: &Node, scalars: Scalars) -> Option<Value> {
    Some(match (&node.content, scalars) {
        (Content::Null, _) => Value::Null,
        (Content::List(items), _) => items.iter().map(|item| translate(name, item, scalars)).collect::<Option<_>>()?,
        (Content::Map(fields), _) => {
            let field = |(key, value): &(String, Node)| {
                if is_function(key) {
                    return None;
                }
                let key = our_name(name, key);
                let is_text = TEXT_MAPS.contains(&name) || key == "value";
                let value = translate(&key, value, if is_text { Scalars::Text } else { scalars })?;
                Some((key, value))
            };
            Value::Object(fields.iter().map(field).collect::<Option<_>>()?)
        }
        _ if name == "protocol" => node.text()?.to_uppercase().into(),
        (_, Scalars::AsWritten) => node.scalar()?,
        (_, Scalars::Text) => node.text()?.into(),
        (_, Scalars::Parsed) => serde_json::from_str(node.text()?).ok().or(node.scalar())?,
    })
}

fn our_name(parent: &str, key: &str) -> String {
    let name = match (parent, key) {
        _ if TEXT_MAPS.contains(&parent) => key,
        ("", "ContainerDefinitions") => "containers",
        ("containers", "Command") => "args",
        ("containers", "EntryPoint") => "command",
        ("containers", "Environment") => "env",
        ("containers", "MountPoints") => "volumeMounts",
        ("containers", "PortMappings") => "ports",
        ("containers", "WorkingDirectory") => "workingDir",
        ("volumeMounts", "ContainerPath") => "mountPath",
        ("volumeMounts", "SourceVolume") => "name",
        ("volumes", "EFSVolumeConfiguration") => "efsVolumeConfiguration",
        ("efsVolumeConfiguration", "FilesystemId") => "fileSystemId",
        ("authorizationConfig", "IAM") => "iam",
        _ => {
            let (initial, rest) = key.split_at_checked(1).unwrap_or(("", key));
            return initial.to_lowercase() + rest;
        }
    };
    name.into()
}
