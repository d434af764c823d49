//! Handing out a listener's priorities, so that services applied together get different ones.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::aws::{AwsError, Class, Result};

/// By listener.
#[derive(Default)]
pub struct Priorities(Mutex<BTreeMap<String, Taken>>);

#[derive(Default)]
struct Taken {
    seen: BTreeSet<i32>,
    /// With the time at which the write ended.
    claimed: BTreeMap<i32, Option<Instant>>,
}

impl Priorities {
    /// A number that has been handed out stays taken for as long as reads may `lag`.
    pub fn note_seen(&self, listener: &str, seen: BTreeSet<i32>, lag: Duration) {
        let mut listeners = self.0.lock();
        let taken = listeners.entry(listener.into()).or_default();
        taken.claimed.retain(|_, ended| ended.is_none_or(|at| at.elapsed() < lag));
        taken.seen = seen;
    }

    pub async fn with_lowest_free<T, F: Future<Output = Result<T>>>(
        &self,
        listener: &str,
        band: &RangeInclusive<i32>,
        write: impl FnOnce(i32) -> F,
    ) -> Result<T> {
        let Some(priority) = self.claim(listener, band) else {
            let message = format!(
                "priorities {} to {} are all in use; widen the load balancer's priorities",
                band.start(),
                band.end()
            );
            return Err(AwsError::reported(
                Class::Quota,
                format!("choosing a priority on {listener}"),
                "PrioritiesInUse",
                message,
            ));
        };
        let result = write(priority).await;
        let is_taken = result
            .as_ref()
            .err()
            .is_none_or(|error| error.class() == Class::Unanswered || error.code() == "PriorityInUse");
        let mut listeners = self.0.lock();
        let claimed = &mut listeners.entry(listener.into()).or_default().claimed;
        if is_taken {
            claimed.insert(priority, Some(Instant::now()));
        } else {
            claimed.remove(&priority);
        }
        result
    }

    fn claim(&self, listener: &str, band: &RangeInclusive<i32>) -> Option<i32> {
        let mut listeners = self.0.lock();
        let taken = listeners.entry(listener.into()).or_default();
        let free =
            band.clone().find(|priority| !taken.seen.contains(priority) && !taken.claimed.contains_key(priority))?;
        taken.claimed.insert(free, None);
        Some(free)
    }
}
