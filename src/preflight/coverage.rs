//! Which hosts the certificates that a spec names, or that a listener has already, do not cover.

use std::collections::BTreeSet;

use crate::api::{EcsEnvironmentSpec, Tls};
use crate::inventory::{Eventually, Snapshot};
use crate::model::certificates::{Names, covers};
use crate::model::environment::Balancer;
use crate::model::revision::Revision;
use crate::model::routing::Served;
use crate::model::service::balancer_id;
use crate::resources::certificate::{ListenerCertificates, names_in};
use crate::resources::listener::Listeners;
use crate::resources::load_balancer::LiveBalancer;

pub struct GivenCoverage<'a> {
    pub snapshot: &'a Snapshot,
    pub revision: &'a Revision,
    pub environment: &'a EcsEnvironmentSpec,
    /// All of the revision's.
    pub routes: &'a [Served],
}

impl GivenCoverage<'_> {
    /// The hosts of a route that are certain to have no certificate and to get none, and the names that there are.
    pub fn uncovered(&self, route: &Served) -> Eventually<(Vec<String>, Names)> {
        let mut hosts = route.hosts.clone();
        hosts.retain(|host| route.tls != Tls::Disabled && !route.issued.contains_key(host));
        if hosts.is_empty() {
            return Ok((hosts, Names::new()));
        }
        let of_balancer = self.environment.load_balancers.iter().filter(|balancer| balancer.name == route.balancer);
        let beside = self.routes.iter().filter(|other| other.balancer == route.balancer && other.port == route.port);
        let mut arns: BTreeSet<_> = of_balancer.flat_map(|balancer| balancer.certificate_arns.clone()).collect();
        arns.extend(beside.flat_map(|other| other.certificates.clone()));
        let mut names = self.remove_covered(&mut hosts, &arns)?;
        if !hosts.is_empty() {
            // The listener may also have those of its owner, or of other services.
            arns.extend(self.on_listener(route)?);
            names = self.remove_covered(&mut hosts, &arns)?;
        }
        // A listener has at least one, so then nothing is known.
        if arns.is_empty() && route.issued.is_empty() {
            hosts.clear();
        }
        Ok((hosts, names))
    }

    fn remove_covered(&self, hosts: &mut Vec<String>, arns: &BTreeSet<String>) -> Eventually<Names> {
        let names = names_in(self.snapshot, arns)?;
        hosts.retain(|host| names.as_ref().is_some_and(|names| !covers(names, host)));
        Ok(names.unwrap_or_default())
    }

    fn on_listener(&self, route: &Served) -> Eventually<BTreeSet<String>> {
        if let Some(Balancer::Existing(existing)) = self.revision.balancers.get(&route.balancer) {
            let listener = existing.listeners.iter().find(|it| it.port == route.port).map(|it| it.arn.clone());
            let certificates = self.snapshot.get_all::<ListenerCertificates>(listener)?;
            return Ok(certificates.iter().flat_map(|it| it.0.clone()).collect());
        }
        let balancer = LiveBalancer::named(self.snapshot, &balancer_id(self.revision, &route.balancer).name)?;
        let listeners = self.snapshot.get_all::<Listeners>(balancer.map(|balancer| balancer.arn))?;
        let on_port = listeners.iter().flat_map(|all| &all.0).filter(|it| it.port == route.port);
        Ok(on_port.flat_map(|listener| listener.settings.certificates()).collect())
    }
}
