//! What only AWS knows of a service: its deployments, tasks and targets.

use std::collections::BTreeMap;

use aws_sdk_ecs::types::{DesiredStatus, Task};
use aws_sdk_elasticloadbalancingv2::types::TargetHealthDescription;
use futures::future::try_join_all;

use crate::api::{Kind, ResourceStatus};
use crate::aws::{Aws, Request, Result, Tolerate};
use crate::inventory::Record;
use crate::resources::common::tasks;
use crate::rollout::evidence::LiveService;

#[derive(Default)]
pub struct Live {
    pub service: Option<LiveService>,
    pub tasks: Vec<Task>,
    /// By the ARN of their target group.
    pub targets: BTreeMap<String, Vec<TargetHealthDescription>>,
}

impl Live {
    pub async fn read(aws: &Aws, resources: &[ResourceStatus]) -> Result<Self> {
        let of_kind = |kind| resources.iter().filter(move |it| it.kind == kind);
        let targets = try_join_all(of_kind(Kind::TargetGroup).map(async |ResourceStatus { id, .. }| {
            let reply = aws.elb.describe_target_health().target_group_arn(id).send_with(aws, id).await.unless_gone()?;
            Ok((id.clone(), reply.and_then(|it| it.target_health_descriptions).unwrap_or_default()))
        }));
        let running = async {
            match of_kind(Kind::Cluster).next().zip(of_kind(Kind::Service).next()) {
                Some((cluster, service)) => service_and_tasks(aws, &cluster.name, &service.name).await,
                None => Ok(Default::default()),
            }
        };
        let (targets, (service, tasks)) = tokio::try_join!(targets, running)?;
        Ok(Self { service, tasks, targets: targets.into_iter().collect() })
    }
}

async fn service_and_tasks(aws: &Aws, cluster: &str, name: &str) -> Result<(Option<LiveService>, Vec<Task>)> {
    let Some((_, service)) = LiveService::read(aws, &[(cluster.into(), name.into())]).await?.pop() else {
        return Ok(Default::default());
    };
    let listing = |status| aws.ecs.list_tasks().service_name(name).desired_status(status);
    // Stopped tasks are of interest only while they may explain something.
    let is_settled = service.state.is_rolled_out() && service.state.running >= service.state.desired;
    let listings = [Some(DesiredStatus::Running), (!is_settled).then_some(DesiredStatus::Stopped)];
    let tasks = tasks::read(aws, cluster, listings.into_iter().flatten().map(listing).collect()).await.unless_gone()?;
    Ok((Some(service), tasks.unwrap_or_default()))
}
