//! From routes to listeners and rules.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Problems;
use super::backend::{self, Backend, Endpoint, FieldError};
use super::certificates::IssuedName;
use super::environment::{Balancer, ExistingBalancer};
use super::filter::Filter;
use super::names::digest;
use super::needs::Address;
use super::precedence::{self, LEAST_FOR_RANKS, WHOLE_RANGE};
use super::problem::choices;
use super::wanted::{Redirect, Response};
use crate::api::{Auth, EcsServiceSpec, Priorities, Protocol, ProtocolVersion, Route, Strategy, Tls, previewed_by};

/// ALB's limits for the values in one condition, and in one rule.
pub const VALUES_PER_CONDITION: usize = 3;
pub const VALUES_PER_RULE: usize = 5;
/// ECS's limit for one service.
const MAX_TARGET_GROUPS: usize = 5;
/// Five full load balancers, at ELB's default quota.
const MAX_RULES: usize = 500;

/// Who answers a route's requests.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Tasks(Backend),
    Redirect(Redirect),
    Response(Response),
}

/// A route through one of the environment's load balancers, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub name: String,
    pub balancer: String,
    pub answer: Answer,
    pub hosts: Vec<String>,
    pub paths: Vec<String>,
    pub filter: Filter,
    pub strips_prefix: bool,
    pub auth: Option<Auth>,
    pub tls: Tls,
    pub port: i32,
    /// On a network load balancer, the protocol of its listener.
    pub network: Option<Protocol>,
    pub certificates: Vec<String>,
    /// By host, the names that the environment gets certificates for.
    pub issued: BTreeMap<String, IssuedName>,
    /// Whether the environment's rules redirect it to HTTPS, so that it needs none of its own for that.
    pub shares_redirect: bool,
    pub dns: bool,
    pub priorities: Priorities,
}

/// A route that leads to the tasks.
pub struct Forwarding {
    pub name: String,
    pub backend: Backend,
}

/// The hosts and the path of one listener rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    /// Tells the rule from the service's others on its listener.
    pub name: String,
    pub hosts: Vec<String>,
    pub path: String,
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

/// The values of a rule's path condition. `/api` matches itself and what is under it, but not `/apix`.
pub fn path_patterns(path: &str, filter: &Filter) -> Vec<String> {
    match path {
        "/" if filter.is_empty() => vec!["/*".into()],
        "/" => Vec::new(),
        path => vec![path.into(), format!("{path}/*")],
    }
}

/// Splits hosts into lists that each fit into one rule with this path and filter, and have one precedence.
pub fn host_lists(hosts: &[String], path: &str, filter: &Filter) -> Vec<Vec<String>> {
    let room = VALUES_PER_RULE.saturating_sub(path_patterns(path, filter).len() + filter.values().count());
    let (wildcards, exact): (Vec<_>, Vec<_>) = hosts.iter().cloned().partition(|host| host.starts_with('*'));
    let lists = [&exact, &wildcards].into_iter().flat_map(|hosts| hosts.chunks(room.clamp(1, VALUES_PER_CONDITION)));
    if hosts.is_empty() { vec![Vec::new()] } else { lists.map(<[_]>::to_vec).collect() }
}

/// Routes whose load balancer is not among `balancers` are passed over.
pub fn resolve(spec: &EcsServiceSpec, balancers: &BTreeMap<String, Balancer>) -> Result<Routing, Problems> {
    let mut problems = Problems::default();
    let mut routing = Routing::default();
    for (index, route) in spec.routes_with_previews() {
        let field = format!("spec.routes[{index}]");
        if let Some(arn) = &route.target_group_arn {
            let endpoint = problems.take(format!("{field}.port"), backend::endpoint_of(spec, &route));
            routing.attached.extend(endpoint.map(|endpoint| (arn.clone(), endpoint)));
        } else if let Some(balancer) = route.load_balancer().and_then(|name| balancers.get(name)) {
            match serve(spec, &route, balancer) {
                Ok(served) => routing.served.push(served),
                Err((name, message)) => problems.add(format!("{field}.{name}"), message),
            }
        }
    }
    routing.check(spec, &mut problems);
    // A preview has the faults of its route.
    problems.without_repeats().or(routing)
}

fn serve(spec: &EcsServiceSpec, route: &Route, balancer: &Balancer) -> Result<Served, FieldError> {
    let answer = match (&route.redirect, &route.respond) {
        (Some(redirect), _) => Answer::Redirect(Redirect::of(redirect)),
        (_, Some(respond)) => Answer::Response(Response::of(respond)),
        _ => Answer::Tasks(Backend::of(spec, route)?),
    };
    let hosts = hosts(route).collect_vec();
    let mut issued = balancer.issued().cloned().unwrap_or_default();
    issued.retain(|host, _| hosts.contains(host) && may_use_tls(route));
    let has_certificate = balancer.has_certificate() || !route.certificate_arns.is_empty() || !issued.is_empty();
    let (tls, port) = match (balancer, route.network_protocol()) {
        (Balancer::Network(network), Some(protocol)) => {
            on_network(route, protocol, has_certificate, network.is_dualstack)?
        }
        (Balancer::Network(_), None) => {
            return Err(("protocol", "its load balancer has the type Network, so set TCP, UDP or TLS".into()));
        }
        (_, Some(_)) => {
            let why = "TCP, UDP and TLS need a load balancer of the type Network; name one in the route's loadBalancer";
            return Err(("protocol", why.into()));
        }
        (Balancer::Shared { .. }, None) => on_shared(route, has_certificate)?,
        (Balancer::Existing(existing), None) => on_existing(route, existing)?,
    };
    let priorities = match balancer {
        Balancer::Existing(existing) => existing.priorities.unwrap_or(Priorities { from: 20_000, to: 49_999 }),
        _ => WHOLE_RANGE,
    };
    let filter = Filter::of(route.r#match.as_ref());
    if (route.auth.is_some() || !filter.is_empty()) && !precedence::has_ranks(priorities) {
        let why =
            format!("match and auth need {LEAST_FOR_RANKS} priorities; widen the load balancer's existing.priorities");
        return Err(("loadBalancer", why));
    }
    check_tls(route, tls)?;
    let protocol = if tls == Tls::Disabled { "HTTP" } else { "HTTPS" };
    if matches!(&answer, Answer::Redirect(redirect) if redirect.leads_back(&hosts, &paths(route), protocol, port)) {
        let why = "it leads back to this route; give it another host, path or port. A route with a certificate is \
                   redirected to HTTPS by itself";
        return Err(("redirect", why.into()));
    }
    Ok(Served {
        name: route.name().to_owned(),
        balancer: route.load_balancer().unwrap_or_default().to_owned(),
        // A login's redirect is what keeps plain HTTP from it, so that is never left to anyone else. And the
        // environment's redirects stand behind all plain wildcards, the wider ones too.
        shares_redirect: (tls, port) == (Tls::Redirect, 443)
            && matches!(balancer, Balancer::Shared { .. })
            && route.auth.is_none()
            && filter.is_empty()
            && !hosts.iter().any(|host| precedence::may_have_wider_wildcard(host)),
        answer,
        hosts,
        paths: paths(route),
        filter,
        strips_prefix: route.strip_prefix == Some(true),
        auth: route.auth.clone(),
        tls,
        port,
        network: route.network_protocol(),
        certificates: route.certificate_arns.clone(),
        issued,
        dns: route.dns != Some(false),
        priorities,
    })
}

/// Whether a certificate would be of use to a route.
pub fn may_use_tls(route: &Route) -> bool {
    match route.network_protocol() {
        Some(protocol) => protocol.is_secure(),
        None => route.tls.map_or(route.listener_port != Some(80), |tls| tls != Tls::Disabled),
    }
}

const NO_CERTIFICATE: &str = "neither the route nor its load balancer has certificateArns; set those, or give it a host \
    in a public zone of an environment with dns.issueCertificates";

fn check_tls(route: &Route, tls: Tls) -> Result<(), FieldError> {
    let has_tls = tls != Tls::Disabled;
    if !has_tls && route.protocol_version.unwrap_or_default() != ProtocolVersion::Http1 {
        return Err(("protocolVersion", "HTTP2 and GRPC need a route with TLS".into()));
    }
    if !has_tls && route.auth.is_some() {
        let lack = if route.tls.is_some() { "this one has tls: Disabled" } else { NO_CERTIFICATE };
        return Err(("auth", format!("a login needs a route with TLS, and {lack}")));
    }
    if has_tls && route.redirect.as_ref().is_some_and(|redirect| redirect.protocol.as_deref() == Some("HTTP")) {
        return Err(("redirect.protocol", "a load balancer does not redirect from HTTPS to HTTP".into()));
    }
    Ok(())
}

fn default_port(tls: Tls) -> i32 {
    if tls == Tls::Disabled { 80 } else { 443 }
}

fn on_network(
    route: &Route,
    protocol: Protocol,
    has_certificate: bool,
    is_dualstack: bool,
) -> Result<(Tls, i32), FieldError> {
    match (protocol, route.listener_port) {
        (Protocol::Tls, _) if !has_certificate => Err(("protocol", NO_CERTIFICATE.into())),
        (Protocol::Tls, port) => Ok((Tls::Only, port.unwrap_or(443))),
        (Protocol::Udp, _) if is_dualstack => {
            Err(("protocol", "UDP needs a load balancer with ipAddressType: ipv4".into()))
        }
        (_, Some(port)) => Ok((Tls::Disabled, port)),
        (_, None) => Err(("listenerPort", "a TCP or UDP route needs one".into())),
    }
}

fn on_shared(route: &Route, has_certificate: bool) -> Result<(Tls, i32), FieldError> {
    let tls = route.tls.unwrap_or(if has_certificate { Tls::Redirect } else { Tls::Disabled });
    if tls != Tls::Disabled && !has_certificate {
        return Err(("tls", NO_CERTIFICATE.into()));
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

impl Served {
    pub fn backend(&self) -> Option<&Backend> {
        if let Answer::Tasks(backend) = &self.answer { Some(backend) } else { None }
    }

    pub fn forwarding(&self) -> Option<Forwarding> {
        Some(Forwarding { name: self.name.clone(), backend: self.backend()?.clone() })
    }

    /// The listener that forwards, and then the one that redirects to it.
    pub fn listeners(&self) -> Vec<(i32, Protocol)> {
        self.network.map_or_else(|| listeners(self.tls, self.port), |protocol| vec![(self.port, protocol)])
    }

    /// Splits the route into rules that ALB accepts and that each have one precedence.
    pub fn matches(&self) -> Vec<Match> {
        // A network load balancer looks at neither host nor path.
        self.matches_for(&self.name, if self.network.is_some() { &[] } else { &self.hosts })
    }

    /// The same for some of its hosts, under another name.
    pub fn matches_for(&self, name: &str, hosts: &[String]) -> Vec<Match> {
        let each = |path| host_lists(hosts, path, &self.filter).into_iter().map(move |hosts| (path, hosts));
        let all = self.paths.iter().map(String::as_str).flat_map(each).collect_vec();
        // A lone rule is edited in place, since ECS knows it by its ARN. Several are named by what
        // they match, so that an edit adds the new ones before it removes the old.
        let lone = all.len() == 1;
        (all.into_iter())
            .map(|(path, hosts)| Match {
                name: if lone { name.into() } else { format!("{name}/{}", digest(&(&hosts, path), 6)) },
                hosts,
                path: path.into(),
            })
            .collect()
    }

    /// Everything that it answers on one of its ports.
    pub fn addresses(&self, port: i32) -> impl Iterator<Item = Address> {
        Address::all(port, &self.hosts, &self.paths, &self.filter)
    }
}

impl Routing {
    pub fn backends(&self) -> Vec<&Backend> {
        let mut backends: Vec<&Backend> = Vec::new();
        for backend in self.served.iter().filter_map(Served::backend) {
            if !backends.iter().any(|known| known.same_group(backend)) {
                backends.push(backend);
            }
        }
        backends
    }

    /// Finds routes that cannot exist side by side.
    fn check(&self, spec: &EcsServiceSpec, problems: &mut Problems) {
        let shifts = spec.strategy() != Strategy::Rolling;
        let mut clash = |message: String| problems.add("spec.routes", message);
        for [a, b] in self.served.iter().array_combinations() {
            for how in shared_group_clash(a, b, shifts).into_iter().chain(listener_clashes(a, b)) {
                clash(format!("{:?} and {:?} {how}", a.name, b.name));
            }
        }
        let is_split = |route: &&Served| route.backend().is_some() && route.matches().len() > 1;
        if shifts && let Some(route) = self.served.iter().find(is_split) {
            clash(format!(
                "{:?} needs several rules, but outside the Rolling strategy ECS shifts only one; \
                 give it one path and at most {VALUES_PER_CONDITION} hosts, all exact or all wildcards",
                route.name
            ));
        }
        let rules: usize = self.served.iter().map(|it| it.matches().len()).sum();
        if rules > MAX_RULES {
            clash(format!(
                "they need {rules} listener rules, one for each path and {VALUES_PER_CONDITION} hosts, and a service may have {MAX_RULES}"
            ));
        }
        if self.backends().len() + self.attached.len() > MAX_TARGET_GROUPS {
            clash(format!("ECS attaches a service to at most {MAX_TARGET_GROUPS} target groups"));
        }
    }
}

fn shared_group_clash(a: &Served, b: &Served, shifts: bool) -> Option<String> {
    let (ours, theirs) = a.backend().zip(b.backend()).filter(|(ours, theirs)| ours.same_group(theirs))?;
    let has_preview = previewed_by(&a.name).or(previewed_by(&b.name)).is_some();
    let how = if shifts && !has_preview {
        "share a target group, since they have the same port and load balancer, but outside the Rolling strategy ECS \
         shifts only one rule for each; give each its own container port, or use Rolling"
    } else if ours != theirs {
        "share a target group, so give them the same healthCheck and deregistrationDelaySeconds, and the same \
         stickiness, algorithm and slowStartSeconds"
    } else {
        return None;
    };
    Some(how.into())
}

fn listener_clashes(a: &Served, b: &Served) -> Vec<String> {
    let pairs = a.listeners().into_iter().cartesian_product(b.listeners());
    let on_one_port = pairs.filter(|(ours, theirs)| a.balancer == b.balancer && ours.0 == theirs.0);
    let clash = |((port, protocol), (_, other_protocol)): ((i32, Protocol), (i32, Protocol))| {
        if protocol.is_network() {
            return Some(format!("both want port {port}, which can have only one route, also for TCP beside UDP"));
        }
        if protocol != other_protocol {
            return Some(format!("want HTTP and HTTPS on the same port, {port}"));
        }
        let Address { host, path, filter, .. } =
            a.addresses(port).find(|ours| b.addresses(port).any(|theirs| ours.ties_with(&theirs)))?;
        let advice =
            if filter.is_empty() { "" } else { "; make their matches exclude each other, or one have more conditions" };
        Some(format!("both match {}{path} on port {port}{advice}", host.unwrap_or_default()))
    };
    on_one_port.filter_map(clash).collect()
}
