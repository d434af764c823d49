//! Deleting a service.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::{PassResult, Planner};
use crate::inventory::{Eventually, Snapshot};
use crate::model::environment::Placement;
use crate::planner::RetryTracker;
use crate::planner::prune::Pruning;
use crate::planner::traffic::login;
use crate::planner::workload::{Target, WorkloadContext};
use crate::resources::PlanContext;
use crate::resources::registry::AnyLive;

impl Planner<'_> {
    pub(super) fn tear_down(&mut self, snapshot: Eventually<Snapshot>, retries: &RefCell<RetryTracker>) -> PassResult {
        let Some((context, mut target)) = self.begin_deletion(None, snapshot, retries)? else {
            return Ok(None);
        };
        target.scope.has_loose_tasks |= self.may_have_running_step();
        // A standby's tasks outlast the rules.
        let in_use = |live: &dyn AnyLive, _: &BTreeSet<String>, cx: &PlanContext| login::keep_in_teardown(live, cx);
        let report = match self.successor_to_wait_for(&context)? {
            Some(successor) => self.remove_in_favour_of(&successor, &context, &target),
            None => self.remove_all(&context, &target, Pruning { in_use: &in_use, ..Pruning::default() }),
        };
        let readiness = self.release_if_removed(&report);
        self.observe_service(&context);
        self.findings.report = Some(report);
        Ok(readiness)
    }

    /// The target in which nothing of the service is left.
    pub(super) fn nothing(&self, context: &WorkloadContext, placement: &Placement) -> Eventually<Target> {
        let mut target = context.nothing(placement)?;
        target.scope.has_loose_tasks |= self.may_have_running_step();
        Ok(target)
    }
}
