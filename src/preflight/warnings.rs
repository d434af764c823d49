//! What AWS shows to be probably a mistake, though it can be deployed.
//!
//! Each may be mended, or come about, with no edit to the service. So unlike the other checks these are
//! not stored with a revision, but made in every pass. One that cannot be made says nothing.

use itertools::Itertools;

use super::GivenCoverage;
use super::probes::AlarmExists;
use crate::api::{EcsEnvironmentSpec, NetworkMode};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::Problems;
use crate::model::names::WorkloadName;
use crate::model::revision::Revision;
use crate::model::routing::Served;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::named_target_group::NamedTargetGroup;
use crate::resources::security_group::LiveGroup;

pub struct Warnings<'a> {
    pub snapshot: &'a Snapshot,
    pub revision: &'a Revision,
    pub environment: &'a EcsEnvironmentSpec,
    /// Whether a service is known to be on its way into the environment, with a security group.
    pub is_coming: &'a dyn Fn(&WorkloadName) -> bool,
}

impl Warnings<'_> {
    /// Nothing while the inventory has yet to answer.
    pub fn find(&self) -> Option<Problems> {
        let spec = &self.revision.spec;
        let mut found = Vec::new();
        let routes = self.revision.routes();
        for (index, given) in spec.routes_with_previews() {
            if let Some(route) = routes.iter().find(|route| route.name == given.name()) {
                found.push((given.hosts_field(index), self.uncovered_hosts(route, &routes)));
                found.push((given.hosts_field(index), Ok(self.hosts_without_zone(route))));
            }
            if let Some(arn) = &given.target_group_arn {
                found.push((format!("spec.routes[{index}].targetGroupArn"), self.unadmitted_balancer(arn)));
            }
        }
        for (index, name) in spec.deployment.iter().flat_map(|deployment| &deployment.alarm_names).enumerate() {
            found.push((format!("spec.deployment.alarmNames[{index}]"), self.missing_alarm(name)));
        }
        for (index, from) in spec.network.iter().flat_map(|network| &network.allow_from).enumerate() {
            if let (Some(peer), Some(own)) = (&from.service, &self.revision.owner.workload) {
                let peer = own.referring_to(peer);
                found.push((format!("spec.network.allowFrom[{index}].service"), self.missing_peer(&peer)));
            }
        }
        let mut warnings = Problems::default();
        for (field, warning) in found {
            match warning {
                Ok(Some(message)) => warnings.add(field, message),
                Ok(None) | Err(NotYet::Unreadable(_)) => {}
                Err(_) => return None,
            }
        }
        Some(warnings)
    }

    /// An environment that lists no zone at all leaves DNS to someone else.
    fn hosts_without_zone(&self, route: &Served) -> Option<String> {
        let hosts = route.hosts.iter().filter(|host| !self.revision.zones.contains_key(*host)).join(", ");
        if hosts.is_empty() || !route.dns || self.environment.hosted_zone_ids().is_empty() {
            return None;
        }
        Some(format!(
            "no hosted zone of the environment holds {hosts}, so no record is made; \
             add its zone to dns.hostedZoneIds, or set dns: false"
        ))
    }

    /// A network load balancer need not have a security group, and then there is none to admit.
    fn unadmitted_balancer(&self, target_group: &String) -> Eventually<Option<String>> {
        let spec = &self.revision.spec;
        let network = spec.network.clone().unwrap_or_default();
        let has_other_way_in = !network.allow_from.is_empty() || !network.security_group_ids.is_empty();
        if has_other_way_in || spec.network_mode() != NetworkMode::Awsvpc {
            return Ok(None);
        }
        let balancer = NamedTargetGroup::balancer(self.snapshot, target_group)?;
        Ok(balancer.filter(|balancer| balancer.security_groups.is_empty()).map(|LiveBalancer { name, .. }| {
            format!("its load balancer {name} has no security group, so admit its addresses with network.allowFrom")
        }))
    }

    /// An alarm often watches the service's own target group, and so can only be made after it.
    fn missing_alarm(&self, name: &String) -> Eventually<Option<String>> {
        let region = &self.revision.placement.location.region;
        Ok(self.snapshot.get::<AlarmExists>(name)?.is_none().then(|| {
            format!("there is no alarm {name:?} in {region}, so it guards no rollout; create it, or correct the name")
        }))
    }

    fn missing_peer(&self, peer: &WorkloadName) -> Eventually<Option<String>> {
        let Revision { owner, placement, .. } = self.revision;
        if owner.workload.as_ref() == Some(peer) {
            return Ok(None);
        }
        let name = owner.with_workload(peer.clone()).names(&placement.location.region).base();
        let has_group = self.snapshot.get::<LiveGroup>(&(placement.vpc_id.clone(), name))?.is_some();
        Ok((!has_group && !(self.is_coming)(peer)).then(|| {
            format!(
                "the environment {} has no service {peer} with a security group of its own, \
                 so this admits nobody until it has",
                owner.environment
            )
        }))
    }

    /// It is no refusal, since a CDN in front of the load balancer may have the certificate.
    fn uncovered_hosts(&self, route: &Served, routes: &[Served]) -> Eventually<Option<String>> {
        let Self { snapshot, revision, environment, .. } = *self;
        let (hosts, names) = GivenCoverage { snapshot, revision, environment, routes }.uncovered(route)?;
        let has = if names.is_empty() {
            "it has none".into()
        } else {
            format!("its certificates are for {}", names.iter().join(", "))
        };
        Ok((!hosts.is_empty()).then(|| {
            format!(
                "no certificate of its listener covers {}, so clients will refuse the connection, and plain HTTP is not \
                 redirected to it; add one, since {has}",
                hosts.join(", "),
            )
        }))
    }
}
