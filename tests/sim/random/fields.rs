//! The values that fields can take, and the manifest that a choice of them makes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Map;

use crate::harness::*;
use crate::simulation::Scenery;

/// One or more fields of a spec that are edited together.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub field: String,
    pub weight: u32,
    /// The capacity or the service that it is limited to.
    pub only: Option<String>,
    pub values: Map<String, Value>,
}

/// A field's name, and the name of one of its values.
pub type Choice = (&'static str, &'static str);

static SERVICES: LazyLock<Vec<Field>> = LazyLock::new(|| read(include_str!("services.yaml")));
static ENVIRONMENTS: LazyLock<Vec<Field>> = LazyLock::new(|| read(include_str!("environments.yaml")));

pub static JOBS: LazyLock<Map<String, Value>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("jobs.yaml")).unwrap());

/// One of [`JOBS`], in the namespace of a service.
pub fn job_manifest(job: &str, service: &str, number: usize) -> Value {
    let (namespace, service) = service.split_once('/').expect("a service has a namespace");
    let name = format!("{namespace}/{job}-{number}");
    let mut spec: Value = JOBS[job]["spec"].to_string().replace("$SERVICE", service).parse().unwrap();
    spec["deletionPolicy"] = "Delete".into();
    if JOBS[job]["kind"] == "EcsJob" { Test::job_manifest(&name, spec) } else { Test::cron_job_manifest(&name, spec) }
}

fn read(yaml: &str) -> Vec<Field> {
    serde_saphyr::from_str(yaml).unwrap()
}

/// A service is called `namespace/name`, and an environment has no namespace.
pub fn is_service(object: &str) -> bool {
    object.contains('/')
}

pub fn fields_of(object: &str) -> &'static [Field] {
    if is_service(object) { &SERVICES } else { &ENVIRONMENTS }
}

/// What has been chosen for each object so far.
#[derive(Default)]
pub struct Specs(BTreeMap<&'static str, BTreeMap<&'static str, &'static str>>);

impl Specs {
    pub fn edit(&mut self, object: &'static str, choices: &[Choice]) {
        self.0.entry(object).or_default().extend(choices.iter().copied());
    }

    pub fn choices(&self, object: &str) -> Vec<Choice> {
        self.0.get(object).into_iter().flatten().map(|(field, value)| (*field, *value)).collect()
    }

    pub fn chosen(&self, object: &str, field: &'static Field) -> &'static str {
        let first = || field.values.keys().next().expect("a field has values").as_str();
        self.0.get(object).and_then(|it| it.get(field.field.as_str()).copied()).unwrap_or_else(first)
    }

    /// It still has the scenery's `$NAME`s in it.
    pub fn manifest(&self, object: &str) -> Value {
        let mut spec = if is_service(object) { json!({}) } else { Scenery::environment(object) };
        for field in fields_of(object) {
            merge(&mut spec, &field.values[self.chosen(object, field)]);
        }
        // A service that has moved keeps its hosts and names.
        let name = object.rsplit('/').next().unwrap_or(object).replace("basket", "cart");
        let mut spec = spec.to_string().replace("$NAME", &name);
        for network in [10, 11] {
            let ranges = (0..35).map(|index| json!({"cidr": format!("10.{network}.{index}.0/24"), "ports": [8080]}));
            let placeholder = format!("\"$35_RANGES_{network}\"");
            if spec.contains(&placeholder) {
                spec = spec.replace(&placeholder, &Value::from_iter(ranges).to_string());
            }
        }
        let mut spec: Map<String, Value> = serde_json::from_str(&spec).unwrap();
        if !is_service(object) {
            return Test::environment_manifest(object, Value::from(spec));
        }
        let annotations = spec.shift_remove("annotations");
        let mut manifest =
            merged(Test::service_manifest(object, ""), json!({"metadata": {"annotations": annotations}}));
        manifest["spec"] = spec.into();
        manifest
    }
}

fn merge(base: &mut Value, patch: &Value) {
    match (base, patch) {
        (Value::Object(base), Value::Object(patch)) => {
            for (key, change) in patch {
                if let Some(key) = key.strip_suffix('!') {
                    base.insert(key.to_owned(), change.clone());
                } else if change.is_null() {
                    base.shift_remove(key);
                } else if let Some(member) = base.get_mut(key) {
                    merge(member, change);
                } else if !change.as_object().is_some_and(|it| it.values().all(Value::is_null)) {
                    base.insert(key.clone(), change.clone());
                }
            }
        }
        (Value::Array(base), Value::Array(patch)) => {
            for item in patch {
                match base.iter_mut().find(|it| item["name"].is_string() && it["name"] == item["name"]) {
                    Some(namesake) => merge(namesake, item),
                    None => base.push(item.clone()),
                }
            }
        }
        (base, patch) => base.clone_from(patch),
    }
}
