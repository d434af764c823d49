//! Keeps the specs here in step with the CRD.

use std::collections::BTreeSet;

use super::{BORROWED, EC2, FARGATE, NETWORK, REFERRING, SHIFTING, WINDOWS};
use crate::harness::*;
use crate::spec_fields::{fields, values};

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
    let files = [FARGATE, EC2, WINDOWS, BORROWED, SHIFTING, NETWORK, REFERRING].map(Yaml::into_value);

    let unchanged: BTreeSet<String> = (fields(schema).into_iter())
        .filter(|path| (files.iter()).all(|it| values(&it["a"], path) == values(&it["b"], path)))
        .map(|path| path.join("."))
        .collect();

    assert_eq!(unchanged, IMMUTABLE.into_iter().chain(ABOUT_OTHERS).map(String::from).collect());
}
