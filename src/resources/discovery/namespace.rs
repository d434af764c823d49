use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_servicediscovery::types::OperationStatus;

use super::{answers, read_tags, retag, to_tags};
use crate::api::Kind;
use crate::aws::inventory::{ALL, Record};
use crate::aws::{Aws, AwsError, Class, Paged, Request, Result, Tolerate};
use crate::model::arn::last_part;
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Namespace;
use crate::resources::{Changes, Keep, Known, Live, Query, Resource, Site, Title, output, read_keyed, text};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveNamespace {
    arn: String,
    name: String,
    tags: Tags,
}

#[derive(Debug, PartialEq)]
pub(super) struct Namespaces(Vec<LiveNamespace>);

impl Record for Namespaces {
    type Key = Query;
    const NAME: &'static str = "discovery_namespaces";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, queries: &[Query]) -> Result<Vec<(Query, Self)>> {
        let pages = &aws.cloud_map.list_namespaces().pages(aws, "the region's namespaces").await?;
        read_keyed(queries, |query| async move {
            let mut found = Vec::new();
            for it in Vec::from_iter(
                pages
                    .iter()
                    .flat_map(|page| page.namespaces())
                    .filter(|it| answers(query, it.name(), it.description())),
            ) {
                let (arn, name) = (text(it.arn()), text(it.name()));
                found.extend(read_tags(aws, &arn).await?.map(|tags| LiveNamespace { arn, name, tags }));
            }
            Ok((!found.is_empty()).then_some(Self(found)))
        })
        .await
    }
}

/// The namespaces that an environment has made, as of the last listing.
fn of_environment(site: &Site) -> Known<Vec<LiveNamespace>> {
    let description = site.owner().shared().names(&site.placement.location.region).description();
    Ok(site.view.get::<Namespaces>(&Query::Owner(description))?.map(|found| found.0.clone()).unwrap_or_default())
}

/// The ids of the namespaces in which a service may have a registry.
pub(super) fn possible_homes(site: &Site) -> Known<BTreeSet<String>> {
    // The last listing may have lagged behind a new namespace. No registry is made until that has been
    // read by its name, so there is no read to wait for.
    let as_known = Site { view: site.view.of_any_age(), ..site.clone() };
    let current = site.brief.namespace.as_ref().and_then(|name| named(name, &as_known).ok().flatten());
    Ok(of_environment(site)?.iter().chain(&current).map(LiveNamespace::short_id).collect())
}

fn named(name: &str, site: &Site) -> Known<Option<LiveNamespace>> {
    let found = site.view.get::<Namespaces>(&Query::Name(name.into()))?;
    Ok(found.and_then(|found| found.0.iter().max_by_key(|it| site.owner().shared().owns(&it.tags)).cloned()))
}

/// Cloud Map accepts any namespace, and says only in an operation whether it could be made. One that
/// fails does so at once, and one that is still going is left to the inventory.
async fn check_operation(aws: &Aws, id: &str, name: &str) -> Result<()> {
    for pause in [0, 2, 4] {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        let operation =
            aws.cloud_map.get_operation().operation_id(id).via(aws, name).await.ok().and_then(|reply| reply.operation);
        match operation.as_ref().map(|it| (it.status(), it)) {
            Some((Some(OperationStatus::Success), _)) => break,
            Some((Some(OperationStatus::Fail), it)) => {
                return Err(AwsError::reported(
                    Class::Blocked,
                    format!("making the namespace {name}"),
                    &text(it.error_code()),
                    text(it.error_message()),
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

impl Resource for Namespace {
    type Live = LiveNamespace;

    fn find(&self, site: &Site) -> Known<Option<LiveNamespace>> {
        named(&self.name, site)
    }

    fn diff(&self, _: &LiveNamespace, _: &Site) -> Known<Changes> {
        Ok(Changes::default())
    }

    async fn create(&self, tags: &Tags, site: &Site<'_>) -> Result<()> {
        let (aws, name, description) = (site.aws, &self.name, site.names().description());
        let request = aws
            .cloud_map
            .create_private_dns_namespace()
            .name(name)
            .vpc(&site.placement.vpc_id)
            .description(&description)
            .set_tags(to_tags(tags)?);
        let write = async { check_operation(aws, &text(request.via(aws, name).await?.operation_id()), name).await };
        let result = site.view.write::<Namespaces, _>(&Query::Name(name.clone()), write).await;
        site.view.nudge::<Namespaces>(&Query::Owner(description));
        result
    }

    async fn update(&self, _: &LiveNamespace, _: &Changes, _: &Site<'_>) -> Result<()> {
        Ok(())
    }
}

impl LiveNamespace {
    fn short_id(&self) -> String {
        last_part(&self.arn).into()
    }
}

impl Live for LiveNamespace {
    fn id(&self) -> Id {
        Id::new(Kind::Discovery, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn title(&self) -> Title<'_> {
        Title::Tags(&self.tags)
    }

    fn survey(site: &Site) -> Known<Vec<Self>> {
        let names: BTreeSet<_> =
            of_environment(site)?.into_iter().map(|it| it.name).chain(site.brief.namespace.clone()).collect();
        names.iter().filter_map(|name| named(name, site).transpose()).collect()
    }

    fn keep(&self, site: &Site) -> Known<Option<Keep>> {
        let inhabitants = site.view.every(site.timing.status).get::<Inhabitants>(&self.short_id())?;
        let is_inhabited = inhabitants.is_some_and(|all| all.0.iter().any(|arn| site.brief.stays(arn)));
        Ok(is_inhabited.then(|| Keep::Needed("it still has services".into())))
    }

    async fn retag(&self, change: &Retag, site: &Site<'_>) -> Result<()> {
        site.view.write::<Namespaces, _>(&Query::Name(self.name.clone()), retag(site.aws, &self.arn, change)).await
    }

    async fn delete(&self, site: &Site<'_>) -> Result<()> {
        let request = site.aws.cloud_map.delete_namespace().id(self.short_id()).via(site.aws, &self.name);
        site.view.write::<Namespaces, _>(&Query::Name(self.name.clone()), request).await.unless_gone().map(drop)
    }
}

/// The ARNs of the services in a namespace.
#[derive(Debug, PartialEq)]
struct Inhabitants(BTreeSet<String>);

impl Record for Inhabitants {
    type Key = String;
    const NAME: &'static str = "discovery_namespace_users";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, ids: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(ids, |id| async move {
            Ok(Some(Self(super::registry::list(aws, id).await?.iter().map(|it| text(it.arn())).collect())))
        })
        .await
    }
}
