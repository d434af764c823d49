//! Further containers work with or without health checks and ports.

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn sidecars_run_beside_the_routed_container() {
    let t = Test::start().await;
    let spec = "
        containers:
          - {name: bare, image: example/bare:1, essential: false}
          - {name: checked, image: example/checked:1, healthCheck: {command: [CMD, /check]}}
          - {name: listening, image: example/listening:1, ports: [{containerPort: 9090}]}
          - name: both
            image: example/both:1
            ports: [{containerPort: 9091}]
            healthCheck: {command: [CMD, /check]}
          - {name: web, image: example/web:1, ports: [{name: http, containerPort: 8080}]}
        routes: [{port: http}]";

    let state = t.service("web", spec).await.ready().await;

    let definition = t.task_definition(&state).await;
    let containers = items(&definition["containerDefinitions"]);
    assert_eq!(containers.len(), 5);
    for (name, has_check, ports) in
        [("bare", false, 0), ("checked", true, 0), ("listening", false, 1), ("both", true, 1)]
    {
        let container = containers.iter().find(|c| c["name"] == name).unwrap();
        assert_eq!(container.get("healthCheck").is_some(), has_check, "{name}");
        assert_eq!(items(&container["portMappings"]).len(), ports, "{name}");
        let logs = &container["logConfiguration"]["options"]["awslogs-group"];
        assert_eq!(*logs, state.resource("LogGroup").name, "{name}");
    }
    let target = &t.ecs_service(&state).await["loadBalancers"][0];
    assert_eq!(target["containerName"], "web");
    assert_eq!(target["containerPort"], 8080);
    t.assert_quiet().await;
    t.finish().await;
}
