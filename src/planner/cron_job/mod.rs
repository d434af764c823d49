//! Deciding for a cron job: keep what its jobs share in place, and create them when they are due.

mod firing;
mod status;

use std::cell::RefCell;

use jiff::Timestamp;
use kube::Resource;
use kube::api::ObjectMeta;

use self::firing::{Child, ChildState, Firing, Followed};
use super::prune::Pruning;
use super::status::Readiness;
use super::workload::{self, PassResult, Workload, WorkloadInputs, WorkloadPlanner};
use super::{Decision, Inputs, Memory, Mode, Peer, Report, RetryTracker, Update, invalid};
use crate::api::{
    ConditionDetail, DeletionPolicy, EcsCronJob, EcsCronJobSpec, EcsCronJobStatus, EcsJob, Metadata, Reason,
    annotation, compact,
};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::names::WorkloadKind;
use crate::model::schedule::Schedule;
use crate::model::validate;

pub struct CronJobInputs<'a> {
    /// None if it cannot be read.
    pub object: Option<&'a EcsCronJob>,
    pub status: &'a EcsCronJobStatus,
}

#[derive(Default)]
pub(super) struct Findings {
    report: Option<Report>,
    jobs: Vec<Peer>,
    /// The time for which this pass creates a job.
    fired: Option<Timestamp>,
    next: Option<Timestamp>,
}

type Planner<'a> = WorkloadPlanner<'a, CronJobInputs<'a>>;

pub fn decide<'a>(
    inputs: &'a WorkloadInputs<'a>,
    cron_job: CronJobInputs<'a>,
    memory: &'a mut Memory<()>,
) -> Decision<EcsCronJobStatus> {
    workload::decide(inputs, cron_job, memory)
}

/// A job of a cron job, which has yet to be named.
pub fn new_job(cron_job: &EcsCronJob) -> EcsJob {
    let template = cron_job.spec.job_template.clone();
    let given = template.metadata.unwrap_or_default();
    let metadata = ObjectMeta {
        namespace: cron_job.metadata.namespace.clone(),
        labels: given.labels,
        annotations: given.annotations,
        owner_references: cron_job.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let mut job = EcsJob { metadata, spec: template.spec, status: None };
    // Whatever the environment says, a job that is replaced has to stop.
    job.spec.task.deletion_policy = Some(DeletionPolicy::Delete);
    job
}

impl<'a> Workload<'a> for CronJobInputs<'a> {
    type Status = EcsCronJobStatus;
    type Memory = ();
    type Findings = Findings;

    fn pass(planner: &mut Planner<'a>, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let WorkloadInputs { common, name, .. } = planner.inputs;
        planner.findings.jobs = common.peers.among(WorkloadKind::Job, &name.namespace);
        planner.findings.jobs.retain(|job| job.object.meta().cron_job() == Some((&name.name, common.meta.uid())));
        if common.meta.is_deleted() {
            planner.tear_down(snapshot, retries)
        } else {
            planner.converge(snapshot, retries)
        }
    }

    fn status(planner: &mut Planner<'a>, readiness: &Readiness, is_decided: bool) -> Option<EcsCronJobStatus> {
        planner.new_status(readiness, is_decided)
    }
}

fn scheduled_for(job: &Peer) -> Option<Timestamp> {
    job.object.meta().annotation(annotation::SCHEDULED_FOR)?.parse().ok()
}

/// None for one that is being deleted.
fn as_child(job: &Peer) -> Option<Child> {
    if job.object.meta().is_deleted() {
        return None;
    }
    let record = job.record.as_ref()?;
    let state = match &record.ending {
        Some(ending) if ending.is_success() => ChildState::Succeeded(ending.at),
        Some(ending) => ChildState::Failed(ending.at),
        None if record.has_done_nothing() && record.false_starts > 0 => ChildState::NotStarting,
        None if record.has_done_nothing() => ChildState::Waiting,
        None => ChildState::Running,
    };
    Some(Child { name: job.name().name, scheduled_for: scheduled_for(job), state })
}

impl Planner<'_> {
    fn converge(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        self.inputs.spec.map_err(workload::unreadable)?;
        let cron_job = self.object.object.ok_or(NotYet::Reading)?;
        let schedule =
            validate::cron_job(&cron_job.spec).and_then(|()| Schedule::of(&cron_job.spec)).map_err(invalid)?;
        let readiness =
            self.prepare(&cron_job.spec, snapshot, retries).unwrap_or_else(|not_yet| Readiness::after(&not_yet));
        let readiness = readiness.map(|readiness| readiness.map_message(validate::in_job_template));
        let is_suspended = cron_job.spec.suspend == Some(true);
        let next = if is_suspended { None } else { schedule.next_after(self.inputs.common.now) };
        if let Some(next) = next {
            self.wake_at(next);
        }
        self.findings.next = next;
        // Only then is it known that no other Kubernetes cluster runs this schedule.
        let Some(readiness) = readiness else {
            return Ok(None);
        };
        let is_anothers = readiness.detail().reason == Reason::Conflict;
        let held =
            if self.inputs.common.mode == Mode::Apply { self.fire(cron_job, &schedule, is_anothers) } else { None };
        Ok(Some(match (readiness, next) {
            (Readiness::Ready(_), None) => {
                Readiness::Ready(ConditionDetail::new(Reason::Suspended, "Suspended, so it creates no jobs"))
            }
            (Readiness::Ready(_), Some(next)) => Readiness::Ready(ConditionDetail::new(
                Reason::Ready,
                held.unwrap_or(format!("Its next job is due at {next}")),
            )),
            (other, _) => other,
        }))
    }

    /// Sees that a job could start now.
    fn prepare(
        &mut self,
        spec: &EcsCronJobSpec,
        snapshot: Eventually<Snapshot>,
        retries: &RefCell<RetryTracker>,
    ) -> PassResult {
        let job = &spec.job_template.spec;
        let template = self.inputs.spec.map_err(workload::unreadable)?;
        let service = job.from_service.as_ref().map(|from| self.service_to_run_from(from));
        let context = self.context(template, snapshot, retries);
        let Some(service) = service else {
            let context = context?;
            let (readiness, report) = self.provide(&context)?;
            self.findings.report = report;
            return Ok(
                readiness.map(|readiness| if context.is_suspended { readiness.while_suspended() } else { readiness })
            );
        };
        // The service's revisions wake nobody.
        self.decision.wake_in(self.inputs.common.timing.status);
        if let Ok(context) = &context
            && let Some(report) = self.give_up_resources(context)?
        {
            return Ok(Readiness::of(self.findings.report.insert(report), ""));
        }
        self.findings.report = Some(Report::default());
        let (service, context) = (service?, context?);
        self.launch_from(&context, job, &service)?;
        Ok(Some(Readiness::Ready(ConditionDetail::new(Reason::Ready, ""))))
    }

    /// It says why a job that is due waits, if one does.
    fn fire(&mut self, cron_job: &EcsCronJob, schedule: &Schedule, is_anothers: bool) -> Option<String> {
        let Inputs { meta, now, .. } = self.inputs.common;
        let spec = &cron_job.spec;
        let noted: Option<Followed> =
            meta.annotation(annotation::SCHEDULED).and_then(|text| serde_json::from_str(&text).ok());
        let created = meta.creation_timestamp.as_ref().map_or(now, |time| time.0);
        let mut followed = Followed::current(noted.clone(), spec, created, now);
        let reported = self.object.status.last_schedule_time.as_ref().map(|time| time.0);
        let known = self.findings.jobs.iter().filter_map(scheduled_for).chain(reported).filter(|time| *time <= now);
        followed.until = known.fold(followed.until, Ord::max);
        let children = Vec::from_iter(self.findings.jobs.iter().filter_map(as_child));

        let mut held = None;
        match firing::decide(spec, schedule, followed.until, &children, now) {
            Firing::NotDue => {}
            Firing::Create(due, _) | Firing::Held(due, _) | Firing::Missed(due) if is_anothers => followed.until = due,
            Firing::Missed(due) => {
                self.event(true, "MissedSchedule", format!("The job for {due} is past its startingDeadlineSeconds"));
                followed.until = due;
            }
            Firing::Held(due, other) => held = Some(format!("The job for {due} waits for {other} to finish")),
            Firing::Create(due, replaced) => {
                self.delete_jobs(|job| replaced.contains(&job.name().name));
                let mut job = new_job(cron_job);
                job.metadata.name = Some(format!("{}-{}", meta.name(), due.as_second() / 60));
                job.metadata
                    .annotations
                    .get_or_insert_default()
                    .insert(annotation::SCHEDULED_FOR.into(), due.to_string());
                self.decision.updates.push(Update::CreateJob(Box::new(job)));
                followed.until = due;
                self.findings.fired = Some(due);
            }
        }
        if noted.as_ref() != Some(&followed) {
            self.decision.updates.push(Update::Annotate(annotation::SCHEDULED, Some(compact(&followed).to_string())));
        }
        // Status tells of a job's outcome before the job goes.
        let beyond = firing::beyond_limits(spec, &children);
        if !beyond.is_empty() && self.has_reported_outcomes() {
            self.delete_jobs(|job| {
                beyond.contains(&job.name().name.as_str())
                    && job.object.holds("Ready").or(job.object.holds("Failed")).is_some()
            });
        }
        held
    }

    fn delete_jobs(&mut self, which: impl Fn(&Peer) -> bool) {
        let jobs = self.findings.jobs.iter().filter(|job| !job.object.meta().is_deleted() && which(job));
        self.decision.updates.extend(jobs.map(|job| Update::DeleteJob(Box::new(job.object.meta().clone()))));
    }

    fn tear_down(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let Some((context, target)) = self.begin_deletion(None, snapshot, retries)? else {
            return Ok(None);
        };
        // The garbage collector would do this only once the cron job has gone.
        self.delete_jobs(|job| !job.has_finished());
        let report = self.remove_all(&context, &target, Pruning::default());
        let readiness = self.release_if_removed(&report);
        self.findings.report = Some(report);
        Ok(readiness)
    }
}
