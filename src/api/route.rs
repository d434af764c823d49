//! How requests reach an `EcsService`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::crd::rule;
use super::{Auth, Transport};

pub const DEFAULT_ROUTE: &str = "http";
pub const DEFAULT_LOAD_BALANCER: &str = "public";
/// How the name of a route's preview ends. No name that a user gives has a dot.
const PREVIEW_SUFFIX: &str = ".preview";

/// The route that the route with this name is the preview of, if it is one.
pub fn previewed_by(route: &str) -> Option<&str> {
    route.strip_suffix(PREVIEW_SUFFIX)
}

/// An exact host wins over a wildcard, which wins over no host; then the longest path wins, and
/// then the `match` with the most conditions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!(has(self.redirect) && has(self.respond))", "set redirect or respond, not both"))]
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
    /// What else a request has to have.
    pub r#match: Option<RouteMatch>,
    /// Removes the path prefix from a request before a task gets it. Default: false.
    pub strip_prefix: Option<bool>,
    /// A login that every request has to pass. It needs TLS and the Rolling strategy.
    pub auth: Option<Auth>,
    /// Answers with a redirect, in place of the tasks.
    pub redirect: Option<Redirect>,
    /// Gives a fixed answer, in place of the tasks.
    pub respond: Option<Respond>,
    /// ACM certificates, beside the load balancer's own.
    #[schemars(length(max = 25))]
    #[serde(default)]
    pub certificate_arns: Vec<String>,
    /// Redirect sends this route's HTTP requests to HTTPS, Only serves just HTTPS, Disabled just
    /// HTTP. Default: Redirect if the route or its load balancer has a certificate, or one is issued for a host.
    pub tls: Option<Tls>,
    /// The load balancer's port. TCP and UDP need one. Default: 443 with TLS, else 80.
    #[schemars(range(min = 1, max = 65535))]
    pub listener_port: Option<i32>,
    /// False makes no DNS record for the hosts, for a staged cut-over. Default: true.
    pub dns: Option<bool>,
    /// HTTP and HTTPS are spoken towards the task. TCP, UDP and TLS need a Network load balancer, which ends TLS
    /// and speaks TCP to the task. Default: HTTP.
    pub protocol: Option<Protocol>,
    /// The HTTP version towards the task. HTTP2 and GRPC need TLS. Default: HTTP1.
    pub protocol_version: Option<ProtocolVersion>,
    /// How the load balancer checks a task.
    pub health_check: Option<HealthCheck>,
    /// How long a stopping task may finish its requests. Default: 30, or 120 on a Network load balancer.
    #[schemars(range(min = 0, max = 3600))]
    pub deregistration_delay_seconds: Option<i32>,
    /// Sends each client to the same task. Only with the Rolling strategy.
    pub stickiness: Option<Stickiness>,
    /// How a task is chosen for a request. Default: round_robin.
    #[schemars(extend("enum" = ["round_robin", "least_outstanding_requests", "weighted_random"]))]
    pub algorithm: Option<String>,
    /// How long a new task takes to get its full share of the requests. Only with round_robin.
    #[schemars(range(min = 30, max = 900))]
    pub slow_start_seconds: Option<i32>,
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

    /// Whether its requests go to the tasks.
    pub fn forwards(&self) -> bool {
        self.redirect.is_none() && self.respond.is_none()
    }

    /// Its protocol, if that is one of a network load balancer.
    pub fn network_protocol(&self) -> Option<Protocol> {
        self.protocol.filter(|protocol| protocol.is_network())
    }

    pub(super) fn as_preview(&self) -> Option<Self> {
        let hosts = self.preview.as_ref()?.hosts.clone();
        let name = format!("{}{PREVIEW_SUFFIX}", self.name());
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
pub struct RouteMatch {
    /// Headers, each of which has to have one of its values.
    #[schemars(length(max = 5))]
    #[serde(default)]
    pub headers: Vec<NamedValues>,
    /// Query parameters, each of which has to have one of its values.
    #[schemars(length(max = 5))]
    #[serde(default)]
    pub query: Vec<NamedValues>,
    /// HTTP methods, such as GET.
    #[schemars(length(max = 3))]
    #[schemars(inner(regex(pattern = r"^[A-Z_-]{1,40}$")))]
    #[serde(default)]
    pub methods: Vec<String>,
    /// The ranges that a client may connect from. X-Forwarded-For is not looked at.
    #[schemars(length(max = 3))]
    #[serde(default)]
    pub source_cidrs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedValues {
    /// The name, in any case.
    #[schemars(length(min = 1, max = 128))]
    pub name: String,
    /// The values, in any case. `*` stands for any text, and `?` for any character.
    #[schemars(length(min = 1, max = 3))]
    #[schemars(inner(length(min = 1, max = 128)))]
    pub values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Redirect {
    /// Default: the request's.
    #[schemars(extend("enum" = ["HTTP", "HTTPS"]))]
    pub protocol: Option<String>,
    /// Default: the request's.
    #[schemars(length(min = 1, max = 128))]
    pub host: Option<String>,
    /// Default: the usual port of `protocol`, or without that the request's.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// A whole path. In it, /#{path} stands for the request's, which is the default.
    #[schemars(regex(pattern = r"^/[!-~]{0,127}$"))]
    pub path: Option<String>,
    /// A query without its question mark. In it, #{query} stands for the request's, which is the default.
    #[schemars(regex(pattern = r"^[!-~]{0,128}$"))]
    pub query: Option<String>,
    /// 301 or 302. Default: 301.
    #[schemars(range(min = 301, max = 302))]
    pub status_code: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Respond {
    /// A status of 2xx, 4xx or 5xx.
    #[schemars(range(min = 200, max = 599))]
    pub status_code: i32,
    /// Default: none.
    #[schemars(length(max = 1024))]
    pub body: Option<String>,
    /// Default: text/plain.
    #[schemars(extend("enum" = ["text/plain", "text/css", "text/html", "application/javascript", "application/json"]))]
    pub content_type: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stickiness {
    /// How long the load balancer's cookie lasts. TCP and UDP go by the client's address, and have no duration.
    /// Default: 86400.
    #[schemars(range(min = 1, max = 604800))]
    pub duration_seconds: Option<i32>,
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
    Tcp,
    Udp,
    Tls,
}

impl Protocol {
    /// Whether it is one of a network load balancer.
    pub fn is_network(self) -> bool {
        matches!(self, Self::Tcp | Self::Udp | Self::Tls)
    }

    /// Whether a listener needs a certificate for it.
    pub fn is_secure(self) -> bool {
        matches!(self, Self::Https | Self::Tls)
    }

    /// What it is to a firewall.
    pub fn transport(self) -> Transport {
        if self == Self::Udp { Transport::Udp } else { Transport::Tcp }
    }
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
    /// HTTP, HTTPS, or on a Network load balancer TCP. Default: the route's protocol, or on a Network load balancer
    /// TCP unless there is a `path`.
    pub protocol: Option<Protocol>,
    /// A container port's name, or a number. In the bridge network mode, a port other than the route's
    /// own needs a `hostPort`. Default: the route's port, or for UDP the only TCP port.
    pub port: Option<IntOrString>,
}
