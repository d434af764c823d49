//! The ECS service, and the standby that holds its old tasks while a target group is replaced.

mod adoption;
mod connect;
mod hooks;
mod operation;
mod read;
mod request;
mod settings;
mod standby;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::{Value, json};

use self::operation::{Fields, ServiceOperation, Step, Update};
pub use self::read::{ServiceDeployment, ServiceNames, StatusReasons};
pub use self::standby::standby_name;
use super::common::{ebs, ecs, output};
use super::search::{Search, Unclaimed};
use super::{Diff, Keep, Live, OwnedBy, PlanContext, Progress, Resource, restart_tasks};
use crate::api::{ConditionDetail, Kind, Reason};
use crate::aws::Result;
use crate::aws::permissions::{Actions, Scope};
use crate::inventory::{Eventually, NotYet};
use crate::model::service_config::{Attachment, ServiceConfig, Setting};
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::{Scale, Service};
use crate::rollout::evidence::{DeploymentState, LiveService};

const PLATFORM_VERSION: &str = "platformVersion";

/// A service, with the traffic planner's say in how it gets there.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedService {
    pub service: Service,
    /// Whether the tasks first have to be given a second target group, for ECS to shift traffic to.
    pub prepares_shift: bool,
    /// Whether the tasks have to move to that group, though nothing else about them changes.
    pub needs_shift: bool,
    /// Whether it has to be deployed again, to learn of new endpoints of Service Connect.
    pub lacks_endpoints: bool,
    /// A deployment that is still shifting traffic, and whether it is about to end unaided.
    pub running_shift: Option<(String, bool)>,
    /// A deployment that may go on, and the hook at which it waits.
    pub approved_pause: Option<(String, String)>,
}

/// That of a service or a standby in the context's cluster.
fn key_of(name: &str, cx: &PlanContext) -> (String, String) {
    (cx.placement.cluster.clone(), name.into())
}

fn connect_mark() -> (String, String) {
    (tags::SERVICE_CONNECT.into(), "managed".into())
}

impl LiveService {
    fn is_pinned(&self) -> bool {
        self.config.platform_version.is_some() && self.tags.contains_key(tags::PINNED)
    }

    /// ECS may read LATEST back as the version that it stands for.
    fn may_follow_latest(&self) -> bool {
        !self.is_pinned() && matches!(self.config.platform_version.as_deref(), None | Some("1.4.0" | "1.0.0"))
    }

    fn operation(&self, cx: &PlanContext, step: Step) -> ServiceOperation {
        ServiceOperation { key: key_of(&self.name, cx), step }
    }
}

impl WantedService {
    /// ECS leaves the rolling strategy only after a rolling deployment has brought in the second target
    /// group. The new task definition waits for the strategy that was asked for, if it can.
    fn next_config(&self, live: &LiveService, cx: &PlanContext) -> ServiceConfig {
        let mut wanted = cx.resolve_config(&self.service.config);
        wanted.rollout = settings::keeping_foreign(&wanted.rollout, live);
        if !self.prepares_shift {
            return wanted;
        }
        let LiveService { config: live, state, .. } = live;
        let is_failing = state.primary().is_some_and(|it| it.state == DeploymentState::Failed || it.failed_tasks > 0);
        let serving = state.serving(None);
        // A task definition that has never served may be unable to start, and has no traffic to shift.
        let has_never_served = !cx.release.has_fallback && (state.running == 0 || (is_failing && serving.is_none()));
        let shift_of = |old: &Attachment| {
            wanted.attachments.iter().find(|new| new.target_group == old.target_group)?.shift.clone()
        };
        // Routes come and go with the new task definition, and not before it.
        let attachments = live.attachments.iter().map(|old| Attachment { shift: shift_of(old), ..old.clone() });
        if has_never_served || attachments.clone().all(|it| it.shift.is_none()) {
            return ServiceConfig { rollout: live.rollout.clone(), ..wanted };
        }
        // An earlier revision whose tasks fail would take down the edit that mends it.
        let goes_back = is_failing && live.task_definition != wanted.task_definition && cx.release.can_swap_tasks;
        let task_definition = match serving {
            Some(good) if goes_back && good.state == DeploymentState::Completed => good.task_definition.clone(),
            _ => live.task_definition.clone(),
        };
        ServiceConfig { task_definition, attachments: attachments.collect(), ..live.clone() }
    }

    /// The `restart` tag holds the annotation's digest once that is done, and until then also the
    /// deployment that is to be replaced. That makes a restart happen once, wherever we crash.
    fn restart_is_due(&self, live: &LiveService) -> bool {
        let Some(token) = &self.service.restart else {
            return false;
        };
        let tag = live.tags.get(tags::RESTART).map_or("", String::as_str);
        tag.strip_prefix(token.as_str()).is_none_or(|replaced| replaced.trim() == live.primary_id())
    }

    /// Whether it needs a new deployment although no field of it calls for one. The reason is noted in `diff`.
    fn redeploys(&self, live: &LiveService, diff: &mut Diff, cx: &PlanContext) -> bool {
        let has_failed = live.state.primary().is_some_and(|primary| {
            primary.state == DeploymentState::Failed && Some(primary.created) < cx.release.redeploy_before
        });
        if has_failed {
            diff.restarts("failedDeployment", "FAILED", "started again")
        } else if self.needs_shift {
            diff.restarts("healthCheck", "the old one", "the new one")
        } else if self.lacks_endpoints {
            diff.restarts("serviceConnectEndpoints", live.primary_id(), "a new deployment")
        } else {
            false
        }
    }
}

fn compare(live: &LiveService, wanted: &ServiceConfig, diff: &mut Diff) -> Fields {
    let is_latest = wanted.platform_version.is_none() && live.may_follow_latest();
    // Service Connect that no spec has asked for is someone else's, and stays.
    let manages_connect = wanted.connect.is_some() || live.tags.contains_key(tags::SERVICE_CONNECT);
    let live = &live.config;
    let platform_version = if is_latest { &None } else { &live.platform_version };
    // A volume is declared by the task definition, so it goes only with that.
    let manages_volume = wanted.volume.is_some() || live.task_definition != wanted.task_definition;
    Fields {
        task_definition: diff.restarts("taskDefinition", &live.task_definition, &wanted.task_definition),
        network: diff.restarts("network", &live.network, &wanted.network),
        attachments: diff.restarts("loadBalancers", &live.attachments, &wanted.attachments),
        registration: diff.restarts("serviceRegistries", &live.registration, &wanted.registration),
        connect: manages_connect
            && diff.restarts("serviceConnect", &connect::comparable(&live.connect, &wanted.connect), &wanted.connect),
        volume: manages_volume
            && diff.restarts("volumeConfigurations", ebs::comparable(&live.volume), ebs::comparable(&wanted.volume)),
        managed_tags: wanted.managed_tags.is_some()
            && diff.differs("enableECSManagedTags", live.managed_tags, wanted.managed_tags),
        platform_version: diff.restarts(PLATFORM_VERSION, platform_version, &wanted.platform_version),
        capacity_providers: diff.restarts(
            "capacityProviderStrategy",
            &live.capacity_providers,
            &wanted.capacity_providers,
        ),
        grace_period: diff.differs(
            "healthCheckGracePeriodSeconds",
            live.grace_period.unwrap_or(0),
            wanted.grace_period.unwrap_or(0),
        ),
        execute_command: diff.differs("enableExecuteCommand", live.execute_command, wanted.execute_command),
        placement_strategy: diff.differs("placementStrategy", live.comparable_strategy(), wanted.comparable_strategy()),
        placement_constraints: diff.differs(
            "placementConstraints",
            live.comparable_constraints(),
            wanted.comparable_constraints(),
        ),
        rebalancing: diff.differs("availabilityZoneRebalancing", live.rebalancing, wanted.rebalancing),
        propagate_tags: diff.differs("propagateTags", &live.propagate_tags, &wanted.propagate_tags),
        rollout: diff.differs("deploymentConfiguration", &live.rollout, &wanted.rollout),
    }
}

/// ECS takes the hooks only as a whole, so writing ours would remove the others.
fn would_remove_foreign_hooks(live: &LiveService, wanted: &ServiceConfig) -> bool {
    let (now, wanted) = (&live.config.rollout, &wanted.rollout);
    let has_foreign_functions =
        !now.hooks.is_empty() && wanted.hooks.is_empty() && !settings::is_marked(live, Setting::LifecycleHooks);
    let pauses = wanted.pauses || now.pauses;
    let has_functions = !wanted.hooks.is_empty() || !now.hooks.is_empty();
    let writes_hooks = pauses || (has_functions && !has_foreign_functions);
    (live.has_foreign_hooks && writes_hooks) || (has_foreign_functions && pauses)
}

/// What ECS cannot change in a service.
fn refusal(live: &LiveService, wanted: &ServiceConfig) -> Option<ConditionDetail> {
    if let Some(controller) = &live.foreign_controller {
        return Some(ConditionDetail::new(
            Reason::Conflict,
            format!("is deployed by the {controller} controller; switch it to the ECS controller first"),
        ));
    }
    if would_remove_foreign_hooks(live, wanted) {
        let message = "has lifecycle hooks that are not the operator's; remove them, or list its Lambda functions in \
                       deployment.lifecycleHooks, so that it can have those of the spec";
        return Some(ConditionDetail::new(Reason::Conflict, message));
    }
    let now = &live.config;
    let field = match (&now.launch_type, &wanted.launch_type) {
        (Some(from), Some(to)) if from != to => "launchType",
        _ if now.daemon != wanted.daemon => "schedulingStrategy",
        _ if now.network.is_some() != wanted.network.is_some() => "networkMode",
        _ => return None,
    };
    Some(ConditionDetail::new(
        Reason::InvalidSpec,
        format!("cannot have its spec.{field} changed in ECS; change it back, or deploy under a new name"),
    ))
}

/// The service with this key, once no deleted one of its name is in the way.
fn find(key: &(String, String), cx: &PlanContext) -> Eventually<Option<LiveService>> {
    let live = cx.snapshot.get::<LiveService>(key)?;
    if live.as_ref().is_some_and(|service| service.draining) {
        cx.following().get::<LiveService>(key)?;
        return Err(NotYet::waiting(Reason::Pending, "waits for a deleted service of that name to finish DRAINING"));
    }
    Ok(live.map(Arc::unwrap_or_clone))
}

impl Resource for WantedService {
    type Live = LiveService;
    const ADOPTABLE: bool = true;
    const HELD: bool = true;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveService>> {
        find(&cx.service_key(), cx)
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<ServiceOperation> {
        let config = Box::new(cx.resolve_config(&self.service.config));
        Ok(ServiceOperation {
            key: cx.service_key(),
            step: Step::Create { config, count: self.service.initial_count, tags },
        })
    }

    fn update(&self, live: &LiveService, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<ServiceOperation>> {
        if !cx.owner().owns(&live.tags)
            && let Some(obstacle) = adoption::obstacle(&live.arn, &cx.placement.cluster, &live.tags, &cx.stack.tags)
        {
            return Err(NotYet::stalled(Reason::Conflict, obstacle));
        }
        if let Some(refusal) = refusal(live, &self.service.config) {
            return Err(NotYet::Stalled(refusal));
        }
        let wanted = self.next_config(live, cx);
        // It would have to stop the shift, and so end a release that may only be waiting for its promotion.
        let defers_restart = self.running_shift.is_some() || cx.release.is_shifting;
        let restarts = diff.restarts("restart", false, self.restart_is_due(live) && !defers_restart);
        let fields = compare(live, &wanted, diff);
        if fields.connect && wanted.connect.is_some() && live.has_foreign_connect {
            let message = "has TLS, access logs or test rules in its Service Connect, which this change would remove; \
                           make spec.serviceConnect as it is in ECS, or first remove those there";
            return Err(NotYet::stalled(Reason::Conflict, message));
        }
        let redeploys = !restart_tasks(&diff.needed) && self.redeploys(live, diff, cx);
        // Two deployments that shift traffic at once can leave the weights split for good.
        if let Some((arn, is_ending)) = &self.running_shift
            && restart_tasks(&diff.due)
        {
            if *is_ending {
                return Err(NotYet::waiting(Reason::RollingBack, "waits for its running deployment to stop"));
            }
            *diff = diff.anew();
            diff.differs("runningDeployment", "running", "stopped");
            return Ok(Some(live.operation(cx, Step::StopDeployment { arn: arn.clone() })));
        }
        // Only the deployment of what is wanted may go on. Any other change is made first, since the pause holds.
        if let Some((arn, hook_id)) = self.approved_pause.clone()
            && diff.due.is_empty()
            && !restart_tasks(&diff.needed)
            && diff.differs("pause", hook_id.as_str(), "ended")
        {
            return Ok(Some(live.operation(cx, Step::ContinueDeployment { arn, hook_id })));
        }
        let count = self.service.count.filter(|count| diff.differs("desiredCount", live.state.desired, *count));
        let restart = if restarts { self.service.restart.clone() } else { None };
        let settings_mark = settings::mark(&self.service.settings, Some(live));
        let update = Update {
            before: live.clone(),
            wanted,
            fields,
            count,
            restart,
            redeploys,
            settings_mark,
            comparison: diff.anew(),
        };
        Ok(Some(live.operation(cx, Step::Update(Box::new(update)))))
    }

    fn describe(&self) -> Value {
        let config = &self.service.config;
        let network = config.network.as_ref().map(|network| {
            json!({"subnets": network.subnets.join(", "), "securityGroups": network.security_groups, "publicIp": network.public_ip})
        });
        json!({
            "desiredCount": (!config.daemon).then_some(self.service.initial_count),
            "network": network,
            "loadBalancers": config.attachments,
            "serviceRegistries": config.registration,
            "serviceConnect": config.connect,
            "volumeConfigurations": config.volume,
            "enableECSManagedTags": config.managed_tags.filter(|is_on| !is_on),
            "capacityProviderStrategy": config.capacity_providers,
            "launchType": config.launch_type,
            "platformVersion": config.platform_version,
            "schedulingStrategy": config.daemon.then_some("DAEMON"),
            "placementStrategy": config.placement_strategy,
            "placementConstraints": config.placement_constraints,
            "healthCheckGracePeriodSeconds": config.grace_period,
            "enableExecuteCommand": config.execute_command.then_some(true),
            "deploymentConfiguration": config.rollout,
        })
    }

    fn extra_tags(&self, live: Option<&LiveService>, _: &PlanContext) -> Tags {
        let mut extra = Tags::new();
        if let Some(token) = &self.service.restart
            && live.is_none_or(|live| !self.restart_is_due(live))
        {
            extra.insert(tags::RESTART.into(), token.clone());
        }
        if self.service.config.platform_version.is_some() || live.is_some_and(LiveService::is_pinned) {
            extra.insert(tags::PINNED.into(), PLATFORM_VERSION.into());
        }
        // ECS may yet roll back to a deployment that has it.
        let may_have_connect = |live: &LiveService| {
            live.tags.contains_key(tags::SERVICE_CONNECT)
                && (live.config.connect.is_some() || !live.state.is_rolled_out())
        };
        if self.service.config.connect.is_some() || live.is_some_and(may_have_connect) {
            extra.extend([connect_mark()]);
        }
        if let Some(names) = settings::mark(&self.service.settings, live) {
            extra.insert(tags::SETTINGS.into(), names);
        }
        extra
    }

    fn progress(&self, live: &LiveService, cx: &PlanContext) -> Eventually<Progress> {
        let state = &live.state;
        if state.is_rolled_out() && state.running >= state.desired {
            return Ok(Progress::Done);
        }
        cx.following().get::<LiveService>(&cx.service_key())?;
        let running = state.primary().map_or(0, |primary| primary.running);
        let tasks = format!("{running} of {} tasks running", state.desired);
        Ok(if state.is_rolled_out() {
            Progress::RolledOut(ConditionDetail::new(Reason::TasksStarting, format!("has {tasks}")))
        } else {
            Progress::Usable(ConditionDetail::new(Reason::RollingOut, format!("is rolling out, with {tasks}")))
        })
    }
}

impl Resource for Scale {
    type Live = LiveService;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveService>> {
        Ok(cx.active_service()?.map(Arc::unwrap_or_clone))
    }

    fn create(&self, _: Tags, _: &PlanContext) -> Eventually<ServiceOperation> {
        Err(NotYet::waiting(Reason::Pending, "does not exist yet"))
    }

    fn update(&self, live: &LiveService, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<ServiceOperation>> {
        diff.differs("desiredCount", live.state.desired, self.count);
        Ok(Some(live.operation(cx, Step::Scale { count: self.count })))
    }

    /// The rest of the service is left as it is.
    fn common_tags(&self, cx: &PlanContext) -> Tags {
        cx.own_service().ok().flatten().map(|service| service.tags.clone()).unwrap_or_default()
    }
}

impl Live for LiveService {
    type Operation = ServiceOperation;
    const ACTIONS: &[Actions] = &[
        ("ecs:DescribeServiceDeployments DescribeServices ListServiceDeployments ListServices", Scope::ANY),
        ("ecs:CreateService TagResource", ecs::NEW),
        ("ecs:DeleteService TagResource UntagResource UpdateService", ecs::OWN),
        (
            "ecs:ContinueServiceDeployment StopServiceDeployment",
            Scope::of(&["ecs:{region}:{account}:service/*", "ecs:{region}:{account}:service-deployment/*"]),
        ),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Service, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        // A draining service may have lost its tags, and all that is ever done with one is to wait.
        if self.draining { OwnedBy::Ours } else { OwnedBy::Tags(&self.tags) }
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(Vec::from_iter(cx.service()?.map(Arc::unwrap_or_clone)))
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        if !self.draining {
            return Ok(None);
        }
        cx.following().get::<Self>(&key_of(&self.name, cx))?;
        Ok(Some(Keep::Until("it has finished DRAINING".into())))
    }

    fn retag(&self, retag: Retag, cx: &PlanContext) -> Option<ServiceOperation> {
        Some(self.operation(cx, Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, cx: &PlanContext) -> ServiceOperation {
        self.operation(cx, Step::Delete)
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let listed = search.read::<ServiceNames>(search.clusters().await?).await?;
        let keys =
            listed.iter().flat_map(|(cluster, names)| names.0.iter().map(|name| (cluster.clone(), name.clone())));
        search.live::<Self>(keys).await
    }
}
