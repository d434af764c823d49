//! Stands in for what only AWS or the cluster knows, always in the way that suits the service, so
//! that a problem found offline is a problem anywhere.

use std::sync::Arc;

use itertools::Itertools;

use crate::api::{
    BalancerType, Cluster, EcsEnvironment, EcsEnvironmentSpec, EcsServiceSpec, EnvironmentDiscovery, LoadBalancer,
    Protocol, ProtocolVersion, Route, SubnetSelector, Tls,
};
use crate::model::arn::{Arn, Location, partition_of};
use crate::model::environment::{ExistingBalancer, ExistingListener, ResolvedEnvironment, Zone};
use crate::model::names::Owner;
use crate::model::network::{Subnet, Vpc};
use crate::model::routing;

/// These also appear in a suggested grant, where they read as blanks to fill in.
pub const ACCOUNT: &str = "ACCOUNT";
pub const REGION: &str = "REGION";

/// Whether the load balancers that the files do not describe serve HTTPS.
#[derive(Clone, Copy, PartialEq)]
pub enum Certificates {
    Present,
    Absent,
}

pub fn resolved_environment(
    spec: &EcsServiceSpec,
    environment: Option<&EcsEnvironment>,
    certificates: Certificates,
) -> ResolvedEnvironment {
    let environment = environment.map_or_else(|| suitable_environment(spec, certificates), |given| given.spec.clone());
    let own = spec.network.as_ref().and_then(|it| it.subnets.as_ref());
    let shared = environment.network.as_ref().and_then(|it| it.subnets.as_ref());
    let existing = environment.load_balancers.iter().filter_map(|balancer| {
        let routes = (spec.routes.iter()).filter(|it| it.load_balancer() == Some(&balancer.name));
        let found = ExistingBalancer {
            name: balancer.name.clone(),
            priorities: balancer.existing.as_ref()?.priorities,
            listeners: routes.flat_map(|it| listeners(it, certificates)).collect(),
            ..Default::default()
        };
        Some((balancer.name.clone(), found))
    });
    ResolvedEnvironment {
        owner: Owner::environment("installation", spec.environment_name()),
        location: location(&environment),
        vpc: Arc::new(vpc(own.or(shared).cloned().unwrap_or_default())),
        existing: existing.collect(),
        placed: Default::default(),
        zones: zones(spec, &environment),
        certificates: Default::default(),
        default_subnets: Default::default(),
        held: Default::default(),
        spec: environment,
    }
}

/// Where certificates are issued, each host is taken to be in a public zone.
fn zones(spec: &EcsServiceSpec, environment: &EcsEnvironmentSpec) -> Vec<Zone> {
    if !environment.issues_certificates() {
        return Vec::new();
    }
    let hosts = spec.routes_with_previews().flat_map(|(_, route)| routing::hosts(&route).collect_vec());
    let zone =
        |host: String| Zone { id: "zone".into(), domain: host.trim_start_matches("*.").into(), is_private: false };
    hosts.map(zone).collect()
}

pub fn location(environment: &EcsEnvironmentSpec) -> Location {
    let role = environment.assume_role.as_ref();
    let role = role.and_then(|role| Arn::parse(&role.role_arn));
    let grants = environment.policy.iter().flat_map(|policy| &policy.grants);
    let granted = grants.flat_map(|it| &it.arns).filter_map(|it| Arn::parse(it));
    let region = environment.region.as_deref().unwrap_or(REGION);
    let mut partitions = role.into_iter().chain(granted).map(|arn| arn.partition);
    let account = environment.account_id.as_deref();
    Location {
        partition: partition_of(region).or(partitions.find(|it| !it.contains('*'))).unwrap_or("aws").into(),
        account: account.or(role.map(|it| it.account)).unwrap_or(ACCOUNT).into(),
        region: region.into(),
    }
}

fn suitable_environment(spec: &EcsServiceSpec, certificates: Certificates) -> EcsEnvironmentSpec {
    let is_network =
        |name: &str| spec.routes.iter().any(|it| it.load_balancer() == Some(name) && it.network_protocol().is_some());
    let balancer = |name: &str| LoadBalancer {
        name: name.into(),
        r#type: is_network(name).then_some(BalancerType::Network),
        certificate_arns: Vec::from_iter((certificates == Certificates::Present).then(String::new)),
        ..Default::default()
    };
    let names = spec.routes.iter().filter_map(Route::load_balancer);
    EcsEnvironmentSpec {
        cluster: Some(Cluster { existing_name: Some("cluster".into()), ..Default::default() }),
        discovery: Some(EnvironmentDiscovery { namespace: "internal".into() }),
        load_balancers: names.unique().map(balancer).collect(),
        ..Default::default()
    }
}

/// A VPC in which `selector` finds what it looks for.
fn vpc(selector: SubnetSelector) -> Vpc {
    let tagged = Subnet { id: "subnet".into(), tags: selector.tags.unwrap_or_default(), ..Default::default() };
    let named = selector.ids.into_iter().unique().map(|id| Subnet { id, ..Default::default() });
    Vpc { subnets: named.chain([tagged]).collect(), ..Default::default() }
}

/// The listeners that `route` needs on someone else's load balancer.
fn listeners(route: &Route, certificates: Certificates) -> [ExistingListener; 2] {
    let needs_tls = route.protocol_version.unwrap_or_default() != ProtocolVersion::Http1 || route.auth.is_some();
    let may_have_tls = certificates == Certificates::Present && route.listener_port != Some(80);
    let (protocol, usual_port) = match route.tls {
        Some(Tls::Redirect | Tls::Only) => (Protocol::Https, 443),
        None if needs_tls || may_have_tls => (Protocol::Https, 443),
        _ => (Protocol::Http, 80),
    };
    let own = (route.listener_port.unwrap_or(usual_port), protocol);
    [own, (80, Protocol::Http)].map(|(port, protocol)| ExistingListener { arn: String::new(), port, protocol })
}
