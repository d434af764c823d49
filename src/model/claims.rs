//! Whether a revision fits beside the services that are already there.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::names::{Owner, WorkloadName};
use super::needs::{Address, BalancerNeeds, Needs, RecordNeed, User};
use super::routing;
use crate::api::{LoadBalancer, Protocol, Reason, Route};

/// ELB's limit for one load balancer, which cannot be raised.
const MAX_TARGET_GROUPS: usize = 100;
/// Kept free so that a full load balancer can still replace a target group.
const SPARE_TARGET_GROUPS: usize = 1;

/// A rule that exists in AWS. It holds its place even if no object stands behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct LiveRule {
    pub owner: Option<Owner>,
    pub addresses: Vec<Address>,
    pub target_groups: Vec<String>,
}

pub struct Neighbours<'a> {
    /// Every service, the newcomer's earlier revisions included. Those of other environments count where
    /// they share a load balancer with it.
    pub users: &'a [User],
    /// The routes in a service's spec, which may be ahead of its revisions.
    pub routes_of: &'a dyn Fn(&WorkloadName) -> Option<Vec<Route>>,
    /// The service that has agreed to hand all that it has to the newcomer.
    pub predecessor: Option<&'a WorkloadName>,
    /// By name, the rules on the load balancers that the newcomer needs.
    pub rules: BTreeMap<String, Vec<LiveRule>>,
    /// Those that the environment declares, with their own certificates.
    pub balancers: &'a [LoadBalancer],
    pub quotas: Quotas,
}

/// What the account may have on one load balancer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quotas {
    pub rules: usize,
    /// Beside each listener's default one.
    pub certificates: usize,
}

impl Default for Quotas {
    fn default() -> Self {
        Self { rules: 100, certificates: 25 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
}

pub fn check(owner: &Owner, needs: &Needs, neighbours: &Neighbours) -> Result<(), Refusal> {
    let Some(service) = &owner.workload else {
        return Ok(());
    };
    let claimant = Claimant { owner, service, needs, neighbours };
    let conflict = (claimant.taken_host())
        .or_else(|| claimant.taken_address())
        .or_else(|| claimant.taken_name())
        .or_else(|| claimant.taken_by_rule());
    if let Some(message) = conflict {
        return Err(Refusal { reason: Reason::Conflict, message });
    }
    match needs.balancers.iter().find_map(|(name, balancer)| claimant.lack_of_room(name, balancer)) {
        Some(message) => Err(Refusal { reason: Reason::QuotaExceeded, message }),
        None => Ok(()),
    }
}

struct Claimant<'a> {
    owner: &'a Owner,
    service: &'a WorkloadName,
    needs: &'a Needs,
    neighbours: &'a Neighbours<'a>,
}

impl Claimant<'_> {
    fn all_needs(&self) -> impl Iterator<Item = (&WorkloadName, &Needs)> {
        let all =
            self.neighbours.users.iter().flat_map(|user| user.needs.iter().map(|needs| (&user.workload, &**needs)));
        all.filter(|(_, needs)| needs.placement.location == self.needs.placement.location)
    }

    /// Everyone's needs of one of the newcomer's load balancers.
    fn on(&self, ours: &BalancerNeeds) -> impl Iterator<Item = (&WorkloadName, &BalancerNeeds)> {
        self.all_needs().filter_map(|(service, needs)| Some((service, needs.of_balancer(&ours.name_in_aws)?)))
    }

    fn in_environment(&self) -> impl Iterator<Item = (&WorkloadName, &Needs)> {
        self.all_needs().filter(|(_, needs)| needs.environment == self.needs.environment)
    }

    /// Whether the spec of a service has given up an address that it still has. It is handed over once the
    /// service has moved, and if that had to come first, two could never swap.
    fn is_leaving(&self, holder: &WorkloadName, Address { host, path, .. }: &Address) -> bool {
        let has_it = |route: &Route| {
            routing::paths(route).contains(path)
                && host.as_ref().map_or(route.hosts.is_empty(), |host| routing::hosts(route).contains(host))
        };
        self.replaces(holder) || (self.neighbours.routes_of)(holder).is_some_and(|routes| !routes.iter().any(has_it))
    }

    fn replaces(&self, holder: &WorkloadName) -> bool {
        self.neighbours.predecessor == Some(holder)
    }

    /// Whether the spec of a service asks for a host on this load balancer alone.
    fn is_moving(&self, holder: &WorkloadName, host: &String, balancer: &str) -> bool {
        let routes = (self.neighbours.routes_of)(holder).unwrap_or_default();
        let balancers = routes.iter().filter(|route| routing::hosts(route).contains(host)).map(Route::load_balancer);
        balancers.dedup().eq([Some(balancer)])
    }

    fn taken_host(&self) -> Option<String> {
        self.needs.hosts().next()?;
        let in_aws = self
            .neighbours
            .rules
            .values()
            .flatten()
            .filter_map(|rule| Some((rule.owner.as_ref()?.workload.as_ref()?, rule)));
        let on_our_balancers = self.needs.balancers.values().flat_map(|ours| self.on(ours));
        let held = (self.in_environment().flat_map(|(service, needs)| needs.hosts().map(move |host| (service, host))))
            .chain(on_our_balancers.flat_map(|(service, theirs)| {
                theirs.addresses.iter().filter_map(move |address| Some((service, address.host.as_ref()?)))
            }))
            .chain(in_aws.flat_map(|(service, rule)| {
                rule.addresses.iter().filter_map(move |it| Some((service, it.host.as_ref()?)))
            }));
        let held = held.filter(|(service, _)| !self.replaces(service));
        let (ours, theirs): (Vec<_>, Vec<_>) =
            held.partition(|(service, _)| service.namespace == self.service.namespace);
        let mut new_hosts = self.needs.hosts().unique().filter(|host| ours.iter().all(|(_, held)| held != host));
        new_hosts.find_map(|host| {
            let overlaps = |held: &str| covers(held, host) || (held.starts_with('*') && covers(host, held));
            let (holder, held) = theirs.iter().find(|(_, held)| overlaps(held))?;
            Some(format!(
                "the host {host} belongs to the namespace {}, where {} serves {held}; choose another host",
                holder.namespace, holder.name
            ))
        })
    }

    fn taken_address(&self) -> Option<String> {
        for (name, ours) in &self.needs.balancers {
            for (holder, theirs) in self.on(ours) {
                // This holds against the service's own last revision too: a listener has one protocol.
                for (port, listener) in &ours.listeners {
                    if theirs.listeners.get(port).is_some_and(|other| other.protocol != listener.protocol) {
                        return Some(format!(
                            "{holder} uses port {port} of the load balancer {name} with the other of HTTP and HTTPS; \
                             choose another listenerPort"
                        ));
                    }
                }
                let mut common = ours.addresses.intersection(&theirs.addresses);
                if holder != self.service
                    && let Some(address) = common.find(|address| !self.is_leaving(holder, address))
                {
                    return Some(already_served(address, name, &format!("the EcsService {holder}")));
                }
            }
        }
        None
    }

    fn taken_name(&self) -> Option<String> {
        for (holder, theirs) in self.in_environment().filter(|(holder, _)| *holder != self.service) {
            if let Some((namespace, name)) = &self.needs.discovery
                && self.needs.discovery == theirs.discovery
                && !self.replaces(holder)
            {
                return Some(format!(
                    "the discovery name {name}.{namespace} belongs to {holder}; choose another discovery.name"
                ));
            }
            for (host, ours) in &self.needs.records {
                if let Some(RecordNeed { balancer, .. }) = theirs.records.get(host)
                    && *balancer != ours.balancer
                    && !self.is_moving(holder, host, &ours.balancer)
                {
                    return Some(format!(
                        "the DNS record of {host} points to the load balancer {balancer} for {holder}; use that one, \
                         move both together, or set dns: false"
                    ));
                }
            }
        }
        None
    }

    fn taken_by_rule(&self) -> Option<String> {
        self.needs.balancers.iter().find_map(|(name, ours)| {
            let rules = self.neighbours.rules.get(name)?;
            let (own, others): (Vec<_>, Vec<_>) =
                rules.iter().partition(|rule| rule.owner.as_ref() == Some(self.owner));
            let mut new =
                ours.addresses.iter().filter(|address| own.iter().all(|rule| !rule.addresses.contains(address)));
            new.find_map(|address| {
                let is_leaving = |owner: &Owner| {
                    owner.installation == self.owner.installation
                        && self.on(ours).any(|(holder, _)| {
                            owner.workload.as_ref() == Some(holder) && self.is_leaving(holder, address)
                        })
                };
                let rule = others
                    .iter()
                    .find(|rule| rule.addresses.contains(address) && !rule.owner.as_ref().is_some_and(is_leaving))?;
                let holder = match &rule.owner {
                    Some(owner) => format!("a listener rule of {owner} (installation/environment/service)"),
                    None => "a listener rule that the operator did not make".into(),
                };
                Some(already_served(address, name, &holder))
            })
        })
    }

    fn lack_of_room(&self, name: &str, wanted: &BalancerNeeds) -> Option<String> {
        // A revision's rules take the places of the last one's, so each service counts with its larger.
        let mut rules = BTreeMap::from([(self.service, 0)]);
        let mut groups = BTreeSet::new();
        let mut held_groups = BTreeSet::new();
        for (service, balancer) in self.on(wanted) {
            let count = rules.entry(service).or_default();
            *count = balancer.rules.len().max(*count);
            groups.extend(&balancer.target_groups);
            if service == self.service {
                held_groups.extend(&balancer.target_groups);
            }
        }
        let live = self.neighbours.rules.get(name).map_or(&[][..], Vec::as_slice);
        let is_counted = |owner: &Owner| {
            owner.installation == self.owner.installation
                && owner.workload.as_ref().is_some_and(|service| rules.contains_key(service))
        };
        let strangers = live.iter().filter(|rule| !rule.owner.as_ref().is_some_and(is_counted)).count();
        groups.extend(live.iter().flat_map(|rule| &rule.target_groups));
        let added_rules = wanted.rules.len().saturating_sub(rules[self.service]);
        let adds_groups = wanted.target_groups.iter().filter(|group| groups.insert(group)).count() > 0;
        let replaces = wanted.target_groups.len() <= held_groups.len();
        let max_groups = MAX_TARGET_GROUPS - if replaces { 0 } else { SPARE_TARGET_GROUPS };
        let rules = rules.values().sum::<usize>() + strangers + added_rules;
        let max_rules = self.neighbours.quotas.rules;
        let excess = if added_rules > 0 && rules > max_rules {
            format!("{rules} rules, and AWS allows {max_rules}")
        } else if adds_groups && groups.len() > max_groups {
            format!(
                "{} target groups, and AWS allows {MAX_TARGET_GROUPS}, of which {SPARE_TARGET_GROUPS} is kept for replacements",
                groups.len()
            )
        } else {
            self.excess_of_certificates(name, wanted)?
        };
        Some(format!(
            "the load balancer {name} would have {excess}; add a load balancer to the environment and name it in the route"
        ))
    }

    fn excess_of_certificates(&self, name: &str, wanted: &BalancerNeeds) -> Option<String> {
        let held = || self.on(wanted).map(|(_, balancer)| balancer);
        let own =
            self.neighbours.balancers.iter().find(|it| it.name == name).map_or(&[][..], |it| &it.certificate_arns);
        let (count, quota) = (extra_certificates(own, held().chain([wanted])), self.neighbours.quotas.certificates);
        (count > quota && count > extra_certificates(own, held()))
            .then(|| format!("{count} certificates beside the default ones, and AWS allows {quota}"))
    }
}

pub fn covers(pattern: &str, host: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix))
}

/// Every HTTPS listener has the load balancer's `own` certificates and those of its routes.
fn extra_certificates<'a>(own: &'a [String], needs: impl Iterator<Item = &'a BalancerNeeds>) -> usize {
    let mut by_port = BTreeMap::<i32, BTreeSet<&String>>::new();
    for (port, listener) in needs.flat_map(|it| &it.listeners).filter(|(_, it)| it.protocol == Protocol::Https) {
        by_port.entry(*port).or_insert_with(|| own.iter().collect()).extend(&listener.certificates);
    }
    by_port.values().map(|certificates| certificates.len().saturating_sub(1)).sum()
}

fn already_served(Address { port, host, path }: &Address, balancer: &str, holder: &str) -> String {
    format!(
        "{holder} already serves the path {path} for {} on port {port} of the load balancer {balancer}; \
         give this route other hosts or paths, or remove that one",
        host.as_deref().unwrap_or("any host")
    )
}
