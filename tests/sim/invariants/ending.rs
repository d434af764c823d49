//! Invariant 8: it ends. Once faults stop, AWS equals a fresh apply of the specs, and then nothing is written.
//!
//! A spec that is `Stalled` has no fresh apply to equal. Such a service has to stall on a fresh apply too, unless the
//! operator refused the way from its earlier spec. It is then deleted, and what remains is compared.

use std::cmp::Reverse;
use std::time::Duration;

use itertools::Itertools;

use super::{EndState, Invariant, Summary, connect, manifest, name_of, plan, texts};
use crate::harness::*;
use crate::simulation::{Scenery, Simulation};

/// The reasons with which the operator refuses an edit before any write.
pub const REFUSALS: [&str; 2] = ["InvalidSpec", "EnvironmentChanged"];
/// The reasons that depend on what other services hold.
const CONTENTION: [&str; 4] = ["Conflict", "PolicyDenied", "Deleting", "RollingOut"];
const FAILURES: [&str; 2] = ["RolledBack", "RolloutFailed"];

/// Longer than a drift interval, and the time that it takes to believe what a drift check shows.
const DRIFT_CHECK: Duration = Duration::from_secs(6 * 60);
const ADMISSION: Duration = Duration::from_secs(10);

/// A service that came to rest without being `Ready`.
#[derive(Clone)]
struct Stalled {
    manifest: Value,
    reason: String,
    summary: String,
}

impl Stalled {
    fn contends(&self) -> bool {
        CONTENTION.contains(&&*self.reason) || self.summary.contains("every service on its host")
    }
}

/// Of two wildcards that overlap, the wider has fewer labels.
fn widest_wildcard(manifest: &Value) -> Option<Reverse<usize>> {
    let hosts = items(&manifest["spec"]["routes"]).iter().flat_map(|route| texts(&route["hosts"]));
    hosts.filter(|host| host.starts_with('*')).map(|host| Reverse(host.split('.').count())).max()
}

fn without_limits(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    if let Some(policy) = manifest.pointer_mut("/spec/policy").and_then(Value::as_object_mut) {
        policy.remove("limits");
        let grants = policy.get_mut("grants").and_then(Value::as_array_mut).into_iter().flatten();
        grants.filter_map(Value::as_object_mut).for_each(|grant| drop(grant.remove("limits")));
    }
    manifest
}

impl Simulation {
    /// Ends every fault, checks the last invariant, and deletes everything. Returns the reasons that services stalled with.
    pub async fn finish(self) -> Vec<String> {
        self.calm_down().await;
        self.end_jobs().await;
        let stalled = self.stalled_services();
        let suspects = self.suspects(&stalled);
        self.delete_retained().await;
        self.delete_stalled().await;

        self.until("the intervals to be kept", || !self.objects().iter().any(|it| it.is("IntervalsStretched"))).await;
        self.check_silence().await;
        connect::check(&self);
        let manifests = self.objects().iter().map(manifest).collect_vec();
        plan::check_empty(&self, &manifests).await;
        let (state, keeps_subnets) = (EndState::of(&self.t), self.invariants.had_narrow_balancer());

        let inputs = ["configmaps", "secrets"].iter().flat_map(|it| self.t.api_server().objects(it)).collect_vec();

        let fresh = self.delete_everything().await.start().await;
        for input in inputs {
            let metadata = json!({"namespace": input["metadata"]["namespace"], "name": input["metadata"]["name"]});
            fresh
                .t
                .apply(json!({"apiVersion": "v1", "kind": input["kind"], "metadata": metadata, "data": input["data"]}))
                .await;
        }
        fresh.compare_with_fresh_apply(&manifests, &state, keeps_subnets).await;
        fresh.check_suspects(&suspects).await;
        fresh.abandon();
        stalled.into_iter().map(|it| it.reason).collect()
    }

    /// An environment may still have to say that an event was missed, and later that they arrive again.
    async fn check_silence(&self) {
        let feeds = || self.objects().iter().map(|it| it.condition("EventsArriving").reason).collect_vec();
        for changes_allowed in (0..=2).rev() {
            let (mark, before) = (self.t.mark(), feeds());
            self.pass(DRIFT_CHECK).await;
            let (aws, mut kubernetes) = (self.t.writes_since(&mark), self.t.kube_writes_since(&mark));
            let is_excused = changes_allowed > 0 && feeds() != before;
            if is_excused {
                kubernetes.retain(|write| !write.resource.starts_with("ecsenvironments") && write.resource != "events");
            }
            if !aws.is_empty() || !kubernetes.is_empty() {
                let kubernetes = kubernetes.iter().join("\n");
                self.fail(Invariant::ItEnds, format!("at rest the operator wrote:\n{aws}{kubernetes}"));
            }
            if !is_excused {
                return;
            }
        }
    }

    /// Leaves nothing in the operator's way, and nothing that it is meant to leave as it is.
    async fn calm_down(&self) {
        self.end_faults().await;
        for object in self.objects() {
            let patch = match object["kind"] == "EcsEnvironment" {
                true => json!({"suspend": null, "keepUnusedSeconds": 0}),
                false => json!({"suspend": null}),
            };
            if merged(object["spec"].clone(), patch.clone()) != object["spec"] {
                self.handle(&object).patch(patch).await;
            }
            if object["metadata"]["annotations"]["ecs-operator.dev/rollback-to"].is_string() {
                self.command("rollback --cancel", &name_of(&object)).await;
            }
        }
        self.rest().await;
        for environment in self.objects().iter().filter(|it| it["kind"] == "EcsEnvironment" && !it.is_ready()) {
            if let Some(spec) = self.invariants.last_ready_spec(&name_of(environment)) {
                let mut manifest = manifest(environment);
                manifest["spec"] = merged(spec, json!({"suspend": null, "keepUnusedSeconds": 0}));
                self.apply(manifest).await;
            }
        }
        for retained in self.invariants.retained() {
            // With `movedTo` it would take itself to have moved, and take nothing back.
            self.apply(merged(retained, json!({"spec": {"suspend": null, "movedTo": null}}))).await;
        }
        self.rest().await;
        // One that met a new role while the operator was away is tried again at a drift check.
        if self.objects().iter().any(|it| it.is("Stalled") && it.mentions("A new role takes a moment")) {
            self.pass(DRIFT_CHECK).await;
            self.rest().await;
        }
    }

    fn stalled_services(&self) -> Vec<Stalled> {
        let describe = |state: &State| {
            let summary = Summary::of(state);
            Some(Stalled { manifest: manifest(state), summary: summary.to_string(), reason: summary.stalled? })
        };
        self.objects().iter().filter(|it| it["kind"] == "EcsService").filter_map(describe).collect()
    }

    /// Those whose stall nothing that happened explains, so that their specs have to.
    fn suspects(&self, stalled: &[Stalled]) -> Vec<Stalled> {
        // One that cannot work is `Ready` while it has no task, and is deleted too.
        let all_contend = stalled.iter().all(Stalled::contends)
            && !self.objects().iter().any(|it| it.is_ready() && Scenery::cannot_work(&it["spec"]));
        let wants_host = |it: &Stalled| {
            ["the DNS record of", "belongs to the namespace", "has moved away from them", "choose another listenerPort"]
                .iter()
                .any(|part| it.summary.contains(part))
        };
        let is_explained = |it: &&Stalled| {
            let reason = it.reason.as_str();
            let is_touched = self.invariants.excuses(|excuses| excuses.touched_at(&name_of(&it.manifest)).is_some());
            REFUSALS.contains(&reason)
                || it.summary.contains("protocol cannot change in place")
                || ["OutcomeUnknown", "Moved"].contains(&reason)
                // What it waits for is stalled, and has to be explained itself, or is gone.
                || reason == "DependencyFailed"
                || reason == "DeletionBlocked" && it.manifest["spec"]["movedTo"].is_object()
                // A host has one load balancer and one namespace, so services that differ in these cannot swap hosts.
                // Nor can they swap the ports of a network load balancer.
                || wants_host(it) && stalled.iter().filter(|other| wants_host(other)).count() > 1
                // It may want what another stalled service still holds from an earlier spec.
                || it.contends() && !all_contend
                || FAILURES.contains(&reason) && (is_touched || Scenery::cannot_work(&it.manifest["spec"]))
        };
        stalled.iter().filter(|it| !is_explained(it)).cloned().collect()
    }

    /// An object that is refused has not taken back what was retained, so it first gets a spec that claims nothing.
    async fn delete_retained(&self) {
        for retained in self.invariants.retained() {
            let name = name_of(&retained);
            let environment = &retained["spec"]["environmentName"];
            let spec =
                json!({"environmentName": environment, "replicas": 0, "routes": [], "logs": {"retentionDays": 30}});
            self.service(&name, spec).await;
            self.rest().await;
            self.delete(&retained).await;
            self.rest().await;
        }
    }

    async fn delete_stalled(&self) {
        // On a fresh apply a service would wait for one that is deleted here, or take itself to have moved there.
        for service in self.objects().iter().filter(|it| Summary::of(it).stalled.is_none()) {
            let mut alone = manifest(service);
            let mut take = |pointer| alone.pointer_mut(pointer).map(Value::take);
            if [take("/spec/deployment/after"), take("/spec/movedTo")].iter().any(Option::is_some) {
                self.handle(service).patch(alone["spec"].take()).await;
                self.rest().await;
            }
        }
        for service in self.objects().iter().filter(|it| it["kind"] == "EcsService") {
            // A step runs only for a new task definition, so a failing one may be `Ready` here and not on a fresh apply.
            if Summary::of(service).stalled.is_some() || Scenery::cannot_work(&service["spec"]) {
                self.delete(&manifest(service)).await;
            }
        }
        self.rest().await;
        if let Some(object) = self.objects().iter().find(|it| !it.is_ready() && it["kind"] == "EcsService") {
            let detail = format!("with only working specs left, {} is {}", name_of(object), Summary::of(object));
            self.fail(Invariant::ItEnds, detail);
        }
    }

    /// On a simulation that has had no object yet.
    async fn compare_with_fresh_apply(&self, manifests: &[Value], state: &EndState, keeps_subnets: bool) {
        // A wildcard may come after the hosts that it covers, and a lower limit after what exceeds it, but not before.
        let by_width = manifests.iter().sorted_by_key(|it| widest_wildcard(it)).chunk_by(|it| widest_wildcard(it));
        let groups = by_width.into_iter().map(|(_, group)| group.collect_vec()).collect_vec();
        for (index, group) in groups.iter().enumerate() {
            if index > 0 {
                self.pass(ADMISSION).await;
            }
            for manifest in group {
                self.apply(without_limits(manifest)).await;
            }
        }
        self.rest().await;
        for manifest in manifests.iter().filter(|it| without_limits(it) != **it) {
            self.apply(manifest.clone()).await;
        }
        self.rest().await;
        let mut differences = EndState::of(&self.t).differences(state);
        if keeps_subnets {
            let of_tasks = [".resources.Subnets[", ".awsvpcConfiguration.subnets[", ".Subnet "];
            let of_balancers = [".config.AvailabilityZones[", ".tags.ecs-operator.dev/subnets"];
            let is_chosen = manifests
                .iter()
                .flat_map(|it| items(&it["spec"]["loadBalancers"]))
                .any(|it| it["subnets"]["ids"].is_array());
            let kept = of_tasks.iter().chain(of_balancers.iter().filter(|_| !is_chosen)).collect_vec();
            differences.retain(|line| !kept.iter().any(|it| line.contains(*it)));
        }
        if !differences.is_empty() {
            let lines = differences.iter().take(20).join("\n");
            self.fail(Invariant::ItEnds, format!("the end differs from a fresh apply:\n{lines}"));
        }
    }

    async fn check_suspects(&self, suspects: &[Stalled]) {
        for suspect in suspects {
            self.apply(suspect.manifest.clone()).await;
        }
        self.rest().await;
        let works = |suspect: &Stalled| self.state(&name_of(&suspect.manifest)).is_ready();
        // Of two services that want one place, either may get it.
        let all_work = suspects.iter().all(works);
        if let Some(it) = suspects.iter().find(|it| works(it) && (all_work || !it.contends())) {
            let detail =
                format!("{} stays {}, though its spec works on a fresh apply", name_of(&it.manifest), it.summary);
            self.fail(Invariant::ItEnds, detail);
        }
    }
}
