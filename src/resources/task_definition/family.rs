//! Listing the revisions of task definition families.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ecs::types::TaskDefinitionStatus;
use itertools::Itertools;

use crate::aws::{Aws, Paged, Result};
use crate::inventory::{ALL, OutsideCall, Record};
use crate::model::arn::last_part;
use crate::resources::common::{index, read_each};

/// The ARNs of a family's active revisions, oldest first.
#[derive(Debug, PartialEq)]
pub struct Family(pub Vec<String>);

impl Record for Family {
    type Key = String;
    const NAME: &'static str = "task_definition_families";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, families: &[String]) -> Result<Vec<(String, Self)>> {
        list(aws, families, TaskDefinitionStatus::Active, Self).await
    }

    fn is_changed_by(_: &String, known: Option<&Self>, call: &OutsideCall) -> bool {
        known.is_some_and(|family| family.0.iter().any(|arn| call.mentions(arn)))
    }
}

index! {
    /// The ARNs of those that are deregistered but not deleted, as after a crash between the two calls.
    pub Deregistered
}

impl Record for Deregistered {
    type Key = String;
    const NAME: &'static str = "deregistered_task_definitions";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, families: &[String]) -> Result<Vec<(String, Self)>> {
        list(aws, families, TaskDefinitionStatus::Inactive, |arns| Self(BTreeSet::from_iter(arns))).await
    }
}

async fn list<T>(
    aws: &Aws,
    families: &[String],
    status: TaskDefinitionStatus,
    record: fn(Vec<String>) -> T,
) -> Result<Vec<(String, T)>> {
    let request = || aws.ecs.list_task_definitions().status(status.clone());
    let everything = format!("the region's {status} task definitions");
    let pages = match request().pages_within(families.len() - 1, aws, &everything).await? {
        Some(pages) => pages,
        None => read_each(families, |family| request().family_prefix(family).pages(aws, family)).await?.concat(),
    };
    let mut revisions = BTreeMap::<&str, BTreeMap<u32, &String>>::new();
    for arn in pages.iter().flat_map(|page| page.task_definition_arns()) {
        if let Some((family, number)) = last_part(arn).rsplit_once(':')
            && let Ok(number) = number.parse()
        {
            revisions.entry(family).or_default().insert(number, arn);
        }
    }
    let found =
        revisions.into_iter().map(|(family, arns)| (family.into(), record(arns.into_values().cloned().collect_vec())));
    Ok(found.collect())
}
