//! An object with no history may be running already, as after a restore. Nothing in Kubernetes then
//! pins its environment, which may have come back as a blank one, so AWS has to say where it belongs.

use crate::api::{Ownership, Reason};
use crate::aws::Class;
use crate::aws::inventory::{Read, Unread};
use crate::controller::Stop;
use crate::engine::Report;
use crate::model::network::Vpc;
use crate::resources::cluster::ClusterNames;
use crate::resources::service::LiveService;
use crate::resources::{Note, Site};
use crate::rollout::history::History;

/// Refuses to move a running service to another VPC, or to start a second one in another cluster.
pub fn check_placement(site: &Site, vpc: &Vpc, rehearsal: &Report, history: &History) -> Result<(), Stop> {
    if history.newest().is_some() {
        return Ok(());
    }
    // A new service has nothing, and so pays for no search.
    let has_existed = rehearsal.wanted.iter().any(|it| it.ownership == Ownership::Owned && it.output.is_some());
    let place = match LiveService::ours(site)?.filter(|live| !live.draining) {
        Some(live) => subnets_outside(&live, vpc).map(|subnets| format!("{subnets}, outside {}", vpc.id)),
        None if has_existed => match other_cluster(site) {
            // A role need not allow a look at other clusters.
            Err(Unread::Failed(error)) if error.class() == Class::Denied => None,
            cluster => cluster?.map(|cluster| format!("the cluster {cluster}, not in {}", site.placement.cluster)),
        },
        None => None,
    };
    place.map_or(Ok(()), |place| {
        let environment = &site.owner().environment;
        let message = format!("it already runs in {place}; give the EcsEnvironment {environment} the spec that it had");
        Err(Stop::Stalled(Note::new(Reason::EnvironmentChanged, message)))
    })
}

fn subnets_outside(live: &LiveService, vpc: &Vpc) -> Option<String> {
    let subnets = &live.settings.network.as_ref()?.subnets;
    let is_inside = vpc.subnets.iter().any(|subnet| subnets.contains(&subnet.id));
    (!is_inside && !subnets.is_empty()).then(|| subnets.join(", "))
}

fn other_cluster(site: &Site) -> Read<Option<String>> {
    let clusters = site.view.get::<ClusterNames>(&())?;
    // All are asked before any is judged, so that they are read together.
    let namesakes: Vec<_> = (clusters.iter().flat_map(|all| &all.0))
        .map(|cluster| (cluster, site.view.get::<LiveService>(&(cluster.clone(), site.brief.service.clone()))))
        .collect();
    for (cluster, live) in namesakes {
        if live?.is_some_and(|live| !live.draining && site.owner().owns(&live.tags)) {
            return Ok(Some(cluster.clone()));
        }
    }
    Ok(None)
}
