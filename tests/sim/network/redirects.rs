//! Redirects from plain HTTP to HTTPS.

use super::*;

#[tokio::test(start_paused = true)]
async fn five_services_share_one_redirect() {
    let sim = start(CERTIFIED).await;

    for name in ["a", "b", "c", "d", "e"] {
        sim.service(&format!("default/{name}"), routes(&format!("{{hosts: [{name}.example.com], paths: [/x, /y]}}")))
            .await;
    }
    sim.rest().await;

    let on_port = |port| sim.owned("ListenerRule").iter().filter(|it| it.name.contains(port)).count();
    assert_eq!((on_port(":443 "), on_port(":80 ")), (10, 1));
    assert_eq!(sim.fetch("http://c.example.com/y"), "default/c over TLS");

    let shared = sim.owned("ListenerRule").into_iter().find(|it| it.name.contains(":80 ")).unwrap();
    sim.drift("elbv2", "DeleteRule", json!({"RuleArn": shared.id})).await;
    assert_eq!(sim.fetch("http://c.example.com/y"), "default/c over TLS");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_redirect_to_another_port_takes_nothing_from_a_narrower_route() {
    let narrow = ("default/narrow", "{hosts: [www.example.com], paths: [/a]}");
    let wide = ("default/wide", "{hosts: [www.example.com], tls: Redirect, listenerPort: 8443}");
    for order in [[narrow, wide], [wide, narrow]] {
        let sim = start(CERTIFIED).await;

        for (name, route) in order {
            sim.deploy(name, routes(route)).await;
            assert!(sim.state(name).is_ready());
        }

        assert_eq!(sim.fetch("http://www.example.com/a"), "default/narrow over TLS");
        assert_eq!(sim.fetch("http://www.example.com/b"), "default/wide over TLS");
        sim.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_shared_redirect_leaves_out_what_must_not_be_redirected() {
    let sim = start(CERTIFIED).await;
    for name in ["a", "b", "c", "d", "e", "f"] {
        sim.service(&format!("default/{name}"), routes(&format!("{{hosts: [{name}.example.com]}}"))).await;
    }
    sim.rest().await;
    let seen = sim.follow_url("http://a.example.com");

    sim.service("default/plain", routes("{hosts: [plain.example.com], tls: Disabled}")).await;
    sim.service("default/strict", routes("{hosts: [strict.example.com], tls: Only}")).await;
    sim.deploy("default/uncovered", routes("{hosts: [www.deep.example.com]}")).await;

    assert_eq!(sim.fetch("http://plain.example.com"), "default/plain");
    assert_eq!(sim.fetch("http://strict.example.com"), "404");
    assert_eq!(sim.fetch("http://www.deep.example.com"), "default/uncovered");
    assert_eq!(seen.all(), ["default/a over TLS"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_retained_service_keeps_its_redirect() {
    let sim = start(CERTIFIED).await;
    sim.deploy("default/plain", routes("{hosts: [plain.example.com], tls: Disabled}")).await;
    let web = sim.deploy(WEB, merged(routes("{hosts: [www.example.com]}"), json!({"deletionPolicy": "Retain"}))).await;
    let seen = sim.follow_url("http://www.example.com");

    web.delete().await;
    sim.pass(Duration::from_mins(15)).await;

    assert_eq!(seen.all(), ["default/web over TLS"]);
    assert!(sim.state("default").is_ready() && sim.state("default").is("HttpsRedirectReady"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn plan_shows_that_a_redirect_and_a_certificate_go_with_their_last_user() {
    let sim = start(&format!("{{{ISSUING}, keepUnusedSeconds: 0}}")).await;
    sim.deploy(WEB, routes("{hosts: [www.example.com, www.old.example.com]}")).await;
    let login = "auth: {jwt: {issuer: id, jwksEndpoint: 'https://id.test/keys'}}";

    let edited = Test::service_manifest(WEB, routes(&format!("{{hosts: [www.example.com], {login}}}")));
    sim.apply_as_planned(edited).await;

    assert_eq!(sim.owned("Certificate").len(), 1);
    assert!(sim.owned("ListenerRule").iter().all(|it| it.tags.contains_key(SERVICE_TAG)));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_redirects_that_plain_routes_need_on_their_way_to_https_all_go_again() {
    let sim = start("").await;
    sim.service("shop/cart", routes("{hosts: [cart.example.com]}")).await;
    sim.deploy("shop/api", routes("{hosts: [api.example.com], paths: [/b]}")).await;
    let seen = sim.follow_url("http://api.example.com/b");

    sim.environment("default", CERTIFIED).await;
    sim.rest().await;

    assert_eq!(seen.all(), ["shop/api", "shop/api over TLS"]);
    assert_eq!(sim.owned("ListenerRule").iter().filter(|it| it.name.contains(":80 ")).count(), 1);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn on_the_way_to_https_a_wildcard_gets_no_request_of_a_narrower_route() {
    let sim = start("").await;
    sim.service("shop/cart", routes("{hosts: ['*.example.com']}")).await;
    sim.service("blog/wiki", routes("{hosts: [wiki.example.com]}")).await;
    sim.deploy("shop/api", routes("{hosts: [api.example.com]}")).await;
    let seen = sim.follow_url("http://wiki.example.com");

    sim.environment("default", CERTIFIED).await;
    sim.rest().await;

    assert_eq!(seen.all(), ["blog/wiki", "blog/wiki over TLS"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_route_with_its_own_redirect_keeps_a_host_whose_certificate_is_issued_during_a_release() {
    let route = |host: &str| routes(&format!("{{hosts: [www.example.com, {host}], match: {{methods: [GET]}}}}"));
    let sim = start(CERTIFIED).await;
    sim.deploy(WEB, route("www.old.example.com")).await;
    let seen = sim.follow_url("http://www.old.example.com");
    sim.environment("default", format!("{CERTIFIED}\n{ISSUING}").as_str()).await;
    sim.pass(Duration::from_mins(1)).await;

    sim.service(WEB, with_image(route("www.new.example.com"), "example/unhealthy:1")).await;
    sim.pass(Duration::from_mins(4)).await;

    assert!(seen.all().iter().all(|answer| answer.starts_with(WEB)), "{:?}", seen.all());
    sim.deploy(WEB, with_image(route("www.old.example.com"), "example/web:2")).await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_nested_wildcard_is_redirected_although_a_wider_one_stays_plain() {
    for starts_plain in [false, true] {
        let sim = start(ISSUING).await;
        sim.deploy("shop/cart", routes("{hosts: ['*.example.com'], tls: Disabled}")).await;
        if starts_plain {
            sim.deploy("shop/api", routes("{hosts: ['*.eu.example.com'], tls: Disabled}")).await;
        }

        sim.deploy("shop/api", routes("{hosts: ['*.eu.example.com']}")).await;

        assert_eq!(sim.fetch("http://a.eu.example.com"), "shop/api over TLS");
        assert_eq!(sim.fetch("http://a.example.com"), "shop/cart");
        sim.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_with_its_own_redirect_keeps_the_hosts_that_get_no_certificate() {
    let sim = start("").await;
    sim.deploy(WEB, routes("{hosts: [www.example.com, www.old.example.com], match: {methods: [GET]}}")).await;
    let seen = sim.follow_url("http://www.old.example.com");

    sim.environment("default", CERTIFIED).await;
    sim.rest().await;

    assert_eq!(seen.all(), [WEB]);
    assert_eq!(sim.fetch("http://www.example.com"), "default/web over TLS");
    sim.finish().await;
}
