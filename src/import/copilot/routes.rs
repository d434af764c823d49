//! What the routes of `http` and `nlb` have in common.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::containers;
use super::field::Field;
use super::workload::{Type, Workload};
use crate::api::{EcsServiceSpec, HealthCheck, Protocol, Route, Stickiness, Transport};

/// The container that a rule or a listener names, by its index.
pub fn target_container(field: &Field, spec: &EcsServiceSpec) -> Option<usize> {
    let names = spec.containers.iter().map(|container| &container.name);
    let form = format!("one of the containers, which are {}", names.clone().join(", "));
    field.parse(&form, |given| names.clone().position(|name| name == given))
}

/// The port that a container declares itself.
pub fn own_port(spec: &EcsServiceSpec, container: usize) -> Option<i32> {
    spec.containers.get(container)?.ports.first()?.container_port
}

/// Declares a port on a container, unless one has it already.
pub fn expose(spec: &mut EcsServiceSpec, container: usize, number: i32, transport: Transport) {
    let is_routed = spec.routes.iter().any(|route| route.port == Some(IntOrString::Int(number)));
    let port = containers::port(number, transport);
    let mut ports = spec.containers.iter_mut().flat_map(|container| &mut container.ports);
    match ports.find(|declared| declared.container_port == Some(number)) {
        // `image.port` has no protocol of its own, and takes that of its listener.
        Some(declared) if transport == Transport::Udp && !is_routed => *declared = port,
        Some(_) => {}
        None => spec.containers[container].ports.push(port),
    }
}

/// A route to `port`, with its target group's settings. Copilot leaves most to AWS, whose defaults are not ours.
pub fn to_port(port: i32, field: &Field) -> Route {
    let check = field.option("healthcheck");
    let health_check = HealthCheck {
        port: check.option("port").port().map(IntOrString::Int),
        interval_seconds: check.option("interval").seconds().or(Some(30)),
        timeout_seconds: check.option("timeout").seconds(),
        healthy_threshold: check.option("healthy_threshold").number().or(Some(5)),
        unhealthy_threshold: check.option("unhealthy_threshold").number().or(Some(2)),
        ..Default::default()
    };
    // Only that of the first rule or listener counts, and `finish` reads that.
    check.option("grace_period");
    Route {
        port: Some(IntOrString::Int(port)),
        health_check: Some(health_check),
        deregistration_delay_seconds: field.option("deregistration_delay").seconds().or(Some(60)),
        stickiness: (field.option("stickiness").flag() == Some(true)).then(Stickiness::default),
        ..Default::default()
    }
}

/// `http`, `http-2` and so on.
pub fn numbered(name: &str, index: usize) -> String {
    if index == 0 { name.into() } else { format!("{name}-{}", index + 1) }
}

/// Adds a route. Those to one port share a target group, where Copilot has one for each, so the first decides.
pub fn add(spec: &mut EcsServiceSpec, mut route: Route, field: &Field) {
    let group = |route: &Route| {
        let protocol = route.protocol.map(|protocol| if protocol == Protocol::Tls { Protocol::Tcp } else { protocol });
        (route.load_balancer.clone(), route.port.clone(), protocol, route.protocol_version)
    };
    if let Some(first) = spec.routes.iter().find(|first| group(first) == group(&route)) {
        let shared = Route {
            health_check: first.health_check.clone(),
            deregistration_delay_seconds: first.deregistration_delay_seconds,
            stickiness: first.stickiness.clone(),
            ..route.clone()
        };
        if shared != route {
            field.changed(format!(
                "it shares a target group with the route {}, and so its health check, stickiness and \
                 deregistration delay",
                first.name()
            ));
        }
        route = shared;
    }
    route.dns = (!route.hosts.is_empty()).then_some(false);
    spec.routes.push(route);
}

/// Sets what holds for all of a service's routes.
pub fn finish(workload: &Workload, spec: &mut EcsServiceSpec) {
    if spec.routes.is_empty() {
        return;
    }
    // This is Copilot's order, which `taskdef_overrides` relies on.
    for container in &mut spec.containers {
        container.ports.sort_by_key(|port| port.container_port);
    }
    let grace_period = |key| workload.get(key).option("healthcheck").option("grace_period").seconds();
    let mut seconds = grace_period("http");
    if workload.r#type == Type::LoadBalanced {
        seconds = seconds.or_else(|| grace_period("nlb"));
    }
    spec.health_check_grace_period_seconds = seconds.or(Some(60));

    let hosts = spec.routes.iter().flat_map(|route| &route.hosts).unique().join(", ");
    if !hosts.is_empty() {
        let key = if spec.routes.iter().all(|route| route.network_protocol().is_some()) { "nlb" } else { "http" };
        workload.get(key).changed(format!(
            "DNS goes on leading to Copilot's load balancer; to cut over, list {hosts} in the environment's \
             dns.adoptRecords, and remove `dns: false`"
        ));
    }
}
