//! What the operator would say about the objects, as far as it can be known without AWS.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use kube::ResourceExt;

use super::assumed::{self, Certificates};
use super::tenancy::{self, Namespace};
use super::{Finding, Located, Manifests, Severity};
use crate::api::{EcsEnvironment, EcsJobSpec, EcsServiceSpec, Metadata};
use crate::model::config::{self, Data, Source, SourceKind};
use crate::model::environment::ResolvedEnvironment;
use crate::model::files::{self, FileVolume};
use crate::model::limits::Usage;
use crate::model::names::WorkloadName;
use crate::model::needs::Needs;
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::{Problems, dependencies, lookups, validate, warnings};
use crate::planner::WorkloadObject;

impl Manifests {
    /// Every finding, those from reading included, by file and line.
    pub fn check(&self) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        for Located { object, origin } in &self.environments {
            let problems = validate::environment(&object.spec).err();
            findings.extend(origin.findings(Severity::Error, problems.unwrap_or_default()));
        }
        for Located { object, origin } in &self.workloads {
            let (errors, warnings) = self.check_workload(object);
            findings.extend(origin.findings(Severity::Error, errors));
            findings.extend(origin.findings(Severity::Warning, warnings));
        }
        findings.sort_by(|a, b| (&a.file, a.at).cmp(&(&b.file, b.at)));
        findings.into_iter().unique().collect()
    }

    /// The environments that services name and the files lack, so that their policy is not checked.
    pub fn missing_environments(&self) -> Vec<&str> {
        let with_tasks = self.workloads.iter().filter(|it| it.object.runs_from().is_none());
        let named = with_tasks.filter_map(|it| it.object.task_spec()).map(EcsServiceSpec::environment_name);
        named.filter(|name| self.environment(name).is_none()).sorted().dedup().collect()
    }

    /// Its errors and its warnings.
    fn check_workload(&self, object: &WorkloadObject) -> (Problems, Problems) {
        let Some(spec) = object.task_spec() else {
            return Default::default();
        };
        let mut warnings = warnings::service(spec);
        let annotations = object.service().map(|service| service.annotations().clone()).unwrap_or_default();
        let valid = match (object.job(), object.cron_job()) {
            (Some(job), _) => validate::job(&job.spec),
            (_, Some(cron_job)) => validate::cron_job(&cron_job.spec),
            _ => validate::service(spec),
        };
        let path = if object.cron_job().is_some() { validate::JOB_TEMPLATE } else { "spec" };
        let errors = match (valid, Overrides::of(spec, &annotations)) {
            (Ok(()), Ok(_)) if object.runs_from().is_some() => self.check_source(object).under(path),
            (Ok(()), Ok(overrides)) => self.check_tasks(object, spec, &overrides, &mut warnings).under(path),
            (valid, overrides) => merged([valid.err(), overrides.err()]),
        };
        let waits_for = |name: &WorkloadName| {
            let service = self.workload(name).and_then(WorkloadObject::service);
            service.map(|service| dependencies::of(&service.spec, &name.namespace)).unwrap_or_default()
        };
        let cycle =
            dependencies::cycle(&object.name(), waits_for).map(|cycle| Problems::one("spec.deployment.after", cycle));
        let mut warnings = warnings.under(path);
        if let Some(job) = object.job() {
            warnings.0.extend(warnings::job(&job.metadata).0);
        }
        (merged([Some(errors), cycle]), warnings)
    }

    /// For a job with `fromService`, if that service is among the files.
    fn check_source(&self, object: &WorkloadObject) -> Problems {
        let service = object.runs_from().and_then(|name| self.workload(&name)?.service());
        let job = object.job_spec();
        let mut problems = Problems::default();
        if let (Some(service), Some(EcsJobSpec { from_service: Some(from), task, .. })) = (service, job) {
            let container = validate::deciding_container(&service.spec, from.container.as_deref());
            problems.take("spec.fromService.container", container);
            let theirs = service.spec.environment_name();
            if task.environment_name.as_ref().is_some_and(|ours| ours != theirs) {
                problems.add(
                    "spec.environmentName",
                    format!("the EcsService {} is in the environment {theirs}", from.name),
                );
            }
        }
        problems
    }

    fn check_tasks(
        &self,
        object: &WorkloadObject,
        spec: &EcsServiceSpec,
        overrides: &Overrides,
        warnings: &mut Problems,
    ) -> Problems {
        let environment = self
            .environment(spec.environment_name())
            .map(|found| &found.object)
            .filter(|found| validate::environment_settings(&found.spec).is_ok());
        let with_valid_balancers = environment.filter(|found| validate::load_balancers(&found.spec).is_ok());
        let resolved = lookups::assume_anywhere(spec);
        let build = |certificates| {
            let environment = assumed::resolved_environment(&resolved, with_valid_balancers, certificates);
            self.build(object, &resolved, &environment, overrides).err()
        };
        // Only what is wrong either way is certain.
        let unbuildable = build(Certificates::Present).map(|Problems(mut problems)| {
            let otherwise = build(Certificates::Absent).unwrap_or_default();
            problems.retain(|it| otherwise.0.iter().any(|other| other.field == it.field));
            Problems(problems)
        });
        let denied = environment.and_then(|it| self.check_policy(object, spec, it, warnings).err());
        merged([unbuildable, denied])
    }

    fn build(
        &self,
        object: &WorkloadObject,
        spec: &EcsServiceSpec,
        environment: &ResolvedEnvironment,
        overrides: &Overrides,
    ) -> Result<(), Problems> {
        let namespace = object.meta().namespace.as_deref();
        let name = WorkloadName::new(object.kind(), namespace.unwrap_or("default"), object.meta().name());
        let owner = environment.owner.with_workload(name);
        let mut sources = assumed_sources(spec);
        sources.extend(self.sources(namespace, spec));
        let (config, _) = config::resolve(&owner, spec, &sources)?;
        let revision = Revision::new(owner, spec, environment, config)?;
        service::stack(&revision, overrides, Steps::Run)?;
        let usage = Usage::of(overrides.most_tasks().unwrap_or(1), [(&revision, &Needs::of(&revision))]);
        tenancy::check_limits(usage, &environment.spec, self.namespace_of(object))
    }

    fn namespace_of<'a>(&'a self, object: &'a WorkloadObject) -> Namespace<'a> {
        let name = object.meta().namespace.as_deref();
        let labels = if self.is_beside_a_cluster { None } else { name.and_then(|name| self.namespace_labels(name)) };
        Namespace { name, labels }
    }

    fn check_policy(
        &self,
        object: &WorkloadObject,
        spec: &EcsServiceSpec,
        environment: &EcsEnvironment,
        warnings: &mut Problems,
    ) -> Result<(), Problems> {
        let reported = self.environment(&environment.name_any()).and_then(|found| found.origin.status("accountId"));
        let mut environment = environment.spec.clone();
        environment.account_id = environment.account_id.or(reported.map(Into::into));
        let uncertain = tenancy::check(spec, &environment, self.namespace_of(object))?;
        warnings.0.extend(uncertain.0);
        Ok(())
    }
}

fn merged(problems: [Option<Problems>; 2]) -> Problems {
    Problems(problems.into_iter().flatten().flat_map(|it| it.0).collect())
}

/// A ConfigMap or Secret that is not among the files may be in the cluster, with every key needed.
fn assumed_sources(spec: &EcsServiceSpec) -> BTreeMap<Source, Arc<Data>> {
    let mut sources: BTreeMap<Source, Arc<Data>> =
        (config::sources(spec).into_iter()).map(|source| (source, Arc::default())).collect();
    let variables = spec.containers.iter().flat_map(|it| &it.env);
    for from in variables.filter_map(|it| it.value_from.as_ref()) {
        for (kind, reference) in
            [(SourceKind::ConfigMap, &from.config_map_key_ref), (SourceKind::Secret, &from.secret_key_ref)]
        {
            let Some(reference) = reference else { continue };
            let data = sources.entry((kind, reference.name.clone())).or_default();
            Arc::make_mut(data).values.insert(reference.key.clone(), Some(String::new()));
        }
    }
    for FileVolume { source, files, .. } in files::volumes(spec) {
        let keys = files.items.iter().map(|item| (item.key.clone(), Some(String::new())));
        Arc::make_mut(sources.entry(source).or_default()).values.extend(keys);
    }
    for (_, secret) in config::client_secrets(&spec.routes) {
        let data = sources.entry((SourceKind::Secret, secret.name.clone())).or_default();
        Arc::make_mut(data).values.insert(secret.key.clone(), Some("assumed".into()));
    }
    sources
}
