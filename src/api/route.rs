//! How requests reach an `EcsService`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

pub const DEFAULT_ROUTE: &str = "http";
pub const DEFAULT_LOAD_BALANCER: &str = "public";
/// How the name of a route's preview ends. No name that a user gives has a dot.
const PREVIEW_SUFFIX: &str = ".preview";

/// The route that the route with this name is the preview of, if it is one.
pub fn previewed_by(route: &str) -> Option<&str> {
    route.strip_suffix(PREVIEW_SUFFIX)
}

/// A route. An exact host wins over a wildcard, which wins over no host; then the longest path wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// The route's name, needed when there are several. Default: http.
    #[schemars(regex(pattern = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"))]
    pub name: Option<String>,
    /// A container port's name or number. Optional if there is only one.
    pub port: Option<IntOrString>,
    /// One of the environment's load balancers. Default: public.
    pub load_balancer: Option<String>,
    /// Host names, exact or starting with `*.`. Without any, every host matches.
    #[schemars(length(max = 30))]
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Path prefixes, by whole segments: /api matches /api and /api/x but not /apix. Default: /.
    #[schemars(length(max = 30))]
    #[serde(default)]
    pub paths: Vec<String>,
    /// ACM certificates, beside the load balancer's own.
    #[schemars(length(max = 25))]
    #[serde(default)]
    pub certificate_arns: Vec<String>,
    /// Redirect sends this route's HTTP requests to HTTPS, Only serves just HTTPS, Disabled just
    /// HTTP. Default: Redirect if the route or its load balancer has a certificate.
    pub tls: Option<Tls>,
    /// The load balancer's port. Default: 443 with TLS, else 80.
    #[schemars(range(min = 1, max = 65535))]
    pub listener_port: Option<i32>,
    /// False makes no DNS record for the hosts, for a staged cut-over. Default: true.
    pub dns: Option<bool>,
    /// The protocol towards the task. Default: HTTP.
    pub protocol: Option<Protocol>,
    /// The HTTP version towards the task. HTTP2 and GRPC need TLS. Default: HTTP1.
    pub protocol_version: Option<ProtocolVersion>,
    /// How the load balancer checks a task.
    pub health_check: Option<HealthCheck>,
    /// How long a stopping task may finish its requests. Default: 30.
    #[schemars(range(min = 0, max = 3600))]
    pub deregistration_delay_seconds: Option<i32>,
    /// Further hosts, which reach the new tasks before any traffic shifts to them, and otherwise the
    /// tasks that serve. Not with the Rolling strategy.
    pub preview: Option<Preview>,
    /// Someone else's target group. Only the tasks are attached to it, so only `name` and `port`
    /// may be set beside it.
    pub target_group_arn: Option<String>,
}

impl Route {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(DEFAULT_ROUTE)
    }

    /// The environment's load balancer that serves this route, unless it has its own target group.
    pub fn load_balancer(&self) -> Option<&str> {
        let name = self.load_balancer.as_deref().unwrap_or(DEFAULT_LOAD_BALANCER);
        self.target_group_arn.is_none().then_some(name)
    }

    pub(super) fn as_preview(&self) -> Option<Self> {
        let (name, hosts) = (format!("{}{PREVIEW_SUFFIX}", self.name()), self.preview.as_ref()?.hosts.clone());
        Some(Self { name: Some(name), hosts, preview: None, ..self.clone() })
    }

    /// The field that has its hosts, for the route with this index.
    pub fn hosts_field(&self, index: usize) -> String {
        let field = if previewed_by(self.name()).is_some() { "preview.hosts" } else { "hosts" };
        format!("spec.routes[{index}].{field}")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// Host names. They have the route's path, certificates and DNS setting.
    #[schemars(length(min = 1, max = 3))]
    pub hosts: Vec<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
pub enum Tls {
    Redirect,
    Only,
    #[default]
    Disabled,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Http,
    Https,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ProtocolVersion {
    #[default]
    Http1,
    Http2,
    Grpc,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// The path to request. Default: /, or /AWS.ALB/healthcheck for GRPC.
    #[schemars(length(min = 1, max = 1024))]
    #[schemars(regex(pattern = r"^/"))]
    pub path: Option<String>,
    /// Seconds between checks. Default: 10.
    #[schemars(range(min = 5, max = 300))]
    pub interval_seconds: Option<i32>,
    /// Seconds that a check may take, less than the interval. Default: 5, or less to fit.
    #[schemars(range(min = 2, max = 120))]
    pub timeout_seconds: Option<i32>,
    /// Successes in a row that make a task healthy. Default: 2.
    #[schemars(range(min = 2, max = 10))]
    pub healthy_threshold: Option<i32>,
    /// Failures in a row that make a task unhealthy. Default: 3.
    #[schemars(range(min = 2, max = 10))]
    pub unhealthy_threshold: Option<i32>,
    /// Status codes that count as healthy, such as 200,204. Default: 200-399, or 12 for GRPC.
    #[schemars(regex(pattern = r"^[0-9]{1,3}([-,][0-9]{1,3})*$"))]
    pub success_codes: Option<String>,
    /// Default: the route's protocol.
    pub protocol: Option<Protocol>,
    /// A container port's name, or a number. In the bridge network mode, a port other than the route's
    /// own needs a `hostPort`. Default: the route's port.
    pub port: Option<IntOrString>,
}
