//! Which of one owner's writes have failed or did not stick, and since when something is unused.
//! Forgetting it only makes the next try come sooner and a removal later.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::repeats::Repeats;
use super::report::Rejection;
use super::{Action, ResourceState, Verb, Write};
use crate::api::{ConditionDetail, Reason};
use crate::aws::{AwsError, Class};
use crate::inventory::NotYet;
use crate::model::stack::Id;
use crate::resources::{Change, Diff};
use crate::runtime::Timing;

#[derive(Default)]
pub struct RetryTracker {
    failures: BTreeMap<Id, FailedWrite>,
    repeats: BTreeMap<Id, Repeats>,
    unused_since: BTreeMap<Id, Instant>,
}

#[derive(Clone)]
pub(super) struct FailedWrite {
    action: Action,
    is_advisory: bool,
    is_late: bool,
    error: AwsError,
    count: u32,
    since: Instant,
    pub next_try: Instant,
    /// Whether a read since has shown that the write is still needed.
    is_confirmed: bool,
}

impl FailedWrite {
    pub fn state(&self, now: Instant, timing: Timing) -> ResourceState {
        let ConditionDetail { reason, message } = (&self.error).into();
        let message = format!("is held up: {message}");
        let is_passing = match self.error.class() {
            Class::Throttled => true,
            Class::Unanswered | Class::Transient => now < self.since + timing.propagation(),
            // The refusal may be about something that has gone or changed since it was read.
            _ => !self.is_confirmed,
        };
        ResourceState::NotYet(match (self.action.verb, is_passing) {
            _ if self.is_advisory => return ResourceState::Warning(message),
            (Verb::Delete, true) => NotYet::waiting(Reason::DeletionBlocked, message),
            (Verb::Delete, false) => NotYet::stalled(Reason::DeletionBlocked, message),
            (_, true) => NotYet::waiting(if reason == Reason::Throttled { reason } else { Reason::Retrying }, message),
            (_, false) if self.error.class() == Class::Invalid => {
                return ResourceState::Rejected(Rejection::Refused(self.error.clone()));
            }
            (_, false) => NotYet::stalled(if reason == Reason::Retrying { Reason::AwsError } else { reason }, message),
        })
    }
}

/// Before the jitter.
fn backoff(error: &AwsError, earlier_failures: u32, timing: Timing) -> Duration {
    let (first, longest) = if error.is_passing() {
        (Duration::from_millis(250), timing.status / 2)
    } else {
        (timing.status / 2, timing.drift)
    };
    (first * 2u32.pow(earlier_failures.min(10))).min(longest.max(first))
}

impl RetryTracker {
    /// Has every write tried again at once.
    pub(super) fn reset_backoff(&mut self, now: Instant) {
        self.failures.clear();
        self.repeats.values_mut().for_each(|repeats| repeats.retry(now));
    }

    /// Notes how a write has ended. `jitter` is from 0 to 1.
    pub fn record(&mut self, write: &Write, result: Result<(), AwsError>, now: Instant, timing: Timing, jitter: f64) {
        let earlier = self.failures.remove(&write.id);
        let Err(error) = result else {
            if write.action.verb != Verb::Delete {
                let repeats = self.repeats.entry(write.id.clone()).or_default();
                repeats.accept(&write.action.changes, write.is_late, now, timing.slow_retry());
            }
            return;
        };
        let earlier = earlier
            .filter(|earlier| earlier.action.verb == write.action.verb && earlier.error.class() == error.class());
        let (count, since, is_confirmed) =
            earlier.map_or((0, now, false), |earlier| (earlier.count, earlier.since, earlier.is_confirmed));
        let next_try = now + backoff(&error, count, timing).mul_f64(0.8 + jitter / 5.0);
        let Write { action, is_advisory, is_late, .. } = write.clone();
        let failure =
            FailedWrite { action, is_advisory, is_late, error, count: count + 1, since, next_try, is_confirmed };
        self.failures.insert(write.id.clone(), failure);
    }

    /// How often in a row the write to a resource has failed.
    pub fn failure_count(&self, id: &Id) -> u32 {
        self.failures.get(id).map_or(0, |failure| failure.count)
    }

    /// The error with which it last has.
    pub(super) fn last_error(&self, id: &Id) -> Option<AwsError> {
        self.failures.get(id).map(|failure| failure.error.clone())
    }

    /// The state of a resource whose last write was throttled.
    pub(super) fn throttled(&self, id: &Id, now: Instant, timing: Timing) -> Option<ResourceState> {
        let failure = self.failures.get(id).filter(|failure| failure.error.class() == Class::Throttled)?;
        Some(failure.state(now, timing))
    }

    /// How this very action has failed before. That it is called for again confirms the failure.
    pub(super) fn failure_of(&mut self, id: &Id, action: &Action) -> Option<FailedWrite> {
        let failure = self.failures.get_mut(id).filter(|failure| failure.action == *action)?;
        failure.is_confirmed = true;
        Some(failure.clone())
    }

    /// The trouble of everything that is wanted, for those who wait for it.
    pub fn troubles(&self, now: Instant, timing: Timing) -> BTreeMap<Id, ResourceState> {
        let stuck = self
            .repeats
            .iter()
            .filter_map(|(id, repeats)| Some((id.clone(), NotYet::Stalled(repeats.complaint()?).into())));
        let failed = self.failures.iter().filter(|(_, failure)| failure.action.verb != Verb::Delete);
        stuck.chain(failed.map(|(id, failure)| (id.clone(), failure.state(now, timing)))).collect()
    }

    /// The changes to a resource that are not worth a write now.
    pub(super) fn stuck(&self, id: &Id, now: Instant) -> Vec<Change> {
        self.repeats.get(id).map(|repeats| repeats.stuck(now)).unwrap_or_default()
    }

    /// Notes how a resource differs now, and says what of that never sticks.
    pub(super) fn observe(&mut self, id: &Id, diff: &Diff, is_late: bool) -> Option<ConditionDetail> {
        if diff.due.is_empty() && self.failures.get(id).is_some_and(|failure| is_late || !failure.is_late) {
            self.failures.remove(id);
        }
        let repeats = self.repeats.get_mut(id)?;
        repeats.observe(&diff.needed, is_late);
        let complaint = repeats.complaint();
        if repeats.is_empty() {
            self.repeats.remove(id);
        }
        complaint
    }

    /// Drops what it knows about anything but `wanted` and `unused`, if that list `is_complete`.
    pub(super) fn note_unused(
        &mut self,
        wanted: &BTreeSet<&Id>,
        unused: &BTreeSet<Id>,
        is_complete: bool,
        now: Instant,
    ) {
        let is_unused = |id: &Id| !wanted.contains(id) && (!is_complete || unused.contains(id));
        self.failures.retain(|id, failure| match failure.action.verb {
            Verb::Delete => unused.contains(id) || is_unused(id),
            _ => wanted.contains(id) || is_unused(id),
        });
        self.repeats.retain(|id, _| wanted.contains(id));
        self.unused_since.retain(|id, _| unused.contains(id) || is_unused(id));
        for id in unused {
            self.unused_since.entry(id.clone()).or_insert(now);
        }
    }

    pub(super) fn unused_for(&self, id: &Id, now: Instant) -> Duration {
        self.unused_since.get(id).map_or(Duration::ZERO, |since| now - *since)
    }

    pub(super) fn note_in_use(&mut self, id: &Id, now: Instant) {
        self.unused_since.insert(id.clone(), now);
    }
}
