//! Whether requests reach a service. ECS does not know: it calls tasks healthy that no rule leads to.

use itertools::Itertools;
use wildmatch::WildMatch;

use super::Previous;
use super::groups::any_is_healthy;
use super::rules::is_parked;
use crate::api::{EcsServiceStatus, Reason, previewed_by};
use crate::inventory::Eventually;
use crate::model::stack::Stack;
use crate::model::wanted::TargetGroup;
use crate::resources::PlanContext;
use crate::resources::rule::{LiveRule, Rules};

/// What status has said so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claimed {
    Available,
    /// Tasks are running or starting outside a deployment, and requests have yet to reach them.
    Unreachable,
    /// No deployment has completed. ECS completes one only once its targets are healthy.
    NotDeployed,
}

impl Claimed {
    pub fn by(status: &EcsServiceStatus) -> Self {
        let condition = |name: &str| status.conditions.iter().find(|it| it.type_ == name);
        let is_starting = condition("Ready").is_some_and(|it| it.reason == <&str>::from(Reason::TasksStarting));
        if condition("Available").is_some_and(|it| it.status == "True") {
            Self::Available
        } else if is_starting || status.task_definition_arn.is_some() {
            Self::Unreachable
        } else {
            Self::NotDeployed
        }
    }
}

/// Whether a rule of the service forwards to its tasks. One that may be meant to have no rule needs none.
pub fn is_reachable(previous: &Previous, claimed: Claimed, cx: &PlanContext) -> Eventually<bool> {
    // A route that waits for its certificate has a target group, and no rule yet.
    let has_route = |stack: &Stack| stack.wants::<TargetGroup>().next().is_some();
    if !has_route(cx.stack) || !previous.revisions().iter().all(|earlier| has_route(&earlier.stack)) {
        return Ok(true);
    }
    let Some(live) = cx.active_service()?.filter(|live| live.state.running > 0) else {
        return Ok(true);
    };
    // Whatever its targets' health, nothing is called available before a first deployment has got that far.
    if claimed == Claimed::NotDeployed && live.state.serving(None).is_none() {
        return Ok(false);
    }
    let mut rules = Rules::own(cx)?;
    rules.retain(|rule| previewed_by(rule.route()).is_none());
    // A settled service must not be woken by everyone else's rules.
    if claimed != Claimed::Available {
        let everyones = Rules::on(&cx.snapshot, rules.iter().map(|rule| rule.balancer.clone()).unique())?;
        rules.retain(|rule| !everyones.iter().any(|other| hides(other, rule)));
    }
    let groups = rules.iter().filter(|rule| !is_parked(rule)).flat_map(|rule| rule.receivers()).unique().collect_vec();
    let is_attached = live.target_groups().iter().any(|arn| groups.contains(&arn));
    // Health costs a call for each group, so it is read only where nothing else vouches for it.
    let is_vouched_for = match claimed {
        Claimed::Available => previous.wants::<TargetGroup>().all(|old| cx.stack.has_target_group(&old.name)),
        Claimed::NotDeployed => live.state.is_rolled_out(),
        Claimed::Unreachable => false,
    };
    if is_attached && is_vouched_for {
        return Ok(true);
    }
    any_is_healthy(groups, cx)
}

/// Whether another of the operator's rules still stands ahead of `rule`, and takes all its requests.
fn hides(other: &LiveRule, rule: &LiveRule) -> bool {
    let includes = |wide: &[String], narrow: &[String]| {
        let is_included = |pattern: &String| wide.iter().any(|wide| WildMatch::new(wide).matches(pattern));
        wide.is_empty() || (!narrow.is_empty() && narrow.iter().all(is_included))
    };
    other.listener == rule.listener
        && other.priority < rule.priority
        && includes(&other.hosts, &rule.hosts)
        && includes(&other.paths, &rule.paths)
        && (other.filter.is_empty() || other.filter == rule.filter)
        && other.owner().is_some()
}
