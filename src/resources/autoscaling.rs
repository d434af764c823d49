//! The service's scalable target and its target tracking policies.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use aws_sdk_applicationautoscaling::types::{self as sdk, PolicyType, ScalableDimension, ServiceNamespace};
use serde::Serialize;
use serde_json::{Value, json};

use super::common::{non_empty, output, read_each, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Keep, Live, Operation, OwnedBy, Phase, PlanContext, Resource};
use crate::api::{Kind, Reason};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::{Eventually, Expectations, NotYet, Record};
use crate::model::arn::{Arn, last_part};
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::{Autoscaling, Metric};

/// Policies cannot be tagged, so ours are known by their names.
const POLICY_PREFIX: &str = "ecs-operator-";

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
struct Tracking {
    metric: String,
    label: Option<String>,
    target: f64,
}

/// By name.
type Policies = BTreeMap<String, Tracking>;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveScaling {
    /// Empty for a target from before March 2023, which therefore has no tags.
    arn: String,
    resource_id: String,
    range: (i32, i32),
    policies: Policies,
    other_policies: Policies,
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
}

async fn complete(aws: &Aws, target: sdk::ScalableTarget) -> Result<(String, LiveScaling)> {
    let (id, arn) = (text(target.resource_id()), text(target.scalable_target_arn()));
    let pages = about!(aws.scaling.describe_scaling_policies(), &id).pages(aws, &id).await?;
    let mut tags = Tags::new();
    if !arn.is_empty() {
        let reply = aws.scaling.list_tags_for_resource().resource_arn(&arn).send_with(aws, &id).await?;
        tags.extend(reply.tags.into_iter().flatten());
    }
    let (ours, others): (Vec<_>, Vec<_>) = pages
        .iter()
        .flat_map(|page| page.scaling_policies())
        .partition(|it| it.policy_name().starts_with(POLICY_PREFIX));
    let tracking = |policy: &sdk::ScalingPolicy| {
        let config = policy.target_tracking_scaling_policy_configuration()?;
        let metric = config.predefined_metric_specification()?;
        Some(Tracking {
            metric: metric.predefined_metric_type().to_string(),
            label: metric.resource_label.clone(),
            target: config.target_value(),
        })
    };
    let by_name = |policies: Vec<&sdk::ScalingPolicy>| -> BTreeMap<_, _> {
        policies.into_iter().map(|policy| (text(policy.policy_name()), tracking(policy).unwrap_or_default())).collect()
    };
    let (policies, other_policies) = (by_name(ours), by_name(others));
    let range = (target.min_capacity(), target.max_capacity());
    Ok((id.clone(), LiveScaling { arn, resource_id: id, range, policies, other_policies, tags }))
}

fn resource_id(cx: &PlanContext) -> String {
    format!("service/{}/{}", cx.placement.cluster, cx.release.service)
}

impl Autoscaling {
    fn trackings(&self, cx: &PlanContext) -> Policies {
        let resource = |id| {
            Arn::parse(&cx.resolve(id))
                .map_or_else(|| cx.resolve(id), |arn| arn.resource.trim_start_matches("loadbalancer/").into())
        };
        let policies = self.policies.iter().map(|policy| {
            let (name, metric, label) = match &policy.metric {
                Metric::Cpu => ("cpu", "ECSServiceAverageCPUUtilization", None),
                Metric::Memory => ("memory", "ECSServiceAverageMemoryUtilization", None),
                Metric::Requests { load_balancer, target_group } => (
                    "requests",
                    "ALBRequestCountPerTarget",
                    Some(format!("{}/{}", resource(load_balancer), resource(target_group))),
                ),
            };
            (format!("{POLICY_PREFIX}{name}"), Tracking { metric: metric.into(), label, target: policy.target.into() })
        });
        policies.collect()
    }
}

impl Resource for Autoscaling {
    type Live = LiveScaling;
    const ADOPTABLE: bool = true;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveScaling>> {
        Ok(LiveScaling::list_owned(cx)?.pop())
    }

    /// Registering takes over a target that someone has just made, so policies wait until the tags have been read.
    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<ScalingOperation> {
        Ok(ScalingOperation { id: resource_id(cx), step: Step::Register { range: (self.min, self.max), tags } })
    }

    fn update(&self, live: &LiveScaling, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<ScalingOperation>> {
        let range = diff.field("range", &live.range, &(self.min, self.max));
        let wanted = self.trackings(cx);
        let policies = match live.obstacle(&wanted) {
            None => diff.field("policies", &live.policies, &wanted),
            // A target that is already ours keeps following its range.
            Some(_) if range.is_some() && cx.owner().owns(&live.tags) => None,
            Some(obstacle) => return Err(NotYet::stalled(Reason::Conflict, obstacle)),
        };
        let policies = policies.map(|wanted| (live.policies.clone(), wanted));
        Ok(Some(live.operation(Step::Update { range, policies })))
    }

    fn describe(&self) -> Value {
        let policies = self.policies.iter().map(|policy| match policy.metric {
            Metric::Cpu => ("cpuPercent", policy.target),
            Metric::Memory => ("memoryPercent", policy.target),
            Metric::Requests { .. } => ("requestsPerTarget", policy.target),
        });
        json!({"range": [self.min, self.max], "policies": Value::from_iter(policies)})
    }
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
        let (name, taken) = self.other_policies.iter().find(|(_, other)| {
            wanted.values().any(|ours| (&ours.metric, &ours.label) == (&other.metric, &other.label))
        })?;
        Some(format!(
            "has someone else's policy {name:?} on {}, and AWS allows one for each metric; \
             delete that policy, or take the metric out of spec.autoscaling",
            taken.metric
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
        // Autoscaling tries these with no alarm's name before it registers a target.
        ("cloudwatch:DeleteAlarms DescribeAlarms PutMetricAlarm", Scope::ANY),
        ("application-autoscaling:RegisterScalableTarget TagResource", Scope::ANY.being_tagged()),
        ("application-autoscaling:DeregisterScalableTarget RegisterScalableTarget", Scope::ANY.tagged()),
        ("application-autoscaling:DeleteScalingPolicy PutScalingPolicy TagResource UntagResource", Scope::ANY.tagged()),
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
        Ok((self.must_stay(cx) && self.policies.is_empty())
            .then(|| Keep::Needed("someone else's policy is on it".into())))
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<ScalingOperation> {
        Some(self.operation(Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, cx: &PlanContext) -> ScalingOperation {
        if self.must_stay(cx) {
            self.operation(Step::Update { range: None, policies: Some((self.policies.clone(), Policies::new())) })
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

#[derive(Debug)]
pub struct ScalingOperation {
    id: String,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Register {
        range: (i32, i32),
        tags: Tags,
    },
    /// With the policies as they are, and as they should be.
    Update {
        range: Option<(i32, i32)>,
        policies: Option<(Policies, Policies)>,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Deregister,
}

impl Operation for ScalingOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let id = &self.id;
        let register =
            |(min, max)| about!(aws.scaling.register_scalable_target(), id).min_capacity(min).max_capacity(max);
        match &self.step {
            Step::Register { range, tags } => {
                expected.present::<LiveScaling>(id);
                register(*range).set_tags(Some(HashMap::from_iter(tags.clone()))).send_with(aws, id).await?;
            }
            Step::Update { range, policies } => {
                if let Some(range) = *range {
                    expected.shows::<LiveScaling>(id, "range", move |live| live.range == range);
                    register(range).send_with(aws, id).await?;
                }
                if let Some((from, to)) = policies {
                    let wanted = to.clone();
                    expected.shows::<LiveScaling>(id, "policies", move |live| live.policies == wanted);
                    move_policies(aws, id, from, to).await?;
                }
            }
            Step::Retag { arn, retag } => {
                expected.retagged::<LiveScaling>(id, retag, |live| &live.tags);
                if let Some(keys) = non_empty(retag.remove.clone()) {
                    aws.scaling.untag_resource().resource_arn(arn).set_tag_keys(Some(keys)).send_with(aws, id).await?;
                }
                if !retag.set.is_empty() {
                    let tags = HashMap::from_iter(retag.set.clone());
                    aws.scaling.tag_resource().resource_arn(arn).set_tags(Some(tags)).send_with(aws, id).await?;
                }
            }
            Step::Deregister => {
                expected.absent::<LiveScaling>(id);
                about!(aws.scaling.deregister_scalable_target(), id).send_with(aws, id).await.unless_gone()?;
            }
        }
        Ok(())
    }
}

async fn move_policies(aws: &Aws, id: &str, from: &Policies, to: &Policies) -> Result<()> {
    for name in from.keys().filter(|name| !to.contains_key(*name)) {
        about!(aws.scaling.delete_scaling_policy(), id).policy_name(name).send_with(aws, id).await.unless_gone()?;
    }
    for (name, tracking) in to.iter().filter(|(name, tracking)| from.get(*name) != Some(tracking)) {
        let metric = sdk::PredefinedMetricSpecification::builder()
            .predefined_metric_type(tracking.metric.as_str().into())
            .set_resource_label(tracking.label.clone());
        let config = sdk::TargetTrackingScalingPolicyConfiguration::builder()
            .predefined_metric_specification(metric.build()?)
            .target_value(tracking.target);
        let request = about!(aws.scaling.put_scaling_policy(), id)
            .policy_name(name)
            .policy_type(PolicyType::TargetTrackingScaling);
        request.target_tracking_scaling_policy_configuration(config.build()?).send_with(aws, id).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_needs_an_arn_and_no_other_policy_on_our_metrics() {
        let policy = |metric: &str, label: Option<&str>, target| {
            BTreeMap::from([("p".to_owned(), Tracking { metric: metric.into(), label: label.map(Into::into), target })])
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
                tags: Tags::new(),
            };
            let found = live.obstacle(&wanted);
            assert_eq!(found.is_some(), expected.is_some(), "{found:?}");
            assert!(found.unwrap_or_default().contains(expected.unwrap_or_default()), "{expected:?}");
        }
    }
}
