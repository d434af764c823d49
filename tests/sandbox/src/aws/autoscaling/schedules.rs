//! Scheduled actions. Each overwrites its target's bounds when its time comes, and never catches up.

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{INVALID, target};
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, merged, uuid},
    state::Scope,
};

const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

#[derive(Clone)]
pub struct Action {
    pub description: Value,
    times: Times,
    next: Option<Timestamp>,
}

/// Only lists of values are read. An empty one stands for any.
#[derive(Clone)]
struct Times {
    fields: [Vec<i8>; 5],
    zone: TimeZone,
}

impl Times {
    fn parse(schedule: &str, zone: &str) -> Option<Self> {
        let parts = Vec::from_iter(schedule.strip_prefix("cron(")?.strip_suffix(')')?.split(' '));
        let [minutes, hours, days, months, weekdays, "*"] = parts[..] else { return None };
        if (days == "?") == (weekdays == "?") {
            return None;
        }
        let value =
            |text: &str| WEEKDAYS.iter().position(|day| *day == text).map(|at| at as i8 + 1).or(text.parse().ok());
        let list = |text: &str| {
            if ["*", "?"].contains(&text) { Some(Vec::new()) } else { text.split(',').map(value).collect() }
        };
        let fields = [list(minutes)?, list(hours)?, list(days)?, list(months)?, list(weekdays)?];
        Some(Self { fields, zone: TimeZone::get(zone).ok()? })
    }

    fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let has = |field: usize, value: i8| self.fields[field].is_empty() || self.fields[field].contains(&value);
        let is_due =
            |day: &Date| has(2, day.day()) && has(3, day.month()) && has(4, day.weekday().to_sunday_one_offset());
        let days = time.to_zoned(self.zone.clone()).date().series(1.day()).take(9 * 366).filter(is_due);
        let hours = days.flat_map(|day| (0..24).filter(|hour| has(1, *hour)).map(move |hour| (day, hour)));
        let times = hours.flat_map(|(day, hour)| {
            (0..60).filter(|minute| has(0, *minute)).map(move |minute| day.at(hour, minute, 0, 0))
        });
        times.filter_map(|local| self.zone.to_timestamp(local).ok()).find(|due| *due > time)
    }
}

pub fn put(scope: &mut Scope, params: &Value) -> Result {
    let (id, name) = (params.text("ResourceId"), params.text("ScheduledActionName"));
    require!(
        (1..=256).contains(&name.len()) && !name.contains([':', '/', '|']),
        INVALID,
        "Invalid scheduled action name."
    );
    let Some(times) = Times::parse(params.text("Schedule"), params.maybe("Timezone").unwrap_or("UTC")) else {
        refuse!(
            INVALID,
            "Schedule expressions must have the following syntax: cron(<minutes> <hours> <day_of_month> <month> <day_of_week> <year>)"
        )
    };
    let bounds = &params["ScalableTargetAction"];
    let are_crossed = bounds.int("MinCapacity").zip(bounds.int("MaxCapacity")).is_some_and(|(min, max)| min > max);
    require!(!are_crossed, INVALID, "Maximum capacity cannot be less than minimum capacity");
    let arn = scope
        .place
        .arn("autoscaling", format!("scheduledAction:{}:resource/ecs/{id}:scheduledActionName/{name}", uuid()));
    let mut description = merged(params, json!({"ScheduledActionARN": arn, "CreationTime": scope.clock.seconds()}));
    let next = times.next_after(scope.clock.now());
    let actions = &mut target(scope, id)?.actions;
    if let Some(earlier) = actions.get(name) {
        description.copy(&earlier.description, &["ScheduledActionARN", "CreationTime"]);
    }
    actions.insert(name.to_owned(), Action { description, times, next });
    Ok(json!({}))
}

/// Carries out the actions that are due. It says whether there were any.
pub fn step(scope: &mut Scope) -> bool {
    let now = scope.clock.now();
    let mut due = Vec::new();
    for (id, target) in &scope.scaling.0 {
        for (name, next) in target.actions.iter().filter_map(|(name, action)| Some((name, action.next?))) {
            if next > now {
                scope.timer.wake_at(Instant::now() + now.duration_until(next).unsigned_abs());
            } else {
                due.push((next, id.clone(), name.clone()));
            }
        }
    }
    due.sort();
    for (_, id, name) in &due {
        let Some(target) = scope.scaling.0.get_mut(id) else { continue };
        let Some(action) = target.actions.get_mut(name) else { continue };
        action.next = action.times.next_after(now);
        if target.description["SuspendedState"].flag("ScheduledScalingSuspended") {
            continue;
        }
        target.description.copy(&action.description["ScalableTargetAction"], &["MinCapacity", "MaxCapacity"]);
        let [min, max] =
            ["MinCapacity", "MaxCapacity"].map(|bound| target.description.int(bound).unwrap_or(0) as usize);
        scope.ecs.scale(&scope.place.arn("ecs", id), |count| count.max(min).min(max)).ok();
    }
    !due.is_empty()
}
