//! The lifecycle hook at which ECS waits for a promotion.

use aws_sdk_ecs::types::{
    self as sdk, DeploymentLifecycleHook, DeploymentLifecycleHookAction, DeploymentLifecycleHookStage,
    DeploymentLifecycleHookStatus, DeploymentLifecycleHookTargetType,
};

use crate::resources::common::time;
use crate::rollout::promotion::Pause;

/// The longest that ECS allows, which is 14 days.
const TIMEOUT_MINUTES: i32 = 20_160;
const STAGE: DeploymentLifecycleHookStage = DeploymentLifecycleHookStage::PreProductionTrafficShift;

pub fn ours() -> DeploymentLifecycleHook {
    let timeout = sdk::DeploymentLifecycleHookTimeoutConfiguration::builder()
        .timeout_in_minutes(TIMEOUT_MINUTES)
        .action(DeploymentLifecycleHookAction::Rollback);
    DeploymentLifecycleHook::builder()
        .target_type(DeploymentLifecycleHookTargetType::Pause)
        .lifecycle_stages(STAGE)
        .timeout_configuration(timeout.build())
        .build()
}

pub fn is_ours(hook: &DeploymentLifecycleHook) -> bool {
    hook.target_type() == Some(&DeploymentLifecycleHookTargetType::Pause)
        && hook.lifecycle_stages() == [STAGE]
        && hook.timeout_configuration().and_then(|timeout| timeout.timeout_in_minutes()) == Some(TIMEOUT_MINUTES)
}

/// Whether someone else's hook can pause a deployment.
pub fn has_foreign(configuration: Option<&sdk::DeploymentConfiguration>) -> bool {
    let mut hooks = configuration.iter().flat_map(|configuration| configuration.lifecycle_hooks());
    hooks.any(|hook| !is_ours(hook) && !super::settings::is_lambda(hook))
}

/// ECS does not say which hook a deployment waits at, so none counts as ours if it has other pauses.
pub fn pause(deployment: &sdk::ServiceDeployment, percent: f64) -> Option<Pause> {
    let is_waiting = deployment.status() == Some(&sdk::ServiceDeploymentStatus::InProgress)
        && !has_foreign(deployment.deployment_configuration());
    if !is_waiting {
        return None;
    }
    let mut hooks = deployment.lifecycle_hook_details().iter();
    let hook = hooks.find(|hook| hook.status() == Some(&DeploymentLifecycleHookStatus::AwaitingAction))?;
    Some(Pause { hook_id: hook.hook_id.clone()?, percent, expires: hook.expires_at().map(|at| time(Some(at))) })
}
