//! An environment with everything that it refers to looked up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::arn::Location;
use super::certificates::{self, IssuedName};
use super::names::{Names, Owner};
use super::network::{self, Egress, Subnet, Vpc};
use super::policy::NAMESPACE;
use super::routing;
use crate::api::{
    BalancerType, EcsEnvironmentSpec, EcsEnvironmentStatus, EcsServiceSpec, LoadBalancer, NetworkMode, Priorities,
    Protocol, Scheme, SubnetSelector,
};

#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedEnvironment {
    pub owner: Owner,
    pub spec: EcsEnvironmentSpec,
    pub location: Location,
    pub vpc: Arc<Vpc>,
    /// The existing load balancers among those looked up, by their name in the environment.
    pub existing: BTreeMap<String, ExistingBalancer>,
    /// The load balancers that exist among those looked up, by their name in the environment, and
    /// that of each `targetGroupArn` by that ARN.
    pub placed: BTreeMap<String, PlacedBalancer>,
    /// The hosted zones looked up.
    pub zones: Vec<Zone>,
    /// The subnets that were chosen by default and are in use.
    pub default_subnets: BTreeSet<String>,
    /// What a service last knew of each load balancer whose spec is now invalid.
    pub held: BTreeMap<String, Balancer>,
    /// By ARN, the names of the given certificates that have been looked up.
    pub certificates: BTreeMap<String, certificates::Names>,
}

/// Where a load balancer has been put.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlacedBalancer {
    pub kind: BalancerType,
    /// Whether it has a web ACL that the operator gave it.
    pub has_web_acl: bool,
    pub scheme: Scheme,
    pub subnets: BTreeSet<String>,
}

impl PlacedBalancer {
    /// The field that would have to change for it to be as `given`, with both values.
    pub fn change_to(&self, given: &LoadBalancer) -> Option<(&'static str, &'static str, &'static str)> {
        let fields = [
            ("scheme", self.scheme.into(), given.scheme().into()),
            ("type", self.kind.into(), given.r#type.unwrap_or_default().into()),
        ];
        fields.into_iter().find(|(_, from, to)| from != to)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Zone {
    pub id: String,
    pub domain: String,
    pub is_private: bool,
}

impl Zone {
    pub fn holds(&self, host: &str) -> bool {
        host.strip_suffix(&self.domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

/// What cannot change while anything is owned in an environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub location: Location,
    pub vpc_id: String,
    pub cluster: String,
}

impl Placement {
    /// The one that an environment has last accepted, in the partition of `current`.
    pub fn reported(status: &EcsEnvironmentStatus, current: &Self) -> Option<Self> {
        let (account, region) = (status.account_id.clone()?, status.region.clone()?);
        Some(Self {
            location: Location { account, region, ..current.location.clone() },
            vpc_id: status.vpc_id.as_ref().unwrap_or(&current.vpc_id).clone(),
            cluster: status.cluster_name.as_ref().unwrap_or(&current.cluster).clone(),
        })
    }

    /// Says how `self` differs from `pinned`, if it does.
    pub fn moved_from(&self, pinned: &Self) -> Option<String> {
        let fields = [
            ("account", &pinned.location.account, &self.location.account),
            ("region", &pinned.location.region, &self.location.region),
            ("VPC", &pinned.vpc_id, &self.vpc_id),
            ("cluster", &pinned.cluster, &self.cluster),
        ];
        let (what, from, to) = fields.into_iter().find(|(_, from, to)| from != to)?;
        Some(format!(
            "the environment's {what} changed from {from} to {to} while resources are owned there; \
             change it back, and use a new environment to move"
        ))
    }
}

/// What a route needs to know about its load balancer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[serde(rename_all_fields = "camelCase")]
pub enum Balancer {
    Shared {
        has_certificate: bool,
        #[serde(default, skip_serializing_if = "Issued::is_empty")]
        issued: Issued,
    },
    Network(NetworkBalancer),
    Existing(ExistingBalancer),
}

/// By host, the names that the environment gets certificates for.
pub type Issued = BTreeMap<String, IssuedName>;

/// Its listeners are the services' own, so they need all that goes into one.
#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NetworkBalancer {
    pub certificates: Vec<String>,
    pub ssl_policy: Option<String>,
    pub is_dualstack: bool,
    pub issued: Issued,
}

impl Balancer {
    /// Whether the environment gives it one.
    pub fn has_certificate(&self) -> bool {
        match self {
            Self::Shared { has_certificate, .. } => *has_certificate,
            Self::Network(network) => !network.certificates.is_empty(),
            Self::Existing(_) => false,
        }
    }

    pub fn issued(&self) -> Option<&Issued> {
        match self {
            Self::Shared { issued, .. } | Self::Network(NetworkBalancer { issued, .. }) => Some(issued),
            Self::Existing(_) => None,
        }
    }
}

#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExistingBalancer {
    pub arn: String,
    pub name: String,
    pub alias: Alias,
    pub vpc_id: String,
    #[serde(default)]
    pub security_groups: Vec<String>,
    #[serde(default)]
    pub listeners: Vec<ExistingListener>,
    pub priorities: Option<Priorities>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExistingListener {
    pub arn: String,
    pub port: i32,
    pub protocol: Protocol,
}

/// Where a DNS alias record points.
#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Alias {
    pub dns_name: String,
    pub zone_id: String,
}

pub fn cluster_name(spec: &EcsEnvironmentSpec, names: Names) -> String {
    let cluster = spec.cluster.clone().unwrap_or_default();
    cluster.existing_name.or(cluster.name).unwrap_or_else(|| names.base())
}

/// The Cloud Map namespace that an environment names for the services of a Kubernetes namespace.
pub fn discovery_namespace(spec: &EcsEnvironmentSpec, namespace: &str) -> Option<String> {
    Some(spec.discovery.as_ref()?.namespace.replace(NAMESPACE, namespace))
}

/// The same for Service Connect, whose clients never see the name, so that it has a default.
pub fn connect_namespace(spec: &EcsEnvironmentSpec, owner: &Owner, region: &str) -> String {
    let namespace = owner.workload.as_ref().map_or("", |workload| &workload.namespace);
    discovery_namespace(spec, namespace)
        .unwrap_or_else(|| format!("{}.internal", owner.shared().names(region).balancing_prefix()))
}

impl ResolvedEnvironment {
    pub fn names(&self) -> Names<'_> {
        self.owner.names(&self.location.region)
    }

    pub fn placement(&self) -> Placement {
        Placement {
            location: self.location.clone(),
            vpc_id: self.vpc.id.clone(),
            cluster: cluster_name(&self.spec, self.names()),
        }
    }

    pub fn has_existing_cluster(&self) -> bool {
        self.spec.cluster.as_ref().is_some_and(|cluster| cluster.existing_name.is_some())
    }

    pub fn tags_subnets(&self) -> bool {
        self.spec.network.as_ref().and_then(|network| network.tag_subnets).unwrap_or(false)
    }

    /// A load balancer as the routes of `spec` see it.
    pub fn balancer(&self, name: &str, spec: &EcsServiceSpec) -> Option<Balancer> {
        if let Some(held) = self.held.get(name) {
            return Some(held.clone());
        }
        let balancer = self.spec.load_balancers().into_iter().find(|balancer| balancer.name == name)?;
        if balancer.existing.is_some() {
            return self.existing.get(name).cloned().map(Balancer::Existing);
        }
        let issued = self.issued(&balancer, spec);
        Some(match balancer.is_network() {
            true => Balancer::Network(NetworkBalancer {
                is_dualstack: balancer.is_dualstack(),
                certificates: balancer.certificate_arns,
                ssl_policy: balancer.ssl_policy,
                issued,
            }),
            false => Balancer::Shared { has_certificate: !balancer.certificate_arns.is_empty(), issued },
        })
    }

    /// The hosts on a load balancer that are in a public zone, and that no given certificate covers.
    fn issued(&self, balancer: &LoadBalancer, spec: &EcsServiceSpec) -> Issued {
        let mut issued = Issued::new();
        if !self.spec.issues_certificates() {
            return issued;
        }
        for (_, route) in spec.routes_with_previews() {
            if route.load_balancer() != Some(&balancer.name) || !routing::may_use_tls(&route) {
                continue;
            }
            let given = balancer.certificate_arns.iter().chain(&route.certificate_arns);
            let names = given.filter_map(|arn| self.certificates.get(arn)).flatten().cloned().collect();
            for host in routing::hosts(&route).filter(|host| !certificates::covers(&names, host)) {
                let zones = self.zones.iter().filter(|zone| !zone.is_private && zone.holds(&host));
                if let Some(zone) = zones.min_by_key(|zone| std::cmp::Reverse(zone.domain.len())) {
                    issued.insert(host.clone(), IssuedName::of(&host, zone));
                }
            }
        }
        issued
    }

    /// What says where a service's tasks run, unless that is left to the default.
    pub fn subnet_selector<'a>(&'a self, spec: &'a EcsServiceSpec) -> Option<&'a SubnetSelector> {
        spec.network.as_ref().and_then(|network| network.subnets.as_ref()).or(self.own_subnet_selector())
    }

    fn own_subnet_selector(&self) -> Option<&SubnetSelector> {
        self.spec.network.as_ref().and_then(|network| network.subnets.as_ref())
    }

    pub fn task_subnets(&self, spec: &EcsServiceSpec) -> Result<Vec<&Subnet>, String> {
        if let Some(selector) = self.subnet_selector(spec) {
            return self.vpc.selected_task_subnets(selector);
        }
        let common = self.balancer_zones(spec).into_values().reduce(|common, zones| &common & &zones);
        self.vpc.default_task_subnets(&self.default_subnets, common.as_ref())
    }

    /// Refuses subnets in a zone that one of the service's load balancers lacks, where ECS stops every task.
    pub fn check_zones(&self, spec: &EcsServiceSpec) -> Result<(), String> {
        if spec.network_mode() != NetworkMode::Awsvpc {
            return Ok(());
        }
        let subnets = self.task_subnets(spec).unwrap_or_default();
        for (balancer, zones) in self.balancer_zones(spec) {
            if let Some(Subnet { id, zone, .. }) = subnets.iter().find(|subnet| !zones.contains(subnet.zone.as_str())) {
                return Err(format!(
                    "{id} is in {zone}, which the load balancer {balancer} lacks, so ECS would stop its tasks; \
                     leave it out of network.subnets, or give the load balancer a subnet there"
                ));
            }
        }
        Ok(())
    }

    /// The zones of each load balancer that sends a service requests.
    fn balancer_zones<'a>(&self, spec: &'a EcsServiceSpec) -> BTreeMap<&'a str, BTreeSet<&str>> {
        let balancers = self.spec.load_balancers();
        let names = spec.routes.iter().filter_map(|route| route.load_balancer().or(route.target_group_arn.as_deref()));
        let with_zones = names.filter_map(|name| {
            let ours = balancers.iter().find(|it| it.name == name && it.existing.is_none());
            let wanted = ours.and_then(|balancer| self.choose_subnets(balancer).ok());
            let subnets = wanted.or_else(|| Some(self.vpc.with_ids(&self.placed.get(name)?.subnets)))?;
            Some((name, network::zones(&subnets)))
        });
        // One in another VPC says nothing about this one's zones.
        with_zones.filter(|(_, zones)| !zones.is_empty()).collect()
    }

    pub fn assigns_public_ip(&self, own: Option<bool>, subnets: &[&Subnet]) -> bool {
        own.or(self.spec.network.as_ref().and_then(|network| network.assign_public_ip))
            .unwrap_or_else(|| subnets.iter().all(|subnet| subnet.egress == Egress::InternetGateway))
    }

    pub fn balancer_subnets(&self, balancer: &LoadBalancer) -> Result<Vec<&Subnet>, String> {
        let subnets = self.choose_subnets(balancer)?;
        match subnets.iter().find(|subnet| balancer.is_dualstack() && !subnet.has_ipv6) {
            Some(subnet) => Err(format!(
                "{} has no IPv6 range, which ipAddressType: dualstack needs; give it one, or choose other subnets",
                subnet.id
            )),
            None => Ok(subnets),
        }
    }

    /// A default is chosen when the load balancer is made, and then kept.
    fn choose_subnets(&self, balancer: &LoadBalancer) -> Result<Vec<&Subnet>, String> {
        let current = self.placed.get(&balancer.name).map(|placed| placed.subnets.clone()).unwrap_or_default();
        if let Some(selector) = &balancer.subnets {
            return network::for_balancer(self.vpc.select(selector)?, &current, selector.tags.is_none());
        }
        let kept = self.vpc.with_ids(&current);
        if let (Some(selector), Scheme::Internal) = (self.own_subnet_selector(), balancer.scheme()) {
            let chosen =
                self.vpc.select(selector).and_then(|selected| network::for_balancer(selected, &current, false));
            return chosen.map_err(|problem| format!("it takes its subnets from spec.network.subnets: {problem}"));
        }
        let candidates = if kept.len() > 1 { kept } else { self.vpc.default_balancer_subnets(balancer.scheme())? };
        network::for_balancer(candidates, &current, false)
    }

    /// ELB can change neither type nor scheme, and a replacement would move every route to a new address.
    pub fn check_unchanged(&self, balancer: &LoadBalancer) -> Result<(), String> {
        let Some((field, from, to)) = self.placed.get(&balancer.name).and_then(|placed| placed.change_to(balancer))
        else {
            return Ok(());
        };
        Err(format!(
            "the {field} of the load balancer {} cannot change from {from} to {to}; change it back, or add a load \
             balancer under another name and move the routes to it",
            balancer.name
        ))
    }

    /// The ids of the hosted zones in which `host` gets a record that points to a load balancer.
    ///
    /// A private zone hides the public one from its VPC, so it needs the record too. The address of an
    /// internal load balancer is not published where a private zone will do.
    pub fn zones_of(&self, host: &str, balancer: &str) -> Vec<&str> {
        let narrowest = |is_private: bool| {
            let zones = self.zones.iter().filter(|zone| zone.is_private == is_private && zone.holds(host));
            zones.max_set_by_key(|zone| zone.domain.len())
        };
        let (mut public, private) = (narrowest(false), narrowest(true));
        let given = || self.spec.load_balancers().iter().find(|it| it.name == balancer).map(LoadBalancer::scheme);
        if self.placed.get(balancer).map(|placed| placed.scheme).or_else(given) == Some(Scheme::Internal) {
            public.retain(|zone| private.iter().all(|private| private.domain.len() < zone.domain.len()));
        }
        // Of public zones with one name, only one can be delegated.
        public.truncate(1);
        public.into_iter().chain(private).map(|zone| zone.id.as_str()).unique().collect()
    }
}
