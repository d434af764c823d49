//! Service Connect: a service's namespace, its endpoints and its proxy.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::backend::{self, Endpoint};
use super::names::{Owner, digest};
use super::{Problems, firewall};
use crate::api::{ConnectService, EcsServiceSpec, LogConfiguration, NetworkMode, Port};

/// What AWS advises to add to a task for the proxy.
pub const PROXY_CPU: u32 = 256;
pub const PROXY_MEMORY: u32 = 64;
/// The start of the names of the proxy's log streams.
pub const LOG_PREFIX: &str = "service-connect";

/// Service Connect as ECS has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connect {
    pub namespace: String,
    /// In order.
    #[serde(default)]
    pub services: Vec<Server>,
    pub logs: Option<LogConfiguration>,
}

/// A port that others can call.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    pub discovery_name: String,
    pub port_name: String,
    /// Without one, ECS makes it of the discovery name and the namespace.
    pub dns_name: Option<String>,
    pub client_port: i32,
    pub ingress_port: Option<i32>,
    pub idle_timeout: Option<i32>,
    pub per_request_timeout: Option<i32>,
}

impl Server {
    /// What clients call, such as `orders:80`.
    pub fn alias(&self) -> String {
        format!("{}:{}", self.dns_name.as_ref().unwrap_or(&self.discovery_name), self.client_port)
    }

    /// Whether the two cannot be in one namespace.
    pub fn collides_with(&self, other: &Self) -> bool {
        self.discovery_name == other.discovery_name || self.alias() == other.alias()
    }
}

/// The container port of an entry.
pub fn port_of<'a>(spec: &'a EcsServiceSpec, given: &ConnectService) -> Result<(&'a Port, Endpoint), String> {
    let endpoint = backend::endpoint(spec, given.port.as_ref())?;
    let ports = spec.containers.iter().filter(|it| it.name == endpoint.container).flat_map(|it| &it.ports);
    let mut tcp = ports.filter(|port| port.protocol.unwrap_or_default() == Default::default());
    let port = tcp.find(|port| port.container_port == Some(endpoint.port) && port.name.is_some());
    let unnamed =
        || format!("Service Connect knows a port by its name, so give the container port {} one", endpoint.port);
    Ok((port.ok_or_else(unnamed)?, endpoint))
}

/// The servers of a valid spec, each with its container port.
pub fn servers(spec: &EcsServiceSpec, owner: &Owner) -> Vec<(Server, i32)> {
    let own_name = owner.workload.as_ref().map_or("", |workload| &workload.name);
    let mut servers = Vec::<(Server, i32)>::new();
    for given in spec.service_connect.iter().flat_map(|connect| &connect.services) {
        let Ok((port, endpoint)) = port_of(spec, given) else {
            continue;
        };
        let client_port = given.client_port.unwrap_or(endpoint.port);
        let dns_name = given.dns_name.clone().or_else(|| given.discovery_name.is_none().then(|| own_name.into()));
        // A new alias gets a new name in Cloud Map, which is how its clients come to learn of it.
        let unique = || {
            let readable: String = dns_name.as_deref().unwrap_or_default().replace('.', "-").chars().take(48).collect();
            format!("{readable}-{}", digest(&(owner, &dns_name, client_port), 10))
        };
        let taken = servers.iter().filter_map(|(server, _)| server.ingress_port).collect_vec();
        let server = Server {
            discovery_name: given.discovery_name.clone().unwrap_or_else(unique),
            port_name: port.name.clone().unwrap_or_default(),
            dns_name,
            client_port,
            ingress_port: given.ingress_port_override.or_else(|| port_beside_route(spec, &endpoint, &taken)),
            idle_timeout: given.idle_timeout_seconds,
            per_request_timeout: given.per_request_timeout_seconds,
        };
        servers.push((server, endpoint.port));
    }
    servers.into_iter().sorted().collect()
}

/// On the container's own port, the proxy would take the load balancer's requests too, and cut them off at its
/// time-out. An adopted service is left as it is, since a new port would restart its tasks.
fn port_beside_route(spec: &EcsServiceSpec, endpoint: &Endpoint, taken: &[i32]) -> Option<i32> {
    let mut routes = spec.routes.iter().filter(|route| route.forwards());
    let is_routed = routes.any(|route| backend::endpoint_of(spec, route).as_ref() == Ok(endpoint));
    if !is_routed || spec.adopt.is_some() || spec.network_mode() != NetworkMode::Awsvpc {
        return None;
    }
    let given = spec.service_connect.iter().flat_map(|it| &it.services).filter_map(|it| it.ingress_port_override);
    let is_free = |port: &i32| !is_declared(spec, *port) && !taken.contains(port) && !given.clone().contains(port);
    (20_000 + endpoint.port % 10_000..=65_535).find(is_free)
}

pub fn is_declared(spec: &EcsServiceSpec, port: i32) -> bool {
    let mut ranges = spec.containers.iter().flat_map(|container| &container.ports).filter_map(firewall::port_range);
    ranges.any(|(from, to)| (from..=to).contains(&port))
}

/// Refuses what ECS cannot change in a service, or only by cutting its clients off.
pub fn check_edit(old: (&EcsServiceSpec, &str), new: (&EcsServiceSpec, &str)) -> Result<(), Problems> {
    let ((old, old_namespace), (new, new_namespace)) = (old, new);
    if old_namespace != new_namespace {
        let why = format!(
            "its namespace would change from {old_namespace} to {new_namespace}, where it and the services in the old one \
             cannot reach each other; change that back, or remove serviceConnect and then add it again"
        );
        return Err(Problems::one("spec.serviceConnect", why));
    }
    let served = |spec: &EcsServiceSpec| {
        let entries = spec.service_connect.iter().flat_map(|connect| &connect.services);
        entries.filter_map(|given| Some(port_of(spec, given).ok()?.0.clone())).collect_vec()
    };
    for (before, after) in served(old).into_iter().cartesian_product(served(new)) {
        if before.name == after.name && before.app_protocol != after.app_protocol {
            let name = after.name.unwrap_or_default();
            let why =
                format!("ECS cannot change the appProtocol of {name}; change it back, or give the port another name");
            return Err(Problems::one("spec.serviceConnect.services", why));
        }
    }
    Ok(())
}
