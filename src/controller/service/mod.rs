//! The service's loop: resolve the inputs, choose a revision, converge it, report.

pub mod admission;
mod explanation;
mod failure;
pub mod inputs;
pub mod limits;
mod live_warnings;
mod progress;
pub mod restored;
mod rollout;
mod served;
mod status;
mod steps;
mod teardown;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::runtime::controller::Action;
use tokio::time::Instant;

pub use self::rollout::denied_revision;
use self::status::Findings;
use super::api_server::Subject;
use super::memory::Recollection;
use super::sources::Held;
use super::status::Standing;
use super::watches::{ServiceObject, name_of};
use super::{Context, Stop, claim};
use crate::api::{EcsEnvironmentSpec, EcsService, EcsServiceSpec, EcsServiceStatus, Reason, StringMap, annotation};
use crate::aws::inventory::{View, Watch};
use crate::aws::{Access, Account, Aws, AwsError, Caller};
use crate::engine::{Engine, Mode};
use crate::model::names::{Owner, ServiceName, digest};
use crate::model::revision::{Overrides, Revision, service_name};
use crate::model::setting::Placement;
use crate::model::stack::Stack;
use crate::model::{Problems, references, validate, warnings};
use crate::preflight::{Preflight, Verdict};
use crate::resources::service::LiveService;
use crate::resources::{Brief, KeepLogs, Known, Note, Site};
use crate::rollout::deadline::Progress;
use crate::rollout::diagnosis::Diagnosis;
use crate::rollout::history::History;
use crate::runtime::Timing;

#[derive(Default)]
pub struct Memory {
    sources: Vec<Arc<Held>>,
    /// Since when its environment, a ConfigMap or a Secret has been missing.
    missing_since: Option<Instant>,
    /// The revision that waits to be admitted, and since when.
    applicant: Option<(String, Instant)>,
    /// Follows what the last pass checked for that revision.
    checks: Option<Arc<Watch>>,
    /// Follows what the warnings rest on.
    warnings: Option<Arc<Watch>>,
    /// Since when it has lacked tasks, or been rolling out.
    unsettled_since: Option<Instant>,
    /// When its attempt was first seen to have ended.
    ended_at: Option<Instant>,
    /// Whether ECS has shown that no pre-deploy step runs, and none can have started since.
    steps_have_ended: bool,
    /// How far the deployment with this id has come, which its attempt records only now and then.
    progress: Option<Box<(String, Progress)>>,
    /// Whether it is known to be deleted with its dependents, and not with `--cascade=orphan`.
    is_cascading: bool,
    /// The last explanation for the tasks of this task definition, whose evidence may since be gone.
    diagnosis: Option<Box<(String, Diagnosis)>>,
}

#[tracing::instrument(name = "service", skip_all, fields(namespace = object.meta().namespace, service = object.meta().name))]
pub(super) async fn reconcile(object: Arc<ServiceObject>, context: Arc<Context>) -> Action {
    context.objects.ready().await;
    context.turnstile.pass().await;
    let (started, subject, name) = (Instant::now(), Subject::new::<EcsService>(object.meta()), name_of(&object));
    let watch = context.wake.service_watch(&name);
    let mut memory = context.services.take(&name, &subject);
    memory.own.checks = None;
    let mut pass = Pass {
        context: &context,
        subject,
        name: name.clone(),
        watch: watch.clone(),
        memory: &mut memory,
        findings: Findings::default(),
        again: None,
    };
    let result = Box::pin(pass.run(&object)).await;
    let is_whole = pass.findings.is_whole;
    context.metrics.reconciled("EcsService", result.is_ok(), started.elapsed());
    memory.keep_watching(watch, is_whole);
    let action = memory.next_pass(result);
    if context.objects.service(&name).is_some() {
        context.services.put(name, memory);
    }
    action
}

/// Drops what is known of an object that is gone, and has its environment recount.
pub(super) fn forget(context: &Context, object: &ServiceObject) {
    context.services.forget(&name_of(object));
    context.revisions.forget(object.meta().uid.as_deref().unwrap_or_default());
    if let Ok(service) = &object.0 {
        context.ledger.forget(&context.owner(service.spec.environment_name()).with_service(name_of(object)));
        context.wake.environment(service.spec.environment_name());
    }
}

pub(super) fn unreachable_account(error: AwsError) -> Stop {
    match error.is_passing() {
        true => Stop::Waiting(Note::from(&error)),
        false => Stop::Stalled(Note::new(Reason::PreflightFailed, format!("credentials: {error}"))),
    }
}

pub(super) fn passed(preflight: &Preflight) -> Note {
    match (preflight.summary(Verdict::Warning), preflight.summary(Verdict::Unknown)) {
        (Some(warnings), _) => Note::new(Reason::Warning, warnings),
        (None, Some(unknown)) => {
            Note::new(Reason::Passed, format!("Passed, but some checks could not be made: {unknown}"))
        }
        (None, None) => Note::new(Reason::Passed, "Everything that it needs is there"),
    }
}

pub fn invalid(problems: Problems) -> Stop {
    Stop::Stalled(Note::new(Reason::InvalidSpec, problems))
}

/// One pass over one service.
struct Pass<'a> {
    context: &'a Context,
    subject: Subject,
    name: ServiceName,
    watch: Arc<Watch>,
    memory: &'a mut Recollection<Memory>,
    findings: Findings,
    /// When to look again if nothing wakes it sooner.
    again: Option<Duration>,
}

/// The service in its environment, with the way to AWS.
#[derive(Clone)]
pub struct Scene<'a> {
    pub spec: &'a EcsServiceSpec,
    pub environment: &'a EcsEnvironmentSpec,
    pub namespace_labels: StringMap,
    pub owner: Owner,
    pub aws: Aws,
    pub view: View,
    pub timing: Timing,
    /// False in a plan, whose credentials say nothing about what the operator may do.
    pub is_operator: bool,
}

impl Scene<'_> {
    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true) || self.environment.suspend == Some(true)
    }

    /// The ECS service in a revision's place, if it is this one's or is to be adopted.
    pub fn live_service(&self, revision: &Revision) -> Known<Option<LiveService>> {
        let live = self.view.get::<LiveService>(&(revision.placement.cluster.clone(), revision.service_name()))?;
        let is_ours = |live: &LiveService| self.owner.owns(&live.tags) || self.spec.adopt.is_some();
        Ok(live.filter(|live| !live.draining && is_ours(live)).map(Arc::unwrap_or_clone))
    }

    /// What every walk for this service needs to know.
    pub fn brief(&self, placement: &Placement, history: &History) -> Brief {
        let in_use = history.newest().into_iter().chain(history.fallback());
        Brief {
            service: service_name(self.spec, self.owner.names(&placement.location.region)),
            adopting: self.spec.adopt.is_some(),
            secret_versions: inputs::secret_versions(history),
            attempt_id: digest(&history.newest().map(|it| (&it.attempt.hash, it.attempt.tries, it.attempt.asked)), 5),
            task_definitions: in_use
                .filter_map(|entry| Some(entry.attempt.carrier.as_ref()?.task_definition.clone()))
                .collect(),
            history_limit: self.spec.revision_history_limit(),
            keep_logs: match self.spec.logs.as_ref().and_then(|logs| logs.retain_on_delete) {
                Some(true) => KeepLogs::Always,
                Some(false) => KeepLogs::No,
                None => KeepLogs::IfAny,
            },
            log_groups: (history.needs().iter().flat_map(|needs| needs.log_groups.clone()))
                .chain(references::log_groups(self.spec, &placement.location))
                .collect(),
            environment_tags: self.environment.tags.clone().unwrap_or_default(),
            ..Brief::default()
        }
    }

    pub fn site<'s>(&'s self, placement: &'s Placement, stack: &'s Stack, brief: &'s Brief) -> Site<'s> {
        Site {
            aws: &self.aws,
            view: self.view.clone(),
            timing: self.timing,
            placement,
            stack,
            brief,
            outputs: Arc::default(),
            settled: false,
        }
    }
}

impl<'a> Pass<'a> {
    async fn run(&mut self, object: &ServiceObject) -> anyhow::Result<Option<Duration>> {
        if self.subject.is_deleted() && !self.subject.has_finalizer() {
            return Ok(None);
        }
        let previous = match &object.0 {
            Ok(service) => service.status.as_ref().map(Cow::Borrowed),
            Err(_) => self
                .context
                .api
                .current(&self.subject)
                .await?
                .and_then(|it| serde_json::from_value(it.data["status"].clone()).ok()),
        }
        .unwrap_or_default();
        let outcome = match &object.0 {
            _ if self.subject.is_deleted() => Box::pin(self.tear_down()).await,
            Ok(service) => self.converge(&service.spec, &previous).await,
            Err(unreadable) => Err(invalid(Problems::one("spec", format!("cannot be read: {}", unreadable.error)))),
        };
        let standing = match outcome {
            _ if self.subject.is_deleted() && !self.subject.has_finalizer() => return Ok(None),
            Ok(standing) => standing,
            Err(Stop::Reading) => None,
            Err(Stop::Waiting(note)) => Some(Standing::Reconciling(note)),
            Err(Stop::Stalled(note)) => Some(Standing::Stalled(note)),
            Err(Stop::Api(error)) => return Err(error),
        };
        if !matches!(standing, Some(Standing::Ready(_))) {
            self.look_again_in(self.context.options.timing.status);
        }
        let environment = object.0.as_ref().map_or("", |service| service.spec.environment_name());
        Box::pin(self.report(standing, &previous, environment)).await?;
        Ok(self.again)
    }

    fn look_again_in(&mut self, wait: Duration) {
        self.again = Some(self.again.map_or(wait, |sooner| sooner.min(wait)));
    }

    fn history(&self) -> Arc<History> {
        self.context.revisions.of(self.subject.uid())
    }

    async fn converge(&mut self, spec: &EcsServiceSpec, previous: &EcsServiceStatus) -> Result<Option<Standing>, Stop> {
        let name = spec.environment_name();
        if self.memory.is_new_request(&self.subject, previous.last_handled_reconcile.as_ref()) {
            self.context.ledger.forgive(&self.context.owner(name).with_service(self.name.clone()));
        }
        let checked = validate::service(spec)
            .and_then(|()| Overrides::of(spec, &self.subject.meta.annotations.clone().unwrap_or_default()));
        if checked.is_ok() {
            self.findings.warnings = warnings::service(spec);
        }
        let environment = self
            .context
            .objects
            .environment(name)
            .filter(|it| it.meta().deletion_timestamp.is_none() || self.subject.has_finalizer());
        let reachable = match environment.as_ref().map(|object| &object.0) {
            None => Err(self.missing(
                Reason::EnvironmentNotFound,
                format!("the EcsEnvironment {name} does not exist, or is being deleted; create it"),
                previous,
            )),
            Some(Err(unreadable)) => Err(invalid(Problems::one(format!("EcsEnvironment {name}"), &unreadable.error))),
            Some(Ok(environment)) => match claim::other_installation(environment, &self.context.options.installation) {
                Some(other) => Err(claim::conflict(name, other)),
                None => self.scene(spec, &environment.spec, Access::of(&environment.spec)).await,
            },
        };
        let scene = match (reachable, &checked) {
            (Err(_), Err(problems)) => return Err(invalid(problems.clone())),
            (reachable, _) => reachable?,
        };
        let outcome = match checked {
            // Boxed, since after a restart every service waits for the account above at once.
            Ok(overrides) => Box::pin(self.roll_out(&scene, &overrides, previous)).await,
            Err(problems) => Err(invalid(problems)),
        };
        if self.findings.activity.is_none() {
            self.observe_only(&scene);
        }
        self.find_images(&scene, previous);
        Ok(outcome?.map(|standing| if scene.is_suspended() { standing.while_suspended() } else { standing }))
    }

    async fn scene<'s>(
        &self,
        spec: &'s EcsServiceSpec,
        environment: &'s EcsEnvironmentSpec,
        access: Access,
    ) -> Result<Scene<'s>, Stop> {
        let Account { aws, inventory } = self.context.accounts.connect(&access).await.map_err(unreachable_account)?;
        let mut view = View::new(inventory, self.watch.clone());
        // Nothing serves yet, so no traffic waits for a read.
        if self.history().fallback().is_none() {
            view = view.unhurried();
        }
        Ok(Scene {
            spec,
            environment,
            namespace_labels: self.context.objects.namespace_labels(&self.name.namespace).unwrap_or_default(),
            owner: self.context.owner(spec.environment_name()).with_service(self.name.clone()),
            aws: aws.on_behalf_of(Caller::Tenant(self.name.namespace.as_str().into())),
            view: self.memory.check_since.map_or(view.clone(), |since| view.since(since)),
            timing: self.context.options.timing,
            is_operator: true,
        })
    }

    /// What is missing may be in the same `apply`, and `Stalled` would fail `helm --wait` at once.
    fn missing(&mut self, reason: Reason, message: String, previous: &EcsServiceStatus) -> Stop {
        let waited = self.memory.own.missing_since.get_or_insert_with(Instant::now).elapsed();
        let was_stalled = previous.conditions.iter().any(|it| it.type_ == "Stalled" && it.reason == reason.to_string());
        match Timing::ARRIVAL_GRACE.checked_sub(waited).filter(|_| !was_stalled) {
            Some(left) => {
                self.look_again_in(left);
                Stop::Waiting(Note::new(reason, message))
            }
            None => Stop::Stalled(Note::new(reason, message)),
        }
    }

    fn brief(&self, scene: &Scene, placement: &Placement) -> Brief {
        Brief {
            uid: Some(self.subject.uid().into()),
            holder: self.context.holder.clone(),
            retry: self.subject.annotation(annotation::RECONCILE),
            awaits_tasks: self.may_have_running_step(),
            ..scene.brief(placement, &self.history())
        }
    }

    fn engine<'s>(&self, scene: &Scene, site: Site<'s>) -> Engine<'s>
    where
        'a: 's,
    {
        Engine {
            site,
            ledger: &self.context.ledger,
            mode: if scene.is_suspended() { Mode::Observe } else { Mode::Write },
        }
    }
}
