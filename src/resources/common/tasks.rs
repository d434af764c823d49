//! Reading tasks: to follow a pre-deploy step or a job, to explain a failure, and to see them all gone.

use aws_sdk_ecs::operation::list_tasks::builders::ListTasksFluentBuilder;
use aws_sdk_ecs::types::{self as sdk, DesiredStatus, HealthStatus, TaskField};
use itertools::Itertools;

use super::{ecs, grouped, read_each, read_keyed, text, time};
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::Record;
use crate::model::tags;
use crate::rollout::evidence::{ContainerExit, Task};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Which {
    /// The stopped and stopping tasks of a service.
    Stopped { service: String },
    /// The running tasks that `started_by` names, and a family's stopped and stopping ones.
    Runs { started_by: String, family: String },
}

/// Newest first.
#[derive(Debug, PartialEq)]
pub struct Tasks(pub Vec<Task>);

impl Record for Tasks {
    /// With the cluster.
    type Key = (String, Which);
    const NAME: &'static str = "tasks";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        read_keyed(keys, |(cluster, which)| async move {
            let stopped = aws.ecs.list_tasks().desired_status(DesiredStatus::Stopped);
            let listings = match which {
                Which::Stopped { service } => vec![stopped.service_name(service)],
                // In this order, a task that stops between the two is in the second.
                Which::Runs { started_by, family } => {
                    vec![aws.ecs.list_tasks().started_by(started_by), stopped.family(family)]
                }
            };
            Ok(describe(aws, cluster, listings).await.unless_gone()?.filter(|tasks| !tasks.is_empty()).map(Self))
        })
        .await
    }
}

impl Record for Task {
    /// The cluster and the ARN.
    type Key = (String, String);
    const NAME: &'static str = "job_tasks";
    const BATCH: usize = 100;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let mut found = Vec::new();
        for (cluster, arns) in grouped(keys) {
            let tasks = with_arns(aws, &cluster, &arns).await.unless_gone()?.unwrap_or_default();
            found.extend(tasks.iter().map(convert).map(|task| ((cluster.clone(), task.arn.clone()), task)));
        }
        Ok(found)
    }

    fn is_read_with((one, _): &Self::Key, (other, _): &Self::Key) -> bool {
        one == other
    }
}

pub async fn describe(aws: &Aws, cluster: &str, listings: Vec<ListTasksFluentBuilder>) -> Result<Vec<Task>> {
    let tasks = read(aws, cluster, listings).await?;
    Ok(tasks.iter().map(convert).sorted_by(|a, b| (b.created, &b.arn).cmp(&(a.created, &a.arn))).collect())
}

/// The tasks in these listings, with all that ECS says of them.
pub async fn read(aws: &Aws, cluster: &str, listings: Vec<ListTasksFluentBuilder>) -> Result<Vec<sdk::Task>> {
    let mut arns = Vec::new();
    for listing in listings {
        arns.extend(
            listing.cluster(cluster).pages(aws, cluster).await?.into_iter().flat_map(|page| page.task_arns).flatten(),
        );
    }
    with_arns(aws, cluster, &arns.into_iter().unique().collect_vec()).await
}

pub async fn with_arns(aws: &Aws, cluster: &str, arns: &[String]) -> Result<Vec<sdk::Task>> {
    let replies = read_each(arns.chunks(100), |arns| {
        aws.ecs
            .describe_tasks()
            .cluster(cluster)
            .set_tasks(Some(arns.to_vec()))
            .include(TaskField::Tags)
            .send_with(aws, cluster)
    })
    .await?;
    replies.iter().try_for_each(|reply| ecs::only_missing("DescribeTasks", reply.failures()))?;
    Ok(replies.into_iter().flat_map(|reply| reply.tasks).flatten().collect())
}

fn convert(task: &sdk::Task) -> Task {
    let containers = task.containers().iter().map(|container| ContainerExit {
        name: text(container.name()),
        exit_code: container.exit_code(),
        reason: text(container.reason()),
        unhealthy: container.health_status() == Some(&HealthStatus::Unhealthy),
    });
    let tags = ecs::from_tags(task.tags());
    Task {
        arn: text(task.task_arn()),
        task_definition: text(task.task_definition_arn()),
        started_by: text(task.started_by()),
        group: text(task.group()),
        created: time(task.created_at()),
        step: tags.get(tags::STEP).cloned(),
        timeout_seconds: tags.get(tags::TIMEOUT).and_then(|seconds| seconds.parse().ok()),
        has_started: task.started_at().is_some(),
        stopped: task.last_status() == Some("STOPPED"),
        stop_code: text(task.stop_code().map(|code| code.as_str())),
        stopped_reason: text(task.stopped_reason()),
        containers: containers.sorted_by(|a, b| a.name.cmp(&b.name)).collect(),
    }
}
