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
        if let Some(percent) = given.cpu_percent {
            add(Metric::Cpu, f64::from(percent));
        }
        if let Some(percent) = given.memory_percent {
            add(Metric::Memory, f64::from(percent));
        }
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
        let timetable = Timetable::of(given);
        let nearby = (-LATE.as_mins()..=EARLY.as_mins()).map(SignedDuration::from_mins);
        Self {
            bounds: timetable.bounds_at(now),
            nearby_bounds: nearby.filter_map(|shift| Some(timetable.bounds_at(now.checked_add(shift).ok()?))).collect(),
            policies,
            actions: timetable.actions(),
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

/// The autoscaler's schedules, each parsed once.
struct Timetable<'a> {
    given: &'a api::Autoscaling,
    schedules: Vec<(&'a ScalingSchedule, Schedule)>,
}

impl<'a> Timetable<'a> {
    fn of(given: &'a api::Autoscaling) -> Self {
        let mut schedules = Vec::new();
        for schedule in &given.schedules {
            if let Ok(times) = Schedule::new("", &schedule.schedule, schedule.time_zone.as_deref()) {
                schedules.push((schedule, times));
            }
        }
        Self { given, schedules }
    }

    fn actions(&self) -> BTreeMap<String, ScheduledAction> {
        let actions = self.schedules.iter().filter_map(|(schedule, times)| {
            let action = ScheduledAction {
                schedule: times.aws_expression().ok()?,
                time_zone: times.zone_name().into(),
                bounds: self.given.bounds_of(schedule),
            };
            Some((schedule.name.clone(), action))
        });
        actions.collect()
    }

    fn schedule_at(&self, time: Timestamp) -> Option<&'a ScalingSchedule> {
        let begun = self.schedules.iter().filter_map(|(schedule, times)| {
            let since = times.latest(Timestamp::UNIX_EPOCH, time)?;
            Some((since, *schedule))
        });
        begun.max_by_key(|(since, _)| *since).map(|(_, schedule)| schedule)
    }

    fn bounds_at(&self, time: Timestamp) -> Bounds {
        match self.schedule_at(time) {
            Some(schedule) => self.given.bounds_of(schedule),
            None => (self.given.min_replicas, self.given.max_replicas),
        }
    }
}

/// The schedule that came last. AWS never catches up with one, so the operator has to work this out.
pub fn schedule_at(given: &api::Autoscaling, time: Timestamp) -> Option<&ScalingSchedule> {
    Timetable::of(given).schedule_at(time)
}

pub fn bounds_at(given: &api::Autoscaling, time: Timestamp) -> Bounds {
    Timetable::of(given).bounds_at(time)
}

/// When the next scheduled action should have taken effect. One that has not changes nothing that would wake anyone.
pub fn next_check(given: &api::Autoscaling, now: Timestamp) -> Option<Timestamp> {
    let since = now.checked_sub(LATE).ok()?;
    let next = Timetable::of(given).schedules.iter().filter_map(|(_, times)| times.next_after(since)).min()?;
    next.checked_add(LATE).ok()
}
