//! Reading the rules of a load balancer, whoever owns them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_elasticloadbalancingv2::types as sdk;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::priorities::Priorities;
use super::{Conditions, Effect, actions, network};
use crate::aws::{Aws, Caller, Paged, Result, Tolerate};
use crate::inventory::{ALL, Eventually, OutsideCall, Record, Snapshot};
use crate::model::claims;
use crate::model::filter::Filter;
use crate::model::login::Login;
use crate::model::names::Owner;
use crate::model::needs::Address;
use crate::model::precedence::{includes_host, includes_path};
use crate::model::tags::{self, Tags};
use crate::model::wanted::Rewrite;
use crate::resources::PlanContext;
use crate::resources::common::listener::Settings;
use crate::resources::common::{elb, read_each, text};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveRule {
    pub arn: String,
    pub balancer: String,
    pub listener: String,
    pub port: i32,
    pub priority: i32,
    pub hosts: Vec<String>,
    pub paths: Vec<String>,
    pub filter: Filter,
    pub has_other_conditions: bool,
    pub login: Option<Login>,
    pub rewrite: Option<Rewrite>,
    pub effect: Effect,
    /// Set if it is a listener of a network load balancer.
    pub network: Option<Settings>,
    pub tags: Tags,
}

impl LiveRule {
    pub fn owner(&self) -> Option<Owner> {
        Owner::from_tags(&self.tags)
    }

    pub fn name(&self) -> &str {
        self.tags.get(tags::RULE).map_or("", String::as_str)
    }

    pub fn route(&self) -> &str {
        crate::model::wanted::route_of(self.name())
    }

    pub fn weights(&self) -> impl Iterator<Item = (&String, &i32)> {
        let weights = if let Effect::Forward(weights) = &self.effect { Some(weights) } else { None };
        weights.into_iter().flatten()
    }

    pub fn target_groups(&self) -> impl Iterator<Item = &String> {
        self.weights().map(|(arn, _)| arn)
    }

    /// The target groups that get some of its traffic.
    pub fn receivers(&self) -> impl Iterator<Item = &String> {
        self.weights().filter(|(_, weight)| **weight > 0).map(|(arn, _)| arn)
    }

    /// Whether it asks for a login, or keeps requests from getting round one.
    pub fn protects(&self) -> bool {
        self.login.is_some() || self.tags.contains_key(tags::LOGIN)
    }

    /// Whether it passes HTTP requests to tasks without a login.
    pub fn is_open(&self) -> bool {
        self.leads_round(None)
    }

    /// Whether it passes them on without a login, or with another than this one.
    pub fn leads_round(&self, login: Option<&Login>) -> bool {
        let lacks_it = self.login.as_ref().is_none_or(|own| login.is_some_and(|login| login != own));
        lacks_it && self.network.is_none() && self.receivers().next().is_some()
    }

    /// Whether the DNS record of a host leads to it.
    pub fn is_for(&self, host: &String) -> bool {
        self.hosts.contains(host) || tags::is_listed(&self.tags, tags::HOSTS, host)
    }

    /// The paths under which it matches everything.
    pub fn prefixes(&self) -> Vec<String> {
        let prefixes = self.paths.iter().filter_map(|pattern| pattern.strip_suffix("/*"));
        let prefixes = prefixes.map(|path| if path.is_empty() { "/" } else { path }.to_owned());
        if self.paths.is_empty() { vec!["/".into()] } else { prefixes.collect() }
    }

    /// Whether it matches every request for an address.
    pub fn includes(&self, address: &Address) -> bool {
        self.port == address.port
            && !self.has_other_conditions
            && (self.filter.is_empty() || self.filter == address.filter)
            && includes_host(&self.hosts, address.host.as_ref())
            && self.prefixes().iter().any(|prefix| includes_path(prefix, &address.path))
    }

    /// The place that it holds on its load balancer.
    pub fn claim(&self) -> claims::LiveRule {
        let prefixes = self.prefixes();
        let addresses = Address::all(self.port, &self.hosts, &prefixes, &self.filter);
        claims::LiveRule {
            owner: self.owner(),
            addresses: addresses.filter(|_| !self.has_other_conditions).collect(),
            target_groups: self.target_groups().map(|arn| elb::name_in(arn).to_owned()).collect(),
        }
    }
}

/// The rules of a load balancer, or those of one owner there. A write to the latter holds up nobody else.
#[derive(Debug, PartialEq)]
pub struct Rules(pub Vec<Arc<LiveRule>>);

impl Rules {
    /// Whoever owns them.
    pub fn on(snapshot: &Snapshot, balancers: impl IntoIterator<Item = String>) -> Eventually<Vec<Arc<LiveRule>>> {
        Self::find(snapshot, balancers, None)
    }

    pub fn of(
        snapshot: &Snapshot,
        owner: &Owner,
        balancers: impl IntoIterator<Item = String>,
    ) -> Eventually<Vec<Arc<LiveRule>>> {
        Self::find(snapshot, balancers, Some(owner))
    }

    /// Everyone's, with what the owner of `cx` has just written, which [`Self::on`] may not show yet.
    pub fn with_own(cx: &PlanContext, snapshot: &Snapshot, balancer: &str) -> Eventually<Vec<Arc<LiveRule>>> {
        let mut rules = Self::on(snapshot, [balancer.to_owned()])?;
        rules.retain(|rule| rule.owner().as_ref() != Some(cx.owner()));
        rules.extend(Self::of(snapshot, cx.owner(), [balancer.to_owned()])?);
        Ok(rules)
    }

    /// The owner's, on every load balancer that it may have one on.
    pub fn own(cx: &PlanContext) -> Eventually<Vec<Arc<LiveRule>>> {
        Self::of(&cx.snapshot, cx.owner(), cx.scope.balancers.clone()?)
    }

    fn find(
        snapshot: &Snapshot,
        balancers: impl IntoIterator<Item = String>,
        owner: Option<&Owner>,
    ) -> Eventually<Vec<Arc<LiveRule>>> {
        let found = snapshot.get_all::<Self>(balancers.into_iter().map(|balancer| (balancer, owner.cloned())))?;
        Ok(found.iter().flat_map(|rules| rules.0.clone()).collect())
    }
}

impl Record for Rules {
    /// The load balancer's ARN, and the owner unless it is all of them.
    type Key = (String, Option<Owner>);
    const NAME: &'static str = "rules";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let balancers = keys.iter().map(|(balancer, _)| balancer).dedup().collect_vec();
        let mut found = BTreeMap::<Self::Key, Vec<_>>::new();
        for rule in
            read_each(balancers, |balancer| of_balancer(aws, balancer)).await?.into_iter().flatten().map(Arc::new)
        {
            for owner in [None, rule.owner()].into_iter().dedup() {
                found.entry((rule.balancer.clone(), owner)).or_default().push(rule.clone());
            }
        }
        Ok(found.into_iter().map(|(key, rules)| (key, Self(rules))).collect())
    }

    fn parent((balancer, _): &Self::Key) -> Option<Self::Key> {
        Some((balancer.clone(), None))
    }

    fn is_changed_by(_: &Self::Key, known: Option<&Self>, call: &OutsideCall) -> bool {
        let mut rules = known.into_iter().flat_map(|rules| &rules.0);
        rules.any(|rule| [&rule.arn, &rule.listener, &rule.balancer].into_iter().any(|arn| call.mentions(arn)))
    }
}

/// Between sweeps, only the tags of rules that someone else has made are read.
#[derive(Default)]
pub struct KnownTags {
    by_listener: Mutex<BTreeMap<String, BTreeMap<String, Tags>>>,
    /// The rules whose tags have been written, each with the time until which reads may lag behind that.
    written: Mutex<BTreeMap<String, Instant>>,
}

impl KnownTags {
    pub fn note_created(&self, listener: &str, rule: &str, tags: &Tags) {
        self.by_listener.lock().entry(listener.into()).or_default().insert(rule.into(), tags.clone());
    }

    pub fn distrust(&self, rule: &str, lag: Duration) {
        self.written.lock().insert(rule.into(), Instant::now() + lag);
    }

    fn of(&self, listener: &str) -> BTreeMap<String, Tags> {
        let mut tags = self.by_listener.lock().get(listener).cloned().unwrap_or_default();
        self.written.lock().retain(|rule, until| tags.remove(rule).is_none() || Instant::now() < *until);
        tags
    }
}

async fn of_balancer(aws: &Aws, balancer: &str) -> Result<Vec<LiveRule>> {
    let listeners = elb::listeners(aws, balancer).await?;
    if elb::is_network(balancer) {
        return Ok(network::read(aws, balancer, listeners)
            .await?
            .into_iter()
            .sorted_by_key(|rule| rule.port)
            .collect());
    }
    let rules = read_each(&listeners, |listener| of_listener(aws, balancer, listener)).await?;
    Ok(rules.into_iter().flatten().sorted_by_key(|rule| (rule.port, rule.priority)).collect())
}

async fn of_listener(aws: &Aws, balancer: &str, listener: &sdk::Listener) -> Result<Vec<LiveRule>> {
    let arn = text(listener.listener_arn());
    let pages =
        aws.elb.describe_rules().listener_arn(&arn).page_size(elb::PAGE).pages(aws, &arn).await.unless_gone()?;
    // The default rule's priority is the word "default".
    let rules: Vec<(i32, &sdk::Rule)> = pages
        .iter()
        .flatten()
        .flat_map(|page| page.rules())
        .filter_map(|rule| Some((rule.priority()?.parse().ok()?, rule)))
        .collect();

    let known = aws.memo::<KnownTags>();
    let mut tags = if aws.caller == Caller::Sweep { BTreeMap::new() } else { known.of(&arn) };
    // No tags may mean that they have yet to show.
    let unknown = rules
        .iter()
        .map(|(_, rule)| text(rule.rule_arn()))
        .filter(|rule| tags.get(rule).is_none_or(Tags::is_empty))
        .collect();
    tags.extend(elb::read_tags(aws, unknown).await?);

    let live = rules.into_iter().filter_map(|(priority, rule)| {
        let (Conditions { hosts, paths, filter, .. }, has_other_conditions) =
            Conditions::read(rule.conditions(), priority);
        let (login, effect) = actions::read(rule.actions());
        Some(LiveRule {
            arn: text(rule.rule_arn()),
            balancer: balancer.into(),
            listener: arn.clone(),
            port: listener.port()?,
            priority,
            hosts,
            paths,
            filter,
            has_other_conditions,
            login,
            rewrite: actions::read_rewrite(rule.transforms()),
            effect,
            network: None,
            tags: tags.remove(rule.rule_arn()?)?,
        })
    });
    let live = live.collect_vec();
    aws.memo::<Priorities>().note_seen(&arn, live.iter().map(|rule| rule.priority).collect(), aws.consistency_window());
    known.by_listener.lock().insert(arn, live.iter().map(|rule| (rule.arn.clone(), rule.tags.clone())).collect());
    Ok(live)
}
