//! What the test itself has done, and how long the operator may take to put it right.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// Enough for a drift check, a new load balancer, new tasks and a DNS record, one after the other.
pub const FAIR_TIME: Duration = Duration::from_secs(20 * 60);

/// An absent operator and faults excuse no gap. They only put off what the operator has to do in time.
#[derive(Default)]
pub struct Excuses {
    is_away: bool,
    returned: Option<Instant>,
    faults_end: Option<Instant>,
    /// By service, when the test last changed one of its resources, or something that it reads.
    touched: BTreeMap<String, Instant>,
    /// By service, when the test last harmed its tasks.
    harmed: BTreeMap<String, Instant>,
}

impl Excuses {
    pub fn operator_left(&mut self) {
        self.is_away = true;
    }

    pub fn operator_returned(&mut self) {
        self.is_away = false;
        self.returned = Some(Instant::now());
    }

    pub fn faults_until(&mut self, end: Instant) {
        self.faults_end = self.faults_end.max(Some(end));
    }

    pub fn faults_end_by(&mut self, end: Instant) {
        self.faults_end = self.faults_end.min(Some(end));
    }

    /// The service may restart its tasks, and a rollout of it may fail.
    pub fn touch(&mut self, service: &str) {
        self.touched.insert(service.to_owned(), Instant::now());
    }

    /// The service's tasks may stop serving, until there has been time for a repair.
    pub fn harm_tasks(&mut self, service: &str) {
        self.touch(service);
        self.harmed.insert(service.to_owned(), Instant::now());
    }

    pub fn touched_at(&self, service: &str) -> Option<Instant> {
        self.touched.get(service).copied()
    }

    pub(super) fn harmed_at(&self, service: &str) -> Option<Instant> {
        self.harmed.get(service).copied()
    }

    /// For how long after `event` the operator has now been running with no fault in its way.
    pub fn unhindered_since(&self, event: Instant) -> Duration {
        if self.is_away {
            return Duration::ZERO;
        }
        let start = [self.returned, self.faults_end].into_iter().flatten().fold(event, Instant::max);
        Instant::now().saturating_duration_since(start)
    }

    pub(super) fn has_had_fair_time(&self, event: Instant) -> bool {
        self.unhindered_since(event) > FAIR_TIME
    }

    /// Whether a write that lands now may have been decided on before `event`.
    pub(super) fn may_predate(&self, event: Instant) -> bool {
        let had_faults = self.faults_end.is_some_and(|end| end > event);
        event.elapsed() < Duration::from_secs(if had_faults { 120 } else { 10 })
    }
}
