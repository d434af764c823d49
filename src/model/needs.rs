//! What a revision needs from its environment.

use std::collections::{BTreeMap, BTreeSet};

use super::environment::{Balancer, ExistingBalancer, Placement};
use super::revision::Revision;
use super::{references, service};
use crate::api::{Protocol, Strategy};

#[derive(Clone, Debug, PartialEq)]
pub struct Needs {
    pub environment: String,
    pub placement: Placement,
    pub subnets: BTreeSet<String>,
    /// By the load balancer's name in the environment.
    pub balancers: BTreeMap<String, BalancerNeeds>,
    /// By host.
    pub records: BTreeMap<String, RecordNeed>,
    /// The namespace, and the name in it.
    pub discovery: Option<(String, String)>,
    /// The log groups that it names, which must not be deleted from under it.
    pub log_groups: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BalancerNeeds {
    /// An environment can give one of its names to another load balancer, and two can share an existing one.
    pub name_in_aws: String,
    pub existing: Option<ExistingBalancer>,
    pub listeners: BTreeMap<i32, ListenerNeed>,
    pub addresses: BTreeSet<Address>,
    /// The port and name of each rule.
    pub rules: BTreeSet<(i32, String)>,
    pub target_groups: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListenerNeed {
    pub protocol: Protocol,
    pub certificates: BTreeSet<String>,
}

/// What a rule answers. No host is `None`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub port: i32,
    pub host: Option<String>,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordNeed {
    pub zone_ids: Vec<String>,
    pub balancer: String,
}

impl Needs {
    pub fn of(revision: &Revision) -> Self {
        let mut needs = Self {
            environment: revision.owner.environment.clone(),
            placement: revision.placement.clone(),
            subnets: revision.subnets.clone(),
            balancers: BTreeMap::new(),
            records: BTreeMap::new(),
            discovery: revision.discovery_namespace.clone().zip(revision.discovery_name()),
            log_groups: references::log_groups(&revision.spec, &revision.placement.location),
        };
        for route in revision.routes() {
            let name = &route.backend.balancer;
            let balancer = needs.balancers.entry(name.clone()).or_default();
            balancer.name_in_aws = service::balancer_id(revision, name).name;
            if let Some(Balancer::Existing(existing)) = revision.balancers.get(name) {
                balancer.existing = Some(existing.clone());
            }
            for (port, protocol) in route.listeners() {
                let listener =
                    balancer.listeners.entry(port).or_insert(ListenerNeed { protocol, ..Default::default() });
                listener
                    .certificates
                    .extend(route.certificates.iter().filter(|_| protocol == Protocol::Https).cloned());
                balancer.rules.extend(route.matches().into_iter().map(|rule| (port, rule.name)));
                balancer.addresses.extend(route.addresses().map(|(host, path)| Address {
                    port,
                    host: host.cloned(),
                    path: path.clone(),
                }));
            }
            let (first, second) = revision.target_groups(&route);
            balancer.target_groups.insert(first);
            balancer.target_groups.extend((revision.spec.strategy() != Strategy::Rolling).then_some(second));
            for host in route.hosts.iter().filter(|host| route.dns && revision.zones.contains_key(*host)) {
                let record = RecordNeed { zone_ids: revision.zones_of(host), balancer: route.backend.balancer.clone() };
                needs.records.entry(host.clone()).or_insert(record);
            }
        }
        needs
    }

    /// What it needs of the load balancer with this name in AWS.
    pub fn of_balancer(&self, name_in_aws: &str) -> Option<&BalancerNeeds> {
        self.balancers.values().find(|balancer| balancer.name_in_aws == name_in_aws)
    }

    /// The name in AWS of the load balancer that the record of a host is to point to.
    pub fn target_of(&self, host: &str) -> Option<&String> {
        Some(&self.balancers.get(&self.records.get(host)?.balancer)?.name_in_aws)
    }

    pub fn rule_count(&self) -> usize {
        self.balancers.values().map(|balancer| balancer.rules.len()).sum()
    }

    pub fn hosts(&self) -> impl Iterator<Item = &String> {
        self.balancers.values().flat_map(|balancer| &balancer.addresses).filter_map(|address| address.host.as_ref())
    }
}

/// The needs of one service: those of the revision that serves, then those of the one on its way.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub workload: super::names::WorkloadName,
    pub needs: Vec<std::sync::Arc<Needs>>,
    /// False until a revision has been rolled out. What a retained or lost object left may serve meanwhile.
    pub is_rolled_out: bool,
}
