use jiff::Timestamp;

use super::fixture::*;
use crate::api;
use crate::model::scaling::{self, Autoscaling};
use crate::model::{validate, warnings};

const OFFICE_HOURS: &str = "
    {minReplicas: 2, maxReplicas: 9, schedules: [
      {name: night, schedule: '0 20 * * *', timeZone: Europe/London, minReplicas: 0, maxReplicas: 0},
      {name: day, schedule: '0 7 * * 1-5', timeZone: Europe/London}]}";

fn time(text: &str) -> Timestamp {
    format!("2026-{text}:00Z").parse().unwrap()
}

#[test]
fn the_schedule_that_came_last_is_in_force_and_its_neighbour_is_no_drift() {
    let given: api::Autoscaling = yaml(OFFICE_HOURS);
    let (day, night) = ((2, 9), (0, 0));
    // 3 July is a Friday, when London is an hour ahead. The last column is the time of the next check.
    let cases = [
        ("07-03T12:00", day, false, "07-03T19:03"),
        ("07-03T18:59", day, true, "07-03T19:03"),
        ("07-03T19:02", night, true, "07-03T19:03"),
        ("07-03T19:03", night, false, "07-04T19:03"),
        ("07-04T12:00", night, false, "07-04T19:03"),
        ("07-06T06:30", day, false, "07-06T19:03"),
        ("12-07T06:30", night, false, "12-07T07:03"),
    ];
    for (now, bounds, accepts_both, next_check) in cases {
        let wanted = Autoscaling::of(&given, time(now), |_| None);
        assert_eq!((wanted.bounds, wanted.accepts(day) && wanted.accepts(night)), (bounds, accepts_both), "{now}");
        assert_eq!(scaling::next_check(&given, time(now)), Some(time(next_check)), "{now}");
    }
    assert_eq!(given.most_replicas(), 9);
}

#[test]
fn what_the_autoscaler_cannot_follow_is_refused() {
    let metric = "{namespace: A, name: B, target: 1}";
    let queue = "{name: a, messagesPerTask: 1}";
    for (fields, expected) in [
        ("schedules: [{name: a, schedule: '0 0 1 * MON'}]".into(), "schedules[0].schedule: not both"),
        ("schedules: [{name: a, schedule: 'cron(0 0 * * ? *)'}]".into(), "schedules[0].schedule: five fields"),
        ("schedules: [{name: a, schedule: '@daily', timeZone: Mars}]".into(), "schedules[0].timeZone: not a time zone"),
        ("schedules: [{name: a, schedule: '@daily', maxReplicas: 0}]".into(), "schedules[0]: set both bounds"),
        ("metrics: [{namespace: A, name: B, target: 0}]".into(), "metrics[0].target: above 0"),
        ("metrics: [{namespace: A, name: B, target: 1, dimensions: {a: ''}}]".into(), "metrics[0].dimensions: a value"),
        (format!("metrics: [{metric}, {metric}]"), "metrics[1]: the same metric"),
        (format!("queue: {queue}, additionalQueues: [{queue}]"), "additionalQueues: named twice"),
        ("responseTime: {milliseconds: 1, route: other}".into(), "responseTime.route: name a route"),
    ] {
        let spec = spec(&format!("autoscaling: {{minReplicas: 1, maxReplicas: 2, {fields}}}"));
        assert_refused(validate::service(&spec), &format!("spec.autoscaling.{expected}"));
    }
}

#[test]
fn a_schedule_that_nothing_ends_is_warned_of() {
    let lone = "{minReplicas: 1, maxReplicas: 2, schedules: [{name: a, schedule: '@daily'}]}";
    assert!(warnings::service(&spec(&format!("autoscaling: {lone}"))).to_string().contains("nothing ends"));
    assert_eq!(warnings::service(&spec(&format!("autoscaling: {OFFICE_HOURS}"))).to_string(), "");
}
