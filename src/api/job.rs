//! `EcsJob` and `EcsCronJob`: tasks that run to their end.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::crd::{keyed_by_name, rule};
use super::{EcsServiceSpec, Failure, PlainVariable, ResourceStatus, StringMap};

/// The job as it should run.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "ecs-operator.dev",
    version = "v1alpha1",
    kind = "EcsJob",
    namespaced,
    shortname = "ecsjob",
    category = "ecs",
    doc = "An Amazon ECS task that runs once, to its end. Only suspend, ttlSecondsAfterFinished and deletionPolicy can be changed.",
    status = "EcsJobStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Started","type":"date","jsonPath":".status.startTime"}"#,
    printcolumn = r#"{"name":"Completed","type":"date","jsonPath":".status.completionTime"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[schemars(transform = rule("has(self.containers) != has(self.fromService)", "set either containers or fromService"))]
pub struct EcsJobSpec {
    /// Runs the revision that an EcsService in this namespace is serving, with its roles, network and
    /// logs, in place of `containers`.
    pub from_service: Option<FromService>,
    /// The essential container whose exit code counts. Optional if there is only one.
    pub container: Option<String>,
    /// How long the job may take from its start, with all its tries. Default: no limit.
    #[schemars(range(min = 1))]
    pub active_deadline_seconds: Option<i32>,
    /// How often a task that has failed is run again. One that never started uses up no try. Default: 0.
    #[schemars(range(min = 0, max = 100))]
    pub backoff_limit: Option<i32>,
    /// Deletes the job this long after it has finished, unless Argo CD, Flux or Helm would create it
    /// again, or a service's `deployment.after` names it. Default: it stays.
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i32>,
    /// The fields that it has in common with a service. `crd` says which those are.
    #[serde(flatten)]
    #[schemars(skip)]
    pub task: EcsServiceSpec,
}

impl EcsJobSpec {
    pub fn is_suspended(&self) -> bool {
        self.task.suspend == Some(true)
    }

    /// The spec of a service whose tasks would be the job's. Suspending a job holds up only its next task.
    pub fn template(&self) -> EcsServiceSpec {
        EcsServiceSpec { suspend: None, ..self.task.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FromService {
    /// The EcsService's name.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The essential container that runs the job. Optional if there is only one.
    pub container: Option<String>,
    /// Replaces the container's `args`.
    #[serde(default)]
    pub args: Vec<String>,
    /// Variables to add for this job.
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub env: Vec<PlainVariable>,
}

/// What has become of the job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EcsJobStatus {
    /// The generation that the conditions describe; -1 until the operator has seen the object.
    pub observed_generation: Option<i64>,
    /// When the operator began to work on it. Its deadline counts from here.
    pub start_time: Option<Time>,
    /// When it was found to have succeeded.
    pub completion_time: Option<Time>,
    /// Its tasks, oldest first. Of several in a row that never started, only the last is listed.
    #[serde(default)]
    pub attempts: Vec<JobAttempt>,
    /// The AWS resources that were made for it. They go once it has finished.
    #[serde(default)]
    pub resources: Vec<ResourceStatus>,
    /// The value of the reconcile annotation that was last acted on.
    pub last_handled_reconcile: Option<String>,
    /// Complete, Failed, Ready, Reconciling, Stalled, and one for each kind of resource.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobAttempt {
    /// The task. It is absent if ECS refused to start one.
    pub task_arn: Option<String>,
    /// The task definition that it was started from.
    pub task_definition_arn: String,
    /// The container whose exit code counts.
    pub container: String,
    /// That container's exit code.
    pub exit_code: Option<i32>,
    /// How it ended, in one word: Completed, or a cause such as ContainerExited or OutOfMemory.
    pub reason: Option<String>,
    /// The cause in plain words, with a next step.
    pub message: Option<String>,
    /// The log group that holds the container's output.
    pub log_group: Option<String>,
    /// Its log stream.
    pub log_stream: Option<String>,
}

/// When to run which job.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "ecs-operator.dev",
    version = "v1alpha1",
    kind = "EcsCronJob",
    namespaced,
    shortname = "ecscron",
    category = "ecs",
    doc = "Creates EcsJobs on a schedule. They share its roles, security group, log group and task definition.",
    status = "EcsCronJobStatus",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Schedule","type":"string","jsonPath":".spec.schedule"}"#,
    printcolumn = r#"{"name":"Last","type":"date","jsonPath":".status.lastScheduleTime"}"#,
    printcolumn = r#"{"name":"Next","type":"string","jsonPath":".status.nextScheduleTime"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct EcsCronJobSpec {
    /// Minute, hour, day of the month, month and day of the week, as in a CronJob; or @hourly, @daily,
    /// @weekly, @monthly or @yearly.
    #[schemars(length(min = 1, max = 256))]
    pub schedule: String,
    /// The schedule's time zone, such as Europe/London. Default: UTC.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// What happens when a job is due and the last one has not finished. Forbid (the default) waits
    /// for it, Allow runs both, and Replace stops it.
    pub concurrency_policy: Option<ConcurrencyPolicy>,
    /// How late a job may start, after an outage or behind another. Default: no limit.
    #[schemars(range(min = 10))]
    pub starting_deadline_seconds: Option<i32>,
    /// Creates no further jobs. Those that run go on.
    pub suspend: Option<bool>,
    /// How many jobs that have succeeded to keep. Default: 3.
    #[schemars(range(min = 0))]
    pub successful_jobs_history_limit: Option<i32>,
    /// How many jobs that have failed to keep. Default: 1.
    #[schemars(range(min = 0))]
    pub failed_jobs_history_limit: Option<i32>,
    /// What deleting this object does to the resources that its jobs share. Default: the environment's.
    pub deletion_policy: Option<super::DeletionPolicy>,
    /// The job to create.
    pub job_template: JobTemplate,
}

impl EcsCronJobSpec {
    /// The spec of a service whose tasks would be those of its jobs.
    pub fn template(&self) -> EcsServiceSpec {
        EcsServiceSpec { deletion_policy: self.deletion_policy, ..self.job_template.spec.template() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    #[default]
    Forbid,
    Allow,
    Replace,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobTemplate {
    /// Labels and annotations for each job.
    pub metadata: Option<JobMetadata>,
    /// The spec of each job.
    pub spec: EcsJobSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobMetadata {
    /// The job's labels.
    pub labels: Option<StringMap>,
    /// The job's annotations.
    pub annotations: Option<StringMap>,
}

/// What the operator last saw of its jobs and in AWS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EcsCronJobStatus {
    /// The generation that the conditions describe; -1 until the operator has seen the object.
    pub observed_generation: Option<i64>,
    /// The names of its jobs that have yet to finish.
    #[serde(default)]
    pub active: Vec<String>,
    /// The time for which it last created a job.
    pub last_schedule_time: Option<Time>,
    /// When a job of its last succeeded.
    pub last_successful_time: Option<Time>,
    /// When the next job is due.
    pub next_schedule_time: Option<Time>,
    /// Why its latest job to finish failed, if it did.
    pub last_failure: Option<Failure>,
    /// The AWS resources that its jobs share.
    #[serde(default)]
    pub resources: Vec<ResourceStatus>,
    /// The value of the reconcile annotation that was last acted on.
    pub last_handled_reconcile: Option<String>,
    /// Ready, Reconciling, Stalled, and one for each kind of resource.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
}
