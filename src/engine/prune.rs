//! Pruning backwards: removing what is ours and not wanted, each kind after those that use it.

use std::collections::HashSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;

use super::report::{Outcome, Report, State, Verb};
use super::{Engine, Mode};
use crate::api::{Kind, Ownership, Reason};
use crate::aws::Result;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag};
use crate::resources::autoscaling::LiveScaling;
use crate::resources::cluster::LiveCluster;
use crate::resources::discovery::{LiveNamespace, LiveRegistry};
use crate::resources::dns::LiveRecord;
use crate::resources::listener::LiveListener;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::log_group::{ExpiredLogGroup, LiveLogGroup};
use crate::resources::pre_deploy::LiveTask;
use crate::resources::role::LiveRole;
use crate::resources::rule::LiveRule;
use crate::resources::secret::LiveSecret;
use crate::resources::security_group::LiveGroup;
use crate::resources::service::LiveService;
use crate::resources::subnets::LiveSubnets;
use crate::resources::target_group::LiveTargetGroup;
use crate::resources::task_definition::LiveDefinition;
use crate::resources::{Changes, Keep, Known, Live, Note, Site, Title};

pub(super) type Survey = fn(&Site) -> Known<Vec<Box<dyn Found>>>;

/// Each tier is gone before the next is touched. Tasks hold their security group, so roles outlive them.
const OF_A_SERVICE: &[&[Survey]] = &[
    &[survey::<LiveScaling>],
    &[survey::<LiveService>],
    &[survey::<LiveTask>],
    &[survey::<LiveRule>, survey::<LiveRegistry>],
    &[survey::<LiveDefinition>, survey::<LiveTargetGroup>, survey::<LiveGroup>],
    &[survey::<LiveRole>, survey::<LiveSecret>],
    &[survey::<LiveLogGroup>],
];

pub(super) const OF_AN_ENVIRONMENT: &[&[Survey]] = &[
    &[survey::<LiveRecord>],
    &[survey::<LiveListener>],
    &[survey::<LiveBalancer>],
    &[survey::<LiveGroup>, survey::<LiveNamespace>, survey::<LiveCluster>, survey::<ExpiredLogGroup>],
    &[survey::<LiveSubnets>],
];

const USED_BY_TASKS: [Kind; 5] =
    [Kind::SecurityGroup, Kind::ExecutionRole, Kind::TaskRole, Kind::Secret, Kind::LogGroup];

fn is_running_step(outcome: &Outcome) -> bool {
    outcome.id.kind == Kind::PreDeploy && matches!(outcome.state, State::Kept(_))
}

#[derive(Clone, Debug, Default)]
pub struct Pruning {
    /// Removes only what was created for the object with this UID.
    pub created_by: Option<String>,
    /// How long a resource has to have been unused, if not as long as is usual for its kind.
    pub grace: Option<Duration>,
    /// When its users last changed. No earlier reading can show that something is unused.
    pub counted_at: Option<Instant>,
    /// Whether its owner goes once nothing is left, so that nothing will look again.
    pub is_last: bool,
}

/// A [`Live`] of any kind.
pub(super) trait Found: Send + Sync {
    fn identity(&self) -> (Id, Output);
    fn owned_by(&self) -> Title<'_>;
    fn is_advisory(&self) -> bool;
    fn usual_grace(&self, site: &Site) -> Duration;
    fn reason_to_keep(&self, site: &Site) -> Known<Option<Keep>>;
    fn change_tags<'a>(&'a self, retag: &'a Retag, site: &'a Site<'a>) -> BoxFuture<'a, Result<()>>;
    fn remove<'a>(&'a self, site: &'a Site<'a>) -> BoxFuture<'a, Result<()>>;
}

impl<L: Live> Found for L {
    fn identity(&self) -> (Id, Output) {
        (self.id(), self.output())
    }

    fn owned_by(&self) -> Title<'_> {
        self.title()
    }

    fn is_advisory(&self) -> bool {
        L::ADVISORY
    }

    fn usual_grace(&self, site: &Site) -> Duration {
        self.grace(site)
    }

    fn reason_to_keep(&self, site: &Site) -> Known<Option<Keep>> {
        self.keep(site)
    }

    fn change_tags<'a>(&'a self, retag: &'a Retag, site: &'a Site<'a>) -> BoxFuture<'a, Result<()>> {
        self.retag(retag, site).boxed()
    }

    fn remove<'a>(&'a self, site: &'a Site<'a>) -> BoxFuture<'a, Result<()>> {
        self.delete(site).boxed()
    }
}

fn survey<L: Live>(site: &Site) -> Known<Vec<Box<dyn Found>>> {
    Ok(L::survey(site)?.into_iter().map(|live| Box::new(live) as Box<dyn Found>).collect())
}

/// Tells leftovers from what a walk has found or has yet to find.
struct Sieve<'a> {
    site: &'a Site<'a>,
    pruning: &'a Pruning,
    found: HashSet<&'a str>,
    unresolved: HashSet<&'a Id>,
}

impl Sieve<'_> {
    fn leftovers(&self, tier: &[Survey], site: &Site) -> Known<Vec<Box<dyn Found>>> {
        let surveys: Vec<_> = tier.iter().map(|survey| survey(site)).collect();
        let found = surveys.into_iter().collect::<Known<Vec<_>>>()?;
        Ok(found.into_iter().flatten().filter(|live| self.is_leftover(&**live)).collect())
    }

    fn is_leftover(&self, live: &dyn Found) -> bool {
        let is_ours = match live.owned_by() {
            Title::Tags(tags) => {
                self.site.owner().owns(tags)
                    && self.site.brief.other_holder(tags).is_none()
                    && self.pruning.created_by.as_ref().is_none_or(|uid| tags.get(tags::CREATED_BY) == Some(uid))
            }
            Title::Ours => true,
            Title::Borrowed => false,
        };
        let (id, output) = live.identity();
        is_ours && !self.found.contains(output.id.as_str()) && !self.unresolved.contains(&id)
    }
}

impl Engine<'_> {
    /// Asks for all of a service's resources, which a walk would come to one after another.
    pub fn look_ahead(&self) {
        OF_A_SERVICE.iter().copied().flatten().for_each(|survey| drop(survey(&self.site)));
    }

    /// Adds to the report of a walk. Doubt means keep: a tier that cannot be read stops it.
    pub async fn prune(&self, report: &mut Report, pruning: &Pruning) {
        self.prune_tiers(report, pruning).await;
        if pruning.is_last && report.is_pruned() {
            self.look_a_last_time(report, pruning).await;
        }
    }

    /// That nothing is left has to be shown by reads which cannot be hiding anything.
    async fn look_a_last_time(&self, report: &mut Report, pruning: &Pruning) {
        let trusted = self.site.view.shows_absence_from();
        if let Some(wait) = trusted.checked_duration_since(Instant::now()) {
            let message = "is not certain yet: the operator has just started, and AWS may not show the last writes";
            let waiting = State::Waiting(Note::new(Reason::Deleting, message));
            (report.surveyed, report.survey, report.survey_again_in) = (false, Some(waiting), Some(wait));
            return;
        }
        let view = self.site.view.since(pruning.counted_at.map_or(trusted, |at| at.max(trusted)));
        Engine { site: Site { view, ..self.site.clone() }, ..self.clone() }.prune_tiers(report, pruning).await;
    }

    async fn prune_tiers(&self, report: &mut Report, pruning: &Pruning) {
        let site = Site { view: self.site.view.unhurried(), ..self.site_after(report) };
        let view = site.view.no_older_than(site.timing.freshness());
        let fresh = Site { view: pruning.counted_at.map_or(view.clone(), |at| view.since(at)), ..site.clone() };
        let ours =
            || report.wanted.iter().filter(|it| it.ownership != Ownership::External || it.id.kind != Kind::Subnets);
        let sieve = Sieve {
            site: &site,
            pruning,
            found: ours().filter_map(|it| Some(it.output.as_ref()?.id.as_str())).collect(),
            unresolved: ours().filter(|it| it.output.is_none()).map(|it| &it.id).collect(),
        };
        let (tiers, ownership) = if site.owner().service.is_some() {
            (OF_A_SERVICE, Ownership::Owned)
        } else {
            (OF_AN_ENVIRONMENT, Ownership::Shared)
        };
        let surveys: Vec<_> = tiers.iter().map(|tier| sieve.leftovers(tier, &site)).collect();
        let complete = surveys.iter().all(Result::is_ok);
        let ids: Vec<Id> = surveys.iter().flatten().flatten().map(|live| live.identity().0).collect();
        let ages =
            self.ledger.note_unused(site.owner(), &report.wanted.iter().map(|it| &it.id).collect(), &ids, complete);
        let age_of = |id: &Id| ids.iter().position(|known| known == id).map_or(Duration::ZERO, |at| ages[at]);

        let (mut leftovers, mut halt, mut is_blocked) = (Vec::<Outcome>::new(), None, false);
        for (tier, found) in tiers.iter().zip(surveys) {
            let found = match found {
                // A deletion rests only on a fresh read.
                Ok(found) if !is_blocked && !found.is_empty() => sieve.leftovers(tier, &fresh),
                found => found,
            };
            let found = found.unwrap_or_else(|unread| {
                halt.get_or_insert(State::from(unread));
                is_blocked = true;
                Vec::new()
            });
            for live in found {
                let (id, output) = live.identity();
                let age = age_of(&id);
                let mut outcome = Outcome { output: Some(output), ..Outcome::new(id, ownership) };
                if outcome.id.kind == Kind::Subnets && leftovers.iter().any(|it| matches!(it.state, State::Kept(_))) {
                    outcome.state = State::Kept("resources that stay use it".into());
                } else if USED_BY_TASKS.contains(&outcome.id.kind) && leftovers.iter().any(is_running_step) {
                    outcome.state = State::Kept("a pre-deploy step that still runs may use it".into());
                } else if !is_blocked {
                    self.remove(&*live, &fresh, pruning.grace, age, &mut outcome).await;
                }
                leftovers.push(outcome);
            }
            // A plan lists every tier, though only the first could go now.
            let holds_up = |it: &Outcome| {
                !matches!(it.state, State::Kept(_) | State::Warning(_))
                    && (self.mode == Mode::Write || it.action.is_none())
            };
            is_blocked |= leftovers.iter().any(holds_up);
        }
        (report.leftovers, report.surveyed, report.survey) = (leftovers, halt.is_none(), halt);
    }

    async fn remove(
        &self,
        live: &dyn Found,
        site: &Site<'_>,
        chosen_grace: Option<Duration>,
        unused_for: Duration,
        outcome: &mut Outcome,
    ) {
        let grace = chosen_grace.unwrap_or_else(|| live.usual_grace(site));
        let wait = match live.reason_to_keep(site) {
            Ok(None) => grace,
            Ok(Some(Keep::For(_) | Keep::Until(_))) if site.is_forecast() => Duration::ZERO,
            Ok(Some(Keep::For(wait))) => wait,
            Ok(Some(Keep::Needed(why))) => {
                // It is still in use. A chosen grace is counted by the listener, and not again by what that keeps.
                if chosen_grace.is_none() || outcome.id.kind == Kind::Listener {
                    self.ledger.restart_clock(site.owner(), &outcome.id);
                }
                return outcome.state = State::Kept(why);
            }
            Ok(Some(Keep::Tagged(why, _))) if site.is_forecast() => return outcome.state = State::Kept(why),
            Ok(Some(Keep::Tagged(_, retag))) => {
                let changes = Changes::default().compare("tags", "as in use", "as kept");
                return self.act(outcome, Verb::Update, changes, false, live.change_tags(&retag, site)).await;
            }
            Ok(Some(Keep::Until(event))) => {
                self.ledger.restart_clock(site.owner(), &outcome.id);
                outcome.retry_in = Some(site.timing.poll());
                return outcome.state = State::Waiting(Note::new(Reason::Deleting, format!("goes once {event}")));
            }
            Err(halt) => return outcome.state = halt.into(),
        };
        if unused_for >= wait {
            if let Some(forecast) = &site.brief.forecast {
                forecast.removed.lock().insert(live.identity().1.id);
            }
            return self.act(outcome, Verb::Delete, Changes::default(), live.is_advisory(), live.remove(site)).await;
        }
        outcome.retry_in = Some(wait - unused_for);
        let message = format!("goes once it has been unused for {} seconds", wait.as_secs());
        outcome.state =
            if grace.is_zero() { State::Waiting(Note::new(Reason::Deleting, message)) } else { State::Kept(message) };
    }
}
