//! Resolving what a spec refers to, which with the spec makes a revision.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::context::WorkloadContext;
use super::{Workload, WorkloadPlanner};
use crate::api::{ConditionDetail, EcsServiceSpec, Metadata, NetworkMode, Reason};
use crate::inventory::{Eventually, NotYet, all_found};
use crate::model::Problems;
use crate::model::certificates::Names;
use crate::model::config::{self, SecretCopy, Unresolved};
use crate::model::environment::{Balancer, ResolvedEnvironment, cluster_name};
use crate::model::lookups::Resolved;
use crate::model::policy::{Permit, Tenant};
use crate::model::revision::{self, Config, Revision, service_name};
use crate::model::validate;
use crate::planner::{Mode, invalid, passed};
use crate::preflight::{self, Preflight, Verdict};
use crate::resources::certificate::GivenCertificate;
use crate::resources::secret::CurrentVersion;
use crate::rollout::evidence::LiveService;
use crate::rollout::history::History;
use crate::rollout::network;
use crate::runtime::Timing;

/// The revision that the spec asks for today.
pub struct Candidate {
    pub revision: Revision,
    pub resolved: ResolvedEnvironment,
    pub copy: Option<SecretCopy>,
}

/// The versions of the copied Secrets that the revisions in use have, starting with the newest one's.
pub fn secret_versions(history: &History) -> Vec<String> {
    let in_use = history.entries().iter().rev().filter_map(|entry| entry.content.as_ref());
    in_use.filter_map(|content| content.stored.revision.config.copy_version.clone()).collect()
}

impl WorkloadContext<'_> {
    /// The environment as this service sees it, if its policy lets the service in.
    pub(super) fn resolve_environment(&self) -> Eventually<ResolvedEnvironment> {
        let name = &self.owner.environment;
        validate::environment_settings(&self.environment.spec)
            .map_err(|problems| invalid(Problems::one(format!("EcsEnvironment {name}"), problems)))?;
        // Before anything is looked up, so that a tenant learns nothing of what it may not name.
        self.check_policy(self.spec, &[])?;

        let default_subnets = self.default_subnets();
        let mut preflight = Preflight::new(self.snapshot.clone(), &self.owner, &self.environment.spec);
        let mut found =
            preflight.resolve(&preflight::balancers_of(self.spec, &self.environment.spec), self.wants_records());
        let attached = preflight.attached_balancers(self.spec);
        if let Some(resolved) = &mut found {
            resolved.placed.extend(attached?);
            resolved.default_subnets = default_subnets?;
            resolved.held = self.held_balancers();
            resolved.certificates = self.given_certificates()?;
        }
        if let Some(change) = found
            .as_ref()
            .zip(self.history.needs().first())
            .and_then(|(resolved, needs)| resolved.placement().moved_from(&needs.placement))
        {
            return Err(NotYet::stalled(Reason::EnvironmentChanged, change));
        }
        let Some(resolved) = found.clone().filter(|resolved| preflight.subnets(resolved, Some(self.spec)).is_some())
        else {
            return Err(match preflight.summary(Verdict::Failed) {
                Some(_) => self.preflight(found.as_ref()).err().unwrap_or(NotYet::Reading),
                None if preflight.is_reading => NotYet::Reading,
                None => preflight.unreadable.map_or(NotYet::Reading, NotYet::Unreadable),
            });
        };
        Ok(resolved)
    }

    /// The default that the service has, or else that the environment's other services have.
    fn default_subnets(&self) -> Eventually<BTreeSet<String>> {
        let by_service = self.spec.network.as_ref().is_some_and(|network| network.subnets.is_some());
        let by_environment = self.environment.spec.network.as_ref().is_some_and(|network| network.subnets.is_some());
        if by_service || by_environment || self.spec.network_mode() != NetworkMode::Awsvpc {
            return Ok(BTreeSet::new());
        }
        if let Some(own) = network::default_subnets(self.history) {
            return Ok(own.clone());
        }
        // One that was restored or retained has no history, but runs somewhere.
        if self.history.newest().is_none() && self.inputs.name.kind.is_service() {
            let region = &self.snapshot.location.region;
            let cluster = cluster_name(&self.environment.spec, self.owner.shared().names(region));
            let live =
                self.snapshot.get::<LiveService>(&(cluster, service_name(self.spec, self.owner.names(region))))?;
            let ours = live.filter(|live| !live.draining && self.owner.owns(&live.tags));
            if let Some(network) = ours.as_ref().and_then(|live| live.config.network.as_ref()) {
                return Ok(network.subnets.iter().cloned().collect());
            }
        }
        Ok(self.inputs.common.peers.default_subnets(&self.owner.environment))
    }

    /// An invalid load balancer is left as it is, so its spec must not make a new revision.
    fn held_balancers(&self) -> BTreeMap<String, Balancer> {
        let mut balancers =
            self.history.latest_revision().map(|revision| revision.balancers.clone()).unwrap_or_default();
        balancers.retain(|name, _| validate::load_balancer(&self.environment.spec, name).is_err());
        balancers
    }

    fn wants_records(&self) -> bool {
        let issues = self.environment.spec.issues_certificates();
        self.spec
            .routes_with_previews()
            .any(|(_, route)| !route.hosts.is_empty() && (issues || route.dns != Some(false)))
    }

    /// By ARN, the names of the certificates that may spare a host one of its own.
    fn given_certificates(&self) -> Eventually<BTreeMap<String, Names>> {
        if !self.environment.spec.issues_certificates() {
            return Ok(BTreeMap::new());
        }
        let balancers = preflight::balancers_of(self.spec, &self.environment.spec);
        let of_routes = self.spec.routes.iter().flat_map(|route| &route.certificate_arns);
        let arns = balancers.iter().flat_map(|it| &it.certificate_arns).chain(of_routes).unique();
        let names =
            |arn: &String| Ok(self.snapshot.get::<GivenCertificate>(arn)?.map(|it| (arn.clone(), it.names.clone())));
        Ok(all_found(arns.map(names))?.into_iter().collect())
    }

    pub fn check_policy(&self, spec: &EcsServiceSpec, selected_subnets: &[String]) -> Eventually<()> {
        self.with_permit(|permit| permit.check(spec, selected_subnets))
    }

    pub(super) fn with_permit(&self, check: impl FnOnce(Permit) -> Result<(), Problems>) -> Eventually<()> {
        let location = &*self.snapshot.location;
        let namespace = &self.inputs.name.namespace;
        let cluster = cluster_name(&self.environment.spec, self.owner.shared().names(&location.region));
        let tenant = Tenant { namespace, labels: self.inputs.namespace_labels, location, cluster: &cluster };
        Permit::new(&self.environment.spec, &tenant)
            .and_then(check)
            .map_err(|problems| NotYet::stalled(Reason::PolicyDenied, problems))
    }

    /// A recorded revision is input from its namespace like any spec, so today's policy applies to it.
    pub fn check_revision(&self, revision: &Revision) -> Eventually<()> {
        let selector = revision.spec.network.as_ref().and_then(|network| network.subnets.as_ref());
        let selects_by_tags = selector.is_some_and(|selector| selector.tags.is_some());
        let selected = if selects_by_tags { Vec::from_iter(revision.subnets.clone()) } else { Vec::new() };
        self.check_policy(&revision.spec, &selected)
    }

    /// Runs every check. They are repeated while they fail, so the service proceeds once the cause is gone.
    pub fn preflight(&self, resolved: Option<&ResolvedEnvironment>) -> Eventually<ConditionDetail> {
        let mut preflight = Preflight::new(
            self.snapshot.every(self.timing().status).no_older_than(Timing::FRESHNESS * 2),
            &self.owner,
            &self.environment.spec,
        );
        let balancers = preflight::balancers_of(self.spec, &self.environment.spec);
        preflight.resolve(&balancers, self.wants_records());
        if preflight.is_in_right_account() {
            // A missing zone or listener must not hide what is wrong with the subnets.
            let network = preflight.resolve(&[], false);
            let resolved = resolved.or(network.as_ref());
            if let Some(resolved) = resolved {
                preflight.subnets(resolved, Some(self.spec));
                preflight.zones(resolved, self.spec);
            }
            preflight.shared(resolved, &balancers);
            preflight.service(resolved, self.spec);
            let serving = self.history.fallback().and_then(|entry| entry.content.as_ref());
            preflight.secrets(self.spec, serving.map(|content| &content.stored.revision.spec));
            // The credentials of a plan say nothing about what the operator may do.
            if self.inputs.common.mode != Mode::Preview {
                preflight.permissions(Some((&self.owner, self.spec)));
            }
        }
        match preflight.summary(Verdict::Failed) {
            _ if preflight.is_reading => Err(NotYet::Reading),
            Some(problems) => Err(NotYet::stalled(Reason::PreflightFailed, problems)),
            None => Ok(passed(&preflight)),
        }
    }

    /// Adds the current version of each secret and parameter with `restartOnChange`.
    fn add_watched_versions(&self, config: &mut Config) -> Eventually<()> {
        let variables = self.spec.containers.iter().flat_map(|container| &container.env);
        let watched = variables.filter_map(|variable| variable.value_from.as_ref()).filter_map(|from| {
            let secret = from
                .aws_secret
                .as_ref()
                .filter(|secret| secret.restart_on_change == Some(true))
                .map(|secret| &secret.arn);
            let parameter = from.aws_parameter.as_ref().filter(|parameter| parameter.restart_on_change == Some(true));
            secret.or(parameter.map(|parameter| &parameter.name))
        });
        for (name, version) in Vec::from_iter(watched.map(|name| (name, self.snapshot.get::<CurrentVersion>(name)))) {
            let before = self.history.newest().and_then(|entry| {
                let recorded = entry.content.as_ref()?.stored.revision.config.watched.get(name)?;
                Some((recorded.as_str(), entry.attempt.asked))
            });
            config.watched.insert(name.clone(), version?.map(|version| version.to_record(before)).unwrap_or_default());
        }
        Ok(())
    }
}

impl<'a, W: Workload<'a>> WorkloadPlanner<'a, W> {
    pub fn candidate(&mut self, context: &WorkloadContext) -> Eventually<Candidate> {
        self.inputs.await_namespace()?;
        let resolved = self.resolve_references(context, context.spec)?;
        self.found(Reason::UnresolvedReference);
        let Some(Resolved { spec, answers, .. }) = resolved else {
            return self.candidate_with(context, |planner| planner.config(context));
        };
        self.decision.references = answers;
        self.candidate_with(&context.with_spec(&spec), |planner| {
            let (config, copy) = planner.config(context)?;
            Ok((Config { written_spec: revision::written_spec(context.spec, &spec), ..config }, copy))
        })
    }

    /// `config` is asked only once the policy has allowed the spec.
    pub fn candidate_with(
        &mut self,
        context: &WorkloadContext,
        config: impl FnOnce(&mut Self) -> Eventually<(Config, Option<SecretCopy>)>,
    ) -> Eventually<Candidate> {
        self.inputs.await_namespace()?;
        let resolved = context.resolve_environment()?;
        let (mut config, mut copy) = config(self)?;
        if let Some(copy) = &mut copy {
            let (recorded, uid) = (secret_versions(context.history), self.inputs.common.meta.uid());
            let version =
                self.admission.fingerprints.version_of(copy, &recorded, uid, &context.owner, &context.snapshot)?;
            copy.assign(version, &mut config);
        }
        context.add_watched_versions(&mut config)?;
        let revision = Revision::new(context.owner.clone(), context.spec, &resolved, config).map_err(invalid)?;
        let revision = network::keep(revision, &resolved, context.history);
        context.check_revision(&revision)?;
        Ok(Candidate { revision, resolved, copy })
    }

    fn config(&mut self, context: &WorkloadContext) -> Eventually<(Config, Option<SecretCopy>)> {
        let sources = self.inputs.sources.clone()?;
        let resolved = config::resolve(&context.owner, context.spec, sources).map_err(|fault| match fault {
            Unresolved::Missing(problems) => self.missing(Reason::ConfigNotFound, problems.to_string()),
            Unresolved::Invalid(problems) => invalid(problems),
        })?;
        self.found(Reason::ConfigNotFound);
        Ok(resolved)
    }
}
