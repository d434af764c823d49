use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{BALANCER, World, binding};
use crate::aws::json::{Fields, merged};

/// Only what is set to last for ever takes any time.
fn world() -> World {
    let mut world = World::new();
    world.state.settings.minute = Duration::from_nanos(1);
    world
}

#[test]
fn no_target_is_healthy_while_its_load_balancer_is_provisioning() {
    let mut world = world();
    world.state.settings.provisioning = Duration::MAX;
    world.state.scope(&world.place).elb.balancers.get_mut(BALANCER).unwrap().provisioning_since = Some(Instant::now());
    let state = |world: &mut World| world.elb("DescribeLoadBalancers", json!({}))["LoadBalancers"][0]["State"].take();
    world.create("good", json!({})).unwrap();
    world.run();
    assert_eq!(state(&mut world)["Code"], "provisioning");
    assert_eq!(world.target_states(), ["initial", "initial"]);
    assert_eq!(world.deployments(), ["1 IN_PROGRESS 2"]);

    world.state.settings.provisioning = Duration::ZERO;
    world.run();
    assert_eq!(state(&mut world)["Code"], "active");
    assert_eq!(world.deployments(), ["1 COMPLETED 2"]);
}

#[test]
fn a_deployment_completes_only_once_the_old_targets_have_drained() {
    let mut world = world();
    let set_delay = |world: &mut World, seconds: u64| {
        let scope = world.state.scope(&world.place);
        let attributes = &mut scope.elb.groups.get_mut("blue").unwrap().attributes;
        attributes.insert("deregistration_delay.timeout_seconds".to_owned(), seconds.to_string());
    };
    set_delay(&mut world, u64::MAX);
    world.create("good", json!({})).unwrap();
    world.run();
    world.deploy("next");
    world.run();
    assert_eq!(world.target_states(), ["draining", "draining", "healthy", "healthy"]);
    assert_eq!(world.deployments(), ["2 IN_PROGRESS 2", "1 COMPLETED 0"]);

    set_delay(&mut world, 0);
    world.run();
    assert_eq!(world.deployments(), ["2 COMPLETED 2"]);
}

#[test]
fn only_the_status_reason_tells_of_a_role_that_ecs_cannot_assume() {
    let mut world = world();
    let advanced = json!({"advancedConfiguration": {"alternateTargetGroupArn": "green", "productionListenerRule": world.rule, "roleArn": "unknown"}});
    let service = json!({"loadBalancers": [merged(&binding("blue"), advanced)], "deploymentConfiguration": {"strategy": "BLUE_GREEN"}});
    world.create("good", service).unwrap();
    world.run();
    let listed = world.ecs("ListServiceDeployments", json!({"service": "web"})).unwrap();
    let cause = "missing permissions on ECS Infrastructure Role";
    assert!(listed["serviceDeployments"][0].text("statusReason").contains(cause));
    assert!(!world.service().to_string().contains(cause));
}
