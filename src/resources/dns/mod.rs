//! Route 53 alias records. A record has no tags, so a TXT record beside it names its owner and holder.

mod read;
mod validation;

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_sdk_route53::types::{
    AliasTarget, Change, ChangeAction, ChangeBatch, ResourceRecord, ResourceRecordSet, RrType,
};
use itertools::Itertools;
use serde_json::{Value, json};

use self::read::{HostRecords, OwnedHosts, marked_hosts, marker_name, marker_values, plain_name};
use super::common::output;
use super::search::{Search, Unclaimed};
use super::{Diff, HOW_TO_TAKE_OVER, Keep, Live, Operation, OwnedBy, PlanContext, Resource};
use crate::api::{Kind, Reason};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Paged, Request, Result};
use crate::inventory::{Eventually, Expectations, NotYet, all_found};
use crate::model::arn::last_part;
use crate::model::environment::Alias;
use crate::model::names::Owner;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::DnsRecord;

pub struct LiveRecord {
    zone_id: String,
    pub host: String,
    records: Arc<HostRecords>,
    tags: Tags,
}

impl LiveRecord {
    fn at(zone_id: &str, host: &str, cx: &PlanContext) -> Eventually<Option<Self>> {
        let Some(records) = cx.snapshot.get::<HostRecords>(&(zone_id.into(), host.into()))? else {
            return Ok(None);
        };
        let mut tags = records.tags();
        // A marker of format 1 names no holder, and then only its target shows that it has another.
        if let Some(region) = records.region().filter(|region| *region != cx.placement.location.region) {
            tags.entry(tags::HOLDER.into()).or_insert(format!("in {region}"));
        }
        Ok(Some(Self { zone_id: zone_id.into(), host: host.into(), records, tags }))
    }

    fn operation(&self, step: Step) -> RecordOperation {
        RecordOperation { key: (self.zone_id.clone(), self.host.clone()), step }
    }

    fn target(&self) -> Option<String> {
        self.records.target()
    }
}

fn marker(host: &str, tags: &Tags) -> Result<ResourceRecordSet> {
    let values = marker_values(tags).into_iter().map(|value| ResourceRecord::builder().value(value).build());
    let marker = ResourceRecordSet::builder().name(marker_name(host)).r#type(RrType::Txt).ttl(300);
    Ok(marker.set_resource_records(Some(values.try_collect()?)).build()?)
}

fn ipv6_mark() -> (String, String) {
    (tags::IPV6.into(), "true".into())
}

impl DnsRecord {
    /// Whether these are someone else's records that the environment hands over. A routing policy may send the
    /// host to other places too, so it is never replaced.
    fn may_replace(&self, live: &LiveRecord, cx: &PlanContext) -> bool {
        cx.release.environment.adopts_record(&self.host)
            && live.records.marker.is_none()
            && live.records.addresses().all(|set| set.set_identifier().is_none())
            && (!live.records.has_rival || live.records.cname.is_some())
    }

    fn target(&self, cx: &PlanContext) -> Alias {
        match cx.outputs.get(&self.load_balancer).and_then(|output| output.alias.as_ref()) {
            Some(alias) => Alias { dns_name: plain_name(&alias.dns_name), zone_id: alias.zone_id.clone() },
            None => Alias { dns_name: cx.resolve(&self.load_balancer), zone_id: String::new() },
        }
    }

    /// What it takes for the host to have an AAAA record, or to have none of ours.
    fn ipv6_changes(&self, live: &LiveRecord, target: &Alias, diff: &mut Diff) -> Eventually<Option<Box<Ipv6>>> {
        let records = &live.records;
        let mut tags = records.tags();
        let is_marked = tags.remove(tags::IPV6).is_some();
        let is_foreign = !is_marked && records.ipv6_address.is_some() && records.ipv6_target() != live.target();
        if self.has_ipv6 && is_foreign {
            let message = "has an AAAA record that the operator did not make; remove that, or set dns: false";
            return Err(NotYet::stalled(Reason::Conflict, message));
        }
        let now = is_marked.then(|| records.ipv6_target().unwrap_or_default());
        tags.extend(self.has_ipv6.then(ipv6_mark));
        let ipv6 = Ipv6 { tags, old: records.own_ipv6_address().cloned() };
        Ok(diff.differs("ipv6Target", now, self.has_ipv6.then(|| target.dns_name.clone())).then(|| Box::new(ipv6)))
    }
}

impl Resource for DnsRecord {
    type Live = LiveRecord;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveRecord>> {
        let mut live = LiveRecord::at(&self.zone_id, &self.host, cx)?;
        live.take_if(|live| self.may_replace(live, cx));
        // Someone's AAAA record alone stands in the way only of another.
        live.take_if(|it| {
            it.records.address.is_none() && it.records.marker.is_none() && !it.records.has_rival && !self.has_ipv6
        });
        if live.as_ref().is_some_and(|live| live.records.marker.is_none()) {
            let message = "already exists and was not made by this operator; to hand over a record without a routing \
                           policy, list its host in the environment's dns.adoptRecords, or else set dns: false";
            return Err(NotYet::stalled(Reason::Conflict, message));
        }
        let ours = live.as_ref().filter(|live| cx.owner().shared().owns(&live.tags));
        if let Some(holder) = ours.and_then(|live| cx.writer.other_holder(&live.tags)) {
            let message =
                format!("is held by another Kubernetes cluster ({holder}); set dns: false, or {HOW_TO_TAKE_OVER}");
            return Err(NotYet::stalled(Reason::Conflict, message));
        }
        Ok(live)
    }

    /// Anyone can read a marker, so it holds none of the user's tags.
    fn common_tags(&self, cx: &PlanContext) -> Tags {
        cx.owner().tags()
    }

    fn create(&self, mut tags: Tags, cx: &PlanContext) -> Eventually<RecordOperation> {
        tags.extend(self.has_ipv6.then(ipv6_mark));
        let old = LiveRecord::at(&self.zone_id, &self.host, cx)?.filter(|live| self.may_replace(live, cx));
        let replaced = Vec::from_iter(old.iter().flat_map(|live| live.records.addresses()).cloned());
        if !replaced.is_empty() && !self.is_served {
            let message = "keeps its present record until every service on the host answers on the load balancer";
            return Err(NotYet::waiting(Reason::Pending, message));
        }
        let step = Step::Create { target: self.target(cx), owner: cx.owner().clone(), tags, replaced };
        Ok(RecordOperation { key: (self.zone_id.clone(), self.host.clone()), step })
    }

    fn update(&self, live: &LiveRecord, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<RecordOperation>> {
        if live.records.has_rival {
            let message = "has been replaced by a CNAME or a routing policy; remove that, or set dns: false";
            return Err(NotYet::stalled(Reason::Conflict, message));
        }
        let target = self.target(cx);
        if self.is_in_transit && live.target().is_some_and(|now| now != target.dns_name) {
            return Ok(None);
        }
        diff.differs("target", live.target(), Some(target.dns_name.clone()));
        let ipv6 = self.ipv6_changes(live, &target, diff)?;
        Ok(Some(live.operation(Step::Point { target, ipv6 })))
    }

    fn describe(&self) -> Value {
        json!({
            "hostedZoneId": self.zone_id,
            "target": self.load_balancer.name,
            "ipv6": self.has_ipv6.then_some(true),
            "replacesExistingRecords": self.is_adopted.then_some(true),
        })
    }

    fn awaited_change(&self, live: &LiveRecord, cx: &PlanContext) -> Option<&'static str> {
        let points_elsewhere = live.target() != Some(self.target(cx).dns_name);
        points_elsewhere.then_some("point it to this load balancer, which every service on its host has to reach first")
    }
}

impl Live for LiveRecord {
    type Operation = RecordOperation;
    const ACTIONS: &[Actions] = &[
        ("route53:GetHostedZone ListResourceRecordSets", Scope::ANY),
        (
            "route53:ChangeResourceRecordSets",
            Scope::of(&["route53:::hostedzone/*"]).only_if(
                |_| json!({"ForAllValues:StringEquals": {"route53:ChangeResourceRecordSetsRecordTypes": ["A", "AAAA", "CNAME", "TXT"]}}),
            ),
        ),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::DnsRecord, &self.host)
    }

    fn output(&self) -> Output {
        output(&format!("{}/{}", self.zone_id, self.host))
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        // Those that are wanted are left out, so that only the few that are not have to be read afresh.
        let wanted: BTreeSet<_> = cx.stack.wants::<DnsRecord>().map(|record| (&record.zone_id, &record.host)).collect();
        let mut found = Vec::new();
        for zone_id in &cx.scope.zones {
            let hosts = cx.snapshot.get::<OwnedHosts>(&(zone_id.clone(), cx.owner().clone()))?;
            let unwanted = hosts.iter().flat_map(|hosts| &hosts.0).filter(|host| !wanted.contains(&(zone_id, *host)));
            found.extend(unwanted.map(|host| Self::at(zone_id, host, cx)));
        }
        all_found(found)
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        // After a take-over from another region, it serves there until a service here has a route for it.
        let elsewhere = self.records.region().filter(|region| *region != cx.placement.location.region);
        Ok(elsewhere.map(|region| Keep::Needed(format!("it points to a load balancer in {region}"))))
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<RecordOperation> {
        let mut tags = self.records.tags();
        tags.retain(|key, _| !retag.remove.contains(key));
        tags.extend(retag.set);
        Some(self.operation(Step::ReplaceMarker { old: self.records.marker.clone().map(Box::new), tags }))
    }

    fn delete(&self, _: &PlanContext) -> RecordOperation {
        let sets = self.records.address.iter().chain(self.records.own_ipv6_address()).chain(&self.records.marker);
        self.operation(Step::Delete(sets.cloned().collect()))
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let pages = search.aws.route53.list_hosted_zones().pages(search.aws, "the account's hosted zones").await?;
        let mut found = Vec::new();
        for zone in pages.iter().flat_map(|page| page.hosted_zones()).map(|zone| last_part(zone.id())) {
            for (host, records) in marked_hosts(search.aws, zone).await? {
                let record = Unclaimed::tagged(Kind::DnsRecord, format!("{zone}/{host}"), &records.tags());
                found.extend(record.map(|record| Unclaimed { region: records.region(), ..record }));
            }
        }
        Ok(found)
    }
}

#[derive(Debug)]
pub struct RecordOperation {
    /// The zone and the host.
    key: (String, String),
    step: Step,
}

#[derive(Debug)]
enum Step {
    Create {
        target: Alias,
        owner: Owner,
        tags: Tags,
        /// They go in the same batch, so that the host always resolves.
        replaced: Vec<ResourceRecordSet>,
    },
    Point {
        target: Alias,
        ipv6: Option<Box<Ipv6>>,
    },
    ReplaceMarker {
        old: Option<Box<ResourceRecordSet>>,
        tags: Tags,
    },
    /// Route 53 deletes a record only if it is given the values that it has now.
    Delete(Vec<ResourceRecordSet>),
}

/// A change to the AAAA record, which goes in one batch with the marker that says whether there is one.
#[derive(Debug)]
struct Ipv6 {
    tags: Tags,
    old: Option<ResourceRecordSet>,
}

impl Operation for RecordOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let key @ (zone_id, host) = &self.key;
        let changes = match &self.step {
            // CREATE, unlike UPSERT, fails on a record that someone has just made.
            Step::Create { target, owner, tags, replaced } => {
                expected.listed::<OwnedHosts>(&(zone_id.clone(), owner.clone()), host);
                expected.becomes::<HostRecords>(key, |found| found.is_some_and(|records| records.marker.is_some()));
                let ipv6 = tags.contains_key(tags::IPV6).then(|| address(host, RrType::Aaaa, target));
                let sets = [address(host, RrType::A, target), marker(host, tags)].into_iter().chain(ipv6);
                let deleted = replaced.iter().map(|set| Ok((ChangeAction::Delete, set.clone())));
                deleted.chain(sets.map_ok(|set| (ChangeAction::Create, set))).try_collect()?
            }
            Step::Point { target, ipv6 } => {
                let dns_name = Some(target.dns_name.clone());
                let has_ipv6 = ipv6.as_ref().map(|ipv6| ipv6.tags.contains_key(tags::IPV6));
                expected.shows::<HostRecords>(key, "target", move |records| {
                    let shows_ipv6 = records.own_ipv6_address().is_some() && records.ipv6_target() == dns_name;
                    records.target() == dns_name && has_ipv6.is_none_or(|has_ipv6| has_ipv6 == shows_ipv6)
                });
                let mut changes = vec![(ChangeAction::Upsert, address(host, RrType::A, target)?)];
                if let Some(Ipv6 { tags, old }) = ipv6.as_deref() {
                    changes.push((ChangeAction::Upsert, marker(host, tags)?));
                    if has_ipv6 == Some(true) {
                        changes.push((ChangeAction::Upsert, address(host, RrType::Aaaa, target)?));
                    } else {
                        changes.extend(old.clone().map(|set| (ChangeAction::Delete, set)));
                    }
                }
                changes
            }
            // Likewise, this fails if another cluster has just claimed the record.
            Step::ReplaceMarker { old, tags } => {
                let wanted = tags.clone();
                expected.shows::<HostRecords>(key, "tags", move |records| records.tags() == wanted);
                let old = old.iter().map(|marker| (ChangeAction::Delete, (**marker).clone()));
                old.chain([(ChangeAction::Create, marker(host, tags)?)]).collect()
            }
            Step::Delete(sets) => {
                expected.becomes::<HostRecords>(key, |found| found.is_none_or(|records| records.marker.is_none()));
                sets.iter().map(|set| (ChangeAction::Delete, set.clone())).collect()
            }
        };
        change(aws, key, changes).await
    }
}

async fn change(
    aws: &Aws,
    (zone_id, host): &(String, String),
    changes: Vec<(ChangeAction, ResourceRecordSet)>,
) -> Result<()> {
    let changes =
        changes.into_iter().map(|(action, set)| Change::builder().action(action).resource_record_set(set).build());
    let batch = ChangeBatch::builder().set_changes(Some(changes.try_collect()?)).build()?;
    let request = aws.route53.change_resource_record_sets().hosted_zone_id(zone_id).change_batch(batch);
    request.send_with(aws, host).await.map(drop)
}

fn address(host: &str, kind: RrType, target: &Alias) -> Result<ResourceRecordSet> {
    let alias =
        AliasTarget::builder().dns_name(&target.dns_name).hosted_zone_id(&target.zone_id).evaluate_target_health(false);
    Ok(ResourceRecordSet::builder().name(host).r#type(kind).alias_target(alias.build()?).build()?)
}
