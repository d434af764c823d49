//! How services find each other: by Copilot's Cloud Map names, and by Service Connect.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::network::ENVIRONMENT_GROUP;
use super::workload::Workload;
use super::{Converted, Spec};
use crate::api::{AllowFrom, ConnectService, Discovery, EcsServiceSpec, ServiceConnect, ServiceReference};

/// Copilot's name for the port that others call.
const PORT_NAME: &str = "target";

/// `port` is the one that others call, if there is one.
pub fn apply(workload: &Workload, port: Option<i32>, spec: &mut EcsServiceSpec) {
    if port.is_some() {
        let registry = workload.stack.output("DiscoveryServiceARN");
        spec.discovery =
            Some(Discovery { registry_arn_from: Some(registry.into()), srv_port: port, ..Default::default() });
        workload.get("name").changed(format!(
            "the tasks register as {}.{}.local beside Copilot's, and get a share of those calls as soon as they run",
            workload.name,
            workload.application.subdomain()
        ));
    }

    let field = workload.get("network").get("connect");
    if !field.is_on() {
        return;
    }
    field.changed(
        "a name can be in a namespace only once, so the imported services get a namespace of their own; their short \
         names reach only each other, so import those that call each other together",
    );
    let alias = field.option("alias");
    let mut ports = spec.containers.iter_mut().flat_map(|container| &mut container.ports);
    let mut services = Vec::new();
    // Service Connect has no UDP.
    if let Some(served) = ports.find(|declared| declared.container_port == port && declared.protocol.is_none()) {
        served.name = Some(PORT_NAME.into());
        let port = Some(IntOrString::String(PORT_NAME.into()));
        services.push(ConnectService { port, dns_name: alias.text(), ..Default::default() });
    }
    spec.service_connect = Some(Box::new(ServiceConnect { services, ..Default::default() }));
}

/// Names each server's clients in its `allowFrom`. The environment's group admits them already, but this is how the
/// operator knows to deploy a client after its servers.
pub fn admit_clients(all: &mut [Converted]) {
    let mut members = (all.iter_mut())
        .filter_map(|converted| match &mut converted.spec {
            Spec::Service(spec) if is_member(spec) => Some((&converted.name, spec)),
            _ => None,
        })
        .collect_vec();
    let names = members.iter().map(|(name, _)| *name).collect_vec();
    for (server, spec) in members.iter_mut().filter(|(_, spec)| spec.has_endpoints()) {
        let clients = names.iter().filter(|client| *client != server).map(|client| AllowFrom {
            service: Some(ServiceReference { name: client.to_string(), namespace: None }),
            ..Default::default()
        });
        spec.network.get_or_insert_default().allow_from.extend(clients);
    }
}

fn is_member(spec: &EcsServiceSpec) -> bool {
    let groups = spec.network.iter().flat_map(|network| &network.security_groups);
    let mut exports = groups.filter_map(|group| group.stack_output.as_ref()?.export.as_ref());
    spec.service_connect.is_some()
        && spec.has_own_security_group()
        && exports.any(|export| export.ends_with(ENVIRONMENT_GROUP))
}
