//! Deciding for a job: find what to run it with, run one task at a time, and clean up.
//!
//! A job runs with the resources of a service, of its cron job, or of its own. Each request is noted in the job's
//! object before it is made, so the operator may stop at any point.

mod finished;
mod follow;
pub(super) mod launch;
pub(super) mod resources;
mod status;
mod task;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use self::follow::Interruption;
use self::launch::Launch;
use super::status::Readiness;
use super::workload::{self, PassResult, Workload, WorkloadContext, WorkloadInputs, WorkloadPlanner};
use super::{Decision, Memory, Mode, Peer, Report, RetryTracker, Update, invalid};
use crate::api::{ConcurrencyPolicy, ConditionDetail, EcsJobSpec, EcsJobStatus, Metadata, Reason, annotation};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::model::revision::without_live_fields;
use crate::model::validate;
use crate::rollout::run::job::{Ending, JobRecord};

pub struct JobInputs<'a> {
    /// None if it cannot be read.
    pub spec: Option<&'a EcsJobSpec>,
    pub status: &'a EcsJobStatus,
    pub record: &'a JobRecord,
}

#[derive(Default)]
pub struct JobMemory {
    /// The token that this process was the first to request.
    first_request: Option<String>,
}

#[derive(Default)]
pub(super) struct Findings {
    report: Option<Report>,
    /// The record as this pass leaves it, if it has changed that.
    record: Option<Arc<JobRecord>>,
}

type Planner<'a> = WorkloadPlanner<'a, JobInputs<'a>>;

pub fn decide<'a>(
    inputs: &'a WorkloadInputs<'a>,
    job: JobInputs<'a>,
    memory: &'a mut Memory<JobMemory>,
) -> Decision<EcsJobStatus> {
    workload::decide(inputs, job, memory)
}

impl<'a> Workload<'a> for JobInputs<'a> {
    type Status = EcsJobStatus;
    type Memory = JobMemory;
    type Findings = Findings;

    fn pass(planner: &mut Planner<'a>, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let meta = planner.inputs.common.meta;
        let record = planner.object.record;
        if meta.is_deleted() {
            return planner.tear_down(snapshot, retries);
        }
        let is_noted = meta.annotation(annotation::RUNS) == Some(record.to_annotation());
        if !is_noted && (record.started.is_some() || record.ending.is_some()) {
            planner.save_record(record.clone());
        }
        match &record.ending {
            Some(ending) => Ok(Some(planner.after_ending(ending, snapshot, retries))),
            None => planner.run(snapshot, retries),
        }
    }

    fn status(planner: &mut Planner<'a>, readiness: &Readiness, is_decided: bool) -> Option<EcsJobStatus> {
        planner.new_status(readiness, is_decided)
    }
}

fn check_not_suspended(context: &WorkloadContext) -> Eventually<()> {
    if context.is_suspended {
        return Err(NotYet::stalled(Reason::Suspended, "Its environment is suspended, so no task is started"));
    }
    Ok(())
}

impl Planner<'_> {
    fn run(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let record = self.object.record;
        let now = self.inputs.common.now;
        let template = self.inputs.spec.map_err(workload::unreadable)?;
        let spec = self.object.spec.ok_or(NotYet::Reading)?;
        if record.open_request().is_some() {
            let context = self.context(template, snapshot, retries)?;
            let is_overdue = self.is_overdue(spec);
            return self.follow(&context, is_overdue.then_some(Interruption::Deadline));
        }
        // A suspended job may be resumed after its deadline, as long as it has yet to run.
        let started =
            if spec.is_suspended() && record.has_done_nothing() { None } else { record.started.or(Some(now)) };
        if started != record.started && self.save_record(JobRecord { started, ..record.clone() }) {
            return Ok(None);
        }
        if let Some(detail) = self.reason_to_give_up(spec) {
            self.end(record.clone(), detail);
            return Ok(None);
        }
        validate::job(spec).map_err(invalid)?;
        if spec.is_suspended() {
            return Err(NotYet::stalled(Reason::Suspended, "Suspended, so no task is started"));
        }
        self.await_siblings()?;
        if let Some(at) = record.next_try().filter(|at| now < *at) {
            self.wake_at(at);
            return Ok(Some(self.between_tries()));
        }
        let source = self.source(spec)?;
        let context = self.context(template, snapshot, retries)?;
        check_not_suspended(&context)?;
        match self.launch(&context, spec, source)? {
            Ok(launch) => self.start(&context, &launch),
            Err(meanwhile) => Ok(meanwhile),
        }
    }

    /// The service or cron job whose resources it runs with. None if it has its own.
    fn source(&mut self, spec: &EcsJobSpec) -> Eventually<Option<Peer>> {
        if let Some(from) = &spec.from_service {
            return self.service_to_run_from(from).map(Some);
        }
        // Once the cron job has been edited, it no longer has what this job asks for.
        let has_same_tasks = |cron_job: &Peer| {
            let tasks = cron_job.object.task_spec().map(without_live_fields);
            tasks == Some(without_live_fields(&spec.task)) && !cron_job.object.meta().is_deleted()
        };
        Ok(self.cron_job().filter(|cron_job| self.inputs.history.newest().is_none() && has_same_tasks(cron_job)))
    }

    /// What its next task is started with, or else where the job stands meanwhile.
    fn launch(
        &mut self,
        context: &WorkloadContext,
        spec: &EcsJobSpec,
        source: Option<Peer>,
    ) -> Eventually<Result<Launch, Option<Readiness>>> {
        if let Some(source) = source {
            return self.launch_from(context, spec, &source).map(Ok);
        }
        let (readiness, report) = self.provide(context)?;
        self.findings.report = report;
        match readiness {
            Some(Readiness::Ready(_)) => Launch::of(context, spec, context.history).map(Ok),
            Some(Readiness::Reconciling(_)) if self.inputs.common.mode == Mode::Preview => {
                Launch::of(context, spec, context.history).map(Ok)
            }
            meanwhile => Ok(Err(meanwhile)),
        }
    }

    fn cron_job(&self) -> Option<Peer> {
        let (name, uid) = self.inputs.common.meta.cron_job()?;
        let name = WorkloadName::new(WorkloadKind::CronJob, &self.inputs.name.namespace, name);
        self.inputs.common.peers.get(&name).filter(|peer| peer.object.meta().uid() == uid)
    }

    /// Unless their cron job allows it, its jobs never overlap, whoever has created them. The oldest goes first.
    fn await_siblings(&mut self) -> Eventually<()> {
        let (meta, peers) = (self.inputs.common.meta, self.inputs.common.peers);
        let policy =
            self.cron_job().and_then(|peer| Some(peer.object.cron_job()?.spec.concurrency_policy.unwrap_or_default()));
        if policy.is_none_or(|policy| policy == ConcurrencyPolicy::Allow) {
            return Ok(());
        }
        let goes_first = |job: &Peer| {
            let other = job.object.meta();
            let is_older = (&other.creation_timestamp, other.name()) < (&meta.creation_timestamp, meta.name());
            let is_waiting = !job.has_finished()
                && !other.is_deleted()
                && job.object.job_spec().is_some_and(|it| !it.is_suspended());
            let runs = job.record.as_ref().is_some_and(|record| record.open_request().is_some());
            other.cron_job() == meta.cron_job() && other.uid() != meta.uid() && (runs || (is_older && is_waiting))
        };
        let Some(other) = peers.among(WorkloadKind::Job, &self.inputs.name.namespace).into_iter().find(goes_first)
        else {
            return Ok(());
        };
        self.poll();
        self.has_deadline = true;
        Err(NotYet::waiting(Reason::Pending, format!("It waits for the EcsJob {} to end", other.name().name)))
    }

    fn deadline(&self, spec: &EcsJobSpec) -> Option<Timestamp> {
        self.object.record.started?.checked_add(SignedDuration::from_secs(spec.active_deadline_seconds?.into())).ok()
    }

    fn is_overdue(&mut self, spec: &EcsJobSpec) -> bool {
        let Some(deadline) = self.deadline(spec) else {
            return false;
        };
        if deadline <= self.inputs.common.now {
            return true;
        }
        self.wake_at(deadline);
        false
    }

    /// For a job that has no task.
    fn reason_to_give_up(&mut self, spec: &EcsJobSpec) -> Option<ConditionDetail> {
        let record = self.object.record;
        let cause = record.last_cause();
        let is_out_of_tries = record.failures > spec.backoff_limit.unwrap_or_default().unsigned_abs();
        if self.is_overdue(spec) && !is_out_of_tries {
            let seconds = spec.active_deadline_seconds.unwrap_or_default();
            let waited = self.inputs.conditions.iter().find(|it| it.type_ == "Ready").map_or("", |it| &it.message);
            let message =
                format!("The deadline of {seconds} seconds passed. {}", if cause.is_empty() { waited } else { cause });
            return Some(ConditionDetail::new(Reason::DeadlineExceeded, message.trim_end()));
        }
        is_out_of_tries.then(|| match record.failures {
            1 => ConditionDetail::new(Reason::BackoffLimitExceeded, cause),
            tries => ConditionDetail::new(Reason::BackoffLimitExceeded, format!("All {tries} tries failed. {cause}")),
        })
    }

    fn end(&mut self, record: JobRecord, detail: ConditionDetail) {
        let ending = Ending { at: self.inputs.common.now, detail };
        let outcome = if ending.is_success() { "complete" } else { "failed" };
        self.save_record(JobRecord { ending: Some(ending), ..record });
        if !self.inputs.common.meta.is_deleted() {
            self.decision.updates.push(Update::JobEnded(outcome));
        }
    }

    /// The next pass begins at once, with this record. A plan keeps none, so this says whether it does.
    fn save_record(&mut self, record: JobRecord) -> bool {
        if self.inputs.common.mode != Mode::Apply {
            return false;
        }
        let record = Arc::new(record);
        self.decision.updates.push(Update::SaveJobRecord(record.clone()));
        self.findings.record = Some(record);
        self.decision.wake_in(Duration::ZERO);
        true
    }
}
