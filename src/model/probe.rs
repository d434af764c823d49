//! The port on which a load balancer checks a route's targets.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::backend::{self, Endpoint};
use crate::api::{EcsServiceSpec, NetworkMode, Protocol, Route, Transport};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbedPort {
    /// Whichever port each target is registered with.
    Traffic,
    /// A port at the target's address.
    Fixed(i32),
    /// A container port that each task has on another host port, which no health check can follow.
    Dynamic(i32),
}

/// In the bridge network mode a target is an instance, so it is checked on a host port.
pub fn probed_port(spec: &EcsServiceSpec, route: &Route) -> Result<ProbedPort, String> {
    let is_udp = route.protocol == Some(Protocol::Udp);
    let given = &match route.health_check.as_ref().and_then(|check| check.port.clone()) {
        Some(given) => given,
        None if is_udp => {
            let only = backend::endpoint(spec, None).map_err(|why| format!("UDP is checked over TCP, but {why}"))?;
            IntOrString::Int(only.port)
        }
        None => return Ok(ProbedPort::Traffic),
    };
    let is_mapped = spec.network_mode() == NetworkMode::Bridge;
    let own = if is_udp { None } else { backend::endpoint(spec, route.port.as_ref()).ok() };
    if let IntOrString::Int(number @ 1..=65535) = *given {
        let is_host_port = tcp_ports(spec).any(|(_, host_port)| host_port == Some(number));
        let is_container_port = tcp_ports(spec).any(|(endpoint, _)| endpoint.port == number);
        if !is_mapped || is_host_port || !is_container_port {
            return Ok(ProbedPort::Fixed(number));
        }
        // Several containers may have this number, and then the route's own is meant.
        if own.as_ref().is_some_and(|own| own.port == number) {
            return Ok(ProbedPort::Traffic);
        }
        let numbered = tcp_ports(spec).filter(|(endpoint, _)| endpoint.port == number);
        let host_port = numbered.filter_map(|(_, host_port)| host_port).min();
        return Ok(host_port.map_or(ProbedPort::Dynamic(number), ProbedPort::Fixed));
    }
    let named = backend::endpoint(spec, Some(given))?;
    if !is_mapped {
        return Ok(ProbedPort::Fixed(named.port));
    }
    if own.as_ref() == Some(&named) {
        return Ok(ProbedPort::Traffic);
    }
    let host_port = tcp_ports(spec).find(|(endpoint, _)| *endpoint == named).and_then(|(_, host_port)| host_port);
    Ok(host_port.map_or(ProbedPort::Dynamic(named.port), ProbedPort::Fixed))
}

/// Each with its host port, if that is fixed.
fn tcp_ports(spec: &EcsServiceSpec) -> impl Iterator<Item = (Endpoint, Option<i32>)> {
    spec.containers.iter().flat_map(|container| {
        let tcp = container.ports.iter().filter(|port| port.protocol != Some(Transport::Udp));
        tcp.filter_map(|port| {
            let endpoint = Endpoint { container: container.name.clone(), port: port.container_port? };
            Some((endpoint, port.host_port.filter(|host_port| *host_port != 0)))
        })
    })
}
