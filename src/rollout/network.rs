//! Keeping a service in the subnets that it has, whatever others do to the VPC.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::history::{Attempt, History};
use crate::api::{EcsEnvironmentSpec, SubnetSelector};
use crate::model::environment::ResolvedEnvironment;
use crate::model::revision::Revision;

/// What an environment says about its tasks' network. A revision holds only the result, which does not
/// tell an edit from a change in the VPC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkChoice {
    subnets: Option<SubnetSelector>,
    assign_public_ip: Option<bool>,
}

impl NetworkChoice {
    /// None if the environment leaves it all to the defaults.
    pub fn of(environment: &EcsEnvironmentSpec) -> Option<Self> {
        let network = environment.network.as_ref()?;
        let choice = Self { subnets: network.subnets.clone(), assign_public_ip: network.assign_public_ip };
        if choice == Self::default() { None } else { Some(choice) }
    }
}

/// The revisions whose network is kept, newest first. A first one that has failed is not among them,
/// since a change to the VPC may be what it waits for.
fn with_kept_network(history: &History) -> impl Iterator<Item = (&Attempt, &Revision)> {
    let fallback = history.fallback();
    let is_in_trouble = |attempt: &Attempt| attempt.failed().is_some() || attempt.blocked_by.is_some();
    let newest = history.newest().filter(|entry| fallback.is_some() || !is_in_trouble(&entry.attempt));
    let entries = newest.into_iter().chain(fallback);
    entries.filter_map(|entry| Some((&entry.attempt, &entry.content.as_ref()?.stored.revision)))
}

/// The subnets that a service has by default.
pub fn default_subnets(history: &History) -> Option<&BTreeSet<String>> {
    with_kept_network(history).find_map(|(attempt, revision)| {
        let by_environment = attempt.network.as_ref().is_some_and(|choice| choice.subnets.is_some());
        let by_service = revision.spec.network.as_ref().is_some_and(|network| network.subnets.is_some());
        let is_default = !by_environment && !by_service && !revision.subnets.is_empty();
        is_default.then_some(&revision.subnets)
    })
}

/// A recorded revision in place of `fresh`, if nothing but the VPC has changed since. What has changed
/// there takes effect with the next revision.
pub fn keep(fresh: Revision, environment: &ResolvedEnvironment, history: &History) -> Revision {
    let fresh_choice = NetworkChoice::of(&environment.spec).unwrap_or_default();
    for (attempt, recorded) in with_kept_network(history) {
        let choice = attempt.network.clone().unwrap_or_default();
        let has_same_address = recorded.assign_public_ip == fresh.assign_public_ip;
        let is_edited = choice.subnets != fresh_choice.subnets
            || (choice.assign_public_ip != fresh_choice.assign_public_ip && !has_same_address);
        if is_edited || (has_same_address && recorded.subnets == fresh.subnets) {
            continue;
        }
        let possible = match environment.subnet_selector(&fresh.spec) {
            Some(selector) => environment.vpc.select(selector).unwrap_or_default(),
            None => environment.vpc.subnets.iter().collect(),
        };
        let is_possible = recorded.subnets.iter().all(|id| possible.iter().any(|subnet| subnet.id == *id));
        let kept = Revision {
            subnets: recorded.subnets.clone(),
            assign_public_ip: recorded.assign_public_ip,
            group_names: recorded.group_names.clone(),
            ..fresh.clone()
        };
        if is_possible && kept == *recorded {
            return kept;
        }
    }
    fresh
}
