//! The tagging API, for kinds whose own service gives tags for only one resource in a call.
//!
//! It can be hours behind, so it is believed only where it says that nothing needs doing. Every
//! write and deletion rests on a read of the resource itself.

use std::sync::Arc;

use super::shared_tags::share;
use super::{tags_of, text};
use crate::aws::{Aws, Request, Result};
use crate::inventory::{Eventually, Expectations, Record, if_readable};
use crate::model::tags::{self, Retag, Tags};
use crate::resources::PlanContext;

#[derive(Debug, PartialEq)]
struct Indexed(Arc<Tags>);

impl Record for Indexed {
    type Key = String;
    const NAME: &'static str = "tag_index";
    const BATCH: usize = 100;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        let reply =
            aws.tagging.get_resources().set_resource_arn_list(Some(arns.to_vec())).send_with(aws, "tags").await?;
        let found = reply.resource_tag_mapping_list().iter().map(|resource| {
            let tags = tags_of(resource.tags().iter().map(|tag| (tag.key(), tag.value())));
            (text(resource.resource_arn()), Self(share(aws, tags)))
        });
        Ok(found.collect())
    }
}

/// The resource's tags, if they are the owner's and in order. Otherwise it has to be read.
pub fn in_order(arn: &String, cx: &PlanContext) -> Eventually<Option<Tags>> {
    if cx.snapshot.wants_fresh() {
        return Ok(None);
    }
    let is_in_order = |tags: &&Tags| {
        cx.owner().owns(tags) && tags.contains_key(tags::CREATED_BY) && Retag::between(tags, &cx.stack.tags).is_empty()
    };
    let indexed = if_readable(cx.snapshot.get::<Indexed>(arn))?.flatten();
    Ok(indexed.as_ref().map(|indexed| &*indexed.0).filter(is_in_order).cloned())
}

/// Notes the tags that a resource was just created with.
pub fn note_created(aws: &Aws, expected: &mut Expectations, arn: &String, tags: &Tags) {
    expected.known(arn, Indexed(share(aws, tags.clone())));
}

/// After a write to a resource's tags, the index is not believed until its next read.
pub fn distrust(expected: &mut Expectations, arn: &String) {
    expected.known(arn, Indexed(Arc::default()));
}
