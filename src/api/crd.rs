//! The CustomResourceDefinitions, and the pieces of schema that the types share.

use kube::CustomResourceExt;
use schemars::Schema;
use serde_json::{Map, Value, json};

use super::{EcsCronJob, EcsEnvironment, EcsJob, EcsService, compact};

/// The fields of a service that say what a task is and where it runs. A job has them too.
const TASK_FIELDS: [&str; 22] = [
    "capacityProviderStrategy",
    "containers",
    "cpu",
    "enableExecuteCommand",
    "ephemeralStorage",
    "executionRole",
    "ipcMode",
    "launchType",
    "logs",
    "memory",
    "network",
    "networkMode",
    "pidMode",
    "placementConstraints",
    "placementStrategy",
    "platformVersion",
    "proxyConfiguration",
    "runtimePlatform",
    "tags",
    "taskPlacementConstraints",
    "taskRole",
    "volumes",
];

/// Those that it has too, in a sense of its own.
const JOB_FIELDS: [(&str, &str); 3] = [
    ("environmentName", "The EcsEnvironment to run in. Immutable. Default: that of `fromService`, or else `default`."),
    ("suspend", "Starts no further task. One that runs goes on."),
    (
        "deletionPolicy",
        "Whether deleting this object stops its task and removes its resources. Default: the environment's.",
    ),
];
const MUTABLE_JOB_FIELDS: [&str; 3] = ["deletionPolicy", "suspend", "ttlSecondsAfterFinished"];

/// A rule that services and jobs share, and its message.
pub(super) const LAUNCH_RULE: (&str, &str) = (
    "!has(self.launchType) || (self.launchType == 'MANAGED_INSTANCES') == has(self.capacityProviderStrategy)",
    "set launchType or capacityProviderStrategy, not both; only MANAGED_INSTANCES needs both",
);

pub fn all() -> [Value; 4] {
    [environment(), service(), job(), cron_job()]
}

pub fn service() -> Value {
    let mut crd = finish(compact(&EcsService::crd()), 63);
    root(&mut crd)["properties"]["spec"]["required"] = json!(["containers"]);
    let spec = &mut root(&mut crd)["properties"]["spec"]["properties"];
    spec["environmentName"]["default"] = json!(super::DEFAULT_ENVIRONMENT);
    spec["routes"]["items"]["properties"]["name"]["default"] = json!(super::DEFAULT_ROUTE);
    crd
}

pub fn environment() -> Value {
    let mut crd = finish(compact(&EcsEnvironment::crd()), 63);
    root(&mut crd)["properties"]["spec"]["default"] = json!({});
    crd
}

pub fn job() -> Value {
    let mut crd = finish(compact(&EcsJob::crd()), 63);
    let spec = &mut root(&mut crd)["properties"]["spec"];
    add_task_fields(spec);
    let fields: Vec<String> = spec["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
    for field in fields.iter().filter(|field| !MUTABLE_JOB_FIELDS.contains(&field.as_str())) {
        let (new, old) = (format!("self.{field}"), format!("oldSelf.{field}"));
        let rule = format!("has({new}) ? has({old}) && {new} == {old} : !has({old})");
        add_rule(spec, &rule, &format!("{field} is immutable; create another job"));
    }
    crd
}

pub fn cron_job() -> Value {
    // That leaves room for the time in the names of its jobs.
    let mut crd = finish(compact(&EcsCronJob::crd()), 52);
    let spec = &mut root(&mut crd)["properties"]["spec"]["properties"]["jobTemplate"]["properties"]["spec"];
    add_task_fields(spec);
    let name_in = |spec| format!("(has({spec}.environmentName) ? {spec}.environmentName : 'default')");
    add_rule(spec, &format!("{} == {}", name_in("self"), name_in("oldSelf")), "environmentName is immutable");
    crd
}

fn add_task_fields(job: &mut Value) {
    let mut service = service();
    let (from, to) = (&mut root(&mut service)["properties"]["spec"]["properties"], &mut job["properties"]);
    for field in TASK_FIELDS {
        to[field] = from[field].take();
    }
    for (field, description) in JOB_FIELDS {
        to[field] = from[field].take();
        to[field]["description"] = description.into();
    }
    remove(&mut to["environmentName"], "default");
    remove(&mut to["environmentName"], "x-kubernetes-validations");
    remove(&mut to["network"]["properties"], "allowFrom");
    to.sort_all_objects();
    add_rule(job, LAUNCH_RULE.0, LAUNCH_RULE.1);
}

fn remove(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.shift_remove(field);
    }
}

fn add_rule(schema: &mut Value, rule: &str, message: &str) {
    let rules = &mut schema["x-kubernetes-validations"];
    let earlier = rules.as_array().into_iter().flatten().cloned();
    *rules = earlier.chain([json!({"rule": rule, "message": message})]).collect();
}

fn root(crd: &mut Value) -> &mut Value {
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

fn finish(mut crd: Value, longest_name: usize) -> Value {
    let root = root(&mut crd);
    tidy(root);
    let message = format!("the name may have at most {longest_name} characters");
    add_rule(root, &format!("size(self.metadata.name) <= {longest_name}"), &message);
    // Without a status, kstatus and `helm --wait` would take a new object for a finished one.
    let status = &mut root["properties"]["status"];
    status["default"] = json!({});
    status["properties"]["observedGeneration"]["default"] = json!(-1);
    crd
}

/// Drops what serde's attributes imply but the API server should not act on, and unwraps
/// descriptions, since `kubectl explain` does its own wrapping.
fn tidy(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };
    fields.shift_remove("default");
    fields.shift_remove("nullable");
    if let Some(Value::Array(choices)) = fields.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(text)) = fields.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    bound_integer(fields);
    for (keyword, inner) in fields {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            _ => {}
        }
    }
}

/// Gives an integer the bounds of its Rust type where it has no narrower ones. Otherwise the API
/// server would store an object that the operator cannot read.
fn bound_integer(schema: &mut Map<String, Value>) {
    // The API server holds bounds as floats, which are exact up to here.
    const LARGEST_EXACT: i64 = (1 << 53) - 1;
    let (least, most) = match schema.get("format").and_then(Value::as_str) {
        Some("int64" | "uint64") => (-LARGEST_EXACT, LARGEST_EXACT),
        Some("int32" | "uint32") => (i32::MIN.into(), i32::MAX.into()),
        None if schema.contains_key("x-kubernetes-int-or-string") => (i32::MIN.into(), i32::MAX.into()),
        _ => return,
    };
    schema.entry("minimum").or_insert(least.into());
    schema.entry("maximum").or_insert(most.into());
}

/// Bounds an amount that is written as text, to which `maximum` does not apply, at nine digits. The
/// rest of the text is left to validation, which can name the right spellings.
pub(super) fn quantity(schema: &mut Schema) {
    schema.insert("pattern".into(), json!("^[0-9]{0,9}([^0-9]|$)"));
}

/// Adds a CEL rule.
pub(super) fn rule(rule: &'static str, message: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([]));
        if let Value::Array(rules) = rules {
            rules.push(json!({"rule": rule, "message": message}));
        }
    }
}

/// Makes the API server refuse two items with one name, and merge the list item by item.
pub(super) fn keyed_by_name(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), json!("map"));
    schema.insert("x-kubernetes-list-map-keys".into(), json!(["name"]));
}

/// Lets a field hold any JSON object.
pub(super) fn free_form(_: &mut schemars::SchemaGenerator) -> Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
