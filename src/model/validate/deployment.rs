//! How a revision is rolled out, and its pre-deploy steps.

use super::{deciding_container, forbid, overrides};
use crate::api::{EcsServiceSpec, Strategy};
use crate::model::Problems;
use crate::model::service_config::Rollout;

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    let Some(deployment) = &spec.deployment else {
        return;
    };
    let strategy = spec.strategy();
    let rollout = Rollout::of(spec);
    let misplaced = [
        ("canary", deployment.canary.is_some() && strategy != Strategy::Canary),
        ("linear", deployment.linear.is_some() && strategy != Strategy::Linear),
        ("bakeTimeMinutes", deployment.bake_time_minutes.is_some() && strategy == Strategy::Rolling),
        ("promotion", spec.is_promoted_by_hand() && strategy == Strategy::Rolling),
        // AWS does not say that a rolling deployment calls them, and one that is skipped would let any release through.
        ("lifecycleHooks", !deployment.lifecycle_hooks.is_empty() && strategy == Strategy::Rolling),
        ("earlySuccessCriteria", deployment.early_success_criteria.is_some() && strategy != Strategy::Rolling),
    ];
    forbid(problems, "spec.deployment", misplaced, &format!("it does not apply to the {strategy:?} strategy"));
    let mut refuse = |field, wrong: bool, why| forbid(problems, "spec.deployment", [(field, wrong)], why);
    let stuck = rollout.minimum_percent == 100 && rollout.maximum_percent == 100;
    refuse("maximumPercent", stuck, "with minimumHealthyPercent also 100, ECS could neither start nor stop a task");
    let is_too_early = rollout.early_success.as_ref().is_some_and(|it| it.healthy_percent < rollout.minimum_percent);
    refuse("earlySuccessCriteria.healthyPercent", is_too_early, "it may not be below minimumHealthyPercent");
    let threshold = rollout.breaker.as_ref().and_then(|breaker| breaker.threshold_configuration.as_ref());
    let is_no_share = threshold.is_some_and(|it| it.r#type != "COUNT" && it.value > 100);
    refuse("circuitBreaker.thresholdConfiguration.value", is_no_share, "a percentage is at most 100");
    let foreign = spec.routes.iter().any(|route| route.target_group_arn.is_some());
    refuse(
        "strategy",
        strategy != Strategy::Rolling && foreign,
        "a route with targetGroupArn needs the Rolling strategy",
    );
    refuse(
        "strategy",
        rollout.step.is_some() && !spec.has_forwarding_route(),
        "Canary and Linear shift traffic, so they need a route",
    );
    refuse(
        "promotion",
        spec.is_promoted_by_hand() && !spec.has_forwarding_route(),
        "it holds up a shift of traffic, so it needs a route",
    );

    let canary = deployment.canary.as_ref().and_then(|canary| canary.percent);
    let linear = deployment.linear.as_ref().and_then(|linear| linear.step_percent);
    let is_too_fine = |percent: f64| (percent * 10.0).round() / 10.0 != percent;
    let shares =
        [("canary.percent", canary.is_some_and(is_too_fine)), ("linear.stepPercent", linear.is_some_and(is_too_fine))];
    forbid(problems, "spec.deployment", shares, "ECS takes only multiples of 0.1");
    for (index, name) in deployment.alarm_names.iter().enumerate() {
        if !(1..=255).contains(&name.chars().count()) {
            problems.add(format!("spec.deployment.alarmNames[{index}]"), "an alarm's name has 1 to 255 characters");
        }
    }

    for (index, step) in deployment.pre_deploy.iter().enumerate() {
        let field = format!("spec.deployment.preDeploy[{index}]");
        let container =
            problems.take(format!("{field}.container"), deciding_container(spec, step.container.as_deref()));
        overrides(&field, container.unwrap_or_default(), &step.args, &step.env, problems);
    }
}
