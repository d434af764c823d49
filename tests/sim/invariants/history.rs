//! Every spec that the user has applied, and which of them are still in force.
//!
//! A spec stays in force until the operator says that a later one is `Ready`, since until then AWS may hold a part of
//! either.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sandbox::aws::audit::View;
use tokio::time::Instant;

use super::addresses::{self, Address};
use super::status::Summary;
use super::{name_of, owner};
use crate::harness::*;

#[derive(Default)]
pub struct History {
    pub services: BTreeMap<String, Service>,
    pub environments: BTreeMap<String, Environment>,
    pub namespace_labels: BTreeMap<String, Value>,
    /// For the report of a failure.
    pub changes: Vec<(Instant, String)>,
    is_edited: bool,
}

pub struct Service {
    pub name: String,
    /// The object as it was last seen.
    pub state: State,
    pub summary: Summary,
    pub is_gone: bool,
    pub versions: Vec<Version>,
    /// When the operator last came to rest with the service `Ready`.
    pub rested: Option<Instant>,
    /// When it was last suspended, denied or without an object, in which cases it is not repaired.
    unattended: Option<Instant>,
    /// The manifest of an object that was deleted with `Retain`, until another has taken charge of its resources.
    pub retained: Option<Value>,
    /// Whether the service that its `movedTo` names is there. It then has to serve until it has handed over.
    pub has_successor: bool,
    /// Whether it began beside a predecessor that may have been asked to run no task.
    inherits_zero: bool,
}

/// A spec, with the annotations and the environment that it had. Its spec is null if it stands for a deletion.
pub struct Version {
    pub spec: Value,
    pub annotations: Value,
    pub environment: Value,
    pub addresses: BTreeSet<Arc<Address>>,
    /// Those that the spec no longer asks for in a later environment, as after an edit to `allowedCidrs`.
    pub withdrawn: BTreeSet<Arc<Address>>,
    pub applied: Instant,
    pub retired: Option<Instant>,
    /// Whether a healthy task has had its images and ports.
    pub has_served: bool,
    /// The object's UID and generation.
    pub generation: (String, i64),
    template: Template,
}

pub struct Environment {
    pub state: State,
    pub summary: Summary,
    pub is_gone: bool,
    pub versions: Vec<EnvironmentVersion>,
    pub last_ready: Option<Value>,
    /// The DNS name that status last gave for each of its own load balancers.
    pub balancers: BTreeMap<String, String>,
}

pub struct EnvironmentVersion {
    pub spec: Value,
    pub applied: Instant,
    pub replaced: Option<Instant>,
    pub retired: Option<Instant>,
}

/// Each container's image and ports, by which a task is told from those of other specs.
type Template = BTreeSet<(String, Vec<i64>)>;

fn template(containers: &Value, ports: &str) -> Template {
    let describe = |container: &Value| {
        let numbers = items(&container[ports]).iter().filter_map(|port| port["containerPort"].as_i64());
        (text(&container["image"]).to_owned(), Vec::from_iter(BTreeSet::from_iter(numbers)))
    };
    // No spec lists the container that writes the files of ConfigMaps and Secrets.
    items(containers).iter().filter(|container| container["name"] != "ecs-operator-files").map(describe).collect()
}

impl History {
    /// Returns whether the change is one that the checks look at.
    pub fn record(&mut self, aws: &View, resource: &str, object: &Value, is_deleted: bool) -> bool {
        match resource {
            "ecsservices" => self.record_service(aws, State(object.clone()), is_deleted),
            "ecsenvironments" => self.record_environment(aws, State(object.clone()), is_deleted),
            "namespaces" => drop(self.namespace_labels.insert(name_of(object), object["metadata"]["labels"].clone())),
            _ => return false,
        }
        if resource != "namespaces" {
            self.note_change(object, is_deleted);
        }
        true
    }

    fn note_change(&mut self, object: &Value, is_deleted: bool) {
        let name = name_of(object);
        let summary = self.services.get(&name).map_or_else(|| &self.environments[&name].summary, |it| &it.summary);
        let state = if is_deleted { "is gone".to_owned() } else { summary.to_string() };
        let line = format!("{name} at generation {}: {state}", object["metadata"]["generation"]);
        let last = self.changes.iter().rfind(|(_, it)| it.split(' ').next() == Some(&name));
        if last.is_none_or(|(_, it)| *it != line) {
            self.changes.push((Instant::now(), line));
        }
    }

    /// Whether the addresses to probe have changed since this was last asked.
    pub fn take_edited(&mut self) -> bool {
        std::mem::take(&mut self.is_edited)
    }

    fn record_service(&mut self, aws: &View, state: State, is_gone: bool) {
        let name = name_of(&state);
        let earlier = self.services.remove(&name);
        let balancers = |state: &State| state["status"]["loadBalancers"].clone();
        self.is_edited |= earlier.as_ref().is_some_and(|it| balancers(&it.state) != balancers(&state));
        let unattended = earlier.as_ref().and_then(Service::unattended_at);
        let inherits_zero = earlier.as_ref().is_some_and(|it| it.inherits_zero);
        let (versions, rested, retained) = earlier.map(|it| (it.versions, it.rested, it.retained)).unwrap_or_default();
        let retained = retained.filter(|_| items(&state["metadata"]["finalizers"]).is_empty());
        let summary = Summary::of(&state);
        let mut service = Service {
            name: name.clone(),
            state,
            summary,
            is_gone,
            versions,
            rested,
            unattended,
            retained,
            has_successor: false,
            inherits_zero,
        };
        if service.state["status"]["taskDefinitionArn"].is_null() {
            let old = service.named_by("movedFrom").and_then(|it| self.services.get(&it));
            service.inherits_zero |= old.is_some_and(|it| !it.is_gone && it.may_be_empty());
        }
        service.has_successor =
            service.successor().and_then(|it| self.services.get(&it)).is_some_and(|it| !it.is_being_deleted());
        for old in self.services.values_mut().filter(|it| it.successor().as_ref() == Some(&name)) {
            old.has_successor = !service.is_being_deleted();
            self.is_edited |= old.follow(aws, &old.latest().environment.clone());
        }
        let environment = self.environments.get(service.environment_name());
        self.is_edited |= service.follow(aws, environment.map_or(&Value::Null, |it| &it.state["spec"]));
        if service.summary.is_ready && !service.is_being_deleted() {
            let generation = (service.state.uid().to_owned(), service.state.generation());
            let first = service.versions.iter().position(|it| it.generation == generation).unwrap_or(0);
            self.is_edited |= service.retire(|index, _| index < first);
        }
        if is_gone && service.latest().spec.is_null() && !service.may_be("Retain") {
            let last = service.versions.len() - 1;
            self.is_edited |= service.retire(|index, _| index < last);
        }
        if service.is_retained() {
            service.retained.get_or_insert_with(|| super::manifest(&service.state));
        }
        self.services.insert(name, service);
    }

    fn record_environment(&mut self, aws: &View, state: State, is_gone: bool) {
        let (name, now) = (name_of(&state), Instant::now());
        let environment = self.environments.entry(name.clone()).or_insert_with(|| Environment {
            state: state.clone(),
            summary: Summary::of(&state),
            is_gone,
            versions: Vec::new(),
            last_ready: None,
            balancers: BTreeMap::new(),
        });
        let spec = &state["spec"];
        if environment.versions.last().is_none_or(|it| it.spec != *spec) {
            environment.versions.iter_mut().for_each(|it| it.replaced = it.replaced.or(Some(now)));
            let version = EnvironmentVersion { spec: spec.clone(), applied: now, replaced: None, retired: None };
            environment.versions.push(version);
            for service in self.services.values_mut().filter(|it| it.environment_name() == name) {
                self.is_edited |= service.follow(aws, spec);
            }
        }
        environment.summary = Summary::of(&state);
        if environment.summary.is_ready {
            environment.last_ready = Some(spec.clone());
        }
        for balancer in items(&state["status"]["loadBalancers"]) {
            let dns_name = text(&balancer["dnsName"]).to_owned();
            let is_own = aws.balancer(&dns_name).and_then(|arn| aws.tag(arn, super::ENVIRONMENT_TAG)) == Some(&name);
            if is_own {
                let before = environment.balancers.insert(text(&balancer["name"]).to_owned(), dns_name.clone());
                self.is_edited |= before != Some(dns_name);
            }
        }
        environment.state = state;
        environment.is_gone = is_gone;
    }

    pub fn note_serving(&mut self, aws: &View) {
        for ecs in aws.services() {
            let Some(service) = owner(aws, ecs.arn).and_then(|name| self.services.get_mut(name)) else {
                continue;
            };
            for version in service.versions.iter_mut().filter(|it| !it.has_served && it.retired.is_none()) {
                let mut healthy = ecs.tasks.iter().filter(|task| task.is_healthy);
                version.has_served = healthy
                    .any(|task| template(&task.definition["containerDefinitions"], "portMappings") == version.template);
            }
        }
    }

    pub fn note_rest(&mut self) {
        for service in self.services.values_mut().filter(|it| !it.is_gone && !it.is_being_deleted()) {
            let last = service.versions.len() - 1;
            if service.summary.is_ready {
                service.retire(|index, _| index < last);
                service.rested = Some(Instant::now());
            } else if service.summary.stalled_for("RolledBack") {
                service.retire(|index, version| index < last && !version.has_served);
            }
        }
        for environment in self.environments.values_mut().filter(|it| it.summary.is_ready) {
            for version in environment.versions.iter_mut().filter(|it| it.replaced.is_some()) {
                version.retired.get_or_insert_with(Instant::now);
            }
        }
        self.is_edited = true;
    }
}

impl Service {
    /// Adds a version if the user has asked for something new, and returns whether it did.
    fn follow(&mut self, aws: &View, environment: &Value) -> bool {
        let is_leaving = if self.has_successor { self.is_gone } else { self.is_being_deleted() };
        let is_deleted = is_leaving && self.may_be("Delete") || self.summary.stalled_for("Moved");
        let spec = if is_deleted { &Value::Null } else { &self.state["spec"] };
        let annotations = &self.state["metadata"]["annotations"];
        let generation = (self.state.uid().to_owned(), self.state.generation());
        let is_known = self.versions.last().is_some_and(|last| {
            let is_same = last.spec == *spec && last.annotations == *annotations && last.generation == generation;
            is_same && (self.is_gone || last.environment == *environment)
        });
        if is_known {
            return false;
        }
        if !self.versions.is_empty() {
            self.unattended = self.unattended_at();
        }
        for version in self.versions.iter_mut().filter(|it| it.retired.is_none() && it.environment != *environment) {
            let still = addresses::asked_for(aws, &version.spec, environment);
            version.withdrawn.extend(version.addresses.iter().filter(|it| !still.contains(&***it)).cloned());
        }
        self.versions.push(Version {
            withdrawn: BTreeSet::new(),
            addresses: addresses::asked_for(aws, spec, environment).into_iter().map(Arc::new).collect(),
            template: template(&spec["containers"], "ports"),
            spec: spec.clone(),
            annotations: annotations.clone(),
            environment: environment.clone(),
            applied: Instant::now(),
            retired: None,
            has_served: is_deleted,
            generation,
        });
        true
    }

    fn retire(&mut self, is_over: impl Fn(usize, &Version) -> bool) -> bool {
        let mut has_changed = false;
        for (index, version) in self.versions.iter_mut().enumerate() {
            if version.retired.is_none() && is_over(index, version) {
                version.retired = Some(Instant::now());
                has_changed = true;
            }
        }
        has_changed
    }

    pub fn in_force(&self) -> impl Iterator<Item = &Version> + Clone {
        self.versions.iter().filter(|it| it.retired.is_none())
    }

    /// Whether it may have been asked to run no task.
    pub fn may_be_empty(&self) -> bool {
        let has_no_count = self.in_force().any(|it| it.count().is_none());
        self.inherits_zero && has_no_count
            || self.versions.iter().any(|it| it.count() == Some(0) && (it.retired.is_none() || has_no_count))
    }

    /// A spec that was `Ready` without tasks has proven nothing, so a failure still returns to this one.
    pub fn last_to_serve_before_zero(&self) -> Option<&Version> {
        let is_empty = |version: &Version| version.count() == Some(0);
        let last = self.versions.iter().rposition(|it| it.retired.is_some() && it.has_served && !is_empty(it))?;
        let may_return = !self.summary.is_ready && self.versions[last..].iter().any(is_empty);
        may_return.then(|| &self.versions[last])
    }

    pub fn latest(&self) -> &Version {
        self.versions.last().expect("a service is recorded with its first version")
    }

    pub fn namespace(&self) -> &str {
        text(&self.state["metadata"]["namespace"])
    }

    /// The service that it has agreed to hand its requests to.
    pub fn successor(&self) -> Option<String> {
        self.named_by("movedTo")
    }

    fn named_by(&self, field: &str) -> Option<String> {
        let other = &self.state["spec"][field];
        Some(format!("{}/{}", other["namespace"].as_str().unwrap_or(self.namespace()), other["name"].as_str()?))
    }

    /// During a move, either side may answer for the other.
    pub fn is_served_by(&self, name: &str) -> bool {
        name == self.name || ["movedTo", "movedFrom"].iter().any(|field| self.named_by(field).as_deref() == Some(name))
    }

    pub fn environment_name(&self) -> &str {
        self.state["spec"]["environmentName"].as_str().unwrap_or("default")
    }

    pub fn is_being_deleted(&self) -> bool {
        self.is_gone || self.state["metadata"]["deletionTimestamp"].is_string()
    }

    /// Whether the operator may have seen this `deletionPolicy`. The environment's can change at any moment.
    fn may_be(&self, policy: &str) -> bool {
        match self.state["spec"]["deletionPolicy"].as_str() {
            Some(own) => own == policy,
            None => self.in_force().any(|it| it.environment["deletionPolicy"].as_str().unwrap_or("Delete") == policy),
        }
    }

    pub fn is_retained(&self) -> bool {
        self.is_gone && self.may_be("Retain")
    }

    /// The last moment at which the operator was meant to leave the service as it is.
    pub fn unattended_at(&self) -> Option<Instant> {
        let is_suspended = self.state["spec"]["suspend"] == true || self.latest().environment["suspend"] == true;
        let is_unattended = is_suspended || self.is_retained() || self.summary.stalled_for("PolicyDenied");
        if is_unattended { Some(Instant::now()) } else { self.unattended }
    }

    /// `event`, or the end of a later time in which the service was left alone.
    pub fn attended_since(&self, event: Instant) -> Instant {
        self.unattended_at().map_or(event, |unattended| unattended.max(event))
    }
}

impl Version {
    /// The count that it asks for. An autoscaled service has at least this many, and `None` keeps the live count.
    pub fn count(&self) -> Option<usize> {
        let annotated = self.annotations["ecs-operator.dev/replicas"].as_str().and_then(|it| it.parse().ok());
        let given = self.spec["autoscaling"]["minReplicas"].as_u64().or(self.spec["replicas"].as_u64());
        annotated.or(given.map(|count| count as usize))
    }
}
