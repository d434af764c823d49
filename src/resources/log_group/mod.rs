//! The CloudWatch log group.

mod expiry;

use std::collections::HashMap;

use aws_sdk_cloudwatchlogs::types::OrderBy;
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::expiry::ExpiredLogGroup;
use super::common::{non_empty, output, read_each, read_keyed, tag_index, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Keep, KeepLogs, Live, Operation, OwnedBy, PlanContext, Resource};
use crate::api::Kind;
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::{Eventually, Expectations, NotYet, OutsideCall, Record};
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::LogGroup;

#[derive(Clone, Debug, PartialEq)]
pub struct ListedGroup {
    name: String,
    arn: String,
    created: i64,
    retention_days: Option<i32>,
    /// This can be a day behind, so false proves nothing.
    has_stored_bytes: bool,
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
            has_stored_bytes: group.stored_bytes().is_some_and(|bytes| bytes > 0),
        });
        Ok(found.map(|group| (group.name.clone(), group)).collect())
    }

    fn is_changed_by(name: &String, _: Option<&Self>, call: &OutsideCall) -> bool {
        call.mentions(name)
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
            let reply = aws.logs.list_tags_for_resource().resource_arn(arn).send_with(aws, arn).await.unless_gone()?;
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
            let Some(reply) = request.descending(true).limit(1).send_with(aws, name).await.unless_gone()? else {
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
    fn named(name: &String, is_as_wanted: impl Fn(&ListedGroup) -> bool, cx: &PlanContext) -> Eventually<Option<Self>> {
        let Some(listed) = cx.snapshot.get::<ListedGroup>(name)? else {
            return Ok(None);
        };
        if is_as_wanted(&listed)
            && let Some(tags) = tag_index::in_order(&listed.arn, cx)?
        {
            return Ok(Some(Self { listed: (*listed).clone(), tags }));
        }
        let key = (listed.arn.clone(), listed.created);
        let Some(tags) = cx.snapshot.get::<GroupTags>(&key)? else {
            // One of the two reads is behind the other.
            cx.following().get::<ListedGroup>(name)?;
            cx.following().get::<GroupTags>(&key)?;
            return Err(NotYet::Reading);
        };
        Ok(Some(Self { listed: (*listed).clone(), tags: tags.0.clone() }))
    }

    fn holds_logs(&self, cx: &PlanContext) -> Eventually<bool> {
        Ok(self.listed.has_stored_bytes || cx.snapshot.get::<LastWritten>(&self.listed.name)?.is_some())
    }
}

impl LogGroup {
    /// Only a retention that the spec asks for may cut logs short.
    fn is_met_by(&self, days: i32) -> bool {
        self.retention_days.map_or(days >= Self::DEFAULT_RETENTION_DAYS, |wanted| days == wanted)
    }
}

impl Resource for LogGroup {
    type Live = LiveLogGroup;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveLogGroup>> {
        LiveLogGroup::named(&self.name, |listed| listed.retention_days.is_some_and(|days| self.is_met_by(days)), cx)
    }

    fn create(&self, tags: Tags, _: &PlanContext) -> Eventually<LogGroupOperation> {
        Ok(LogGroupOperation {
            name: self.name.clone(),
            step: Step::Create { days: self.initial_retention_days(), tags },
        })
    }

    fn update(&self, live: &LiveLogGroup, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<LogGroupOperation>> {
        let now = live.listed.retention_days;
        let stays = match now {
            Some(days) => self.is_met_by(days),
            // Someone keeps its logs for good, unless it is empty and its creation was cut short.
            None => self.retention_days.is_none() && live.holds_logs(cx)?,
        };
        let days = self.initial_retention_days();
        let is_due = !stays && diff.differs("retentionDays", now, Some(days));
        Ok(is_due.then(|| LogGroupOperation { name: self.name.clone(), step: Step::SetRetention { days } }))
    }

    fn describe(&self) -> Value {
        json!({"retentionDays": self.initial_retention_days()})
    }
}

const OWN: Scope = Scope::of(&["logs:{region}:{account}:log-group:/ecs-operator/{installation}/*"]);

impl Live for LiveLogGroup {
    type Operation = LogGroupOperation;
    const ACTIONS: &[Actions] = &[
        ("logs:DescribeLogGroups", Scope::ANY),
        ("tag:GetResources", Scope::ANY),
        ("logs:CreateLogGroup DeleteLogGroup DescribeLogStreams PutRetentionPolicy", OWN),
        ("logs:ListTagsForResource TagResource UntagResource", OWN),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::LogGroup, &self.listed.name)
    }

    fn output(&self) -> Output {
        output(&self.listed.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(Vec::from_iter(Self::named(&cx.names().log_group(), |_| true, cx)?))
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        let name = &self.listed.name;
        let (why, expires) = match cx.retention.keep_logs {
            _ if cx.retention.log_groups.contains(name) => ("the service still writes to it", false),
            KeepLogs::Always => ("logs.retainOnDelete is set", false),
            KeepLogs::IfAny if self.holds_logs(cx)? => ("it holds logs, and goes once they have expired", true),
            KeepLogs::IfAny | KeepLogs::No => return Ok(None),
        };
        // The tag is what lets the environment delete it later.
        Ok(Some(match (expires, self.tags.contains_key(tags::UNUSED_SINCE)) {
            (true, false) => {
                let now = cx.now.strftime("%FT%TZ").to_string();
                Keep::Tagged(why.into(), Retag::setting(tags::UNUSED_SINCE, now))
            }
            (false, true) => Keep::Tagged(why.into(), Retag::removing(tags::UNUSED_SINCE)),
            _ => Keep::Needed(why.into()),
        }))
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<LogGroupOperation> {
        let step =
            Step::Retag { key: (self.listed.arn.clone(), self.listed.created), before: self.tags.clone(), retag };
        Some(LogGroupOperation { name: self.listed.name.clone(), step })
    }

    fn delete(&self, _: &PlanContext) -> LogGroupOperation {
        LogGroupOperation { name: self.listed.name.clone(), step: Step::Delete }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let aws = search.aws;
        let pages = aws.logs.describe_log_groups().log_group_name_prefix("/ecs-operator/").pages(aws, "logs").await?;
        let is_candidate = |name: &str| {
            !search.claimed_names.contains(name) && name.split('/').nth(2).is_some_and(|it| search.covers(it))
        };
        let arns = (pages.iter().flat_map(|page| page.log_groups()))
            .filter(|group| group.log_group_name().is_some_and(is_candidate))
            .filter_map(|group| Some(group.arn()?.trim_end_matches(":*")));
        let found = read_each(arns, |arn| async move {
            let reply = aws.logs.list_tags_for_resource().resource_arn(arn).send_with(aws, arn).await.unless_gone()?;
            Ok(reply.and_then(|reply| Unclaimed::tagged(Kind::LogGroup, arn, &Tags::from_iter(reply.tags?))))
        });
        Ok(found.await?.into_iter().flatten().collect())
    }
}

#[derive(Debug)]
pub struct LogGroupOperation {
    name: String,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Create {
        days: i32,
        tags: Tags,
    },
    SetRetention {
        days: i32,
    },
    /// With the key of its [`GroupTags`].
    Retag {
        key: (String, i64),
        before: Tags,
        retag: Retag,
    },
    Delete,
}

impl Operation for LogGroupOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let name = &self.name;
        match &self.step {
            Step::Create { days, tags } => {
                expected.present::<ListedGroup>(name);
                let request = aws.logs.create_log_group().log_group_name(name);
                request.set_tags(Some(HashMap::from_iter(tags.clone()))).send_with(aws, name).await?;
                tag_index::note_created(aws, expected, &aws.location.arn("logs", &format!("log-group:{name}")), tags);
                set_retention(aws, expected, name, *days).await?;
            }
            Step::SetRetention { days } => set_retention(aws, expected, name, *days).await?,
            Step::Retag { key: key @ (arn, _), before, retag } => {
                tag_index::distrust(expected, arn);
                expected.retagged::<GroupTags>(key, retag, |tags| &tags.0);
                if let Some(keys) = non_empty(retag.remove.clone()) {
                    aws.logs.untag_resource().resource_arn(arn).set_tag_keys(Some(keys)).send_with(aws, arn).await?;
                }
                if !retag.set.is_empty() {
                    let tags = HashMap::from_iter(retag.set.clone());
                    aws.logs.tag_resource().resource_arn(arn).set_tags(Some(tags)).send_with(aws, arn).await?;
                }
                // Reading them back would cost a call for each group.
                let kept = before.clone().into_iter().filter(|(key, _)| !retag.remove.contains(key));
                expected.known(key, GroupTags(kept.chain(retag.set.clone()).collect()));
            }
            Step::Delete => {
                expected.absent::<ListedGroup>(name);
                aws.logs.delete_log_group().log_group_name(name).send_with(aws, name).await.unless_gone()?;
            }
        }
        Ok(())
    }
}

async fn set_retention(aws: &Aws, expected: &mut Expectations, name: &String, days: i32) -> Result<()> {
    expected.shows::<ListedGroup>(name, "retention", move |listed| listed.retention_days == Some(days));
    aws.logs.put_retention_policy().log_group_name(name).retention_in_days(days).send_with(aws, name).await.map(drop)
}
