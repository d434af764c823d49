//! From routes to listeners, rules and target groups.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Problems;
use super::environment::{Balancer, ExistingBalancer};
use super::names::{Names, digest};
use super::probe::{ProbedPort, probed_port};
use super::problem::choices;
use super::wanted::TargetHealthCheck;
use crate::api::{
    EcsServiceSpec, NetworkMode, Priorities, Protocol, ProtocolVersion, Route, Strategy, Tls, Transport, previewed_by,
    units,
};

/// Each depth of path has its own band of priorities, so there has to be a deepest.
pub const MAX_PATH_SEGMENTS: usize = 15;
/// ALB takes three values in a condition and five in a rule, and a path needs two.
const HOSTS_PER_RULE: usize = 3;
/// ECS's limit for one service.
const MAX_TARGET_GROUPS: usize = 5;
/// Five full load balancers, at ELB's default quota.
const MAX_RULES: usize = 500;

/// A port of a container.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub container: String,
    pub port: i32,
}

/// A target group's worth of settings. Routes with the same one share it.
#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub balancer: String,
    pub endpoint: Endpoint,
    pub protocol: Protocol,
    pub version: ProtocolVersion,
    pub health_check: TargetHealthCheck,
    pub deregistration_delay: i32,
}

/// A route through one of the environment's load balancers, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub name: String,
    pub backend: Backend,
    pub hosts: Vec<String>,
    pub paths: Vec<String>,
    pub tls: Tls,
    pub port: i32,
    pub certificates: Vec<String>,
    pub dns: bool,
    pub priorities: Priorities,
}

/// What one listener rule matches.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// Tells the rule from the service's others on its listener.
    pub name: String,
    pub hosts: Vec<String>,
    pub path: String,
    pub band: RangeInclusive<i32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routing {
    pub served: Vec<Served>,
    /// Other people's target groups.
    pub attached: Vec<(String, Endpoint)>,
}

pub fn hosts(route: &Route) -> impl Iterator<Item = String> {
    route.hosts.iter().map(|host| host.trim_end_matches('.').to_ascii_lowercase()).unique()
}

/// Refuses a host that matches a load balancer's own DNS name, by which routes without a host are reached.
pub fn check_not_a_balancer(host: &str) -> Result<(), String> {
    let matches =
        |domain: &&str| host.ends_with(domain) || host.strip_prefix('*').is_some_and(|end| domain.ends_with(end));
    if [".elb.amazonaws.com", ".elb.amazonaws.com.cn"].iter().any(matches) {
        return Err(format!("{host:?} matches a load balancer's own DNS name; to be reached by that, leave hosts out"));
    }
    Ok(())
}

pub fn paths(route: &Route) -> Vec<String> {
    let trimmed = route.paths.iter().map(|path| format!("/{}", path.trim_matches('/')));
    if route.paths.is_empty() { vec!["/".into()] } else { trimmed.unique().collect() }
}

pub fn depth(path: &str) -> usize {
    path.split('/').filter(|segment| !segment.is_empty()).count()
}

/// The TCP port that `reference` names, or the only one.
pub fn endpoint(spec: &EcsServiceSpec, reference: Option<&IntOrString>) -> Result<Endpoint, String> {
    let all = || {
        spec.containers.iter().flat_map(|container| {
            let tcp = container.ports.iter().filter(|port| port.protocol != Some(Transport::Udp));
            tcp.filter_map(move |port| Some((container, port.name.as_deref(), port.container_port?)))
        })
    };
    let wanted = reference.map(units::text);
    let matching =
        all().filter(|(_, name, port)| wanted.as_deref().is_none_or(|it| *name == Some(it) || port.to_string() == it));
    let known =
        || choices(all().map(|(_, name, port)| name.map_or(port.to_string(), |name| format!("{name} ({port})"))));
    match (matching.at_most_one(), &wanted) {
        (Ok(Some((container, _, port))), _) => Ok(Endpoint { container: container.name.clone(), port }),
        (Ok(None), Some(wanted)) => Err(format!("no container has a TCP port {wanted:?}; {}", known())),
        (Ok(None), None) => Err("no container has a TCP port; add one under ports".into()),
        (Err(_), _) => Err(format!("several ports fit, so name one; {}", known())),
    }
}

/// Routes whose load balancer is not among `balancers` are passed over.
pub fn resolve(spec: &EcsServiceSpec, balancers: &BTreeMap<String, Balancer>) -> Result<Routing, Problems> {
    let (mut problems, mut routing) = (Problems::default(), Routing::default());
    for (index, route) in spec.routes_with_previews() {
        let route = &*route;
        let field = format!("spec.routes[{index}]");
        let Some(endpoint) = problems.take(format!("{field}.port"), endpoint(spec, route.port.as_ref())) else {
            continue;
        };
        if let Some(arn) = &route.target_group_arn {
            routing.attached.push((arn.clone(), endpoint));
        } else if let Some(balancer) = route.load_balancer().and_then(|name| balancers.get(name)) {
            match serve(spec, route, endpoint, balancer) {
                Ok(served) => routing.served.push(served),
                Err((name, message)) => problems.add(format!("{field}.{name}"), message),
            }
        }
    }
    routing.check(spec, &mut problems);
    // A preview has the faults of its route.
    problems.0 = problems.0.into_iter().unique().collect();
    problems.or(routing)
}

type FieldError = (&'static str, String);

fn serve(spec: &EcsServiceSpec, route: &Route, endpoint: Endpoint, balancer: &Balancer) -> Result<Served, FieldError> {
    let (tls, port, priorities) = match balancer {
        Balancer::Shared { has_certificate } => {
            let (tls, port) = on_shared(route, *has_certificate)?;
            (tls, port, Priorities { from: 1, to: 50_000 })
        }
        Balancer::Existing(existing) => {
            let (tls, port) = on_existing(route, existing)?;
            (tls, port, existing.priorities.unwrap_or(Priorities { from: 20_000, to: 49_999 }))
        }
    };
    let (protocol, version) = (route.protocol.unwrap_or_default(), route.protocol_version.unwrap_or_default());
    if version != ProtocolVersion::Http1 && tls == Tls::Disabled {
        return Err(("protocolVersion", "HTTP2 and GRPC need a route with TLS".into()));
    }
    let backend = Backend {
        balancer: route.load_balancer().unwrap_or_default().to_owned(),
        endpoint,
        protocol,
        version,
        health_check: health_check(spec, route)?,
        deregistration_delay: route.deregistration_delay_seconds.unwrap_or(30),
    };
    let (name, certificates) = (route.name().to_owned(), route.certificate_arns.clone());
    Ok(Served {
        name,
        backend,
        hosts: hosts(route).collect(),
        paths: paths(route),
        tls,
        port,
        certificates,
        dns: route.dns != Some(false),
        priorities,
    })
}

fn default_port(tls: Tls) -> i32 {
    if tls == Tls::Disabled { 80 } else { 443 }
}

fn on_shared(route: &Route, balancer_has_certificate: bool) -> Result<(Tls, i32), FieldError> {
    let has_certificate = balancer_has_certificate || !route.certificate_arns.is_empty();
    let tls = route.tls.unwrap_or(if has_certificate { Tls::Redirect } else { Tls::Disabled });
    if tls != Tls::Disabled && !has_certificate {
        return Err(("tls", "neither the route nor its load balancer has certificateArns".into()));
    }
    if tls == Tls::Disabled && !route.certificate_arns.is_empty() {
        return Err(("certificateArns", "tls: Disabled uses no certificate".into()));
    }
    // These two need no grant, so one route must not take them from everyone else.
    match route.listener_port.unwrap_or(default_port(tls)) {
        443 if tls == Tls::Disabled => {
            Err(("listenerPort", "port 443 is kept for HTTPS; give the route a certificate, or choose another".into()))
        }
        80 if tls != Tls::Disabled => {
            Err(("listenerPort", "port 80 is kept for HTTP; set tls: Disabled, or choose another".into()))
        }
        port => Ok((tls, port)),
    }
}

fn on_existing(route: &Route, balancer: &ExistingBalancer) -> Result<(Tls, i32), FieldError> {
    if !route.certificate_arns.is_empty() {
        return Err(("certificateArns", "the operator adds no certificate to an existing load balancer".into()));
    }
    let has = |port, protocol| balancer.listeners.iter().any(|it| it.port == port && it.protocol == protocol);
    let tls = route.tls.unwrap_or(match has(route.listener_port.unwrap_or(443), Protocol::Https) {
        true if has(80, Protocol::Http) => Tls::Redirect,
        true => Tls::Only,
        false => Tls::Disabled,
    });
    let port = route.listener_port.unwrap_or(default_port(tls));
    match listeners(tls, port).into_iter().find(|(port, protocol)| !has(*port, *protocol)) {
        None => Ok((tls, port)),
        Some((port, protocol)) => {
            let known = balancer.listeners.iter().map(|it| format!("{} {}", <&str>::from(it.protocol), it.port));
            let protocol: &str = protocol.into();
            Err(("listenerPort", format!("the load balancer has no {protocol} listener on {port}; {}", choices(known))))
        }
    }
}

fn listeners(tls: Tls, port: i32) -> Vec<(i32, Protocol)> {
    match tls {
        Tls::Disabled => vec![(port, Protocol::Http)],
        Tls::Only => vec![(port, Protocol::Https)],
        Tls::Redirect => vec![(port, Protocol::Https), (80, Protocol::Http)],
    }
}

fn health_check(spec: &EcsServiceSpec, route: &Route) -> Result<TargetHealthCheck, FieldError> {
    let given = route.health_check.clone().unwrap_or_default();
    let grpc = route.protocol_version == Some(ProtocolVersion::Grpc);
    let interval =
        given.interval_seconds.unwrap_or(given.timeout_seconds.map_or(10, |timeout| 10.max(timeout.saturating_add(1))));
    let timeout = given.timeout_seconds.unwrap_or(5.min(interval.saturating_sub(1)));
    if timeout >= interval {
        return Err(("healthCheck.timeoutSeconds", format!("must be less than intervalSeconds ({interval})")));
    }
    let port = match probed_port(spec, route).map_err(|message| ("healthCheck.port", message))? {
        ProbedPort::Traffic => None,
        // Validation refuses a dynamic one, but a stored revision that has one must still resolve.
        ProbedPort::Fixed(port) | ProbedPort::Dynamic(port) => Some(port),
    };
    Ok(TargetHealthCheck {
        path: given.path.unwrap_or(if grpc { "/AWS.ALB/healthcheck" } else { "/" }.into()),
        interval,
        timeout,
        healthy_threshold: given.healthy_threshold.unwrap_or(2),
        unhealthy_threshold: given.unhealthy_threshold.unwrap_or(3),
        success_codes: given.success_codes.unwrap_or(if grpc { "12" } else { "200-399" }.into()),
        protocol: <&str>::from(given.protocol.or(route.protocol).unwrap_or_default()).into(),
        port,
    })
}

impl Backend {
    /// The names that its target group gets in a new service, and the second one that ECS shifts traffic to.
    pub fn target_group_names(&self, names: Names, mode: NetworkMode) -> (String, String) {
        // Outside awsvpc, targets are instances, and two containers can have the same port.
        let container = (mode != NetworkMode::Awsvpc).then_some(&self.endpoint.container);
        let name = |alternate| {
            names.balancing(&(&self.balancer, self.endpoint.port, self.protocol, self.version, container, alternate))
        };
        (name(false), name(true))
    }

    pub fn same_group(&self, other: &Self) -> bool {
        (&self.balancer, &self.endpoint, self.protocol, self.version)
            == (&other.balancer, &other.endpoint, other.protocol, other.version)
    }
}

impl Served {
    /// The listener that forwards, and then the one that redirects to it.
    pub fn listeners(&self) -> Vec<(i32, Protocol)> {
        listeners(self.tls, self.port)
    }

    /// Splits the route into rules that ALB accepts and that each have one precedence.
    pub fn matches(&self) -> Vec<Match> {
        let (wildcards, exact): (Vec<_>, Vec<_>) = self.hosts.iter().cloned().partition(|host| host.starts_with('*'));
        let mut groups =
            [exact, wildcards].iter().flat_map(|hosts| hosts.chunks(HOSTS_PER_RULE)).map(<[_]>::to_vec).collect_vec();
        if groups.is_empty() {
            groups.push(Vec::new());
        }
        // A lone rule is edited in place, since ECS knows it by its ARN. Several are named by what
        // they match, so that an edit adds the new ones before it removes the old.
        let lone = groups.len() * self.paths.len() == 1;
        (self.paths.iter().cartesian_product(groups))
            .map(|(path, hosts)| Match {
                name: if lone { self.name.clone() } else { format!("{}/{}", self.name, digest(&(&hosts, path), 6)) },
                band: band(self.priorities, hosts.first(), path),
                hosts,
                path: path.clone(),
            })
            .collect()
    }

    fn common_address(&self, other: &Self) -> Option<(Option<&String>, &String)> {
        let path = self.paths.iter().find(|path| other.paths.contains(path))?;
        let host = self.hosts.iter().find(|host| other.hosts.contains(host));
        (host.is_some() || self.hosts.is_empty() && other.hosts.is_empty()).then_some((host, path))
    }

    /// Every host and path that it answers. No host is `None`.
    pub fn addresses(&self) -> impl Iterator<Item = (Option<&String>, &String)> {
        let hosts = if self.hosts.is_empty() { vec![None] } else { self.hosts.iter().map(Some).collect() };
        hosts.into_iter().cartesian_product(&self.paths)
    }
}

/// The share of `range` for rules of one precedence. ALB tries low numbers first.
fn band(range: Priorities, host: Option<&String>, path: &str) -> RangeInclusive<i32> {
    const DEPTHS: i32 = MAX_PATH_SEGMENTS as i32 + 1;
    let by_host = host.map_or(2, |host| i32::from(host.starts_with('*')));
    let index = by_host * DEPTHS + (MAX_PATH_SEGMENTS - depth(path).min(MAX_PATH_SEGMENTS)) as i32;
    let width = (range.to - range.from + 1) / (3 * DEPTHS);
    let first = range.from + index * width;
    first..=first + width - 1
}

impl Routing {
    pub fn backends(&self) -> Vec<&Backend> {
        let mut backends: Vec<&Backend> = Vec::new();
        for route in &self.served {
            if !backends.iter().any(|known| known.same_group(&route.backend)) {
                backends.push(&route.backend);
            }
        }
        backends
    }

    /// Finds routes that cannot exist side by side.
    fn check(&self, spec: &EcsServiceSpec, problems: &mut Problems) {
        let shifts = spec.strategy() != Strategy::Rolling;
        let mut clash = |message: String| problems.add("spec.routes", message);
        for (a, b) in self.served.iter().array_combinations().map(|[a, b]| (a, b)) {
            let both = format!("{:?} and {:?}", a.name, b.name);
            let has_preview = previewed_by(&a.name).or(previewed_by(&b.name)).is_some();
            if a.backend.same_group(&b.backend) && shifts && !has_preview {
                clash(format!(
                    "{both} share a target group, since they have the same port and load balancer, but outside the \
                     Rolling strategy ECS shifts only one rule for each; give each its own container port, or use Rolling"
                ));
            } else if a.backend.same_group(&b.backend) && a.backend != b.backend {
                clash(format!(
                    "{both} share a target group, so give them the same healthCheck and deregistrationDelaySeconds"
                ));
            }
            if a.backend.balancer != b.backend.balancer {
                continue;
            }
            for ((port, protocol), (other_port, other_protocol)) in
                a.listeners().into_iter().cartesian_product(b.listeners())
            {
                if port == other_port && protocol != other_protocol {
                    clash(format!("{both} want HTTP and HTTPS on the same port, {port}"));
                } else if port == other_port
                    && let Some((host, path)) = a.common_address(b)
                {
                    clash(format!("{both} both match {}{path} on port {port}", host.map_or("", String::as_str)));
                }
            }
        }
        if let Some(route) = self.served.iter().find(|route| shifts && route.matches().len() > 1) {
            clash(format!(
                "{:?} needs several rules, but outside the Rolling strategy ECS shifts only one; \
                 give it one path and at most {HOSTS_PER_RULE} hosts, all exact or all wildcards",
                route.name
            ));
        }
        let rules: usize = self.served.iter().map(|it| it.matches().len()).sum();
        if rules > MAX_RULES {
            clash(format!(
                "they need {rules} listener rules, one for each path and {HOSTS_PER_RULE} hosts, and a service may have {MAX_RULES}"
            ));
        }
        if self.backends().len() + self.attached.len() > MAX_TARGET_GROUPS {
            clash(format!("ECS attaches a service to at most {MAX_TARGET_GROUPS} target groups"));
        }
    }
}
