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
    /// How long something that may be in the same `apply` can be missing before that stalls a service.
    pub const ARRIVAL_GRACE: Duration = Duration::from_secs(60);
    /// How long a revision has to stay the same if it is made of several objects, which one `apply` writes in turn.
    pub const SETTLING: Duration = Duration::from_secs(3);
    /// How long an object may wait for one and the same thing before that stalls it.
    pub const PATIENCE: Duration = Duration::from_secs(30 * 60);
    /// The oldest reading that a deletion or a change of weights may rest on.
    pub const FRESHNESS: Duration = Duration::from_secs(30);

    /// How often a settled service's health is read while events arrive. That read is its drift check too.
    pub fn rare_status(&self) -> Duration {
        (self.status * 10).min(self.drift).max(self.status)
    }

    /// How long after a read has found a change its event may still come.
    pub fn event_delay(&self) -> Duration {
        self.consistency / 4
    }

    /// How often something is read while it is expected to change.
    pub fn poll(&self) -> Duration {
        (self.status / 6).clamp(Duration::from_millis(250), Duration::from_secs(5))
    }

    /// The time between a busy table's reads. Three that depend on each other have to be fresh together.
    pub fn read_spacing(&self) -> Duration {
        self.status.min(Self::FRESHNESS) * 2 / 5
    }

    /// How long reads have to show a loss that nobody expects before it is believed.
    pub fn second_look(&self) -> Duration {
        self.consistency / 24
    }

    /// How long an error that looks like eventual consistency is taken for it.
    pub fn propagation(&self) -> Duration {
        self.consistency * 5 / 2
    }

    /// How long to wait before a write that never sticks is made again.
    pub fn slow_retry(&self) -> Duration {
        self.drift * 12
    }
}
