//! One task's life: starting, health checks and stopping.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{
    revision::Revision,
    script::{Behaviour, Script},
    task::{Phase, Stop, Task},
};
use crate::aws::{
    elb::{Health, ZONE_NOT_ENABLED},
    json::Fields,
    state::Scope,
};

/// In AWS's time, how long a task without a load balancer runs before it counts as healthy.
const UNCHECKED_TIME: Duration = Duration::from_secs(40);

/// The container that decides how a task fares, and what it does.
pub fn behaviour<'a>(script: &'a Script, revision: &'a Revision) -> (&'a Value, &'a Behaviour) {
    let containers = revision.definition.containers();
    let mut scripted = containers.iter().map(|container| (container, script.behaviour(container.text("image"))));
    let decisive = scripted.find(|(container, behaviour)| match behaviour {
        Behaviour::Healthy | Behaviour::Serves { .. } => false,
        Behaviour::Exit(_)
        | Behaviour::CrashLoop(_)
        | Behaviour::OutOfMemory
        | Behaviour::FailsContainerHealthCheck => container.flag("essential"),
        _ => true,
    });
    decisive.unwrap_or((&containers[0], &Behaviour::Healthy))
}

impl Task {
    /// Returns what its service should report, if anything.
    pub fn advance(&mut self, scope: &mut Scope, grace: Duration) -> Option<String> {
        let revision = self.revision.clone();
        let (container, behaviour) = behaviour(scope.script, &revision);
        let command = self.origin["overrides"]["containerOverrides"][0]["command"][0].as_str();
        let scripted = command.and_then(|word| scope.script.commands.get(word)).filter(|_| self.is_running());
        let behaviour = scripted.unwrap_or(behaviour);
        let in_service = !revision.service.is_empty();
        match self.phase {
            Phase::Pending if in_service && *behaviour == Behaviour::NeverFinishes => {}
            Phase::Pending if !scope.has_passed(self.start_time, self.since) => {}
            Phase::Pending => match launch_failure(scope, self, container, behaviour) {
                Some(stop) => {
                    let event = match stop.reason.starts_with("ECS was unable") {
                        true => format!("failed to launch a task with (error {}).", stop.reason),
                        false => format!("was unable to place a task. Reason: {}.", stop.reason),
                    };
                    self.end(scope, stop);
                    return Some(event);
                }
                None => self.start(scope),
            },
            Phase::Running if !in_service && !scope.timer.has_lasted(scope.settings.task_run_time, self.since) => {}
            Phase::Running => match exit(container, behaviour, in_service) {
                Some(stop) => {
                    if let Some(code) = stop.exit_code {
                        self.log(scope, container, &format!("exiting with code {code}"));
                    }
                    self.end(scope, stop);
                }
                None if in_service => return self.check_health(scope, behaviour, grace),
                None => {}
            },
            Phase::Draining if self.has_drained(scope) => self.finish(scope),
            Phase::Draining | Phase::Stopped => {}
        }
        None
    }

    fn start(&mut self, scope: &mut Scope) {
        self.is_guarded = scope.settings.guard_duty && self.revision.is_fargate();
        (self.phase, self.since, self.started_at) = (Phase::Running, Instant::now(), Some(scope.clock.seconds()));
        for container in self.revision.definition.containers() {
            self.log(scope, container, &format!("starting {}", container.text("image")));
        }
        self.register_targets(scope);
    }

    fn log(&self, scope: &mut Scope, container: &Value, line: &str) {
        if let Some(group) = log_group(container) {
            let stream = match container["logConfiguration"]["options"].maybe("awslogs-stream-prefix") {
                Some(prefix) => format!("{prefix}/{}/{}", container.text("name"), self.id()),
                None => self.id().to_owned(),
            };
            scope.logs.write(group, &stream, line, scope.clock.millis());
        }
    }

    fn check_health(&mut self, scope: &mut Scope, behaviour: &Behaviour, grace: Duration) -> Option<String> {
        self.fails_container_check = *behaviour == Behaviour::FailsContainerHealthCheck;
        let mut failure = self
            .fails_container_check
            .then(|| ("Task failed container health checks".to_owned(), "failed container health checks.".to_owned()));
        let mut awaits_check = self.revision.bindings.is_empty() && !scope.has_passed(UNCHECKED_TIME, self.since);
        for binding in &self.revision.bindings {
            let (group, port) = (&binding.target_group, binding.port);
            let found = self.check_target(scope, binding, behaviour);
            awaits_check |= found == Some(Health::Initial);
            let health = found.unwrap_or(Health::Initial);
            let complaint = match &health {
                Health::Unhealthy { description, .. } => Some(description.as_str()),
                Health::Unused => Some(ZONE_NOT_ENABLED),
                _ => None,
            };
            if let Some(description) = complaint {
                failure = Some((
                    format!("Task failed ELB health checks in (target-group {group})"),
                    format!("(port {port}) is unhealthy in (target-group {group}) due to (reason {description})."),
                ));
            }
        }
        // A target is checked afresh when its group gets a rule again. That takes nothing from a healthy task.
        self.healthy = failure.is_none() && (self.healthy || !awaits_check);
        let Some((reason, event)) = failure else {
            self.unhealthy_since = None;
            return None;
        };
        let unhealthy_since = *self.unhealthy_since.get_or_insert_with(Instant::now);
        let patience = scope.settings.unhealthy_time;
        if !scope.timer.has_lasted(patience, unhealthy_since) || !scope.timer.has_lasted(grace + patience, self.since) {
            return None;
        }
        self.drain(scope, Stop::failure("ServiceSchedulerInitiated", reason));
        Some(format!("(task {}) {event}", self.id()))
    }

    /// Takes it out of its target groups; it stops once it has drained.
    pub fn drain(&mut self, scope: &mut Scope, stop: Stop) {
        if !self.is_wanted() {
            return;
        }
        (self.phase, self.healthy, self.stop) = (Phase::Draining, false, Some(stop));
        self.since = Instant::now();
        for binding in &self.revision.bindings {
            scope.elb.set_health(&binding.target_group, &self.arn, Health::Draining, None);
        }
    }

    fn end(&mut self, scope: &mut Scope, stop: Stop) {
        self.drain(scope, stop);
        self.finish(scope);
    }

    fn finish(&mut self, scope: &mut Scope) {
        (self.phase, self.since, self.stopped_at) = (Phase::Stopped, Instant::now(), Some(scope.clock.seconds()));
        if let Some(subnet) = &self.subnet {
            scope.ec2.release_address(subnet);
        }
        for binding in &self.revision.bindings {
            if let Some(group) = scope.elb.groups.get_mut(&binding.target_group) {
                group.targets.remove(&self.arn);
            }
        }
    }
}

fn log_group(container: &Value) -> Option<&str> {
    let logging = &container["logConfiguration"];
    logging["options"].maybe("awslogs-group").filter(|_| logging["logDriver"] == "awslogs")
}

fn launch_failure(scope: &Scope, task: &Task, container: &Value, behaviour: &Behaviour) -> Option<Stop> {
    let revision = &task.revision;
    let (image, body) = (container.text("image"), &revision.definition.body);
    let reason = match behaviour {
        Behaviour::ImageNotFound => format!(
            "CannotPullContainerError: pull image manifest has been retried 1 time(s): failed to resolve ref {image}: {image}: not found"
        ),
        Behaviour::NoRouteToRegistry => format!(
            "CannotPullContainerError: pull image manifest has been retried 5 time(s): failed to resolve ref {image}: failed to do request: dial tcp 192.0.2.1:443: i/o timeout"
        ),
        Behaviour::SecretNotReadable => unreadable_secret(
            container["secrets"][0].text("valueFrom"),
            "AccessDeniedException: not authorized to perform: secretsmanager:GetSecretValue",
        ),
        Behaviour::RoleNotAssumable => {
            unassumable_role(body.maybe("taskRoleArn").unwrap_or(body.text("executionRoleArn")))
        }
        _ => missing_prerequisite(scope, revision).or_else(|| task.lack_of_address())?,
    };
    let detail = reason.starts_with("CannotPull").then(|| reason.clone());
    Some(Stop { container: container.text("name").to_owned(), detail, ..Stop::failure("TaskFailedToStart", reason) })
}

fn missing_prerequisite(scope: &Scope, revision: &Revision) -> Option<String> {
    let definition = &revision.definition;
    let mut roles = ["executionRoleArn", "taskRoleArn"].into_iter().filter_map(|key| definition.body.maybe(key));
    if let Some(role) = roles.find(|role| !scope.roles.is_assumable_by(role, "ecs-tasks.amazonaws.com")) {
        return Some(unassumable_role(role));
    }
    for container in definition.containers() {
        let creates_group = container["logConfiguration"]["options"].flag("awslogs-create-group");
        if log_group(container).is_some_and(|group| !creates_group && !scope.logs.has_group(group)) {
            return Some("ResourceInitializationError: failed to validate logger args: create stream has been retried 1 times: failed to create Cloudwatch log stream: ResourceNotFoundException: The specified log group does not exist.".to_owned());
        }
        if let Some(secret) = container
            .list("secrets")
            .iter()
            .map(|secret| secret.text("valueFrom"))
            .find(|secret| scope.secrets.is_unreadable(secret))
        {
            return Some(unreadable_secret(
                secret,
                "ResourceNotFoundException: Secrets Manager can't find the specified secret.",
            ));
        }
    }
    if let Some(group) = revision.network.groups.iter().find(|group| !scope.ec2.groups.contains_key(*group)) {
        return Some(format!(
            "Unexpected EC2 error while attempting to Create Network Interface: InvalidGroup.NotFound: The security group '{group}' does not exist"
        ));
    }
    let missing = revision.bindings.iter().find(|binding| !scope.elb.groups.contains_key(&binding.target_group))?;
    Some(format!(
        "Failed to register targets in (target-group {}) with (error The target group does not exist)",
        missing.target_group
    ))
}

fn unreadable_secret(secret: &str, cause: &str) -> String {
    format!(
        "ResourceInitializationError: unable to pull secrets or registry auth: execution resource retrieval failed: unable to retrieve secret from asm: service call has been retried 1 time(s): failed to fetch secret {secret} from secrets manager: {cause}"
    )
}

fn unassumable_role(role: &str) -> String {
    format!(
        "ECS was unable to assume the role '{role}' that was provided for this task. Please verify that the role being passed has the proper trust relationship and permissions and that your IAM user has permissions to pass this role."
    )
}

fn exit(container: &Value, behaviour: &Behaviour, in_service: bool) -> Option<Stop> {
    let (exit_code, detail) = match behaviour {
        Behaviour::Exit(code) | Behaviour::CrashLoop(code) => (*code, None),
        Behaviour::OutOfMemory => (137, Some("OutOfMemoryError: Container killed due to memory usage".to_owned())),
        Behaviour::NeverFinishes => return None,
        _ if in_service => return None,
        _ => (0, None),
    };
    Some(Stop {
        container: container.text("name").to_owned(),
        exit_code: Some(exit_code),
        detail,
        counts_as_failure: !matches!(behaviour, Behaviour::CrashLoop(_)),
        ..Stop::new("EssentialContainerExited", "Essential container in task exited")
    })
}
