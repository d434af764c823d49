//! What is in one account and region, read in batches for the whole fleet.
//!
//! A pass looks things up in a [`Snapshot`] and never waits: what is not known is [`NotYet::Reading`], and
//! the pass's owner is woken when it is. Everything that someone has looked up is read again at intervals,
//! and wakes them only if it changed. A write leaves [`Expectations`], which tell lagging reads from true ones.
//! An event leaves a [`Hint`], which only brings a read forward.

mod entry;
mod expectations;
mod feed;
mod hint;
mod queue;
mod snapshot;
mod subscription;
mod sweep;
mod table;

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use self::expectations::Expectations;
use self::feed::Feeds;
pub use self::feed::{Feed, FeedState};
use self::hint::ConfirmedCalls;
pub use self::hint::{Hint, OutsideCall};
pub use self::snapshot::Snapshot;
pub use self::subscription::Subscription;
use self::table::{AnyTable, Table};
use crate::api::{ConditionDetail, Reason};
use crate::aws::{Aws, AwsError, Class, Result};
use crate::model::arn::Location;
use crate::runtime::Timing;

/// As [`Record::BATCH`]: one read lists everything, however many keys it is for.
pub const ALL: usize = usize::MAX;
/// A sweep shows its overrun only when it ends, so for this many status intervals none may be known.
const INTERVALS_TO_FIRST_OVERRUN: u32 = 10;

/// One kind of fact about AWS, and how to read many of them at once.
pub trait Record: PartialEq + Send + Sync + Sized + 'static {
    type Key: Clone + Ord + Send + Sync + 'static;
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

    /// The key of a listing that includes what this key finds. The two are read together, and share their objects.
    fn parent(_key: &Self::Key) -> Option<Self::Key> {
        None
    }

    /// Whether someone's call may have changed it. A wrong yes costs a few reads, and a wrong no a drift interval.
    fn is_changed_by(_key: &Self::Key, _known: Option<&Self>, _call: &OutsideCall) -> bool {
        false
    }

    /// The cluster and the service in the events that announce its changes, if ECS sends any.
    fn announced_as(_key: &Self::Key) -> Option<(&str, &str)> {
        None
    }

    /// Whether ECS must have sent an event for what differs.
    fn is_announced_change_from(&self, _earlier: &Self) -> bool {
        false
    }
}

/// The names of some objects, which say where to look for them. Each object itself is kept once, by its name.
pub trait Index: Record + From<BTreeSet<String>> + AsRef<BTreeSet<String>> {}

impl<T: Record + From<BTreeSet<String>> + AsRef<BTreeSet<String>>> Index for T {}

/// How often a table is read again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cadence {
    Status,
    Drift,
    /// What it holds cannot change.
    Never,
}

/// Why a question has no answer, or a pass can go no further.
#[derive(Clone, Debug, PartialEq)]
pub enum NotYet {
    /// The inventory has yet to read something, and will wake whoever asked.
    Reading,
    Unreadable(AwsError),
    /// Time will mend it.
    Waiting(ConditionDetail),
    /// It needs a person, or something outside to change.
    Stalled(ConditionDetail),
}

pub type Eventually<T> = Result<T, NotYet>;

impl NotYet {
    pub fn waiting(reason: Reason, message: impl std::fmt::Display) -> Self {
        Self::Waiting(ConditionDetail::new(reason, message))
    }

    pub fn stalled(reason: Reason, message: impl std::fmt::Display) -> Self {
        Self::Stalled(ConditionDetail::new(reason, message))
    }

    /// What to say of it, unless it is only a read that is under way.
    pub fn detail(&self) -> Option<ConditionDetail> {
        match self {
            Self::Reading => None,
            Self::Unreadable(error) => Some(error.into()),
            Self::Waiting(detail) | Self::Stalled(detail) => Some(detail.clone()),
        }
    }

    pub fn is_stalled(&self) -> bool {
        match self {
            Self::Reading | Self::Waiting(_) => false,
            Self::Unreadable(error) => !error.is_passing(),
            Self::Stalled(_) => true,
        }
    }
}

impl From<&AwsError> for ConditionDetail {
    fn from(error: &AwsError) -> Self {
        let reason = match error.class() {
            Class::Throttled => Reason::Throttled,
            Class::Unanswered | Class::Transient => Reason::Retrying,
            Class::Denied => Reason::AccessDenied,
            Class::Quota => Reason::QuotaExceeded,
            Class::Blocked | Class::Invalid | Class::Unknown => Reason::AwsError,
        };
        Self::new(reason, error)
    }
}

/// Does without what cannot be read, but waits for what is being read.
pub fn if_readable<T>(answer: Eventually<T>) -> Eventually<Option<T>> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(NotYet::Unreadable(_)) => Ok(None),
        Err(not_yet) => Err(not_yet),
    }
}

/// What several lookups have found. All are made before any is judged, so that they are read together.
pub fn all_found<T>(lookups: impl IntoIterator<Item = Eventually<Option<T>>>) -> Eventually<Vec<T>> {
    Vec::from_iter(lookups).into_iter().filter_map(Result::transpose).collect()
}

pub struct Inventory {
    aws: Aws,
    timing: Timing,
    started: Instant,
    tables: Mutex<BTreeMap<TypeId, Arc<dyn AnyTable>>>,
    shared: Arc<Shared>,
    /// Dropping the inventory stops its readers.
    readers: Mutex<JoinSet<()>>,
}

/// What the tables have in common.
#[derive(Default)]
struct Shared {
    /// The tables whose last sweep took longer than their interval.
    overruns: Mutex<BTreeSet<&'static str>>,
    feeds: Feeds,
    confirmed_calls: ConfirmedCalls,
}

impl Inventory {
    pub fn new(aws: Aws, timing: Timing) -> Self {
        let started = Instant::now();
        Self { aws, timing, started, tables: Mutex::default(), shared: Arc::default(), readers: Mutex::default() }
    }

    pub fn location(&self) -> &Location {
        &self.aws.location
    }

    /// The tables that the rate limits keep from being swept as often as they should be, or `None`
    /// while it is too early to tell.
    pub fn stretched(&self) -> Option<Vec<&'static str>> {
        let tables = Vec::from_iter(self.shared.overruns.lock().iter().copied());
        let is_early = self.started.elapsed() / INTERVALS_TO_FIRST_OVERRUN < self.timing.status;
        (!is_early || !tables.is_empty()).then_some(tables)
    }

    /// Its cluster's services are polled rarely while it is kept and its events arrive.
    pub fn add_feed(&self, feed: Feed) -> Arc<Feed> {
        let feed = Arc::new(feed);
        self.shared.feeds.add(&feed);
        feed
    }

    pub fn feeds(&self) -> &Feeds {
        &self.shared.feeds
    }

    /// Has a record read soon, and says whether anyone had looked it up.
    pub fn hint<T: Record>(&self, key: &T::Key, hint: Hint) -> bool {
        self.table::<T>().hint(key, hint)
    }

    /// The same for every record that a call may have changed.
    pub fn hint_call(&self, call: &OutsideCall) -> bool {
        let call = Arc::new(call.clone());
        let tables = Vec::from_iter(self.tables.lock().values().cloned());
        tables.iter().filter(|table| table.hint_call(&call)).count() > 0
    }

    pub fn confirmed_calls(&self) -> &ConfirmedCalls {
        &self.shared.confirmed_calls
    }

    fn table<T: Record>(&self) -> Arc<Table<T>> {
        let start = || -> Arc<dyn AnyTable> {
            let table = Arc::new(Table::<T>::new(self.aws.clone(), self.timing, self.shared.clone()));
            let mut readers = self.readers.lock();
            readers.spawn(table.clone().serve());
            readers.spawn(table.clone().sweep());
            readers.spawn(table.clone().catch_up());
            table
        };
        let table: Arc<dyn Any + Send + Sync> =
            self.tables.lock().entry(TypeId::of::<T>()).or_insert_with(start).clone();
        table.downcast().expect("tables are keyed by their type")
    }
}
