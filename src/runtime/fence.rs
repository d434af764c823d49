//! Whether this process may write.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Checked just before each write. It closes by the clock, so a leader that was paused finds it
/// closed on waking, before anything has told it that it lost its lease.
#[derive(Clone, Debug)]
pub struct Fence(Arc<Mutex<State>>);

#[derive(Clone, Copy, Debug)]
enum State {
    Closed,
    OpenUntil(Instant),
    Open,
}

impl Fence {
    pub fn closed() -> Self {
        Self(Arc::new(Mutex::new(State::Closed)))
    }

    pub fn open() -> Self {
        Self(Arc::new(Mutex::new(State::Open)))
    }

    pub fn is_open(&self) -> bool {
        match *self.0.lock() {
            State::Closed => false,
            State::OpenUntil(deadline) => Instant::now() < deadline,
            State::Open => true,
        }
    }

    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock() = State::OpenUntil(deadline);
    }

    pub fn close(&self) {
        *self.0.lock() = State::Closed;
    }
}
