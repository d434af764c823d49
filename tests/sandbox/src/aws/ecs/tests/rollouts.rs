use serde_json::json;

use super::{World, binding, network};
use crate::aws::{
    Behaviour, Stage,
    json::{Fields, merged},
};

fn serving() -> World {
    let mut world = World::new();
    world.create("good", json!({})).unwrap();
    world.run();
    world
}

fn serving_canary() -> World {
    let mut world = World::new();
    let advanced = json!({"advancedConfiguration": {"alternateTargetGroupArn": "green", "productionListenerRule": world.rule, "roleArn": "AWSServiceRoleForECS"}});
    let configuration = json!({"strategy": "CANARY", "canaryConfiguration": {"canaryPercent": 10}, "alarms": {"alarmNames": ["5xx"], "enable": true, "rollback": true}});
    world
        .create(
            "good",
            json!({"loadBalancers": [merged(&binding("blue"), advanced)], "deploymentConfiguration": configuration}),
        )
        .unwrap();
    world.run();
    assert_eq!(world.weights(), [0, 100]);
    world.state.script.pause = Some(Stage::TrafficShift);
    world.deploy("next");
    world.run();
    assert_eq!(world.weights(), [10, 90]);
    world
}

#[test]
fn a_rolling_update_replaces_the_tasks_without_a_gap() {
    let mut world = serving();
    world.deploy("next");
    assert_eq!(world.deployments(), ["2 IN_PROGRESS 0", "1 COMPLETED 2"]);
    world.run();
    assert_eq!(world.deployments(), ["2 COMPLETED 2"]);
    assert!(world.state.violations.is_empty());
}

#[test]
fn scaling_starts_no_deployment() {
    let mut world = serving();
    world.update(json!({"desiredCount": 5, "taskDefinition": "web:1"})).unwrap();
    assert_eq!(world.deployments(), ["1 COMPLETED 2"]);
    world.run();
    assert_eq!(world.deployments(), ["1 COMPLETED 5"]);
}

#[test]
fn the_breaker_ends_completed_on_the_old_revision() {
    for (behaviour, reason) in [
        (Behaviour::ImageNotFound, "CannotPullContainerError"),
        (Behaviour::OutOfMemory, "Essential container"),
        (Behaviour::responds_with(503), "ELB health checks"),
        (Behaviour::FailsContainerHealthCheck, "container health checks"),
    ] {
        let mut world = serving();
        world.state.script.set_image("bad", behaviour);
        world.deploy("bad");
        world.run();
        assert_eq!(world.deployments(), ["1 COMPLETED 2"]);
        assert_eq!(world.latest_status(), "ROLLBACK_SUCCESSFUL");
        assert!(world.stopped_task().text("stoppedReason").contains(reason), "{reason}");
        assert!(world.state.violations.is_empty());
    }
}

#[test]
fn a_first_deployment_that_cannot_be_reached_fails_and_stays_failed() {
    let mut world = World::new();
    world.create("good", json!({"networkConfiguration": network("sg-closed")})).unwrap();
    world.run();
    assert_eq!(world.deployments(), ["1 FAILED 0"]);
    assert_eq!(world.latest_status(), "ROLLBACK_FAILED");
}

#[test]
fn a_crash_loop_escapes_the_breaker_and_ends_with_its_cause() {
    let mut world = serving();
    world.state.script.set_image("bad", Behaviour::CrashLoop(3));
    world.deploy("bad");
    world.run();
    let primary = world.service()["deployments"][0].take();
    assert_eq!((&primary["rolloutState"], &primary["failedTasks"]), (&json!("IN_PROGRESS"), &json!(0)));
    assert_eq!(world.stopped_task()["containers"][0]["exitCode"], 3);

    world.state.script.set_image("bad", Behaviour::Healthy);
    world.run();
    assert_eq!(world.deployments(), ["2 COMPLETED 2"]);
}

#[test]
fn a_service_leaves_a_target_group_without_waiting_for_its_rule() {
    let mut world = serving();
    world.update(json!({"loadBalancers": [binding("green")]})).unwrap();
    world.run();
    assert_eq!(world.deployments(), ["1 COMPLETED 2"]);
    assert_eq!(world.state.violations.len(), 1);
}

#[test]
fn a_canary_shifts_the_rule_to_the_idle_group() {
    let mut world = serving_canary();
    world.state.script.pause = None;
    world.run();
    assert_eq!(world.weights(), [100, 0]);
    assert_eq!(world.deployments(), ["2 COMPLETED 2"]);
    assert!(world.state.violations.is_empty());
}

#[test]
fn an_alarm_or_a_stop_takes_a_canary_back() {
    for by_alarm in [true, false] {
        let mut world = serving_canary();
        if by_alarm {
            world.state.script.alarms.insert("5xx".to_owned(), true);
        } else {
            let arn = world.service()["currentServiceDeployment"].take();
            world.ecs("StopServiceDeployment", json!({"serviceDeploymentArn": arn, "stopType": "ROLLBACK"})).unwrap();
        }
        world.run();
        assert_eq!(world.weights(), [0, 100]);
        assert_eq!(world.deployments(), ["1 COMPLETED 2"]);
        assert!(world.state.violations.is_empty());
    }
}

#[test]
fn a_deleted_service_drains_before_its_name_is_free() {
    let mut world = serving();
    assert!(world.ecs("DeleteService", json!({"service": "web"})).is_err());
    world.ecs("DeleteService", json!({"service": "web", "force": true})).unwrap();
    assert!(world.create("good", json!({})).unwrap_err().message.contains("still Draining"));
    world.run();
    assert_eq!(world.service()["status"], "INACTIVE");
    assert_eq!(world.update(json!({})).unwrap_err().code, "ServiceNotActiveException");
    world.create("good", json!({})).unwrap();
    assert!(world.state.violations.is_empty());
}

#[test]
fn a_client_token_runs_a_task_once() {
    let mut world = World::new();
    world.state.script.set_image("migrate", Behaviour::Exit(7));
    let run = json!({"taskDefinition": world.register("migrate"), "launchType": "FARGATE", "networkConfiguration": network("sg"), "clientToken": "once"});
    let first = world.ecs("RunTask", run.clone()).unwrap();
    world.run();
    let second = world.ecs("RunTask", run).unwrap();
    assert_eq!(first["tasks"][0]["taskArn"], second["tasks"][0]["taskArn"]);
    assert_eq!(second["tasks"][0]["containers"][0]["exitCode"], 7);
}
