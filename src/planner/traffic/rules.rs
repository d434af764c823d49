//! What a rule matches and does next, on its way to what it is to be.

use std::sync::Arc;

use itertools::Itertools;
use wildmatch::WildMatch;

use super::addresses::{asks_for, incumbent};
use super::groups::healthy_targets;
use super::reuse::Pick;
use super::weights::{self, Situation};
use super::{Previous, Stage, Traffic, login, preview, redirect, wildcards};
use crate::api::{ConditionDetail, Kind, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::backend::STICKINESS;
use crate::model::names::digest;
use crate::model::needs::Address;
use crate::model::precedence::covers;
use crate::model::stack::{Id, Output};
use crate::model::wanted::{self, Rule, RuleAction};
use crate::planner::graph::Next;
use crate::resources::PlanContext;
use crate::resources::common::elb;
use crate::resources::rule::{Conditions, Effect, LiveRule, Rules, WantedRule, Weights, listener_key};
use crate::resources::target_group::LiveTargetGroup;

/// No name in this domain resolves. A rule for one attaches its target group, and takes no request from another.
const PARKING_DOMAIN: &str = ".invalid";

pub fn is_parked(live: &LiveRule) -> bool {
    matches!(live.hosts.as_slice(), [host] if host.starts_with("parked-") && host.ends_with(PARKING_DOMAIN))
}

/// The id of its listener in a stack.
pub fn listener_of(live: &LiveRule) -> Id {
    Id::new(Kind::Listener, format!("{}:{}", elb::name_in(&live.balancer), live.port))
}

/// Whether ECS is to shift its traffic between two target groups.
pub(super) fn is_shifted(rule: &Rule) -> bool {
    rule.targets().len() > 1
}

/// Whether a live rule answers any request that a wanted one is going to.
fn overlaps(live: &LiveRule, rule: &Rule) -> bool {
    let shares_a_host = live
        .hosts
        .iter()
        .cartesian_product(&rule.hosts)
        .any(|(theirs, ours)| WildMatch::new(theirs).matches(ours) || covers(ours, theirs));
    let has_host = live.hosts.is_empty() || shares_a_host;
    has_host && (live.paths.is_empty() || live.paths.iter().any(|pattern| WildMatch::new(pattern).matches(&rule.path)))
}

/// One wanted rule among those that its owner has on the load balancer.
pub(super) struct Listing<'a> {
    pub id: &'a Id,
    pub rule: &'a Rule,
    pub listener: String,
    /// None until the load balancer exists.
    balancer: Option<String>,
    pub own: Vec<Arc<LiveRule>>,
}

impl Listing<'_> {
    pub fn everyones(&self, cx: &PlanContext) -> Eventually<Vec<Arc<LiveRule>>> {
        Rules::on(&cx.snapshot, self.balancer.clone())
    }

    pub fn on_listener(&self, cx: &PlanContext) -> Eventually<Vec<Arc<LiveRule>>> {
        Ok(self.everyones(cx)?.into_iter().filter(|live| live.listener == self.listener).collect())
    }
}

impl Traffic<'_> {
    pub(super) fn rule(&self, id: &Id, rule: &Rule, cx: &PlanContext) -> Eventually<Next> {
        let balancer = cx.existing(&rule.load_balancer).map(String::from);
        let own = Rules::of(&cx.snapshot, cx.owner(), balancer.clone())?;
        let listener = match &rule.network {
            Some(listener) => listener_key(&cx.resolve(&rule.load_balancer), listener.port),
            None => cx.resolve(&rule.listener),
        };
        let listing = Listing { id, rule, listener, balancer, own };
        let live = match self.pick(&listing, cx)? {
            Pick::Live(live) => Some(live),
            Pick::New => None,
            Pick::NoRoom if login::is_urgent(rule, &listing.own, cx) => {
                let message = "has no room on its load balancer, and the new tasks must not start without its login; \
                               free a rule there, or remove the old routes first";
                return Err(NotYet::stalled(Reason::QuotaExceeded, message));
            }
            Pick::NoRoom => {
                self.hold_back();
                return Ok(Next::Later(ConditionDetail::new(
                    Reason::Pending,
                    "waits for an old rule to make room on its load balancer",
                )));
            }
        };
        let mut wanted = WantedRule::new(rule, live, cx);
        if let Some(weights) = preview::weights_to_copy(rule, wanted.live.as_deref(), &listing.own, cx)? {
            wanted.actions.effect = Effect::Forward(weights);
        } else if let Some(weights) = self.weights(rule, wanted.live.as_deref(), cx)? {
            wanted.actions.effect = Effect::Forward(weights);
        }
        let mut groups = cx.stack.wants::<wanted::TargetGroup>().chain(self.previous.wants());
        wanted.actions.is_sticky = !is_shifted(rule) && groups.any(|group| group.attributes.contains_key(STICKINESS));
        if wanted.live.as_ref().is_some_and(|live| wanted.conditions.are_those_of(live)) {
            note_rival(&listing, &mut wanted, cx)?;
        } else if let Some(why) = self.reason_to_wait(&listing, wanted.live.as_deref(), cx)? {
            self.put_off(&listing, &mut wanted, cx);
            wanted.pending = Some(why);
        }
        // The environment knows the hosts of an unknown revision only from the listener.
        wanted.keeps_hosts = rule.network.is_some() && matches!(self.previous, Previous::Unknown) && self.hold_back();
        wildcards::order(&listing, &mut wanted, cx)?;
        self.keep_login(&mut wanted);
        self.keep_rewrite(&mut wanted);
        self.keep_certificates(&mut wanted);
        let targets = rule.targets().into_iter().map(|id| cx.resolve(id)).collect_vec();
        if matches!(&wanted.actions.effect, Effect::Forward(weights) if weights.keys().any(|arn| !targets.contains(arn)))
        {
            self.hold_back();
            wanted.pending.get_or_insert("moves its traffic once the new tasks can carry it".into());
        }
        Ok(Next::Instead(Box::new(wanted)))
    }

    /// A TLS listener keeps the certificates for the hosts of old tasks.
    fn keep_certificates(&self, wanted: &mut WantedRule) {
        let listener = wanted.rule.network.as_ref().filter(|listener| listener.protocol.is_secure());
        let Some((listener, live)) = listener.zip(wanted.live.as_ref().and_then(|live| live.network.as_ref())) else {
            return;
        };
        let was_wanted = |arn: &String| {
            self.previous.may_want(|old: &Rule| old.network.as_ref().is_some_and(|it| it.certificates.contains(arn)))
        };
        let mut kept = live.certificates();
        kept.retain(|arn| !listener.certificates.contains(arn) && was_wanted(arn));
        if !kept.is_empty() && self.hold_back() {
            wanted.kept_certificates = kept;
            wanted.pending.get_or_insert("keeps its old certificates until the new tasks have been rolled out".into());
        }
    }

    /// Old tasks get their requests with the paths that they are used to.
    fn keep_rewrite(&self, wanted: &mut WantedRule) {
        let Some(live) = wanted.live.as_ref().filter(|live| live.rewrite != wanted.rewrite && !is_parked(live)) else {
            return;
        };
        let is_put_off = wanted.conditions != Conditions::of(&wanted.rule)
            && wanted.conditions.are_those_of(live)
            && wanted.pending.is_some();
        if !self.previous.is_none() && (self.hold_back() || is_put_off) {
            wanted.rewrite.clone_from(&live.rewrite);
            wanted.pending.get_or_insert("changes its stripPrefix once the new tasks have been rolled out".into());
        }
    }

    /// Why a rule cannot have its wanted conditions yet.
    fn reason_to_wait(
        &self,
        listing: &Listing,
        live: Option<&LiveRule>,
        cx: &PlanContext,
    ) -> Eventually<Option<String>> {
        if self.stage == Stage::Finished || listing.rule.network.is_some() {
            return Ok(None);
        }
        let is_repair =
            self.previous.is_none() && cx.own_service()?.is_some_and(|service| service.state.serving(None).is_some());
        let takes_requests = match live {
            Some(live) => is_parked(live) || !self.previous.is_none(),
            None if is_repair => false,
            // The default action of someone else's listener may well serve them.
            None => {
                cx.stack.want::<Output>(&listing.rule.listener).is_some()
                    || listing.on_listener(cx)?.iter().any(|other| overlaps(other, listing.rule))
            }
        };
        let exposes = !self.previous.is_none() && login::would_expose(listing.rule, &listing.own);
        if (takes_requests || exposes) && !login::is_urgent(listing.rule, &listing.own, cx) && self.hold_back() {
            return Ok(Some("takes its requests once the new tasks have been rolled out".into()));
        }
        if !listing.rule.is_secure
            && let Some(Address { host, path, .. }) = redirect::overtaken(listing.rule, &listing.everyones(cx)?)
        {
            let host = host.unwrap_or_default();
            return Ok(Some(format!(
                "takes its requests once the environment has given {host}{path} a redirect of its own"
            )));
        }
        let other = incumbent(listing, self.peers, cx)?;
        Ok(other.map(|other| format!("takes its requests once the EcsService {other} has moved away from them")))
    }

    /// Leaves a rule matching what it is served for today, or parks it if that is nothing.
    fn put_off(&self, listing: &Listing, wanted: &mut WantedRule, cx: &PlanContext) {
        let rule = listing.rule;
        let was_wanted = |live: &LiveRule| {
            self.previous.may_want(|old: &Rule| old.listener == rule.listener && Conditions::of(old).are_those_of(live))
                || self.previous.may_want(|old: &wanted::SharedRedirect| redirect::is_to_replace(old, live))
                || self.previous.may_want(|old: &Rule| redirect::own_is_to_replace(old, live))
        };
        let old = self.previous.wants::<Rule>().find(|old| (&old.listener, &old.name) == (&rule.listener, &rule.name));
        match (&wanted.live, old) {
            (Some(live), _) if is_parked(live) || was_wanted(live) => {
                wanted.name = live.name().into();
                wanted.conditions = Conditions::kept_from(live);
            }
            (Some(_), Some(old)) => wanted.conditions = Conditions::of(old),
            _ => {
                let hosts = vec![format!("parked-{}{PARKING_DOMAIN}", digest(&(cx.owner(), listing.id), 10))];
                wanted.conditions = Conditions::of(&Rule { hosts, filter: Default::default(), ..rule.clone() });
            }
        }
    }

    /// The weights that a rule is to have next. None if it is to answer by itself.
    fn weights(&self, rule: &Rule, live: Option<&LiveRule>, cx: &PlanContext) -> Eventually<Option<Weights>> {
        let now = live.map(weights::of).unwrap_or_default();
        let RuleAction::Forward { target, alternate } = &rule.action else {
            let still_serves = !now.is_empty() && !rule.protects && !self.previous.is_none() && self.hold_back();
            return Ok(still_serves.then_some(now));
        };
        let (target, alternate) = (cx.resolve(target), alternate.as_ref().map(|id| cx.resolve(id)));
        if weights::are_final(&now, &target, alternate.as_deref()) {
            return Ok(Some(now));
        }
        let service = cx.own_service()?;
        let ours = LiveTargetGroup::own(cx)?.into_iter().map(|group| group.arn).collect_vec();
        let minimum_tasks = service
            .iter()
            .zip(cx.stack.wants::<wanted::Service>())
            .map(|(live, wanted)| wanted.config.rollout.minimum_tasks(live.state.desired));
        let situation = Situation {
            desired: service.as_ref().map(|service| service.state.desired),
            now: now.into_iter().filter(|(arn, _)| ours.contains(arn)).collect(),
            target: &target,
            alternate: alternate.as_deref(),
            stage: self.stage,
            minimum_tasks: minimum_tasks.sum::<i32>().unsigned_abs() as usize,
            ecs_shifts: service.as_ref().is_some_and(|service| service.shifts_traffic()),
        };
        let healthy = |arn: &str| {
            if service.is_some() && ours.iter().any(|own| own == arn) { healthy_targets(arn, cx) } else { Ok(0) }
        };
        weights::next(situation, healthy).map(Some)
    }
}

/// A rule that has taken over an address gets its requests only once the last service's rule is gone.
fn note_rival(listing: &Listing, wanted: &mut WantedRule, cx: &PlanContext) -> Eventually<()> {
    // A settled service must not be woken by everyone else's rules.
    if !cx.release.awaits_rules {
        return Ok(());
    }
    let Some(live) = &wanted.live else {
        return Ok(());
    };
    let is_ahead = |other: &&Arc<LiveRule>| {
        other.priority < live.priority && other.claim().addresses.iter().any(|address| asks_for(listing.rule, address))
    };
    let others = listing.on_listener(cx)?;
    if let Some(rival) =
        others.iter().filter(is_ahead).filter_map(|other| other.owner()).find(|owner| owner != cx.owner())
    {
        wanted.pending = Some(format!("takes its requests once the rule of {rival} has gone"));
    }
    Ok(())
}
