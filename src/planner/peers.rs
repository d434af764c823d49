//! The other services and jobs, as far as one object's decisions depend on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::DeserializeGuard;
use serde_json::Value;

use crate::api::{
    DEFAULT_ENVIRONMENT, EcsCronJob, EcsEnvironment, EcsJob, EcsJobSpec, EcsService, EcsServiceSpec, Metadata, compact,
};
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::model::needs::User;
use crate::rollout::history::History;
use crate::rollout::network;
use crate::rollout::run::job::JobRecord;

/// One object that cannot be read must not hide the others.
pub type ServiceObject = DeserializeGuard<EcsService>;
pub type JobObject = DeserializeGuard<EcsJob>;
pub type CronJobObject = DeserializeGuard<EcsCronJob>;
pub type EnvironmentObject = DeserializeGuard<EcsEnvironment>;

#[derive(Clone)]
pub enum WorkloadObject {
    Service(Arc<ServiceObject>),
    Job(Arc<JobObject>),
    CronJob(Arc<CronJobObject>),
}

impl WorkloadObject {
    pub fn from_json(kind: WorkloadKind, object: Value) -> serde_json::Result<Self> {
        Ok(match kind {
            WorkloadKind::Service => Self::Service(serde_json::from_value(object)?),
            WorkloadKind::Job => Self::Job(serde_json::from_value(object)?),
            WorkloadKind::CronJob => Self::CronJob(serde_json::from_value(object)?),
        })
    }

    /// Null if it cannot be read.
    pub fn to_json(&self) -> Value {
        let json = self.service().map(compact).or(self.job().map(compact)).or(self.cron_job().map(compact));
        json.unwrap_or_default()
    }

    pub fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Service(object) => object.meta(),
            Self::Job(object) => object.meta(),
            Self::CronJob(object) => object.meta(),
        }
    }

    pub fn kind(&self) -> WorkloadKind {
        match self {
            Self::Service(_) => WorkloadKind::Service,
            Self::Job(_) => WorkloadKind::Job,
            Self::CronJob(_) => WorkloadKind::CronJob,
        }
    }

    pub fn name(&self) -> WorkloadName {
        WorkloadName::new(self.kind(), self.meta().namespace.as_deref().unwrap_or_default(), self.meta().name())
    }

    /// None for another kind, and for one that cannot be read. So are the next two.
    pub fn service(&self) -> Option<&EcsService> {
        if let Self::Service(object) = self { object.0.as_ref().ok() } else { None }
    }

    pub fn job(&self) -> Option<&EcsJob> {
        if let Self::Job(object) = self { object.0.as_ref().ok() } else { None }
    }

    pub fn cron_job(&self) -> Option<&EcsCronJob> {
        if let Self::CronJob(object) = self { object.0.as_ref().ok() } else { None }
    }

    /// That of a job, or of a cron job's jobs.
    pub fn job_spec(&self) -> Option<&EcsJobSpec> {
        self.job().map(|job| &job.spec).or(self.cron_job().map(|cron_job| &cron_job.spec.job_template.spec))
    }

    /// What its spec says of its tasks.
    pub fn task_spec(&self) -> Option<&EcsServiceSpec> {
        self.service().map(|service| &service.spec).or(self.job_spec().map(|spec| &spec.task))
    }

    /// The service whose tasks its jobs run.
    pub fn runs_from(&self) -> Option<WorkloadName> {
        Some(WorkloadName::service(&self.name().namespace, &self.job_spec()?.from_service.as_ref()?.name))
    }

    /// What a job says has been run for it.
    pub fn job_record(&self, now: Timestamp) -> JobRecord {
        JobRecord::of(self.meta(), self.job().and_then(|job| job.status.as_ref()), now)
    }

    pub fn conditions(&self) -> &[Condition] {
        let conditions = match self {
            Self::Service(_) => self.service().and_then(|it| it.status.as_ref()).map(|status| &status.conditions),
            Self::Job(_) => self.job().and_then(|it| it.status.as_ref()).map(|status| &status.conditions),
            Self::CronJob(_) => self.cron_job().and_then(|it| it.status.as_ref()).map(|status| &status.conditions),
        };
        conditions.map_or(&[], Vec::as_slice)
    }

    /// The condition of this type, if it is true of the present generation.
    pub fn holds(&self, name: &str) -> Option<&Condition> {
        let generation = self.meta().generation;
        self.conditions()
            .iter()
            .find(|it| it.type_ == name && it.status == "True" && it.observed_generation == generation)
    }
}

#[derive(Clone)]
pub struct Peer {
    pub object: WorkloadObject,
    pub history: Arc<History>,
    /// Only a job has one.
    pub record: Option<Arc<JobRecord>>,
}

pub trait Peers {
    fn get(&self, name: &WorkloadName) -> Option<Peer>;

    /// In the order of their names. A settled service never asks for this.
    fn all(&self) -> Vec<Peer>;

    /// Those of one kind in one namespace.
    fn among(&self, kind: WorkloadKind, namespace: &str) -> Vec<Peer> {
        let is_among = |peer: &Peer| peer.object.kind() == kind && peer.name().namespace == namespace;
        self.all().into_iter().filter(is_among).collect()
    }

    /// At least those that claim an address or a name, in the order of their own names.
    fn claimants(&self) -> Vec<Peer> {
        self.all()
    }

    /// The subnets that an environment's workloads have by default.
    fn default_subnets(&self, environment: &str) -> BTreeSet<String> {
        default_subnets_of(&self.all(), environment)
    }
}

pub fn default_subnets_of(peers: &[Peer], environment: &str) -> BTreeSet<String> {
    let in_environment = peers.iter().filter(|peer| peer.environment() == Some(environment));
    in_environment.filter_map(|peer| network::default_subnets(&peer.history)).dedup().flatten().cloned().collect()
}

impl Peers for BTreeMap<WorkloadName, Peer> {
    fn get(&self, name: &WorkloadName) -> Option<Peer> {
        BTreeMap::get(self, name).cloned()
    }

    fn all(&self) -> Vec<Peer> {
        self.values().cloned().collect()
    }
}

impl Peer {
    /// With the record that a job's object has.
    pub fn new(object: WorkloadObject, history: Arc<History>) -> Self {
        let record = (object.kind() == WorkloadKind::Job).then(|| Arc::new(object.job_record(Timestamp::UNIX_EPOCH)));
        Self { object, history, record }
    }

    pub fn name(&self) -> WorkloadName {
        self.object.name()
    }

    pub fn service(&self) -> Option<&EcsService> {
        self.object.service()
    }

    /// A service's spec, unless that says nothing of what it is going to have.
    pub fn intent(&self) -> Option<&EcsServiceSpec> {
        Some(&self.service()?.spec).filter(|_| !self.object.meta().is_deleted())
    }

    /// None if it cannot be told, as for a job that leaves it to a service and has yet to run.
    pub fn environment(&self) -> Option<&str> {
        let recorded = self.history.latest_revision().map(|revision| revision.owner.environment.as_str());
        let requested = self.record.as_ref().and_then(|record| Some(record.request.as_ref()?.environment.as_str()));
        match self.object.task_spec() {
            Some(spec) if self.object.runs_from().is_none() => Some(spec.environment_name()),
            spec => spec.and_then(|spec| spec.environment_name.as_deref()).or(recorded).or(requested),
        }
    }

    /// The same, or else that of the service whose tasks it runs.
    pub fn environment_among(&self, peers: &dyn Peers) -> String {
        let of_service = || Some(peers.get(&self.object.runs_from()?)?.environment()?.to_owned());
        self.environment().map(String::from).or_else(of_service).unwrap_or_else(|| DEFAULT_ENVIRONMENT.into())
    }

    /// For a job or a cron job, the spec of a service with the same tasks in the same environment.
    pub fn template(&self, peers: &dyn Peers) -> Option<EcsServiceSpec> {
        let of_cron_job = || self.object.cron_job().map(|cron_job| cron_job.spec.template());
        let mut template = self.object.job().map(|job| job.spec.template()).or_else(of_cron_job)?;
        if self.object.runs_from().is_some() {
            template.environment_name = Some(self.environment_among(peers));
        }
        Some(template)
    }

    /// Whether it is a job that has succeeded or failed.
    pub fn has_finished(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.ending.is_some())
    }

    /// None if it needs nothing.
    pub fn as_user(&self) -> Option<User> {
        let needs = self.history.needs();
        (!needs.is_empty()).then(|| User {
            workload: self.name(),
            needs,
            is_rolled_out: self.history.fallback().is_some(),
            has_unknown_tasks: self.history.fallback().is_none()
                && self.history.newest().is_some_and(|entry| !entry.attempt.first),
            is_serving: self.history.fallback().is_some() && self.answers_requests(),
        })
    }

    fn answers_requests(&self) -> bool {
        let conditions = self.service().and_then(|service| service.status.as_ref()).map(|status| &status.conditions);
        let is_lacking = |condition: &Condition| {
            ["CertificateReady", "ListenerReady", "ListenerRuleReady"].contains(&condition.type_.as_str())
                && condition.status != "True"
        };
        self.object.holds("Available").is_some() && !conditions.into_iter().flatten().any(is_lacking)
    }
}
