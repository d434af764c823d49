//! Who may reach the tasks.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::backend::Backend;
use super::connect;
use super::revision::Revision;
use super::stack::{Id, Stack};
use super::wanted::{Ingress, Source};
use crate::api::{EcsServiceSpec, Kind, Port, Transport};

/// A range in the form that EC2 reads back.
pub fn cidr(text: &str) -> Result<String, String> {
    let range: IpNet = text.parse().map_err(|_| format!("{text:?} is not a range like 10.0.0.0/16"))?;
    Ok(range.trunc().to_string())
}

pub fn port_range(port: &Port) -> Option<(i32, i32)> {
    if let Some(port) = port.container_port {
        return Some((port, port));
    }
    let (from, to) = port.container_port_range.as_ref()?.split_once('-')?;
    let (from, to) = (from.parse().ok()?, to.parse().ok()?);
    (1 <= from && from < to && to <= 65535).then_some((from, to))
}

pub fn tcp(port: i32, source: Source) -> Ingress {
    on_port(Transport::Tcp, port, source)
}

pub fn on_port(transport: Transport, port: i32, source: Source) -> Ingress {
    Ingress { protocol: transport.into(), ports: (port, port), source }
}

/// Admits requests and health checks from a load balancer's groups.
pub fn from_balancer(backend: &Backend, groups: &[Id]) -> Vec<Ingress> {
    let checked = backend.health_check.port.map(|port| (Transport::Tcp, port));
    let ports = std::iter::once((backend.protocol.transport(), backend.endpoint.port)).chain(checked);
    let from =
        |(transport, port)| groups.iter().map(move |group| on_port(transport, port, Source::Group(group.clone())));
    ports.flat_map(from).collect()
}

/// The rules for `network.allowFrom`. The groups that they name are added to `stack`.
pub fn allowed(revision: &Revision, stack: &mut Stack) -> BTreeSet<Ingress> {
    let servers = connect::servers(&revision.spec, &revision.owner);
    let mut rules = BTreeSet::new();
    for from in revision.spec.network.iter().flat_map(|network| &network.allow_from) {
        let source = if let (Some(peer), Some(own)) = (&from.service, &revision.owner.workload) {
            Source::Peer(own.referring_to(peer))
        } else if let Some(id) = &from.security_group_id {
            Source::Group(stack.external(Kind::SecurityGroup, id).id())
        } else if let Some(Ok(range)) = from.cidr.as_deref().map(cidr) {
            Source::Cidr(range)
        } else {
            continue;
        };
        let mut ports = opened(&revision.spec, &from.ports);
        // Clients of Service Connect reach an open port through its proxy's.
        for (server, port) in &servers {
            if let Some(proxy) = server.ingress_port
                && ports.contains(&(Transport::Tcp, (*port, *port)))
            {
                ports.push((Transport::Tcp, (proxy, proxy)));
            }
        }
        rules.extend(ports.into_iter().map(|(protocol, ports)| Ingress {
            protocol: protocol.into(),
            ports,
            source: source.clone(),
        }));
    }
    rules
}

/// Every container port, or those `listed`, with the protocol that the containers give them.
fn opened(spec: &EcsServiceSpec, listed: &[i32]) -> Vec<(Transport, (i32, i32))> {
    let ports = spec.containers.iter().flat_map(|container| &container.ports);
    let declared: Vec<_> =
        ports.filter_map(|port| Some((port.protocol.unwrap_or_default(), port_range(port)?))).collect();
    if listed.is_empty() {
        return declared;
    }
    let protocols = |port: i32| {
        let found: Vec<_> =
            declared.iter().filter(|(_, (from, to))| (*from..=*to).contains(&port)).map(|it| it.0).collect();
        if found.is_empty() { vec![Transport::Tcp] } else { found }
    };
    listed.iter().flat_map(|&port| protocols(port).into_iter().map(move |protocol| (protocol, (port, port)))).collect()
}
