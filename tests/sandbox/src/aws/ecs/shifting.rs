//! How ECS moves a rule's weights in a blue/green, linear or canary deployment.

use serde_json::Value;

use super::revision::{Revision, Shift};
use crate::aws::{iam, json::Fields, state::Scope};

/// The first step's percentage, each further step's, and the minutes between them.
pub fn shift_plan(configuration: &Value) -> (f64, f64, f64) {
    let number = |block: &str, key| configuration[block].number(key).unwrap_or(0.0);
    match configuration.text("strategy") {
        "CANARY" => (
            number("canaryConfiguration", "canaryPercent"),
            100.0,
            number("canaryConfiguration", "canaryBakeTimeInMinutes"),
        ),
        "LINEAR" => {
            let step = number("linearConfiguration", "stepPercent");
            (step, step, number("linearConfiguration", "stepBakeTimeInMinutes"))
        }
        _ => (100.0, 100.0, 0.0),
    }
}

pub fn shift_traffic(scope: &mut Scope, revision: &Revision, percent: f64) {
    shift_rules(scope, revision, percent, |shift| &shift.rule);
}

pub fn shift_test_traffic(scope: &mut Scope, revision: &Revision, percent: f64) {
    shift_rules(scope, revision, percent, |shift| &shift.test_rule);
}

fn shift_rules(scope: &mut Scope, revision: &Revision, percent: f64, rule: fn(&Shift) -> &String) {
    // Weights are whole numbers up to 999, so a fraction needs a finer scale.
    let total = if percent.fract() == 0.0 { 100.0 } else { 999.0 };
    let weight = (percent * total / 100.0).ceil();
    for binding in &revision.bindings {
        if let Some(shift) = &binding.shift {
            scope.elb.set_weights(
                rule(shift),
                &[(&binding.target_group, weight as u32), (&shift.other_group, (total - weight) as u32)],
            );
        }
    }
}

pub fn miswiring(scope: &Scope, revision: &Revision) -> Option<String> {
    revision.bindings.iter().zip(revision.fields.list("loadBalancers")).find_map(|(binding, entry)| {
        let (shift, advanced) = (binding.shift.as_ref()?, &entry["advancedConfiguration"]);
        let idle = scope.elb.weight(&shift.rule, &binding.target_group);
        let on_test_rule = scope.elb.weight(advanced.text("testListenerRule"), &binding.target_group).is_some();
        let live = scope.elb.weight(&shift.rule, &shift.other_group);
        let role = advanced.text("roleArn");
        if !scope.roles.is_assumable_by(role, iam::ECS) {
            Some(format!("ECS was unable to manage the ELB resources due to missing permissions on ECS Infrastructure Role '{role}'."))
        } else if live.is_none() || idle.is_none() && !on_test_rule {
            Some("Both targetGroup and alternateTargetGroup must be associated with the productionListenerRule or testListenerRule.".to_owned())
        } else {
            (live == Some(0) || idle > Some(0)).then(|| "The productionListenerRule must have exactly one target group serving traffic.".to_owned())
        }
    })
}
