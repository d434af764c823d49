//! Services, their tasks, and what those need and leave.

use std::sync::Arc;

use serde_json::Value;

use super::View;
use crate::aws::{
    ecs::{
        revision::Revision,
        service::{RolloutState, Status},
    },
    json::Fields,
};

pub struct Service<'a> {
    pub arn: &'a str,
    pub is_active: bool,
    pub desired: usize,
    /// Tells its primary deployment from every other.
    pub deployment: u64,
    /// The task definitions with which it may start a task.
    pub definitions: Vec<&'a Value>,
    pub tasks: Vec<Task<'a>>,
}

pub struct Task<'a> {
    pub definition: &'a Value,
    pub is_healthy: bool,
    pub(super) revision: &'a Arc<Revision>,
}

impl<'a> Task<'a> {
    /// That of its first container.
    pub fn image(&self) -> &'a str {
        self.definition["containerDefinitions"][0].text("image")
    }
}

/// A task of `RunTask`.
pub struct Run<'a> {
    pub arn: &'a str,
    pub definition_arn: &'a str,
    pub overrides: &'a Value,
    pub has_started: bool,
    pub has_stopped: bool,
    pub has_succeeded: bool,
}

pub struct LogGroup<'a> {
    pub name: &'a str,
    pub arn: &'a str,
    pub retention_days: Option<i64>,
    pub has_events: bool,
}

impl<'a> View<'a> {
    /// Without those that are `INACTIVE`.
    pub fn services(&self) -> Vec<Service<'a>> {
        let mut services = Vec::new();
        for service in self.scope.ecs.services.values().filter(|it| it.status != Status::Inactive) {
            let tasks = service.tasks.iter().map(|task| Task {
                definition: &task.revision.definition.body,
                is_healthy: task.healthy,
                revision: &task.revision,
            });
            let deployments = service.deployments.iter().filter(|it| it.state != RolloutState::Failed);
            services.push(Service {
                arn: &service.arn,
                is_active: service.status == Status::Active,
                desired: service.desired,
                deployment: service.primary().revision.number,
                definitions: deployments.map(|it| &it.revision.definition.body).collect(),
                tasks: tasks.collect(),
            });
        }
        services
    }

    /// Those that ECS has not forgotten yet.
    pub fn runs(&self) -> Vec<Run<'a>> {
        let runs = self.scope.ecs.standalone.values().map(|task| Run {
            arn: &task.arn,
            definition_arn: &task.revision.definition.arn,
            overrides: &task.origin["overrides"],
            has_started: task.started_at.is_some(),
            has_stopped: task.is_stopped(),
            has_succeeded: task.stop.as_ref().is_some_and(|stop| stop.exit_code == Some(0)),
        });
        runs.collect()
    }

    pub fn log_groups(&self) -> Vec<LogGroup<'a>> {
        let groups = self.scope.logs.descriptions().map(|(description, has_events)| LogGroup {
            name: description.text("logGroupName"),
            arn: description.text("logGroupArn"),
            retention_days: description.int("retentionInDays"),
            has_events,
        });
        groups.collect()
    }

    /// Whether a container's `valueFrom` names what is gone, or a version that AWS may collect as it has no label.
    pub fn may_lose_secret(&self, value_from: &str) -> bool {
        self.scope.secrets.is_unreadable(value_from) || self.scope.secrets.is_unlabelled(value_from)
    }
}
