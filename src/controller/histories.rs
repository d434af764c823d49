//! Every workload's history in memory, with the two answers about all of them that each new service needs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::model::names::WorkloadName;
use crate::rollout::history::History;
use crate::rollout::network::default_subnets;

#[derive(Default)]
pub struct Histories {
    by_uid: HashMap<String, Arc<History>>,
    /// By UID, those that claim an address or a name.
    claimants: HashMap<String, WorkloadName>,
    /// By environment, as they were last counted.
    default_subnets: BTreeMap<String, BTreeSet<String>>,
    /// How often those have been outdated.
    changes: u64,
}

impl Histories {
    pub fn of(&self, uid: &str) -> Arc<History> {
        self.by_uid.get(uid).cloned().unwrap_or_default()
    }

    pub fn claimants(&self) -> BTreeSet<WorkloadName> {
        self.claimants.values().cloned().collect()
    }

    /// If they have to be counted, the number to give [`Self::note_default_subnets`].
    pub fn default_subnets(&self, environment: &str) -> Result<BTreeSet<String>, u64> {
        self.default_subnets.get(environment).cloned().ok_or(self.changes)
    }

    pub fn note_default_subnets(&mut self, environment: &str, subnets: &BTreeSet<String>, changes: u64) {
        if changes == self.changes {
            self.default_subnets.insert(environment.into(), subnets.clone());
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.edit(uid, |history| *history = History::default());
        self.by_uid.remove(uid);
    }

    pub fn edit(&mut self, uid: &str, edit: impl FnOnce(&mut History)) {
        let history = Arc::make_mut(self.by_uid.entry(uid.into()).or_default());
        let subnets_before = default_subnets(history).cloned();
        edit(history);
        let owner = history.latest_revision().map(|revision| &revision.owner);

        match owner.and_then(|owner| owner.workload.as_ref()) {
            Some(name) if history.needs().iter().any(|needs| needs.claims_anything()) => {
                self.claimants.insert(uid.into(), name.clone())
            }
            _ => self.claimants.remove(uid),
        };

        let counted = owner.and_then(|owner| self.default_subnets.get(&owner.environment));
        let count_holds = match (&subnets_before, default_subnets(history)) {
            (None, Some(new)) => counted.is_some_and(|counted| new.is_subset(counted)),
            (before, after) => before.as_ref() == after,
        };
        if !count_holds {
            self.default_subnets.clear();
            self.changes += 1;
        }
    }
}
