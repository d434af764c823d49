//! The loop's parts for an EcsJob and an EcsCronJob.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use parking_lot::Mutex;
use serde_json::Value;

use super::context::Context;
use super::queue::WorkQueue;
use super::reconcile::{Pass, Reconciler};
use super::workload::{self, Gathered};
use crate::api::{EcsCronJob, EcsCronJobStatus, EcsJob, EcsJobStatus, EcsServiceSpec, Metadata, ResourceStatus};
use crate::aws::{Access, Caller};
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::planner::cron_job::{self, CronJobInputs};
use crate::planner::job::{self, JobInputs, JobMemory};
use crate::planner::{CronJobObject, Decision, Inputs, JobObject, Memory, Peers, WorkloadObject};
use crate::rollout::run::job::JobRecord;

/// Each job's record, by its UID. The leader is their only writer, so it reads each once and writes through.
#[derive(Default)]
pub struct JobRecords(Mutex<HashMap<String, Arc<JobRecord>>>);

impl JobRecords {
    /// None for another kind.
    pub fn of(&self, object: &WorkloadObject, now: Timestamp) -> Option<Arc<JobRecord>> {
        if object.kind() != WorkloadKind::Job {
            return None;
        }
        let read = || Arc::new(object.job_record(now));
        Some(self.0.lock().entry(object.meta().uid().into()).or_insert_with(read).clone())
    }

    pub fn put(&self, uid: &str, record: Arc<JobRecord>) {
        self.0.lock().insert(uid.into(), record);
    }

    pub fn forget(&self, uid: &str) {
        self.0.lock().remove(uid);
    }
}

/// What the two kinds gather beside what a service does.
#[derive(Default)]
struct GatheredForJobs {
    gathered: Gathered,
    /// None if the object cannot be read.
    template: Option<Box<EcsServiceSpec>>,
}

impl GatheredForJobs {
    /// `raw_spec` is the spec of a job, for an object that is deleted.
    async fn gather<R: Reconciler<Name = WorkloadName>>(
        &mut self,
        pass: &Pass<'_, R>,
        mut raw_spec: Value,
    ) -> Result<Option<Access>> {
        let own = pass.context.get(pass.name);
        self.template = own.as_ref().and_then(|own| own.template(pass.context)).map(Box::new);
        if let (Some(fields), Some(own)) = (raw_spec.as_object_mut(), own) {
            fields.remove("suspend");
            fields.entry("environmentName").or_insert_with(|| own.environment_among(pass.context).into());
        }
        self.gathered.gather(pass, self.template.as_deref(), &raw_spec).await
    }

    fn template<'a, R: Reconciler>(&'a self, pass: &'a Pass<R>) -> Result<&'a EcsServiceSpec, &'a str> {
        self.template.as_deref().ok_or_else(|| pass.object.0.as_ref().err().map_or("", |unreadable| &unreadable.error))
    }
}

#[derive(Default)]
pub struct JobReconciler(GatheredForJobs);

impl Reconciler for JobReconciler {
    type Name = WorkloadName;
    type Object = EcsJob;
    type Status = EcsJobStatus;
    type Memory = JobMemory;
    const KIND: &'static str = "EcsJob";

    fn queue(context: &Context) -> &Arc<WorkQueue<WorkloadName>> {
        context.queue(WorkloadKind::Job)
    }

    fn object(context: &Context, name: &WorkloadName) -> Option<Arc<JobObject>> {
        context.objects.jobs.get(name)
    }

    fn span(name: &WorkloadName) -> tracing::Span {
        tracing::info_span!("job", namespace = name.namespace, job = name.name)
    }

    fn conditions(status: &EcsJobStatus) -> &[Condition] {
        &status.conditions
    }

    fn resources(status: &EcsJobStatus) -> &[ResourceStatus] {
        &status.resources
    }

    fn environment(&self) -> &str {
        &self.0.gathered.environment_name
    }

    fn caller(name: &WorkloadName) -> Caller {
        workload::caller(name)
    }

    async fn gather(&mut self, pass: &Pass<'_, Self>) -> Result<Option<Access>> {
        self.0.gather(pass, pass.raw_spec.clone()).await
    }

    fn decide(&self, pass: &Pass<Self>, common: Inputs, memory: &mut Memory<JobMemory>) -> Decision<EcsJobStatus> {
        let record =
            pass.context.job_records.of(&WorkloadObject::Job(pass.object.clone()), common.now).unwrap_or_default();
        let (status, spec) = (&pass.status, pass.object.0.as_ref().ok().map(|job| &job.spec));
        self.0.gathered.with_inputs(
            pass,
            common,
            self.0.template(pass),
            status.last_handled_reconcile.as_ref(),
            |inputs| job::decide(inputs, JobInputs { spec, status, record: &record }, memory),
        )
    }

    fn forget(&self, context: &Context) {
        self.0.gathered.forget(context);
    }
}

#[derive(Default)]
pub struct CronJobReconciler(GatheredForJobs);

impl Reconciler for CronJobReconciler {
    type Name = WorkloadName;
    type Object = EcsCronJob;
    type Status = EcsCronJobStatus;
    type Memory = ();
    const KIND: &'static str = "EcsCronJob";

    fn queue(context: &Context) -> &Arc<WorkQueue<WorkloadName>> {
        context.queue(WorkloadKind::CronJob)
    }

    fn object(context: &Context, name: &WorkloadName) -> Option<Arc<CronJobObject>> {
        context.objects.cron_jobs.get(name)
    }

    fn span(name: &WorkloadName) -> tracing::Span {
        tracing::info_span!("cron_job", namespace = name.namespace, cron_job = name.name)
    }

    fn conditions(status: &EcsCronJobStatus) -> &[Condition] {
        &status.conditions
    }

    fn resources(status: &EcsCronJobStatus) -> &[ResourceStatus] {
        &status.resources
    }

    fn environment(&self) -> &str {
        &self.0.gathered.environment_name
    }

    fn caller(name: &WorkloadName) -> Caller {
        workload::caller(name)
    }

    async fn gather(&mut self, pass: &Pass<'_, Self>) -> Result<Option<Access>> {
        let mut raw_spec = pass.raw_spec["jobTemplate"]["spec"].clone();
        if let Some(fields) = raw_spec.as_object_mut() {
            fields.insert("deletionPolicy".into(), pass.raw_spec["deletionPolicy"].clone());
        }
        self.0.gather(pass, raw_spec).await
    }

    fn decide(&self, pass: &Pass<Self>, common: Inputs, memory: &mut Memory<()>) -> Decision<EcsCronJobStatus> {
        let (status, object) = (&pass.status, pass.object.0.as_ref().ok());
        self.0.gathered.with_inputs(
            pass,
            common,
            self.0.template(pass),
            status.last_handled_reconcile.as_ref(),
            |inputs| cron_job::decide(inputs, CronJobInputs { object, status }, memory),
        )
    }

    fn forget(&self, context: &Context) {
        self.0.gathered.forget(context);
    }
}
