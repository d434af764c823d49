//! Which target group each route has, and whose health check.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{Previous, Stage, Traffic, own_rules};
use crate::api::{NetworkMode, Strategy};
use crate::inventory::{Eventually, all_found};
use crate::model::backend::STICKINESS;
use crate::model::revision::{GroupNames, Revision};
use crate::model::routing::Forwarding;
use crate::model::service::balancer_id;
use crate::model::service_config::Rollout;
use crate::model::wanted::{Rule, TargetGroup};
use crate::model::{Problems, tags};
use crate::resources::common::elb;
use crate::resources::rule::{LiveRule, Rules};
use crate::resources::target_group::{LiveTargetGroup, TargetHealth};
use crate::resources::{PlanContext, Resource};
use crate::rollout::evidence::LiveService;

/// What a service has in AWS when a revision is admitted.
pub struct Existing {
    /// Each with the health check that its revision asks for, whatever has been done to it since.
    pub groups: Vec<LiveTargetGroup>,
    pub rules: Vec<Arc<LiveRule>>,
    pub service: Option<Arc<LiveService>>,
    /// The names of the groups that revisions in use ask for, each with its load balancer's.
    pub recorded: BTreeMap<String, String>,
}

impl Existing {
    pub fn read(previous: &Previous, cx: &PlanContext) -> Eventually<Self> {
        let mut groups = LiveTargetGroup::own(cx)?;
        // Without a revision, only AWS knows their load balancers, and a reading may predate their rules.
        if !groups.is_empty() && previous.revisions().is_empty() {
            groups = LiveTargetGroup::own(&cx.fresh())?;
        }
        for group in &mut groups {
            let has_recorded_check = previous
                .wants::<TargetGroup>()
                .any(|old| old.name == group.name && old.health_check == group.health_check);
            if !has_recorded_check && let Some(old) = previous.wants::<TargetGroup>().find(|old| old.name == group.name)
            {
                group.health_check = old.health_check.clone();
            }
        }
        let targets = previous
            .wants::<Rule>()
            .flat_map(|rule| rule.targets().into_iter().map(|id| (id.name.clone(), rule.load_balancer.name.clone())));
        let rules = if groups.is_empty() { Vec::new() } else { own_rules(cx)? };
        Ok(Self { groups, rules, service: cx.active_service()?, recorded: targets.collect() })
    }

    /// Whether the tasks of a route can be in a group beside those that it has now.
    fn can_share(&self, group: &LiveTargetGroup, route: &Forwarding, revision: &Revision) -> bool {
        let backend = &route.backend;
        let balancer = balancer_id(revision, &backend.balancer).name;
        let forwarding =
            self.rules.iter().filter(|rule| rule.target_groups().contains(&group.arn)).map(|rule| &rule.balancer);
        let mut balancers = group
            .balancers
            .iter()
            .chain(forwarding)
            .map(|arn| elb::name_in(arn))
            .chain(self.recorded.get(&group.name).map(String::as_str));
        // Where ECS shifts the traffic, old and new tasks are never in one group.
        let passes_both = has_pairs(revision) || group.health_check.asks_the_same_as(&backend.health_check);
        // A service that exists refuses the other network mode, and says so better.
        let has_target_type =
            self.service.is_some() || group.targets_instances == (revision.spec.network_mode() != NetworkMode::Awsvpc);
        balancers.all(|name| name == balancer)
            && has_target_type
            && group.protocol == <&str>::from(backend.protocol)
            && group.version == <&str>::from(backend.version)
            && passes_both
    }

    fn has_traffic(&self, group: &LiveTargetGroup) -> bool {
        self.rules.iter().any(|rule| rule.receivers().contains(&group.arn))
    }

    /// Whether the service's newest tasks are in the group with the port of a route.
    fn has_port_of(&self, group: &LiveTargetGroup, route: &Forwarding) -> bool {
        let endpoint = &route.backend.endpoint;
        let mut attachments = self.service.iter().flat_map(|service| &service.config.attachments);
        attachments.any(|attachment| {
            let alternate = attachment.shift.as_ref().map(|shift| &shift.alternate);
            (attachment.target_group == group.arn || alternate == Some(&group.arn))
                && (&attachment.container, attachment.port) == (&endpoint.container, endpoint.port)
        })
    }

    fn is_behind(&self, group: &LiveTargetGroup, route: &Forwarding) -> bool {
        self.rules.iter().any(|rule| rule.route() == route.name && rule.target_groups().contains(&group.arn))
    }

    /// The two groups between which ECS shifts traffic, if `name` is one of them.
    fn pair_with(&self, name: &str) -> Option<(String, String)> {
        let attachments = self.service.iter().flat_map(|service| &service.config.attachments);
        let mut pairs = attachments.filter_map(|attachment| {
            Some((elb::name_in(&attachment.target_group), elb::name_in(&attachment.shift.as_ref()?.alternate)))
        });
        pairs
            .find(|(first, second)| *first == name || *second == name)
            .map(|(first, second)| (first.into(), second.into()))
    }
}

/// The names of a revision's target groups. It refuses one that could not replace a group without a gap.
pub fn choose(revision: &Revision, existing: &Existing) -> Result<GroupNames, Problems> {
    let routes = revision.forwarding();
    let mut chosen = kept_groups(&routes, revision, existing);
    for route in &routes {
        let names = chosen_for(route, &routes, &chosen).unwrap_or_else(|| {
            let [first, second] = [false, true].map(|is_second| {
                free_name(route, revision, existing, is_second, |name| is_chosen(name, &chosen, revision))
            });
            (first, second)
        });
        chosen.insert(route.name.clone(), names);
    }

    let mut problems = Problems::default();
    for route in routes.iter().filter(|route| replaces_a_group_in_use(route, &chosen, revision, existing)) {
        problems.take("spec.routes", check_replacement(&route.name, revision));
    }
    let is_usual = |route: &Forwarding| {
        let usual = route.backend.target_group_names(revision.names(), revision.spec.network_mode());
        chosen.get(&route.name).is_some_and(|names| names.0 == usual.0 && (!has_pairs(revision) || names.1 == usual.1))
    };
    let unusual = routes.iter().filter(|route| !is_usual(route)).filter_map(|route| chosen.get_key_value(&route.name));
    problems.or(unusual.map(|(route, names)| (route.clone(), names.clone())).collect())
}

/// Whether each route has a second group, for ECS to shift traffic to.
fn has_pairs(revision: &Revision) -> bool {
    revision.spec.strategy() != Strategy::Rolling
}

fn is_chosen(name: &str, chosen: &GroupNames, revision: &Revision) -> bool {
    chosen.values().any(|(first, second)| first == name || (has_pairs(revision) && second == name))
}

/// The names that a route has been given, or another with which it shares its group.
fn chosen_for(route: &Forwarding, routes: &[Forwarding], chosen: &GroupNames) -> Option<(String, String)> {
    let mut sharing = routes.iter().filter(|other| other.backend.same_group(&route.backend));
    sharing.find_map(|other| chosen.get(&other.name)).cloned()
}

/// The names for the routes that can keep a group. A group stays with its port if it can, and otherwise with its route.
fn kept_groups(routes: &[Forwarding], revision: &Revision, existing: &Existing) -> GroupNames {
    let mut chosen = GroupNames::new();
    for belongs_to in [Existing::has_port_of, Existing::is_behind] {
        for route in routes {
            if let Some(names) = chosen_for(route, routes, &chosen) {
                chosen.insert(route.name.clone(), names);
                continue;
            }
            let fitting = existing
                .groups
                .iter()
                .filter(|group| belongs_to(existing, group, route) && existing.can_share(group, route, revision));
            let group = fitting
                .filter(|group| !is_chosen(&group.name, &chosen, revision))
                .max_by_key(|group| existing.has_traffic(group));
            if let Some(group) = group {
                let pair = if has_pairs(revision) { existing.pair_with(&group.name) } else { None };
                let second = || {
                    free_name(route, revision, existing, true, |name| {
                        *name == group.name || is_chosen(name, &chosen, revision)
                    })
                };
                let names = pair.unwrap_or_else(|| (group.name.clone(), second()));
                chosen.insert(route.name.clone(), names);
            }
        }
    }
    chosen
}

fn replaces_a_group_in_use(route: &Forwarding, chosen: &GroupNames, revision: &Revision, existing: &Existing) -> bool {
    let is_replaced = |group: &LiveTargetGroup| {
        existing.is_behind(group, route) && existing.has_traffic(group) && !is_chosen(&group.name, chosen, revision)
    };
    // ECS cannot shift to other groups before a deployment has ended, even one that has no tasks yet.
    let is_in_use = |service: &Arc<LiveService>| {
        service.state.running > 0 || (has_pairs(revision) && !service.state.is_rolled_out())
    };
    existing.service.as_ref().is_some_and(is_in_use) && existing.groups.iter().any(is_replaced)
}

/// The name that a new service would get, or else one that is made from that.
fn free_name(
    route: &Forwarding,
    revision: &Revision,
    existing: &Existing,
    is_second: bool,
    is_taken: impl Fn(&String) -> bool,
) -> String {
    let (first, second) = route.backend.target_group_names(revision.names(), revision.spec.network_mode());
    let usual = if is_second { second } else { first };
    let is_free = |name: &String| match existing.groups.iter().find(|group| group.name == *name) {
        _ if is_taken(name) => false,
        Some(group) => existing.can_share(group, route, revision),
        // One that is recorded may be there, and not show yet.
        None => !existing.recorded.contains_key(name) || existing.service.is_none(),
    };
    let others = (0..).map(|number: u32| revision.names().balancing(&(&usual, number)));
    std::iter::once(usual.clone()).chain(others).find(is_free).unwrap_or(usual.clone())
}

fn check_replacement(route: &str, revision: &Revision) -> Result<(), String> {
    let rollout = Rollout::of(&revision.spec);
    if rollout.strategy != Strategy::Rolling {
        return Err(format!(
            "the protocol or load balancer of the route {route} can change only under the Rolling strategy; make this \
             change with Rolling, then switch"
        ));
    }
    if rollout.minimum_percent > 0 && rollout.maximum_percent <= 100 {
        return Err(format!(
            "a new protocol, load balancer or health check gives the route {route} a new target group, which needs room \
             for more tasks; first raise deployment.maximumPercent above 100, or accept a gap with \
             minimumHealthyPercent: 0"
        ));
    }
    Ok(())
}

impl Traffic<'_> {
    /// The live group, if it has an earlier revision's health check and that is not the wanted one.
    fn with_old_check(&self, group: &TargetGroup, cx: &PlanContext) -> Eventually<Option<LiveTargetGroup>> {
        let live = group.find(cx)?.filter(|live| live.health_check != group.health_check);
        Ok(live.filter(|live| {
            self.previous.may_want(|old: &TargetGroup| old.name == live.name && old.health_check == live.health_check)
        }))
    }

    /// Old tasks keep their health check. A group without any is where ECS puts the new ones, and gets theirs.
    pub(super) fn target_group(&self, group: &TargetGroup, cx: &PlanContext) -> Eventually<TargetGroup> {
        let group = &self.without_early_stickiness(group, cx)?;
        if self.stage == Stage::RollingOut
            && let Some(live) = self.with_old_check(group, cx)?
            && (live.health_check.asks_the_same_as(&group.health_check) || has_targets(&live, cx)?)
            && self.hold_back()
        {
            return Ok(TargetGroup { health_check: live.health_check, ..group.clone() });
        }
        Ok(group.clone())
    }

    /// ELB lets a group become sticky only in a rule that has no other, or that was made for sticky ones.
    fn without_early_stickiness(&self, group: &TargetGroup, cx: &PlanContext) -> Eventually<TargetGroup> {
        let mut group = group.clone();
        if !group.attributes.contains_key(STICKINESS) || self.stage == Stage::Finished {
            return Ok(group);
        }
        if let Some(live) = group.find(cx)?.filter(|live| !tags::is_listed(&live.tags, tags::ATTRIBUTES, STICKINESS))
            && Rules::own(cx)?
                .iter()
                .any(|rule| rule.target_groups().count() > 1 && rule.target_groups().contains(&live.arn))
        {
            self.hold_back();
            group.attributes.retain(|key, _| !key.starts_with("stickiness."));
        }
        Ok(group)
    }

    /// Whether traffic goes to tasks that have yet to pass the wanted health check.
    pub(super) fn serves_under_old_check(&self, service: &LiveService, cx: &PlanContext) -> Eventually<bool> {
        let shifts = || service.config.attachments.iter().filter_map(|attachment| attachment.shift.as_ref());
        for group in cx.stack.wants::<TargetGroup>() {
            if let Some(live) = self.with_old_check(group, cx)?
                && !live.health_check.asks_the_same_as(&group.health_check)
                && Rules::own(&cx.fresh())?
                    .iter()
                    .any(|rule| shifts().any(|shift| shift.rule == rule.arn) && rule.receivers().contains(&live.arn))
                && has_targets(&live, cx)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn has_targets(group: &LiveTargetGroup, cx: &PlanContext) -> Eventually<bool> {
    let health = cx.fresh().snapshot.every(cx.timing.status).get::<TargetHealth>(&group.arn)?;
    Ok(health.is_some_and(|health| health.registered > 0))
}

pub(super) fn healthy_targets(group: &str, cx: &PlanContext) -> Eventually<usize> {
    let snapshot = cx.fresh().snapshot.every(cx.timing.poll() * 2);
    Ok(snapshot.get::<TargetHealth>(&group.into())?.map_or(0, |health| health.healthy))
}

/// Whether any of the groups with these ARNs has a healthy target.
pub(super) fn any_is_healthy<'a>(groups: impl IntoIterator<Item = &'a String>, cx: &PlanContext) -> Eventually<bool> {
    let counts = all_found(groups.into_iter().map(|arn| healthy_targets(arn, cx).map(Some)))?;
    Ok(counts.iter().any(|count| *count > 0))
}
