//! What is in one account and region, read in batches for the whole fleet.
//!
//! A reconcile looks things up through a [`View`] and never waits: what is not known yet is
//! [`Unread::Pending`], and the view's owner is woken when it is. Everything that someone has looked
//! up is read again at intervals, and wakes them only if it changed.

mod agenda;
mod entry;
mod table;
mod watch;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::table::Table;
pub use self::watch::{Watch, settle};
use super::{Aws, AwsError, Class, Result};
use crate::runtime::Timing;

/// As [`Record::BATCH`]: one read lists everything, however many keys it is for.
pub const ALL: usize = usize::MAX;

/// So many writes at once are not yet a backlog.
const WRITES_OF_ONE_SERVICE: u32 = 5;
/// From this backlog on, an unhurried read waits as long as it may.
const FULL_BACKLOG: u32 = 8;
/// A sweep shows its overrun only when it ends, so for this many status intervals none may be known.
const INTERVALS_TO_FIRST_OVERRUN: u32 = 10;

/// One kind of fact about AWS, and how to read many of them at once.
pub trait Record: PartialEq + Send + Sync + Sized + 'static {
    type Key: Clone + Ord + Hash + Send + Sync + 'static;
    /// Names the table in metrics.
    const NAME: &'static str;
    /// The most keys that one read is given.
    const BATCH: usize;
    const CADENCE: Cadence = Cadence::Drift;

    /// A key that is left out of the result is absent.
    fn read(aws: &Aws, keys: &[Self::Key]) -> impl Future<Output = Result<Vec<(Self::Key, Self)>>> + Send;

    /// Whether one call can read both. Keys of which this holds have to sort next to each other.
    fn is_read_with(_one: &Self::Key, _other: &Self::Key) -> bool {
        true
    }

    /// Whether this reading can only have been taken after a write that started from `before`.
    fn shows_write(&self, before: &Self) -> bool {
        self != before
    }
}

/// How often a table is swept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cadence {
    Status,
    Drift,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unread {
    /// Not read yet, or not since it was last written.
    Pending,
    Failed(AwsError),
}

pub type Read<T> = Result<T, Unread>;

pub struct Inventory {
    aws: Aws,
    timing: Timing,
    started: Instant,
    tables: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    /// By table, how long its last sweep took, if that was longer than its interval.
    overruns: Arc<Mutex<HashMap<&'static str, Duration>>>,
    /// Those of all tables, most of which are waiting at a rate limit when there are many.
    writes: Arc<AtomicU32>,
    /// Dropping the inventory stops its readers.
    readers: Mutex<JoinSet<()>>,
}

impl Inventory {
    pub(super) fn new(aws: Aws, timing: Timing) -> Self {
        Self {
            aws,
            timing,
            started: Instant::now(),
            tables: Mutex::default(),
            overruns: Arc::default(),
            writes: Arc::default(),
            readers: Mutex::default(),
        }
    }

    /// The tables that the rate limits keep from being swept as often as they should be, or `None`
    /// while it is too early to tell.
    pub fn stretched(&self) -> Option<Vec<&'static str>> {
        let mut tables: Vec<_> = self.overruns.lock().keys().copied().collect();
        tables.sort_unstable();
        let is_early = self.started.elapsed() / INTERVALS_TO_FIRST_OVERRUN < self.timing.status;
        (!is_early || !tables.is_empty()).then_some(tables)
    }

    fn table<T: Record>(&self) -> Arc<Table<T>> {
        let start = || -> Arc<dyn Any + Send + Sync> {
            let table = Arc::new(Table::<T>::new(self.aws.clone(), self.timing, self.writes.clone()));
            let mut readers = self.readers.lock();
            readers.spawn(table.clone().serve());
            readers.spawn(table.clone().sweep(self.overruns.clone()));
            table
        };
        let table = self.tables.lock().entry(TypeId::of::<T>()).or_insert_with(start).clone();
        table.downcast().expect("tables are keyed by their type")
    }
}

#[derive(Clone)]
pub struct View {
    inventory: Arc<Inventory>,
    watch: Arc<Watch>,
    not_before: Option<Instant>,
    every: Option<Duration>,
    is_unhurried: bool,
}

impl View {
    pub fn new(inventory: Arc<Inventory>, watch: Arc<Watch>) -> Self {
        Self { inventory, watch, not_before: None, every: None, is_unhurried: false }
    }

    /// A view whose lookups last, and wake, as `watch` does.
    pub fn watched_by(&self, watch: Arc<Watch>) -> Self {
        Self { watch, ..self.clone() }
    }

    /// A view in which whatever was read before `instant` is read again first.
    pub fn since(&self, instant: Instant) -> Self {
        Self { not_before: self.not_before.max(Some(instant)), ..self.clone() }
    }

    /// A view in which nothing is older than `age`.
    pub fn no_older_than(&self, age: Duration) -> Self {
        Instant::now().checked_sub(age).map_or_else(|| self.clone(), |instant| self.since(instant))
    }

    /// Before this, a read that finds nothing may lag behind a write that an earlier process made.
    pub fn shows_absence_from(&self) -> Instant {
        self.inventory.started + self.inventory.timing.handover()
    }

    pub fn of_any_age(&self) -> Self {
        Self { not_before: None, ..self.clone() }
    }

    pub fn wants_fresh(&self) -> bool {
        self.not_before.is_some()
    }

    /// A view whose lookups are repeated at this interval, for what is expected to change soon.
    pub fn every(&self, interval: Duration) -> Self {
        Self { every: Some(interval), ..self.clone() }
    }

    /// A view whose reads wait for company while the account has a backlog. What trickles through
    /// one rate limit would otherwise cost each service its own reads of everything after it.
    pub fn unhurried(&self) -> Self {
        Self { is_unhurried: true, ..self.clone() }
    }

    fn leeway<T: Record>(&self) -> Duration {
        let writes = if self.is_unhurried && T::BATCH > 1 { self.inventory.writes.load(Ordering::Relaxed) } else { 0 };
        // Reads that depend on each other have to be fresh together.
        let longest = self.inventory.timing.freshness() / 3;
        longest * writes.saturating_sub(WRITES_OF_ONE_SERVICE).min(FULL_BACKLOG) / FULL_BACKLOG
    }

    pub fn get<T: Record>(&self, key: &T::Key) -> Read<Option<Arc<T>>> {
        self.inventory.table::<T>().get(key, &self.watch, self.not_before, self.every, self.leeway::<T>())
    }

    /// Looks up several at once, so that none waits for another's turn to be asked for.
    pub fn get_all<T: Record>(&self, keys: impl IntoIterator<Item = T::Key>) -> Read<Vec<Arc<T>>> {
        let found: Vec<_> = keys.into_iter().map(|key| self.get::<T>(&key)).collect();
        found.into_iter().filter_map(Result::transpose).collect()
    }

    /// Runs `write`. From now until a later read shows its result, the entry is pending.
    pub async fn write<T: Record, R>(&self, key: &T::Key, write: impl Future<Output = Result<R>>) -> Result<R> {
        let table = self.inventory.table::<T>();
        let mut writing = table.begin_write(key);
        let result = write.await;
        writing.may_have_happened = result.as_ref().err().is_none_or(|error| error.class() == Class::Unanswered);
        writing.leeway = self.leeway::<T>();
        result
    }

    /// Notes what a write's reply says in full, which saves reading it.
    pub fn note<T: Record>(&self, key: &T::Key, value: T) {
        self.inventory.table::<T>().note(key, value);
    }

    /// Has an entry read again soon, since a write elsewhere may have changed it.
    pub fn nudge<T: Record>(&self, key: &T::Key) {
        self.inventory.table::<T>().nudge(key, self.leeway::<T>());
    }
}
