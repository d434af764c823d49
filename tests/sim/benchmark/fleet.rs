//! A fleet in the simulator, watched through the operator's metrics.

use std::ops::Range;
use std::time::Duration;

use itertools::Itertools;
use sandbox::aws::Calls;
use sandbox::{FleetPlan, sum_of_metric};
use tokio::time::{Instant, sleep};

use crate::harness::*;

const WITHOUT_DRIFT: &str = "--drift-interval=7d";
pub const WITHOUT_LIMITS: &str = "--aws-rate-factor=1000";

pub struct Fleet {
    pub t: Test,
    pub plan: FleetPlan,
}

impl Fleet {
    /// With its environment and namespaces, but no service and no operator.
    pub async fn prepare(plan: FleetPlan, seed: u64) -> Self {
        let mut t = Test::setup().seed(seed).without_environment().without_operator().without_observer().start().await;
        t.prints_report = false;
        t.aws.configure(|settings| plan.prepare(settings));
        t.environment("default", plan.environment_spec()).await;
        for namespace in plan.namespaces() {
            t.namespace(&namespace, "{}").await;
        }
        Self { t, plan }
    }

    /// The same with every service ready, and AWS's rate limits in force from then on.
    pub async fn settled(plan: FleetPlan) -> Self {
        let fleet = Self::prepare(plan, 0).await;
        fleet.t.start_operator_with(&[WITHOUT_DRIFT, WITHOUT_LIMITS]).await;
        for wave in plan.waves() {
            fleet.deploy(wave.clone(), 1).await;
            fleet.ready(wave.end, Duration::from_secs(5)).await;
        }
        fleet.t.settle().await;
        fleet.t.operator().terminate().await;
        fleet.t.aws.configure(|settings| settings.rate_limits = Some(1.0));
        fleet
    }

    pub fn service(&self, index: usize) -> Object<'_> {
        self.t.service_named(&format!("{}/{}", FleetPlan::namespace(index), FleetPlan::name(index)))
    }

    /// Applies these services with this version of their image.
    pub async fn deploy(&self, services: Range<usize>, version: u32) {
        for index in services {
            let name = format!("{}/{}", FleetPlan::namespace(index), FleetPlan::name(index));
            let mut manifest = Test::service_manifest(&name, "");
            manifest["spec"] = self.plan.service_spec(index, version);
            self.t.apply(manifest).await;
        }
    }

    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> usize {
        sum_of_metric(&self.t.operator().get("/metrics").await.1, name, labels) as usize
    }

    /// Waits until the operator has found this many services `Ready`, looking at this interval.
    pub async fn ready(&self, count: usize, interval: Duration) {
        let ready = [("kind", "EcsService"), ("state", "ready")];
        self.until(interval, async || self.metric("objects", &ready).await >= count).await;
    }

    pub async fn until(&self, interval: Duration, holds: impl AsyncFn() -> bool) {
        let began = Instant::now();
        while !holds().await {
            assert_eq!(self.metric("objects", &[("state", "stalled")]).await, 0, "{}", self.t.last_events());
            assert!(began.elapsed() < Duration::from_hours(2), "it did not come about:\n{}", self.t.last_events());
            sleep(interval).await;
        }
    }

    /// Gives the environment a queue, and has a task stop so that an event is seen to arrive.
    pub async fn turn_events_on(&self) {
        let environment = self.t.environment_named("default");
        environment.patch(self.t.set_up_events().await).await;
        self.t.stop_a_task(&self.service(0).get().await).await;
        self.until(Duration::from_secs(5), async || environment.get().await.is("EventsArriving")).await;
        self.t.settle().await;
    }
}

/// How many calls there are of each action, the most frequent first.
pub fn by_action(calls: &Calls) -> String {
    let counts = calls.actions().into_iter().counts().into_iter().map(|(action, count)| (count, action));
    counts.sorted().rev().map(|(count, action)| format!("{count} {action}")).join(", ")
}
