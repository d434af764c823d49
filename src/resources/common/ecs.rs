//! What ECS's resources have in common.

use std::collections::BTreeSet;

use aws_sdk_ecs::error::BuildError;
use aws_sdk_ecs::types::{self as sdk, Failure, Tag};

use super::{non_empty, tags_of, text};
use crate::api::LogConfiguration;
use crate::aws::permissions::Scope;
use crate::aws::{Aws, AwsError, Class, Paged, Request, Result};
use crate::inventory::Record;
use crate::model::arn::last_part;
use crate::model::tags::{Retag, Tags};

/// TagResource here is also how `adopt` takes a service over.
pub const NEW: Scope = Scope::of(&[
    "ecs:{region}:{account}:cluster/*",
    "ecs:{region}:{account}:service/*",
    "ecs:{region}:{account}:task-definition/*",
    "ecs:{region}:{account}:task/*",
])
.being_tagged();
pub const OWN: Scope = Scope::of(&["ecs:{region}:{account}:*"]).tagged();

pub fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    non_empty(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()))
}

pub fn from_tags(tags: &[Tag]) -> Tags {
    tags_of(tags.iter().map(|tag| (tag.key(), tag.value())))
}

pub async fn retag(aws: &Aws, arn: &str, retag: &Retag) -> Result<()> {
    if !retag.remove.is_empty() {
        aws.ecs.untag_resource().resource_arn(arn).set_tag_keys(Some(retag.remove.clone())).send_with(aws, arn).await?;
    }
    if !retag.set.is_empty() {
        aws.ecs.tag_resource().resource_arn(arn).set_tags(to_tags(&retag.set)).send_with(aws, arn).await?;
    }
    Ok(())
}

/// A batch reports failures inside a success. Only MISSING means that something is absent.
pub fn only_missing(action: &str, failures: &[Failure]) -> Result<()> {
    match failures.iter().find(|failure| failure.reason() != Some("MISSING")) {
        None => Ok(()),
        Some(failure) => {
            let request = format!("ecs:{action} on {}", text(failure.arn()));
            Err(AwsError::reported(Class::Transient, request, &text(failure.reason()), text(failure.detail())))
        }
    }
}

/// The names of all the clusters in the region.
#[derive(Debug, PartialEq)]
pub struct ClusterNames(pub BTreeSet<String>);

impl Record for ClusterNames {
    type Key = ();
    const NAME: &'static str = "cluster_names";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, _: &[()]) -> Result<Vec<((), Self)>> {
        let pages = aws.ecs.list_clusters().pages(aws, "the region's clusters").await?;
        let arns = pages.iter().flat_map(|page| page.cluster_arns());
        Ok(vec![((), Self(arns.map(|arn| last_part(arn).to_owned()).collect()))])
    }
}

pub fn log_configuration(given: &LogConfiguration) -> std::result::Result<sdk::LogConfiguration, BuildError> {
    let secrets =
        given.secret_options.iter().map(|it| sdk::Secret::builder().name(&it.name).value_from(&it.value_from).build());
    (sdk::LogConfiguration::builder().log_driver(given.log_driver.as_str().into()))
        .set_options(given.options.clone().map(|options| options.into_iter().collect()))
        .set_secret_options(super::non_empty(secrets.collect::<std::result::Result<Vec<_>, _>>()?))
        .build()
}
