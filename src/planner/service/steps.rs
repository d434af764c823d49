//! Following the tasks of pre-deploy steps, which can outlast the revision that started them.

use super::Planner;
use crate::api::{Kind, Ownership};
use crate::model::stack::{Id, Stack};
use crate::model::wanted::PreDeploy;
use crate::planner::graph::Graph;
use crate::planner::{Action, Report, ResourceReport, ResourceState, Verb};
use crate::resources::pre_deploy::{self, LiveTask};
use crate::resources::{Live, PlanContext};
use crate::rollout::diagnosis::Diagnosis;
use crate::rollout::evidence::Task;

pub(super) fn diagnose_step(step: &Id, task: &Task, stack: &Stack) -> Diagnosis {
    let container = stack.want::<PreDeploy>(step).map_or("", |want| &want.container);
    Diagnosis::of_step(&step.name, container, task, stack.wants().next())
}

impl Planner<'_> {
    /// History does not say which steps earlier specs had. So only ECS can rule one out, unless the
    /// service has never had another spec than one without steps.
    pub(super) fn may_have_running_step(&self) -> bool {
        let has_never_had_steps = self.inputs.history.newest().is_some_and(|entry| {
            entry.attempt.generation == 1
                && entry.attempt.predecessors.is_empty()
                && entry.content.as_ref().is_some_and(|content| content.stored.revision.spec.pre_deploy().is_empty())
        });
        !has_never_had_steps && !self.memory.steps_have_ended
    }

    /// Notes the tasks of steps for `logs`, while they are being read anyway.
    pub(super) fn note_steps(&mut self, cx: &PlanContext, report: &Report) {
        let is_under_way = |step: &ResourceReport| step.output.is_some() && step.state != ResourceState::Ready;
        if report.wanted.iter().any(|resource| resource.id.kind == Kind::PreDeploy && is_under_way(resource)) {
            self.findings.steps = pre_deploy::tasks_of_steps(cx).unwrap_or_default();
        }
    }

    /// Stops each step that is past its time-out, whatever has become of its revision. It says whether it does.
    pub(super) fn watch_steps(&mut self, graph: &Graph) -> bool {
        let cx = &graph.cx;
        let may_start_one = cx.stack.of_kind(Kind::PreDeploy).next().is_some();
        self.memory.steps_have_ended &= !may_start_one;
        if !self.may_have_running_step() {
            // That still holds for the next revision, unless it has steps.
            self.memory.steps_have_ended = !may_start_one;
            return false;
        }
        let certain_from = cx.snapshot.shows_absence_from();
        let is_certain = cx.snapshot.taken >= certain_from;
        let reading = if is_certain { cx.with_snapshot(cx.snapshot.since(certain_from)) } else { cx.clone() };
        let Ok(tasks) = LiveTask::of_steps(&reading) else {
            return false;
        };
        self.memory.steps_have_ended = tasks.is_empty() && !may_start_one && is_certain;
        let mut report = Report::default();
        for task in tasks.iter().filter(|task| task.is_overdue(cx)) {
            let mut resource = ResourceReport::new(task.id(), Ownership::Owned);
            report.writes.extend(graph.act(
                &mut resource,
                Action::new(Verb::Delete, Vec::new()),
                vec![Box::new(task.delete(cx))],
                false,
            ));
            report.leftovers.push(resource);
        }
        self.decision.commit(&report);
        // The next pass notices a time-out, or lets go of the tasks so that they are no longer read.
        self.decision.wake_in(cx.timing.status);
        !report.writes.is_empty()
    }
}
