//! How the service is rolled out.

use super::notes::Notes;
use super::wire;
use crate::api::{CircuitBreaker, Deployment, EarlySuccess, EcsServiceSpec, LifecycleHook, OnFailure, Strategy};
use crate::model::service_config::Rollout;

pub fn convert(service: &wire::Service, spec: &EcsServiceSpec, notes: &mut Notes) -> Deployment {
    let given = &service.deployment_configuration;
    if service.controller() != "ECS" {
        let why = format!("{}; the operator deploys through ECS's own controller", service.controller());
        notes.not_carried("deploymentController", why);
    }
    let is_blue_green = match given.strategy.as_deref() {
        None | Some("ROLLING") => false,
        Some("BLUE_GREEN") if spec.routes.is_empty() => true,
        Some(strategy) => {
            let why =
                format!("{strategy} needs a route through the environment's load balancer, so the strategy is Rolling");
            notes.not_carried("deploymentConfiguration.strategy", why);
            false
        }
    };
    let bake_minutes = given.bake_time_in_minutes;
    if !is_blue_green && bake_minutes.is_some_and(|minutes| minutes > 0) {
        let why = "the Rolling strategy has no bake time";
        notes.not_carried("deploymentConfiguration.bakeTimeInMinutes", why);
    }
    let alarms = &given.alarms;
    if !alarms.enable && !alarms.alarm_names.is_empty() {
        notes.not_carried("deploymentConfiguration.alarms", "they are turned off");
    }
    let usual = Rollout::of(spec);
    let breaker = given.deployment_circuit_breaker.as_ref().map(|breaker| &breaker.rest);
    Deployment {
        strategy: is_blue_green.then_some(Strategy::BlueGreen),
        minimum_healthy_percent: (given.minimum_healthy_percent).filter(|it| *it != usual.minimum_percent),
        maximum_percent: (given.maximum_percent).filter(|it| *it != usual.maximum_percent),
        bake_time_minutes: if is_blue_green { bake_minutes } else { None },
        alarm_names: if alarms.enable { alarms.alarm_names.clone() } else { Vec::new() },
        circuit_breaker: breaker.filter(|breaker| !has_ecs_defaults(breaker)).cloned(),
        early_success_criteria: early_success(&given.early_success_criteria),
        lifecycle_hooks: hooks(&given.lifecycle_hooks, is_blue_green, notes),
        on_failure: Some(on_failure(given, notes)),
        ..Default::default()
    }
}

fn has_ecs_defaults(breaker: &CircuitBreaker) -> bool {
    breaker.clone().filled() == CircuitBreaker::default().filled()
}

fn early_success(given: &wire::EarlySuccess) -> Option<EarlySuccess> {
    given.enable.then(|| EarlySuccess {
        healthy_percent: given.healthy_percent.unwrap_or(100),
        source_service_revision_cleanup: given.source_service_revision_cleanup.clone(),
    })
}

fn hooks(given: &[wire::Hook], is_blue_green: bool, notes: &mut Notes) -> Vec<LifecycleHook> {
    let mut hooks = Vec::new();
    for (index, hook) in given.iter().enumerate() {
        let field = format!("deploymentConfiguration.lifecycleHooks[{index}]");
        match hook.target_type.as_deref() {
            None | Some("AWS_LAMBDA") if is_blue_green => hooks.push(hook.rest.clone()),
            None | Some("AWS_LAMBDA") => notes.not_carried(field, "the Rolling strategy has no hooks"),
            Some(_) => notes.not_carried(field, "only Lambda hooks are; use deployment.promotion to pause a rollout"),
        }
    }
    hooks
}

/// ECS has one switch for the circuit breaker and one for alarms, and the operator one for both.
fn on_failure(given: &wire::DeploymentConfiguration, notes: &mut Notes) -> OnFailure {
    let breaker = given.deployment_circuit_breaker.as_ref();
    let breaker = breaker.filter(|it| it.enable).map(|it| it.rollback);
    let alarms = given.alarms.enable.then_some(given.alarms.rollback);
    let rolls_back = breaker.or(alarms).unwrap_or(true);
    if breaker.is_none() {
        let outcome = if rolls_back { "rolls it back" } else { "reports it" };
        let how = format!("it is off, but the operator always detects a failed rollout, and {outcome}");
        notes.changed("deploymentConfiguration.deploymentCircuitBreaker", how);
    }
    if alarms.is_some_and(|alarms| alarms != rolls_back) {
        let how = "it follows the circuit breaker's, since onFailure covers both";
        notes.changed("deploymentConfiguration.alarms.rollback", how);
    }
    if rolls_back { OnFailure::Rollback } else { OnFailure::Keep }
}
