//! What an environment's services share.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{
    ConditionDetail, EcsEnvironmentSpec, EcsEnvironmentStatus, Kind, LoadBalancer, Ownership, Reason, Transport,
};
use crate::inventory::{Eventually, NotYet, Snapshot, all_found};
use crate::model::certificates::Requests;
use crate::model::environment::{Placement, ResolvedEnvironment};
use crate::model::names::Owner;
use crate::model::needs::User;
use crate::model::shared::issued_names;
use crate::planner::passed;
use crate::preflight::{Preflight, Verdict};
use crate::resources::SearchScope;
use crate::resources::common::elb;
use crate::resources::listener::Listeners;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::rule::{LiveRule, Rules};

pub struct SharedResources<'a> {
    pub spec: &'a EcsEnvironmentSpec,
    pub status: &'a EcsEnvironmentStatus,
    pub users: &'a [User],
}

const IN_A_VPC: [Kind; 4] = [Kind::LoadBalancer, Kind::LoadBalancerSecurityGroup, Kind::Subnets, Kind::Discovery];

fn owned(status: &EcsEnvironmentStatus) -> impl Iterator<Item = Kind> {
    status.resources.iter().filter(|resource| resource.ownership == Ownership::Shared).map(|resource| resource.kind)
}

pub fn owns_anything(status: &EcsEnvironmentStatus) -> bool {
    owned(status).next().is_some()
}

impl SharedResources<'_> {
    /// The environment as far as its users need it, and once they have been made the verdict of the checks.
    pub fn resolve(
        &self,
        mut preflight: Preflight,
        checks_all: bool,
    ) -> (Eventually<ResolvedEnvironment>, Option<Result<ConditionDetail, ConditionDetail>>) {
        let is_used = |balancer: &LoadBalancer| {
            self.users.iter().flat_map(|user| &user.needs).any(|needs| needs.balancers.contains_key(&balancer.name))
        };
        let used: Vec<_> = self.spec.load_balancers().into_iter().filter(is_used).collect();
        // Someone else's load balancer that cannot be found holds up only its own users.
        let is_there = |balancer: &LoadBalancer| {
            balancer.existing.is_none() || preflight.resolve(std::slice::from_ref(balancer), false).is_some()
        };
        let found: Vec<_> = used.into_iter().filter(is_there).collect();
        let resolved = preflight.resolve(&found, false).filter(|_| !preflight.is_reading);
        let (unreadable, is_reading) = (preflight.unreadable.clone(), preflight.is_reading);
        // The rest is only reported: each service checks what it needs for itself.
        if checks_all && preflight.is_in_right_account() {
            let whole = preflight.resolve(&self.spec.load_balancers, true);
            preflight.boundary();
            preflight.shared(whole.as_ref().or(resolved.as_ref()), &self.spec.load_balancers);
            resolved.as_ref().and_then(|resolved| preflight.subnets(resolved, None));
        }
        let failed =
            preflight.summary(Verdict::Failed).map(|problems| ConditionDetail::new(Reason::PreflightFailed, problems));
        let verdict = (!preflight.is_reading).then(|| failed.clone().map_or_else(|| Ok(passed(&preflight)), Err));
        let resolved = match (resolved, failed, unreadable) {
            (Some(resolved), ..) => Ok(resolved),
            _ if is_reading => Err(NotYet::Reading),
            (_, Some(failed), _) => Err(NotYet::Stalled(failed)),
            (_, _, unreadable) => Err(unreadable.map_or(NotYet::Reading, NotYet::Unreadable)),
        };
        (resolved, verdict)
    }

    /// Refuses a placement other than the one in which resources are owned.
    pub fn check_placement(&self, placement: &Placement) -> Eventually<()> {
        let status = self.status;
        // A restored environment finds some of what it owns wherever its spec points, and that pins nothing.
        let owns = |kinds: &[Kind]| owned(status).any(|kind| kinds.contains(&kind));
        let reported = Placement::reported(status, placement).map(|reported| Placement {
            vpc_id: if owns(&IN_A_VPC) { reported.vpc_id } else { placement.vpc_id.clone() },
            cluster: if owns(&[Kind::Cluster]) { reported.cluster } else { placement.cluster.clone() },
            location: reported.location,
        });
        let needed = self.users.iter().flat_map(|user| &user.needs).map(|needs| &needs.placement);
        let change = needed
            .chain(reported.as_ref().filter(|_| owns_anything(status)))
            .find_map(|pinned| placement.moved_from(pinned));
        let hint = if self.users.is_empty() {
            ". With keepUnusedSeconds: 0, what no service uses then goes at once"
        } else {
            ""
        };
        change.map_or(Ok(()), |change| Err(NotYet::stalled(Reason::EnvironmentChanged, format!("{change}{hint}"))))
    }

    /// Where to look for what the environment has. It refuses one whose load balancers are in another VPC.
    pub fn search_scope(
        &self,
        resolved: &ResolvedEnvironment,
        requests: &Requests,
        snapshot: &Snapshot,
    ) -> Eventually<(SearchScope, Vec<LiveBalancer>)> {
        let balancers = self.spec.load_balancers();
        let (existing, own): (Vec<_>, Vec<_>) = balancers.iter().partition(|balancer| balancer.existing.is_some());
        let balancer_names = own.iter().map(|balancer| resolved.names().balancing(&balancer.name)).collect();
        let mut live = LiveBalancer::of_environment(snapshot, resolved.names().balancing_prefix(), &balancer_names)?;
        live.retain(|balancer| resolved.owner.owns(&balancer.tags));
        check_vpc(resolved, &live)?;
        let records = self
            .status
            .resources
            .iter()
            .filter(|resource| resource.kind == Kind::DnsRecord && resource.ownership == Ownership::Shared);
        let zones_in_status = records.filter_map(|record| Some(record.id.split_once('/')?.0.to_owned()));
        let existing = existing.iter().filter_map(|balancer| balancer.existing.as_ref()?.load_balancer_arn().ok());
        let needs = || self.users.iter().flat_map(|user| &user.needs);
        let named =
            self.spec.discovery.as_ref().map(|discovery| &discovery.namespace).filter(|name| !name.contains('{'));
        let scope = SearchScope {
            balancers: Ok(live.iter().map(|balancer| balancer.arn.clone()).chain(existing).collect()),
            zones: self.spec.hosted_zone_ids().iter().cloned().chain(zones_in_status).collect(),
            namespaces: named.into_iter().chain(needs().flat_map(|needs| needs.namespaces())).cloned().collect(),
            has_certificates: self.spec.issues_certificates()
                // Unlike status, they outlast every certificate that has been asked for.
                || *requests != Requests::default()
                || self.status.resources.iter().any(|resource| resource.kind == Kind::Certificate)
                || !issued_names(self.users).is_empty(),
            balancer_names,
            ..SearchScope::default()
        };
        Ok((scope, live))
    }
}

/// By the name of each load balancer, the ports of the listeners that stay.
pub fn open_ports(
    owner: &Owner,
    balancers: &[LiveBalancer],
    going: &BTreeSet<String>,
    snapshot: &Snapshot,
) -> Eventually<BTreeMap<String, BTreeSet<(Transport, i32)>>> {
    let ports = balancers.iter().map(|balancer| {
        if elb::is_network(&balancer.arn) {
            // Its listeners are written as their services' rules, which is where a change shows first.
            let mut listeners = Rules::on(snapshot, [balancer.arn.clone()])?;
            listeners.retain(|it| it.owner().is_some_and(|it| it.shared() == *owner) && !going.contains(&it.arn));
            let is_udp = |listener: &LiveRule| listener.network.as_ref().is_some_and(|it| it.protocol == "UDP");
            let ports = listeners.iter().map(|it| (if is_udp(it) { Transport::Udp } else { Transport::Tcp }, it.port));
            return Ok(Some((balancer.name.clone(), ports.collect())));
        }
        let listeners = snapshot.get::<Listeners>(&balancer.arn)?;
        let ours = listeners
            .iter()
            .flat_map(|all| &all.0)
            .filter(|listener| owner.owns(&listener.tags) && !going.contains(&listener.arn));
        Ok(Some((balancer.name.clone(), ours.map(|listener| (Transport::Tcp, listener.port)).collect())))
    });
    Ok(all_found(ports)?.into_iter().collect())
}

/// Stands in for the status that a restored environment has lost.
fn check_vpc(resolved: &ResolvedEnvironment, live: &[LiveBalancer]) -> Eventually<()> {
    live.iter().find(|live| live.vpc_id != resolved.vpc.id).map_or(Ok(()), |LiveBalancer { name, vpc_id, .. }| {
        let message = format!("its load balancer {name} is in {vpc_id}, not in {}; set network.vpcId", resolved.vpc.id);
        Err(NotYet::stalled(Reason::EnvironmentChanged, message))
    })
}
