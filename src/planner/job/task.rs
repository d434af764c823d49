//! Starting the task of a job, by the rules that pre-deploy steps follow too.

use serde_json::json;

use super::launch::Launch;
use super::{PassResult, Planner};
use crate::api::{JobAttempt, Kind, Metadata, Ownership, Reason, annotation};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::arn::last_part;
use crate::model::environment::Placement;
use crate::model::limits::Usage;
use crate::model::names::digest;
use crate::model::stack::Id;
use crate::planner::status::Readiness;
use crate::planner::workload::WorkloadContext;
use crate::planner::{Action, Mode, Report, ResourceReport, Verb};
use crate::resources::common::run_task::RunTask;
use crate::resources::common::tasks::{Tasks, Which};
use crate::resources::job_task::TaskOperation;
use crate::rollout::evidence::Task;
use crate::rollout::run::job::Request;
use crate::rollout::run::record::{Purpose, Run};
use crate::rollout::run::{self, Decision, Facts};

/// It leaves out the UID, so that a job never overlaps with a deleted one of its name.
pub(super) fn started_by(context: &WorkloadContext) -> String {
    format!("ecs-operator-{}", digest(&context.owner, 16))
}

fn family_of(task_definition: &str) -> &str {
    last_part(task_definition).split(':').next().unwrap_or_default()
}

/// The job's tasks, of which those that have stopped are found only by their family.
pub(super) fn list(
    context: &WorkloadContext,
    snapshot: &Snapshot,
    placement: &Placement,
    definition: &str,
) -> Eventually<Vec<Task>> {
    let which = Which::Runs { started_by: started_by(context), family: family_of(definition).into() };
    let tasks = snapshot.get::<Tasks>(&(placement.cluster.clone(), which))?;
    Ok(tasks.iter().flat_map(|tasks| &tasks.0).filter(|task| task.started_by == started_by(context)).cloned().collect())
}

pub(super) fn id_of(run: &Run) -> Id {
    Id::new(Kind::Task, run.token())
}

impl Planner<'_> {
    pub(super) fn next_step(&self, context: &WorkloadContext, tasks: &[Task], container: &str) -> Decision {
        let meta = self.inputs.common.meta;
        let record = self.object.record;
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
        let mut tasks = if is_preview {
            Vec::new()
        } else {
            list(context, &following, &launch.placement, &launch.config.task_definition)?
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
    pub(super) fn check_room(&mut self, context: &WorkloadContext, launch: &Launch) -> Eventually<()> {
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

    pub(super) fn request(&mut self, context: &WorkloadContext, launch: &Launch, run: &Run) -> PassResult {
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

    pub(super) fn write(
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
}
