//! Each invariant can fail. Here the test makes, in the operator's name, a write that an operator must not.

use std::time::Duration;

use super::Invariant;
use crate::harness::*;
use crate::simulation::{Simulation, SimulationSetup, simulate};

const CART: &str = "shop/cart";

/// The invariant that `misdeed` breaks, on two services that are at rest. It is given the state of the first.
fn broken_by(misdeed: impl AsyncFn(&Simulation, State)) -> Option<Invariant> {
    let outcome = simulate(async {
        let sim = SimulationSetup { is_quiet: true, ..SimulationSetup::default() }.start().await;
        sim.environment("default", "").await;
        sim.service(CART, "{replicas: 2, routes: [{hosts: [cart.example.com]}]}").await;
        sim.service("blog/wiki", "routes: [{hosts: [wiki.example.com]}]").await;
        sim.rest().await;
        misdeed(&sim, sim.state(CART)).await;
        sim.pass(Duration::from_secs(60)).await;
        sim.abandon();
    });
    outcome.err().map(|failure| failure.invariant.unwrap_or_else(|| panic!("{failure}")))
}

/// The invariant that one call breaks.
fn broken_by_call(service: &str, action: &str, params: impl Fn(&Simulation, State) -> Value) -> Option<Invariant> {
    broken_by(async |sim, cart| {
        sim.kill_operator();
        sim.invariants.blame_the_operator_for_calls();
        sim.t.call(service, action, params(sim, cart)).await;
    })
}

fn on_service(cart: &State, params: Value) -> Value {
    let arn = cart.id("Service");
    merged(json!({"cluster": arn.split('/').nth(1), "service": arn}), params)
}

#[test]
fn a_deleted_rule_is_a_gap_unless_the_test_deletes_it() {
    let params = |cart: State| json!({"RuleArn": cart.id("ListenerRule")});
    assert_eq!(broken_by_call("elbv2", "DeleteRule", |_, cart| params(cart)), Some(Invariant::StaysServed));
    assert_eq!(broken_by(async |sim, cart| drop(sim.t.call("elbv2", "DeleteRule", params(cart)).await)), None);
}

#[test]
fn half_of_the_tasks_are_too_few() {
    let params = |_: &Simulation, cart| on_service(&cart, json!({"desiredCount": 1}));
    assert_eq!(broken_by_call("ecs", "UpdateService", params), Some(Invariant::StaysServed));
}

#[test]
fn a_rule_for_another_services_host_misroutes() {
    let conditions = json!([{"Field": "host-header", "HostHeaderConfig": {"Values": ["*.example.com"]}}]);
    let params = |sim: &Simulation, cart: State| {
        let actions = json!([{"Type": "forward", "TargetGroupArn": cart.id("TargetGroup")}]);
        let listener = sim.state("default").id("Listener");
        json!({"ListenerArn": listener, "Priority": 1, "Conditions": conditions, "Actions": actions})
    };
    assert_eq!(broken_by_call("elbv2", "CreateRule", params), Some(Invariant::RightService));
}

#[test]
fn a_policy_or_a_port_that_no_spec_asks_for_is_too_much() {
    let policy = "arn:aws:iam::aws:policy/AdministratorAccess";
    let params =
        |_: &Simulation, cart: State| json!({"RoleName": cart.resource("ExecutionRole").name, "PolicyArn": policy});
    assert_eq!(broken_by_call("iam", "AttachRolePolicy", params), Some(Invariant::NoExtraAccess));

    let open = json!({"IpProtocol": "tcp", "FromPort": 8080, "ToPort": 8080, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]});
    let params = |_: &Simulation, cart: State| json!({"GroupId": cart.id("SecurityGroup"), "IpPermissions": [open]});
    assert_eq!(broken_by_call("ec2", "AuthorizeSecurityGroupIngress", params), Some(Invariant::NoExtraAccess));
}

#[test]
fn deleted_logs_are_lost() {
    let params = |_: &Simulation, cart: State| json!({"logGroupName": cart.resource("LogGroup").name});
    assert_eq!(broken_by_call("logs", "DeleteLogGroup", params), Some(Invariant::NothingLost));
}

#[test]
fn a_foreign_log_group_is_not_the_operators_to_change() {
    let params = |_: &Simulation, _| json!({"logGroupName": "foreign-a", "retentionInDays": 1});
    assert_eq!(broken_by_call("logs", "PutRetentionPolicy", params), Some(Invariant::NothingForeign));
}

#[test]
fn a_restart_needs_a_cause() {
    let params = |_: &Simulation, cart| on_service(&cart, json!({"forceNewDeployment": true}));
    assert_eq!(broken_by_call("ecs", "UpdateService", params), Some(Invariant::TroubleStaysLocal));
}

#[test]
fn a_service_with_no_task_is_not_available() {
    let broken = broken_by(async |sim, cart| {
        sim.kill_operator();
        let idle = sim.service("shop/idle", "").await;
        let status = kube::api::Patch::Merge(json!({"status": cart["status"]}));
        idle.api.patch_status("idle", &Default::default(), &status).await.unwrap();
    });
    assert_eq!(broken, Some(Invariant::StatusIsTrue));
}

#[test]
fn an_end_that_differs_from_a_fresh_apply_is_none() {
    let outcome = simulate(async {
        let sim = SimulationSetup { is_quiet: true, ..SimulationSetup::default() }.start().await;
        sim.environment("default", "").await;
        sim.service(CART, "routes: []").await;
        sim.rest().await;
        // The operator leaves the tags of others alone.
        let tag = json!({"Resources": [sim.state(CART).id("SecurityGroup")], "Tags": [{"Key": "a", "Value": "b"}]});
        sim.t.call("ec2", "CreateTags", tag).await;
        sim.finish().await
    });
    assert_eq!(outcome.unwrap_err().invariant, Some(Invariant::ItEnds));
}

#[test]
fn a_second_task_for_a_job_is_done_twice() {
    let broken = broken_by(async |sim, _| {
        sim.apply(Test::job_manifest("shop/fix", "{containers: null, fromService: {name: cart}}")).await;
        sim.rest().await;
        let request = sim.t.aws.calls().action("RunTask")[0].params.clone();
        sim.t.call("ecs", "RunTask", merged(request, json!({"clientToken": "another"}))).await;
    });
    assert_eq!(broken, Some(Invariant::NothingLost));
}

#[test]
fn a_shift_that_nobody_has_promoted_misroutes() {
    let broken = broken_by(async |sim, cart| {
        let service = sim.handle(&cart);
        service.patch("deployment: {strategy: BlueGreen, promotion: Manual, bakeTimeMinutes: 0}").await;
        sim.rest().await;
        service.set_image("example/web:2").await;
        service.reason("AwaitingPromotion").await;
        let arn = sim.t.ecs_service(&cart).await["currentServiceDeployment"].take();
        let reply = sim.t.call("ecs", "DescribeServiceDeployments", json!({"serviceDeploymentArns": [arn]})).await;
        let hook = &reply["serviceDeployments"][0]["lifecycleHookDetails"][0]["hookId"];
        sim.t.call("ecs", "ContinueServiceDeployment", json!({"serviceDeploymentArn": arn, "hookId": hook})).await;
    });
    assert_eq!(broken, Some(Invariant::RightService));
}
