//! An environment's services and jobs. They are recounted in every pass, and never stored.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::api::{EcsServiceSpec, Metadata, StringMap};
use crate::inventory::{Eventually, all_found};
use crate::model::environment::ResolvedEnvironment;
use crate::model::names::WorkloadName;
use crate::model::needs::User;
use crate::model::policy::{Permit, Tenant};
use crate::model::revision::service_name;
use crate::planner::Peers;
use crate::resources::PlanContext;
use crate::rollout::evidence::LiveService;

#[derive(Default)]
pub struct Dependents {
    /// Those that need something, in the order of their names.
    pub users: Vec<User>,
    /// How many services name it.
    pub named_by: usize,
    /// How many cron jobs and unfinished jobs do.
    pub jobs: usize,
    /// Those that have a recorded revision, or are being torn down.
    pub admitted: BTreeSet<WorkloadName>,
    /// Those that have the finalizer but no recorded revision, each with the part of its spec that names
    /// its ECS service. They have been restored from a backup, or copied from another object.
    pub unrecorded: Vec<(WorkloadName, EcsServiceSpec)>,
}

impl Dependents {
    pub fn of(environment: &str, peers: &dyn Peers) -> Self {
        let mut dependents = Self::default();
        for peer in peers.all().iter().filter(|peer| peer.environment() == Some(environment)) {
            let meta = peer.object.meta();
            let is_recorded = peer.history.newest().is_some();
            let is_service = peer.object.kind().is_service();
            dependents.named_by += usize::from(is_service);
            dependents.jobs += usize::from(!is_service && (is_recorded || !peer.has_finished()));
            if is_recorded || (meta.has_finalizer() && meta.is_deleted()) {
                dependents.admitted.insert(peer.name());
            }
            if is_service && meta.has_finalizer() && !is_recorded {
                let adopt = peer.service().and_then(|service| service.spec.adopt.clone());
                dependents.unrecorded.push((peer.name(), EcsServiceSpec { adopt, ..EcsServiceSpec::default() }));
            }
            dependents.users.extend(peer.as_user());
        }
        dependents
    }

    /// The unrecorded services that run in AWS, and whose needs are therefore unknown.
    pub fn unknown(&self, cx: &PlanContext) -> Eventually<Vec<WorkloadName>> {
        all_found(self.unrecorded.iter().map(|(name, spec)| {
            let owner = cx.owner().with_workload(name.clone());
            let key = (cx.placement.cluster.clone(), service_name(spec, owner.names(&cx.placement.location.region)));
            let runs = cx.snapshot.get::<LiveService>(&key)?.is_some_and(|live| owner.owns(&live.tags));
            Ok(runs.then(|| name.clone()))
        }))
    }
}

/// The users with only those needs that today's policy allows, and the services for which that is all.
/// What any other service has is neither repaired nor removed, as if it had been retained.
pub fn allowed(
    users: &[User],
    resolved: &ResolvedEnvironment,
    labels_of: impl Fn(&str) -> StringMap,
) -> (Vec<User>, BTreeSet<WorkloadName>) {
    let cluster = resolved.placement().cluster;
    let (mut allowed, mut whole) = (Vec::new(), BTreeSet::new());
    for (namespace, users) in &users.iter().chunk_by(|user| &user.workload.namespace) {
        let labels = labels_of(namespace);
        let tenant = Tenant { namespace, labels: &labels, location: &resolved.location, cluster: &cluster };
        let Ok(permit) = Permit::new(&resolved.spec, &tenant) else {
            continue;
        };
        for user in users {
            let needs = user.needs.iter().filter(|needs| permit.allows_needs(needs)).cloned().collect_vec();
            if needs.len() == user.needs.len() {
                whole.insert(user.workload.clone());
            }
            if !needs.is_empty() {
                allowed.push(User { workload: user.workload.clone(), needs, ..*user });
            }
        }
    }
    (allowed, whole)
}
