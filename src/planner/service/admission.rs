//! Everything that is checked before a revision's first write, and then recording the revision,
//! which is what makes the environment provide for it.

use std::collections::BTreeMap;

use itertools::Itertools;
use tokio::time::Instant;

use super::context::ServiceContext;
use super::inputs::Candidate;
use super::{Planner, limits, restored};
use crate::api::{ConditionDetail, Metadata, Reason};
use crate::inventory::{Eventually, NotYet, Snapshot, all_found, if_readable};
use crate::model::claims::{self, Neighbours, Quotas};
use crate::model::environment::{Balancer, Placement};
use crate::model::names::digest;
use crate::model::needs::Needs;
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::stack::Stack;
use crate::model::{references, roles};
use crate::planner::status::Readiness;
use crate::planner::traffic::groups::{self, Existing};
use crate::planner::traffic::standby;
use crate::planner::{Inputs, Mode, Peer, claim, holder, invalid};
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::rule::Rules;
use crate::rollout::evidence::{Deployment, LiveService};
use crate::rollout::history::{Attempt, Content, Entry, FORMAT, History, Outcome, Stored};
use crate::rollout::network::NetworkChoice;
use crate::runtime::Timing;

/// How many earlier revisions can still matter. More pile up only while nothing can be pruned.
const MOST_SUPERSEDED: usize = 5;

impl Planner<'_> {
    pub(super) fn admit(
        &mut self,
        context: &ServiceContext,
        candidate: &Candidate,
        overrides: &Overrides,
    ) -> Eventually<()> {
        let history = context.history;
        if history.newest().is_none() {
            context.check_move(&candidate.revision.placement)?;
        }
        let hash = candidate.revision.hash();
        self.memory.applicant.take_if(|(known, _)| *known != hash);
        let applied_at = self.memory.applicant.get_or_insert((hash.clone(), context.snapshot.taken)).1;
        // Not the pass's own subscription, which would repeat the checks for as long as its writes wait at a rate limit.
        let (snapshot, checks) = context.snapshot.subscribed_apart();
        self.memory.checks = Some(checks);
        let mut context = context.clone();
        context.snapshot = snapshot;
        let context = &context;
        if self.note_what_served(context, applied_at)? {
            return Ok(());
        }

        // All of these are asked before any is judged, so that they are read together.
        let preflight = context.preflight_if_new(candidate);
        let revision = context.with_target_groups(&candidate.revision)?;
        let is_last_good = history.fallback().is_some_and(|entry| entry.attempt.hash == hash);
        let stack = service::stack(&revision, overrides, if is_last_good { Steps::Skip } else { Steps::Run })
            .map_err(invalid)?;
        let mut target = context.target(&revision.placement, stack, context.previous(history.active()));
        target.release.secret_copy.clone_from(&candidate.copy);
        let cx = &context.graph(&target).cx;
        let needs = Needs::of(&revision);
        let claims = context.check_claims(&revision, &needs, applied_at);
        let (live, held, rehearsal) = (cx.service(), holder::check(cx), context.observe(&target));
        let preflight = preflight?.or_else(|| history.newest()?.attempt.preflight.clone());
        self.findings.preflight.clone_from(&preflight);
        held?;
        let live = live?.filter(|service| !service.draining);
        claims?;
        if !is_last_good {
            standby::check_shift(cx)?;
        }
        if rehearsal.wanted.iter().any(|resource| resource.state.is_stalled()) {
            let readiness = Readiness::of(&rehearsal, "");
            self.findings.report = history.newest().is_none().then_some(rehearsal);
            return Err(readiness.map_or(NotYet::Reading, |readiness| NotYet::Stalled(readiness.detail().clone())));
        }
        if rehearsal.is_reading() {
            return Err(NotYet::Reading);
        }
        // Warnings should come with the first write, but are not worth a long wait.
        let waited = context.snapshot.taken - applied_at;
        if self.findings.awaits_warnings && waited < Timing::FRESHNESS {
            self.decision.wake_in(Timing::FRESHNESS - waited);
            return Err(NotYet::Reading);
        }
        restored::check_placement(cx, &candidate.resolved.vpc, &rehearsal, history)?;
        check_adoption(&revision, live.is_some(), history)?;
        if context.is_suspended {
            self.findings.report = Some(rehearsal);
            return Err(NotYet::stalled(Reason::Suspended, "Suspended, so this revision is not rolled out"));
        }
        if history.newest().is_none()
            && self.inputs.may_have_rival
            && !claim::is_claimed(context.environment, &context.owner.installation)
        {
            return Err(NotYet::Reading);
        }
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
        self.save(&entry, Attempt { preflight, tasks: Some(tasks), network, ..entry.attempt.clone() });
        context.retries.borrow_mut().reset_backoff(context.snapshot.taken);
        Ok(())
    }
}

impl ServiceContext<'_> {
    /// A first revision pins its environment, so one that followed a refused move would keep it from being undone.
    fn check_move(&self, placement: &Placement) -> Eventually<()> {
        let Some(status) = &self.environment.status else {
            return Ok(());
        };
        let Some(change) = Placement::reported(status, placement).and_then(|accepted| placement.moved_from(&accepted))
        else {
            return Ok(());
        };
        if status.conditions.iter().any(|it| it.reason == <&str>::from(Reason::EnvironmentChanged)) {
            Err(NotYet::stalled(Reason::EnvironmentChanged, change))
        } else if self.inputs.common.mode == Mode::Preview {
            Ok(())
        } else {
            Err(NotYet::waiting(
                Reason::Pending,
                format!("Waiting for the environment {} to move", self.owner.environment),
            ))
        }
    }

    /// A revision that needs and names nothing new, such as a new image, goes ahead on what is known.
    fn preflight_if_new(&self, candidate: &Candidate) -> Eventually<Option<ConditionDetail>> {
        let names_nothing_new = self.history.latest_revision().is_some_and(|last| {
            let revision = Revision { group_names: last.group_names.clone(), ..candidate.revision.clone() };
            self.has_known_needs(&Needs::of(&revision)) && references_match(last, &revision)
        });
        (!names_nothing_new).then(|| self.preflight(Some(&candidate.resolved))).transpose()
    }

    fn has_known_needs(&self, needs: &Needs) -> bool {
        self.history.needs().iter().any(|known| **known == *needs)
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

    /// Refuses new needs that do not fit beside everyone else's.
    fn check_claims(&self, revision: &Revision, needs: &Needs, applied_at: Instant) -> Eventually<()> {
        if (needs.balancers.is_empty() && needs.discovery.is_none()) || self.has_known_needs(needs) {
            return Ok(());
        }
        // Quotas that cannot be read are taken to be AWS's defaults.
        let quotas = if needs.balancers.is_empty() { Ok(None) } else { if_readable(self.snapshot.get::<Quotas>(&())) };
        let rules = live_rules(&self.snapshot.since(applied_at).every(self.timing().status), revision)?;
        let peers = self.inputs.common.peers;
        let neighbours = Neighbours {
            quotas: quotas?.flatten().as_deref().copied().unwrap_or_default(),
            users: &peers.all().iter().filter_map(Peer::as_user).collect_vec(),
            routes_of: &|name| Some(peers.get(name)?.intent()?.routes.clone()),
            balancers: &self.environment.spec.load_balancers,
            rules,
        };
        claims::check(&self.owner, needs, &neighbours)
            .map_err(|refusal| NotYet::stalled(refusal.reason, refusal.message))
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
        let attempt = match history.fallback().filter(|entry| entry.attempt.hash == hash) {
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
                target_groups: revision.group_names.clone(),
                predecessors,
                supersedes,
                supersedes_unknown: history.newest().map_or(live.is_some(), |entry| entry.attempt.supersedes_unknown),
                hash,
                retry,
                ..Attempt::default()
            },
        };
        // Another try is the same revision, so it keeps its number.
        let number = history.newest().map_or(1, |entry| if is_newest { entry.number } else { entry.number + 1 });
        Entry { number, attempt, content: Some(Content::new(Stored { format: FORMAT, revision, found: None })) }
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

/// Whether two revisions would get the same preflight checks.
fn references_match(old: &Revision, new: &Revision) -> bool {
    let named = |revision: &Revision| {
        (
            references::of(&revision.spec, &revision.placement.location, &revision.placement.cluster),
            revision.spec.capacity_provider_strategy.clone(),
            revision.assign_public_ip,
            revision.permissions_boundary.clone().filter(|_| roles::makes_any(&revision.spec)),
        )
    };
    named(old) == named(new)
}

/// An adopted service's configuration is its first good revision.
fn as_found(revision: &Revision, live: &LiveService, preflight: Option<ConditionDetail>) -> Entry {
    let deployment = live.state.primary().map(Deployment::reference);
    let attempt =
        Attempt { hash: digest(&live.config, 10), preflight, deployment, outcome: Outcome::Good, ..Attempt::default() };
    let stored = Stored { format: FORMAT, revision: revision.clone(), found: Some(live.config.clone()) };
    Entry { number: 0, attempt, content: Some(Content::new(stored)) }
}

/// By name, the rules on each load balancer that the revision uses.
fn live_rules(snapshot: &Snapshot, revision: &Revision) -> Eventually<BTreeMap<String, Vec<claims::LiveRule>>> {
    let rules = revision.balancers.iter().map(|(name, balancer)| {
        let arn = match balancer {
            Balancer::Existing(existing) => Some(existing.arn.clone()),
            Balancer::Shared { .. } => {
                LiveBalancer::named(snapshot, &service::balancer_id(revision, name).name)?.map(|live| live.arn)
            }
        };
        Ok(Some((name.clone(), Rules::on(snapshot, arn)?.iter().map(|rule| rule.claim()).collect())))
    });
    Ok(all_found(rules)?.into_iter().collect())
}
