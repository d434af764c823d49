//! Reading ECS services, ten to a call.

use aws_sdk_ecs::types::{
    self as sdk, AssignPublicIp, DeploymentRolloutState, DeploymentStrategy, ServiceDeploymentStatus, ServiceField,
};
use itertools::Itertools;

use super::{connect, hooks, settings};
use crate::api::{CapacityProvider, PlacementConstraint, PlacementStrategy, Strategy};
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::{Cadence, OutsideCall, Record};
use crate::model::arn::last_part;
use crate::model::service_config::{Attachment, Registration, Rollout, ServiceConfig, Shift, TaskNetwork};
use crate::resources::common::{ebs, ecs, grouped, read_keyed, text, time};
use crate::rollout::evidence::{Deployment, DeploymentState, Event, LiveService, ServiceState};
use crate::rollout::promotion::Pause;

/// Of the 100 events that ECS returns, only these few are kept.
const TROUBLE_KEPT: usize = 4;

impl Record for LiveService {
    /// The cluster and the name.
    type Key = (String, String);
    const NAME: &'static str = "services";
    const BATCH: usize = 10;
    const CADENCE: Cadence = Cadence::Status;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let mut found = Vec::new();
        for (cluster, names) in grouped(keys) {
            let request =
                aws.ecs.describe_services().cluster(&cluster).set_services(Some(names)).include(ServiceField::Tags);
            let Some(reply) = request.send_with(aws, &cluster).await.unless_gone()? else {
                continue;
            };
            ecs::only_missing("DescribeServices", reply.failures())?;
            // A deleted service lingers as INACTIVE.
            let services = reply.services().iter().filter(|service| service.status() != Some("INACTIVE")).map(convert);
            found.extend(services.map(|service| ((cluster.clone(), service.name.clone()), service)));
        }
        Ok(found)
    }

    fn is_read_with((one, _): &Self::Key, (other, _): &Self::Key) -> bool {
        one == other
    }

    fn is_changed_by((_, name): &Self::Key, _: Option<&Self>, call: &OutsideCall) -> bool {
        call.mentions(name)
    }

    fn announced_as((cluster, name): &Self::Key) -> Option<(&str, &str)> {
        Some((cluster, name))
    }

    /// Only a task that starts or ends is sure to have an event.
    fn is_announced_change_from(&self, earlier: &Self) -> bool {
        let running = |service: &Self| {
            let with_tasks = service.state.deployments.iter().filter(|deployment| deployment.running > 0);
            with_tasks.map(|deployment| (deployment.id.clone(), deployment.running)).sorted().collect_vec()
        };
        running(self) != running(earlier)
    }
}

pub(super) fn convert(service: &sdk::Service) -> LiveService {
    let controller = service.deployment_controller().map(|controller| controller.r#type().as_str());
    let trouble =
        service.events().iter().filter(|event| event.message().is_some_and(Event::tells_of_trouble)).take(TROUBLE_KEPT);
    LiveService {
        arn: text(service.service_arn()),
        name: text(service.service_name()),
        draining: service.status() == Some("DRAINING"),
        foreign_controller: controller.filter(|name| *name != "ECS").map(Into::into),
        has_foreign_hooks: hooks::has_foreign(service.deployment_configuration()),
        has_foreign_connect: connect::has_foreign(service),
        current_deployment: service.current_service_deployment.clone(),
        config: config(service),
        state: ServiceState {
            desired: service.desired_count(),
            running: service.running_count(),
            deployments: deployments(service),
            trouble: trouble
                .map(|event| Event { at: time(event.created_at()), message: text(event.message()) })
                .collect(),
        },
        tags: ecs::from_tags(service.tags()),
    }
}

fn deployments(service: &sdk::Service) -> Vec<Deployment> {
    let current = service.deployments().iter().filter(|it| it.status() != Some("INACTIVE"));
    let convert = |deployment: &sdk::Deployment| Deployment {
        id: text(deployment.id()),
        task_definition: text(deployment.task_definition()),
        state: match deployment.rollout_state() {
            Some(DeploymentRolloutState::Completed) => DeploymentState::Completed,
            Some(DeploymentRolloutState::Failed) => DeploymentState::Failed,
            // Behind a classic load balancer ECS reports no state.
            None if deployment.running_count() >= deployment.desired_count() => DeploymentState::Completed,
            _ => DeploymentState::InProgress,
        },
        volume: ebs::read(deployment).map(Box::new),
        reason: text(deployment.rollout_state_reason()),
        running: deployment.running_count(),
        failed_tasks: deployment.failed_tasks(),
        created: time(deployment.created_at()),
    };
    current.sorted_by_key(|it| it.status() != Some("PRIMARY")).map(convert).collect()
}

fn config(service: &sdk::Service) -> ServiceConfig {
    let providers = service.capacity_provider_strategy().iter().map(|item| CapacityProvider {
        capacity_provider: text(item.capacity_provider()),
        weight: Some(item.weight()),
        base: Some(item.base()),
    });
    let network =
        service.network_configuration().and_then(|network| network.awsvpc_configuration()).map(|network| TaskNetwork {
            subnets: network.subnets().to_vec(),
            security_groups: network.security_groups().to_vec(),
            public_ip: network.assign_public_ip() == Some(&AssignPublicIp::Enabled),
        });
    let attachments = service.load_balancers().iter().map(|balancer| Attachment {
        target_group: text(balancer.target_group_arn()),
        container: text(balancer.container_name()),
        port: balancer.container_port().unwrap_or_default(),
        shift: balancer.advanced_configuration().and_then(|it| {
            Some(Shift {
                alternate: it.alternate_target_group_arn.clone()?,
                rule: text(it.production_listener_rule()),
                role: text(it.role_arn()),
                test_rule: it.test_listener_rule.clone().filter(|rule| !rule.is_empty()),
            })
        }),
    });
    ServiceConfig {
        task_definition: text(service.task_definition()),
        launch_type: service.launch_type().filter(|_| providers.len() == 0).map(ToString::to_string),
        capacity_providers: providers.collect(),
        platform_version: service.platform_version.clone().filter(|version| version != "LATEST"),
        network,
        attachments: attachments.collect(),
        registration: service.service_registries().first().map(|registry| Registration {
            registry: text(registry.registry_arn()),
            endpoint: registry.container_name.clone().zip(registry.container_port()),
            port: registry.port().filter(|port| *port != 0),
        }),
        connect: connect::read(service),
        volume: service.deployments().iter().find(|it| it.status() == Some("PRIMARY")).and_then(ebs::read),
        managed_tags: Some(service.enable_ecs_managed_tags()),
        grace_period: service.health_check_grace_period_seconds().filter(|seconds| *seconds != 0),
        execute_command: service.enable_execute_command(),
        placement_strategy: (service.placement_strategy().iter())
            .map(|it| PlacementStrategy { r#type: text(it.r#type().map(|it| it.as_str())), field: it.field.clone() })
            .collect(),
        placement_constraints: (service.placement_constraints().iter())
            .map(|it| PlacementConstraint {
                r#type: text(it.r#type().map(|it| it.as_str())),
                expression: it.expression.clone(),
            })
            .collect(),
        rebalancing: service.availability_zone_rebalancing() == Some(&sdk::AvailabilityZoneRebalancing::Enabled),
        propagate_tags: service.propagate_tags().map_or("NONE", |it| it.as_str()).into(),
        daemon: service.scheduling_strategy() == Some(&sdk::SchedulingStrategy::Daemon),
        rollout: service.deployment_configuration().map(rollout).unwrap_or_default(),
    }
    .sorted()
}

fn rollout(given: &sdk::DeploymentConfiguration) -> Rollout {
    // The settings of a strategy stay behind when a service leaves it.
    let (strategy, step) = match given.strategy() {
        Some(DeploymentStrategy::BlueGreen) => (Strategy::BlueGreen, None),
        Some(DeploymentStrategy::Canary) => (
            Strategy::Canary,
            given.canary_configuration().and_then(|it| it.canary_percent.zip(it.canary_bake_time_in_minutes)),
        ),
        Some(DeploymentStrategy::Linear) => (
            Strategy::Linear,
            given.linear_configuration().and_then(|it| it.step_percent.zip(it.step_bake_time_in_minutes)),
        ),
        _ => (Strategy::Rolling, None),
    };
    let breaker = given.deployment_circuit_breaker();
    Rollout {
        strategy,
        minimum_percent: given.minimum_healthy_percent().unwrap_or(100),
        maximum_percent: given.maximum_percent().unwrap_or(200),
        bake_minutes: (strategy != Strategy::Rolling).then(|| given.bake_time_in_minutes().unwrap_or(0)),
        step,
        alarms: given
            .alarms()
            .filter(|alarms| alarms.enable())
            .map(|alarms| alarms.alarm_names().to_vec())
            .unwrap_or_default(),
        circuit_breaker: breaker.is_some_and(|breaker| breaker.enable()),
        rolls_back: breaker.is_some_and(|breaker| breaker.rollback()),
        pauses: given.lifecycle_hooks().iter().any(hooks::is_ours),
        breaker: breaker.and_then(settings::read_breaker),
        early_success: given.early_success_criteria().and_then(settings::read_early_success),
        hooks: given
            .lifecycle_hooks()
            .iter()
            .filter(|hook| settings::is_lambda(hook))
            .map(settings::read_hook)
            .collect(),
    }
}

/// ECS's own record of a deployment, which alone has its stage.
#[derive(Debug, PartialEq)]
pub struct ServiceDeployment {
    pub stage: Option<String>,
    /// The share of the traffic that the new tasks have.
    pub percent: f64,
    pub pause: Option<Pause>,
    pub is_stopping: bool,
    pub is_over: bool,
    pub fired_alarms: Vec<String>,
}

impl Record for ServiceDeployment {
    type Key = String;
    const NAME: &'static str = "service_deployments";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        use ServiceDeploymentStatus::{RollbackInProgress, RollbackRequested, StopRequested};
        read_keyed(arns, |arn| async move {
            let request = aws.ecs.describe_service_deployments().service_deployment_arns(arn);
            let Some(reply) = request.send_with(aws, arn).await.unless_gone()? else {
                return Ok(None);
            };
            ecs::only_missing("DescribeServiceDeployments", reply.failures())?;
            Ok(reply.service_deployments().last().map(|deployment| {
                let is_stopping =
                    matches!(deployment.status(), Some(StopRequested | RollbackRequested | RollbackInProgress));
                let is_over = deployment.status().is_some_and(is_final);
                let fired_alarms =
                    deployment.alarms().map(|it| it.triggered_alarm_names().to_vec()).unwrap_or_default();
                let target = deployment.target_service_revision();
                let percent = target.and_then(|it| it.requested_production_traffic_weight()).unwrap_or_default();
                Self {
                    pause: hooks::pause(deployment, percent),
                    percent: percent.clamp(0.0, 100.0),
                    stage: deployment.lifecycle_stage().map(ToString::to_string),
                    is_stopping,
                    is_over,
                    fired_alarms,
                }
            }))
        })
        .await
    }
}

/// Why a service's deployments ended, by the ARN of the service revision that each rolled out.
#[derive(Debug, PartialEq)]
pub struct StatusReasons(Vec<(String, String)>);

impl StatusReasons {
    /// The deployment `ecs-svc/N` rolls out the service revision whose ARN ends in N.
    pub fn of(&self, deployment_id: &str) -> Option<&str> {
        let found = self.0.iter().find(|(revision, _)| last_part(revision) == last_part(deployment_id));
        found.map(|(_, reason)| reason.as_str())
    }
}

impl Record for StatusReasons {
    /// The cluster and the service's name.
    type Key = (String, String);
    const NAME: &'static str = "deployment_reasons";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        read_keyed(keys, |(cluster, name)| async move {
            // The newest come first, but the first page may be short or empty.
            let request = aws.ecs.list_service_deployments().cluster(cluster).service(name).max_results(100);
            Ok(request.pages(aws, name).await.unless_gone()?.map(|pages| {
                let deployments = pages.into_iter().flat_map(|page| page.service_deployments.unwrap_or_default());
                Self(deployments.filter_map(|it| it.target_service_revision_arn.zip(it.status_reason)).collect())
            }))
        })
        .await
    }
}

/// A deployment whose status we do not know may still be shifting traffic.
fn is_final(status: &ServiceDeploymentStatus) -> bool {
    use ServiceDeploymentStatus::{RollbackFailed, RollbackSuccessful, Stopped, Successful};
    matches!(status, Successful | Stopped | RollbackSuccessful | RollbackFailed)
}

/// The names of all the services in a cluster.
#[derive(Debug, PartialEq)]
pub struct ServiceNames(pub Vec<String>);

impl Record for ServiceNames {
    type Key = String;
    const NAME: &'static str = "service_names";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, clusters: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(clusters, |cluster| async move {
            let pages =
                aws.ecs.list_services().cluster(cluster).max_results(100).pages(aws, cluster).await.unless_gone()?;
            Ok(pages.map(|pages| {
                Self(
                    pages
                        .iter()
                        .flat_map(|page| page.service_arns())
                        .map(|arn| last_part(arn).into())
                        .sorted()
                        .collect(),
                )
            }))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployment_is_over_only_in_a_status_that_is_known_to_be_final() {
        let cases = [
            ("SUCCESSFUL", true),
            ("STOPPED", true),
            ("ROLLBACK_SUCCESSFUL", true),
            ("ROLLBACK_FAILED", true),
            ("IN_PROGRESS", false),
            ("ROLLBACK_REQUESTED", false),
            ("AWAITING_SOMETHING_NEW", false),
        ];
        for (status, is_over) in cases {
            assert_eq!(is_final(&status.into()), is_over, "{status}");
        }
    }
}
