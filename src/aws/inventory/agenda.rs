//! Which keys to read next: ahead of the sweep, and in it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use tokio::time::Instant;

pub struct Agenda<K> {
    /// When each key is due, and its lane.
    due: BTreeMap<K, (Instant, usize)>,
    /// The keys that were written, then the rest: after a restart thousands wait for their first
    /// read, and a rollout should not queue behind them.
    lanes: [BTreeSet<(Instant, K)>; 2],
    being_read: BTreeSet<K>,
}

impl<K> Default for Agenda<K> {
    fn default() -> Self {
        Self { due: BTreeMap::new(), lanes: [BTreeSet::new(), BTreeSet::new()], being_read: BTreeSet::new() }
    }
}

impl<K: Clone + Ord> Agenda<K> {
    /// An earlier time that the key already has stands.
    pub fn schedule(&mut self, key: &K, at: Instant, was_written: bool) {
        let at = self.cancel(key).map_or(at, |earlier| earlier.min(at));
        let lane = usize::from(!was_written);
        self.due.insert(key.clone(), (at, lane));
        self.lanes[lane].insert((at, key.clone()));
    }

    pub fn cancel(&mut self, key: &K) -> Option<Instant> {
        let (key, (at, lane)) = self.due.remove_entry(key)?;
        self.lanes[lane].remove(&(at, key));
        Some(at)
    }

    pub fn is_being_read(&self, key: &K) -> bool {
        self.being_read.contains(key)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.readable().filter_map(|mut lane| lane.next()).map(|(at, _)| *at).min()
    }

    /// The most urgent keys, sorted. Spare room goes to those that would be due later.
    pub fn begin_read(&mut self, now: Instant, limit: usize) -> Vec<K> {
        let due = self.readable().flat_map(|lane| lane.take_while(|(at, _)| *at <= now));
        let later = self.readable().flat_map(|lane| lane.skip_while(|(at, _)| *at <= now));
        let keys = due.chain(later).take(limit).map(|(_, key)| key.clone()).sorted().collect_vec();
        for key in &keys {
            self.cancel(key);
            self.being_read.insert(key.clone());
        }
        keys
    }

    pub fn end_read(&mut self, keys: &[K]) {
        for key in keys {
            self.being_read.remove(key);
        }
    }

    fn readable(&self) -> impl Iterator<Item = impl Iterator<Item = &(Instant, K)>> {
        self.lanes.iter().map(|lane| lane.iter().filter(|(_, key)| !self.is_being_read(key)))
    }
}

/// The batches of a sweep over `entries`, which are sorted by key and have the time of their last
/// reading. In any other order, what was read first could be read last and be two intervals old.
pub fn oldest_first<K: Clone + Ord>(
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
    use std::time::Duration;

    use super::*;

    #[test]
    fn what_is_due_comes_first_and_of_that_what_was_written() {
        let (mut agenda, start) = (Agenda::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        for (key, second, was_written) in [('a', 9, false), ('b', 8, true), ('c', 1, false), ('d', 2, true)] {
            agenda.schedule(&key, at(second), was_written);
        }
        assert_eq!(agenda.next_due(), Some(at(1)));
        assert_eq!([1, 1, 1, 5].map(|limit| agenda.begin_read(at(5), limit)), [['d'], ['c'], ['b'], ['a']]);
    }

    #[test]
    fn a_sweep_begins_with_the_oldest_and_keeps_together_what_one_call_reads() {
        let start = Instant::now();
        let read = [(9, "a1"), (4, "a2"), (1, "a3"), (8, "a4"), (2, "b1")];
        let entries = read.map(|(second, key)| (start + Duration::from_secs(second), key));
        let batches = oldest_first(entries.into(), 2, |one, other| one[..1] == other[..1]);
        assert_eq!(batches, [vec!["a2", "a3"], vec!["b1"], vec!["a1", "a4"]]);
    }

    #[test]
    fn a_key_is_not_read_twice_at_once() {
        let (mut agenda, now) = (Agenda::default(), Instant::now());
        agenda.schedule(&'a', now, false);
        let keys = agenda.begin_read(now, 1);
        agenda.schedule(&'a', now, true);
        assert_eq!(agenda.next_due(), None);
        agenda.end_read(&keys);
        assert_eq!(agenda.next_due(), Some(now));
    }
}
