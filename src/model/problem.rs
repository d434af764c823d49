//! What is wrong with a spec.

use std::fmt::{self, Display};

use itertools::Itertools;

// Messages quote the spec, and have to fit into a condition however large that is.
const MAX_PROBLEMS: usize = 200;
const MAX_TEXT_BYTES: usize = 1000;
const MAX_CHOICES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// All the problems of one spec, so that a user can mend them in one go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn one(field: impl Display, message: impl Display) -> Self {
        let mut problems = Self::default();
        problems.add(field, message);
        problems
    }

    pub fn add(&mut self, field: impl Display, message: impl Display) {
        if !self.is_full() {
            self.0.push(Problem { field: abridged(field.to_string()), message: abridged(message.to_string()) });
        }
    }

    pub fn add_all(&mut self, others: Self) {
        for Problem { field, message } in others.0 {
            self.add(field, message);
        }
    }

    pub fn without_repeats(self) -> Self {
        Self(self.0.into_iter().unique().collect())
    }

    /// Whether further problems would be dropped.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_PROBLEMS
    }

    /// Passes a value on, or notes the problem with `field`.
    pub fn take<T>(&mut self, field: impl Display, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.add(field, message)).ok()
    }

    /// The same problems, for a spec that is at `path`.
    pub fn under(mut self, path: &str) -> Self {
        for problem in &mut self.0 {
            if let Some(rest) = problem.field.strip_prefix("spec") {
                problem.field = format!("{path}{rest}");
            }
        }
        self
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 10;
        write!(f, "{}", self.0.iter().take(SHOWN).format("; "))?;
        match self.0.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more if self.is_full() => write!(f, "; and at least {more} more"),
            more => write!(f, "; and {more} more"),
        }
    }
}

impl std::error::Error for Problems {}

/// Cuts out the middle, since a message starts with the fault and ends with the advice.
fn abridged(text: String) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text;
    }
    let head = text.floor_char_boundary(MAX_TEXT_BYTES / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_TEXT_BYTES / 2);
    format!("{}…{}", &text[..head], &text[tail..])
}

/// Lists the valid choices in a message.
pub(super) fn choices(items: impl IntoIterator<Item = impl Display>) -> String {
    match items.into_iter().take(MAX_CHOICES).join(", ") {
        list if list.is_empty() => "there are none".into(),
        list => format!("choose from {list}"),
    }
}
