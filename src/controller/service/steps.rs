//! Following the tasks of pre-deploy steps, which can outlast the revision that started them.

use tokio::time::Instant;

use super::Pass;
use super::rollout::definition_in;
use crate::api::Kind;
use crate::engine::Engine;
use crate::model::stack::{Id, Stack};
use crate::model::wanted::Want;
use crate::resources::Site;
use crate::resources::pre_deploy::LiveTask;
use crate::rollout::diagnosis::Diagnosis;
use crate::rollout::evidence::Task;

pub(super) fn diagnose_step(step: &Id, task: &Task, stack: &Stack) -> Diagnosis {
    let container = stack.nodes.iter().find_map(|node| match &node.want {
        Want::PreDeploy(want) if node.id == *step => Some(want.container.as_str()),
        _ => None,
    });
    Diagnosis::of_step(&step.name, container.unwrap_or_default(), task, definition_in(stack))
}

impl Pass<'_> {
    /// History does not say which steps earlier specs had. So only ECS can rule one out, unless the
    /// service has never had another spec than one without steps.
    pub(super) fn may_have_running_step(&self) -> bool {
        let has_never_had_steps = self.history().newest().is_some_and(|entry| {
            entry.attempt.generation == 1
                && entry.attempt.predecessors.is_empty()
                && entry.content.as_ref().is_some_and(|it| it.stored.revision.spec.pre_deploy().is_empty())
        });
        !has_never_had_steps && !self.memory.own.steps_have_ended
    }

    /// Stops each step that is past its time-out, whatever has become of its revision.
    pub(super) async fn watch_steps(&mut self, engine: &Engine<'_>) {
        let site = &engine.site;
        let may_start_one = site.stack.of_kind(Kind::PreDeploy).next().is_some();
        if may_start_one {
            self.memory.own.steps_have_ended = false;
        }
        if !self.may_have_running_step() {
            return;
        }
        let certain_from = site.view.shows_absence_from();
        let until_certain = certain_from.checked_duration_since(Instant::now());
        let view = if until_certain.is_some() { site.view.clone() } else { site.view.since(certain_from) };
        let Ok(tasks) = LiveTask::of_steps(&Site { view, ..site.clone() }) else {
            return;
        };
        if tasks.is_empty() && !may_start_one {
            self.memory.own.steps_have_ended = until_certain.is_none();
        }
        let report = engine.stop_overdue(&tasks).await;
        self.note_report(&report).await;
        // The next pass notices a time-out, or lets go of the tasks so that they are no longer read.
        self.look_again_in(site.timing.status);
    }
}
