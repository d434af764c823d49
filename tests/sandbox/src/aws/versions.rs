//! Past versions of the state, from which lagging reads are answered.

use std::{
    collections::VecDeque,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

/// A value that versions share. It is copied only if it is changed while an older version holds it.
#[derive(Clone, Default)]
pub struct Shared<T>(Arc<T>);

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

#[derive(Default)]
pub struct Versions<T> {
    current: T,
    /// Oldest first, each with the time at which it was replaced.
    past: VecDeque<(Instant, T)>,
}

impl<T: Clone> Versions<T> {
    pub fn new(current: T) -> Self {
        Self { current, past: VecDeque::new() }
    }

    /// Keeps the present version for `kept`, and returns the one that replaces it.
    pub fn change(&mut self, kept: Duration) -> &mut T {
        let now = Instant::now();
        while self.past.front().is_some_and(|(replaced, _)| now - *replaced >= kept) {
            self.past.pop_front();
        }
        if !kept.is_zero() && self.past.back().is_none_or(|(replaced, _)| *replaced < now) {
            self.past.push_back((now, self.current.clone()));
        }
        &mut self.current
    }

    /// The version of `age` ago, or else the oldest that was kept.
    pub fn at(&self, age: Duration) -> &T {
        let now = Instant::now();
        let position = self.past.partition_point(|(replaced, _)| now - *replaced >= age);
        self.past.get(position).map_or(&self.current, |(_, version)| version)
    }
}
