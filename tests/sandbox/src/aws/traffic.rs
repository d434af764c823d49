//! The invariant that no route loses its traffic.
//!
//! Once a rule has served, every target group to which it gives weight must hold a healthy task
//! that the load balancer can reach, unless the user or the test is the cause.

use std::collections::BTreeMap;

use super::{
    ec2::Ec2,
    elb::{Elb, Health, Target},
    state::Scope,
};

#[derive(Default)]
pub struct Traffic {
    /// Whether rules or security groups have changed since the last check.
    pub rewired: bool,
    /// For each rule that serves, a task that does so.
    serving: BTreeMap<String, Target>,
}

/// With `excused`, the test has just done something, and a gap is not held against anyone.
pub fn check(scope: &mut Scope, excused: bool) {
    scope.traffic.rewired = false;
    let before = std::mem::take(&mut scope.traffic.serving);
    if !scope.settings.watch_traffic {
        return;
    }
    for (arn, rule) in scope.elb.rules.iter().filter(|(_, rule)| !rule.forwards.is_empty()) {
        let weighted = rule.forwards.iter().filter(|(_, weight)| *weight > 0);
        let servers: Result<Vec<_>, _> = weighted.map(|(group, _)| server(scope.elb, scope.ec2, group)).collect();
        let gap = match servers.as_deref() {
            Ok([target, ..]) => {
                scope.traffic.serving.insert(arn.clone(), (*target).clone());
                continue;
            }
            Ok([]) => "every weight is 0",
            Err(gap) => gap,
        };
        let Some(last) = before.get(arn) else {
            continue;
        };
        if !excused && !scope.after_fault && scope.ecs.should_serve(&last.revision) {
            scope.violations.push(format!("traffic to {} was dropped at {arn}: {gap}", last.revision.service));
        }
    }
}

fn server<'a>(elb: &'a Elb, ec2: &Ec2, group: &str) -> Result<&'a Target, String> {
    let targets = elb.groups.get(group).into_iter().flat_map(|group| group.targets.values());
    let mut healthy = targets.filter(|target| target.health == Health::Healthy).peekable();
    if healthy.peek().is_none() {
        return Err(format!("{group} has no healthy task"));
    }
    healthy
        .find(|target| elb.reaches(ec2, group, &target.revision.network, target.port))
        .ok_or_else(|| format!("security groups keep the load balancer from the tasks in {group}"))
}
