//! Reading hosted zones and their records.

use std::collections::BTreeMap;

use aws_sdk_route53::operation::list_resource_record_sets::ListResourceRecordSetsOutput;
use aws_sdk_route53::operation::list_resource_record_sets::builders::ListResourceRecordSetsFluentBuilder;
use aws_sdk_route53::types::{ResourceRecordSet, RrType};
use itertools::Itertools;

use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, OutsideCall, Record};
use crate::model::environment::Zone;
use crate::model::names::Owner;
use crate::model::tags::{self, Tags};
use crate::resources::common::{grouped, index, read_each, read_keyed, tags_of};

const MARKER: &str = "_ecs-operator.";
/// A wildcard has to be a name's first label, so its marker cannot go under it.
const WILDCARD_MARKER: &str = "_ecs-operator-wildcard.";

pub fn marker_name(host: &str) -> String {
    host.strip_prefix("*.").map_or_else(|| format!("{MARKER}{host}"), |domain| format!("{WILDCARD_MARKER}{domain}"))
}

fn marked_host(name: &str) -> Option<String> {
    name.strip_prefix(WILDCARD_MARKER).map(|domain| format!("*.{domain}")).or(name.strip_prefix(MARKER).map(Into::into))
}

/// The values of a marker that stands for `tags`. The owner's are in one, and each other tag has its own,
/// since a value holds only 255 characters.
pub fn marker_values(tags: &Tags) -> Vec<String> {
    let is_owners = |key: &str| [tags::INSTALLATION, tags::ENVIRONMENT].contains(&key);
    let (owners, others): (Vec<_>, Vec<_>) = tags.iter().partition(|(key, _)| is_owners(key));
    let quoted = |pairs: &[(&String, &String)]| {
        format!("\"{}\"", pairs.iter().map(|(key, value)| format!("{key}={value}")).join(","))
    };
    std::iter::once(quoted(&owners)).chain(others.chunks(1).map(quoted)).collect()
}

/// A name without Route 53's trailing dot and its escape for `*`.
pub fn plain_name(name: &str) -> String {
    name.trim_end_matches('.').replace("\\052", "*").to_ascii_lowercase()
}

impl Paged for ListResourceRecordSetsFluentBuilder {
    fn after(&self, page: &ListResourceRecordSetsOutput) -> Option<Self> {
        let next = self
            .clone()
            .set_start_record_name(page.next_record_name.clone())
            .set_start_record_type(page.next_record_type.clone());
        page.is_truncated().then(|| next.set_start_record_identifier(page.next_record_identifier.clone()))
    }
}

/// What a zone has for one host.
#[derive(Debug, Default, PartialEq)]
pub struct HostRecords {
    pub address: Option<ResourceRecordSet>,
    pub ipv6_address: Option<ResourceRecordSet>,
    pub marker: Option<ResourceRecordSet>,
    pub cname: Option<ResourceRecordSet>,
    /// Whether a record exists that a plain alias cannot stand beside.
    pub has_rival: bool,
}

impl HostRecords {
    /// The tags that its marker stands for.
    pub fn tags(&self) -> Tags {
        let values = self.marker.iter().flat_map(|marker| marker.resource_records());
        let pairs = values.flat_map(|record| record.value.trim_matches('"').split(','));
        tags_of(pairs.filter_map(|pair| pair.split_once('=')))
    }

    /// The records by which the host resolves.
    pub fn addresses(&self) -> impl Iterator<Item = &ResourceRecordSet> {
        self.address.iter().chain(&self.ipv6_address).chain(&self.cname)
    }

    /// What its CNAME record points to.
    pub fn canonical(&self) -> Option<String> {
        self.cname.as_ref()?.resource_records().first().map(|record| plain_name(record.value()))
    }

    /// The DNS name that its alias points to.
    pub fn target(&self) -> Option<String> {
        target_of(self.address.as_ref()?)
    }

    pub fn ipv6_target(&self) -> Option<String> {
        target_of(self.ipv6_address.as_ref()?)
    }

    /// Its AAAA record, if the marker says that is the operator's.
    pub fn own_ipv6_address(&self) -> Option<&ResourceRecordSet> {
        self.ipv6_address.as_ref().filter(|_| self.tags().contains_key(tags::IPV6))
    }

    /// The region of the load balancer that it points to. A network load balancer has it after `elb`.
    pub fn region(&self) -> Option<String> {
        let target = self.target()?;
        match target.split_once(".amazonaws.com")?.0.rsplit('.').next_array()? {
            ["elb", region] | [region, "elb"] => Some(region.to_owned()),
            _ => None,
        }
    }
}

fn target_of(set: &ResourceRecordSet) -> Option<String> {
    let name = plain_name(set.alias_target()?.dns_name());
    Some(name.strip_prefix("dualstack.").unwrap_or(&name).to_owned())
}

fn by_host(sets: impl IntoIterator<Item = ResourceRecordSet>) -> BTreeMap<String, HostRecords> {
    let mut hosts: BTreeMap<String, HostRecords> = BTreeMap::new();
    for set in sets {
        let name = plain_name(set.name());
        match (set.r#type(), marked_host(&name)) {
            (RrType::Txt, Some(host)) => hosts.entry(host).or_default().marker = Some(set),
            (RrType::A, _) if set.set_identifier().is_none() => hosts.entry(name).or_default().address = Some(set),
            (RrType::A, _) => hosts.entry(name).or_default().has_rival = true,
            (RrType::Aaaa, _) => hosts.entry(name).or_default().ipv6_address = Some(set),
            (RrType::Cname, _) => {
                let records = hosts.entry(name).or_default();
                records.cname = Some(set);
                records.has_rival = true;
            }
            _ => {}
        }
    }
    hosts
}

async fn whole_zone(aws: &Aws, zone: &str) -> Result<BTreeMap<String, HostRecords>> {
    let pages = aws.route53.list_resource_record_sets().hosted_zone_id(zone).pages(aws, zone).await.unless_gone()?;
    Ok(by_host(pages.into_iter().flatten().flat_map(|page| page.resource_record_sets)))
}

/// The records called `name`. Route 53 takes the name only as a place to start from.
async fn named(aws: &Aws, zone: &str, name: String) -> Result<Vec<ResourceRecordSet>> {
    let mut sets = Vec::new();
    let mut next = Some(
        aws.route53
            .list_resource_record_sets()
            .hosted_zone_id(zone)
            .start_record_name(name.replace('*', "\\052"))
            .max_items(20),
    );
    while let Some(request) = next {
        let page = request.clone().send_with(aws, &name).await?;
        next = request
            .after(&page)
            .filter(|_| page.resource_record_sets().iter().all(|set| plain_name(set.name()) == name));
        sets.extend(page.resource_record_sets.into_iter().filter(|set| plain_name(set.name()) == name));
    }
    Ok(sets)
}

impl Record for HostRecords {
    /// The zone and the host.
    type Key = (String, String);
    const NAME: &'static str = "dns_records";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let mut found = Vec::new();
        for (zone, hosts) in grouped(keys) {
            let names = hosts.iter().flat_map(|host| [host.clone(), marker_name(host)]).collect_vec();
            let listing = aws.route53.list_resource_record_sets().hosted_zone_id(&zone);
            let sets = match listing.pages_within(names.len(), aws, &zone).await.unless_gone()? {
                None => Vec::new(),
                Some(Some(pages)) => pages.into_iter().flat_map(|page| page.resource_record_sets).collect(),
                Some(None) => read_each(names, |name| named(aws, &zone, name)).await?.concat(),
            };
            found.extend(by_host(sets).into_iter().map(|(host, records)| ((zone.clone(), host), records)));
        }
        Ok(found)
    }

    fn is_changed_by((_, host): &Self::Key, _: Option<&Self>, call: &OutsideCall) -> bool {
        call.mentions(host)
    }
}

index! {
    /// The hosts of a zone that one owner has marked.
    pub OwnedHosts
}

impl Record for OwnedHosts {
    /// The zone and the owner.
    type Key = (String, Owner);
    const NAME: &'static str = "dns_owners";
    const BATCH: usize = 4;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        read_keyed(keys, |(zone, owner)| async move {
            let hosts = whole_zone(aws, zone).await?;
            Ok(Some(Self(hosts.into_iter().filter(|(_, it)| owner.owns(&it.tags())).map(|(host, _)| host).collect())))
        })
        .await
    }
}

/// Every host of a zone that has a marker.
pub async fn marked_hosts(aws: &Aws, zone: &str) -> Result<Vec<(String, HostRecords)>> {
    Ok(whole_zone(aws, zone).await?.into_iter().filter(|(_, records)| records.marker.is_some()).collect())
}

impl Record for Zone {
    type Key = String;
    const NAME: &'static str = "hosted_zones";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, ids: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(ids, |id| async move {
            let reply = aws.route53.get_hosted_zone().id(id).send_with(aws, id).await.unless_gone()?;
            Ok(reply.and_then(|reply| reply.hosted_zone).map(|zone| Self {
                id: id.clone(),
                domain: plain_name(zone.name()),
                is_private: zone.config().is_some_and(|config| config.private_zone()),
            }))
        })
        .await
    }
}
