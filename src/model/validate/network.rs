//! The tasks' subnets and security groups, and who may reach them.

use super::forbid;
use crate::api::{EcsServiceSpec, NetworkMode};
use crate::model::{Problems, firewall};

/// No tags at all would select whichever group happens to be the only one.
pub fn empty_selectors(spec: &EcsServiceSpec) -> Problems {
    let mut problems = Problems::default();
    for (index, group) in spec.network.iter().flat_map(|network| &network.security_groups).enumerate() {
        if group.tags.as_ref().is_some_and(|tags| tags.is_empty()) {
            problems.add(format!("spec.network.securityGroups[{index}].tags"), "give at least one tag");
        }
    }
    problems
}

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    let Some(network) = &spec.network else { return };
    let own_group = network.create_security_group != Some(false);
    let groups = network.security_group_ids.len();
    if spec.network_mode() != NetworkMode::Awsvpc {
        let fields = [
            ("subnets", network.subnets.is_some()),
            ("securityGroupIds", groups > 0),
            ("allowFrom", !network.allow_from.is_empty()),
        ];
        return forbid(
            problems,
            "spec.network",
            fields,
            "only the awsvpc network mode gives tasks a network of their own",
        );
    }
    let mut refuse = |field, wrong: bool, why| forbid(problems, "spec.network", [(field, wrong)], why);
    refuse("securityGroupIds", !own_group && groups == 0, "name a group, since createSecurityGroup is false");
    refuse("securityGroupIds", groups + usize::from(own_group) > 5, "ECS allows 5 groups, the service's own included");
    refuse(
        "allowFrom",
        !own_group && !network.allow_from.is_empty(),
        "it needs the service's own group, but createSecurityGroup is false",
    );
    let has_ports = spec.containers.iter().any(|container| !container.ports.is_empty());
    for (index, from) in network.allow_from.iter().enumerate() {
        let field = format!("spec.network.allowFrom[{index}]");
        problems.take(format!("{field}.cidr"), from.cidr.as_deref().map(firewall::cidr).transpose());
        forbid(
            problems,
            &field,
            [("ports", from.ports.is_empty() && !has_ports)],
            "list the ports, since no container declares any",
        );
    }
}
