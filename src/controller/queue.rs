//! Which object to decide for next. Unlike kube's scheduler it has a fixed order, so a simulation replays.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub struct WorkQueue<K> {
    due: Mutex<Due<K>>,
    changed: Notify,
}

struct Due<K> {
    by_key: BTreeMap<K, Instant>,
    by_time: BTreeSet<(Instant, K)>,
}

impl<K> Default for WorkQueue<K> {
    fn default() -> Self {
        Self { due: Mutex::new(Due { by_key: BTreeMap::new(), by_time: BTreeSet::new() }), changed: Notify::new() }
    }
}

impl<K: Clone + Ord> WorkQueue<K> {
    pub fn wake(&self, key: K) {
        self.wake_at(key, Instant::now());
    }

    /// An earlier time that the key already has stands.
    pub fn wake_at(&self, key: K, at: Instant) {
        let mut due = self.due.lock();
        match due.by_key.get(&key).copied() {
            Some(earlier) if earlier <= at => return,
            Some(later) => drop(due.by_time.remove(&(later, key.clone()))),
            None => {}
        }
        due.by_key.insert(key.clone(), at);
        due.by_time.insert((at, key));
        self.changed.notify_one();
    }

    /// Nothing is lost if this is cancelled.
    pub async fn next(&self) -> K {
        loop {
            match self.take_due() {
                Ok(key) => return key,
                Err(Some(at)) => drop(timeout_at(at, self.changed.notified()).await),
                Err(None) => self.changed.notified().await,
            }
        }
    }

    /// Or when the next is due.
    fn take_due(&self) -> Result<K, Option<Instant>> {
        let mut due = self.due.lock();
        let (at, key) = due.by_time.first().cloned().ok_or(None)?;
        if at > Instant::now() {
            return Err(Some(at));
        }
        due.by_time.pop_first();
        due.by_key.remove(&key);
        Ok(key)
    }
}
