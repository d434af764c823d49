//! The part of a spec that the ECS service decides.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::notes::Notes;
use super::{deployment, label, task, wire};
use crate::api::{Discovery, EcsServiceSpec, Network, NetworkMode, Route, SubnetSelector};
use crate::model::backend::{self, Endpoint};
use crate::model::service_config::Rollout;

pub fn apply(service: &wire::Service, spec: &mut EcsServiceSpec, notes: &mut Notes) {
    spec.scheduling_strategy = service.scheduling_strategy;
    // ECS reports a daemon's count, but nobody sets it.
    spec.replicas = if spec.is_daemon() { None } else { service.desired_count };
    spec.platform_version = service.platform_version.clone();
    // To ECS none is 0, but with routes the operator has a default of its own.
    spec.health_check_grace_period_seconds = service.health_check_grace_period_seconds.or(Some(0));
    spec.enable_execute_command = service.enable_execute_command;
    spec.enable_ecs_managed_tags = service.enable_ecs_managed_tags;
    spec.propagate_tags = service.propagate_tags.clone().or(Some("NONE".into()));
    spec.placement_strategy = [&service.placement_strategy[..], &service.placement_strategies].concat();
    spec.placement_constraints = service.placement_constraints.clone();
    spec.network = network(service, spec, notes).map(Box::new);
    spec.routes = routes(&service.load_balancers, spec, notes);
    spec.discovery = discovery(&service.service_registries, spec, notes);
    spec.deployment = Some(Box::new(deployment::convert(service, spec, notes)));
    // The operator rebalances wherever ECS allows it.
    let could_rebalance = !spec.is_daemon() && Rollout::of(spec).maximum_percent > 100;
    spec.availability_zone_rebalancing =
        (service.availability_zone_rebalancing.clone()).filter(|choice| choice != "ENABLED" && could_rebalance);
    task::add_tags(&service.tags, spec, notes);

    if spec.enable_execute_command == Some(true) && spec.task_role.is_none() {
        let how = "not given, but enableExecuteCommand needs one; the operator will make it";
        notes.changed("taskRoleArn", how);
    }
    if service.resource_management_type.as_deref() == Some("ECS") {
        let why = "ECS manages this service's load balancer and scaling, and the operator will not";
        notes.not_carried("resourceManagementType", why);
    }
}

fn network(service: &wire::Service, spec: &EcsServiceSpec, notes: &mut Notes) -> Option<Network> {
    let given = service.network_configuration.awsvpc_configuration.as_ref()?;
    let has_groups = !given.security_groups.is_empty();
    if !has_groups {
        let how = "not given; the tasks get a group of their own instead of the VPC's default one";
        notes.changed("securityGroups", how);
    }
    let is_public = given.assign_public_ip.as_deref() == Some("ENABLED");
    let subnets = SubnetSelector { ids: given.subnets.clone(), tags: None };
    Some(Network {
        subnets: Some(subnets),
        // Stated also when false, since the environment's default is not known here.
        assign_public_ip: (is_public || spec.on_fargate()).then_some(is_public),
        security_group_ids: given.security_groups.clone(),
        create_security_group: has_groups.then_some(false),
        ..Default::default()
    })
}

fn routes(given: &[wire::LoadBalancer], spec: &EcsServiceSpec, notes: &mut Notes) -> Vec<Route> {
    let mut routes: Vec<Route> = Vec::new();
    for (index, balancer) in given.iter().enumerate() {
        let field = format!("loadBalancers[{index}]");
        let Some(arn) = &balancer.target_group_arn else {
            let why = match &balancer.load_balancer_name {
                Some(name) => format!("{name} is a Classic Load Balancer, which is not supported"),
                None => "it names no target group".into(),
            };
            notes.not_carried(field, why);
            continue;
        };
        let endpoint = Endpoint { container: balancer.container_name.clone(), port: balancer.container_port };
        let group = arn.split('/').nth(1).and_then(label);
        let name = group.filter(|name| routes.iter().all(|route| route.name() != name));
        let port = port_reference(spec, &endpoint, &field, notes);
        routes.push(Route {
            name: (given.len() > 1).then(|| name.unwrap_or(format!("route-{}", index + 1))),
            port: if is_only_port(spec, &endpoint) { None } else { Some(port) },
            target_group_arn: Some(arn.clone()),
            ..Default::default()
        });
    }
    routes
}

fn discovery(given: &[wire::ServiceRegistry], spec: &EcsServiceSpec, notes: &mut Notes) -> Option<Discovery> {
    let (registry, others) = given.split_first()?;
    for other in others {
        let why = format!("{}; a service has only one registry", other.registry_arn);
        notes.not_carried("serviceRegistries", why);
    }
    let is_set = |port: &i32| *port > 0;
    let port = registry.container_port.filter(is_set).and_then(|number| {
        let endpoint = Endpoint { container: registry.container_name.clone().unwrap_or_default(), port: number };
        let is_implied = spec.network_mode() != NetworkMode::Awsvpc && is_only_port(spec, &endpoint);
        let port = port_reference(spec, &endpoint, "serviceRegistries[0]", notes);
        if is_implied { None } else { Some(port) }
    });
    let srv_port = registry.port.filter(is_set);
    Some(Discovery { registry_arn: Some(registry.registry_arn.clone()), port, srv_port, ..Default::default() })
}

fn is_only_port(spec: &EcsServiceSpec, endpoint: &Endpoint) -> bool {
    backend::endpoint(spec, None).as_ref() == Ok(endpoint)
}

/// The number that refers to `endpoint`, or its name if two containers have that number.
fn port_reference(spec: &EcsServiceSpec, endpoint: &Endpoint, field: &str, notes: &mut Notes) -> IntOrString {
    let Endpoint { container, port } = endpoint;
    let number = IntOrString::Int(*port);
    let ports = (spec.containers.iter().filter(|it| it.name == *container)).flat_map(|it| &it.ports);
    let names = ports.filter_map(|it| it.name.clone().map(IntOrString::String));
    let exact = (std::iter::once(number.clone()).chain(names))
        .find(|reference| backend::endpoint(spec, Some(reference)).as_ref() == Ok(endpoint));
    if let (None, Ok(other)) = (&exact, backend::endpoint(spec, Some(&number))) {
        let how = format!("{container:?} has no port {port}, so that of {:?} is used", other.container);
        notes.changed(field, how);
    }
    exact.unwrap_or(number)
}
