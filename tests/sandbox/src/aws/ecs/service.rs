//! A service's state, and how it reads.

use std::{collections::VecDeque, sync::Arc};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{connect, revision::Revision, rollout::Rollout, task::Task};
use crate::aws::{
    Clock,
    json::{Fields, last_segment, merged, uuid},
};

const EVENTS_KEPT: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Active,
    Draining,
    Inactive,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RolloutState {
    InProgress,
    Completed,
    Failed,
}

#[derive(Clone)]
pub struct Service {
    pub clock: Clock,
    pub arn: String,
    pub status: Status,
    pub desired: usize,
    /// The members whose change starts no deployment.
    pub settings: Value,
    /// The request that created it: a repeat succeeds, and its launch type can be returned to.
    pub creation: Value,
    /// The primary one first. There is always one.
    pub deployments: Vec<Deployment>,
    pub rollout: Option<Rollout>,
    pub last_completed: Option<Arc<Revision>>,
    pub revisions: Vec<Arc<Revision>>,
    /// The records of `DescribeServiceDeployments`, oldest first.
    pub records: Vec<Value>,
    pub tasks: Vec<Task>,
    pub stopped: VecDeque<Arc<Task>>,
    pub events: VecDeque<Arc<Value>>,
    pub deleted_at: Option<Instant>,
    /// A test has changed it out of band, and it has not settled since.
    pub disturbed: bool,
    pub steady: bool,
}

#[derive(Clone)]
pub struct Deployment {
    pub revision: Arc<Revision>,
    pub state: RolloutState,
    /// The state of its last event.
    pub announced: Option<RolloutState>,
    pub reason: String,
    pub failed_tasks: usize,
    /// How many tasks it had when a newer deployment began.
    pub held_tasks: usize,
    pub next_launch: Instant,
    pub created: f64,
    pub updated: f64,
}

impl Deployment {
    pub fn new(revision: Arc<Revision>, now: f64) -> Self {
        Self {
            reason: format!("ECS deployment {} in progress.", revision.deployment_id()),
            revision,
            state: RolloutState::InProgress,
            announced: None,
            failed_tasks: 0,
            held_tasks: 0,
            next_launch: Instant::now(),
            created: now,
            updated: now,
        }
    }

    pub fn enter(&mut self, state: RolloutState, reason: String, now: f64) {
        (self.state, self.reason, self.updated) = (state, reason, now);
    }
}

impl Service {
    pub fn name(&self) -> &str {
        last_segment(&self.arn)
    }

    pub fn cluster_arn(&self) -> &str {
        self.settings.text("clusterArn")
    }

    pub fn primary(&self) -> &Deployment {
        &self.deployments[0]
    }

    pub fn deployment_configuration(&self) -> &Value {
        &self.settings["deploymentConfiguration"]
    }

    pub fn shifts_traffic(&self) -> bool {
        self.deployment_configuration()["strategy"] != "ROLLING"
    }

    /// The configuration with which the latest deployment began. It keeps its strategy to the end.
    pub fn rollout_configuration(&self) -> &Value {
        self.records.last().map_or(&Value::Null, |record| &record["deploymentConfiguration"])
    }

    pub fn rollout_shifts_traffic(&self) -> bool {
        self.rollout_configuration()["strategy"] != "ROLLING"
    }

    pub fn minimum_healthy(&self) -> usize {
        (self.desired * self.percent("minimumHealthyPercent")).div_ceil(100)
    }

    pub fn maximum_running(&self) -> usize {
        self.desired * self.percent("maximumPercent") / 100
    }

    fn percent(&self, key: &str) -> usize {
        self.deployment_configuration().int(key).unwrap_or(100) as usize
    }

    /// With those that have stopped.
    pub fn all_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().chain(self.stopped.iter().map(Arc::as_ref))
    }

    pub fn tasks_of(&self, revision: &Revision) -> impl Iterator<Item = &Task> {
        let number = revision.number;
        self.tasks.iter().filter(move |task| task.revision.number == number)
    }

    /// How many of a revision's tasks are running, and how many pending.
    pub fn counts(&self, revision: &Revision) -> (usize, usize) {
        (
            self.tasks_of(revision).filter(|task| task.is_running()).count(),
            self.tasks_of(revision).filter(|task| task.is_pending()).count(),
        )
    }

    pub fn event(&mut self, what: impl std::fmt::Display) {
        self.events.push_front(
            Arc::new(json!({"id": uuid(), "createdAt": self.clock.seconds(), "message": format!("(service {}) {what}", self.name())})),
        );
        self.events.truncate(EVENTS_KEPT);
    }

    /// What was asked for, without what is happening.
    pub fn configuration(&self) -> Value {
        let mut configuration = merged(&self.settings, self.primary().revision.fields.clone());
        configuration["desiredCount"] = self.desired.into();
        configuration
    }

    pub fn description(&self, pad_events: bool) -> Value {
        let mut events: Vec<_> = self.events.iter().map(|event| Value::clone(event)).collect();
        if pad_events {
            let message = format!("(service {}) has reached a steady state.", self.name());
            events.extend((events.len()..EVENTS_KEPT).map(|n| json!({"id": format!("00000000-0000-4000-8000-{n:012}"), "createdAt": self.settings["createdAt"], "message": message})));
        }
        let deployments = self.deployments.iter().enumerate().filter(|_| self.status != Status::Inactive);
        let mut description = merged(
            &self.configuration(),
            json!({
                "serviceArn": self.arn,
                "serviceName": self.name(),
                "status": match self.status {
                    Status::Active => "ACTIVE",
                    Status::Draining => "DRAINING",
                    Status::Inactive => "INACTIVE",
                },
                "runningCount": self.tasks.iter().filter(|task| task.is_running()).count(),
                "pendingCount": self.tasks.iter().filter(|task| task.is_pending()).count(),
                "deployments": deployments.map(|(index, deployment)| self.describe_deployment(deployment, index == 0)).collect::<Value>(),
                "currentServiceDeployment": self.records.last().map(|record| &record["serviceDeploymentArn"]),
                "currentServiceRevisions": self.deployments.iter().map(|deployment| self.summarise(&deployment.revision)).collect::<Value>(),
            }),
        );
        description["events"] = events.into();
        for field in [connect::FIELD, "gatewayConnectors", "volumeConfigurations", "vpcLatticeConfigurations"] {
            description.unset(field);
        }
        description
    }

    pub fn summarise(&self, revision: &Revision) -> Value {
        let (running, pending) = self.counts(revision);
        let requested = if revision.number == self.primary().revision.number { self.desired } else { running };
        json!({"arn": revision.arn(), "requestedTaskCount": requested, "runningTaskCount": running, "pendingTaskCount": pending})
    }

    fn describe_deployment(&self, deployment: &Deployment, is_primary: bool) -> Value {
        let (running, pending) = self.counts(&deployment.revision);
        let mut description = json!({
            "id": deployment.revision.deployment_id(),
            "status": if is_primary { "PRIMARY" } else { "ACTIVE" },
            "desiredCount": if is_primary { self.desired } else { running },
            "runningCount": running,
            "pendingCount": pending,
            "failedTasks": deployment.failed_tasks,
            "createdAt": deployment.created,
            "updatedAt": deployment.updated,
            "rolloutState": match deployment.state {
                RolloutState::InProgress => "IN_PROGRESS",
                RolloutState::Completed => "COMPLETED",
                RolloutState::Failed => "FAILED",
            },
            "rolloutStateReason": deployment.reason,
        });
        description.copy(
            &deployment.revision.fields,
            &[
                "taskDefinition",
                "launchType",
                "capacityProviderStrategy",
                "platformVersion",
                "networkConfiguration",
                "volumeConfigurations",
                "vpcLatticeConfigurations",
                connect::FIELD,
            ],
        );
        if description["platformVersion"] == "LATEST" {
            description["platformVersion"] = "1.4.0".into();
        }
        description
    }
}
