//! What the engine remembers between passes: which writes failed or did not stick, and since when
//! something is unused.
//! Forgetting it only makes the next try come sooner and a removal later.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::repeats::Repeats;
use super::report::{Action, Outcome, Rejection, State, Verb};
use super::{Engine, Mode};
use crate::api::Reason;
use crate::aws::{AwsError, Class, Result};
use crate::model::names::Owner;
use crate::model::stack::Id;
use crate::resources::{Changes, Note};
use crate::runtime::Timing;

#[derive(Default)]
pub struct Ledger(Mutex<HashMap<Owner, Page>>);

#[derive(Default)]
struct Page {
    setbacks: HashMap<Id, Setback>,
    repeats: HashMap<Id, Repeats>,
    unused_since: HashMap<Id, Instant>,
}

#[derive(Clone)]
struct Setback {
    verb: Verb,
    changes: Changes,
    error: AwsError,
    failures: u32,
    since: Instant,
    next_try: Instant,
    /// Whether a read since has shown that the write is still needed.
    confirmed: bool,
}

impl Setback {
    fn state(&self, advisory: bool) -> State {
        let Note { reason, message } = Note::from(&self.error);
        let message = format!("is held up: {message}");
        let is_passing = match self.error.class() {
            Class::Throttled => true,
            Class::Unanswered | Class::Transient => self.since.elapsed() < Timing::CONSISTENCY_WINDOW,
            // The refusal may be about something that has gone or changed since it was read.
            _ => !self.confirmed,
        };
        match (self.verb, is_passing) {
            _ if advisory => State::Warning(message),
            (Verb::Delete, true) => State::Waiting(Note::new(Reason::DeletionBlocked, message)),
            (Verb::Delete, false) => State::Stalled(Note::new(Reason::DeletionBlocked, message)),
            (_, true) => {
                State::Waiting(Note::new(if reason == Reason::Throttled { reason } else { Reason::Retrying }, message))
            }
            (_, false) if self.error.class() == Class::Invalid => {
                State::Rejected(Rejection::Refused(self.error.clone()))
            }
            (_, false) => {
                State::Stalled(Note::new(if reason == Reason::Retrying { Reason::AwsError } else { reason }, message))
            }
        }
    }
}

fn backoff(error: &AwsError, failures: u32, timing: Timing) -> Duration {
    let (first, longest) = if error.is_passing() {
        (Duration::from_millis(250), timing.status / 2)
    } else {
        (timing.status / 2, timing.drift)
    };
    (first * 2u32.pow(failures.min(10))).min(longest.max(first)).mul_f64(0.8 + fastrand::f64() / 5.0)
}

impl Ledger {
    /// Has every write of `owner` tried again at once.
    pub fn forgive(&self, owner: &Owner) {
        self.with_page(owner, |page| {
            page.setbacks.clear();
            page.repeats.values_mut().for_each(|repeats| repeats.retry(Instant::now()));
        });
    }

    pub fn forget(&self, owner: &Owner) {
        self.0.lock().remove(owner);
    }

    /// How the environment's last write to a shared resource failed, for the services that wait for it.
    pub(super) fn failure(&self, owner: &Owner, id: &Id, advisory: bool) -> Option<State> {
        let pages = self.0.lock();
        let page = pages.get(owner)?;
        match page.setbacks.get(id).filter(|setback| setback.verb != Verb::Delete) {
            Some(setback) => Some(setback.state(advisory)),
            None => page.repeats.get(id)?.complaint().map(State::Stalled),
        }
    }

    pub(super) fn with_repeats<T>(&self, owner: &Owner, id: &Id, edit: impl FnOnce(&mut Repeats) -> T) -> T {
        self.with_page(owner, |page| {
            let mut repeats = page.repeats.remove(id).unwrap_or_default();
            let result = edit(&mut repeats);
            if !repeats.is_empty() {
                page.repeats.insert(id.clone(), repeats);
            }
            result
        })
    }

    pub(super) fn clear(&self, owner: &Owner, id: &Id) {
        self.0.lock().get_mut(owner).and_then(|page| page.setbacks.remove(id));
    }

    /// Drops what it knows about anything but `wanted` and `unused`, and says for how long each of
    /// the latter has been so.
    pub(super) fn note_unused(
        &self,
        owner: &Owner,
        wanted: &HashSet<&Id>,
        unused: &[Id],
        complete: bool,
    ) -> Vec<Duration> {
        self.with_page(owner, |page| {
            let stays = |id: &Id| !wanted.contains(id) && (!complete || unused.contains(id));
            page.setbacks.retain(|id, setback| {
                if setback.verb == Verb::Delete { stays(id) } else { wanted.contains(id) || stays(id) }
            });
            page.repeats.retain(|id, _| wanted.contains(id));
            page.unused_since.retain(|id, _| stays(id));
            unused.iter().map(|id| page.unused_since.entry(id.clone()).or_insert_with(Instant::now).elapsed()).collect()
        })
    }

    pub(super) fn restart_clock(&self, owner: &Owner, id: &Id) {
        self.with_page(owner, |page| page.unused_since.insert(id.clone(), Instant::now()));
    }

    fn with_page<T>(&self, owner: &Owner, edit: impl FnOnce(&mut Page) -> T) -> T {
        edit(self.0.lock().entry(owner.clone()).or_default())
    }
}

impl Engine<'_> {
    /// Makes a write, unless this is only a plan or the same write failed a moment ago.
    pub(super) async fn act(
        &self,
        outcome: &mut Outcome,
        verb: Verb,
        changes: Changes,
        advisory: bool,
        write: impl Future<Output = Result<()>>,
    ) {
        let (owner, id) = (self.site.owner(), outcome.id.clone());
        outcome.action = Some(Action { verb, changes: changes.clone(), done: false });
        if self.mode == Mode::Observe {
            outcome.state =
                State::Busy(Note::new(Reason::Pending, format!("has yet to be {}", verb.past_tense().to_lowercase())));
            return;
        }
        let earlier = self.ledger.with_page(owner, |page| {
            let setback = page.setbacks.get_mut(&id).filter(|setback| setback.verb == verb)?;
            setback.confirmed |= setback.changes == changes;
            Some(setback.clone())
        });
        if let Some(setback) = earlier.as_ref().filter(|it| it.changes == changes && Instant::now() < it.next_try) {
            outcome.state = setback.state(advisory);
            outcome.retry_in = Some(setback.next_try.saturating_duration_since(Instant::now()));
            return;
        }
        let Err(error) = write.await else {
            self.ledger.clear(owner, &id);
            outcome.action = Some(Action { verb, changes, done: true });
            outcome.state = State::Waiting(verb.in_progress());
            outcome.retry_in = Some(self.site.timing.status);
            return;
        };
        tracing::warn!(resource = %id, %error, "a write to AWS failed");
        let now = Instant::now();
        let earlier = earlier.filter(|earlier| earlier.error.class() == error.class());
        let (failures, since, confirmed) =
            earlier.map_or((0, now, false), |it| (it.failures + 1, it.since, it.confirmed));
        let wait = backoff(&error, failures, self.site.timing);
        let setback = Setback { verb, changes, error, failures, since, next_try: now + wait, confirmed };
        outcome.state = setback.state(advisory);
        outcome.retry_in = Some(wait);
        self.ledger.with_page(owner, |page| page.setbacks.insert(id, setback));
    }
}
