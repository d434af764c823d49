//! A task's state, and how it reads.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{member_arn, revision::Revision};
use crate::aws::{
    json::{Fields, hex, last_segment, merged},
    request::Place,
    state::Scope,
};

/// In AWS's time, the least that a task takes to start.
const START_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Pending,
    Running,
    Draining,
    Stopped,
}

#[derive(Clone)]
pub struct Task {
    pub arn: String,
    pub revision: Arc<Revision>,
    /// The members that never change: `clusterArn`, `group`, `startedBy`, `overrides` and the like.
    pub origin: Value,
    pub phase: Phase,
    /// The phase of its last event.
    pub announced: Option<Phase>,
    /// When it entered its phase.
    pub since: Instant,
    /// In AWS's time, how long it is pending.
    pub start_time: Duration,
    /// It has passed every check, and counts towards its deployment.
    pub healthy: bool,
    pub fails_container_check: bool,
    pub unhealthy_since: Option<Instant>,
    /// Whether GuardDuty has added its agent.
    pub is_guarded: bool,
    pub address: String,
    /// Only a task with a network interface of its own has these two.
    pub subnet: Option<String>,
    pub zone: Option<String>,
    pub started_at: Option<f64>,
    pub stopped_at: Option<f64>,
    pub stop: Option<Stop>,
}

/// Why a task stops.
#[derive(Clone, Default)]
pub struct Stop {
    pub code: &'static str,
    pub reason: String,
    /// The container at fault, with its exit code and its own reason.
    pub container: String,
    pub exit_code: Option<i32>,
    pub detail: Option<String>,
    pub counts_as_failure: bool,
}

impl Stop {
    pub fn new(code: &'static str, reason: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), ..Self::default() }
    }

    pub fn failure(code: &'static str, reason: impl Into<String>) -> Self {
        Self { counts_as_failure: true, ..Self::new(code, reason) }
    }
}

impl Task {
    pub fn new(scope: &Scope, revision: Arc<Revision>, mut origin: Value) -> Self {
        origin["createdAt"] = scope.clock.seconds().into();
        Self {
            arn: member_arn(scope.place, "task", origin.text("clusterArn"), &hex(32)),
            revision,
            origin,
            phase: Phase::Pending,
            announced: None,
            since: Instant::now(),
            start_time: START_TIME + scope.settings.start_jitter.mul_f64(fastrand::f64()),
            healthy: false,
            fails_container_check: false,
            unhealthy_since: None,
            is_guarded: false,
            address: format!("10.{}.{}.{}", fastrand::u8(..), fastrand::u8(..), fastrand::u8(4..255)),
            subnet: None,
            zone: None,
            started_at: None,
            stopped_at: None,
            stop: None,
        }
    }

    pub fn id(&self) -> &str {
        last_segment(&self.arn)
    }

    pub fn is_pending(&self) -> bool {
        self.phase == Phase::Pending
    }

    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    pub fn is_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    /// Whether ECS means it to run.
    pub fn is_wanted(&self) -> bool {
        self.stop.is_none()
    }

    pub fn desired_status(&self) -> &'static str {
        if self.is_wanted() { "RUNNING" } else { "STOPPED" }
    }

    fn last_status(&self) -> &'static str {
        match self.phase {
            Phase::Pending => "PENDING",
            Phase::Running => "RUNNING",
            Phase::Draining => "DEACTIVATING",
            Phase::Stopped => "STOPPED",
        }
    }

    fn health_status(&self, checked: bool) -> &'static str {
        match checked {
            true if self.fails_container_check => "UNHEALTHY",
            true if self.healthy => "HEALTHY",
            _ => "UNKNOWN",
        }
    }

    pub fn description(&self, place: &Place) -> Value {
        let Revision { definition, fields, .. } = &*self.revision;
        let checked =
            self.fails_container_check || definition.containers().iter().any(|container| container.has("healthCheck"));
        let interface = json!({"id": self.id(), "type": "ElasticNetworkInterface", "status": if self.is_stopped() { "DELETED" } else { "ATTACHED" }, "details": [
            {"name": "subnetId", "value": self.subnet},
            {"name": "privateIPv4Address", "value": self.address},
        ]});
        let mut description = merged(
            &self.origin,
            json!({
                "taskArn": self.arn,
                "taskDefinitionArn": definition.arn,
                "availabilityZone": self.zone.clone().unwrap_or_else(|| format!("{}a", place.region)),
                "launchType": if self.revision.is_fargate() { "FARGATE" } else { fields.maybe("launchType").unwrap_or("EC2") },
                "capacityProviderName": fields["capacityProviderStrategy"][0]["capacityProvider"],
                "lastStatus": self.last_status(),
                "desiredStatus": self.desired_status(),
                "healthStatus": self.health_status(checked),
                "startedAt": self.started_at,
                "stoppedAt": self.stopped_at,
                "stopCode": self.stop.as_ref().map(|stop| stop.code),
                "stoppedReason": self.stop.as_ref().map(|stop| &stop.reason),
                "attachments": Vec::from_iter(definition.is_awsvpc().then_some(interface)),
                "containers": definition.containers().iter().map(|container| self.describe_container(container)).chain(self.guard_duty_agent()).collect::<Value>(),
            }),
        );
        description.copy(&definition.body, &["cpu", "memory"]);
        description
    }

    fn guard_duty_agent(&self) -> Option<Value> {
        let reason = "CannotPullContainerError: pull image manifest has been retried 1 time(s): failed to resolve ref aws-guardduty-agent-fargate: 403 Forbidden";
        let agent = json!({"taskArn": self.arn, "name": "aws-guardduty-agent-Ab1Cd", "lastStatus": "STOPPED", "reason": reason});
        self.is_guarded.then_some(agent)
    }

    /// The state of ECS Exec's agent in a container, if the task has one.
    pub fn exec_agent(&self, container: &Value) -> Option<&'static str> {
        self.origin.flag("enableExecuteCommand").then(|| match self.phase {
            Phase::Pending => "PENDING",
            Phase::Running if !container.flag("readonlyRootFilesystem") => "RUNNING",
            _ => "STOPPED",
        })
    }

    fn describe_container(&self, container: &Value) -> Value {
        let name = container.text("name");
        let fault = self.stop.as_ref().filter(|stop| stop.container == name);
        let has_exited = self.is_stopped() && self.started_at.is_some();
        let interface = self
            .revision
            .definition
            .is_awsvpc()
            .then(|| json!({"attachmentId": self.id(), "privateIpv4Address": self.address}));
        json!({
            "containerArn": format!("{}/{name}", self.arn.replacen(":task/", ":container/", 1)),
            "taskArn": self.arn,
            "name": name,
            "image": container["image"],
            "lastStatus": if self.phase == Phase::Draining { "RUNNING" } else { self.last_status() },
            "healthStatus": self.health_status(container.has("healthCheck")),
            "exitCode": has_exited.then(|| fault.and_then(|stop| stop.exit_code).unwrap_or(0)),
            "reason": fault.and_then(|stop| stop.detail.as_ref()),
            "runtimeId": self.started_at.map(|_| format!("{}-{}", self.id(), name.len())),
            "managedAgents": self.exec_agent(container).map(|status| [json!({"name": "ExecuteCommandAgent", "lastStatus": status})]),
            "networkInterfaces": Vec::from_iter(interface),
        })
    }
}
