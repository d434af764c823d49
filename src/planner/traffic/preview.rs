//! The rule of a route's preview. ECS gives it to the new tasks first, and otherwise it follows the route's own.

use std::sync::Arc;

use super::groups::healthy_targets;
use super::rules::listener_of;
use super::weights;
use crate::api::previewed_by;
use crate::inventory::Eventually;
use crate::model::wanted::{Rule, RuleAction};
use crate::resources::PlanContext;
use crate::resources::rule::{LiveRule, Weights};

/// The weights of the route's own rule, if `rule` is a preview that is to be given them.
pub(super) fn weights_to_copy(
    rule: &Rule,
    live: Option<&LiveRule>,
    own: &[Arc<LiveRule>],
    cx: &PlanContext,
) -> Eventually<Option<Weights>> {
    let (Some(route), RuleAction::Forward { target, alternate }) = (previewed_by(rule.route()), &rule.action) else {
        return Ok(None);
    };
    let (target, alternate) = (cx.resolve(target), alternate.as_ref().map(|id| cx.resolve(id)));
    let is_final = |live: &LiveRule| weights::are_final(&weights::of(live), &target, alternate.as_deref());
    let Some(original) = own.iter().find(|it| it.route() == route && listener_of(it) == rule.listener && is_final(it))
    else {
        return Ok(None);
    };
    let Some(live) = live.filter(|live| is_final(live)) else {
        return Ok(Some(weights::of(original)));
    };
    if live.receivers().eq(original.receivers()) || cx.own_service()?.is_none_or(|it| !it.state.is_rolled_out()) {
        return Ok(None);
    }
    // The reading of either rule may lag, so only a preview that has no task to reach is moved.
    let healthy = |rule: &LiveRule| rule.receivers().map(|arn| healthy_targets(arn, cx)).sum::<Eventually<usize>>();
    Ok((healthy(live)? == 0 && healthy(original)? > 0).then(|| weights::of(original)))
}
