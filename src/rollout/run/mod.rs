//! Running a task once: what to do next, given what was noted of it and what ECS shows.
//!
//! ECS forgets a stopped task, and its idempotency token, after an hour. So a run is noted before it
//! is requested, and one whose task cannot be found is run again only if a person asks.

pub mod job;
pub mod record;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use self::record::{Phase, Purpose, Run};
use super::evidence::Task;
use crate::model::names::digest;

/// For this long a request can be repeated without effect. ECS promises an hour, and clocks differ.
const TOKEN_LIFETIME: Duration = Duration::from_secs(45 * 60);

pub struct Facts<'a> {
    pub purpose: Purpose,
    /// The latest run, as it was noted.
    pub run: Option<Run>,
    /// The id for a run that follows none.
    pub first_id: String,
    /// The tasks that ECS shows of the job, or of all the service's steps.
    pub tasks: Vec<&'a Task>,
    /// The container whose exit code counts.
    pub container: &'a str,
    /// For a task that does not carry its own.
    pub timeout_seconds: i32,
    /// Identifies the current try.
    pub attempt: &'a str,
    /// The `reconcile` annotation.
    pub retry: Option<&'a str>,
    pub now: Timestamp,
    /// How long ECS may fail to show a task that it has.
    pub lag: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Note this run, and then request it.
    Start(Run),
    /// Request it again, which starts no second task.
    Repeat(Run),
    Note(Run),
    NoteSuccess,
    /// The task is past its time-out.
    Stop(Task),
    Await(Task),
    /// Another of these tasks still runs, and two never overlap.
    AwaitOther(Task),
    /// ECS may yet show the task.
    AwaitListing,
    /// With the task, unless ECS has forgotten it.
    Fail(Option<Task>),
    /// It may have run, and nothing says how it ended.
    Unknown,
}

pub fn decide(facts: &Facts) -> Decision {
    let first = facts.new_run(facts.first_id.clone());
    let run = facts.run.as_ref().unwrap_or(&first);
    match facts.tasks.iter().find(|task| task.group == run.token()) {
        Some(task) => with_task(run, task, facts),
        None if facts.run.is_some() => without_task(run, facts),
        None => facts.once_alone(Decision::Start(first.clone())),
    }
}

fn with_task(run: &Run, task: &Task, facts: &Facts) -> Decision {
    if task.stopped {
        match run.phase {
            _ if has_succeeded(task, facts.container) => Decision::NoteSuccess,
            Phase::Failed => after_failure(run, Some(task), facts),
            _ => Decision::Note(run.in_phase(Phase::Failed)),
        }
    } else if is_overdue(task, task.timeout_seconds.unwrap_or(facts.timeout_seconds), facts.now) {
        Decision::Stop(task.clone())
    } else if matches!(run.phase, Phase::Started | Phase::Failed) {
        Decision::Await(task.clone())
    } else {
        Decision::Note(run.in_phase(Phase::Started))
    }
}

fn without_task(run: &Run, facts: &Facts) -> Decision {
    let is_within = |span: Duration| run.since.checked_add(span).is_ok_and(|end| facts.now < end);
    let retry = facts.retry.map(|value| digest(&value, 5)).unwrap_or_default();
    let is_asked_for = !retry.is_empty() && retry != run.retry;
    match run.phase {
        // ECS may answer the same token with the same refusal.
        Phase::Refused => facts.start_after(run),
        Phase::Failed => after_failure(run, None, facts),
        Phase::Requested if is_within(TOKEN_LIFETIME) => facts.once_alone(Decision::Repeat(run.clone())),
        Phase::Requested | Phase::Started => {
            Decision::Note(Run { since: facts.now, retry, ..run.in_phase(Phase::Missing) })
        }
        // Only an annotation that was set after status told of the doubt is an answer to it.
        Phase::Missing if is_within(facts.lag) && is_asked_for => Decision::Note(Run { retry, ..run.clone() }),
        Phase::Missing if is_within(facts.lag) => Decision::AwaitListing,
        Phase::Missing if is_asked_for => facts.start_after(run),
        Phase::Missing => Decision::Unknown,
    }
}

fn after_failure(run: &Run, task: Option<&Task>, facts: &Facts) -> Decision {
    if run.attempt == facts.attempt { Decision::Fail(task.cloned()) } else { facts.start_after(run) }
}

/// A container that is told to stop may well exit with 0, though its work is not done.
fn has_succeeded(task: &Task, container: &str) -> bool {
    matches!(task.stop_code.as_str(), "EssentialContainerExited" | "") && task.exit_code_of(container) == Some(0)
}

/// Whether it has run for too long, and nobody has stopped it yet.
pub fn is_overdue(task: &Task, timeout_seconds: i32, now: Timestamp) -> bool {
    let deadline = task.created.checked_add(SignedDuration::from_secs(timeout_seconds.into()));
    !task.is_ending() && deadline.is_ok_and(|deadline| now > deadline)
}

impl Facts<'_> {
    fn new_run(&self, id: String) -> Run {
        Run {
            purpose: self.purpose,
            id,
            phase: Phase::Requested,
            attempt: self.attempt.into(),
            since: self.now,
            retry: String::new(),
        }
    }

    fn start_after(&self, earlier: &Run) -> Decision {
        self.once_alone(Decision::Start(self.new_run(digest(&earlier.id, 20))))
    }

    fn once_alone(&self, decision: Decision) -> Decision {
        let other = self.tasks.iter().find(|task| !task.stopped);
        other.map_or(decision, |task| Decision::AwaitOther((*task).clone()))
    }
}
