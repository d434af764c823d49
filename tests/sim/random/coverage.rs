//! Keeps the generator in step with the CRDs.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::{Specs, is_service};
use super::generator::generate;
use super::sequence::Step;
use crate::harness::*;
use crate::spec_fields::{fields, values};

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
