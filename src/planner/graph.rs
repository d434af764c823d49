//! Converging forwards: each wanted resource, once those that it depends on are there.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::report::Rejection;
use super::{Action, Mode, Report, ResourceReport, ResourceState, RetryTracker, SharedProgress, Verb, Write};
use crate::api::{ConditionDetail, Ownership, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::names::{Owner, OwnerKind};
use crate::model::stack::{Node, Stack};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::Want;
use crate::resources::registry::{self, AnyOperation, AnyResource, Located};
use crate::resources::{Diff, OwnedBy, PlanContext, Progress, Writer, restart_tasks};

/// What to make of a wanted resource next, which may be short of what it is to be in the end.
pub enum Next {
    AsWanted,
    Instead(Box<dyn Any>),
    /// The same, and it takes a person to get any further.
    Degraded(Box<dyn Any>, ConditionDetail),
    /// Nothing is done about it yet, and what depends on it goes ahead without it.
    Later(ConditionDetail),
    /// The same, and it takes a person to get any further.
    Blocked(ConditionDetail),
    /// Someone else sees to it, and has.
    Provided,
}

pub type Sequencer<'a> = &'a dyn Fn(&Node, &PlanContext) -> Eventually<Next>;

/// One pass over one owner's resources.
#[derive(Clone)]
pub struct Graph<'a> {
    pub cx: PlanContext<'a>,
    pub mode: Mode,
    pub retries: &'a RefCell<RetryTracker>,
    pub shared: &'a SharedProgress,
    /// Whether the new tasks have been rolled out, so that a walk asks for everything.
    pub is_late: bool,
}

impl<'a> Graph<'a> {
    pub fn observing(&self) -> Self {
        Self { mode: Mode::Observe, ..self.clone() }
    }

    pub fn over<'s>(&self, stack: &'s Stack) -> Graph<'s>
    where
        'a: 's,
    {
        Graph { cx: PlanContext { stack, ..self.cx.clone() }, ..self.clone() }
    }

    pub fn walk(&self, next: Sequencer) -> Report {
        let mut cx = self.cx.clone();
        let mut report = Report::default();
        let mut are_there = BTreeSet::new();
        for node in &self.cx.stack.nodes {
            let mut resource = ResourceReport { users: node.users, ..ResourceReport::new(node.id(), node.ownership) };
            if node.after.iter().all(|id| are_there.contains(id)) {
                match self.plan_on_fresh_facts(node, next, &cx, &mut resource) {
                    Ok(write) => report.writes.extend(write),
                    // The read that follows a throttled write is likely to be throttled too.
                    Err(NotYet::Reading)
                        if let Some(state) =
                            self.retries.borrow().throttled(&node.id, cx.snapshot.taken, cx.timing) =>
                    {
                        resource.state = state;
                    }
                    Err(not_yet) => resource.state = not_yet.into(),
                }
            }
            let will_be_there =
                self.mode == Mode::Preview && matches!(resource.state, ResourceState::NotYet(NotYet::Waiting(_)));
            if resource.state.lets_others_follow() || will_be_there {
                are_there.insert(&node.id);
            }
            Arc::make_mut(&mut cx.outputs).extend(resource.output.clone().map(|output| (node.id(), output)));
            report.wanted.push(resource);
        }
        report
    }

    fn plan_on_fresh_facts(
        &self,
        node: &Node,
        next: Sequencer,
        cx: &PlanContext,
        report: &mut ResourceReport,
    ) -> Eventually<Option<Write>> {
        let write = self.plan(node, next, cx, report)?;
        let Some(age) =
            write.iter().flat_map(|write| &write.operations).filter_map(|operation| operation.oldest_facts()).min()
        else {
            return Ok(write);
        };
        report.action = None;
        self.plan(node, next, &cx.with_snapshot(cx.snapshot.no_older_than(age)), report)
    }

    fn plan(
        &self,
        node: &Node,
        next: Sequencer,
        cx: &PlanContext,
        report: &mut ResourceReport,
    ) -> Eventually<Option<Write>> {
        let next = match &node.want {
            Want::Output(output) => {
                report.output = Some((**output).clone());
                report.state = ResourceState::Ready;
                return Ok(None);
            }
            Want::Held(held) if held.is_passing => return Err(NotYet::Waiting(held.why.clone())),
            Want::Held(held) => return Err(NotYet::Stalled(held.why.clone())),
            _ => next(node, cx)?,
        };
        let want = match &next {
            Next::AsWanted => node.want.as_any(),
            Next::Instead(want) | Next::Degraded(want, _) => &**want,
            Next::Blocked(why) => {
                report.state = ResourceState::Degraded(why.clone());
                return Ok(None);
            }
            Next::Provided => {
                report.state = ResourceState::Ready;
                return Ok(None);
            }
            Next::Later(why) => {
                report.state = ResourceState::Busy(why.clone());
                return Ok(None);
            }
        };
        let resource =
            registry::resource(want).ok_or_else(|| NotYet::stalled(Reason::InvalidSpec, "is of no known kind"))?;
        let planned = if cx.stack.writes(node) {
            self.converge(resource, cx, report)
        } else {
            self.await_shared(resource, cx, report).map(|()| None)
        };
        match (planned, &next) {
            (Err(not_yet), _) if resource.is_advisory() => {
                let detail = not_yet.detail().ok_or(not_yet)?;
                report.state = ResourceState::Warning(detail.message);
                Ok(None)
            }
            (Ok(None), Next::Degraded(_, why)) if report.state == ResourceState::Ready => {
                report.state = ResourceState::Degraded(why.clone());
                Ok(None)
            }
            (planned, _) => planned,
        }
    }

    fn converge(
        &self,
        resource: &dyn AnyResource,
        cx: &PlanContext,
        report: &mut ResourceReport,
    ) -> Eventually<Option<Write>> {
        let mut diff = Diff::without(self.retries.borrow().stuck(&report.id, cx.snapshot.taken));
        let located = resource.locate(cx)?;
        let (action, operations) = match &located {
            Some(located) => {
                let operations = self.update(resource, &**located, &mut diff, cx, report)?;
                (Action::new(Verb::Update, diff.due.clone()), operations)
            }
            None => {
                diff.differs("exists", false, true);
                let tags = self.stamp(resource).into_iter().chain(resource.tags(cx)).collect();
                let action =
                    Action { description: resource.description(), ..Action::new(Verb::Create, diff.due.clone()) };
                (action, vec![resource.creation(tags, cx)?])
            }
        };
        let complaint = match self.mode {
            Mode::Apply => self.retries.borrow_mut().observe(&report.id, &diff, self.is_late),
            Mode::Observe | Mode::Preview => None,
        };
        let complaint = complaint.filter(|_| !diff.needed.is_empty());
        if !diff.due.is_empty() {
            let write = self.act(report, action, operations, resource.is_advisory());
            // Another try at what is stuck is no news, so status stays as it is.
            if let Some(complaint) = complaint {
                report.state = NotYet::Stalled(complaint).into();
            }
            return Ok(write);
        }
        let Some(located) = located else {
            return Err(complaint.map_or(NotYet::Reading, NotYet::Stalled));
        };
        note_progress(located.progress(cx)?, report);
        if let Some(complaint) = complaint
            && report.state.lets_others_follow()
        {
            // Tasks of another revision may be what runs, so nothing is taken from them.
            report.is_rolled_out &= !restart_tasks(&diff.needed);
            report.state = if resource.is_advisory() {
                ResourceState::Warning(complaint.message)
            } else {
                ResourceState::Degraded(complaint)
            };
        }
        Ok(None)
    }

    fn update(
        &self,
        resource: &dyn AnyResource,
        located: &dyn Located,
        diff: &mut Diff,
        cx: &PlanContext,
        report: &mut ResourceReport,
    ) -> Eventually<Vec<Box<dyn AnyOperation>>> {
        let live = located.live();
        let has_no_owner = matches!(live.ownership(), OwnedBy::Tags(tags) if !tags.contains_key(tags::INSTALLATION));
        let adopts = resource.is_adoptable() && cx.release.is_adopting && has_no_owner;
        if !adopts {
            check_owner(live.ownership(), cx.owner())?;
        }
        report.output = Some(live.identity().1);
        let update = located.update(diff, cx)?;
        // What is adopted becomes ours before anything else about it changes.
        let mut operations = Vec::from_iter(update.filter(|_| !diff.due.is_empty() && !adopts));
        match live.ownership() {
            OwnedBy::Tags(tags) => {
                // The stamp is never rewritten, but is put on what is adopted or has lost it.
                let stamp = self.stamp(resource).into_iter().filter(|(key, _)| !tags.contains_key(key));
                let retag = Retag::between(tags, &stamp.chain(located.tags(cx)).collect());
                let mut before = tags.clone();
                before.retain(|key, _| retag.remove.contains(key) || retag.set.contains_key(key));
                if diff.differs("tags", &before, &retag.set) {
                    operations.extend(live.retagging(retag, cx));
                }
            }
            OwnedBy::Borrowed => report.ownership = Ownership::External,
            OwnedBy::Ours => {}
        }
        Ok(operations)
    }

    /// A service never writes what it shares. It waits until the inventory shows what it needs.
    fn await_shared(
        &self,
        resource: &dyn AnyResource,
        cx: &PlanContext,
        report: &mut ResourceReport,
    ) -> Eventually<()> {
        let environment = cx.owner().shared();
        let located = if self.shared.being_deleted.contains(&report.id) { None } else { resource.locate(cx)? };
        let mut change = "create it";
        if let Some(located) = &located {
            check_owner(located.live().ownership(), &environment)?;
            report.output = Some(located.live().identity().1);
            let Some(awaited) = located.awaited_change(cx) else {
                note_progress(located.progress(cx)?, report);
                return Ok(());
            };
            change = awaited;
        }
        let message = format!("waits for the environment {} to {change}", environment.environment);
        let waiting = ConditionDetail::new(Reason::Pending, message);
        report.action = Some(Action::new(if located.is_some() { Verb::Update } else { Verb::Create }, Vec::new()));
        report.retry_in = Some(cx.timing.poll());
        report.state = match self.mode {
            Mode::Apply => self.shared.failures.get(&report.id).cloned().unwrap_or(NotYet::Waiting(waiting).into()),
            Mode::Observe | Mode::Preview => ResourceState::Busy(waiting),
        };
        Ok(())
    }

    /// The write for an action, unless nothing is to be written or the same one failed a moment ago.
    pub fn act(
        &self,
        report: &mut ResourceReport,
        action: Action,
        operations: Vec<Box<dyn AnyOperation>>,
        is_advisory: bool,
    ) -> Option<Write> {
        report.action = Some(action.clone());
        if self.mode != Mode::Apply {
            let message = format!("has yet to be {}", action.verb.past_tense().to_lowercase());
            report.state = ResourceState::Busy(ConditionDetail::new(Reason::Pending, message));
            return None;
        }
        let now = self.cx.snapshot.taken;
        report.state = action.verb.in_progress().into();
        if let Some(failure) = self.retries.borrow_mut().failure_of(&report.id, &action) {
            report.state = failure.state(now, self.cx.timing);
            if now < failure.next_try {
                report.retry_in = Some(failure.next_try - now);
                return None;
            }
        }
        let operations = operations.into_iter().map(Arc::from).collect();
        Some(Write { id: report.id.clone(), action, operations, is_advisory, is_late: self.is_late })
    }

    /// The tags that say where a resource came from.
    fn stamp(&self, resource: &dyn AnyResource) -> Tags {
        let Writer { uid, holder } = self.cx.writer;
        let mut stamp = Tags::from_iter(uid.clone().map(|uid| (tags::CREATED_BY.into(), uid)));
        if resource.is_held() || self.cx.owner().kind() == OwnerKind::Environment {
            stamp.insert(tags::HOLDER.into(), holder.clone());
        }
        stamp
    }
}

/// Only the tags make a thing ours. A namesake without them is never changed and never deleted.
fn check_owner(owned_by: OwnedBy, owner: &Owner) -> Eventually<()> {
    let whose = match owned_by {
        OwnedBy::Ours | OwnedBy::Borrowed => return Ok(()),
        OwnedBy::Tags(tags) if owner.owns(tags) => return Ok(()),
        OwnedBy::Tags(tags) => Owner::from_tags(tags),
    };
    let message = match whose {
        Some(other) => format!("already exists and belongs to {other} (installation/environment/service)"),
        None => {
            "already exists and was not made by this operator; remove or rename it, or for a service set spec.adopt"
                .into()
        }
    };
    Err(NotYet::stalled(Reason::Conflict, message))
}

fn note_progress(progress: Progress, report: &mut ResourceReport) {
    report.is_rolled_out = matches!(progress, Progress::Done | Progress::RolledOut(_));
    report.state = match progress {
        Progress::Done => ResourceState::Ready,
        Progress::Usable(detail) | Progress::RolledOut(detail) => ResourceState::Busy(detail),
        Progress::Degraded(detail) => ResourceState::Degraded(detail),
        Progress::StepFailed(task) => ResourceState::Rejected(Rejection::Step(task)),
    };
}
