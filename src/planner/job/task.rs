//! Starting the task of a job and following it to its end, by the rules that pre-deploy steps follow too.

use std::time::Duration;

use serde_json::json;

use super::launch::Launch;
use super::{PassResult, Planner};
use crate::api::{ConditionDetail, JobAttempt, Kind, Metadata, Ownership, Reason, annotation};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::arn::last_part;
use crate::model::environment::Placement;
use crate::model::limits::Usage;
use crate::model::names::digest;
use crate::model::stack::Id;
use crate::model::validate;
use crate::planner::status::Readiness;
use crate::planner::workload::WorkloadContext;
use crate::planner::{Action, Inputs, Mode, Report, ResourceReport, Verb, holder, invalid};
use crate::resources::common::run_task::{self, RunTask};
use crate::resources::common::tasks::{Tasks, Which};
use crate::resources::job_task::TaskOperation;
use crate::rollout::diagnosis::Diagnosis;
use crate::rollout::evidence::Task;
use crate::rollout::run::job::{FalseStart, JobRecord, Request, unknown_outcome};
use crate::rollout::run::record::{Phase, Purpose, Run};
use crate::rollout::run::{self, Decision, Facts};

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

/// It leaves out the UID, so that a job never overlaps with a deleted one of its name.
fn started_by(context: &WorkloadContext) -> String {
    format!("ecs-operator-{}", digest(&context.owner, 16))
}

fn family_of(task_definition: &str) -> &str {
    last_part(task_definition).split(':').next().unwrap_or_default()
}

/// The job's tasks, of which those that have stopped are found only by their family.
fn list(
    context: &WorkloadContext,
    snapshot: &Snapshot,
    placement: &Placement,
    definition: &str,
) -> Eventually<Vec<Task>> {
    let which = Which::Runs { started_by: started_by(context), family: family_of(definition).into() };
    let tasks = snapshot.get::<Tasks>(&(placement.cluster.clone(), which))?;
    Ok(tasks.iter().flat_map(|tasks| &tasks.0).filter(|task| task.started_by == started_by(context)).cloned().collect())
}

fn id_of(run: &Run) -> Id {
    Id::new(Kind::Task, run.token())
}

fn running(message: String) -> Option<Readiness> {
    Some(Readiness::Reconciling(ConditionDetail::new(Reason::Running, message)))
}

impl Planner<'_> {
    fn next_step(&self, context: &WorkloadContext, tasks: &[Task], container: &str) -> Decision {
        let (meta, record) = (self.inputs.common.meta, self.object.record);
        // Two objects for one time in a schedule get one token, so that ECS starts one task.
        let occasion = meta.annotation(annotation::SCHEDULED_FOR).unwrap_or_else(|| meta.uid().into());
        run::decide(&Facts {
            purpose: Purpose::Job,
            run: record.request.as_ref().map(|request| request.run.clone()),
            first_id: digest(&(&context.owner, occasion), 20),
            tasks: tasks.iter().collect(),
            container,
            timeout_seconds: i32::MAX,
            attempt: &format!("{}.{}", record.failures, record.false_starts),
            retry: None,
            now: self.inputs.common.now,
            lag: context.timing().propagation(),
        })
    }

    /// For a job that has no task.
    pub(super) fn start(&mut self, context: &WorkloadContext, launch: &Launch) -> PassResult {
        let mut record = self.object.record.clone();
        let is_preview = self.inputs.common.mode == Mode::Preview;
        let following = context.snapshot.every(context.timing().poll());
        let mut tasks = match is_preview {
            true => Vec::new(),
            false => list(context, &following, &launch.placement, &launch.config.task_definition)?,
        };
        let Decision::Start(run) = self.next_step(context, &[], &launch.container) else {
            return Err(NotYet::Reading);
        };
        // What is known to have ended may not be shown so yet. A task of this very token is only found by the request.
        tasks.retain(|task| record.attempts.iter().all(|attempt| attempt.task_arn.as_ref() != Some(&task.arn)));
        if let Some(other) = tasks.iter().find(|task| !task.stopped && task.group != run.token()) {
            self.has_deadline = true;
            let message = format!("It waits for the task {} of an earlier job of this name", last_part(&other.arn));
            return Err(NotYet::waiting(Reason::Pending, message));
        }
        self.check_room(context, launch)?;
        let (log_group, stream_prefix) =
            launch.streams.as_ref().map(|it| (it.group.clone(), it.prefix.clone())).unzip();
        let attempt = JobAttempt {
            task_definition_arn: launch.config.task_definition.clone(),
            container: launch.container.clone(),
            log_group,
            ..JobAttempt::default()
        };
        let request = Request {
            run: run.clone(),
            environment: context.owner.environment.clone(),
            placement: launch.placement.clone(),
            source: launch.source.clone(),
            cpu: launch.cpu,
            stream_prefix: stream_prefix.flatten(),
        };
        record.begin(request, attempt);
        self.decision.is_exclusive = true;
        self.add_finalizer();
        self.save_record(record);
        self.memory.first_request = Some(run.token());
        self.request(context, launch, &run)
    }

    /// Over its namespace's limits, a job waits for others to end. With none to wait for, it needs a person.
    fn check_room(&mut self, context: &WorkloadContext, launch: &Launch) -> Eventually<()> {
        context.check_usage(Usage::of_task(launch.cpu)).map_err(|problems| {
            self.poll();
            let has_other_jobs = context.has_running_jobs_in_namespace();
            let message = problems.to_string().replace("spec.replicas", "spec");
            if has_other_jobs {
                NotYet::waiting(Reason::PolicyDenied, message)
            } else {
                NotYet::stalled(Reason::PolicyDenied, message)
            }
        })
    }

    fn request(&mut self, context: &WorkloadContext, launch: &Launch, run: &Run) -> PassResult {
        let from = self.object.spec.and_then(|spec| spec.from_service.clone()).unwrap_or_default();
        let description = json!({
            "taskDefinition": last_part(&launch.config.task_definition),
            "container": launch.container,
            "args": from.args,
            "env": from.env,
        });
        let request = RunTask {
            name: self.inputs.name.name.clone(),
            cluster: launch.placement.cluster.clone(),
            started_by: started_by(context),
            family: family_of(&launch.config.task_definition).into(),
            token: run.token(),
            launch: launch.config.clone(),
            container: launch.container.clone(),
            args: from.args,
            env: from.env,
            tags: launch.tags.clone(),
        };
        let action = Action { description, ..Action::new(Verb::Create, Vec::new()) };
        let readiness =
            self.write(context, &launch.placement, id_of(run), action, TaskOperation::Run(Box::new(request)));
        // A retry is no news, so status goes on saying why the last task did not start.
        let is_retry = self.object.record.false_starts > 0 && self.inputs.common.mode == Mode::Apply;
        Ok(if is_retry { Some(self.between_tries()) } else { readiness })
    }

    fn write(
        &mut self,
        context: &WorkloadContext,
        placement: &Placement,
        id: Id,
        action: Action,
        operation: TaskOperation,
    ) -> Option<Readiness> {
        let mut resource = ResourceReport::new(id, Ownership::Owned);
        let write = context.graph(&context.without_resources(placement)).act(
            &mut resource,
            action,
            vec![Box::new(operation)],
            false,
        );
        let report = Report { writes: Vec::from_iter(write), wanted: vec![resource], ..Report::default() };
        self.decision.commit(&report);
        Readiness::of(&report, "")
    }

    /// For a job whose task runs, or may.
    pub(super) fn follow(&mut self, context: &WorkloadContext, interruption: Option<Interruption>) -> PassResult {
        let mut record = self.object.record.clone();
        let (Some(request), Some(attempt)) = (self.object.record.open_request(), self.object.record.attempts.last())
        else {
            return Ok(None);
        };
        let now = self.inputs.common.now;
        context.check_place(&request.placement)?;
        if let Some(diagnosis) = self.refusal(context, &request.run, interruption) {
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
            (Decision::Repeat(run), _) if interruption.is_some() => {
                self.save_record(record.with_run(Run { since: now, ..run.in_phase(Phase::Missing) }));
            }
            (Decision::Repeat(run), _) => return self.repeat(context, &run),
            (Decision::Await(task) | Decision::Stop(task), _) => {
                return self.await_task(context, request, &task, interruption);
            }
            (Decision::Unknown, _) => self.end(record, unknown_outcome("ECS no longer has its task")),
            _ => {
                self.poll();
                return Err(NotYet::waiting(Reason::Pending, "It waits for ECS to show its task"));
            }
        }
        Ok(None)
    }

    /// Why ECS has started no task for a run, if it is certain that it has not.
    fn refusal(&self, context: &WorkloadContext, run: &Run, interruption: Option<Interruption>) -> Option<Diagnosis> {
        let retries = context.retries.borrow();
        let error = retries.last_error(&id_of(run)).filter(|_| run.phase == Phase::Requested)?;
        let is_first_request = self.memory.first_request == Some(run.token());
        // After throttling or another passing error, the same request is made again for a while.
        let is_recent =
            run.since.checked_add(context.timing().propagation()).is_ok_and(|end| self.inputs.common.now < end);
        let is_repeated = error.is_passing() && is_recent && interruption.is_none();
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
        if context.is_suspended {
            return Err(NotYet::stalled(Reason::Suspended, "Its environment is suspended, so no task is started"));
        }
        validate::job(spec).map_err(invalid)?;
        // The record only chooses among those that the spec allows, since the job's author can write it.
        let recorded = self.object.record.request.as_ref().map(|request| &request.source);
        let own = self.inputs.common.peers.get(&self.inputs.name);
        let mut sources = [self.source(spec)?, self.cron_job(), own].into_iter().flatten();
        let launch = match sources.find(|source| Some(&source.name()) == recorded) {
            Some(source) if source.history.serving().is_some() => Launch::of(context, spec, &source.history)?,
            _ => return Err(NotYet::waiting(Reason::Pending, "It waits for ECS to show its task")),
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
        let id = last_part(&task.arn);
        let Some(interruption) = interruption.filter(|_| !task.is_ending()) else {
            let is_retry = self.object.record.false_starts > 0 && !task.has_started;
            return Ok(match task.is_ending() {
                _ if is_retry => Some(self.between_tries()),
                true => running(format!("The task {id} is stopping")),
                false if task.has_started => running(format!("The task {id} is running")),
                false => running(format!("The task {id} is starting")),
            });
        };
        holder::check(&context.graph(&context.without_resources(&request.placement)).cx)?;
        let stop = TaskOperation::Stop {
            key: (request.placement.cluster.clone(), task.arn.clone()),
            reason: interruption.reason(),
        };
        Ok(self.write(
            context,
            &request.placement,
            Id::new(Kind::Task, id),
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
