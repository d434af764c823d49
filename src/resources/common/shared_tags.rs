//! Keeping equal tags once. Most of a service's resources have the same, and they are much of a large fleet's memory.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::aws::Aws;
use crate::model::tags::Tags;

#[derive(Default)]
struct Known(Mutex<HashSet<Arc<Tags>>>);

pub fn share(aws: &Aws, tags: Tags) -> Arc<Tags> {
    let memo = aws.memo::<Known>();
    let mut known = memo.0.lock();
    if let Some(equal) = known.get(&tags) {
        return equal.clone();
    }
    if known.len() == known.capacity() {
        known.retain(|tags| Arc::strong_count(tags) > 1);
        let in_use = known.len();
        known.reserve(in_use);
    }
    let tags = Arc::new(tags);
    known.insert(tags.clone());
    tags
}
