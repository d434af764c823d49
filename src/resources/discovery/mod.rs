//! Cloud Map: an environment's private DNS namespace, and a service's name in it.

mod endpoints;
mod namespace;
mod registry;

use aws_sdk_servicediscovery::types::Tag;
use itertools::Itertools;

pub use self::endpoints::LiveEndpoints;
pub use self::namespace::{Inhabitants, LiveNamespace};
use super::common::{non_empty, read_each, tags_of};
use super::search::Unclaimed;
use crate::api::Kind;
use crate::aws::{Aws, Request, Result, Tolerate};
use crate::model::tags::{Retag, Tags};

fn to_tags(tags: &Tags) -> Result<Option<Vec<Tag>>> {
    let tags: Vec<_> = tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).try_collect()?;
    Ok(non_empty(tags))
}

pub(super) async fn read_tags(aws: &Aws, arn: &str) -> Result<Option<Tags>> {
    let reply = aws.cloud_map.list_tags_for_resource().resource_arn(arn).send_with(aws, arn).await.unless_gone()?;
    Ok(reply.map(|reply| tags_of(reply.tags().iter().map(|tag| (tag.key(), tag.value())))))
}

async fn retag(aws: &Aws, arn: &str, retag: &Retag) -> Result<()> {
    if !retag.remove.is_empty() {
        aws.cloud_map
            .untag_resource()
            .resource_arn(arn)
            .set_tag_keys(Some(retag.remove.clone()))
            .send_with(aws, arn)
            .await?;
    }
    if !retag.set.is_empty() {
        aws.cloud_map.tag_resource().resource_arn(arn).set_tags(to_tags(&retag.set)?).send_with(aws, arn).await?;
    }
    Ok(())
}

async fn unclaimed(aws: &Aws, arns: Vec<&str>) -> Result<Vec<Unclaimed>> {
    let found = read_each(arns, |arn| async move {
        Ok(read_tags(aws, arn).await?.and_then(|tags| Unclaimed::tagged(Kind::Discovery, arn, &tags)))
    });
    Ok(found.await?.into_iter().flatten().collect())
}
