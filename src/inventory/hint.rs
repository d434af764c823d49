//! What an event says has changed. Unlike a write's expectation it may be false, so it never holds an answer back.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::arn::last_part;

/// A read can trail its event. Until one shows a change, it is repeated after each of these pauses.
const PAUSES: [Duration; 4] =
    [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(16), Duration::from_secs(64)];
const MOST_CALLS_FOR_AN_ENTRY: usize = 10;
const MOST_CONFIRMED_CALLS: usize = 1000;
/// A write that comes later than this has another cause.
const CONFIRMED_CALL_KEPT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone)]
pub enum Hint {
    /// It is worth one read.
    MayHaveChanged,
    /// A read is expected to differ from the last.
    Changed,
    ChangedBy(Arc<OutsideCall>),
}

/// A write of someone else's, as CloudTrail reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct OutsideCall {
    pub action: String,
    pub caller: String,
    /// [`Self::name_in`] each text among its parameters.
    pub names: BTreeSet<String>,
}

impl OutsideCall {
    /// The part that a resource's name and its ARN have in common.
    pub fn name_in(text: &str) -> &str {
        last_part(text).trim_end_matches('.')
    }

    /// Whether it may be about the resource with this name, id or ARN.
    pub fn mentions(&self, resource: &str) -> bool {
        self.names.contains(Self::name_in(resource))
    }
}

/// The reads that an entry's hints still call for.
pub struct HintedReads {
    pub due: Instant,
    pauses: &'static [Duration],
    calls: Vec<Arc<OutsideCall>>,
}

impl HintedReads {
    pub fn new(due: Instant) -> Self {
        Self { due, pauses: &[], calls: Vec::new() }
    }

    pub fn add(&mut self, hint: Hint, due: Instant) {
        self.due = self.due.min(due);
        if !matches!(hint, Hint::MayHaveChanged) {
            self.pauses = &PAUSES;
        }
        if let Hint::ChangedBy(call) = hint
            && self.calls.len() < MOST_CALLS_FOR_AN_ENTRY
        {
            self.calls.push(call);
        }
    }

    pub fn is_for_a_call(&self) -> bool {
        !self.calls.is_empty()
    }

    /// A read has shown a change, which these calls may have made.
    pub fn note_change(&mut self) -> Vec<Arc<OutsideCall>> {
        self.pauses = &[];
        std::mem::take(&mut self.calls)
    }

    /// Notes a read, and says whether another is called for.
    pub fn note_read(&mut self, begun: Instant) -> bool {
        if begun < self.due {
            return true;
        }
        let Some((pause, later)) = self.pauses.split_first() else {
            return false;
        };
        self.due = begun + *pause;
        self.pauses = later;
        true
    }
}

/// The calls after which a read has shown a change, oldest first. Each keeps the names of the resources for which it
/// may still explain a write.
#[derive(Default)]
pub struct ConfirmedCalls(Mutex<VecDeque<(Instant, OutsideCall)>>);

impl ConfirmedCalls {
    pub(super) fn add(&self, call: &OutsideCall, now: Instant) {
        let mut calls = self.0.lock();
        if calls.len() == MOST_CONFIRMED_CALLS {
            calls.pop_front();
        }
        calls.push_back((now, call.clone()));
    }

    /// The latest before `instant` that is about the resource with this name, id or ARN. None of those explains a
    /// later write to it.
    pub fn take(&self, resource: &str, instant: Instant) -> Option<OutsideCall> {
        let mut calls = self.0.lock();
        calls.retain(|(at, _)| instant < *at + CONFIRMED_CALL_KEPT);
        let mut latest = None;
        for (at, call) in calls.iter_mut() {
            if *at <= instant && call.names.remove(OutsideCall::name_in(resource)) {
                latest = Some(call.clone());
            }
        }
        latest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which it is read, if the read with this number is the first to show a change.
    fn reads(hint: Hint, change: usize) -> Vec<u64> {
        let start = Instant::now();
        let mut hinted = HintedReads::new(start);
        hinted.add(hint, start);
        let mut seconds = Vec::new();
        loop {
            seconds.push((hinted.due - start).as_secs());
            if seconds.len() == change {
                hinted.note_change();
            }
            if !hinted.note_read(hinted.due) {
                return seconds;
            }
        }
    }

    #[test]
    fn a_read_is_repeated_until_it_shows_the_change_or_cannot_be_lagging() {
        assert_eq!(reads(Hint::MayHaveChanged, 9), [0]);
        assert_eq!(reads(Hint::Changed, 1), [0]);
        assert_eq!(reads(Hint::Changed, 3), [0, 1, 5]);
        assert_eq!(reads(Hint::Changed, 9), [0, 1, 5, 21, 85]);
    }
}
