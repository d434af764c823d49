//! The CloudWatch log group.

mod expiry;

use std::collections::HashMap;

use aws_sdk_cloudwatchlogs::types::OrderBy;
use jiff::Timestamp;

pub use self::expiry::ExpiredLogGroup;
use super::{Changes, Halt, Keep, KeepLogs, Known, Live, Resource, Site, Title, output, read_keyed, tag_index, text};
use crate::api::Kind;
use crate::aws::inventory::Record;
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::LogGroup;

#[derive(Clone, Debug, PartialEq)]
pub struct ListedGroup {
    name: String,
    arn: String,
    created: i64,
    retention_days: Option<i32>,
}

impl Record for ListedGroup {
    type Key = String;
    const NAME: &'static str = "log_groups";
    const BATCH: usize = 50;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let request = aws.logs.describe_log_groups().set_log_group_identifiers(Some(names.to_vec()));
        let pages = request.pages(aws, "log groups").await?;
        let found = pages.iter().flat_map(|page| page.log_groups()).map(|group| Self {
            name: text(group.log_group_name()),
            // `arn` ends in `:*`, which tagging refuses.
            arn: text(group.arn()).trim_end_matches(":*").into(),
            created: group.creation_time().unwrap_or_default(),
            retention_days: group.retention_in_days(),
        });
        Ok(found.map(|group| (group.name.clone(), group)).collect())
    }
}

#[derive(Debug, PartialEq)]
struct GroupTags(Tags);

impl Record for GroupTags {
    /// The ARN, and the time of creation, which tells a group from an earlier namesake.
    type Key = (String, i64);
    const NAME: &'static str = "log_group_tags";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        read_keyed(keys, |(arn, _)| async move {
            let reply = aws.logs.list_tags_for_resource().resource_arn(arn).via(aws, arn).await.unless_gone()?;
            Ok(reply.map(|reply| Self(reply.tags.into_iter().flatten().collect())))
        })
        .await
    }
}

/// When a group last got an event or a stream, as far as CloudWatch says: it can be an hour behind.
/// It is absent if the group has no stream.
#[derive(Debug, PartialEq)]
struct LastWritten(Timestamp);

impl Record for LastWritten {
    type Key = String;
    const NAME: &'static str = "log_streams";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(names, |name| async move {
            let request = aws.logs.describe_log_streams().log_group_name(name).order_by(OrderBy::LastEventTime);
            let Some(reply) = request.descending(true).limit(1).via(aws, name).await.unless_gone()? else {
                return Ok(None);
            };
            let Some(stream) = reply.log_streams().first() else {
                // An empty page with more to come proves nothing.
                return Ok(reply.next_token().map(|_| Self(Timestamp::MAX)));
            };
            let times = [stream.last_event_timestamp(), stream.last_ingestion_time()].into_iter().flatten();
            let latest = times.max().or(stream.creation_time()).and_then(|time| Timestamp::from_millisecond(time).ok());
            Ok(Some(Self(latest.unwrap_or(Timestamp::MAX))))
        })
        .await
    }
}

pub struct LiveLogGroup {
    listed: ListedGroup,
    tags: Tags,
}

impl LiveLogGroup {
    fn named(name: &String, is_as_wanted: impl Fn(&ListedGroup) -> bool, site: &Site) -> Known<Option<Self>> {
        let Some(listed) = site.view.get::<ListedGroup>(name)? else {
            return Ok(None);
        };
        if is_as_wanted(&listed)
            && let Some(tags) = tag_index::in_order(&listed.arn, site)?
        {
            return Ok(Some(Self { listed: (*listed).clone(), tags }));
        }
        let key = (listed.arn.clone(), listed.created);
        let Some(tags) = site.view.get::<GroupTags>(&key)? else {
            // One of the two reads is behind the other.
            site.following().get::<ListedGroup>(name)?;
            site.following().get::<GroupTags>(&key)?;
            return Err(Halt::Reading);
        };
        Ok(Some(Self { listed: (*listed).clone(), tags: tags.0.clone() }))
    }
}

impl LogGroup {
    /// Only a retention that the spec asks for may cut logs short.
    fn is_met_by(&self, days: i32) -> bool {
        self.retention_days.map_or(days >= Self::DEFAULT_RETENTION_DAYS, |wanted| days == wanted)
    }

    async fn put_retention(&self, aws: &Aws) -> Result<()> {
        let days = self.initial_retention_days();
        let request = aws.logs.put_retention_policy().log_group_name(&self.name).retention_in_days(days);
        request.via(aws, &self.name).await.map(drop)
    }
}

impl Resource for LogGroup {
    type Live = LiveLogGroup;

    fn find(&self, site: &Site) -> Known<Option<LiveLogGroup>> {
        LiveLogGroup::named(&self.name, |listed| listed.retention_days.is_some_and(|days| self.is_met_by(days)), site)
    }

    fn diff(&self, live: &LiveLogGroup, site: &Site) -> Known<Changes> {
        let now = live.listed.retention_days;
        let stays = match now {
            Some(days) => self.is_met_by(days),
            // Someone keeps its logs for good, unless it is empty and its creation was cut short.
            None => self.retention_days.is_none() && site.view.get::<LastWritten>(&self.name)?.is_some(),
        };
        let wanted = if stays { now } else { Some(self.initial_retention_days()) };
        Ok(Changes::default().compare("retentionDays", now, wanted))
    }

    async fn create(&self, tags: &Tags, site: &Site<'_>) -> Result<()> {
        let aws = site.aws;
        let write = async {
            let request =
                aws.logs.create_log_group().log_group_name(&self.name).set_tags(Some(HashMap::from_iter(tags.clone())));
            request.via(aws, &self.name).await?;
            tag_index::note_created(&aws.location.arn("logs", &format!("log-group:{}", self.name)), tags, site);
            self.put_retention(aws).await
        };
        site.view.write::<ListedGroup, _>(&self.name, write).await
    }

    async fn update(&self, _: &LiveLogGroup, _: &Changes, site: &Site<'_>) -> Result<()> {
        site.view.write::<ListedGroup, _>(&self.name, self.put_retention(site.aws)).await
    }
}

impl Live for LiveLogGroup {
    fn id(&self) -> Id {
        Id::new(Kind::LogGroup, &self.listed.name)
    }

    fn output(&self) -> Output {
        output(&self.listed.arn)
    }

    fn title(&self) -> Title<'_> {
        Title::Tags(&self.tags)
    }

    fn survey(site: &Site) -> Known<Vec<Self>> {
        Ok(Vec::from_iter(Self::named(&site.names().log_group(), |_| true, site)?))
    }

    fn keep(&self, site: &Site) -> Known<Option<Keep>> {
        let name = &self.listed.name;
        let (why, expires) = match site.brief.keep_logs {
            _ if site.brief.log_groups.contains(name) => ("the service still writes to it", false),
            KeepLogs::Always => ("logs.retainOnDelete is set", false),
            KeepLogs::IfAny if site.view.get::<LastWritten>(name)?.is_some() => {
                ("it holds logs, and goes once they have expired", true)
            }
            KeepLogs::IfAny | KeepLogs::No => return Ok(None),
        };
        // The tag is what lets the environment delete it later.
        Ok(Some(match (expires, self.tags.contains_key(tags::UNUSED_SINCE)) {
            (true, false) => {
                let now = site.aws.clock.now().strftime("%FT%TZ").to_string();
                Keep::Tagged(why.into(), Retag::setting(tags::UNUSED_SINCE, now))
            }
            (false, true) => Keep::Tagged(why.into(), Retag::removing(tags::UNUSED_SINCE)),
            _ => Keep::Needed(why.into()),
        }))
    }

    async fn retag(&self, retag: &Retag, site: &Site<'_>) -> Result<()> {
        let (aws, arn) = (site.aws, &self.listed.arn);
        let write = async {
            if !retag.remove.is_empty() {
                aws.logs
                    .untag_resource()
                    .resource_arn(arn)
                    .set_tag_keys(Some(retag.remove.clone()))
                    .via(aws, arn)
                    .await?;
            }
            if !retag.set.is_empty() {
                aws.logs
                    .tag_resource()
                    .resource_arn(arn)
                    .set_tags(Some(HashMap::from_iter(retag.set.clone())))
                    .via(aws, arn)
                    .await?;
            }
            Ok(())
        };
        let key = (arn.clone(), self.listed.created);
        tag_index::outdated_by(site.view.write::<GroupTags, _>(&key, write), arn, site).await
    }

    async fn delete(&self, site: &Site<'_>) -> Result<()> {
        let name = &self.listed.name;
        let request = site.aws.logs.delete_log_group().log_group_name(name).via(site.aws, name);
        site.view.write::<ListedGroup, _>(name, request).await.unless_gone().map(drop)
    }
}
