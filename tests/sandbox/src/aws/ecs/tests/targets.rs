use std::time::Duration;

use serde_json::json;

use super::{World, definition};
use crate::aws::{
    ec2::Subnet,
    json::{Fields, merged},
};

#[test]
fn a_task_in_a_zone_that_the_load_balancer_lacks_is_unused_and_then_killed() {
    let mut world = World::new();
    let elsewhere =
        Subnet { vpc: "vpc".to_owned(), zone: "c".to_owned(), cidr: "10.0.1.0/24".parse().unwrap(), is_default: false };
    world.state.scope(&world.place).ec2.subnets.insert("elsewhere".to_owned(), elsewhere);
    world.state.settings.unhealthy_time = Duration::from_secs(3600);
    let network = json!({"awsvpcConfiguration": {"subnets": ["subnet", "elsewhere"], "securityGroups": ["sg"]}});
    world.create("good", json!({"networkConfiguration": network})).unwrap();
    world.run();
    assert_eq!(world.target_states(), ["healthy", "unused"]);

    world.state.settings.unhealthy_time = Duration::ZERO;
    world.run();
    assert_eq!(world.stopped_task()["availabilityZone"], "c");
    assert_eq!(world.deployments(), ["1 FAILED 1"]);
}

#[test]
fn a_full_subnet_starts_no_more_tasks() {
    let mut world = World::new();
    // Of 256, AWS keeps five and the load balancer has one.
    world.state.scope(&world.place).ec2.take_addresses("subnet", 249);
    world.create("good", json!({})).unwrap();
    world.run();
    assert_eq!(world.target_states(), ["healthy"]);
    assert!(world.stopped_task().text("stoppedReason").contains("InsufficientFreeAddressesInSubnet"));
}

#[test]
fn an_instance_is_checked_on_its_host_ports() {
    for (host_port, checked_port, state) in
        [(0, "traffic-port", "healthy"), (0, "80", "unhealthy"), (8080, "80", "unhealthy"), (8080, "8080", "healthy")]
    {
        let mut world = World::new();
        world.state.settings.unhealthy_time = Duration::from_secs(3600);
        let scope = world.state.scope(&world.place);
        scope.ecs.add_instances("default", 1).unwrap();
        scope.elb.groups.get_mut("blue").unwrap().description =
            json!({"TargetType": "instance", "HealthCheckPort": checked_port});
        let mut bridged = merged(&definition(), json!({"networkMode": "bridge", "requiresCompatibilities": ["EC2"]}));
        bridged["containerDefinitions"][0]["portMappings"][0]["hostPort"] = host_port.into();
        world.ecs("RegisterTaskDefinition", bridged).unwrap();
        let service =
            json!({"taskDefinition": "web:1", "launchType": "EC2", "networkConfiguration": null, "desiredCount": 1});
        world.create("unused", service).unwrap();
        world.run();
        assert_eq!(world.target_states(), [state], "{host_port} checked on {checked_port}");
    }
}
