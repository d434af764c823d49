//! Where tasks can run, and what ECS Exec needs there.

use itertools::Itertools;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn an_existing_cluster_runs_external_provided_and_windows_tasks() {
    let t = Test::setup().without_environment().start().await;
    let cluster = "{clusterName: fleet, capacityProviders: [gpus]}";
    t.call("ecs", "CreateCluster", cluster).await;
    t.aws.add_ec2_capacity("fleet", 2).unwrap();
    let environment = "{cluster: {existingName: fleet}, policy: {grants: [hostAccess: true]}}";
    t.environment("default", environment).await;

    let external = t.worker("external", "{launchType: EXTERNAL, memory: 128}").await;
    let provided = "{capacityProviderStrategy: [capacityProvider: gpus], memory: 128}";
    let provided = t.worker("provided", provided).await;
    let windows = "runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2022_CORE}";
    let windows = t.worker("windows", windows).await;

    let state = external.ready().await;
    assert_eq!(t.ecs_service(&state).await["launchType"], "EXTERNAL");
    assert_eq!(t.task_definition(&state).await["networkMode"], "bridge");
    assert!(state.resources_of("SecurityGroup").is_empty());

    let service = t.ecs_service(&provided.ready().await).await;
    assert_eq!(service["capacityProviderStrategy"][0]["capacityProvider"], "gpus");
    let network = &service["networkConfiguration"]["awsvpcConfiguration"];
    assert_eq!(network["assignPublicIp"], "DISABLED");

    // The smallest size that Fargate has for Windows.
    let definition = t.task_definition(&windows.ready().await).await;
    assert_eq!([&definition["cpu"], &definition["memory"]], ["1024", "2048"]);
    t.assert_quiet().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn ecs_exec_brings_its_permissions_and_takes_them_away() {
    let t = Test::start().await;
    let worker = t.worker("worker", "enableExecuteCommand: true").await;

    let state = worker.ready().await;
    let role = state.resource("TaskRole");
    assert_eq!(t.ecs_service(&state).await["enableExecuteCommand"], true);
    assert_eq!(t.task_definition(&state).await["taskRoleArn"], role.id);
    let statements = t.role_statements(&role.name).await;
    let actions = statements.iter().flat_map(|it| items(&it["Action"]));
    assert_eq!(
        actions.map(text).sorted().collect_vec(),
        [
            "ssmmessages:CreateControlChannel",
            "ssmmessages:CreateDataChannel",
            "ssmmessages:OpenControlChannel",
            "ssmmessages:OpenDataChannel",
        ]
    );

    worker.patch("enableExecuteCommand: null").await;
    let state = worker.ready().await;
    assert_eq!(t.ecs_service(&state).await["enableExecuteCommand"], false);
    assert!(t.snapshot().await.find("Role", &role.name).is_none());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn instances_are_checked_on_host_ports_and_windows_is_sent_no_bridge() {
    let t = Test::setup().without_environment().start().await;
    t.call("ecs", "CreateCluster", "clusterName: hosts").await;
    t.aws.add_ec2_capacity("hosts", 2).unwrap();
    t.environment("default", "{cluster: {existingName: hosts}, policy: {unrestricted: true}}").await;
    let fixed = "
        launchType: EC2
        networkMode: bridge
        containers:
          - name: web
            image: example/web:1
            ports: [{name: http, containerPort: 8080, hostPort: 18080}, {name: admin, containerPort: 9090, hostPort: 19090}]
        routes: [{paths: [/fixed], port: http, healthCheck: {port: admin}}]";
    let dynamic = "
        launchType: EC2
        networkMode: bridge
        runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2022_CORE}
        routes: [{paths: [/dynamic], healthCheck: {port: http}}]";

    let services = [t.service("fixed", fixed).await, t.service("dynamic", dynamic).await];

    for (service, (port, mode)) in services.iter().zip([("19090", json!("bridge")), ("traffic-port", Value::Null)]) {
        let state = service.ready().await;
        assert_eq!(t.target_group(&state.id("TargetGroup")).await["HealthCheckPort"], port);
        assert_eq!(t.task_definition(&state).await["networkMode"], mode);
    }
    t.assert_quiet().await;
    t.finish().await;
}
