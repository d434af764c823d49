//! Writing scalable targets, their policies and their scheduled actions.

use std::cmp::Reverse;
use std::collections::HashMap;

use aws_sdk_applicationautoscaling::operation::register_scalable_target::builders::RegisterScalableTargetFluentBuilder;
use aws_sdk_applicationautoscaling::types::{PolicyType, ScalableDimension, ScalableTargetAction, ServiceNamespace};
use itertools::Itertools;

use super::policy::Policies;
use super::{LiveScaling, PREFIX, Schedules, about, schedules_mark};
use crate::aws::{Aws, Request, Result, Tolerate};
use crate::inventory::Expectations;
use crate::model::scaling::Bounds;
use crate::model::tags::{self, Retag, Tags};
use crate::resources::Operation;
use crate::resources::common::non_empty;

#[derive(Debug)]
pub struct ScalingOperation {
    pub(super) id: String,
    pub(super) step: Step,
}

#[derive(Debug)]
pub(super) enum Step {
    Register { range: Bounds, tags: Tags },
    Update(Box<Update>),
    Retag { arn: String, retag: Retag },
    Deregister,
}

/// Each part is set if it is to change.
#[derive(Debug)]
pub(super) struct Update {
    pub before: LiveScaling,
    pub range: Option<Bounds>,
    pub policies: Option<Policies>,
    pub schedules: Option<Schedules>,
}

impl Operation for ScalingOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let id = &self.id;
        match &self.step {
            Step::Register { range, tags } => {
                expected.present::<LiveScaling>(id);
                register(aws, id, *range).set_tags(Some(HashMap::from_iter(tags.clone()))).send_with(aws, id).await?;
            }
            Step::Update(update) => self.update(aws, expected, update).await?,
            Step::Retag { arn, retag } => self.retag(aws, expected, arn, retag).await?,
            Step::Deregister => {
                expected.absent::<LiveScaling>(id);
                about!(aws.scaling.deregister_scalable_target(), id).send_with(aws, id).await.unless_gone()?;
            }
        }
        Ok(())
    }
}

impl ScalingOperation {
    async fn update(&self, aws: &Aws, expected: &mut Expectations, update: &Update) -> Result<()> {
        let (id, before) = (&self.id, &update.before);
        if let Some(wanted) = update.schedules.clone() {
            // The tag comes first, so that a crash leaves no action that would never be read.
            if !wanted.is_empty() && !before.tags.contains_key(tags::SCHEDULES) {
                let mark = Retag { set: Tags::from([schedules_mark()]), remove: Vec::new() };
                self.retag(aws, expected, &before.arn, &mark).await?;
            }
            let shown = wanted.clone();
            expected.shows::<LiveScaling>(id, "schedules", move |live| live.schedules == shown);
            move_schedules(aws, id, &before.schedules, &wanted).await?;
        }
        if let Some(range) = update.range {
            expected.shows::<LiveScaling>(id, "range", move |live| live.range == range);
            register(aws, id, range).send_with(aws, id).await?;
        }
        if let Some(wanted) = &update.policies {
            let shown = wanted.clone();
            expected.shows::<LiveScaling>(id, "policies", move |live| live.policies == shown);
            move_policies(aws, id, &before.policies, wanted).await?;
        }
        Ok(())
    }

    async fn retag(&self, aws: &Aws, expected: &mut Expectations, arn: &str, retag: &Retag) -> Result<()> {
        let id = &self.id;
        expected.retagged::<LiveScaling>(id, retag, |live| &live.tags);
        if let Some(keys) = non_empty(retag.remove.clone()) {
            aws.scaling.untag_resource().resource_arn(arn).set_tag_keys(Some(keys)).send_with(aws, id).await?;
        }
        if !retag.set.is_empty() {
            let tags = HashMap::from_iter(retag.set.clone());
            aws.scaling.tag_resource().resource_arn(arn).set_tags(Some(tags)).send_with(aws, id).await?;
        }
        Ok(())
    }
}

fn register(aws: &Aws, id: &str, (min, max): Bounds) -> RegisterScalableTargetFluentBuilder {
    about!(aws.scaling.register_scalable_target(), id).min_capacity(min).max_capacity(max)
}

async fn move_policies(aws: &Aws, id: &str, from: &Policies, to: &Policies) -> Result<()> {
    for name in from.keys().filter(|name| !to.contains_key(*name)) {
        about!(aws.scaling.delete_scaling_policy(), id).policy_name(name).send_with(aws, id).await.unless_gone()?;
    }
    for (name, tracking) in to.iter().filter(|(name, tracking)| from.get(*name) != Some(tracking)) {
        let request = about!(aws.scaling.put_scaling_policy(), id).policy_name(name);
        let request = request.policy_type(PolicyType::TargetTrackingScaling);
        request.target_tracking_scaling_policy_configuration(tracking.to_request()?).send_with(aws, id).await?;
    }
    Ok(())
}

/// An action overwrites only the bounds that it has, and fails if they then cross, so each has both.
async fn move_schedules(aws: &Aws, id: &str, from: &Schedules, to: &Schedules) -> Result<()> {
    for name in from.keys().filter(|name| !to.contains_key(*name)) {
        let request =
            about!(aws.scaling.delete_scheduled_action(), id).scheduled_action_name(format!("{PREFIX}{name}"));
        request.send_with(aws, id).await.unless_gone()?;
    }
    // Those that allow the most tasks come first, so that none stops the service before another can start it again.
    let changed = to.iter().filter(|(name, action)| from.get(*name) != Some(action));
    for (name, action) in changed.sorted_by_key(|(_, action)| Reverse(action.bounds.1)) {
        let bounds = ScalableTargetAction::builder().min_capacity(action.bounds.0).max_capacity(action.bounds.1);
        let request = about!(aws.scaling.put_scheduled_action(), id).scheduled_action_name(format!("{PREFIX}{name}"));
        let request = request.schedule(&action.schedule).timezone(&action.time_zone);
        request.scalable_target_action(bounds.build()).send_with(aws, id).await?;
    }
    Ok(())
}
