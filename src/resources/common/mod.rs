//! What several kinds of resource have in common.

pub mod definitions;
pub mod ebs;
pub mod ec2;
pub mod ecs;
pub mod elb;
mod launch;
pub mod listener;
pub mod run_task;
pub mod shared_tags;
pub mod tag_index;
pub mod tasks;

use std::collections::BTreeMap;

use aws_smithy_types::DateTime;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;

use crate::aws::Result;
use crate::model::stack::Output;
use crate::model::tags::Tags;

/// Declares an [`Index`](crate::inventory::Index).
macro_rules! index {
    ($(#[$doc:meta])* $visibility:vis $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, PartialEq)]
        $visibility struct $name(pub std::collections::BTreeSet<String>);

        impl From<std::collections::BTreeSet<String>> for $name {
            fn from(names: std::collections::BTreeSet<String>) -> Self {
                Self(names)
            }
        }

        impl AsRef<std::collections::BTreeSet<String>> for $name {
            fn as_ref(&self) -> &std::collections::BTreeSet<String> {
                &self.0
            }
        }
    };
}
pub(super) use index;

pub fn output(id: &str) -> Output {
    Output { id: id.into(), alias: None }
}

/// The SDK makes some fields optional that AWS always fills.
pub fn text<'a>(field: impl Into<Option<&'a str>>) -> String {
    field.into().unwrap_or_default().to_owned()
}

pub fn time(at: Option<&DateTime>) -> Timestamp {
    at.and_then(|at| Timestamp::from_millisecond(at.to_millis().ok()?).ok()).unwrap_or_default()
}

pub fn tags_of<'a, K: Into<Option<&'a str>>, V: Into<Option<&'a str>>>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> Tags {
    pairs.into_iter().map(|(key, value)| (text(key), text(value))).collect()
}

/// AWS tells an empty list from an omitted one.
pub fn non_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// The second parts of these keys, by their first.
pub fn grouped(keys: &[(String, String)]) -> BTreeMap<String, Vec<String>> {
    keys.iter().cloned().into_group_map().into_iter().collect()
}

/// Runs one read for each item, a few at a time.
pub fn read_each<T, R, F: Future<Output = Result<R>>>(
    items: impl IntoIterator<Item = T>,
    read: impl FnMut(T) -> F,
) -> Reads<F, R> {
    stream::iter(Vec::from_iter(items.into_iter().map(read))).buffered(4).try_collect()
}

type Reads<F, R> = stream::TryCollect<stream::Buffered<stream::Iter<std::vec::IntoIter<F>>>, Vec<R>>;

/// [`read_each`] for a table whose records take a call each, and may be absent.
pub async fn read_keyed<'a, K: Clone, R, F: Future<Output = Result<Option<R>>>>(
    keys: &'a [K],
    read: impl FnMut(&'a K) -> F,
) -> Result<Vec<(K, R)>> {
    let found = read_each(keys, read).await?;
    Ok(keys.iter().zip(found).filter_map(|(key, found)| Some((key.clone(), found?))).collect())
}
