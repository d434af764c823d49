//! Renaming a service, or moving it to another namespace. The invariants see to it that no request is dropped.

use std::time::Duration;

use crate::harness::*;
use crate::simulation::Simulation;

const SPEC: &str = "{replicas: 2, routes: [{hosts: [shop.example.com]}], discovery: {name: cart}}";

fn spec(field: &str, service: &str) -> Value {
    let (namespace, name) = service.split_once('/').unwrap();
    merged(SPEC.into_value(), json!({field: {"namespace": namespace, "name": name}}))
}

#[tokio::test(start_paused = true)]
async fn a_service_moves_with_its_requests_and_its_logs_whether_the_old_one_is_kept_or_pruned() {
    for (new, is_pruned) in [("shop/basket", false), ("blog/cart", true)] {
        let simulation = Simulation::start().await;
        let old = simulation.service("shop/cart", SPEC).await;
        simulation.rest().await;
        let old_task = simulation.t.task_arns(&old.get().await).await.remove(0);

        simulation.service("shop/cart", spec("movedTo", new)).await;
        simulation.service(new, spec("movedFrom", "shop/cart")).await;
        if is_pruned {
            old.start_deleting().await;
        }
        simulation.rest().await;

        assert!(simulation.state(new).is_ready());
        let reason = simulation.try_state("shop/cart").map(|it| it.condition("Stalled").reason);
        assert_eq!(reason.as_deref(), (!is_pruned).then_some("Moved"));
        assert!(simulation.t.owned_by("shop/cart").await.iter().all(|it| it.kind == "LogGroup"));
        let logs = simulation.command("logs -o json", new).await.success();
        assert_shows(&logs, &[text(&old_task).rsplit('/').next().unwrap()]);
        simulation.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_handed_over_without_both_sides_or_to_a_successor_that_fails() {
    let simulation = Simulation::start().await;
    simulation.service("shop/cart", SPEC).await;
    simulation.rest().await;
    let mark = simulation.t.mark();

    let thief = simulation.service("blog/cart", spec("movedFrom", "shop/cart")).await;
    assert!(thief.stalled("Conflict").await.mentions("give it movedTo"));
    simulation.t.assert_no_aws_writes_since(&mark);

    thief.set_image(crate::simulation::CRASHING_IMAGE).await;
    simulation.service("shop/cart", spec("movedTo", "blog/cart")).await;
    simulation.rest().await;
    assert_eq!(simulation.state("blog/cart").condition("Stalled").reason, "RolloutFailed");
    assert!(simulation.state("shop/cart").is_ready());
    simulation.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_successor_inherits_no_count_from_a_service_that_never_ran() {
    let simulation = Simulation::start().await;
    simulation.service("shop/cart", spec("movedTo", "shop/basket")).await;
    simulation.rest().await;

    simulation.deploy("shop/basket", merged(spec("movedFrom", "shop/cart"), json!({"replicas": null}))).await;

    assert_eq!(simulation.state("shop/basket")["status"]["readyReplicas"], 1);
    simulation.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_was_scaled_to_zero_moves_without_starting_a_task() {
    let simulation = Simulation::start().await;
    simulation.deploy("shop/cart", merged(SPEC.into_value(), json!({"replicas": 0}))).await;

    simulation.service("shop/cart", merged(spec("movedTo", "shop/basket"), json!({"replicas": 0}))).await;
    simulation.deploy("shop/basket", merged(spec("movedFrom", "shop/cart"), json!({"replicas": null}))).await;

    assert_eq!(simulation.state("shop/basket")["status"]["replicas"], 0);
    simulation.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_host_keeps_its_load_balancer_through_a_move() {
    let simulation = Simulation::start().await;
    simulation.service("shop/cart", SPEC).await;
    simulation.rest().await;
    simulation.service("shop/cart", spec("movedTo", "shop/basket")).await;

    let elsewhere = json!({"routes": [{"hosts": ["shop.example.com"], "loadBalancer": "internal"}]});
    simulation.service("shop/basket", merged(spec("movedFrom", "shop/cart"), elsewhere)).await;
    simulation.rest().await;
    assert!(simulation.state("shop/basket").mentions("is served on the load balancer public"));
    assert!(simulation.state("shop/cart").is_ready());

    simulation.service("shop/basket", spec("movedFrom", "shop/cart")).await;
    simulation.rest().await;
    assert_eq!(simulation.state("shop/cart").condition("Stalled").reason, "Moved");
    simulation.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_move_waits_until_the_old_service_has_followed_its_load_balancer() {
    let simulation = Simulation::start().await;
    simulation.deploy("shop/cart", SPEC).await;
    let balancers = "loadBalancers: [{name: public, existing: {listenerArns: [$LISTENER]}}]";
    simulation.environment("default", format!("{{suspend: true, {balancers}}}")).await;
    simulation.service("shop/cart", spec("movedTo", "shop/basket")).await;
    simulation.service("shop/basket", spec("movedFrom", "shop/cart")).await;
    simulation.rest().await;

    simulation.environment("default", balancers).await;
    simulation.pass(Duration::from_mins(15)).await;

    assert_eq!(simulation.outcome("shop/basket").await, "Ready");
    assert_eq!(simulation.state("shop/cart").condition("Stalled").reason, "Moved");
    simulation.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_successor_that_already_exists_has_to_serve_the_routes_and_keep_the_discovery_name() {
    let simulation = Simulation::start().await;
    simulation.service("shop/cart", SPEC).await;
    let new = simulation.service("shop/basket", "routes: []").await;
    simulation.rest().await;
    simulation.service("shop/cart", spec("movedTo", "shop/basket")).await;

    let denied = json!({"taskRole": {"arn": "arn:aws:iam::111122223333:role/absent"}});
    for obstacle in [denied, json!({"discovery": {"name": null}})] {
        simulation.service("shop/basket", merged(spec("movedFrom", "shop/cart"), obstacle)).await;
        simulation.rest().await;
        assert!(new.get().await.is("Stalled") && simulation.state("shop/cart").is_ready());
    }

    simulation.service("shop/basket", spec("movedFrom", "shop/cart")).await;
    simulation.rest().await;
    assert_eq!(simulation.state("shop/cart").condition("Stalled").reason, "Moved");
    simulation.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_move_may_drop_a_path_by_an_edit_that_the_old_service_never_rolls_out() {
    let simulation = Simulation::start().await;
    simulation.deploy("shop/cart", SPEC).await;
    let edit = json!({
        "containers": [{"name": "web", "image": "example/web:2", "ports": [{"containerPort": 8080}]}],
        "routes": [{"hosts": ["shop.example.com"], "paths": ["/new"]}],
    });
    let old = merged(spec("movedTo", "shop/basket"), edit.clone());
    simulation.service("shop/cart", merged(old.clone(), json!({"suspend": true}))).await;
    simulation.service("shop/basket", merged(spec("movedFrom", "shop/cart"), edit)).await;
    simulation.pass(Duration::from_mins(3)).await;

    simulation.service("shop/cart", old).await;
    simulation.rest().await;

    assert_eq!(simulation.state("shop/cart").condition("Stalled").reason, "Moved");
    simulation.finish().await;
}

#[tokio::test(start_paused = true)]
async fn plan_shows_both_halves_of_a_move() {
    let t = Test::start().await;
    t.service("web", "").await.ready().await;
    let old = Test::service_manifest("web", "movedTo: {name: frontend}");
    let new = Test::service_manifest("frontend", "{movedFrom: {name: web}, routes: [{paths: [/web]}]}");

    let plan = t.run_plan("", &[old, new]).await.success();

    assert_shows(&plan, &["+ create  Service default-frontend-", "- destroy Service default-web-"]);
    t.finish().await;
}
