//! Promoting and aborting a rollout by hand, and saying how far its shift of traffic is.

use jiff::SignedDuration;

use super::Planner;
use crate::api::{ConditionDetail, EcsServiceSpec, Metadata, Reason, ShiftStatus, annotation};
use crate::inventory::Eventually;
use crate::model::service_config::Rollout;
use crate::planner::status;
use crate::planner::traffic::{pause_of, running_shift};
use crate::resources::PlanContext;
use crate::rollout::RolloutAction;
use crate::rollout::evidence::LiveService;
use crate::rollout::history::{Attempt, Outcome};
use crate::rollout::promotion::Approval;

/// Only a new revision that replaces one waits for a person.
pub(super) fn approval(action: RolloutAction, attempt: &Attempt, spec: &EcsServiceSpec) -> Approval {
    if action == RolloutAction::Attempt && spec.is_promoted_by_hand() && !attempt.first && !attempt.promotion.is_waived
    {
        attempt.promotion.approved.clone().map_or(Approval::None, Approval::Hook)
    } else {
        Approval::Any
    }
}

impl Planner<'_> {
    /// Takes note of the `abort` annotation, and says whether it ends the attempt.
    pub(super) fn is_aborted(&self, attempt: &mut Attempt) -> bool {
        let request = self.inputs.common.meta.annotation(annotation::ABORT);
        let is_new = request != attempt.abort;
        attempt.abort = request;
        is_new && attempt.abort.is_some() && attempt.outcome == Outcome::Running
    }

    /// Takes note of the deployment's pause and of the `promote` annotation.
    pub(super) fn note_pause(
        &self,
        cx: &PlanContext,
        live: &LiveService,
        spec: &EcsServiceSpec,
        attempt: &mut Attempt,
    ) -> Eventually<()> {
        let is_ours = attempt.deployment.as_ref().is_some_and(|deployment| deployment.id == live.primary_id());
        let pause = if is_ours { pause_of(live, cx)? } else { None };
        // A preview is there to be looked at before any user reaches the new tasks.
        let takes_first_step = Rollout::of(spec).step.is_some_and(|(percent, _)| percent < 100.0)
            && spec.routes.iter().all(|route| route.preview.is_none())
            && !attempt.predecessors.iter().any(|id| id == live.primary_id());
        let request = self.inputs.common.meta.annotation(annotation::PROMOTE);
        attempt.promotion.advance(pause.as_ref(), request, takes_first_step, cx.now);
        // With no older deployment, as after someone has deleted the ECS service, nothing serves until it goes on.
        if pause.is_some() && live.state.deployments.len() == 1 {
            attempt.promotion.approved.clone_from(&attempt.promotion.paused_at);
        }
        Ok(())
    }

    /// Finds the stage of a shift. `attempt` is None for one that is nobody's to promote.
    pub(super) fn observe_shift(&mut self, cx: &PlanContext, live: &LiveService, attempt: Option<&Attempt>) {
        let Ok(Some((_, record))) = running_shift(live, cx) else {
            return;
        };
        let previous = self.object.status;
        let unchanged = previous.shift.as_ref().filter(|shift| {
            previous.deployment_stage == record.stage && shift.percent == record.percent && shift.pause.is_none()
        });
        let is_awaited =
            attempt.is_some_and(|attempt| attempt.promotion.is_awaited()) && cx.release.approval != Approval::Any;
        let pause = if is_awaited { record.pause.as_ref() } else { None };
        let same_pause =
            previous.shift.as_ref().filter(|shift| pause.is_some_and(|pause| shift.pause == Some(pause.token())));
        let since = unchanged.or(same_pause).map_or(status::time(cx.now), |shift| shift.since.clone());
        let rollout = &live.config.rollout;
        let is_timed = matches!(record.stage.as_deref(), Some("PRODUCTION_TRAFFIC_SHIFT" | "BAKE_TIME"))
            && !record.is_stopping
            && (record.percent >= 100.0 || !rollout.pauses);
        let end = since.0.checked_add(SignedDuration::from_mins(rollout.minutes_left_at(record.percent))).ok();
        self.findings.stage.clone_from(&record.stage);
        self.findings.shift = Some(ShiftStatus {
            percent: record.percent,
            expected_end: if is_timed { end.map(status::time) } else { None },
            pause: pause.map(|pause| pause.token()),
            expires: pause.and_then(|pause| pause.expires).map(status::time),
            since,
        });
    }

    /// What to say while the shift waits for a person.
    pub(super) fn awaited_promotion(&self, number: i64) -> Option<ConditionDetail> {
        let shift = self.findings.shift.as_ref().filter(|shift| shift.pause.is_some())?;
        let (name, namespace) = (&self.inputs.name.name, &self.inputs.name.namespace);
        let message = format!(
            "Revision {number} has {}% of the traffic, and waits for `ecs-operator promote {name} -n {namespace}` or `abort`",
            shift.percent
        );
        Some(ConditionDetail::new(Reason::AwaitingPromotion, message))
    }
}
