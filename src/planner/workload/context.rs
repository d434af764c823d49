//! A workload in its environment, and the context in which one of its revisions is planned.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use itertools::Itertools;

use super::{WorkloadInputs, secret_versions};
use crate::api::{EcsEnvironment, EcsServiceSpec, Metadata, SecretKey, annotation};
use crate::inventory::{Eventually, Snapshot, all_found};
use crate::model::config::ClientSecret;
use crate::model::environment::Placement;
use crate::model::names::{Owner, OwnerKind, WorkloadKind, WorkloadName, digest};
use crate::model::references;
use crate::model::revision::{Overrides, service_name};
use crate::model::service::{self, Steps};
use crate::model::stack::Stack;
use crate::model::wanted::{Namespace, Rule, Service};
use crate::planner::graph::Graph;
use crate::planner::prune::USED_BY_TASKS;
use crate::planner::traffic::{self, Earlier, Previous};
use crate::planner::{Inputs, Mode, Peer, Report, RetryTracker, invalid};
use crate::resources::registry::AnyLive;
use crate::resources::{KeepLogs, Phase, PlanContext, Release, Retention, SearchScope, Writer};
use crate::rollout::evidence::LiveService;
use crate::rollout::history::{Attempt, Content, History, Outcome, Stored};
use crate::runtime::Timing;

#[derive(Clone)]
pub struct WorkloadContext<'a> {
    pub inputs: &'a WorkloadInputs<'a>,
    /// The object's, or while that is invalid the newest revision's.
    pub spec: &'a EcsServiceSpec,
    pub environment: &'a EcsEnvironment,
    pub history: &'a History,
    pub owner: Owner,
    pub snapshot: Snapshot,
    pub retries: &'a RefCell<RetryTracker>,
    pub is_suspended: bool,
    keep_logs: KeepLogs,
}

/// A stack to converge, with all that its planning takes.
pub struct Target {
    pub placement: Placement,
    pub stack: Stack,
    pub previous: Previous,
    pub phase: Phase,
    pub release: Release,
    pub retention: Retention,
    pub scope: SearchScope,
    writer: Writer,
}

impl<'a> WorkloadContext<'a> {
    pub fn new(
        inputs: &'a WorkloadInputs<'a>,
        spec: &'a EcsServiceSpec,
        environment: &'a EcsEnvironment,
        snapshot: Snapshot,
        retries: &'a RefCell<RetryTracker>,
    ) -> Self {
        Self {
            owner: Owner::environment(inputs.common.installation, spec.environment_name())
                .with_workload(inputs.name.clone()),
            is_suspended: spec.suspend == Some(true) || environment.spec.suspend == Some(true),
            keep_logs: match spec.logs.as_ref().and_then(|logs| logs.retain_on_delete) {
                Some(true) => KeepLogs::Always,
                Some(false) if spec.moved_to.is_none() => KeepLogs::No,
                _ => KeepLogs::IfAny,
            },
            history: inputs.history,
            inputs,
            spec,
            environment,
            snapshot,
            retries,
        }
    }

    pub fn with_spec<'s>(&'s self, spec: &'s EcsServiceSpec) -> WorkloadContext<'s> {
        WorkloadContext { spec, ..self.clone() }
    }

    pub fn timing(&self) -> Timing {
        self.inputs.common.timing
    }

    pub fn reconcile_annotation(&self) -> Option<String> {
        self.inputs.common.meta.annotation(annotation::RECONCILE)
    }

    /// The ECS service in the place that history names, if it is this one's or is to be adopted.
    pub fn live_service(&self) -> Eventually<Option<Arc<LiveService>>> {
        let Some(revision) = self.history.latest_revision() else {
            return Ok(None);
        };
        let live = self.snapshot.get::<LiveService>(&(revision.placement.cluster.clone(), revision.service_name()))?;
        Ok(live.filter(|live| !live.draining && (self.owner.owns(&live.tags) || self.spec.adopt.is_some())))
    }

    /// The stack of a recorded revision, with today's permissions boundary.
    pub fn stack_of(&self, stored: &Stored, overrides: &Overrides, steps: Steps) -> Eventually<Stack> {
        let mut revision = Cow::Borrowed(&stored.revision);
        let boundary = self.environment.spec.permissions_boundary();
        if revision.permissions_boundary != boundary {
            revision.to_mut().permissions_boundary = boundary;
        }
        match &stored.found {
            Some(found) => Ok(service::as_found(&revision, found, overrides)),
            None if self.owner.kind() == OwnerKind::Job => service::for_jobs(&revision).map_err(invalid),
            None => {
                let overrides = Overrides { coverage: self.coverage(&revision)?, ..overrides.clone() };
                service::stack(&revision, &overrides, steps).map_err(invalid)
            }
        }
    }

    /// Waits for what the stacks of the revisions in use rest on, without which they would count as unknown.
    pub fn read_coverage(&self) -> Eventually<()> {
        let active = self.history.active().into_iter();
        all_found(active.map(|(_, content)| self.coverage(&content.stored.revision).map(Some))).map(drop)
    }

    /// What may serve, given the recorded revisions that may.
    pub fn previous(&self, revisions: Vec<(&Attempt, &Content)>) -> Previous {
        let has_unknown = |newest: &Attempt| {
            (self.history.fallback().is_none() && !newest.first)
                || (newest.supersedes_unknown && newest.failed().is_none())
        };
        if self.history.newest().is_some_and(|entry| has_unknown(&entry.attempt)) {
            return Previous::Unknown;
        }
        let revisions = revisions.into_iter().map(|(attempt, Content { stored, .. })| {
            Some(Earlier {
                stack: self.stack_of(stored, &Overrides::default(), Steps::Skip).ok()?,
                task_definition: attempt.deployment.as_ref().map(|deployment| deployment.task_definition.clone()),
                is_permitted: self.check_revision(&stored.revision).is_ok(),
            })
        });
        revisions.collect::<Option<_>>().map_or(Previous::Unknown, Previous::Known)
    }

    pub fn target(&self, placement: &Placement, stack: Stack, previous: Previous) -> Target {
        let history = self.history;
        let newest = history.newest().map(|entry| &entry.attempt);
        let fallback = history.fallback().map(|entry| &entry.attempt);
        let in_use = history.active().into_iter().map(|(attempt, _)| attempt).chain(fallback).chain(newest);
        let namespaces = stack.wants::<Namespace>().map(|wanted| wanted.name.clone()).collect();
        let keys = stack.wants::<Rule>().filter_map(|rule| rule.client_secret.as_ref());
        let secret_of =
            |key: &SecretKey| Some((key.clone(), ClientSecret::of(key, self.inputs.sources.as_ref().ok()?)?));
        let mut target = Target {
            release: Release {
                service: service_name(self.spec, self.owner.names(&placement.location.region)),
                is_adopting: self.spec.adopt.is_some(),
                awaits_rules: !self
                    .inputs
                    .conditions
                    .iter()
                    .any(|it| it.type_ == "ListenerRuleReady" && it.status == "True"),
                tries: newest.map_or(0, |attempt| attempt.tries),
                attempt_id: digest(&newest.map(|attempt| (&attempt.hash, attempt.tries, attempt.asked)), 5),
                retry: self.reconcile_annotation(),
                predecessor: self.predecessor().map(|peer| self.owner.with_workload(peer.name())),
                environment: self.environment.spec.clone(),
                client_secrets: keys.filter_map(secret_of).collect(),
                is_judged: newest.is_some_and(|attempt| attempt.outcome != Outcome::Running),
                has_fallback: fallback.is_some(),
                can_swap_tasks: can_swap_tasks(&stack, &previous),
                ..Release::default()
            },
            retention: Retention {
                secret_versions: secret_versions(history),
                task_definitions: in_use
                    .filter_map(|attempt| Some(attempt.deployment.as_ref()?.task_definition.clone()))
                    .unique()
                    .collect(),
                history_limit: self.spec.revision_history_limit(),
                keep_logs: self.keep_logs,
                log_groups: (history.lasting_needs().iter().flat_map(|needs| needs.log_groups.clone()))
                    .chain(references::log_groups(self.spec, &placement.location))
                    .collect(),
            },
            writer: Writer {
                uid: Some(self.inputs.common.meta.uid().into()),
                holder: self.inputs.common.holder.into(),
            },
            scope: SearchScope { namespaces, ..SearchScope::default() },
            placement: placement.clone(),
            phase: Phase::Converging,
            stack,
            previous,
        };
        if self.owner.kind() == OwnerKind::Service {
            target.scope = traffic::search_scope(&target.previous, &self.graph(&target).cx);
        }
        target
    }

    pub fn graph<'s>(&'s self, target: &'s Target) -> Graph<'s> {
        let Inputs { now, timing, mode, .. } = self.inputs.common;
        let Target { placement, stack, phase, release, retention, scope, writer, .. } = target;
        let snapshot = self.snapshot.clone();
        Graph {
            cx: PlanContext {
                snapshot,
                now,
                timing,
                placement,
                stack,
                outputs: Arc::default(),
                phase: *phase,
                writer,
                release,
                retention,
                scope,
            },
            mode: if self.is_suspended { Mode::Observe } else { mode },
            retries: self.retries,
            shared: self.inputs.shared,
            is_late: false,
        }
    }

    /// A job whose task runs with this workload's roles, security group and logs.
    pub fn running_job(&self) -> Option<WorkloadName> {
        self.running_jobs().first().map(Peer::name)
    }

    pub fn running_jobs(&self) -> Vec<Peer> {
        let name = &self.inputs.name;
        let mut jobs = self.inputs.common.peers.among(WorkloadKind::Job, &name.namespace);
        jobs.retain(|job| {
            job.record.as_ref().and_then(|record| record.open_request()).is_some_and(|it| it.source == *name)
        });
        jobs
    }

    /// The job that keeps a leftover, if any does.
    pub fn job_that_uses(&self, live: &dyn AnyLive) -> Option<WorkloadName> {
        if USED_BY_TASKS.contains(&live.identity().0.kind) { self.running_job() } else { None }
    }

    /// What the next step towards a target would be.
    pub fn observe(&self, target: &Target) -> Report {
        traffic::Traffic::observe(&self.graph(target), &target.previous, self.inputs.common.peers)
    }
}

/// Whether there are earlier revisions, all still permitted, whose services ask the same of a task definition as this one.
fn can_swap_tasks(stack: &Stack, previous: &Previous) -> bool {
    let Previous::Known(revisions) = previous else {
        return false;
    };
    let earlier_services = revisions.iter().flat_map(|earlier| earlier.stack.wants::<Service>());
    let mut demands = earlier_services.chain(stack.wants::<Service>()).map(|Service { config, .. }| {
        let targets = config.attachments.iter().map(|it| (&it.target_group, &it.container, it.port)).collect_vec();
        (targets, &config.registration, &config.connect, &config.volume)
    });
    !revisions.is_empty() && revisions.iter().all(|earlier| earlier.is_permitted) && demands.all_equal()
}
