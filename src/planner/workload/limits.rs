//! Holding services and jobs to their namespace's limits.

use super::context::WorkloadContext;
use crate::api::Reason;
use crate::inventory::{Eventually, NotYet};
use crate::model::limits::Usage;
use crate::model::names::WorkloadKind;
use crate::model::needs::Needs;
use crate::model::revision::{Overrides, Revision};
use crate::model::{Problems, policy};
use crate::planner::Peer;
use crate::rollout::history::History;

/// The most tasks that a service can come to. Without a count of its own it keeps the one that it has.
pub fn tasks_asked(overrides: &Overrides, history: &History, live_count: Option<i32>) -> i32 {
    overrides.most_tasks().or(live_count).or(history.tasks()).unwrap_or_else(|| overrides.initial_count())
}

/// What a workload counts for today. A job counts only while it has a task, and a cron job never.
fn held(peer: &Peer) -> Usage {
    if !peer.object.kind().is_service() {
        let request = peer.record.as_ref().and_then(|record| record.open_request());
        return request.map(|request| Usage::of_task(request.cpu)).unwrap_or_default();
    }
    // Format 1 records no count, and then the one in status stands in.
    let reported = peer.service().and_then(|service| service.status.as_ref()?.replicas);
    peer.history.usage(peer.history.tasks().or(reported).unwrap_or(1), None)
}

impl WorkloadContext<'_> {
    pub fn check_limits(&self, tasks: i32, new: Option<(&Revision, &Needs)>) -> Eventually<()> {
        self.check_usage(self.history.usage(tasks, new))
            .map_err(|problems| NotYet::stalled(Reason::PolicyDenied, problems))
    }

    /// Whether the end of a job could make room.
    pub fn has_running_jobs_in_namespace(&self) -> bool {
        let jobs = self.inputs.common.peers.among(WorkloadKind::Job, &self.inputs.name.namespace);
        jobs.iter().any(|job| held(job) != Usage::default())
    }

    pub fn check_usage(&self, asked: Usage) -> Result<(), Problems> {
        let allowance = policy::allowance(&self.environment.spec, self.inputs.namespace_labels);
        if allowance.is_unlimited() {
            return Ok(());
        }
        let name = &self.inputs.name;
        let (mut own, mut others) = (Usage::default(), Usage::default());
        for peer in self.inputs.common.peers.all().iter().filter(|peer| peer.name().namespace == name.namespace) {
            if peer.name() == *name {
                // A service may keep what it has. A job asks only for a task that it has yet to get.
                own = if name.kind.is_service() { held(peer) } else { own };
            } else if peer.environment() == Some(&self.owner.environment) {
                others = others + held(peer);
            }
        }
        allowance.check(asked, own, others)
    }
}
