//! Token buckets that keep the operator within its share of AWS's request rates.
//!
//! A general rate limiter will not do: these serve tenants in turn, keep part of each burst back
//! from sweeps, and slow down when someone else is using the account's limit.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use super::Caller;
use crate::model::arn::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    ClusterRead,
    ClusterWrite,
    ServiceRead,
    ServiceWrite,
    DeploymentRead,
    DefinitionRead,
    DefinitionWrite,
    DefinitionDelete,
    TaskRead,
    TaskWrite,
    EcsTagWrite,
    ElbAll,
    ElbRead,
    ElbWrite,
    ElbIntensive,
    Ec2Read,
    Ec2Write,
    Ec2TagWrite,
    Iam,
    LogsRead,
    LogsEvents,
    LogsTagRead,
    LogsCreate,
    LogsDelete,
    LogsSettings,
    Route53,
    Scaling,
    CloudMap,
    Secrets,
    Parameters,
    TagIndex,
    Certificates,
    CertificateList,
    CertificateWrite,
    Waf,
    Alarms,
    Stacks,
    Queues,
    Messages,
    Sts,
}

impl Limit {
    /// The burst and the refill a second that AWS publishes.
    fn published(self) -> (f64, f64) {
        match self {
            Self::ServiceRead | Self::TaskRead | Self::TaskWrite | Self::Ec2Read | Self::Sts => (100.0, 20.0),
            Self::ClusterRead | Self::DeploymentRead | Self::DefinitionRead => (50.0, 20.0),
            Self::ServiceWrite | Self::Ec2Write => (50.0, 5.0),
            Self::ClusterWrite | Self::DefinitionWrite => (20.0, 1.0),
            Self::DefinitionDelete => (5.0, 1.0),
            Self::EcsTagWrite => (20.0, 10.0),
            Self::ElbAll | Self::ElbRead => (40.0, 10.0),
            Self::ElbWrite => (20.0, 3.0),
            Self::ElbIntensive => (10.0, 0.2),
            Self::Ec2TagWrite => (100.0, 10.0),
            Self::LogsRead | Self::LogsCreate | Self::LogsDelete | Self::Certificates => (10.0, 10.0),
            Self::LogsEvents | Self::LogsTagRead | Self::LogsSettings | Self::Route53 => (5.0, 5.0),
            Self::CertificateWrite => (5.0, 5.0),
            Self::CertificateList | Self::Waf => (1.0, 1.0),
            Self::Alarms => (9.0, 9.0),
            Self::Secrets => (50.0, 50.0),
            Self::TagIndex => (15.0, 15.0),
            // AWS publishes no figure for these.
            Self::Iam | Self::Scaling | Self::CloudMap | Self::Queues => (20.0, 10.0),
            Self::Messages => (200.0, 200.0),
            Self::Stacks => (10.0, 5.0),
            Self::Parameters => (3.0, 3.0),
        }
    }

    /// The buckets that one call draws from.
    fn buckets(self) -> impl Iterator<Item = Self> {
        let balancing = matches!(self, Self::ElbRead | Self::ElbWrite | Self::ElbIntensive);
        std::iter::once(self).chain(balancing.then_some(Self::ElbAll))
    }
}

/// Counts a call as in flight until it is dropped.
pub struct Ticket {
    _places: Vec<OwnedSemaphorePermit>,
}

/// The buckets of every account and region, whichever credentials reach them.
pub struct Limits {
    factor: f64,
    buckets: Mutex<HashMap<(Location, Limit), Arc<Bucket>>>,
}

impl Limits {
    pub fn new(factor: f64) -> Self {
        Self { factor, buckets: Mutex::default() }
    }

    pub async fn take(&self, location: &Location, limit: Limit, caller: &Caller) -> Ticket {
        let mut places = Vec::new();
        for limit in limit.buckets() {
            places.extend(self.bucket(location, limit).take(caller).await);
        }
        Ticket { _places: places }
    }

    pub fn slow_down(&self, location: &Location, limit: Limit) {
        limit.buckets().for_each(|limit| self.bucket(location, limit).slow_down());
    }

    fn bucket(&self, location: &Location, limit: Limit) -> Arc<Bucket> {
        let mut scope = location.clone();
        if matches!(limit, Limit::Iam | Limit::Route53) {
            scope.region.clear();
        }
        let (burst, rate) = limit.published();
        let new = || Arc::new(Bucket::new((burst * self.factor).max(1.0), rate * self.factor));
        self.buckets.lock().entry((scope, limit)).or_insert_with(new).clone()
    }
}

/// How long a sweep stands back for others before it takes its turn anyway.
const SWEEP_COURTESY: Duration = Duration::from_millis(500);
/// For each bucket. When AWS is slow, calls queue here and not as connections that time out.
const CALLS_IN_FLIGHT: usize = 32;
/// Seconds to return from a standstill to the full rate.
const RECOVERY_SECONDS: f64 = 60.0;

struct Bucket {
    burst: f64,
    rate: f64,
    level: Mutex<Level>,
    /// Each caller has one place in the queue, so a busy one cannot starve a quiet one.
    lanes: Mutex<HashMap<Caller, Arc<tokio::sync::Mutex<()>>>>,
    in_flight: Arc<Semaphore>,
}

struct Level {
    /// Below zero, tokens have been promised.
    tokens: f64,
    /// The share of the rate in use, which is below 1 after throttling.
    pace: f64,
    at: Instant,
    slowed_at: Option<Instant>,
}

impl Bucket {
    fn new(burst: f64, rate: f64) -> Self {
        let level = Level { tokens: burst, pace: 1.0, at: Instant::now(), slowed_at: None };
        let in_flight = Arc::new(Semaphore::new(CALLS_IN_FLIGHT));
        Self { burst, rate, level: Mutex::new(level), lanes: Mutex::default(), in_flight }
    }

    async fn take(&self, caller: &Caller) -> Option<OwnedSemaphorePermit> {
        let lane = self.lanes.lock().entry(caller.clone()).or_default().clone();
        let _place = lane.lock().await;
        let in_flight = self.in_flight.clone().acquire_owned().await.ok();
        if *caller == Caller::Sweep {
            pause(self.time_until(self.burst / 2.0, 0.0).min(SWEEP_COURTESY)).await;
        }
        pause(self.time_until(0.0, 1.0)).await;
        in_flight
    }

    /// Takes `spent` tokens, and says when the bucket will be back at `tokens`.
    fn time_until(&self, tokens: f64, spent: f64) -> Duration {
        let mut level = self.level.lock();
        let now = Instant::now();
        let elapsed = (now - std::mem::replace(&mut level.at, now)).as_secs_f64();
        level.tokens = (level.tokens + elapsed * self.rate * level.pace).min(self.burst) - spent;
        level.pace = (level.pace + elapsed / RECOVERY_SECONDS).min(1.0);
        Duration::from_secs_f64((tokens - level.tokens).max(0.0) / (self.rate * level.pace))
    }

    fn slow_down(&self) {
        let mut level = self.level.lock();
        level.tokens = level.tokens.min(0.0);
        // Calls that were in flight together are one signal.
        if level.slowed_at.is_none_or(|at| at.elapsed() > Duration::from_secs(1)) {
            level.pace = (level.pace / 2.0).max(0.05);
            level.slowed_at = Some(Instant::now());
        }
    }
}

async fn pause(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[test]
    fn a_burst_is_free_and_then_each_token_costs_its_refill() {
        let bucket = Bucket::new(2.0, 0.001);
        let waits = [(); 4].map(|()| bucket.time_until(0.0, 1.0).as_secs_f64().round());
        assert_eq!(waits, [0.0, 0.0, 1000.0, 2000.0]);
    }

    #[test]
    fn throttling_empties_the_bucket_and_halves_the_rate_once() {
        let bucket = Bucket::new(10.0, 1.0);
        bucket.slow_down();
        bucket.slow_down();
        assert_eq!(bucket.time_until(0.0, 1.0).as_secs_f64().round(), 2.0);
    }

    #[tokio::test]
    async fn a_busy_tenant_does_not_starve_a_quiet_one() {
        let (bucket, served) = (Bucket::new(1.0, 50.0), Mutex::new(Vec::new()));
        let take = async |tenant: &'static str| {
            let _in_flight = bucket.take(&Caller::Tenant(tenant.into())).await;
            served.lock().push(tenant);
        };
        join_all(std::iter::repeat_n("busy", 20).chain(["quiet"]).map(take)).await;
        let place = served.lock().iter().position(|tenant| *tenant == "quiet");
        assert!(place.is_some_and(|place| place < 10), "served at {place:?}");
    }
}
