//! Gathering the evidence for why a service's tasks fail.

use tokio::time::Instant;

use super::rollout::definition_in;

use super::{Pass, Scene};
use crate::api::{Failure, Reason};
use crate::aws::inventory::Unread;
use crate::controller::Stop;
use crate::controller::status::Standing;
use crate::engine::{Engine, Report};
use crate::resources::service::LiveService;
use crate::resources::tasks::{Tasks, Which};
use crate::resources::{Note, Site};
use crate::rollout::Ending;
use crate::rollout::diagnosis::{self, Cause, Diagnosis, Evidence};
use crate::rollout::evidence::{Carrier, DeploymentState};
use crate::rollout::history::Attempt;

impl Pass<'_> {
    /// Where a walk leaves the service, with the cause if its tasks are failing.
    pub(super) fn describe(
        &mut self,
        scene: &Scene,
        engine: &Engine,
        report: Report,
        attempt: Option<&Attempt>,
    ) -> Option<Standing> {
        let standing = Standing::of(&report, "This generation is serving, and every resource matches it");
        let live = LiveService::ours(&engine.site).ok().flatten();
        self.findings.stage =
            live.as_ref().and_then(|live| live.running_shift(&engine.site).ok().flatten()?.stage.clone());
        self.findings.report = Some(report);
        let Some(live) =
            live.filter(|live| !live.activity.is_rolled_out() || live.activity.running < live.activity.desired)
        else {
            (self.memory.own.unsettled_since, self.memory.own.diagnosis) = (None, None);
            return standing;
        };
        // Reading tasks costs calls, so it waits for a sign of trouble or for a rollout to drag on.
        let primary = live.activity.primary()?;
        let drags_on =
            self.memory.own.unsettled_since.get_or_insert_with(Instant::now).elapsed() > scene.timing.status * 2;
        let has_trouble = primary.failed_tasks > 0
            || live.activity.trouble.iter().any(|event| event.at >= primary.created && !event.ends_a_deployment());
        let is_ours =
            attempt.is_none_or(|attempt| attempt.carrier.as_ref().is_some_and(|carrier| carrier.id == primary.id));
        let following = Site { view: engine.site.view.every(scene.timing.poll() * 2), ..engine.site.clone() };
        let diagnosis = (is_ours && (drags_on || has_trouble))
            .then(|| self.explain(&following, &live, &primary.as_carrier()).ok().flatten())
            .flatten();
        let Some(Diagnosis { failure, .. }) = diagnosis.or_else(|| self.remembered(&primary.task_definition)) else {
            return standing;
        };
        let explained = |note: Note| Note::new(note.reason, format!("{}. {}", note.message, failure.message));
        let standing = standing.map(|standing| match standing {
            Standing::Reconciling(note) if primary.state == DeploymentState::Failed && attempt.is_none() => {
                Standing::Stalled(explained(Note { reason: Reason::RolloutFailed, ..note }))
            }
            Standing::Reconciling(note) => Standing::Reconciling(explained(note)),
            other => other,
        });
        self.findings.failure = Some(Failure { generation: Some(self.subject.generation()), ..failure });
        standing
    }

    fn remembered(&self, task_definition: &str) -> Option<Diagnosis> {
        self.memory.own.diagnosis.as_ref().filter(|known| known.0 == task_definition).map(|known| known.1.clone())
    }

    /// Evidence that cannot be read is done without.
    fn explain(&mut self, site: &Site, live: &LiveService, carrier: &Carrier) -> Result<Option<Diagnosis>, Stop> {
        let tasks =
            site.view.get::<Tasks>(&(site.placement.cluster.clone(), Which::Stopped { service: live.name.clone() }));
        let health = live.target_health(&site.view);
        if matches!(tasks, Err(Unread::Pending)) || matches!(health, Err(Unread::Pending)) {
            return Err(Stop::Reading);
        }
        let tasks = tasks.ok().flatten();
        let evidence = Evidence {
            tasks: tasks.iter().flat_map(|tasks| &tasks.0).filter(|task| task.started_by == carrier.id).collect(),
            events: &live.activity.trouble,
            since: carrier.created,
            complaint: health.unwrap_or_default().iter().find_map(|health| health.complaint.clone()),
            definition: definition_in(site.stack),
        };
        // The first task with a cause stays the example, so that status does not change with each crash.
        let known = self.remembered(&carrier.task_definition);
        let found = diagnosis::diagnose(&evidence)
            .filter(|new| known.as_ref().is_none_or(|known| known.failure.message != new.failure.message))
            .or(known);
        self.memory.own.diagnosis = found.clone().map(|found| Box::new((carrier.task_definition.clone(), found)));
        Ok(found)
    }

    pub(super) fn explain_ending(
        &mut self,
        site: &Site,
        live: Option<&LiveService>,
        carrier: Option<&Carrier>,
        ending: &Ending,
    ) -> Result<Diagnosis, Stop> {
        let (Some(live), Some(carrier)) = (live, carrier) else {
            return Ok(Diagnosis::of_ending(ending, &[]));
        };
        let fresh =
            Site { view: site.view.since(*self.memory.own.ended_at.get_or_insert_with(Instant::now)), ..site.clone() };
        let (confirmed, found) = (LiveService::at(&fresh), self.explain(&fresh, live, carrier));
        let reason = match ending {
            Ending::Abandoned(_) => live.status_reason(&carrier.id, &fresh)?,
            _ => None,
        };
        confirmed?;
        let told = reason.map(Ending::Abandoned);
        let of_ending = Diagnosis::of_ending(told.as_ref().unwrap_or(ending), &live.activity.trouble);
        if of_ending.cause == Cause::RoleNotAssumable {
            // ECS fails such a deployment at once, so without a pause one try would chase another.
            let waited = self.memory.own.ended_at.map(|at| at.elapsed()).unwrap_or_default();
            let Some(left) = site.timing.status.checked_sub(waited) else {
                return Ok(of_ending);
            };
            self.look_again_in(left);
            let note = Note::new(Reason::Retrying, &of_ending.failure.message);
            self.findings.failure = Some(Failure { generation: Some(self.subject.generation()), ..of_ending.failure });
            return Err(Stop::Waiting(note));
        }
        if of_ending.cause == Cause::AlarmFired {
            return Ok(Diagnosis::of_alarms(&live.suspected_alarms(&fresh)?).unwrap_or(of_ending));
        }
        Ok(found?.map_or(of_ending, |found| found.leading_to(ending)))
    }
}
