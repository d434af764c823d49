//! The entries of one kind of record, and the two loops that read them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::entry::{Answer, Demand, Entry, Expectation, Read};
use super::queue::{ReadQueue, Urgency, oldest_first};
use super::{ALL, Cadence, NotYet, Record, Subscription};
use crate::aws::{Aws, AwsError, Caller, Class, Result};
use crate::runtime::Timing;

const READS_IN_FLIGHT: usize = 8;
/// A sweep that overruns by no more is not blamed on the rate limits.
const HICCUP: Duration = Duration::from_secs(5);

pub struct Table<T: Record> {
    aws: Aws,
    timing: Timing,
    epoch: Instant,
    contents: Mutex<Contents<T>>,
    work: Notify,
}

struct Contents<T: Record> {
    entries: BTreeMap<T::Key, Entry<T>>,
    queue: ReadQueue<T::Key>,
    /// These are queued again, if need be, when their read ends.
    being_read: BTreeSet<T::Key>,
}

impl<T: Record> Table<T> {
    pub fn new(aws: Aws, timing: Timing) -> Self {
        let queue = ReadQueue::new(T::BATCH, timing.read_spacing());
        let contents = Contents { entries: BTreeMap::new(), queue, being_read: BTreeSet::new() };
        Self { aws, timing, epoch: Instant::now(), contents: Mutex::new(contents), work: Notify::new() }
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
        entry.subscribe(subscription, demand.every);
        let current = entry.answer();
        let falls_short = |answer: &Answer<T>| matches!(demand.judge(answer), Err(NotYet::Reading));
        if falls_short(&current) {
            entry.is_awaited = true;
        } else if first.as_ref().is_some_and(falls_short) {
            subscription.wake();
        }
        // One whose last read missed is already queued for its retry.
        if entry.retry_after().is_none() && (entry.is_awaited || demand.every.is_some()) {
            self.enqueue(&mut contents, key);
        }
        first.unwrap_or(current)
    }

    pub fn expect(&self, key: &T::Key, expectation: Expectation<T>) {
        let mut contents = self.contents.lock();
        if matches!(expectation, Expectation::Known(_)) {
            contents.queue.remove(key);
        }
        let entry = contents.entries.entry(key.clone()).or_default();
        let woken = entry.expect(expectation, Instant::now(), self.timing.consistency);
        self.enqueue(&mut contents, key);
        drop(contents);
        woken.iter().for_each(|subscription| subscription.wake());
    }

    /// Queues the next read that an entry needs, if it needs one before the next sweep.
    fn enqueue(&self, contents: &mut Contents<T>, key: &T::Key) {
        let Some(entry) = contents.entries.get(key).filter(|_| !contents.being_read.contains(key)) else {
            return;
        };
        let now = Instant::now();
        let (urgency, at) = match (entry.retry_after(), entry.followed_every()) {
            (Some(wait), _) => (Urgency::Timed, now + wait.min(self.timing.status)),
            _ if entry.is_written() => (Urgency::Written, now),
            _ if entry.is_awaited => (Urgency::Asked, now),
            (None, Some(every)) => (Urgency::Timed, self.next_tick(every)),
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

    /// Reads everything that anyone still subscribes to, at the table's interval or as soon after as the
    /// rate limits allow.
    pub async fn sweep(self: Arc<Self>, overruns: Arc<Mutex<BTreeSet<&'static str>>>) {
        let aws = self.aws.on_behalf_of(Caller::Sweep);
        let interval = if T::CADENCE == Cadence::Status { self.timing.status } else { self.timing.drift };
        let mut started = Instant::now();
        let mut last_whole = started;
        loop {
            sleep_until(started + interval).await;
            started = Instant::now();
            let entries = {
                let mut contents = self.contents.lock();
                contents.entries.retain(|_, entry| entry.is_wanted(started));
                let entries = contents.entries.iter();
                entries.map(|(key, entry)| (entry.read_at().unwrap_or(started), key.clone())).collect_vec()
            };
            if T::CADENCE == Cadence::Never {
                continue;
            }
            let count = entries.len();
            let batches = oldest_first(entries, T::BATCH, T::is_read_with);
            let reads = batches.iter().map(|keys| self.read(&aws, keys)).collect_vec();
            let failures: Vec<_> = futures::stream::iter(reads).buffer_unordered(READS_IN_FLIGHT).collect().await;
            // A sweep that AWS has throttled is soon over, but leaves entries as old as they were.
            if !failures.contains(&Some(Class::Throttled)) {
                last_whole = started;
            }
            let took = last_whole.elapsed();
            aws.metrics().sweep(&aws.location, T::NAME, count, took.max(interval), interval);
            if took > interval + HICCUP {
                overruns.lock().insert(T::NAME);
            } else {
                overruns.lock().remove(T::NAME);
            }
        }
    }

    /// Says how it failed, if it did.
    async fn read(&self, aws: &Aws, keys: &[T::Key]) -> Option<Class> {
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
        let expects_no_change = is_sweep && T::CADENCE != Cadence::Status;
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
            if let Some(until) = entry.dispute(&read, expects_no_change, self.timing.second_look()) {
                contents.queue.push(key, Urgency::Timed, until);
                self.work.notify_one();
                continue;
            }
            woken.extend(entry.record(read));
            if entry.retry_after().is_some() && !entry.is_wanted(now) {
                contents.entries.remove(key);
            }
            self.enqueue(&mut contents, key);
        }
        drop(contents);
        woken.iter().for_each(|subscription| subscription.wake());
    }
}
