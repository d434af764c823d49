//! A task definition as a plan shows it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::model::files;
use crate::model::names::digest;
use crate::model::stack::Id;
use crate::model::task::{Container, TaskDefinition};

/// Its value follows from secret ones, so a plan tells only whether it changes.
pub const SECRET_VALUES: &str = "secretValues";

/// Starts from its own JSON form, so that no field that makes a new revision is left out.
pub fn task_definition(definition: &TaskDefinition) -> Value {
    let name = |id: &Option<Id>| id.as_ref().map(|id| id.name.clone());
    let reworded = json!({
        "containers": definition.containers.iter().map(container).collect_vec(),
        "executionRole": name(&definition.execution_role),
        "taskRole": name(&definition.task_role),
        "loadBalancer": name(&definition.load_balancer),
        "watchedVersions": definition.watched,
        SECRET_VALUES: definition.copy.as_ref().map(|(_, version)| version),
    });
    reshaped(json!(definition), &["family", "copy", "watched"], reworded)
}

fn container(container: &Container) -> Value {
    // The copy's keys are the Secret's name, which has no underscore, and the key in it.
    let copied =
        container.copied.iter().map(|(name, key)| (name, format!("Secret {}", key.replacen('_', ", key ", 1))));
    let secrets = container.secrets.iter().map(|(name, from)| (name, from.clone())).chain(copied);
    let secrets = BTreeMap::from_iter(secrets);
    if container.spec.name == files::WRITER {
        return writer(container, &secrets);
    }
    reshaped(json!(container.spec), &[], json!({"env": container.environment, "secrets": secrets}))
}

/// Its files by their paths, in place of its script and pages of base64.
fn writer(container: &Container, secrets: &BTreeMap<&String, String>) -> Value {
    let files = container.spec.args.iter().tuples().map(|(path, mode, variable)| {
        let contents = container.environment.get(variable).map(|encoded| format!("digest {}", digest(encoded, 10)));
        let source = secrets.get(variable).map(|source| source.trim_end_matches("+base64").to_owned());
        (path, format!("mode {mode}, {}", contents.or(source).unwrap_or_default()))
    });
    reshaped(json!(container.spec), &["command", "args"], json!({"files": Value::from_iter(files)}))
}

/// `object` without the fields `dropped`, and with those of `added`.
fn reshaped(mut object: Value, dropped: &[&str], added: Value) -> Value {
    if let (Value::Object(fields), Value::Object(added)) = (&mut object, added) {
        fields.retain(|name, _| !dropped.contains(&name.as_str()));
        fields.extend(added);
    }
    object
}
