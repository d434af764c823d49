//! `http`: routes on an Application load balancer.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::application::aws;
use super::environment::Needs;
use super::field::Field;
use super::variables::{from_stack, plain};
use super::workload::{Type, Workload};
use super::{hosts, label, routes};
use crate::api::{
    EcsServiceSpec, EnvVar, ExistingLoadBalancer, LoadBalancer, Protocol, ProtocolVersion, Route, RouteMatch, Tls,
    Transport,
};
use crate::import::notes::Kind;

/// The most values in a listener rule, and in one of its conditions.
const VALUES_PER_RULE: usize = 5;
const VALUES_PER_CONDITION: usize = 3;

/// The main rule and the additional ones.
pub fn rules<'a>(manifest: &Field<'a>, r#type: Type) -> Vec<Field<'a>> {
    let http = manifest.get("http");
    let is_implied = r#type == Type::LoadBalanced && !http.is_set() && !manifest.get("nlb").is_set();
    if !http.is_on() && !is_implied {
        return Vec::new();
    }
    let additional = http.option("additional_rules").items();
    [http].into_iter().chain(additional).collect()
}

/// Adds the routes, and returns the port that the main rule leads to.
pub fn add_routes(workload: &Workload, spec: &mut EcsServiceSpec, needs: &mut Needs) -> Option<i32> {
    let rules = rules(&workload.manifest, workload.r#type);
    let imported = imported_balancer(workload, rules.first()?, needs);
    let mut ports = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        let Some(port) = target_port(rule, spec) else { continue };
        ports.push(port);
        let mut route = route(rule, port);
        route.name = Some(routes::numbered("http", index));
        route.load_balancer = imported.clone().or((workload.r#type == Type::Backend).then(|| "internal".into()));
        let is_secure = match imported {
            Some(_) => hosts::on_imported(rule, &mut route, needs),
            None if workload.r#type == Type::Backend => hosts::on_internal(workload, rule, &mut route, needs),
            None => hosts::on_public(workload, rule, &mut route, needs),
        };
        if !is_secure && route.protocol_version.is_some() {
            let why =
                "a load balancer serves HTTP/2 and gRPC only over HTTPS; give the route a host with a certificate";
            rule.option("version").note(Kind::Problem, why);
        }
        let redirects = rule.option("redirect_to_https").flag().unwrap_or(true);
        let variants = if is_secure && !redirects { without_redirect(route) } else { vec![route] };
        for route in variants.into_iter().flat_map(|route| for_sources(route, &rule.option("allowed_source_ips"))) {
            routes::add(spec, route, rule);
        }
    }
    ports.first().copied()
}

fn target_port(rule: &Field, spec: &mut EcsServiceSpec) -> Option<i32> {
    let container = routes::target_container(&rule.option("target_container"), spec);
    let container = container.or_else(|| routes::target_container(&rule.option("targetContainer"), spec)).unwrap_or(0);
    let Some(port) = rule.option("target_port").port().or(routes::own_port(spec, container)) else {
        rule.fail("its container has no port; give it one, or set target_port");
        return None;
    };
    routes::expose(spec, container, port, Transport::Tcp);
    Some(port)
}

fn route(rule: &Field, port: i32) -> Route {
    let versions = [("http1", None), ("http2", Some(ProtocolVersion::Http2)), ("grpc", Some(ProtocolVersion::Grpc))];
    let mut route = Route {
        paths: Vec::from_iter(Some(path(rule)).filter(|path| path != "/")),
        protocol: (port == 443).then_some(Protocol::Https),
        protocol_version: rule.option("version").choice(&versions).flatten(),
        ..routes::to_port(port, rule)
    };
    let field = rule.option("healthcheck");
    let check = route.health_check.get_or_insert_default();
    let path = field.short_for("path").text().unwrap_or_default();
    check.path = Some(format!("/{}", path.trim_start_matches('/')));
    let usual_codes = (route.protocol_version != Some(ProtocolVersion::Grpc)).then(|| "200".into());
    check.success_codes = field.option("success_codes").text().map(|codes| codes.replace(' ', "")).or(usual_codes);
    // Copilot speaks HTTPS to port 443 and to no other.
    check.protocol = match check.port {
        Some(IntOrString::Int(443)) => Some(Protocol::Https),
        Some(_) if port == 443 => Some(Protocol::Http),
        _ => None,
    };
    route
}

pub fn path(rule: &Field) -> String {
    let path = rule.option("path").text().unwrap_or_default();
    format!("/{}", path.strip_suffix("/*").unwrap_or(&path).trim_matches('/'))
}

/// A route serves one port, so it takes two to serve both HTTPS and plain HTTP.
fn without_redirect(route: Route) -> Vec<Route> {
    let secure = Route { tls: Some(Tls::Only), ..route.clone() };
    if route.protocol_version.is_some() {
        return vec![secure];
    }
    vec![secure, Route { name: Some(format!("{}-plain", route.name())), tls: Some(Tls::Disabled), ..route }]
}

/// The route for these sources only. It takes several where they do not fit into one rule.
fn for_sources(route: Route, field: &Field) -> Vec<Route> {
    let cidrs = field.texts();
    if cidrs.is_empty() || cidrs.iter().any(|cidr| cidr == "0.0.0.0/0") {
        return vec![route];
    }
    let taken = route.hosts.len().min(1) + 2 * route.paths.len();
    let chunks = cidrs.chunks((VALUES_PER_RULE - taken).min(VALUES_PER_CONDITION));
    let part = |(index, cidrs): (usize, &[String])| Route {
        name: if index == 0 { route.name.clone() } else { Some(format!("{}-sources-{}", route.name(), index + 1)) },
        r#match: Some(RouteMatch { source_cidrs: cidrs.into(), ..Default::default() }),
        ..route.clone()
    };
    chunks.enumerate().map(part).collect()
}

/// The name in the environment of the load balancer that `http.alb` names.
fn imported_balancer(workload: &Workload, http: &Field, needs: &mut Needs) -> Option<String> {
    let field = http.option("alb");
    let given = field.text()?;
    field.note(
        Kind::Problem,
        "a route is a Conflict for as long as Copilot's rule has its host and path on this load balancer; to run \
         beside it, remove the routes' loadBalancer, or give them another host",
    );
    let name = imported_name(&given);
    let arn = if given.starts_with("arn:") { given.as_str() } else { "ARN" };
    let listener = |protocol: &str| {
        let describe = format!("elbv2 describe-listeners --load-balancer-arn {arn}");
        let command = aws(&describe, &format!("Listeners[?Protocol=='{protocol}'].ListenerArn"));
        let meaning = format!("what {command} prints for {name}; remove it if that is nothing");
        workload.application.placeholder(&format!("{name} {protocol} listener arn"), meaning)
    };
    let existing = ExistingLoadBalancer { listener_arns: ["HTTP", "HTTPS"].map(listener).into(), priorities: None };
    needs.add_balancer(LoadBalancer { name: name.clone(), existing: Some(existing), ..Default::default() });
    Some(name)
}

/// From a name, or from an ARN that ends in `app/NAME/ID`.
fn imported_name(given: &str) -> String {
    let name = given.rsplit('/').nth(1).unwrap_or(given);
    label(&format!("imported-{name}")).unwrap_or_default()
}

/// `COPILOT_LB_DNS`, for a service on a public Application load balancer.
pub fn balancer_variable(workload: &Workload) -> Option<EnvVar> {
    const NAME: &str = "COPILOT_LB_DNS";
    if workload.r#type != Type::LoadBalanced {
        return None;
    }
    let http = rules(&workload.manifest, workload.r#type).into_iter().next()?;
    if let Some(given) = http.option("alb").text() {
        let words = format!("{} dns name", imported_name(&given));
        return Some(plain(NAME, workload.application.placeholder(&words, format!("the DNS name of {given}"))));
    }
    http.changed(format!("{NAME} still names Copilot's load balancer; the operator's own is in ECS_OPERATOR_LB_DNS"));
    Some(from_stack(NAME, workload.application.stack().output("PublicLoadBalancerDNSName")))
}
