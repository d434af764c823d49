//! When waiting or failing becomes `Stalled`.

use std::time::Duration;

use tokio::time::Instant;

use crate::api::{ConditionDetail, Kind, Reason};
use crate::aws::{AwsError, Class};
use crate::model::stack::Id;
use crate::planner::status::Readiness;
use crate::planner::{Action, ResourceState, RetryTracker, Verb, Write};
use crate::runtime::Timing;

#[test]
fn only_waiting_for_one_and_the_same_thing_stalls() {
    let waiting = |reason, message| Readiness::Reconciling(ConditionDetail::new(reason, message));
    let cases = [
        (Reason::Pending, "the same", Timing::PATIENCE, true),
        (Reason::Pending, "the same", Timing::PATIENCE / 2, false),
        (Reason::Pending, "another", Timing::PATIENCE, false),
        (Reason::TasksStarting, "another", Timing::PATIENCE, true),
        (Reason::Throttled, "the same", Timing::PATIENCE, false),
        (Reason::Deleting, "the same", Timing::PATIENCE, true),
    ];
    for (reason, later, waited, stalls) in cases {
        let (mut memory, start) = (None, Instant::now());
        waiting(reason, "the same").within_patience(&mut memory, &[], start);
        let readiness = waiting(reason, later).within_patience(&mut memory, &[], start + waited);
        assert_eq!(matches!(readiness, Readiness::Stalled(_)), stalls, "{reason}, {later}, {waited:?}");
    }
}

#[test]
fn only_a_request_that_aws_calls_invalid_fails_a_revision() {
    let cases = [
        (Verb::Create, Class::Throttled, 60, "waiting"),
        (Verb::Create, Class::Transient, 1, "waiting"),
        (Verb::Create, Class::Transient, 60, "stalled"),
        (Verb::Create, Class::Denied, 0, "stalled"),
        (Verb::Create, Class::Quota, 0, "stalled"),
        (Verb::Create, Class::Unknown, 0, "stalled"),
        (Verb::Create, Class::Invalid, 0, "rejected"),
        (Verb::Delete, Class::Invalid, 0, "stalled"),
    ];
    for (verb, class, minutes, expected) in cases {
        let (id, action) = (Id::new(Kind::Service, "web"), Action::new(verb, Vec::new()));
        let write = Write { id, action, operations: Vec::new(), is_advisory: false, is_late: false };
        let (mut retries, start) = (RetryTracker::default(), Instant::now());
        let error = AwsError::reported(class, "a write", "Code", "a message");
        retries.record(&write, Err(error), start, Timing::default(), 0.5);
        let failure = retries.failure_of(&write.id, &write.action).unwrap();
        let state = match failure.state(start + Duration::from_mins(minutes), Timing::default()) {
            ResourceState::Rejected(_) => "rejected",
            state if state.is_stalled() => "stalled",
            _ => "waiting",
        };
        assert_eq!(state, expected, "{verb:?}, {class:?}, after {minutes} minutes");
    }
}
