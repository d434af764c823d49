//! The entries of one kind of record, and the loop that reads those which someone waits for.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::entry::{Answer, Demand, Entry, Expectation, Read, Reading};
use super::queue::{ReadQueue, Urgency};
use super::{ALL, Cadence, Hint, NotYet, OutsideCall, Record, Shared, Subscription};
use crate::aws::{Aws, AwsError, Caller, Class, Result};
use crate::runtime::Timing;

pub const READS_IN_FLIGHT: usize = 8;
/// The events of this long share their reads.
const HINT_TICK: Duration = Duration::from_secs(1);

pub struct Table<T: Record> {
    pub aws: Aws,
    pub timing: Timing,
    pub(super) shared: Arc<Shared>,
    epoch: Instant,
    contents: Mutex<Contents<T>>,
    work: Notify,
    pub has_unread: Notify,
}

struct Contents<T: Record> {
    /// Boxed, since about half of a map's places are empty.
    entries: BTreeMap<T::Key, Box<Entry<T>>>,
    queue: ReadQueue<T::Key>,
    /// These are queued again, if need be, when their read ends.
    being_read: BTreeSet<T::Key>,
    /// Those that only background lookups have asked for.
    unread: BTreeSet<T::Key>,
}

/// A table of any kind of record.
pub trait AnyTable: Any + Send + Sync {
    /// Says whether the call may have changed any entry.
    fn hint_call(&self, call: &Arc<OutsideCall>) -> bool;
}

impl<T: Record> AnyTable for Table<T> {
    fn hint_call(&self, call: &Arc<OutsideCall>) -> bool {
        let keys = {
            let contents = self.contents.lock();
            let concerned = contents.entries.iter().filter(|(key, entry)| T::is_changed_by(key, entry.value(), call));
            concerned.map(|(key, _)| key.clone()).collect_vec()
        };
        for key in &keys {
            self.hint(key, Hint::ChangedBy(call.clone()));
        }
        !keys.is_empty()
    }
}

impl<T: Record> Table<T> {
    pub(super) fn new(aws: Aws, timing: Timing, shared: Arc<Shared>) -> Self {
        let contents = Mutex::new(Contents {
            entries: BTreeMap::new(),
            queue: ReadQueue::new(T::BATCH, timing.read_spacing()),
            being_read: BTreeSet::new(),
            unread: BTreeSet::new(),
        });
        Self { aws, timing, shared, epoch: Instant::now(), contents, work: Notify::new(), has_unread: Notify::new() }
    }

    /// Answers with `first` if there is one, and sees to it that a later snapshot can meet the demand.
    pub fn look_up(
        &self,
        key: &T::Key,
        subscription: &Arc<Subscription>,
        demand: Demand,
        first: Option<Answer<T>>,
    ) -> Answer<T> {
        let mut contents = self.contents.lock();
        let entry = contents.entries.entry(key.clone()).or_default();
        entry.subscribe(subscription, demand);
        let current = entry.answer();
        if demand.can_wait() && entry.is_unread() {
            contents.unread.insert(key.clone());
            self.has_unread.notify_one();
            return first.unwrap_or(current);
        }
        let falls_short = |answer: &Answer<T>| matches!(demand.judge(answer), Err(NotYet::Reading));
        if falls_short(&current) {
            entry.is_awaited = true;
        } else if first.as_ref().is_some_and(falls_short) {
            subscription.wake();
        }
        // One whose last read missed is already queued for its retry.
        if entry.retry_after().is_none() && (entry.is_awaited || demand.every.is_some()) {
            // Its other followers, who may be thousands, have queued their reads already.
            self.enqueue_for(&mut contents, key, demand.every);
        }
        first.unwrap_or(current)
    }

    pub fn expect(&self, key: &T::Key, expectation: Expectation<T>) {
        let mut contents = self.contents.lock();
        if matches!(expectation, Expectation::Known(_) | Expectation::Replied(_)) {
            contents.queue.remove(key);
        }
        let entry = contents.entries.entry(key.clone()).or_default();
        let woken = entry.expect(expectation, Instant::now(), self.timing.consistency);
        self.enqueue(&mut contents, key);
        drop(contents);
        woken.iter().for_each(|subscription| subscription.wake());
    }

    /// Says whether it has that entry.
    pub fn hint(&self, key: &T::Key, hint: Hint) -> bool {
        let mut contents = self.contents.lock();
        let Some(entry) = contents.entries.get_mut(key) else {
            return false;
        };
        entry.hint(hint, self.next_tick(HINT_TICK));
        self.enqueue(&mut contents, key);
        true
    }

    /// Queues the next read that an entry needs, if it needs one before the next sweep.
    fn enqueue(&self, contents: &mut Contents<T>, key: &T::Key) {
        let followed_every = contents.entries.get(key).and_then(|entry| entry.followed_every());
        self.enqueue_for(contents, key, followed_every);
    }

    fn enqueue_for(&self, contents: &mut Contents<T>, key: &T::Key, followed_every: Option<Duration>) {
        let Some(entry) = contents.entries.get(key).filter(|_| !contents.being_read.contains(key)) else {
            return;
        };
        let now = Instant::now();
        let next_poll = followed_every.map(|every| self.next_tick(every));
        let (urgency, at) = match (entry.retry_after(), next_poll.into_iter().chain(entry.hint_due()).min()) {
            (Some(wait), _) => (Urgency::Timed, now + wait.min(self.timing.status)),
            _ if entry.is_written() => (Urgency::Written, now),
            _ if entry.is_awaited => (Urgency::Asked, now),
            (None, Some(at)) => (Urgency::Timed, at),
            (None, None) => return,
        };
        contents.queue.push(key, urgency, at);
        self.work.notify_one();
    }

    /// Followers share a clock, so that their reads fall into the same batches.
    fn next_tick(&self, every: Duration) -> Instant {
        let ticks = self.epoch.elapsed().div_duration_f64(every).floor() + 1.0;
        self.epoch + every.mul_f64(ticks)
    }

    /// Reads what is queued.
    pub async fn serve(self: Arc<Self>) {
        let aws = self.aws.on_behalf_of(Caller::Lookup);
        let most_reads = if T::BATCH == ALL { 1 } else { READS_IN_FLIGHT };
        let mut reads = FuturesUnordered::new();
        loop {
            let start =
                if reads.len() < most_reads { self.contents.lock().queue.next_start(Instant::now()) } else { None };
            tokio::select! {
                biased;
                Some(()) = reads.next() => {}
                () = sleep_until(start.unwrap_or(self.epoch)), if start.is_some() => {
                    let keys = self.begin_batch();
                    let (table, aws) = (&self, &aws);
                    reads.push(async move { table.read(aws, &keys).await; });
                }
                () = self.work.notified() => {}
            }
        }
    }

    fn begin_batch(&self) -> Vec<T::Key> {
        let mut contents = self.contents.lock();
        let keys = contents.queue.take_batch(Instant::now());
        let parents = keys.iter().filter_map(T::parent).filter(|parent| contents.entries.contains_key(parent));
        let keys = parents.chain(keys.iter().cloned()).sorted().dedup().collect_vec();
        contents.being_read.extend(keys.iter().cloned());
        keys
    }

    /// Forgets the entries that nobody wants any more, and returns the others with the time of their last reading.
    pub fn wanted_entries(&self, now: Instant) -> Vec<(Instant, T::Key)> {
        let mut contents = self.contents.lock();
        contents.entries.retain(|_, entry| entry.is_wanted(now));
        let read_at = |entry: &Entry<T>| entry.reading().map_or(now, |reading| reading.begun);
        contents.entries.iter().map(|(key, entry)| (read_at(entry), key.clone())).collect()
    }

    pub fn take_unread(&self) -> Vec<T::Key> {
        let mut contents = self.contents.lock();
        let keys = std::mem::take(&mut contents.unread).into_iter();
        keys.filter(|key| contents.entries.get(key).is_some_and(|entry| entry.is_unread())).collect()
    }

    /// Says how it failed, if it did.
    pub async fn read(&self, aws: &Aws, keys: &[T::Key]) -> Option<Class> {
        let mut batches = vec![keys];
        let mut failure = None;
        while let Some(keys @ [_, others @ ..]) = batches.pop() {
            let begun = Instant::now();
            match Box::pin(T::read(aws, keys)).await {
                // One key that AWS refuses, perhaps from someone's spec, must not fail the rest.
                Err(error) if error.may_concern_request() && !others.is_empty() => {
                    batches.extend(keys.chunks(keys.len().div_ceil(2)));
                }
                found => {
                    failure = failure.or(found.as_ref().err().map(AwsError::class));
                    self.record(aws.caller == Caller::Sweep, keys, begun, found.map(BTreeMap::from_iter));
                }
            }
        }
        failure
    }

    fn record(&self, is_sweep: bool, keys: &[T::Key], begun: Instant, mut found: Result<BTreeMap<T::Key, T>>) {
        if let Err(error) = &found {
            tracing::warn!(table = T::NAME, %error, "could not read from AWS");
        }
        let now = Instant::now();
        let current_at = if is_sweep { begun } else { now };
        let mut contents = self.contents.lock();
        let mut woken = Vec::new();
        for key in keys {
            if !is_sweep {
                contents.being_read.remove(key);
            }
            let Some(entry) = contents.entries.get_mut(key) else {
                continue;
            };
            let result = found.as_mut().map(|found| found.remove(key)).map_err(|error| error.clone());
            let read = Read { begun, current_at, result };
            // A call may be forged, so what it has found gets the same second look as drift.
            let expects_no_change = (is_sweep || entry.is_hinted_by_a_call()) && T::CADENCE != Cadence::Status;
            if let Some(until) = entry.dispute(&read, expects_no_change, self.timing.second_look()) {
                contents.queue.push(key, Urgency::Timed, until);
                self.work.notify_one();
                continue;
            }
            let earlier = entry.reading().cloned();
            woken.extend(entry.record(read));
            if let Some(earlier) = earlier {
                self.note_any_change(key, &earlier, entry);
            }
            entry.note_hinted_read(begun);
            if entry.retry_after().is_some() && !entry.is_wanted(now) {
                contents.entries.remove(key);
            }
            self.enqueue(&mut contents, key);
        }
        drop(contents);
        woken.iter().for_each(|subscription| subscription.wake());
    }

    /// Holds a change against the events that should have announced it.
    fn note_any_change(&self, key: &T::Key, earlier: &Reading<T>, entry: &mut Entry<T>) {
        let (before, after) = (earlier.value.as_deref(), entry.value());
        // A reading that is equal to the last keeps its value.
        if before.map(std::ptr::from_ref) == after.map(std::ptr::from_ref) {
            return;
        }
        if let Some((cluster, service)) = T::announced_as(key)
            && before.zip(after).is_some_and(|(before, after)| after.is_announced_change_from(before))
        {
            self.shared.feeds.note_change(cluster, service, earlier.begun);
        }
        for call in entry.take_hinted_calls() {
            self.shared.confirmed_calls.add(&call, Instant::now());
        }
    }
}
