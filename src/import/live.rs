//! Reads services from AWS.

use anyhow::bail;
use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use serde_json::Value;

use super::{Workload, workloads};
use crate::aws::{self, Aws, Paged, raw};
use crate::inventory::Record;
use crate::manifest::document::Document;
use crate::model::arn::last_part;
use crate::resources::service::ServiceNames;

/// The names of a cluster's services.
pub async fn list(aws: &Aws, cluster: &str) -> anyhow::Result<Vec<String>> {
    match ServiceNames::read(aws, &[cluster.into()]).await?.pop() {
        None => bail!("there is no cluster {cluster:?} in {}", aws.location.region),
        Some((_, ServiceNames(names))) if names.is_empty() => bail!("the cluster {cluster:?} has no services"),
        Some((_, ServiceNames(names))) => Ok(names),
    }
}

pub async fn read(aws: &Aws, cluster: &str, name: &str) -> anyhow::Result<Vec<Workload>> {
    let (mut service, definition) = raw::service_and_task_definition(aws, cluster, name).await?;
    // `replicas` would undo each step of an autoscaler, so in doubt it is left out.
    let autoscaled = match is_autoscaled(aws, last_part(cluster), last_part(name)).await {
        Ok(false) => None,
        Ok(true) => Some("Application Auto Scaling sets it".to_owned()),
        Err(error) => Some(format!("it may be autoscaled ({error})")),
    };
    if autoscaled.is_some() {
        service["desiredCount"] = Value::Null;
    }
    let unread = service.as_object_mut().and_then(|members| members.shift_remove(raw::UNREAD_REVISION));
    let replies = [&service, &definition].map(|reply| Document { file: name.into(), root: reply.into() });
    let mut found = workloads(&replies)?;
    for Workload { notes, .. } in &mut found {
        if let Some(why) = &autoscaled {
            notes.not_carried("desiredCount", format!("{why}; without replicas, the live count stays"));
        }
        if let Some(Value::String(error)) = &unread {
            notes.not_carried(
                "gatewayConnectors",
                format!("it may use ECS Service Gateway, which it would keep ({error})"),
            );
        }
        if service["propagateTags"] == "TASK_DEFINITION" {
            let why = "the task definition's tags are not read; add those that tasks need to spec.tags";
            notes.not_carried("tags", why);
        }
    }
    Ok(found)
}

async fn is_autoscaled(aws: &Aws, cluster: &str, name: &str) -> aws::Result<bool> {
    let request = (aws.scaling.describe_scalable_targets())
        .service_namespace(ServiceNamespace::Ecs)
        .resource_ids(format!("service/{cluster}/{name}"));
    Ok(request.pages(aws, name).await?.iter().any(|page| !page.scalable_targets().is_empty()))
}
