//! Gathering what everyone else has claimed, to refuse new needs that do not fit beside it.

use std::collections::BTreeMap;

use itertools::Itertools;
use tokio::time::Instant;

use crate::api::Reason;
use crate::inventory::{Eventually, NotYet, Snapshot, all_found, if_readable};
use crate::model::certificates::{Names, State};
use crate::model::claims::{self, LiveRule, Neighbours, Quotas};
use crate::model::environment::Balancer;
use crate::model::needs::Needs;
use crate::model::revision::Revision;
use crate::model::service;
use crate::planner::Peer;
use crate::planner::workload::WorkloadContext;
use crate::resources::certificate::LiveCertificate;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::rule::Rules;

/// The parts of [`Neighbours`] that come from AWS.
pub(super) struct LiveClaims {
    rules: BTreeMap<String, Vec<LiveRule>>,
    quotas: Quotas,
    issued: Names,
}

impl WorkloadContext<'_> {
    /// None if the revision claims nothing new.
    pub(super) fn read_claims(
        &self,
        revision: &Revision,
        needs: &Needs,
        applied_at: Instant,
    ) -> Eventually<Option<LiveClaims>> {
        if !needs.claims_anything() || self.has_known_needs(needs) {
            return Ok(None);
        }
        // Quotas that cannot be read are taken to be AWS's defaults.
        let quotas = if needs.balancers.is_empty() { Ok(None) } else { if_readable(self.snapshot.get::<Quotas>(&())) };
        let rules = live_rules(&self.snapshot.since(applied_at).every(self.timing().status), revision)?;
        let issues = needs.balancers.values().any(|it| it.issued().next().is_some());
        let owned =
            if issues { if_readable(LiveCertificate::of_environment(&self.snapshot, &self.owner))? } else { None };
        let issued = owned.iter().flatten().map(|it| &it.owned).filter(|it| it.state == State::Issued);
        Ok(Some(LiveClaims {
            rules,
            quotas: quotas?.flatten().as_deref().copied().unwrap_or_default(),
            issued: issued.flat_map(|it| it.names.clone()).collect(),
        }))
    }

    pub(super) fn check_claims(&self, needs: &Needs, live: LiveClaims) -> Eventually<()> {
        let peers = self.inputs.common.peers;
        let predecessor = self.predecessor().map(|peer| peer.name());
        let neighbours = Neighbours {
            users: &peers.claimants().iter().filter_map(Peer::as_user).collect_vec(),
            routes_of: &|name| {
                Some(peers.get(name)?.intent()?.routes_with_previews().map(|(_, route)| route.into_owned()).collect())
            },
            predecessor: predecessor.as_ref(),
            balancers: &self.environment.spec.load_balancers,
            rules: live.rules,
            quotas: live.quotas,
            issued: live.issued,
        };
        claims::check(&self.owner, needs, &neighbours).map_err(|refusal| match refusal.reason {
            Reason::Pending => NotYet::waiting(refusal.reason, refusal.message),
            reason => NotYet::stalled(reason, refusal.message),
        })
    }
}

/// By name, the rules on each load balancer that the revision uses.
fn live_rules(snapshot: &Snapshot, revision: &Revision) -> Eventually<BTreeMap<String, Vec<LiveRule>>> {
    let rules = revision.balancers.iter().map(|(name, balancer)| {
        let arn = match balancer {
            Balancer::Existing(existing) => Some(existing.arn.clone()),
            Balancer::Shared { .. } | Balancer::Network(_) => {
                LiveBalancer::named(snapshot, &service::balancer_id(revision, name).name)?.map(|live| live.arn)
            }
        };
        Ok(Some((name.clone(), Rules::on(snapshot, arn)?.iter().map(|rule| rule.claim()).collect())))
    });
    Ok(all_found(rules)?.into_iter().collect())
}
