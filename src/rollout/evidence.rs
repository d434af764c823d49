//! What ECS says about a service's deployments and tasks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::service_config::{ServiceConfig, TaskVolume};
use crate::model::tags::Tags;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveService {
    pub arn: String,
    pub name: String,
    pub draining: bool,
    /// CODE_DEPLOY or EXTERNAL.
    pub foreign_controller: Option<String>,
    /// Whether it has lifecycle hooks that the operator did not give it.
    pub has_foreign_hooks: bool,
    /// Whether its Service Connect has settings that a spec cannot express.
    pub has_foreign_connect: bool,
    pub current_deployment: Option<String>,
    pub config: ServiceConfig,
    pub state: ServiceState,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceState {
    pub desired: i32,
    pub running: i32,
    /// The primary one, which is the newest unless ECS has rolled back, comes first.
    pub deployments: Vec<Deployment>,
    /// The latest events that tell of a problem, newest first.
    pub trouble: Vec<Event>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployment {
    pub id: String,
    pub task_definition: String,
    pub volume: Option<Box<TaskVolume>>,
    pub state: DeploymentState,
    pub reason: String,
    pub running: i32,
    pub failed_tasks: i32,
    pub created: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DeploymentState {
    #[default]
    InProgress,
    Completed,
    Failed,
}

/// The ECS deployment that carries a revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeploymentRef {
    pub id: String,
    pub task_definition: String,
    pub created: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub at: Timestamp,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    pub arn: String,
    pub task_definition: String,
    pub started_by: String,
    pub group: String,
    pub created: Timestamp,
    /// The name of the pre-deploy step that it runs.
    pub step: Option<String>,
    /// For a pre-deploy step, the time-out that it was started with.
    pub timeout_seconds: Option<i32>,
    pub has_started: bool,
    pub stopped: bool,
    pub stop_code: String,
    pub stopped_reason: String,
    pub containers: Vec<ContainerExit>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerExit {
    pub name: String,
    pub exit_code: Option<i32>,
    pub reason: String,
    pub unhealthy: bool,
}

impl Task {
    /// Whether it has stopped, or has been told to.
    pub fn is_ending(&self) -> bool {
        self.stopped || !self.stopped_reason.is_empty()
    }

    pub fn exit_code_of(&self, container: &str) -> Option<i32> {
        self.containers.iter().find(|it| it.name == container)?.exit_code
    }
}

impl LiveService {
    /// The ARNs of the target groups that its newest tasks can be in.
    pub fn target_groups(&self) -> Vec<String> {
        self.config.target_groups().cloned().collect()
    }

    pub fn shifts_traffic(&self) -> bool {
        self.config.attachments.iter().any(|attachment| attachment.shift.is_some())
    }

    pub fn primary_id(&self) -> &str {
        self.state.primary().map_or("", |deployment| &deployment.id)
    }
}

impl ServiceState {
    pub fn primary(&self) -> Option<&Deployment> {
        self.deployments.first()
    }

    /// Whether the primary deployment is complete and the tasks of all others have stopped.
    pub fn is_rolled_out(&self) -> bool {
        matches!(self.deployments.as_slice(), [only] if only.state == DeploymentState::Completed)
    }

    /// The deployment that users are being served by, given the task definition that last did.
    pub fn serving(&self, until_now: Option<&str>) -> Option<&Deployment> {
        let with_tasks = || self.deployments.iter().filter(|deployment| deployment.running > 0);
        let completed = |deployment: &&Deployment| deployment.state == DeploymentState::Completed;
        // An older deployment that ECS has revived is in progress again, but has served all along.
        let is_older =
            |deployment: &&Deployment| self.deployments.iter().any(|other| other.created > deployment.created);
        // ECS stops the old tasks once the new ones are healthy, and completes a deployment only later.
        let has_taken_over = |primary: &&Deployment| {
            let is_whole = primary.running >= self.desired && primary.failed_tasks == 0;
            primary.running > 0
                && primary.state != DeploymentState::Failed
                && until_now.is_some_and(|last| last == primary.task_definition || is_whole)
        };
        (with_tasks().find(completed))
            .or_else(|| with_tasks().filter(|it| it.state != DeploymentState::Failed).rfind(is_older))
            .or_else(|| self.primary().filter(has_taken_over))
            .or_else(|| self.primary().filter(|_| self.desired == 0).filter(completed))
    }
}

impl Deployment {
    pub fn reference(&self) -> DeploymentRef {
        DeploymentRef { id: self.id.clone(), task_definition: self.task_definition.clone(), created: self.created }
    }
}

impl Event {
    pub fn tells_of_trouble(message: &str) -> bool {
        ["unable to", "unhealthy", "failed", "rolling back"].iter().any(|part| message.contains(part))
    }

    /// The id of the deployment that this event says has failed.
    pub fn failed_deployment(&self) -> Option<&str> {
        let (before, _) = self.message.split_once(") deployment failed")?;
        Some(before.rsplit_once("(deployment ")?.1)
    }

    pub fn ends_a_deployment(&self) -> bool {
        self.message.contains("deployment failed") || self.message.contains("rolling back")
    }
}
