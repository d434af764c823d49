//! Renaming a service, or moving it to another namespace.
//!
//! The new one is rolled out beside the old, with roles, names and logs of its own. Its rules then get the old one's
//! hosts and paths. Only after that does the old one remove its rules, and then all else.

use std::any::Any;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::{PassResult, Planner};
use crate::api::{ConditionDetail, DeletionPolicy, EcsServiceSpec, Kind, Metadata, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::names::WorkloadName;
use crate::model::needs::Needs;
use crate::model::revision::Revision;
use crate::model::tags::Retag;
use crate::planner::prune::Pruning;
use crate::planner::status::Readiness;
use crate::planner::workload::{Target, WorkloadContext, deletion_policy};
use crate::planner::{Mode, Peer, Report, holder, traffic};
use crate::resources::registry::AnyLive;
use crate::resources::rule::{LiveRule, Rules};
use crate::resources::{Keep, PlanContext};
use crate::rollout::history::Outcome;

/// The old service's discovery name, if the new one would have another only by default.
fn lost_discovery_name(
    old: &EcsServiceSpec,
    old_name: &WorkloadName,
    new: &EcsServiceSpec,
    new_name: &WorkloadName,
) -> Option<String> {
    let known = old.discovery.as_ref()?.name.as_ref().unwrap_or(&old_name.name);
    (new.discovery.as_ref()?.name.is_none() && *known != new_name.name).then(|| known.clone())
}

/// A host whose record would have to change its load balancer, and the one that serves it. The record cannot leave
/// while the old service wants it, and would lead nowhere from the moment that this gives it up.
fn rerouted_host<'a>(served: &'a EcsServiceSpec, new: &EcsServiceSpec) -> Option<(&'a str, &'a str)> {
    served.routes.iter().filter(|old| old.dns != Some(false)).find_map(|old| {
        let is_elsewhere = |host: &&String| {
            new.routes.iter().any(|route| route.hosts.contains(host) && route.load_balancer() != old.load_balancer())
        };
        Some((old.hosts.iter().find(is_elsewhere)?.as_str(), old.load_balancer()?))
    })
}

/// What to do if the old service has a host on another load balancer in AWS than `revision` would. Their specs do not
/// show that if the environment has given a name to another one, or if the old service has yet to finish leaving.
fn unfinished_rerouting(old: &Peer, revision: &Revision) -> Option<String> {
    let needs = Needs::of(revision);
    let working = old.history.active().into_iter().filter(|(attempt, _)| attempt.failed().is_none());
    working.cartesian_product(needs.records.keys()).find_map(|((_, content), host)| {
        let (from, to) = (content.needs.target_of(host)?, needs.target_of(host)?);
        (from != to).then(|| {
            let advice = format!("let it finish changing to {to}, or keep the host there until after the move");
            format!("the EcsService {} still has {host} on the load balancer {from}; {advice}", old.name())
        })
    })
}

impl WorkloadContext<'_> {
    /// Why one service may not hand over to another, if it may not.
    fn objection(&self, old: &Peer, new: &Peer) -> Option<String> {
        let (old_name, new_name) = (old.name(), new.name());
        let (Some(old_spec), Some(new_spec)) = (old.service().map(|service| &service.spec), new.intent()) else {
            return Some(format!("the EcsService {old_name} or {new_name} cannot be read, or is being deleted"));
        };
        let served = old.history.serving().map(|(_, content)| &content.stored.revision.spec);
        let advice = if old_spec.moved_to.as_ref().is_none_or(|to| old_name.referring_to(to) != new_name) {
            format!("give it movedTo: {{namespace: {}, name: {}}}", new_name.namespace, new_name.name)
        } else if new_spec.moved_from.as_ref().is_none_or(|from| new_name.referring_to(from) != old_name) {
            format!("give {new_name} movedFrom")
        } else if old_spec.environment_name() != new_spec.environment_name() {
            "a service can move only within its environment".into()
        } else if deletion_policy(old_spec, Some(self.environment)) == Some(DeletionPolicy::Retain) {
            "a move removes its resources, so give it deletionPolicy: Delete".into()
        } else if let Some(name) = lost_discovery_name(old_spec, &old_name, new_spec, &new_name) {
            format!("its callers know it as {name}, so give {new_name} that discovery.name, or another on purpose")
        } else if let Some((host, balancer)) = served.and_then(|served| rerouted_host(served, new_spec)) {
            format!("{host} is served on the load balancer {balancer}, so keep it there until after the move")
        } else {
            return None;
        };
        Some(format!("the EcsService {old_name} does not hand over to {new_name}; {advice}"))
    }

    /// What to do if some service admits the old one and not the new.
    fn refused_calls(&self, old: &Peer, new: &Peer) -> Option<String> {
        let admits = |peer: &Peer, spec: &EcsServiceSpec, name: WorkloadName| {
            let mut sources = spec.network.iter().flat_map(|network| &network.allow_from);
            sources.any(|from| from.service.as_ref().is_some_and(|service| peer.name().referring_to(service) == name))
        };
        let would_refuse = |peer: &&Peer| {
            peer.name() != old.name()
                && peer.name() != new.name()
                && peer.environment() == new.environment()
                && peer.intent().is_some_and(|spec| admits(peer, spec, old.name()) && !admits(peer, spec, new.name()))
        };
        let refusing = self.inputs.common.peers.all().iter().filter(would_refuse).map(Peer::name).join(", ");
        let advice = format!("add {} to network.allowFrom, beside {}, in {refusing}", new.name(), old.name());
        (!refusing.is_empty()).then(|| format!("its calls would be refused; {advice}"))
    }

    fn own_peer(&self) -> Option<Peer> {
        self.inputs.common.peers.get(&self.inputs.name)
    }

    /// The service that `movedFrom` names, whether or not it agrees.
    fn moved_from(&self) -> Option<Peer> {
        self.inputs.common.peers.get(&self.inputs.name.referring_to(self.inputs.spec.ok()?.moved_from.as_ref()?))
    }

    fn moved_to(&self) -> Option<WorkloadName> {
        Some(self.inputs.name.referring_to(self.inputs.spec.ok()?.moved_to.as_ref()?))
    }

    pub(in crate::planner) fn predecessor(&self) -> Option<Peer> {
        let old = self.moved_from()?;
        self.objection(&old, &self.own_peer()?).is_none().then_some(old)
    }

    fn successor(&self) -> Option<Peer> {
        let new = self.inputs.common.peers.get(&self.moved_to()?)?;
        self.objection(&self.own_peer()?, &new).is_none().then_some(new)
    }

    /// It has to carry all of its predecessor's traffic from the start.
    pub(super) fn inherited_count(&self) -> Option<i32> {
        let old = self.predecessor()?;
        let status = old.service()?.status.as_ref()?;
        // One that has no ECS service also reports 0, which is not a count that anyone chose.
        status.replicas.filter(|count| *count > 0 || status.task_definition_arn.is_some())
    }

    /// Whether a successor can do the service's work.
    fn serves_in_its_place(&self, successor: &Peer) -> bool {
        // A plan shows where the move ends.
        if self.inputs.common.mode == Mode::Preview {
            return successor.history.newest().is_some();
        }
        let tasks = |peer: &Peer| peer.service()?.status.as_ref()?.ready_replicas;
        let has_tasks = tasks(successor) > Some(0) || self.own_peer().and_then(|own| tasks(&own)) <= Some(0);
        let works = |outcome: &Outcome| *outcome == Outcome::Good || tasks(successor) == Some(0);
        // One that existed before the move may still serve a revision without the routes that it is to take.
        let is_reached = |served: &EcsServiceSpec| {
            successor.intent().is_some_and(|spec| spec.routes == served.routes && spec.discovery == served.discovery)
        };
        let serving = successor.history.serving();
        has_tasks
            && serving
                .is_some_and(|(attempt, content)| works(&attempt.outcome) && is_reached(&content.stored.revision.spec))
            && self.own_peer().is_none_or(|own| self.refused_calls(&own, successor).is_none())
    }

    /// One that has handed over stays away, whatever becomes of its successor.
    pub(super) fn has_moved(&self) -> bool {
        self.moved_to().is_some()
            && (self.history.newest().is_none() || self.successor().is_some_and(|new| self.serves_in_its_place(&new)))
    }
}

impl Planner<'_> {
    /// Holds up a revision until the service that it replaces, and those that this calls, are ready for it.
    pub(super) fn check_predecessor(&mut self, context: &WorkloadContext, revision: &Revision) -> Eventually<()> {
        let is_moving = context.history.fallback().is_none()
            || context.predecessor().is_some_and(|old| old.history.newest().is_some());
        if !is_moving {
            return Ok(());
        }
        let (Some(old), Some(new)) = (context.moved_from(), context.own_peer()) else {
            return Ok(());
        };
        let objection = context
            .objection(&old, &new)
            .or_else(|| context.refused_calls(&old, &new))
            .or_else(|| unfinished_rerouting(&old, revision));
        let Some(objection) = objection else {
            self.found(Reason::Conflict);
            return Ok(());
        };
        self.poll();
        Err(self.missing(Reason::Conflict, objection))
    }

    pub(super) fn hand_over(&mut self, context: &WorkloadContext) -> PassResult {
        let (Some(successor), Some(revision)) = (context.successor(), context.history.latest_revision()) else {
            self.findings.forget_all();
            let name = context.moved_to().map(|name| name.to_string()).unwrap_or_default();
            let message = format!("It has moved to the EcsService {name}, and runs nothing here; delete this object");
            return Ok(Some(Readiness::Stalled(ConditionDetail::new(Reason::Moved, message))));
        };
        let target = self.nothing(context, &revision.placement)?;
        holder::check(&context.graph(&target).cx)?;
        let report = self.remove_in_favour_of(&successor, context, &target);
        let readiness =
            if context.is_suspended { Readiness::of(&report, "") } else { self.release_if_removed(&report) };
        self.findings.is_reachable = Some(false);
        self.findings.report = Some(report);
        Ok(readiness)
    }

    /// A deleted service serves until its successor does. That one may be in the same `apply`.
    pub(super) fn successor_to_wait_for(&mut self, context: &WorkloadContext) -> Eventually<Option<Peer>> {
        if context.history.newest().is_none() {
            return Ok(None);
        }
        let Some(name) = context.moved_to() else {
            return Ok(None);
        };
        let message =
            format!("It goes once the EcsService {name} serves in its place; to go on without that, remove movedTo");
        match (self.inputs.common.peers.get(&name), context.successor()) {
            (_, Some(successor)) if context.serves_in_its_place(&successor) => Ok(Some(successor)),
            (Some(named), _) if named.object.meta().is_deleted() => Ok(None),
            (Some(named), _) if named.object.holds("Stalled").is_some() => {
                Err(NotYet::stalled(Reason::DeletionBlocked, message))
            }
            (Some(_), _) => Err(NotYet::waiting(Reason::Deleting, message)),
            (None, _) => match self.missing(Reason::Deleting, message) {
                NotYet::Stalled(_) => Ok(None),
                waiting => Err(waiting),
            },
        }
    }

    pub(super) fn remove_in_favour_of(
        &mut self,
        successor: &Peer,
        context: &WorkloadContext,
        target: &Target,
    ) -> Report {
        let in_use = |live: &dyn AnyLive, going: &BTreeSet<String>, cx: &PlanContext| {
            let is_applied = context.inputs.common.mode != Mode::Preview;
            if is_applied && let Some(keep) = traffic::login::keep_in_teardown(live, cx)? {
                return Ok(Some(keep));
            }
            if is_applied && let Some(rule) = (live as &dyn Any).downcast_ref::<LiveRule>() {
                let heir = traffic::heir(rule, context.inputs.common.peers, cx)?;
                return Ok(heir.map(|heir| Keep::Until(format!("the EcsService {heir} has taken its requests"))));
            }
            if is_applied && Rules::own(cx)?.iter().any(|rule| !going.contains(&rule.arn)) {
                return Ok(Some(Keep::Needed("its rules go first".into())));
            }
            let id = live.identity().0;
            let names = successor.history.needs().into_iter().filter_map(|needs| needs.discovery.clone());
            if id.kind == Kind::Discovery && names.map(|(_, name)| name).contains(&id.name) {
                let retag = Retag { remove: Vec::new(), set: context.owner.with_workload(successor.name()).tags() };
                return Ok(Some(Keep::Tagged(format!("it passes to the EcsService {}", successor.name()), retag)));
            }
            Ok(None)
        };
        self.poll();
        self.remove_all(context, target, Pruning { in_use: &in_use, ..Pruning::default() })
    }
}
