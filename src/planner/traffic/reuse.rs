//! Which live rule becomes which wanted one.

use std::sync::Arc;

use super::addresses::{asks_for, heir, incumbent, only_answered_by};
use super::rules::{Listing, is_parked, is_shifted, listener_of};
use super::{Stage, Traffic, redirect};
use crate::inventory::{Eventually, all_found, if_readable};
use crate::model::claims::Quotas;
use crate::model::wanted::Rule;
use crate::resources::PlanContext;
use crate::resources::rule::{Conditions, Effect, LiveRule};

pub(super) enum Pick {
    Live(Arc<LiveRule>),
    New,
    /// The load balancer is full, and none of the owner's rules can be reused yet.
    NoRoom,
}

impl Traffic<'_> {
    pub(super) fn pick(&self, listing: &Listing, cx: &PlanContext) -> Eventually<Pick> {
        let Listing { id, rule, .. } = listing;
        let conditions = Conditions::of(rule);
        // A rule that answers by itself for an earlier revision cannot hold a target group meanwhile.
        let is_old_redirect = |live: &LiveRule| {
            let is_it =
                |old: &Rule| old.listener == rule.listener && old.name == live.name() && old.targets().is_empty();
            !matches!(live.effect, Effect::Forward(_)) && !rule.targets().is_empty() && self.previous.may_want(is_it)
        };
        let is_free = |live: &LiveRule| self.taken_rules.borrow().get(&live.arn).is_none_or(|taker| taker == *id);
        let candidates = listing
            .own
            .iter()
            .filter(|live| live.listener == listing.listener && is_free(live) && !is_old_redirect(live));
        let (matching, others): (Vec<_>, Vec<_>) = candidates.partition(|live| conditions.are_those_of(live));
        let is_namesake = |live: &&&Arc<LiveRule>| live.name() == rule.name;
        let namesake = others.iter().filter(is_namesake).max_by_key(|live| is_parked(live));
        // ECS knows the rule whose traffic it shifts by its ARN.
        let known_to_ecs = if is_shifted(rule) { namesake } else { None };
        let mut picked = matching.iter().find(is_namesake).or(known_to_ecs).or(matching.first()).copied();
        if picked.is_none() {
            let is_spare = |live: &LiveRule| {
                !cx.stack
                    .wants::<Rule>()
                    .any(|other| other.listener == listener_of(live) && Conditions::of(other).are_those_of(live))
            };
            if let Some(live) = namesake.filter(|live| is_spare(live))
                && self.can_reuse(live, listing, cx)?
            {
                picked = Some(live);
            } else if listing.own.iter().any(|live| is_spare(live)) && is_full(listing, cx)? {
                let spares = others.iter().filter(|live| is_spare(live));
                let reusable = all_found(spares.map(|live| Ok(self.can_reuse(live, listing, cx)?.then_some(*live))))?;
                let Some(live) = reusable.first() else {
                    return Ok(if self.stage == Stage::Finished { Pick::New } else { Pick::NoRoom });
                };
                picked = Some(live);
            }
        }
        let Some(live) = picked else {
            return Ok(Pick::New);
        };
        self.taken_rules.borrow_mut().insert(live.arn.clone(), (*id).clone());
        Ok(Pick::Live(live.clone()))
    }

    /// Whether a live rule can be given other conditions without an address going unanswered in between.
    fn can_reuse(&self, live: &LiveRule, listing: &Listing, cx: &PlanContext) -> Eventually<bool> {
        if is_parked(live) {
            return Ok(true);
        }
        if redirect::stands_in(live, cx)? {
            return Ok(false);
        }
        let mut lost = only_answered_by(live, &listing.own, cx);
        lost.retain(|address| !asks_for(listing.rule, address));
        if self.previous.is_none() {
            // When only some of a route's hosts get a certificate, the others still need their plain rule.
            return Ok(lost.is_empty() || !redirect::own_is_to_replace(listing.rule, live));
        }
        // The old tasks need the old address protected for as long as the new ones need the new one.
        if live.protects() || listing.rule.protects {
            return Ok(false);
        }
        Ok(lost.is_empty() && heir(live, self.peers, cx)?.is_none() && incumbent(listing, self.peers, cx)?.is_none())
    }
}

fn is_full(listing: &Listing, cx: &PlanContext) -> Eventually<bool> {
    let quotas = if_readable(cx.snapshot.get::<Quotas>(&()))?.flatten().as_deref().copied().unwrap_or_default();
    Ok(listing.everyones(cx)?.len() >= quotas.rules)
}
