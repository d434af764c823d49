//! The ways in which a spec asks to be reached, as `docs/reference.md` describes them.

use std::collections::BTreeSet;
use std::fmt;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use itertools::{Itertools, iproduct};
use sandbox::aws::audit::{Delivery, Request, View};

use super::history::{History, Service};
use super::{Deliveries, declared_ports, owner, shifts_traffic, texts};
use crate::harness::*;

pub const INTERNET: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 7);
/// An address in the default VPC.
const VPC: Ipv4Addr = Ipv4Addr::new(172, 31, 0, 9);

/// What a request has as its host if it is sent to a load balancer's own name.
const NO_HOST: &str = "balancer.elb.amazonaws.com";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    /// Through the host's DNS record.
    Named(Request),
    /// Straight to a load balancer.
    Direct(Balancer, Request),
    /// Through someone else's target group.
    TargetGroup(String),
    /// By a name in Cloud Map.
    Discovery(String),
    /// By a name and a port of Service Connect.
    Connect(String, u16),
    /// Straight to the tasks, from an address that `allowFrom` admits.
    Port(Ipv4Addr, u16),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Balancer {
    /// By its name in the service's environment.
    Own(String),
    /// By its DNS name.
    Existing(String),
}

impl Address {
    pub fn request(&self) -> Option<&Request> {
        match self {
            Self::Named(request) | Self::Direct(_, request) => Some(request),
            _ => None,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(request) => write!(f, "{request} by DNS"),
            Self::Direct(Balancer::Own(name) | Balancer::Existing(name), request) => write!(f, "{request} at {name}"),
            Self::TargetGroup(arn) => write!(f, "{arn}"),
            Self::Discovery(name) => write!(f, "{name}"),
            Self::Connect(name, port) => write!(f, "{name}:{port} by Service Connect"),
            Self::Port(client, port) => write!(f, "port {port} from {client}"),
        }
    }
}

pub fn asked_for(aws: &View, spec: &Value, environment: &Value) -> BTreeSet<Address> {
    let mut addresses = BTreeSet::new();
    for route in items(&spec["routes"]).iter().filter(|route| forwards(route)) {
        match route["targetGroupArn"].as_str() {
            Some(arn) => drop(addresses.insert(Address::TargetGroup(arn.to_owned()))),
            None => {
                addresses.extend(of_route(aws, route, environment).into_iter().filter(|it| is_its_own(it, route, spec)))
            }
        }
        addresses.extend(preview(route).iter().flat_map(|preview| of_route(aws, preview, environment)));
    }
    if let (Some(name), Some(namespace)) =
        (spec["discovery"]["name"].as_str(), environment["discovery"]["namespace"].as_str())
    {
        addresses.insert(Address::Discovery(format!("{name}.{namespace}")));
    }
    addresses.retain(|address| !is_turned_away(aws, spec, environment, address));
    addresses.extend(endpoints(spec).map(|(name, port)| Address::Connect(name.to_owned(), port)));
    for from in items(&spec["network"]["allowFrom"]) {
        if let Some(range) = from["cidr"].as_str().and_then(|cidr| cidr.parse::<Ipv4Net>().ok()) {
            let ports = admitted_ports(spec, from).into_iter();
            addresses.extend(ports.map(|port| Address::Port(range.network(), port)));
        }
    }
    addresses
}

/// Whether a spec turns a plain request away. No certificate is for its host, and its route cannot do without HTTPS.
pub fn is_turned_away(aws: &View, spec: &Value, environment: &Value, address: &Address) -> bool {
    let Some(request) = address.request().filter(|it| it.port == 80 && it.host != NO_HOST) else { return false };
    let is_issued =
        |host: &str| environment["dns"]["issueCertificates"] == true && is_in_zone(aws, environment, host, INTERNET);
    items(&spec["routes"]).iter().filter(|route| closeness(route, request).is_some()).any(|route| {
        let balancer =
            balancer_spec(environment, route["loadBalancer"].as_str().unwrap_or("public")).unwrap_or_default();
        let given = texts(&route["certificateArns"]).chain(texts(&balancer["certificateArns"])).collect_vec();
        let has_tls = route["tls"] != "Disabled" && (!given.is_empty() || texts(&route["hosts"]).any(is_issued));
        let is_covered = is_issued(&request.host) || given.iter().any(|arn| aws.certificate_covers(arn, &request.host));
        let needs_tls = shifts_traffic(spec)
            || route["auth"].is_object()
            || route["protocolVersion"].as_str().is_some_and(|it| it != "HTTP1");
        has_tls && needs_tls && !is_covered
    })
}

fn is_in_zone(aws: &View, environment: &Value, host: &str, client: Ipv4Addr) -> bool {
    aws.zone_of(host, client).is_some_and(|id| texts(&environment["dns"]["hostedZoneIds"]).contains(&id))
}

/// A host's record leads to the load balancer of its first route.
fn is_its_own(address: &Address, route: &Value, spec: &Value) -> bool {
    let Address::Named(request) = address else { return true };
    let first =
        items(&spec["routes"]).iter().find(|it| it["dns"] != false && texts(&it["hosts"]).contains(&&*request.host));
    first.is_none_or(|first| first["loadBalancer"] == route["loadBalancer"])
}

pub fn forwards(route: &Value) -> bool {
    route["redirect"].is_null() && route["respond"].is_null()
}

/// Those of Service Connect that spell out their name and port.
pub fn endpoints(spec: &Value) -> impl Iterator<Item = (&str, u16)> {
    let servers = items(&spec["serviceConnect"]["services"]).iter();
    servers.filter_map(|it| it["dnsName"].as_str().zip(port(&it["clientPort"])))
}

/// A preview is the same route under other hosts.
fn preview(route: &Value) -> Option<Value> {
    route["preview"].is_object().then(|| merged(route.clone(), route["preview"].clone()))
}

/// The TCP ports that an entry of `allowFrom` opens.
pub fn admitted_ports(spec: &Value, from: &Value) -> Vec<u16> {
    let listed = items(&from["ports"]).iter().filter_map(port).collect_vec();
    if !listed.is_empty() {
        return listed;
    }
    declared_ports(spec).filter(|it| it["protocol"] != "UDP").filter_map(|it| port(&it["containerPort"])).collect()
}

fn port(number: &Value) -> Option<u16> {
    number.as_u64()?.try_into().ok()
}

/// An environment's load balancer, with its defaults.
pub fn balancer_spec(environment: &Value, name: &str) -> Option<Value> {
    match items(&environment["loadBalancers"]) {
        [] => matches!(name, "public" | "internal").then(|| json!({"name": name})),
        listed => listed.iter().find(|it| it["name"] == name).cloned(),
    }
}

pub fn is_internal(balancer: &Value) -> bool {
    balancer["scheme"].as_str().map_or(balancer["name"] == "internal", |scheme| scheme == "Internal")
}

/// The load balancer that a route's name for it stands for in an environment.
pub fn balancer_of(aws: &View, route: &Value, environment: &Value) -> Option<Balancer> {
    balancer_with_spec(aws, route, environment).map(|(balancer, _)| balancer)
}

fn balancer_with_spec(aws: &View, route: &Value, environment: &Value) -> Option<(Balancer, Value)> {
    let name = route["loadBalancer"].as_str().unwrap_or("public");
    let spec = balancer_spec(environment, name)?;
    let existing = texts(&spec["existing"]["listenerArns"]).find_map(|arn| aws.listener(arn));
    let balancer = match existing {
        Some(listener) => Balancer::Existing(listener.balancer_dns_name.to_owned()),
        None => Balancer::Own(name.to_owned()),
    };
    Some((balancer, spec))
}

pub fn of_route(aws: &View, route: &Value, environment: &Value) -> Vec<Address> {
    let Some((balancer, spec)) = balancer_with_spec(aws, route, environment) else {
        return Vec::new();
    };
    let existing = texts(&spec["existing"]["listenerArns"]).filter_map(|arn| aws.listener(arn)).collect_vec();
    let issues = environment["dns"]["issueCertificates"] == true && existing.is_empty();
    let has_certificate = existing.iter().any(|listener| listener.is_https)
        || [route, &spec].iter().any(|it| !items(&it["certificateArns"]).is_empty())
        || issues && texts(&route["hosts"]).any(|host| is_in_zone(aws, environment, host, INTERNET));
    let own_port = port(&route["listenerPort"]);
    let ports = match route["tls"].as_str().unwrap_or(if has_certificate { "Redirect" } else { "Disabled" }) {
        _ if spec["type"] == "Network" => vec![own_port.unwrap_or(443)],
        // Whether its port 80 redirects or refuses depends on its certificate.
        _ if route["auth"].is_object() => vec![own_port.unwrap_or(443)],
        "Redirect" => vec![own_port.unwrap_or(443), 80],
        "Only" => vec![own_port.unwrap_or(443)],
        _ => vec![own_port.unwrap_or(80)],
    };

    let ranges = texts(&spec["allowedCidrs"]).filter_map(|cidr| cidr.parse::<Ipv4Net>().ok()).collect_vec();
    let is_admitted = |client: &Ipv4Addr| ranges.is_empty() || ranges.iter().any(|range| range.contains(client));
    let clients: &[Ipv4Addr] = if is_internal(&spec) { &[VPC] } else { &[INTERNET, VPC] };
    let clients = clients.iter().copied().filter(is_admitted).collect_vec();

    let mut addresses = Vec::new();
    for (host, path, port, client) in
        iproduct!(texts_or(&route["hosts"], NO_HOST), texts_or(&route["paths"], "/"), ports, &clients)
    {
        // No test gives a route a host that begins with `any`, so this one is the wildcard's alone.
        let request = fitting(route, Request::get(*client, &host.replacen('*', "any", 1), port, path));
        if !passes(&route["match"], &request) {
            continue;
        }
        if route["dns"] != false && is_in_zone(aws, environment, &request.host, *client) {
            addresses.push(Address::Named(request.clone()));
        }
        addresses.push(Address::Direct(balancer.clone(), request));
    }
    addresses
}

fn texts_or<'a>(list: &'a Value, default: &'a str) -> Vec<&'a str> {
    if items(list).is_empty() { vec![default] } else { texts(list).collect() }
}

/// With the protocol, method, headers and query that a route asks for.
fn fitting(route: &Value, request: Request) -> Request {
    let first = |list: &str| {
        let named = items(&route["match"][list]).iter();
        named.map(|it| (text(&it["name"]).to_owned(), text(&it["values"][0]).to_owned())).collect()
    };
    let method = route["match"]["methods"][0].as_str().unwrap_or("GET").to_owned();
    Request { method, headers: first("headers"), query: first("query"), is_udp: route["protocol"] == "UDP", ..request }
}

/// No test puts a wildcard into a `match`.
fn passes(filter: &Value, request: &Request) -> bool {
    let has_all = |list: &str, given: &[(String, String)]| {
        let is_given = |it: &Value| {
            given.iter().any(|(name, value)| it["name"] == *name && texts(&it["values"]).contains(&&**value))
        };
        items(&filter[list]).iter().all(is_given)
    };
    let has_client = |range: &str| range.parse::<Ipv4Net>().is_ok_and(|range| range.contains(&request.client));
    has_all("headers", &request.headers)
        && has_all("query", &request.query)
        && texts_or(&filter["methods"], &request.method).contains(&&*request.method)
        && texts_or(&filter["sourceCidrs"], "0.0.0.0/0").into_iter().any(has_client)
}

/// How closely a route matches a request, if it does: by its host, then by its path, and then by its `match`.
pub fn closeness(route: &Value, request: &Request) -> Option<(usize, usize, bool)> {
    let by_host = |host: &str| match host.strip_prefix('*') {
        Some(suffix) => request.host.ends_with(suffix).then_some(suffix.len()),
        None => (request.host == host).then_some(usize::MAX),
    };
    let by_path = |prefix: &str| {
        let rest = request.path.strip_prefix(prefix.trim_end_matches('/'))?;
        (rest.is_empty() || rest.starts_with('/')).then_some(request.path.len() - rest.len())
    };
    let host = texts_or(&route["hosts"], "*").into_iter().filter_map(by_host).max()?;
    let path = texts_or(&route["paths"], "/").into_iter().filter_map(by_path).max()?;
    passes(&route["match"], request).then_some((host, path, route["match"].is_object()))
}

/// Whether one of a spec's routes matches a request.
pub fn matches(spec: &Value, request: &Request) -> bool {
    // A network load balancer looks at nothing but the port.
    let has_port = |route: &Value| {
        ["TCP", "UDP", "TLS"].iter().any(|it| route["protocol"] == *it)
            && port(&route["listenerPort"]).unwrap_or(443) == request.port
    };
    let mut routes = items(&spec["routes"]).iter().flat_map(|route| preview(route).into_iter().chain([route.clone()]));
    routes.any(|route| has_port(&route) || closeness(&route, request).is_some())
}

/// The load balancer and the precedence of each route of a service that matches a request.
fn contenders(aws: &View, service: &Service, request: &Request) -> Vec<(Option<Balancer>, (usize, usize, bool))> {
    let mut found = Vec::new();
    for version in service.in_force() {
        for route in items(&version.spec["routes"]) {
            if let Some((host, path, has_match)) = closeness(route, request) {
                // A `match` counts for more than the width of a wildcard.
                let kind_of_host = if host == usize::MAX { host } else { host.min(1) };
                found.push((balancer_of(aws, route, &version.environment), (kind_of_host, path, has_match)));
            }
        }
    }
    found
}

/// Whether the `match` of one of `rivals` wins a request, as `docs/routes.md` says that it does.
fn is_outranked(aws: &View, service: &Service, rivals: &[&Service], request: &Request) -> bool {
    let namespace = &service.state["metadata"]["namespace"];
    // A host belongs to one namespace.
    let may_share = |rival: &Service| request.host == NO_HOST || rival.state["metadata"]["namespace"] == *namespace;
    let theirs = rivals.iter().filter(|rival| may_share(rival)).flat_map(|rival| contenders(aws, rival, request));
    theirs.filter(|(_, (_, _, has_match))| *has_match).any(|(balancer, rank)| {
        contenders(aws, service, request).iter().any(|(own, own_rank)| *own == balancer && *own_rank < rank)
    })
}

/// The other services of its environment that have a route with a `match`.
fn rivals_of<'a>(service: &Service, history: &'a History) -> Vec<&'a Service> {
    let has_match = |spec: &Value| items(&spec["routes"]).iter().any(|route| route["match"].is_object());
    let is_rival = |other: &&Service| {
        other.name != service.name
            && other.environment_name() == service.environment_name()
            && other.in_force().any(|version| has_match(&version.spec))
    };
    history.services.values().filter(is_rival).collect()
}

/// Sends a request to every address of every spec in force, in order, but for those that another service wins.
pub fn probe(aws: &View, history: &History) -> Deliveries {
    let mut deliveries = Deliveries::new();
    let all_services = aws.services();
    for service in history.services.values() {
        let own = all_services.iter().filter(|it| owner(aws, it.arn) == Some(&service.name));
        let tasks = own.flat_map(|it| &it.tasks).collect_vec();
        let balancers = history.environments.get(service.environment_name()).map(|it| &it.balancers);
        // The operator may die before the environment's status has what a service's already does.
        let dns_name_of = |name: &String| {
            let mut own = items(&service.state["status"]["loadBalancers"]).iter().filter(|it| it["name"] == *name);
            balancers.and_then(|it| it.get(name)).map(String::as_str).or_else(|| own.next()?["dnsName"].as_str())
        };
        let send = |address: &Address| match address {
            Address::Named(request) => aws.send(request),
            Address::Direct(Balancer::Existing(dns_name), request) => aws.send_to(dns_name, request),
            Address::Direct(Balancer::Own(name), request) => match dns_name_of(name) {
                Some(dns_name) => aws.send_to(dns_name, request),
                None => Delivery::gap("no status has named the load balancer"),
            },
            Address::TargetGroup(arn) => aws.send_to_target_group(arn),
            Address::Discovery(name) => {
                aws.discover(&name.replace("{namespace}", text(&service.state["metadata"]["namespace"])))
            }
            Address::Connect(name, port) => aws.endpoint(&tasks, name, *port),
            Address::Port(client, port) => aws.connect(*client, &tasks, *port),
        };
        let addresses = service.in_force().map(|version| &version.addresses).kmerge().dedup();
        let rivals = rivals_of(service, history);
        let own =
            addresses.filter(|it| it.request().is_none_or(|request| !is_outranked(aws, service, &rivals, request)));
        deliveries.insert(service.name.clone(), own.map(|it| (it.clone(), send(it))).collect());
    }
    deliveries
}
