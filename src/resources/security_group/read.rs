//! Reading security groups and their rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_ec2::types::{self as sdk, Filter, IpPermission, IpRange, Ipv6Range, SecurityGroupRule, UserIdGroupPair};
use itertools::Itertools;
use serde::{Serialize, Serializer};

use crate::aws::{Aws, Paged, Result};
use crate::inventory::{OutsideCall, Record};
use crate::model::tags::Tags;
use crate::resources::common::ec2::PAGE;
use crate::resources::common::ec2::{self, filter};
use crate::resources::common::shared_tags::share;
use crate::resources::common::{grouped, index, read_each, read_keyed, text};

/// EC2's limit for the values of a request's filters, less one for the VPC.
const FILTER_VALUES: usize = 199;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveGroup {
    pub id: String,
    pub(super) name: String,
    /// With the id of each rule.
    pub ingress: BTreeMap<Permission, String>,
    /// Whether it still has the rule that it was born with, which lets everything out.
    pub(super) lets_out: bool,
    pub tags: Arc<Tags>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub protocol: String,
    pub ports: Option<(i32, i32)>,
    /// A range of addresses, or the id of a group or prefix list.
    pub source: String,
}

impl Permission {
    pub fn everything() -> Self {
        Self { protocol: "-1".into(), ports: None, source: "0.0.0.0/0".into() }
    }

    fn of(rule: &SecurityGroupRule) -> Self {
        let group = rule.referenced_group_info().and_then(|group| group.group_id());
        Self {
            protocol: text(rule.ip_protocol()),
            ports: rule.from_port().zip(rule.to_port()).filter(|_| rule.ip_protocol() != Some("-1")),
            source: text(rule.cidr_ipv4().or(rule.cidr_ipv6()).or(group).or(rule.prefix_list_id())),
        }
    }

    pub fn to_request(&self) -> IpPermission {
        let (from, to) = self.ports.unzip();
        let request = IpPermission::builder().ip_protocol(&self.protocol).set_from_port(from).set_to_port(to);
        match &self.source {
            group if group.starts_with("sg-") => {
                request.user_id_group_pairs(UserIdGroupPair::builder().group_id(group).build())
            }
            range if range.contains(':') => request.ipv6_ranges(Ipv6Range::builder().cidr_ipv6(range).build()),
            range => request.ip_ranges(IpRange::builder().cidr_ip(range).build()),
        }
        .build()
    }
}

impl Serialize for Permission {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ports = self.ports.map_or(
            "all".into(),
            |(from, to)| {
                if from == to { from.to_string() } else { format!("{from}-{to}") }
            },
        );
        serializer.collect_str(&format_args!("{} {ports} from {}", self.protocol, self.source))
    }
}

impl Record for LiveGroup {
    /// The VPC and the name.
    type Key = (String, String);
    const NAME: &'static str = "security_groups";
    const BATCH: usize = FILTER_VALUES;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let mut found = Vec::new();
        for (vpc, names) in grouped(keys) {
            let groups = matching(aws, &vpc, filter("group-name", names)).await?;
            found.extend(groups.into_iter().map(|group| ((vpc.clone(), group.name.clone()), group)));
        }
        Ok(found)
    }

    fn is_read_with((one, _): &Self::Key, (other, _): &Self::Key) -> bool {
        one == other
    }

    fn is_changed_by(_: &Self::Key, known: Option<&Self>, call: &OutsideCall) -> bool {
        known.is_some_and(|group| call.mentions(&group.id))
    }
}

async fn describe(aws: &Aws, vpc: &str, which: Filter) -> Result<Vec<sdk::SecurityGroup>> {
    let request = aws.ec2.describe_security_groups().filters(filter("vpc-id", [vpc])).filters(which);
    Ok(request
        .max_results(PAGE)
        .pages(aws, vpc)
        .await?
        .into_iter()
        .flat_map(|page| page.security_groups)
        .flatten()
        .collect())
}

pub async fn matching(aws: &Aws, vpc: &str, which: Filter) -> Result<Vec<LiveGroup>> {
    let groups = describe(aws, vpc, which).await?;
    let pages = read_each(groups.chunks(FILTER_VALUES), |groups| {
        let ids = filter("group-id", groups.iter().map(|group| text(group.group_id())));
        aws.ec2.describe_security_group_rules().filters(ids).max_results(PAGE).pages(aws, vpc)
    })
    .await?;
    let rules =
        pages.iter().flatten().flat_map(|page| page.security_group_rules()).into_group_map_by(|rule| rule.group_id());
    let live = groups.iter().map(|group| {
        let rules = rules.get(&group.group_id()).into_iter().flatten().copied();
        let (egress, ingress): (Vec<&SecurityGroupRule>, Vec<_>) =
            rules.partition(|rule| rule.is_egress() == Some(true));
        LiveGroup {
            id: text(group.group_id()),
            name: text(group.group_name()),
            ingress: ingress
                .into_iter()
                .map(|rule| (Permission::of(rule), text(rule.security_group_rule_id())))
                .collect(),
            lets_out: egress.into_iter().any(|rule| Permission::of(rule) == Permission::everything()),
            tags: share(aws, ec2::from_tags(group.tags())),
        }
    });
    Ok(live.collect())
}

index! {
    /// The names of the groups of an environment's load balancers.
    pub(super) GroupNames
}

impl Record for GroupNames {
    /// The VPC and the start of the names.
    type Key = (String, String);
    const NAME: &'static str = "security_group_names";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        read_keyed(keys, |(vpc, prefix)| async move {
            let groups = describe(aws, vpc, filter("group-name", [format!("{prefix}-*")])).await?;
            Ok(Some(Self(groups.iter().map(|group| text(group.group_name())).collect())))
        })
        .await
    }
}

/// Present if someone else's group exists, with its VPC.
#[derive(Debug, PartialEq)]
pub struct GroupExists(pub String);

impl Record for GroupExists {
    type Key = String;
    const NAME: &'static str = "named_security_groups";
    const BATCH: usize = FILTER_VALUES;

    async fn read(aws: &Aws, ids: &[String]) -> Result<Vec<(String, Self)>> {
        let pages = aws
            .ec2
            .describe_security_groups()
            .filters(filter("group-id", ids))
            .max_results(PAGE)
            .pages(aws, "security groups")
            .await?;
        Ok(pages
            .iter()
            .flat_map(|page| page.security_groups())
            .map(|it| (text(it.group_id()), Self(text(it.vpc_id()))))
            .collect())
    }
}
