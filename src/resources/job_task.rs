//! The task of a job. What has been run is noted in the job's object, so these writes are all that it costs.

use super::Operation;
use super::common::run_task::{self, RunTask};
use crate::aws::{Aws, Result};
use crate::inventory::Expectations;
use crate::rollout::evidence::Task;

#[derive(Debug)]
pub enum TaskOperation {
    Run(Box<RunTask>),
    /// The key has the cluster and the task's ARN.
    Stop {
        key: (String, String),
        reason: &'static str,
    },
}

impl Operation for TaskOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        match self {
            Self::Run(request) => request.send(aws, expected).await,
            Self::Stop { key, reason } => {
                expected.becomes::<Task>(key, |task| task.is_none_or(Task::is_ending));
                run_task::stop(aws, &key.0, &key.1, reason).await
            }
        }
    }
}
