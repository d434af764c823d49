//! The settings of an ECS service, in one shape for what is wanted and what is live.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::connect::Connect;
use super::stack::Id;
use crate::api::{
    CapacityProvider, CircuitBreaker, EarlySuccess, EbsVolume, EcsServiceSpec, Kind, LifecycleHook, OnFailure,
    PlacementConstraint, PlacementStrategy, Strategy,
};

/// In a stack, the fields listed by [`ServiceConfig::references_mut`] hold the names of other nodes.
/// Once resolved, and as read from ECS, they hold ARNs and ids.
#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceConfig {
    pub task_definition: String,
    pub launch_type: Option<String>,
    #[serde(default)]
    pub capacity_providers: Vec<CapacityProvider>,
    /// Without one, the latest.
    pub platform_version: Option<String>,
    pub network: Option<TaskNetwork>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    pub registration: Option<Registration>,
    pub connect: Option<Connect>,
    pub volume: Option<TaskVolume>,
    /// Without one, as ECS has it.
    pub managed_tags: Option<bool>,
    /// Without one, 0, which is then not sent.
    pub grace_period: Option<i32>,
    pub execute_command: bool,
    #[serde(default)]
    pub placement_strategy: Vec<PlacementStrategy>,
    #[serde(default)]
    pub placement_constraints: Vec<PlacementConstraint>,
    pub rebalancing: bool,
    pub propagate_tags: String,
    pub daemon: bool,
    pub rollout: Rollout,
}

#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskNetwork {
    #[serde(default)]
    pub subnets: Vec<String>,
    #[serde(default)]
    pub security_groups: Vec<String>,
    pub public_ip: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskVolume {
    pub name: String,
    #[serde(flatten)]
    pub ebs: EbsVolume,
}

/// The tasks' place in a target group.
#[derive(Eq, PartialOrd, Ord, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    pub target_group: String,
    pub container: String,
    pub port: i32,
    pub shift: Option<Shift>,
}

/// What ECS needs to move traffic between two target groups.
#[derive(Eq, PartialOrd, Ord, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shift {
    pub alternate: String,
    pub rule: String,
    pub role: String,
    /// The rule of the route's preview.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_rule: Option<String>,
}

/// The tasks' place in Cloud Map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    pub registry: String,
    /// The container and port for SRV records.
    pub endpoint: Option<(String, i32)>,
    /// Or the port alone.
    pub port: Option<i32>,
}

#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub strategy: Strategy,
    pub minimum_percent: i32,
    pub maximum_percent: i32,
    pub bake_minutes: Option<i32>,
    /// For Canary and Linear: the percent of a step and the minutes after it.
    pub step: Option<(f64, i32)>,
    #[serde(default)]
    pub alarms: Vec<String>,
    pub circuit_breaker: bool,
    pub rolls_back: bool,
    /// Whether ECS waits for a promotion before each shift.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pauses: bool,
    pub breaker: Option<CircuitBreaker>,
    pub early_success: Option<EarlySuccess>,
    #[serde(default)]
    pub hooks: Vec<LifecycleHook>,
}

/// A part of a [`Rollout`] that is left as ECS has it, unless a spec has ever set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum Setting {
    CircuitBreaker,
    EarlySuccessCriteria,
    LifecycleHooks,
}

impl Setting {
    pub const ALL: [Self; 3] = [Self::CircuitBreaker, Self::EarlySuccessCriteria, Self::LifecycleHooks];
}

impl Rollout {
    pub fn of(spec: &EcsServiceSpec) -> Self {
        let given = spec.deployment.clone().unwrap_or_default();
        let (canary, linear) = (given.canary.unwrap_or_default(), given.linear.unwrap_or_default());
        let strategy = spec.strategy();
        let (minimum, maximum) = if spec.is_daemon() { (0, 100) } else { (100, 200) };
        let mut alarms = given.alarm_names;
        alarms.sort();
        alarms.dedup();
        Self {
            strategy,
            minimum_percent: given.minimum_healthy_percent.unwrap_or(minimum),
            maximum_percent: given.maximum_percent.unwrap_or(maximum),
            bake_minutes: (strategy != Strategy::Rolling).then(|| given.bake_time_minutes.unwrap_or(5)),
            step: match strategy {
                Strategy::Rolling | Strategy::BlueGreen => None,
                Strategy::Canary => Some((canary.percent.unwrap_or(10.0), canary.wait_minutes.unwrap_or(5))),
                Strategy::Linear => Some((linear.step_percent.unwrap_or(20.0), linear.wait_minutes.unwrap_or(3))),
            },
            alarms,
            circuit_breaker: true,
            rolls_back: spec.on_failure() == OnFailure::Rollback,
            pauses: spec.is_promoted_by_hand(),
            breaker: given.circuit_breaker.map(CircuitBreaker::filled),
            early_success: given.early_success_criteria.map(EarlySuccess::filled),
            hooks: given.lifecycle_hooks,
        }
    }

    /// Those that it has.
    pub fn settings(&self) -> BTreeSet<Setting> {
        let has = |setting: &Setting| match setting {
            Setting::CircuitBreaker => self.breaker.is_some(),
            Setting::EarlySuccessCriteria => self.early_success.is_some(),
            Setting::LifecycleHooks => !self.hooks.is_empty(),
        };
        Setting::ALL.into_iter().filter(has).collect()
    }

    /// How many of `desired` tasks have to serve at all times.
    pub fn minimum_tasks(&self, desired: i32) -> i32 {
        (desired * self.minimum_percent.min(100) + 99) / 100
    }

    /// How many minutes of waiting are left when the new tasks get `percent` of the traffic.
    pub fn minutes_left_at(&self, percent: f64) -> i64 {
        let steps = |step: f64| match self.strategy {
            Strategy::Linear => ((100.0 - percent) / step.max(1.0)).ceil() as i64,
            _ => i64::from(percent < 100.0),
        };
        let shifting = self.step.map_or(0, |(step, minutes)| steps(step) * i64::from(minutes));
        shifting + i64::from(self.bake_minutes.unwrap_or_default())
    }

    /// How long a deployment waits on purpose.
    pub fn waiting_minutes(&self) -> i64 {
        let steps = |percent: f64| {
            if self.strategy == Strategy::Linear { (100.0 / percent.max(1.0)).ceil() as i64 } else { 1 }
        };
        let shifting = self.step.map_or(0, |(percent, minutes)| steps(percent) * i64::from(minutes));
        // With alarms, ECS bakes a rolling deployment for a time of its own choosing.
        let baking = self.bake_minutes.unwrap_or(if self.alarms.is_empty() { 0 } else { 5 });
        shifting + i64::from(baking)
    }
}

impl ServiceConfig {
    pub(super) fn of(spec: &EcsServiceSpec) -> Self {
        let rollout = Rollout::of(spec);
        let providers = spec.capacity_provider_strategy.iter().map(|given| CapacityProvider {
            capacity_provider: given.capacity_provider.clone(),
            weight: given.weight.or(Some(1)),
            base: given.base.or(Some(0)),
        });
        let rebalancing = spec.availability_zone_rebalancing.as_deref().map(|choice| choice == "ENABLED");
        // Without one, a load balancer's checks stop any task that takes half a minute to start.
        let mut default_grace_period = spec.has_forwarding_route().then_some(60);
        if spec.has_network_route() {
            // A network load balancer can take minutes to begin its checks.
            default_grace_period = Some(300);
        }
        let volume = spec.volumes.iter().find_map(|volume| {
            let mut ebs = volume.managed_ebs_volume.clone()?;
            ebs.volume_type.get_or_insert("gp3".into());
            ebs.filesystem_type.get_or_insert(if spec.on_windows() { "ntfs" } else { "xfs" }.into());
            ebs.encrypted.get_or_insert(true);
            Some(TaskVolume { name: volume.name.clone(), ebs })
        });
        Self {
            volume,
            managed_tags: spec.enable_ecs_managed_tags.or(spec.adopt.is_none().then_some(true)),
            launch_type: (providers.len() == 0).then(|| <&str>::from(spec.launch_type.unwrap_or_default()).into()),
            capacity_providers: providers.collect(),
            platform_version: spec.platform_version.clone().filter(|version| version != "LATEST"),
            grace_period: spec.health_check_grace_period_seconds.or(default_grace_period),
            execute_command: spec.enable_execute_command.unwrap_or(false),
            placement_strategy: spec.placement_strategy.clone(),
            placement_constraints: spec.placement_constraints.clone(),
            rebalancing: rebalancing.unwrap_or_else(|| can_rebalance(spec)),
            propagate_tags: spec.propagate_tags.clone().unwrap_or("SERVICE".into()),
            daemon: spec.is_daemon(),
            rollout,
            ..Self::default()
        }
    }

    pub fn target_groups(&self) -> impl Iterator<Item = &String> {
        let alternates = self.attachments.iter().filter_map(|attachment| Some(&attachment.shift.as_ref()?.alternate));
        self.attachments.iter().map(|attachment| &attachment.target_group).chain(alternates)
    }

    /// The roles that ECS is given for its volume and its hooks.
    pub fn service_roles(&mut self) -> impl Iterator<Item = &mut Option<String>> {
        roles_of(&mut self.volume, &mut self.rollout)
    }

    pub fn references_mut(&mut self) -> Vec<(Kind, &mut String)> {
        let mut references = vec![(Kind::TaskDefinition, &mut self.task_definition)];
        let groups = self.network.iter_mut().flat_map(|network| &mut network.security_groups);
        references.extend(groups.map(|group| (Kind::SecurityGroup, group)));
        for attachment in &mut self.attachments {
            references.push((Kind::TargetGroup, &mut attachment.target_group));
            if let Some(Shift { alternate, rule, role, test_rule }) = &mut attachment.shift {
                references.extend([
                    (Kind::TargetGroup, alternate),
                    (Kind::ListenerRule, rule),
                    (Kind::DeploymentRole, role),
                ]);
                references.extend(test_rule.iter_mut().map(|rule| (Kind::ListenerRule, rule)));
            }
        }
        references.extend(self.registration.iter_mut().map(|it| (Kind::Discovery, &mut it.registry)));
        references.extend(self.connect.iter_mut().map(|it| (Kind::Discovery, &mut it.namespace)));
        let roles = roles_of(&mut self.volume, &mut self.rollout);
        references.extend(roles.flatten().map(|role| (Kind::DeploymentRole, role)));
        references
    }

    pub fn references(&self) -> Vec<Id> {
        self.clone().references_mut().into_iter().map(|(kind, name)| Id::new(kind, &*name)).collect()
    }

    /// The placement strategy in one spelling, since ECS returns another than it was sent.
    pub fn comparable_strategy(&self) -> Vec<PlacementStrategy> {
        let respell = |given: &PlacementStrategy| {
            let field = match (given.r#type.as_str(), given.field.as_deref()) {
                ("random", _) | (_, None | Some("")) => None,
                ("binpack", Some(field)) => Some(field.to_lowercase()),
                ("spread", Some(field)) if matches!(field.to_lowercase().as_str(), "host" | "instanceid") => {
                    Some("instanceId".into())
                }
                (_, Some(field)) => Some(field.into()),
            };
            PlacementStrategy { r#type: given.r#type.clone(), field }
        };
        self.placement_strategy.iter().map(respell).collect()
    }

    /// The placement constraints as a set, since all of them apply whatever their order.
    pub fn comparable_constraints(&self) -> Vec<PlacementConstraint> {
        let mut constraints = self.placement_constraints.clone();
        for constraint in &mut constraints {
            constraint.expression.take_if(|expression| expression.is_empty());
        }
        constraints.sort_by(|a, b| (&a.r#type, &a.expression).cmp(&(&b.r#type, &b.expression)));
        constraints.dedup();
        constraints
    }

    /// Orders the lists that are sets to ECS.
    pub fn sorted(mut self) -> Self {
        self.attachments.sort();
        self.capacity_providers.sort_by(|a, b| a.capacity_provider.cmp(&b.capacity_provider));
        self.rollout.alarms.sort();
        for hook in &mut self.rollout.hooks {
            hook.lifecycle_stages.sort();
            hook.lifecycle_stages.dedup();
            hook.hook_details.take_if(|details| details.is_null() || *details == serde_json::json!({}));
        }
        self.rollout.hooks.sort_by_key(|hook| (hook.hook_target_arn.clone(), hook.lifecycle_stages.clone()));
        if let Some(network) = &mut self.network {
            network.subnets.sort();
            network.subnets.dedup();
            network.security_groups.sort();
            network.security_groups.dedup();
        }
        self
    }
}

/// It takes only these fields, so that the others can be borrowed beside them.
fn roles_of<'a>(
    volume: &'a mut Option<TaskVolume>,
    rollout: &'a mut Rollout,
) -> impl Iterator<Item = &'a mut Option<String>> {
    let of_hooks = rollout.hooks.iter_mut().map(|hook| &mut hook.role_arn);
    volume.iter_mut().map(|volume| &mut volume.ebs.role_arn).chain(of_hooks)
}

/// Whether ECS accepts availability zone rebalancing for this service.
pub(super) fn can_rebalance(spec: &EcsServiceSpec) -> bool {
    const ZONE: &str = "attribute:ecs.availability-zone";
    let spreads_by_zone = |first: &PlacementStrategy| first.r#type == "spread" && first.field.as_deref() == Some(ZONE);
    !spec.is_daemon()
        && spec.launch_type != Some(crate::api::LaunchType::External)
        && Rollout::of(spec).maximum_percent > 100
        && spec.placement_strategy.first().is_none_or(spreads_by_zone)
        && !spec.placement_constraints.iter().any(|it| it.expression.as_ref().is_some_and(|text| text.contains(ZONE)))
        && !spec.task_placement_constraints.iter().any(|it| it.expression.contains(ZONE))
}
