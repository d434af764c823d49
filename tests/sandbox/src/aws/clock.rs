//! Time. All of it comes from tokio's clock, so that a test can pause it.

use std::{
    cell::Cell,
    time::{Duration, SystemTime},
};

use aws_smithy_async::time::TimeSource;
use jiff::Timestamp;
use tokio::time::Instant;

/// A wall clock that advances with tokio's.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    started: Instant,
    start: Timestamp,
}

impl Clock {
    pub fn starting_at(start: Timestamp) -> Self {
        Self { started: Instant::now(), start }
    }

    pub fn now(&self) -> Timestamp {
        self.start + self.started.elapsed()
    }

    /// The time as JSON protocols write it.
    pub(super) fn seconds(&self) -> f64 {
        self.millis() as f64 / 1000.0
    }

    pub(super) fn millis(&self) -> i64 {
        self.now().as_millisecond()
    }

    /// The time as XML protocols write it.
    pub(super) fn iso(&self) -> String {
        format!("{:.3}", self.now())
    }
}

impl TimeSource for Clock {
    fn now(&self) -> SystemTime {
        Clock::now(self).into()
    }
}

/// Notes the waits that are not over, so that the emulator can sleep until the first of them ends.
#[derive(Default)]
pub struct Timer {
    earliest: Cell<Option<Instant>>,
    waits: Cell<usize>,
}

impl Timer {
    pub fn wake_at(&self, time: Instant) {
        self.earliest.set(Some(self.earliest.get().map_or(time, |earliest| earliest.min(time))));
        self.waits.set(self.waits.get() + 1);
    }

    pub fn has_reached(&self, time: Instant) -> bool {
        let has_reached = Instant::now() >= time;
        if !has_reached {
            self.wake_at(time);
        }
        has_reached
    }

    pub fn has_lasted(&self, wait: Duration, since: Instant) -> bool {
        since.checked_add(wait).is_some_and(|end| self.has_reached(end))
    }

    pub fn earliest(&self) -> Option<Instant> {
        self.earliest.get()
    }

    pub fn waits(&self) -> usize {
        self.waits.get()
    }
}
