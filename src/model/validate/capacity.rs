//! Where tasks run, and how they are placed there.

use itertools::Itertools;

use super::{forbid, is_name};
use crate::api::{EcsServiceSpec, LaunchType, NetworkMode, Strategy, Volume};
use crate::model::Problems;
use crate::model::service_config::{self, Rollout};

const MAX_EXPRESSION: usize = 2000;

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    let providers = &spec.capacity_provider_strategy;
    let mut refuse = |wrong: bool, why| forbid(problems, "spec", [("capacityProviderStrategy", wrong)], why);
    refuse(
        !spec.on_fargate() && providers.iter().any(|it| it.is_fargate()),
        "Fargate cannot be mixed with other providers",
    );
    refuse(providers.iter().filter(|it| it.base.unwrap_or(0) > 0).count() > 1, "only one provider may have a base");
    refuse(
        !providers.is_empty() && providers.iter().all(|it| it.weight == Some(0)),
        "one provider needs a weight above 0",
    );
    refuse(!providers.iter().map(|it| &it.capacity_provider).all_unique(), "a provider may be listed only once");
    for (index, provider) in providers.iter().enumerate() {
        if !is_name(&provider.capacity_provider) {
            let why = "give the provider's name, of at most 255 letters, digits, hyphens and underscores";
            problems.add(format!("spec.capacityProviderStrategy[{index}].capacityProvider"), why);
        }
    }
    placement(spec, problems);

    if spec.on_fargate() {
        let fields = [
            ("placementStrategy", !spec.placement_strategy.is_empty()),
            ("placementConstraints", !spec.placement_constraints.is_empty()),
            ("taskPlacementConstraints", !spec.task_placement_constraints.is_empty()),
            ("schedulingStrategy", spec.is_daemon()),
            ("networkMode", spec.network_mode() != NetworkMode::Awsvpc),
            ("ipcMode", spec.ipc_mode.is_some()),
            ("pidMode", spec.pid_mode.as_deref() == Some("host")),
            ("volumes", spec.volumes.iter().any(Volume::is_on_host)),
        ];
        forbid(problems, "spec", fields, "Fargate does not support this; remove it, or use launchType: EC2");
    } else {
        let public = spec.network.as_ref().is_some_and(|network| network.assign_public_ip == Some(true));
        let fields = [
            ("platformVersion", spec.platform_version.is_some()),
            ("ephemeralStorage", spec.ephemeral_storage.is_some()),
            ("network.assignPublicIp", public),
        ];
        forbid(problems, "spec", fields, "only Fargate supports this");
    }
    if spec.launch_type == Some(LaunchType::ManagedInstances) {
        let fields = [
            ("capacityProviderStrategy", spec.on_fargate()),
            ("networkMode", !matches!(spec.network_mode(), NetworkMode::Awsvpc | NetworkMode::Host)),
            ("runtimePlatform.operatingSystemFamily", spec.on_windows()),
        ];
        let why =
            "Managed Instances have providers of their own, and run Linux tasks in the awsvpc or host network mode";
        forbid(problems, "spec", fields, why);
    }
    if spec.launch_type == Some(LaunchType::External) {
        let fields = [
            ("networkMode", spec.network_mode() == NetworkMode::Awsvpc),
            ("routes", !spec.routes.is_empty()),
            ("discovery", spec.discovery.is_some()),
        ];
        forbid(
            problems,
            "spec",
            fields,
            "the EXTERNAL launch type has no awsvpc networking, load balancing or discovery",
        );
    }
    if spec.is_daemon() {
        let fields = [
            ("replicas", spec.replicas.is_some()),
            ("autoscaling", spec.autoscaling.is_some()),
            ("placementStrategy", !spec.placement_strategy.is_empty()),
            ("capacityProviderStrategy", !providers.is_empty()),
            ("deployment.strategy", spec.strategy() != Strategy::Rolling),
            ("deployment.maximumPercent", Rollout::of(spec).maximum_percent != 100),
        ];
        forbid(problems, "spec", fields, "a DAEMON service runs one task on each instance, so this does not apply");
    }
    let rebalances = spec.availability_zone_rebalancing.as_deref() == Some("ENABLED");
    let why = "ECS needs a REPLICA service with maximumPercent above 100 that is spread by zone";
    forbid(
        problems,
        "spec",
        [("availabilityZoneRebalancing", rebalances && !service_config::can_rebalance(spec))],
        why,
    );
}

fn placement(spec: &EcsServiceSpec, problems: &mut Problems) {
    for (index, strategy) in spec.placement_strategy.iter().enumerate() {
        // ECS ignores case here, and reads some of these back in capitals.
        let field = strategy.field.as_deref().unwrap_or_default().to_lowercase();
        let why = match (strategy.r#type.as_str(), field.as_str()) {
            ("random", "") | ("binpack", "cpu" | "memory") | ("spread", "instanceid" | "host") => continue,
            ("spread", attribute) if attribute.contains(':') => continue,
            ("spread", _) => "spread takes instanceId, host, or an attribute such as attribute:ecs.availability-zone",
            ("binpack", _) => "binpack takes cpu or memory",
            _ => "random takes no field",
        };
        problems.add(format!("spec.placementStrategy[{index}].field"), why);
    }
    for (index, constraint) in spec.placement_constraints.iter().enumerate() {
        let why = match (constraint.r#type.as_str(), constraint.expression.as_deref().unwrap_or_default()) {
            ("memberOf", expression) if (1..=MAX_EXPRESSION).contains(&expression.chars().count()) => continue,
            ("memberOf", _) => format!("memberOf needs an expression of at most {MAX_EXPRESSION} characters"),
            (_, "") => continue,
            _ => "distinctInstance takes no expression".into(),
        };
        problems.add(format!("spec.placementConstraints[{index}].expression"), why);
    }
}
