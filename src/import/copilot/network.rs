//! `network.vpc`: the tasks' subnets and security groups.

use super::environment::Needs;
use super::field::Field;
use super::variables::imported;
use super::workload::Workload;
use crate::api::{Network, Route, SecurityGroupReference, StackOutput, StringMap, SubnetSelector};

/// The most that ECS gives to a task.
const MAX_SECURITY_GROUPS: usize = 5;
/// The export of the group whose members may reach each other, and which databases and file systems admit.
pub const ENVIRONMENT_GROUP: &str = "EnvironmentSecurityGroup";

pub fn convert(workload: &Workload, routes: &[Route], needs: &mut Needs) -> Network {
    let vpc = workload.get("network").get("vpc");
    let mut network = placement(workload, &vpc.get("placement"));
    let groups = vpc.get("security_groups");
    let reference = |output: StackOutput| SecurityGroupReference { stack_output: Some(output), ..Default::default() };
    let is_in_environment_group = groups.option("deny_default").flag() != Some(true);
    if is_in_environment_group {
        network.security_groups.push(reference(workload.application.stack().export(ENVIRONMENT_GROUP)));
    }
    for group in groups.short_for("groups").items() {
        match imported(&group) {
            Some(output) => network.security_groups.push(reference(output)),
            None => network.security_group_ids.extend(group.text()),
        }
    }
    let of_addons = workload.addons.security_groups.iter().map(|key| reference(workload.stack.addon_output(key)));
    network.security_groups.extend(of_addons);

    if network.security_groups.len() + network.security_group_ids.len() >= MAX_SECURITY_GROUPS {
        network.create_security_group = Some(false);
        let consequence = if routes.is_empty() {
            ""
        } else if is_in_environment_group {
            needs.in_environment_group.extend(routes.iter().filter_map(Route::load_balancer).map(Into::into));
            "; a new load balancer reaches them as a member of the environment's group"
        } else {
            "; one of them has to admit the load balancer"
        };
        groups.changed(format!("ECS allows five groups, so the tasks get none of their own{consequence}"));
    }
    network
}

/// Only tasks that are placed as `public` get an address.
fn placement(workload: &Workload, field: &Field) -> Network {
    if field.is_map() {
        let subnets = Some(subnets(workload, &field.get("subnets").required()));
        return Network { subnets, assign_public_ip: Some(false), ..Default::default() };
    }
    let is_public = field.choice(&[("public", true), ("private", false)]).unwrap_or(true);
    let export = workload.application.stack().export(if is_public { "PublicSubnets" } else { "PrivateSubnets" });
    Network { subnets_from: Some(export.into()), assign_public_ip: Some(is_public), ..Default::default() }
}

fn subnets(workload: &Workload, field: &Field) -> SubnetSelector {
    if !field.is_map() {
        return SubnetSelector { ids: field.texts(), tags: None };
    }
    let mut tags = StringMap::new();
    let mut has_alternatives = false;
    for (key, values) in field.get("from_tags").required().entries() {
        match values.texts().as_slice() {
            [value] => tags.extend([(key.into(), value.clone())]),
            _ => has_alternatives = true,
        }
    }
    if has_alternatives {
        field.changed("a tag can select by only one value here, so list the subnets' ids");
        let meaning = "each subnet that has the tags of network.vpc.placement.subnets.from_tags";
        let id = workload.application.placeholder(&format!("{} subnet id", workload.name), meaning);
        return SubnetSelector { ids: vec![id], tags: None };
    }
    SubnetSelector { ids: Vec::new(), tags: Some(tags) }
}
