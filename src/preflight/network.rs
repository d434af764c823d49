//! Checks of subnets and security groups.

use itertools::Itertools;

use super::{Preflight, Verdict, balancers_of};
use crate::api::{EcsServiceSpec, NetworkMode};
use crate::inventory::{Eventually, if_readable};
use crate::model::environment::{PlacedBalancer, ResolvedEnvironment};
use crate::model::network::Egress;
use crate::resources::named_target_group::NamedTargetGroup;
use crate::resources::security_group::GroupExists;

impl Preflight<'_> {
    /// Checks the subnets of a service's tasks, or without a service the environment's own.
    pub fn subnets(&mut self, resolved: &ResolvedEnvironment, service: Option<&EcsServiceSpec>) -> Option<()> {
        if service.is_some_and(|spec| spec.network_mode() != NetworkMode::Awsvpc) {
            return Some(());
        }
        let own = service.and_then(|spec| spec.network.clone()).unwrap_or_default();
        let selected = resolved
            .task_subnets(service.unwrap_or(&EcsServiceSpec::default()))
            .map_err(|problem| format!("{problem}; correct network.subnets"));
        let subnets = self.check("task subnets", Ok(selected))?;
        let public_ip = resolved.assigns_public_ip(own.assign_public_ip, &subnets);
        if service.is_none() {
            let kind = if public_ip { "with public IP addresses" } else { "without public IP addresses" };
            let ids = subnets.iter().map(|subnet| &subnet.id).join(", ");
            self.add(format!("tasks run {kind}, in {ids}"), Verdict::Passed, "fine");
        }
        let closed = subnets
            .iter()
            .filter(|it| it.egress == Egress::None || (it.egress == Egress::InternetGateway && !public_ip))
            .map(|it| &it.id)
            .join(", ");
        if !closed.is_empty() && !resolved.vpc.has_registry_endpoint && service.is_none_or(EcsServiceSpec::on_fargate) {
            let fix = "add a NAT gateway or VPC endpoints, or use public subnets with assignPublicIp";
            self.add("a way out to pull images", Verdict::Warning, format!("tasks in {closed} have none; {fix}"));
        }
        Some(())
    }

    /// Checks that a service's load balancers are as the environment says, and reach all of its tasks.
    pub fn zones(&mut self, resolved: &ResolvedEnvironment, spec: &EcsServiceSpec) {
        for balancer in balancers_of(spec, self.environment).iter().filter(|balancer| balancer.existing.is_none()) {
            if let Err(problem) = resolved.check_unchanged(balancer) {
                self.add(format!("load balancer {}", balancer.name), Verdict::Failed, problem);
            }
        }
        if let Err(problem) = resolved.check_zones(spec) {
            self.add("task subnets", Verdict::Failed, problem);
        }
    }

    /// By `targetGroupArn`, the load balancer in front of it. One that cannot be read is done without.
    pub fn attached_balancers(&self, spec: &EcsServiceSpec) -> Eventually<Vec<(String, PlacedBalancer)>> {
        let mut found = Vec::new();
        for arn in spec.routes.iter().filter_map(|route| route.target_group_arn.as_ref()) {
            let balancer = if_readable(NamedTargetGroup::balancer(&self.snapshot, arn))?.flatten();
            found.extend(balancer.map(|balancer| (arn.clone(), balancer.placed())));
        }
        Ok(found)
    }

    pub(super) fn security_group(&mut self, id: &str, resolved: Option<&ResolvedEnvironment>) {
        let found = self
            .snapshot
            .get::<GroupExists>(&id.into())
            .map(|group| group.filter(|group| resolved.is_none_or(|it| it.vpc.id == group.0)));
        self.exists(format!("security group {id}"), found, "name a group of the environment's VPC");
    }
}
