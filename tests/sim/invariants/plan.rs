//! The last part of invariant 8: `plan` foretold it.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use sandbox::aws::Snapshot;

use super::ending::REFUSALS;
use super::{Invariant, Summary, name_of, shifts_traffic, texts};
use crate::harness::*;
use crate::simulation::Simulation;

/// The objects of `plan -o json`.
async fn plan(simulation: &Simulation, manifests: &[Value]) -> Vec<Value> {
    let input = manifests.iter().map(|it| serde_saphyr::to_string(it).unwrap()).join("---\n");
    let output = simulation.t.cli_with_input("plan -o json -", &input).await;
    match serde_json::from_str::<Value>(&output.stdout) {
        Ok(printed) => items(&printed["objects"]).to_vec(),
        Err(_) => simulation.fail(Invariant::ItEnds, format!("plan failed: {}", output.stderr)),
    }
}

pub(super) async fn check_empty(simulation: &Simulation, manifests: &[Value]) {
    if manifests.is_empty() || !simulation.objects().iter().all(State::is_ready) {
        return;
    }
    for object in plan(simulation, manifests).await {
        if !items(&object["changes"]).is_empty() || !object["problem"].is_null() || object["restartsTasks"] == true {
            simulation.fail(Invariant::ItEnds, format!("at rest, plan is not empty: {object}"));
        }
    }
}

/// What `plan` printed for an edit, and AWS at that time.
pub struct Forecast {
    name: String,
    pub objects: Vec<Value>,
    before: Snapshot,
    deployments: BTreeSet<(String, u64)>,
}

impl Simulation {
    /// The operator has to be at rest, or away.
    pub async fn forecast(&self, manifest: &Value) -> Forecast {
        let objects = plan(self, std::slice::from_ref(manifest)).await;
        Forecast { name: name_of(manifest), objects, before: self.t.aws.snapshot(), deployments: self.deployments(1) }
    }

    /// Applies an edit, lets the operator come to rest, and holds what it did to what `plan` said.
    pub async fn apply_as_planned(&self, manifest: Value) {
        let manifest = self.scenery.fill_in(&manifest);
        self.rest().await;
        // `plan` shows the end of all work, which is never reached while something is stalled or kept for a while.
        let is_done =
            |it: &State| it.is_ready() && (it["kind"] == "EcsService" || it["spec"]["keepUnusedSeconds"] == 0);
        // A stalled job may go on or end at any time, and `plan` is not asked about it.
        let have_jobs_ended = self.jobs().iter().all(|job| job.is("Complete") || job.is("Failed"));
        let is_comparable =
            self.objects().iter().all(is_done) && have_jobs_ended && self.invariants.retained().is_empty();
        let forecast = self.forecast(&manifest).await;
        let kept = manifest["spec"]["keepUnusedSeconds"].as_u64().unwrap_or(0);
        self.apply(manifest).await;
        self.rest().await;
        // The edit itself may put off the removals that were foretold.
        if is_comparable && kept > 0 {
            self.pass(Duration::from_secs(kept)).await;
            self.disturb();
            self.rest().await;
        }
        if is_comparable {
            self.check_forecast(&forecast);
        }
    }

    pub fn check_forecast(&self, forecast: &Forecast) {
        if let Err(detail) = self.judge_forecast(forecast) {
            let printed = forecast.objects.iter().join("\n");
            self.fail(Invariant::ItEnds, format!("{detail}. It printed:\n{printed}"));
        }
    }

    fn judge_forecast(&self, Forecast { name, objects, before, deployments }: &Forecast) -> Result<(), String> {
        // The manifest is invalid, and `validate`'s findings were printed.
        if objects.is_empty() {
            let summary = Summary::of(&self.state(name));
            return if summary.is_ready { Err(format!("plan refused {name}, which is Ready")) } else { Ok(()) };
        }
        let after = self.t.aws.snapshot();
        let mut done = changed_kinds(before, &after);
        let states = self.objects();
        for object in objects {
            let Some(state) = states.iter().find(|it| object["name"] == name_of(it)) else {
                continue;
            };
            let (summary, foretold) = (Summary::of(state), object["problem"]["reason"].as_str());
            let refusal = summary.stalled.as_deref().filter(|it| REFUSALS.contains(it) || *it == "PolicyDenied");
            if foretold.is_some() && summary.is_ready || refusal.is_some() && foretold != refusal {
                return Err(format!("plan foretold the problem {foretold:?}, and {} is {summary}", object["name"]));
            }
            if refusal.is_some() && state["kind"] == "EcsService" && object["name"] == *name && !done.is_empty() {
                return Err(format!("{name} was refused, and yet {done:?} changed"));
            }
        }
        // It cannot know whether the new tasks will work.
        if !states.iter().all(State::is_ready) {
            return Ok(());
        }

        let changes = objects.iter().flat_map(|it| items(&it["changes"]));
        let mut foretold: BTreeSet<_> = changes.map(|it| kind_in_plan(text(&it["kind"]))).collect();
        // These leave nothing behind.
        foretold.retain(|kind| !["PreDeploy", "Standby"].contains(kind));
        let restarts = objects.iter().any(|it| it["restartsTasks"] == true);
        let mut notes = objects.iter().flat_map(|it| texts(&it["notes"]));
        // A forced deployment leaves a service's configuration as it was. That it happened is checked below.
        if restarts && foretold.contains("Service") {
            done.insert("Service");
        }
        // ECS itself moves a rule's weights in a shift, autoscaling moves a count into its range, and a log group
        // that a note says is kept gets a tag.
        let implied = [
            ("Service", foretold.contains("Autoscaling")),
            ("ListenerRule", restarts && states.iter().any(|it| shifts_traffic(&it["spec"]))),
            ("LogGroup", notes.any(|note| note.starts_with("LogGroup ") && note.contains("but stays"))),
        ];
        done.retain(|kind| foretold.contains(kind) || !implied.contains(&(*kind, true)));
        if foretold != done {
            return Err(format!("plan foretold changes to {foretold:?}, and {done:?} changed"));
        }
        let now = self.deployments(0);
        let has_restarted = deployments.iter().any(|old| !now.contains(old) && now.iter().any(|new| new.0 == old.0));
        if has_restarted != restarts {
            return Err(format!("plan was wrong about whether tasks restart, which is {has_restarted}"));
        }
        Ok(())
    }

    /// The primary deployment of each service that has at least so many tasks.
    fn deployments(&self, least_tasks: usize) -> BTreeSet<(String, u64)> {
        self.t.aws.view(|aws| {
            let running = aws.services().into_iter().filter(|it| it.tasks.len() >= least_tasks);
            running.map(|it| (it.arn.to_owned(), it.deployment)).collect()
        })
    }
}

fn changed_kinds<'a>(before: &'a Snapshot, after: &'a Snapshot) -> BTreeSet<&'a str> {
    let differing = |one: &'a Snapshot, other: &'a Snapshot| one.iter().filter(|it| !other.contains(it));
    // ECS makes the endpoints of Service Connect as part of a service.
    let changed = differing(before, after).chain(differing(after, before));
    let kinds = changed.filter(|it| !it.tags.contains_key("AmazonECSManaged")).map(kind_in_snapshot);
    kinds.filter(|kind| *kind != "ServiceLinkedRole").collect()
}

fn kind_in_plan(kind: &str) -> &str {
    match kind {
        "ExecutionRole" | "TaskRole" | "DeploymentRole" => "Role",
        "LoadBalancerSecurityGroup" => "SecurityGroup",
        "HttpsRedirect" => "ListenerRule",
        "ValidationRecord" => "DnsRecord",
        "WebAcl" => "LoadBalancer",
        other => other,
    }
}

fn kind_in_snapshot(resource: &Resource) -> &str {
    match resource.kind.as_str() {
        "Listener" if resource.id.contains(":listener/net/") => "ListenerRule",
        "Subnet" => "Subnets",
        "Namespace" | "DiscoveryService" => "Discovery",
        "ScalableTarget" | "ScalingPolicy" | "ScheduledAction" => "Autoscaling",
        other => other,
    }
}
