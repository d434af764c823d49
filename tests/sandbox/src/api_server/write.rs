//! Creating, changing and deleting an object.

use std::sync::Arc;

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::request::Request;
use super::status::Refusal;
use super::store::{Key, Store, finalizers, is_deleting, raise_generation, remove, set_list};
use super::{apply, collector, items, text};

type Outcome = Result<Arc<Value>, Refusal>;

const APPLY: &str = "application/apply-patch+yaml";

/// No client can change these.
const SERVER_FIELDS: [&str; 8] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "managedFields",
];

pub fn create(store: &mut Store, request: &Request) -> Outcome {
    let metadata = &request.body["metadata"];
    let mut key = Key { name: text(&metadata["name"]).into(), ..request.key.clone() };
    if let ("", Some(prefix)) = (key.name.as_str(), metadata["generateName"].as_str()) {
        key.name = prefix.chars().take(58).chain((0..5).map(|_| store.random.lowercase())).collect();
    }
    insert(store, request, &key, request.body.clone())
}

pub fn replace(store: &mut Store, request: &Request) -> Outcome {
    let old = store.get(&request.key).ok_or_else(|| Refusal::not_found(&request.key))?;
    update(store, request, &old, request.body.clone())
}

pub fn patch(store: &mut Store, request: &Request) -> Outcome {
    if request.content_type == APPLY {
        return apply(store, request);
    }
    let key = &request.key;
    let old = store.get(key).ok_or_else(|| Refusal::not_found(key))?;
    let mut new = Value::clone(&old);
    match request.content_type.as_str() {
        "application/merge-patch+json" => json_patch::merge(&mut new, &request.body),
        "application/json-patch+json" => {
            let operations: json_patch::Patch =
                serde_json::from_value(request.body.clone()).map_err(|error| Refusal::invalid(key, error))?;
            json_patch::patch(&mut new, &operations).map_err(|error| Refusal::invalid(key, error))?;
        }
        other => return Err(Refusal::invalid(key, format!("{other} is not emulated"))),
    }
    update(store, request, &old, new)
}

pub fn delete(store: &mut Store, request: &Request) -> Outcome {
    let (key, options) = (&request.key, &request.body);
    let old = store.get(key).ok_or_else(|| Refusal::not_found(key))?;
    check_preconditions(key, &old, &options["preconditions"])?;
    if request.is_dry_run() || is_deleting(&old) {
        return Ok(old);
    }
    let mut object = Value::clone(&old);
    let added = match text(&options["propagationPolicy"]) {
        "Orphan" => Some(collector::ORPHAN.into()),
        "Foreground" => Some(collector::FOREGROUND.into()),
        _ => None,
    };
    set_list(&mut object, "finalizers", finalizers(&old).iter().cloned().chain(added).collect());
    Ok(store.start_deleting(key, object))
}

/// Every apply is taken to be forced.
fn apply(store: &mut Store, request: &Request) -> Outcome {
    let (key, manager) = (&request.key, request.parameter("fieldManager"));
    let mut manifest = request.body.clone();
    encode_string_data(&mut manifest);
    let object = match store.get(key) {
        None => insert(store, request, key, manifest.clone())?,
        Some(old) => {
            let last = store.applied.get(key).and_then(|applied| applied.get(manager)).unwrap_or(&Value::Null);
            let schema = request.kind.schema.as_ref().map_or(&Value::Null, |schema| &schema.root);
            let new = apply::merge(&old, last, &manifest, schema);
            update(store, request, &old, new)?
        }
    };
    if !request.is_dry_run() {
        store.applied.entry(key.clone()).or_default().insert(manager.into(), manifest);
    }
    Ok(object)
}

fn insert(store: &mut Store, request: &Request, key: &Key, mut object: Value) -> Outcome {
    if request.kind.is_namespaced {
        let namespace = Key::of_namespace(&key.namespace);
        if is_deleting(&*store.get(&namespace).ok_or_else(|| Refusal::not_found(&namespace))?) {
            return Err(Refusal::namespace_is_terminating(key));
        }
    }
    for field in SERVER_FIELDS {
        remove(&mut object["metadata"], field);
    }
    remove(&mut object, "status");
    store.identify(request.kind, key, &mut object);
    admit(request, key, None, &mut object)?;
    if store.get(key).is_some() {
        return Err(Refusal::already_exists(key));
    }
    Ok(if request.is_dry_run() { Arc::new(object) } else { store.put(key, object) })
}

fn update(store: &mut Store, request: &Request, old: &Value, mut new: Value) -> Outcome {
    let key = &request.key;
    check_preconditions(key, old, &new["metadata"])?;
    if request.is_for_status {
        let status = remove(&mut new, "status");
        new = old.clone();
        new["status"] = status.unwrap_or_default();
    } else {
        copy(old, &mut new, "status");
        for field in SERVER_FIELDS {
            copy(&old["metadata"], &mut new["metadata"], field);
        }
    }
    admit(request, key, Some(old), &mut new)?;
    if new["spec"] != old["spec"] {
        raise_generation(&mut new);
    }
    Ok(if request.is_dry_run() { Arc::new(new) } else { store.put(key, new) })
}

fn check_preconditions(key: &Key, old: &Value, expected: &Value) -> Result<(), Refusal> {
    let holds = |field: &str| expected[field].is_null() || expected[field] == old["metadata"][field];
    if holds("uid") && holds("resourceVersion") { Ok(()) } else { Err(Refusal::conflict(key)) }
}

/// Brings an object into the form in which it is stored, or refuses it.
fn admit(request: &Request, key: &Key, old: Option<&Value>, object: &mut Value) -> Result<(), Refusal> {
    encode_string_data(object);
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|_, value| !(value.is_null() || *value == json!([]) || *value == json!({})));
    }
    let mut problems = built_in_problems(old, object);
    if let Some(schema) = &request.kind.schema {
        let is_strict = request.parameter("fieldValidation") == "Strict" || request.content_type == APPLY;
        problems.extend(schema.admit(old, object, is_strict));
        if old.is_none_or(|old| old["spec"] != object["spec"]) {
            note_manager_of_spec(object, request.parameter("fieldManager"));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(Refusal::invalid(key, problems.join(", "))) }
}

/// The rules of Kubernetes itself that the operator could break.
fn built_in_problems(old: Option<&Value>, object: &Value) -> Vec<String> {
    let name = text(&object["metadata"]["name"]);
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(is_plain) && part.ends_with(is_plain) && part.chars().all(|c| is_plain(c) || c == '-')
    };
    let adds_finalizer = |old: &Value| finalizers(object).iter().any(|it| !finalizers(old).contains(it));
    let rules = [
        (name.len() > 253 || !name.split('.').all(is_label), "metadata.name: must be a lowercase RFC 1123 subdomain"),
        (
            old.is_some_and(|old| is_deleting(old) && adds_finalizer(old)),
            "metadata.finalizers: no new finalizers can be added if the object is being deleted",
        ),
        (
            object["kind"] == "ControllerRevision" && old.is_some_and(|old| old["data"] != object["data"]),
            "data: field is immutable",
        ),
        (object["kind"] == "Event" && text(&object["note"]).len() > 1024, "note: can have at most 1024 characters"),
    ];
    rules.into_iter().filter(|(is_broken, _)| *is_broken).map(|(_, problem)| problem.to_owned()).collect()
}

/// `managedFields` says only who has written to the spec.
fn note_manager_of_spec(object: &mut Value, manager: &str) {
    let entry = json!({"manager": manager, "fieldsV1": {"f:spec": {}}});
    let mut entries = items(&object["metadata"]["managedFields"]).to_vec();
    if !entries.contains(&entry) {
        entries.push(entry);
    }
    set_list(object, "managedFields", entries);
}

fn encode_string_data(object: &mut Value) {
    if object["kind"] == "Secret"
        && let Some(Value::Object(entries)) = remove(object, "stringData")
    {
        for (name, value) in entries {
            object["data"][name] = BASE64.encode(text(&value).as_bytes()).into();
        }
    }
}

fn copy(from: &Value, to: &mut Value, field: &str) {
    match from.get(field) {
        Some(value) => to[field] = value.clone(),
        None => drop(remove(to, field)),
    }
}
