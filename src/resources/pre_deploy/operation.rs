//! Running and stopping the tasks of steps, and noting how far they are.

use aws_sdk_ecs::types::{ContainerOverride, KeyValuePair, TaskOverride};

use crate::aws::{Aws, AwsError, Class, Request, Result};
use crate::inventory::Expectations;
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::PreDeploy;
use crate::resources::Operation;
use crate::resources::common::definitions::{self, Definition};
use crate::resources::common::tasks::{Tasks, Which};
use crate::resources::common::{ecs, non_empty, text};
use crate::rollout::evidence::Task;
use crate::rollout::step::record::{self, Phase, Run};

#[derive(Debug)]
pub enum StepOperation {
    Run(Box<RunRequest>),
    Note { definition: String, notes: String },
    Stop { key: (String, Which), task: String, reason: &'static str },
}

#[derive(Debug)]
pub struct RunRequest {
    /// Under which its task is listed, starting with the cluster.
    pub key: (String, Which),
    pub started_by: String,
    /// With its references resolved.
    pub step: PreDeploy,
    pub run: Run,
    pub is_first_request: bool,
    pub notes: String,
    pub tags: Tags,
}

impl Operation for StepOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        match self {
            Self::Run(request) => request.apply(aws, expected).await,
            Self::Note { definition, notes } => write_notes(aws, expected, definition, notes.clone()).await,
            Self::Stop { key, task, reason } => {
                let arn = task.clone();
                let runs_on = move |task: &Task| task.arn == arn && !task.stopped && task.stopped_reason.is_empty();
                expected.becomes::<Tasks>(key, move |tasks| tasks.is_none_or(|tasks| !tasks.0.iter().any(&runs_on)));
                aws.ecs.stop_task().cluster(&key.0).task(task).reason(*reason).send_with(aws, task).await.map(drop)
            }
        }
    }
}

async fn write_notes(aws: &Aws, expected: &mut Expectations, definition: &String, notes: String) -> Result<()> {
    definitions::retag(aws, expected, definition, &Retag::setting(tags::PRE_DEPLOYED, notes)).await
}

impl RunRequest {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        if self.is_first_request {
            self.note(aws, expected, Phase::Requested).await?;
        }
        let group = self.run.token();
        expected.becomes::<Tasks>(&self.key, move |tasks| {
            tasks.is_some_and(|tasks| tasks.0.iter().any(|task| task.group == group))
        });
        let error = match self.send(aws).await {
            Ok(None) => return self.note(aws, expected, Phase::Started).await,
            Ok(Some(reason)) => {
                let request = format!("ecs:RunTask on {}", self.step.step.name);
                AwsError::reported(Class::Blocked, request, &reason, "ECS found no capacity for it")
            }
            // An error says nothing about an earlier request, and a conflict means that the token has a task.
            Err(error)
                if !self.is_first_request
                    || error.class() == Class::Unanswered
                    || error.code() == "ConflictException" =>
            {
                return Err(error);
            }
            Err(error) => error,
        };
        expected.becomes::<Tasks>(&self.key, |_| true);
        self.note(aws, expected, Phase::Refused).await.and(Err(error))
    }

    async fn note(&self, aws: &Aws, expected: &mut Expectations, phase: Phase) -> Result<()> {
        let notes = record::with_run(&self.notes, &self.step.step.name, &self.run.in_phase(phase));
        let definition = &self.step.launch.task_definition;
        // Each note replaces the one before, which no read may ever show.
        expected.present::<Definition>(definition);
        write_notes(aws, expected, definition, notes).await
    }

    /// Returns ECS's reason if it has started no task.
    async fn send(&self, aws: &Aws) -> Result<Option<String>> {
        let Self { step: PreDeploy { step, container, launch }, run, tags, .. } = self;
        let environment = non_empty(
            step.env.iter().map(|variable| KeyValuePair::builder().name(&variable.name).value(&variable.value).build()),
        );
        let container = ContainerOverride::builder()
            .name(container)
            .set_command(non_empty(step.args.clone()))
            .set_environment(environment);
        let request = (aws.ecs.run_task().cluster(&self.key.0).task_definition(&launch.task_definition))
            .started_by(&self.started_by)
            .group(run.token())
            .client_token(run.token())
            .set_launch_type(launch.launch_type.as_deref().map(Into::into))
            .set_capacity_provider_strategy(non_empty(launch.sdk_capacity_providers()?))
            .set_platform_version(launch.platform_version.clone())
            .set_network_configuration(launch.sdk_network()?)
            .set_placement_constraints(non_empty(launch.sdk_placement_constraints()))
            .overrides(TaskOverride::builder().container_overrides(container.build()).build())
            .set_tags(ecs::to_tags(tags));
        let reply = request.send_with(aws, &step.name).await?;
        Ok(reply.tasks().is_empty().then(|| text(reply.failures().first().and_then(|failure| failure.reason()))))
    }
}
