//! Following the course that the rollout has chosen, and noting what becomes of an attempt.

use std::time::Duration;

use jiff::Timestamp;

use super::steps::diagnose_step;
use super::{Pass, Scene};
use crate::api::{EcsServiceStatus, Kind, Ownership, Reason, annotation};
use crate::controller::Stop;
use crate::controller::status::{self, Standing};
use crate::engine::{Engine, Rejection, Report, State, holder};
use crate::model::config::SecretCopy;
use crate::model::revision::Overrides;
use crate::model::service::{self, Steps};
use crate::model::stack::Stack;
use crate::model::task::TaskDefinition;
use crate::model::wanted::Want;
use crate::resources::service::LiveService;
use crate::resources::{Brief, Known, Note, Site};
use crate::rollout::diagnosis::{Cause, Diagnosis};
use crate::rollout::evidence::Carrier;
use crate::rollout::history::{Attempt, Entry, Outcome};
use crate::rollout::network::NetworkChoice;
use crate::rollout::{self, Course, Signals, deadline};

pub(super) fn definition_in(stack: &Stack) -> Option<&TaskDefinition> {
    stack
        .nodes
        .iter()
        .find_map(|node| if let Want::TaskDefinition(definition) = &node.want { Some(&**definition) } else { None })
}

pub(super) fn until(now: Timestamp, time: Timestamp) -> Duration {
    now.duration_until(time).try_into().unwrap_or_default()
}

/// Says that the revision in `entry` is not converged, since today's policy denies it.
pub fn denied_revision(entry: &Entry, newest: &Entry, denial: &Note) -> Note {
    let message = match newest.attempt.failed() {
        Some(failed) => format!(
            "The rollout of revision {} failed. {} It is not rolled back, since the policy no longer allows revision {}: {}",
            newest.number, failed.failure.message, entry.number, denial.message
        ),
        None => format!("The policy no longer allows revision {}: {}", entry.number, denial.message),
    };
    Note::new(Reason::PolicyDenied, message)
}

/// The revision's task definition, if the service is all that is left to update. Short of that, a
/// deployment that has failed cannot have been the revision's.
async fn ready_to_deploy(engine: &Engine<'_>) -> Result<Option<String>, Stop> {
    let report = engine.observing().walk().await;
    if report.is_reading() {
        return Err(Stop::Reading);
    }
    let definition = report.wanted.iter().find(|it| it.id.kind == Kind::TaskDefinition);
    let awaits_step = report.wanted.iter().any(|it| it.id.kind == Kind::PreDeploy && it.state != State::Ready);
    let restarts = report.service().and_then(|it| it.action.as_ref()).is_some_and(|it| it.changes.restarts());
    Ok(definition.and_then(|it| it.output.clone()).filter(|_| restarts && !awaits_step).map(|output| output.id))
}

impl Pass<'_> {
    pub(super) async fn roll_out(
        &mut self,
        scene: &Scene<'_>,
        overrides: &Overrides,
        previous: &EcsServiceStatus,
    ) -> Result<Option<Standing>, Stop> {
        let inputs = self.inputs(scene, previous).await;
        if let Ok(inputs) = &inputs {
            self.look_for_warnings(scene, &inputs.revision);
        }
        let (stop, copy) = match inputs {
            Ok(inputs) => match self.course(scene, &inputs.revision.hash()) {
                Course::Begin => (Box::pin(self.admit(scene, &inputs, overrides)).await.err(), inputs.copy),
                _ => (self.note_network_choice(scene).await.err(), inputs.copy),
            },
            Err(stop) => (Some(stop), None),
        };
        let Some(stop) = stop else {
            return Box::pin(self.follow(scene, overrides, copy)).await;
        };
        // What cannot start holds up nothing that already runs. A spec that is wrong or not allowed
        // leads to no write at all.
        if let Stop::Waiting(note) | Stop::Stalled(note) = &stop {
            let carries_on = matches!(
                note.reason,
                Reason::ConfigNotFound | Reason::PreflightFailed | Reason::Conflict | Reason::QuotaExceeded
            );
            let is_here =
                self.history().latest_revision().is_some_and(|it| it.placement.location == *scene.aws.location);
            let is_guarded = scene.environment.account_id.as_ref().is_some_and(|id| *id != scene.aws.location.account);
            if carries_on
                && is_here
                && !is_guarded
                && let Err(Stop::Api(error)) = Box::pin(self.follow(scene, overrides, None)).await
            {
                return Err(Stop::Api(error));
            }
        }
        Err(stop)
    }

    /// An edit to the environment's network can leave the revision as it is.
    async fn note_network_choice(&mut self, scene: &Scene<'_>) -> Result<(), Stop> {
        let (history, network) = (self.history(), NetworkChoice::of(scene.environment));
        if let Some(entry) = history.newest().filter(|entry| entry.attempt.network != network) {
            self.save(Entry { attempt: Attempt { network, ..entry.attempt.clone() }, ..entry.clone() }).await?;
        }
        Ok(())
    }

    fn course(&self, scene: &Scene, hash: &str) -> Course {
        let history = self.history();
        let recovered = history.newest().filter(|entry| entry.attempt.failed().is_some()).is_some_and(|entry| {
            let activity = self.live_service(scene).ok().flatten().map(|live| live.activity).unwrap_or_default();
            activity.is_rolled_out()
                && activity.running > 0
                && activity.primary().map(|it| &it.id) == entry.attempt.carrier.as_ref().map(|it| &it.id)
        });
        let signals = Signals {
            now: self.context.api.clock.now(),
            retry: self.subject.annotation(annotation::RECONCILE),
            environment_generation: self.environment_generation(scene),
            blocked_wait: scene.timing.drift,
            recovered,
        };
        rollout::choose(&history, hash, scene.spec.on_failure(), &signals)
    }

    pub(super) fn environment_generation(&self, scene: &Scene) -> Option<i64> {
        kube::Resource::meta(&*self.context.objects.environment(&scene.owner.environment)?).generation
    }

    /// The ECS service in the place that history names.
    fn live_service(&self, scene: &Scene) -> Known<Option<LiveService>> {
        self.history().latest_revision().map_or(Ok(None), |revision| scene.live_service(revision))
    }

    /// Reports what serves, for a pass that has no revision to walk.
    pub(super) fn observe_only(&mut self, scene: &Scene) {
        if self.history().latest_revision().is_none_or(|it| it.placement.location == *scene.aws.location)
            && let Ok(live) = self.live_service(scene)
        {
            self.findings.activity = Some(live.map(|live| live.activity).unwrap_or_default());
        }
    }

    /// Converges whatever the newest recorded revision calls for.
    async fn follow(
        &mut self,
        scene: &Scene<'_>,
        overrides: &Overrides,
        copy: Option<SecretCopy>,
    ) -> Result<Option<Standing>, Stop> {
        self.admit_count(scene, overrides).await?;
        let history = self.history();
        let Some(newest) = history.newest() else {
            return Err(Stop::Reading);
        };
        self.context.api.set_finalizer(&mut self.subject, true).await?;
        let course = match self.course(scene, &newest.attempt.hash) {
            // A retry that could not be admitted leaves things as the failure did.
            Course::Begin => rollout::after_failure(&history, scene.spec.on_failure()),
            course => course,
        };
        let entry = history.fallback().filter(|_| course == Course::RollBack).unwrap_or(newest);
        let Some(stored) = entry.content.as_ref().map(|content| &content.stored) else {
            return Err(Stop::Reading);
        };
        let placement = &stored.revision.placement;
        let stack =
            scene.stack_of(stored, overrides, if course == Course::Attempt { Steps::Run } else { Steps::Skip })?;
        let brief = Brief {
            secret_copy: copy,
            attempt: newest.attempt.tries,
            redeploy_before: if course == Course::Attempt {
                Some(newest.attempt.started)
            } else {
                self.context.api.clock.now().checked_sub(scene.timing.drift).ok()
            },
            ..self.brief(scene, placement)
        };
        let engine = self.engine(scene, scene.site(placement, &stack, &brief));
        if course == Course::Maintain && self.memory.is_unreported() {
            engine.look_ahead();
        }
        if let Some(note) = holder::held_elsewhere(&engine.site)? {
            return Err(Stop::Stalled(note));
        }
        self.watch_steps(&engine).await;
        if let Err(Stop::Stalled(denial)) = scene.check_revision(&stored.revision) {
            self.scale(&engine, overrides).await;
            self.findings.failure = newest.attempt.failed().map(|failed| failed.failure.clone());
            return Err(Stop::Stalled(denied_revision(entry, newest, &denial)));
        }
        let standing = match (course, newest.attempt.failed()) {
            (Course::Attempt, _) => self.attempt(scene, &engine, newest, overrides).await?,
            (_, None) => {
                let report = self.walk(&engine, overrides, true).await;
                self.describe(scene, &engine, report, None)
            }
            (_, Some(failed)) => self.after_failure(scene, &engine, course, newest, failed, overrides).await?,
        };
        if let Some(report) = &self.findings.report {
            let site = engine.site_after(report);
            let url = service::url(&stored.revision, |id| Some(site.outputs.get(id)?.alias.as_ref()?.dns_name.clone()))
                .filter(|_| stored.found.is_none() && course != Course::Undo);
            // Otherwise the load balancer may just not have been reached, and the last address stands.
            let is_certain = url.is_some() || course == Course::Undo || matches!(standing, Some(Standing::Ready(_)));
            self.findings.url = is_certain.then_some(url);
            self.findings.load_balancers = match course {
                Course::Undo => Some(Vec::new()),
                _ if stored.found.is_some() => Some(Vec::new()),
                _ => {
                    let named = stored.revision.balancers.keys();
                    named
                        .map(|name| {
                            status::load_balancer(
                                name,
                                site.outputs.get(&service::balancer_id(&stored.revision, name))?,
                            )
                        })
                        .collect()
                }
            };
        }
        for hash in self.history().beyond(scene.spec.revision_history_limit()) {
            self.context.revisions.remove(&self.context.api, &self.subject, &hash).await?;
        }
        Ok(standing)
    }

    /// Converges a stack. Scaling does not wait for whatever holds the rest of the service up.
    pub(super) async fn walk(&mut self, engine: &Engine<'_>, overrides: &Overrides, narrows: bool) -> Report {
        let report = if narrows { engine.converge().await } else { engine.walk().await };
        self.note_report(&report).await;
        let is_held_up = report
            .service()
            .is_some_and(|it| matches!(it.state, State::NotReached | State::Waiting(_)) && it.action.is_none());
        if is_held_up && !report.is_reading() && !report.has_written() {
            self.scale(engine, overrides).await;
        }
        report
    }

    pub(super) async fn scale(&mut self, engine: &Engine<'_>, overrides: &Overrides) {
        let Some(count) = overrides.count() else {
            return;
        };
        let stack = service::scaled(engine.site.stack, count);
        let report = Engine { site: Site { stack: &stack, ..engine.site.clone() }, ..engine.clone() }.walk().await;
        self.note_report(&report).await;
    }

    pub(super) async fn note_report(&mut self, report: &Report) {
        status::tell_writes(&self.context.api, &self.subject, report).await;
        report.retry_in().into_iter().for_each(|wait| self.look_again_in(wait));
    }

    async fn attempt(
        &mut self,
        scene: &Scene<'_>,
        engine: &Engine<'_>,
        entry: &Entry,
        overrides: &Overrides,
    ) -> Result<Option<Standing>, Stop> {
        let (site, mut attempt) = (&engine.site, entry.attempt.clone());
        let spec = entry.content.as_ref().map_or(scene.spec, |content| &content.stored.revision.spec);
        let live = LiveService::ours(site)?;
        if let Some(id) = live.as_ref().and_then(|live| rollout::unrecorded_failure(&attempt, &live.activity))
            && let Some(task_definition) = ready_to_deploy(engine).await?
        {
            attempt.carrier = Some(Carrier { id: id.into(), task_definition, created: attempt.started });
        }
        if let Some(live) = &live {
            self.note_progress(site, live, spec, &mut attempt)?;
        }
        // Judged before the walk, which would otherwise send a revision that ECS has undone again.
        if let Some(ending) = live
            .as_ref()
            .and_then(|live| rollout::judge(&attempt, spec, &live.activity, self.context.api.clock.now()))
            .filter(|_| !scene.is_suspended())
        {
            let diagnosis = self.explain_ending(site, live.as_ref(), attempt.carrier.as_ref(), &ending)?;
            return self.fail(scene, &Entry { attempt, ..entry.clone() }, diagnosis, false).await;
        }
        self.memory.own.ended_at = None;
        site.brief.judged.get_or_init(|| live.as_ref().map(|live| live.activity.clone()).unwrap_or_default());

        let report = self.walk(engine, overrides, true).await;
        if let Some((outcome, rejection)) = report.rejection().filter(|_| !scene.is_suspended()) {
            let diagnosis = match rejection {
                Rejection::Refused(error) => {
                    Diagnosis::new(Cause::RefusedByAws, format!("AWS refused {}: {error}", outcome.id))
                }
                Rejection::Step(task) => diagnose_step(&outcome.id, task, site.stack),
            };
            return self.fail(scene, entry, diagnosis, outcome.ownership == Ownership::Shared).await;
        }
        let matches = report.service().is_some_and(|it| {
            it.action.is_none() && matches!(it.state, State::Ready | State::Busy(_) | State::NotConverging(_))
        });
        let primary = live.as_ref().and_then(|live| live.activity.primary()).filter(|_| matches);
        let started = site.brief.started.lock().take();
        if started.is_some() {
            attempt.progress = None;
        }
        attempt.carrier = started.or(primary.map(|primary| primary.as_carrier())).or(attempt.carrier);
        if let Some(live) = live.as_ref().filter(|live| report.is_rolled_out && live.activity.is_rolled_out()) {
            attempt.carrier = live.activity.primary().map(|primary| primary.as_carrier());
            attempt.outcome = if live.activity.running > 0 { Outcome::Good } else { Outcome::Completed };
            (attempt.first, attempt.blocked_by) = (false, None);
        }
        if let Some(deadline) = deadline::of(&attempt, spec).filter(|_| attempt.outcome == Outcome::Running) {
            self.look_again_in(until(self.context.api.clock.now(), deadline) + Duration::from_millis(100));
        }
        if attempt != entry.attempt {
            if attempt.outcome == Outcome::Good {
                self.context.metrics.rollout_ended("succeeded");
            }
            self.save(Entry { attempt: attempt.clone(), ..entry.clone() }).await?;
        }
        let standing = self.describe(scene, engine, report, Some(&attempt));
        Ok(match attempt.blocked_by {
            Some(failure) => {
                let message = format!("Trying again. {}", failure.message);
                self.findings.failure.get_or_insert(failure);
                Some(Standing::Stalled(Note::new(
                    if self.history().fallback().is_some() { Reason::RolledBack } else { Reason::RolloutFailed },
                    message,
                )))
            }
            None => standing,
        })
    }
}
