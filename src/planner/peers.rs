//! The other services, as far as one object's decisions depend on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::core::DeserializeGuard;
use kube::{Resource, ResourceExt};

use crate::api::{EcsEnvironment, EcsService, EcsServiceSpec, Metadata};
use crate::model::names::ServiceName;
use crate::model::needs::User;
use crate::rollout::history::History;

/// One object that cannot be read must not hide the others.
pub type ServiceObject = DeserializeGuard<EcsService>;
pub type EnvironmentObject = DeserializeGuard<EcsEnvironment>;

pub fn name_of(object: &impl Resource) -> ServiceName {
    ServiceName { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
}

#[derive(Clone)]
pub struct Peer {
    pub object: Arc<ServiceObject>,
    pub history: Arc<History>,
}

pub trait Peers {
    fn get(&self, name: &ServiceName) -> Option<Peer>;

    /// In the order of their names. A settled service never asks for this.
    fn all(&self) -> Vec<Peer>;
}

impl Peers for BTreeMap<ServiceName, Peer> {
    fn get(&self, name: &ServiceName) -> Option<Peer> {
        BTreeMap::get(self, name).cloned()
    }

    fn all(&self) -> Vec<Peer> {
        self.values().cloned().collect()
    }
}

impl Peer {
    pub fn name(&self) -> ServiceName {
        name_of(&*self.object)
    }

    /// None if it cannot be read.
    pub fn service(&self) -> Option<&EcsService> {
        self.object.0.as_ref().ok()
    }

    /// Its spec, unless that says nothing of what it is going to have.
    pub fn intent(&self) -> Option<&EcsServiceSpec> {
        Some(&self.service()?.spec).filter(|_| !self.object.meta().is_deleted())
    }

    pub fn environment(&self) -> Option<&str> {
        let recorded = || Some(self.history.latest_revision()?.owner.environment.as_str());
        self.service().map(|service| service.spec.environment_name()).or_else(recorded)
    }

    /// None if it needs nothing.
    pub fn as_user(&self) -> Option<User> {
        let needs = self.history.needs();
        (!needs.is_empty()).then(|| User {
            service: self.name(),
            needs,
            is_rolled_out: self.history.fallback().is_some(),
        })
    }
}
