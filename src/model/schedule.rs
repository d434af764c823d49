//! When a cron job is due.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::Problems;
use crate::api::EcsCronJobSpec;

/// When the clocks go forward, a fixed time that is skipped is due at the end of the gap. When they go back, one
/// that comes twice is due once. A schedule with `*` or a step in its minute or hour follows real time.
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    pub fn of(spec: &EcsCronJobSpec) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let cron = problems.take("spec.schedule", parse(&spec.schedule));
        let zone = problems.take("spec.timeZone", zone(spec.time_zone.as_deref().unwrap_or("UTC")));
        let Some((cron, zone)) = cron.zip(zone) else {
            return Err(problems);
        };
        let schedule = Self { cron, zone };
        match schedule.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(schedule),
            None => Err(Problems::one("spec.schedule", format!("{:?} names a day that never comes", spec.schedule))),
        }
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
