//! The roles, security group, log group and task definition of a job with containers, or of a cron job.

use std::collections::BTreeSet;

use crate::api::{Kind, Metadata};
use crate::inventory::{Eventually, NotYet};
use crate::model::config::SecretCopy;
use crate::model::revision::Overrides;
use crate::model::service::{self, Steps};
use crate::planner::prune::Pruning;
use crate::planner::status::Readiness;
use crate::planner::traffic::Traffic;
use crate::planner::workload::{Candidate, Workload, WorkloadContext, WorkloadPlanner};
use crate::planner::{Inputs, Mode, Peer, Report, ResourceState, Update, holder, invalid};
use crate::resources::registry::AnyLive;
use crate::resources::{Keep, PlanContext};
use crate::rollout::evidence::DeploymentRef;
use crate::rollout::history::{Attempt, MOST_SUPERSEDED, Outcome};
use crate::rollout::network::NetworkChoice;

/// Where the resources stand, and what was found of each.
pub type Provided = (Option<Readiness>, Option<Report>);

impl<'a, W: Workload<'a>> WorkloadPlanner<'a, W> {
    /// They are `Ready` once tasks can be started with them.
    pub(in crate::planner) fn provide(&mut self, context: &WorkloadContext) -> Eventually<Provided> {
        let admitted = self.candidate(context).and_then(|candidate| {
            if context.history.newest().is_some_and(|entry| entry.attempt.hash == candidate.revision.hash()) {
                self.admission.applicant = None;
                return Ok(Some(candidate.copy));
            }
            self.admit_for_jobs(context, &candidate).map(|()| None)
        });
        match admitted {
            Ok(Some(copy)) => self.converge_for_jobs(context, copy),
            Ok(None) => Ok((None, None)),
            Err(obstacle) => {
                // What has been made is still repaired, since a cron job's jobs may go on using it.
                let is_permitted = !self.inputs.namespace_labels.is_empty()
                    && context.history.latest_revision().is_some_and(|revision| {
                        context.check_place(&revision.placement).and(context.check_revision(revision)).is_ok()
                    });
                if is_permitted && obstacle != NotYet::Reading && self.inputs.common.mode == Mode::Apply {
                    self.converge_for_jobs(context, None).ok();
                }
                Err(obstacle)
            }
        }
    }

    fn admit_for_jobs(&mut self, context: &WorkloadContext, candidate: &Candidate) -> Eventually<()> {
        let history = context.history;
        let revision = &candidate.revision;
        let Inputs { meta, now, .. } = self.inputs.common;
        if history.newest().is_none() {
            context.check_move(&revision.placement)?;
        }
        let hash = revision.hash();
        let applied_at = self.applied_at(&hash);
        let context = &self.for_checks(context);
        context.reread_references(&self.decision.references, &revision.placement.vpc_id, applied_at)?;
        service::for_jobs(revision).map_err(invalid)?;
        let preflight = context.preflight_if_new(candidate);
        holder::check(&context.graph(&context.without_resources(&revision.placement)).cx)?;
        let preflight = preflight?;
        context.check_may_begin()?;

        let in_use = history.active().into_iter().map(|(attempt, _)| attempt.hash.clone());
        let attempt = Attempt {
            supersedes: in_use.filter(|other| *other != hash).take(MOST_SUPERSEDED).collect(),
            generation: meta.generation(),
            asked: now,
            started: now,
            first: true,
            network: NetworkChoice::of(&context.environment.spec),
            hash,
            preflight,
            ..Attempt::default()
        };
        let entry = history.next_entry(attempt, revision.clone());
        self.decision.is_exclusive = true;
        self.add_finalizer();
        self.save(&entry, entry.attempt.clone());
        context.retries.borrow_mut().reset_backoff(context.snapshot.taken);
        Ok(())
    }

    fn converge_for_jobs(&mut self, context: &WorkloadContext, copy: Option<SecretCopy>) -> Eventually<Provided> {
        let history = context.history;
        let entry = history.newest().ok_or(NotYet::Reading)?;
        let stored = &entry.content.as_ref().ok_or(NotYet::Reading)?.stored;
        self.add_finalizer();
        let is_preview = self.inputs.common.mode == Mode::Preview;
        let stack = context.stack_of(stored, &Overrides::default(), Steps::Skip)?;
        let previous = context.previous(if is_preview { Vec::new() } else { history.previous(entry) });
        let mut target = context.target(&stored.revision.placement, stack, previous);
        target.release.secret_copy = copy;
        let graph = context.graph(&target);
        holder::check(&graph.cx)?;

        let mut report = Traffic::provide(&graph, &target.previous, self.inputs.common.peers);
        let is_there =
            report.wanted.iter().all(|it| matches!(it.state, ResourceState::Ready | ResourceState::Warning(_)));
        let definition = report.wanted.iter().find(|resource| resource.id.kind == Kind::TaskDefinition);
        if is_there && let Some(arn) = definition.and_then(|definition| Some(definition.output.clone()?.id)) {
            let runs_another = |job: &Peer| {
                job.record
                    .as_ref()
                    .and_then(|record| record.attempts.last())
                    .is_some_and(|it| it.task_definition_arn != arn)
            };
            let mut attempt = entry.attempt.clone();
            // Roles keep what an earlier revision's task needs for as long as that runs.
            if attempt.supersedes_any() && context.running_jobs().iter().any(runs_another) {
                self.decision.wake_in(context.timing().status);
            } else if attempt.outcome == Outcome::Good {
                attempt = attempt.superseding_nothing();
            }
            attempt.outcome = Outcome::Good;
            attempt.deployment =
                Some(DeploymentRef { id: String::new(), task_definition: arn, created: attempt.started });
            if attempt != entry.attempt {
                self.save(entry, attempt);
                return Ok((None, None));
            }
            self.decision.updates.extend(history.beyond(1).into_iter().map(Update::RemoveRevision));
        }
        if is_there || (is_preview && !report.is_reading()) {
            let in_use = |live: &dyn AnyLive, _: &BTreeSet<String>, _: &PlanContext| Ok(context.kept_for_a_job(live));
            graph.prune(&mut report, &Pruning { in_use: &in_use, ..Pruning::default() });
            self.watch_what_jobs_keep(context, &report);
        }
        self.decision.commit(&report);
        let readiness = Readiness::of(&report, "Everything that its tasks need is in place");
        Ok((readiness, Some(report)))
    }

    /// The end of a job wakes nobody.
    pub(in crate::planner) fn watch_what_jobs_keep(&mut self, context: &WorkloadContext, report: &Report) {
        let keeps_any = report.leftovers.iter().any(|leftover| matches!(leftover.state, ResourceState::Kept(_)));
        if keeps_any && context.running_job().is_some() {
            self.decision.wake_in(context.timing().status);
        }
    }

    /// Removes the resources of one that starts no more tasks with them. It says how far that is.
    pub(in crate::planner) fn give_up_resources(&mut self, context: &WorkloadContext) -> Eventually<Option<Report>> {
        let Some(revision) = context.history.latest_revision() else {
            return Ok(None);
        };
        context.check_place(&revision.placement)?;
        let mut target = context.nothing(&revision.placement)?;
        target.keep_any_logs();
        holder::check(&context.graph(&target).cx)?;
        let report = self.remove_all(context, &target, Pruning::default());
        if report.is_pruned() && !context.is_suspended {
            self.forget_revisions();
        }
        self.decision.wake_in(context.timing().poll());
        Ok(Some(report))
    }
}

impl WorkloadContext<'_> {
    pub(in crate::planner) fn kept_for_a_job(&self, live: &dyn AnyLive) -> Option<Keep> {
        self.job_that_uses(live).map(|job| Keep::Needed(format!("the EcsJob {} still runs with it", job.name)))
    }
}
