//! Whether an object is ready, on its way or stalled, as of the last thing that was asked of it.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde::Serialize;

use crate::api::{EcsService, EcsServiceStatus, Metadata, Reason, annotation};
use crate::cli::target::Target;
use crate::controller::sources;
use crate::model::config::{self, SourceKind};
use crate::model::revision::Overrides;
use crate::model::tags;
use crate::planner::WorkloadObject;
use crate::rollout::evidence::LiveService;

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
pub enum Phase {
    Ready,
    Reconciling,
    Stalled,
}

/// Whether a service's status describes its ConfigMaps and annotations as they are now. A user who may not read
/// the ConfigMaps cannot tell, and is not kept waiting.
pub async fn has_seen_inputs(target: &Target) -> bool {
    let Some(service) = target.object.service() else {
        return true;
    };
    let mut found = BTreeMap::new();
    for source in config::sources(&service.spec).into_iter().filter(|source| source.0 == SourceKind::ConfigMap) {
        match sources::fetch(&target.client, target.client.default_namespace(), &source).await {
            Ok(data) => found.extend(data.map(|data| (source, data))),
            Err(_) => return true,
        }
    }
    let observed = service.status.as_ref().and_then(|status| status.observed_inputs.clone());
    observed == config::inputs_digest(&found, service.metadata.annotations.as_ref())
}

/// What the conditions say, with their reason and message, unless they are about something older.
pub fn phase(
    object: &WorkloadObject,
    status: &EcsServiceStatus,
    has_seen_inputs: bool,
    live: Option<&LiveService>,
) -> (Phase, String, String) {
    let pending = |message: &str| (Phase::Reconciling, Reason::Pending.to_string(), message.into());
    let retry = object.meta().annotation(annotation::RECONCILE);
    let is_current = status.observed_generation == object.meta().generation
        && (retry.is_none() || retry == status.last_handled_reconcile);
    let holds = |name: &str| status.conditions.iter().find(|it| it.type_ == name && it.status == "True");
    let found = [Phase::Stalled, Phase::Reconciling, Phase::Ready]
        .into_iter()
        .find_map(|phase| Some((phase, holds(&phase.to_string())?)));
    // The operator reads no ConfigMap for a service that it may not or cannot work on.
    let is_about_inputs = |reason: &str| {
        [Reason::ConfigNotFound, Reason::RolledBack, Reason::RolloutFailed, Reason::PreflightFailed]
            .iter()
            .any(|it| it.to_string() == reason)
    };
    let found = found.filter(|(phase, condition)| {
        is_current && (has_seen_inputs || (*phase == Phase::Stalled && !is_about_inputs(&condition.reason)))
    });
    match found {
        None => pending("The operator has yet to report on the latest change. If this lasts, check that it runs"),
        Some((Phase::Ready, _)) if object.service().zip(live).is_some_and(|(it, live)| !has_caught_up(it, live)) => {
            pending("ECS has yet to finish the latest change")
        }
        Some((phase, condition)) => (phase, condition.reason.clone(), condition.message.clone()),
    }
}

/// Annotations do not change the generation, so only ECS shows whether they have been acted on.
fn has_caught_up(service: &EcsService, live: &LiveService) -> bool {
    let asked = Overrides::of(&service.spec, service.annotations()).unwrap_or_default();
    live.state.is_rolled_out()
        && asked.restart.is_none_or(|token| live.tags.get(tags::RESTART) == Some(&token))
        && asked.pinned_replicas.is_none_or(|count| count == live.state.desired)
}
