//! Services that share hosts and listeners.

use super::*;

const IMAGE: &str = "example/web:1";

#[tokio::test(start_paused = true)]
async fn a_route_that_loses_its_host_takes_no_request_of_another_namespace() {
    let sim = Simulation::start().await;
    sim.deploy("shop/cart", spec(IMAGE, 8080, "hosts: [cart.example.com]")).await;
    sim.deploy("blog/wiki", spec(IMAGE, 8080, "hosts: [wiki.example.com]")).await;

    sim.deploy("shop/cart", spec(IMAGE, 8080, "{}")).await;

    assert_eq!(sim.answer("wiki.example.com", "/"), format!("blog/wiki {IMAGE}"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_narrower_wildcard_wins_though_it_comes_later() {
    let sim = Simulation::start().await;
    sim.deploy("shop/cart", spec(IMAGE, 8080, "hosts: ['*.example.com']")).await;

    sim.deploy("shop/api", spec(IMAGE, 8080, "hosts: ['*.eu.example.com']")).await;

    assert_eq!(sim.answer("a.eu.example.com", "/"), format!("shop/api {IMAGE}"));
    assert_eq!(sim.answer("a.example.com", "/"), format!("shop/cart {IMAGE}"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_match_wins_over_a_narrower_wildcard() {
    let sim = Simulation::start().await;
    sim.deploy("shop/api", spec(IMAGE, 8080, "hosts: ['*.eu.example.com']")).await;

    let route = "{hosts: ['*.example.com'], match: {sourceCidrs: [203.0.113.0/24]}}";
    sim.deploy("shop/cart", spec(IMAGE, 8080, route)).await;

    assert_eq!(sim.answer("a.eu.example.com", "/"), format!("shop/cart {IMAGE}"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn nested_wildcards_keep_their_requests_in_whatever_order_they_come() {
    let all = [("shop/cart", "example.com"), ("shop/api", "eu.example.com"), ("shop/pay", "west.eu.example.com")];
    for order in itertools::Itertools::permutations(all.into_iter(), all.len()) {
        let sim = Simulation::start().await;

        for (name, domain) in order {
            sim.deploy(name, spec(IMAGE, 8080, &format!("hosts: ['*.{domain}']"))).await;
        }

        for (name, domain) in all {
            assert_eq!(sim.answer(&format!("a.{domain}"), "/"), format!("{name} {IMAGE}"));
        }
        sim.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wildcard_moves_behind_a_narrower_one_before_it_widens() {
    let sim = Simulation::start().await;
    sim.deploy("shop/cart", spec(IMAGE, 8080, "hosts: ['*.us.example.com']")).await;
    sim.deploy("shop/api", spec(IMAGE, 8080, "hosts: ['*.eu.example.com']")).await;

    sim.deploy("shop/cart", spec(IMAGE, 8080, "hosts: ['*.example.com']")).await;

    assert_eq!(sim.answer("a.eu.example.com", "/"), format!("shop/api {IMAGE}"));
    assert_eq!(sim.answer("a.example.com", "/"), format!("shop/cart {IMAGE}"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn two_services_on_one_host_move_to_another_load_balancer() {
    let sim = edit_both("{paths: [/a], loadBalancer: borrowed}", "{paths: [/b], loadBalancer: borrowed}").await;

    assert_eq!(sim.answer("www.example.com", "/a"), format!("shop/cart {IMAGE}"));
    assert_eq!(sim.answer("www.example.com", "/b"), format!("shop/api {IMAGE}"));
    assert_eq!(sim.state("shop/api")["status"]["loadBalancers"][0]["name"], "borrowed");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn two_services_on_one_host_swap_their_paths() {
    let sim = edit_both("paths: [/b]", "paths: [/a]").await;

    assert_eq!(sim.answer("www.example.com", "/a"), format!("shop/api {IMAGE}"));
    assert_eq!(sim.answer("www.example.com", "/b"), format!("shop/cart {IMAGE}"));
    sim.finish().await;
}

/// Two services begin with the paths `/a` and `/b` of one host, and have to be `Ready` with these routes.
async fn edit_both(cart: &str, api: &str) -> Simulation {
    let sim = Simulation::start().await;
    for routes in [["paths: [/a]", "paths: [/b]"], [cart, api]] {
        for (name, route) in ["shop/cart", "shop/api"].into_iter().zip(routes) {
            let mut spec = spec(IMAGE, 8080, route);
            spec["routes"][0]["hosts"] = json!(["www.example.com"]);
            sim.service(name, spec).await;
        }
        assert_eq!([sim.outcome("shop/cart").await, sim.outcome("shop/api").await], ["Ready", "Ready"]);
    }
    sim
}

#[tokio::test(start_paused = true)]
async fn of_two_environments_on_one_listener_only_one_gets_a_host() {
    let sim = Simulation::start().await;
    sim.environment("second", "").await;
    sim.rest().await;
    let route = spec(IMAGE, 8080, "{hosts: [www.example.com], loadBalancer: borrowed, dns: false}");

    sim.service("shop/cart", route.clone()).await;
    sim.service("blog/wiki", merged(route, json!({"environmentName": "second"}))).await;

    let mut outcomes = [sim.outcome("shop/cart").await, sim.outcome("blog/wiki").await];
    outcomes.sort();
    assert_eq!(outcomes, ["Conflict", "Ready"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_keeps_its_path_while_the_one_that_it_asks_for_is_never_given_up() {
    for (strategy, name) in [("Rolling", "old"), ("Rolling", "renamed"), ("BlueGreen", "old")] {
        let on_www = |route: &str| {
            let spec = spec(IMAGE, 8080, &format!("{{hosts: [www.example.com], {route}}}"));
            merged(spec, json!({"deployment": {"strategy": strategy}}))
        };
        let sim = Simulation::start().await;
        sim.deploy("shop/cart", on_www("paths: [/a]")).await;
        sim.deploy("shop/api", on_www("name: old, paths: [/b]")).await;
        let url = sim.state("shop/api")["status"]["url"].clone();

        // The other half of the swap never starts.
        sim.service("shop/cart", merged(on_www("paths: [/b]"), json!({"suspend": true}))).await;
        sim.service("shop/api", on_www(&format!("name: {name}, paths: [/a]"))).await;
        sim.until("the rollout", || sim.state("shop/api").condition("Ready").reason == "RollingOut").await;
        sim.service("shop/cart", on_www("paths: [/b], loadBalancer: misspelt")).await;
        sim.rest().await;

        assert_eq!(sim.answer("www.example.com", "/a"), format!("shop/cart {IMAGE}"), "{strategy}, {name}");
        assert_eq!(sim.answer("www.example.com", "/b"), format!("shop/api {IMAGE}"), "{strategy}, {name}");
        let api = sim.state("shop/api");
        assert!(api.is("Available") && api.is("Stalled"), "{strategy}, {name}");
        assert_eq!(api["status"]["url"], url);
        sim.finish().await;
    }
}
