//! ECS Service Connect, by which services call each other by short names.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LogConfiguration;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceConnect {
    /// The ports that others can call by name. Without any, the service is only a client.
    #[schemars(length(max = 20))]
    #[serde(default)]
    pub services: Vec<ConnectService>,
    /// An existing Cloud Map namespace, by ARN or name. Default: the environment's.
    #[schemars(length(min = 1, max = 1024))]
    pub namespace: Option<String>,
    /// Where the proxy logs to. Default: the service's log group, or nowhere for an adopted service.
    pub log_configuration: Option<LogConfiguration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectService {
    /// A container port that has a name, by that name or by its number. Optional if there is only one.
    pub port: Option<IntOrString>,
    /// The name that clients call. Default: the object's name, or with `discoveryName` the one that ECS makes of that.
    #[schemars(regex(pattern = r"^[a-z0-9_][a-z0-9_.-]{0,126}$"))]
    pub dns_name: Option<String>,
    /// The port that clients call. Default: the container port.
    #[schemars(range(min = 1, max = 65535))]
    pub client_port: Option<i32>,
    /// How long the proxy waits for a response. 0 is for ever. The port needs an `appProtocol`. Default: 15.
    #[schemars(range(min = 0))]
    pub per_request_timeout_seconds: Option<i32>,
    /// How long a connection may be idle. 0 is for ever. Default: 300 with an `appProtocol`, else 3600.
    #[schemars(range(min = 0))]
    pub idle_timeout_seconds: Option<i32>,
    /// The name in Cloud Map. Default: one that no other service can have.
    #[schemars(regex(pattern = r"^[a-z0-9_][a-z0-9_-]{0,63}$"))]
    pub discovery_name: Option<String>,
    /// The port on which the proxy takes its clients' traffic. Default: the container port, or a port of its own
    /// where a route has that, so that requests from the load balancer do not pass through the proxy.
    #[schemars(range(min = 1, max = 65535))]
    pub ingress_port_override: Option<i32>,
}
