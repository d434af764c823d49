//! Waking whoever has looked something up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

/// Wakes someone when anything that they looked up changes, for as long as it is kept.
pub struct Watch {
    wake: Box<dyn Fn() + Send + Sync>,
    /// How many of its lookups wait for an entry's first reading. Only the last of those wakes it,
    /// or a restart would cost each service a pass for every kind of resource.
    unread: AtomicUsize,
}

impl Watch {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { wake: Box::new(wake), unread: AtomicUsize::new(0) })
    }

    pub fn wake(&self) {
        (self.wake)();
    }

    pub(super) fn await_first_reading(&self) {
        self.unread.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether that was the last one that it waited for.
    pub(super) fn note_first_reading(&self) -> bool {
        self.unread.fetch_sub(1, Ordering::Relaxed) == 1
    }
}

/// Runs `pass` each time that something it looked up changes, until it has an answer. For commands,
/// which have no controller to wake them.
pub async fn settle<T>(mut pass: impl AsyncFnMut(Arc<Watch>) -> Option<T>) -> T {
    let woken = Arc::new(Notify::new());
    let watch = Watch::new({
        let woken = woken.clone();
        move || woken.notify_one()
    });
    loop {
        if let Some(answer) = pass(watch.clone()).await {
            return answer;
        }
        woken.notified().await;
    }
}
