//! A service's name in a namespace.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_sdk_servicediscovery::types::{
    self as sdk, DnsRecord, RecordType, RoutingPolicy, ServiceFilter, ServiceFilterName,
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{LiveNamespace, read_tags, retag, to_tags};
use crate::api::{Kind, Reason};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, Eventually, Expectations, NotYet, OutsideCall, Record};
use crate::model::arn::last_part;
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Registry;
use crate::resources::common::{grouped, index, output, text};
use crate::resources::search::{Search, Unclaimed};
use crate::resources::{Diff, Keep, Live, Operation, OwnedBy, PlanContext, Resource};
use crate::rollout::evidence::LiveService;

const TTL: i64 = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveRegistry {
    arn: String,
    name: String,
    namespace_id: String,
    records: Vec<DnsRecord>,
    description: String,
    tags: Tags,
    /// Whether it is still that of the service that hands over to this one.
    is_borrowed: bool,
}

pub(super) async fn list(aws: &Aws, namespace_id: &str) -> Result<Vec<sdk::ServiceSummary>> {
    let filter = ServiceFilter::builder().name(ServiceFilterName::NamespaceId).values(namespace_id).build()?;
    let pages = aws.cloud_map.list_services().filters(filter).pages(aws, namespace_id).await.unless_gone()?;
    Ok(pages.into_iter().flatten().flat_map(|page| page.services).flatten().collect())
}

impl Record for LiveRegistry {
    /// The namespace's id, and the name in it.
    type Key = (String, String);
    const NAME: &'static str = "discovery_services";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let mut found = Vec::new();
        for (namespace_id, names) in grouped(keys) {
            for listed in list(aws, &namespace_id).await? {
                let (arn, name) = (text(listed.arn()), text(listed.name()));
                if names.contains(&name)
                    && let Some(tags) = read_tags(aws, &arn).await?
                {
                    let records = listed.dns_config().map(|config| config.dns_records().to_vec()).unwrap_or_default();
                    let (namespace_id, description) = (namespace_id.clone(), text(listed.description()));
                    let live = Self { arn, name, namespace_id, records, description, tags, is_borrowed: false };
                    found.push((live.key(), live));
                }
            }
        }
        Ok(found)
    }

    fn is_changed_by(_: &Self::Key, known: Option<&Self>, call: &OutsideCall) -> bool {
        known.is_some_and(|registry| call.mentions(&registry.arn))
    }
}

index! {
    /// The names in a namespace that have one description. That makes them candidates, and their tags decide.
    RegistryNames
}

impl Record for RegistryNames {
    /// The namespace's id, and the description.
    type Key = (String, String);
    const NAME: &'static str = "discovery_service_names";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let mut found = Vec::new();
        for namespace_id in grouped(keys).into_keys() {
            let listed =
                list(aws, &namespace_id).await?.into_iter().filter_map(|listed| listed.description.zip(listed.name));
            let names = listed.into_grouping_map().collect::<BTreeSet<_>>();
            found.extend(
                names.into_iter().map(|(description, names)| ((namespace_id.clone(), description), Self(names))),
            );
        }
        Ok(found)
    }
}

impl Registry {
    fn record_type(&self) -> RecordType {
        if self.with_port { RecordType::Srv } else { RecordType::A }
    }
}

impl LiveRegistry {
    fn key(&self) -> (String, String) {
        (self.namespace_id.clone(), self.name.clone())
    }

    fn is_named_by(&self, service: &LiveService) -> bool {
        service.config.registration.as_ref().is_some_and(|registration| registration.registry == self.arn)
    }
}

impl Resource for Registry {
    type Live = LiveRegistry;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveRegistry>> {
        let Some(namespace) = cx.existing(&self.namespace) else {
            return Ok(None);
        };
        let live = cx.snapshot.get::<LiveRegistry>(&(last_part(namespace).into(), self.name.clone()))?;
        Ok(live.map(Arc::unwrap_or_clone).map(|live| LiveRegistry {
            is_borrowed: cx.release.predecessor.as_ref().is_some_and(|owner| owner.owns(&live.tags)),
            ..live
        }))
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<RegistryOperation> {
        let key = (last_part(&cx.resolve(&self.namespace)).to_owned(), self.name.clone());
        let step = Step::Create { record_type: self.record_type(), description: cx.names().description(), tags };
        Ok(RegistryOperation { key, step })
    }

    fn update(&self, live: &LiveRegistry, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<RegistryOperation>> {
        let record_type = self.record_type();
        if let Some(record) = live.records.iter().find(|record| *record.r#type() == record_type) {
            if live.is_borrowed {
                return Ok(None);
            }
            let description = cx.names().description();
            diff.differs("ttl", record.ttl(), TTL);
            diff.differs("description", &live.description, &description);
            let step = Step::Update { arn: live.arn.clone(), record_type, description };
            return Ok(Some(RegistryOperation { key: live.key(), step }));
        }
        // Cloud Map neither changes a record's type nor holds two registries of one name.
        let is_in_use =
            cx.own_service()?.is_some_and(|service| live.is_named_by(&service) || !service.state.is_rolled_out());
        if is_in_use || live.is_borrowed {
            let message = format!(
                "cannot get {record_type} records without a time in which its name resolves to nothing; give it \
                 another discovery.name and move the clients, or remove spec.discovery and then add it again"
            );
            return Err(NotYet::stalled(Reason::InvalidSpec, message));
        }
        let types = live.records.iter().map(|record| record.r#type().as_str()).join(", ");
        diff.differs("recordType", types, record_type.to_string());
        Ok(Some(live.delete(cx)))
    }

    fn describe(&self) -> Value {
        json!({"recordType": self.record_type().as_str()})
    }
}

impl Live for LiveRegistry {
    type Operation = RegistryOperation;
    const ACTIONS: &[Actions] = &[
        ("servicediscovery:GetService ListServices ListTagsForResource TagResource UntagResource", Scope::ANY),
        ("servicediscovery:CreateService", Scope::ANY.being_tagged()),
        ("servicediscovery:DeleteService UpdateService", Scope::ANY.tagged()),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Discovery, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        if self.is_borrowed { OwnedBy::Borrowed } else { OwnedBy::Tags(&self.tags) }
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        // No registry is made before its namespace has been read, so there is no later read to wait for.
        let namespaces = LiveNamespace::list_owned(&cx.with_snapshot(cx.snapshot.of_any_age()))?;
        let mut keys = Vec::new();
        for id in namespaces.iter().map(|namespace| last_part(&namespace.output().id).to_owned()) {
            let names = cx.snapshot.names::<RegistryNames>(&(id.clone(), cx.names().description()))?;
            keys.extend(names.into_iter().map(|name| (id.clone(), name)));
        }
        Ok(cx.snapshot.get_all::<Self>(keys)?.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        let is_in_use = cx.own_service()?.is_some_and(|service| self.is_named_by(&service));
        Ok(is_in_use.then(|| Keep::Until("the service has left it".into())))
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<RegistryOperation> {
        Some(RegistryOperation { key: self.key(), step: Step::Retag { arn: self.arn.clone(), retag } })
    }

    fn delete(&self, _: &PlanContext) -> RegistryOperation {
        RegistryOperation { key: self.key(), step: Step::Delete { arn: self.arn.clone() } }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let pages = search.aws.cloud_map.list_services().pages(search.aws, "the region's Cloud Map services").await?;
        let arns = pages.iter().flat_map(|page| page.services()).filter_map(|service| service.arn());
        super::unclaimed(search.aws, arns.collect()).await
    }
}

#[derive(Debug)]
pub struct RegistryOperation {
    key: (String, String),
    step: Step,
}

#[derive(Debug)]
enum Step {
    Create { record_type: RecordType, description: String, tags: Tags },
    Update { arn: String, record_type: RecordType, description: String },
    Retag { arn: String, retag: Retag },
    Delete { arn: String },
}

impl Operation for RegistryOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let key @ (namespace_id, name) = &self.key;
        let record = |record_type: &RecordType| DnsRecord::builder().r#type(record_type.clone()).ttl(TTL).build();
        match &self.step {
            Step::Create { record_type, description, tags } => {
                expected.listed::<RegistryNames>(&(namespace_id.clone(), description.clone()), name);
                expected.present::<LiveRegistry>(key);
                let dns = sdk::DnsConfig::builder()
                    .routing_policy(RoutingPolicy::Multivalue)
                    .dns_records(record(record_type)?);
                (aws.cloud_map.create_service().name(name).namespace_id(namespace_id).dns_config(dns.build()?))
                    .description(description)
                    // With this, ECS reports each task's health, and DNS leaves out the unhealthy.
                    .health_check_custom_config(sdk::HealthCheckCustomConfig::builder().build())
                    .set_tags(to_tags(tags)?)
                    .send_with(aws, name)
                    .await?;
            }
            Step::Update { arn, record_type, description } => {
                let wanted = description.clone();
                expected.listed::<RegistryNames>(&(namespace_id.clone(), description.clone()), name);
                expected.shows::<LiveRegistry>(key, "settings", move |live| {
                    live.description == wanted && live.records.iter().all(|record| record.ttl() == TTL)
                });
                let dns = sdk::DnsConfigChange::builder().dns_records(record(record_type)?).build()?;
                let change = sdk::ServiceChange::builder().description(description).dns_config(dns).build();
                aws.cloud_map.update_service().id(last_part(arn)).service(change).send_with(aws, name).await?;
            }
            Step::Retag { arn, retag: change } => {
                expected.retagged::<LiveRegistry>(key, change, |live| &live.tags);
                retag(aws, arn, change).await?;
            }
            Step::Delete { arn } => {
                expected.absent::<LiveRegistry>(key);
                aws.cloud_map.delete_service().id(last_part(arn)).send_with(aws, name).await.unless_gone()?;
            }
        }
        Ok(())
    }
}
