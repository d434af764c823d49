//! An environment's status.

use itertools::Itertools;

use super::{Planner, events};
use crate::api::{
    ConditionDetail, EcsEnvironmentSpec, EcsEnvironmentStatus, Kind, LoadBalancerStatus, Metadata, Reason,
    ResourceStatus, annotation,
};
use crate::model::environment::ResolvedEnvironment;
use crate::model::validate;
use crate::planner::status::{self, Conditions, Readiness};
use crate::planner::{Inputs, Report, ResourceReport};

impl Planner<'_> {
    /// A zone that has left the spec is known only by its records here, so they stay until a search has ended.
    fn resources(&self) -> Vec<ResourceStatus> {
        let previous = &self.inputs.status.resources;
        let mut resources = status::resources(self.report.as_ref(), previous);
        if self.report.as_ref().is_some_and(|report| !report.is_searched()) {
            let is_unlisted = |old: &&ResourceStatus| resources.iter().all(|new| new.id != old.id);
            let unlisted = previous.iter().filter(|old| old.kind == Kind::DnsRecord).filter(is_unlisted);
            let room = status::MAX_RESOURCES.saturating_sub(resources.len());
            resources.extend(unlisted.take(room).cloned().collect_vec());
        }
        resources
    }

    /// One that this pass has not reached stays as it was.
    pub(super) fn load_balancers(&self, report: &Report, resolved: &ResolvedEnvironment) -> Vec<LoadBalancerStatus> {
        let known = &self.status.load_balancers;
        let found = |name: &String| {
            let in_aws = resolved
                .existing
                .get(name)
                .map_or_else(|| resolved.names().balancing(name), |existing| existing.name.clone());
            match report
                .resources()
                .find(|resource| resource.id.kind == Kind::LoadBalancer && resource.id.name == in_aws)
            {
                Some(ResourceReport { output: Some(output), .. }) => status::load_balancer(name, output),
                Some(ResourceReport { action: Some(_), .. }) => None,
                None if report.is_searched() => None,
                _ => known.iter().find(|balancer| balancer.name == *name).cloned(),
            }
        };
        let named = resolved.spec.load_balancers().into_iter().map(|balancer| balancer.name);
        named
            .chain(known.iter().map(|balancer| balancer.name.clone()))
            .unique()
            .filter_map(|name| found(&name))
            .collect()
    }

    pub(super) fn readiness(&self, report: &Report, spec: &EcsEnvironmentSpec) -> Option<Readiness> {
        if self.inputs.common.meta.is_deleted() {
            let holders = self.holders();
            if !holders.is_empty() {
                let names = holders.iter().take(5).join(", ");
                let message = format!(
                    "It is still in use, so first delete its services and jobs ({} in all): {names}",
                    holders.len()
                );
                return Some(Readiness::Reconciling(ConditionDetail::new(Reason::DeletionBlocked, message)));
            }
        } else if let Err(problems) = validate::load_balancers(spec) {
            // A load balancer that nothing uses is not in the report.
            return Some(Readiness::Stalled(ConditionDetail::new(Reason::InvalidSpec, problems)));
        }
        let when_ready = if report.wanted.is_empty() {
            "No service needs anything yet"
        } else {
            "Everything that its services share is in place"
        };
        match (Readiness::of(report, when_ready)?, &self.preflight) {
            (Readiness::Ready(_), Some(Err(failed))) => Some(Readiness::Stalled(failed.clone())),
            (Readiness::Ready(_), None) => None,
            (readiness, _) => Some(readiness),
        }
    }

    pub(super) fn report(&mut self, readiness: Readiness) {
        let Inputs { meta, now, installation, .. } = self.inputs.common;
        let previous = self.inputs.status;
        let mut conditions = Conditions::new(&previous.conditions, meta.generation(), now, &readiness);
        match &self.preflight {
            Some(Ok(passed)) => conditions.set("PreflightPassed", true, passed),
            Some(Err(failed)) => conditions.set("PreflightPassed", false, failed),
            None if readiness.detail().reason == Reason::PreflightFailed => {
                conditions.set("PreflightPassed", false, readiness.detail())
            }
            None => drop(conditions.keep(|name| name == "PreflightPassed")),
        }
        events::report(self.inputs, &mut conditions);
        match self.inputs.stretched.as_deref() {
            Some([]) => {}
            Some(tables) => {
                let message = format!(
                    "AWS's rate limits slow the reading of {}; raise --aws-rate-factor or the intervals",
                    tables.join(", ")
                );
                conditions.set("IntervalsStretched", true, &ConditionDetail::new(Reason::RateLimited, message));
            }
            None => drop(conditions.keep(|name| name == "IntervalsStretched")),
        }
        match self.unknown.as_deref() {
            Some([]) => {}
            Some(services) => {
                let message = format!(
                    "Nothing unused is removed until it is known what these running services need; see their status: {}",
                    services.iter().take(5).join(", ")
                );
                conditions.set("PruningHeld", true, &ConditionDetail::new(Reason::Warning, message));
            }
            None => drop(conditions.keep(|name| name == "PruningHeld")),
        }
        conditions.set_kinds(self.report.as_ref());

        let status = EcsEnvironmentStatus {
            observed_generation: Some(meta.generation()),
            installation_id: Some(installation.into()),
            default_permissions_boundary_arn: self.inputs.default_boundary.map(Into::into),
            services: Some(self.dependents.named_by as i32),
            jobs: (self.dependents.jobs > 0).then_some(self.dependents.jobs as i32),
            resources: self.resources(),
            last_handled_reconcile: meta.annotation(annotation::RECONCILE).or(previous.last_handled_reconcile.clone()),
            conditions: conditions.list,
            ..self.status.clone()
        };
        self.decision.status = (status != *previous).then_some(status);
        self.decision.readiness = Some(readiness);
    }
}
