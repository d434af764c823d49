//! Tasks that must succeed before a task definition is rolled out.
//!
//! AWS keeps the record: each run is noted in a tag of the task definition, and its task carries its
//! own time-out. So a step runs once and ends on time, whatever the operator forgets.

use std::sync::Arc;

use aws_sdk_ecs::types::{ContainerOverride, KeyValuePair, TaskOverride};

use super::service::{self, LiveService};
use super::task_definition::LiveDefinition;
use super::tasks::{Tasks, Which};
use super::{Changes, Halt, Keep, Known, Live, Note, Progress, Resource, Site, Title, ecs, non_empty, output, text};
use crate::api::{Kind, Reason, annotation};
use crate::aws::{AwsError, Class, Request, Result};
use crate::model::arn::last_part;
use crate::model::names::digest;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::PreDeploy;
use crate::rollout::evidence::Task;
use crate::rollout::step::record::{self, Phase, Run};
use crate::rollout::step::{self, Decision, Facts};

const TIMED_OUT: &str = "The pre-deploy step ran past its timeoutSeconds";
const DEFAULT_TIMEOUT_SECONDS: i32 = 600;

/// A step of the revision that is being rolled out.
pub struct LiveStep {
    name: String,
    definition: Arc<LiveDefinition>,
    /// None once the step is done, or not needed.
    next: Option<Decision>,
}

/// A task that has yet to stop, whichever revision started it.
pub struct LiveTask(Task);

fn started_by(site: &Site) -> String {
    format!("ecs-operator-{}", digest(site.owner(), 16))
}

fn key(site: &Site) -> (String, Which) {
    (site.placement.cluster.clone(), Which::Steps { started_by: started_by(site), family: site.names().base() })
}

async fn stop(task: &Task, reason: &str, site: &Site<'_>) -> Result<()> {
    let request = site.aws.ecs.stop_task().cluster(&site.placement.cluster).task(&task.arn).reason(reason);
    site.view.write::<Tasks, _>(&key(site), request.via(site.aws, &task.arn)).await.map(drop)
}

impl LiveStep {
    fn notes(&self) -> &str {
        self.definition.tags.get(tags::PRE_DEPLOYED).map_or("", String::as_str)
    }

    async fn write_notes(&self, notes: String, site: &Site<'_>) -> Result<()> {
        self.definition.retag(&Retag::setting(tags::PRE_DEPLOYED, notes), site).await
    }

    async fn note(&self, run: &Run, site: &Site<'_>) -> Result<()> {
        self.write_notes(record::with_run(self.notes(), &self.name, run), site).await
    }
}

impl PreDeploy {
    fn timeout_seconds(&self) -> i32 {
        self.step.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)
    }

    /// None in a plan whose task definition does not exist yet.
    fn read(&self, site: &Site) -> Known<Option<LiveStep>> {
        let Some(arn) = site.existing(&Id::new(Kind::TaskDefinition, &self.launch.task_definition)) else {
            return Ok(None);
        };
        let Some(definition) = site.view.get::<LiveDefinition>(&arn.into())? else {
            site.following().get::<LiveDefinition>(&arn.into())?;
            return Err(Halt::Waiting(Note::new(Reason::Pending, "waits for ECS to show its task definition")));
        };
        let is_deployed = LiveService::at(site)?.is_some_and(|service| service.settings.task_definition == arn);
        let live = LiveStep { name: self.step.name.clone(), definition, next: None };
        if is_deployed || tags::is_listed(&live.definition.tags, tags::PRE_DEPLOYED, &live.name) {
            return Ok(Some(live));
        }
        let (tasks, ours) = (site.following().get::<Tasks>(&key(site))?, started_by(site));
        let next = step::decide(&Facts {
            run: Run::noted_in(live.notes(), &live.name),
            first_id: digest(&(arn, &self.step, site.brief.attempt), 20),
            tasks: tasks.iter().flat_map(|tasks| &tasks.0).filter(|task| task.started_by == ours).collect(),
            container: &self.container,
            timeout_seconds: self.timeout_seconds(),
            attempt: &site.brief.attempt_id,
            retry: site.brief.retry.as_deref(),
            now: site.aws.clock.now(),
            lag: site.timing.patience(),
        });
        Ok(Some(LiveStep { next: Some(next), ..live }))
    }

    /// Returns ECS's reason if it has started no task.
    async fn request(&self, run: &Run, tags: &Tags, site: &Site<'_>) -> Result<Option<String>> {
        let launch = service::resolve(&self.launch, site);
        let environment =
            non_empty(self.step.env.iter().map(|it| KeyValuePair::builder().name(&it.name).value(&it.value).build()));
        let container = ContainerOverride::builder()
            .name(&self.container)
            .set_command(non_empty(self.step.args.clone()))
            .set_environment(environment);
        let request =
            (site.aws.ecs.run_task().cluster(&site.placement.cluster).task_definition(&launch.task_definition))
                .started_by(started_by(site))
                .group(run.token())
                .client_token(run.token())
                .set_launch_type(launch.launch_type.as_deref().map(Into::into))
                .set_capacity_provider_strategy(non_empty(launch.sdk_capacity_providers()?))
                .set_platform_version(launch.platform_version.clone())
                .set_network_configuration(launch.sdk_network()?)
                .set_placement_constraints(non_empty(launch.sdk_placement_constraints()))
                .overrides(TaskOverride::builder().container_overrides(container.build()).build())
                .set_tags(ecs::to_tags(tags));
        let reply = request.via(site.aws, &self.step.name).await?;
        Ok(reply.tasks().is_empty().then(|| text(reply.failures().first().and_then(|failure| failure.reason()))))
    }
}

impl Resource for PreDeploy {
    type Live = LiveStep;

    fn find(&self, site: &Site) -> Known<Option<LiveStep>> {
        Ok(self.read(site)?.filter(|live| !matches!(live.next, Some(Decision::Start(_) | Decision::Repeat(_)))))
    }

    fn diff(&self, live: &LiveStep, _: &Site) -> Known<Changes> {
        let changes = Changes::default();
        Ok(match &live.next {
            Some(Decision::Stop(_)) => changes.compare("timedOut", false, true),
            Some(Decision::NoteSuccess) => changes.compare("succeeded", false, true),
            Some(Decision::Note(run)) => changes.compare("run", None, Some(run.phase.to_string())),
            _ => changes,
        })
    }

    fn marks(&self, _: Option<&LiveStep>, _: &Site) -> Tags {
        Tags::from([(tags::TIMEOUT.into(), self.timeout_seconds().to_string())])
    }

    fn progress(&self, live: &LiveStep, _: &Site) -> Known<Progress> {
        let waiting = |reason, message: String| Progress::Unusable(Note::new(reason, message));
        Ok(match &live.next {
            None => Progress::Done,
            Some(Decision::Await(task)) => {
                waiting(Reason::RollingOut, format!("is running as the task {}", last_part(&task.arn)))
            }
            Some(Decision::AwaitOther(task)) => waiting(
                Reason::Pending,
                format!("waits for an earlier revision's step, the task {}, to end", last_part(&task.arn)),
            ),
            Some(Decision::Fail(task)) => {
                let forgotten = || Task { stopped_reason: "ECS no longer says how".into(), ..Task::default() };
                Progress::StepFailed(Box::new(task.clone().unwrap_or_else(forgotten)))
            }
            Some(Decision::Unknown) => Progress::Stalled(Note::new(
                Reason::OutcomeUnknown,
                format!(
                    "may have run, but ECS no longer has its task, so its outcome is unknown. Read its logs. To run it \
                     again, give the annotation {} a new value; to go on without it, remove it from \
                     spec.deployment.preDeploy",
                    annotation::RECONCILE
                ),
            )),
            Some(_) => waiting(Reason::Pending, "waits for ECS to show its task".into()),
        })
    }

    async fn create(&self, tags: &Tags, site: &Site<'_>) -> Result<()> {
        let live = self.read(site).map_err(Halt::into_error)?.ok_or_else(|| Halt::Reading.into_error())?;
        let (run, is_first_request) = match &live.next {
            Some(Decision::Start(run)) => (run, true),
            Some(Decision::Repeat(run)) => (run, false),
            _ => return Err(Halt::Reading.into_error()),
        };
        if is_first_request {
            live.note(run, site).await?;
        }
        let mut is_refused = false;
        let request = async {
            let refusal = self.request(run, tags, site).await.inspect_err(|error| {
                // An error says nothing about an earlier request, and a conflict means that the token has a task.
                is_refused =
                    is_first_request && error.class() != Class::Unanswered && error.code() != "ConflictException";
            })?;
            let Some(reason) = refusal else {
                return Ok(());
            };
            is_refused = true;
            let request = format!("ecs:RunTask on {}", self.step.name);
            Err(AwsError::reported(Class::Blocked, request, &reason, "ECS found no capacity for it"))
        };
        let result = site.view.write::<Tasks, _>(&key(site), request).await;
        if result.is_ok() {
            live.note(&run.in_phase(Phase::Started), site).await?;
        } else if is_refused {
            live.note(&run.in_phase(Phase::Refused), site).await?;
        }
        result
    }

    async fn update(&self, live: &LiveStep, _: &Changes, site: &Site<'_>) -> Result<()> {
        match &live.next {
            Some(Decision::Stop(task)) => stop(task, TIMED_OUT, site).await,
            Some(Decision::NoteSuccess) => live.write_notes(record::with_success(live.notes(), &live.name), site).await,
            Some(Decision::Note(run)) => live.note(run, site).await,
            _ => Err(Halt::Reading.into_error()),
        }
    }
}

impl Live for LiveStep {
    fn id(&self) -> Id {
        Id::new(Kind::PreDeploy, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.definition.arn)
    }

    fn title(&self) -> Title<'_> {
        Title::Ours
    }

    /// A step leaves only its note, which goes with the task definition, and a [`LiveTask`].
    fn survey(_: &Site) -> Known<Vec<Self>> {
        Ok(Vec::new())
    }

    async fn delete(&self, _: &Site<'_>) -> Result<()> {
        Ok(())
    }
}

impl LiveTask {
    /// The tasks of the owner's steps. They are followed closely only if there are any.
    pub fn of_steps(site: &Site) -> Known<Vec<Self>> {
        let mut tasks = Self::unstopped(site.view.get::<Tasks>(&key(site))?);
        tasks.retain(|task| task.is_step(site));
        if !tasks.is_empty() {
            site.following().get::<Tasks>(&key(site))?;
        }
        Ok(tasks)
    }

    /// A task that does not say what its time-out is is never stopped on a guess.
    pub fn is_overdue(&self, site: &Site) -> bool {
        self.0.timeout_seconds.is_some_and(|seconds| step::is_overdue(&self.0, seconds, site.aws.clock.now()))
    }

    fn is_step(&self, site: &Site) -> bool {
        self.0.started_by == started_by(site)
    }

    fn unstopped(tasks: Option<Arc<Tasks>>) -> Vec<Self> {
        tasks.iter().flat_map(|tasks| &tasks.0).filter(|task| !task.stopped).cloned().map(Self).collect()
    }
}

fn is_removing_everything(site: &Site) -> bool {
    site.brief.history_limit == 0
}

impl Live for LiveTask {
    fn id(&self) -> Id {
        Id::new(Kind::PreDeploy, format!("task {}", last_part(&self.0.arn)))
    }

    fn output(&self) -> Output {
        output(&self.0.arn)
    }

    fn title(&self) -> Title<'_> {
        Title::Ours
    }

    /// The tasks that still need their roles. A service's own security group outlasts its tasks, so
    /// with one, and with no step that could be running, none is read.
    fn survey(site: &Site) -> Known<Vec<Self>> {
        if !site.brief.awaits_tasks {
            Ok(Vec::new())
        } else if is_removing_everything(site) {
            Ok(Self::unstopped(site.following().no_older_than(site.timing.freshness()).get::<Tasks>(&key(site))?))
        } else {
            Self::of_steps(site)
        }
    }

    fn keep(&self, site: &Site) -> Known<Option<Keep>> {
        if !is_removing_everything(site) {
            return Ok((!self.is_overdue(site)).then(|| Keep::Needed("it runs until it ends or times out".into())));
        }
        let is_ours_to_stop = self.is_step(site) && self.0.stopped_reason.is_empty();
        Ok((!is_ours_to_stop).then(|| Keep::Until("it has stopped".into())))
    }

    async fn delete(&self, site: &Site<'_>) -> Result<()> {
        let reason = if is_removing_everything(site) { "Its EcsService is being removed" } else { TIMED_OUT };
        stop(&self.0, reason, site).await
    }
}
