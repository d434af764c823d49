//! Which job a cron job creates now, and which it deletes.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::{ConcurrencyPolicy, EcsCronJobSpec};
use crate::model::names::digest;
use crate::model::schedule::Schedule;

/// How many finished jobs stay by default, as for a CronJob.
const SUCCESSES_KEPT: i32 = 3;
const FAILURES_KEPT: i32 = 1;

/// Up to when a schedule has been followed. Its JSON form is kept in an annotation, so later releases have to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Followed {
    /// A digest of the schedule and its time zone.
    pub schedule: String,
    pub until: Timestamp,
}

impl Followed {
    /// An edited schedule counts from now, and a restored object from its creation, so that neither has missed anything.
    pub fn current(noted: Option<Self>, spec: &EcsCronJobSpec, created: Timestamp, now: Timestamp) -> Self {
        let schedule = digest(&(&spec.schedule, &spec.time_zone), 10);
        let until = match noted {
            Some(noted) if noted.schedule == schedule => noted.until.max(created),
            Some(_) => now,
            None => created,
        };
        Self { schedule, until }
    }
}

/// One of its jobs.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub name: String,
    pub scheduled_for: Option<Timestamp>,
    pub state: ChildState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChildState {
    /// Nothing of it has run.
    Waiting,
    /// Nothing of it has run, though it has been tried.
    NotStarting,
    Running,
    /// At this time.
    Succeeded(Timestamp),
    Failed(Timestamp),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Firing {
    NotDue,
    /// It is too late for the job of this time.
    Missed(Timestamp),
    /// The job of this time waits for the one with this name.
    Held(Timestamp, String),
    /// With the jobs that it replaces.
    Create(Timestamp, Vec<String>),
}

/// Of the times that were missed, only the last gets a job.
pub fn decide(
    spec: &EcsCronJobSpec,
    schedule: &Schedule,
    followed: Timestamp,
    children: &[Child],
    now: Timestamp,
) -> Firing {
    if spec.suspend == Some(true) {
        return Firing::NotDue;
    }
    let after =
        children.iter().filter_map(|child| child.scheduled_for).filter(|time| *time <= now).fold(followed, Ord::max);
    let Some(due) = schedule.latest(after, now) else {
        return Firing::NotDue;
    };
    if spec
        .starting_deadline_seconds
        .is_some_and(|seconds| due.duration_until(now) > SignedDuration::from_secs(seconds.into()))
    {
        return Firing::Missed(due);
    }
    let policy = spec.concurrency_policy.unwrap_or_default();
    let mut replaced = Vec::new();
    for child in children {
        match (child.state, policy) {
            // One that could not even start would otherwise hold up all that follow, or pile up with them.
            (ChildState::NotStarting, _) => replaced.push(child.name.clone()),
            (ChildState::Waiting, _) if child.scheduled_for.is_some() => replaced.push(child.name.clone()),
            (ChildState::Waiting | ChildState::Running, ConcurrencyPolicy::Replace) => {
                replaced.push(child.name.clone())
            }
            (ChildState::Waiting | ChildState::Running, ConcurrencyPolicy::Forbid) => {
                return Firing::Held(due, child.name.clone());
            }
            _ => {}
        }
    }
    Firing::Create(due, replaced)
}

/// The finished jobs that are beyond the history limits.
pub fn beyond_limits<'a>(spec: &EcsCronJobSpec, children: &'a [Child]) -> Vec<&'a str> {
    let (mut succeeded, mut failed) = (Vec::new(), Vec::new());
    for child in children {
        match child.state {
            ChildState::Succeeded(at) => succeeded.push((at, child.name.as_str())),
            ChildState::Failed(at) => failed.push((at, child.name.as_str())),
            ChildState::Waiting | ChildState::NotStarting | ChildState::Running => {}
        }
    }
    let limits = [
        spec.successful_jobs_history_limit.unwrap_or(SUCCESSES_KEPT),
        spec.failed_jobs_history_limit.unwrap_or(FAILURES_KEPT),
    ];
    let mut beyond = Vec::new();
    for (mut jobs, limit) in [succeeded, failed].into_iter().zip(limits) {
        jobs.sort();
        beyond.extend(jobs.into_iter().rev().skip(limit.unsigned_abs() as usize).map(|(_, name)| name));
    }
    beyond
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    fn hourly(mut fields: Value) -> EcsCronJobSpec {
        (fields["schedule"], fields["jobTemplate"]) = (json!("@hourly"), json!({"spec": {}}));
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn the_latest_time_gets_a_job_if_the_policy_and_the_deadline_allow() {
        use Firing::{Create, Held, Missed, NotDue};
        let child = |at: Option<i64>, state| vec![Child { name: "old".into(), scheduled_for: at.map(minute), state }];
        let (running, waiting) = (child(Some(60), ChildState::Running), child(Some(60), ChildState::Waiting));
        let (policy, old) = (|name| json!({"concurrencyPolicy": name}), || vec!["old".to_owned()]);
        // The spec, its jobs, and the minute. It has been followed up to minute 0.
        let cases = [
            (json!({}), vec![], 59, NotDue),
            (json!({}), vec![], 60, Create(minute(60), vec![])),
            (json!({}), vec![], 6010, Create(minute(6000), vec![])),
            (json!({}), child(Some(60), ChildState::Succeeded(minute(61))), 70, NotDue),
            (json!({"suspend": true}), vec![], 60, NotDue),
            (json!({"startingDeadlineSeconds": 300}), vec![], 65, Create(minute(60), vec![])),
            (json!({"startingDeadlineSeconds": 300}), vec![], 66, Missed(minute(60))),
            (json!({}), running.clone(), 120, Held(minute(120), "old".into())),
            (json!({}), child(None, ChildState::Waiting), 60, Held(minute(60), "old".into())),
            (json!({}), child(None, ChildState::NotStarting), 60, Create(minute(60), old())),
            (json!({}), waiting.clone(), 120, Create(minute(120), old())),
            (policy("Allow"), running.clone(), 120, Create(minute(120), vec![])),
            (policy("Allow"), waiting, 120, Create(minute(120), old())),
            (policy("Replace"), running, 120, Create(minute(120), old())),
        ];
        for (fields, children, now, expected) in cases {
            let spec = hourly(fields.clone());
            let firing = decide(&spec, &Schedule::of(&spec).unwrap(), minute(0), &children, minute(now));
            assert_eq!(firing, expected, "{fields} {children:?} at {now}");
        }
    }

    #[test]
    fn nothing_is_missed_from_before_an_edit_or_a_restore() {
        let spec = hourly(json!({}));
        let noted = Followed { until: minute(60), ..Followed::current(None, &spec, minute(0), minute(0)) };
        let until = |spec, created| Followed::current(Some(noted.clone()), spec, minute(created), minute(500)).until;
        assert_eq!((until(&spec, 0), until(&spec, 400)), (minute(60), minute(400)));
        assert_eq!(until(&EcsCronJobSpec { schedule: "@daily".into(), ..spec.clone() }, 0), minute(500));
    }

    #[test]
    fn the_oldest_finished_jobs_go_first() {
        let states = [
            ChildState::Failed(minute(1)),
            ChildState::Failed(minute(2)),
            ChildState::Succeeded(minute(3)),
            ChildState::Running,
        ];
        let children = Vec::from_iter(["a", "b", "c", "d"].into_iter().zip(states).map(|(name, state)| Child {
            name: name.into(),
            scheduled_for: None,
            state,
        }));
        assert_eq!(beyond_limits(&hourly(json!({})), &children), ["a"]);
        let none = hourly(json!({"successfulJobsHistoryLimit": 0, "failedJobsHistoryLimit": 0}));
        assert_eq!(beyond_limits(&none, &children), ["c", "b", "a"]);
    }
}
