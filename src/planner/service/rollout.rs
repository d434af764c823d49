//! Choosing the revision to converge, and converging it.

use std::collections::BTreeSet;

use super::{PassResult, Planner, pin, promotion};
use crate::api::{ConditionDetail, Kind, Reason, Strategy};
use crate::inventory::{Eventually, NotYet};
use crate::model::config::SecretCopy;
use crate::model::names::OwnerKind;
use crate::model::revision::Overrides;
use crate::model::service::{self, Steps};
use crate::planner::graph::Next;
use crate::planner::prune::Pruning;
use crate::planner::status::Readiness;
use crate::planner::traffic::Traffic;
use crate::planner::traffic::reach::{self, Claimed};
use crate::planner::workload::{Candidate, Target, WorkloadContext};
use crate::planner::{Mode, Report, ResourceReport, ResourceState, Update, holder};
use crate::resources::registry::{self, AnyLive};
use crate::resources::{Keep, PlanContext};
use crate::rollout::history::{Attempt, Entry, Outcome};
use crate::rollout::network::NetworkChoice;
use crate::rollout::{self, RolloutAction, Signals};

/// A recorded revision that is being converged.
pub struct Rollout<'a> {
    pub context: &'a WorkloadContext<'a>,
    pub target: &'a Target,
    /// None while the spec is refused. The count and autoscaling then stay as they are.
    pub overrides: Option<&'a Overrides>,
    pub newest: &'a Entry,
}

impl WorkloadContext<'_> {
    fn choose(&self, hash: &str) -> RolloutAction {
        let failed = self.history.newest().filter(|entry| entry.attempt.failed().is_some());
        let has_recovered = |entry: &Entry| {
            let live = self.live_service().ok().flatten().unwrap_or_default();
            let is_its_deployment =
                entry.attempt.deployment.as_ref().is_some_and(|deployment| deployment.id == live.primary_id());
            let is_failing = live
                .state
                .primary()
                .is_some_and(|primary| primary.failed_tasks > 0 && primary.running < live.state.desired);
            is_its_deployment && live.state.is_rolled_out() && live.state.running > 0 && !is_failing
        };
        let signals = Signals {
            now: self.inputs.common.now,
            retry: self.reconcile_annotation(),
            environment_generation: self.environment.metadata.generation,
            blocked_wait: self.timing().drift,
            recovered: failed.is_some_and(has_recovered),
        };
        rollout::choose(self.history, hash, self.spec.on_failure(), &signals)
    }
}

impl Planner<'_> {
    pub(super) fn roll_out(&mut self, context: &WorkloadContext, overrides: &Overrides) -> PassResult {
        match self.note_what_serves_late(context) {
            Ok(true) | Err(NotYet::Reading) => return Ok(None),
            Ok(false) | Err(_) => {}
        }
        let pinned = match self.pinned(context) {
            Ok(pinned) => pinned,
            Err(obstacle) => return self.carry_on(context, Some(overrides), obstacle),
        };
        if self.note_pin(context, pinned.is_some()) {
            return Ok(None);
        }
        let Some(stored) = pinned else {
            let candidate = self.candidate(context);
            return self.roll_out_candidate(context, overrides, candidate);
        };
        let mut context = context.clone();
        context.spec = &stored.revision.spec;
        let candidate = self.pinned_candidate(&context, stored);
        Ok(match self.roll_out_candidate(&context, overrides, candidate)? {
            Some(Readiness::Ready(_)) => Some(pin::readiness(self.inputs.common.meta)),
            readiness => readiness,
        })
    }

    fn roll_out_candidate(
        &mut self,
        context: &WorkloadContext,
        overrides: &Overrides,
        candidate: Eventually<Candidate>,
    ) -> PassResult {
        let admitted = candidate.and_then(|candidate| {
            self.look_for_warnings(context, &candidate.revision);
            context.check_no_cycle()?;
            let hash = candidate.revision.hash();
            if context.choose(&hash) == RolloutAction::Begin {
                self.check_predecessor(context, &candidate.revision)?;
                self.await_dependencies(context, &hash)?;
                self.admit(context, &candidate, overrides)?;
                return Ok(None);
            }
            self.admission.applicant = None;
            self.memory.dependent = None;
            let is_recorded = self.note_network_choice(context) || self.admit_count(context, overrides)?;
            Ok((!is_recorded).then_some(candidate.copy))
        });
        match admitted {
            Ok(Some(copy)) => self.follow(context, Some(overrides), copy),
            Ok(None) => Ok(None),
            Err(NotYet::Reading) => Err(NotYet::Reading),
            Err(obstacle) => {
                let is_refused = obstacle
                    .detail()
                    .is_some_and(|detail| matches!(detail.reason, Reason::InvalidSpec | Reason::PolicyDenied));
                if is_refused {
                    return self.carry_on(context, None, obstacle);
                }
                match self.admit_count(context, overrides) {
                    Ok(true) => Ok(None),
                    Ok(false) => self.carry_on(context, Some(overrides), obstacle),
                    Err(_) => self.carry_on(context, None, obstacle),
                }
            }
        }
    }

    /// What cannot start holds up nothing that already runs: the recorded revision is still rolled out, rolled
    /// back and repaired. Status tells of the obstacle.
    pub(super) fn carry_on(
        &mut self,
        context: &WorkloadContext,
        overrides: Option<&Overrides>,
        obstacle: NotYet,
    ) -> PassResult {
        let location = &*context.snapshot.location;
        let is_here =
            context.history.latest_revision().is_some_and(|revision| revision.placement.location == *location);
        let is_guarded = context.environment.spec.account_id.as_ref().is_some_and(|id| *id != location.account);
        let is_known = !self.inputs.namespace_labels.is_empty();
        // A plan has nothing to show of an object that cannot go ahead.
        if is_here && is_known && !is_guarded && self.inputs.common.mode != Mode::Preview {
            self.follow(context, overrides, None).ok();
        }
        Err(obstacle)
    }

    /// An edit to the environment's network can leave the revision as it is. It says whether there was one.
    fn note_network_choice(&mut self, context: &WorkloadContext) -> bool {
        let network = NetworkChoice::of(&context.environment.spec);
        let Some(outdated) = context.history.newest().filter(|entry| entry.attempt.network != network) else {
            return false;
        };
        self.save(outdated, Attempt { network, ..outdated.attempt.clone() });
        true
    }

    /// Converges whatever the newest recorded revision calls for.
    fn follow(
        &mut self,
        context: &WorkloadContext,
        overrides: Option<&Overrides>,
        copy: Option<SecretCopy>,
    ) -> PassResult {
        let history = context.history;
        let newest = history.newest().ok_or(NotYet::Reading)?;
        self.add_finalizer();
        if context.inputs.spec.is_ok_and(|spec| spec.moved_to.is_some()) {
            // Its successor's revisions wake nobody.
            self.poll();
        }
        let action = match context.choose(&newest.attempt.hash) {
            // A retry that could not be admitted leaves things as the failure did.
            RolloutAction::Begin => rollout::after_failure(history, context.spec.on_failure()),
            action => action,
        };
        let entry = if action == RolloutAction::RollBack { history.fallback().unwrap_or(newest) } else { newest };
        let stored = &entry.content.as_ref().ok_or(NotYet::Reading)?.stored;
        let mut target = self.target_for(context, action, (newest, entry), overrides)?;
        target.release.secret_copy = copy;
        let graph = context.graph(&target);
        let reachable = reach::is_reachable(&target.previous, Claimed::by(self.object.status), &graph.cx);
        self.findings.is_reachable = reachable.clone().ok();
        let is_restarted = action == RolloutAction::Maintain && !self.memory.is_reported;
        if is_restarted || (action == RolloutAction::Attempt && newest.attempt.first) {
            // A walk would come to these one after another. Asked for at once, a fleet's share their reads.
            registry::tiers(OwnerKind::Service).flatten().for_each(|kind| drop((kind.list_owned)(&graph.cx)));
        }
        holder::check(&graph.cx)?;
        if self.watch_steps(&graph) {
            return Ok(None);
        }
        let rollout = Rollout { context, target: &target, overrides, newest };
        if let Err(NotYet::Stalled(denial)) = context.check_revision(&stored.revision) {
            self.scale(&rollout);
            self.findings.failure = newest.attempt.failed().map(|failed| failed.failure.clone());
            return Err(denied_revision(entry, newest, &denial));
        }
        let readiness = match (action, newest.attempt.failed()) {
            (RolloutAction::Attempt, _) => self.attempt(&rollout)?,
            (_, Some(failed)) => self.after_failure(&rollout, action, failed)?,
            (_, None) => {
                let report = self.converge_target(&rollout, true);
                if self.let_go_of_superseded(newest, &report) {
                    return Ok(None);
                }
                self.describe(&rollout, report, None)
            }
        };
        // The rules keep the last good revision's hosts and paths until another has taken over.
        let has_taken_over = self.findings.report.as_ref().is_some_and(|report| report.has_taken_over);
        let good = history.fallback().and_then(|good| good.content.as_ref());
        let is_pending = !has_taken_over && entry.attempt.outcome != Outcome::Completed;
        let awaits_address = has_taken_over
            && self.object.status.url.is_some()
            && self.findings.report.as_ref().is_some_and(|report| !report.are_rules_ready());
        if !awaits_address {
            self.findings.note_addresses(
                good.filter(|_| is_pending).map_or(stored, |content| &content.stored),
                action == RolloutAction::Undo,
                matches!(readiness, Some(Readiness::Ready(_))),
            );
        }
        if !self.decision.saves_a_revision() {
            let beyond = history.beyond(context.spec.revision_history_limit());
            self.decision.updates.extend(beyond.into_iter().map(Update::RemoveRevision));
        }
        match readiness {
            Some(Readiness::Ready(_)) if !reachable? => Ok(Some(awaiting_health())),
            readiness => Ok(readiness),
        }
    }

    /// `entry` is the revision to converge, which in a rollback is not the `newest`.
    fn target_for(
        &self,
        context: &WorkloadContext,
        action: RolloutAction,
        (newest, entry): (&Entry, &Entry),
        overrides: Option<&Overrides>,
    ) -> Eventually<Target> {
        let history = context.history;
        let stored = &entry.content.as_ref().ok_or(NotYet::Reading)?.stored;
        let steps =
            if action == RolloutAction::Attempt && !newest.attempt.is_return { Steps::Run } else { Steps::Skip };
        context.read_coverage()?;
        let with_logins = Overrides { logins: history.logins().to_vec(), ..overrides.cloned().unwrap_or_default() };
        let stack = context.stack_of(stored, &with_logins, steps)?;
        let mut target = context.target(&stored.revision.placement, stack, context.previous(history.previous(entry)));
        target.release.awaited_hosts = context.coverage(&stored.revision)?.awaited_hosts(&stored.revision.routes());
        target.release.approval = promotion::approval(action, &newest.attempt, &stored.revision.spec);
        target.release.is_shifting = newest.attempt.outcome == Outcome::Running
            && newest.attempt.deployment.is_some()
            && stored.revision.spec.strategy() != Strategy::Rolling;
        target.release.redeploy_before = match action {
            RolloutAction::Attempt => Some(newest.attempt.started),
            _ => self.inputs.common.now.checked_sub(context.timing().drift).ok(),
        };
        target.scope.has_loose_tasks = self.may_have_running_step();
        Ok(target)
    }

    /// Records that nothing of the earlier revisions serves any more, if that has just come about.
    pub(super) fn let_go_of_superseded(&mut self, entry: &Entry, report: &Report) -> bool {
        let serves = |leftover: &ResourceReport| {
            [Kind::ListenerRule, Kind::Standby].contains(&leftover.id.kind)
                && !matches!(leftover.state, ResourceState::Kept(_))
        };
        // A rule that waits for another service's address keeps an earlier revision's meanwhile.
        let has_left = report.has_taken_over
            && report.are_rules_ready()
            && report.is_searched()
            && !report.leftovers.iter().any(serves);
        let is_due = has_left && entry.attempt.supersedes_any() && entry.attempt.outcome.is_rolled_out();
        if is_due {
            self.save(entry, entry.attempt.superseding_nothing());
        }
        is_due
    }

    /// Scaling does not wait for whatever holds the rest of the service up.
    pub(super) fn converge_target(&mut self, rollout: &Rollout, prunes: bool) -> Report {
        let Rollout { context, target, overrides, .. } = rollout;
        let in_use = |live: &dyn AnyLive, _: &BTreeSet<String>, _: &PlanContext| {
            let is_frozen = overrides.is_none() && live.identity().0.kind == Kind::Autoscaling;
            Ok(is_frozen.then(|| Keep::Needed("the spec is refused".into())).or_else(|| context.kept_for_a_job(live)))
        };
        let pruning = prunes.then(|| Pruning { in_use: &in_use, ..Pruning::default() });
        let report = Traffic::converge(&context.graph(target), &target.previous, self.inputs.common.peers, pruning);
        self.decision.commit(&report);
        self.watch_what_jobs_keep(context, &report);
        if report.leftovers.iter().any(|leftover| leftover.id.kind == Kind::ListenerRule) {
            // It may stay for another service's sake, whose revisions wake nobody.
            self.decision.wake_in(context.timing().status);
        }
        let is_held_up = report.service().is_some_and(|service| {
            service.action.is_none()
                && matches!(service.state, ResourceState::NotReached | ResourceState::NotYet(NotYet::Waiting(_)))
        });
        // Otherwise the count goes with the update that is about to be made.
        let is_waiting = !report.is_reading() && report.writes.is_empty();
        let has_failures =
            report.wanted.iter().any(|resource| context.retries.borrow().failure_count(&resource.id) > 0);
        if is_held_up && (is_waiting || has_failures) {
            self.scale(rollout);
        }
        report
    }

    pub(super) fn scale(&mut self, rollout: &Rollout) {
        if let Some(count) = rollout.overrides.and_then(Overrides::count) {
            let stack = service::scaled(&rollout.target.stack, count);
            self.decision.commit(&rollout.context.graph(rollout.target).over(&stack).walk(&|_, _| Ok(Next::AsWanted)));
        }
    }
}

/// For tasks that have started outside a deployment, or whose rule has been made again.
fn awaiting_health() -> Readiness {
    let message = "Its tasks have yet to pass the load balancer's health check";
    Readiness::Reconciling(ConditionDetail::new(Reason::TasksStarting, message))
}

/// Says that the revision in `entry` is not converged, since today's policy denies it.
fn denied_revision(entry: &Entry, newest: &Entry, denial: &ConditionDetail) -> NotYet {
    let message = match newest.attempt.failed() {
        Some(failed) => format!(
            "The rollout of revision {} failed. {} It is not rolled back, since the policy no longer allows revision {}: {}",
            newest.number(),
            failed.failure.message,
            entry.number(),
            denial.message
        ),
        None => format!("The policy no longer allows revision {}: {}", entry.number(), denial.message),
    };
    NotYet::stalled(Reason::PolicyDenied, message)
}
