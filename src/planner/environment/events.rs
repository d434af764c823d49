//! The condition that says whether an environment's services are followed by events, or polled.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::EnvironmentInputs;
use crate::api::{ConditionDetail, EcsEnvironmentSpec, EcsEnvironmentStatus, Metadata, Reason};
use crate::inventory::FeedState;
use crate::model::{Problems, validate};
use crate::planner::status::Conditions;
use crate::resources::HOW_TO_TAKE_OVER;

const CONDITION: &str = "EventsArriving";

fn reported(status: &EcsEnvironmentStatus, generation: i64) -> Option<&Condition> {
    status.conditions.iter().find(|it| it.type_ == CONDITION && it.observed_generation == Some(generation))
}

/// Whether this operator is the one to read its queue. A second reader would take the events from the first.
pub fn may_read_events(spec: &EcsEnvironmentSpec, status: &EcsEnvironmentStatus, installation: &str) -> bool {
    status.installation_id.as_deref() == Some(installation)
        && !is_held_elsewhere(&status.conditions)
        && check_url(spec, status).is_ok()
}

fn check_url(spec: &EcsEnvironmentSpec, status: &EcsEnvironmentStatus) -> Result<(), Problems> {
    validate::events(spec, status.account_id.as_deref(), status.region.as_deref())
}

fn is_held_elsewhere(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| condition.type_ == "Stalled" && condition.message.ends_with(HOW_TO_TAKE_OVER))
}

/// What an earlier process had found for this generation.
pub fn were_events_arriving(status: &EcsEnvironmentStatus, generation: i64) -> bool {
    reported(status, generation).is_some_and(|condition| condition.status == "True")
}

pub(super) fn report(inputs: &EnvironmentInputs, conditions: &mut Conditions) {
    let Some(spec) = inputs.spec.ok().filter(|spec| spec.events.is_some()) else {
        return;
    };
    if is_held_elsewhere(&conditions.list) {
        return;
    }
    let state = match check_url(spec, inputs.status) {
        Ok(()) => inputs.feed.clone(),
        Err(problems) => Some(FeedState::Unreachable(problems.to_string())),
    };
    if state.is_none() && reported(inputs.status, inputs.common.meta.generation()).is_some() {
        conditions.keep(|name| name == CONDITION);
        return;
    }
    let (reason, message) = match state {
        Some(FeedState::Arriving) => {
            (Reason::Receiving, "Events announce what happens to tasks, so settled services are polled rarely".into())
        }
        Some(FeedState::Awaited) | None => {
            (Reason::AwaitingEvents, "Services are polled until an event has announced a change in their tasks".into())
        }
        Some(FeedState::Unreachable(problem)) => {
            (Reason::QueueUnreachable, format!("Services are polled, since the queue cannot be used: {problem}"))
        }
        Some(FeedState::Missed(service)) => {
            let fix = "Check that the rules of `ecs-operator setup --events` are enabled, and that nothing else reads the queue";
            (
                Reason::EventMissed,
                format!("Services are polled, since the tasks of {service} changed with no event. {fix}"),
            )
        }
    };
    conditions.set(CONDITION, reason == Reason::Receiving, &ConditionDetail::new(reason, message));
}
