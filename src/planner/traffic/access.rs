//! What tasks may do and who may reach them, while those of several revisions run.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Earlier, Previous};
use crate::inventory::{Eventually, all_found};
use crate::model::stack::{Id, Output, Stack};
use crate::model::wanted::{Ingress, Role, SecurityGroup, Source};
use crate::resources::named_target_group::NamedTargetGroup;
use crate::resources::role::WantedRole;
use crate::resources::security_group::{ITSELF, LiveGroup, Permission, WantedGroup};
use crate::resources::{PlanContext, Retained};

/// Statements that today's policy forbids are not kept, since that would take writing them again.
pub fn role(role: &Role, previous: &Previous) -> WantedRole {
    let retained = match previous {
        Previous::Unknown => Retained::Everything,
        Previous::Known(revisions) if revisions.is_empty() => Retained::Nothing,
        Previous::Known(revisions) => {
            let mut statements = Vec::new();
            let mut policies = BTreeSet::new();
            for earlier in revisions {
                for old in earlier.stack.wants::<Role>().filter(|old| old.name == role.name) {
                    statements.extend(
                        old.statements
                            .iter()
                            .filter(|statement| earlier.is_permitted || statement["Effect"] == "Deny")
                            .cloned(),
                    );
                    policies.extend(old.policy_arns.iter().cloned());
                }
            }
            Retained::These((statements, policies))
        }
    };
    WantedRole { role: role.clone(), retained }
}

pub fn security_group(group: &SecurityGroup, previous: &Previous, cx: &PlanContext) -> Eventually<WantedGroup> {
    let retained = match previous {
        Previous::Unknown => Retained::Everything,
        Previous::Known(revisions) if revisions.is_empty() => Retained::Nothing,
        Previous::Known(revisions) => {
            let mut needed = BTreeSet::new();
            for Earlier { stack, .. } in revisions {
                for old in stack.wants::<SecurityGroup>().filter(|old| old.name == group.name) {
                    needed.extend(permissions(old, stack, cx)?);
                }
            }
            Retained::These(needed)
        }
    };
    Ok(WantedGroup { group: group.clone(), permissions: permissions(group, cx.stack, cx)?, retained })
}

fn permissions(group: &SecurityGroup, stack: &Stack, cx: &PlanContext) -> Eventually<BTreeSet<Permission>> {
    let each = all_found(group.ingress.iter().map(|rule| permissions_for(rule, stack, cx).map(Some)))?;
    Ok(each.into_iter().flatten().collect())
}

fn permissions_for(rule: &Ingress, stack: &Stack, cx: &PlanContext) -> Eventually<Vec<Permission>> {
    let mut ports = vec![rule.ports];
    let sources = match &rule.source {
        Source::Cidr(range) => vec![range.clone()],
        Source::Group(id) => vec![group_id(id, stack, cx)?],
        Source::Peer(service) if cx.owner().workload.as_ref() == Some(service) => vec![ITSELF.into()],
        Source::Peer(service) => {
            let peer = cx.owner().with_workload(service.clone());
            let group = LiveGroup::named(&peer.names(&cx.placement.location.region).base(), cx)?;
            Vec::from_iter(group.filter(|group| peer.owns(&group.tags)).map(|group| group.id))
        }
        // Both requests and health checks reach the tasks through someone else's target group.
        Source::BalancerOf(target_group) => {
            let checked = cx.snapshot.get::<NamedTargetGroup>(target_group)?.and_then(|group| group.health_check_port);
            ports.extend(checked.map(|port| (port, port)));
            NamedTargetGroup::balancer(&cx.snapshot, target_group)?
                .into_iter()
                .flat_map(|balancer| balancer.security_groups)
                .collect()
        }
    };
    let permission = |(ports, source)| Permission { protocol: rule.protocol.into(), ports: Some(ports), source };
    Ok(ports.into_iter().cartesian_product(sources).map(permission).collect())
}

/// A group that only an earlier revision's `stack` names is not among the walk's outputs.
fn group_id(id: &Id, stack: &Stack, cx: &PlanContext) -> Eventually<String> {
    if let Some(known) = cx.existing(id).or(stack.want::<Output>(id).map(|external| external.id.as_str())) {
        return Ok(known.into());
    }
    Ok(LiveGroup::named(&id.name, cx)?.map_or_else(|| id.stand_in(), |group| group.id))
}
