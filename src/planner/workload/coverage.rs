//! Which of a revision's hosts have a certificate today, and which of its routes have to wait for one.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::WorkloadContext;
use crate::api::{Kind, Strategy};
use crate::inventory::{Eventually, if_readable};
use crate::model::certificates::{IssuedName, covers, serving};
use crate::model::environment::Balancer;
use crate::model::revision::Revision;
use crate::model::routing::Served;
use crate::model::rules::{Coverage, falls_back_to_http};
use crate::model::service::balancer_id;
use crate::model::stack::Id;
use crate::planner::Mode;
use crate::preflight::GivenCoverage;
use crate::resources::certificate::{ListenerCertificates, LiveCertificate, names_in};
use crate::resources::common::elb;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::rule::{Effect, Rules};

impl WorkloadContext<'_> {
    /// What cannot be read is taken to be as it was, so that trouble in ACM holds up no release.
    pub fn coverage(&self, revision: &Revision) -> Eventually<Coverage> {
        let mut coverage = Coverage::default();
        let routes = revision.routes();
        let given =
            GivenCoverage { snapshot: &self.snapshot, revision, environment: &self.environment.spec, routes: &routes };
        let awaited = self.find_issued(revision, &routes, &mut coverage)?;
        for route in &routes {
            let mut hosts = if_readable(given.uncovered(route))?.map(|(hosts, _)| hosts).unwrap_or_default();
            hosts
                .extend(route.issued.iter().filter(|(_, it)| awaited.contains(&it.name)).map(|(host, _)| host.clone()));
            if !hosts.is_empty() {
                coverage.uncovered.insert(route.name.clone(), hosts.into_iter().collect());
            }
        }
        let lacks_all = |route: &&Served| {
            route.issued.values().all(|it| awaited.contains(&it.name))
                && !route.issued.is_empty()
                && route.certificates.is_empty()
                && !revision.balancers.get(&route.balancer).is_some_and(Balancer::has_certificate)
        };
        let (waiting, others): (Vec<_>, Vec<_>) = routes.iter().partition(lacks_all);
        for route in waiting {
            if self.can_go_without(route, &others, revision)? {
                coverage.deferred.insert(route.name.clone());
            }
        }
        Ok(coverage)
    }

    /// Notes the certificates that serve the issued names, and returns the names that have none.
    fn find_issued(
        &self,
        revision: &Revision,
        routes: &[Served],
        coverage: &mut Coverage,
    ) -> Eventually<BTreeSet<String>> {
        let mut awaited = BTreeSet::new();
        if routes.iter().all(|route| route.issued.is_empty()) {
            return Ok(awaited);
        }
        let live = match LiveCertificate::of_environment(&self.snapshot, &self.owner) {
            // A TLS listener is told all of its certificates at once.
            live if routes.iter().any(|route| route.network.is_some() && !route.issued.is_empty()) => live?,
            live => if_readable(live)?.unwrap_or_default(),
        };
        let owned = live.iter().map(|it| it.owned.clone()).collect_vec();
        for route in routes {
            for (host, IssuedName { name, .. }) in &route.issued {
                let arn = match serving(&owned, name) {
                    Some(issued) => Some(issued.arn.clone()),
                    // A plan shows the end, at which every certificate has been issued.
                    None if self.inputs.common.mode == Mode::Preview => {
                        Some(Id::new(Kind::Certificate, name).stand_in())
                    }
                    None => self.certificate_in_place(revision, route, host)?,
                };
                match arn {
                    Some(arn) => drop(coverage.issued.insert(name.clone(), arn)),
                    None => drop(awaited.insert(name.clone())),
                }
            }
        }
        Ok(awaited)
    }

    /// The certificate with which a host is served today: an earlier one, or any while ACM cannot be read.
    fn certificate_in_place(&self, revision: &Revision, route: &Served, host: &String) -> Eventually<Option<String>> {
        let balancer = LiveBalancer::named(&self.snapshot, &balancer_id(revision, &route.balancer).name)?;
        let mut rules = Rules::of(&self.snapshot, &self.owner, balancer.map(|it| it.arn))?;
        rules.retain(|rule| rule.is_for(host));
        let Some(secure) = rules.iter().find(|rule| rule.port == route.port) else {
            return Ok(None);
        };
        let arns = match &secure.network {
            Some(settings) => settings.certificates(),
            None => {
                self.snapshot.get::<ListenerCertificates>(&secure.listener)?.map(|it| it.0.clone()).unwrap_or_default()
            }
        };
        let has_fallback =
            rules.iter().any(|rule| rule.port == 80 && !matches!(rule.effect, Effect::RedirectToHttps(_)));
        for arn in arns {
            let names = if_readable(names_in(&self.snapshot, &[arn.clone()].into()))?.flatten();
            if names.map_or(!has_fallback, |names| covers(&names, host)) {
                return Ok(Some(arn));
            }
        }
        Ok(None)
    }

    /// Whether the tasks can be deployed while a route has no secure rule. They must not leave a target group for that.
    fn can_go_without(&self, route: &Served, others: &[&Served], revision: &Revision) -> Eventually<bool> {
        let Some(backend) = route.backend().filter(|_| !falls_back_to_http(route, revision)) else {
            return Ok(true);
        };
        if revision.spec.strategy() != Strategy::Rolling {
            return Ok(false);
        }
        let is_shared = others.iter().filter_map(|other| other.backend()).any(|other| other.same_group(backend));
        let (group, _) = revision.target_groups(&route.name, backend);
        let attached = self.live_service()?.map(|live| live.target_groups()).unwrap_or_default();
        Ok(is_shared || attached.iter().all(|arn| elb::name_in(arn) != group))
    }
}
