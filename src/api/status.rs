//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

/// What the operator last saw in AWS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EcsServiceStatus {
    /// The generation that the conditions describe; -1 until the operator has seen the object.
    pub observed_generation: Option<i64>,
    /// The address of the first route.
    pub url: Option<String>,
    /// How many tasks ECS is asked to run.
    pub replicas: Option<i32>,
    /// How many tasks are running.
    pub ready_replicas: Option<i32>,
    /// The task definition that is serving.
    pub task_definition_arn: Option<String>,
    /// The images of the task definition that is serving, in the order of its containers.
    #[serde(default)]
    pub images: Vec<String>,
    /// The load balancers that its routes are on.
    #[serde(default)]
    pub load_balancers: Vec<LoadBalancerStatus>,
    /// The stage of a BlueGreen, Canary or Linear deployment in progress, as ECS names it.
    pub deployment_stage: Option<String>,
    /// How far that deployment is with moving the traffic.
    pub shift: Option<ShiftStatus>,
    /// The latest tasks of pre-deploy steps, oldest first.
    #[serde(default)]
    pub steps: Vec<StepStatus>,
    /// A digest of the ConfigMaps, and of the annotations promote, abort and rollback-to, that the
    /// conditions describe. A change to these leaves the generation as it is.
    pub observed_inputs: Option<String>,
    /// The AWS resources that the service uses.
    #[serde(default)]
    pub resources: Vec<ResourceStatus>,
    /// Why a rollout last failed, or why tasks are failing now.
    pub last_failure: Option<Failure>,
    /// The value of the reconcile annotation that was last acted on.
    pub last_handled_reconcile: Option<String>,
    /// Ready, Available, Reconciling, Stalled, PreflightPassed, and one for each kind of resource.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShiftStatus {
    /// The share of the traffic that the new tasks have.
    #[schemars(range(min = 0, max = 100))]
    pub percent: f64,
    /// When it was first seen at this stage and share.
    pub since: Time,
    /// About when its waits and its bake time will be over. It is absent while that depends on tasks
    /// that start, or on a promotion.
    pub expected_end: Option<Time>,
    /// While it waits for a promotion: the value of the promote annotation that counts only for this pause.
    pub pause: Option<String>,
    /// When ECS rolls it back unless it has been promoted.
    pub expires: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepStatus {
    /// The step's name.
    pub name: String,
    /// Its task.
    pub task_arn: String,
}

/// What the operator last saw in AWS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EcsEnvironmentStatus {
    /// The generation that the conditions describe; -1 until the operator has seen the object.
    pub observed_generation: Option<i64>,
    /// The id of the installation that manages this environment.
    pub installation_id: Option<String>,
    /// That installation's permissions boundary, which roles get unless `policy.permissionsBoundaryArn` is set.
    pub default_permissions_boundary_arn: Option<String>,
    /// The AWS account in use.
    pub account_id: Option<String>,
    /// The AWS region in use.
    pub region: Option<String>,
    /// The VPC in use.
    pub vpc_id: Option<String>,
    /// The name of the ECS cluster in use.
    pub cluster_name: Option<String>,
    /// How many EcsServices name this environment.
    pub services: Option<i32>,
    /// How many EcsCronJobs and unfinished EcsJobs use it, if any do.
    pub jobs: Option<i32>,
    /// The load balancers that its services use, and those that it keeps for a while after them.
    #[serde(default)]
    pub load_balancers: Vec<LoadBalancerStatus>,
    /// The AWS resources that its services share.
    #[serde(default)]
    pub resources: Vec<ResourceStatus>,
    /// The value of the reconcile annotation that was last acted on.
    pub last_handled_reconcile: Option<String>,
    /// The value of the take-over annotation that was last acted on.
    pub last_handled_take_over: Option<String>,
    /// Ready, Reconciling, Stalled, PreflightPassed, EventsArriving, IntervalsStretched, PruningHeld, and
    /// one for each kind of resource.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancerStatus {
    /// Its name in the environment.
    pub name: String,
    /// Its DNS name, for a CNAME or an alias record.
    pub dns_name: String,
    /// The hosted zone of that name, for an alias record.
    pub hosted_zone_id: String,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceStatus {
    /// The kind of resource.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Its ARN or id.
    pub id: String,
    /// Owned: made for this object. Shared: made for the environment. External: someone else's.
    pub ownership: Ownership,
    /// In an environment: how many services use it.
    pub users: Option<i32>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Subnets,
    Cluster,
    LogGroup,
    ExecutionRole,
    TaskRole,
    DeploymentRole,
    Secret,
    LoadBalancerSecurityGroup,
    SecurityGroup,
    LoadBalancer,
    WebAcl,
    Certificate,
    ValidationRecord,
    Listener,
    TargetGroup,
    ListenerRule,
    HttpsRedirect,
    DnsRecord,
    Discovery,
    TaskDefinition,
    PreDeploy,
    Task,
    Standby,
    Service,
    ServiceConnect,
    Autoscaling,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
pub enum Ownership {
    #[default]
    Owned,
    Shared,
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The generation that failed.
    pub generation: Option<i64>,
    /// The cause in one word, such as ImageNotFound or OutOfMemory.
    pub reason: String,
    /// The cause in plain words, with a next step.
    pub message: String,
    /// The container at fault.
    pub container: Option<String>,
    /// Its exit code.
    pub exit_code: Option<i32>,
    /// The log group that holds its output.
    pub log_group: Option<String>,
    /// Its log stream.
    pub log_stream: Option<String>,
}

/// What a condition says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConditionDetail {
    pub reason: Reason,
    pub message: String,
}

impl ConditionDetail {
    pub fn new(reason: Reason, message: impl std::fmt::Display) -> Self {
        Self { reason, message: message.to_string() }
    }
}

/// The reason of a condition.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, IntoStaticStr, Serialize, Deserialize)]
pub enum Reason {
    // As it should be.
    Ready,
    Serving,
    Passed,
    Complete,
    Pinned,
    Receiving,
    // On the way.
    Pending,
    Creating,
    Updating,
    Deleting,
    Provisioning,
    RollingOut,
    RollingBack,
    TasksStarting,
    Retrying,
    Throttled,
    NotServing,
    Running,
    WaitingForDependency,
    AwaitingPromotion,
    // In need of a person.
    InvalidSpec,
    EnvironmentNotFound,
    EnvironmentChanged,
    ConfigNotFound,
    UnresolvedReference,
    PolicyDenied,
    PreflightFailed,
    AccessDenied,
    QuotaExceeded,
    Conflict,
    AwsError,
    OutcomeUnknown,
    NotConverging,
    CertificateFailed,
    RolloutFailed,
    RolledBack,
    DependencyFailed,
    TaskNotStarted,
    BackoffLimitExceeded,
    DeadlineExceeded,
    Moved,
    DeletionBlocked,
    Suspended,
    // Worth knowing.
    Warning,
    RateLimited,
    AwaitingEvents,
    QueueUnreachable,
    EventMissed,
}
