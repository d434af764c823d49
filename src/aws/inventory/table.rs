//! The entries of one kind of record, and the two loops that read them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio::time::sleep_until;

use super::agenda::{Agenda, oldest_first};
use super::entry::Entry;
use super::{ALL, Cadence, Read, Record, Unread, Watch};
use crate::aws::{Aws, AwsError, Caller, Class, Result};
use crate::runtime::Timing;

const READS_IN_FLIGHT: usize = 8;
/// A sweep that overruns by no more is not blamed on the rate limits.
const HICCUP: Duration = Duration::from_secs(5);
/// Long enough for the lookups of one moment to share a read.
const GATHER: Duration = Duration::from_millis(10);
/// While writes queue at a rate limit nobody gains from a quick read, so reads wait for company.
const GATHER_PER_QUEUED_WRITE: Duration = Duration::from_millis(150);

pub struct Table<T: Record> {
    aws: Aws,
    timing: Timing,
    epoch: Instant,
    state: Mutex<State<T>>,
    work: Notify,
    writes_of_all_tables: Arc<AtomicU32>,
}

struct State<T: Record> {
    entries: BTreeMap<T::Key, Entry<T>>,
    agenda: Agenda<T::Key>,
    writes: u32,
}

impl<T: Record> State<T> {
    fn schedule(&mut self, key: &T::Key, at: Instant) {
        self.agenda.schedule(key, at, self.entries.get(key).is_some_and(Entry::is_dirty));
    }
}

/// Ends a write when dropped, so that one whose task is cancelled still counts as doubtful.
pub struct Writing<'a, T: Record> {
    table: &'a Table<T>,
    key: &'a T::Key,
    pub may_have_happened: bool,
    /// How long the read of its result may wait for company.
    pub leeway: Duration,
}

impl<T: Record> Drop for Writing<'_, T> {
    fn drop(&mut self) {
        let (table, now) = (self.table, Instant::now());
        let mut state = table.state.lock();
        state.writes -= 1;
        table.writes_of_all_tables.fetch_sub(1, Ordering::Relaxed);
        let doubt_until = self.may_have_happened.then(|| now + table.timing.patience());
        state.entries.entry(self.key.clone()).or_default().end_write(now, doubt_until);
        let company = if T::BATCH > 1 {
            (GATHER_PER_QUEUED_WRITE * state.writes).min(table.timing.poll())
        } else {
            Duration::ZERO
        };
        state.schedule(self.key, now + GATHER + company.max(self.leeway));
        table.work.notify_one();
    }
}

impl<T: Record> Table<T> {
    pub fn new(aws: Aws, timing: Timing, writes_of_all_tables: Arc<AtomicU32>) -> Self {
        let state = State { entries: BTreeMap::new(), agenda: Agenda::default(), writes: 0 };
        Self { aws, timing, epoch: Instant::now(), state: Mutex::new(state), work: Notify::new(), writes_of_all_tables }
    }

    pub fn get(
        &self,
        key: &T::Key,
        watch: &Arc<Watch>,
        not_before: Option<Instant>,
        every: Option<Duration>,
        leeway: Duration,
    ) -> Read<Option<Arc<T>>> {
        let mut state = self.state.lock();
        let entry = state.entries.entry(key.clone()).or_default();
        entry.watch(watch, every);
        let found = entry.get(not_before);
        let in_hand = entry.is_dirty() || entry.retry_after().is_some();
        let due = match found {
            _ if in_hand || state.agenda.is_being_read(key) => None,
            Err(Unread::Pending) => Some(Instant::now() + GATHER + leeway),
            _ => every.map(|every| self.next_tick(every)),
        };
        if let Some(due) = due {
            state.schedule(key, due);
            self.work.notify_one();
        }
        found
    }

    pub fn begin_write<'a>(&'a self, key: &'a T::Key) -> Writing<'a, T> {
        let mut state = self.state.lock();
        state.writes += 1;
        self.writes_of_all_tables.fetch_add(1, Ordering::Relaxed);
        state.agenda.cancel(key);
        state.entries.entry(key.clone()).or_default().begin_write();
        Writing { table: self, key, may_have_happened: true, leeway: Duration::ZERO }
    }

    pub fn note(&self, key: &T::Key, value: T) {
        let mut state = self.state.lock();
        state.agenda.cancel(key);
        let woken = state.entries.entry(key.clone()).or_default().set(value, Instant::now());
        drop(state);
        woken.iter().for_each(|watch| watch.wake());
    }

    pub fn nudge(&self, key: &T::Key, leeway: Duration) {
        let mut state = self.state.lock();
        if state.entries.get_mut(key).is_some_and(Entry::is_wanted) {
            state.schedule(key, Instant::now() + GATHER + leeway);
            self.work.notify_one();
        } else {
            state.entries.remove(key);
        }
    }

    /// Followers share a clock, so that their reads fall into the same batches.
    fn next_tick(&self, every: Duration) -> Instant {
        let ticks = self.epoch.elapsed().div_duration_f64(every).floor() + 1.0;
        self.epoch + every.mul_f64(ticks)
    }

    /// Reads what someone is waiting for.
    pub async fn serve(self: Arc<Self>) {
        let aws = self.aws.on_behalf_of(Caller::Lookup);
        let mut reads = FuturesUnordered::new();
        let mut spacing = Spacing { gap: Duration::ZERO, last: Instant::now() };
        loop {
            let has_room = reads.len() < if T::BATCH == ALL { 1 } else { READS_IN_FLIGHT };
            let due = self.state.lock().agenda.next_due().filter(|_| has_room);
            let start = due.map(|due| due.max(spacing.last + spacing.gap));
            tokio::select! {
                biased;
                Some(()) = reads.next() => {}
                () = sleep_until(start.unwrap_or(self.epoch)), if start.is_some() => {
                    let keys = self.state.lock().agenda.begin_read(Instant::now(), T::BATCH);
                    spacing.note_read(keys.len() < T::BATCH, self.timing.poll() / 2);
                    let (table, aws) = (&self, &aws);
                    reads.push(async move {
                        table.read(aws, &keys).await;
                        table.state.lock().agenda.end_read(&keys);
                    });
                }
                () = self.work.notified() => {}
            }
        }
    }

    /// Reads everything that anyone still watches, at the table's interval or as soon after as the
    /// rate limits allow.
    pub async fn sweep(self: Arc<Self>, overruns: Arc<Mutex<HashMap<&'static str, Duration>>>) {
        let aws = self.aws.on_behalf_of(Caller::Sweep);
        let interval = match T::CADENCE {
            Cadence::Status => self.timing.status,
            Cadence::Drift => self.timing.drift,
        };
        let mut started = Instant::now();
        let mut last_whole = started;
        loop {
            sleep_until(started + interval).await;
            started = Instant::now();
            let entries = {
                let mut state = self.state.lock();
                state.entries.retain(|_, entry| entry.is_wanted());
                state.entries.iter().map(|(key, entry)| (entry.read_at().unwrap_or(started), key.clone())).collect_vec()
            };
            let (count, batches) = (entries.len(), oldest_first(entries, T::BATCH, T::is_read_with));
            let reads = batches.iter().map(|keys| self.read(&aws, keys)).collect_vec();
            let failures: Vec<_> = futures::stream::iter(reads).buffer_unordered(READS_IN_FLIGHT).collect().await;

            // A sweep that AWS has throttled is soon over, but leaves entries as old as they were.
            if !failures.contains(&Some(Class::Throttled)) {
                last_whole = started;
            }
            let took = last_whole.elapsed();
            aws.metrics().sweep(&aws.location, T::NAME, count, took.max(interval), interval);
            match took > interval + HICCUP {
                true => overruns.lock().insert(T::NAME, took),
                false => overruns.lock().remove(T::NAME),
            };
        }
    }

    /// Says how it failed, if it did.
    async fn read(&self, aws: &Aws, keys: &[T::Key]) -> Option<Class> {
        let (mut batches, mut failure) = (vec![keys], None);
        while let Some(keys @ [_, others @ ..]) = batches.pop() {
            let begun = Instant::now();
            match Box::pin(T::read(aws, keys)).await {
                // One key that AWS refuses, perhaps from someone's spec, must not fail the rest.
                Err(error) if error.may_concern_request() && !others.is_empty() => {
                    batches.extend(keys.chunks(keys.len().div_ceil(2)));
                }
                found => {
                    failure = failure.or(found.as_ref().err().map(AwsError::class));
                    self.record(&aws.caller, keys, begun, found.map(BTreeMap::from_iter));
                }
            }
        }
        failure
    }

    fn record(&self, caller: &Caller, keys: &[T::Key], begun: Instant, mut found: Result<BTreeMap<T::Key, T>>) {
        let expects_no_change = *caller == Caller::Sweep && T::CADENCE != Cadence::Status;
        if let Err(error) = &found {
            tracing::warn!(table = T::NAME, %error, "could not read from AWS");
        }
        let (mut state, now, mut woken) = (self.state.lock(), Instant::now(), Vec::new());
        for key in keys {
            let Some(entry) = state.entries.get_mut(key) else {
                continue;
            };
            if let Ok(found) = &found
                && let Some(until) = entry.dispute(begun, found.get(key), expects_no_change, self.timing.poll())
            {
                state.schedule(key, until);
                continue;
            }
            woken.extend(entry.record(
                begun,
                now,
                found.as_mut().map(|found| found.remove(key)).map_err(|error| error.clone()),
            ));
            let retry = entry.retry_after().map(|after| now + after.min(self.timing.status));
            let again = retry.or_else(|| entry.followed_every().map(|every| self.next_tick(every)));
            if !entry.is_wanted() && entry.retry_after().is_some() {
                state.entries.remove(key);
            } else if let Some(at) = again.filter(|_| !entry.is_being_written()) {
                state.schedule(key, at);
            }
        }
        drop(state);
        self.work.notify_one();
        woken.iter().for_each(|watch| watch.wake());
    }
}

/// The gap between reads that have room to spare. It grows while they keep coming, so a burst of
/// work shares few reads and a lone change is not held up.
struct Spacing {
    gap: Duration,
    last: Instant,
}

impl Spacing {
    fn note_read(&mut self, had_room: bool, longest: Duration) {
        let busy = self.last.elapsed() < self.gap * 2 + Duration::from_millis(500);
        self.gap = if had_room && busy { (self.gap * 2).max(GATHER * 2).min(longest) } else { Duration::ZERO };
        self.last = Instant::now();
    }
}
