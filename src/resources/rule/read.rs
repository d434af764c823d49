//! Reading the rules of a load balancer, whoever owns them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_elasticloadbalancingv2::types::{self as sdk, ActionTypeEnum, RedirectActionStatusCodeEnum};
use itertools::Itertools;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use super::priorities::Priorities;
use crate::aws::{Aws, Caller, Paged, Result, Tolerate};
use crate::inventory::{ALL, Eventually, Record, Snapshot};
use crate::model::claims;
use crate::model::names::Owner;
use crate::model::needs::Address;
use crate::model::tags::{self, Tags};
use crate::resources::PlanContext;
use crate::resources::common::{elb, non_empty, read_each, text};

/// By target group ARN.
pub type Weights = BTreeMap<String, i32>;

pub const ALL_TRAFFIC: i32 = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveRule {
    pub arn: String,
    pub balancer: String,
    pub listener: String,
    pub port: i32,
    pub priority: i32,
    pub hosts: Vec<String>,
    pub paths: Vec<String>,
    pub has_other_conditions: bool,
    pub effect: Effect,
    pub tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Forward(Weights),
    RedirectToHttps(i32),
    /// Only ever read, never wanted.
    Other,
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

    /// The place that it holds on its load balancer.
    pub fn claim(&self) -> claims::LiveRule {
        let hosts = non_empty(self.hosts.iter().cloned().map(Some)).unwrap_or(vec![None]);
        let prefixes = self
            .paths
            .iter()
            .filter_map(|pattern| pattern.strip_suffix("/*"))
            .map(|path| if path.is_empty() { "/" } else { path });
        let paths = if self.paths.is_empty() { vec!["/"] } else { prefixes.collect() };
        let addresses = hosts.into_iter().cartesian_product(paths).map(|(host, path)| Address {
            port: self.port,
            host,
            path: path.into(),
        });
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
        let is_plain = |it: &sdk::RuleCondition| {
            matches!(it.field(), Some("host-header" | "path-pattern")) && !values(it).is_empty()
        };
        let of_field = |field| {
            rule.conditions().iter().filter(|it| it.field() == Some(field)).flat_map(values).cloned().sorted().collect()
        };
        Some(LiveRule {
            arn: text(rule.rule_arn()),
            balancer: balancer.into(),
            listener: arn.clone(),
            port: listener.port()?,
            priority,
            hosts: of_field("host-header"),
            paths: of_field("path-pattern"),
            has_other_conditions: !rule.conditions().iter().all(is_plain),
            effect: effect(rule.actions()).unwrap_or(Effect::Other),
            tags: tags.remove(rule.rule_arn()?)?,
        })
    });
    let live = live.collect_vec();
    aws.memo::<Priorities>().note_seen(&arn, live.iter().map(|rule| rule.priority).collect(), aws.consistency_window());
    known.by_listener.lock().insert(arn, live.iter().map(|rule| (rule.arn.clone(), rule.tags.clone())).collect());
    Ok(live)
}

/// ELB returns a condition's values in two places, or in either.
fn values(condition: &sdk::RuleCondition) -> &[String] {
    let configured =
        condition.host_header_config().map(|it| it.values()).or(condition.path_pattern_config().map(|it| it.values()));
    configured.filter(|values| !values.is_empty()).unwrap_or(condition.values())
}

fn effect(actions: &[sdk::Action]) -> Option<Effect> {
    let [action] = actions else { return None };
    match action.r#type()? {
        ActionTypeEnum::Forward => {
            Some(Effect::Forward(match action.forward_config().map(|it| it.target_groups()).unwrap_or_default() {
                [] => Weights::from([(action.target_group_arn()?.into(), ALL_TRAFFIC)]),
                [only] if only.weight() != Some(0) => Weights::from([(text(only.target_group_arn()), ALL_TRAFFIC)]),
                groups => {
                    groups.iter().map(|group| (text(group.target_group_arn()), group.weight().unwrap_or(1))).collect()
                }
            }))
        }
        ActionTypeEnum::Redirect => {
            let to = action.redirect_config()?;
            let unchanged = [(to.host(), "#{host}"), (to.path(), "/#{path}"), (to.query(), "#{query}")];
            let is_ours = to.protocol() == Some("HTTPS")
                && to.status_code() == Some(&RedirectActionStatusCodeEnum::Http301)
                && unchanged.iter().all(|(part, same)| part.is_none_or(|part| part == *same));
            Some(Effect::RedirectToHttps(to.port().filter(|_| is_ours)?.parse().ok()?))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_means_the_same_with_what_elb_fills_in() {
        let forward = || sdk::Action::builder().r#type(ActionTypeEnum::Forward).target_group_arn("group");
        let only = sdk::TargetGroupTuple::builder().target_group_arn("group").weight(1).build();
        let sticky = sdk::TargetGroupStickinessConfig::builder().enabled(false).build();
        let filled = sdk::ForwardActionConfig::builder().target_groups(only).target_group_stickiness_config(sticky);
        let redirect = |to| sdk::Action::builder().r#type(ActionTypeEnum::Redirect).redirect_config(to);
        let https = || {
            let permanent = RedirectActionStatusCodeEnum::Http301;
            sdk::RedirectActionConfig::builder().protocol("HTTPS").port("443").status_code(permanent)
        };
        let to_group = Some(Effect::Forward(Weights::from([("group".into(), ALL_TRAFFIC)])));
        let to_https = Some(Effect::RedirectToHttps(443));
        for (action, meaning) in [
            (forward(), to_group.clone()),
            (forward().forward_config(filled.build()).order(1), to_group),
            (redirect(https().build()), to_https.clone()),
            (redirect(https().host("#{host}").path("/#{path}").query("#{query}").build()), to_https),
            (redirect(https().host("elsewhere.example.com").build()), None),
        ] {
            assert_eq!(effect(&[action.build()]), meaning);
        }
    }
}
