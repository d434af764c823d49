//! Which keys to read next, ahead of the sweep.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use tokio::time::Instant;

/// So many reads with room to spare are made at once, so that a lone change is not held up.
const BURST: u32 = 8;
/// A read of so many keys is for several objects, and takes one more token for each time that it has as many.
const CROWD: usize = 4;
/// Long enough for the lookups of one moment to share a read.
const GATHER: Duration = Duration::from_millis(10);

/// In the order in which keys get their place in a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// After a restart thousands wait for their first read, and a rollout should not queue behind them.
    Written,
    Asked,
    /// It is to be read again at a set time.
    Timed,
}

/// This is the one place where a read is delayed. A full batch goes at once. Any other needs a token, and
/// then takes whatever is queued. So a burst of work shares few reads.
pub struct ReadQueue<K> {
    batch: usize,
    /// How long it takes to get another token.
    refill: Duration,
    /// When all the tokens that have been taken will be back.
    refilled_at: Instant,
    /// When the read starts for which a token has been taken.
    token_at: Option<Instant>,
    queued: BTreeMap<K, (Urgency, Instant)>,
    /// For each urgency, in the order of their times.
    lanes: [BTreeSet<(Instant, K)>; 3],
}

impl<K: Clone + Ord> ReadQueue<K> {
    pub fn new(batch: usize, refill: Duration) -> Self {
        let refilled_at = Instant::now();
        Self { batch, refill, refilled_at, token_at: None, queued: BTreeMap::new(), lanes: Default::default() }
    }

    /// A better place that the key already has stands.
    pub fn push(&mut self, key: &K, urgency: Urgency, at: Instant) {
        let (urgency, at) = self.remove(key).map_or((urgency, at), |earlier| earlier.min((urgency, at)));
        self.queued.insert(key.clone(), (urgency, at));
        self.lanes[urgency as usize].insert((at, key.clone()));
    }

    pub fn remove(&mut self, key: &K) -> Option<(Urgency, Instant)> {
        let (key, (urgency, at)) = self.queued.remove_entry(key)?;
        self.lanes[urgency as usize].remove(&(at, key));
        Some((urgency, at))
    }

    /// When to start the next read.
    pub fn next_start(&mut self, now: Instant) -> Option<Instant> {
        let [written, asked, timed] = &self.lanes;
        let next_timed = timed.first().map(|(at, _)| *at);
        let for_the_waiting = match written.len() + asked.len() {
            0 => None,
            waiting if waiting >= self.batch => Some(now),
            _ => Some(self.token_at.unwrap_or_else(|| self.take_token(now))),
        };
        next_timed.into_iter().chain(for_the_waiting).min()
    }

    fn take_token(&mut self, now: Instant) -> Instant {
        self.refilled_at = self.refilled_at.max(now) + self.refill;
        let wait = (self.refilled_at - now).saturating_sub(self.refill * BURST);
        *self.token_at.insert(now + wait.max(GATHER))
    }

    /// The most urgent keys, sorted. Spare room goes to those that would be due later.
    pub fn take_batch(&mut self, now: Instant) -> Vec<K> {
        let [written, asked, timed] = &self.lanes;
        let due = timed.iter().take_while(|(at, _)| *at <= now);
        let later = timed.iter().skip_while(|(at, _)| *at <= now);
        let in_order = written.iter().chain(due).chain(asked).chain(later);
        let keys = in_order.take(self.batch).map(|(_, key)| key.clone()).sorted().collect_vec();
        for key in &keys {
            self.remove(key);
        }
        if self.token_at.take_if(|at| *at <= now).is_some() {
            let further = u32::try_from(keys.len() / CROWD).unwrap_or(BURST).min(BURST);
            let all_taken = self.refilled_at.max(now + self.refill * BURST);
            self.refilled_at = all_taken.min(self.refilled_at + self.refill * further);
        }
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REFILL: Duration = Duration::from_secs(10);

    #[test]
    fn what_was_written_comes_first_and_what_is_not_due_last() {
        let mut queue = ReadQueue::new(1, REFILL);
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let keys =
            [('a', Urgency::Timed, 9), ('b', Urgency::Asked, 1), ('c', Urgency::Timed, 3), ('d', Urgency::Written, 4)];
        for (key, urgency, second) in keys {
            queue.push(&key, urgency, at(second));
        }
        assert_eq!([(); 4].map(|()| queue.take_batch(at(5))), [['d'], ['c'], ['b'], ['a']]);
    }

    #[test]
    fn a_crowd_uses_up_the_burst_at_once_and_waits_no_longer_for_that() {
        let mut queue = ReadQueue::new(100, REFILL);
        let mut now = Instant::now();
        let mut waits = Vec::new();
        for _ in 0..4 {
            (0..50).for_each(|key| queue.push(&key, Urgency::Asked, now));
            let start = queue.next_start(now).unwrap();
            waits.push((start - now).as_secs_f64().round());
            now = start;
            queue.take_batch(now);
        }
        assert_eq!(waits, [0.0, 10.0, 10.0, 10.0]);
    }

    #[test]
    fn after_a_burst_only_a_full_batch_goes_without_waiting() {
        let mut queue = ReadQueue::new(3, REFILL);
        let mut now = Instant::now();
        let mut waits = Vec::new();
        for keys in std::iter::repeat_n("a", BURST as usize + 2).chain(["abc"]) {
            keys.chars().for_each(|key| queue.push(&key, Urgency::Asked, now));
            let start = queue.next_start(now).unwrap();
            waits.push((start - now).as_secs_f64().round());
            now = start;
            assert_eq!(queue.take_batch(now).len(), keys.len());
        }
        assert_eq!(waits, [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 10.0, 10.0, 0.0]);
    }
}
