//! What the operator would say about the objects, as far as it can be known without AWS.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use kube::ResourceExt;

use super::assumed::{self, Certificates};
use super::tenancy::{self, Namespace};
use super::{Finding, Located, Manifests, Severity};
use crate::api::{EcsEnvironment, EcsService, EcsServiceSpec};
use crate::model::config::{self, Data, Source, SourceKind};
use crate::model::environment::ResolvedEnvironment;
use crate::model::limits::Usage;
use crate::model::names::ServiceName;
use crate::model::needs::Needs;
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::{Problems, validate, warnings};

impl Manifests {
    /// Every finding, those from reading included, by file and line.
    pub fn check(&self) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        for Located { object, origin } in &self.environments {
            let problems = validate::environment(&object.spec).err();
            findings.extend(origin.findings(Severity::Error, problems.unwrap_or_default()));
        }
        for Located { object, origin } in &self.services {
            let mut warnings = warnings::service(&object.spec);
            let errors = self.check_service(object, &mut warnings);
            findings.extend(origin.findings(Severity::Error, errors));
            findings.extend(origin.findings(Severity::Warning, warnings));
        }
        findings.sort_by(|a, b| (&a.file, a.at).cmp(&(&b.file, b.at)));
        findings.into_iter().unique().collect()
    }

    /// The environments that services name and the files lack, so that their policy is not checked.
    pub fn missing_environments(&self) -> Vec<&str> {
        let named = self.services.iter().map(|it| it.object.spec.environment_name());
        named.filter(|name| self.environment(name).is_none()).sorted().dedup().collect()
    }

    fn check_service(&self, service: &EcsService, warnings: &mut Problems) -> Problems {
        let spec = &service.spec;
        let overrides = Overrides::of(spec, service.annotations());
        let overrides = match (validate::service(spec), overrides) {
            (Ok(()), Ok(overrides)) => overrides,
            (a, b) => return merged([a.err(), b.err()]),
        };
        let environment = self
            .environment(spec.environment_name())
            .map(|found| &found.object)
            .filter(|found| validate::environment_settings(&found.spec).is_ok());
        let with_valid_balancers = environment.filter(|found| validate::load_balancers(&found.spec).is_ok());
        let build = |certificates| {
            let setting = assumed::setting(spec, with_valid_balancers, certificates);
            self.build(service, &setting, &overrides).err()
        };
        // Only what is wrong either way is certain.
        let unbuildable = build(Certificates::Present).map(|Problems(mut problems)| {
            let otherwise = build(Certificates::Absent).unwrap_or_default();
            problems.retain(|it| otherwise.0.iter().any(|other| other.field == it.field));
            Problems(problems)
        });
        let denied = environment.and_then(|it| self.check_policy(service, it, warnings).err());
        merged([unbuildable, denied])
    }

    fn build(
        &self,
        service: &EcsService,
        setting: &ResolvedEnvironment,
        overrides: &Overrides,
    ) -> Result<(), Problems> {
        let (spec, namespace) = (&service.spec, service.metadata.namespace.as_deref());
        let name = ServiceName::new(namespace.unwrap_or("default"), &service.name_any());
        let owner = setting.owner.with_service(name);
        let mut sources = assumed_sources(spec);
        sources.extend(self.sources(namespace, spec));
        let (config, _) = config::resolve(&owner, spec, &sources)?;
        let revision = Revision::new(owner, spec, setting, config)?;
        service::stack(&revision, overrides, Steps::Run)?;
        let usage = Usage::of(overrides.most_tasks().unwrap_or(1), [(&revision, &Needs::of(&revision))]);
        tenancy::check_limits(usage, &setting.spec, self.namespace_of(service))
    }

    fn namespace_of<'a>(&'a self, service: &'a EcsService) -> Namespace<'a> {
        let name = service.metadata.namespace.as_deref();
        let labels = name.and_then(|name| self.namespace_labels(name)).filter(|_| !self.is_beside_a_cluster);
        Namespace { name, labels }
    }

    fn check_policy(
        &self,
        service: &EcsService,
        environment: &EcsEnvironment,
        warnings: &mut Problems,
    ) -> Result<(), Problems> {
        let reported = self.environment(&environment.name_any()).and_then(|found| found.origin.status("accountId"));
        let mut environment = environment.spec.clone();
        environment.account_id = environment.account_id.or(reported.map(Into::into));
        let uncertain = tenancy::check(&service.spec, &environment, self.namespace_of(service))?;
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
            Arc::make_mut(data).insert(reference.key.clone(), Some(String::new()));
        }
    }
    sources
}
