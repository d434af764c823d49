//! Holding old tasks in a target group that ECS is about to empty while it still has traffic.

use std::sync::Arc;

use itertools::Itertools;
use jiff::SignedDuration;

use super::addresses::asks_for;
use super::groups::healthy_targets;
use super::rules::{is_parked, is_shifted, listener_of};
use super::{Earlier, Traffic, own_rules, running_shift};
use crate::api::{Kind, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::Problems;
use crate::model::connect::Connect;
use crate::model::service_config::{Attachment, Rollout, ServiceConfig};
use crate::model::stack::{Id, Stack};
use crate::model::wanted::{self, Rule, Standby};
use crate::planner::invalid;
use crate::resources::PlanContext;
use crate::resources::common::elb;
use crate::resources::rule::{Conditions, LiveRule};
use crate::resources::service::standby_name;
use crate::resources::target_group::TargetHealth;
use crate::rollout::evidence::{DeploymentState, LiveService};

/// Tasks that take longer than this to become healthy may never do, and must not hold up the edit that mends them.
const USUAL_START: SignedDuration = SignedDuration::from_mins(3);

/// Whether what a live rule serves is still wanted, there or elsewhere.
pub(super) fn has_successor(live: &LiveRule, stack: &Stack) -> bool {
    let addresses = live.claim().addresses;
    let asks_for_it = |rule: &Rule| {
        rule.network.is_some() == live.network.is_some() && addresses.iter().any(|address| asks_for(rule, address))
    };
    let succeeds = |rule: &Rule| rule.route() == live.route() || asks_for_it(rule);
    !is_parked(live) && stack.wants().any(succeeds)
}

/// Whether ECS is to shift the traffic of other rules, and would leave this one with an empty group.
fn is_left_behind(live: &LiveRule, stack: &Stack) -> bool {
    let shifted = stack.wants::<Rule>().filter(|rule| is_shifted(rule)).collect_vec();
    let becomes = |rule: &&Rule| {
        rule.listener == listener_of(live) && (rule.name == live.name() || Conditions::of(rule).are_those_of(live))
    };
    !shifted.is_empty() && !shifted.iter().any(becomes)
}

/// The target groups of a live rule that will be left without tasks by the time the rollout ends.
fn emptied<'a>(live: &'a LiveRule, stack: &Stack) -> Vec<&'a String> {
    let is_wanted = |arn: &str| stack.has_target_group(elb::name_in(arn));
    live.receivers().filter(|arn| !is_wanted(arn) || is_left_behind(live, stack)).collect()
}

/// Whether tasks are starting in a group that has no healthy one. If ECS were told to leave it now, they would begin
/// to serve and then be stopped, with no standby to take their place.
fn may_yet_serve(group: &String, live: &LiveService, cx: &PlanContext) -> Eventually<bool> {
    let is_starting = live.state.primary().is_some_and(|primary| {
        primary.state == DeploymentState::InProgress
            && primary.failed_tasks == 0
            && cx.now.duration_since(primary.created) < USUAL_START
    });
    if !is_starting || !live.target_groups().contains(group) {
        return Ok(false);
    }
    Ok(cx.snapshot.get::<TargetHealth>(group)?.is_some_and(|health| health.complaint.is_none()))
}

/// Refuses to move a route to another rule while ECS shifts traffic, which it does in one rule only.
pub fn check_shift(cx: &PlanContext) -> Eventually<()> {
    let shifts = cx.stack.wants::<Rule>().any(is_shifted);
    if !shifts || cx.own_service()?.is_none_or(|service| service.state.running == 0) {
        return Ok(());
    }
    let is_moved = |live: &&Arc<LiveRule>| {
        live.receivers().next().is_some() && has_successor(live, cx.stack) && is_left_behind(live, cx.stack)
    };
    let rules = own_rules(cx)?;
    let Some(moved) = rules.iter().find(is_moved) else {
        return Ok(());
    };
    let advice = format!(
        "the route {} can move to another listener or rule only under the Rolling strategy; make this change with \
         Rolling, then switch",
        moved.route()
    );
    Err(invalid(Problems::one("spec.routes", advice)))
}

impl Traffic<'_> {
    /// The stack with the standbys that have to be running before the service changes, if there are any.
    pub(super) fn with_standbys(&self, cx: &PlanContext) -> Eventually<Option<Stack>> {
        if self.previous.is_none() || cx.stack.wants::<Rule>().next().is_none() {
            return Ok(None);
        }
        let (Some(live), Some(service)) = (cx.own_service()?, cx.stack.wants::<wanted::Service>().next()) else {
            return Ok(None);
        };
        let count = service.config.rollout.minimum_tasks(live.state.desired.min(service.count.unwrap_or(i32::MAX)));
        let rules = own_rules(cx)?;
        if count <= 0 {
            return Ok(None);
        }
        let groups = rules.iter().filter(|rule| has_successor(rule, cx.stack)).flat_map(|rule| emptied(rule, cx.stack));
        let mut stack = None;
        for group in groups.unique() {
            let name = standby_name(cx.names(), elb::name_in(group));
            let existing = cx
                .snapshot
                .get::<LiveService>(&(cx.placement.cluster.clone(), name.clone()))?
                .filter(|standby| !standby.draining);
            let config = match existing {
                Some(standby) => Some(standby.config.clone()),
                // The shift has to end before the service changes, and only then is it known which tasks serve where.
                None if running_shift(&live, cx)?.is_some() => None,
                None if healthy_targets(group, cx)? > 0 => self.config_for(group, &live),
                None if may_yet_serve(group, &live, cx)? => {
                    let message = "waits until its first tasks have passed or failed their health check";
                    return Err(NotYet::waiting(Reason::RollingOut, message));
                }
                None => None,
            };
            if let Some(config) = config
                && self.hold_back()
            {
                let stack = stack.get_or_insert_with(|| cx.stack.clone());
                stack.insert_before(
                    &Id::new(Kind::Service, &cx.release.service),
                    Id::new(Kind::Standby, &name),
                    Standby { name, config, count },
                );
            }
        }
        Ok(stack)
    }

    /// The configuration of the tasks that serve from a group, without all else that they belong to.
    fn config_for(&self, group: &str, live: &LiveService) -> Option<ServiceConfig> {
        let is_in = |config: &ServiceConfig, name: &str| {
            let has_it = |attachment: &&Attachment| {
                attachment.target_group == name
                    || attachment.shift.as_ref().is_some_and(|shift| shift.alternate == name)
            };
            config.attachments.iter().find(has_it).cloned()
        };
        let (serving, volume) = match live.state.serving(None) {
            Some(deployment) => (&deployment.task_definition, deployment.volume.as_deref().cloned()),
            None => (&live.config.task_definition, live.config.volume.clone()),
        };
        let has_served = |earlier: &&Earlier| earlier.task_definition.as_ref() == Some(serving);
        let mut recorded = self
            .previous
            .revisions()
            .iter()
            .filter(has_served)
            .flat_map(|earlier| earlier.stack.wants::<wanted::Service>());
        let attachment =
            recorded.find_map(|old| is_in(&old.config, elb::name_in(group))).or_else(|| is_in(&live.config, group))?;
        Some(ServiceConfig {
            task_definition: serving.clone(),
            attachments: vec![Attachment { target_group: group.into(), shift: None, ..attachment }],
            registration: None,
            volume,
            // Its tasks call others as before, but only one service can have an endpoint.
            connect: live.config.connect.clone().map(|connect| Connect { services: Vec::new(), ..connect }),
            rebalancing: false,
            rollout: Rollout { minimum_percent: 100, maximum_percent: 200, ..Rollout::default() },
            ..live.config.clone()
        })
    }
}
