//! The objects as the watches last showed them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Resource, ResourceExt};

use super::api_server::{Scope, scopes};
use crate::api::StringMap;
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::planner::{CronJobObject, EnvironmentObject, JobObject, ServiceObject, WorkloadObject};

pub struct Objects {
    pub services: Stores<ServiceObject>,
    pub jobs: Stores<JobObject>,
    pub cron_jobs: Stores<CronJobObject>,
    environments: Store<EnvironmentObject>,
    namespaces: Store<Namespace>,
}

/// The objects of one kind, in each namespace that is watched.
pub struct Stores<K: Resource<DynamicType = ()> + 'static>(BTreeMap<Scope, Store<K>>);

/// The writing ends of [`Objects`].
pub struct Writers {
    pub services: Vec<(Scope, Writer<ServiceObject>)>,
    pub jobs: Vec<(Scope, Writer<JobObject>)>,
    pub cron_jobs: Vec<(Scope, Writer<CronJobObject>)>,
    pub environments: Writer<EnvironmentObject>,
    pub namespaces: Writer<Namespace>,
}

impl<K: Resource<DynamicType = ()> + Clone> Stores<K> {
    fn new(namespaces: &[String]) -> (Self, Vec<(Scope, Writer<K>)>) {
        let writers = Vec::from_iter(scopes(namespaces).into_iter().map(|scope| (scope, Writer::default())));
        (Self(writers.iter().map(|(scope, writer)| (scope.clone(), writer.as_reader())).collect()), writers)
    }

    pub fn get(&self, name: &WorkloadName) -> Option<Arc<K>> {
        let store = self.0.get(&None).or_else(|| self.0.get(&Some(name.namespace.clone())))?;
        store.get(&ObjectRef::new(&name.name).within(&name.namespace))
    }

    fn all(&self) -> impl Iterator<Item = Arc<K>> {
        self.0.values().flat_map(Store::state)
    }

    async fn ready(&self) {
        for store in self.0.values() {
            store.wait_until_ready().await.ok();
        }
    }
}

impl Objects {
    pub fn new(namespaces: &[String]) -> (Self, Writers) {
        let (services, jobs, cron_jobs) = (Stores::new(namespaces), Stores::new(namespaces), Stores::new(namespaces));
        let writers = Writers {
            services: services.1,
            jobs: jobs.1,
            cron_jobs: cron_jobs.1,
            environments: Writer::default(),
            namespaces: Writer::default(),
        };
        let objects = Self {
            services: services.0,
            jobs: jobs.0,
            cron_jobs: cron_jobs.0,
            environments: writers.environments.as_reader(),
            namespaces: writers.namespaces.as_reader(),
        };
        (objects, writers)
    }

    /// Those of these kinds in one namespace or in all, in the order of their names.
    pub fn workloads(&self, kinds: &[WorkloadKind], namespace: Option<&str>) -> Vec<WorkloadObject> {
        let mut all = Vec::new();
        for kind in kinds {
            match kind {
                WorkloadKind::Service => all.extend(self.services.all().map(WorkloadObject::Service)),
                WorkloadKind::Job => all.extend(self.jobs.all().map(WorkloadObject::Job)),
                WorkloadKind::CronJob => all.extend(self.cron_jobs.all().map(WorkloadObject::CronJob)),
            }
        }
        all.retain(|object| namespace.is_none() || object.meta().namespace.as_deref() == namespace);
        all.sort_unstable_by(|one, other| {
            let (a, b) = (one.meta(), other.meta());
            (&a.namespace, &a.name, one.kind()).cmp(&(&b.namespace, &b.name, other.kind()))
        });
        all
    }

    pub fn workload(&self, name: &WorkloadName) -> Option<WorkloadObject> {
        match name.kind {
            WorkloadKind::Service => self.services.get(name).map(WorkloadObject::Service),
            WorkloadKind::Job => self.jobs.get(name).map(WorkloadObject::Job),
            WorkloadKind::CronJob => self.cron_jobs.get(name).map(WorkloadObject::CronJob),
        }
    }

    pub fn environment_names(&self) -> Vec<String> {
        self.environments.state().iter().map(|environment| environment.name_any()).collect()
    }

    pub fn environment(&self, name: &str) -> Option<Arc<EnvironmentObject>> {
        self.environments.get(&ObjectRef::new(name))
    }

    /// Every namespace has a label with its name, so without any it has not been seen yet.
    pub fn namespace_labels(&self, name: &str) -> StringMap {
        self.namespaces.get(&ObjectRef::new(name)).map(|namespace| namespace.labels().clone()).unwrap_or_default()
    }

    /// An environment must not count its users, nor a service miss its environment, from half a list.
    pub async fn ready(&self) {
        self.services.ready().await;
        self.jobs.ready().await;
        self.cron_jobs.ready().await;
        self.environments.wait_until_ready().await.ok();
        self.namespaces.wait_until_ready().await.ok();
    }
}
