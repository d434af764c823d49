//! Keeps the generator in step with the CRDs.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::{Specs, is_service};
use super::generator::generate;
use super::sequence::Step;
use crate::harness::*;

/// The API server refuses a change to these.
const IMMUTABLE: [&str; 3] = ["adopt.serviceName", "environmentName", "schedulingStrategy"];

#[test]
fn every_mutable_field_of_a_service_is_edited() {
    assert_eq!(never_edited(include_str!("../../../crds/ecsservices.yaml"), true), IMMUTABLE);
}

#[test]
fn every_field_of_an_environment_is_edited() {
    assert_eq!(never_edited(include_str!("../../../crds/ecsenvironments.yaml"), false), [""; 0]);
}

/// The fields that no edit of an existing object changes, in the seeds of a short campaign.
fn never_edited(crd: &str, of_services: bool) -> Vec<String> {
    let crd = crd.into_value();
    let mut unchanged = fields(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
    for seed in 1..=2000 {
        let (mut specs, mut applied) = (Specs::default(), BTreeMap::new());
        for step in generate(seed).steps {
            let (Step::Apply(object, choices) | Step::Plan(object, choices)) = step else {
                continue;
            };
            if is_service(object) != of_services {
                continue;
            }
            specs.edit(object, &choices);
            let new = specs.manifest(object)["spec"].take();
            if let Some(old) = applied.insert(object, new.clone()) {
                unchanged.retain(|path| values(&old, path) == values(&new, path));
            }
        }
    }
    Vec::from_iter(unchanged.iter().map(|path| path.join(".")).collect::<BTreeSet<_>>())
}

/// The path of each field that has no fields of its own. Lists add nothing to a path.
fn fields(schema: &Value) -> Vec<Vec<&str>> {
    let schema = schema.get("items").unwrap_or(schema);
    let Some(properties) = schema["properties"].as_object() else {
        return vec![Vec::new()];
    };
    let mut paths = Vec::new();
    for (name, field) in properties {
        let inner = fields(field).into_iter();
        paths.extend(inner.map(|rest| [vec![name.as_str()], rest].concat()));
    }
    paths
}

fn values<'a>(value: &'a Value, path: &[&str]) -> Vec<&'a Value> {
    match (value, path) {
        (Value::Null, _) => Vec::new(),
        (_, []) => vec![value],
        (Value::Array(list), _) => list.iter().flat_map(|item| values(item, path)).collect(),
        (_, [first, rest @ ..]) => values(&value[first], rest),
    }
}
