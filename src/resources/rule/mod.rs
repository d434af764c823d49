//! A service's listener rules. The traffic planner says what each is to match and to do next.

mod operation;
mod priorities;
mod read;

use std::ops::RangeInclusive;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use self::operation::{RuleOperation, Step};
pub use self::read::{ALL_TRAFFIC, Effect, LiveRule, Rules, Weights};
use super::common::{elb, output};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, OwnedBy, PlanContext, Progress, Resource};
use crate::api::{ConditionDetail, Kind, Reason};
use crate::aws::Result;
use crate::aws::permissions::{Actions, Scope};
use crate::inventory::Eventually;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::{Rule, RuleAction};

/// The requests that a rule answers, and its place among the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Conditions {
    /// Sorted.
    pub hosts: Vec<String>,
    pub paths: Vec<String>,
    pub band: RangeInclusive<i32>,
}

impl Conditions {
    pub fn of(rule: &Rule) -> Self {
        // `/api` matches itself and what is under it, but not `/apix`.
        let paths = match rule.path.as_str() {
            "/" => vec!["/*".into()],
            path => vec![path.into(), format!("{path}/*")],
        };
        Self { hosts: rule.hosts.iter().cloned().sorted().collect(), paths, band: rule.band.clone() }
    }

    pub fn are_those_of(&self, live: &LiveRule) -> bool {
        self.hosts == live.hosts && self.paths == live.paths && !live.has_other_conditions
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WantedRule {
    /// What it is to be in the end.
    pub rule: Rule,
    /// The live rule that becomes this one.
    pub live: Option<Arc<LiveRule>>,
    /// What it is to be called, to match and to do next.
    pub name: String,
    pub conditions: Conditions,
    pub effect: Effect,
    /// Why that is not the end yet.
    pub pending: Option<String>,
}

impl Resource for WantedRule {
    type Live = LiveRule;

    fn find(&self, _: &PlanContext) -> Eventually<Option<LiveRule>> {
        Ok(self.live.as_deref().cloned())
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<RuleOperation> {
        Ok(RuleOperation {
            key: (cx.resolve(&self.rule.load_balancer), Some(cx.owner().clone())),
            listener: cx.resolve(&self.rule.listener),
            name: self.name.clone(),
            step: Step::Create { conditions: self.conditions.clone(), effect: self.effect.clone(), tags },
        })
    }

    fn update(&self, live: &LiveRule, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<RuleOperation>> {
        let Conditions { hosts, paths, band } = &self.conditions;
        let mut matches_otherwise = diff.differs("hosts", &live.hosts, hosts);
        matches_otherwise |= diff.differs("paths", &live.paths, paths);
        matches_otherwise |= diff.differs("otherConditions", live.has_other_conditions, false);
        let effect = diff.field("action", &live.effect, &self.effect);
        let moves = !band.contains(&live.priority)
            && diff.differs("priority", live.priority.to_string(), format!("{} to {}", band.start(), band.end()));
        let step = Step::Update {
            live: live.clone(),
            conditions: matches_otherwise.then(|| self.conditions.clone()),
            effect,
            band: moves.then(|| band.clone()),
        };
        Ok(Some(live.operation(cx, step)))
    }

    fn describe(&self) -> Value {
        let action = match &self.rule.action {
            RuleAction::Forward { .. } => {
                format!("forward to {}", self.rule.targets().iter().map(|id| &id.name).join(" or "))
            }
            RuleAction::RedirectToHttps { port } => format!("redirect to HTTPS on port {port}"),
        };
        json!({"hosts": self.rule.hosts, "path": self.rule.path, "action": action})
    }

    fn extra_tags(&self, _: Option<&LiveRule>, _: &PlanContext) -> Tags {
        Tags::from([(tags::RULE.into(), self.name.clone())])
    }

    fn progress(&self, _: &LiveRule, _: &PlanContext) -> Eventually<Progress> {
        let pending = self.pending.as_ref().map(|why| ConditionDetail::new(Reason::RollingOut, why));
        Ok(pending.map_or(Progress::Done, Progress::Usable))
    }
}

impl LiveRule {
    fn operation(&self, cx: &PlanContext, step: Step) -> RuleOperation {
        let key = (self.balancer.clone(), Some(cx.owner().clone()));
        RuleOperation { key, listener: self.listener.clone(), name: self.name().into(), step }
    }
}

impl Live for LiveRule {
    type Operation = RuleOperation;
    const ACTIONS: &[Actions] = &[
        ("elasticloadbalancing:DescribeListeners DescribeRules DescribeTags", Scope::ANY),
        ("elasticloadbalancing:CreateRule", elb::NEW),
        ("elasticloadbalancing:DeleteRule ModifyRule", elb::OWN),
        (
            "elasticloadbalancing:SetRulePriorities",
            Scope::of(&["elasticloadbalancing:{region}:{account}:listener-rule/app/*"]),
        ),
        elb::TAGGING_AT_CREATION,
        elb::RETAGGING,
    ];

    fn id(&self) -> Id {
        Id::new(Kind::ListenerRule, format!("{}:{}/{}", elb::name_in(&self.balancer), self.port, self.name()))
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let rules = Rules::own(cx)?.into_iter();
        // Redirects go first: once the last forward is gone, no target group leads to this load balancer.
        Ok(rules.map(Arc::unwrap_or_clone).sorted_by_key(|rule| rule.target_groups().count()).collect())
    }

    fn retag(&self, retag: Retag, cx: &PlanContext) -> Option<RuleOperation> {
        Some(self.operation(cx, Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, cx: &PlanContext) -> RuleOperation {
        self.operation(cx, Step::Delete { arn: self.arn.clone() })
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let balancers = elb::all_balancers(search.aws).await?;
        let listed = search.read::<Rules>(balancers.into_iter().map(|balancer| (balancer, None))).await?;
        let rules = listed.iter().filter(|((_, owner), _)| owner.is_none()).flat_map(|(_, rules)| &rules.0);
        Ok(rules.filter_map(|rule| Unclaimed::of(&**rule)).collect())
    }
}
