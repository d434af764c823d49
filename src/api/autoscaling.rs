//! How the number of an `EcsService`'s tasks is chosen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::crd::{keyed_by_name, rule};
use super::{StringMap, ValueSource};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("self.minReplicas <= self.maxReplicas", "minReplicas must not exceed maxReplicas"))]
pub struct Autoscaling {
    /// The fewest tasks.
    #[schemars(range(min = 0, max = 5000))]
    pub min_replicas: i32,
    /// The most tasks.
    #[schemars(range(min = 0, max = 5000))]
    pub max_replicas: i32,
    /// The average CPU use to aim for.
    #[schemars(range(min = 1, max = 100))]
    pub cpu_percent: Option<i32>,
    /// The average memory use to aim for.
    #[schemars(range(min = 1, max = 100))]
    pub memory_percent: Option<i32>,
    /// Scales on the requests that a route receives.
    pub requests: Option<RequestScaling>,
    /// Scales on how long a route's tasks take to answer.
    pub response_time: Option<ResponseTimeScaling>,
    /// Scales on the messages in an SQS queue, also from and to no tasks.
    pub queue: Option<QueueScaling>,
    /// Further queues. The one that calls for the most tasks decides.
    #[schemars(length(max = 20))]
    #[serde(default)]
    pub additional_queues: Vec<QueueScaling>,
    /// CloudWatch metrics to hold at a target. Each has to fall as tasks are added.
    #[schemars(length(max = 10))]
    #[serde(default)]
    pub metrics: Vec<MetricScaling>,
    /// Times at which the bounds change. Those of the latest to have come are in force.
    #[schemars(length(max = 20))]
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub schedules: Vec<ScalingSchedule>,
    /// How long after removing tasks no more are removed. Default: 300.
    #[schemars(range(min = 0, max = 86400))]
    pub scale_in_cooldown_seconds: Option<i32>,
    /// How long added tasks are given to take effect. Default: 300.
    #[schemars(range(min = 0, max = 86400))]
    pub scale_out_cooldown_seconds: Option<i32>,
}

impl Autoscaling {
    /// Each queue with its field.
    pub fn queues(&self) -> impl Iterator<Item = (String, &QueueScaling)> {
        let additional = self.additional_queues.iter().enumerate();
        let additional = additional.map(|(index, queue)| (format!("autoscaling.additionalQueues[{index}]"), queue));
        self.queue.iter().map(|queue| ("autoscaling.queue".to_owned(), queue)).chain(additional)
    }

    /// The fewest and the most tasks while a schedule is in force.
    pub fn bounds_of(&self, schedule: &ScalingSchedule) -> (i32, i32) {
        (schedule.min_replicas.unwrap_or(self.min_replicas), schedule.max_replicas.unwrap_or(self.max_replicas))
    }

    /// The most tasks at any time.
    pub fn most_replicas(&self) -> i32 {
        self.schedules.iter().map(|schedule| self.bounds_of(schedule).1).max().unwrap_or(self.max_replicas)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestScaling {
    /// Requests a minute for each task.
    #[schemars(range(min = 1))]
    pub per_target: i32,
    /// The route to count. Optional if there is only one.
    pub route: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResponseTimeScaling {
    /// The average time to aim for.
    #[schemars(range(min = 1))]
    pub milliseconds: i32,
    /// The route to time. Optional if there is only one.
    pub route: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.name) != has(self.nameFrom)", "set either name or nameFrom"))]
pub struct QueueScaling {
    /// The name of a queue in the environment's account and region.
    #[schemars(regex(pattern = r"^[A-Za-z0-9_-]{1,80}([.]fifo)?$"))]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Where to find the queue's name, URL or ARN.
    pub name_from: Option<ValueSource>,
    /// How many messages, waiting or being worked on, each task should have.
    #[schemars(range(min = 1))]
    pub messages_per_task: i32,
}

impl QueueScaling {
    /// None while it has yet to be looked up.
    pub fn known_name(&self) -> Option<&str> {
        if self.name_from.is_some() { None } else { Some(&self.name) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricScaling {
    /// The metric's namespace.
    #[schemars(length(min = 1, max = 255))]
    pub namespace: String,
    /// The metric's name.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// All the dimensions that it is published with.
    pub dimensions: Option<StringMap>,
    /// Default: Average.
    #[schemars(extend("enum" = ["Average", "Minimum", "Maximum", "SampleCount", "Sum"]))]
    pub statistic: Option<String>,
    /// The value to aim for, above 0.
    #[schemars(range(min = 0, max = 1e15))]
    pub target: f64,
}

impl MetricScaling {
    /// What tells it from another: its namespace, name, dimensions and statistic.
    pub fn identity(&self) -> (&str, &str, StringMap, &str) {
        let statistic = self.statistic.as_deref().unwrap_or("Average");
        (&self.namespace, &self.name, self.dimensions.clone().unwrap_or_default(), statistic)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingSchedule {
    /// The schedule's name.
    #[schemars(regex(pattern = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"))]
    pub name: String,
    /// When it comes into force: minute, hour, day of the month, month and day of the week, as in a CronJob.
    /// One of the two days has to be `*`.
    #[schemars(length(min = 1, max = 256))]
    pub schedule: String,
    /// The schedule's time zone, such as Europe/London. Default: UTC.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// The fewest tasks from then on. Default: that of `autoscaling`.
    #[schemars(range(min = 0, max = 5000))]
    pub min_replicas: Option<i32>,
    /// The most tasks from then on. Default: that of `autoscaling`.
    #[schemars(range(min = 0, max = 5000))]
    pub max_replicas: Option<i32>,
}
