//! What the loops share, for one term as the leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::api_server::ApiServer;
use super::jobs::JobRecords;
use super::objects::Objects;
use super::queue::WorkQueue;
use super::revisions::Revisions;
use super::sources::Sources;
use crate::api::Metadata;
use crate::aws::Accounts;
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::planner::{Peer, Peers, SharedProgress, WorkloadObject, default_subnets_of};
use crate::runtime::{Metrics, Timing};

#[derive(Clone, Debug)]
pub struct Options {
    pub installation: String,
    /// For the roles of environments that name none.
    pub permissions_boundary: Option<String>,
    pub timing: Timing,
    pub rate_factor: f64,
    /// Without any, all.
    pub namespaces: Vec<String>,
    pub read_secrets: bool,
}

pub struct Context {
    pub options: Options,
    /// The UID of `kube-system`, which tells this Kubernetes cluster from others.
    pub holder: String,
    pub api: ApiServer,
    pub accounts: Accounts,
    pub metrics: Arc<Metrics>,
    pub objects: Objects,
    pub revisions: Revisions,
    pub sources: Sources,
    pub job_records: JobRecords,
    /// By their kind.
    pub(super) workloads: [Arc<WorkQueue<WorkloadName>>; WorkloadKind::ALL.len()],
    pub environments: Arc<WorkQueue<String>>,
    /// By environment.
    pub shared: Mutex<BTreeMap<String, Arc<SharedProgress>>>,
    /// Held from an exclusive decision until it is stored, so that no two services get the same host and
    /// nothing is deleted from under a newcomer. It is never held across a call to AWS.
    pub exclusive: tokio::sync::Mutex<()>,
}

impl Context {
    pub fn queue(&self, kind: WorkloadKind) -> &Arc<WorkQueue<WorkloadName>> {
        &self.workloads[kind as usize]
    }

    pub fn wake(&self, name: WorkloadName) {
        self.queue(name.kind).wake(name);
    }

    fn peer(&self, object: WorkloadObject) -> Peer {
        let record = self.job_records.of(&object, self.api.clock.now());
        Peer { history: self.revisions.of(object.meta().uid()), record, object }
    }
}

impl Peers for Context {
    fn get(&self, name: &WorkloadName) -> Option<Peer> {
        self.objects.workload(name).map(|object| self.peer(object))
    }

    fn all(&self) -> Vec<Peer> {
        self.objects.workloads(&WorkloadKind::ALL, None).into_iter().map(|object| self.peer(object)).collect()
    }

    fn among(&self, kind: WorkloadKind, namespace: &str) -> Vec<Peer> {
        self.objects.workloads(&[kind], Some(namespace)).into_iter().map(|object| self.peer(object)).collect()
    }

    // Each new service asks these two several times, so they must not walk the whole fleet.

    fn claimants(&self) -> Vec<Peer> {
        self.revisions.claimants().iter().filter_map(|name| self.get(name)).collect()
    }

    fn default_subnets(&self, environment: &str) -> BTreeSet<String> {
        self.revisions.default_subnets(environment, || default_subnets_of(&self.all(), environment))
    }
}
