//! An object with no history may be running already, as after a restore. Nothing in Kubernetes then
//! pins its environment, which may have come back as a blank one, so AWS has to say where it belongs.

use crate::api::{Ownership, Reason};
use crate::aws::Class;
use crate::inventory::{Eventually, NotYet};
use crate::model::network::Vpc;
use crate::planner::Report;
use crate::resources::PlanContext;
use crate::resources::common::ecs::ClusterNames;
use crate::rollout::evidence::LiveService;
use crate::rollout::history::History;

/// Refuses to move a running service to another VPC, or to start a second one in another cluster.
pub fn check_placement(cx: &PlanContext, vpc: &Vpc, rehearsal: &Report, history: &History) -> Eventually<()> {
    if history.newest().is_some() {
        return Ok(());
    }
    // A new service has nothing, and so pays for no search.
    let has_existed =
        rehearsal.wanted.iter().any(|resource| resource.ownership == Ownership::Owned && resource.output.is_some());
    let place = match cx.active_service()? {
        Some(live) => subnets_outside(&live, vpc).map(|subnets| format!("{subnets}, outside {}", vpc.id)),
        None if has_existed => match other_cluster(cx) {
            // A role need not allow a look at other clusters.
            Err(NotYet::Unreadable(error)) if error.class() == Class::Denied => None,
            cluster => cluster?.map(|cluster| format!("the cluster {cluster}, not in {}", cx.placement.cluster)),
        },
        None => None,
    };
    let Some(place) = place else {
        return Ok(());
    };
    let environment = &cx.owner().environment;
    let message = format!("it already runs in {place}; give the EcsEnvironment {environment} the spec that it had");
    Err(NotYet::stalled(Reason::EnvironmentChanged, message))
}

fn subnets_outside(live: &LiveService, vpc: &Vpc) -> Option<String> {
    let subnets = &live.config.network.as_ref()?.subnets;
    let is_inside = vpc.subnets.iter().any(|subnet| subnets.contains(&subnet.id));
    (!is_inside && !subnets.is_empty()).then(|| subnets.join(", "))
}

fn other_cluster(cx: &PlanContext) -> Eventually<Option<String>> {
    let clusters = cx.snapshot.get::<ClusterNames>(&())?;
    // All are asked before any is judged, so that they are read together.
    let namesakes: Vec<_> = (clusters.iter().flat_map(|all| &all.0))
        .map(|cluster| (cluster, cx.snapshot.get::<LiveService>(&(cluster.clone(), cx.release.service.clone()))))
        .collect();
    for (cluster, live) in namesakes {
        if live?.is_some_and(|live| !live.draining && cx.owner().owns(&live.tags)) {
            return Ok(Some(cluster.clone()));
        }
    }
    Ok(None)
}
