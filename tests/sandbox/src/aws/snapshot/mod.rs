//! Everything that exists, for leak checks and comparisons.

mod normalise;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    time::Duration,
};

use serde_json::Value;

use super::{
    json,
    request::Place,
    state::{Scope, State},
    tags::{TagStore, Tags},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    /// `Service`, `TargetGroup`, `Role` and so on.
    pub kind: String,
    pub account: String,
    /// Empty for IAM and Route 53.
    pub region: String,
    pub name: String,
    /// The ARN, or the id where the API goes by one.
    pub id: String,
    pub tags: BTreeMap<String, String>,
    /// What was configured, in the API's words, without anything that moves by itself.
    pub config: Value,
}

/// What AWS provides unasked (the default VPC, its subnets and its group) appears only once changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot(Vec<Resource>);

impl Deref for Snapshot {
    type Target = [Resource];

    fn deref(&self) -> &[Resource] {
        &self.0
    }
}

impl Snapshot {
    pub fn of_kind(&self, kind: &str) -> Vec<&Resource> {
        self.iter().filter(|resource| resource.kind == kind).collect()
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<&Resource> {
        self.iter().find(|resource| resource.kind == kind && resource.name == name)
    }

    pub fn filter(&self, keep: impl Fn(&Resource) -> bool) -> Self {
        Self(self.iter().filter(|resource| keep(resource)).cloned().collect())
    }

    /// What is new, except for service-linked roles, which are meant to stay.
    pub fn added_since(&self, before: &Self) -> Vec<&Resource> {
        let known: BTreeSet<_> = before.iter().map(|resource| &resource.id).collect();
        self.iter().filter(|resource| resource.kind != "ServiceLinkedRole" && !known.contains(&resource.id)).collect()
    }

    /// A line for each resource of `before` that is now different or gone.
    pub fn changed_since(&self, before: &Self) -> Vec<String> {
        let now: BTreeMap<_, _> = self.iter().map(|resource| (&resource.id, resource)).collect();
        let change = |old: &Resource| match now.get(&old.id) {
            None => Some(format!("{} {} is gone", old.kind, old.name)),
            Some(new) if new.tags != old.tags => {
                Some(format!("{} {} had the tags {:?} and has {:?}", old.kind, old.name, old.tags, new.tags))
            }
            Some(new) if new.config != old.config => {
                Some(format!("{} {} was {} and is {}", old.kind, old.name, old.config, new.config))
            }
            Some(_) => None,
        };
        before.iter().filter_map(change).collect()
    }

    /// A form in which two accounts that were given the same things are equal.
    pub fn normalised(&self) -> Value {
        normalise::normalise(self)
    }
}

/// Gathers the resources of one account and region.
pub struct Collector<'a> {
    place: &'a Place,
    pub tags: &'a TagStore,
    resources: &'a mut Vec<Resource>,
}

impl Collector<'_> {
    pub fn add(&mut self, kind: &str, name: &str, id: &str, config: Value) {
        self.add_global(kind, name, id, self.tags.of(id).clone(), config);
        if let Some(resource) = self.resources.last_mut() {
            resource.region.clone_from(&self.place.region);
        }
    }

    pub fn add_global(&mut self, kind: &str, name: &str, id: &str, tags: Tags, mut config: Value) {
        json::drop_nulls(&mut config);
        self.resources.push(Resource {
            kind: kind.to_owned(),
            account: self.place.account.clone(),
            region: String::new(),
            name: name.to_owned(),
            id: id.to_owned(),
            tags,
            config,
        });
    }
}

type Collect = fn(&Scope, &mut Collector);

/// By service of AWS.
const COLLECTORS: [(&str, Collect); 11] = [
    ("iam", |scope, out| scope.roles.collect(out)),
    ("route53", |scope, out| scope.zones.collect(out)),
    ("ecs", |scope, out| scope.ecs.collect(out)),
    ("elbv2", |scope, out| scope.elb.collect(out)),
    ("ec2", |scope, out| scope.ec2.collect(out)),
    ("logs", |scope, out| scope.logs.collect(out)),
    ("application-autoscaling", |scope, out| scope.scaling.collect(out)),
    ("servicediscovery", |scope, out| scope.discovery.collect(out)),
    ("secretsmanager", |scope, out| scope.secrets.collect(out)),
    ("ssm", |scope, out| scope.parameters.collect(out)),
    ("acm", |scope, out| scope.certificates.collect(out)),
];

/// What one service of AWS holds in a region, or what all do, with the account's global resources.
pub(super) fn collect(scope: &Scope, service: Option<&str>) -> Vec<Resource> {
    let mut resources = Vec::new();
    let out = &mut Collector { place: scope.place, tags: scope.tags, resources: &mut resources };
    for (_, collect) in COLLECTORS.iter().filter(|(name, _)| service.is_none_or(|service| service == *name)) {
        collect(scope, out);
    }
    resources
}

pub(super) fn take(state: &mut State) -> Snapshot {
    let mut resources = Vec::new();
    let mut accounts = BTreeSet::new();
    for place in &state.places() {
        let is_new_account = accounts.insert(place.account.clone());
        let found = state.read(place, Duration::ZERO, |scope| collect(scope, None));
        resources.extend(found.into_iter().filter(|it| is_new_account || !it.region.is_empty()));
    }
    resources.sort_by(|a, b| (&a.kind, &a.name, &a.id).cmp(&(&b.kind, &b.name, &b.id)));
    Snapshot(resources)
}
