//! A service's part in the redirects to HTTPS that its environment makes for everyone.

use std::sync::Arc;

use super::addresses::{asks_for, matches_some};
use super::rules::listener_of;
use crate::api::{ConditionDetail, Reason};
use crate::inventory::Eventually;
use crate::model::needs::Address;
use crate::model::precedence::{Rank, WHOLE_RANGE, band, includes_host, includes_path};
use crate::model::wanted::{Rule, RuleAction, SharedRedirect};
use crate::planner::graph::Next;
use crate::resources::common::elb;
use crate::resources::rule::{Effect, LiveRule, Rules};
use crate::resources::{Keep, PlanContext};

/// Whether it is an environment's own.
pub fn is_shared(rule: &LiveRule) -> bool {
    rule.owner().is_some_and(|owner| owner.workload.is_none())
}

/// Whether it redirects to HTTPS on the usual port.
fn leads_to_https(rule: &LiveRule) -> bool {
    rule.effect == Effect::RedirectToHttps(443)
}

/// The first of the environment's rules that gets the requests for an address.
fn first_of_environment<'a>(address: &Address, rules: &'a [Arc<LiveRule>]) -> Option<&'a LiveRule> {
    rules
        .iter()
        .filter(|rule| is_shared(rule) && rule.includes(address))
        .min_by_key(|rule| rule.priority)
        .map(|rule| &**rule)
}

/// Whether the environment redirects what no route answers at an address.
pub fn is_redirected(address: &Address, rules: &[Arc<LiveRule>]) -> bool {
    first_of_environment(address, rules).is_some_and(leads_to_https)
}

/// Those of `addresses` that the environment has yet to redirect.
fn awaited(addresses: &[Address], balancer: Option<String>, cx: &PlanContext) -> Eventually<Vec<Address>> {
    let shared = Rules::of(&cx.snapshot, &cx.owner().shared(), balancer)?;
    Ok(addresses.iter().filter(|address| !is_redirected(address, &shared)).cloned().collect())
}

/// A redirect of the service's own does as well, for as long as that is there.
pub(super) fn next(redirect: &SharedRedirect, cx: &PlanContext) -> Eventually<Next> {
    let balancer = cx.existing(&redirect.load_balancer).map(String::from);
    let own = Rules::of(&cx.snapshot, cx.owner(), balancer.clone())?;
    let mut awaited = awaited(&redirect.addresses, balancer, cx)?;
    awaited.retain(|address| !own.iter().any(|rule| leads_to_https(rule) && rule.includes(address)));
    if awaited.is_empty() {
        return Ok(Next::Provided);
    }
    let message = format!("waits for the environment {} to redirect plain HTTP to it", cx.owner().environment);
    Ok(Next::Later(ConditionDetail::new(Reason::Pending, message)))
}

/// Whether a live rule has an address of this redirect. A revision whose certificate is issued while a later one rolls
/// out gets no rule for HTTPS, so it is still served by its plain one.
pub(super) fn is_to_replace(redirect: &SharedRedirect, live: &LiveRule) -> bool {
    redirect.load_balancer.name == elb::name_in(&live.balancer)
        && live.claim().addresses.iter().any(|address| redirect.addresses.contains(address))
}

/// The same for a route's own redirect, whose hosts need not be split among rules as they were without a certificate.
pub(super) fn own_is_to_replace(rule: &Rule, live: &LiveRule) -> bool {
    matches!(rule.action, RuleAction::RedirectToHttps { .. })
        && !matches!(live.effect, Effect::RedirectToHttps(_))
        && rule.listener == listener_of(live)
        && live.claim().addresses.iter().any(|address| asks_for(rule, address))
}

/// Whether a live rule answers plain HTTP for an address that is not yet redirected to a rule that serves it.
pub(super) fn stands_in(live: &LiveRule, cx: &PlanContext) -> Eventually<bool> {
    let redirects =
        cx.stack.wants::<SharedRedirect>().filter(|it| it.load_balancer.name == elb::name_in(&live.balancer));
    let mut addresses = live.claim().addresses;
    let wanted = Vec::from_iter(redirects.flat_map(|it| &it.addresses));
    addresses.retain(|address| wanted.contains(&address));
    if addresses.is_empty() {
        return Ok(false);
    }
    let own = Rules::of(&cx.snapshot, cx.owner(), [live.balancer.clone()])?;
    let has_https = |address: &Address| own.iter().any(|rule| rule.includes(&Address { port: 443, ..address.clone() }));
    Ok(!addresses.iter().all(has_https)
        || !awaited(&addresses, Some(live.balancer.clone()), cx)?.is_empty()
        || would_be_intercepted(&addresses, live, cx)?)
}

/// Whether another service's wider rule stands between `live` and the redirect of one of its addresses. That rule is
/// about to go too, or else the environment adds a narrower redirect ahead of it.
fn would_be_intercepted(addresses: &[Address], live: &LiveRule, cx: &PlanContext) -> Eventually<bool> {
    let shared = Rules::of(&cx.snapshot, &cx.owner().shared(), [live.balancer.clone()])?;
    let mut behind = Rules::on(&cx.snapshot.every(cx.timing.status), [live.balancer.clone()])?;
    behind.retain(|rule| {
        let is_anothers = !is_shared(rule) && rule.owner().is_some_and(|owner| owner != *cx.owner());
        is_anothers && rule.listener == live.listener && rule.priority > live.priority && !leads_to_https(rule)
    });
    Ok(addresses.iter().any(|address| {
        let redirect = first_of_environment(address, &shared);
        behind.iter().any(|rule| {
            redirect.is_some_and(|redirect| rule.priority < redirect.priority)
                && matches_some(rule, address.host.as_slice(), &address.path)
                // A rule for the very same address is taking it over.
                && !rule.claim().addresses.contains(address)
        })
    }))
}

/// Plain HTTP keeps serving until HTTPS can, and is then redirected without a gap.
pub(super) fn keep(live: &LiveRule, cx: &PlanContext) -> Eventually<Option<Keep>> {
    if stands_in(live, cx)? {
        return Ok(Some(Keep::Until("the environment redirects its requests to HTTPS".into())));
    }
    let is_plain =
        live.is_open() && cx.stack.wants::<Rule>().all(|rule| !rule.is_secure || rule.listener != listener_of(live));
    let lacks_certificate = live.hosts.iter().any(|host| cx.release.awaited_hosts.contains(host));
    let is_served_anew = cx.stack.wants::<Rule>().any(|rule| !rule.is_secure && rule.route() == live.route());
    Ok((is_plain && lacks_certificate && !is_served_anew).then(|| Keep::Until("its hosts have a certificate".into())))
}

/// The addresses on port 80 that match what routes serve over HTTPS.
pub fn plain_counterparts(rules: &[Arc<LiveRule>]) -> impl Iterator<Item = Address> {
    let served =
        rules.iter().filter(|rule| rule.port == 443 && rule.owner().is_some()).flat_map(|rule| rule.claim().addresses);
    served.filter(|it| it.filter.is_empty()).map(|it| Address::plain(it.host, &it.path))
}

/// A route that would lose its redirect to a plain rule, since a wide rule of the environment has it today and
/// stands behind that one. The environment is about to give it a narrower one.
pub(super) fn overtaken(rule: &Rule, everyones: &[Arc<LiveRule>]) -> Option<Address> {
    // It answers as the environment's rule does, so no redirect is lost and no narrower one comes.
    if matches!(rule.action, RuleAction::RedirectToHttps { port: 443 }) {
        return None;
    }
    plain_counterparts(everyones).find(|address| {
        let own_place = band(WHOLE_RANGE, address.host.as_ref(), &address.path, Rank::Plain);
        let first = everyones.iter().filter(|other| other.includes(address)).min_by_key(|other| other.priority);
        includes_host(&rule.hosts, address.host.as_ref())
            && includes_path(&rule.path, &address.path)
            && own_place.end() < rule.band.start()
            && first.is_some_and(|first| {
                is_shared(first)
                    && listener_of(first) == rule.listener
                    && leads_to_https(first)
                    && first.priority > *rule.band.start()
            })
    })
}
