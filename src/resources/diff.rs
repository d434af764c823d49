//! How a resource differs from what is wanted, as people are told of it.

use serde::Serialize;
use serde_json::Value;

use crate::api::compact;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub field: &'static str,
    pub from: Value,
    pub to: Value,
    /// Whether making it replaces the service's tasks.
    pub restarts: bool,
}

pub fn restart_tasks(changes: &[Change]) -> bool {
    changes.iter().any(|change| change.restarts)
}

/// Compares field by field. Each comparison says what the operation is to do, and notes it for people.
#[derive(Clone, Debug, Default)]
pub struct Diff {
    /// Changes that AWS accepts and never shows, which are left out for now.
    stuck: Vec<Change>,
    /// Every difference.
    pub needed: Vec<Change>,
    /// Those that the operation makes.
    pub due: Vec<Change>,
}

impl Diff {
    pub fn without(stuck: Vec<Change>) -> Self {
        Self { stuck, ..Self::default() }
    }

    /// Another comparison that leaves out the same changes.
    pub fn anew(&self) -> Self {
        Self::without(self.stuck.clone())
    }

    /// Whether the field is to be written.
    pub fn differs<T: PartialEq + Serialize>(&mut self, field: &'static str, live: T, wanted: T) -> bool {
        live != wanted && self.note(Change { field, from: compact(&live), to: compact(&wanted), restarts: false })
    }

    /// The same for a field whose change replaces the tasks.
    pub fn restarts<T: PartialEq + Serialize>(&mut self, field: &'static str, live: T, wanted: T) -> bool {
        live != wanted && self.note(Change { field, from: compact(&live), to: compact(&wanted), restarts: true })
    }

    /// The value to write, if any.
    pub fn field<T: Clone + PartialEq + Serialize>(&mut self, field: &'static str, live: &T, wanted: &T) -> Option<T> {
        self.differs(field, live, wanted).then(|| wanted.clone())
    }

    fn note(&mut self, change: Change) -> bool {
        let is_due = !self.stuck.contains(&change);
        if is_due {
            self.due.push(change.clone());
        }
        self.needed.push(change);
        is_due
    }
}
