//! Running and stopping the tasks of steps, and noting how far they are.

use crate::aws::{Aws, Result};
use crate::inventory::Expectations;
use crate::model::tags::{self, Retag};
use crate::resources::Operation;
use crate::resources::common::definitions::{self, Definition};
use crate::resources::common::run_task::{self, RunTask};
use crate::resources::common::tasks::{Tasks, Which};
use crate::rollout::evidence::Task;
use crate::rollout::run::record::{self, Phase, Run};

#[derive(Debug)]
pub enum StepOperation {
    Run(Box<RunRequest>),
    Note { definition: String, notes: String },
    Stop { key: (String, Which), task: String, reason: &'static str },
}

#[derive(Debug)]
pub struct RunRequest {
    pub task: RunTask,
    pub run: Run,
    pub is_first_request: bool,
    pub notes: String,
}

impl Operation for StepOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        match self {
            Self::Run(request) => request.apply(aws, expected).await,
            Self::Note { definition, notes } => write_notes(aws, expected, definition, notes.clone()).await,
            Self::Stop { key, task, reason } => {
                let arn = task.clone();
                let runs_on = move |task: &Task| task.arn == arn && !task.is_ending();
                expected.becomes::<Tasks>(key, move |tasks| tasks.is_none_or(|tasks| !tasks.0.iter().any(&runs_on)));
                run_task::stop(aws, &key.0, task, reason).await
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
        match self.task.send(aws, expected).await {
            Ok(()) => self.note(aws, expected, Phase::Started).await,
            Err(error) if run_task::started_nothing(&error, self.is_first_request) => {
                expected.becomes::<Tasks>(&self.task.key(), |_| true);
                self.note(aws, expected, Phase::Refused).await.and(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    async fn note(&self, aws: &Aws, expected: &mut Expectations, phase: Phase) -> Result<()> {
        let notes = record::with_run(&self.notes, &self.task.name, &self.run.in_phase(phase));
        let definition = &self.task.launch.task_definition;
        // Each note replaces the one before, which no read may ever show.
        expected.present::<Definition>(definition);
        write_notes(aws, expected, definition, notes).await
    }
}
