//! What ECS tells EventBridge. Nothing is said of a target's health, or of the stages of a deployment.

use serde_json::json;

use super::{
    service::{RolloutState, Service},
    task::Task,
};
use crate::aws::{events::publish, state::Scope};

impl Task {
    /// Sends an event if its phase is new.
    pub fn announce(&mut self, scope: &mut Scope) {
        if self.announced.replace(self.phase) != Some(self.phase) {
            publish(scope, "ECS Task State Change", &self.arn, |scope| self.description(scope.place));
        }
    }
}

impl Service {
    /// Sends an event for each task and deployment whose state is new.
    pub(super) fn announce(&mut self, scope: &mut Scope) {
        self.tasks.iter_mut().for_each(|task| task.announce(scope));
        for deployment in &mut self.deployments {
            if deployment.announced.replace(deployment.state) == Some(deployment.state) {
                continue;
            }
            let name = match deployment.state {
                RolloutState::InProgress => "SERVICE_DEPLOYMENT_IN_PROGRESS",
                RolloutState::Completed => "SERVICE_DEPLOYMENT_COMPLETED",
                RolloutState::Failed => "SERVICE_DEPLOYMENT_FAILED",
            };
            publish(
                scope,
                "ECS Deployment State Change",
                &self.arn,
                |_| json!({"eventName": name, "deploymentId": deployment.revision.deployment_id(), "reason": deployment.reason}),
            );
        }
    }

    pub(super) fn announce_steady_state(&self, scope: &mut Scope) {
        publish(
            scope,
            "ECS Service Action",
            &self.arn,
            |_| json!({"eventType": "INFO", "eventName": "SERVICE_STEADY_STATE", "clusterArn": self.cluster_arn()}),
        );
    }
}
