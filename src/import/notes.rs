//! What the reader of an imported manifest has to know.

use std::fmt::Display;

use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// A blank that a template or a pipeline was to fill in.
    Placeholder,
    /// What `validate` will say, placeholders aside.
    Problem,
    NotCarried,
    /// Carried in another form, or assumed because the input does not say.
    Changed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Note {
    pub kind: Kind,
    /// The manifest's field if it starts with `spec`, else the input's.
    pub field: String,
    pub message: String,
}

#[derive(Clone, Default)]
pub struct Notes(Vec<Note>);

impl Notes {
    pub fn add(&mut self, kind: Kind, field: impl Display, message: impl Display) {
        self.0.push(Note { kind, field: field.to_string(), message: message.to_string() });
    }

    pub fn not_carried(&mut self, field: impl Display, why: impl Display) {
        self.add(Kind::NotCarried, field, why);
    }

    pub fn changed(&mut self, field: impl Display, how: impl Display) {
        self.add(Kind::Changed, field, how);
    }

    pub fn has(&self, kind: Kind, field: &str, start: &str) -> bool {
        self.0.iter().any(|note| note.kind == kind && note.field == field && note.message.starts_with(start))
    }

    pub fn append(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    /// The first notes, to end an error with when there is no manifest to go with them.
    pub fn reasons(&self) -> String {
        let reason = |note: &Note| format!("; {}: {}", note.field, note.message);
        self.0.iter().take(3).map(reason).collect()
    }

    pub fn into_list(self) -> Vec<Note> {
        let notes = self.0.into_iter().unique();
        notes.sorted_by_key(|note| note.kind).collect()
    }
}
