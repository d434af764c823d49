//! Pruning backwards: removing what is ours and not wanted, each kind after those that use it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::graph::Graph;
use super::{Action, Mode, Report, ResourceReport, ResourceState, Verb, Write};
use crate::api::{Kind, Ownership, Reason};
use crate::inventory::{Eventually, NotYet, Snapshot, all_found};
use crate::model::stack::Id;
use crate::model::tags;
use crate::resources::registry::{self, AnyLive};
use crate::resources::{Diff, Keep, OwnedBy, Phase, PlanContext};

pub(super) const USED_BY_TASKS: [Kind; 6] =
    [Kind::SecurityGroup, Kind::ExecutionRole, Kind::TaskRole, Kind::DeploymentRole, Kind::Secret, Kind::LogGroup];

/// Why other resources keep a leftover. It is given the ARNs and ids of those that go before it.
pub type InUse<'a> = &'a dyn Fn(&dyn AnyLive, &BTreeSet<String>, &PlanContext) -> Eventually<Option<Keep>>;

#[derive(Clone)]
pub struct Pruning<'a> {
    pub in_use: InUse<'a>,
    /// How long a resource has to have been unused.
    pub grace: &'a dyn Fn(&Id) -> Duration,
    /// Whether the time for which a resource is in use counts towards its grace.
    pub grace_runs_while_in_use: &'a dyn Fn(&Id) -> bool,
    /// Removes only what was created for the object with this UID.
    pub created_by: Option<String>,
    /// When its users last changed. No earlier reading can show that something is unused.
    pub counted_at: Option<Instant>,
    /// Whether its owner goes once nothing is left, so that nothing will look again.
    pub is_last: bool,
    /// The ARNs and ids of what others are known to remove.
    pub going: BTreeSet<String>,
}

impl Default for Pruning<'_> {
    fn default() -> Self {
        Self {
            in_use: &|_, _, _| Ok(None),
            grace: &|_| Duration::ZERO,
            grace_runs_while_in_use: &|_| false,
            created_by: None,
            counted_at: None,
            is_last: false,
            going: BTreeSet::new(),
        }
    }
}

/// Everything of these kinds that could be the owner's. All are asked for before any is judged.
pub fn list_owned(kinds: &[&registry::Kind], cx: &PlanContext) -> Eventually<Vec<Box<dyn AnyLive>>> {
    let lists = all_found(kinds.iter().map(|kind| (kind.list_owned)(cx).map(Some)))?;
    Ok(lists.into_iter().flatten().collect())
}

/// Tells leftovers from what a walk has found or has yet to find.
struct Wanted<'a> {
    found: BTreeSet<&'a str>,
    unresolved: BTreeSet<&'a Id>,
}

impl<'a> Wanted<'a> {
    fn of(wanted: &'a [ResourceReport]) -> Self {
        let ours = || {
            wanted
                .iter()
                .filter(|resource| resource.ownership != Ownership::External || resource.id.kind != Kind::Subnets)
        };
        Self {
            found: ours().filter_map(|resource| Some(resource.output.as_ref()?.id.as_str())).collect(),
            // What is only put off has been looked for.
            unresolved: ours()
                .filter(|resource| {
                    resource.output.is_none() && (resource.action.is_some() || !resource.state.lets_others_follow())
                })
                .map(|resource| &resource.id)
                .collect(),
        }
    }

    fn leftovers(
        &self,
        kinds: &[&registry::Kind],
        pruning: &Pruning,
        cx: &PlanContext,
    ) -> Eventually<Vec<Box<dyn AnyLive>>> {
        let is_ours = |live: &dyn AnyLive| match live.ownership() {
            OwnedBy::Tags(tags) => {
                cx.owner().owns(tags)
                    && cx.writer.other_holder(tags).is_none()
                    && pruning.created_by.as_ref().is_none_or(|uid| tags.get(tags::CREATED_BY) == Some(uid))
            }
            OwnedBy::Ours => true,
            OwnedBy::Borrowed => false,
        };
        let mut owned = list_owned(kinds, cx)?;
        owned.retain(|live| {
            let (id, output) = live.identity();
            is_ours(&**live) && !self.found.contains(output.id.as_str()) && !self.unresolved.contains(&id)
        });
        Ok(owned)
    }
}

impl Graph<'_> {
    /// Adds to the report of a walk. Doubt means keep: a tier that cannot be read stops it.
    pub fn prune(&self, report: &mut Report, pruning: &Pruning) {
        self.prune_tiers(&self.cx.snapshot, report, pruning);
        if !pruning.is_last || !report.is_pruned() || !report.writes.is_empty() {
            return;
        }
        // That nothing is left has to be shown by reads which cannot be hiding anything.
        let snapshot = &self.cx.snapshot;
        let trusted = snapshot.shows_absence_from();
        if snapshot.taken < trusted {
            let message = "is not certain yet: the operator has just started, and AWS may not show the last writes";
            report.search = Some(Err(NotYet::waiting(Reason::Deleting, message)));
            report.search_again_in = Some(trusted - snapshot.taken);
        } else {
            self.prune_tiers(
                &snapshot.since(pruning.counted_at.map_or(trusted, |at| at.max(trusted))),
                report,
                pruning,
            );
        }
    }

    fn prune_tiers(&self, snapshot: &Snapshot, report: &mut Report, pruning: &Pruning) {
        let cx = PlanContext { outputs: Arc::new(report.outputs()), ..self.cx.with_snapshot(snapshot.clone()) };
        let fresh = pruning.counted_at.map_or(cx.clone(), |at| cx.with_snapshot(snapshot.since(at))).fresh();
        let wanted = Wanted::of(&report.wanted);
        let tiers = Vec::from_iter(
            registry::tiers(cx.owner().kind()).map(|kinds| (wanted.leftovers(&kinds, pruning, &cx), kinds)),
        );
        let unused = tiers.iter().flat_map(|(found, _)| found).flatten().map(|live| live.identity().0).collect();
        let is_complete = tiers.iter().all(|(found, _)| found.is_ok());
        let wanted_ids = report.wanted.iter().map(|resource| &resource.id).collect();
        self.retries.borrow_mut().note_unused(&wanted_ids, &unused, is_complete, snapshot.taken);

        let mut leftovers = Vec::<ResourceReport>::new();
        let mut going = pruning.going.clone();
        let mut search = Ok(());
        let mut is_blocked = false;
        for (found, kinds) in tiers {
            let found = match found {
                // A deletion rests only on a fresh read.
                Ok(found) if !is_blocked && !found.is_empty() => wanted.leftovers(&kinds, pruning, &fresh),
                found => found,
            };
            let found = found.unwrap_or_else(|not_yet| {
                search = search.clone().and(Err(not_yet));
                is_blocked = true;
                Vec::new()
            });
            for live in found {
                let (id, output) = live.identity();
                let mut leftover =
                    ResourceReport { output: Some(output.clone()), ..ResourceReport::new(id, cx.stack.ownership()) };
                let mut kept = leftovers.iter().filter(|other| matches!(other.state, ResourceState::Kept(_)));
                if leftover.id.kind == Kind::Subnets && kept.next().is_some() {
                    leftover.state = ResourceState::Kept("resources that stay use it".into());
                } else if USED_BY_TASKS.contains(&leftover.id.kind)
                    && kept.any(|other| other.id.kind == Kind::PreDeploy)
                {
                    leftover.state = ResourceState::Kept("a pre-deploy step that still runs may use it".into());
                } else if !is_blocked {
                    match self.remove(&*live, pruning, &going, &fresh, &mut leftover) {
                        Ok(write) => report.writes.extend(write),
                        Err(not_yet) => leftover.state = not_yet.into(),
                    }
                }
                if self.mode != Mode::Apply && leftover.is_to_be(Verb::Delete) {
                    going.insert(output.id);
                }
                leftovers.push(leftover);
            }
            is_blocked |= leftovers.iter().any(|leftover| {
                !leftover.state.lets_others_follow() && !matches!(leftover.state, ResourceState::Kept(_))
            });
        }
        report.leftovers = leftovers;
        report.search = Some(search);
    }

    fn remove(
        &self,
        live: &dyn AnyLive,
        pruning: &Pruning,
        going: &BTreeSet<String>,
        cx: &PlanContext,
        report: &mut ResourceReport,
    ) -> Eventually<Option<Write>> {
        let now = cx.snapshot.taken;
        let keep = match live.reason_to_keep(cx)? {
            None => (pruning.in_use)(live, going, cx)?,
            keep => keep,
        };
        let (wait, meanwhile) = match keep {
            Some(Keep::Needed(why)) => {
                if !(pruning.grace_runs_while_in_use)(&report.id) {
                    self.retries.borrow_mut().note_in_use(&report.id, now);
                }
                report.state = ResourceState::Kept(why);
                return Ok(None);
            }
            Some(Keep::Tagged(why, retag)) => {
                let mut diff = Diff::default();
                diff.differs("tags", "as in use", "as kept");
                let write = self.act(
                    report,
                    Action::new(Verb::Update, diff.due),
                    Vec::from_iter(live.retagging(retag, cx)),
                    false,
                );
                if self.mode == Mode::Preview {
                    report.state = ResourceState::Kept(why);
                }
                return Ok(write);
            }
            // Every wait ends.
            _ if self.mode == Mode::Preview => (Duration::ZERO, None),
            Some(Keep::Until(event)) => {
                self.retries.borrow_mut().note_in_use(&report.id, now);
                report.retry_in = Some(cx.timing.poll());
                return Err(NotYet::waiting(reason_to_wait(cx), format!("goes once {event}")));
            }
            Some(Keep::For(wait, meanwhile)) => (wait, Some(meanwhile)),
            None => ((pruning.grace)(&report.id), None),
        };
        let unused_for = self.retries.borrow().unused_for(&report.id, now);
        if unused_for >= wait {
            return Ok(self.act(
                report,
                Action::new(Verb::Delete, Vec::new()),
                vec![live.deletion(cx)],
                live.is_advisory(),
            ));
        }
        report.retry_in = Some(wait - unused_for);
        let seconds = wait.as_secs();
        report.state = if let Some(meanwhile) = meanwhile {
            let message = format!("stays for {seconds} seconds, while {meanwhile}");
            NotYet::waiting(reason_to_wait(cx), message).into()
        } else {
            ResourceState::Kept(format!("goes once it has been unused for {seconds} seconds"))
        };
        Ok(None)
    }
}

/// A service that is only dropping what an earlier revision had must not read as if it were being deleted.
fn reason_to_wait(cx: &PlanContext) -> Reason {
    if cx.owner().workload.is_some() && cx.phase != Phase::TearingDown { Reason::RollingOut } else { Reason::Deleting }
}
