//! What the task of a job is started with.

use crate::api::{EcsJobSpec, FromService, Metadata, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::environment::Placement;
use crate::model::names::WorkloadName;
use crate::model::revision::Revision;
use crate::model::service_config::ServiceConfig;
use crate::model::stack::Stack;
use crate::model::tags::{self, Tags};
use crate::model::task::{self, LogStreams};
use crate::model::{Problems, limits, roles, service, validate};
use crate::planner::traffic::Previous;
use crate::planner::workload::{Target, Workload, WorkloadContext, WorkloadPlanner};
use crate::planner::{Mode, Peer, holder, invalid};
use crate::resources::PlanContext;
use crate::resources::security_group::LiveGroup;
use crate::rollout::history::History;

pub struct Launch {
    /// Whose resources these are.
    pub source: WorkloadName,
    pub placement: Placement,
    /// With its references resolved.
    pub config: ServiceConfig,
    pub container: String,
    pub streams: Option<LogStreams>,
    pub cpu: u64,
    pub tags: Tags,
}

impl Launch {
    /// With the revision that `history` has last rolled out. A plan takes the one that it would.
    pub fn of(context: &WorkloadContext, spec: &EcsJobSpec, history: &History) -> Eventually<Self> {
        let is_preview = context.inputs.common.mode == Mode::Preview;
        let planned = || if is_preview { history.active().pop() } else { None };
        let (attempt, content) = history.serving().or_else(planned).ok_or(NotYet::Reading)?;
        let revision = &content.stored.revision;
        context.inputs.await_namespace()?;
        context.check_revision(revision)?;
        context.check_place(&revision.placement)?;
        let target = context.without_resources(&revision.placement);
        let cx = &context.graph(&target).cx;
        holder::check(cx)?;

        let (field, named) = match &spec.from_service {
            Some(from) => ("spec.fromService.container", &from.container),
            None => ("spec.container", &spec.container),
        };
        let name = validate::deciding_container(&revision.spec, named.as_deref());
        let name = name.map_err(|problem| invalid(Problems::one(field, problem)))?;
        let container = revision.spec.containers.iter().find(|container| container.name == name);

        let mut config = content.stored.found.as_deref().cloned().unwrap_or_else(|| service::launch(revision));
        if let Some(deployment) = &attempt.deployment {
            config.task_definition.clone_from(&deployment.task_definition);
        }
        if !is_preview {
            resolve_own_group(&mut config, revision, cx)?;
        }
        resolve_own_role(&mut config, revision);
        Ok(Self {
            source: revision.owner.workload.clone().ok_or(NotYet::Reading)?,
            placement: revision.placement.clone(),
            container: name.into(),
            streams: container.and_then(|container| task::log_streams(&revision.spec, container, revision.names())),
            cpu: limits::task_cpu(revision),
            tags: tags::managed(&context.owner, &revision.tags),
            config,
        })
    }
}

/// Replaces the name of the revision's security group with its id.
fn resolve_own_group(config: &mut ServiceConfig, revision: &Revision, cx: &PlanContext) -> Eventually<()> {
    let name = revision.names().base();
    let mut groups = config.network.iter_mut().flat_map(|network| &mut network.security_groups);
    if let Some(group) = groups.find(|group| **group == name) {
        let live = LiveGroup::named(&name, cx)?.filter(|live| revision.owner.owns(&live.tags));
        let missing = || NotYet::waiting(Reason::Pending, format!("It waits for the security group {name}"));
        *group = live.ok_or_else(missing)?.id;
    }
    Ok(())
}

/// Replaces the name of the role that manages the revision's volume with its ARN.
fn resolve_own_role(config: &mut ServiceConfig, revision: &Revision) {
    let name = revision.names().role(roles::DEPLOYMENT);
    if let Some(role) = config.volume.as_mut().and_then(|volume| volume.ebs.role_arn.as_mut())
        && *role == name
    {
        *role = revision.placement.location.arn("iam", &format!("role{}{name}", revision.names().role_path()));
    }
}

impl WorkloadContext<'_> {
    /// For writes that are no part of a stack.
    pub(super) fn without_resources(&self, placement: &Placement) -> Target {
        self.target(placement, Stack::empty(self.owner.clone()), Previous::NONE.clone())
    }

    pub(super) fn check_place(&self, placement: &Placement) -> Eventually<()> {
        let location = &*self.snapshot.location;
        let is_guarded = self.environment.spec.account_id.as_ref().is_some_and(|id| *id != location.account);
        if placement.location == *location && !is_guarded {
            return Ok(());
        }
        let (account, region) = (&placement.location.account, &placement.location.region);
        let message = format!("the environment {} no longer reaches {account} in {region}", self.owner.environment);
        Err(NotYet::stalled(Reason::EnvironmentChanged, message))
    }
}

impl<'a, W: Workload<'a>> WorkloadPlanner<'a, W> {
    pub(in crate::planner) fn service_to_run_from(&mut self, from: &FromService) -> Eventually<Peer> {
        let name = WorkloadName::service(&self.inputs.name.namespace, &from.name);
        let Some(service) = self.inputs.common.peers.get(&name).filter(|peer| !peer.object.meta().is_deleted()) else {
            self.poll();
            let message = format!(
                "the EcsService {} does not exist, or is being deleted; create it, or correct fromService.name",
                from.name
            );
            return Err(self.missing(Reason::DependencyFailed, message));
        };
        self.found(Reason::DependencyFailed);
        match (service.environment(), self.inputs.spec.map(|spec| spec.environment_name())) {
            (Some(theirs), Ok(ours)) if theirs != ours => {
                let problem = format!("the EcsService {} is in the environment {theirs}, not in {ours}", from.name);
                Err(invalid(Problems::one("spec.environmentName", problem)))
            }
            _ => Ok(service),
        }
    }

    /// With what a service serves, or with what a cron job has made for this very spec.
    pub(in crate::planner) fn launch_from(
        &mut self,
        context: &WorkloadContext,
        spec: &EcsJobSpec,
        source: &Peer,
    ) -> Eventually<Launch> {
        let fits = source.history.serving().is_some_and(|(attempt, content)| {
            let has_same_tasks = content.stored.revision.is_made_from(&spec.task);
            attempt.deployment.is_some() && (spec.from_service.is_some() || has_same_tasks)
        });
        if fits || (self.inputs.common.mode == Mode::Preview && source.history.newest().is_some()) {
            return Launch::of(context, spec, &source.history);
        }
        self.poll();
        let subject = format!("the {} {}", source.object.kind(), source.name().name);
        Err(match source.object.holds("Stalled") {
            Some(stalled) if stalled.reason == Reason::Moved.to_string() => {
                NotYet::stalled(Reason::DependencyFailed, format!("{subject} has moved; correct fromService.name"))
            }
            Some(stalled) => {
                let message =
                    format!("It waits for {subject}, which is stalled ({}): {}", stalled.reason, stalled.message);
                NotYet::stalled(Reason::DependencyFailed, message)
            }
            None => NotYet::waiting(Reason::WaitingForDependency, format!("It waits for {subject} to be ready")),
        })
    }
}
