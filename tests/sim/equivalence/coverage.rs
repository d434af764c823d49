//! Keeps the specs here in step with the CRD.

use std::collections::BTreeSet;

use super::{BORROWED, EC2, FARGATE, NETWORK, SHIFTING, WINDOWS};
use crate::harness::*;

/// The API server refuses a change to the first three, and the operator to the rest.
const IMMUTABLE: [&str; 5] =
    ["adopt.serviceName", "environmentName", "schedulingStrategy", "networkMode", "serviceConnect.namespace"];
/// These say when a service rolls out or goes, and nothing of what AWS then holds.
const ABOUT_OTHERS: [&str; 6] = [
    "deployment.after.job",
    "deployment.after.service",
    "movedFrom.name",
    "movedFrom.namespace",
    "movedTo.name",
    "movedTo.namespace",
];

#[test]
fn every_mutable_field_differs_between_some_a_and_b() {
    let crd = include_str!("../../../crds/ecsservices.yaml").into_value();
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let files = [FARGATE, EC2, WINDOWS, BORROWED, SHIFTING, NETWORK].map(Yaml::into_value);

    let unchanged: BTreeSet<String> = (fields(schema).into_iter())
        .filter(|path| (files.iter()).all(|it| values(&it["a"], path) == values(&it["b"], path)))
        .map(|path| path.join("."))
        .collect();

    assert_eq!(unchanged, IMMUTABLE.into_iter().chain(ABOUT_OTHERS).map(String::from).collect());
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
