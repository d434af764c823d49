//! Starting and stopping a task that runs once: that of a pre-deploy step, or of a job.

use aws_sdk_ecs::types::{ContainerOverride, KeyValuePair, TaskOverride};

use super::tasks::{Tasks, Which};
use super::{ebs, ecs, non_empty, text};
use crate::api::PlainVariable;
use crate::aws::{Aws, AwsError, Class, Request, Result};
use crate::inventory::Expectations;
use crate::model::service_config::ServiceConfig;
use crate::model::tags::Tags;

const NO_CAPACITY: &str = "ECS found no capacity for it";

#[derive(Debug)]
pub struct RunTask {
    /// What errors call it.
    pub name: String,
    pub cluster: String,
    pub started_by: String,
    pub family: String,
    /// Both the task's group and the request's idempotency token.
    pub token: String,
    /// With its references resolved.
    pub launch: ServiceConfig,
    pub container: String,
    pub args: Vec<String>,
    pub env: Vec<PlainVariable>,
    pub tags: Tags,
}

/// Whether the error of a request shows that its token has no task.
pub fn started_nothing(error: &AwsError, is_first_request: bool) -> bool {
    // An error says nothing about an earlier request, and a conflict means that the token has a task.
    let is_refusal = is_first_request && error.class() != Class::Unanswered && error.code() != "ConflictException";
    is_refusal || found_no_capacity(error)
}

pub fn found_no_capacity(error: &AwsError) -> bool {
    error.message() == NO_CAPACITY
}

impl RunTask {
    /// Under which its task is listed.
    pub fn key(&self) -> (String, Which) {
        (self.cluster.clone(), Which::Runs { started_by: self.started_by.clone(), family: self.family.clone() })
    }

    pub async fn send(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let Self { launch, token, .. } = self;
        let group = token.clone();
        expected.becomes::<Tasks>(&self.key(), move |tasks| {
            tasks.is_some_and(|tasks| tasks.0.iter().any(|task| task.group == group))
        });
        let environment = non_empty(
            self.env.iter().map(|variable| KeyValuePair::builder().name(&variable.name).value(&variable.value).build()),
        );
        let container = ContainerOverride::builder()
            .name(&self.container)
            .set_command(non_empty(self.args.clone()))
            .set_environment(environment);
        let request = (aws.ecs.run_task().cluster(&self.cluster).task_definition(&launch.task_definition))
            .started_by(&self.started_by)
            .group(token)
            .client_token(token)
            .set_launch_type(launch.launch_type.as_deref().map(Into::into))
            .set_capacity_provider_strategy(non_empty(launch.sdk_capacity_providers()?))
            .set_platform_version(launch.platform_version.clone())
            .set_network_configuration(launch.sdk_network()?)
            .set_volume_configurations(ebs::for_task(launch)?)
            .set_placement_constraints(non_empty(launch.sdk_placement_constraints()))
            .set_placement_strategy(non_empty(launch.sdk_placement_strategy()))
            .set_enable_execute_command(launch.execute_command.then_some(true))
            .overrides(TaskOverride::builder().container_overrides(container.build()).build())
            .set_tags(ecs::to_tags(&self.tags));
        let reply = request.send_with(aws, &self.name).await?;
        if !reply.tasks().is_empty() {
            return Ok(());
        }
        let reason = text(reply.failures().first().and_then(|failure| failure.reason()));
        Err(AwsError::reported(Class::Blocked, format!("ecs:RunTask on {}", self.name), &reason, NO_CAPACITY))
    }
}

pub async fn stop(aws: &Aws, cluster: &str, task: &str, reason: &str) -> Result<()> {
    aws.ecs.stop_task().cluster(cluster).task(task).reason(reason).send_with(aws, task).await.map(drop)
}
