//! An environment's private DNS namespace.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_servicediscovery::types::{NamespaceSummary, OperationStatus};
use itertools::Itertools;

use super::{read_tags, retag, to_tags};
use crate::api::Kind;
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, AwsError, Class, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, Eventually, Expectations, Record, all_found};
use crate::model::arn::last_part;
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Namespace;
use crate::resources::common::{index, non_empty, output, read_keyed, text};
use crate::resources::search::{Search, Unclaimed};
use crate::resources::{Live, Operation, OwnedBy, PlanContext, Resource};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveNamespace {
    arn: String,
    name: String,
    tags: Tags,
}

/// The namespaces that have one name. Each is in another VPC.
#[derive(Debug, PartialEq)]
struct Namespaces(Vec<LiveNamespace>);

async fn list(aws: &Aws) -> Result<Vec<NamespaceSummary>> {
    let pages = aws.cloud_map.list_namespaces().pages(aws, "the region's namespaces").await?;
    Ok(pages.into_iter().flat_map(|page| page.namespaces).flatten().collect())
}

impl Record for Namespaces {
    type Key = String;
    const NAME: &'static str = "discovery_namespaces";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let listed = &list(aws).await?;
        read_keyed(names, |name| async move {
            let mut found = Vec::new();
            for arn in
                Vec::from_iter(listed.iter().filter(|other| other.name() == Some(name)).map(|other| text(other.arn())))
            {
                found.extend(read_tags(aws, &arn).await?.map(|tags| LiveNamespace { arn, name: name.clone(), tags }));
            }
            Ok(non_empty(found).map(Self))
        })
        .await
    }
}

index! {
    /// The names of the namespaces with one description. That makes them candidates, and their tags decide.
    NamespaceNames
}

impl Record for NamespaceNames {
    type Key = String;
    const NAME: &'static str = "discovery_namespace_names";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, _: &[String]) -> Result<Vec<(String, Self)>> {
        let by_description = list(aws).await?.into_iter().filter_map(|found| found.description.zip(found.name));
        let names = by_description.into_grouping_map().collect::<BTreeSet<_>>();
        Ok(names.into_iter().map(|(description, names)| (description, Self(names))).collect())
    }
}

fn named(name: &String, cx: &PlanContext) -> Eventually<Option<LiveNamespace>> {
    let found = cx.snapshot.get::<Namespaces>(name)?;
    Ok(found.and_then(|found| found.0.iter().max_by_key(|live| cx.owner().shared().owns(&live.tags)).cloned()))
}

impl LiveNamespace {
    /// The id of a namespace that is known by its ARN or its name.
    pub fn id_of(reference: &String, cx: &PlanContext) -> Eventually<Option<String>> {
        let arn = if reference.starts_with("arn:") {
            Some(reference.clone())
        } else {
            named(reference, cx)?.map(|it| it.arn)
        };
        Ok(arn.map(|arn| last_part(&arn).into()))
    }
}

/// Cloud Map accepts any namespace, and says only in an operation whether it could be made. One that
/// fails does so at once, and one that is still going is left to the inventory.
async fn check_operation(aws: &Aws, id: &str, name: &str) -> Result<()> {
    for pause in [0, 2, 4] {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        let reply = aws.cloud_map.get_operation().operation_id(id).send_with(aws, name).await;
        let Some(operation) = reply.ok().and_then(|reply| reply.operation) else {
            continue;
        };
        match operation.status() {
            Some(OperationStatus::Success) => break,
            Some(OperationStatus::Fail) => {
                return Err(AwsError::reported(
                    Class::Blocked,
                    format!("making the namespace {name}"),
                    &text(operation.error_code()),
                    text(operation.error_message()),
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

impl Resource for Namespace {
    type Live = LiveNamespace;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveNamespace>> {
        named(&self.name, cx)
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<NamespaceOperation> {
        let step = Step::Create { vpc_id: cx.placement.vpc_id.clone(), description: cx.names().description(), tags };
        Ok(NamespaceOperation { name: self.name.clone(), step })
    }
}

impl Live for LiveNamespace {
    type Operation = NamespaceOperation;
    const ACTIONS: &[Actions] = &[
        ("servicediscovery:GetOperation ListNamespaces ListTagsForResource TagResource UntagResource", Scope::ANY),
        // Cloud Map makes these calls in the operator's name.
        ("ec2:DescribeRegions DescribeVpcs", Scope::ANY),
        ("route53:CreateHostedZone GetHostedZone ListHostedZonesByName", Scope::ANY),
        ("servicediscovery:CreatePrivateDnsNamespace", Scope::ANY.being_tagged()),
        ("servicediscovery:DeleteNamespace", Scope::ANY.tagged()),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Discovery, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    /// For a service, those of its environment.
    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let description = cx.owner().shared().names(&cx.placement.location.region).description();
        let mut names = cx.snapshot.names::<NamespaceNames>(&description)?;
        names.extend(cx.scope.namespaces.iter().cloned());
        all_found(names.iter().map(|name| named(name, cx)))
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<NamespaceOperation> {
        Some(NamespaceOperation { name: self.name.clone(), step: Step::Retag { arn: self.arn.clone(), retag } })
    }

    fn delete(&self, _: &PlanContext) -> NamespaceOperation {
        NamespaceOperation { name: self.name.clone(), step: Step::Delete { arn: self.arn.clone() } }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let listed = list(search.aws).await?;
        let arns = listed.iter().filter_map(|namespace| namespace.arn());
        super::unclaimed(search.aws, arns.collect()).await
    }
}

#[derive(Debug)]
pub struct NamespaceOperation {
    name: String,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Create { vpc_id: String, description: String, tags: Tags },
    Retag { arn: String, retag: Retag },
    Delete { arn: String },
}

impl Operation for NamespaceOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let name = &self.name;
        match &self.step {
            Step::Create { vpc_id, description, tags } => {
                expected.listed::<NamespaceNames>(description, name);
                expected.present::<Namespaces>(name);
                let request =
                    aws.cloud_map.create_private_dns_namespace().name(name).vpc(vpc_id).description(description);
                let reply = request.set_tags(to_tags(tags)?).send_with(aws, name).await?;
                check_operation(aws, &text(reply.operation_id()), name).await
            }
            Step::Retag { arn, retag: change } => {
                let shown = change.clone();
                expected.shows::<Namespaces>(name, "tags", move |found| {
                    found.0.iter().any(|live| shown.is_shown_by(&live.tags))
                });
                retag(aws, arn, change).await
            }
            Step::Delete { arn } => {
                let gone = arn.clone();
                expected.becomes::<Namespaces>(name, move |found| {
                    found.is_none_or(|found| found.0.iter().all(|live| live.arn != gone))
                });
                aws.cloud_map.delete_namespace().id(last_part(arn)).send_with(aws, name).await.unless_gone().map(drop)
            }
        }
    }
}

/// The ARNs of the services in a namespace.
#[derive(Debug, PartialEq)]
pub struct Inhabitants {
    pub all: BTreeSet<String>,
    /// Those without DNS records, as the endpoints of Service Connect are.
    pub endpoints: BTreeSet<String>,
}

impl Record for Inhabitants {
    type Key = String;
    const NAME: &'static str = "discovery_namespace_users";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, ids: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(ids, |id| async move {
            let listed = super::registry::list(aws, id).await?;
            let endpoints =
                listed.iter().filter(|it| it.dns_config().is_none_or(|config| config.dns_records().is_empty()));
            Ok(Some(Self {
                all: listed.iter().map(|it| text(it.arn())).collect(),
                endpoints: endpoints.map(|it| text(it.arn())).collect(),
            }))
        })
        .await
    }
}
