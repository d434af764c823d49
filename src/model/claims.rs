//! Whether a revision fits beside the services that are already there.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::certificates;
use super::filter::Filter;
use super::names::{Owner, WorkloadName};
use super::needs::{Address, BalancerNeeds, Needs, RecordNeed, User};
use super::precedence::covers;
use super::redirects::Demand;
use super::routing;
use super::routing::VALUES_PER_CONDITION;
use crate::api::{LoadBalancer, Protocol, Reason, Route};

/// ELB's limit for one load balancer, which cannot be raised.
const MAX_TARGET_GROUPS: usize = 100;
/// Kept free so that a full load balancer can still replace a target group.
const SPARE_TARGET_GROUPS: usize = 1;
/// Kept free so that a redirect can be made before the plain rule that it replaces goes.
const SPARE_RULES: usize = 2;
/// ELB's limit for a network load balancer.
const MAX_LISTENERS: usize = 50;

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
    /// The names that the environment's issued certificates have.
    pub issued: certificates::Names,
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
        .or_else(|| claimant.taken_port())
        .or_else(|| claimant.taken_address())
        .or_else(|| claimant.taken_alias())
        .or_else(|| claimant.taken_name())
        .or_else(|| claimant.taken_by_rule());
    if let Some(message) = conflict {
        return Err(Refusal { reason: Reason::Conflict, message });
    }
    match needs.balancers.iter().find_map(|(name, balancer)| claimant.lack_of_room(name, balancer)) {
        Some(refusal) => Err(refusal),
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
    fn is_leaving(&self, holder: &WorkloadName, Address { host, path, filter, .. }: &Address) -> bool {
        let has_it = |route: &Route| {
            routing::paths(route).contains(path)
                && Filter::of(route.r#match.as_ref()) == *filter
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

    /// A listener of a network load balancer is one service's own, so its port cannot be handed over without a gap.
    fn taken_port(&self) -> Option<String> {
        for (name, ours) in self.needs.balancers.iter().filter(|(_, ours)| ours.is_network()) {
            let needed = self.on(ours).filter(|(holder, _)| *holder != self.service).flat_map(|(holder, theirs)| {
                theirs.listeners.keys().map(move |port| (*port, format!("the EcsService {holder}")))
            });
            let others = self.rules_on(name).filter(|it| it.owner.as_ref() != Some(self.owner));
            let live = others.flat_map(|rule| {
                let holder =
                    rule.owner.as_ref().map_or("a listener that the operator did not make".into(), Owner::to_string);
                rule.addresses.iter().map(move |address| (address.port, holder.clone()))
            });
            if let Some((port, holder)) = needed.chain(live).find(|(port, _)| ours.listeners.contains_key(port)) {
                return Some(format!(
                    "port {port} of the load balancer {name} belongs to {holder}; choose another listenerPort, or first \
                     remove that route"
                ));
            }
        }
        None
    }

    /// ECS lets only one service have an alias, also while one moves to another.
    fn taken_alias(&self) -> Option<String> {
        let ours = self.needs.connect.as_ref()?;
        self.all_needs().filter(|(holder, _)| *holder != self.service).find_map(|(holder, theirs)| {
            let theirs = theirs.connect.as_ref().filter(|theirs| theirs.namespace == ours.namespace)?;
            let server = ours.servers.iter().find(|ours| theirs.servers.iter().any(|it| ours.collides_with(it)))?;
            let other_way = match holder.namespace == self.service.namespace {
                true => "",
                false => ", or give each Kubernetes namespace its own with {namespace} in the environment's discovery.namespace",
            };
            Some(format!(
                "the Service Connect name {} in {} belongs to {holder}; choose another dnsName{other_way}",
                server.alias(),
                ours.namespace
            ))
        })
    }

    fn taken_address(&self) -> Option<String> {
        for (name, ours) in &self.needs.balancers {
            for (holder, theirs) in self.on(ours) {
                // This holds against the service's own last revision too: a listener has one protocol.
                for (port, listener) in &ours.listeners {
                    if let Some(other) = theirs.listeners.get(port).filter(|other| other.protocol != listener.protocol)
                    {
                        let protocol =
                            if ours.is_network() { other.protocol.into() } else { "the other of HTTP and HTTPS" };
                        let advice = match holder == self.service {
                            true => {
                                ", since a listener's protocol cannot change in place. The next edit can go back to this port"
                            }
                            false => "",
                        };
                        let holder = if holder == self.service { "this service".into() } else { holder.to_string() };
                        return Some(format!(
                            "{holder} uses port {port} of the load balancer {name} with {protocol}; choose another listenerPort{advice}"
                        ));
                    }
                }
                if holder == self.service {
                    continue;
                }
                if let Some(narrower) = ours.overtakes(theirs).or(theirs.overtakes(ours)) {
                    return Some(format!(
                        "a login on a wider wildcard would take the requests for {}, of this service or of {holder}; give both routes \
                         a login, or name their hosts exactly",
                        narrower.host.as_deref().unwrap_or_default()
                    ));
                }
                let mut common = theirs.addresses.iter().filter(|address| ours.has_tie_with(address));
                if let Some(address) = common.find(|address| !self.is_leaving(holder, address)) {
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

    /// Those on a load balancer but for the environment's redirects, which give way to any route.
    fn rules_on(&self, name: &str) -> impl Iterator<Item = &LiveRule> {
        let environment = Some(self.owner.shared());
        self.neighbours.rules.get(name).into_iter().flatten().filter(move |rule| rule.owner != environment)
    }

    fn taken_by_rule(&self) -> Option<String> {
        self.needs.balancers.iter().find_map(|(name, ours)| {
            let (own, others): (Vec<_>, Vec<_>) =
                self.rules_on(name).partition(|rule| rule.owner.as_ref() == Some(self.owner));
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

    fn lack_of_room(&self, name: &str, wanted: &BalancerNeeds) -> Option<Refusal> {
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
        let live = self.rules_on(name).collect_vec();
        let is_counted = |owner: &Owner| {
            owner.installation == self.owner.installation
                && owner.workload.as_ref().is_some_and(|service| rules.contains_key(service))
        };
        let strangers = live.iter().filter(|rule| !rule.owner.as_ref().is_some_and(is_counted)).count();
        groups.extend(live.iter().flat_map(|rule| &rule.target_groups));
        let held = || self.on(wanted).map(|(_, balancer)| balancer);
        let (redirects, held_redirects) = (redirect_count(held().chain([wanted])), redirect_count(held()));
        let added_rules = wanted.rules.len().saturating_sub(rules[self.service]);
        let adds_rules = added_rules > 0 || redirects > held_redirects;
        let adds_groups = wanted.target_groups.iter().filter(|group| groups.insert(group)).count() > 0;
        let replaces = wanted.target_groups.len() <= held_groups.len();
        let max_groups = MAX_TARGET_GROUPS - if replaces { 0 } else { SPARE_TARGET_GROUPS };
        let rules = rules.values().sum::<usize>() + strangers + added_rules + redirects;
        let max_rules = self.neighbours.quotas.rules;
        let ports = held().chain([wanted]).flat_map(|balancer| balancer.listeners.keys()).unique().count();
        // The newcomer's own certificate is not requested before it is admitted, so only others' are waited for.
        let others = self.on(wanted).filter(|(holder, _)| *holder != self.service && wanted.issued().next().is_some());
        let awaiting: usize = others.map(|(_, balancer)| self.plain_until_issued(balancer)).sum();
        let plain = awaiting + self.plain_until_issued(wanted);
        // Meanwhile their hosts are kept out of the shared redirects, or else every route has its own.
        let unshared = (VALUES_PER_CONDITION * plain).min(held().chain([wanted]).map(|it| it.redirected.len()).sum());
        let excess = if wanted.is_network() {
            (ports > MAX_LISTENERS).then(|| format!("{ports} listeners, and AWS allows {MAX_LISTENERS}"))?
        } else if adds_rules && rules > max_rules {
            format!("{rules} rules, and AWS allows {max_rules}")
        } else if adds_rules && awaiting > 0 && rules + plain + unshared + SPARE_RULES > max_rules {
            let message = format!(
                "It waits for room on the load balancer {name}, where routes take two rules until their certificates are issued"
            );
            return Some(Refusal { reason: Reason::Pending, message });
        } else if adds_groups && groups.len() > max_groups {
            format!(
                "{} target groups, and AWS allows {MAX_TARGET_GROUPS}, of which {SPARE_TARGET_GROUPS} is kept for replacements",
                groups.len()
            )
        } else {
            self.excess_of_certificates(name, wanted)?
        };
        let message = format!(
            "the load balancer {name} would have {excess}; add a load balancer to the environment and name it in the route"
        );
        Some(Refusal { reason: Reason::QuotaExceeded, message })
    }

    /// How many rules serve plain HTTP for as long as a certificate is missing.
    fn plain_until_issued(&self, needs: &BalancerNeeds) -> usize {
        let missing = needs
            .issued()
            .map(|issued| issued.name.clone())
            .filter(|name| !self.neighbours.issued.contains(name))
            .collect();
        needs
            .redirected
            .iter()
            .filter(|(hosts, _)| hosts.iter().any(|host| certificates::covers(&missing, host)))
            .count()
    }

    fn excess_of_certificates(&self, name: &str, wanted: &BalancerNeeds) -> Option<String> {
        let held = || self.on(wanted).map(|(_, balancer)| balancer);
        let own =
            self.neighbours.balancers.iter().find(|it| it.name == name).map_or(&[][..], |it| &it.certificate_arns);
        let count = extra_certificates(own, held().chain([wanted]));
        let quota = self.neighbours.quotas.certificates;
        (count > quota && count > extra_certificates(own, held()))
            .then(|| format!("{count} certificates beside the default ones, and AWS allows {quota}"))
    }
}

/// Every HTTPS listener has the load balancer's `own` certificates and those of its routes.
fn extra_certificates<'a>(own: &'a [String], needs: impl Iterator<Item = &'a BalancerNeeds>) -> usize {
    let mut by_port = BTreeMap::<i32, (BTreeSet<&String>, BTreeSet<&certificates::IssuedName>)>::new();
    for (port, listener) in needs.flat_map(|it| &it.listeners).filter(|(_, it)| it.protocol == Protocol::Https) {
        let (given, issued) = by_port.entry(*port).or_insert_with(|| (own.iter().collect(), BTreeSet::new()));
        given.extend(&listener.certificates);
        issued.extend(&listener.issued);
    }
    by_port
        .values()
        .map(|(given, issued)| (given.len() + certificates::most_needed(issued.iter().copied())).saturating_sub(1))
        .sum()
}

/// How many rules it takes the environment to redirect what these ask for.
fn redirect_count<'a>(needs: impl Iterator<Item = &'a BalancerNeeds>) -> usize {
    let mut demand = Demand::default();
    needs.for_each(|needs| demand.add(needs, true, |_| true));
    demand.rule_count()
}

fn already_served(Address { port, host, path, .. }: &Address, balancer: &str, holder: &str) -> String {
    format!(
        "{holder} already serves the path {path} for {} on port {port} of the load balancer {balancer}; \
         give this route other hosts or paths, or remove that one",
        host.as_deref().unwrap_or("any host")
    )
}
