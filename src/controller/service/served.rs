//! Asking AWS what has served. History may be behind it, since tasks start while the operator is away.

use tokio::time::Instant;

use super::{Pass, Scene};
use crate::controller::Stop;
use crate::engine::State;
use crate::model::revision::{Overrides, Revision};
use crate::model::service::Steps;
use crate::resources::Site;
use crate::resources::service::LiveService;
use crate::rollout;
use crate::rollout::evidence::Deployment;
use crate::rollout::history::{Attempt, Entry, Outcome};

impl Pass<'_> {
    /// Records how far the newest revision has come, before `next` replaces it. A rollback returns there.
    pub(super) async fn note_what_served(
        &mut self,
        scene: &Scene<'_>,
        next: &Revision,
        since: Instant,
    ) -> Result<(), Stop> {
        let history = self.history();
        let is_open = |entry: &&Entry| matches!(entry.attempt.outcome, Outcome::Running | Outcome::Completed);
        let Some((entry, content)) = history.newest().filter(is_open).and_then(|it| Some((it, it.content.as_ref()?)))
        else {
            return Ok(());
        };
        let Ok(stack) = scene.stack_of(&content.stored, &Overrides::default(), Steps::Skip) else {
            return Ok(());
        };
        let brief = self.brief(scene, &next.placement);
        let site = scene.site(&next.placement, &stack, &brief);
        let fresh = Site { view: site.view.since(since), ..site.clone() };
        let Some(live) = LiveService::ours(&fresh)?.filter(|live| !live.draining) else {
            return Ok(());
        };
        let outcome = rollout::outcome_when_replaced(&live.activity, live.healthy_targets(&fresh.view)?);
        if outcome == Outcome::Running || outcome == entry.attempt.outcome {
            return Ok(());
        }
        // The primary deployment is the revision's only if that would start no other.
        let report = self.engine(scene, site).observing().walk().await;
        if report.is_reading() {
            return Err(Stop::Reading);
        }
        let mut is_deployed = report.service().is_some_and(|service| {
            service.output.is_some() && service.action.as_ref().is_none_or(|action| !action.changes.restarts())
        });
        // One that needs no deployment of its own has served only once all else of it is in place.
        if live.activity.primary().is_some_and(|primary| entry.attempt.predecessors.contains(&primary.id)) {
            is_deployed &= report.wanted.iter().all(|outcome| outcome.state == State::Ready);
        }
        if is_deployed {
            if outcome == Outcome::Good {
                self.context.metrics.rollout_ended("succeeded");
            }
            let carrier = live.activity.primary().map(Deployment::as_carrier);
            let attempt = Attempt { outcome, carrier, first: false, blocked_by: None, ..entry.attempt.clone() };
            self.save(Entry { attempt, ..entry.clone() }).await?;
        }
        Ok(())
    }
}

/// Whether a service that is about to be undone has served after all. A deletion rests only on fresh reads.
pub(super) fn has_served(site: &Site) -> Result<bool, Stop> {
    let fresh = Site { view: site.view.no_older_than(site.timing.freshness()), ..site.clone() };
    Ok(match LiveService::ours(&fresh)?.filter(|live| !live.draining) {
        Some(live) => rollout::has_served(&live.activity, live.healthy_targets(&fresh.view)?),
        None => false,
    })
}
