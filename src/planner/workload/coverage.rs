//! Which of a revision's hosts have a certificate today, and which of its routes have to wait for one.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::WorkloadContext;
use crate::api::{Kind, Strategy};
use crate::inventory::{Eventually, if_readable};
use crate::model::certificates::serving;
use crate::model::environment::Balancer;
use crate::model::revision::Revision;
use crate::model::routing::Served;
use crate::model::rules::{Coverage, falls_back_to_http};
use crate::model::stack::Id;
use crate::planner::Mode;
use crate::preflight::GivenCoverage;
use crate::resources::certificate::LiveCertificate;
use crate::resources::common::elb;

impl WorkloadContext<'_> {
    /// What cannot be read is taken to be as it was, so that trouble in ACM holds up no release.
    pub fn coverage(&self, revision: &Revision) -> Eventually<Coverage> {
        let mut coverage = Coverage::default();
        let routes = revision.routes();
        let given =
            GivenCoverage { snapshot: &self.snapshot, revision, environment: &self.environment.spec, routes: &routes };
        let awaited = self.find_issued(&routes, &mut coverage)?;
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

    /// Notes the certificates that have been issued, and returns the names that have none.
    fn find_issued(&self, routes: &[Served], coverage: &mut Coverage) -> Eventually<BTreeSet<String>> {
        let mut names: BTreeSet<_> =
            routes.iter().flat_map(|route| route.issued.values()).map(|it| it.name.clone()).collect();
        if names.is_empty() {
            return Ok(names);
        }
        let Some(live) = if_readable(LiveCertificate::of_environment(&self.snapshot, &self.owner))? else {
            let were_issued =
                self.inputs.conditions.iter().any(|it| it.type_ == "CertificateReady" && it.status == "True");
            names.retain(|_| !were_issued);
            return Ok(names);
        };
        let owned = live.iter().map(|it| it.owned.clone()).collect_vec();
        for name in &names {
            // A plan shows the end, at which every certificate has been issued.
            let stand_in =
                (self.inputs.common.mode == Mode::Preview).then(|| Id::new(Kind::Certificate, name).stand_in());
            let arn = serving(&owned, name).map(|it| it.arn.clone()).or(stand_in);
            coverage.issued.extend(arn.map(|arn| (name.clone(), arn)));
        }
        names.retain(|name| !coverage.issued.contains_key(name));
        Ok(names)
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
