//! `EcsEnvironment`: where services run, what they share and what they may ask for.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::crd::{keyed_by_name, rule};
use super::{DEFAULT_LOAD_BALANCER, DeletionPolicy, EcsEnvironmentStatus, StringMap, SubnetSelector};

/// An empty spec means the operator's own account and region, and the default VPC. Account, region,
/// VPC, cluster and a load balancer's type and scheme are pinned while anything is owned there.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "ecs-operator.dev",
    version = "v1alpha1",
    kind = "EcsEnvironment",
    shortname = "ecsenv",
    category = "ecs",
    doc = "Where EcsServices run, what they share and what they may ask for. It holds nothing in AWS until a service needs it.",
    status = "EcsEnvironmentStatus",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Account","type":"string","jsonPath":".status.accountId"}"#,
    printcolumn = r#"{"name":"Region","type":"string","jsonPath":".status.region"}"#,
    printcolumn = r#"{"name":"Services","type":"integer","jsonPath":".status.services"}"#,
    printcolumn = r#"{"name":"Events","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"EventsArriving\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct EcsEnvironmentSpec {
    /// The AWS region. Default: the operator's.
    #[schemars(regex(pattern = r"^[a-z]{2,5}(-[a-z]+)+-[0-9]+$"))]
    pub region: Option<String>,
    /// A guard: credentials for any other account are refused.
    #[schemars(regex(pattern = r"^[0-9]{12}$"))]
    pub account_id: Option<String>,
    /// A role to assume for everything in this environment, such as one in another account.
    pub assume_role: Option<AssumeRole>,
    /// The ECS cluster. By default one is made, with a name derived from the environment's.
    pub cluster: Option<Cluster>,
    /// The VPC, and the defaults for the services' networking.
    pub network: Option<EnvironmentNetwork>,
    /// Load balancers that routes can name. Each is made for its first route and removed after its
    /// last. Default: one called public and one called internal.
    #[schemars(length(max = 100))]
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub load_balancers: Vec<LoadBalancer>,
    /// Where routes' hosts get DNS records.
    pub dns: Option<Dns>,
    /// The Cloud Map namespace for services that set `discovery` or `serviceConnect`.
    pub discovery: Option<EnvironmentDiscovery>,
    /// Events from AWS, with which a lost task or a change by someone else is noticed in seconds.
    pub events: Option<Events>,
    /// The image that writes the files of `configMap` and `secret` volumes. It needs sh, base64, chmod, mkdir and
    /// printenv. Default: public.ecr.aws/docker/library/busybox:1.37.0.
    #[schemars(length(min = 1, max = 1024))]
    pub file_writer_image: Option<String>,
    /// Tags for every AWS resource of the environment and its services, roles included.
    pub tags: Option<StringMap>,
    /// How long a shared resource outlives its last user. Default: 3600 for a load balancer, so that
    /// its DNS name survives the replacement of a service, and 0 for everything else.
    #[schemars(range(min = 0))]
    pub keep_unused_seconds: Option<i32>,
    /// The default `deletionPolicy` of the environment's services. Default: Delete.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Stops all AWS writes for the environment and its services. Status is still reported.
    pub suspend: Option<bool>,
    /// Who may use the environment, and what they may name. By default every namespace may use it,
    /// and a service may name nothing in AWS that is not its own.
    pub policy: Option<Policy>,
}

impl EcsEnvironmentSpec {
    pub fn load_balancers(&self) -> Vec<LoadBalancer> {
        if !self.load_balancers.is_empty() {
            return self.load_balancers.clone();
        }
        [DEFAULT_LOAD_BALANCER, "internal"].map(|name| LoadBalancer { name: name.into(), ..Default::default() }).into()
    }

    pub fn permissions_boundary(&self) -> Option<String> {
        self.policy.as_ref()?.permissions_boundary_arn.clone()
    }

    /// Gives it the operator's boundary, if it names none of its own. This is never written back.
    pub fn default_boundary_to(&mut self, default: Option<&str>) {
        if let Some(arn) = default {
            self.policy.get_or_insert_default().permissions_boundary_arn.get_or_insert_with(|| arn.into());
        }
    }

    pub fn issues_certificates(&self) -> bool {
        self.dns.as_ref().is_some_and(|dns| dns.issue_certificates == Some(true))
    }

    pub fn adopts_record(&self, host: &str) -> bool {
        let mut hosts = self.dns.iter().flat_map(|dns| &dns.adopt_records);
        hosts.any(|given| given.trim_end_matches('.').eq_ignore_ascii_case(host))
    }

    pub fn hosted_zone_ids(&self) -> &[String] {
        self.dns.as_ref().map_or(&[], |dns| &dns.hosted_zone_ids)
    }
}

#[derive(Eq, Hash, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AssumeRole {
    /// The role's ARN.
    #[schemars(regex(pattern = r"^arn:[a-z-]+:iam::[0-9]{12}:role/.+$"))]
    pub role_arn: String,
    /// The external id that the role's trust policy asks for.
    #[schemars(length(min = 2, max = 1224))]
    pub external_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!has(self.existingName) || !(has(self.name) || has(self.containerInsights) || has(self.enhancedContainerInsights))", "existingName names a cluster that the operator does not change: set nothing beside it"))]
#[schemars(transform = rule("!(has(self.containerInsights) && has(self.enhancedContainerInsights) && !self.containerInsights && self.enhancedContainerInsights)", "enhancedContainerInsights turns on what containerInsights turns off"))]
pub struct Cluster {
    /// The name of the cluster to make.
    #[schemars(regex(pattern = r"^[A-Za-z0-9_-]{1,255}$"))]
    pub name: Option<String>,
    /// Turns CloudWatch Container Insights on. Default: false.
    pub container_insights: Option<bool>,
    /// Turns it on with metrics for each task and container, which cost more. Default: false, but beside
    /// `containerInsights: true` a cluster that has them keeps them.
    pub enhanced_container_insights: Option<bool>,
    /// An existing cluster to use as it is.
    #[schemars(regex(pattern = r"^[A-Za-z0-9_-]{1,255}$"))]
    pub existing_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentNetwork {
    /// Default: the region's default VPC.
    #[schemars(regex(pattern = r"^vpc-[0-9a-z]+$"))]
    pub vpc_id: Option<String>,
    /// Where tasks run. Default: the private subnets that have a way out, else the public ones. The
    /// default is chosen once, and kept while a service uses it.
    pub subnets: Option<SubnetSelector>,
    /// Gives each Fargate task a public address. Default: true only where the subnets are public.
    /// With false, a service needs the grant `publicIp` to ask for one.
    pub assign_public_ip: Option<bool>,
    /// Marks the subnets in use with a tag that says they are shared. Default: false.
    pub tag_subnets: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!has(self.existing) || !(has(self.type) || has(self.ipAddressType) || has(self.webAclArn) || has(self.scheme) || has(self.subnets) || has(self.certificateArns) || has(self.sslPolicy) || has(self.allowedCidrs) || has(self.securityGroupIds) || has(self.attributes))", "existing names a load balancer that the operator does not change: set only name beside it"))]
pub struct LoadBalancer {
    /// The name that routes use.
    #[schemars(regex(pattern = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"))]
    pub name: String,
    /// Application serves HTTP routes, and Network serves TCP, UDP and TLS routes. Default: Application.
    pub r#type: Option<BalancerType>,
    /// With dualstack it has IPv6 addresses too, and its hosts get AAAA records. Its subnets need IPv6
    /// ranges. Default: ipv4.
    pub ip_address_type: Option<IpAddressType>,
    /// A regional AWS WAF web ACL that checks every request. Only for the type Application.
    pub web_acl_arn: Option<String>,
    /// Default: Internal for the one called internal, else InternetFacing.
    pub scheme: Option<Scheme>,
    /// Its subnets, of which one in each zone is used. Default: the public subnets if it faces the
    /// internet, else the environment's. Subnets tagged kubernetes.io/role/elb or internal-elb are
    /// preferred, and the choice is kept while the load balancer exists.
    pub subnets: Option<SubnetSelector>,
    /// ACM certificates for every HTTPS or TLS listener. The first is the default.
    #[schemars(length(max = 26))]
    #[serde(default)]
    pub certificate_arns: Vec<String>,
    /// The TLS policy. Default: ELBSecurityPolicy-TLS13-1-2-2021-06.
    pub ssl_policy: Option<String>,
    /// Who may connect. Default: everyone if it faces the internet, else the VPC.
    #[serde(default)]
    pub allowed_cidrs: Vec<String>,
    /// Security groups beside its own.
    #[schemars(length(max = 4))]
    #[serde(default)]
    pub security_group_ids: Vec<String>,
    /// Load balancer attributes, such as idle_timeout.timeout_seconds.
    pub attributes: Option<StringMap>,
    /// Someone else's load balancer, on which only the operator's own rules are added and removed.
    pub existing: Option<ExistingLoadBalancer>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum BalancerType {
    #[default]
    Application,
    Network,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IpAddressType {
    #[default]
    Ipv4,
    Dualstack,
}

impl LoadBalancer {
    pub fn is_network(&self) -> bool {
        self.r#type == Some(BalancerType::Network)
    }

    pub fn is_dualstack(&self) -> bool {
        self.ip_address_type == Some(IpAddressType::Dualstack)
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme.unwrap_or(if self.name == "internal" { Scheme::Internal } else { Scheme::InternetFacing })
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Scheme {
    #[default]
    InternetFacing,
    Internal,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExistingLoadBalancer {
    /// The listeners that routes may use, all of one application load balancer.
    #[schemars(length(min = 1, max = 50))]
    pub listener_arns: Vec<String>,
    /// The rule priorities that the operator may use. Default: 20000 to 49999.
    pub priorities: Option<Priorities>,
}

#[derive(Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("self.to - self.from >= 47", "the range needs at least 48 priorities, one for each level of precedence"))]
pub struct Priorities {
    /// The first.
    #[schemars(range(min = 1, max = 50000))]
    pub from: i32,
    /// The last.
    #[schemars(range(min = 1, max = 50000))]
    pub to: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("self.queueUrl.matches('^https?://[^/ ]+/[0-9]{12}/[A-Za-z0-9_-]{1,80}$')", "queueUrl has to be the URL of a standard queue, with nothing after its name, such as https://sqs.eu-west-1.amazonaws.com/123456789012/NAME"))]
pub struct Events {
    /// The SQS queue that `ecs-operator setup --events` has made in the environment's account and region.
    /// The operator deletes the events that it reads, so nothing else may read this queue.
    #[schemars(length(min = 1, max = 256))]
    pub queue_url: String,
}

/// What the URL of a queue says.
pub struct QueueAddress<'a> {
    /// None for a host that is not in AWS's usual form.
    pub region: Option<&'a str>,
    pub account: &'a str,
    pub name: &'a str,
}

impl Events {
    pub fn queue(&self) -> Option<QueueAddress<'_>> {
        let [host, account, name] = self.queue_url.split_once("://")?.1.split('/').collect_array()?;
        let region = host.strip_prefix("sqs.").and_then(|rest| rest.split('.').next());
        Some(QueueAddress { region, account, name })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dns {
    /// Route 53 zones. A route's host inside one of them gets an alias record. Where a public and a
    /// private zone both hold it, both get one, but an internal load balancer only the private one.
    #[schemars(inner(regex(pattern = r"^[A-Za-z0-9]{1,32}$")))]
    #[serde(default)]
    pub hosted_zone_ids: Vec<String>,
    /// Gets a certificate from ACM for each host in one of the public zones that no certificate covers, so
    /// that its route is served over HTTPS. Default: false.
    pub issue_certificates: Option<bool>,
    /// Hosts whose existing records the operator may take over. Each is replaced in one change, once its routes
    /// serve, and is from then on the operator's to change and to delete.
    #[schemars(length(max = 500))]
    #[schemars(inner(length(min = 1, max = 253)))]
    #[serde(default)]
    pub adopt_records: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentDiscovery {
    /// The private DNS namespace to make, such as prod.internal. With {namespace} in it, each Kubernetes
    /// namespace gets its own.
    #[schemars(length(max = 253))]
    #[schemars(regex(
        pattern = r"^([a-z0-9]|[{]namespace[}])(([-.a-z0-9]|[{]namespace[}])*([a-z0-9]|[{]namespace[}]))?$"
    ))]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// For one trusted team: services need no grants.
    pub unrestricted: Option<bool>,
    /// The namespaces that may use this environment. Default: all.
    pub namespace_selector: Option<LabelSelector>,
    /// A permissions boundary for every role that the operator makes. Default: the operator's
    /// `--permissions-boundary`, if it has one.
    pub permissions_boundary_arn: Option<String>,
    /// What services may name beyond their own resources.
    #[serde(default)]
    pub grants: Vec<Grant>,
    /// What the services of each namespace may use together. Default: no limits.
    pub limits: Option<Limits>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// Tasks. An autoscaled service counts with its `maxReplicas`, and a DAEMON service as one.
    #[schemars(range(min = 0, max = 2147483647))]
    pub tasks: Option<i32>,
    /// The CPU of those tasks: ECS units from 128 up, or vCPUs (16, "0.5", "200 vCPU").
    pub cpu: Option<IntOrString>,
    /// Listener rules, on all load balancers together.
    #[schemars(range(min = 0, max = 2147483647))]
    pub listener_rules: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The namespaces that get this grant. Default: all.
    pub namespace_selector: Option<LabelSelector>,
    /// ARN patterns, matched field by field. `*` is a wildcard and `{namespace}` the service's
    /// namespace, which may touch neither `*` nor a character that a namespace's name can hold.
    #[serde(default)]
    pub arns: Vec<String>,
    /// What role statements may allow on those ARNs. Beside a limited list of actions, the pattern
    /// "*" counts only for statements, and does not let a service name every role or secret.
    #[serde(default)]
    pub actions: Vec<String>,
    /// Host patterns. A wildcard host always needs one, and a route without hosts on an existing
    /// listener needs "*". Once any grant lists hosts, every route needs a granted host.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Listener ports. Only 80 and 443 of an Application load balancer need no grant.
    #[serde(default)]
    pub listener_ports: Vec<i32>,
    /// Allows privileged containers, devices, added capabilities, host volumes, the host and bridge
    /// network modes, and the host's pid or ipc namespace.
    pub host_access: Option<bool>,
    /// Allows `assignPublicIp: true` where the environment says false.
    pub public_ip: Option<bool>,
    /// Limits for these namespaces, in place of the policy's. Of several grants, the highest counts.
    pub limits: Option<Limits>,
}
