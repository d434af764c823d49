//! Writing listener rules.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_elasticloadbalancingv2::types::RulePriorityPair;

use super::actions::to_transforms;
use super::priorities::Priorities;
use super::read::KnownTags;
use super::{Conditions, LiveRule, RuleActions, Rules};
use crate::aws::Tolerate;
use crate::aws::{Aws, Request, Result};
use crate::inventory::Expectations;
use crate::model::names::Owner;
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Rewrite;
use crate::resources::Operation;
use crate::resources::common::elb;
use crate::resources::common::listener::{self, Settings};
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
        actions: Box<RuleActions>,
        rewrite: Option<Rewrite>,
        tags: Tags,
    },
    /// Without actions the weights stay as they are, even if ECS has just moved them.
    Update {
        live: Box<LiveRule>,
        conditions: Option<Conditions>,
        actions: Option<Box<RuleActions>>,
        rewrite: Option<Option<Rewrite>>,
        band: Option<RangeInclusive<i32>>,
    },
    /// These two are for a network load balancer.
    CreateListener {
        port: i32,
        settings: Settings,
        actions: Box<RuleActions>,
        tags: Tags,
    },
    UpdateListener {
        live: Box<LiveRule>,
        steps: Vec<listener::Step>,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete {
        arn: String,
        is_listener: bool,
    },
}

impl Operation for RuleOperation {
    /// ECS moves traffic between two groups unasked, so the last drift check does not say where it is.
    fn max_age(&self) -> Option<Duration> {
        match &self.step {
            Step::Update { live, actions: Some(_), .. } | Step::UpdateListener { live, .. }
                if live.target_groups().count() > 1 =>
            {
                Some(Timing::FRESHNESS)
            }
            _ => None,
        }
    }

    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let listener = &self.listener;
        match &self.step {
            Step::Create { conditions, actions, rewrite, tags } => {
                let (wanted, on) = (conditions.clone(), listener.clone());
                let is_new = move |rule: &Arc<LiveRule>| rule.listener == on && wanted.are_those_of(rule);
                expected.shows::<Rules>(&self.key, &self.part(), move |rules| rules.0.iter().any(&is_new));
                let request =
                    aws.elb.create_rule().listener_arn(listener).set_conditions(Some(conditions.to_request()));
                let request = request.set_actions(Some(actions.to_request())).set_tags(elb::to_tags(tags));
                let request = request.set_transforms(to_transforms(rewrite.as_ref()));
                let create = |priority| request.priority(priority).send_with(aws, listener);
                let reply = aws.memo::<Priorities>().with_lowest_free(listener, &conditions.band, create).await?;
                if let Some(arn) = reply.rules().first().and_then(|rule| rule.rule_arn()) {
                    aws.memo::<KnownTags>().note_created(listener, arn, tags);
                }
            }
            // In between the two calls, a rule that matches more must not stand ahead of those that match less.
            Step::Update { live, conditions, actions, rewrite, band } => {
                let moves_back = band.as_ref().is_some_and(|band| *band.start() > live.priority);
                if let Some(band) = band.as_ref().filter(|_| moves_back) {
                    self.set_priority(aws, expected, &live.arn, band).await?;
                }
                if conditions.is_some() || actions.is_some() || rewrite.is_some() {
                    // ELB may want one of these, even where only the transforms change.
                    let kept = || actions.is_none().then(|| Conditions::kept_from(live));
                    let request = (aws.elb.modify_rule().rule_arn(&live.arn))
                        .set_conditions(conditions.clone().or_else(kept).map(|conditions| conditions.to_request()))
                        .set_actions(actions.as_ref().map(|actions| actions.to_request()))
                        .set_transforms(rewrite.as_ref().and_then(|rewrite| to_transforms(rewrite.as_ref())))
                        .set_reset_transforms((*rewrite == Some(None)).then_some(true));
                    let (wanted, rewrite, login) =
                        (conditions.clone(), rewrite.clone(), actions.as_ref().map(|it| it.login.clone()));
                    let left = actions.as_ref().filter(|it| it.effect != live.effect).map(|_| live.effect.clone());
                    self.expect(expected, &live.arn, move |rule| {
                        rule.is_some_and(|rule| {
                            wanted.iter().all(|wanted| wanted.are_those_of(rule))
                                && rewrite.iter().all(|rewrite| *rewrite == rule.rewrite)
                                && login.iter().all(|login| *login == rule.login)
                                && left.as_ref() != Some(&rule.effect)
                        })
                    });
                    request.send_with(aws, &live.arn).await?;
                }
                if let Some(band) = band.as_ref().filter(|_| !moves_back) {
                    self.set_priority(aws, expected, &live.arn, band).await?;
                }
            }
            &Step::CreateListener { port, ref settings, ref actions, ref tags } => {
                expected
                    .shows::<Rules>(&self.key, &self.part(), move |rules| rules.0.iter().any(|rule| rule.port == port));
                let request = settings.creation(aws, &self.key.0, port, tags);
                request.set_default_actions(Some(actions.to_request())).send_with(aws, listener).await?;
            }
            Step::UpdateListener { live, steps } => {
                for step in steps {
                    let left = matches!(step, listener::Step::Modify(_, Some(_))).then(|| live.effect.clone());
                    let shown = step.clone();
                    self.expect(expected, &live.arn, move |rule| {
                        let has_settings =
                            |rule: &LiveRule| rule.network.as_ref().is_some_and(|it| shown.is_shown_by(it));
                        rule.is_some_and(|rule| has_settings(rule) && left.as_ref() != Some(&rule.effect))
                    });
                    step.send(aws, &live.arn).await?;
                }
            }
            Step::Retag { arn, retag } => {
                let shown = retag.clone();
                self.expect(expected, arn, move |rule| rule.is_some_and(|rule| shown.is_shown_by(&rule.tags)));
                let result = elb::retag(aws, arn, retag).await;
                aws.memo::<KnownTags>().distrust(arn, aws.consistency_window());
                result?;
            }
            Step::Delete { arn, is_listener: true } => {
                self.expect(expected, arn, |rule| rule.is_none());
                aws.elb.delete_listener().listener_arn(arn).send_with(aws, arn).await.unless_gone()?;
            }
            Step::Delete { arn, is_listener: false } => {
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
