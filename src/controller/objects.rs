//! The objects as the watches last showed them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Resource, ResourceExt};

use super::api_server::{Scope, scopes};
use crate::api::StringMap;
use crate::model::names::ServiceName;
use crate::planner::{EnvironmentObject, ServiceObject};

pub struct Objects {
    services: BTreeMap<Scope, Store<ServiceObject>>,
    environments: Store<EnvironmentObject>,
    namespaces: Store<Namespace>,
}

/// The writing ends of [`Objects`].
#[derive(Default)]
pub struct Writers {
    pub services: Vec<(Scope, Writer<ServiceObject>)>,
    pub environments: Writer<EnvironmentObject>,
    pub namespaces: Writer<Namespace>,
}

impl Objects {
    pub fn new(namespaces: &[String]) -> (Self, Writers) {
        let services = scopes(namespaces).into_iter().map(|scope| (scope, Writer::default())).collect();
        let writers = Writers { services, ..Writers::default() };
        let objects = Self {
            services: writers.services.iter().map(|(scope, writer)| (scope.clone(), writer.as_reader())).collect(),
            environments: writers.environments.as_reader(),
            namespaces: writers.namespaces.as_reader(),
        };
        (objects, writers)
    }

    pub fn services(&self) -> Vec<Arc<ServiceObject>> {
        let mut all = Vec::from_iter(self.services.values().flat_map(Store::state));
        all.sort_unstable_by(|one, other| {
            (&one.meta().namespace, &one.meta().name).cmp(&(&other.meta().namespace, &other.meta().name))
        });
        all
    }

    pub fn service(&self, name: &ServiceName) -> Option<Arc<ServiceObject>> {
        let store = self.services.get(&None).or_else(|| self.services.get(&Some(name.namespace.clone())))?;
        store.get(&ObjectRef::new(&name.name).within(&name.namespace))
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
        for services in self.services.values() {
            services.wait_until_ready().await.ok();
        }
        self.environments.wait_until_ready().await.ok();
        self.namespaces.wait_until_ready().await.ok();
    }
}
