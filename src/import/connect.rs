//! A service's Service Connect configuration.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::notes::Notes;
use super::wire;
use crate::api::{ConnectService, ServiceConnect};

pub fn convert(given: &wire::Connect, notes: &mut Notes) -> Option<ServiceConnect> {
    if !given.enabled {
        return None;
    }
    if given.namespace.is_none() {
        let how = "not given, so the environment's is used in place of the cluster's default";
        notes.changed("serviceConnectConfiguration.namespace", how);
    }
    let mut services = Vec::new();
    for (index, service) in given.services.iter().enumerate() {
        let field = format!("serviceConnectConfiguration.services[{index}].clientAliases");
        match service.client_aliases.len() {
            0 => notes.changed(field, "not given; clients get the container's port"),
            1 => {}
            _ => notes.not_carried(field, "only the first is kept, since ECS takes only one"),
        }
        let alias = service.client_aliases.first();
        services.push(ConnectService {
            port: Some(IntOrString::String(service.port_name.clone())),
            dns_name: alias.and_then(|alias| alias.dns_name.clone()),
            client_port: alias.map(|alias| alias.port),
            per_request_timeout_seconds: service.timeout.per_request_timeout_seconds,
            idle_timeout_seconds: service.timeout.idle_timeout_seconds,
            discovery_name: Some(service.discovery_name.clone().unwrap_or(service.port_name.clone())),
            ingress_port_override: service.ingress_port_override,
        });
    }
    Some(ServiceConnect {
        services,
        namespace: given.namespace.clone(),
        log_configuration: given.log_configuration.clone(),
    })
}
