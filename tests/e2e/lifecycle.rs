//! One whole life, as the README has a user start it.

use crate::harness::*;

#[tokio::test]
async fn the_smallest_service_runs_and_leaves_nothing() {
    let t = Test::start().await;
    live(&t).await;
    t.finish().await;
}

/// A service is created, released, rolled back and deleted.
pub async fn live(t: &Test) {
    t.kubectl("apply -f examples/hello.yaml").await.success();
    t.kubectl("wait ecsservice/hello --for=condition=Ready --timeout=2m").await.success();

    let hello = t.service_named("hello");
    let state = hello.ready().await;
    let service = t.ecs_service(&state).await;
    assert_eq!(service["runningCount"], 1);
    assert_eq!(service["launchType"], "FARGATE");
    assert_eq!(service["taskDefinition"], state.task_definition_arn());
    assert_eq!(service["loadBalancers"][0]["targetGroupArn"], state.id("TargetGroup"));
    let definition = t.task_definition(&state).await;
    assert_eq!([&definition["cpu"], &definition["memory"]], ["256", "512"]);
    let balancer = t.load_balancer(&state.id("LoadBalancer")).await;
    let url = format!("http://{}", text(&balancer["DNSName"]));
    assert_eq!(text(&state["status"]["url"]).trim_end_matches('/'), url);
    assert!(state.is("Available") && state.has_finalizer());
    assert_eq!(state.resources_of("TaskRole"), []);

    hello.set_image("nginx:new").await;
    let good = hello.ready().await;
    t.aws.set_image("nginx:crashing", Behaviour::Exit(1));
    hello.set_image("nginx:crashing").await;
    assert_eq!(hello.stalled("RolledBack").await.task_definition_arn(), good.task_definition_arn());

    t.kubectl("delete -f examples/hello.yaml --timeout=2m").await.success();
    t.nothing_left().await;
}
