//! Application and network load balancers.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_sdk_elasticloadbalancingv2::types::{self as sdk, LoadBalancerStateEnum};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::common::{elb, index, read_keyed, tags_of, text, time};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, Operation, OwnedBy, PlanContext, Progress, Resource};
use crate::api::{BalancerType, IpAddressType, Kind, Reason, Scheme, StringMap};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, AwsError, Class, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, Eventually, Expectations, NotYet, OutsideCall, Record, Snapshot, all_found};
use crate::model::claims::Quotas;
use crate::model::environment::{Alias, PlacedBalancer};
use crate::model::names::balancing_prefix_of;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::LoadBalancer;

/// What an attribute returns to when it leaves the spec. Those not listed return to `false` if
/// they are switches, and are otherwise left as they are.
const DEFAULT_ATTRIBUTES: &[(&str, &str)] = &[
    ("client_keep_alive.seconds", "3600"),
    ("dns_record.client_routing_policy", "any_availability_zone"),
    ("idle_timeout.timeout_seconds", "60"),
    ("load_balancing.cross_zone.enabled", "true"),
    ("routing.http.desync_mitigation_mode", "defensive"),
    ("routing.http.xff_header_processing.mode", "append"),
    ("routing.http2.enabled", "true"),
];

/// Stands for the address type among the settings that are ours to reset.
const ADDRESS_TYPE: &str = "ipAddressType";

#[derive(Clone, Debug, PartialEq)]
pub struct LiveBalancer {
    pub arn: String,
    pub name: String,
    pub alias: Alias,
    pub vpc_id: String,
    pub security_groups: BTreeSet<String>,
    pub scheme: Scheme,
    address_type: String,
    state: Option<LoadBalancerStateEnum>,
    created: Timestamp,
    subnets: BTreeSet<String>,
    pub tags: Tags,
}

async fn list(aws: &Aws) -> Result<Vec<sdk::LoadBalancer>> {
    let pages =
        aws.elb.describe_load_balancers().page_size(elb::PAGE).pages(aws, "the region's load balancers").await?;
    Ok(pages.into_iter().flat_map(|page| page.load_balancers).flatten().collect())
}

index! {
    /// The names of the load balancers with one owner's prefix.
    BalancerNames
}

impl Record for BalancerNames {
    type Key = String;
    const NAME: &'static str = "load_balancer_names";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, _: &[String]) -> Result<Vec<(String, Self)>> {
        let names = list(aws).await?.into_iter().filter_map(|balancer| balancer.load_balancer_name);
        let by_prefix =
            names.into_grouping_map_by(|name| balancing_prefix_of(name).to_owned()).collect::<BTreeSet<_>>();
        Ok(by_prefix.into_iter().map(|(prefix, names)| (prefix, Self(names))).collect())
    }
}

impl Record for LiveBalancer {
    type Key = String;
    const NAME: &'static str = "load_balancers";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let mut listed = list(aws).await?;
        listed.retain(|balancer| names.contains(&text(balancer.load_balancer_name())));
        let mut tags = elb::read_tags(aws, listed.iter().map(|it| text(it.load_balancer_arn())).collect()).await?;
        let found = listed.into_iter().filter_map(|balancer| {
            let live = LiveBalancer {
                arn: text(balancer.load_balancer_arn()),
                name: text(balancer.load_balancer_name()),
                alias: Alias {
                    dns_name: text(balancer.dns_name()),
                    zone_id: text(balancer.canonical_hosted_zone_id()),
                },
                vpc_id: text(balancer.vpc_id()),
                security_groups: balancer.security_groups().iter().cloned().collect(),
                scheme: match balancer.scheme() {
                    Some(sdk::LoadBalancerSchemeEnum::Internal) => Scheme::Internal,
                    _ => Scheme::InternetFacing,
                },
                address_type: balancer.ip_address_type().map_or("ipv4", |it| it.as_str()).into(),
                state: balancer.state().and_then(|state| state.code().cloned()),
                created: time(balancer.created_time()),
                subnets: balancer.availability_zones().iter().map(|zone| text(zone.subnet_id())).collect(),
                tags: tags.remove(balancer.load_balancer_arn()?)?,
            };
            Some((live.name.clone(), live))
        });
        Ok(found.collect())
    }

    fn is_changed_by(_: &String, known: Option<&Self>, call: &OutsideCall) -> bool {
        known.is_some_and(|balancer| call.mentions(&balancer.arn))
    }
}

/// Present while a load balancer is being provisioned. Unlike the whole record it takes one call, so this is polled.
#[derive(Debug, PartialEq)]
struct Provisioning;

impl Record for Provisioning {
    type Key = String;
    const NAME: &'static str = "provisioning_load_balancers";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, _: &[String]) -> Result<Vec<(String, Self)>> {
        let mut listed = list(aws).await?;
        listed.retain(|it| it.state().and_then(|state| state.code()) == Some(&LoadBalancerStateEnum::Provisioning));
        Ok(listed.iter().map(|balancer| (text(balancer.load_balancer_arn()), Self)).collect())
    }
}

#[derive(Debug, PartialEq)]
struct Attributes(StringMap);

impl Record for Attributes {
    type Key = String;
    const NAME: &'static str = "load_balancer_attributes";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let reply = aws
                .elb
                .describe_load_balancer_attributes()
                .load_balancer_arn(arn)
                .send_with(aws, arn)
                .await
                .unless_gone()?;
            Ok(reply.map(|reply| Self(tags_of(reply.attributes().iter().map(|it| (it.key(), it.value()))))))
        })
        .await
    }

    fn is_changed_by(arn: &String, _: Option<&Self>, call: &OutsideCall) -> bool {
        call.mentions(arn)
    }
}

impl LiveBalancer {
    pub fn named(snapshot: &Snapshot, name: &str) -> Eventually<Option<Self>> {
        Ok(snapshot.get::<Self>(&name.into())?.map(Arc::unwrap_or_clone))
    }

    pub fn with_arn(snapshot: &Snapshot, arn: &str) -> Eventually<Option<Self>> {
        Ok(Self::named(snapshot, elb::name_in(arn))?.filter(|balancer| balancer.arn == arn))
    }

    /// Those whose names start with an environment's prefix, and those called one of `names`, which
    /// covers any that are newer than the last listing.
    pub fn of_environment(snapshot: &Snapshot, prefix: String, names: &BTreeSet<String>) -> Eventually<Vec<Self>> {
        let listed = snapshot.names::<BalancerNames>(&prefix);
        let found = all_found(listed.iter().flatten().chain(names).unique().map(|name| Self::named(snapshot, name)));
        listed.and(found)
    }

    pub fn placed(&self) -> PlacedBalancer {
        PlacedBalancer {
            kind: if elb::is_network(&self.arn) { BalancerType::Network } else { BalancerType::Application },
            has_web_acl: self.tags.contains_key(tags::WEB_ACL),
            scheme: self.scheme,
            subnets: self.subnets.clone(),
        }
    }

    /// With the subnets that were chosen for it, whatever has been done to it since.
    pub fn as_chosen(&self) -> PlacedBalancer {
        let chosen = self.tags.get(tags::SUBNETS).map(|ids| ids.split(' ').map(Into::into).collect());
        PlacedBalancer { subnets: chosen.unwrap_or_else(|| self.subnets.clone()), ..self.placed() }
    }

    fn operation(&self, step: Step) -> BalancerOperation {
        BalancerOperation { name: self.name.clone(), step }
    }
}

impl LoadBalancer {
    fn groups(&self, cx: &PlanContext) -> BTreeSet<String> {
        self.security_groups.iter().map(|id| cx.resolve(id)).collect()
    }

    /// The attributes that we manage, as they are and as they should be.
    fn attributes(&self, live: &LiveBalancer, cx: &PlanContext) -> Eventually<(StringMap, StringMap)> {
        if self.attributes.is_empty() && !live.tags.contains_key(tags::ATTRIBUTES) {
            return Ok(Default::default());
        }
        let current = cx.snapshot.get::<Attributes>(&live.arn)?.map(|it| it.0.clone()).unwrap_or_default();
        let default = |(key, value): (&String, &String)| {
            let listed = DEFAULT_ATTRIBUTES.iter().find(|(known, _)| known == key).map(|(_, value)| *value);
            Some((key.clone(), listed.or((value == "true").then_some("false"))?.to_owned()))
        };
        let dropped = current.iter().filter(|(key, _)| tags::is_listed(&live.tags, tags::ATTRIBUTES, key));
        let wanted: StringMap = dropped.filter_map(default).chain(self.attributes.clone()).collect();
        Ok((current.into_iter().filter(|(key, _)| wanted.contains_key(key)).collect(), wanted))
    }
}

impl Resource for LoadBalancer {
    type Live = LiveBalancer;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveBalancer>> {
        LiveBalancer::named(&cx.snapshot, &self.name)
    }

    /// ELB answers with a namesake if there is one, so attributes wait until the tags have been read.
    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<BalancerOperation> {
        let step = Step::Create { balancer: self.clone(), groups: self.groups(cx), tags };
        Ok(BalancerOperation { name: self.name.clone(), step })
    }

    fn update(&self, live: &LiveBalancer, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<BalancerOperation>> {
        let (attributes, wanted_attributes) = self.attributes(live, cx)?;
        let was_ours = tags::is_listed(&live.tags, tags::ATTRIBUTES, ADDRESS_TYPE);
        let address_type = self.address_type.or(was_ours.then_some(IpAddressType::Ipv4));
        Ok(Some(live.operation(Step::Update {
            arn: live.arn.clone(),
            address_type: address_type.filter(|it| diff.differs(ADDRESS_TYPE, live.address_type.as_str(), it.into())),
            subnets: diff.field("subnets", &live.subnets, &self.subnets),
            groups: diff.field("securityGroups", &live.security_groups, &self.groups(cx)),
            attributes: diff.field("attributes", &attributes, &wanted_attributes),
        })))
    }

    fn describe(&self) -> Value {
        json!({
            "type": (self.kind == BalancerType::Network).then_some(self.kind),
            "scheme": self.scheme,
            "ipAddressType": self.address_type,
            "subnets": self.subnets.iter().join(", "),
            "securityGroups": self.security_groups.iter().map(|id| &id.name).collect_vec(),
            "attributes": self.attributes,
        })
    }

    fn extra_tags(&self, _: Option<&LiveBalancer>, _: &PlanContext) -> Tags {
        let mut extra = Tags::new();
        let ours = self.attributes.keys().cloned().chain(self.address_type.map(|_| ADDRESS_TYPE.into())).collect_vec();
        if !ours.is_empty() {
            extra.insert(tags::ATTRIBUTES.into(), tags::digest_list(&ours));
        }
        // Ten ids fit a tag's value, and no region has as many zones.
        if self.subnets.len() <= 10 {
            extra.insert(tags::SUBNETS.into(), self.subnets.iter().join(" "));
        }
        extra
    }

    fn progress(&self, live: &LiveBalancer, cx: &PlanContext) -> Eventually<Progress> {
        match live.state {
            // It checks no target yet, so ECS would stop new tasks as unhealthy.
            Some(LoadBalancerStateEnum::Provisioning) => {
                // None is ready in its first minute.
                let is_new = live.created.checked_add(cx.timing.poll() * 12).is_ok_and(|end| cx.now < end);
                let interval = if is_new { cx.timing.poll() * 6 } else { cx.timing.poll() };
                if let Ok(None) = cx.snapshot.every(interval).get::<Provisioning>(&live.arn) {
                    LiveBalancer::named(&cx.following().no_older_than(cx.timing.poll()), &self.name)?;
                }
                Err(NotYet::waiting(Reason::Provisioning, "is being provisioned"))
            }
            Some(LoadBalancerStateEnum::Failed) => {
                Err(NotYet::stalled(Reason::AwsError, "has failed in AWS; delete it there to have it made again"))
            }
            _ => Ok(Progress::Done),
        }
    }
}

impl Live for LiveBalancer {
    type Operation = BalancerOperation;
    const ACTIONS: &[Actions] = &[
        ("elasticloadbalancing:DescribeAccountLimits DescribeLoadBalancerAttributes DescribeLoadBalancers", Scope::ANY),
        ("elasticloadbalancing:DescribeTags", Scope::ANY),
        // ELB makes these calls in the operator's name.
        ("ec2:DescribeAccountAttributes DescribeAddresses DescribeAvailabilityZones", Scope::ANY),
        ("ec2:DescribeInternetGateways GetSecurityGroupsForVpc ValidateSecurityGroupQuotasForInterface", Scope::ANY),
        ("elasticloadbalancing:CreateLoadBalancer", elb::NEW),
        ("elasticloadbalancing:SetIpAddressType", elb::OWN),
        ("elasticloadbalancing:DeleteLoadBalancer ModifyLoadBalancerAttributes SetSecurityGroups SetSubnets", elb::OWN),
        elb::TAGGING_AT_CREATION,
        elb::RETAGGING,
    ];

    fn id(&self) -> Id {
        Id::new(Kind::LoadBalancer, &self.name)
    }

    fn output(&self) -> Output {
        Output { id: self.arn.clone(), alias: Some(self.alias.clone()) }
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        Self::of_environment(&cx.snapshot, cx.names().balancing_prefix(), &cx.scope.balancer_names)
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<BalancerOperation> {
        Some(self.operation(Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, _: &PlanContext) -> BalancerOperation {
        self.operation(Step::Delete { arn: self.arn.clone() })
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let tags = elb::read_tags(search.aws, elb::all_balancers(search.aws).await?).await?;
        Ok(tags.iter().filter_map(|(arn, tags)| Unclaimed::tagged(Kind::LoadBalancer, arn, tags)).collect())
    }
}

#[derive(Debug)]
pub struct BalancerOperation {
    name: String,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Create {
        balancer: LoadBalancer,
        groups: BTreeSet<String>,
        tags: Tags,
    },
    Update {
        arn: String,
        address_type: Option<IpAddressType>,
        subnets: Option<BTreeSet<String>>,
        groups: Option<BTreeSet<String>>,
        attributes: Option<StringMap>,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete {
        arn: String,
    },
}

impl Operation for BalancerOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let name = &self.name;
        let listed = |ids: &BTreeSet<String>| Some(Vec::from_iter(ids.clone()));
        match &self.step {
            Step::Create { balancer, groups, tags } => {
                expected.listed::<BalancerNames>(&balancing_prefix_of(name).into(), name);
                expected.present::<LiveBalancer>(name);
                (aws.elb.create_load_balancer().name(name).r#type(<&str>::from(balancer.kind).into()))
                    .scheme(<&str>::from(balancer.scheme).into())
                    .set_ip_address_type(balancer.address_type.map(|it| <&str>::from(it).into()))
                    .set_subnets(listed(&balancer.subnets))
                    .set_security_groups(listed(groups))
                    .set_tags(elb::to_tags(tags))
                    .send_with(aws, name)
                    .await?;
            }
            Step::Update { arn, address_type, subnets, groups, attributes } => {
                if let Some(attributes) = attributes.clone() {
                    let attribute = |(key, value)| sdk::LoadBalancerAttribute::builder().key(key).value(value).build();
                    let request = aws.elb.modify_load_balancer_attributes().load_balancer_arn(arn);
                    let request = request.set_attributes(Some(attributes.iter().map(attribute).collect()));
                    expected.becomes::<Attributes>(arn, move |live| {
                        live.is_some_and(|live| attributes.iter().all(|(key, value)| live.0.get(key) == Some(value)))
                    });
                    request.send_with(aws, name).await?;
                }
                if let Some(groups) = groups.clone() {
                    let request =
                        aws.elb.set_security_groups().load_balancer_arn(arn).set_security_groups(listed(&groups));
                    expected.shows::<LiveBalancer>(name, "groups", move |live| live.security_groups == groups);
                    request.send_with(aws, name).await?;
                }
                let address_type = address_type.map(<&str>::from);
                if let Some(wanted) = address_type.filter(|_| subnets.is_none()) {
                    expected.shows::<LiveBalancer>(name, ADDRESS_TYPE, move |live| live.address_type == wanted);
                    let request = aws.elb.set_ip_address_type().load_balancer_arn(arn).ip_address_type(wanted.into());
                    request.send_with(aws, name).await?;
                }
                if let Some(subnets) = subnets.clone() {
                    // The address type has to suit the subnets, so the two change together.
                    let request = aws.elb.set_subnets().load_balancer_arn(arn).set_subnets(listed(&subnets));
                    let request = request.set_ip_address_type(address_type.map(Into::into));
                    expected.shows::<LiveBalancer>(name, "subnets", move |live| live.subnets == subnets);
                    request.send_with(aws, name).await?;
                }
            }
            Step::Retag { arn, retag } => {
                expected.retagged::<LiveBalancer>(name, retag, |live| &live.tags);
                elb::retag(aws, arn, retag).await?;
            }
            Step::Delete { arn } => {
                // ELB would take listeners along without a word, so they are counted once more.
                if !elb::listeners(aws, arn).await?.is_empty() {
                    let request = format!("deleting {name}");
                    return Err(AwsError::reported(Class::Transient, request, "ResourceInUse", "it has a listener"));
                }
                expected.absent::<LiveBalancer>(name);
                aws.elb.delete_load_balancer().load_balancer_arn(arn).send_with(aws, name).await.unless_gone()?;
            }
        }
        Ok(())
    }
}

impl Record for Quotas {
    type Key = ();
    const NAME: &'static str = "load_balancer_quotas";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, _: &[()]) -> Result<Vec<((), Self)>> {
        let pages = aws.elb.describe_account_limits().pages(aws, "the account").await?;
        let limit = |name| {
            let mut limits = pages.iter().flat_map(|page| page.limits());
            limits.find(|it| it.name() == Some(name))?.max()?.parse().ok()
        };
        let usual = Self::default();
        let quotas = Self {
            rules: limit("rules-per-application-load-balancer").unwrap_or(usual.rules),
            certificates: limit("certificates-per-application-load-balancer").unwrap_or(usual.certificates),
        };
        Ok(vec![((), quotas)])
    }
}
