//! Waking whoever has looked something up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Wakes someone when anything that they looked up changes, for as long as it is kept.
pub struct Subscription {
    wake: Arc<dyn Fn() + Send + Sync>,
    /// How many of its lookups wait for an entry's first reading. Only the last of those wakes it,
    /// or a restart would cost each service a pass for every kind of resource.
    unread: AtomicUsize,
}

impl Subscription {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { wake: Arc::new(wake), unread: AtomicUsize::new(0) })
    }

    pub fn wake(&self) {
        (self.wake)();
    }

    /// Another subscription that wakes the same object, and can be kept or dropped by itself.
    pub fn sibling(&self) -> Arc<Self> {
        Arc::new(Self { wake: self.wake.clone(), unread: AtomicUsize::new(0) })
    }

    pub(super) fn await_first_reading(&self) {
        self.unread.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether that was the last one that it waited for.
    pub(super) fn note_first_reading(&self) -> bool {
        self.unread.fetch_sub(1, Ordering::Relaxed) == 1
    }
}
