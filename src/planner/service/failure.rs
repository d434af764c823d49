//! Recording that a revision has failed, and what follows from that.

use super::rollout::Rollout;
use super::{PassResult, Planner, served};
use crate::api::{ConditionDetail, Reason};
use crate::inventory::NotYet;
use crate::model::arn::last_part;
use crate::planner::status::Readiness;
use crate::planner::{Inputs, Report, Update};
use crate::rollout::diagnosis::{Cause, Diagnosis};
use crate::rollout::history::{Attempt, Entry, Failed, Outcome};
use crate::rollout::{self, RolloutAction};

impl Planner<'_> {
    /// `is_shared` says that it was a shared resource that AWS refused.
    pub(super) fn fail(
        &mut self,
        rollout: &Rollout,
        mut attempt: Attempt,
        Diagnosis { cause, mut failure }: Diagnosis,
        is_shared: bool,
    ) -> PassResult {
        let Rollout { context, newest: entry, .. } = *rollout;
        let Inputs { now, instant, timing, .. } = self.inputs.common;
        failure.generation = Some(attempt.generation);
        self.memory.ended_at = None;
        self.memory.diagnosis = None;
        // A new role takes a while to reach ECS, which may have given up by then.
        if cause == Cause::RoleNotAssumable
            && attempt.asked.saturating_add(timing.propagation()).is_ok_and(|end| now < end)
        {
            attempt.predecessors.extend(attempt.deployment.take().map(|deployment| deployment.id));
            attempt.started = now;
            attempt.tries += 1;
            context.retries.borrow_mut().reset_backoff(instant);
            self.save(entry, attempt);
            self.findings.failure = Some(failure.clone());
            return Err(NotYet::waiting(Reason::Retrying, failure.message));
        }

        let is_news = attempt.blocked_by.take().is_none_or(|known| known.reason != failure.reason);
        let environment_generation = if is_shared { context.environment.metadata.generation } else { None };
        let spec = entry.content.as_ref().map_or(context.spec, |content| &content.stored.revision.spec);
        let blocked = cause.blocks() && rollout::is_safe_to_retry(&attempt, spec, context.history.fallback().is_some());
        attempt.outcome = Outcome::Failed(Box::new(Failed {
            failure: failure.clone(),
            at: now,
            blocked,
            environment_generation,
            undone: false,
        }));
        self.save(entry, attempt);
        self.decision.updates.push(Update::RolloutEnded(if blocked { "blocked" } else { "failed" }));
        if is_news {
            self.event(true, &failure.reason, failure.message);
        }
        Ok(None)
    }

    pub(super) fn after_failure(&mut self, rollout: &Rollout, action: RolloutAction, failed: &Failed) -> PassResult {
        let Rollout { context, target, newest: entry, .. } = *rollout;
        let report = match action {
            // What a blocked revision added stays, since it will be tried again.
            RolloutAction::RollBack => self.converge_target(rollout, !failed.blocked),
            RolloutAction::Undo if failed.undone => Report { search: Some(Ok(())), ..Report::default() },
            RolloutAction::Undo if served::has_served(&context.graph(target).cx)? => {
                self.save(entry, Attempt { first: false, ..entry.attempt.clone() });
                return Ok(None);
            }
            RolloutAction::Undo => {
                let nothing = self.nothing(context, &target.placement)?;
                self.undo(context, nothing)
            }
            _ => {
                self.scale(rollout);
                context.observe(target)
            }
        };
        if report.is_pruned() && !failed.undone && (report.has_taken_over || action == RolloutAction::Undo) {
            let outcome = Outcome::Failed(Box::new(Failed { undone: true, ..failed.clone() }));
            self.save(entry, Attempt { outcome, ..entry.attempt.clone() });
            return Ok(None);
        }
        if let Some(at) = rollout::retry_at(failed, context.timing().drift) {
            self.wake_at(at.max(self.inputs.common.now + context.timing().poll()));
        }

        let Some(progress) = Readiness::of(&report, "") else {
            return Ok(None);
        };
        let under_way = &progress.detail().message;
        let is_done = matches!(progress, Readiness::Ready(_));
        let (reason, aftermath) = match (action, context.history.fallback().map(name_of)) {
            (RolloutAction::RollBack, Some(good)) if is_done => (Reason::RolledBack, format!("Rolled back to {good}.")),
            (RolloutAction::RollBack, Some(good)) if failed.blocked || failed.undone => {
                (Reason::RolledBack, format!("Rolled back to {good}. {under_way}."))
            }
            (RolloutAction::RollBack, Some(good)) => {
                (Reason::RollingBack, format!("Rolling back to {good}: {under_way}."))
            }
            (RolloutAction::Undo, _) if is_done => {
                (Reason::RolloutFailed, "What it had created has been removed.".into())
            }
            (RolloutAction::Undo, _) => (Reason::RollingBack, format!("Removing what it created: {under_way}.")),
            _ => (Reason::RolloutFailed, "Its resources are kept.".into()),
        };
        let next = if failed.blocked {
            "It is tried again by itself"
        } else {
            "Change the spec, or set the annotation ecs-operator.dev/reconcile to try again"
        };
        let detail = ConditionDetail::new(
            reason,
            format!("The rollout of {} failed. {} {aftermath} {next}.", name_of(entry), failed.failure.message),
        );
        self.findings.failure = Some(failed.failure.clone());
        self.findings.report = Some(report);
        let is_stalled = reason != Reason::RollingBack || matches!(progress, Readiness::Stalled(_));
        Ok(Some(if is_stalled { Readiness::Stalled(detail) } else { Readiness::Reconciling(detail) }))
    }
}

fn name_of(entry: &Entry) -> String {
    match &entry.attempt.deployment {
        Some(deployment) => format!("revision {} ({})", entry.number(), last_part(&deployment.task_definition)),
        None => format!("revision {}", entry.number()),
    }
}
