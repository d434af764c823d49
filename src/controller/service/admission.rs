//! Everything that is checked before a revision's first write, and then recording the revision,
//! which is what makes the environment provide for it.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::inputs::Inputs;
use super::{Pass, Scene, invalid, limits, restored};
use crate::api::{Reason, annotation};
use crate::aws::inventory::{Unread, View};
use crate::controller::Stop;
use crate::controller::status::Standing;
use crate::engine::{State, holder};
use crate::model::claims::{self, LiveRule, Neighbours, Quotas};
use crate::model::names::digest;
use crate::model::needs::Needs;
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::setting::Balancer;
use crate::model::stack::Stack;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::rule::AllRules;
use crate::resources::service::LiveService;
use crate::resources::{Brief, Note};
use crate::rollout::evidence::Deployment;
use crate::rollout::history::{Attempt, Content, Entry, FORMAT, History, Outcome, Stored};
use crate::rollout::network::NetworkChoice;
use crate::rollout::transition;

impl Pass<'_> {
    pub(super) async fn admit(
        &mut self,
        scene: &Scene<'_>,
        inputs: &Inputs,
        overrides: &Overrides,
    ) -> Result<(), Stop> {
        let revision = &inputs.revision;
        let hash = revision.hash();
        let applicant = &mut self.memory.own.applicant;
        applicant.take_if(|(known, _)| *known != hash);
        let applied_at = applicant.get_or_insert_with(|| (hash.clone(), Instant::now())).1;
        // Not the pass's own watch, which would repeat the checks for as long as its writes wait at a rate limit.
        let checks = self.memory.own.checks.insert(self.context.wake.service_watch(&self.name));
        let scene = &Scene { view: scene.view.watched_by(checks.clone()), ..scene.clone() };

        self.note_what_served(scene, revision, applied_at).await?;
        let history = self.history();
        let stack = stack_to_admit(revision, overrides, &history)?;
        let brief = Brief { secret_copy: inputs.copy.clone(), ..self.brief(scene, &revision.placement) };
        let engine = self.engine(scene, scene.site(&revision.placement, &stack, &brief)).observing();
        let needs = Needs::of(revision);
        let known_needs = history.needs().iter().any(|known| **known == needs);

        // All of these are asked before any is awaited, so that they are read together.
        let preflight = scene.preflight_if_new(inputs, &history);
        let claims_something = !needs.balancers.is_empty() || needs.discovery.is_some();
        let rules = (claims_something && !known_needs)
            .then(|| live_rules(&scene.view.since(applied_at).every(scene.timing.status), revision))
            .transpose();
        let (live, held, rehearsal) =
            (LiveService::at(&engine.site), holder::held_elsewhere(&engine.site), engine.walk().await);

        let preflight = preflight?.or_else(|| history.newest()?.attempt.preflight.clone());
        self.findings.preflight.clone_from(&preflight);
        if let Some(note) = held? {
            return Err(Stop::Stalled(note));
        }
        let (rules, live) = (rules?, live?.filter(|service| !service.draining));
        let quotas = quotas(&scene.view, rules.as_ref().is_some_and(|rules| !rules.is_empty()))?;
        let check_claims = |pass: &Self| {
            let Some(rules) = rules.clone() else {
                return Ok(());
            };
            let neighbours = Neighbours {
                users: &pass.context.census(&scene.owner.environment).users,
                rules,
                balancers: &scene.environment.load_balancers,
                quotas,
            };
            claims::check(&scene.owner, &needs, &neighbours)
                .map_err(|refusal| Stop::Stalled(Note::new(refusal.reason, refusal.message)))
        };
        if rehearsal.wanted.iter().any(|it| matches!(it.state, State::Stalled(_))) {
            check_claims(self)?;
            let standing = Standing::of(&rehearsal, "");
            self.findings.report = history.newest().is_none().then_some(rehearsal);
            return Err(standing.map_or(Stop::Reading, |standing| Stop::Stalled(standing.note().clone())));
        }
        if rehearsal.is_reading() {
            return Err(Stop::Reading);
        }
        // Warnings should come with the first write, but are not worth a long wait.
        if let Some(left) = scene.timing.freshness().checked_sub(applied_at.elapsed())
            && self.findings.awaits_warnings
        {
            self.look_again_in(left);
            return Err(Stop::Reading);
        }
        restored::check_placement(&engine.site, &inputs.setting.vpc, &rehearsal, &history)?;
        check_adoption(revision, live.is_some(), &history)?;
        if scene.is_suspended() {
            self.findings.report = Some(rehearsal);
            return Err(Stop::Stalled(Note::new(Reason::Suspended, "Suspended, so this revision is not rolled out")));
        }
        if history.newest().is_none() && self.context.awaits_claim(&scene.owner.environment) {
            return Err(Stop::Reading);
        }

        let _alone = self.context.lock(&scene.owner.environment).await;
        check_claims(self)?;
        let tasks = limits::tasks_asked(overrides, &history, live.as_ref().map(|live| live.activity.desired));
        self.check_limits(scene, tasks, Some((revision, &needs)))?;
        self.context.api.set_finalizer(&mut self.subject, true).await?;
        if let Some(live) =
            live.as_ref().filter(|live| history.newest().is_none() && brief.adopting && !scene.owner.owns(&live.tags))
        {
            self.save(as_found(revision, live, preflight.clone())).await?;
        }
        let mut entry = self.next_attempt(&self.history(), revision, live.as_ref());
        entry.attempt.preflight = preflight;
        entry.attempt.tasks = Some(tasks);
        entry.attempt.network = NetworkChoice::of(scene.environment);
        self.save(entry).await?;
        (self.memory.own.applicant, self.memory.own.checks) = (None, None);
        self.context.ledger.forgive(&scene.owner);
        Ok(())
    }

    fn next_attempt(&self, history: &History, revision: &Revision, live: Option<&LiveService>) -> Entry {
        let (hash, now, retry) =
            (revision.hash(), self.context.api.clock.now(), self.subject.annotation(annotation::RECONCILE));
        let earlier = history.find(&hash).map(|entry| &entry.attempt);
        let is_newest = history.newest().is_some_and(|entry| entry.attempt.hash == hash);
        let blocked = earlier
            .filter(|it| is_newest && (retry.is_none() || it.retry == retry))
            .and_then(|it| Some((it.asked, it.failed().filter(|it| it.blocked)?)));
        let attempt = match history.fallback().filter(|entry| entry.attempt.hash == hash) {
            // Going back to the last good revision is a rollback, which cannot itself be rolled back.
            Some(good) => Attempt { generation: self.subject.generation(), ..good.attempt.clone() },
            None => Attempt {
                generation: self.subject.generation(),
                asked: blocked.map_or(now, |(asked, _)| asked),
                started: now,
                tries: earlier.map_or(0, |earlier| earlier.tries + 1),
                first: revision.spec.adopt.is_none()
                    && history.fallback().is_none()
                    && history.newest().map_or(live.is_none(), |entry| entry.attempt.first),
                predecessors: live.iter().flat_map(|it| &it.activity.deployments).map(|it| it.id.clone()).collect(),
                outcome: Outcome::Running,
                blocked_by: blocked.map(|(_, failed)| failed.failure.clone()),
                hash,
                retry,
                ..Attempt::default()
            },
        };
        let content = Content::new(Stored { format: FORMAT, revision: revision.clone(), found: None });
        // Another try is the same revision, so it keeps its number.
        let number = history.newest().map_or(1, |entry| if is_newest { entry.number } else { entry.number + 1 });
        Entry { number, attempt, content: Some(content) }
    }

    pub(super) async fn save(&self, entry: Entry) -> anyhow::Result<()> {
        let before = self.history();
        self.context.revisions.save(&self.context.api, &self.subject, entry).await?;
        let after = self.history();
        if let Some(revision) =
            after.latest_revision().filter(|_| before.needs() != after.needs() || before.newest().is_none())
        {
            self.context.wake.environment(&revision.owner.environment);
        }
        Ok(())
    }
}

impl Scene<'_> {
    /// A revision that needs and names nothing new, such as a new image, goes ahead on what is known.
    pub fn preflight_if_new(&self, inputs: &Inputs, history: &History) -> Result<Option<Note>, Stop> {
        let needs = Needs::of(&inputs.revision);
        let names_nothing_new = history.needs().iter().any(|known| **known == needs)
            && history.latest_revision().is_some_and(|last| references_match(last, &inputs.revision));
        (!names_nothing_new).then(|| self.preflight(Some(&inputs.setting), history)).transpose()
    }
}

/// The stack of a revision, if it can follow the one that serves.
pub fn stack_to_admit(revision: &Revision, overrides: &Overrides, history: &History) -> Result<Stack, Stop> {
    let is_last_good = history.fallback().is_some_and(|entry| entry.attempt.hash == revision.hash());
    let stack =
        service::stack(revision, overrides, if is_last_good { Steps::Skip } else { Steps::Run }).map_err(invalid)?;
    if let Some(serving) =
        history.fallback().and_then(|entry| entry.content.as_ref()).filter(|it| it.stored.found.is_none())
    {
        transition::check(&serving.stored.revision, revision).map_err(invalid)?;
    }
    Ok(stack)
}

pub fn check_adoption(revision: &Revision, service_exists: bool, history: &History) -> Result<(), Stop> {
    let Some(adopt) = revision.spec.adopt.as_ref().filter(|_| !service_exists && history.newest().is_none()) else {
        return Ok(());
    };
    let message = format!(
        "the cluster {} has no service {} to adopt; correct spec.adopt.serviceName",
        revision.placement.cluster, adopt.service_name
    );
    Err(Stop::Stalled(Note::new(Reason::PreflightFailed, message)))
}

/// Quotas that cannot be read are taken to be AWS's defaults.
pub fn quotas(view: &View, are_needed: bool) -> Result<Quotas, Stop> {
    match view.get::<Quotas>(&()) {
        Err(Unread::Pending) if are_needed => Err(Stop::Reading),
        quotas => Ok(quotas.ok().flatten().as_deref().copied().unwrap_or_default()),
    }
}

/// Whether two revisions would get the same preflight checks.
fn references_match(old: &Revision, new: &Revision) -> bool {
    let named = |it: &Revision| {
        (
            crate::model::references::of(&it.spec, &it.placement.location, &it.placement.cluster),
            it.spec.capacity_provider_strategy.clone(),
            it.assign_public_ip,
            it.permissions_boundary.clone().filter(|_| crate::model::roles::makes_any(&it.spec)),
        )
    };
    named(old) == named(new)
}

/// An adopted service's configuration is its first good revision.
fn as_found(revision: &Revision, live: &LiveService, preflight: Option<Note>) -> Entry {
    let carrier = live.activity.primary().map(Deployment::as_carrier);
    let attempt =
        Attempt { hash: digest(&live.settings, 10), preflight, carrier, outcome: Outcome::Good, ..Attempt::default() };
    let stored = Stored { format: FORMAT, revision: revision.clone(), found: Some(live.settings.clone()) };
    Entry { number: 0, attempt, content: Some(Content::new(stored)) }
}

/// By name, the rules on each load balancer that the revision uses.
pub fn live_rules(view: &View, revision: &Revision) -> Result<BTreeMap<String, Vec<LiveRule>>, Stop> {
    let shared = revision.owner.shared();
    let rules = revision.balancers.iter().map(|(name, balancer)| {
        let arn = match balancer {
            Balancer::Existing(existing) => Some(existing.arn.clone()),
            Balancer::Shared { .. } => {
                LiveBalancer::named(view, &shared.names(&revision.placement.location.region).balancing(name))?
                    .map(|it| it.arn)
            }
        };
        let rules = view.get_all::<AllRules>(arn)?;
        Ok((name.clone(), rules.iter().flat_map(|rules| &rules.0).map(|rule| rule.claim()).collect()))
    });
    Vec::from_iter(rules).into_iter().collect()
}
