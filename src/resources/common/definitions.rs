//! Reading one task definition, whose tags also hold what is noted of its pre-deploy steps.

use std::sync::Arc;

use aws_sdk_ecs::types::{self as sdk, TaskDefinitionField, TaskDefinitionStatus};

use super::{ecs, read_keyed, tag_index};
use crate::aws::{Aws, AwsError, Request, Result, Tolerate};
use crate::inventory::{Expectations, Record};
use crate::model::files;
use crate::model::tags::{self, Retag, Tags};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub tags: Tags,
    /// Those of the user's containers.
    pub images: Vec<String>,
    /// Kept only for other people's, which have no digest to compare.
    pub content: Option<Arc<sdk::TaskDefinition>>,
    pub is_deregistered: bool,
}

/// ECS reports a missing task definition as a plain client error.
pub fn is_missing(error: &AwsError) -> bool {
    error.code() == "ClientException"
        && ["Unable to describe", "does not exist"].iter().any(|part| error.message().contains(part))
}

/// Without that of the container which writes files.
pub fn images_of<'a>(containers: impl IntoIterator<Item = &'a sdk::ContainerDefinition>) -> Vec<String> {
    let users = containers.into_iter().filter(|container| container.name() != Some(files::WRITER));
    users.filter_map(|container| container.image.clone()).collect()
}

impl Record for Definition {
    type Key = String;
    const NAME: &'static str = "task_definitions";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let request = aws.ecs.describe_task_definition().task_definition(arn).include(TaskDefinitionField::Tags);
            let Some(reply) = request.send_with(aws, arn).await.unless(is_missing)? else {
                return Ok(None);
            };
            let tags = ecs::from_tags(reply.tags());
            Ok(reply.task_definition.map(|definition| Self {
                images: images_of(definition.container_definitions()),
                is_deregistered: definition.status().is_some_and(|status| *status != TaskDefinitionStatus::Active),
                content: (!tags.contains_key(tags::DEFINITION)).then(|| Arc::new(definition)),
                tags,
            }))
        })
        .await
    }
}

pub async fn retag(aws: &Aws, expected: &mut Expectations, arn: &String, retag: &Retag) -> Result<()> {
    tag_index::distrust(expected, arn);
    expected.retagged::<Definition>(arn, retag, |definition| &definition.tags);
    ecs::retag(aws, arn, retag).await
}
