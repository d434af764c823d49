//! Following the task of a job to its end.

use std::time::Duration;

use super::launch::Launch;
use super::task::{id_of, list, started_by};
use super::{PassResult, Planner, check_not_suspended};
use crate::api::{ConditionDetail, JobAttempt, Kind, Metadata, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::arn::last_part;
use crate::model::stack::Id;
use crate::model::validate;
use crate::planner::status::Readiness;
use crate::planner::workload::WorkloadContext;
use crate::planner::{Action, Inputs, Verb, holder, invalid};
use crate::resources::common::run_task;
use crate::resources::job_task::TaskOperation;
use crate::rollout::diagnosis::Diagnosis;
use crate::rollout::evidence::Task;
use crate::rollout::run::Decision;
use crate::rollout::run::job::{FalseStart, JobRecord, Request, unknown_outcome};
use crate::rollout::run::record::{Phase, Run};

/// A task that has run for this long is read as seldom as a settled service is.
const LONG_RUNNING: Duration = Duration::from_secs(5 * 60);

/// Why a task is not left to run to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Interruption {
    Deadline,
    Deletion,
}

impl Interruption {
    fn reason(self) -> &'static str {
        match self {
            Self::Deadline => "The job ran past its activeDeadlineSeconds",
            Self::Deletion => "Its EcsJob is being deleted",
        }
    }
}

fn running(task: &Task) -> Readiness {
    let state = if task.is_ending() {
        "stopping"
    } else if task.has_started {
        "running"
    } else {
        "starting"
    };
    let message = format!("The task {} is {state}", last_part(&task.arn));
    Readiness::Reconciling(ConditionDetail::new(Reason::Running, message))
}

fn task_not_shown() -> NotYet {
    NotYet::waiting(Reason::Pending, "It waits for ECS to show its task")
}

impl Planner<'_> {
    /// For a job whose task runs, or may.
    pub(super) fn follow(&mut self, context: &WorkloadContext, interruption: Option<Interruption>) -> PassResult {
        let mut record = self.object.record.clone();
        let (Some(request), Some(attempt)) = (self.object.record.open_request(), self.object.record.attempts.last())
        else {
            return Ok(None);
        };
        let now = self.inputs.common.now;
        context.check_place(&request.placement)?;
        // The deletion of what it runs with waits for this request, which therefore has to end.
        let source = self.inputs.common.peers.get(&request.source);
        let may_repeat = interruption.is_none() && source.is_none_or(|source| !source.object.meta().is_deleted());
        if let Some(diagnosis) = self.refusal(context, &request.run, may_repeat) {
            record.fail(diagnosis, false, now);
            self.save_record(record);
            return Ok(None);
        }
        let tasks = self.read_tasks(context, request, attempt, interruption)?;
        let task = tasks.iter().find(|task| task.group == request.run.token());
        if let Some(task) = task {
            record.note_task(task);
        }
        self.has_deadline = true;
        match (self.next_step(context, &tasks, &attempt.container), task) {
            (Decision::NoteSuccess, _) => {
                record.note_success();
                let message = format!("The container {} exited with code 0", attempt.container);
                self.end(record, ConditionDetail::new(Reason::Complete, message));
            }
            (Decision::Note(run), Some(task)) if run.phase == Phase::Failed => self.note_failure(record, task),
            (Decision::Note(run), _) => drop(self.save_record(record.with_run(run))),
            (Decision::Repeat(run), _) if !may_repeat => {
                self.save_record(record.with_run(Run { since: now, ..run.in_phase(Phase::Missing) }));
            }
            (Decision::Repeat(run), _) => return self.repeat(context, &run),
            (Decision::Await(task) | Decision::Stop(task), _) => {
                return self.await_task(context, request, &task, interruption);
            }
            (Decision::Unknown, _) => self.end(record, unknown_outcome("ECS no longer has its task")),
            _ => {
                self.poll();
                return Err(task_not_shown());
            }
        }
        Ok(None)
    }

    /// Why ECS has started no task for a run, if it is certain that it has not.
    fn refusal(&self, context: &WorkloadContext, run: &Run, may_repeat: bool) -> Option<Diagnosis> {
        if run.phase != Phase::Requested {
            return None;
        }
        let error = context.retries.borrow().last_error(&id_of(run))?;
        let is_first_request = self.memory.first_request == Some(run.token());
        // After throttling or another passing error, the same request is made again for a while.
        let is_recent =
            run.since.checked_add(context.timing().propagation()).is_ok_and(|end| self.inputs.common.now < end);
        let is_repeated = error.is_passing() && is_recent && may_repeat;
        let is_refused = run_task::started_nothing(&error, is_first_request) && !is_repeated;
        is_refused.then(|| Diagnosis::of_refusal(&error.to_string(), run_task::found_no_capacity(&error)))
    }

    fn read_tasks(
        &self,
        context: &WorkloadContext,
        request: &Request,
        attempt: &JobAttempt,
        interruption: Option<Interruption>,
    ) -> Eventually<Vec<Task>> {
        let timing = context.timing();
        let is_long = request.run.since.checked_add(LONG_RUNNING).is_ok_and(|end| end < self.inputs.common.now);
        let snapshot =
            context.snapshot.every(if is_long && interruption.is_none() { timing.status } else { timing.poll() });
        match &attempt.task_arn {
            Some(arn) => {
                let task = snapshot.get::<Task>(&(request.placement.cluster.clone(), arn.clone()))?;
                Ok(Vec::from_iter(task.as_deref().filter(|task| task.started_by == started_by(context)).cloned()))
            }
            None => list(context, &snapshot, &request.placement, &attempt.task_definition_arn),
        }
    }

    fn note_failure(&mut self, mut record: JobRecord, task: &Task) {
        let container = record.attempts.last().map_or("", |attempt| &attempt.container);
        let has_run = task.stop_code != "TaskFailedToStart" || task.exit_code_of(container).is_some();
        record.fail(Diagnosis::of_job(container, task), has_run, self.inputs.common.now);
        if task.stopped_reason == Interruption::Deadline.reason() {
            let detail = ConditionDetail::new(Reason::DeadlineExceeded, record.last_cause());
            return self.end(record, detail);
        }
        self.save_record(record);
    }

    /// The request may have been lost. It is held to today's policy like a new one.
    fn repeat(&mut self, context: &WorkloadContext, run: &Run) -> PassResult {
        let spec = self.object.spec.ok_or(NotYet::Reading)?;
        check_not_suspended(context)?;
        validate::job(spec).map_err(invalid)?;
        // The record only chooses among those that the spec allows, since the job's author can write it.
        let recorded = self.object.record.request.as_ref().map(|request| &request.source);
        let own = self.inputs.common.peers.get(&self.inputs.name);
        let mut sources = [self.source(spec)?, self.cron_job(), own].into_iter().flatten();
        let launch = match sources.find(|source| Some(&source.name()) == recorded) {
            Some(source) if source.history.serving().is_some() => Launch::of(context, spec, &source.history)?,
            _ => return Err(task_not_shown()),
        };
        self.check_room(context, &launch)?;
        // While every request has been refused, the next is as good as the first.
        if context.retries.borrow().last_error(&id_of(run)).is_none_or(|error| !run_task::started_nothing(&error, true))
        {
            self.memory.first_request = None;
        }
        self.request(context, &launch, run)
    }

    fn await_task(
        &mut self,
        context: &WorkloadContext,
        request: &Request,
        task: &Task,
        interruption: Option<Interruption>,
    ) -> PassResult {
        let interruption = if task.is_ending() { None } else { interruption };
        let Some(interruption) = interruption else {
            let is_retry = self.object.record.false_starts > 0 && !task.has_started;
            if is_retry {
                return Ok(Some(self.between_tries()));
            }
            return Ok(Some(running(task)));
        };
        holder::check(&context.graph(&context.without_resources(&request.placement)).cx)?;
        let stop = TaskOperation::Stop {
            key: (request.placement.cluster.clone(), task.arn.clone()),
            reason: interruption.reason(),
        };
        Ok(self.write(
            context,
            &request.placement,
            Id::new(Kind::Task, last_part(&task.arn)),
            Action::new(Verb::Delete, Vec::new()),
            stop,
        ))
    }

    /// Where it stands after a task has failed and before another has started.
    pub(super) fn between_tries(&mut self) -> Readiness {
        let record = self.object.record;
        self.has_deadline = true;
        let Some(FalseStart { message, lacks_capacity, may_be_lag }) = &record.false_start else {
            let message = format!("Try {} failed, and another follows. {}", record.failures, record.last_cause());
            return Readiness::Reconciling(ConditionDetail::new(Reason::Retrying, message));
        };
        let Inputs { now, timing, .. } = self.inputs.common;
        let is_early =
            record.started.and_then(|at| at.checked_add(timing.propagation()).ok()).is_some_and(|end| now < end);
        let message = format!("Its task did not start, and is tried again. {message}");
        if *lacks_capacity || (is_early && *may_be_lag) {
            Readiness::Reconciling(ConditionDetail::new(Reason::Retrying, message))
        } else {
            Readiness::Stalled(ConditionDetail::new(Reason::TaskNotStarted, message))
        }
    }
}
