//! The circuit breaker's threshold, early success and Lambda hooks.
//!
//! A service may have got them from someone else. Each stays as it is until a spec has set it, which a tag records.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_ecs::types::{self as sdk, DeploymentLifecycleHookTargetType};
use aws_smithy_types::{Document, Number};
use itertools::Itertools;
use serde_json::Value;

use crate::api::{CircuitBreaker, EarlySuccess, LifecycleHook, Strategy, Threshold};
use crate::aws::Result;
use crate::model::service_config::{Rollout, Setting};
use crate::model::tags;
use crate::resources::common::text;
use crate::rollout::evidence::LiveService;

/// A reply without a percentage is taken to ask for every task to be healthy.
const DEFAULT_HEALTHY_PERCENT: i32 = 100;

pub fn is_marked(live: &LiveService, setting: Setting) -> bool {
    live.tags.get(tags::SETTINGS).is_some_and(|names| names.split(' ').contains(&<&str>::from(setting)))
}

/// The tag's value for a service whose spec has the `stated` settings. ECS may yet roll back to an earlier one's.
pub fn mark(stated: &BTreeSet<Setting>, live: Option<&LiveService>) -> Option<String> {
    let remains = |setting: &Setting| {
        live.is_some_and(|live| {
            is_marked(live, *setting)
                && (live.config.rollout.settings().contains(setting) || !live.state.is_rolled_out())
        })
    };
    let ours = Setting::ALL.into_iter().filter(|setting| stated.contains(setting) || remains(setting));
    Some(ours.map(<&str>::from).join(" ")).filter(|names| !names.is_empty())
}

/// `wanted` with the live value of each setting that is not ours.
pub fn keeping_foreign(wanted: &Rollout, live: &LiveService) -> Rollout {
    let is_foreign = |setting| !wanted.settings().contains(&setting) && !is_marked(live, setting);
    let source = |setting| if is_foreign(setting) { &live.config.rollout } else { wanted };
    // ECS has early success only for rolling deployments.
    let is_rolling = wanted.strategy == Strategy::Rolling;
    Rollout {
        breaker: source(Setting::CircuitBreaker).breaker.clone().and_then(unless_default),
        early_success: if is_rolling { source(Setting::EarlySuccessCriteria).early_success.clone() } else { None },
        hooks: source(Setting::LifecycleHooks).hooks.clone(),
        ..wanted.clone()
    }
}

fn unless_default(breaker: CircuitBreaker) -> Option<CircuitBreaker> {
    (breaker != CircuitBreaker::default().filled()).then_some(breaker)
}

/// None for ECS's defaults.
pub fn read_breaker(given: &sdk::DeploymentCircuitBreaker) -> Option<CircuitBreaker> {
    let threshold =
        given.threshold_configuration().map(|it| Threshold { r#type: it.r#type.to_string(), value: it.value });
    let found =
        CircuitBreaker { threshold_configuration: threshold, reset_on_healthy_task: given.reset_on_healthy_task };
    unless_default(found.filled())
}

pub fn breaker(wanted: &Rollout, live: &Rollout) -> Result<sdk::DeploymentCircuitBreaker> {
    let mut request =
        sdk::DeploymentCircuitBreaker::builder().enable(wanted.circuit_breaker).rollback(wanted.rolls_back);
    if wanted.breaker.is_some() || live.breaker.is_some() {
        let whole = wanted.breaker.clone().unwrap_or_default().filled();
        let threshold = whole.threshold_configuration.unwrap_or_default();
        let threshold =
            sdk::ThresholdConfiguration::builder().r#type(threshold.r#type.as_str().into()).value(threshold.value);
        request =
            request.threshold_configuration(threshold.build()?).set_reset_on_healthy_task(whole.reset_on_healthy_task);
    }
    Ok(request.build())
}

pub fn read_early_success(given: &sdk::DeploymentEarlySuccessCriteria) -> Option<EarlySuccess> {
    let found = EarlySuccess {
        healthy_percent: given.healthy_percent.unwrap_or(DEFAULT_HEALTHY_PERCENT),
        source_service_revision_cleanup: given.source_service_revision_cleanup().map(ToString::to_string),
    };
    given.enable.then(|| found.filled())
}

pub fn early_success(wanted: Option<&EarlySuccess>) -> sdk::DeploymentEarlySuccessCriteria {
    let cleanup = wanted.and_then(|it| it.source_service_revision_cleanup.as_deref());
    (sdk::DeploymentEarlySuccessCriteria::builder().enable(wanted.is_some()))
        .set_healthy_percent(wanted.map(|it| it.healthy_percent))
        .set_source_service_revision_cleanup(cleanup.map(Into::into))
        .build()
}

pub fn is_lambda(hook: &sdk::DeploymentLifecycleHook) -> bool {
    hook.target_type().is_none_or(|kind| *kind == DeploymentLifecycleHookTargetType::AwsLambda)
}

pub fn read_hook(given: &sdk::DeploymentLifecycleHook) -> LifecycleHook {
    LifecycleHook {
        hook_target_arn: text(given.hook_target_arn()),
        lifecycle_stages: given.lifecycle_stages().iter().filter_map(|stage| stage.as_str().parse().ok()).collect(),
        hook_details: given.hook_details().map(to_json),
        role_arn: given.role_arn.clone(),
    }
}

pub fn hook(wanted: &LifecycleHook) -> sdk::DeploymentLifecycleHook {
    (sdk::DeploymentLifecycleHook::builder().hook_target_arn(&wanted.hook_target_arn))
        .set_role_arn(wanted.role_arn.clone())
        .set_lifecycle_stages(Some(wanted.lifecycle_stages.iter().map(|stage| <&str>::from(stage).into()).collect()))
        .set_hook_details(wanted.hook_details.as_ref().map(to_document))
        .build()
}

fn to_document(value: &Value) -> Document {
    match value {
        Value::Null => Document::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(whole), _) => Number::PosInt(whole).into(),
            (_, Some(whole)) => Number::NegInt(whole).into(),
            _ => Number::Float(number.as_f64().unwrap_or_default()).into(),
        },
        Value::Array(items) => Document::Array(items.iter().map(to_document).collect()),
        Value::Object(fields) => {
            HashMap::from_iter(fields.iter().map(|(key, it)| (key.clone(), to_document(it)))).into()
        }
    }
}

fn to_json(document: &Document) -> Value {
    match document {
        Document::Null => Value::Null,
        Document::Bool(flag) => (*flag).into(),
        Document::String(text) => text.as_str().into(),
        Document::Number(Number::PosInt(whole)) => (*whole).into(),
        Document::Number(Number::NegInt(whole)) => (*whole).into(),
        Document::Number(Number::Float(number)) => (*number).into(),
        Document::Array(items) => items.iter().map(to_json).collect(),
        Document::Object(fields) => {
            fields.iter().sorted_by_key(|(key, _)| *key).map(|(key, it)| (key, to_json(it))).collect()
        }
    }
}
