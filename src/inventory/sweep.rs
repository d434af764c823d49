//! The reads that nobody is waiting for: of everything at intervals, and of what a restart has left unread.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use itertools::Itertools;
use tokio::time::{Instant, sleep, sleep_until};

use super::table::{READS_IN_FLIGHT, Table};
use super::{Cadence, Record};
use crate::aws::{Caller, Class};

/// A sweep that overruns by no more is not blamed on the rate limits.
const HICCUP: Duration = Duration::from_secs(5);
/// Long enough for the first passes of many objects to share their reads.
const GATHER: Duration = Duration::from_millis(100);

impl<T: Record> Table<T> {
    /// Reads everything that anyone still subscribes to, at the table's interval or as soon after as the
    /// rate limits allow.
    pub async fn sweep(self: Arc<Self>) {
        let timing = self.timing;
        let interval = if T::CADENCE == Cadence::Status { timing.status } else { timing.drift };
        let mut started = Instant::now();
        let mut last_whole = started;
        for round in 0.. {
            sleep_until(started + interval).await;
            started = Instant::now();
            let entries = self.wanted_entries(started);
            if T::CADENCE == Cadence::Never {
                continue;
            }
            let entries = self.due_in(round, entries, started);
            let count = entries.len();
            // A sweep that AWS has throttled is soon over, but leaves entries as old as they were.
            if !self.read_in_background(entries, READS_IN_FLIGHT).await.contains(&Class::Throttled) {
                last_whole = started;
            }
            let took = last_whole.elapsed();
            self.aws.metrics().sweep(&self.aws.location, T::NAME, count, took.max(interval), interval);
            if took > interval + HICCUP {
                self.shared.overruns.lock().insert(T::NAME);
            } else {
                self.shared.overruns.lock().remove(T::NAME);
            }
        }
    }

    /// Of the entries whose changes are announced, each sweep reads only a share.
    fn due_in(&self, round: usize, mut entries: Vec<(Instant, T::Key)>, now: Instant) -> Vec<(Instant, T::Key)> {
        if T::CADENCE != Cadence::Status {
            return entries;
        }
        let clusters = self.shared.feeds.announced_clusters(now);
        let turns = Turns { batch: T::BATCH, interval: self.timing.status, oldest: self.timing.rare_status() };
        let mut position = 0;
        entries.retain(|(read_at, key)| {
            if !T::announced_as(key).is_some_and(|(cluster, _)| clusters.iter().any(|it| it == cluster)) {
                return true;
            }
            position += 1;
            turns.is_due(position - 1, round, now - *read_at)
        });
        entries
    }

    /// Reads what background lookups have asked for. A lookup that is more urgent does not wait for this.
    pub async fn catch_up(self: Arc<Self>) {
        // A call for each key would otherwise crowd out the listings that share its rate limit.
        let in_flight = if T::BATCH == 1 { 1 } else { READS_IN_FLIGHT };
        loop {
            self.has_unread.notified().await;
            sleep(GATHER).await;
            let now = Instant::now();
            let entries = self.take_unread().into_iter().map(|key| (now, key)).collect();
            self.read_in_background(entries, in_flight).await;
        }
    }

    /// Returns how the reads have failed.
    async fn read_in_background(&self, entries: Vec<(Instant, T::Key)>, in_flight: usize) -> Vec<Class> {
        let aws = self.aws.on_behalf_of(Caller::Sweep);
        let batches = oldest_first(entries, T::BATCH, T::is_read_with);
        let reads = batches.iter().map(|keys| self.read(&aws, keys)).collect_vec();
        let failures: Vec<_> = futures::stream::iter(reads).buffer_unordered(in_flight).collect().await;
        failures.into_iter().flatten().collect()
    }
}

/// Spreads the rare reads of a table evenly over its sweeps, in whole batches.
struct Turns {
    batch: usize,
    interval: Duration,
    /// How old a reading may become.
    oldest: Duration,
}

impl Turns {
    fn is_due(&self, position: usize, round: usize, age: Duration) -> bool {
        let rounds = (self.oldest.div_duration_f64(self.interval) as usize).max(1);
        // An entry can miss its turn when others come or go before it.
        position / self.batch % rounds == round % rounds || age + self.interval / 2 >= self.oldest
    }
}

/// The batches of a sweep over `entries`, which are sorted by key and have the time of their last
/// reading. In any other order, what was read first could be read last and be two intervals old.
fn oldest_first<K: Clone + Ord>(
    mut entries: Vec<(Instant, K)>,
    size: usize,
    is_read_with: fn(&K, &K) -> bool,
) -> Vec<Vec<K>> {
    let groups = entries.chunk_by_mut(|one, next| is_read_with(&one.1, &next.1));
    let batches = groups.flat_map(|group| {
        group.sort_unstable();
        group.chunks(size)
    });
    batches.sorted().map(|batch| batch.iter().map(|(_, key)| key.clone()).sorted().collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_begins_with_the_oldest_and_keeps_together_what_one_call_reads() {
        let start = Instant::now();
        let read = [(9, "a1"), (4, "a2"), (1, "a3"), (8, "a4"), (2, "b1")];
        let entries = read.map(|(second, key)| (start + Duration::from_secs(second), key));
        let batches = oldest_first(entries.into(), 2, |one, other| one[..1] == other[..1]);
        assert_eq!(batches, [vec!["a2", "a3"], vec!["b1"], vec!["a1", "a4"]]);
    }

    #[test]
    fn rare_reads_take_turns_by_the_batch_and_none_gets_too_old() {
        let seconds = Duration::from_secs;
        let turns = Turns { batch: 10, interval: seconds(30), oldest: seconds(300) };
        let due = |round, age| (0..120).filter(|position| turns.is_due(*position, round, seconds(age))).collect_vec();
        assert_eq!(due(1, 270), (10..20).chain(110..120).collect_vec());
        assert_eq!(due(13, 270), (30..40).collect_vec());
        assert_eq!(due(13, 290).len(), 120);
    }
}
