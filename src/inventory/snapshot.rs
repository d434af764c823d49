//! The facts of one pass. The first answer for a key stands until the pass ends.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::entry::{Answer, Demand, Reading};
use super::{Eventually, Index, Inventory, NotYet, Record, Subscription, all_found};
use crate::model::arn::Location;
use crate::runtime::Timing;

type Answers<T> = BTreeMap<<T as Record>::Key, Answer<T>>;

/// Its clones give the same answers, and differ in how recent they want them to be.
#[derive(Clone)]
pub struct Snapshot {
    /// Without one, whatever has not been filled in is absent.
    inventory: Option<Arc<Inventory>>,
    answers: Arc<Mutex<HashMap<TypeId, Box<dyn Any + Send>>>>,
    subscription: Arc<Subscription>,
    demand: Demand,
    pub taken: Instant,
    pub location: Arc<Location>,
    /// The ARN that AWS knows the reader by.
    pub principal: Arc<str>,
}

impl Snapshot {
    pub fn new(inventory: Arc<Inventory>, subscription: Arc<Subscription>) -> Self {
        Self {
            location: inventory.aws.location.clone(),
            principal: inventory.aws.principal.clone(),
            inventory: Some(inventory),
            answers: Arc::default(),
            subscription,
            demand: Demand::default(),
            taken: Instant::now(),
        }
    }

    /// Runs `pass` on a new snapshot each time that something it looked up changes, until it is no longer
    /// reading. This is for commands, which have no controller to wake them.
    pub async fn until_read<T>(
        inventory: &Arc<Inventory>,
        mut pass: impl FnMut(Self) -> Eventually<T>,
    ) -> Eventually<T> {
        let woken = Arc::new(Notify::new());
        let waker = woken.clone();
        let subscription = Subscription::new(move || waker.notify_one());
        loop {
            match pass(Self::new(inventory.clone(), subscription.clone())) {
                Err(NotYet::Reading) => woken.notified().await,
                answer => return answer,
            }
        }
    }

    /// The same facts under a subscription of their own: they stay up to date for as long as that is kept.
    pub fn subscribed_apart(&self) -> (Self, Arc<Subscription>) {
        let subscription = self.subscription.sibling();
        (Self { subscription: subscription.clone(), ..self.clone() }, subscription)
    }

    /// Only a read that began after `instant` counts.
    pub fn since(&self, instant: Instant) -> Self {
        self.demanding(Demand { since: self.demand.since.max(Some(instant)), ..self.demand })
    }

    pub fn no_older_than(&self, age: Duration) -> Self {
        self.demanding(Demand { current_at: self.demand.current_at.max(self.taken.checked_sub(age)), ..self.demand })
    }

    /// With only such facts as a deletion may rest on.
    pub fn fresh(&self) -> Self {
        self.no_older_than(Timing::FRESHNESS)
    }

    pub fn of_any_age(&self) -> Self {
        self.demanding(Demand { since: None, current_at: None, ..self.demand })
    }

    /// Its lookups are repeated at this interval, for what is expected to change soon.
    pub fn every(&self, interval: Duration) -> Self {
        self.demanding(Demand { every: Some(interval), ..self.demand })
    }

    /// Whether what has never been read may wait for others' lookups, as when a restart finds an object settled.
    pub fn in_background(&self, is_background: bool) -> Self {
        self.demanding(Demand { is_background, ..self.demand })
    }

    /// Whether a background pass is to go on without this record for now. It is woken once that has been read.
    pub fn defers<T: Record>(&self, key: &T::Key) -> bool {
        self.demand.can_wait()
            && matches!(self.demanding(Demand { is_optional: true, ..self.demand }).get::<T>(key), Err(NotYet::Reading))
    }

    fn demanding(&self, demand: Demand) -> Self {
        Self { demand, ..self.clone() }
    }

    pub fn wants_fresh(&self) -> bool {
        self.demand.wants_fresh()
    }

    /// Before this, a read that finds nothing may lag behind a write that an earlier process made.
    pub fn shows_absence_from(&self) -> Instant {
        self.inventory.as_ref().map_or(self.taken, |inventory| inventory.started + inventory.timing.consistency)
    }

    pub fn get<T: Record>(&self, key: &T::Key) -> Eventually<Option<Arc<T>>> {
        self.with_answers::<T, _>(|answers| {
            let first = answers.get(key).cloned();
            let answer = match &self.inventory {
                Some(inventory) => inventory.table::<T>().look_up(key, &self.subscription, self.demand, first),
                None => first.unwrap_or_else(|| Ok(Reading::taken_at(self.taken, None))),
            };
            answers.insert(key.clone(), answer.clone());
            self.demand.judge(&answer)
        })
    }

    pub fn get_all<T: Record>(&self, keys: impl IntoIterator<Item = T::Key>) -> Eventually<Vec<Arc<T>>> {
        all_found(keys.into_iter().map(|key| self.get::<T>(&key)))
    }

    pub fn names<T: Index>(&self, key: &T::Key) -> Eventually<BTreeSet<String>> {
        Ok(self.get::<T>(key)?.map(|index| T::as_ref(&index).clone()).unwrap_or_default())
    }

    fn with_answers<T: Record, R>(&self, work: impl FnOnce(&mut Answers<T>) -> R) -> R {
        let mut all = self.answers.lock();
        let answers = all.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(Answers::<T>::new()));
        work(answers.downcast_mut().expect("answers are keyed by their type"))
    }
}

#[cfg(test)]
impl Snapshot {
    /// An account with nothing in it.
    pub fn empty(location: Location) -> Self {
        Self {
            location: Arc::new(location),
            principal: "the operator".into(),
            inventory: None,
            answers: Arc::default(),
            subscription: Subscription::new(|| ()),
            demand: Demand::default(),
            taken: Instant::now(),
        }
    }

    pub fn put<T: Record>(&self, key: T::Key, value: T) {
        let reading = Reading::taken_at(self.taken, Some(Arc::new(value)));
        self.with_answers::<T, _>(|answers| answers.insert(key, Ok(reading)));
    }

    pub fn withhold<T: Record>(&self, key: T::Key, why: NotYet) {
        self.with_answers::<T, _>(|answers| answers.insert(key, Err(why)));
    }
}
