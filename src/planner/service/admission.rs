//! Everything that is checked before a revision's first write, and then recording the revision,
//! which is what makes the environment provide for it.

use itertools::Itertools;

use super::{Planner, restored};
use crate::api::{ConditionDetail, Metadata, Reason, Route, annotation};
use crate::inventory::{Eventually, NotYet};
use crate::model::names::digest;
use crate::model::needs::Needs;
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::stack::Stack;
use crate::model::{Problems, connect};
use crate::planner::status::Readiness;
use crate::planner::traffic::groups::{self, Existing};
use crate::planner::traffic::{login, standby};
use crate::planner::workload::{Candidate, WorkloadContext, limits};
use crate::planner::{Inputs, Mode, holder, invalid};
use crate::rollout::evidence::{Deployment, LiveService};
use crate::rollout::history::{Attempt, Content, Entry, FORMAT, History, MOST_SUPERSEDED, Outcome, Stored};
use crate::rollout::network::NetworkChoice;
use crate::rollout::promotion::Promotion;
use crate::runtime::Timing;

impl Planner<'_> {
    pub(super) fn admit(
        &mut self,
        context: &WorkloadContext,
        candidate: &Candidate,
        overrides: &Overrides,
    ) -> Eventually<()> {
        let history = context.history;
        if history.newest().is_none() {
            context.check_move(&candidate.revision.placement)?;
        }
        let hash = candidate.revision.hash();
        let applied_at = self.applied_at(&hash);
        let context = &self.for_checks(context);
        context.reread_references(&self.decision.references, &candidate.revision.placement.vpc_id, applied_at)?;
        context.read_coverage()?;
        if self.note_what_served(context, applied_at)? {
            return Ok(());
        }

        // All of these are asked before any is judged, so that they are read together.
        let preflight = context.preflight_if_new(candidate);
        let revision = context.with_target_groups(&candidate.revision)?;
        let is_last_good = history.fallback().is_some_and(|entry| entry.attempt.hash == hash);
        let steps = if context.is_return(&revision) { Steps::Skip } else { Steps::Run };
        let logins = context.logins(&revision);
        let whole = Overrides { logins: logins.clone(), coverage: context.coverage(&revision)?, ..overrides.clone() };
        let stack = service::stack(&revision, &whole, steps).map_err(invalid)?;
        let mut target = context.target(&revision.placement, stack, context.previous(history.active()));
        target.release.secret_copy.clone_from(&candidate.copy);
        let cx = &context.graph(&target).cx;
        let needs = Needs::of(&revision);
        let live_claims = context.read_claims(&revision, &needs, applied_at);
        let (live, held, rehearsal) = (cx.service(), holder::check(cx), context.observe(&target));
        let preflight = preflight?.or_else(|| history.newest()?.attempt.preflight.clone());
        self.findings.preflight.clone_from(&preflight);
        held?;
        let live = live?.filter(|service| !service.draining);
        let live_claims = live_claims?;
        let is_stalled = rehearsal.wanted.iter().any(|resource| resource.state.is_stalled());
        if rehearsal.is_reading() && !is_stalled {
            return Err(NotYet::Reading);
        }
        // This walks the whole fleet, so it waits until everything has been read.
        if let Some(live_claims) = live_claims {
            context.check_claims(&needs, live_claims)?;
        }
        if !is_last_good {
            standby::check_shift(cx)?;
            login::check_edit(&revision, &logins, &target.stack, &target.previous).map_err(invalid)?;
            check_connect(&revision, history).map_err(invalid)?;
        }
        if is_stalled {
            let readiness = Readiness::of(&rehearsal, "");
            self.findings.report = history.newest().is_none().then_some(rehearsal);
            return Err(readiness.map_or(NotYet::Reading, |readiness| NotYet::Stalled(readiness.detail().clone())));
        }
        let waited = context.snapshot.taken - applied_at;
        if context.may_be_half_applied() && waited < Timing::SETTLING {
            self.decision.wake_in(Timing::SETTLING - waited);
            return Err(NotYet::Reading);
        }
        // Warnings should come with the first write, but are not worth a long wait.
        if self.findings.awaits_warnings && waited < Timing::FRESHNESS {
            self.decision.wake_in(Timing::FRESHNESS - waited);
            return Err(NotYet::Reading);
        }
        restored::check_placement(cx, &candidate.resolved.vpc, &rehearsal, history)?;
        check_adoption(&revision, live.is_some(), history)?;
        if context.is_suspended {
            self.findings.report = Some(rehearsal);
        }
        context.check_may_begin()?;
        let tasks = limits::tasks_asked(overrides, history, live.as_ref().map(|live| live.state.desired));
        context.check_limits(tasks, Some((&revision, &needs)))?;

        self.decision.is_exclusive = true;
        self.add_finalizer();
        let mut history = history.clone();
        if let Some(live) = &live
            && history.newest().is_none()
            && cx.release.is_adopting
            && !context.owner.owns(&live.tags)
        {
            let found = as_found(&revision, live, preflight.clone());
            self.save(&found, found.attempt.clone());
            history.put(found);
        }
        let entry = context.next_attempt(&history, revision, live.as_deref());
        let network = NetworkChoice::of(&context.environment.spec);
        self.save(&entry, Attempt { preflight, tasks: Some(tasks), network, logins, ..entry.attempt.clone() });
        context.retries.borrow_mut().reset_backoff(context.snapshot.taken);
        Ok(())
    }

    /// Checks and records a new count, which is part of no revision. It says whether there was one.
    pub(super) fn admit_count(&mut self, context: &WorkloadContext, overrides: &Overrides) -> Eventually<bool> {
        let Some((tasks, newest)) = overrides.most_tasks().zip(context.history.newest()) else {
            return Ok(false);
        };
        // While it is suspended it keeps its tasks, whatever the spec says.
        if newest.attempt.tasks == Some(tasks) || context.is_suspended {
            return Ok(false);
        }
        context.check_limits(tasks, None)?;
        self.decision.is_exclusive = true;
        self.save(newest, Attempt { tasks: Some(tasks), ..newest.attempt.clone() });
        Ok(true)
    }
}

impl WorkloadContext<'_> {
    /// Whether this is an edit that may have reached only some of the service and its ConfigMaps and Secrets.
    fn may_be_half_applied(&self) -> bool {
        self.inputs.common.mode != Mode::Preview
            && self.history.newest().is_some_and(|entry| entry.attempt.pin.is_none())
            && self.inputs.sources.as_ref().is_ok_and(|sources| !sources.is_empty())
    }

    /// Whether the revision, or the one that it stands in for, has been rolled out before.
    fn is_return(&self, revision: &Revision) -> bool {
        self.history.newest().is_some_and(|entry| entry.attempt.pin.is_some())
            || self.history.find(&revision.hash()).is_some_and(|entry| entry.attempt.was_rolled_out())
    }

    /// The routes whose logins hold while a revision serves. One that is pinned does not speak for the spec.
    fn logins(&self, revision: &Revision) -> Vec<Route> {
        match self.history.newest().is_some_and(|entry| entry.attempt.pin.is_some()) {
            true => self.history.logins().to_vec(),
            false if revision.spec.has_login() => revision.spec.routes.clone(),
            false => Vec::new(),
        }
    }

    fn with_target_groups(&self, revision: &Revision) -> Eventually<Revision> {
        let group_names = match self.history.fallback().filter(|entry| entry.attempt.hash == revision.hash()) {
            Some(good) => good.attempt.target_groups.clone(),
            None if revision.routes().is_empty() => Default::default(),
            None => {
                let target = self.target(
                    &revision.placement,
                    Stack::empty(self.owner.clone()),
                    self.previous(self.history.active()),
                );
                let existing = Existing::read(&target.previous, &self.graph(&target).cx)?;
                groups::choose(revision, &existing).map_err(invalid)?
            }
        };
        Ok(Revision { group_names, ..revision.clone() })
    }

    fn next_attempt(&self, history: &History, revision: Revision, live: Option<&LiveService>) -> Entry {
        let (hash, retry) = (revision.hash(), self.reconcile_annotation());
        let Inputs { meta, now, .. } = self.inputs.common;
        let earlier = history.find(&hash).map(|entry| &entry.attempt);
        let is_newest = history.newest().is_some_and(|entry| entry.attempt.hash == hash);
        let blocked = earlier
            .filter(|earlier| is_newest && (retry.is_none() || earlier.retry == retry))
            .and_then(|earlier| Some((earlier.asked, earlier.failed().filter(|failed| failed.blocked)?)));
        let predecessors =
            live.iter().flat_map(|live| &live.state.deployments).map(|deployment| deployment.id.clone()).collect_vec();
        let may_serve = |attempt: &&Attempt| {
            attempt.outcome.is_rolled_out()
                || history.newest().is_some_and(|entry| entry.attempt.hash == attempt.hash)
                || attempt.deployment.as_ref().is_some_and(|deployment| predecessors.contains(&deployment.id))
        };
        let active = history.active().into_iter().map(|(attempt, _)| attempt).filter(may_serve);
        let supersedes =
            active.map(|attempt| attempt.hash.clone()).filter(|other| *other != hash).take(MOST_SUPERSEDED).collect();
        let mut attempt = match history.fallback().filter(|entry| entry.attempt.hash == hash) {
            // Going back to the last good revision is a rollback, which cannot itself be rolled back.
            Some(good) => Attempt { generation: meta.generation(), supersedes, ..good.attempt.clone() },
            None => Attempt {
                generation: meta.generation(),
                asked: blocked.map_or(now, |(asked, _)| asked),
                started: now,
                tries: earlier.map_or(0, |earlier| earlier.tries + 1),
                first: revision.spec.adopt.is_none()
                    && history.fallback().is_none()
                    && history.newest().map_or(live.is_none(), |entry| entry.attempt.first),
                outcome: Outcome::Running,
                blocked_by: blocked.map(|(_, failed)| failed.failure.clone()),
                is_return: self.is_return(&revision),
                target_groups: revision.group_names.clone(),
                predecessors,
                supersedes,
                supersedes_unknown: history.newest().map_or(live.is_some(), |entry| entry.attempt.supersedes_unknown),
                hash,
                retry,
                ..Attempt::default()
            },
        };
        attempt.promotion = Promotion::new(meta.annotation(annotation::PROMOTE));
        attempt.abort = meta.annotation(annotation::ABORT);
        attempt.pin = history.newest().and_then(|entry| entry.attempt.pin.clone());
        attempt.promotion.is_waived = attempt.pin.is_some();
        history.next_entry(attempt, revision)
    }
}

fn check_connect(revision: &Revision, history: &History) -> Result<(), Problems> {
    let serving = history.serving().map(|(_, content)| &content.stored).filter(|stored| stored.found.is_none());
    let old = serving.and_then(|stored| Some((&stored.revision.spec, stored.revision.connect_namespace()?)));
    match old.zip(revision.connect_namespace()) {
        Some((old, namespace)) => connect::check_edit(old, (&revision.spec, namespace)),
        None => Ok(()),
    }
}

fn check_adoption(revision: &Revision, service_exists: bool, history: &History) -> Eventually<()> {
    match &revision.spec.adopt {
        Some(adopt) if !service_exists && history.newest().is_none() => {
            let (cluster, name) = (&revision.placement.cluster, &adopt.service_name);
            let message =
                format!("the cluster {cluster} has no service {name} to adopt; correct spec.adopt.serviceName");
            Err(NotYet::stalled(Reason::PreflightFailed, message))
        }
        _ => Ok(()),
    }
}

/// An adopted service's configuration is its first good revision.
fn as_found(revision: &Revision, live: &LiveService, preflight: Option<ConditionDetail>) -> Entry {
    let deployment = live.state.primary().map(Deployment::reference);
    let attempt =
        Attempt { hash: digest(&live.config, 10), preflight, deployment, outcome: Outcome::Good, ..Attempt::default() };
    let stored = Stored { format: FORMAT, revision: revision.clone(), found: Some(Box::new(live.config.clone())) };
    Entry { order: 0, attempt, content: Some(Content::new(stored)) }
}
