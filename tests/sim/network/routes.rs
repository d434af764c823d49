//! What a route can do beside forwarding by host and path.

use super::*;

const HOST: &str = "hosts: [www.example.com]";

fn pair(name: &str, value: &str) -> Vec<(String, String)> {
    vec![(name.into(), value.into())]
}

#[tokio::test(start_paused = true)]
async fn a_route_that_matches_more_wins_though_it_comes_later() {
    let sim = start("").await;
    sim.deploy(WEB, routes(&format!("{{{HOST}}}"))).await;
    let (seen, rule) = (sim.follow_url("http://www.example.com"), sim.owned("ListenerRule").remove(0));
    let plain = get("http://www.example.com");

    for (name, filter, request) in [
        (
            "header",
            "headers: [{name: X-Track, values: [beta]}]",
            Request { headers: pair("x-track", "Beta"), ..plain.clone() },
        ),
        ("query", "query: [{name: v, values: ['2', '3']}]", Request { query: pair("v", "3"), ..plain.clone() }),
        ("method", "methods: [POST]", Request { method: "POST".into(), ..plain.clone() }),
        ("source", "sourceCidrs: [198.51.100.0/24]", Request { client: [198, 51, 100, 1].into(), ..plain.clone() }),
    ] {
        let service = format!("default/{name}");
        sim.apply_as_planned(Test::service_manifest(&service, routes(&format!("{{{HOST}, match: {{{filter}}}}}"))))
            .await;
        assert_eq!(sim.send(&request), service);
        sim.delete(&sim.state(&service)).await;
        sim.rest().await;
    }

    assert_eq!(seen.all(), [WEB]);
    assert_eq!(sim.owned("ListenerRule"), [rule]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn two_matches_that_one_request_could_both_fit_are_refused() {
    let sim = start("").await;
    let matching = |filter: &str| routes(&format!("{{{HOST}, match: {{{filter}}}}}"));
    sim.deploy(WEB, matching("methods: [POST]")).await;
    sim.deploy("default/reader", matching("methods: [GET]")).await;

    sim.service("default/beta", matching("headers: [{name: x-track, values: [beta]}]")).await;

    assert_eq!(sim.outcome("default/beta").await, "Conflict");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_prefix_is_stripped_and_no_longer() {
    let sim = start("").await;
    sim.deploy(WEB, routes(&format!("{{{HOST}, paths: [/api/v1.0], stripPrefix: true}}"))).await;
    assert_eq!(sim.fetch("http://www.example.com/api/v1.0/users/7"), "default/web as /users/7");
    assert_eq!(sim.fetch("http://www.example.com/api/v1.0"), "default/web as /");

    sim.drift("elbv2", "ModifyRule", json!({"RuleArn": sim.state(WEB).id("ListenerRule"), "ResetTransforms": true}))
        .await;
    assert_eq!(sim.fetch("http://www.example.com/api/v1.0/users"), "default/web as /users");

    sim.apply_as_planned(Test::service_manifest(WEB, routes(&format!("{{{HOST}, paths: [/api/v1.0]}}")))).await;
    assert_eq!(sim.fetch("http://www.example.com/api/v1.0/users"), WEB);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_load_balancer_redirects_and_responds_by_itself() {
    let sim = start(CERTIFIED).await;
    let all = format!(
        "{{name: main, {HOST}}}, {{name: old, hosts: [old.example.com], redirect: {{host: www.example.com}}}}, \
         {{name: robots, {HOST}, paths: [/robots.txt], respond: {{statusCode: 200, body: 'Disallow: /'}}}}"
    );

    sim.apply_as_planned(Test::service_manifest(WEB, routes(&all))).await;

    assert_eq!(sim.fetch("https://old.example.com/a"), "301 https://www.example.com:443/a");
    assert_eq!(sim.fetch("http://www.example.com/robots.txt"), "200 Disallow: /");
    assert_eq!(sim.fetch("http://www.example.com/a"), "default/web over TLS");
    assert_eq!(sim.owned("TargetGroup").len(), 1);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_route_goes_into_maintenance_and_back() {
    let sim = start("").await;
    sim.deploy(WEB, routes(&format!("{{{HOST}}}"))).await;
    let seen = sim.follow_url("http://www.example.com");

    sim.deploy(WEB, routes(&format!("{{{HOST}, respond: {{statusCode: 503, body: Soon}}}}"))).await;
    sim.deploy(WEB, routes(&format!("{{{HOST}}}"))).await;

    assert_eq!(seen.all(), [WEB, "503 Soon", WEB]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn how_targets_are_chosen_is_set_repaired_and_undone_without_a_rollout() {
    let sim = start("").await;
    let attributes = || {
        let all = sim.owned("TargetGroup").remove(0).config["Attributes"].take();
        let keys = [
            "stickiness.enabled",
            "stickiness.lb_cookie.duration_seconds",
            "slow_start.duration_seconds",
            "load_balancing.algorithm.type",
        ];
        keys.map(|key| text(&all[key])).join(" ")
    };
    sim.deploy(WEB, routes("{}")).await;
    let (defaults, tasks) = (attributes(), sim.t.task_arns(&sim.state(WEB)).await);

    for (route, expected) in [
        ("stickiness: {durationSeconds: 60}, slowStartSeconds: 45", "true 60 45 round_robin"),
        ("algorithm: weighted_random", "false 86400 0 weighted_random"),
        ("stickiness: {}, algorithm: least_outstanding_requests", "true 86400 0 least_outstanding_requests"),
    ] {
        sim.apply_as_planned(Test::service_manifest(WEB, routes(&format!("{{{route}}}")))).await;
        assert_eq!(attributes(), expected);
    }
    let attribute = json!({"Key": "stickiness.enabled", "Value": "false"});
    let off = json!({"TargetGroupArn": sim.state(WEB).id("TargetGroup"), "Attributes": [attribute]});
    sim.drift("elbv2", "ModifyTargetGroupAttributes", off).await;
    assert!(attributes().starts_with("true"));

    sim.deploy(WEB, routes("{}")).await;
    assert_eq!(attributes(), defaults);
    assert_eq!(sim.t.task_arns(&sim.state(WEB)).await, tasks);
    sim.finish().await;
}
