//! When a cron job, or a change of the autoscaler's bounds, is due.

use std::ops::RangeInclusive;

use croner::parser::{CronParser, Seconds, Year};
use croner::{Cron, Weekday};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::Problems;
use crate::api::EcsCronJobSpec;

/// When the clocks go forward, a fixed time that is skipped is due at the end of the gap. When they go back, one
/// that comes twice is due once. A schedule with `*` or a step in its minute or hour follows real time.
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
    text: String,
}

impl Schedule {
    pub fn of(spec: &EcsCronJobSpec) -> Result<Self, Problems> {
        Self::new("spec", &spec.schedule, spec.time_zone.as_deref())
    }

    /// `parent` is the field that holds `schedule` and `timeZone`.
    pub fn new(parent: &str, text: &str, time_zone: Option<&str>) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let field = format!("{parent}.schedule");
        let cron = problems.take(&field, parse(text));
        let zone = problems.take(format!("{parent}.timeZone"), zone(time_zone.unwrap_or("UTC")));
        let Some((cron, zone)) = cron.zip(zone) else {
            return Err(problems);
        };
        let schedule = Self { cron, zone, text: text.into() };
        match schedule.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(schedule),
            None => Err(Problems::one(field, format!("{text:?} names a day that never comes"))),
        }
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// The same times as AWS writes them: with a year, with `?` for one of the days, and with Sunday as 1. Every
    /// value is spelled out, so that nothing rests on how AWS reads a range or a step.
    pub fn aws_expression(&self) -> Result<String, String> {
        const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
        let text = self.text.trim().to_uppercase();
        if !text.starts_with('@') && text.replace("JUL", "").replace("WED", "").contains(['L', 'W', '#', '+']) {
            return Err("L, W, # and + are not supported here; list the days".into());
        }
        // With both days given, a CronJob is due on either, even if one of them covers every day.
        let is_given = |at: usize| text.split_whitespace().nth(at).is_some_and(|day| !["*", "?"].contains(&day));
        let is_weekly = is_given(4) || text == "@WEEKLY";
        if is_given(2) && is_weekly {
            return Err("AWS takes a day of the month or a day of the week, not both; write two schedules".into());
        }
        let pattern = &self.cron.pattern;
        // That month has 31 days, and begins on a Sunday.
        let is_day = |day| matches!(pattern.day_match(2023, 1, day, Weekday::Saturday.shift(day as i32)), Ok(true));
        let (days, weekdays) = match is_weekly {
            true => ("?".into(), (1..).zip(WEEKDAYS).filter(|(day, _)| is_day(*day)).map(|(_, name)| name).join(",")),
            false => (list(1..=31, is_day), "?".into()),
        };
        let minutes = list(0..=59, |minute| matches!(pattern.minute_match(minute), Ok(true)));
        let hours = list(0..=23, |hour| matches!(pattern.hour_match(hour), Ok(true)));
        let months = list(1..=12, |month| matches!(pattern.month_match(month), Ok(true)));
        Ok(format!("cron({minutes} {hours} {days} {months} {weekdays} *)"))
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self.cron.find_next_occurrence(&whole_seconds(time).to_zoned(self.zone.clone()), false);
        Some(next.ok()?.timestamp())
    }

    /// The last time that is later than `after` and not later than `now`.
    pub fn latest(&self, after: Timestamp, now: Timestamp) -> Option<Timestamp> {
        // Searching forwards alone, this cannot disagree with `next_after` at a change of the clocks.
        let is_due_after = |time| self.next_after(time).filter(|next| *next <= now);
        let mut latest = is_due_after(after)?;
        let mut too_late = now;
        while latest < too_late {
            let middle = latest + latest.duration_until(too_late) / 2;
            match is_due_after(middle) {
                Some(later) => latest = later,
                None => too_late = whole_seconds(middle),
            }
        }
        Some(latest)
    }
}

fn list(all: RangeInclusive<u32>, is_due: impl Fn(u32) -> bool) -> String {
    if all.clone().all(&is_due) { "*".into() } else { all.filter(|value| is_due(*value)).join(",") }
}

fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

fn parse(text: &str) -> Result<Cron, String> {
    if text.contains("TZ=") {
        return Err("give the time zone in timeZone".into());
    }
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    parser.parse(text).map_err(|error| {
        let error = error.to_string();
        let fix = "write five fields, such as \"0 3 * * 1-5\", or @hourly, @daily, @weekly, @monthly or @yearly";
        format!("{text:?} cannot be read ({}); {fix}", error.trim_end_matches('.'))
    })
}

fn zone(name: &str) -> Result<TimeZone, String> {
    let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| format!("{name:?} is not a time zone; give a name such as Europe/London or America/New_York"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(text: &str, zone: &str) -> Result<Schedule, Problems> {
        Schedule::of(&EcsCronJobSpec { schedule: text.into(), time_zone: Some(zone.into()), ..Default::default() })
    }

    fn time(text: &str) -> Timestamp {
        format!("2026-{text}:00Z").parse().unwrap()
    }

    #[test]
    fn times_follow_the_zone_through_both_changes_of_the_clocks() {
        // In London, 01:00 to 02:00 is skipped on 29 March and comes twice on 25 October.
        let cases = [
            ("0 3 * * 1-5", "07-03T02:00", ["07-06T02:00", "07-07T02:00", "07-08T02:00"]),
            ("@daily", "01-01T00:00", ["01-02T00:00", "01-03T00:00", "01-04T00:00"]),
            ("5/20 9 * * *", "01-01T00:00", ["01-01T09:05", "01-01T09:25", "01-01T09:45"]),
            ("0 0 3 * MON", "01-01T00:00", ["01-03T00:00", "01-05T00:00", "01-12T00:00"]),
            ("30 1 * * *", "03-28T00:00", ["03-28T01:30", "03-29T01:00", "03-30T00:30"]),
            ("30 1 * * *", "10-24T00:00", ["10-24T00:30", "10-25T00:30", "10-26T01:30"]),
            ("30 * * * *", "03-29T00:00", ["03-29T00:30", "03-29T01:30", "03-29T02:30"]),
            ("30 * * * *", "10-25T00:00", ["10-25T00:30", "10-25T01:30", "10-25T02:30"]),
        ];
        for (text, from, expected) in cases {
            let schedule = schedule(text, "Europe/London").unwrap();
            let expected = expected.map(time);
            // Whenever it is asked, it names the same times.
            for minute in (0..time(from).duration_until(expected[2]).as_mins()).step_by(7) {
                let now = time(from) + jiff::SignedDuration::from_mins(minute);
                let (past, coming): (Vec<_>, Vec<_>) = expected.into_iter().partition(|due| *due <= now);
                assert_eq!(schedule.next_after(now), coming.first().copied(), "{text} after {now}");
                assert_eq!(schedule.latest(time(from), now), past.last().copied(), "{text} by {now}");
            }
        }
    }

    #[test]
    fn after_a_long_outage_only_the_latest_time_is_due() {
        let schedule = schedule("* * * * *", "UTC").unwrap();
        let now = time("12-01T10:15") + jiff::SignedDuration::from_millis(59_500);
        assert_eq!(schedule.latest(Timestamp::UNIX_EPOCH, now), Some(time("12-01T10:15")));
        assert_eq!(schedule.latest(time("12-01T10:15"), now), None);
    }

    #[test]
    fn aws_is_given_every_value_by_itself() {
        let cases = [
            ("0 20 * * *", Ok("cron(0 20 * * ? *)")),
            ("*/20 9-11 * JUL 1-5", Ok("cron(0,20,40 9,10,11 ? 7 MON,TUE,WED,THU,FRI *)")),
            ("0 0 * * 0", Ok("cron(0 0 ? * SUN *)")),
            ("0 0 * * 7", Ok("cron(0 0 ? * SUN *)")),
            ("0 0 * * wed", Ok("cron(0 0 ? * WED *)")),
            ("5 4 1,31 * ?", Ok("cron(5 4 1,31 * ? *)")),
            ("0 0 29 2 *", Ok("cron(0 0 29 2 ? *)")),
            ("@weekly", Ok("cron(0 0 ? * SUN *)")),
            ("@monthly", Ok("cron(0 0 1 * ? *)")),
            ("0 0 1 * MON", Err("not both")),
            ("0 0 L * *", Err("list the days")),
            ("0 0 * * 5#2", Err("list the days")),
        ];
        for (text, expected) in cases {
            match (schedule(text, "UTC").unwrap().aws_expression(), expected) {
                (Err(problem), Err(part)) => assert!(problem.contains(part), "{text}: {problem}"),
                (found, _) => assert_eq!(found.as_deref().ok(), expected.ok(), "{text}"),
            }
        }
    }

    #[test]
    fn a_bad_schedule_is_refused_with_its_field() {
        let cases = [
            ("0 3 * *", "UTC", "spec.schedule: "),
            ("0 0 3 * * *", "UTC", "five fields"),
            ("61 * * * *", "UTC", "spec.schedule: "),
            ("@every 5m", "UTC", "@hourly"),
            ("0 0 30 2 *", "UTC", "never comes"),
            ("TZ=UTC 0 3 * * *", "UTC", "in timeZone"),
            ("é * * * *", "UTC", "spec.schedule: "),
            ("@daily", "Mars/Olympus", "spec.timeZone: "),
            ("@daily", "Etc/Unknown", "spec.timeZone: "),
        ];
        for (text, zone, expected) in cases {
            let problems = schedule(text, zone).err().unwrap_or_default().to_string();
            assert!(problems.contains(expected), "{text} in {zone}: {problems}");
        }
    }
}
