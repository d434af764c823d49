//! Reading what a spec's references stand for. None of it is the operator's to change.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::types::Stack;
use aws_sdk_ec2::types::SecurityGroup;
use aws_sdk_secretsmanager::types::{Filter, FilterNameStringType};
use aws_sdk_sqs::types::QueueAttributeName;
use itertools::Itertools;

use super::common::{ec2, read_each, read_keyed, text};
use crate::api::{StackOutput, StringMap};
use crate::aws::{Aws, AwsError, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, Eventually, Record, Snapshot};
use crate::model::lookups::Lookup;

/// The value, or why there is none.
pub type Outcome = std::result::Result<String, String>;

pub fn find(lookup: &Lookup, vpc: &str, snapshot: &Snapshot) -> Eventually<Outcome> {
    let missing = || format!("{lookup} does not exist");
    let only_group = |selector| {
        let groups = snapshot.get::<Groups>(&(vpc.into(), selector))?;
        Ok(match groups.as_ref().map_or(&[][..], |groups| &groups.0) {
            [id] => Ok(id.clone()),
            [] => Err(format!("{} in {vpc}", missing())),
            several => Err(format!(
                "{lookup} is ambiguous: {} groups have these tags; add a tag that only one has",
                several.len()
            )),
        })
    };
    match lookup {
        Lookup::Output(output) => Ok(stack_output(output, snapshot)?.ok_or_else(missing)),
        Lookup::Secret(name) => Ok(snapshot.get::<SecretArn>(name)?.map(|arn| arn.0.clone()).ok_or_else(missing)),
        Lookup::GroupNamed(name) => only_group(Selector::Name(name.clone())),
        Lookup::GroupTagged(tags) => only_group(Selector::Tags(tags.clone())),
        Lookup::Queue(name) => Ok(snapshot.get::<Queue>(name)?.map(|_| name.clone()).ok_or_else(missing)),
    }
}

fn stack_output(wanted: &StackOutput, snapshot: &Snapshot) -> Eventually<Option<String>> {
    if let Some(name) = &wanted.export {
        return Ok(snapshot.get::<Export>(name)?.map(|export| export.0.clone()));
    }
    let resource = |stack: &String, id: &String| -> Eventually<Option<String>> {
        Ok(snapshot.get::<StackResources>(stack)?.and_then(|resources| resources.0.get(id).cloned()))
    };
    let mut stack = wanted.stack.clone();
    if let Some((parent, id)) = wanted.stack.as_ref().zip(wanted.nested_stack.as_ref()) {
        // Only a stack's ARN counts, or any resource's name could lead to a stack that is not granted.
        let name_in = |arn: String| Some(arn.split_once(":stack/")?.1.split('/').next()?.to_owned());
        stack = resource(parent, id)?.filter(|arn| arn.contains(":cloudformation:")).and_then(name_in);
    }
    match (&stack, &wanted.key, &wanted.resource) {
        (Some(stack), Some(key), _) => Ok(snapshot.get::<StackOutputs>(stack)?.and_then(|all| all.0.get(key).cloned())),
        (Some(stack), _, Some(id)) => resource(stack, id),
        _ => Ok(None),
    }
}

/// CloudFormation has no code of its own for this.
fn is_missing_stack(error: &AwsError) -> bool {
    error.code() == "ValidationError" && error.message().contains("does not exist")
}

#[derive(Debug, PartialEq)]
struct StackOutputs(StringMap);

impl Record for StackOutputs {
    type Key = String;
    const NAME: &'static str = "stack_outputs";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let listing = aws.cloudformation.describe_stacks();
        let pages = match listing.clone().pages_within(names.len() - 1, aws, "the stacks").await? {
            Some(pages) => pages,
            None => {
                let describe = |name| listing.clone().stack_name(name).send_with(aws, name);
                let read = |name| async move { describe(name).await.unless(is_missing_stack) };
                read_each(names.iter().map(String::as_str), read).await?.into_iter().flatten().collect()
            }
        };
        let outputs = |stack: &Stack| {
            let outputs = stack.outputs().iter().filter_map(|it| it.output_key.clone().zip(it.output_value.clone()));
            (text(stack.stack_name()), Self(outputs.collect()))
        };
        let stacks = pages.iter().flat_map(|page| page.stacks()).map(outputs);
        Ok(stacks.filter(|(name, _)| names.contains(name)).collect())
    }
}

/// By logical id, the physical ids.
#[derive(Debug, PartialEq)]
struct StackResources(StringMap);

impl Record for StackResources {
    type Key = String;
    const NAME: &'static str = "stack_resources";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(names, |name| async move {
            let request = aws.cloudformation.list_stack_resources().stack_name(name);
            Ok(request.pages(aws, name).await.unless(is_missing_stack)?.map(|pages| {
                let resources = pages.into_iter().flat_map(|page| page.stack_resource_summaries).flatten();
                Self(resources.filter_map(|it| it.logical_resource_id.zip(it.physical_resource_id)).collect())
            }))
        })
        .await
    }
}

#[derive(Debug, PartialEq)]
struct Export(String);

impl Record for Export {
    type Key = String;
    const NAME: &'static str = "exports";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let pages = aws.cloudformation.list_exports().pages(aws, "the exports").await?;
        let exports = pages.into_iter().flat_map(|page| page.exports).flatten().filter_map(|it| it.name.zip(it.value));
        Ok(exports.filter(|(name, _)| names.contains(name)).map(|(name, value)| (name, Self(value))).collect())
    }
}

#[derive(Debug, PartialEq)]
struct SecretArn(String);

impl Record for SecretArn {
    type Key = String;
    const NAME: &'static str = "secret_arns";
    /// The most values that a filter takes.
    const BATCH: usize = 10;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        // The filter matches the start of a name.
        let filter = Filter::builder().key(FilterNameStringType::Name).set_values(Some(names.to_vec())).build();
        let pages = aws.secrets.list_secrets().filters(filter).max_results(100).pages(aws, "secrets").await?;
        let listed = pages.into_iter().flat_map(|page| page.secret_list).flatten().filter_map(|it| it.name.zip(it.arn));
        let mut found: BTreeMap<_, _> = listed.filter(|(name, _)| names.contains(name)).collect();
        // The listing can be minutes behind a new secret.
        let unlisted = names.iter().filter(|name| !found.contains_key(*name)).cloned().collect_vec();
        let described = read_keyed(&unlisted, |name| async move {
            let secret = aws.secrets.describe_secret().secret_id(name).send_with(aws, name).await.unless_gone()?;
            Ok(secret.filter(|it| it.deleted_date().is_none() && it.name() == Some(name)).and_then(|it| it.arn))
        });
        found.extend(described.await?);
        Ok(found.into_iter().map(|(name, arn)| (name, Self(arn))).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Selector {
    Name(String),
    Tags(StringMap),
}

impl Selector {
    fn selects(&self, group: &SecurityGroup) -> bool {
        match self {
            Self::Name(name) => group.group_name() == Some(name),
            Self::Tags(wanted) => {
                let tags = ec2::from_tags(group.tags());
                wanted.iter().all(|(key, value)| tags.get(key) == Some(value))
            }
        }
    }
}

/// The ids of the groups that a selector finds.
#[derive(Debug, PartialEq)]
struct Groups(Vec<String>);

impl Record for Groups {
    /// The VPC and the selector.
    type Key = (String, Selector);
    const NAME: &'static str = "selected_groups";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let vpcs = ec2::filter("vpc-id", keys.iter().map(|(vpc, _)| vpc).dedup());
        let request = aws.ec2.describe_security_groups().filters(vpcs).max_results(ec2::PAGE);
        let pages = request.pages(aws, "security groups").await?;
        let selected = |key: &Self::Key| {
            let groups = pages.iter().flat_map(|page| page.security_groups());
            let groups = groups.filter(|group| group.vpc_id() == Some(&key.0) && key.1.selects(group));
            (key.clone(), Self(groups.map(|group| text(group.group_id())).sorted().collect()))
        };
        Ok(keys.iter().map(selected).collect())
    }
}

/// A queue that nobody touches for six hours stops reporting, and its metrics can take 15 minutes to resume. Being
/// read at every drift check keeps it active, so that a service without tasks learns of the first message in time.
#[derive(Debug, PartialEq)]
pub struct Queue;

impl Record for Queue {
    type Key = String;
    const NAME: &'static str = "queues";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(names, |name| async move {
            let found = aws.sqs.get_queue_url().queue_name(name).send_with(aws, name).await.unless_gone()?;
            let Some(url) = found.and_then(|reply| reply.queue_url) else {
                return Ok(None);
            };
            let request = aws.sqs.get_queue_attributes().queue_url(url);
            let request = request.attribute_names(QueueAttributeName::ApproximateNumberOfMessages);
            Ok(request.send_with(aws, name).await.unless_gone()?.map(|_| Self))
        })
        .await
    }
}
