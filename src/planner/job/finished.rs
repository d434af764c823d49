//! What is left to do for a job that has finished, or has been deleted.

use std::cell::RefCell;

use jiff::SignedDuration;

use super::follow::Interruption;
use super::{PassResult, Planner};
use crate::api::{ConditionDetail, Metadata};
use crate::inventory::{Eventually, Snapshot};
use crate::model::dependencies;
use crate::model::names::WorkloadKind;
use crate::planner::prune::Pruning;
use crate::planner::status::Readiness;
use crate::planner::{Peer, RetryTracker, Update};
use crate::rollout::run::job::Ending;

impl Planner<'_> {
    /// Its outcome stands, whatever becomes of the clean-up.
    pub(super) fn after_ending(
        &mut self,
        ending: &Ending,
        snapshot: Eventually<Snapshot>,
        retries: &RefCell<RetryTracker>,
    ) -> Readiness {
        let mut detail = ending.detail.clone();
        if let Some(Readiness::Stalled(trouble)) =
            self.clean_up(snapshot, retries).unwrap_or_else(|not_yet| Readiness::after(&not_yet))
        {
            let message = format!("{}. Its resources stay: {}", detail.message.trim_end_matches('.'), trouble.message);
            detail = ConditionDetail::new(detail.reason, message);
        }
        self.expire(ending);
        self.decision.is_final = true;
        if ending.is_success() { Readiness::Ready(detail) } else { Readiness::Stalled(detail) }
    }

    fn clean_up(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let Ok(template) = self.inputs.spec else {
            return Ok(None);
        };
        if self.inputs.history.newest().is_none() {
            let has_logs_to_delete = template.logs.as_ref().is_some_and(|logs| logs.retain_on_delete == Some(false));
            if self.inputs.common.meta.has_finalizer() && !(has_logs_to_delete && self.may_own_resources()) {
                self.release();
            }
            return Ok(None);
        }
        self.decision.wake_in(self.inputs.common.timing.status);
        let context = self.context(template, snapshot, retries)?;
        self.findings.report = self.give_up_resources(&context)?;
        Ok(self.findings.report.as_ref().and_then(|report| Readiness::of(report, "")))
    }

    /// History may have been lost, so any job may that is not known to run with another's.
    fn may_own_resources(&self) -> bool {
        let runs_with_anothers = match &self.object.record.request {
            Some(request) => request.source != self.inputs.name,
            None => self.object.spec.is_some_and(|spec| spec.from_service.is_some()),
        };
        self.inputs.history.newest().is_some() || !runs_with_anothers
    }

    /// A job that is gone would be run again by whatever keeps it in sync, and would stall a service that names it.
    fn expire(&mut self, ending: &Ending) {
        let meta = self.inputs.common.meta;
        let name = &self.inputs.name;
        if meta.is_kept_in_sync() {
            return;
        }
        let seconds = self.object.spec.and_then(|spec| spec.ttl_seconds_after_finished);
        let Some(end) =
            seconds.and_then(|seconds| ending.at.checked_add(SignedDuration::from_secs(seconds.into())).ok())
        else {
            return;
        };
        let is_reported = self.inputs.conditions.iter().any(|it| ["Complete", "Failed"].contains(&it.type_.as_str()));
        if self.inputs.common.now < end || !is_reported {
            return self.wake_at(end.max(self.inputs.common.now + self.inputs.common.timing.poll()));
        }
        let names_it = |service: &Peer| {
            service.intent().is_some_and(|spec| dependencies::of(spec, &name.namespace).contains(name))
        };
        if self.inputs.common.peers.among(WorkloadKind::Service, &name.namespace).iter().any(names_it) {
            self.decision.wake_in(self.inputs.common.timing.drift);
        } else if self.decision.updates.is_empty() {
            self.decision.updates.push(Update::DeleteJob(Box::new(meta.clone())));
        }
    }

    pub(super) fn tear_down(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let record = self.object.record;
        if record.open_request().is_none() && !self.may_own_resources() {
            self.release();
            return Ok(None);
        }
        let placement = record.request.as_ref().map(|request| &request.placement);
        let Some((context, target)) = self.begin_deletion(placement, snapshot, retries)? else {
            return Ok(None);
        };
        if record.open_request().is_some() {
            return self.follow(&context, Some(Interruption::Deletion));
        }
        let report = self.remove_all(&context, &target, Pruning::default());
        let readiness = self.release_if_removed(&report);
        self.findings.report = Some(report);
        Ok(readiness)
    }
}
