//! Each kind of resource as it should be.

use std::any::Any;
use std::collections::BTreeSet;

use serde_json::Value;

use super::certificates::Names;
use super::needs::Address;
use super::service_config::{ServiceConfig, Setting};
use super::stack::{Id, Output};
use super::task::TaskDefinition;
use crate::api::{
    self, BalancerType, ConditionDetail, IpAddressType, Kind, Protocol, ProtocolVersion, Scheme, StringMap, Transport,
};

mod rule;
pub use self::rule::{NetworkListener, Redirect, Response, Rewrite, Rule, RuleAction, route_of};
pub use super::scaling::Autoscaling;

pub const DEFAULT_SSL_POLICY: &str = "ELBSecurityPolicy-TLS13-1-2-2021-06";

macro_rules! wants {
    ($($kind:ident),* $(,)?) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Want {
            $($kind(Box<$kind>)),*
        }
        impl Want {
            pub fn as_any(&self) -> &dyn Any {
                match self {
                    $(Self::$kind(want) => &**want),*
                }
            }
        }

        $(impl From<$kind> for Want {
            fn from(want: $kind) -> Self {
                Self::$kind(Box::new(want))
            }
        })*
    };
}

// `Output` stands for someone else's resource, which is used as it is.
wants!(
    Output,
    Held,
    SubnetTag,
    Cluster,
    LogGroup,
    Role,
    Secret,
    SecurityGroup,
    LoadBalancer,
    WebAcl,
    Certificate,
    ValidationRecord,
    Listener,
    TargetGroup,
    Rule,
    SharedRedirect,
    DnsRecord,
    Namespace,
    Registry,
    TaskDefinition,
    FoundDefinition,
    PreDeploy,
    Standby,
    Service,
    Endpoints,
    Scale,
    Autoscaling,
);

impl Want {
    pub fn references(&self) -> Vec<Id> {
        match self {
            Self::Output(_)
            | Self::Held(_)
            | Self::FoundDefinition(_)
            | Self::Standby(_)
            | Self::SubnetTag(_)
            | Self::Cluster(_)
            | Self::LogGroup(_)
            | Self::Role(_)
            | Self::Secret(_)
            | Self::TargetGroup(_)
            | Self::Certificate(_)
            | Self::Namespace(_)
            | Self::Scale(_) => Vec::new(),
            Self::SecurityGroup(group) => (group.ingress.iter())
                .filter_map(|rule| if let Source::Group(id) = &rule.source { Some(id.clone()) } else { None })
                .collect(),
            Self::LoadBalancer(balancer) => balancer.security_groups.clone(),
            Self::Listener(listener) => vec![listener.load_balancer.clone()],
            Self::WebAcl(acl) => vec![acl.load_balancer.clone()],
            Self::ValidationRecord(record) => vec![record.certificate.clone()],
            Self::Rule(rule) => {
                let listener = rule.network.is_none().then_some(&rule.listener);
                [&rule.load_balancer].into_iter().chain(listener).chain(rule.targets()).cloned().collect()
            }
            Self::SharedRedirect(redirect) => vec![redirect.load_balancer.clone()],
            Self::Endpoints(endpoints) => vec![endpoints.namespace.clone()],
            Self::DnsRecord(record) => vec![record.load_balancer.clone()],
            Self::Registry(registry) => vec![registry.namespace.clone()],
            Self::TaskDefinition(definition) => definition.references().cloned().collect(),
            Self::PreDeploy(step) => step.launch.references(),
            Self::Service(service) => service.config.references(),
            Self::Autoscaling(scaling) => scaling.references(),
        }
    }
}

/// A resource that is left as it is, with all that depends on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub why: ConditionDetail,
    /// Whether that ends by itself.
    pub is_passing: bool,
}

/// The task definition that an adopted service came with.
#[derive(Clone, Debug, PartialEq)]
pub struct FoundDefinition {
    pub arn: String,
}

/// A second ECS service, which holds old tasks in a target group until the traffic has left that.
#[derive(Clone, Debug, PartialEq)]
pub struct Standby {
    pub name: String,
    /// With ARNs and ids in place of names.
    pub config: ServiceConfig,
    pub count: i32,
}

/// The tag that marks subnets as in use by an environment.
#[derive(Clone, Debug, PartialEq)]
pub struct SubnetTag {
    pub subnets: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub container_insights: Insights,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, strum::IntoStaticStr, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Insights {
    #[default]
    Disabled,
    Enabled,
    Enhanced,
}

impl Cluster {
    pub fn of(given: Option<&api::Cluster>) -> Self {
        let container_insights = match given {
            Some(api::Cluster { enhanced_container_insights: Some(true), .. }) => Insights::Enhanced,
            Some(api::Cluster { container_insights: Some(true), .. }) => Insights::Enabled,
            _ => Insights::Disabled,
        };
        Self { container_insights }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogGroup {
    pub name: String,
    /// Without one, the default, or whatever longer time the group already has.
    pub retention_days: Option<i32>,
}

impl LogGroup {
    pub const DEFAULT_RETENTION_DAYS: i32 = 30;

    /// The retention of a new group.
    pub fn initial_retention_days(&self) -> i32 {
        self.retention_days.unwrap_or(Self::DEFAULT_RETENTION_DAYS)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    pub name: String,
    pub trust: Value,
    pub statements: Vec<Value>,
    pub policy_arns: BTreeSet<String>,
    pub boundary: Option<String>,
}

/// The copy of the Kubernetes Secrets that the containers use.
#[derive(Clone, Debug, PartialEq)]
pub struct Secret {
    pub name: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecurityGroup {
    pub name: String,
    pub ingress: BTreeSet<Ingress>,
    /// For a service that shares it: the ports that the environment has to have opened.
    pub awaited_ports: BTreeSet<(Transport, i32)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ingress {
    pub protocol: &'static str,
    pub ports: (i32, i32),
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Cidr(String),
    Group(Id),
    /// The group of another service, which counts only while it exists.
    Peer(super::names::WorkloadName),
    /// The groups of the load balancer in front of someone else's target group, by that one's ARN.
    BalancerOf(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadBalancer {
    pub name: String,
    pub kind: BalancerType,
    pub scheme: Scheme,
    /// Without one, it stays as someone else has set it.
    pub address_type: Option<IpAddressType>,
    pub subnets: BTreeSet<String>,
    pub security_groups: Vec<Id>,
    pub attributes: StringMap,
}

/// Which web ACL a load balancer has.
#[derive(Clone, Debug, PartialEq)]
pub struct WebAcl {
    pub load_balancer: Id,
    pub arn: Option<String>,
}

/// For a service, any of its environment's certificates that has the names.
#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub names: Names,
    /// What it is requested with, once that has been allowed.
    pub token: Option<String>,
}

/// The CNAME record by which ACM sees that a domain is the account's.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidationRecord {
    pub certificate: Id,
    pub zone_id: String,
    /// Its name and value, once ACM has said.
    pub cname: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub load_balancer: Id,
    pub port: i32,
    pub protocol: Protocol,
    pub certificates: BTreeSet<String>,
    /// Without one, any of `certificates` will do.
    pub default_certificate: Option<String>,
    pub ssl_policy: Option<String>,
    /// Whether a certificate is still to be issued for it, or cannot be read.
    pub awaits_certificate: bool,
}

impl Listener {
    pub(super) fn new(load_balancer: &Id, port: i32, protocol: Protocol) -> Self {
        Self {
            load_balancer: load_balancer.clone(),
            port,
            protocol,
            certificates: BTreeSet::new(),
            default_certificate: None,
            ssl_policy: None,
            awaits_certificate: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TargetGroup {
    pub name: String,
    pub port: i32,
    pub protocol: Protocol,
    pub version: ProtocolVersion,
    pub targets_instances: bool,
    pub health_check: TargetHealthCheck,
    pub deregistration_delay: i32,
    /// The further ones that its routes set.
    pub attributes: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetHealthCheck {
    pub path: String,
    pub interval: i32,
    pub timeout: i32,
    pub healthy_threshold: i32,
    pub unhealthy_threshold: i32,
    pub success_codes: String,
    pub protocol: String,
    /// Without one, the port that takes the traffic.
    pub port: Option<i32>,
}

impl TargetHealthCheck {
    /// Whether a task that passes one passes the other. Their timing may differ.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        (&self.path, &self.success_codes, &self.protocol, self.port)
            == (&other.path, &other.success_codes, &other.protocol, other.port)
    }
}

/// What a service needs the environment's rules to redirect to HTTPS.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedRedirect {
    pub load_balancer: Id,
    pub addresses: Vec<Address>,
}

/// The names in Cloud Map that ECS gives a service for Service Connect.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoints {
    pub namespace: Id,
    pub names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DnsRecord {
    pub zone_id: String,
    pub host: String,
    pub load_balancer: Id,
    /// Until the services of the host serve on one load balancer, the record stays where it points.
    pub is_in_transit: bool,
    /// Whether it takes the place of someone else's.
    pub is_adopted: bool,
    /// Whether every service on the host answers on this load balancer.
    pub is_served: bool,
    /// Whether it has an AAAA record too.
    pub has_ipv6: bool,
}

impl DnsRecord {
    /// The records of one host. The first is known by the host alone.
    pub(super) fn all(host: &str, zone_ids: &[String], load_balancer: &Id) -> Vec<(Id, Self)> {
        let records = zone_ids.iter().enumerate().map(|(index, zone_id)| {
            let name = if index == 0 { host.to_owned() } else { format!("{zone_id}/{host}") };
            let record = Self {
                zone_id: zone_id.clone(),
                host: host.into(),
                load_balancer: load_balancer.clone(),
                is_in_transit: false,
                is_adopted: false,
                is_served: false,
                has_ipv6: false,
            };
            (Id::new(Kind::DnsRecord, name), record)
        });
        records.collect()
    }
}

/// A Cloud Map private DNS namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub name: String,
}

/// A Cloud Map service.
#[derive(Clone, Debug, PartialEq)]
pub struct Registry {
    pub name: String,
    pub namespace: Id,
    /// SRV records carry a port; otherwise they are A records.
    pub with_port: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PreDeploy {
    pub step: api::PreDeploy,
    pub container: String,
    /// The service's own settings, which say how and where the task runs.
    pub launch: ServiceConfig,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub config: ServiceConfig,
    /// Without one, the live count stays.
    pub count: Option<i32>,
    pub initial_count: i32,
    pub restart: Option<String>,
    /// Those that the spec sets.
    pub settings: BTreeSet<Setting>,
}

/// Only the count of a service, for when the rest of it has to wait.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub count: i32,
}

pub fn listener_id(load_balancer: &Id, port: i32) -> Id {
    Id::new(Kind::Listener, format!("{}:{port}", load_balancer.name))
}
