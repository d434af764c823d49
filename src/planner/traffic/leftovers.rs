//! What an earlier revision has left, and has to stay for as long as requests may reach it.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::addresses::{heir, is_answered_elsewhere, only_answered_by};
use super::groups::any_is_healthy;
use super::rules::is_parked;
use super::standby::has_successor;
use super::{Traffic, login, redirect};
use crate::api::Kind;
use crate::inventory::{Eventually, all_found};
use crate::model::wanted::Rule;
use crate::planner::{ResourceReport, ResourceState};
use crate::resources::common::elb;
use crate::resources::registry::AnyLive;
use crate::resources::rule::{Effect, LiveRule, Rules};
use crate::resources::service::standby_name;
use crate::resources::{Keep, PlanContext};

/// The TTL of an alias to a load balancer, and as long again for Route 53 to spread a change.
const RECORD_LIFETIME: Duration = Duration::from_secs(120);

impl Traffic<'_> {
    /// `going` has the ARNs of what goes before it.
    pub(super) fn keep(
        &self,
        live: &dyn AnyLive,
        wanted: &[ResourceReport],
        going: &BTreeSet<String>,
        cx: &PlanContext,
    ) -> Eventually<Option<Keep>> {
        let (id, output) = live.identity();
        if ![Kind::ListenerRule, Kind::Standby, Kind::TargetGroup].contains(&id.kind) {
            return Ok(None);
        }
        let mut own = Rules::own(cx)?;
        own.retain(|rule| !going.contains(&rule.arn));
        if let Some(rule) = (live as &dyn Any).downcast_ref::<LiveRule>() {
            return self.keep_rule(rule, &own, wanted, cx);
        }
        let is_wanted = |arn: &str| cx.stack.has_target_group(elb::name_in(arn));
        let is_in_use = match id.kind {
            Kind::Standby => own
                .iter()
                .flat_map(|rule| rule.receivers())
                .any(|arn| !is_wanted(arn) && standby_name(cx.names(), elb::name_in(arn)) == id.name),
            _ => own.iter().any(|rule| rule.target_groups().contains(&output.id)),
        };
        Ok(is_in_use.then(|| Keep::Until("the traffic has moved".into())))
    }

    fn keep_rule(
        &self,
        live: &LiveRule,
        own: &[Arc<LiveRule>],
        wanted: &[ResourceReport],
        cx: &PlanContext,
    ) -> Eventually<Option<Keep>> {
        if is_parked(live) {
            return Ok(None);
        }
        // Only rules that stay count, or two leftovers would vouch for each other.
        let stays = |rule: &&Arc<LiveRule>| {
            wanted.iter().any(|resource| resource.output.as_ref().is_some_and(|output| output.id == rule.arn))
        };
        if !only_answered_by(live, &own.iter().filter(stays).cloned().collect_vec(), cx).is_empty() {
            return Ok(Some(Keep::Until("another rule has taken its requests".into())));
        }
        if let Some(keep) = redirect::keep(live, cx)? {
            return Ok(Some(keep));
        }
        if login::shields(live, own.iter().filter(|rule| !stays(rule))) {
            return Ok(Some(Keep::Until("the old rules that lead round its login have gone".into())));
        }
        let leads_here =
            |rule: &Arc<LiveRule>| rule.balancer == live.balancer && rule.effect == Effect::RedirectToHttps(live.port);
        if own.iter().filter(|rule| !stays(rule)).any(leads_here) {
            return Ok(Some(Keep::Until("no old rule redirects to it".into())));
        }
        // While a new rule waits for another service's address, this gives way only to a rule that needs its own.
        if own.iter().filter(stays).any(|rule| is_parked(rule)) {
            let addresses = live.claim().addresses;
            let taken = all_found(addresses.iter().map(|address| is_answered_elsewhere(address, live, cx).map(Some)))?;
            if !taken.contains(&true) {
                return Ok(Some(Keep::Until("the service has got its new hosts and paths".into())));
            }
        }
        let can_serve = live.target_groups().all(|arn| cx.stack.has_target_group(elb::name_in(arn)));
        if can_serve && let Some(heir) = heir(live, self.peers, cx)? {
            return Ok(Some(Keep::Needed(format!("the EcsService {heir} has yet to take its requests"))));
        }
        keep_for_dns(live, own, wanted, cx)
    }
}

/// On a load balancer that its route has left, clients use a rule until DNS has followed.
fn keep_for_dns(
    live: &LiveRule,
    own: &[Arc<LiveRule>],
    wanted: &[ResourceReport],
    cx: &PlanContext,
) -> Eventually<Option<Keep>> {
    let balancer = elb::name_in(&live.balancer);
    let has_moved =
        cx.stack.wants::<Rule>().all(|rule| rule.load_balancer.name != balancer || rule.route() != live.route());
    if !has_moved || !has_successor(live, cx.stack) {
        return Ok(None);
    }
    let groups = own.iter().filter(|rule| rule.balancer == live.balancer).flat_map(|rule| rule.receivers());
    if !any_is_healthy(groups, cx)? {
        return Ok(None);
    }
    let has_followed =
        wanted.iter().all(|resource| resource.id.kind != Kind::DnsRecord || resource.state == ResourceState::Ready);
    Ok(Some(if has_followed {
        Keep::For(RECORD_LIFETIME, "clients move to what has replaced it")
    } else {
        Keep::Until("DNS points to the new load balancer, which every service on its hosts has to reach first".into())
    }))
}
