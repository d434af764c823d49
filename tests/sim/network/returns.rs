//! What old tasks serve stays as it is until there are new ones, also for a retained service that returns.

use super::*;

const OLD_HOST: &str = "hosts: [a.eu.example.com], certificateArns: [$CERTIFICATE_B]";
const NEW_HOST: &str = "hosts: [shop.example.com], certificateArns: [$CERTIFICATE_A]";
const OVER_TLS: &str = "default/web over TLS";

/// Leaves a service with this route running, and without an object.
async fn start_with_retained(route: &str) -> Simulation {
    let sim = start("").await;
    let spec = merged(with_image(routes(route), "example/web:1"), json!({"deletionPolicy": "Retain"}));
    sim.deploy(WEB, spec).await.start_deleting().await;
    sim.disturb();
    sim.rest().await;
    sim
}

/// Releases a new image with these routes. Until one of its tasks is healthy, `url` has to answer as `expected`.
async fn release(sim: Simulation, new_routes: &str, url: &str, expected: &str) {
    const IMAGE: &str = "example/web:2";
    let request = get(url);
    let seen = sim.follow(move |aws| {
        let tasks = aws.services().into_iter().flat_map(|it| it.tasks).collect_vec();
        if tasks.iter().any(|task| task.is_healthy && task.image() == IMAGE) {
            return "released".into();
        }
        describe(aws, aws.send(&request))
    });

    sim.deploy(WEB, with_image(routes(new_routes), IMAGE)).await;

    assert_eq!(seen.all(), [expected, "released"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_dropped_host_keeps_its_certificate() {
    let route = |host: &str| format!("{{name: main, tls: Only, {host}}}");
    let sim = start_with_retained(&route(OLD_HOST)).await;

    release(sim, &route(NEW_HOST), "https://a.eu.example.com", OVER_TLS).await;
}

#[tokio::test(start_paused = true)]
async fn a_dropped_host_of_a_network_listener_keeps_its_record() {
    let route =
        |host: &str| format!("{{name: main, loadBalancer: edge, protocol: TCP, listenerPort: 5672, hosts: [{host}]}}");
    let sim = start_with_retained(&route("old.example.com")).await;

    release(sim, &route("new.example.com"), "tcp://old.example.com:5672", WEB).await;
}

#[tokio::test(start_paused = true)]
async fn a_tls_listener_keeps_its_old_certificate_through_a_return_and_through_an_edit() {
    const URL: &str = "tcp://a.eu.example.com:443";
    let route = |host: &str| format!("{{name: main, loadBalancer: edge, protocol: TLS, {host}}}");

    let sim = start_with_retained(&route(OLD_HOST)).await;
    release(sim, &route(NEW_HOST), URL, OVER_TLS).await;

    let sim = start("").await;
    sim.deploy(WEB, with_image(routes(&route(OLD_HOST)), "example/web:1")).await;
    release(sim, &route(NEW_HOST), URL, OVER_TLS).await;
}

#[tokio::test(start_paused = true)]
async fn a_host_that_moves_to_another_port_keeps_its_certificate_on_the_old_one() {
    let sim = start_with_retained(&format!("{{name: main, tls: Only, {OLD_HOST}}}")).await;
    let moved =
        format!("{{name: main, tls: Only, listenerPort: 8443, {OLD_HOST}}}, {{name: shop, tls: Only, {NEW_HOST}}}");

    release(sim, &moved, "https://a.eu.example.com", OVER_TLS).await;
}
