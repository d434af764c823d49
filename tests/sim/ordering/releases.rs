//! Releases that change how a service is reached.

use super::*;
use crate::simulation::{CRASHING_IMAGE, Damage, FAILING_STEP, MISSING_IMAGE, NEW_IMAGE, OLD_IMAGE, SimulationSetup};

const HOST: &str = "web.example.com";
const OLD_ROUTE: &str = "{hosts: [web.example.com], paths: [/old], healthCheck: {path: /old}}";
const NEW_ROUTE: &str = "{hosts: [web.example.com], paths: [/new], healthCheck: {path: /new}}";

#[tokio::test(start_paused = true)]
async fn a_new_image_path_and_health_check_go_live_together() {
    let sim = Simulation::start().await;
    let web = sim.deploy(WEB, spec(OLD_IMAGE, 8080, OLD_ROUTE)).await;

    sim.service(WEB, spec(NEW_IMAGE, 8080, NEW_ROUTE)).await;
    assert_eq!(web.reason("RollingOut").await["status"]["url"], "http://web.example.com/old");
    assert_eq!(web.ready().await["status"]["url"], "http://web.example.com/new");

    assert_eq!(sim.answer(HOST, "/new"), format!("{WEB} {NEW_IMAGE}"));
    assert!(sim.answer(HOST, "/old").contains("404"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn first_tasks_that_become_healthy_during_an_edit_go_on_serving() {
    for seconds in [5, 25, 35, 45] {
        let sim = Simulation::start().await;
        sim.service(WEB, spec(OLD_IMAGE, 8080, OLD_ROUTE)).await;
        sim.until("the first deployment", || !sim.t.aws.calls().action("CreateService").is_empty()).await;
        sim.pass(Duration::from_secs(seconds)).await;

        sim.kill_operator_after("UpdateService");
        sim.service(WEB, spec(NEW_IMAGE, 8080, "{hosts: [web.example.com], paths: [/old], healthCheck: {path: /new}}"))
            .await;
        sim.pass(Duration::from_mins(15)).await;

        assert_eq!(sim.answer(HOST, "/old"), format!("{WEB} {OLD_IMAGE}"), "edited after {seconds} s");
        assert_eq!(sim.outcome(WEB).await, "Ready");
        sim.abandon();
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_path_and_health_check_stand_when_a_step_fails() {
    let steps = json!({"deployment": {"preDeploy": [{"name": "migrate", "args": [FAILING_STEP]}]}});
    assert_old_route_stands(merged(spec(NEW_IMAGE, 8080, NEW_ROUTE), steps)).await;
}

#[tokio::test(start_paused = true)]
async fn the_old_path_and_health_check_stand_while_an_image_is_missing() {
    assert_old_route_stands(spec(MISSING_IMAGE, 8080, NEW_ROUTE)).await;
}

async fn assert_old_route_stands(release: Value) {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec(OLD_IMAGE, 8080, OLD_ROUTE)).await;

    sim.service(WEB, release).await;
    // Long enough for another try.
    sim.pass(Duration::from_mins(15)).await;

    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    assert_eq!(sim.answer(HOST, "/old"), format!("{WEB} {OLD_IMAGE}"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_port_changes_while_the_operator_is_down() {
    assert_change_needs_no_operator(spec("example/web:2", 9090, "hosts: [web.example.com]")).await;
}

#[tokio::test(start_paused = true)]
async fn a_protocol_changes_while_the_operator_is_down() {
    assert_change_needs_no_operator(spec("example/web:2", 8080, "{hosts: [web.example.com], protocol: HTTPS}")).await;
}

async fn assert_change_needs_no_operator(release: Value) {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, "hosts: [web.example.com]")).await;

    sim.kill_operator_after("UpdateService");
    sim.service(WEB, release).await;
    sim.until("the deployment", || !sim.operator_is_running()).await;
    sim.pass(Duration::from_mins(120)).await;

    assert!(sim.answer(HOST, "/").starts_with(WEB));
    assert_eq!(sim.outcome(WEB).await, "Ready");
    assert_eq!(sim.answer(HOST, "/"), format!("{WEB} example/web:2"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_port_change_ends_though_the_next_edit_has_a_typo() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, "hosts: [web.example.com]")).await;
    let mark = sim.t.mark();
    sim.service(WEB, spec("example/web:2", 9090, "hosts: [web.example.com]")).await;
    sim.until("the deployment", || !sim.t.writes_since(&mark).action("UpdateService").is_empty()).await;

    sim.service(WEB, spec("example/web:2", 9090, "{hosts: [web.example.com], port: htpp}")).await;
    sim.pass(Duration::from_mins(10)).await;

    assert_eq!(sim.outcome(WEB).await, "InvalidSpec");
    assert_eq!(sim.answer(HOST, "/"), format!("{WEB} example/web:2"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_route_outlasts_its_dns_record_whatever_the_status_interval() {
    let sim = SimulationSetup { values: json!({"statusInterval": "5s"}), ..SimulationSetup::default() }.start().await;
    sim.environment("default", "").await;
    sim.deploy(WEB, spec("example/web:1", 8080, "hosts: [web.example.com]")).await;
    let mark = sim.t.mark();

    let web = sim.deploy(WEB, spec("example/web:1", 8080, "{hosts: [web.example.com], loadBalancer: borrowed}")).await;

    let history = web.history();
    let waiting = history.iter().find(|it| it.mentions("stays for 120 seconds")).unwrap();
    assert_eq!(waiting.condition("Ready").reason, "RollingOut");
    let first = |action| sim.t.writes_since(&mark).action(action)[0].at;
    assert!(first("DeleteRule") - first("ChangeResourceRecordSets") >= Duration::from_mins(1));
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_record_stays_while_its_service_is_suspended_on_the_way_to_another_load_balancer() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, "hosts: [web.example.com]")).await;
    let moved = spec("example/web:2", 8080, "{hosts: [web.example.com], loadBalancer: borrowed}");
    let mark = sim.t.mark();
    sim.service(WEB, moved.clone()).await;
    sim.until("the deployment", || !sim.t.writes_since(&mark).action("UpdateService").is_empty()).await;

    sim.service(WEB, merged(moved.clone(), json!({"suspend": true}))).await;
    sim.pass(Duration::from_mins(20)).await;

    assert_eq!(sim.answer(HOST, "/"), format!("{WEB} example/web:1"));
    sim.deploy(WEB, merged(moved, json!({"suspend": false}))).await;
    assert_eq!(sim.answer(HOST, "/"), format!("{WEB} example/web:2"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_target_group_gets_the_traffic_only_with_all_of_its_tasks() {
    let sim = Simulation::start().await;
    // With room for one more task, the new ones turn healthy one by one.
    let narrow = json!({"replicas": 4, "deployment": {"maximumPercent": 125}});
    sim.deploy(WEB, merged(spec("example/web:1", 8080, "hosts: [web.example.com]"), narrow.clone())).await;

    sim.deploy(WEB, merged(spec("example/web:2", 8080, "{hosts: [web.example.com], protocol: HTTPS}"), narrow)).await;

    assert_eq!(sim.running(WEB), ["example/web:2"; 4]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_discovery_name_keeps_its_records_when_their_type_is_edited() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, "{routes: [], discovery: {name: web}}").await;
    let mark = sim.t.mark();

    sim.service(WEB, "{routes: [], discovery: {name: web, port: http}}").await;

    assert_eq!(sim.outcome(WEB).await, "InvalidSpec");
    sim.t.assert_no_aws_writes_since(&mark);
    sim.deploy(WEB, "{routes: [], discovery: {name: web-srv, port: http}}").await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_shifting_strategy_comes_together_with_a_new_health_check_and_a_second_route() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec(OLD_IMAGE, 8080, OLD_ROUTE)).await;
    let release = "
        replicas: 2
        deployment: {strategy: BlueGreen, bakeTimeMinutes: 0}
        containers: [{name: web, image: example/new:1, ports: [{containerPort: 8080}, {containerPort: 7000}]}]
        routes:
          - {port: 8080, hosts: [web.example.com], paths: [/old], healthCheck: {path: /new}}
          - {name: admin, port: 7000, hosts: [web.example.com], paths: [/admin], healthCheck: {path: /admin}}";

    sim.deploy(WEB, release).await;

    for path in ["/old", "/admin"] {
        assert_eq!(sim.answer(HOST, path), format!("{WEB} {NEW_IMAGE}"));
    }
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_standby_whose_task_definition_is_deregistered_says_how_to_go_on() {
    let sim = Simulation::start().await;
    let (old, new) = (spec(OLD_IMAGE, 8080, OLD_ROUTE), spec(NEW_IMAGE, 8080, NEW_ROUTE));
    sim.deploy(WEB, old.clone()).await;
    sim.kill_operator();
    sim.damage(WEB, Damage::DeregisterTaskDefinition).await;

    sim.service(WEB, new.clone()).await;

    assert_eq!(sim.outcome(WEB).await, "RolloutFailed");
    assert!(sim.state(WEB).mentions("go back to that revision's spec"));
    sim.deploy(WEB, old).await;
    sim.deploy(WEB, new).await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_route_that_goes_with_a_switch_to_a_shifting_strategy_stands_while_the_release_fails() {
    let sim = Simulation::start().await;
    let two_routes = "
        replicas: 2
        containers: [{name: web, image: example/web:1, ports: [{containerPort: 8080}, {containerPort: 7000}]}]
        routes:
          - {port: 8080, hosts: [web.example.com], paths: [/web]}
          - {name: admin, port: 7000, hosts: [web.example.com], paths: [/admin]}";
    sim.deploy(WEB, two_routes).await;
    let release = spec(CRASHING_IMAGE, 8080, "{hosts: [web.example.com], paths: [/web]}");

    sim.service(WEB, merged(release, json!({"deployment": {"strategy": "BlueGreen", "bakeTimeMinutes": 0}}))).await;

    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    assert_eq!(sim.answer(HOST, "/admin"), format!("{WEB} example/web:1"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_scaled_up_from_zero_is_available_only_once_it_answers() {
    let sim = Simulation::start().await;
    let web = spec("example/web:1", 8080, "hosts: [web.example.com]");
    sim.deploy(WEB, web.clone()).await;
    sim.deploy(WEB, merged(web.clone(), json!({"replicas": 0}))).await;

    sim.service(WEB, web).await;
    sim.until("its tasks", || sim.state(WEB).is("Available") && sim.state(WEB)["status"]["readyReplicas"] == 2).await;

    assert_eq!(sim.answer("web.example.com", "/"), format!("{WEB} example/web:1"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_first_canary_with_a_new_health_check_is_aborted_while_it_has_traffic() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec(OLD_IMAGE, 8080, OLD_ROUTE)).await;
    let release = spec(NEW_IMAGE, 8080, "{hosts: [web.example.com], paths: [/old], healthCheck: {path: /new}}");
    let canary = json!({"deployment": {"strategy": "Canary", "canary": {"percent": 25, "waitMinutes": 5}}});
    sim.service(WEB, merged(release, canary)).await;
    sim.until("the canary's share", || sim.answer(HOST, "/old").contains(NEW_IMAGE)).await;
    let mark = sim.t.mark();

    sim.command("abort", WEB).await.success();
    sim.rest().await;

    assert!(sim.t.writes_since(&mark).action("CreateService").is_empty());
    assert_eq!(sim.answer(HOST, "/old"), format!("{WEB} {OLD_IMAGE}"));
    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_release_with_files_may_drop_a_path() {
    let sim = Simulation::start().await;
    sim.t.config_map("conf", "A: a").await;
    sim.deploy(WEB, spec(OLD_IMAGE, 8080, OLD_ROUTE)).await;
    let mut new = spec(NEW_IMAGE, 8080, NEW_ROUTE);
    new["volumes"] = json!([{"name": "conf", "configMap": {"name": "conf"}}]);
    new["containers"][0]["volumeMounts"] = json!([{"name": "conf", "mountPath": "/conf"}]);

    sim.deploy(WEB, new).await;

    assert_eq!(sim.answer(HOST, "/new"), format!("{WEB} {NEW_IMAGE}"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_ends_a_rollback_that_the_operator_has_not_seen() {
    let sim = Simulation::start().await;
    let route = "hosts: [web.example.com]";
    sim.deploy(WEB, spec("example/web:1", 8080, route)).await;
    sim.deploy(WEB, spec("example/web:2", 8080, route)).await;

    sim.kill_operator();
    sim.command("rollback --to 1", WEB).await.success();
    sim.service(WEB, spec("example/web:3", 8080, route)).await;
    sim.start_operator().await;
    sim.rest().await;

    assert_eq!(sim.answer(HOST, "/"), format!("{WEB} example/web:3"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_first_image_that_is_missing_is_corrected_together_with_the_strategy() {
    let sim = Simulation::start().await;
    sim.service(WEB, spec(MISSING_IMAGE, 8080, NEW_ROUTE)).await;
    assert_eq!(sim.outcome(WEB).await, "RolloutFailed");
    let blue_green = json!({"deployment": {"strategy": "BlueGreen", "bakeTimeMinutes": 0}});

    sim.deploy(WEB, merged(spec(NEW_IMAGE, 8080, NEW_ROUTE), blue_green)).await;

    assert_eq!(sim.answer(HOST, "/new"), format!("{WEB} {NEW_IMAGE}"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_release_that_was_kept_is_corrected_together_with_the_strategy() {
    let sim = Simulation::start().await;
    let route = "hosts: [web.example.com]";
    sim.deploy(WEB, spec("example/web:1", 8080, route)).await;
    sim.service(WEB, merged(spec(CRASHING_IMAGE, 8080, route), json!({"deployment": {"onFailure": "Keep"}}))).await;
    assert_eq!(sim.outcome(WEB).await, "RolloutFailed");
    let blue_green = json!({"deployment": {"strategy": "BlueGreen", "bakeTimeMinutes": 0}});

    sim.deploy(WEB, merged(spec("example/web:2", 8080, route), blue_green)).await;

    assert_eq!(sim.answer(HOST, "/"), format!("{WEB} example/web:2"));
    sim.finish().await;
}
