//! How a revision of an `EcsService` is rolled out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::EcsServiceSpec;
use super::crd::{free_form, keyed_by_name, rule};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    /// Rolling (the default) replaces tasks a few at a time. BlueGreen, Canary and Linear start a
    /// whole new set and let ECS shift traffic to it.
    pub strategy: Option<Strategy>,
    /// The share of the desired count that stays up during a rollout. Default: 100, or 0 for DAEMON.
    #[schemars(range(min = 0, max = 100))]
    pub minimum_healthy_percent: Option<i32>,
    /// The share of the desired count that may run during a rollout. Default: 200, or 100 for DAEMON.
    #[schemars(range(min = 100))]
    pub maximum_percent: Option<i32>,
    /// How long the old tasks stay after all traffic has shifted. Not with Rolling. Default: 5.
    #[schemars(range(min = 0, max = 1440))]
    pub bake_time_minutes: Option<i32>,
    /// Settings of the Canary strategy.
    pub canary: Option<Canary>,
    /// Settings of the Linear strategy.
    pub linear: Option<Linear>,
    /// Manual holds a rollout until `ecs-operator promote`: BlueGreen before the shift, Canary and Linear
    /// at each step. Not with Rolling. Default: Automatic.
    pub promotion: Option<Promotion>,
    /// Services and jobs in this namespace. A new revision waits until they are Ready or Complete.
    #[schemars(length(max = 20))]
    #[serde(default)]
    pub after: Vec<Dependency>,
    /// CloudWatch alarms that fail a rollout when they fire.
    #[serde(default)]
    pub alarm_names: Vec<String>,
    /// When failing tasks fail a rollout.
    pub circuit_breaker: Option<CircuitBreaker>,
    /// Lets a rollout succeed before all its tasks are healthy. Only with Rolling.
    pub early_success_criteria: Option<EarlySuccess>,
    /// Lambda functions that ECS calls during a rollout, and that can fail it. Not with Rolling.
    #[schemars(length(max = 10))]
    #[serde(default)]
    pub lifecycle_hooks: Vec<LifecycleHook>,
    /// How long a deployment may make no progress, beyond the strategy's own waits. Default: 900.
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: Option<i32>,
    /// Rollback (the default) returns to the last good revision, or removes a failed first
    /// deployment. Keep leaves everything for inspection.
    pub on_failure: Option<OnFailure>,
    /// How many task definitions and revisions to keep, beside those in use. Default: 10.
    #[schemars(range(min = 1, max = 100))]
    pub revision_history_limit: Option<i32>,
    /// Tasks that must succeed, in order, before a new task definition is rolled out. They never
    /// run on a scale or a restart, or for a revision that has served before.
    #[schemars(length(max = 10))]
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub pre_deploy: Vec<PreDeploy>,
}

impl EcsServiceSpec {
    pub fn strategy(&self) -> Strategy {
        self.deployment.as_ref().and_then(|deployment| deployment.strategy).unwrap_or_default()
    }

    pub fn on_failure(&self) -> OnFailure {
        self.deployment.as_ref().and_then(|deployment| deployment.on_failure).unwrap_or_default()
    }

    pub fn revision_history_limit(&self) -> usize {
        let limit = self.deployment.as_ref().and_then(|deployment| deployment.revision_history_limit);
        limit.map_or(10, |limit| limit.max(1) as usize)
    }

    pub fn pre_deploy(&self) -> &[PreDeploy] {
        self.deployment.as_ref().map_or(&[], |deployment| &deployment.pre_deploy)
    }

    pub fn lifecycle_hooks(&self) -> &[LifecycleHook] {
        self.deployment.as_ref().map_or(&[], |deployment| &deployment.lifecycle_hooks)
    }

    pub fn after(&self) -> &[Dependency] {
        self.deployment.as_ref().map_or(&[], |deployment| &deployment.after)
    }

    pub fn is_promoted_by_hand(&self) -> bool {
        self.deployment.as_ref().is_some_and(|deployment| deployment.promotion == Some(Promotion::Manual))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Promotion {
    Automatic,
    Manual,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.service) != has(self.job)", "set either service or job"))]
pub struct Dependency {
    /// An EcsService, which has to have rolled out its present spec.
    #[schemars(length(min = 1, max = 63))]
    pub service: Option<String>,
    /// An EcsJob, which has to be Complete.
    #[schemars(length(min = 1, max = 63))]
    pub job: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Strategy {
    #[default]
    Rolling,
    BlueGreen,
    Canary,
    Linear,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
pub enum OnFailure {
    #[default]
    Rollback,
    Keep,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CircuitBreaker {
    /// How many tasks may fail. Default: half the desired count, but from 3 to 200.
    pub threshold_configuration: Option<Threshold>,
    /// Whether a task that becomes healthy sets the count of failures back to 0. Default: true.
    pub reset_on_healthy_task: Option<bool>,
}

impl CircuitBreaker {
    /// With ECS's defaults.
    pub fn filled(self) -> Self {
        let usual = Threshold { r#type: "BOUNDED_PERCENT".into(), value: 50 };
        Self {
            threshold_configuration: self.threshold_configuration.or(Some(usual)),
            reset_on_healthy_task: self.reset_on_healthy_task.or(Some(true)),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Threshold {
    /// COUNT is a number of tasks. The others are shares of the desired count, and BOUNDED_PERCENT comes to
    /// between 3 and 200 tasks.
    #[schemars(extend("enum" = ["COUNT", "BOUNDED_PERCENT", "UNBOUNDED_PERCENT"]))]
    pub r#type: String,
    /// The number or the percentage.
    #[schemars(range(min = 1))]
    pub value: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EarlySuccess {
    /// The share of the desired count that has to be healthy. It may not be below `minimumHealthyPercent`.
    #[schemars(range(min = 0, max = 100))]
    pub healthy_percent: i32,
    /// BLOCKING stops the old tasks before the rollout succeeds, and DEFERRED afterwards. Default: BLOCKING.
    #[schemars(extend("enum" = ["BLOCKING", "DEFERRED"]))]
    pub source_service_revision_cleanup: Option<String>,
}

impl EarlySuccess {
    pub fn filled(mut self) -> Self {
        self.source_service_revision_cleanup.get_or_insert("BLOCKING".into());
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleHook {
    /// The function's ARN.
    pub hook_target_arn: String,
    /// When it is called.
    #[schemars(length(min = 1, max = 8))]
    pub lifecycle_stages: Vec<LifecycleStage>,
    /// An object that the function is given in each call.
    #[serde(default)]
    #[schemars(schema_with = "free_form")]
    pub hook_details: Option<serde_json::Value>,
    /// An existing role with which ECS calls it. By default one is made.
    pub role_arn: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr, EnumString,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum LifecycleStage {
    ReconcileService,
    PreScaleUp,
    PostScaleUp,
    TestTrafficShift,
    PostTestTrafficShift,
    PreProductionTrafficShift,
    ProductionTrafficShift,
    PostProductionTrafficShift,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    /// The share of traffic that shifts first. Default: 10.
    #[schemars(range(min = 0.1, max = 100))]
    pub percent: Option<f64>,
    /// How long before the rest follows. Default: 5.
    #[schemars(range(min = 0, max = 1440))]
    pub wait_minutes: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Linear {
    /// The share of traffic that shifts at each step. Default: 20.
    #[schemars(range(min = 3, max = 100))]
    pub step_percent: Option<f64>,
    /// How long between steps. Default: 3.
    #[schemars(range(min = 0, max = 1440))]
    pub wait_minutes: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreDeploy {
    /// The step's name.
    #[schemars(regex(pattern = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"))]
    pub name: String,
    /// The essential container that runs the step. Optional if there is only one.
    pub container: Option<String>,
    /// Replaces the container's `args`.
    #[serde(default)]
    pub args: Vec<String>,
    /// Variables to add for this step.
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub env: Vec<PlainVariable>,
    /// How long the step may take before it is stopped and fails. Default: 600.
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlainVariable {
    /// The variable's name.
    pub name: String,
    /// Its value.
    pub value: String,
}
