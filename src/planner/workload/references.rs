//! Putting values from AWS in the place of a spec's references.

use tokio::time::Instant;

use super::{Workload, WorkloadContext, WorkloadPlanner};
use crate::api::{EcsServiceSpec, Reason};
use crate::inventory::{Eventually, NotYet, all_found};
use crate::model::Problems;
use crate::model::lookups::{self, Answer, Lookup, Resolved};
use crate::preflight::Preflight;
use crate::resources::lookups::{Outcome, find};

impl<'a, W: Workload<'a>> WorkloadPlanner<'a, W> {
    /// None for a spec without references.
    pub fn resolve_references(
        &mut self,
        context: &WorkloadContext,
        spec: &EcsServiceSpec,
    ) -> Eventually<Option<Resolved>> {
        let location = &*context.snapshot.location;
        if lookups::assume(spec, location).answers.is_empty() {
            return Ok(None);
        }
        // Before anything is looked up, so that a tenant learns nothing of a stack that it may not name.
        context.check_policy(spec, &[])?;
        let vpc = context.vpc_id()?;

        let (mut reads, mut missing) = (Vec::new(), Problems::default());
        let resolved = lookups::resolve(spec, location, &mut |field, lookup| match context.look_up(lookup, &vpc) {
            Ok(outcome) => missing.take(field, outcome),
            Err(not_yet) => {
                reads.push(Err::<Option<()>, _>(not_yet));
                None
            }
        });
        all_found(reads)?;
        for reference in &resolved.named {
            missing.take(&reference.field, reference.target.check(&reference.arn));
        }
        missing.or(()).map_err(|problems| self.missing(Reason::UnresolvedReference, problems.to_string()))?;
        context.with_permit(|permit| permit.check_named(&resolved.named))?;
        Ok(Some(resolved))
    }
}

impl WorkloadContext<'_> {
    /// Waits until all of a new revision's references have been read since it was first asked for. One update of a
    /// stack can change several, and readings of different ages would roll the tasks once for each.
    pub fn reread_references(&self, answers: &[Answer], vpc: &str, since: Instant) -> Eventually<()> {
        let snapshot = self.snapshot.since(since);
        let of_revision = answers.iter().filter(|answer| !answer.field.starts_with("spec.autoscaling"));
        all_found(of_revision.map(|answer| find(&answer.lookup, vpc, &snapshot).map(Some))).map(drop)
    }

    /// In the wrong account or VPC every reference would be missing, which is not the cause to report.
    fn vpc_id(&self) -> Eventually<String> {
        let mut preflight = Preflight::new(self.snapshot.clone(), &self.owner, &self.environment.spec);
        match preflight.resolve(&[], false) {
            Some(environment) => Ok(environment.vpc.id.clone()),
            None => Err(self.resolve_environment().err().unwrap_or(NotYet::Reading)),
        }
    }

    /// What is missing may be made at any moment, so it is asked for more often.
    fn look_up(&self, lookup: &Lookup, vpc: &str) -> Eventually<Outcome> {
        match find(lookup, vpc, &self.snapshot)? {
            Ok(value) => Ok(Ok(value)),
            Err(_) => find(lookup, vpc, &self.snapshot.every(self.timing().status)),
        }
    }
}
