//! Writing listener rules.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_elasticloadbalancingv2::types::{
    Action, ActionTypeEnum, ForwardActionConfig, HostHeaderConditionConfig, PathPatternConditionConfig,
    RedirectActionConfig, RedirectActionStatusCodeEnum, RuleCondition, RulePriorityPair, TargetGroupTuple,
};

use super::priorities::Priorities;
use super::read::KnownTags;
use super::{Conditions, Effect, LiveRule, Rules};
use crate::aws::Tolerate;
use crate::aws::{Aws, Request, Result};
use crate::inventory::Expectations;
use crate::model::names::Owner;
use crate::model::tags::{Retag, Tags};
use crate::resources::Operation;
use crate::resources::common::{elb, non_empty};
use crate::runtime::Timing;

#[derive(Debug)]
pub struct RuleOperation {
    pub(super) key: (String, Option<Owner>),
    pub(super) listener: String,
    pub(super) name: String,
    pub(super) step: Step,
}

#[derive(Debug)]
pub(super) enum Step {
    Create {
        conditions: Conditions,
        effect: Effect,
        tags: Tags,
    },
    /// Without an effect the weights stay as they are, even if ECS has just moved them.
    Update {
        live: LiveRule,
        conditions: Option<Conditions>,
        effect: Option<Effect>,
        band: Option<RangeInclusive<i32>>,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete {
        arn: String,
    },
}

impl Operation for RuleOperation {
    /// ECS moves traffic between two groups unasked, so the last drift check does not say where it is.
    fn max_age(&self) -> Option<Duration> {
        match &self.step {
            Step::Update { live, effect: Some(_), .. } if live.target_groups().count() > 1 => Some(Timing::FRESHNESS),
            _ => None,
        }
    }

    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let listener = &self.listener;
        match &self.step {
            Step::Create { conditions, effect, tags } => {
                let (wanted, on) = (conditions.clone(), listener.clone());
                let is_new = move |rule: &Arc<LiveRule>| rule.listener == on && wanted.are_those_of(rule);
                expected.shows::<Rules>(&self.key, &self.part(), move |rules| rules.0.iter().any(&is_new));
                let request = aws.elb.create_rule().listener_arn(listener).set_conditions(Some(to_request(conditions)));
                let request = request.set_actions(Some(actions(effect))).set_tags(elb::to_tags(tags));
                let create = |priority| request.priority(priority).send_with(aws, listener);
                let reply = aws.memo::<Priorities>().with_lowest_free(listener, &conditions.band, create).await?;
                if let Some(arn) = reply.rules().first().and_then(|rule| rule.rule_arn()) {
                    aws.memo::<KnownTags>().note_created(listener, arn, tags);
                }
            }
            // In between the two calls, a rule that matches more must not stand ahead of those that match less.
            Step::Update { live, conditions, effect, band } => {
                let moves_back = band.as_ref().is_some_and(|band| *band.start() > live.priority);
                if let Some(band) = band.as_ref().filter(|_| moves_back) {
                    self.set_priority(aws, expected, &live.arn, band).await?;
                }
                if conditions.is_some() || effect.is_some() {
                    let request =
                        aws.elb.modify_rule().rule_arn(&live.arn).set_conditions(conditions.as_ref().map(to_request));
                    let request = request.set_actions(effect.as_ref().map(actions));
                    let (wanted, before, moves) = (conditions.clone(), live.effect.clone(), effect.is_some());
                    self.expect(expected, &live.arn, move |rule| {
                        rule.is_some_and(|rule| {
                            wanted.iter().all(|wanted| wanted.are_those_of(rule)) && !(moves && rule.effect == before)
                        })
                    });
                    request.send_with(aws, &live.arn).await?;
                }
                if let Some(band) = band.as_ref().filter(|_| !moves_back) {
                    self.set_priority(aws, expected, &live.arn, band).await?;
                }
            }
            Step::Retag { arn, retag } => {
                let shown = retag.clone();
                self.expect(expected, arn, move |rule| rule.is_some_and(|rule| shown.is_shown_by(&rule.tags)));
                let result = elb::retag(aws, arn, retag).await;
                aws.memo::<KnownTags>().distrust(arn, aws.consistency_window());
                result?;
            }
            Step::Delete { arn } => {
                self.expect(expected, arn, |rule| rule.is_none());
                aws.elb.delete_rule().rule_arn(arn).send_with(aws, arn).await.unless_gone()?;
            }
        }
        Ok(())
    }
}

impl RuleOperation {
    fn part(&self) -> String {
        format!("{} {}", self.listener, self.name)
    }

    fn expect(
        &self,
        expected: &mut Expectations,
        arn: &str,
        holds: impl Fn(Option<&LiveRule>) -> bool + Send + 'static,
    ) {
        let arn = arn.to_owned();
        expected.holds::<Rules>(&self.key, &self.part(), move |rules| {
            holds(rules.and_then(|rules| rules.0.iter().find(|rule| rule.arn == arn)).map(Arc::as_ref))
        });
    }

    async fn set_priority(
        &self,
        aws: &Aws,
        expected: &mut Expectations,
        arn: &str,
        band: &RangeInclusive<i32>,
    ) -> Result<()> {
        let wanted = band.clone();
        self.expect(expected, arn, move |rule| rule.is_some_and(|rule| wanted.contains(&rule.priority)));
        let pair = |priority| RulePriorityPair::builder().rule_arn(arn).priority(priority).build();
        let set = |priority| aws.elb.set_rule_priorities().rule_priorities(pair(priority)).send_with(aws, arn);
        aws.memo::<Priorities>().with_lowest_free(&self.listener, band, set).await.map(drop)
    }
}

fn to_request(conditions: &Conditions) -> Vec<RuleCondition> {
    let hosts = non_empty(conditions.hosts.clone()).map(|hosts| {
        let hosts = HostHeaderConditionConfig::builder().set_values(Some(hosts)).build();
        RuleCondition::builder().field("host-header").host_header_config(hosts).build()
    });
    let paths = PathPatternConditionConfig::builder().set_values(Some(conditions.paths.clone())).build();
    hosts
        .into_iter()
        .chain([RuleCondition::builder().field("path-pattern").path_pattern_config(paths).build()])
        .collect()
}

fn actions(effect: &Effect) -> Vec<Action> {
    match effect {
        Effect::Forward(weights) => {
            let groups = weights
                .iter()
                .map(|(arn, weight)| TargetGroupTuple::builder().target_group_arn(arn).weight(*weight).build());
            let config = ForwardActionConfig::builder().set_target_groups(Some(groups.collect())).build();
            vec![Action::builder().r#type(ActionTypeEnum::Forward).forward_config(config).build()]
        }
        Effect::RedirectToHttps(port) => {
            let config = RedirectActionConfig::builder()
                .protocol("HTTPS")
                .port(port.to_string())
                .status_code(RedirectActionStatusCodeEnum::Http301);
            vec![Action::builder().r#type(ActionTypeEnum::Redirect).redirect_config(config.build()).build()]
        }
        Effect::Other => Vec::new(),
    }
}
