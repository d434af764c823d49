//! Every interval, derived from the three that users set.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// How often a settled service's health is read.
    pub status: Duration,
    /// How often every resource is compared with the spec, and a blocked rollout is tried again.
    pub drift: Duration,
    /// How long AWS's reads may lag behind its writes.
    pub consistency: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self { status: Duration::from_secs(30), drift: Duration::from_secs(300), consistency: Duration::from_secs(120) }
    }
}

impl Timing {
    /// How long an error that looks like eventual consistency is taken for it.
    pub const CONSISTENCY_WINDOW: Duration = Duration::from_secs(300);
    /// How long something that may be in the same `apply` can be missing before that stalls a service.
    pub const ARRIVAL_GRACE: Duration = Duration::from_secs(60);

    /// How often something is read while it is expected to change.
    pub fn poll(&self) -> Duration {
        (self.status / 6).clamp(Duration::from_millis(250), Duration::from_secs(5))
    }

    /// How often a new target group is read while traffic waits to move to it.
    pub fn close_watch(&self) -> Duration {
        self.poll().min(Duration::from_secs(1))
    }

    /// How long reads may fail to show a write before it is taken not to have happened.
    pub fn patience(&self) -> Duration {
        self.consistency
    }

    /// How long after a start reads may still hide what the process before wrote last.
    pub fn handover(&self) -> Duration {
        self.consistency
    }

    /// How long to wait before a write that never sticks is made again.
    pub fn slow_retry(&self) -> Duration {
        self.drift * 12
    }

    /// The oldest reading that a deletion may rest on.
    pub fn freshness(&self) -> Duration {
        self.status.clamp(Duration::from_secs(5), Duration::from_secs(30))
    }

    /// How long a route stays on the load balancer that it left: by default an alias record's TTL, twice.
    pub fn linger(&self) -> Duration {
        self.status * 4
    }
}
