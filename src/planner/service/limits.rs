//! Holding a service to its namespace's limits.

use super::Planner;
use super::context::ServiceContext;
use crate::api::Reason;
use crate::inventory::{Eventually, NotYet};
use crate::model::limits::Usage;
use crate::model::needs::Needs;
use crate::model::policy;
use crate::model::revision::{Overrides, Revision};
use crate::planner::Peer;
use crate::rollout::history::{Attempt, History};

/// The most tasks that a service can come to. Without a count of its own it keeps the one that it has.
pub fn tasks_asked(overrides: &Overrides, history: &History, live_count: Option<i32>) -> i32 {
    overrides.most_tasks().or(live_count).or(history.tasks()).unwrap_or(1)
}

/// What a service counts for today. Format 1 records no count, and then the one in status stands in.
fn held(peer: &Peer) -> Usage {
    let reported = peer.service().and_then(|service| service.status.as_ref()?.replicas);
    peer.history.usage(peer.history.tasks().or(reported).unwrap_or(1), None)
}

impl ServiceContext<'_> {
    pub(super) fn check_limits(&self, tasks: i32, new: Option<(&Revision, &Needs)>) -> Eventually<()> {
        let allowance = policy::allowance(&self.environment.spec, self.inputs.namespace_labels);
        if allowance.is_unlimited() {
            return Ok(());
        }
        let name = &self.inputs.name;
        let (mut own, mut others) = (Usage::default(), Usage::default());
        for peer in self.inputs.common.peers.all().iter().filter(|peer| peer.name().namespace == name.namespace) {
            if peer.name() == *name {
                own = held(peer);
            } else if peer
                .history
                .latest_revision()
                .is_some_and(|revision| revision.owner.environment == self.owner.environment)
            {
                others = others + held(peer);
            }
        }
        let asked = self.history.usage(tasks, new);
        allowance.check(asked, own, others).map_err(|problems| NotYet::stalled(Reason::PolicyDenied, problems))
    }
}

impl Planner<'_> {
    /// Checks and records a new count, which is part of no revision. It says whether there was one.
    pub(super) fn admit_count(&mut self, context: &ServiceContext, overrides: &Overrides) -> Eventually<bool> {
        let Some((tasks, newest)) = overrides.most_tasks().zip(context.history.newest()) else {
            return Ok(false);
        };
        // While it is suspended it keeps its tasks, whatever the spec says.
        if newest.attempt.tasks == Some(tasks) || context.is_suspended {
            return Ok(false);
        }
        context.check_limits(tasks, None)?;
        self.decision.is_exclusive = true;
        self.save(newest, Attempt { tasks: Some(tasks), ..newest.attempt.clone() });
        Ok(true)
    }
}
