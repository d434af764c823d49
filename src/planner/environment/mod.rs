//! Deciding for an environment: the one writer of everything that services share.

mod certificates;
mod dependents;
mod events;
mod in_use;
mod redirects;
mod shared;
mod status;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tokio::time::Instant;

use self::dependents::Dependents;
pub use self::events::{may_read_events, were_events_arriving};
use self::in_use::Users;
use self::redirects::Redirects;
use self::shared::SharedResources;
pub use self::shared::owns_anything;
use super::graph::Graph;
use super::prune::Pruning;
use super::status::Readiness;
use super::{
    Decision, Inputs, Memory, Mode, Report, ResourceReport, ResourceState, RetryTracker, SharedProgress, Update, Verb,
    claim, holder,
};
use crate::api::{
    ConditionDetail, EcsEnvironmentSpec, EcsEnvironmentStatus, Kind, Metadata, Reason, StringMap, annotation,
};
use crate::inventory::{Eventually, FeedState, NotYet, Snapshot};
use crate::model::environment::{Placement, ResolvedEnvironment};
use crate::model::names::{Owner, WorkloadName, digest};
use crate::model::needs::User;
use crate::model::shared::Observed;
use crate::model::{self, validate};
use crate::preflight::Preflight;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::{Phase, PlanContext, Release, Retention, Writer};

/// Long enough to replace a service, whose clients know the load balancer by its DNS name.
pub const BALANCER_GRACE: Duration = Duration::from_secs(3600);

pub struct EnvironmentInputs<'a> {
    pub common: Inputs<'a>,
    /// Or why it cannot be read.
    pub spec: Result<&'a EcsEnvironmentSpec, &'a str>,
    pub status: &'a EcsEnvironmentStatus,
    /// The operator's permissions boundary, for status to tell the commands. `spec` already has it.
    pub default_boundary: Option<&'a str>,
    pub namespace_labels: &'a dyn Fn(&str) -> StringMap,
    /// The tables that are read too slowly, once that is known.
    pub stretched: Option<Vec<&'static str>>,
    /// What has become of its events, once their queue has answered.
    pub feed: Option<FeedState>,
    /// For one that is being deleted: whether that is only because its CRD is.
    pub is_definition_going: bool,
    /// False if some of its services may be missing from the peers.
    pub sees_all: bool,
    /// The ARNs and ids of what is known to be removed before anything that is decided here.
    pub going: &'a BTreeSet<String>,
}

#[derive(Default)]
pub struct EnvironmentMemory {
    /// Who needed what, and since when that has been so.
    counted: Option<(Vec<User>, Instant)>,
}

/// One pass over one environment.
struct Planner<'a> {
    inputs: &'a EnvironmentInputs<'a>,
    memory: &'a mut EnvironmentMemory,
    retries: &'a RefCell<RetryTracker>,
    owner: Owner,
    dependents: Dependents,
    decision: Decision<EcsEnvironmentStatus>,
    status: EcsEnvironmentStatus,
    report: Option<Report>,
    preflight: Option<Result<ConditionDetail, ConditionDetail>>,
    /// The services whose needs are unknown, once AWS has been asked.
    unknown: Option<Vec<WorkloadName>>,
}

pub fn decide(inputs: &EnvironmentInputs, memory: &mut Memory<EnvironmentMemory>) -> Decision<EcsEnvironmentStatus> {
    let Inputs { meta, installation, peers, instant, timing, .. } = inputs.common;
    let dependents = Dependents::of(meta.name(), peers);
    let has_business = dependents.named_by + dependents.jobs > 0 || meta.is_deleted();
    let mut decision = Decision::new(inputs.common.mode);
    if (meta.is_deleted() && !meta.has_finalizer()) || !claim::may_act(inputs.status, installation, has_business) {
        return decision;
    }
    if inputs.is_definition_going {
        decision.updates.push(Update::RemoveFinalizer);
        return decision;
    }
    if !meta.has_finalizer() {
        decision.updates.push(Update::AddFinalizer);
    }
    decision.wake_in(timing.status);
    let snapshot = memory.begin(&inputs.common, inputs.status.last_handled_reconcile.as_ref());
    let mut planner = Planner {
        owner: Owner::environment(installation, meta.name()),
        memory: &mut memory.own,
        retries: &memory.retries,
        status: inputs.status.clone(),
        report: None,
        preflight: None,
        unknown: None,
        inputs,
        dependents,
        decision,
    };
    let readiness = planner.converge(snapshot).unwrap_or_else(|not_yet| Readiness::after(&not_yet));
    if meta.is_deleted() && planner.is_done(readiness.as_ref()) {
        planner.decision.updates.push(Update::RemoveFinalizer);
        planner.decision.is_exclusive = true;
    } else if let Some(readiness) = readiness {
        memory.check_since = None;
        planner.report(readiness.within_patience(&mut memory.waiting, &inputs.status.conditions, instant));
    }
    planner.decision
}

impl Planner<'_> {
    /// Whether a deleted environment can be let go.
    fn is_done(&self, readiness: Option<&Readiness>) -> bool {
        let has_nothing = match (&self.report, readiness) {
            (Some(report), _) => report.is_pruned(),
            // One that never reached AWS has nothing there, so a mistake in its spec does not hold it.
            (None, Some(Readiness::Stalled(detail))) => {
                !owns_anything(&self.status) || detail.reason == Reason::Conflict
            }
            (None, _) => false,
        };
        has_nothing && self.holders().is_empty()
    }

    /// The services that have, or may have, something in AWS.
    fn holders(&self) -> BTreeSet<&WorkloadName> {
        let unknown = match &self.unknown {
            Some(unknown) => unknown.iter().collect_vec(),
            None => self.dependents.unrecorded.iter().map(|(name, _)| name).collect(),
        };
        self.dependents.admitted.iter().chain(unknown).collect()
    }

    fn converge(&mut self, snapshot: Eventually<Snapshot>) -> Eventually<Option<Readiness>> {
        let inputs = self.inputs;
        let Inputs { now, timing, mode, holder, .. } = inputs.common;
        let spec = inputs
            .spec
            .map_err(|error| NotYet::stalled(Reason::InvalidSpec, format!("the spec cannot be read: {error}")))?;
        validate::environment_settings(spec).map_err(super::invalid)?;
        let snapshot = snapshot?;
        let resolved = self.resolve(spec, &snapshot)?;
        let placement = resolved.placement();
        let shared = SharedResources { spec, status: inputs.status, users: &self.dependents.users };
        shared.check_placement(&placement)?;
        let Placement { location, vpc_id, cluster } = placement.clone();
        self.status.account_id = Some(location.account);
        self.status.region = Some(location.region);
        self.status.vpc_id = Some(vpc_id);
        self.status.cluster_name = Some(cluster);

        let (mut allowed, counted) = dependents::allowed(shared.users, &resolved, inputs.namespace_labels);
        let requests = certificates::requests(inputs.common.meta);
        let (scope, balancers) = shared.search_scope(&resolved, &requests, &snapshot)?;
        let log_groups =
            shared.users.iter().flat_map(|user| &user.needs).flat_map(|needs| needs.log_groups.clone()).collect();
        let open_ports = shared::open_ports(&resolved.owner, &balancers, inputs.going, &snapshot)?;
        let mut observed = Observed { open_ports, ..Observed::default() };
        let going = inputs.going;
        self.observe_certificates(spec, &allowed, &requests, &snapshot, &mut observed)?;
        let redirects = Redirects {
            resolved: &resolved,
            users: &allowed,
            balancers: &balancers,
            observed: &observed,
            going,
            snapshot: &snapshot,
        };
        observed.redirects = redirects.demands()?;
        if mode == Mode::Preview {
            // A plan shows what follows once every rollout has ended.
            allowed.iter_mut().for_each(|user| user.is_serving = true);
        }
        let is_suspended = spec.suspend == Some(true);
        let graph = Graph {
            cx: PlanContext {
                placement: &placement,
                stack: &model::shared::stack(&resolved, &allowed, &self.dependents.users, &observed),
                outputs: Arc::default(),
                phase: Phase::Converging,
                writer: &Writer { uid: None, holder: holder.into() },
                release: &Release {
                    retry: inputs.common.meta.annotation(annotation::RECONCILE),
                    environment: resolved.spec.clone(),
                    ..Release::default()
                },
                retention: &Retention { log_groups, ..Retention::default() },
                scope: &scope,
                snapshot,
                now,
                timing,
            },
            mode: if is_suspended { Mode::Observe } else { mode },
            retries: self.retries,
            shared: &SharedProgress::default(),
            is_late: true,
        };
        if graph.mode == Mode::Apply {
            self.take_over(&graph)?;
        }
        holder::check(&graph.cx)?;

        let users = Users {
            owner: &resolved.owner,
            counted,
            newcomers: allowed.iter().filter(|user| !user.is_rolled_out).collect(),
            observed: &observed,
            requests,
            mode: graph.mode,
            changed_at: self.counted_at(graph.cx.snapshot.taken),
        };
        let mut report = graph.walk(&|node, cx| users.next(node, cx));
        let pruned = self.prune(&graph, &mut report, &users, (&resolved, &balancers));
        self.decision.commit(&report);
        self.status.load_balancers = self.load_balancers(&report, &resolved);
        let readiness = self.readiness(&report, spec);
        self.report = Some(report);
        pruned?;
        Ok(readiness.map(|readiness| if is_suspended { readiness.while_suspended() } else { readiness }))
    }

    fn resolve(&mut self, spec: &EcsEnvironmentSpec, snapshot: &Snapshot) -> Eventually<ResolvedEnvironment> {
        let shared = SharedResources { spec, status: self.inputs.status, users: &self.dependents.users };
        let checks_all = !self.inputs.common.meta.is_deleted();
        let (resolved, verdict) = shared.resolve(Preflight::new(snapshot.clone(), &self.owner, spec), checks_all);
        if let Some(Err(_)) = &verdict {
            // Looked up more often, so that the environment recovers soon after the cause is gone.
            drop(shared.resolve(
                Preflight::new(snapshot.every(self.inputs.common.timing.status), &self.owner, spec),
                checks_all,
            ));
        }
        self.preflight = verdict;
        resolved
    }

    /// Makes this Kubernetes cluster the holder, if it has been asked to.
    fn take_over(&mut self, graph: &Graph) -> Eventually<()> {
        let asked = self.inputs.common.meta.annotation(annotation::TAKE_OVER);
        let Some(value) = asked.filter(|value| Some(value) != self.status.last_handled_take_over.as_ref()) else {
            return Ok(());
        };
        let report = holder::take_over(graph, &digest(&value, 12))?;
        self.decision.commit(&report);
        if let Some(ResourceReport { state: ResourceState::NotYet(not_yet), id, .. }) = report.wanted.first() {
            let ConditionDetail { reason, message } = not_yet.detail().ok_or(NotYet::Reading)?;
            let detail = ConditionDetail::new(reason, format!("Taking over: {id} {message}"));
            return Err(if not_yet.is_stalled() { NotYet::Stalled(detail) } else { NotYet::Waiting(detail) });
        }
        self.status.last_handled_take_over = Some(value);
        Ok(())
    }

    /// Since when its users have needed what they do now.
    fn counted_at(&mut self, now: Instant) -> Instant {
        let counted = &mut self.memory.counted;
        counted.take_if(|(users, _)| *users != self.dependents.users);
        counted.get_or_insert_with(|| (self.dependents.users.clone(), now)).1
    }

    fn prune(
        &mut self,
        graph: &Graph,
        report: &mut Report,
        users: &Users,
        (resolved, balancers): (&ResolvedEnvironment, &[LiveBalancer]),
    ) -> Eventually<()> {
        if !self.unknown.insert(self.dependents.unknown(&graph.cx.fresh())?).is_empty() || !self.inputs.sees_all {
            return Ok(());
        }
        let is_deleted = self.inputs.common.meta.is_deleted();
        let chosen = if is_deleted { Some(0) } else { resolved.spec.keep_unused_seconds };
        // One whose scheme or type has changed can never be used again.
        let is_outdated = |name: &str| {
            let given = resolved
                .spec
                .load_balancers()
                .into_iter()
                .find(|given| resolved.names().balancing(&given.name) == name);
            given.is_some_and(|given| {
                balancers.iter().any(|live| live.name == name && live.placed().change_to(&given).is_some())
            })
        };
        let pruning = Pruning {
            in_use: &|live, going, cx| users.keep(live, going, cx),
            grace: &|id| match chosen {
                // It would go on redirecting what no longer is to be.
                _ if id.kind == Kind::HttpsRedirect => Duration::ZERO,
                Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
                None if id.kind == Kind::LoadBalancer && !is_outdated(&id.name) => BALANCER_GRACE,
                None => Duration::ZERO,
            },
            // A chosen grace is counted by the listener, and not again by what that keeps.
            grace_runs_while_in_use: &|id| chosen.is_some() && id.kind != Kind::Listener,
            counted_at: Some(users.changed_at),
            is_last: is_deleted && self.holders().is_empty(),
            going: self.inputs.going.clone(),
            created_by: None,
        };
        graph.prune(report, &pruning);
        // Nothing may be deleted from under a service that is being admitted.
        self.decision.is_exclusive = report.writes.iter().any(|write| write.action.verb == Verb::Delete);
        Ok(())
    }
}
