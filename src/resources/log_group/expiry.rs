//! The log groups that services have left behind, which their environment deletes once they are empty.

use aws_sdk_resourcegroupstagging::types::TagFilter;
use jiff::{SignedDuration, Timestamp};

use super::{LastWritten, ListedGroup, LiveLogGroup, LogGroupOperation};
use crate::aws::{Aws, Paged, Result};
use crate::inventory::{Eventually, Record, all_found, if_readable};
use crate::model::names::Owner;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Tags};
use crate::resources::common::{read_keyed, tags_of};
use crate::resources::{Live, OwnedBy, PlanContext};

/// The names and tags of an environment's unused groups. The tagging API can be hours behind, so they
/// are only candidates.
#[derive(Debug, PartialEq)]
struct Unused(Vec<(String, Tags)>);

impl Record for Unused {
    type Key = Owner;
    const NAME: &'static str = "unused_log_groups";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, environments: &[Owner]) -> Result<Vec<(Owner, Self)>> {
        read_keyed(environments, |environment| async move {
            let owned = environment.tags().into_iter().map(|(key, value)| TagFilter::builder().key(key).values(value));
            let filters = owned.chain([TagFilter::builder().key(tags::UNUSED_SINCE)]).map(|filter| filter.build());
            let request = aws.tagging.get_resources().resource_type_filters("logs:log-group");
            let pages = request.set_tag_filters(Some(filters.collect())).pages(aws, "unused log groups").await?;
            let groups = pages.iter().flat_map(|page| page.resource_tag_mapping_list()).filter_map(|group| {
                let (_, name) = group.resource_arn()?.split_once(":log-group:")?;
                Some((name.to_owned(), tags_of(group.tags().iter().map(|tag| (tag.key(), tag.value())))))
            });
            Ok(Some(Self(groups.collect())))
        })
        .await
    }
}

/// Whether everything in a group has expired. It has to have been unused for its whole retention, since
/// CloudWatch reports the last event late.
fn has_expired(tags: &Tags, retention_days: Option<i32>, last_written: Option<Timestamp>, now: Timestamp) -> bool {
    let unused_since = tags.get(tags::UNUSED_SINCE).and_then(|time| time.parse::<Timestamp>().ok());
    let Some((unused_since, days)) = unused_since.zip(retention_days) else {
        return false;
    };
    let latest = last_written.map_or(unused_since, |time| time.max(unused_since));
    now.duration_since(latest) >= SignedDuration::from_hours(24 * i64::from(days))
}

pub struct ExpiredLogGroup(LiveLogGroup);

impl ExpiredLogGroup {
    /// Each read is made only if the cheaper ones before it leave the question open.
    fn named(name: &String, indexed: &Tags, cx: &PlanContext) -> Eventually<Option<Self>> {
        let now = cx.now;
        let retention_days = cx.snapshot.get::<ListedGroup>(name)?.and_then(|listed| listed.retention_days);
        if cx.retention.log_groups.contains(name) || !has_expired(indexed, retention_days, None, now) {
            return Ok(None);
        }
        let Some(group) = LiveLogGroup::named(name, |_| false, cx)? else {
            return Ok(None);
        };
        let region = &cx.placement.location.region;
        let is_ours = Owner::from_tags(&group.tags)
            .is_some_and(|owner| owner.shared() == *cx.owner() && owner.names(region).log_group() == *name);
        let last_written = cx.snapshot.get::<LastWritten>(name)?.map(|it| it.0);
        Ok((is_ours && has_expired(&group.tags, retention_days, last_written, now)).then_some(Self(group)))
    }
}

impl Live for ExpiredLogGroup {
    type Operation = LogGroupOperation;
    const ADVISORY: bool = true;

    fn id(&self) -> Id {
        self.0.id()
    }

    fn output(&self) -> Output {
        self.0.output()
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Ours
    }

    /// An empty group costs nothing, so what cannot be read is passed over and holds up nothing.
    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let unused = if_readable(cx.snapshot.of_any_age().get::<Unused>(cx.owner()))?.flatten();
        let candidates = unused.iter().flat_map(|unused| &unused.0);
        all_found(candidates.map(|(name, tags)| Ok(if_readable(Self::named(name, tags, cx))?.flatten())))
    }

    fn delete(&self, cx: &PlanContext) -> LogGroupOperation {
        self.0.delete(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_expires_once_it_has_been_unused_and_unwritten_for_its_retention() {
        let day = |day: i64| Timestamp::from_second(day * 86_400).unwrap();
        for (unused_since, retention_days, last_written, expected) in [
            (Some("1970-01-11T00:00:00Z"), Some(30), None, true),
            (Some("1970-01-11T00:00:00Z"), Some(30), Some(day(9)), true),
            (Some("1970-01-11T00:00:01Z"), Some(30), Some(day(1)), false),
            (Some("1970-01-11T00:00:00Z"), Some(30), Some(day(11)), false),
            (Some("1970-01-11T00:00:00Z"), Some(30), Some(Timestamp::MAX), false),
            (Some("1970-01-11T00:00:00Z"), None, None, false),
            (Some("long ago"), Some(1), None, false),
            (None, Some(1), None, false),
        ] {
            let tags = Tags::from_iter(unused_since.map(|time| (tags::UNUSED_SINCE.into(), time.into())));
            let expired = has_expired(&tags, retention_days, last_written, day(40));
            assert_eq!(expired, expected, "{unused_since:?} {retention_days:?} {last_written:?}");
        }
    }
}
