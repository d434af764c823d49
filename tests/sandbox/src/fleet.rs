//! The services that the benchmarks measure, in the simulator and beside the release binary.

use std::ops::Range;

use serde_json::{Value, json};

use crate::aws::Settings;

const PER_NAMESPACE: usize = 100;
const ROUTES_PER_BALANCER: usize = 50;
/// So many are applied at once, and then waited for.
const WAVE: usize = 250;

#[derive(Clone, Copy)]
pub struct FleetPlan {
    pub size: usize,
    /// One service in this many has a route and a task role.
    pub routed_every: usize,
}

impl FleetPlan {
    pub fn namespace(index: usize) -> String {
        format!("team-{}", index / PER_NAMESPACE)
    }

    pub fn name(index: usize) -> String {
        format!("svc{index:04}")
    }

    pub fn namespaces(&self) -> impl Iterator<Item = String> {
        (0..self.size).step_by(PER_NAMESPACE).map(Self::namespace)
    }

    pub fn waves(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.size).step_by(WAVE).map(|first| first..self.size.min(first + WAVE))
    }

    /// Makes room for it, and spares the emulator from following its traffic.
    pub fn prepare(&self, settings: &mut Settings) {
        settings.roles = self.size * 2 + 10;
        settings.watch_traffic = false;
    }

    pub fn environment_spec(&self) -> Value {
        let balancers = (0..=self.balancer(self.size - 1)).map(|number| json!({"name": format!("public-{number}")}));
        json!({"loadBalancers": Value::from_iter(balancers)})
    }

    /// With a route, it is the same as a service of tests/bench/baseline.tf.
    pub fn service_spec(&self, index: usize, version: u32) -> Value {
        let image = format!("example.invalid/web:{version}");
        let mut spec =
            json!({"replicas": 2, "containers": [{"name": "web", "image": image, "ports": [{"containerPort": 8080}]}]});
        if index.is_multiple_of(self.routed_every) {
            spec["taskRole"] = json!({});
            spec["routes"] = json!([{
                "loadBalancer": format!("public-{}", self.balancer(index)),
                "hosts": [format!("{}.example.test", Self::name(index))],
                "healthCheck": {"path": "/healthz"},
                "deregistrationDelaySeconds": 30,
            }]);
        }
        spec
    }

    fn balancer(&self, index: usize) -> usize {
        index / self.routed_every / ROUTES_PER_BALANCER
    }
}
