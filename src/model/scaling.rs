//! What the autoscaler is to do: its policies, its schedules, and the bounds that those put in force.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::schedule::Schedule;
use super::stack::Id;
use crate::api::{self, MetricScaling, ScalingSchedule};

/// How far from its time a scheduled action may take effect, by AWS's delay or by a clock that is wrong.
const LATE: SignedDuration = SignedDuration::from_mins(3);
const EARLY: SignedDuration = SignedDuration::from_mins(1);

/// The fewest and the most tasks.
pub type Bounds = (i32, i32);

#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaling {
    pub bounds: Bounds,
    /// Those of a schedule that has just ended or is about to begin, which are no drift either.
    pub nearby_bounds: BTreeSet<Bounds>,
    pub policies: Vec<ScalingPolicy>,
    /// By name.
    pub actions: BTreeMap<String, ScheduledAction>,
    pub scale_in_cooldown: Option<i32>,
    pub scale_out_cooldown: Option<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScalingPolicy {
    pub metric: Metric,
    pub target: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Metric {
    Cpu,
    Memory,
    Requests(RouteTargets),
    ResponseTime(RouteTargets),
    /// The messages for each task in the queue with this name.
    Backlog(String),
    Custom(MetricScaling),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RouteTargets {
    pub load_balancer: Id,
    /// There are two if ECS shifts traffic between them.
    pub target_groups: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledAction {
    /// As AWS writes it.
    pub schedule: String,
    pub time_zone: String,
    pub bounds: Bounds,
}

impl Autoscaling {
    /// `targets` finds those of the route with a name, or of the only one. During a rollback there may be none.
    pub fn of(
        given: &api::Autoscaling,
        now: Timestamp,
        targets: impl Fn(Option<&String>) -> Option<RouteTargets>,
    ) -> Self {
        let mut policies = Vec::new();
        let mut add = |metric, target| policies.push(ScalingPolicy { metric, target });
        given.cpu_percent.inspect(|percent| add(Metric::Cpu, f64::from(*percent)));
        given.memory_percent.inspect(|percent| add(Metric::Memory, f64::from(*percent)));
        if let Some(requests) = &given.requests
            && let Some(targets) = targets(requests.route.as_ref())
        {
            add(Metric::Requests(targets), requests.per_target.into());
        }
        if let Some(time) = &given.response_time
            && let Some(targets) = targets(time.route.as_ref())
        {
            add(Metric::ResponseTime(targets), f64::from(time.milliseconds) / 1000.0);
        }
        for (_, queue) in given.queues() {
            add(Metric::Backlog(queue.name.clone()), queue.messages_per_task.into());
        }
        for metric in &given.metrics {
            add(Metric::Custom(metric.clone()), metric.target);
        }
        let actions = schedules(given).filter_map(|(schedule, times)| {
            let (expression, time_zone) = (times.aws_expression().ok()?, times.zone_name().into());
            let action = ScheduledAction { schedule: expression, time_zone, bounds: given.bounds_of(schedule) };
            Some((schedule.name.clone(), action))
        });
        let nearby = (-LATE.as_mins()..=EARLY.as_mins()).map(SignedDuration::from_mins);
        Self {
            bounds: bounds_at(given, now),
            nearby_bounds: nearby.filter_map(|shift| Some(bounds_at(given, now.checked_add(shift).ok()?))).collect(),
            policies,
            actions: actions.collect(),
            scale_in_cooldown: given.scale_in_cooldown_seconds,
            scale_out_cooldown: given.scale_out_cooldown_seconds,
        }
    }

    /// Keeps the autoscaler, and its schedules, from undoing a count.
    pub fn held_at(self, count: i32) -> Self {
        Self { bounds: (count, count), nearby_bounds: BTreeSet::new(), actions: BTreeMap::new(), ..self }
    }

    pub fn accepts(&self, bounds: Bounds) -> bool {
        bounds == self.bounds || self.nearby_bounds.contains(&bounds)
    }

    pub fn references(&self) -> Vec<Id> {
        let routes = self.policies.iter().filter_map(|policy| match &policy.metric {
            Metric::Requests(targets) | Metric::ResponseTime(targets) => Some(targets),
            _ => None,
        });
        routes.flat_map(|route| [&route.load_balancer].into_iter().chain(&route.target_groups)).cloned().collect()
    }
}

fn schedules(given: &api::Autoscaling) -> impl Iterator<Item = (&ScalingSchedule, Schedule)> {
    given.schedules.iter().filter_map(|it| Some((it, Schedule::new("", &it.schedule, it.time_zone.as_deref()).ok()?)))
}

/// The schedule that came last. AWS never catches up with one, so the operator has to work this out.
pub fn schedule_at(given: &api::Autoscaling, time: Timestamp) -> Option<&ScalingSchedule> {
    let begun = schedules(given).filter_map(|(it, times)| Some((times.latest(Timestamp::UNIX_EPOCH, time)?, it)));
    begun.max_by_key(|(since, _)| *since).map(|(_, schedule)| schedule)
}

pub fn bounds_at(given: &api::Autoscaling, time: Timestamp) -> Bounds {
    schedule_at(given, time).map_or((given.min_replicas, given.max_replicas), |schedule| given.bounds_of(schedule))
}

/// When the next scheduled action should have taken effect. One that has not changes nothing that would wake anyone.
pub fn next_check(given: &api::Autoscaling, now: Timestamp) -> Option<Timestamp> {
    let since = now.checked_sub(LATE).ok()?;
    schedules(given).filter_map(|(_, times)| times.next_after(since)).min()?.checked_add(LATE).ok()
}
