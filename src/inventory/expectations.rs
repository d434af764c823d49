//! What a write leaves behind: what reads have to show before they are believed again.

use std::collections::BTreeSet;

use super::entry::{Check, Expectation};
use super::{Index, Inventory, Record};
use crate::aws::{AwsError, Class};
use crate::model::tags::{Retag, Tags};

type Handover = Box<dyn FnOnce(&Inventory, bool) + Send>;

/// An operation notes each expectation just before the call that is to bring it about.
#[derive(Default)]
pub struct Expectations {
    noted: Vec<Handover>,
    /// The place in `noted` of the one whose call was made last.
    latest: Option<usize>,
}

impl Expectations {
    pub fn present<T: Record>(&mut self, key: &T::Key) {
        self.becomes::<T>(key, |found| found.is_some());
    }

    pub fn absent<T: Record>(&mut self, key: &T::Key) {
        self.becomes::<T>(key, |found| found.is_none());
    }

    /// Replaces all that was expected of the record.
    pub fn becomes<T: Record>(&mut self, key: &T::Key, holds: impl Fn(Option<&T>) -> bool + Send + 'static) {
        self.check::<T>(key, Check { part: None, holds: Box::new(holds) });
    }

    /// Replaces what earlier writes expected of this `part` of a record.
    pub fn shows<T: Record>(&mut self, key: &T::Key, part: &str, holds: impl Fn(&T) -> bool + Send + 'static) {
        self.holds::<T>(key, part, move |found| found.is_some_and(&holds));
    }

    /// The same for a record that may be absent, such as a list that has lost its last member.
    pub fn holds<T: Record>(&mut self, key: &T::Key, part: &str, holds: impl Fn(Option<&T>) -> bool + Send + 'static) {
        self.check::<T>(key, Check { part: Some(part.into()), holds: Box::new(holds) });
    }

    pub fn retagged<T: Record>(&mut self, key: &T::Key, retag: &Retag, tags_of: fn(&T) -> &Tags) {
        let retag = retag.clone();
        self.shows::<T>(key, "tags", move |found| retag.is_shown_by(tags_of(found)));
    }

    /// For a write whose effect cannot be foretold: any later read will do.
    pub fn read_again<T: Record>(&mut self, key: &T::Key) {
        self.note::<T>(key, Expectation::ReadAgain);
    }

    fn check<T: Record>(&mut self, key: &T::Key, check: Check<T>) {
        let key = key.clone();
        self.latest = Some(self.noted.len());
        self.noted.push(Box::new(move |inventory, was_refused| {
            // A refusal may mean that the reading is out of date.
            let expectation = if was_refused { Expectation::ReadAgain } else { Expectation::Holds(check) };
            inventory.table::<T>().expect(&key, expectation);
        }));
    }

    /// Notes what a reply has said in full, which saves reading it.
    pub fn known<T: Record>(&mut self, key: &T::Key, value: T) {
        self.note::<T>(key, Expectation::Known(value));
    }

    /// Notes that a reply has shown what was expected of a record. Reads that lag behind it are still not believed.
    pub fn replied<T: Record>(&mut self, key: &T::Key, amend: impl Fn(Option<&T>) -> T + Send + 'static) {
        self.note::<T>(key, Expectation::Replied(Box::new(amend)));
    }

    /// Adds a name to an index, though its reads may not show that yet.
    pub fn listed<T: Index>(&mut self, key: &T::Key, name: &str) {
        let name = BTreeSet::from([name.to_owned()]);
        self.amend::<T>(key, move |names| names | &name);
    }

    pub fn unlisted<T: Index>(&mut self, key: &T::Key, gone: BTreeSet<String>) {
        self.amend::<T>(key, move |names| names - &gone);
    }

    fn amend<T: Index>(&mut self, key: &T::Key, edit: impl Fn(&BTreeSet<String>) -> BTreeSet<String> + Send + 'static) {
        let amend = move |index: Option<&T>| T::from(edit(index.map_or(&BTreeSet::new(), T::as_ref)));
        self.note::<T>(key, Expectation::Amended(Box::new(amend)));
    }

    fn note<T: Record>(&mut self, key: &T::Key, expectation: Expectation<T>) {
        let key = key.clone();
        self.noted.push(Box::new(move |inventory, _| inventory.table::<T>().expect(&key, expectation)));
    }

    /// Hands them over once the calls have been made. A call that AWS has refused brings nothing about,
    /// but one that it has not answered may.
    pub fn hand_to(self, inventory: &Inventory, error: Option<&AwsError>) {
        let was_refused = error.is_some_and(|error| error.class() != Class::Unanswered);
        for (place, handover) in self.noted.into_iter().enumerate() {
            handover(inventory, was_refused && Some(place) == self.latest);
        }
    }
}
