//! The shapes of ECS's API. Where a type of ours has ECS's own field names, it stands in.

use schemars::{JsonSchema, Schema};
use serde::Deserialize;

use crate::api::{
    self, CapacityProvider, EphemeralStorage, LaunchType, NetworkMode, PlacementConstraint, PlacementStrategy,
    RuntimePlatform, SchedulingStrategy, SecretOption, TaskPlacementConstraint,
};
use crate::model::arn::last_part;
use crate::model::names::Owner;

pub trait Shape {
    /// What ECS reports or needs for the call, but is no part of how a service runs.
    const READ_ONLY: &[&str];
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskDefinition {
    pub task_definition_arn: Option<String>,
    pub family: Option<String>,
    pub container_definitions: Vec<Container>,
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub network_mode: Option<NetworkMode>,
    pub requires_compatibilities: Vec<String>,
    pub runtime_platform: Option<RuntimePlatform>,
    pub execution_role_arn: Option<String>,
    pub task_role_arn: Option<String>,
    pub volumes: Vec<Volume>,
    pub ephemeral_storage: Option<EphemeralStorage>,
    pub placement_constraints: Vec<TaskPlacementConstraint>,
    pub proxy_configuration: Option<Proxy>,
    pub pid_mode: Option<String>,
    pub ipc_mode: Option<String>,
    pub tags: Vec<Tag>,
}

impl Shape for TaskDefinition {
    const READ_ONLY: &[&str] = &[
        "$schema",
        "compatibilities",
        "deleteRequestedAt",
        "deregisteredAt",
        "registeredAt",
        "registeredBy",
        "requiresAttributes",
        "revision",
        "status",
    ];
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = without_pod_names)]
pub struct Container {
    #[serde(default)]
    pub entry_point: Vec<String>,
    pub working_directory: Option<String>,
    #[serde(default)]
    pub port_mappings: Vec<api::Port>,
    #[serde(default)]
    pub environment: Vec<Variable>,
    #[serde(default)]
    pub secrets: Vec<SecretOption>,
    #[serde(default)]
    pub mount_points: Vec<MountPoint>,
    /// Its `command` is ECS's, which a Pod calls `args`.
    #[serde(flatten)]
    pub rest: api::Container,
}

fn without_pod_names(schema: &mut Schema) {
    let properties = schema.get_mut("properties");
    if let Some(properties) = properties.and_then(|it| it.as_object_mut()) {
        for name in ["args", "workingDir", "ports", "env", "envFrom", "volumeMounts"] {
            properties.remove(name);
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    #[serde(default)]
    pub configured_at_launch: bool,
    #[serde(flatten)]
    pub rest: api::Volume,
}

#[derive(Deserialize, JsonSchema)]
pub struct VolumeConfiguration {
    pub name: String,
    #[serde(rename = "managedEBSVolume")]
    pub managed_ebs_volume: Option<api::EbsVolume>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// CloudFormation's name for `properties`.
    #[serde(default)]
    proxy_configuration_properties: Vec<api::ProxyProperty>,
    #[serde(flatten)]
    rest: api::ProxyConfiguration,
}

impl Proxy {
    pub fn configuration(&self) -> api::ProxyConfiguration {
        let properties = [&self.rest.properties[..], &self.proxy_configuration_properties].concat();
        api::ProxyConfiguration { properties, ..self.rest.clone() }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Tag {
    pub key: String,
    pub value: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MountPoint {
    pub source_volume: String,
    pub container_path: String,
    pub read_only: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Service {
    pub service_arn: Option<String>,
    service_name: Option<String>,
    cluster: Option<String>,
    cluster_arn: Option<String>,
    pub status: Option<String>,
    pub desired_count: Option<i32>,
    pub launch_type: Option<LaunchType>,
    pub capacity_provider_strategy: Vec<CapacityProvider>,
    pub platform_version: Option<String>,
    pub scheduling_strategy: Option<SchedulingStrategy>,
    pub placement_constraints: Vec<PlacementConstraint>,
    pub placement_strategy: Vec<PlacementStrategy>,
    /// CloudFormation's name for `placementStrategy`.
    pub placement_strategies: Vec<PlacementStrategy>,
    pub availability_zone_rebalancing: Option<String>,
    pub network_configuration: NetworkConfiguration,
    pub load_balancers: Vec<LoadBalancer>,
    pub service_registries: Vec<ServiceRegistry>,
    pub service_connect_configuration: Option<Connect>,
    pub health_check_grace_period_seconds: Option<i32>,
    pub deployment_configuration: DeploymentConfiguration,
    deployment_controller: DeploymentController,
    pub enable_execute_command: Option<bool>,
    #[serde(rename = "enableECSManagedTags")]
    pub enable_ecs_managed_tags: Option<bool>,
    pub volume_configurations: Vec<VolumeConfiguration>,
    pub propagate_tags: Option<String>,
    pub resource_management_type: Option<String>,
    pub tags: Vec<Tag>,
}

impl Shape for Service {
    const READ_ONLY: &[&str] = &[
        "$schema",
        "clientToken",
        "createdAt",
        "createdBy",
        "currentServiceDeployment",
        "currentServiceRevisions",
        "deployments",
        "events",
        "forceNewDeployment",
        "pendingCount",
        "platformFamily",
        "roleArn",
        "runningCount",
        "taskDefinition",
        "taskSets",
    ];
}

impl Service {
    pub fn name(&self) -> Option<&str> {
        (self.service_name.as_deref()).or(self.service_arn.as_deref().map(last_part))
    }

    pub fn cluster(&self) -> Option<&str> {
        self.cluster.as_deref().or(self.cluster_arn.as_deref())
    }

    pub fn owner(&self) -> Option<Owner> {
        Owner::from_tags(&self.tags.iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect())
    }

    pub fn controller(&self) -> &str {
        self.deployment_controller.r#type.as_deref().unwrap_or("ECS")
    }
}

#[derive(Default, Deserialize, JsonSchema)]
struct DeploymentController {
    #[schemars(extend("enum" = ["ECS", "CODE_DEPLOY", "EXTERNAL"]))]
    r#type: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkConfiguration {
    pub awsvpc_configuration: Option<VpcConfiguration>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct VpcConfiguration {
    pub subnets: Vec<String>,
    pub security_groups: Vec<String>,
    #[schemars(extend("enum" = ["ENABLED", "DISABLED"]))]
    pub assign_public_ip: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancer {
    pub target_group_arn: Option<String>,
    pub load_balancer_name: Option<String>,
    pub container_name: String,
    pub container_port: i32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceRegistry {
    pub registry_arn: String,
    pub port: Option<i32>,
    pub container_name: Option<String>,
    pub container_port: Option<i32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentConfiguration {
    #[schemars(extend("enum" = ["ROLLING", "BLUE_GREEN", "CANARY", "LINEAR"]))]
    pub strategy: Option<String>,
    pub minimum_healthy_percent: Option<i32>,
    pub maximum_percent: Option<i32>,
    pub bake_time_in_minutes: Option<i32>,
    pub deployment_circuit_breaker: Option<CircuitBreaker>,
    pub alarms: Alarms,
    pub early_success_criteria: EarlySuccess,
    pub lifecycle_hooks: Vec<Hook>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CircuitBreaker {
    pub enable: bool,
    pub rollback: bool,
    #[serde(flatten)]
    pub rest: api::CircuitBreaker,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct EarlySuccess {
    pub enable: bool,
    pub healthy_percent: Option<i32>,
    #[schemars(extend("enum" = ["BLOCKING", "DEFERRED"]))]
    pub source_service_revision_cleanup: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub target_type: Option<String>,
    #[serde(flatten)]
    pub rest: api::LifecycleHook,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Alarms {
    pub alarm_names: Vec<String>,
    pub enable: bool,
    pub rollback: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Connect {
    pub enabled: bool,
    pub namespace: Option<String>,
    pub services: Vec<ConnectService>,
    pub log_configuration: Option<api::LogConfiguration>,
}

impl Shape for Connect {
    const READ_ONLY: &[&str] = &[];
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectService {
    pub port_name: String,
    pub discovery_name: Option<String>,
    pub client_aliases: Vec<ClientAlias>,
    pub ingress_port_override: Option<i32>,
    pub timeout: Timeout,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientAlias {
    pub port: i32,
    pub dns_name: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Timeout {
    pub idle_timeout_seconds: Option<i32>,
    pub per_request_timeout_seconds: Option<i32>,
}
