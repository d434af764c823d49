//! What has to go on while something else keeps failing.

use super::*;
use crate::simulation::{CRASHING_IMAGE, Damage, MISSING_IMAGE, SimulationSetup, UNHEALTHY_IMAGE};

#[tokio::test(start_paused = true)]
async fn a_port_that_is_opened_by_hand_is_closed_while_a_first_image_is_missing() {
    assert_port_is_closed(Simulation::start().await).await;
}

#[tokio::test(start_paused = true)]
async fn a_port_that_is_opened_by_hand_is_closed_while_a_new_image_is_missing() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, "").await;
    assert_port_is_closed(sim).await;
}

async fn assert_port_is_closed(sim: Simulation) {
    sim.service(WEB, spec(MISSING_IMAGE, 8080, "paths: [/web]")).await;
    sim.rest().await;
    let group = sim.state(WEB).id("SecurityGroup");
    let is_open = async || sim.t.ingress(&group).await.iter().any(|rule| rule.starts_with("tcp 22 "));
    sim.damage(WEB, Damage::OpenSecurityGroup).await;
    assert!(is_open().await);

    sim.pass(Duration::from_mins(7)).await;

    assert!(!is_open().await);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_image_that_was_released_at_zero_replicas_is_rolled_back_when_it_is_scaled_up() {
    let sim = Simulation::start().await;
    let with =
        |image, replicas: u8| merged(spec(image, 8080, "hosts: [web.example.com]"), json!({"replicas": replicas}));
    sim.deploy(WEB, with("example/web:1", 2)).await;
    sim.deploy(WEB, with("example/web:1", 0)).await;
    sim.deploy(WEB, with(CRASHING_IMAGE, 0)).await;

    sim.service(WEB, with(CRASHING_IMAGE, 2)).await;

    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    sim.until("the good image", || sim.running(WEB) == ["example/web:1"; 2]).await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_repair_that_ecs_keeps_rolling_back_is_stalled_until_it_works() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, "paths: [/web]")).await;
    sim.t.aws.set_image("example/web:1", Behaviour::ImageNotFound);

    sim.damage(WEB, Damage::DeregisterTaskDefinition).await;
    sim.until("the stall", || sim.state(WEB).is_stalled_for("RolloutFailed")).await;
    sim.pass(Duration::from_mins(10)).await;

    assert!(sim.state(WEB).is_stalled_for("RolloutFailed"));
    sim.t.aws.set_image("example/web:1", Behaviour::Healthy);
    sim.until("the repair", || sim.state(WEB).is_ready()).await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_adopted_service_is_rolled_back_though_its_task_definition_is_deregistered() {
    let sim = Simulation::start().await;
    sim.environment("default", "cluster: {existingName: fleet}").await;
    let definition = "
        family: legacy
        networkMode: awsvpc
        requiresCompatibilities: [FARGATE]
        cpu: '256'
        memory: '512'
        containerDefinitions: [{name: web, image: example/legacy:1}]";
    sim.t.call("ecs", "RegisterTaskDefinition", definition).await;
    let service = "
        {cluster: fleet, serviceName: legacy, taskDefinition: 'legacy:1', desiredCount: 2, launchType: FARGATE,
         networkConfiguration: {awsvpcConfiguration: {subnets: [$SUBNET_A], securityGroups: [$GROUP]}}}";
    sim.t.call("ecs", "CreateService", sim.scenery.fill_in(&service.into_value())).await;
    sim.pass(Duration::from_mins(3)).await;
    sim.t.call("ecs", "DeregisterTaskDefinition", "taskDefinition: 'legacy:1'").await;

    let containers = json!([{"name": "web", "image": CRASHING_IMAGE}]);
    sim.service(WEB, json!({"adopt": {"serviceName": "legacy"}, "containers": containers, "routes": []})).await;

    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    sim.pass(Duration::from_mins(10)).await;
    assert_eq!(sim.running(WEB), ["example/legacy:1"; 2]);
    assert!(sim.state(WEB).is("Available"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn many_writes_that_keep_failing_starve_no_later_one() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, "replicas: 1").await;
    let failing = sim.inject(Fault::on("elbv2", "CreateRule").server_error(), Duration::from_mins(10));
    let paths = Vec::from_iter((0..29).map(|index| format!("/p{index}")).chain(["/web".to_owned()]));
    sim.service(WEB, json!({"replicas": 1, "routes": [{"paths": paths}]})).await;
    sim.pass(Duration::from_mins(2)).await;
    assert!(failing.hits() > 0);

    sim.service(WEB, json!({"replicas": 3, "routes": [{"paths": paths}]})).await;
    sim.pass(Duration::from_mins(5)).await;

    assert_eq!(sim.running(WEB).len(), 3);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_first_deployment_that_is_replaced_before_it_is_healthy_is_not_available() {
    let sim = Simulation::start().await;
    let web = sim.service(WEB, spec(UNHEALTHY_IMAGE, 8080, "paths: [/web]")).await;
    web.wait_for("running tasks", |it| it["status"]["readyReplicas"] == 2).await;

    sim.service(WEB, spec(MISSING_IMAGE, 8080, "paths: [/web]")).await;
    sim.rest().await;

    assert!(web.history().iter().all(|it| !it.is("Available")));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_is_deleted_before_it_had_a_security_group_is_warned_of() {
    let sim = Simulation::start().await;
    let peer = sim.service("default/peer", "routes: [{port: htpp}]").await;
    sim.deploy(WEB, "network: {allowFrom: [{service: {name: peer}}]}").await;
    assert_eq!(sim.state(WEB).condition("PreflightPassed").reason, "Passed");

    peer.delete().await;
    sim.pass(Duration::from_mins(1)).await;

    assert_eq!(sim.state(WEB).condition("PreflightPassed").reason, "Warning");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_first_deployment_that_serves_only_after_it_was_replaced_is_what_a_failure_returns_to() {
    let sim = Simulation::start().await;
    sim.kill_operator_after("CreateService");
    sim.service(WEB, spec("example/web:1", 8080, "hosts: [web.example.com]")).await;
    sim.until("the deployment", || !sim.operator_is_running()).await;
    sim.until("a task that is not yet healthy", || sim.t.aws.view(|aws| !aws.services()[0].tasks.is_empty())).await;
    sim.pass(Duration::from_secs(35)).await;
    assert!(sim.running(WEB).is_empty());

    sim.service(WEB, spec(CRASHING_IMAGE, 8080, "hosts: [web.example.com]")).await;

    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    assert_eq!(sim.answer("web.example.com", "/"), format!("{WEB} example/web:1"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_network_mode_is_refused_before_any_write_even_with_a_new_strategy() {
    let sim = SimulationSetup::default().start().await;
    sim.environment("default", "cluster: {existingName: fleet}").await;
    let web = spec("example/web:1", 8080, "paths: [/web]");
    sim.deploy(WEB, merged(web.clone(), json!({"launchType": "EC2", "networkMode": "bridge", "memory": 512}))).await;
    let mark = sim.t.mark();

    sim.service(WEB, merged(web, json!({"deployment": {"strategy": "Canary"}}))).await;

    assert_eq!(sim.outcome(WEB).await, "InvalidSpec");
    sim.t.assert_no_aws_writes_since(&mark);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_whose_first_deployment_is_replaced_is_not_available_before_a_task_is_healthy() {
    let sim = Simulation::start().await;
    let worker = |image: &str| merged(spec(image, 8080, "{}"), json!({"routes": []}));
    let web = sim.service(WEB, worker("example/web:1")).await;
    web.wait_for("a running task", |it| it["status"]["readyReplicas"].as_i64() > Some(0)).await;

    sim.service(WEB, worker("example/web:2")).await;
    sim.until("it to be available", || sim.state(WEB).is("Available")).await;

    assert!(!sim.running(WEB).is_empty());
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_images_of_a_deployment_that_completed_unseen_are_in_the_order_of_the_spec() {
    let sim = Simulation::start().await;
    let spec = "
        containers:
          - {name: web, image: example/web:1, ports: [{containerPort: 8080}]}
          - {name: agent, image: example/agent:1, essential: false}
        routes: [{hosts: [web.example.com], loadBalancer: borrowed}]";
    sim.kill_operator_after("CreateService");
    sim.service(WEB, spec).await;
    sim.until("the deployment", || !sim.operator_is_running()).await;

    sim.pass(Duration::from_mins(5)).await;

    assert_eq!(sim.outcome(WEB).await, "Ready");
    assert_eq!(sim.state(WEB)["status"]["images"], json!(["example/web:1", "example/agent:1"]));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_role_is_waited_for_though_the_first_page_of_deployments_is_empty() {
    let sim = Simulation::start().await;
    sim.deploy("default/first", "routes: [{hosts: [first.example.com]}]").await;
    sim.inject(Fault::on("ecs", "ListServiceDeployments").empty_pages(), Duration::from_mins(5));

    // The load balancer is there, so ECS is asked before it can assume the role.
    let blue_green = json!({"deployment": {"strategy": "BlueGreen", "bakeTimeMinutes": 1}});
    sim.deploy(WEB, merged(spec("example/web:1", 8080, "hosts: [web.example.com]"), blue_green)).await;

    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_first_tasks_do_not_start_runs_once() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, "{hosts: [web.example.com], loadBalancer: borrowed}")).await;
    sim.damage(WEB, Damage::DeleteLogGroup).await;

    let job = "{containers: null, deletionPolicy: Delete, fromService: {name: web, container: web, args: [fix]}}";
    sim.apply(Test::job_manifest("default/fix", job)).await;
    sim.until("the job to end", || sim.jobs().iter().any(|job| job.is("Complete"))).await;

    sim.finish().await;
}
