//! What EC2's resources have in common.

use aws_sdk_ec2::types::{Filter, Tag};

use super::{non_empty, tags_of};
use crate::model::tags::Tags;

/// The most that EC2 returns at once. Asking for pages also selects its larger rate limit.
pub const PAGE: i32 = 1000;

/// Reads go by filter, since one missing id would fail a whole read by ids.
pub fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(Into::into).collect())).build()
}

pub fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    non_empty(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()))
}

pub fn from_tags(tags: &[Tag]) -> Tags {
    tags_of(tags.iter().map(|tag| (tag.key(), tag.value())))
}
