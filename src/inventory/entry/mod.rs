//! What is known about one key, and whether it can be trusted.

use std::num::NonZeroU32;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::hint::HintedReads;
use super::{Eventually, Hint, NotYet, OutsideCall, Record, Subscription};
use crate::aws::{AwsError, Class};

/// A passing error is not worth a change of status.
const FAILURES_BEFORE_REPORT: u32 = 3;

pub struct Reading<T> {
    pub value: Option<Arc<T>>,
    /// It shows nothing that happened later.
    pub begun: Instant,
    /// The time that its age counts from. A read made on demand is as fresh as any can be when it ends.
    current_at: Instant,
}

impl<T> Reading<T> {
    pub fn taken_at(instant: Instant, value: Option<Arc<T>>) -> Self {
        Self { value, begun: instant, current_at: instant }
    }
}

impl<T> Clone for Reading<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), ..*self }
    }
}

pub type Answer<T> = Eventually<Reading<T>>;

/// What a lookup asks of a reading.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub since: Option<Instant>,
    pub current_at: Option<Instant>,
    /// How often to read it from now on, beside the sweeps.
    pub every: Option<Duration>,
    /// Whether its first reading may wait until those of others have been made.
    pub is_background: bool,
    /// Whether the pass goes on without it, so that its other lookups need not wait for this one.
    pub is_optional: bool,
}

impl Demand {
    pub fn wants_fresh(&self) -> bool {
        self.since.is_some() || self.current_at.is_some()
    }

    pub fn can_wait(&self) -> bool {
        self.is_background && !self.wants_fresh()
    }

    pub fn judge<T>(&self, answer: &Answer<T>) -> Eventually<Option<Arc<T>>> {
        match answer {
            Ok(reading) if Some(reading.begun) >= self.since && Some(reading.current_at) >= self.current_at => {
                Ok(reading.value.clone())
            }
            Ok(_) => Err(NotYet::Reading),
            Err(not_yet) => Err(not_yet.clone()),
        }
    }
}

/// What a read has to show, unless it lags.
pub struct Check<T> {
    /// The part of the record that it is about, or else all of it.
    pub part: Option<String>,
    pub holds: Predicate<T>,
}

/// It outlasts the first read that shows it, since the next may come from a server that is further behind.
struct Pending<T> {
    check: Check<T>,
    was_shown: bool,
    /// Reads may lag behind its write until then.
    until: Instant,
}

type Predicate<T> = Box<dyn Fn(Option<&T>) -> bool + Send>;
type Amendment<T> = Box<dyn Fn(Option<&T>) -> T + Send>;

pub enum Expectation<T> {
    Holds(Check<T>),
    ReadAgain,
    Known(T),
    Amended(Amendment<T>),
    /// A reply has shown what was expected. The rest of the reading stays as old as it was.
    Replied(Amendment<T>),
}

/// One attempt to read a key.
pub struct Read<T> {
    pub begun: Instant,
    pub current_at: Instant,
    pub result: Result<Option<T>, AwsError>,
}

struct Subscriber {
    subscription: Weak<Subscription>,
    /// The interval at which it follows the entry, in milliseconds to keep this small.
    every: Option<NonZeroU32>,
    awaits_first_reading: bool,
}

impl Subscriber {
    fn is_alive(&self) -> bool {
        self.subscription.strong_count() > 0
    }
}

/// What recent writes have left behind.
struct Written<T> {
    checks: Vec<Pending<T>>,
    amendments: Vec<(Amendment<T>, Instant)>,
}

/// There are more than ten for each service, so what few of them have is boxed.
pub struct Entry<T> {
    reading: Option<Reading<T>>,
    /// Reads begun earlier are dropped.
    valid_from: Option<Instant>,
    written: Option<Box<Written<T>>>,
    /// Set from a write until a read shows its result.
    is_written: bool,
    /// Set while reads contradict the reading: one begun after this is believed.
    disputed_until: Option<Instant>,
    error: Option<AwsError>,
    /// Reads in a row that failed or lagged.
    misses: u32,
    /// Someone was told to wait, and has to be woken even if nothing changes.
    pub is_awaited: bool,
    subscribers: Vec<Subscriber>,
    hinted: Option<Box<HintedReads>>,
}

impl<T> Default for Entry<T> {
    fn default() -> Self {
        Self {
            reading: None,
            valid_from: None,
            written: None,
            is_written: false,
            disputed_until: None,
            error: None,
            misses: 0,
            is_awaited: false,
            subscribers: Vec::new(),
            hinted: None,
        }
    }
}

impl<T: Record> Entry<T> {
    pub fn answer(&self) -> Answer<T> {
        match (&self.error, &self.reading) {
            (Some(error), _) => Err(NotYet::Unreadable(error.clone())),
            (None, Some(reading)) if !self.is_written => Ok(reading.clone()),
            (None, _) => Err(NotYet::Reading),
        }
    }

    pub fn subscribe(&mut self, subscription: &Arc<Subscription>, demand: Demand) {
        let every = demand.every.and_then(|every| NonZeroU32::new(every.as_millis().try_into().unwrap_or(u32::MAX)));
        let weak = Arc::downgrade(subscription);
        // Thousands share an entry such as the cluster's, so only the newest are searched.
        if let Some(known) = self.subscribers.iter_mut().rev().take(8).find(|known| known.subscription.ptr_eq(&weak)) {
            known.every = known.every.into_iter().chain(every).min();
            return;
        }
        if self.subscribers.len() == self.subscribers.capacity() {
            self.subscribers.retain(Subscriber::is_alive);
            self.subscribers.reserve_exact(self.subscribers.len() + 1);
        }
        let awaits_first_reading = self.is_unread() && !demand.is_optional;
        if awaits_first_reading {
            subscription.await_first_reading();
        }
        self.subscribers.push(Subscriber { subscription: weak, every, awaits_first_reading });
    }

    pub fn is_wanted(&mut self, now: Instant) -> bool {
        self.subscribers.retain(Subscriber::is_alive);
        self.forget_expired(now);
        !self.subscribers.is_empty() || self.written.is_some()
    }

    fn forget_expired(&mut self, now: Instant) {
        if let Some(written) = &mut self.written {
            written.checks.retain(|pending| now < pending.until);
            written.amendments.retain(|(_, until)| now < *until);
        }
        self.written.take_if(|written| written.checks.is_empty() && written.amendments.is_empty());
    }

    fn written(&mut self) -> &mut Written<T> {
        self.written.get_or_insert_with(|| Box::new(Written { checks: Vec::new(), amendments: Vec::new() }))
    }

    pub fn is_written(&self) -> bool {
        self.is_written
    }

    /// The shortest interval at which anyone follows it.
    pub fn followed_every(&self) -> Option<Duration> {
        self.subscribers
            .iter()
            .filter(|subscriber| subscriber.is_alive())
            .filter_map(|subscriber| subscriber.every)
            .min()
            .map(|millis| Duration::from_millis(millis.get().into()))
    }

    pub fn is_unread(&self) -> bool {
        self.reading.is_none() && self.error.is_none() && !self.is_written
    }

    /// The last that was believed, however old it is.
    pub fn reading(&self) -> Option<&Reading<T>> {
        self.reading.as_ref()
    }

    pub fn value(&self) -> Option<&T> {
        self.reading.as_ref()?.value.as_deref()
    }

    pub fn hint(&mut self, hint: Hint, due: Instant) {
        let hint = match hint {
            Hint::ChangedBy(_) if self.is_written => Hint::Changed,
            hint => hint,
        };
        self.hinted.get_or_insert_with(|| Box::new(HintedReads::new(due))).add(hint, due);
    }

    /// When an event next calls for a read.
    pub fn hint_due(&self) -> Option<Instant> {
        self.hinted.as_ref().map(|hinted| hinted.due)
    }

    pub fn is_hinted_by_a_call(&self) -> bool {
        self.hinted.as_ref().is_some_and(|hinted| hinted.is_for_a_call())
    }

    /// For when it has changed: the calls that were said to have changed it.
    pub fn take_hinted_calls(&mut self) -> Vec<Arc<OutsideCall>> {
        self.hinted.as_mut().map(|hinted| hinted.note_change()).unwrap_or_default()
    }

    pub fn note_hinted_read(&mut self, begun: Instant) {
        // After a read that was of no use, another comes anyway.
        if self.misses == 0 {
            self.hinted.take_if(|hinted| !hinted.note_read(begun));
        }
    }

    /// How long to wait before reading again, if the last read was of no use.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.misses > 0).then(|| Duration::from_millis(100) * 2u32.pow(self.misses.min(10)))
    }

    /// Takes what a write that has just ended leaves behind, and returns whom to wake.
    pub fn expect(&mut self, expectation: Expectation<T>, now: Instant, lag: Duration) -> Vec<Arc<Subscription>> {
        // A change that is found from now on is this write's, and nobody else's.
        self.take_hinted_calls();
        match expectation {
            Expectation::Replied(amend) => {
                let Some(Reading { value, begun, current_at }) = self.reading.clone() else {
                    return Vec::new();
                };
                self.written().checks.iter_mut().for_each(|pending| pending.was_shown = true);
                return self.accept(Some(amend(value.as_deref())), begun, current_at);
            }
            Expectation::Known(value) => {
                self.valid_from = Some(now);
                self.written.iter_mut().for_each(|written| written.checks.clear());
                return self.accept(Some(value), now, now);
            }
            Expectation::Amended(amend) => {
                if let Some(reading) = &mut self.reading {
                    reading.value = Some(Arc::new(amend(reading.value.as_deref())));
                }
                self.written().amendments.push((amend, now + lag));
                return Vec::new();
            }
            Expectation::Holds(check) => {
                // Those that no read has shown yet belong to the same write.
                let is_replaced = |earlier: &Pending<T>| {
                    check.part.is_none() || (earlier.was_shown && earlier.check.part == check.part)
                };
                let checks = &mut self.written().checks;
                checks.retain(|earlier| !is_replaced(earlier));
                checks.reserve_exact(1);
                checks.push(Pending { check, was_shown: false, until: now + lag });
            }
            Expectation::ReadAgain => {}
        }
        self.is_written = true;
        self.is_awaited = true;
        self.valid_from = Some(now);
        self.misses = 0;
        Vec::new()
    }

    /// If a read is not to be believed yet, when to read again. AWS may leave something out of a
    /// reply, so a loss that nobody expects has to last for `span`. With `any_change` so does any
    /// other change, which may be the loss of a part.
    pub fn dispute(&mut self, read: &Read<T>, any_change: bool, span: Duration) -> Option<Instant> {
        let known = self.reading.as_ref()?.value.as_deref()?;
        let value = read.result.as_ref().ok()?.as_ref();
        let is_suspect = Some(known) != value && (value.is_none() || any_change || self.disputed_until.is_some());
        if !is_suspect || self.is_written || self.followed_every().is_some_and(|every| every <= span) {
            return None;
        }
        let until = *self.disputed_until.get_or_insert(read.current_at + span);
        (read.begun < until).then_some(until)
    }

    /// Takes the result of a read, and returns whom to wake.
    pub fn record(&mut self, read: Read<T>) -> Vec<Arc<Subscription>> {
        if Some(read.begun) < self.valid_from {
            return Vec::new();
        }
        self.forget_expired(read.begun);
        let mut value = match read.result {
            Ok(value) => value,
            Err(error) => return self.fail(error),
        };
        if let Some(written) = &mut self.written {
            if !written.checks.iter().all(|pending| (pending.check.holds)(value.as_ref())) {
                self.misses += 1;
                return Vec::new();
            }
            written.checks.iter_mut().for_each(|pending| pending.was_shown = true);
            value = written.amendments.iter().fold(value, |value, (amend, _)| Some(amend(value.as_ref())));
        }
        self.valid_from = Some(read.begun);
        self.accept(value, read.begun, read.current_at)
    }

    fn accept(&mut self, value: Option<T>, begun: Instant, current_at: Instant) -> Vec<Arc<Subscription>> {
        let same = self.reading.take().filter(|known| known.value.as_deref() == value.as_ref());
        let is_news = same.is_none() || self.is_awaited || self.error.is_some();
        let value = same.map_or_else(|| value.map(Arc::new), |known| known.value);
        self.reading = Some(Reading { value, begun, current_at });
        self.is_written = false;
        self.disputed_until = None;
        self.error = None;
        self.misses = 0;
        if is_news { self.end_wait() } else { Vec::new() }
    }

    fn fail(&mut self, error: AwsError) -> Vec<Arc<Subscription>> {
        self.misses += 1;
        let is_reportable = match error.class() {
            Class::Throttled => false,
            Class::Unanswered | Class::Transient => self.misses >= FAILURES_BEFORE_REPORT,
            _ => true,
        };
        if is_reportable && self.error.replace(error.clone()) != Some(error) { self.end_wait() } else { Vec::new() }
    }

    fn end_wait(&mut self) -> Vec<Arc<Subscription>> {
        self.is_awaited = false;
        let has_failed = self.error.is_some();
        let woken = self.subscribers.iter_mut().filter_map(|subscriber| {
            let subscription = subscriber.subscription.upgrade()?;
            let was_first = std::mem::take(&mut subscriber.awaits_first_reading);
            let awaits_others = was_first && !subscription.note_first_reading();
            (has_failed || !awaits_others).then_some(subscription)
        });
        woken.collect()
    }
}

#[cfg(test)]
mod tests;
