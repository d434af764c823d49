//! Which of a revision's hosts have a certificate today, and which of its routes have to wait for one.

use itertools::Itertools;

use super::WorkloadContext;
use crate::api::{Kind, Strategy};
use crate::inventory::{Eventually, if_readable};
use crate::model::certificates::{Owned, covers, serving};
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
        let owned = self.owned_certificates(&routes)?;
        for route in &routes {
            let mut uncovered = if_readable(given.uncovered(route))?.map(|(hosts, _)| hosts).unwrap_or_default();
            for (host, issued) in &route.issued {
                match self.certificate_of((host, &issued.name), route, revision, &owned)? {
                    Some(arn) => coverage.issued.entry(route.name.clone()).or_default().push(arn),
                    None => uncovered.push(host.clone()),
                }
            }
            if !uncovered.is_empty() {
                coverage.uncovered.insert(route.name.clone(), uncovered.into_iter().collect());
            }
        }
        let lacks_all = |route: &&Served| {
            !route.issued.is_empty()
                && coverage.certificates(route).is_empty()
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

    /// Those of the environment. They are not read for routes that need none.
    fn owned_certificates(&self, routes: &[Served]) -> Eventually<Vec<Owned>> {
        let needing = routes.iter().filter(|route| !route.issued.is_empty()).collect_vec();
        if needing.is_empty() {
            return Ok(Vec::new());
        }
        let live = match LiveCertificate::of_environment(&self.snapshot, &self.owner) {
            // A TLS listener is told all of its certificates at once.
            live if needing.iter().any(|route| route.network.is_some()) => live?,
            live => if_readable(live)?.unwrap_or_default(),
        };
        Ok(live.iter().map(|it| it.owned.clone()).collect())
    }

    /// The ARN of the certificate that serves a host, for which `name` is issued.
    fn certificate_of(
        &self,
        (host, name): (&String, &str),
        route: &Served,
        revision: &Revision,
        owned: &[Owned],
    ) -> Eventually<Option<String>> {
        match serving(owned, name) {
            Some(issued) => Ok(Some(issued.arn.clone())),
            // A plan shows the end, at which every certificate has been issued.
            None if self.inputs.common.mode == Mode::Preview => Ok(Some(Id::new(Kind::Certificate, name).stand_in())),
            None => self.certificate_in_place(revision, route, host),
        }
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
