//! The condition that says whether an environment's services are followed by events, or polled.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::EnvironmentInputs;
use crate::api::{ConditionDetail, EcsEnvironmentStatus, Metadata, Reason};
use crate::inventory::FeedState;
use crate::model::validate;
use crate::planner::status::Conditions;
use crate::resources::HOW_TO_TAKE_OVER;

const CONDITION: &str = "EventsArriving";

fn reported(status: &EcsEnvironmentStatus, generation: i64) -> Option<&Condition> {
    status.conditions.iter().find(|it| it.type_ == CONDITION && it.observed_generation == Some(generation))
}

/// Whether this operator is the one to read its queue. A second reader would take the events from the first.
pub fn may_read_events(status: &EcsEnvironmentStatus, installation: &str) -> bool {
    status.installation_id.as_deref() == Some(installation) && !is_held_elsewhere(&status.conditions)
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
    let state = match validate::events(spec) {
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
            (Reason::AwaitingEvents, "Services are polled until an event has announced a task's start or end".into())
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
