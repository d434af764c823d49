//! The tag that marks subnets as shared with an environment.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::Tag;
use itertools::Itertools;
use serde_json::{Value, json};

use super::common::ec2::{PAGE, filter};
use super::common::{index, output, read_keyed, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, Operation, OwnedBy, PlanContext, Resource};
use crate::api::Kind;
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, AwsError, Class, Paged, Request, Result};
use crate::inventory::{Eventually, Expectations, Record};
use crate::model::names::Owner;
use crate::model::stack::{Id, Output};
use crate::model::tags::Tags;
use crate::model::wanted::SubnetTag;

const SUBNETS_PER_WRITE: usize = 20;
/// The tag's value. Its key names the installation and the environment.
const SHARED: &str = "shared";

index! {
    /// The subnets of a VPC that carry a tag.
    Tagged
}

impl Record for Tagged {
    /// The VPC and the tag's key.
    type Key = (String, String);
    const NAME: &'static str = "subnet_tags";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        read_keyed(keys, |(vpc, tag)| async move {
            let request = aws.ec2.describe_subnets().filters(filter("vpc-id", [vpc])).filters(filter("tag-key", [tag]));
            let pages = request.max_results(PAGE).pages(aws, vpc).await?;
            Ok(Some(Self(pages.iter().flat_map(|page| page.subnets()).map(|it| text(it.subnet_id())).collect())))
        })
        .await
    }
}

pub struct LiveSubnets {
    ids: BTreeSet<String>,
    untagged: Vec<String>,
}

fn key(cx: &PlanContext) -> (String, String) {
    (cx.placement.vpc_id.clone(), cx.owner().shared().to_string())
}

fn tagged(cx: &PlanContext) -> Eventually<BTreeSet<String>> {
    cx.snapshot.names::<Tagged>(&key(cx))
}

impl Resource for SubnetTag {
    type Live = LiveSubnets;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveSubnets>> {
        Ok(Some(LiveSubnets {
            ids: self.subnets.clone(),
            untagged: self.subnets.difference(&tagged(cx)?).cloned().collect(),
        }))
    }

    fn create(&self, _: Tags, cx: &PlanContext) -> Eventually<SubnetOperation> {
        Ok(SubnetOperation { key: key(cx), ids: Vec::from_iter(self.subnets.clone()), adds: true })
    }

    fn update(&self, live: &LiveSubnets, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<SubnetOperation>> {
        diff.differs("untagged", live.untagged.as_slice(), &[]);
        Ok(Some(SubnetOperation { key: key(cx), ids: live.untagged.clone(), adds: true }))
    }

    fn describe(&self) -> Value {
        json!({"subnets": self.subnets})
    }

    fn awaited_change(&self, live: &LiveSubnets, _: &PlanContext) -> Option<&'static str> {
        (!live.untagged.is_empty()).then_some("tag them")
    }
}

impl Live for LiveSubnets {
    type Operation = SubnetOperation;
    const ADVISORY: bool = true;
    const ACTIONS: &[Actions] = &[
        ("ec2:DescribeSubnets", Scope::ANY),
        // A shared VPC's subnets have the account of their owner in their ARNs.
        (
            "ec2:CreateTags DeleteTags",
            Scope::of(&["ec2:{region}:*:subnet/*"]).only_if(|installation| {
                let keys = format!("{installation}/*");
                json!({"ForAllValues:StringLike": {"aws:TagKeys": keys}, "Null": {"aws:TagKeys": "false"}})
            }),
        ),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Subnets, format!("tag on {}", self.output().id))
    }

    fn output(&self) -> Output {
        output(&self.ids.iter().join(","))
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Ours
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let mut ids = tagged(cx)?;
        for wanted in cx.stack.wants::<SubnetTag>() {
            ids = &ids - &wanted.subnets;
        }
        Ok(Vec::from_iter((!ids.is_empty()).then_some(Self { ids, untagged: Vec::new() })))
    }

    fn delete(&self, cx: &PlanContext) -> SubnetOperation {
        SubnetOperation { key: key(cx), ids: Vec::from_iter(self.ids.clone()), adds: false }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let pages = search.aws.ec2.describe_subnets().max_results(PAGE).pages(search.aws, "subnets").await?;
        let mut found = Vec::new();
        for subnet in pages.iter().flat_map(|page| page.subnets()) {
            let keys = subnet.tags().iter().filter(|tag| tag.value() == Some(SHARED)).filter_map(|tag| tag.key());
            found.extend(keys.filter_map(|key| key.split_once('/')).map(|(installation, environment)| {
                Unclaimed::new(Owner::environment(installation, environment), Kind::Subnets, text(subnet.subnet_id()))
            }));
        }
        Ok(found)
    }
}

/// Adds the tag to these subnets, or removes it.
#[derive(Debug)]
pub struct SubnetOperation {
    key: (String, String),
    ids: Vec<String>,
    adds: bool,
}

impl Operation for SubnetOperation {
    /// Tries each batch, and then its subnets one by one, so that one with 50 tags holds up no other.
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let mut outcome = Ok(());
        let mut batches = self.ids.chunks(SUBNETS_PER_WRITE).rev().collect_vec();
        while let Some(ids) = batches.pop() {
            let result = self.write(aws, ids).await;
            match result.as_ref().map_err(AwsError::class) {
                // The tag decides nothing but whether it is written again, so a lost reply may pass for a success.
                Ok(()) | Err(Class::Unanswered) if self.adds => {
                    ids.iter().for_each(|id| expected.listed::<Tagged>(&self.key, id))
                }
                Ok(()) => expected.unlisted::<Tagged>(&self.key, ids.iter().cloned().collect()),
                Err(class) if ids.len() > 1 && !matches!(class, Class::Denied | Class::Unanswered) => {
                    batches.extend(ids.chunks(1).rev());
                    continue;
                }
                Err(_) => {}
            }
            outcome = outcome.and(result);
        }
        expected.read_again::<Tagged>(&self.key);
        outcome
    }
}

impl SubnetOperation {
    async fn write(&self, aws: &Aws, ids: &[String]) -> Result<()> {
        let tag = Tag::builder().key(&self.key.1);
        let resources = Some(ids.to_vec());
        let names = ids.join(", ");
        if self.adds {
            aws.ec2
                .create_tags()
                .tags(tag.value(SHARED).build())
                .set_resources(resources)
                .send_with(aws, &names)
                .await
                .map(drop)
        } else {
            aws.ec2.delete_tags().tags(tag.build()).set_resources(resources).send_with(aws, &names).await.map(drop)
        }
    }
}
