//! Prometheus metrics. No label names a service, so their number does not grow with the fleet.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::model::arn::Location;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Histograms = Family<Labels<1>, Histogram, fn() -> Histogram>;
type Fraction = Gauge<f64, AtomicU64>;

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct TableLabels {
    account: String,
    region: String,
    table: &'static str,
}

/// The state that an object's `Ready` condition puts it in.
#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
pub struct ObjectLabels {
    pub kind: &'static str,
    pub environment: String,
    /// ready, reconciling, stalled, suspended, or for a job failed.
    pub state: &'static str,
    pub reason: String,
}

pub struct Metrics {
    registry: Registry,
    aws_calls: Family<Labels<3>, Counter>,
    aws_call_seconds: Histograms,
    reconciles: Family<Labels<2>, Counter>,
    reconcile_seconds: Histograms,
    rollouts: Family<Labels<1>, Counter>,
    jobs: Family<Labels<1>, Counter>,
    events: Family<Labels<1>, Counter>,
    objects: Family<ObjectLabels, Gauge>,
    inventory_entries: Family<TableLabels, Gauge>,
    sweep_seconds: Family<TableLabels, Fraction>,
    sweep_stretch: Family<TableLabels, Fraction>,
    pub leader: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds = || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.005, 4.0, 8)));
        // `increase` would miss the first count of a series that begins with it.
        let from_zero = |label, values: &[&'static str]| {
            let family = Family::<Labels<1>, Counter>::default();
            values.iter().for_each(|value| drop(family.get_or_create(&[(label, *value)])));
            family
        };
        let jobs = from_zero("outcome", &["complete", "failed"]);
        let events = from_zero("result", &["used", "ignored", "foreign"]);
        let mut registry = Registry::with_prefix("ecs_operator");
        let to = &mut registry;
        Self {
            aws_calls: add(to, "aws_calls", "Calls to AWS, by their result", Family::default()),
            aws_call_seconds: add(to, "aws_call_duration_seconds", "How long AWS took to answer", seconds()),
            reconciles: add(to, "reconciles", "Passes over an object, by their result", Family::default()),
            reconcile_seconds: add(
                to,
                "reconcile_duration_seconds",
                "How long a pass took, rate limits included",
                seconds(),
            ),
            rollouts: add(to, "rollouts", "Rollouts that ended, by their outcome", Family::default()),
            jobs: add(to, "jobs", "Jobs that finished, by their outcome", jobs),
            events: add(to, "events", "Messages from event queues, by what became of them", events),
            objects: add(to, "objects", "Services, jobs and environments, by state and reason", Family::default()),
            inventory_entries: add(to, "inventory_entries", "Entries that the last sweep read", Family::default()),
            sweep_seconds: add(to, "sweep_interval_seconds", "The time from one sweep to the next", Family::default()),
            sweep_stretch: add(to, "sweep_stretch_ratio", "That time over the configured interval", Family::default()),
            leader: add(to, "leader", "1 while this process is the leader", Gauge::default()),
            registry,
        }
    }
}

impl Metrics {
    pub fn aws_call(&self, service: &'static str, action: &'static str, result: &'static str, took: Duration) {
        self.aws_calls.get_or_create(&[("service", service), ("action", action), ("result", result)]).inc();
        self.aws_call_seconds.get_or_create(&[("service", service)]).observe(took.as_secs_f64());
    }

    pub fn reconciled(&self, kind: &'static str, succeeded: bool, took: Duration) {
        self.reconciles.get_or_create(&[("kind", kind), ("result", if succeeded { "success" } else { "error" })]).inc();
        self.reconcile_seconds.get_or_create(&[("kind", kind)]).observe(took.as_secs_f64());
    }

    pub fn rollout_ended(&self, outcome: &'static str) {
        self.rollouts.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn job_ended(&self, outcome: &'static str) {
        self.jobs.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn event(&self, result: &'static str) {
        self.events.get_or_create(&[("result", result)]).inc();
    }

    pub fn sweep(
        &self,
        location: &Location,
        table: &'static str,
        entries: usize,
        period: Duration,
        interval: Duration,
    ) {
        let labels = TableLabels { account: location.account.clone(), region: location.region.clone(), table };
        self.inventory_entries.get_or_create(&labels).set(entries as i64);
        self.sweep_seconds.get_or_create(&labels).set(period.as_secs_f64());
        self.sweep_stretch.get_or_create(&labels).set(period.div_duration_f64(interval));
    }

    /// Counts an object in `state` until the result is dropped.
    pub fn count(&self, state: &ObjectLabels) -> Counted {
        let gauge = self.objects.get_or_create(state).clone();
        gauge.inc();
        Counted(gauge)
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }
}

pub struct Counted(Gauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
