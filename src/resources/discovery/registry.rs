use aws_sdk_servicediscovery::types::{
    self as sdk, DnsRecord, RecordType, RoutingPolicy, ServiceFilter, ServiceFilterName,
};
use itertools::Itertools;

use super::{answers, namespace, read_tags, retag, to_tags};
use crate::api::{Kind, Reason};
use crate::aws::inventory::{ALL, Record};
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::model::arn::last_part;
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::{Registry, Want};
use crate::resources::service::LiveService;
use crate::resources::{Changes, Keep, Known, Live, Note, Progress, Query, Resource, Site, Title, output, text};

const TTL: i64 = 10;
const RECORD_TYPE: &str = "recordType";

#[derive(Clone, Debug, PartialEq)]
pub struct LiveRegistry {
    arn: String,
    name: String,
    namespace_id: String,
    records: Vec<DnsRecord>,
    tags: Tags,
}

#[derive(Debug, PartialEq)]
struct Registries(Vec<LiveRegistry>);

pub(super) async fn list(aws: &Aws, namespace_id: &str) -> Result<Vec<sdk::ServiceSummary>> {
    let filter = ServiceFilter::builder().name(ServiceFilterName::NamespaceId).values(namespace_id).build()?;
    let pages = aws.cloud_map.list_services().filters(filter).pages(aws, namespace_id).await.unless_gone()?;
    Ok(pages.into_iter().flatten().flat_map(|page| page.services).flatten().collect())
}

impl Record for Registries {
    /// With the namespace's id.
    type Key = (String, Query);
    const NAME: &'static str = "discovery_services";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let mut found = Vec::new();
        for (namespace_id, queries) in keys.iter().cloned().into_group_map() {
            for it in list(aws, &namespace_id).await? {
                let asked = queries.iter().filter(|query| answers(query, it.name(), it.description())).collect_vec();
                let arn = text(it.arn());
                let Some(tags) = (if asked.is_empty() { None } else { read_tags(aws, &arn).await? }) else {
                    continue;
                };
                let records = it.dns_config().map(|config| config.dns_records().to_vec()).unwrap_or_default();
                let live =
                    LiveRegistry { arn, name: text(it.name()), namespace_id: namespace_id.clone(), records, tags };
                found.extend(asked.into_iter().map(|query| ((namespace_id.clone(), query.clone()), live.clone())));
            }
        }
        Ok(found.into_iter().into_group_map().into_iter().map(|(key, found)| (key, Self(found))).collect())
    }
}

/// Runs a write that changes what both ways of looking the registry up would find.
async fn write<T>(
    namespace_id: &str,
    name: &str,
    site: &Site<'_>,
    write: impl Future<Output = Result<T>>,
) -> Result<()> {
    let [by_name, by_owner] = [Query::Name(name.into()), Query::Owner(site.names().description())]
        .map(|query| (namespace_id.to_owned(), query));
    site.view.write::<Registries, _>(&by_name, site.view.write::<Registries, _>(&by_owner, write)).await.map(drop)
}

impl Registry {
    fn record(&self) -> Result<DnsRecord> {
        Ok(DnsRecord::builder().r#type(self.record_type()).ttl(TTL).build()?)
    }

    fn record_type(&self) -> RecordType {
        if self.with_port { RecordType::Srv } else { RecordType::A }
    }

    fn record_in<'a>(&self, live: &'a LiveRegistry) -> Option<&'a DnsRecord> {
        live.records.iter().find(|record| *record.r#type() == self.record_type())
    }
}

/// Cloud Map neither changes a record's type nor holds two registries of one name. So the new tasks
/// first roll out unregistered, which can still be rolled back; only then is the registry made anew.
pub fn is_being_replaced(site: &Site) -> Known<bool> {
    let wanted = site.stack.nodes.iter().find_map(|node| match &node.want {
        Want::Registry(registry) => Some(registry),
        _ => None,
    });
    let Some(wanted) = wanted else {
        return Ok(false);
    };
    Ok(wanted.find(site)?.is_some_and(|live| wanted.record_in(&live).is_none()))
}

impl LiveRegistry {
    fn is_named_by(&self, service: &LiveService) -> bool {
        service.settings.registration.as_ref().is_some_and(|it| it.registry == self.arn)
    }

    /// Whether tasks may be registered in it, those of an older deployment included.
    fn has_tasks(&self, site: &Site) -> Known<bool> {
        Ok(LiveService::ours(site)?.is_some_and(|it| self.is_named_by(&it) || !it.activity.is_rolled_out()))
    }
}

impl Resource for Registry {
    type Live = LiveRegistry;

    fn find(&self, site: &Site) -> Known<Option<LiveRegistry>> {
        let Some(namespace) = site.existing(&self.namespace) else {
            return Ok(None);
        };
        let found = site.view.get::<Registries>(&(last_part(namespace).into(), Query::Name(self.name.clone())))?;
        Ok(found.and_then(|found| found.0.first().cloned()))
    }

    fn diff(&self, live: &LiveRegistry, site: &Site) -> Known<Changes> {
        if let Some(record) = self.record_in(live) {
            return Ok(Changes::default().compare("ttl", record.ttl(), TTL));
        }
        if !site.is_forecast() && live.has_tasks(site)? {
            return Ok(Changes::default());
        }
        let types = live.records.iter().map(|record| record.r#type().as_str()).join(", ");
        Ok(Changes::default().compare(RECORD_TYPE, types, self.record_type().to_string()))
    }

    fn progress(&self, live: &LiveRegistry, _: &Site) -> Known<Progress> {
        if self.record_in(live).is_some() {
            return Ok(Progress::Done);
        }
        let message = format!("is made anew with {} records once the old tasks have left it", self.record_type());
        Ok(Progress::Usable(Note::new(Reason::Updating, message)))
    }

    async fn create(&self, tags: &Tags, site: &Site<'_>) -> Result<()> {
        let namespace_id = last_part(&site.resolve(&self.namespace)).to_owned();
        let dns =
            sdk::DnsConfig::builder().routing_policy(RoutingPolicy::Multivalue).dns_records(self.record()?).build()?;
        let request =
            (site.aws.cloud_map.create_service().name(&self.name).namespace_id(&namespace_id).dns_config(dns))
                .description(site.names().description())
                // With this, ECS reports each task's health, and DNS leaves out the unhealthy.
                .health_check_custom_config(sdk::HealthCheckCustomConfig::builder().build())
                .set_tags(to_tags(tags)?);
        write(&namespace_id, &self.name, site, request.via(site.aws, &self.name)).await
    }

    async fn update(&self, live: &LiveRegistry, changes: &Changes, site: &Site<'_>) -> Result<()> {
        if changes.has(RECORD_TYPE) {
            return live.delete(site).await;
        }
        let dns = sdk::DnsConfigChange::builder().dns_records(self.record()?).build()?;
        let change = sdk::ServiceChange::builder().description(site.names().description()).dns_config(dns).build();
        let request = site.aws.cloud_map.update_service().id(last_part(&live.arn)).service(change);
        write(&live.namespace_id, &self.name, site, request.via(site.aws, &self.name)).await
    }
}

impl Live for LiveRegistry {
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
        let mut ids = namespace::possible_homes(site)?;
        let wanted = site.stack.nodes.iter().filter(|node| matches!(node.want, Want::Namespace(_)));
        ids.extend(wanted.filter_map(|node| site.existing(&node.id)).map(|arn| last_part(arn).into()));
        let found = site
            .view
            .get_all::<Registries>(ids.into_iter().map(|id| (id, Query::Owner(site.names().description()))))?;
        Ok(found.iter().flat_map(|found| found.0.clone()).collect())
    }

    fn keep(&self, site: &Site) -> Known<Option<Keep>> {
        let service = LiveService::ours(site)?.filter(|service| self.is_named_by(service));
        Ok(service.map(|_| Keep::Until("the service has left it".into())))
    }

    async fn retag(&self, change: &Retag, site: &Site<'_>) -> Result<()> {
        write(&self.namespace_id, &self.name, site, retag(site.aws, &self.arn, change)).await
    }

    async fn delete(&self, site: &Site<'_>) -> Result<()> {
        let request = site.aws.cloud_map.delete_service().id(last_part(&self.arn)).via(site.aws, &self.name);
        write(&self.namespace_id, &self.name, site, request).await.unless_gone().map(drop)
    }
}
