//! A service's settings in the form that ECS takes.

use aws_sdk_ecs::operation::create_service::builders::CreateServiceFluentBuilder;
use aws_sdk_ecs::operation::update_service::builders::UpdateServiceFluentBuilder;
use aws_sdk_ecs::types::{self as sdk, AvailabilityZoneRebalancing, SchedulingStrategy};

use super::operation::Update;
use super::{connect, hooks, settings};
use crate::api::Strategy;
use crate::aws::{Aws, Result};
use crate::model::service_config::{Attachment, Rollout, ServiceConfig};
use crate::model::tags::Tags;
use crate::resources::common::{ebs, ecs, non_empty};

pub fn create(
    aws: &Aws,
    (cluster, name): &(String, String),
    config: &ServiceConfig,
    count: i32,
    tags: &Tags,
) -> Result<CreateServiceFluentBuilder> {
    Ok((aws.ecs.create_service().cluster(cluster).service_name(name))
        .task_definition(&config.task_definition)
        .scheduling_strategy(if config.daemon { SchedulingStrategy::Daemon } else { SchedulingStrategy::Replica })
        .set_desired_count((!config.daemon).then_some(count))
        .set_launch_type(config.launch_type.as_deref().map(Into::into))
        .set_capacity_provider_strategy(non_empty(config.sdk_capacity_providers()?))
        .set_platform_version(config.platform_version.clone())
        .set_network_configuration(config.sdk_network()?)
        .set_load_balancers(non_empty(load_balancers(config)))
        .set_service_registries(non_empty(registries(config)))
        .set_service_connect_configuration(config.connect.as_ref().map(|it| connect::to_request(Some(it))).transpose()?)
        .set_health_check_grace_period_seconds(config.grace_period)
        .enable_execute_command(config.execute_command)
        .set_placement_strategy(non_empty(config.sdk_placement_strategy()))
        .set_placement_constraints(non_empty(config.sdk_placement_constraints()))
        .availability_zone_rebalancing(rebalancing(config))
        .propagate_tags(config.propagate_tags.as_str().into())
        .enable_ecs_managed_tags(config.managed_tags.unwrap_or(true))
        .set_volume_configurations(non_empty(ebs::for_service(config)?))
        .deployment_configuration(deployment(&config.rollout, &Rollout::default())?)
        .set_tags(ecs::to_tags(tags)))
}

/// Sends only what changes. To ECS an omitted field is unchanged, and an empty list is cleared.
pub fn update(aws: &Aws, (cluster, name): &(String, String), update: &Update) -> Result<UpdateServiceFluentBuilder> {
    let Update { fields, wanted, before, .. } = update;
    let request = (aws.ecs.update_service().cluster(cluster).service(name))
        .set_task_definition(fields.task_definition.then(|| wanted.task_definition.clone()))
        .set_capacity_provider_strategy(fields.capacity_providers.then_some(wanted.sdk_capacity_providers()?))
        .set_platform_version(
            fields.platform_version.then(|| wanted.platform_version.clone().unwrap_or("LATEST".into())),
        )
        .set_network_configuration(fields.network.then_some(wanted.sdk_network()?).flatten())
        .set_load_balancers(fields.attachments.then(|| load_balancers(wanted)))
        .set_service_registries(fields.registration.then(|| registries(wanted)))
        .set_service_connect_configuration(fields.connect.then_some(connect::to_request(wanted.connect.as_ref())?))
        .set_health_check_grace_period_seconds(fields.grace_period.then(|| wanted.grace_period.unwrap_or(0)))
        .set_enable_execute_command(fields.execute_command.then_some(wanted.execute_command))
        .set_placement_strategy(fields.placement_strategy.then(|| wanted.sdk_placement_strategy()))
        .set_placement_constraints(fields.placement_constraints.then(|| wanted.sdk_placement_constraints()))
        .set_availability_zone_rebalancing(fields.rebalancing.then(|| rebalancing(wanted)))
        .set_enable_ecs_managed_tags(if fields.managed_tags { wanted.managed_tags } else { None })
        .set_volume_configurations(fields.volume.then_some(ebs::for_service(wanted)?))
        .set_propagate_tags(fields.propagate_tags.then(|| wanted.propagate_tags.as_str().into()))
        .set_deployment_configuration(fields.rollout.then_some(deployment(&wanted.rollout, &before.config.rollout)?));
    Ok(request.set_desired_count(update.count).set_force_new_deployment(update.is_forced().then_some(true)))
}

fn rebalancing(config: &ServiceConfig) -> AvailabilityZoneRebalancing {
    if config.rebalancing { AvailabilityZoneRebalancing::Enabled } else { AvailabilityZoneRebalancing::Disabled }
}

fn load_balancers(config: &ServiceConfig) -> Vec<sdk::LoadBalancer> {
    let convert = |attachment: &Attachment| {
        let advanced = attachment.shift.as_ref().map(|shift| {
            sdk::AdvancedConfiguration::builder()
                .alternate_target_group_arn(&shift.alternate)
                .production_listener_rule(&shift.rule)
                .role_arn(&shift.role)
                .set_test_listener_rule(shift.test_rule.clone())
                .build()
        });
        (sdk::LoadBalancer::builder().target_group_arn(&attachment.target_group).container_name(&attachment.container))
            .container_port(attachment.port)
            .set_advanced_configuration(advanced)
            .build()
    };
    config.attachments.iter().map(convert).collect()
}

fn registries(config: &ServiceConfig) -> Vec<sdk::ServiceRegistry> {
    Vec::from_iter(config.registration.as_ref().map(|registration| {
        let (container, port) = registration.endpoint.clone().unzip();
        sdk::ServiceRegistry::builder()
            .registry_arn(&registration.registry)
            .set_container_name(container)
            .set_container_port(port)
            .set_port(registration.port)
            .build()
    }))
}

/// Leaves out the blocks that neither side uses, since some partitions refuse them.
fn deployment(wanted: &Rollout, live: &Rollout) -> Result<sdk::DeploymentConfiguration> {
    let breaker = settings::breaker(wanted, live)?;
    let mut request = (sdk::DeploymentConfiguration::builder().deployment_circuit_breaker(breaker))
        .minimum_healthy_percent(wanted.minimum_percent)
        .maximum_percent(wanted.maximum_percent);
    if !wanted.alarms.is_empty() || !live.alarms.is_empty() {
        let enable = !wanted.alarms.is_empty();
        let alarms = sdk::DeploymentAlarms::builder().set_alarm_names(Some(wanted.alarms.clone())).enable(enable);
        request = request.alarms(alarms.rollback(enable && wanted.rolls_back).build()?);
    }
    if wanted.strategy != Strategy::Rolling || live.strategy != Strategy::Rolling {
        request = request
            .strategy(<&str>::from(wanted.strategy).into())
            .bake_time_in_minutes(wanted.bake_minutes.unwrap_or(0));
    }
    if wanted.pauses || live.pauses || wanted.hooks != live.hooks {
        let all = wanted.hooks.iter().map(settings::hook).chain(wanted.pauses.then(hooks::ours));
        request = request.set_lifecycle_hooks(Some(all.collect()));
    }
    if wanted.early_success.is_some() || live.early_success.is_some() {
        request = request.early_success_criteria(settings::early_success(wanted.early_success.as_ref()));
    }
    Ok(match (wanted.strategy, wanted.step) {
        (Strategy::Canary, Some((percent, minutes))) => request.canary_configuration(
            sdk::CanaryConfiguration::builder().canary_percent(percent).canary_bake_time_in_minutes(minutes).build(),
        ),
        (Strategy::Linear, Some((percent, minutes))) => request.linear_configuration(
            sdk::LinearConfiguration::builder().step_percent(percent).step_bake_time_in_minutes(minutes).build(),
        ),
        _ => request,
    }
    .build())
}
