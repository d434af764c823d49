//! Who answers an address, and who is to: another of a service's rules, or another service.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::redirect::is_redirected;
use super::rules::{Listing, listener_of};
use crate::inventory::Eventually;
use crate::model::names::WorkloadName;
use crate::model::needs::{Address, BalancerNeeds};
use crate::model::precedence::{common_hosts, common_path};
use crate::model::wanted::Rule;
use crate::planner::{Peer, Peers};
use crate::resources::PlanContext;
use crate::resources::common::elb;
use crate::resources::rule::{LiveRule, Rules};

/// Whether a wanted rule has one of the hosts and the path of an address, wherever it listens.
pub(super) fn asks_for(rule: &Rule, address: &Address) -> bool {
    if let Some(listener) = &rule.network {
        return listener.port == address.port;
    }
    (&rule.path, &rule.filter) == (&address.path, &address.filter)
        && address.host.as_ref().map_or(rule.hosts.is_empty(), |host| rule.hosts.contains(host))
}

/// Whether a live rule matches any request for these hosts under this path.
pub(super) fn matches_some(live: &LiveRule, hosts: &[String], path: &str) -> bool {
    common_hosts(&live.hosts, hosts).is_some()
        && live.prefixes().iter().any(|prefix| common_path(prefix, path).is_some())
}

/// The addresses of a live rule that are still wanted on its listener, and that no other of `own` has.
pub(super) fn only_answered_by(live: &LiveRule, own: &[Arc<LiveRule>], cx: &PlanContext) -> Vec<Address> {
    let wanted = cx.stack.wants::<Rule>().filter(|rule| rule.listener == listener_of(live)).collect_vec();
    let others = own.iter().filter(|other| other.arn != live.arn && other.balancer == live.balancer);
    let answered: BTreeSet<_> = others.flat_map(|other| other.claim().addresses).collect();
    let mut addresses = live.claim().addresses;
    addresses.retain(|address| wanted.iter().any(|rule| asks_for(rule, address)) && !answered.contains(address));
    addresses
}

/// Another service that has a rule for an address of the wanted one, and may yet keep it.
pub(super) fn incumbent(listing: &Listing, peers: &dyn Peers, cx: &PlanContext) -> Eventually<Option<WorkloadName>> {
    Ok(listing.on_listener(cx)?.iter().find_map(|live| {
        let owner =
            live.owner().filter(|owner| owner != cx.owner() && owner.installation == cx.owner().installation)?;
        if cx.release.predecessor.as_ref() == Some(&owner) {
            return None;
        }
        let peer = peers.get(owner.workload.as_ref()?)?;
        let keeps = |address: &Address| asks_for(listing.rule, address) && needs(&peer, live, address);
        live.claim().addresses.iter().any(keeps).then(|| peer.name())
    }))
}

/// Another service that is to take over an address of this rule, and has no rule for it yet.
pub fn heir(live: &LiveRule, peers: &dyn Peers, cx: &PlanContext) -> Eventually<Option<WorkloadName>> {
    for peer in peers.all().iter().filter(|peer| Some(peer.name()) != cx.owner().workload) {
        for address in live.claim().addresses.iter().filter(|address| needs(peer, live, address)) {
            if !is_answered_elsewhere(address, live, cx)? && !is_redirected_for(peer, address, live, cx)? {
                return Ok(Some(peer.name()));
            }
        }
    }
    Ok(None)
}

/// Whether a service wants no more of an address than the environment's redirect, and HTTPS answers what that sends on.
fn is_redirected_for(peer: &Peer, address: &Address, live: &LiveRule, cx: &PlanContext) -> Eventually<bool> {
    if any_need(peer, live, |it| it.addresses.contains(address) && !it.shares_redirect(address)) {
        return Ok(false);
    }
    let everyones = Rules::on(&cx.snapshot.every(cx.timing.status), [live.balancer.clone()])?;
    let secure = Address { port: 443, ..address.clone() };
    Ok(is_redirected(address, &everyones) && is_answered_elsewhere(&secure, live, cx)?)
}

/// Whether a service may end up with this address on the load balancer of `live`.
fn needs(peer: &Peer, live: &LiveRule, address: &Address) -> bool {
    any_need(peer, live, |balancer| balancer.addresses.contains(address))
}

/// Whether something holds for what a service may end up needing of the load balancer of `live`.
fn any_need(peer: &Peer, live: &LiveRule, holds: impl Fn(&BalancerNeeds) -> bool) -> bool {
    let needs = peer.history.lasting_needs();
    needs.iter().filter_map(|needs| needs.of_balancer(elb::name_in(&live.balancer))).any(holds)
}

/// Whether another rule on the load balancer of `live` has this address.
pub(super) fn is_answered_elsewhere(address: &Address, live: &LiveRule, cx: &PlanContext) -> Eventually<bool> {
    let everyones = Rules::on(&cx.snapshot.every(cx.timing.status), [live.balancer.clone()])?;
    Ok(everyones.iter().any(|other| other.arn != live.arn && other.claim().addresses.contains(address)))
}
