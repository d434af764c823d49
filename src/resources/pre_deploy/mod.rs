//! Tasks that must succeed before a task definition is rolled out.
//!
//! AWS keeps the record: each run is noted in a tag of the task definition, and its task carries its
//! own time-out. So a step runs once and ends on time, whatever the operator forgets.

mod operation;

use std::sync::Arc;

use serde_json::{Value, json};

use self::operation::{RunRequest, StepOperation};
use super::common::definitions::Definition;
use super::common::run_task::RunTask;
use super::common::tasks::{Tasks, Which};
use super::common::{ecs, output};
use super::{Diff, Keep, Live, OwnedBy, Phase, PlanContext, Progress, Resource};
use crate::api::{self, Kind, Reason, StepStatus, annotation};
use crate::aws::permissions::{Actions, Scope};
use crate::inventory::{Eventually, NotYet};
use crate::model::arn::last_part;
use crate::model::names::digest;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Tags};
use crate::model::wanted::PreDeploy;
use crate::rollout::evidence::Task;
use crate::rollout::run::record::{self, Purpose, Run};
use crate::rollout::run::{self, Decision, Facts};

const TIMED_OUT: &str = "The pre-deploy step ran past its timeoutSeconds";
const DEFAULT_TIMEOUT_SECONDS: i32 = 600;

/// A step of the revision that is being rolled out.
pub struct LiveStep {
    name: String,
    definition: String,
    /// What the task definition's tag says of its steps.
    notes: String,
    /// None once the step is done, or not needed.
    next: Option<Decision>,
}

/// A task that has yet to stop, whichever revision started it.
pub struct LiveTask(Task);

fn started_by(cx: &PlanContext) -> String {
    format!("ecs-operator-{}", digest(cx.owner(), 16))
}

fn key(cx: &PlanContext) -> (String, Which) {
    (cx.placement.cluster.clone(), Which::Runs { started_by: started_by(cx), family: cx.names().base() })
}

fn stop(task: &Task, reason: &'static str, cx: &PlanContext) -> StepOperation {
    StepOperation::Stop { key: key(cx), task: task.arn.clone(), reason }
}

impl LiveStep {
    fn note(&self, notes: String) -> StepOperation {
        StepOperation::Note { definition: self.definition.clone(), notes }
    }
}

impl PreDeploy {
    fn timeout_seconds(&self) -> i32 {
        self.step.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)
    }

    fn read(&self, cx: &PlanContext) -> Eventually<LiveStep> {
        let id = Id::new(Kind::TaskDefinition, &self.launch.task_definition);
        let arn = cx.resolve(&id);
        let mut tags = Tags::new();
        if cx.existing(&id).is_some() {
            let Some(definition) = cx.snapshot.get::<Definition>(&arn)? else {
                cx.following().get::<Definition>(&arn)?;
                return Err(NotYet::waiting(Reason::Pending, "waits for ECS to show its task definition"));
            };
            tags.clone_from(&definition.tags);
        }
        let notes = tags.get(tags::PRE_DEPLOYED).cloned().unwrap_or_default();
        let live = LiveStep { name: self.step.name.clone(), definition: arn, notes, next: None };
        let is_deployed = cx.service()?.is_some_and(|service| service.config.task_definition == live.definition);
        if is_deployed || tags::is_listed(&tags, tags::PRE_DEPLOYED, &live.name) {
            return Ok(live);
        }
        let tasks = if cx.existing(&id).is_some() { cx.following().get::<Tasks>(&key(cx))? } else { None };
        let ours = started_by(cx);
        let next = run::decide(&Facts {
            purpose: Purpose::PreDeploy,
            run: Run::noted_in(&live.notes, &live.name),
            first_id: digest(&(&live.definition, &self.step, cx.release.tries), 20),
            tasks: tasks.iter().flat_map(|tasks| &tasks.0).filter(|task| task.started_by == ours).collect(),
            container: &self.container,
            timeout_seconds: self.timeout_seconds(),
            attempt: &cx.release.attempt_id,
            retry: cx.release.retry.as_deref(),
            now: cx.now,
            lag: cx.timing.consistency,
        });
        Ok(LiveStep { next: Some(next), ..live })
    }
}

impl Resource for PreDeploy {
    type Live = LiveStep;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveStep>> {
        let live = self.read(cx)?;
        let has_to_run = matches!(live.next, Some(Decision::Start(_) | Decision::Repeat(_)));
        Ok(if has_to_run { None } else { Some(live) })
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<StepOperation> {
        let live = self.read(cx)?;
        let is_first_request = matches!(live.next, Some(Decision::Start(_)));
        let Some(Decision::Start(run) | Decision::Repeat(run)) = live.next else {
            return Err(NotYet::Reading);
        };
        let task = RunTask {
            name: self.step.name.clone(),
            cluster: cx.placement.cluster.clone(),
            started_by: started_by(cx),
            family: cx.names().base(),
            token: run.token(),
            launch: cx.resolve_config(&self.launch),
            container: self.container.clone(),
            args: self.step.args.clone(),
            env: self.step.env.clone(),
            tags,
        };
        Ok(StepOperation::Run(Box::new(RunRequest { task, run, is_first_request, notes: live.notes })))
    }

    fn update(&self, live: &LiveStep, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<StepOperation>> {
        Ok(match &live.next {
            Some(Decision::Stop(task)) => diff.differs("timedOut", false, true).then(|| stop(task, TIMED_OUT, cx)),
            Some(Decision::NoteSuccess) => {
                diff.differs("succeeded", false, true).then(|| live.note(record::with_success(&live.notes, &live.name)))
            }
            Some(Decision::Note(run)) => diff
                .differs("run", None, Some(run.phase.to_string()))
                .then(|| live.note(record::with_run(&live.notes, &live.name, run))),
            _ => None,
        })
    }

    fn describe(&self) -> Value {
        let api::PreDeploy { args, env, timeout_seconds, .. } = &self.step;
        json!({"container": self.container, "args": args, "env": env, "timeoutSeconds": timeout_seconds})
    }

    fn extra_tags(&self, _: Option<&LiveStep>, _: &PlanContext) -> Tags {
        Tags::from([
            (tags::TIMEOUT.into(), self.timeout_seconds().to_string()),
            (tags::STEP.into(), self.step.name.clone()),
        ])
    }

    fn progress(&self, live: &LiveStep, _: &PlanContext) -> Eventually<Progress> {
        Err(match &live.next {
            None => return Ok(Progress::Done),
            Some(Decision::Fail(task)) => {
                let forgotten = || Task { stopped_reason: "ECS no longer says how".into(), ..Task::default() };
                return Ok(Progress::StepFailed(Box::new(task.clone().unwrap_or_else(forgotten))));
            }
            Some(Decision::Await(task)) => {
                NotYet::waiting(Reason::RollingOut, format!("is running as the task {}", last_part(&task.arn)))
            }
            Some(Decision::AwaitOther(task)) => NotYet::waiting(
                Reason::RollingOut,
                format!("waits for an earlier revision's step, the task {}, to end", last_part(&task.arn)),
            ),
            Some(Decision::Unknown) => NotYet::stalled(
                Reason::OutcomeUnknown,
                format!(
                    "may have run, but ECS no longer has its task, so its outcome is unknown. Read its logs. To run it \
                     again, give the annotation {} a new value; to go on without it, remove it from \
                     spec.deployment.preDeploy",
                    annotation::RECONCILE
                ),
            ),
            Some(_) => NotYet::waiting(Reason::Pending, "waits for ECS to show its task"),
        })
    }
}

impl Live for LiveStep {
    type Operation = StepOperation;

    fn id(&self) -> Id {
        Id::new(Kind::PreDeploy, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.definition)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Ours
    }

    /// A step leaves only its note, which goes with the task definition, and a [`LiveTask`].
    fn list_owned(_: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(Vec::new())
    }

    fn delete(&self, _: &PlanContext) -> StepOperation {
        self.note(record::without(&self.notes, &self.name))
    }
}

/// The tasks that ECS shows of the owner's steps, oldest first.
pub fn tasks_of_steps(cx: &PlanContext) -> Eventually<Vec<StepStatus>> {
    let tasks = cx.snapshot.get::<Tasks>(&key(cx))?;
    let tasks = tasks.iter().flat_map(|tasks| tasks.0.iter().rev());
    Ok(tasks.filter_map(|task| Some(StepStatus { name: task.step.clone()?, task_arn: task.arn.clone() })).collect())
}

impl LiveTask {
    /// The tasks of the owner's steps. They are followed closely only if there are any.
    pub fn of_steps(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let mut tasks = Self::unstopped(cx.snapshot.get::<Tasks>(&key(cx))?);
        tasks.retain(|task| task.is_step(cx));
        if !tasks.is_empty() {
            cx.following().get::<Tasks>(&key(cx))?;
        }
        Ok(tasks)
    }

    /// A task that does not say what its time-out is is never stopped on a guess.
    pub fn is_overdue(&self, cx: &PlanContext) -> bool {
        self.0.timeout_seconds.is_some_and(|seconds| run::is_overdue(&self.0, seconds, cx.now))
    }

    fn is_step(&self, cx: &PlanContext) -> bool {
        self.0.started_by == started_by(cx)
    }

    fn unstopped(tasks: Option<Arc<Tasks>>) -> Vec<Self> {
        tasks.iter().flat_map(|tasks| &tasks.0).filter(|task| !task.stopped).cloned().map(Self).collect()
    }
}

impl Live for LiveTask {
    type Operation = StepOperation;
    const ACTIONS: &[Actions] = &[
        ("ecs:DescribeTasks ListTasks", Scope::ANY),
        ("ecs:RunTask TagResource", ecs::NEW),
        ("ecs:StopTask", ecs::OWN),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::PreDeploy, format!("task {}", last_part(&self.0.arn)))
    }

    fn output(&self) -> Output {
        output(&self.0.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Ours
    }

    /// The tasks that still need their roles. A service's own security group outlasts its tasks, so
    /// with one, and with no step that could be running, none is read.
    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        if !cx.scope.has_loose_tasks {
            return Ok(Vec::new());
        }
        match cx.phase {
            Phase::TearingDown => Ok(Self::unstopped(cx.fresh().following().get::<Tasks>(&key(cx))?)),
            Phase::Converging => Self::of_steps(cx),
        }
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        if cx.phase == Phase::Converging {
            return Ok((!self.is_overdue(cx)).then(|| Keep::Needed("it runs until it ends or times out".into())));
        }
        let is_ours_to_stop = self.is_step(cx) && self.0.stopped_reason.is_empty();
        Ok((!is_ours_to_stop).then(|| Keep::Until("it has stopped".into())))
    }

    fn delete(&self, cx: &PlanContext) -> StepOperation {
        stop(&self.0, if cx.phase == Phase::TearingDown { "Its EcsService is being removed" } else { TIMED_OUT }, cx)
    }
}
