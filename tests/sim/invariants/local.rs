//! Invariant 6: trouble stays local.
//!
//! Whatever becomes of other objects, a service is scaled and removed in time, and its tasks restart only for a cause of
//! its own, or to learn of a server. That it is repaired is part of the first invariant, and that it is released is part of the last.

use std::collections::BTreeMap;

use super::history::Service;
use super::{Excuses, Moment, Verdict, owner};
use crate::harness::*;

#[derive(Default)]
pub struct Local {
    /// By ECS service, its primary deployment.
    deployments: BTreeMap<String, u64>,
}

impl Local {
    pub fn check(&mut self, moment: &Moment, excuses: &Excuses) -> Verdict {
        if moment.change.is_none() {
            return moment.history.services.values().try_for_each(|service| check_progress(moment, service, excuses));
        }
        for ecs in moment.aws.services() {
            let before = self.deployments.insert(ecs.arn.to_owned(), ecs.deployment);
            let is_restarted = before.is_some_and(|it| it != ecs.deployment) && moment.operator_wrote("ecs").is_some();
            if is_restarted && let Some(service) = owner(moment.aws, ecs.arn).map(|it| &moment.history.services[it]) {
                let last_change = |it: &Service| excuses.touched_at(&it.name).max(Some(it.latest().applied));
                let servers = moment.history.services.values().filter(|it| may_call(service, it));
                let changed = servers.chain([service]).filter_map(last_change).max();
                // Damage may be noticed only after the operator has seemed to be at rest.
                let is_repair = excuses.touched_at(&service.name).is_some_and(|at| !excuses.has_had_fair_time(at));
                if service.rested > changed && !is_repair {
                    return Err(format!("the tasks of {} restart, though nothing of its own changed", service.name));
                }
            }
        }
        Ok(())
    }
}

/// Whether a service is a client of Service Connect that another admits, and so has to learn of its endpoints.
fn may_call(client: &Service, server: &Service) -> bool {
    let is_client = |from: &Value| match from["service"]["name"].as_str() {
        Some(name) => {
            client.name == format!("{}/{name}", from["service"]["namespace"].as_str().unwrap_or(server.namespace()))
        }
        None => from["securityGroupId"].is_string(),
    };
    let admits = |spec: &Value| {
        // Outside awsvpc the instances' firewall applies, which may admit anyone.
        let is_open = spec["networkMode"].as_str().map_or(spec["launchType"] == "EXTERNAL", |mode| mode != "awsvpc")
            || spec["network"]["createSecurityGroup"] == false
            || items(&spec["network"]["allowFrom"]).iter().any(is_client);
        is_open && spec["serviceConnect"]["services"].is_array()
    };
    client.in_force().any(|it| it.spec["serviceConnect"].is_object()) && server.in_force().any(|it| admits(&it.spec))
}

fn check_progress(moment: &Moment, service: &Service, excuses: &Excuses) -> Verdict {
    let latest = service.latest();
    let changed = excuses.touched_at(&service.name).map_or(latest.applied, |at| at.max(latest.applied));
    if service.is_gone || !excuses.has_had_fair_time(service.attended_since(changed)) {
        return Ok(());
    }
    if service.is_being_deleted() && !service.has_successor {
        return Err(format!("{} is still there after its deletion: {}", service.name, service.summary));
    }
    // A spec that is refused is not acted on at all, and an autoscaler chooses its own count.
    let is_acted_on = service.summary.is_ready || service.summary.stalled_for("RolledBack");
    let Some(count) = latest.count().filter(|_| is_acted_on && latest.spec["autoscaling"].is_null()) else {
        return Ok(());
    };
    let mut own = moment.aws.services().into_iter().filter(|it| owner(moment.aws, it.arn) == Some(&service.name));
    if !own.any(|it| it.is_active && it.desired == count) {
        return Err(format!("{} has not been scaled to {count}: {}", service.name, service.summary));
    }
    Ok(())
}
