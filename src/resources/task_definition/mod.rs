//! Task definitions. They never change: a different one is a new revision of the family.

mod describe;
mod equivalence;
mod family;
mod request;

use std::collections::BTreeSet;

use aws_sdk_ecs::operation::register_task_definition::builders::RegisterTaskDefinitionInputBuilder;
use aws_sdk_ecs::types::TaskDefinitionStatus;
use itertools::Itertools;
use serde_json::{Value, json};

pub use self::describe::SECRET_VALUES;
use self::family::{Deregistered, Family};
use super::common::definitions::{self, Definition, is_missing};
use super::common::{ecs, output, tag_index, text};
use super::search::{Search, Unclaimed};
use super::{Live, Operation, OwnedBy, Phase, PlanContext, Resource};
use crate::api::{Kind, Reason};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Class, Paged, Request, Result, Tolerate};
use crate::inventory::{Eventually, Expectations, NotYet, all_found};
use crate::model::arn::last_part;
use crate::model::names::{digest, has_owner_digest};
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::task::TaskDefinition;
use crate::model::wanted::FoundDefinition;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveDefinition {
    arn: String,
    tags: Tags,
    is_borrowed: bool,
    is_deregistered: bool,
}

impl LiveDefinition {
    fn new(arn: &str, tags: Tags) -> Self {
        Self { arn: arn.into(), tags, is_borrowed: false, is_deregistered: false }
    }

    fn borrowed(arn: &str) -> Self {
        Self { is_borrowed: true, ..Self::new(arn, Tags::new()) }
    }

    fn all<'a>(arns: impl Iterator<Item = &'a String>, cx: &PlanContext) -> Eventually<Vec<Self>> {
        all_found(arns.map(
            |arn| match tag_index::in_order(arn, cx)?.filter(|tags| tags.contains_key(tags::DEFINITION)) {
                Some(tags) => Ok(Some(Self::new(arn, tags))),
                None => Ok(cx.snapshot.get::<Definition>(arn)?.map(|found| Self::new(arn, found.tags.clone()))),
            },
        ))
    }

    /// Ours with this digest. It looks only where a match can be: at what runs, what history names and what
    /// was registered last.
    fn with_digest(digest: &String, cx: &PlanContext) -> Eventually<Option<Self>> {
        let (service, family) = (cx.service(), cx.snapshot.get::<Family>(&cx.names().base())?);
        let running = service?.map(|service| service.config.task_definition.clone());
        let active = family.iter().flat_map(|family| &family.0).collect_vec();
        let candidates = running.iter().chain(&cx.retention.task_definitions).chain(active.last().copied());
        let found = Self::all(candidates.filter(|arn| active.contains(arn)).unique(), cx)?;
        Ok(found
            .into_iter()
            .find(|live| cx.owner().owns(&live.tags) && live.tags.get(tags::DEFINITION) == Some(digest)))
    }
}

fn registration(
    input: RegisterTaskDefinitionInputBuilder,
    tags: Tags,
    cx: &PlanContext,
) -> Eventually<DefinitionOperation> {
    let family = cx.names().base();
    let earlier = cx.snapshot.get::<Family>(&family)?.map(|family| family.0.clone()).unwrap_or_default();
    Ok(DefinitionOperation { family, step: Step::Register { input: Box::new(input), earlier, tags } })
}

impl TaskDefinition {
    /// Identifies the content, since what ECS reads back differs from what it was given.
    fn digest(&self, cx: &PlanContext) -> String {
        let resolved = self.references().map(|id| request::reference(id, cx)).collect_vec();
        digest(&(self, resolved), 20)
    }
}

impl Resource for TaskDefinition {
    type Live = LiveDefinition;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveDefinition>> {
        if let Some(found) = LiveDefinition::with_digest(&self.digest(cx), cx)? {
            return Ok(Some(found));
        }
        // An adopted service keeps the one it came with for as long as that says the same.
        let running = cx.service()?.map(|service| service.config.task_definition.clone());
        let Some(arn) = running.filter(|arn| cx.release.is_adopting && !arn.is_empty()) else {
            return Ok(None);
        };
        let content = cx.snapshot.get::<Definition>(&arn)?.and_then(|found| found.content.clone());
        let is_equivalent = content
            .zip(request::register(self, cx).ok())
            .is_some_and(|(live, wanted)| equivalence::holds(&wanted, &live));
        Ok(is_equivalent.then(|| LiveDefinition::borrowed(&arn)))
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<DefinitionOperation> {
        registration(
            request::register(self, cx).map_err(|error| NotYet::stalled(Reason::InvalidSpec, error))?,
            tags,
            cx,
        )
    }

    fn describe(&self) -> Value {
        describe::task_definition(self)
    }

    fn extra_tags(&self, _: Option<&LiveDefinition>, cx: &PlanContext) -> Tags {
        Tags::from([(tags::DEFINITION.into(), self.digest(cx))])
    }
}

/// ECS lets no service go back to a task definition that has been deregistered, so then a copy stands in.
impl Resource for FoundDefinition {
    type Live = LiveDefinition;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveDefinition>> {
        let is_running = cx.service()?.is_some_and(|service| service.config.task_definition == self.arn);
        if is_running || cx.fresh().snapshot.get::<Definition>(&self.arn)?.is_some_and(|found| !found.is_deregistered) {
            return Ok(Some(LiveDefinition::borrowed(&self.arn)));
        }
        LiveDefinition::with_digest(&digest(&self.arn, 20), cx)
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<DefinitionOperation> {
        let Some(found) = cx.snapshot.get::<Definition>(&self.arn)?.and_then(|found| found.content.clone()) else {
            return Err(NotYet::stalled(
                Reason::RolloutFailed,
                "has been deleted, so nothing can go back to it; apply a working spec",
            ));
        };
        registration(request::copy_of(&found, &cx.names().base()), tags, cx)
    }

    fn describe(&self) -> Value {
        json!({"copyOf": last_part(&self.arn)})
    }

    fn extra_tags(&self, _: Option<&LiveDefinition>, _: &PlanContext) -> Tags {
        Tags::from([(tags::DEFINITION.into(), digest(&self.arn, 20))])
    }
}

impl Live for LiveDefinition {
    type Operation = DefinitionOperation;
    const ACTIONS: &[Actions] = &[
        ("ecs:DeregisterTaskDefinition DescribeTaskDefinition ListTaskDefinitions", Scope::ANY),
        ("tag:GetResources", Scope::ANY),
        ("ecs:RegisterTaskDefinition TagResource", ecs::NEW),
        ("ecs:DeleteTaskDefinitions TagResource UntagResource", ecs::OWN),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::TaskDefinition, last_part(&self.arn))
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        if self.is_borrowed { OwnedBy::Borrowed } else { OwnedBy::Tags(&self.tags) }
    }

    /// Ours that are older than the history limit and not in use.
    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let is_tearing_down = cx.phase == Phase::TearingDown;
        // One that has yet to be registered counts, and after it none of these is in use.
        let is_superseded = cx.stack.of_kind(Kind::TaskDefinition).any(|node| cx.existing(&node.id).is_none());
        let limit = if is_tearing_down { 0 } else { cx.retention.history_limit.saturating_sub(is_superseded.into()) };
        let name = cx.names().base();
        let family = cx.snapshot.get::<Family>(&name);
        // Deregistered ones cost nothing and are dear to list, so they are looked for only when everything goes.
        let deregistered =
            if is_tearing_down { cx.snapshot.of_any_age().names::<Deregistered>(&name)? } else { BTreeSet::new() };
        let family = family?;
        let active = family.as_ref().map_or(&[][..], |family| &family.0);
        let arns = deregistered.iter().chain(active).unique().collect_vec();
        if arns.len() <= limit {
            return Ok(Vec::new());
        }
        let newest_first = Self::all(arns.into_iter().rev(), cx)?.into_iter();
        let newest_first = newest_first.map(|live| Self { is_deregistered: !active.contains(&live.arn), ..live });
        let deployments = cx.own_service()?.map(|service| service.state.deployments.clone()).unwrap_or_default();
        let is_in_use = |arn: &String| {
            cx.retention.task_definitions.contains(arn)
                || deployments.iter().any(|deployment| deployment.task_definition == *arn)
        };
        let old = newest_first.filter(|live| cx.owner().owns(&live.tags)).skip(limit);
        Ok(old.filter(|live| is_tearing_down || is_superseded || !is_in_use(&live.arn)).collect())
    }

    fn retag(&self, retag: Retag, cx: &PlanContext) -> Option<DefinitionOperation> {
        Some(DefinitionOperation { family: cx.names().base(), step: Step::Retag { arn: self.arn.clone(), retag } })
    }

    fn delete(&self, cx: &PlanContext) -> DefinitionOperation {
        let step = Step::Delete { arn: self.arn.clone(), is_deregistered: self.is_deregistered };
        DefinitionOperation { family: cx.names().base(), step }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let request = search.aws.ecs.list_task_definitions().status(TaskDefinitionStatus::Active);
        let pages = request.pages(search.aws, "the region's task definitions").await?;
        let is_candidate = |family: &str| has_owner_digest(family) && !search.claimed_names.contains(family);
        let arns = (pages.iter().flat_map(|page| page.task_definition_arns()))
            .filter(|arn| last_part(arn).rsplit_once(':').is_some_and(|(family, _)| is_candidate(family)));
        let found = search.read::<Definition>(arns.cloned()).await?;
        Ok(found.iter().filter_map(|(arn, found)| Unclaimed::tagged(Kind::TaskDefinition, arn, &found.tags)).collect())
    }
}

#[derive(Debug)]
pub struct DefinitionOperation {
    family: String,
    step: Step,
}

#[derive(Debug)]
enum Step {
    /// With the revisions that the family has so far.
    Register {
        input: Box<RegisterTaskDefinitionInputBuilder>,
        earlier: Vec<String>,
        tags: Tags,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete {
        arn: String,
        is_deregistered: bool,
    },
}

impl Operation for DefinitionOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let family = &self.family;
        match &self.step {
            Step::Register { input, earlier, tags } => {
                let earlier = earlier.clone();
                expected
                    .shows::<Family>(family, "revisions", move |live| live.0.iter().any(|arn| !earlier.contains(arn)));
                let reply = request::send(aws, input)?.set_tags(ecs::to_tags(tags)).send_with(aws, family).await?;
                let arn = text(reply.task_definition().and_then(|registered| registered.task_definition_arn()));
                let containers = input.get_container_definitions().iter().flatten();
                let images = definitions::images_of(containers);
                expected.known(&arn, Definition { tags: tags.clone(), images, ..Definition::default() });
                tag_index::note_created(aws, expected, &arn, tags);
                if !arn.is_empty() {
                    expected.replied::<Family>(family, move |known| {
                        let earlier = known.into_iter().flat_map(|family| &family.0);
                        Family(earlier.chain([&arn]).unique().cloned().collect())
                    });
                }
            }
            Step::Retag { arn, retag } => definitions::retag(aws, expected, arn, retag).await?,
            Step::Delete { arn, is_deregistered } => {
                if !is_deregistered {
                    let gone = arn.clone();
                    expected.holds::<Family>(family, "revisions", move |live| {
                        live.is_none_or(|live| !live.0.contains(&gone))
                    });
                    expected.listed::<Deregistered>(family, arn);
                    aws.ecs
                        .deregister_task_definition()
                        .task_definition(arn)
                        .send_with(aws, arn)
                        .await
                        .unless(is_missing)?;
                }
                delete(aws, arn).await?;
                expected.unlisted::<Deregistered>(family, BTreeSet::from([arn.clone()]));
            }
        }
        Ok(())
    }
}

/// The listing is expected to show a deregistered one for a while, so it cannot say what became of a lost request.
async fn delete(aws: &Aws, arn: &str) -> Result<()> {
    let outcome = aws.ecs.delete_task_definitions().task_definitions(arn).send_with(aws, arn).await.unless(is_missing);
    let Err(error) = outcome else {
        return Ok(());
    };
    if error.class() != Class::Unanswered {
        return Err(error);
    }
    let found = aws.ecs.describe_task_definition().task_definition(arn).send_with(aws, arn).await.unless(is_missing)?;
    match found.and_then(|reply| reply.task_definition?.status) {
        None | Some(TaskDefinitionStatus::DeleteInProgress) => Ok(()),
        Some(_) => Err(error),
    }
}
