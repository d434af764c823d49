//! What ECS's resources have in common.

use aws_sdk_ecs::primitives::DateTime;
use aws_sdk_ecs::types::{Failure, Tag};
use jiff::Timestamp;

use super::{non_empty, tags_of, text};
use crate::aws::{Aws, AwsError, Class, Request, Result};
use crate::model::tags::{Retag, Tags};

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

pub fn time(at: Option<&DateTime>) -> Timestamp {
    at.and_then(|at| Timestamp::from_millisecond(at.to_millis().ok()?).ok()).unwrap_or_default()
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
