//! An operator that is away for a while, or dies at a chosen write.

use std::sync::Arc;

use parking_lot::Mutex;
use sandbox::aws::Call;
use sandbox::{Side, Tripwire, Write};
use tokio::time::Instant;

use super::Simulation;

/// Sees both sides of every write, and says whether the operator dies there.
type Fate = Box<dyn FnMut(&Write, Side) -> bool + Send>;

#[derive(Default)]
pub struct Operator {
    /// Absent while the operator is away.
    tripwire: Option<Arc<Tripwire>>,
    fate: Arc<Mutex<Option<Fate>>>,
}

impl Simulation {
    /// Does nothing if one is running.
    pub async fn start_operator(&self) {
        if self.operator_is_running() {
            return;
        }
        let fate = self.operator.lock().fate.clone();
        let tripwire =
            Arc::new(Tripwire::new(move |write, side| fate.lock().as_mut().is_some_and(|it| it(write, side))));
        self.t.respawn_operator_behind(tripwire.clone()).await;
        self.operator.lock().tripwire = Some(tripwire);
        self.invariants.excuses(|it| it.operator_returned());
        self.disturb();
    }

    /// It stays away until it is started, or until the test waits for it to come to rest.
    pub fn kill_operator(&self) {
        if let Some(tripwire) = self.operator.lock().tripwire.take() {
            tripwire.trip();
            self.t.kill_operators();
            self.invariants.excuses(|it| it.operator_left());
            self.disturb();
        }
    }

    pub fn operator_is_running(&self) -> bool {
        self.operator.lock().tripwire.is_some()
    }

    /// From now on every operator dies at each write, to AWS or to Kubernetes, that `fate` chooses.
    pub fn kill_operator_at(&self, fate: impl FnMut(&Write, Side) -> bool + Send + 'static) {
        *self.operator.lock().fate.lock() = Some(Box::new(fate));
    }

    /// The operator dies once, when it has made this call to AWS and before it hears so.
    pub fn kill_operator_after(&self, action: &'static str) {
        let mut is_due = true;
        self.kill_operator_at(move |write, side| {
            // Cloud Map has calls with the same names as ECS's.
            let is_meant = |call: &Call| call.action == action && call.service != "servicediscovery";
            let fits = side == Side::After && matches!(write, Write::Aws(call) if is_meant(call));
            fits && std::mem::take(&mut is_due)
        });
    }

    pub fn spare_operator(&self) {
        *self.operator.lock().fate.lock() = None;
    }

    /// Ends early if the operator dies.
    pub(super) async fn sleep_until(&self, end: Instant) {
        let tripwire = self.operator.lock().tripwire.clone();
        if let Some(tripwire) = tripwire
            && tokio::time::timeout_at(end, tripwire.tripped()).await.is_ok()
        {
            return self.kill_operator();
        }
        tokio::time::sleep_until(end).await;
    }
}
