//! The checks before any workload's revision is recorded.

use tokio::time::Instant;

use super::{Candidate, Workload, WorkloadContext, WorkloadPlanner};
use crate::api::{ConditionDetail, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::environment::Placement;
use crate::model::needs::Needs;
use crate::model::revision::Revision;
use crate::model::{references, roles};
use crate::planner::{Mode, claim};

impl<'a, W: Workload<'a>> WorkloadPlanner<'a, W> {
    /// Since when the revision with this hash has waited to be admitted.
    pub fn applied_at(&mut self, hash: &str) -> Instant {
        self.admission.applicant.take_if(|(known, _)| known != hash);
        self.admission.applicant.get_or_insert((hash.into(), self.inputs.common.instant)).1
    }

    /// The context for the checks. Under the pass's own subscription they would be repeated for as long as its
    /// writes wait at a rate limit.
    pub fn for_checks<'c>(&mut self, context: &WorkloadContext<'c>) -> WorkloadContext<'c> {
        let (snapshot, checks) = context.snapshot.in_background(false).subscribed_apart();
        self.admission.checks = Some(checks);
        let mut context = context.clone();
        context.snapshot = snapshot;
        context
    }
}

impl WorkloadContext<'_> {
    /// Refuses while it is suspended, and waits until the environment is known to be this installation's.
    pub fn check_may_begin(&self) -> Eventually<()> {
        if self.is_suspended {
            return Err(NotYet::stalled(Reason::Suspended, "Suspended, so this revision is not rolled out"));
        }
        if self.history.newest().is_none()
            && self.inputs.may_have_rival
            && !claim::is_claimed(self.environment, &self.owner.installation)
        {
            return Err(NotYet::Reading);
        }
        Ok(())
    }

    /// A first revision pins its environment, so one that followed a refused move would keep it from being undone.
    pub fn check_move(&self, placement: &Placement) -> Eventually<()> {
        let Some(status) = &self.environment.status else {
            return Ok(());
        };
        let Some(change) = Placement::reported(status, placement).and_then(|accepted| placement.moved_from(&accepted))
        else {
            return Ok(());
        };
        if status.conditions.iter().any(|it| it.reason == <&str>::from(Reason::EnvironmentChanged)) {
            Err(NotYet::stalled(Reason::EnvironmentChanged, change))
        } else if self.inputs.common.mode == Mode::Preview {
            Ok(())
        } else {
            Err(NotYet::waiting(
                Reason::Pending,
                format!("Waiting for the environment {} to move", self.owner.environment),
            ))
        }
    }

    /// A revision that needs and names nothing new, such as a new image, goes ahead on what is known.
    pub fn preflight_if_new(&self, candidate: &Candidate) -> Eventually<Option<ConditionDetail>> {
        let names_nothing_new = self.history.latest_revision().is_some_and(|last| {
            let revision = Revision { group_names: last.group_names.clone(), ..candidate.revision.clone() };
            self.has_known_needs(&Needs::of(&revision)) && references_match(last, &revision)
        });
        let context = self.with_spec(&candidate.revision.spec);
        (!names_nothing_new).then(|| context.preflight(Some(&candidate.resolved))).transpose()
    }

    pub fn has_known_needs(&self, needs: &Needs) -> bool {
        self.history.needs().iter().any(|known| **known == *needs)
    }
}

/// Whether two revisions would get the same preflight checks.
fn references_match(old: &Revision, new: &Revision) -> bool {
    let named = |revision: &Revision| {
        (
            references::of(&revision.spec, &revision.placement.location, &revision.placement.cluster),
            revision.spec.capacity_provider_strategy.clone(),
            revision.assign_public_ip,
            revision.permissions_boundary.clone().filter(|_| roles::makes_any(&revision.spec)),
        )
    };
    named(old) == named(new)
}
