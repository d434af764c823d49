//! `nlb`: routes on a Network load balancer. Each service has its own, as in Copilot, so that ports cannot clash.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::environment::Needs;
use super::field::Field;
use super::manifest::Manifest;
use super::workload::{Type, Workload};
use super::{hosts, label, routes};
use crate::api::{BalancerType, EcsServiceSpec, LoadBalancer, Protocol, Route};
use crate::import::notes::Kind;

/// How long AWS lets a check over TCP take.
const TIMEOUT_SECONDS: i32 = 10;

pub struct Listener<'a> {
    field: Field<'a>,
    port: i32,
    protocol: Protocol,
}

pub fn add_routes(workload: &Workload, spec: &mut EcsServiceSpec, needs: &mut Needs) {
    let nlb = workload.get("nlb");
    if !nlb.is_on() {
        return;
    }
    let hosts = hosts::on_network(workload, &nlb, needs);
    let balancer = label(&format!("{:.59}-nlb", workload.name)).unwrap_or_default();
    for listener in workload.listeners {
        let route = Route { load_balancer: Some(balancer.clone()), hosts: hosts.clone(), ..route(listener, spec) };
        routes::add(spec, route, &listener.field);
    }
    needs.add_balancer(LoadBalancer {
        name: balancer,
        r#type: Some(BalancerType::Network),
        ssl_policy: ssl_policy(workload.listeners),
        ..Default::default()
    });
}

pub fn has_tls(listeners: &[Listener]) -> bool {
    listeners.iter().any(|listener| listener.protocol == Protocol::Tls)
}

/// The main listener and the additional ones.
pub fn listeners(manifest: &Manifest) -> Vec<Listener<'_>> {
    if Type::of(manifest) != Some(Type::LoadBalanced) {
        return Vec::new();
    }
    let nlb = manifest.root().get("nlb");
    if !nlb.is_on() {
        return Vec::new();
    }
    let additional = nlb.get("additional_listeners").items();
    let fields = [nlb].into_iter().chain(additional);
    fields.filter_map(listener).collect()
}

fn listener(field: Field) -> Option<Listener> {
    let protocols =
        [("tcp", Some(Protocol::Tcp)), ("udp", Some(Protocol::Udp)), ("tls", Some(Protocol::Tls)), ("tcp_udp", None)];
    let given = field.get("port").required();
    let (port, protocol) = given.port_and_protocol(&protocols)?;
    if protocol.is_none() {
        given.note(Kind::NotCarried, "a port has one protocol here, so only TCP is served; give UDP another port");
    }
    Some(Listener { field, port, protocol: protocol.unwrap_or(Protocol::Tcp) })
}

fn route(Listener { field, port, protocol }: &Listener, spec: &mut EcsServiceSpec) -> Route {
    let container = routes::target_container(&field.get("target_container"), spec).unwrap_or(0);
    let given = field.get("target_port").port();
    let of_sidecar = if container == 0 { None } else { routes::own_port(spec, container) };
    let target = given.or(of_sidecar).unwrap_or(*port);
    routes::expose(spec, container, given.unwrap_or(*port), protocol.transport());

    let mut route = routes::to_port(target, field);
    let check = route.health_check.get_or_insert_default();
    if check.interval_seconds > Some(TIMEOUT_SECONDS) {
        check.timeout_seconds.get_or_insert(TIMEOUT_SECONDS);
    }
    if *protocol == Protocol::Udp {
        check.port.get_or_insert(IntOrString::Int(target));
    }
    let name = format!("{}-{port}", <&str>::from(*protocol).to_lowercase());
    Route { name: Some(name), protocol: Some(*protocol), listener_port: Some(*port), ..route }
}

/// A load balancer has one policy for all its listeners.
fn ssl_policy(listeners: &[Listener]) -> Option<String> {
    let mut first = None;
    for field in listeners.iter().map(|listener| listener.field.get("ssl_policy")) {
        let Some(policy) = field.text() else { continue };
        let first = first.get_or_insert_with(|| policy.clone());
        if *first != policy {
            field.not_carried(format!("all listeners of a load balancer have one policy, here {first}"));
        }
    }
    first
}
