//! When a client of Service Connect is deployed. It knows only the endpoints that there were at that time.
//!
//! Its first deployment waits for the servers that admit it, unless they are its own clients too. One that has missed
//! an endpoint is deployed again, once all that are on their way have come.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Stage, Traffic};
use crate::api::{AllowFrom, ConditionDetail, EcsServiceSpec, Reason};
use crate::inventory::{Eventually, NotYet, if_readable};
use crate::model::filter::ranges_overlap;
use crate::model::names::WorkloadName;
use crate::model::network::Vpc;
use crate::model::wanted::Endpoints;
use crate::model::{connect, environment};
use crate::planner::Peer;
use crate::planner::graph::Next;
use crate::resources::PlanContext;
use crate::resources::discovery::{LiveEndpoints, LiveNamespace};
use crate::rollout::evidence::LiveService;

/// What a client does not know of the servers that admit it.
#[derive(Default)]
struct Unknown {
    /// Those whose endpoints have come since it was deployed, and when the last did.
    missed: BTreeSet<WorkloadName>,
    last: Timestamp,
    /// Those whose endpoints are on their way.
    awaited: BTreeSet<WorkloadName>,
}

/// The services in a client's environment that use its namespace.
struct Mesh<'a> {
    members: Vec<Peer>,
    vpc_ranges: &'a [String],
}

impl Mesh<'_> {
    fn admits(&self, name: &WorkloadName, server: &EcsServiceSpec, client: &Peer) -> bool {
        // Only a revision has the ids of the groups that the spec refers to.
        let specs = client.intent().into_iter().chain(client.history.latest_revision().map(|revision| &revision.spec));
        let groups = Vec::from_iter(specs.flat_map(|spec| &spec.network).flat_map(|it| &it.security_group_ids));
        let means_client = |from: &AllowFrom| {
            from.service.as_ref().is_some_and(|it| name.referring_to(it) == client.name())
                || from.security_group_id.as_ref().is_some_and(|id| groups.contains(&id))
                || from
                    .cidr
                    .as_ref()
                    .is_some_and(|cidr| self.vpc_ranges.iter().any(|range| ranges_overlap(cidr, range)))
        };
        // Someone else's firewall may admit anyone.
        let is_open =
            !server.has_own_security_group() || server.network.iter().flat_map(|it| &it.allow_from).any(means_client);
        server.has_endpoints() && is_open && *name != client.name()
    }

    /// Whether `client` calls `server`, directly or through others.
    fn depends_on(&self, client: &WorkloadName, server: &WorkloadName) -> bool {
        let mut open = vec![client.clone()];
        let mut seen = BTreeSet::new();
        while let Some(name) = open.pop() {
            let Some(peer) = self.members.iter().find(|peer| peer.name() == name) else { continue };
            let admitting =
                self.members.iter().filter(|it| it.intent().is_some_and(|spec| self.admits(&it.name(), spec, peer)));
            open.extend(admitting.map(Peer::name).filter(|name| seen.insert(name.clone())));
        }
        seen.contains(server)
    }
}

/// Whether it gets on by itself, so that it is worth waiting for.
fn is_on_its_way(peer: &Peer) -> bool {
    let waits =
        peer.object.holds("Reconciling").is_some_and(|it| it.reason == <&str>::from(Reason::WaitingForDependency));
    peer.object.holds("Stalled").is_none() && !waits && peer.history.newest().is_none_or(|it| it.attempt.pin.is_none())
}

/// None where they cannot be seen, as in a namespace that another account shares.
fn live_endpoints(wanted: &Endpoints, cx: &PlanContext) -> Eventually<Option<Arc<LiveEndpoints>>> {
    let Some(namespace) = cx.existing(&wanted.namespace).map(String::from) else {
        return Ok(Some(LiveEndpoints(Default::default()).into()));
    };
    let Some(id) = if_readable(LiveNamespace::id_of(&namespace, cx))?.flatten() else {
        return Ok(None);
    };
    Ok(if_readable(cx.snapshot.get::<LiveEndpoints>(&id))?.flatten())
}

/// For an endpoint that is about to be made.
fn follow(wanted: &Endpoints, cx: &PlanContext) -> Eventually<()> {
    live_endpoints(wanted, &cx.with_snapshot(cx.following())).map(drop)
}

impl Traffic<'_> {
    /// `deployed` is when the client last was. Without it, those that call the client are not awaited.
    fn unknown(&self, wanted: &Endpoints, deployed: Option<Timestamp>, cx: &PlanContext) -> Eventually<Unknown> {
        let mut unknown = Unknown::default();
        let client = cx.owner().workload.as_ref().and_then(|name| self.peers.get(name));
        let (Some(client), Some(live)) = (client, live_endpoints(wanted, cx)?) else {
            return Ok(unknown);
        };
        let has_news =
            deployed.is_none_or(|at| live.0.iter().any(|(name, made)| *made > at && !wanted.names.contains(name)));
        // A settled client does not look at every other service.
        if !has_news && self.stage != Stage::Finished {
            return Ok(unknown);
        }
        let vpc = cx.snapshot.get::<Vpc>(&cx.release.environment.network.as_ref().and_then(|it| it.vpc_id.clone()))?;
        let uses_namespace = |name: &WorkloadName, spec: &EcsServiceSpec| {
            let owner = cx.owner().with_workload(name.clone());
            let usual =
                || environment::connect_namespace(&cx.release.environment, &owner, &cx.placement.location.region);
            spec.service_connect
                .as_ref()
                .is_some_and(|it| it.namespace.clone().unwrap_or_else(usual) == wanted.namespace.name)
        };
        let mut members = self.peers.all();
        members.retain(|peer| {
            peer.environment() == Some(&cx.owner().environment)
                && specs_of(peer).any(|spec| uses_namespace(&peer.name(), spec))
        });
        let mesh = Mesh { members, vpc_ranges: vpc.as_ref().map_or(&[], |vpc| &vpc.cidrs) };
        for peer in &mesh.members {
            let name = peer.name();
            for spec in specs_of(peer).filter(|spec| uses_namespace(&name, spec) && mesh.admits(&name, spec, &client)) {
                for (server, _) in connect::servers(spec, &cx.owner().with_workload(name.clone())) {
                    match live.0.get(&server.discovery_name) {
                        Some(made) if deployed.is_some_and(|at| *made > at) => {
                            unknown.missed.insert(name.clone());
                            unknown.last = unknown.last.max(*made);
                        }
                        None if peer.intent() == Some(spec) && is_on_its_way(peer) => {
                            unknown.awaited.insert(name.clone());
                        }
                        _ => {}
                    }
                }
            }
        }
        unknown.awaited.retain(|server| deployed.is_some() || !mesh.depends_on(server, &client.name()));
        Ok(unknown)
    }

    /// Holds a client's first deployment up, since its tasks may not start without their servers.
    pub(super) fn await_servers(&self, cx: &PlanContext) -> Eventually<()> {
        if self.stage == Stage::Finished {
            return Ok(());
        }
        let Some(wanted) = cx.stack.wants::<Endpoints>().next() else {
            return Ok(());
        };
        let awaited = self.unknown(wanted, None, cx)?.awaited;
        if awaited.is_empty() {
            return Ok(());
        }
        follow(wanted, cx)?;
        let message = format!("waits for the Service Connect endpoints of {}", awaited.iter().take(5).join(", "));
        Err(NotYet::waiting(Reason::Pending, message))
    }

    pub(super) fn lacks_endpoints(&self, live: &LiveService, cx: &PlanContext) -> Eventually<bool> {
        if !cx.release.is_judged || !live.state.is_rolled_out() {
            return Ok(false);
        }
        let Some(wanted) = cx.stack.wants::<Endpoints>().next() else {
            return Ok(false);
        };
        let unknown = self.unknown(wanted, live.state.primary().map(|primary| primary.created), cx)?;
        if self.stage == Stage::Finished {
            return Ok(!unknown.missed.is_empty() || !unknown.awaited.is_empty());
        }
        Ok(!unknown.missed.is_empty() && unknown.awaited.is_empty() && !has_failed_lately(live, unknown.last, cx))
    }

    /// Says whether a service has its own endpoints, and knows those of others.
    pub(super) fn endpoints(&self, wanted: &Endpoints, cx: &PlanContext) -> Eventually<Next> {
        let (Some(service), Some(live)) = (cx.own_service()?, live_endpoints(wanted, cx)?) else {
            return Ok(Next::Provided);
        };
        if self.stage == Stage::Finished {
            return Ok(Next::Provided);
        }
        let later = |message: String| Ok(Next::Later(ConditionDetail::new(Reason::Pending, message)));
        if let Some(name) = wanted.names.iter().find(|name| !live.0.contains_key(*name)) {
            follow(wanted, cx)?;
            return later(format!("waits for ECS to make the endpoint {name}"));
        }
        let unknown = self.unknown(wanted, service.state.primary().map(|primary| primary.created), cx)?;
        let missed = unknown.missed.iter().take(5).join(", ");
        if missed.is_empty() {
            return Ok(Next::Provided);
        }
        if has_failed_lately(&service, unknown.last, cx) {
            let message = format!(
                "does not know {missed}, since the deployment that was to learn of them failed; it is tried again later"
            );
            return Ok(Next::Blocked(ConditionDetail::new(Reason::RolloutFailed, message)));
        }
        follow(wanted, cx)?;
        match unknown.awaited.first() {
            Some(server) => {
                later(format!("learns of {missed} in one more deployment, once {server} has its endpoints too"))
            }
            None => later(format!("learns of {missed} in one more deployment")),
        }
    }
}

/// What a service is to run, and what it runs.
fn specs_of(peer: &Peer) -> impl Iterator<Item = &EcsServiceSpec> {
    let intent = peer.intent();
    let serving = if intent.is_some() { peer.history.serving() } else { None };
    intent.into_iter().chain(serving.map(|(_, content)| &content.stored.revision.spec))
}

/// ECS goes back to the old deployment, which would otherwise be replaced again at once.
fn has_failed_lately(live: &LiveService, since: Timestamp, cx: &PlanContext) -> bool {
    let mut endings = live.state.trouble.iter().filter(|event| event.ends_a_deployment());
    endings.any(|event| event.at > since && cx.now.duration_since(event.at).unsigned_abs() < cx.timing.slow_retry())
}
