//! Target tracking policies, in one shape for what is wanted and what is live.

use std::collections::BTreeMap;

use aws_sdk_applicationautoscaling::types as sdk;
use itertools::Itertools;
use serde::Serialize;

use super::PREFIX;
use crate::api::StringMap;
use crate::aws::Result;
use crate::model::arn::Arn;
use crate::model::names::digest;
use crate::model::scaling::{Autoscaling, Metric, RouteTargets, ScalingPolicy};
use crate::model::stack::Id;
use crate::resources::PlanContext;
use crate::resources::common::{non_empty, text};

/// AWS's, which it may or may not read back.
const DEFAULT_COOLDOWN: i32 = 300;

/// By name.
pub type Policies = BTreeMap<String, Tracking>;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tracking {
    #[serde(flatten)]
    pub measure: Option<Measure>,
    pub target: f64,
    pub scale_in_cooldown: Option<i32>,
    pub scale_out_cooldown: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Measure {
    Predefined { metric: String, label: Option<String> },
    Single(Series),
    Math { expression: String, inputs: BTreeMap<String, Series> },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Series {
    namespace: String,
    metric: String,
    dimensions: StringMap,
    statistic: String,
}

impl Series {
    fn new<const N: usize>(namespace: &str, metric: &str, statistic: &str, dimensions: [(&str, &str); N]) -> Self {
        let dimensions = dimensions.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { namespace: namespace.into(), metric: metric.into(), statistic: statistic.into(), dimensions }
    }
}

pub fn wanted(scaling: &Autoscaling, cx: &PlanContext) -> Policies {
    let tracking = |policy: &ScalingPolicy| Tracking {
        measure: Some(measure(policy, cx)),
        target: policy.target,
        scale_in_cooldown: unless_default(scaling.scale_in_cooldown),
        scale_out_cooldown: unless_default(scaling.scale_out_cooldown),
    };
    scaling.policies.iter().map(|policy| (format!("{PREFIX}{}", name(&policy.metric)), tracking(policy))).collect()
}

fn unless_default(cooldown: Option<i32>) -> Option<i32> {
    cooldown.filter(|seconds| *seconds != DEFAULT_COOLDOWN)
}

fn name(metric: &Metric) -> String {
    match metric {
        Metric::Cpu => "cpu".into(),
        Metric::Memory => "memory".into(),
        Metric::Requests(_) => "requests".into(),
        Metric::ResponseTime(_) => "response-time".into(),
        Metric::Backlog(queue) => format!("queue-{queue}"),
        Metric::Custom(metric) => format!("metric-{}", digest(&metric.identity(), 10)),
    }
}

fn measure(policy: &ScalingPolicy, cx: &PlanContext) -> Measure {
    let predefined = |metric: &str, label| Measure::Predefined { metric: metric.into(), label };
    match &policy.metric {
        Metric::Cpu => predefined("ECSServiceAverageCPUUtilization", None),
        Metric::Memory => predefined("ECSServiceAverageMemoryUtilization", None),
        Metric::Requests(route) => match route.target_groups.as_slice() {
            [group] => {
                let label = format!("{}/{}", dimension(&route.load_balancer, cx), dimension(group, cx));
                predefined("ALBRequestCountPerTarget", Some(label))
            }
            // The group that has no tasks reports nothing.
            _ => Measure::Math {
                expression: "FILL(group0, 0) + FILL(group1, 0)".into(),
                inputs: of_each_group(route, "RequestCountPerTarget", "Sum", cx),
            },
        },
        Metric::ResponseTime(route) => {
            let inputs = of_each_group(route, "TargetResponseTime", "Average", cx);
            match inputs.values().exactly_one().ok().cloned() {
                Some(only) => Measure::Single(only),
                None => Measure::Math { expression: "MAX([group0, group1])".into(), inputs },
            }
        }
        Metric::Backlog(queue) => backlog(queue, policy.target, cx),
        Metric::Custom(metric) => {
            let (namespace, name, dimensions, statistic) = metric.identity();
            Measure::Single(Series { dimensions, ..Series::new(namespace, name, statistic, []) })
        }
    }
}

/// The end of an ARN, by which CloudWatch knows a load balancer or a target group.
fn dimension(id: &Id, cx: &PlanContext) -> String {
    let arn = cx.resolve(id);
    Arn::parse(&arn).map_or(arn.as_str(), |arn| arn.resource.trim_start_matches("loadbalancer/")).into()
}

fn of_each_group(route: &RouteTargets, metric: &str, statistic: &str, cx: &PlanContext) -> BTreeMap<String, Series> {
    let balancer = dimension(&route.load_balancer, cx);
    let series = |group| {
        let dimensions = [("LoadBalancer", balancer.as_str()), ("TargetGroup", &dimension(group, cx))];
        Series::new("AWS/ApplicationELB", metric, statistic, dimensions)
    };
    route.target_groups.iter().enumerate().map(|(index, group)| (format!("group{index}"), series(group))).collect()
}

/// The messages for each task. Those being worked on count too, so that the last task stays until it has finished.
/// With no task, any message makes the value exceed the target, or a few would wait for ever.
fn backlog(queue: &str, target: f64, cx: &PlanContext) -> Measure {
    let of_queue = |metric| Series::new("AWS/SQS", metric, "Average", [("QueueName", queue)]);
    // Each task reports once a minute. Unlike RunningTaskCount, this needs no Container Insights.
    let service = [("ClusterName", cx.placement.cluster.as_str()), ("ServiceName", &cx.release.service)];
    let inputs = [
        ("waiting", of_queue("ApproximateNumberOfMessagesVisible")),
        ("working", of_queue("ApproximateNumberOfMessagesNotVisible")),
        ("tasks", Series::new("AWS/ECS", "MemoryUtilization", "SampleCount", service)),
    ];
    let (messages, tasks) = ("(waiting + working)", "FILL(tasks, 0)");
    Measure::Math {
        expression: format!("IF({tasks} > 0, {messages} / {tasks}, IF({messages} > 0, {messages} + {target}, 0))"),
        inputs: inputs.map(|(id, series)| (id.into(), series)).into(),
    }
}

impl Tracking {
    /// A policy of another type has no measure.
    pub fn read(policy: &sdk::ScalingPolicy) -> Self {
        let Some(config) = policy.target_tracking_scaling_policy_configuration() else {
            return Self::default();
        };
        let predefined = config.predefined_metric_specification().map(|it| Measure::Predefined {
            metric: it.predefined_metric_type().to_string(),
            label: it.resource_label.clone(),
        });
        Self {
            measure: predefined.or_else(|| config.customized_metric_specification().map(read_customized)),
            target: config.target_value(),
            scale_in_cooldown: unless_default(config.scale_in_cooldown()),
            scale_out_cooldown: unless_default(config.scale_out_cooldown()),
        }
    }

    pub fn to_request(&self) -> Result<sdk::TargetTrackingScalingPolicyConfiguration> {
        let config = (sdk::TargetTrackingScalingPolicyConfiguration::builder().target_value(self.target))
            .set_scale_in_cooldown(self.scale_in_cooldown)
            .set_scale_out_cooldown(self.scale_out_cooldown);
        let config = match &self.measure {
            Some(Measure::Predefined { metric, label }) => {
                let metric =
                    sdk::PredefinedMetricSpecification::builder().predefined_metric_type(metric.as_str().into());
                config.predefined_metric_specification(metric.set_resource_label(label.clone()).build()?)
            }
            Some(Measure::Single(series)) => config.customized_metric_specification(single(series)?),
            Some(Measure::Math { expression, inputs }) => {
                config.customized_metric_specification(math(expression, inputs)?)
            }
            None => config,
        };
        Ok(config.build()?)
    }
}

fn read_customized(given: &sdk::CustomizedMetricSpecification) -> Measure {
    if given.metrics().is_empty() {
        return Measure::Single(Series {
            namespace: text(given.namespace()),
            metric: text(given.metric_name()),
            dimensions: given.dimensions().iter().map(|it| (it.name.clone(), it.value.clone())).collect(),
            statistic: text(given.statistic().map(sdk::MetricStatistic::as_str)),
        });
    }
    let input = |query: &sdk::TargetTrackingMetricDataQuery| {
        let stat = query.metric_stat()?;
        let metric = stat.metric()?;
        let series = Series {
            namespace: text(metric.namespace()),
            metric: text(metric.metric_name()),
            dimensions: metric.dimensions().iter().map(|it| (it.name.clone(), it.value.clone())).collect(),
            statistic: stat.stat.clone(),
        };
        Some((query.id.clone(), series))
    };
    Measure::Math {
        expression: given.metrics().iter().filter_map(|query| query.expression()).join("; "),
        inputs: given.metrics().iter().filter_map(input).collect(),
    }
}

fn single(series: &Series) -> Result<sdk::CustomizedMetricSpecification> {
    let dimension = |(name, value)| sdk::MetricDimension::builder().name(name).value(value).build();
    let dimensions: Vec<_> = series.dimensions.iter().map(dimension).try_collect()?;
    let metric = sdk::CustomizedMetricSpecification::builder().namespace(&series.namespace).metric_name(&series.metric);
    Ok(metric.set_dimensions(non_empty(dimensions)).statistic(series.statistic.as_str().into()).build())
}

fn math(expression: &str, inputs: &BTreeMap<String, Series>) -> Result<sdk::CustomizedMetricSpecification> {
    let query = sdk::TargetTrackingMetricDataQuery::builder;
    let dimension = |(name, value)| sdk::TargetTrackingMetricDimension::builder().name(name).value(value).build();
    let mut request = sdk::CustomizedMetricSpecification::builder();
    for (id, series) in inputs {
        let metric = (sdk::TargetTrackingMetric::builder().namespace(&series.namespace).metric_name(&series.metric))
            .set_dimensions(Some(series.dimensions.iter().map(dimension).try_collect()?));
        let stat = sdk::TargetTrackingMetricStat::builder().metric(metric.build()).stat(&series.statistic).build()?;
        request = request.metrics(query().id(id).metric_stat(stat).return_data(false).build()?);
    }
    Ok(request.metrics(query().id("result").expression(expression).return_data(true).build()?).build())
}
