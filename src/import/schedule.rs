//! From a schedule as EventBridge or Copilot writes it to five fields of cron.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::notes::Kind;

const HOUR: u64 = 60;
const DAY: u64 = 24 * HOUR;

pub struct Schedule {
    pub cron: String,
    /// How it differs from what was given.
    pub caveat: Option<(Kind, String)>,
}

pub fn parse(text: &str) -> Option<Schedule> {
    let inside = |function| text.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')');
    if let Some(interval) = text.strip_prefix("@every ").or(inside("rate")) {
        let seconds = humantime::parse_duration(interval.trim()).ok()?.as_secs();
        return (seconds > 0 && seconds % 60 == 0).then(|| every(seconds / 60));
    }
    if let Some(fields) = inside("cron") {
        return from_eventbridge(fields);
    }
    let cron = match text {
        "@hourly" | "@daily" | "@weekly" | "@monthly" | "@yearly" => text.into(),
        "@midnight" => "@daily".into(),
        "@annually" => "@yearly".into(),
        _ => text.split_whitespace().collect_array::<5>()?.join(" ").replace('?', "*"),
    };
    Some(Schedule { cron, caveat: None })
}

/// Cron can repeat evenly only what divides an hour or a day, and a week. Any other interval gets the nearest.
fn every(minutes: u64) -> Schedule {
    let step = |count: u64| if count == 1 { "*".into() } else { format!("*/{count}") };
    let divisors = |whole: u64| (1..whole).filter(move |part| whole.is_multiple_of(*part));
    let even = (divisors(HOUR).map(|count| (count, format!("{} * * * *", step(count)))))
        .chain(divisors(24).map(|count| (count * HOUR, format!("0 {} * * *", step(count)))))
        .chain([(DAY, "0 0 * * *".into()), (7 * DAY, "0 0 * * 0".into())]);
    let uneven = (2..=15).map(|days| (days * DAY, format!("0 0 */{days} * *"))).chain([(30 * DAY, "0 0 1 * *".into())]);
    let candidates = even.map(|(length, cron)| (length, cron, true));
    let candidates = candidates.chain(uneven.map(|(length, cron)| (length, cron, false)));
    let (length, cron, is_even) = candidates.min_by_key(|(length, ..)| length.abs_diff(minutes)).unwrap_or_default();
    let caveat = match is_even && length == minutes {
        true => (Kind::Changed, format!("it follows the clock as {cron:?}, where AWS counts from the deployment")),
        false => (Kind::NotCarried, format!("cron cannot repeat every {minutes} minutes; the nearest is {cron:?}")),
    };
    Schedule { cron, caveat: Some(caveat) }
}

/// EventBridge has a sixth field for the year, and counts the days of the week from 1.
fn from_eventbridge(fields: &str) -> Option<Schedule> {
    // A number after / or # is a step or a week, and not a day.
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[/#]?[0-9]+").expect("the pattern is valid"));
    let [minute, hour, day, month, weekday, year] = fields.split_whitespace().collect_array()?;
    let earlier = |found: &Captures| match found[0].parse::<u8>() {
        Ok(day @ 1..) => (day - 1).to_string(),
        _ => found[0].to_owned(),
    };
    let weekday = if weekday == "L" { "6".into() } else { NUMBER.replace_all(weekday, earlier) };
    let cron = [minute, hour, day, month, &weekday].join(" ").replace('?', "*");
    let why = format!("cron has no year, so the job runs in every year and not only in {year}");
    Some(Schedule { cron, caveat: (!["*", "?"].contains(&year)).then_some((Kind::NotCarried, why)) })
}
