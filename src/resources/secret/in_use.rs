//! The versions of a copy that tasks may yet be started with.

use std::collections::BTreeSet;

use crate::aws::{Aws, Request, Result, Tolerate};
use crate::inventory::{Eventually, Record};
use crate::resources::PlanContext;
use crate::resources::common::definitions::is_missing;
use crate::resources::common::read_keyed;

/// The versions that a task definition names, of any secret.
#[derive(Debug, PartialEq)]
struct NamedVersions(BTreeSet<String>);

impl Record for NamedVersions {
    type Key = String;
    const NAME: &'static str = "secret_versions_in_use";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let reply = aws.ecs.describe_task_definition().task_definition(arn).send_with(aws, arn).await;
            Ok(reply.unless(is_missing)?.and_then(|reply| reply.task_definition).map(|definition| {
                let secrets = definition.container_definitions().iter().flat_map(|container| container.secrets());
                Self(secrets.filter_map(|secret| secret.value_from().rsplit(':').next()).map(Into::into).collect())
            }))
        })
        .await
    }
}

/// Those of the revisions in use, and of any other deployment that ECS still has.
pub fn versions(cx: &PlanContext) -> Eventually<BTreeSet<String>> {
    let deployments = cx.own_service()?.map(|service| service.state.deployments.clone()).unwrap_or_default();
    let others = deployments.into_iter().map(|it| it.task_definition);
    let named =
        cx.snapshot.get_all::<NamedVersions>(others.filter(|arn| !cx.retention.task_definitions.contains(arn)))?;
    Ok(named.iter().flat_map(|it| &it.0).chain(&cx.retention.secret_versions).cloned().collect())
}
