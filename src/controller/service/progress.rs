//! Following a deployment's progress, which its deadline counts from.

use super::Pass;
use super::rollout::until;
use crate::api::EcsServiceSpec;
use crate::aws::inventory::Unread;
use crate::controller::Stop;
use crate::resources::Site;
use crate::resources::service::LiveService;
use crate::rollout::deadline;
use crate::rollout::history::Attempt;

impl Pass<'_> {
    /// Brings `attempt.progress` up to date, once the deadline is near enough for that to matter.
    pub(super) fn note_progress(
        &mut self,
        site: &Site,
        live: &LiveService,
        spec: &EcsServiceSpec,
        attempt: &mut Attempt,
    ) -> Result<(), Stop> {
        let activity = &live.activity;
        let carrier =
            attempt.carrier.as_ref().filter(|it| activity.primary().is_some_and(|primary| primary.id == it.id));
        let Some((carrier, halfway)) =
            carrier.zip(deadline::halfway(attempt, spec)).filter(|_| !activity.is_rolled_out())
        else {
            self.memory.own.progress = None;
            return Ok(());
        };
        let now = self.context.api.clock.now();
        let mut is_draining = false;
        if now < halfway {
            self.look_again_in(until(self.context.api.clock.now(), halfway));
        } else {
            match live.target_health(&site.following().no_older_than(site.timing.freshness())) {
                Ok(groups) => {
                    is_draining = groups.iter().any(|it| it.draining > 0) && groups.iter().any(|it| it.healthy > 0);
                }
                Err(Unread::Pending) => return Err(Stop::Reading),
                Err(Unread::Failed(_)) => {}
            }
        }
        let remembered = self.memory.own.progress.take().filter(|known| known.0 == carrier.id).map(|known| known.1);
        let progress = deadline::advance(remembered.or(attempt.progress), activity, is_draining, now);
        self.memory.own.progress = progress.map(|progress| Box::new((carrier.id.clone(), progress)));
        if now >= halfway {
            attempt.progress = progress;
        }
        Ok(())
    }
}
