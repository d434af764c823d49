//! Stopping an operator at an exact write, whether to AWS or to Kubernetes.

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{RwLock, watch};

use crate::aws::Call;

#[derive(Clone, Debug)]
pub enum Write {
    Aws(Call),
    Kubernetes { method: String, path: String, body: Value },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Before,
    /// The write has succeeded, and the operator has yet to hear so.
    After,
}

type Trigger = Box<dyn FnMut(&Write, Side) -> bool + Send>;

/// Every write of one process crosses it. Once it has tripped no other write is applied, so the
/// world is as if the process had died at that moment, however much later it is killed.
pub struct Tripwire {
    trigger: Mutex<Trigger>,
    is_tripped: watch::Sender<bool>,
    in_flight: RwLock<()>,
}

impl Tripwire {
    pub fn new(trigger: impl FnMut(&Write, Side) -> bool + Send + 'static) -> Self {
        Self {
            trigger: Mutex::new(Box::new(trigger)),
            is_tripped: watch::Sender::new(false),
            in_flight: RwLock::new(()),
        }
    }

    pub fn trip(&self) {
        self.is_tripped.send_replace(true);
    }

    /// Waits until it has tripped, and the writes that had crossed it by then have ended.
    pub async fn tripped(&self) {
        // The sender is a field of `self`, so the channel cannot close meanwhile.
        let _ = self.is_tripped.subscribe().wait_for(|is_tripped| *is_tripped).await;
        drop(self.in_flight.write().await);
    }

    /// `None` if the process must not hear a reply.
    pub(crate) async fn cross<T>(
        &self,
        write: &Write,
        apply: impl Future<Output = T>,
        succeeded: impl FnOnce(&T) -> bool,
    ) -> Option<T> {
        let _in_flight = self.in_flight.read().await;
        if self.stops(write, Side::Before) {
            return None;
        }
        let reply = apply.await;
        (!(succeeded(&reply) && self.stops(write, Side::After))).then_some(reply)
    }

    fn stops(&self, write: &Write, side: Side) -> bool {
        let mut trigger = self.trigger.lock();
        let was_tripped = *self.is_tripped.borrow();
        if !was_tripped && trigger(write, side) {
            self.trip();
        }
        *self.is_tripped.borrow()
    }
}
