//! A task as a target of its load balancers.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{
    definitions::Definition,
    revision::{Binding, Revision},
    script::{Behaviour, Script},
    task::Task,
};
use crate::aws::{
    elb::{Health, Target, TargetGroup},
    json::Fields,
    request::Request,
    state::Scope,
};

const DYNAMIC_PORTS: std::ops::Range<i64> = 32_768..61_000;

impl Task {
    /// Each task is registered with its own port, whatever the group's is.
    pub fn register_targets(&self, scope: &mut Scope) {
        let definition = &self.revision.definition;
        for binding in &self.revision.bindings {
            let (id, port) = match definition.is_awsvpc() {
                true => (self.address.clone(), binding.port),
                false => (format!("i-{:.17}", self.id()), host_port(definition, binding.port)),
            };
            let (health, changing_since) = (Health::Initial, Some(Instant::now()));
            let target = Target { id, port, health, changing_since, revision: self.revision.clone() };
            if let Some(group) = scope.elb.groups.get_mut(&binding.target_group) {
                group.targets.insert(self.arn.clone(), target);
            }
        }
    }

    pub fn target<'a>(&self, scope: &'a Scope, binding: &Binding) -> Option<&'a Target> {
        scope.elb.groups.get(&binding.target_group)?.targets.get(&self.arn)
    }

    /// Lets the load balancer check it, and returns its health; nothing if none uses the target group.
    /// The health changes once as many checks in a row as the group's threshold have disagreed with it.
    pub fn check_target(&self, scope: &mut Scope, binding: &Binding, behaviour: &Behaviour) -> Option<Health> {
        let group = scope.elb.groups.get(&binding.target_group)?;
        let target = group.targets.get(&self.arn)?;
        let found = self.probe(scope, binding, group, behaviour);
        let (health, changing_since) = match found.clone().unwrap_or(Health::Initial) {
            health if health == target.health => (health, None),
            health @ (Health::Initial | Health::Unused) => (health, None),
            health => {
                let since = target.changing_since.unwrap_or_else(Instant::now);
                let is_noticed = scope.checks_at_once && target.health == Health::Healthy;
                match is_noticed || scope.has_passed(group.time_to_become(&health), since) {
                    true => (health, None),
                    false => (target.health.clone(), Some(since)),
                }
            }
        };
        if (&health, changing_since) != (&target.health, target.changing_since) {
            scope.elb.set_health(&binding.target_group, &self.arn, health.clone(), changing_since);
        }
        found.map(|_| health)
    }

    /// What one check finds now, by the group's present settings.
    fn probe(&self, scope: &Scope, binding: &Binding, group: &TargetGroup, behaviour: &Behaviour) -> Option<Health> {
        let balancer = scope.elb.balancer_of(&binding.target_group)?;
        if balancer.provisioning_since.is_some() {
            return Some(Health::Initial);
        }
        if self.zone.as_ref().is_some_and(|zone| !balancer.is_in_zone(scope.ec2, zone)) {
            return Some(Health::Unused);
        }
        let unhealthy = |reason: &str, description: &str| {
            Some(Health::Unhealthy { reason: reason.to_owned(), description: description.to_owned() })
        };
        if !scope.elb.reaches(scope.ec2, &binding.target_group, &self.revision.network, binding.port) {
            return unhealthy("Target.Timeout", "Request timed out");
        }
        let port = match group.description.int("HealthCheckPort") {
            Some(port) => container_port(&self.revision.definition, port),
            None => Some(binding.port),
        };
        let path = group.description.text("HealthCheckPath");
        let Some((port, status)) = port.and_then(|port| Some((port, self.revision.status(scope.script, port, path)?)))
        else {
            return unhealthy("Target.FailedHealthChecks", "Health checks failed");
        };
        if let Behaviour::FailsTargetHealthCheck { reason, description } = behaviour {
            return unhealthy(reason, description);
        }
        // An image whose paths no test has named gives whatever answer the check expects.
        let has_paths = matches!(self.revision.behaviour_at(scope.script, port), Behaviour::Serves { .. });
        if has_paths && !group.accepts_status(status) {
            let description = format!("Health checks failed with these codes: [{status}]");
            return unhealthy("Target.ResponseCodeMismatch", &description);
        }
        Some(Health::Healthy)
    }

    /// Whether the deregistration delay of each group that it is in has passed.
    pub fn has_drained(&self, scope: &Scope) -> bool {
        let groups = self.revision.bindings.iter().filter_map(|binding| scope.elb.groups.get(&binding.target_group));
        let delays = groups.filter(|group| group.targets.contains_key(&self.arn)).map(|it| it.deregistration_delay());
        scope.has_passed(delays.max().unwrap_or(Duration::ZERO), self.since)
    }
}

impl Revision {
    /// The status with which its tasks answer a request at a container's port; none if nothing listens there.
    pub fn status(&self, script: &Script, port: i64, path: &str) -> Option<u16> {
        self.behaviour_at(script, port).status(port, path)
    }

    /// That of the container which maps the port, or else of the first.
    fn behaviour_at<'a>(&self, script: &'a Script, port: i64) -> &'a Behaviour {
        let containers = self.definition.containers();
        let maps_port =
            |container: &&Value| container.list("portMappings").iter().any(|it| it["containerPort"] == port);
        script.behaviour(containers.iter().find(maps_port).unwrap_or(&containers[0]).text("image"))
    }
}

/// After a write to ELB, wakes the services whose targets are now checked differently, at last, or no longer.
pub fn wake_for_health_checks(scope: &mut Scope, request: &Request) {
    let modified = request.params.maybe("TargetGroupArn").filter(|_| request.action == "ModifyTargetGroup");
    for (arn, group) in &scope.elb.groups {
        for target in group.targets.values() {
            let is_outdated = group.users.is_empty() != (target.health == Health::Initial) || modified == Some(arn);
            if is_outdated && !scope.ecs.awake.contains(&target.revision.service) {
                scope.ecs.awake.insert(target.revision.service.clone());
            }
        }
    }
}

fn mappings(definition: &Definition) -> impl Iterator<Item = &Value> {
    definition.containers().iter().flat_map(|container| container.list("portMappings"))
}

fn host_port(definition: &Definition, container_port: i64) -> i64 {
    let mapping = mappings(definition).find(|mapping| mapping["containerPort"] == container_port);
    let fixed = mapping.and_then(|mapping| mapping.int("hostPort")).filter(|port| *port != 0);
    fixed.unwrap_or_else(|| fastrand::i64(DYNAMIC_PORTS))
}

/// A check goes to the target's own address, where a bridged container has only its host ports.
fn container_port(definition: &Definition, checked_port: i64) -> Option<i64> {
    if matches!(definition.body.text("networkMode"), "awsvpc" | "host") {
        return Some(checked_port);
    }
    mappings(definition).find(|mapping| mapping["hostPort"] == checked_port)?.int("containerPort")
}
