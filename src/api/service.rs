//! `EcsService`: the top of its spec, with networking, roles and logs.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::crd::{LAUNCH_RULE, free_form, keyed_by_name, quantity, rule};
use super::{
    Autoscaling, Container, Deployment, EcsServiceStatus, EphemeralStorage, ProxyConfiguration, Route, RuntimePlatform,
    SecurityGroupReference, ServiceConnect, StringMap, TaskPlacementConstraint, ValueSource, Volume, needs_windows,
};

pub const DEFAULT_ENVIRONMENT: &str = "default";

/// The service as it should run.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "ecs-operator.dev",
    version = "v1alpha1",
    kind = "EcsService",
    namespaced,
    shortname = "ecssvc",
    category = "ecs",
    doc = "An Amazon ECS service with everything it needs: roles, security group, logs, routes and DNS.",
    status = "EcsServiceStatus",
    scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"),
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Running","type":"integer","jsonPath":".status.readyReplicas"}"#,
    printcolumn = r#"{"name":"Desired","type":"integer","jsonPath":".status.replicas"}"#,
    printcolumn = r#"{"name":"URL","type":"string","jsonPath":".status.url"}"#,
    printcolumn = r#"{"name":"Images","type":"string","jsonPath":".status.images","priority":1}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[schemars(transform = rule(LAUNCH_RULE.0, LAUNCH_RULE.1))]
#[schemars(transform = rule("has(self.adopt) == has(oldSelf.adopt)", "adopt is immutable"))]
#[schemars(transform = rule("(has(self.schedulingStrategy) && self.schedulingStrategy == 'DAEMON') == (has(oldSelf.schedulingStrategy) && oldSelf.schedulingStrategy == 'DAEMON')", "schedulingStrategy is immutable"))]
pub struct EcsServiceSpec {
    /// The EcsEnvironment to run in. Immutable. Default: `default`.
    #[schemars(length(min = 1, max = 63))]
    #[schemars(transform = rule("self == oldSelf", "environmentName is immutable"))]
    pub environment_name: Option<String>,
    /// How many tasks to run. If omitted: 1 at creation, and then the live count stays. Ignored
    /// while `autoscaling` is set.
    #[schemars(range(min = 0, max = 5000))]
    pub replicas: Option<i32>,
    /// CPU for each task: ECS units from 128 up, or vCPUs (1, "0.5", 500m, "1 vCPU"). On Fargate
    /// the default is the smallest that fits.
    #[schemars(transform = quantity)]
    pub cpu: Option<IntOrString>,
    /// Memory for each task: MiB, or 2Gi, 512Mi, "2 GB". On Fargate the default is the smallest
    /// that fits.
    #[schemars(transform = quantity)]
    pub memory: Option<IntOrString>,
    /// Where tasks run. All but FARGATE need an existing cluster, and MANAGED_INSTANCES also a
    /// `capacityProviderStrategy` that names its providers. Default: FARGATE.
    pub launch_type: Option<LaunchType>,
    /// Spreads tasks over capacity providers such as FARGATE_SPOT, in place of `launchType`.
    #[schemars(length(max = 20))]
    #[serde(default)]
    pub capacity_provider_strategy: Vec<CapacityProvider>,
    /// The processor and operating system that the images are built for.
    pub runtime_platform: Option<RuntimePlatform>,
    /// How long ECS ignores failing health checks after a task starts. Default: 60 with routes,
    /// 300 with one on a Network load balancer, else 0.
    #[schemars(range(min = 0))]
    pub health_check_grace_period_seconds: Option<i32>,
    /// Allows `ecs-operator exec`, and gives the task role what that needs. It reaches only
    /// tasks started afterwards.
    pub enable_execute_command: Option<bool>,
    /// How tasks are spread over container instances. Not on Fargate.
    #[schemars(length(max = 5))]
    #[serde(default)]
    pub placement_strategy: Vec<PlacementStrategy>,
    /// Which container instances may run a task. Not on Fargate.
    #[schemars(length(max = 10))]
    #[serde(default)]
    pub placement_constraints: Vec<PlacementConstraint>,
    /// Constraints that are part of the task definition, so that a change replaces the tasks. Not on
    /// Fargate.
    #[schemars(length(max = 10))]
    #[serde(default)]
    pub task_placement_constraints: Vec<TaskPlacementConstraint>,
    /// The tasks' Docker network mode. `default` leaves it to the instance: NAT on Windows, and bridge
    /// on Linux. Default: awsvpc, or bridge with the EXTERNAL launch type.
    pub network_mode: Option<NetworkMode>,
    /// REPLICA (the default), or DAEMON for one task on each container instance. Immutable.
    pub scheduling_strategy: Option<SchedulingStrategy>,
    /// The Fargate platform version. Default: LATEST.
    pub platform_version: Option<String>,
    /// Scratch space for a Fargate task, beyond the 20 GiB that it always has.
    pub ephemeral_storage: Option<EphemeralStorage>,
    /// Volumes that containers can mount.
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub volumes: Vec<Volume>,
    /// The process namespace that containers share.
    #[schemars(extend("enum" = ["host", "task"]))]
    pub pid_mode: Option<String>,
    /// The IPC namespace that containers share. Not on Fargate.
    #[schemars(extend("enum" = ["host", "task", "none"]))]
    pub ipc_mode: Option<String>,
    /// Redirects the task's traffic through one of its containers. Only in the awsvpc network mode.
    pub proxy_configuration: Option<Box<ProxyConfiguration>>,
    /// Whether ECS moves tasks to even out availability zones. Default: ENABLED where ECS allows it.
    #[schemars(extend("enum" = ["ENABLED", "DISABLED"]))]
    pub availability_zone_rebalancing: Option<String>,
    /// Where tasks get their tags from. Default: SERVICE.
    #[schemars(extend("enum" = ["SERVICE", "TASK_DEFINITION", "NONE"]))]
    pub propagate_tags: Option<String>,
    /// Whether ECS tags each task with its cluster and service. Default: true, or for an adopted service
    /// whatever it has.
    #[serde(rename = "enableECSManagedTags")]
    pub enable_ecs_managed_tags: Option<bool>,
    /// The containers of each task.
    #[schemars(length(min = 1, max = 10))]
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub containers: Vec<Container>,
    /// How requests reach the service. Without routes there is no load balancer.
    #[schemars(length(max = 20))]
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub routes: Vec<Route>,
    /// Subnets and firewall of the tasks, in the awsvpc network mode.
    pub network: Option<Box<Network>>,
    /// Registers the tasks in Cloud Map, so that other services find them by name.
    pub discovery: Option<Discovery>,
    /// Lets the tasks call other services by short names, and be called by one. `network.allowFrom` says who may.
    pub service_connect: Option<Box<ServiceConnect>>,
    /// The role with which ECS starts tasks. By default one is made that reaches only this
    /// service's images, logs and secrets.
    pub execution_role: Option<Box<Role>>,
    /// The role that the containers run as. Default: none.
    pub task_role: Option<Box<Role>>,
    /// CloudWatch logging, for containers without a `logConfiguration` of their own.
    pub logs: Option<Logs>,
    /// Lets Application Auto Scaling choose the number of tasks.
    pub autoscaling: Option<Box<Autoscaling>>,
    /// How a new revision replaces the old one, and what happens if it fails.
    pub deployment: Option<Box<Deployment>>,
    /// Tags for the AWS resources that the service owns, over the environment's. Roles get only the
    /// environment's, since policies may grant access by a role's tags.
    pub tags: Option<StringMap>,
    /// Takes over a service that already runs in the environment's cluster. Immutable.
    pub adopt: Option<Adopt>,
    /// The service that this one replaces, to rename it or move it to another namespace. It takes over
    /// the hosts, paths and discovery name of that one, which has to agree with `movedTo`.
    pub moved_from: Option<ServiceReference>,
    /// The service that replaces this one. Once that serves, this one's resources are removed, apart
    /// from its logs.
    pub moved_to: Option<ServiceReference>,
    /// What deleting this object does in AWS. Default: Retain when adopted, else the environment's.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Stops all AWS writes for this service, deletion included. Status is still reported.
    pub suspend: Option<bool>,
}

impl EcsServiceSpec {
    pub fn environment_name(&self) -> &str {
        self.environment_name.as_deref().unwrap_or(DEFAULT_ENVIRONMENT)
    }

    pub fn on_fargate(&self) -> bool {
        match self.capacity_provider_strategy.as_slice() {
            [] => self.launch_type.unwrap_or_default() == LaunchType::Fargate,
            providers => providers.iter().all(CapacityProvider::is_fargate),
        }
    }

    /// An instance's default mode maps ports as bridge does, so here it counts as bridge.
    pub fn network_mode(&self) -> NetworkMode {
        match (self.network_mode, self.launch_type) {
            (Some(NetworkMode::Default), _) | (None, Some(LaunchType::External)) => NetworkMode::Bridge,
            (Some(mode), _) => mode,
            (None, _) => NetworkMode::Awsvpc,
        }
    }

    pub fn on_windows(&self) -> bool {
        needs_windows(self.runtime_platform.as_ref(), &self.volumes)
    }

    pub fn has_own_security_group(&self) -> bool {
        self.network_mode() == NetworkMode::Awsvpc
            && self.network.as_ref().is_none_or(|network| network.create_security_group != Some(false))
    }

    /// Whether it is a server of Service Connect.
    pub fn has_endpoints(&self) -> bool {
        self.service_connect.as_ref().is_some_and(|connect| !connect.services.is_empty())
    }

    /// Each route with its index, and then their previews, which are routes of their own to the same tasks.
    pub fn routes_with_previews(&self) -> impl Iterator<Item = (usize, Cow<'_, Route>)> {
        let routes = self.routes.iter().enumerate();
        let previews = routes.clone().filter_map(|(index, route)| Some((index, Cow::Owned(route.as_preview()?))));
        routes.map(|(index, route)| (index, Cow::Borrowed(route))).chain(previews)
    }

    pub fn has_forwarding_route(&self) -> bool {
        self.routes.iter().any(Route::forwards)
    }

    pub fn has_network_route(&self) -> bool {
        self.routes.iter().any(|route| route.network_protocol().is_some())
    }

    pub fn has_login(&self) -> bool {
        self.routes.iter().any(|route| route.auth.is_some())
    }

    pub fn is_daemon(&self) -> bool {
        self.scheduling_strategy == Some(SchedulingStrategy::Daemon)
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum LaunchType {
    #[default]
    Fargate,
    Ec2,
    External,
    #[serde(rename = "MANAGED_INSTANCES")]
    #[strum(serialize = "MANAGED_INSTANCES")]
    ManagedInstances,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NetworkMode {
    #[default]
    Awsvpc,
    Bridge,
    Host,
    None,
    Default,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchedulingStrategy {
    #[default]
    Replica,
    Daemon,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Retain,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityProvider {
    /// FARGATE, FARGATE_SPOT, or a provider of the existing cluster.
    pub capacity_provider: String,
    /// This provider's share of the tasks beyond `base`. Default: 1.
    #[schemars(range(min = 0, max = 1000))]
    pub weight: Option<i32>,
    /// How many tasks run here before weights apply. Only one provider may have a base.
    #[schemars(range(min = 0, max = 100000))]
    pub base: Option<i32>,
}

impl CapacityProvider {
    pub fn is_fargate(&self) -> bool {
        matches!(self.capacity_provider.as_str(), "FARGATE" | "FARGATE_SPOT")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementStrategy {
    /// How instances are chosen.
    #[schemars(extend("enum" = ["random", "spread", "binpack"]))]
    pub r#type: String,
    /// What to spread over (instanceId, attribute:…) or to pack by (cpu, memory).
    pub field: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementConstraint {
    /// distinctInstance keeps tasks apart; memberOf takes an expression.
    #[schemars(extend("enum" = ["distinctInstance", "memberOf"]))]
    pub r#type: String,
    /// An expression in ECS's cluster query language.
    pub expression: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!(has(self.subnets) && has(self.subnetsFrom))", "set subnets or subnetsFrom, not both"))]
pub struct Network {
    /// Where tasks run. Default: the environment's subnets.
    pub subnets: Option<SubnetSelector>,
    /// Where to find the subnets' ids, separated by commas.
    pub subnets_from: Option<ValueSource>,
    /// Gives each Fargate task a public address. Default: the environment's setting.
    pub assign_public_ip: Option<bool>,
    /// Groups beside the service's own, such as one that a database admits.
    #[schemars(length(max = 5))]
    #[serde(default)]
    pub security_group_ids: Vec<String>,
    /// More such groups, by name, by tags or from CloudFormation.
    #[schemars(length(max = 5))]
    #[serde(default)]
    pub security_groups: Vec<SecurityGroupReference>,
    /// False leaves the firewall to `securityGroupIds` and `securityGroups` alone. Default: true.
    pub create_security_group: Option<bool>,
    /// Who may reach the tasks, beside the load balancers of their routes.
    #[schemars(length(max = 60))]
    #[serde(default)]
    pub allow_from: Vec<AllowFrom>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.ids) != has(self.tags)", "set either ids or tags"))]
pub struct SubnetSelector {
    /// Subnet ids.
    #[schemars(length(min = 1, max = 16))]
    #[serde(default)]
    pub ids: Vec<String>,
    /// Selects the VPC's subnets that carry all of these tags.
    pub tags: Option<StringMap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("(has(self.service) ? 1 : 0) + (has(self.cidr) ? 1 : 0) + (has(self.securityGroupId) ? 1 : 0) == 1", "set exactly one of service, cidr and securityGroupId"))]
pub struct AllowFrom {
    /// The tasks of another EcsService in the same environment.
    pub service: Option<ServiceReference>,
    /// An IPv4 or IPv6 range.
    pub cidr: Option<String>,
    /// The members of a security group.
    pub security_group_id: Option<String>,
    /// The ports to open. Default: every container port.
    #[schemars(inner(range(min = 1, max = 65535)))]
    #[serde(default)]
    pub ports: Vec<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceReference {
    /// The EcsService's name.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Its namespace. Default: this service's.
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("(has(self.name) ? 1 : 0) + (has(self.registryArn) ? 1 : 0) + (has(self.registryArnFrom) ? 1 : 0) <= 1", "set at most one of name, registryArn and registryArnFrom"))]
#[schemars(transform = rule("!(has(self.port) && has(self.srvPort))", "set port or srvPort, not both"))]
pub struct Discovery {
    /// The name in the environment's discovery namespace. Default: the object's name.
    #[schemars(regex(pattern = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"))]
    pub name: Option<String>,
    /// An existing Cloud Map service to register in.
    pub registry_arn: Option<String>,
    /// Where to find the ARN of one.
    pub registry_arn_from: Option<ValueSource>,
    /// The container port, by name or number, for SRV records. The bridge and host network modes
    /// need one, and default to the only port.
    pub port: Option<IntOrString>,
    /// A number for SRV records that no container has to declare, in place of `port`. ECS calls it
    /// `serviceRegistries[].port`. Only in the awsvpc network mode.
    #[schemars(range(min = 1, max = 65535))]
    pub srv_port: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!has(self.arn) || !(has(self.policyArns) || has(self.statements) || has(self.create))", "arn names an existing role, which the operator does not change: set nothing beside it"))]
#[schemars(transform = rule("!has(self.arnFrom) || !(has(self.arn) || has(self.policyArns) || has(self.statements) || has(self.create))", "arnFrom names an existing role, which the operator does not change: set nothing beside it"))]
pub struct Role {
    /// An existing role to use as it is.
    pub arn: Option<String>,
    /// Where to find the ARN of one, or the name of one that has no path.
    pub arn_from: Option<ValueSource>,
    /// False runs the tasks without this role. Default: true.
    pub create: Option<bool>,
    /// Managed policies to attach.
    #[schemars(length(max = 20))]
    #[serde(default)]
    pub policy_arns: Vec<String>,
    /// Statements for the role's inline policy.
    #[serde(default)]
    pub statements: Vec<Statement>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    /// Default: Allow.
    pub effect: Option<Effect>,
    /// IAM actions, such as s3:GetObject.
    #[schemars(length(min = 1))]
    pub actions: Vec<String>,
    /// ARNs, or "*".
    #[schemars(length(min = 1))]
    pub resources: Vec<String>,
    /// The statement's Condition block, as IAM writes it.
    #[serde(default)]
    #[schemars(schema_with = "free_form")]
    pub conditions: Option<serde_json::Value>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
pub enum Effect {
    #[default]
    Allow,
    Deny,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!(has(self.groupName) && has(self.retentionDays))", "groupName names an existing group, whose retention the operator does not change"))]
#[schemars(transform = rule("!(has(self.multilinePattern) && has(self.datetimeFormat))", "set multilinePattern or datetimeFormat, not both"))]
pub struct Logs {
    /// False sends no logs to CloudWatch and makes no log group. Default: true.
    pub enabled: Option<bool>,
    /// How long logs are kept: one of the periods that CloudWatch offers. Default: 30, or any longer
    /// time that the group already has.
    pub retention_days: Option<i32>,
    /// What becomes of the log group once the service is deleted or no longer writes to it. True
    /// keeps it for good, and false deletes it at once. Default: it stays until its logs have expired.
    pub retain_on_delete: Option<bool>,
    /// An existing log group to write to.
    #[schemars(regex(pattern = r"^[A-Za-z0-9._/#-]{1,512}$"))]
    pub group_name: Option<String>,
    /// The start of each log stream's name. Default: ecs.
    #[schemars(regex(pattern = r"^[^:*]{1,200}$"))]
    pub stream_prefix: Option<String>,
    /// Whether a container waits when CloudWatch is slow. Default: the account's setting.
    #[schemars(extend("enum" = ["blocking", "non-blocking"]))]
    pub mode: Option<String>,
    /// The buffer of the non-blocking mode, such as 25m.
    pub max_buffer_size: Option<String>,
    /// A regular expression that matches the first line of each message.
    pub multiline_pattern: Option<String>,
    /// A strftime pattern that matches the first line of each message.
    pub datetime_format: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Adopt {
    /// The ECS service's name.
    #[schemars(length(min = 1, max = 255))]
    #[schemars(regex(pattern = r"^[A-Za-z0-9_-]+$"))]
    #[schemars(transform = rule("self == oldSelf", "adopt is immutable"))]
    pub service_name: String,
}
