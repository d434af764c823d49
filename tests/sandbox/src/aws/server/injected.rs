//! The faults in force, and the calls that they have hit.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::SetOnce, time::Instant};

use super::faults::{Effect, Fault, Schedule, Trigger};
use crate::aws::Call;

pub struct Injected {
    fault: Fault,
    matches: AtomicUsize,
    hits: AtomicUsize,
    first_match: OnceLock<Instant>,
    first_hit: SetOnce<Call>,
    /// Set once the fault is cleared: whether the calls that it holds go on.
    released: SetOnce<bool>,
}

impl Injected {
    pub fn effect(&self) -> &Effect {
        &self.fault.effect
    }

    pub fn announce(&self, call: &Call) {
        if !self.first_hit.initialized() {
            let _ = self.first_hit.set(call.clone());
        }
    }

    /// Waits until the fault is cleared.
    pub async fn is_released(&self) -> bool {
        *self.released.wait().await
    }

    fn end(&self, release: bool) {
        // The first verdict stands.
        let _ = self.released.set(release);
    }

    /// Whether it can hit no further call.
    fn is_over(&self) -> bool {
        let has_run_out = match self.fault.trigger.schedule {
            Schedule::Always => false,
            Schedule::Times(last) | Schedule::Nth(last) => self.matches.load(Ordering::SeqCst) >= last,
            Schedule::During(duration) => self.first_match.get().is_some_and(|first| first.elapsed() >= duration),
        };
        has_run_out || self.released.initialized()
    }

    fn is_hit_by(&self, call: &Call) -> bool {
        let Trigger { conditions, schedule } = &self.fault.trigger;
        if !conditions.iter().all(|holds| holds(call)) {
            return false;
        }
        let position = self.matches.fetch_add(1, Ordering::SeqCst) + 1;
        let hit = match *schedule {
            Schedule::Always => true,
            Schedule::Times(count) => position <= count,
            Schedule::Nth(wanted) => position == wanted,
            Schedule::During(duration) => self.first_match.get_or_init(Instant::now).elapsed() < duration,
        };
        self.hits.fetch_add(hit.into(), Ordering::SeqCst);
        hit
    }
}

/// Dropping it leaves the fault in place.
#[derive(Clone)]
pub struct FaultHandle(Arc<Injected>);

impl FaultHandle {
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::SeqCst)
    }

    /// Waits for the first call that the fault hits.
    pub async fn reached(&self) -> Call {
        self.0.first_hit.wait().await.clone()
    }

    /// Clears the fault. The calls that it holds go on.
    pub fn release(&self) {
        self.0.end(true);
    }

    /// Clears the fault. The calls that it holds go no further and lose their connection.
    pub fn discard(&self) {
        self.0.end(false);
    }

    pub fn clear(&self) {
        self.release();
    }
}

#[derive(Default)]
pub struct Faults(Mutex<Vec<Arc<Injected>>>);

impl Faults {
    pub fn inject(&self, fault: Fault) -> FaultHandle {
        let injected = Arc::new(Injected {
            fault,
            matches: AtomicUsize::new(0),
            hits: AtomicUsize::new(0),
            first_match: OnceLock::new(),
            first_hit: SetOnce::new(),
            released: SetOnce::new(),
        });
        self.0.lock().push(injected.clone());
        FaultHandle(injected)
    }

    pub fn hit_by(&self, call: &Call) -> Vec<Arc<Injected>> {
        let mut faults = self.0.lock();
        faults.retain(|fault| !fault.released.initialized());
        faults.iter().filter(|fault| fault.is_hit_by(call)).cloned().collect()
    }

    /// How far back a read can go under the faults in force.
    pub fn longest_lag(&self) -> Duration {
        let lag = |fault: &Arc<Injected>| match fault.effect() {
            Effect::Lag { most, .. } if !fault.is_over() => *most,
            _ => Duration::ZERO,
        };
        self.0.lock().iter().map(lag).max().unwrap_or_default()
    }

    pub fn clear(&self) {
        self.0.lock().drain(..).for_each(|fault| fault.end(true));
    }

    pub fn discard(&self) {
        self.0.lock().drain(..).for_each(|fault| fault.end(false));
    }
}
