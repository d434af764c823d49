//! Security groups, of a service's tasks and of a load balancer.

mod operation;
mod read;

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use self::operation::{GroupOperation, Step};
pub use self::read::{GroupExists, LiveGroup, Permission};
use super::common::{ec2, output};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, OwnedBy, PlanContext, Resource, Retained};
use crate::api::{Kind, Transport};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Paged, Result};
use crate::inventory::{Eventually, all_found};
use crate::model::names::OwnerKind;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::{Ingress, SecurityGroup, Source};

/// How many inbound rules a group can have for IPv4 and for IPv6, unless the quota has been raised.
const USUAL_RULE_QUOTA: usize = 60;
/// As the source of a permission: the group itself, which may have no id yet.
pub const ITSELF: &str = "itself";

#[derive(Debug)]
pub struct WantedGroup {
    pub group: SecurityGroup,
    /// Its ingress, with each source looked up.
    pub permissions: BTreeSet<Permission>,
    pub retained: Retained<BTreeSet<Permission>>,
}

fn with_own_id(permissions: &BTreeSet<Permission>, id: &str) -> BTreeSet<Permission> {
    let resolve = |permission: &Permission| match permission.source.as_str() {
        ITSELF => Permission { source: id.into(), ..permission.clone() },
        _ => permission.clone(),
    };
    permissions.iter().map(resolve).collect()
}

/// How much of the quota these take. A group counts for both IPv4 and IPv6.
fn size(permissions: &BTreeSet<Permission>) -> usize {
    let without = |separator| permissions.iter().filter(|permission| !permission.source.contains(separator)).count();
    without(':').max(without('.'))
}

/// `kept`, and as many of `wanted` as fit beside them. Those that admit a group come first, since without
/// its load balancer no new task gets healthy.
fn fitted(mut kept: BTreeSet<Permission>, wanted: &BTreeSet<Permission>, quota: usize) -> BTreeSet<Permission> {
    for permission in (wanted - &kept).into_iter().sorted_by_key(|permission| permission.source.contains('/')) {
        kept.insert(permission.clone());
        if size(&kept) > quota {
            kept.remove(&permission);
        }
    }
    kept
}

impl WantedGroup {
    /// What to have next, and what of it fits before anything is revoked.
    fn next(&self, live: &BTreeSet<Permission>, id: &str) -> (BTreeSet<Permission>, BTreeSet<Permission>) {
        let wanted = with_own_id(&self.permissions, id);
        let kept = match &self.retained {
            Retained::Nothing => live & &wanted,
            Retained::These(earlier) => live & &(&wanted | &with_own_id(earlier, id)),
            Retained::Everything => live.clone(),
        };
        let quota = USUAL_RULE_QUOTA.max(size(live)).max(size(&wanted));
        let next = fitted(kept, &wanted, quota);
        let early = &fitted(live.clone(), &next, quota) - live;
        (next, early)
    }
}

impl Resource for WantedGroup {
    type Live = LiveGroup;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveGroup>> {
        LiveGroup::named(&self.group.name, cx)
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<GroupOperation> {
        let index = (cx.owner().kind() == OwnerKind::Environment).then(|| cx.names().balancing_prefix());
        let step =
            Step::Create { description: cx.names().description(), index, permissions: self.permissions.clone(), tags };
        Ok(GroupOperation { key: (cx.placement.vpc_id.clone(), self.group.name.clone()), step })
    }

    fn update(&self, live: &LiveGroup, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<GroupOperation>> {
        let present = live.ingress.keys().cloned().collect();
        let (next, early) = self.next(&present, &live.id);
        let next = diff.field("ingress", &present, &next).unwrap_or(present.clone());
        let revoke = live.ingress.clone().into_iter().filter(|(permission, _)| !next.contains(permission)).collect();
        let (early, late) = (&next - &present).into_iter().partition(|permission| early.contains(permission));
        let lets_out = diff.differs("egress", live.lets_out, true);
        Ok(Some(live.operation(cx, Step::Update { id: live.id.clone(), early, revoke, late, lets_out })))
    }

    fn describe(&self) -> Value {
        let describe = |Ingress { protocol, ports: (from, to), source }: &Ingress| {
            let ports = if from == to { from.to_string() } else { format!("{from}-{to}") };
            match source {
                Source::Cidr(name) | Source::Group(Id { name, .. }) => format!("{protocol} {ports} from {name}"),
                Source::Peer(service) => format!("{protocol} {ports} from the service {service}"),
                Source::BalancerOf(group) => format!("{protocol} {ports} from the load balancer of {group}"),
            }
        };
        json!({"ingress": self.group.ingress.iter().map(describe).collect_vec()})
    }

    fn awaited_change(&self, live: &LiveGroup, _: &PlanContext) -> Option<&'static str> {
        let is_open = |(transport, port): &(Transport, i32)| {
            live.ingress.keys().any(|it| it.protocol == <&str>::from(transport) && it.ports == Some((*port, *port)))
        };
        (!self.group.awaited_ports.iter().all(is_open)).then_some("open its port")
    }
}

impl LiveGroup {
    pub fn named(name: &str, cx: &PlanContext) -> Eventually<Option<Self>> {
        Ok(cx.snapshot.get::<Self>(&(cx.placement.vpc_id.clone(), name.into()))?.map(Arc::unwrap_or_clone))
    }

    fn operation(&self, cx: &PlanContext, step: Step) -> GroupOperation {
        GroupOperation { key: (cx.placement.vpc_id.clone(), self.name.clone()), step }
    }
}

const GROUPS: Scope = Scope::of(&["ec2:{region}:{account}:security-group/*"]);

impl Live for LiveGroup {
    type Operation = GroupOperation;
    const ACTIONS: &[Actions] = &[
        ("ec2:DescribeNetworkInterfaces DescribeSecurityGroupRules DescribeSecurityGroups", Scope::ANY),
        // A shared VPC has the account of its owner in its ARN.
        ("ec2:CreateSecurityGroup", Scope::of(&["ec2:{region}:*:vpc/*"])),
        ("ec2:CreateSecurityGroup", GROUPS.being_tagged()),
        ("ec2:CreateTags", GROUPS.only_if(|_| json!({"StringEquals": {"ec2:CreateAction": "CreateSecurityGroup"}}))),
        ("ec2:AuthorizeSecurityGroupEgress AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress", GROUPS.tagged()),
        ("ec2:CreateTags DeleteSecurityGroup DeleteTags", GROUPS.tagged()),
    ];

    fn id(&self) -> Id {
        Id::new(
            if tags::name_a_workload(&self.tags) { Kind::SecurityGroup } else { Kind::LoadBalancerSecurityGroup },
            &self.name,
        )
    }

    fn output(&self) -> Output {
        output(&self.id)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let names = match cx.owner().kind() {
            OwnerKind::Service | OwnerKind::Job => BTreeSet::from([cx.names().base()]),
            OwnerKind::Environment => {
                let key = (cx.placement.vpc_id.clone(), cx.names().balancing_prefix());
                &cx.snapshot.names::<read::GroupNames>(&key)? | &cx.scope.balancer_names
            }
        };
        all_found(names.iter().map(|name| Self::named(name, cx)))
    }

    fn retag(&self, retag: Retag, cx: &PlanContext) -> Option<GroupOperation> {
        Some(self.operation(cx, Step::Retag { id: self.id.clone(), retag }))
    }

    fn delete(&self, cx: &PlanContext) -> GroupOperation {
        self.operation(cx, Step::Delete { id: self.id.clone(), owner: cx.owner().clone() })
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let request = search.aws.ec2.describe_security_groups().filters(ec2::filter("tag-key", [tags::INSTALLATION]));
        let pages = request.max_results(ec2::PAGE).pages(search.aws, "security groups").await?;
        let groups = pages.iter().flat_map(|page| page.security_groups()).filter_map(|group| {
            let tags = ec2::from_tags(group.tags());
            let is_shared = !tags::name_a_workload(&tags);
            let kind = if is_shared { Kind::LoadBalancerSecurityGroup } else { Kind::SecurityGroup };
            Unclaimed::tagged(kind, group.group_id()?, &tags)
        });
        Ok(groups.collect())
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn ranges(numbers: Range<u8>) -> BTreeSet<Permission> {
        numbers.map(|number| from(&format!("10.0.{number:03}.0/24"))).collect()
    }

    fn from(source: &str) -> Permission {
        Permission { protocol: "tcp".into(), ports: Some((80, 80)), source: source.into() }
    }

    #[test]
    fn what_older_tasks_need_stays_and_the_quota_is_never_passed() {
        let balancer = BTreeSet::from([from("sg-balancer")]);
        let earlier = |numbers| Retained::These(ranges(numbers));
        // What is live, wanted and retained; what it is to have next, and what is added before any revocation.
        let cases = [
            (ranges(0..2), ranges(2..3), earlier(0..2), ranges(0..3), ranges(2..3)),
            (ranges(0..2), ranges(2..3), earlier(1..2), ranges(1..3), ranges(2..3)),
            (ranges(0..2), ranges(2..3), Retained::Everything, ranges(0..3), ranges(2..3)),
            (ranges(0..0), ranges(2..3), earlier(0..2), ranges(2..3), ranges(2..3)),
            (ranges(0..35), ranges(35..70), earlier(0..35), ranges(0..60), ranges(35..60)),
            (ranges(0..60), ranges(35..70), Retained::Nothing, ranges(35..70), ranges(0..0)),
            (ranges(0..59), &ranges(60..70) | &balancer, earlier(0..59), &ranges(0..59) | &balancer, balancer.clone()),
        ];
        for (number, (live, permissions, retained, next, early)) in cases.into_iter().enumerate() {
            let group = SecurityGroup { name: "group".into(), ..Default::default() };
            assert_eq!(
                WantedGroup { group, permissions, retained }.next(&live, "sg-own"),
                (next, early),
                "case {number}"
            );
        }
    }
}
