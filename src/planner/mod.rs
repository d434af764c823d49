//! Everything that the operator decides. Nothing here does I/O.
//!
//! [`service::decide`], [`job::decide`], [`cron_job::decide`] and [`environment::decide`] take an object, its history
//! and a snapshot of AWS, and return a [`Decision`]. The controller carries that out, and `plan` prints it.

pub mod claim;
pub mod cron_job;
pub mod environment;
mod graph;
mod holder;
pub mod job;
mod peers;
mod prune;
mod repeats;
mod report;
mod retries;
pub mod service;
pub mod status;
#[cfg(test)]
mod tests;
mod traffic;
pub mod workload;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use tokio::time::Instant;

pub use self::peers::{
    CronJobObject, EnvironmentObject, JobObject, Peer, Peers, ServiceObject, WorkloadObject, default_subnets_of,
};
pub use self::report::{Action, Report, ResourceReport, ResourceState, SharedProgress, Verb, Write};
pub use self::retries::RetryTracker;
use self::status::Readiness;
use crate::api::{ConditionDetail, EcsJob, Metadata, Reason, annotation};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::Problems;
use crate::model::lookups::Answer;
use crate::preflight::{Preflight, Verdict};
use crate::rollout::history::Entry;
use crate::rollout::run::job::JobRecord;
use crate::runtime::Timing;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Decide the next writes.
    Apply,
    /// Say what the next writes would be.
    Observe,
    /// Say what all the writes would be, up to the last removal.
    Preview,
}

/// What every decision rests on, whatever the kind of object.
pub struct Inputs<'a> {
    pub meta: &'a ObjectMeta,
    pub installation: &'a str,
    /// The Kubernetes cluster. It is empty in a plan that may not ask.
    pub holder: &'a str,
    /// The account of the environment, or why that cannot be reached.
    pub snapshot: Eventually<Snapshot>,
    pub peers: &'a dyn Peers,
    pub now: Timestamp,
    pub instant: Instant,
    pub timing: Timing,
    pub mode: Mode,
}

/// What is remembered of an object between passes. Nothing that must survive a restart is here.
#[derive(Default)]
pub struct Memory<Own> {
    pub retries: RefCell<RetryTracker>,
    /// The generation, and the `reconcile` annotation.
    request: (i64, Option<String>),
    /// Set while a `reconcile` annotation waits for everything to be read again.
    check_since: Option<Instant>,
    /// What the object has been waiting for, and since when.
    waiting: Option<(ConditionDetail, Instant)>,
    pub admission: workload::AdmissionMemory,
    pub own: Own,
}

impl<Own> Memory<Own> {
    /// The snapshot to decide on. If the user has asked for something new, failed writes are tried again at once.
    fn begin(&mut self, inputs: &Inputs, last_handled: Option<&String>) -> Eventually<Snapshot> {
        let request = (inputs.meta.generation(), inputs.meta.annotation(annotation::RECONCILE));
        if request.1 != self.request.1 && request.1.is_some() && request.1.as_ref() != last_handled {
            self.check_since = Some(inputs.instant);
        }
        if std::mem::replace(&mut self.request, request) != self.request {
            self.retries.get_mut().reset_backoff(inputs.instant);
        }
        let snapshot = inputs.snapshot.clone()?;
        Ok(self.check_since.map_or(snapshot.clone(), |since| snapshot.since(since)))
    }
}

/// Something to store in Kubernetes, or to tell there.
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    AddFinalizer,
    RemoveFinalizer,
    SaveRevision(Box<Entry>),
    /// By its hash.
    RemoveRevision(String),
    Event {
        is_warning: bool,
        reason: String,
        message: String,
    },
    /// Sets an annotation of the object, or removes it.
    Annotate(&'static str, Option<String>),
    SaveJobRecord(Arc<JobRecord>),
    CreateJob(Box<EcsJob>),
    /// Unless it has changed since it had this metadata.
    DeleteJob(Box<ObjectMeta>),
    /// These two are for the metrics.
    RolloutEnded(&'static str),
    JobEnded(&'static str),
}

/// It is carried out in this order: the updates, the writes, the status.
pub struct Decision<Status> {
    pub updates: Vec<Update>,
    pub writes: Vec<Write>,
    /// None while the inventory has yet to say.
    pub readiness: Option<Readiness>,
    /// Set if it differs from the one that the object has.
    pub status: Option<Status>,
    /// When to decide again, if nothing wakes the object sooner.
    pub wake: Option<Duration>,
    /// Whether it holds only if no other object's revisions change before its updates are stored.
    pub is_exclusive: bool,
    /// Whether it is for a job that has finished.
    pub is_final: bool,
    /// In a preview, what it has found of the resources that it means to write.
    pub reports: Vec<Report>,
    /// What the references in the spec stand for.
    pub references: Vec<Answer>,
    mode: Mode,
    /// What is probably a mistake in the spec. None while the inventory has yet to say.
    pub warnings: Option<Problems>,
}

impl<Status> Decision<Status> {
    fn new(mode: Mode) -> Self {
        Self {
            mode,
            updates: Vec::new(),
            writes: Vec::new(),
            readiness: None,
            status: None,
            wake: None,
            is_exclusive: false,
            is_final: false,
            reports: Vec::new(),
            references: Vec::new(),
            warnings: None,
        }
    }

    fn wake_in(&mut self, wait: Duration) {
        self.wake = Some(self.wake.map_or(wait, |sooner| sooner.min(wait)));
    }

    /// Takes over a report's writes.
    fn commit(&mut self, report: &Report) {
        self.writes.extend(report.writes.iter().cloned());
        if let Some(wait) = report.retry_in() {
            self.wake_in(wait);
        }
        if self.mode == Mode::Preview {
            self.reports.push(report.clone());
        }
    }

    /// The same decision, with only so much of its status.
    pub fn map_status<Part>(self, part: impl FnOnce(Status) -> Part) -> Decision<Part> {
        let Self {
            updates,
            writes,
            readiness,
            status,
            wake,
            is_exclusive,
            is_final,
            reports,
            references,
            mode,
            warnings,
        } = self;
        Decision {
            updates,
            writes,
            readiness,
            status: status.map(part),
            wake,
            is_exclusive,
            is_final,
            reports,
            references,
            mode,
            warnings,
        }
    }

    /// Whether the next decision will rest on a revision that this one stores.
    pub fn saves_a_revision(&self) -> bool {
        self.updates.iter().any(|update| matches!(update, Update::SaveRevision(_)))
    }
}

fn invalid(problems: Problems) -> NotYet {
    NotYet::stalled(Reason::InvalidSpec, problems)
}

/// What preflight says when nothing has failed.
fn passed(preflight: &Preflight) -> ConditionDetail {
    match (preflight.summary(Verdict::Warning), preflight.summary(Verdict::Unknown)) {
        (Some(warnings), _) => ConditionDetail::new(Reason::Warning, warnings),
        (None, Some(unknown)) => {
            ConditionDetail::new(Reason::Passed, format!("Passed, but some checks could not be made: {unknown}"))
        }
        (None, None) => ConditionDetail::new(Reason::Passed, "Everything that it needs is there"),
    }
}
