//! What a revision needs from its environment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::certificates::IssuedName;
use super::connect::Server;
use super::environment::{Balancer, ExistingBalancer, Placement};
use super::filter::Filter;
use super::names::WorkloadName;
use super::precedence::{Rank, is_narrower_wildcard};
use super::redirects::{Scope, has_address};
use super::revision::Revision;
use super::routing::Served;
use super::{references, service};
use crate::api::{Protocol, Tls};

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
    pub connect: Option<ConnectNeed>,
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
    /// Those of its addresses that have a login, and so stand ahead of others.
    pub protected: BTreeSet<Address>,
    /// The port and name of each rule.
    pub rules: BTreeSet<(i32, String)>,
    pub target_groups: BTreeSet<String>,
    /// What the environment's rules are to redirect to HTTPS.
    pub redirected: BTreeSet<Scope>,
    /// The addresses on port 80 that they must leave alone.
    pub not_redirected: BTreeSet<Address>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConnectNeed {
    pub namespace: String,
    /// Whether that is the environment's to make.
    pub is_shared: bool,
    pub servers: Vec<Server>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListenerNeed {
    pub protocol: Protocol,
    pub certificates: BTreeSet<String>,
    pub issued: BTreeSet<IssuedName>,
}

/// What a rule answers. No host is `None`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub port: i32,
    pub host: Option<String>,
    pub path: String,
    pub filter: Filter,
}

impl Address {
    /// On port 80, with no filter.
    pub fn plain(host: Option<String>, path: &str) -> Self {
        Self { port: 80, host, path: path.into(), filter: Filter::default() }
    }

    /// Each host with each path. Without hosts, any host.
    pub fn all(port: i32, hosts: &[String], paths: &[String], filter: &Filter) -> impl Iterator<Item = Self> {
        let hosts = if hosts.is_empty() { vec![None] } else { hosts.iter().cloned().map(Some).collect() };
        itertools::iproduct!(hosts, paths).map(move |(host, path)| Self {
            port,
            host,
            path: path.clone(),
            filter: filter.clone(),
        })
    }

    /// Whether a request can match both, and neither wins it.
    pub fn ties_with(&self, other: &Self) -> bool {
        (self.port, &self.host, &self.path) == (other.port, &other.host, &other.path)
            && Rank::of(&self.filter, false) == Rank::of(&other.filter, false)
            && !self.filter.excludes(&other.filter)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordNeed {
    pub zone_ids: Vec<String>,
    pub balancer: String,
}

impl BalancerNeeds {
    fn add(&mut self, route: &Served) {
        for (port, protocol) in route.listeners() {
            let listener = self.listeners.entry(port).or_insert(ListenerNeed { protocol, ..Default::default() });
            if protocol.is_secure() {
                listener.certificates.extend(route.certificates.iter().cloned());
                listener.issued.extend(route.issued.values().cloned());
            }
            self.addresses.extend(route.addresses(port));
            if route.auth.is_some() {
                self.protected.extend(route.addresses(port));
            }
            if port == 80 && route.shares_redirect {
                self.redirected.extend(route.matches().into_iter().map(|rule| (rule.hosts, rule.path)));
            } else if !protocol.is_network() {
                self.rules.extend(route.matches().into_iter().map(|rule| (port, rule.name)));
            }
        }
        // The environment redirects to port 443 alone.
        let answers_otherwise = match route.tls {
            Tls::Redirect => route.port != 443,
            _ => [80, 443].contains(&route.port),
        };
        if answers_otherwise && route.network.is_none() {
            self.not_redirected.extend(route.addresses(80));
        }
    }

    /// Whether it leaves this address to the environment's redirects, and so gets no rule of its own for it.
    pub fn shares_redirect(&self, address: &Address) -> bool {
        self.redirected.iter().any(|scope| has_address(scope, address))
    }

    pub fn has_tie_with(&self, other: &Address) -> bool {
        match other.filter.is_empty() {
            true => self.addresses.contains(other),
            false => self.addresses.iter().any(|address| address.ties_with(other)),
        }
    }

    /// An address of `other` whose requests a login of this one would take, though its wildcard is the wider.
    pub fn overtakes<'a>(&self, other: &'a Self) -> Option<&'a Address> {
        if self.protected.is_empty() {
            return None;
        }
        let is_wider = |ours: &Address, theirs: &Address| {
            let hosts = ours.host.as_ref().zip(theirs.host.as_ref());
            (ours.port, &ours.path) == (theirs.port, &theirs.path)
                && ours.filter.is_empty()
                && theirs.filter.is_empty()
                && hosts.is_some_and(|(wide, narrow)| is_narrower_wildcard(narrow, wide))
        };
        let mut open = other.addresses.difference(&other.protected);
        open.find(|theirs| self.protected.iter().any(|ours| is_wider(ours, theirs)))
    }

    pub fn is_network(&self) -> bool {
        self.listeners.values().any(|listener| listener.protocol.is_network())
    }

    pub fn issued(&self) -> impl Iterator<Item = &IssuedName> {
        self.listeners.values().flat_map(|listener| &listener.issued)
    }
}

impl Needs {
    /// Whether it has an address or a name that another service could want too.
    pub fn claims_anything(&self) -> bool {
        !self.balancers.is_empty() || self.discovery.is_some() || self.connect.is_some()
    }

    pub fn of(revision: &Revision) -> Self {
        let mut needs = Self {
            environment: revision.owner.environment.clone(),
            placement: revision.placement.clone(),
            subnets: revision.subnets.clone(),
            balancers: BTreeMap::new(),
            records: BTreeMap::new(),
            discovery: revision.discovery_namespace.clone().zip(revision.discovery_name()),
            connect: revision.connect_namespace().map(|namespace| ConnectNeed {
                namespace: namespace.into(),
                is_shared: revision.discovery_namespace.as_deref() == Some(namespace),
                servers: revision.servers(),
            }),
            log_groups: references::log_groups(&revision.spec, &revision.placement.location),
        };
        for route in revision.routes() {
            let name = &route.balancer;
            let balancer = needs.balancers.entry(name.clone()).or_default();
            balancer.name_in_aws = service::balancer_id(revision, name).name;
            if let Some(Balancer::Existing(existing)) = revision.balancers.get(name) {
                balancer.existing = Some(existing.clone());
            }
            balancer.add(&route);
            if let Some(backend) = route.backend() {
                balancer.target_groups.extend(revision.used_target_groups(&route.name, backend));
            }
            for host in route.hosts.iter().filter(|host| route.dns && revision.zones.contains_key(*host)) {
                let record = RecordNeed { zone_ids: revision.zones_of(host), balancer: route.balancer.clone() };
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

    /// The Cloud Map namespaces that the environment has to make for it.
    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        let connect = self.connect.iter().filter(|need| need.is_shared).map(|need| &need.namespace);
        self.discovery.iter().map(|(namespace, _)| namespace).chain(connect)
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
    pub workload: WorkloadName,
    pub needs: Vec<Arc<Needs>>,
    /// False until a revision has been rolled out. What a retained or lost object left may serve meanwhile.
    pub is_rolled_out: bool,
    /// Whether it is known to have such tasks, whose needs no revision records.
    pub has_unknown_tasks: bool,
    /// Whether the routes of that revision answer, with their certificates.
    pub is_serving: bool,
}
