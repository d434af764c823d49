//! Where a route's traffic goes: a container's port, and the settings of its target group.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::names::Names;
use super::probe::{ProbedPort, probed_port};
use super::problem::choices;
use super::wanted::TargetHealthCheck;
use crate::api::{EcsServiceSpec, NetworkMode, Protocol, ProtocolVersion, Route, StringMap, Transport, units};

pub const STICKINESS: &str = "stickiness.enabled";

/// A field of a route, and what is wrong with it.
pub(super) type FieldError = (&'static str, String);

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
    /// The further attributes that the route sets.
    pub attributes: StringMap,
}

/// The TCP port that `reference` names, or the only one.
pub fn endpoint(spec: &EcsServiceSpec, reference: Option<&IntOrString>) -> Result<Endpoint, String> {
    endpoint_with(Transport::Tcp, spec, reference)
}

/// The port that a route's traffic goes to.
pub fn endpoint_of(spec: &EcsServiceSpec, route: &Route) -> Result<Endpoint, String> {
    endpoint_with(route.protocol.unwrap_or_default().transport(), spec, route.port.as_ref())
}

fn endpoint_with(
    transport: Transport,
    spec: &EcsServiceSpec,
    reference: Option<&IntOrString>,
) -> Result<Endpoint, String> {
    let all = || {
        spec.containers.iter().flat_map(|container| {
            let ports = container.ports.iter().filter(|port| port.protocol.unwrap_or_default() == transport);
            ports.filter_map(move |port| Some((container, port.name.as_deref(), port.container_port?)))
        })
    };
    let wanted = reference.map(units::text);
    let matching =
        all().filter(|(_, name, port)| wanted.as_deref().is_none_or(|it| *name == Some(it) || port.to_string() == it));
    let known =
        || choices(all().map(|(_, name, port)| name.map_or(port.to_string(), |name| format!("{name} ({port})"))));
    let kind = <&str>::from(transport).to_uppercase();
    match (matching.at_most_one(), &wanted) {
        (Ok(Some((container, _, port))), _) => Ok(Endpoint { container: container.name.clone(), port }),
        (Ok(None), Some(wanted)) => Err(format!("no container has a {kind} port {wanted:?}; {}", known())),
        (Ok(None), None) => Err(format!("no container has a {kind} port; add one under ports")),
        (Err(_), _) => Err(format!("several ports fit, so name one; {}", known())),
    }
}

impl Backend {
    pub(super) fn of(spec: &EcsServiceSpec, route: &Route) -> Result<Self, FieldError> {
        let usual_delay = if route.network_protocol().is_some() { 120 } else { 30 };
        Ok(Self {
            balancer: route.load_balancer().unwrap_or_default().to_owned(),
            endpoint: endpoint_of(spec, route).map_err(|message| ("port", message))?,
            protocol: match route.protocol.unwrap_or_default() {
                Protocol::Tls => Protocol::Tcp,
                protocol => protocol,
            },
            version: route.protocol_version.unwrap_or_default(),
            health_check: health_check(spec, route)?,
            deregistration_delay: route.deregistration_delay_seconds.unwrap_or(usual_delay),
            attributes: attributes(route),
        })
    }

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

fn attributes(route: &Route) -> StringMap {
    let is_network = route.network_protocol().is_some();
    let mut attributes = StringMap::new();
    let mut set = |key: &str, value: &str| {
        attributes.insert(key.to_owned(), value.to_owned());
    };
    if let Some(stickiness) = &route.stickiness {
        set(STICKINESS, "true");
        if is_network {
            set("stickiness.type", "source_ip");
        } else {
            set("stickiness.type", "lb_cookie");
            set("stickiness.lb_cookie.duration_seconds", &stickiness.duration_seconds.unwrap_or(86_400).to_string());
        }
    }
    if let Some(algorithm) = &route.algorithm {
        set("load_balancing.algorithm.type", algorithm);
    }
    if let Some(seconds) = route.slow_start_seconds {
        set("slow_start.duration_seconds", &seconds.to_string());
    }
    if is_network {
        // Otherwise a busy connection outlives its task's draining, and its client waits on a dead address.
        set("deregistration_delay.connection_termination.enabled", "true");
    }
    attributes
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
    let protocol = given.protocol.unwrap_or(match route.network_protocol() {
        Some(_) if given.path.is_some() || given.success_codes.is_some() => Protocol::Http,
        Some(_) => Protocol::Tcp,
        None => route.protocol.unwrap_or_default(),
    });
    let (usual_path, usual_codes) = match protocol {
        Protocol::Tcp => ("", ""),
        _ if grpc => ("/AWS.ALB/healthcheck", "12"),
        _ => ("/", "200-399"),
    };
    Ok(TargetHealthCheck {
        path: given.path.unwrap_or(usual_path.into()),
        interval,
        timeout,
        healthy_threshold: given.healthy_threshold.unwrap_or(2),
        unhealthy_threshold: given.unhealthy_threshold.unwrap_or(3),
        success_codes: given.success_codes.unwrap_or(usual_codes.into()),
        protocol: <&str>::from(protocol).into(),
        port,
    })
}
