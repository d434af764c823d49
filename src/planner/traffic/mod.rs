//! The order of a change. It holds however long the operator is away between any two steps, since no step
//! races with ECS.
//!
//! 1. **Admission** ([`groups`]). Each route keeps the target group that it has, whatever its new port. It gets a
//!    new one only if old and new tasks cannot share a group.
//! 2. **While the new tasks roll out**, things are only added.
//!    - Roles and security groups get what the new revision needs, and keep what the old ones do ([`access`]).
//!    - A new login is in effect before the first new task starts, and an old one stays ([`login`]).
//!    - An old rule is reused only if no address goes unanswered for that ([`reuse`], [`addresses`]).
//!    - A rule keeps its conditions and its traffic. A new target group joins it at weight 0 ([`weights`]).
//!    - The rule of a preview starts with the weights of its route, and ECS then moves them ([`preview`]).
//!    - A new rule that would take requests from another is parked on a host that nobody asks for ([`rules`]).
//!    - A target group with old tasks in it keeps their health check ([`groups`]).
//!    - If ECS is about to empty a group that has traffic, a standby first puts old tasks there ([`standby`]).
//! 3. **Once they are the only ones left**, rules get their new conditions and target groups, and groups their
//!    new health checks. The revision is then recorded as good, which moves its DNS records.
//! 4. **Pruning** removes old rules: a plain one once the environment redirects its requests ([`redirect`]), and
//!    those on another load balancer after the records' TTL. Then the standbys go, and then the old target groups
//!    ([`leftovers`]).
//! 5. **Once nothing old serves**, the old revisions are let go. Roles and security groups lose what only those
//!    needed, and so does the environment.
//! 6. **A client of Service Connect** that has missed an endpoint is deployed once more ([`connect`]).

pub mod access;
mod addresses;
mod connect;
pub mod groups;
mod leftovers;
pub mod login;
mod preview;
pub mod reach;
pub mod redirect;
mod reuse;
mod rules;
pub mod standby;
#[cfg(test)]
mod tests;
mod weights;
mod wildcards;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

pub use self::addresses::heir;
use self::rules::is_shifted;
pub use self::rules::{is_parked, listener_of};
use super::graph::{Graph, Next};
use super::prune::Pruning;
use super::{Mode, Peers, Report};
use crate::api::{Kind, Strategy};
use crate::inventory::{Eventually, NotYet, all_found};
use crate::model::stack::{Id, Node, Stack};
use crate::model::wanted::{self, Want};
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::registry::AnyLive;
use crate::resources::rule::{LiveRule, Rules};
use crate::resources::service::{ServiceDeployment, WantedService};
use crate::resources::target_group::LiveTargetGroup;
use crate::resources::{PlanContext, Resource, SearchScope};
use crate::rollout::evidence::LiveService;
use crate::rollout::promotion::Pause;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Old tasks may be what serves.
    RollingOut,
    /// The new tasks are the only ones that the service has.
    RolledOut,
    /// Every wait is over.
    Finished,
}

/// A revision whose tasks may still run.
#[derive(Clone, Debug)]
pub struct Earlier {
    pub stack: Stack,
    pub task_definition: Option<String>,
    /// Whether today's policy allows it.
    pub is_permitted: bool,
}

/// What may be serving beside the wanted revision.
#[derive(Clone, Debug)]
pub enum Previous {
    Known(Vec<Earlier>),
    /// Tasks run of which history says nothing, as after a restore.
    Unknown,
}

impl Previous {
    pub const NONE: &Self = &Self::Known(Vec::new());

    fn is_none(&self) -> bool {
        matches!(self, Self::Known(revisions) if revisions.is_empty())
    }

    fn revisions(&self) -> &[Earlier] {
        match self {
            Self::Known(revisions) => revisions,
            Self::Unknown => &[],
        }
    }

    /// Those of the earlier revisions, and then the `wanted` one.
    fn stacks_and<'a>(&'a self, wanted: &'a Stack) -> impl Iterator<Item = &'a Stack> + Clone {
        self.revisions().iter().map(|earlier| &earlier.stack).chain([wanted])
    }

    fn wants<T: 'static>(&self) -> impl Iterator<Item = &T> {
        self.revisions().iter().flat_map(|earlier| earlier.stack.wants())
    }

    /// Whether an earlier revision may have asked for something. If none has, it is drift.
    fn may_want<T: 'static>(&self, is_it: impl Fn(&T) -> bool) -> bool {
        matches!(self, Self::Unknown) || self.wants().any(is_it)
    }
}

/// The steps of one walk.
pub struct Traffic<'a> {
    previous: &'a Previous,
    peers: &'a dyn Peers,
    stage: Stage,
    /// Whose permissions stay.
    retained: &'a Previous,
    /// Whether anything waits for the next stage.
    is_holding: Cell<bool>,
    /// By the ARN of a live rule, the wanted one that it is to become.
    taken_rules: RefCell<BTreeMap<String, Id>>,
}

impl<'a> Traffic<'a> {
    fn new(previous: &'a Previous, peers: &'a dyn Peers, stage: Stage) -> Self {
        Self {
            previous,
            peers,
            stage,
            retained: previous,
            is_holding: Cell::default(),
            taken_rules: RefCell::default(),
        }
    }

    /// Takes a service as far as it can go now. Without `pruning`, what it no longer wants stays.
    pub fn converge(graph: &Graph, previous: &Previous, peers: &dyn Peers, pruning: Option<Pruning>) -> Report {
        let mut traffic = Traffic::new(previous, peers, Stage::RollingOut);
        let mut report = if graph.mode == Mode::Preview {
            let standbys = traffic.with_standbys(&graph.cx);
            // What is not pruned keeps its permissions too.
            let retained = if pruning.is_some() { Previous::NONE } else { previous };
            traffic = Traffic { retained, ..Traffic::new(previous, peers, Stage::Finished) };
            traffic.walk(graph, standbys)
        } else {
            traffic.walk(graph, traffic.with_standbys(&graph.cx))
        };
        let has_taken_over = |report: &Report| {
            // A write is also missing while the service is suspended, or waits to try it again.
            let is_rule_due = report.wanted.iter().any(|it| it.id.kind == Kind::ListenerRule && it.action.is_some());
            report.writes.is_empty() && !is_rule_due && report.service().is_some_and(|service| service.is_rolled_out)
        };
        if has_taken_over(&report) && traffic.is_holding.get() {
            traffic = Traffic::new(previous, peers, Stage::RolledOut);
            report = traffic.walk(&Graph { is_late: true, ..graph.clone() }, Ok(None));
        }
        report.has_taken_over = has_taken_over(&report) && graph.mode != Mode::Preview;
        let may_prune = if graph.mode == Mode::Preview { !report.is_reading() } else { report.has_taken_over };
        if let Some(pruning) = pruning
            && may_prune
        {
            let wanted = report.wanted.clone();
            let in_use = |live: &dyn AnyLive, going: &BTreeSet<String>, cx: &PlanContext| {
                let keep = traffic.keep(live, &wanted, going, cx)?;
                if keep.is_some() { Ok(keep) } else { (pruning.in_use)(live, going, cx) }
            };
            graph.prune(&mut report, &Pruning { in_use: &in_use, ..pruning.clone() });
        }
        report
    }

    /// Makes what the tasks of a job need, which no traffic reaches.
    pub fn provide(graph: &Graph, previous: &Previous, peers: &dyn Peers) -> Report {
        Traffic::new(previous, peers, Stage::RollingOut).walk(graph, Ok(None))
    }

    /// What the next step would be, without a write.
    pub fn observe(graph: &Graph, previous: &Previous, peers: &dyn Peers) -> Report {
        Traffic::new(previous, peers, Stage::RollingOut).walk(&graph.observing(), Ok(None))
    }

    /// While it cannot be told whether a standby is needed, only the service waits.
    fn walk(&self, graph: &Graph, with_standbys: Eventually<Option<Stack>>) -> Report {
        let stack = with_standbys.as_ref().ok().and_then(Option::as_ref).unwrap_or(graph.cx.stack);
        graph.over(stack).walk(&|node, cx| match (&with_standbys, node.id.kind) {
            (Err(not_yet), Kind::Service) => Err(not_yet.clone()),
            _ => self.next(node, cx),
        })
    }

    fn next(&self, node: &Node, cx: &PlanContext) -> Eventually<Next> {
        Ok(match &node.want {
            Want::Role(role) => Next::Instead(Box::new(access::role(role, self.retained))),
            Want::SecurityGroup(group) => Next::Instead(Box::new(access::security_group(group, self.retained, cx)?)),
            Want::TargetGroup(group) => Next::Instead(Box::new(self.target_group(group, cx)?)),
            Want::Rule(rule) => self.rule(&node.id, rule, cx)?,
            Want::Service(service) => Next::Instead(Box::new(self.service(service, cx)?)),
            Want::SharedRedirect(_) if self.stage == Stage::Finished => Next::Provided,
            Want::SharedRedirect(shared) => redirect::next(shared, cx)?,
            Want::Endpoints(endpoints) => self.endpoints(endpoints, cx)?,
            Want::Certificate(certificate) => match certificate.find(cx) {
                Err(NotYet::Unreadable(_)) if cx.release.awaited_hosts.is_empty() => Next::Provided,
                Err(NotYet::Unreadable(error)) => Next::Later((&error).into()),
                _ => Next::AsWanted,
            },
            _ => Next::AsWanted,
        })
    }

    /// Whether something has to wait for the new tasks. If so, it notes that the next stage has work to do.
    fn hold_back(&self) -> bool {
        let is_rolling_out = self.stage == Stage::RollingOut;
        if is_rolling_out {
            self.is_holding.set(true);
        }
        is_rolling_out
    }

    fn service(&self, service: &wanted::Service, cx: &PlanContext) -> Eventually<WantedService> {
        let mut wanted = WantedService {
            service: service.clone(),
            prepares_shift: false,
            needs_shift: false,
            lacks_endpoints: false,
            running_shift: None,
            approved_pause: None,
        };
        let Some(live) = cx.service()? else {
            return self.await_servers(cx).map(|()| wanted);
        };
        wanted.lacks_endpoints = self.lacks_endpoints(&live, cx)?;
        let shifts = shifts_traffic(service);
        wanted.needs_shift = shifts && live.state.is_rolled_out() && self.serves_under_old_check(&live, cx)?;
        if self.stage != Stage::Finished {
            let is_prepared = live.shifts_traffic() && live.state.is_rolled_out();
            wanted.prepares_shift = shifts && live.config.rollout.strategy == Strategy::Rolling && !is_prepared;
            // Once the old tasks are going, stopping it would send the traffic back to none.
            let is_ending =
                |record: &ServiceDeployment| record.is_stopping || record.stage.as_deref() == Some("CLEAN_UP");
            wanted.running_shift = running_shift(&live, cx)?.map(|(arn, record)| (arn, is_ending(&record)));
            let approved = pause_of(&live, cx)?.filter(|pause| cx.release.approval.covers(pause));
            wanted.approved_pause = live.current_deployment.clone().zip(approved.map(|pause| pause.hook_id));
        }
        Ok(wanted)
    }
}

fn shifts_traffic(service: &wanted::Service) -> bool {
    service.config.rollout.strategy != Strategy::Rolling && !service.config.attachments.is_empty()
}

/// The blue/green, canary or linear deployment that is replacing an older one, with its ARN.
pub fn running_shift(live: &LiveService, cx: &PlanContext) -> Eventually<Option<(String, Arc<ServiceDeployment>)>> {
    let is_shifting = live.config.rollout.strategy != Strategy::Rolling && live.state.deployments.len() > 1;
    if is_shifting
        && let Some(arn) = &live.current_deployment
        && let Some(record) = cx.following().get::<ServiceDeployment>(arn)?
        && !record.is_over
    {
        return Ok(Some((arn.clone(), record)));
    }
    Ok(None)
}

/// Where the service's deployment waits. One that began with a pause keeps it, whatever the service has since.
pub fn pause_of(live: &LiveService, cx: &PlanContext) -> Eventually<Option<Pause>> {
    let may_pause = !live.state.is_rolled_out() && live.config.rollout.pauses;
    let record = match &live.current_deployment {
        Some(arn) if may_pause => cx.following().get::<ServiceDeployment>(arn)?,
        _ => running_shift(live, cx)?.map(|(_, record)| record),
    };
    Ok(record.and_then(|record| record.pause.clone()))
}

/// The service's rules. ECS moves their weights unasked, so they are read again when it is about to stop that.
fn own_rules(cx: &PlanContext) -> Eventually<Vec<Arc<LiveRule>>> {
    let keeps_shifting = cx.stack.wants::<wanted::Rule>().any(is_shifted);
    if !keeps_shifting && cx.own_service()?.is_some_and(|service| service.shifts_traffic()) {
        return Rules::own(&cx.with_snapshot(cx.snapshot.no_older_than(cx.timing.read_spacing())));
    }
    Rules::own(cx)
}

/// Where to look for a service's rules and standbys.
pub fn search_scope<'a>(previous: &'a Previous, cx: &PlanContext<'a>) -> SearchScope {
    let stacks = previous.stacks_and(cx.stack);
    let groups = LiveTargetGroup::own(cx);
    let balancers = || -> Eventually<BTreeSet<String>> {
        let nodes = stacks.clone().flat_map(|stack| stack.of_kind(Kind::LoadBalancer));
        let named = all_found(nodes.map(|node| match &node.want {
            Want::Output(existing) => Ok(Some(existing.id.clone())),
            _ => Ok(LiveBalancer::named(&cx.snapshot, &node.id.name)?.map(|live| live.arn)),
        }))?;
        Ok(groups.clone()?.into_iter().flat_map(|group| group.balancers).chain(named).collect())
    };
    // Each name is polled with the services, so only a service that may have had a standby asks.
    let may_have_standby = |groups: &[LiveTargetGroup]| {
        let is_wanted = |group: &LiveTargetGroup| cx.stack.has_target_group(&group.name);
        let places = |stack: &'a Stack| {
            stack.wants::<wanted::Rule>().map(|rule| (&rule.listener, &rule.name, rule.targets())).collect_vec()
        };
        !groups.iter().all(is_wanted) || !stacks.clone().map(places).all_equal()
    };
    let target_groups = groups.clone().map(|groups| {
        if may_have_standby(&groups) { groups.into_iter().map(|group| group.name).collect() } else { BTreeSet::new() }
    });
    SearchScope { balancers: balancers(), target_groups, ..cx.scope.clone() }
}
