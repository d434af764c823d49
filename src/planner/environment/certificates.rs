//! Which certificates an environment has, is to have, and may ask for.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::Planner;
use crate::api::{ConditionDetail, EcsEnvironmentSpec, Kind, Metadata, Reason, annotation, compact};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::certificates::{self, Names, Owned, Requests, State};
use crate::model::needs::User;
use crate::model::shared::{Issuance, Observed, issued_names};
use crate::model::stack::Id;
use crate::model::wanted::{Certificate, Held};
use crate::planner::graph::Next;
use crate::planner::{Inputs, Mode, Update};
use crate::resources::certificate::LiveCertificate;
use crate::resources::listener::{Listeners, LiveListener};
use crate::resources::{Keep, PlanContext, Resource};

/// What the annotation says has been asked for. One that cannot be read says nothing.
pub fn requests(meta: &impl Metadata) -> Requests {
    let stored = meta.annotation(annotation::CERTIFICATE_REQUESTS);
    stored.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
}

impl Planner<'_> {
    /// Fills in the certificates that these users need. A request is noted in one pass, and sent in the next.
    pub(super) fn observe_certificates(
        &mut self,
        spec: &EcsEnvironmentSpec,
        users: &[User],
        requests: &Requests,
        snapshot: &Snapshot,
        observed: &mut Observed,
    ) -> Eventually<()> {
        let Inputs { now, mode, .. } = self.inputs.common;
        let wanted = issued_names(users);
        if wanted.is_empty() {
            return Ok(());
        }
        let mut live = match LiveCertificate::of_environment(snapshot, &self.owner) {
            Ok(live) => live,
            Err(not_yet) => {
                let ConditionDetail { reason, message } = not_yet.detail().ok_or(NotYet::Reading)?;
                let why = ConditionDetail::new(reason, format!("cannot be read: {message}"));
                observed.unreadable = Some(Held { why, is_passing: !not_yet.is_stalled() });
                return Ok(());
            }
        };
        live.retain(|it| !it.has_lapsed());
        live.sort_by_key(|it| it.owned.preference());
        let with_names = |names: &Names| live.iter().find(|it| it.owned.names == *names);
        let mut owned = live.iter().map(|it| it.owned.clone()).collect_vec();
        owned.extend(requests.under_way(now).filter(|it| with_names(&it.names).is_none()));

        let mut chosen = certificates::choose(&wanted, &owned);
        chosen.retain(|names| spec.issues_certificates() || with_names(names).is_some());
        let missing = chosen.iter().filter(|names| with_names(names).is_none()).collect_vec();
        let next = requests.after(&missing, now);
        if next != *requests && mode == Mode::Apply && spec.suspend != Some(true) {
            self.decision
                .updates
                .push(Update::Annotate(annotation::CERTIFICATE_REQUESTS, Some(compact(&next).to_string())));
        }
        if mode == Mode::Preview {
            owned = chosen.iter().map(|names| as_issued(names, with_names(names))).collect();
        }
        let serving = wanted
            .iter()
            .filter_map(|it| Some((it.name.clone(), certificates::serving(&owned, &it.name)?.arn.clone())));
        observed.serving = serving.collect();
        for names in &chosen {
            let records = with_names(names).map_or_else(BTreeMap::new, |it| it.records.clone());
            let token = requests
                .token(names, &self.owner)
                .filter(|token| Some(token) == next.token(names, &self.owner).as_ref());
            observed.certificates.push(Issuance { names: names.clone(), token, records });
        }
        Ok(())
    }
}

/// A plan shows the end, at which every certificate has been issued.
fn as_issued(names: &Names, live: Option<&Arc<LiveCertificate>>) -> Owned {
    let stand_in = || Id::new(Kind::Certificate, certificates::title(names)).stand_in();
    Owned { arn: live.map_or_else(stand_in, |it| it.owned.arn.clone()), names: names.clone(), state: State::Issued }
}

/// Holds a request back until it has been noted.
pub fn next(certificate: &Certificate, requests: &Requests, cx: &PlanContext) -> Eventually<Next> {
    if certificate.token.is_some() || certificate.find(cx)?.is_some() {
        return Ok(Next::AsWanted);
    }
    let allowed = requests.allows_one_from();
    if allowed <= cx.now {
        return Err(NotYet::waiting(Reason::Pending, "is about to be requested"));
    }
    let message = format!(
        "is not requested before {allowed:.0}, since the environment has asked for so many that ACM's yearly quota is at \
         risk; find out why, and then remove its annotation {}",
        annotation::CERTIFICATE_REQUESTS
    );
    Err(NotYet::stalled(Reason::QuotaExceeded, message))
}

/// Why a certificate that is not wanted has to stay. `lets_go` tells whether a listener loses it before that.
pub fn keep(
    live: &LiveCertificate,
    lets_go: impl Fn(&LiveListener) -> Eventually<bool>,
    cx: &PlanContext,
) -> Eventually<Option<Keep>> {
    let Owned { arn, names, state } = &live.owned;
    // Without it, nothing would say that its names have to be tried one by one.
    let mut awaited = cx.stack.wants::<Certificate>().filter(|it| it.names.is_subset(names));
    if *state == State::Failed
        && awaited.any(|it| cx.existing(&Id::new(Kind::Certificate, certificates::title(&it.names))).is_none())
    {
        return Ok(Some(Keep::Needed("its names have yet to be requested apart".into())));
    }
    let snapshot = cx.snapshot.every(cx.timing.status);
    for listener in snapshot.get_all::<Listeners>(cx.scope.balancers.clone()?)?.iter().flat_map(|all| &all.0) {
        if listener.settings.certificates().contains(arn) && !lets_go(listener)? {
            return Ok(Some(Keep::Needed("a listener has it".into())));
        }
    }
    let prefix = format!("/{}", cx.names().balancing_prefix());
    if let Some(user) = live.users.iter().find(|user| !user.contains(&prefix)) {
        return Ok(Some(Keep::Needed(format!("{user} uses it"))));
    }
    snapshot.get::<LiveCertificate>(arn)?;
    Ok((!live.users.is_empty()).then(|| Keep::Until("ACM has seen that no listener has it".into())))
}
