//! TCP, UDP and TLS on a network load balancer.

use super::*;
use crate::simulation::CRASHING_IMAGE;

const NETWORK: &str = "loadBalancers: [{name: edge, type: Network}]";
const DATAGRAMS: &str = "{containers: [{name: web, image: 'example/web:1', ports: [{name: dns, containerPort: 5353, \
    protocol: UDP}, {name: health, containerPort: 8080}]}], routes: [{loadBalancer: edge, protocol: UDP, listenerPort: 53, \
    port: dns, hosts: [ns.example.com], healthCheck: {port: health, path: /up}}]}";
const SECURE: &str = "{loadBalancer: edge, protocol: TLS, hosts: [db.example.com]}";
const BROKER: &str = "tcp://mq.example.com:5672";

fn broker(image: &str, port: u16) -> Value {
    let route = json!({"loadBalancer": "edge", "protocol": "TCP", "listenerPort": 5672, "hosts": ["mq.example.com"]});
    json!({"containers": [{"name": "web", "image": image, "ports": [{"containerPort": port}]}], "routes": [route]})
}

#[tokio::test(start_paused = true)]
async fn tcp_udp_and_tls_share_a_load_balancer_that_comes_and_goes_on_demand() {
    let sim = start(&format!("{{{NETWORK}, {ISSUING}}}")).await;

    sim.apply_as_planned(Test::service_manifest(WEB, broker("example/mq:1", 5672))).await;
    sim.deploy("blog/dns", DATAGRAMS).await;
    sim.deploy("shop/secure", routes(SECURE)).await;

    assert_eq!(sim.fetch(BROKER), WEB);
    assert_eq!(sim.fetch("udp://ns.example.com:53"), "blog/dns");
    assert_eq!(sim.fetch("tcp://db.example.com:443"), "shop/secure over TLS");
    assert_eq!(sim.state(WEB)["status"]["url"], BROKER);
    let [balancer] = &sim.owned("LoadBalancer")[..] else { panic!("they share one") };
    assert_eq!(balancer.config["Attributes"]["load_balancing.cross_zone.enabled"], "true");
    assert_eq!(items(&balancer.config["SecurityGroups"]).len(), 1);

    sim.delete(&sim.state("blog/dns")).await;
    sim.rest().await;
    assert_eq!(sim.t.ingress(text(&balancer.config["SecurityGroups"][0])).await.len(), 2);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_port_belongs_to_one_service() {
    let sim = start(NETWORK).await;
    sim.deploy(WEB, broker("example/mq:1", 5672)).await;
    let seen = sim.follow_url(BROKER);

    sim.service(
        "default/other",
        routes("{loadBalancer: edge, protocol: TCP, listenerPort: 5672, hosts: [other.example.com]}"),
    )
    .await;
    sim.assert_outcome("default/other", "Conflict", "5672").await;
    assert_eq!(seen.all(), [WEB]);

    sim.delete(&sim.state(WEB)).await;
    sim.until("the port to be free", || sim.state("default/other").is_ready()).await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_port_needs_a_grant() {
    let sim = start(&format!("{{{NETWORK}, policy: {{unrestricted: null, grants: [{{hosts: ['*']}}]}}}}")).await;

    sim.service(WEB, broker("example/mq:1", 5672)).await;

    sim.assert_outcome(WEB, "PolicyDenied", "listenerPorts").await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn connections_are_taken_through_every_kind_of_release() {
    let sim = start(NETWORK).await;
    sim.deploy(WEB, broker("example/mq:1", 5672)).await;
    let seen = sim.follow_url(BROKER);
    let with = |strategy: &str, image, port| merged(broker(image, port), json!({"deployment": {"strategy": strategy}}));

    sim.deploy(WEB, with("Rolling", "example/mq:2", 5673)).await;
    sim.deploy(WEB, with("BlueGreen", "example/mq:3", 5673)).await;
    let mark = sim.t.mark();
    sim.deploy(WEB, with("Canary", "example/mq:4", 5673)).await;
    assert_eq!(sim.t.calls_since(&mark).action("ModifyListener").len(), 0, "ECS moves the weights");
    sim.service(WEB, with("Canary", CRASHING_IMAGE, 5673)).await;
    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    sim.deploy(WEB, with("Rolling", "example/mq:5", 5672)).await;

    assert_eq!(seen.all(), [WEB]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_listener_and_cross_zone_are_repaired() {
    let sim = start(NETWORK).await;
    sim.deploy(WEB, broker("example/mq:1", 5672)).await;

    sim.drift("elbv2", "DeleteListener", json!({"ListenerArn": sim.owned("Listener")[0].id})).await;
    let off = json!([{"Key": "load_balancing.cross_zone.enabled", "Value": "false"}]);
    sim.drift(
        "elbv2",
        "ModifyLoadBalancerAttributes",
        json!({"LoadBalancerArn": sim.state(WEB).id("LoadBalancer"), "Attributes": off}),
    )
    .await;

    assert_eq!(sim.fetch(BROKER), WEB);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn ecs_shifts_the_traffic_of_udp_and_tls_listeners_too() {
    let secure = with_image(routes(SECURE), "example/web:1");
    for (spec, url, expected) in [
        (DATAGRAMS.into_value(), "udp://ns.example.com:53", WEB),
        (secure, "tcp://db.example.com:443", "default/web over TLS"),
    ] {
        let sim = start(&format!("{{{NETWORK}, {ISSUING}}}")).await;
        let mut spec = merged(spec, json!({"deployment": {"strategy": "BlueGreen"}}));
        sim.deploy(WEB, spec.clone()).await;
        let (seen, mark) = (sim.follow_url(url), sim.t.mark());

        spec["containers"][0]["image"] = json!("example/web:2");
        sim.deploy(WEB, spec).await;

        assert_eq!(seen.all(), [expected]);
        assert_eq!(sim.t.calls_since(&mark).action("ModifyListener").len(), 0, "ECS moves the weights");
        sim.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_port_changes_its_protocol_by_way_of_another() {
    let sim = start(&format!("{{{NETWORK}, {ISSUING}}}")).await;
    let route = |protocol, port| {
        routes(&format!("{{loadBalancer: edge, protocol: {protocol}, listenerPort: {port}, hosts: [mq.example.com]}}"))
    };
    sim.deploy(WEB, route("TCP", 5672)).await;

    sim.service(WEB, route("TLS", 5672)).await;
    sim.assert_outcome(WEB, "Conflict", "cannot change in place").await;
    assert_eq!(sim.fetch(BROKER), WEB);

    sim.deploy(WEB, route("TLS", 5671)).await;
    sim.deploy(WEB, route("TLS", 5672)).await;
    assert_eq!(sim.fetch(BROKER), "default/web over TLS");
    sim.finish().await;
}
