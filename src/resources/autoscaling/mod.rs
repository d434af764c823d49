//! The service's scalable target, with its policies and scheduled actions.

mod operation;
mod policy;

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_applicationautoscaling::types::{self as sdk, ScalableDimension, ServiceNamespace};
use serde_json::{Value, json};

use self::operation::{ScalingOperation, Step, Update};
use self::policy::{Measure, Policies, Tracking};
use super::common::{output, read_each, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Keep, Live, OwnedBy, Phase, PlanContext, Resource};
use crate::api::{Kind, Reason};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Paged, Request, Result};
use crate::inventory::{Eventually, NotYet, OutsideCall, Record};
use crate::model::arn::last_part;
use crate::model::scaling::{Autoscaling, Bounds, Metric, ScheduledAction};
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};

/// Policies and scheduled actions cannot be tagged, so ours are known by their names.
const PREFIX: &str = "ecs-operator-";

/// By name, without the prefix.
type Schedules = BTreeMap<String, ScheduledAction>;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveScaling {
    /// Empty for a target from before March 2023, which therefore has no tags.
    arn: String,
    resource_id: String,
    range: Bounds,
    policies: Policies,
    other_policies: Policies,
    schedules: Schedules,
    tags: Tags,
}

/// Every call names its subject in the same three fields.
macro_rules! about {
    ($request:expr, $resource_id:expr) => {
        $request
            .service_namespace(ServiceNamespace::Ecs)
            .scalable_dimension(ScalableDimension::EcsServiceDesiredCount)
            .resource_id($resource_id)
    };
}
use about;

impl Record for LiveScaling {
    type Key = String;
    const NAME: &'static str = "scalable_targets";
    const BATCH: usize = 50;

    async fn read(aws: &Aws, ids: &[String]) -> Result<Vec<(String, Self)>> {
        let request = aws
            .scaling
            .describe_scalable_targets()
            .service_namespace(ServiceNamespace::Ecs)
            .set_resource_ids(Some(ids.to_vec()));
        let pages = request.pages(aws, "scalable targets").await?;
        read_each(pages.into_iter().flat_map(|page| page.scalable_targets).flatten(), |target| complete(aws, target))
            .await
    }

    fn is_changed_by(_: &String, known: Option<&Self>, call: &OutsideCall) -> bool {
        known.is_some_and(|target| call.mentions(&target.resource_id))
    }
}

async fn complete(aws: &Aws, target: sdk::ScalableTarget) -> Result<(String, LiveScaling)> {
    let (id, arn) = (text(target.resource_id()), text(target.scalable_target_arn()));
    let pages = about!(aws.scaling.describe_scaling_policies(), &id).pages(aws, &id).await?;
    let mut tags = Tags::new();
    if !arn.is_empty() {
        let reply = aws.scaling.list_tags_for_resource().resource_arn(&arn).send_with(aws, &id).await?;
        tags.extend(reply.tags.into_iter().flatten());
    }
    let (ours, others): (Vec<_>, Vec<_>) =
        pages.iter().flat_map(|page| page.scaling_policies()).partition(|it| it.policy_name().starts_with(PREFIX));
    let by_name = |policies: Vec<&sdk::ScalingPolicy>| -> Policies {
        policies.into_iter().map(|policy| (text(policy.policy_name()), Tracking::read(policy))).collect()
    };
    let schedules = if tags.contains_key(tags::SCHEDULES) { schedules(aws, &id).await? } else { Schedules::new() };
    let (policies, other_policies) = (by_name(ours), by_name(others));
    let range = (target.min_capacity(), target.max_capacity());
    Ok((id.clone(), LiveScaling { arn, resource_id: id, range, policies, other_policies, schedules, tags }))
}

async fn schedules(aws: &Aws, id: &str) -> Result<Schedules> {
    let pages = about!(aws.scaling.describe_scheduled_actions(), id).pages(aws, id).await?;
    let ours = |action: &sdk::ScheduledAction| {
        let name = action.scheduled_action_name().strip_prefix(PREFIX)?;
        let bounds = action.scalable_target_action().and_then(|it| it.min_capacity.zip(it.max_capacity));
        let action = ScheduledAction {
            schedule: action.schedule().into(),
            time_zone: action.timezone().unwrap_or("UTC").into(),
            // Ours always have both, so this differs from any that is wanted.
            bounds: bounds.unwrap_or((-1, -1)),
        };
        Some((name.into(), action))
    };
    Ok(pages.iter().flat_map(|page| page.scheduled_actions()).filter_map(ours).collect())
}

fn resource_id(cx: &PlanContext) -> String {
    format!("service/{}/{}", cx.placement.cluster, cx.release.service)
}

impl Resource for Autoscaling {
    type Live = LiveScaling;
    const ADOPTABLE: bool = true;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveScaling>> {
        let live = LiveScaling::list_owned(cx)?.pop();
        // A reading from before a schedule's time shows bounds that AWS has since changed.
        if !self.actions.is_empty() && live.as_ref().is_some_and(|live| !self.accepts(live.range)) {
            return Ok(LiveScaling::list_owned(&cx.fresh())?.pop());
        }
        Ok(live)
    }

    /// Registering takes over a target that someone has just made, so policies wait until the tags have been read.
    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<ScalingOperation> {
        Ok(ScalingOperation { id: resource_id(cx), step: Step::Register { range: self.bounds, tags } })
    }

    fn update(&self, live: &LiveScaling, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<ScalingOperation>> {
        // Nearby bounds count only if a schedule of ours can have set them.
        let is_scheduled = live.schedules == self.actions && self.accepts(live.range);
        let range = if is_scheduled { None } else { diff.field("range", &live.range, &self.bounds) };
        let wanted = policy::wanted(self, cx);
        let policies = match live.obstacle(&wanted) {
            None => diff.field("policies", &live.policies, &wanted),
            // A target that is already ours keeps following its range.
            Some(_) if range.is_some() && cx.owner().owns(&live.tags) => None,
            Some(obstacle) => return Err(NotYet::stalled(Reason::Conflict, obstacle)),
        };
        let schedules = diff.field("schedules", &live.schedules, &self.actions);
        let update = Update { before: live.clone(), range, policies, schedules };
        Ok(Some(live.operation(Step::Update(Box::new(update)))))
    }

    fn describe(&self) -> Value {
        let policies = self.policies.iter().map(|policy| {
            let name = match &policy.metric {
                Metric::Cpu => "cpuPercent".into(),
                Metric::Memory => "memoryPercent".into(),
                Metric::Requests(_) => "requestsPerTarget".into(),
                Metric::ResponseTime(_) => "responseSeconds".into(),
                Metric::Backlog(queue) => format!("messagesPerTask in {queue}"),
                Metric::Custom(metric) => format!("{} in {}", metric.name, metric.namespace),
            };
            let is_whole = policy.target.fract() == 0.0;
            (name, if is_whole { json!(policy.target as i64) } else { json!(policy.target) })
        });
        json!({
            "range": self.bounds,
            "policies": Value::from_iter(policies),
            "schedules": (!self.actions.is_empty()).then_some(&self.actions),
            "scaleInCooldownSeconds": self.scale_in_cooldown,
            "scaleOutCooldownSeconds": self.scale_out_cooldown,
        })
    }

    fn extra_tags(&self, live: Option<&LiveScaling>, _: &PlanContext) -> Tags {
        let has_schedules = !self.actions.is_empty() || live.is_some_and(|live| !live.schedules.is_empty());
        Tags::from_iter(has_schedules.then(schedules_mark))
    }
}

fn schedules_mark() -> (String, String) {
    (tags::SCHEDULES.into(), "true".into())
}

impl LiveScaling {
    fn operation(&self, step: Step) -> ScalingOperation {
        ScalingOperation { id: self.resource_id.clone(), step }
    }

    /// Why it cannot be ours with these policies. The message continues a sentence that starts with it.
    fn obstacle(&self, wanted: &Policies) -> Option<String> {
        if self.arn.is_empty() {
            return Some(format!(
                "is too old to have an ARN, so it cannot be tagged; deregister the scalable target {}, \
                 which also deletes its policies, or remove spec.autoscaling",
                self.resource_id
            ));
        }
        let (name, metric) = self.other_policies.iter().find_map(|(name, other)| match &other.measure {
            Some(Measure::Predefined { metric, .. }) if wanted.values().any(|ours| ours.measure == other.measure) => {
                Some((name, metric))
            }
            _ => None,
        })?;
        Some(format!(
            "has someone else's policy {name:?} on {metric}, and AWS allows one for each metric; \
             delete that policy, or take the metric out of spec.autoscaling"
        ))
    }

    /// Deregistering would take other people's policies along, which stay while the service does.
    fn must_stay(&self, cx: &PlanContext) -> bool {
        !self.other_policies.is_empty() && cx.phase == Phase::Converging
    }
}

impl Live for LiveScaling {
    type Operation = ScalingOperation;
    const ACTIONS: &[Actions] = &[
        ("application-autoscaling:DescribeScalableTargets DescribeScalingPolicies ListTagsForResource", Scope::ANY),
        ("application-autoscaling:DescribeScheduledActions", Scope::ANY),
        // It checks a policy's own metric in its caller's name.
        ("cloudwatch:GetMetricData", Scope::ANY),
        // Autoscaling tries these with no alarm's name before it registers a target.
        ("cloudwatch:DeleteAlarms DescribeAlarms PutMetricAlarm", Scope::ANY),
        ("application-autoscaling:RegisterScalableTarget TagResource", Scope::ANY.being_tagged()),
        ("application-autoscaling:DeregisterScalableTarget RegisterScalableTarget", Scope::ANY.tagged()),
        ("application-autoscaling:DeleteScalingPolicy PutScalingPolicy TagResource UntagResource", Scope::ANY.tagged()),
        ("application-autoscaling:DeleteScheduledAction PutScheduledAction", Scope::ANY.tagged()),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Autoscaling, last_part(&self.resource_id))
    }

    fn output(&self) -> Output {
        output(if self.arn.is_empty() { &self.resource_id } else { &self.arn })
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(Vec::from_iter(cx.snapshot.get::<Self>(&resource_id(cx))?.map(Arc::unwrap_or_clone)))
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        Ok((self.must_stay(cx) && self.policies.is_empty() && self.schedules.is_empty())
            .then(|| Keep::Needed("someone else's policy is on it".into())))
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<ScalingOperation> {
        Some(self.operation(Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, cx: &PlanContext) -> ScalingOperation {
        if self.must_stay(cx) {
            let (policies, schedules) = (Some(Policies::new()), Some(Schedules::new()));
            self.operation(Step::Update(Box::new(Update { before: self.clone(), range: None, policies, schedules })))
        } else {
            self.operation(Step::Deregister)
        }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let request = search.aws.scaling.describe_scalable_targets().service_namespace(ServiceNamespace::Ecs);
        let pages = request.pages(search.aws, "scalable targets").await?;
        let ids = pages.iter().flat_map(|page| page.scalable_targets()).map(|target| text(target.resource_id()));
        search.live::<Self>(ids.filter(|id| !search.claimed_names.contains(last_part(id)))).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_needs_an_arn_and_no_other_policy_on_our_metrics() {
        let policy = |metric: &str, label: Option<&str>, target| {
            let measure = Some(Measure::Predefined { metric: metric.into(), label: label.map(Into::into) });
            BTreeMap::from([("p".to_owned(), Tracking { measure, target, ..Tracking::default() })])
        };
        let wanted = policy("Requests", Some("ours"), 100.0);
        let cases = [
            ("arn:", BTreeMap::new(), None),
            ("arn:", policy("Cpu", None, 100.0), None),
            ("arn:", policy("Requests", Some("theirs"), 100.0), None),
            ("arn:", policy("Requests", Some("ours"), 5.0), Some("policy \"p\" on Requests")),
            ("", BTreeMap::new(), Some("deregister the scalable target service/prod/web")),
        ];
        for (arn, other_policies, expected) in cases {
            let live = LiveScaling {
                arn: arn.into(),
                resource_id: "service/prod/web".into(),
                range: (1, 2),
                policies: BTreeMap::new(),
                other_policies,
                schedules: Schedules::new(),
                tags: Tags::new(),
            };
            let found = live.obstacle(&wanted);
            assert_eq!(found.is_some(), expected.is_some(), "{found:?}");
            assert!(found.unwrap_or_default().contains(expected.unwrap_or_default()), "{expected:?}");
        }
    }
}
