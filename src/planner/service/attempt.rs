//! Converging a revision that has yet to prove itself, and noting what becomes of it.

use std::time::Duration;

use super::rollout::Rollout;
use super::served::healthy_tasks;
use super::steps::diagnose_step;
use super::{PassResult, Planner};
use crate::api::{ConditionDetail, EcsServiceSpec, Kind, Ownership, Reason};
use crate::inventory::{Eventually, NotYet, if_readable};
use crate::planner::report::Rejection;
use crate::planner::status::Readiness;
use crate::planner::{ResourceReport, ResourceState, Update};
use crate::resources::PlanContext;
use crate::resources::target_group::TargetHealth;
use crate::rollout::diagnosis::{Cause, Diagnosis};
use crate::rollout::evidence::{Deployment, DeploymentRef, LiveService};
use crate::rollout::history::{Attempt, Outcome};
use crate::rollout::{self, Ending, deadline};

/// Without a load balancer, tasks that have run for this long are taken to work.
const STEADY: Duration = Duration::from_secs(60);

/// What has come of the first tasks of a revision that was rolled out with none.
enum FirstTasks {
    Work,
    Fail(Ending),
    TooEarly,
}

impl Planner<'_> {
    pub(super) fn attempt(&mut self, rollout: &Rollout) -> PassResult {
        let Rollout { context, target, newest: entry, .. } = *rollout;
        let cx = &context.graph(target).cx;
        let spec = entry.content.as_ref().map_or(context.spec, |content| &content.stored.revision.spec);
        let mut attempt = entry.attempt.clone();
        if !context.is_suspended && self.is_aborted(&mut attempt) {
            return self.fail(rollout, attempt, Diagnosis::new(Cause::Aborted, "It was aborted by hand"), false);
        }
        let live = cx.own_service()?;
        let mut is_proven = true;
        if let Some(live) = &live {
            if let Some(id) = rollout::unrecorded_failure(&attempt, &live.state)
                && let Some(task_definition) = ready_to_deploy(rollout)?
            {
                attempt.deployment = Some(DeploymentRef { id: id.into(), task_definition, created: attempt.started });
            }
            self.note_pause(cx, live, spec, &mut attempt)?;
            self.note_progress(cx, live, spec, &mut attempt)?;
            // Judged before the walk, which would otherwise send a revision that ECS has undone again.
            let ending = match self.first_tasks(rollout, live, spec)? {
                FirstTasks::Fail(ending) => Some(ending),
                first_tasks => {
                    is_proven = matches!(first_tasks, FirstTasks::Work);
                    rollout::judge(&attempt, spec, &live.state, cx.now)
                }
            };
            if let Some(ending) = ending
                && !context.is_suspended
            {
                let diagnosis = self.explain_ending(cx, live, attempt.deployment.as_ref(), &ending)?;
                return self.fail(rollout, attempt, diagnosis, false);
            }
        }
        self.memory.ended_at = None;

        let report = self.converge_target(rollout, true);
        if let Some((resource, rejection)) = report.rejection()
            && !context.is_suspended
        {
            let diagnosis = match rejection {
                Rejection::Refused(error) => {
                    Diagnosis::new(Cause::RefusedByAws, format!("AWS refused {}: {error}", resource.id))
                }
                Rejection::Step(task) => diagnose_step(&resource.id, task, &target.stack),
            };
            self.decision.writes.clear();
            return self.fail(rollout, attempt, diagnosis, resource.ownership == Ownership::Shared);
        }
        let is_deployed =
            report.service().is_some_and(|service| service.action.is_none() && service.state.lets_others_follow());
        if let Some(primary) = live.as_ref().and_then(|live| live.state.primary()).map(Deployment::reference)
            && is_deployed
        {
            if attempt.deployment.as_ref().is_some_and(|known| known.id != primary.id) {
                attempt.progress = None;
            }
            attempt.deployment = Some(primary);
        }
        if let Some(live) = &live
            && report.has_taken_over
        {
            attempt.outcome = if live.state.running > 0 && is_proven { Outcome::Good } else { Outcome::Completed };
            (attempt.first, attempt.blocked_by) = (false, None);
        }
        if attempt.outcome == Outcome::Running {
            let deadline = deadline::of(&attempt, spec).filter(|deadline| *deadline >= cx.now);
            if let Some(deadline) = deadline {
                self.wake_at(deadline + Duration::from_millis(100));
            }
            let runs_a_step = report.wanted.iter().any(|resource| {
                resource.id.kind == Kind::PreDeploy
                    && resource.output.is_some()
                    && resource.state != ResourceState::Ready
            });
            self.has_deadline |= deadline.is_some() || runs_a_step;
        }
        self.note_steps(cx, &report);
        if attempt != entry.attempt {
            if attempt.outcome == Outcome::Good {
                self.decision.updates.push(Update::RolloutEnded("succeeded"));
            }
            self.save(entry, attempt.clone());
        }
        // It is not ready before the environment and its own permissions have followed.
        if attempt.outcome != entry.attempt.outcome
            || (attempt == entry.attempt && self.let_go_of_superseded(entry, &report))
        {
            return Ok(None);
        }
        let readiness = self.describe(rollout, report, Some(&attempt));
        if let Some(detail) = self.awaited_promotion(entry.number())
            && !matches!(readiness, Some(Readiness::Stalled(_)))
        {
            self.has_deadline = true;
            return Ok(Some(Readiness::Reconciling(detail)));
        }
        Ok(match (attempt.blocked_by, readiness) {
            (Some(failure), _) => {
                let reason =
                    if context.history.fallback().is_some() { Reason::RolledBack } else { Reason::RolloutFailed };
                let detail = ConditionDetail::new(reason, format!("Trying again. {}", failure.message));
                self.findings.failure.get_or_insert(failure);
                Some(Readiness::Stalled(detail))
            }
            (None, Some(Readiness::Ready(_))) if !is_proven => Some(Readiness::Reconciling(ConditionDetail::new(
                Reason::TasksStarting,
                "Its first tasks have yet to show that they work",
            ))),
            (None, readiness) => readiness,
        })
    }

    /// Only a revision with a good one to go back to has anything to prove.
    fn first_tasks(&mut self, rollout: &Rollout, live: &LiveService, spec: &EcsServiceSpec) -> Eventually<FirstTasks> {
        let Rollout { context, newest, .. } = *rollout;
        let has_fallback = context.history.fallback().is_some_and(|good| good.attempt.outcome == Outcome::Good);
        if newest.attempt.outcome != Outcome::Completed
            || !has_fallback
            || live.state.desired == 0
            || !live.state.is_rolled_out()
        {
            self.memory.first_tasks = None;
            return Ok(FirstTasks::Work);
        }
        let now = context.snapshot.taken;
        let following = context.snapshot.every(context.timing().poll());
        following.get::<LiveService>(&context.graph(rollout.target).cx.service_key())?;
        let (asked_at, whole_since) = self.memory.first_tasks.get_or_insert((now, None));
        *whole_since = if live.state.running >= live.state.desired { whole_since.or(Some(now)) } else { None };
        let works = match healthy_tasks(live, &following.fresh())? {
            Some(healthy) => healthy > 0,
            None => whole_since.is_some_and(|since| now - since >= STEADY),
        };
        if works {
            return Ok(FirstTasks::Work);
        }
        Ok(rollout::judge_first_tasks(spec, &live.state, now - *asked_at)
            .map_or(FirstTasks::TooEarly, FirstTasks::Fail))
    }

    /// Brings `attempt.progress` up to date, once the deadline is near enough for that to matter.
    fn note_progress(
        &mut self,
        cx: &PlanContext,
        live: &LiveService,
        spec: &EcsServiceSpec,
        attempt: &mut Attempt,
    ) -> Eventually<()> {
        let is_under_way = attempt.deployment.as_ref().is_some_and(|deployment| deployment.id == live.primary_id())
            && !live.state.is_rolled_out();
        let Some(halfway) = deadline::halfway(attempt, spec).filter(|_| is_under_way) else {
            self.memory.progress = None;
            return Ok(());
        };
        let mut is_draining = false;
        if cx.now < halfway {
            self.wake_at(halfway);
        } else if let Some(groups) = if_readable(cx.fresh().following().get_all::<TargetHealth>(live.target_groups()))?
        {
            is_draining = groups.iter().any(|group| group.draining > 0) && groups.iter().any(|group| group.healthy > 0);
        }
        let remembered = self.memory.progress.take().filter(|known| known.0 == live.primary_id()).map(|known| known.1);
        let progress = deadline::advance(remembered.or(attempt.progress), &live.state, is_draining, cx.now);
        self.memory.progress = progress.map(|progress| Box::new((live.primary_id().into(), progress)));
        // Draining moves it in every pass, and storing it begins another.
        let is_news =
            |stored: deadline::Progress| progress.is_some_and(|progress| progress.at > stored.at + cx.timing.poll());
        if cx.now >= halfway && attempt.progress.is_none_or(is_news) {
            attempt.progress = progress;
        }
        Ok(())
    }
}

/// The revision's task definition, if the service is all that is left to update. Short of that, a
/// deployment that has failed cannot have been the revision's.
fn ready_to_deploy(rollout: &Rollout) -> Eventually<Option<String>> {
    let report = rollout.context.observe(rollout.target);
    if report.is_reading() {
        return Err(NotYet::Reading);
    }
    let awaits_step = report
        .wanted
        .iter()
        .any(|resource| resource.id.kind == Kind::PreDeploy && resource.state != ResourceState::Ready);
    if awaits_step || !report.service().is_some_and(ResourceReport::restarts_tasks) {
        return Ok(None);
    }
    let definition = report.wanted.into_iter().find(|resource| resource.id.kind == Kind::TaskDefinition);
    Ok(definition.and_then(|definition| definition.output).map(|output| output.id))
}
