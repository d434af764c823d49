//! Recording that a revision has failed, and what follows from that.

use super::rollout::until;
use std::time::Duration;

use super::{Pass, Scene, served};
use crate::api::Reason;
use crate::controller::Stop;
use crate::controller::status::Standing;
use crate::engine::{Engine, Report};
use crate::model::arn::last_part;
use crate::model::revision::Overrides;
use crate::resources::Note;
use crate::rollout::diagnosis::{Cause, Diagnosis};
use crate::rollout::history::{Attempt, Entry, Failed, Outcome};
use crate::rollout::{self, Course};
use crate::runtime::Timing;

impl Pass<'_> {
    pub(super) async fn fail(
        &mut self,
        scene: &Scene<'_>,
        entry: &Entry,
        Diagnosis { cause, mut failure }: Diagnosis,
        is_shared: bool,
    ) -> Result<Option<Standing>, Stop> {
        let (now, mut attempt) = (self.context.api.clock.now(), entry.attempt.clone());
        failure.generation = Some(attempt.generation);
        (self.memory.own.ended_at, self.memory.own.diagnosis) = (None, None);
        self.look_again_in(Duration::ZERO);
        // A new role takes a while to reach ECS, which may have given up by then.
        let is_passing = cause == Cause::RoleNotAssumable
            && attempt.asked.saturating_add(Timing::CONSISTENCY_WINDOW).is_ok_and(|end| now < end);
        if is_passing {
            attempt.predecessors.extend(attempt.carrier.take().map(|carrier| carrier.id));
            (attempt.started, attempt.tries) = (now, attempt.tries + 1);
            self.context.ledger.forgive(&scene.owner);
            self.save(Entry { attempt, ..entry.clone() }).await?;
            self.findings.failure = Some(failure.clone());
            return Err(Stop::Waiting(Note::new(Reason::Retrying, failure.message)));
        }
        let is_news = attempt.blocked_by.take().is_none_or(|known| known.reason != failure.reason);
        let environment_generation = self.environment_generation(scene).filter(|_| is_shared);
        let spec = entry.content.as_ref().map_or(scene.spec, |content| &content.stored.revision.spec);
        let blocked = cause.blocks() && rollout::is_safe_to_retry(&attempt, spec, self.history().fallback().is_some());
        attempt.outcome = Outcome::Failed(Box::new(Failed {
            failure: failure.clone(),
            at: now,
            blocked,
            environment_generation,
            undone: false,
        }));
        self.save(Entry { attempt, ..entry.clone() }).await?;
        self.context.metrics.rollout_ended(if blocked { "blocked" } else { "failed" });
        if is_news {
            self.context.api.tell(&self.subject, true, &failure.reason, &failure.message).await;
        }
        Ok(None)
    }

    pub(super) async fn after_failure(
        &mut self,
        scene: &Scene<'_>,
        engine: &Engine<'_>,
        course: Course,
        entry: &Entry,
        failed: &Failed,
        overrides: &Overrides,
    ) -> Result<Option<Standing>, Stop> {
        let report = match course {
            // What a blocked revision added stays, since it will be tried again.
            Course::RollBack => self.walk(engine, overrides, !failed.blocked).await,
            Course::Undo if failed.undone => Report { surveyed: true, ..Report::default() },
            Course::Undo if served::has_served(&engine.site)? => {
                self.save(Entry { attempt: Attempt { first: false, ..entry.attempt.clone() }, ..entry.clone() })
                    .await?;
                self.look_again_in(Duration::ZERO);
                return Ok(None);
            }
            Course::Undo => self.undo(scene, engine.site.placement).await?,
            _ => {
                self.scale(engine, overrides).await;
                engine.observing().walk().await
            }
        };
        if report.is_pruned() && !failed.undone {
            let outcome = Outcome::Failed(Box::new(Failed { undone: true, ..failed.clone() }));
            self.save(Entry { attempt: Attempt { outcome, ..entry.attempt.clone() }, ..entry.clone() }).await?;
        }
        if let Some(at) = rollout::retry_at(failed, scene.timing.drift) {
            self.look_again_in(until(self.context.api.clock.now(), at).max(scene.timing.poll()));
        }
        let Some(progress) = Standing::of(&report, "") else {
            return Ok(None);
        };
        let revision = |entry: &Entry| {
            entry.attempt.carrier.as_ref().map_or(format!("revision {}", entry.number), |it| {
                format!("revision {} ({})", entry.number, last_part(&it.task_definition))
            })
        };
        let (reason, aftermath) = match (course, &progress, self.history().fallback()) {
            (Course::RollBack, Standing::Ready(_), Some(good)) => {
                (Reason::RolledBack, format!("Rolled back to {}.", revision(good)))
            }
            (Course::RollBack, _, Some(good))
                if self
                    .history()
                    .newest()
                    .is_some_and(|it| it.attempt.failed().is_some_and(|it| it.undone || it.blocked)) =>
            {
                (Reason::RolledBack, format!("Rolled back to {}. {}.", revision(good), progress.note().message))
            }
            (Course::RollBack, _, Some(good)) => {
                (Reason::RollingBack, format!("Rolling back to {}: {}.", revision(good), progress.note().message))
            }
            (Course::Undo, Standing::Ready(_), _) => {
                (Reason::RolloutFailed, "What it had created has been removed.".into())
            }
            (Course::Undo, ..) => {
                (Reason::RollingBack, format!("Removing what it created: {}.", progress.note().message))
            }
            _ => (Reason::RolloutFailed, "Its resources are kept.".into()),
        };
        let next = if failed.blocked {
            "It is tried again by itself"
        } else {
            "Change the spec, or set the annotation ecs-operator.dev/reconcile to try again"
        };
        let note = Note::new(
            reason,
            format!("The rollout of {} failed. {} {aftermath} {next}.", revision(entry), failed.failure.message),
        );
        self.findings.failure = Some(failed.failure.clone());
        self.findings.report = Some(report);
        Ok(Some(if reason == Reason::RollingBack && !matches!(progress, Standing::Stalled(_)) {
            Standing::Reconciling(note)
        } else {
            Standing::Stalled(note)
        }))
    }
}
