//! What Service Connect needs of a service.

use itertools::Itertools;

use super::forbid;
use crate::api::{EcsServiceSpec, LaunchType, NetworkMode};
use crate::model::Problems;
use crate::model::connect::{is_declared, port_of, servers};
use crate::model::names::Owner;

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    let Some(connect) = &spec.service_connect else {
        return;
    };
    let mut refuse = |wrong: bool, why| forbid(problems, "spec", [("serviceConnect", wrong)], why);
    refuse(spec.on_windows(), "ECS does not have it for Windows");
    refuse(spec.launch_type == Some(LaunchType::External), "ECS does not have it for the EXTERNAL launch type");
    refuse(
        matches!(spec.network_mode(), NetworkMode::Host | NetworkMode::None),
        "it needs the awsvpc or bridge network mode",
    );
    refuse(spec.proxy_configuration.is_some(), "it brings its own proxy, so remove proxyConfiguration");

    for (index, given) in connect.services.iter().enumerate() {
        let field = format!("spec.serviceConnect.services[{index}]");
        let port = problems.take(format!("{field}.port"), port_of(spec, given));
        let is_tcp = port.is_some_and(|(port, _)| port.app_protocol.is_none());
        let has_no_requests = is_tcp && given.per_request_timeout_seconds.is_some();
        let why = "the proxy sees requests only on a port that has an appProtocol, such as http";
        forbid(problems, &field, [("perRequestTimeoutSeconds", has_no_requests)], why);
        let is_taken = given.ingress_port_override.is_some_and(|port| is_declared(spec, port));
        forbid(problems, &field, [("ingressPortOverride", is_taken)], "a container has that port; choose another");
    }
    let servers = servers(spec, &Owner::environment("", ""));
    for [(a, _), (b, _)] in servers.iter().array_combinations() {
        let is_same_port = a.port_name == b.port_name || (a.ingress_port.is_some() && a.ingress_port == b.ingress_port);
        if is_same_port || a.collides_with(b) {
            let why = format!("the entries for {} and {} need ports and names of their own", a.port_name, b.port_name);
            problems.add("spec.serviceConnect.services", why);
        }
    }
}
