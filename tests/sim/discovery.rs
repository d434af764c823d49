//! Services without a load balancer find and admit each other.

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn the_namespace_comes_on_demand_and_a_named_service_can_be_deleted() {
    let t = Test::start().await;
    t.environment("default", "discovery: {namespace: prod.internal}").await;
    t.namespace("shop", "").await;
    let namespaces = async || t.snapshot().await.of_kind("Namespace").len();
    let client = t.worker("shop/client", "").await;
    let first_group = client.ready().await.id("SecurityGroup");
    assert_eq!(namespaces().await, 0);

    let spec = "
        routes: []
        discovery: {name: orders}
        network:
          allowFrom:
            - service: {name: client, namespace: shop}
            - {cidr: 10.0.0.0/16, ports: [9000]}";
    let api = t.service("api", spec).await;
    let state = api.ready().await;

    let snapshot = t.snapshot().await;
    assert!(snapshot.find("Namespace", "prod.internal").is_some());
    assert!(snapshot.of_kind("LoadBalancer").is_empty());
    let registry = snapshot.of_kind("DiscoveryService")[0];
    assert_eq!(registry.config["Name"], "orders");
    assert_eq!(registry.config["DnsConfig"]["DnsRecords"][0]["Type"], "A");
    let registries = &t.ecs_service(&state).await["serviceRegistries"];
    assert_eq!(*registries, json!([{"registryArn": registry.id}]));
    let (group, range) = (state.id("SecurityGroup"), "tcp 9000 from 10.0.0.0/16");
    let admitting = |peer: &str| [format!("tcp 8080 from {peer}"), range.to_owned()];
    assert_eq!(t.ingress(&group).await, admitting(&first_group));

    let rival = t.worker("shop/rival", "discovery: {name: orders}").await;
    rival.stalled("Conflict").await;
    rival.delete().await;

    client.delete().await;
    assert_eq!(t.ingress(&group).await, [range]);
    api.ready().await;

    let client = t.worker("shop/client", "").await;
    let second_group = client.ready().await.id("SecurityGroup");
    t.eventually("the new client to be admitted", async || t.ingress(&group).await == admitting(&second_group)).await;

    api.delete().await;
    t.eventually("the namespace to go", async || namespaces().await == 0).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn two_services_may_admit_each_other() {
    let t = Test::start().await;
    let admitting = |peer| format!("{{routes: [], network: {{allowFrom: [service: {{name: {peer}}}]}}}}");

    let left = t.service("left", admitting("right")).await;
    let right = t.service("right", admitting("left")).await;

    let left = left.ready().await.id("SecurityGroup");
    let right = right.ready().await.id("SecurityGroup");
    for (group, peer) in [(&left, &right), (&right, &left)] {
        t.eventually("the peer to be admitted", async || t.ingress(group).await == [format!("tcp 8080 from {peer}")])
            .await;
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_record_type_changes_only_with_the_name_and_for_a_revision_that_works() {
    let t = Test::start().await;
    t.environment("default", "discovery: {namespace: prod.internal}").await;
    let registered = async |state: &State| {
        let snapshot = t.snapshot().await;
        let [registry] = snapshot.of_kind("DiscoveryService")[..] else { panic!("expected one registry") };
        assert_eq!(t.ecs_service(state).await["serviceRegistries"][0]["registryArn"], registry.id);
        text(&registry.config["DnsConfig"]["DnsRecords"][0]["Type"]).to_owned()
    };
    let api = t.service("api", "{routes: [], discovery: {}}").await;
    assert_eq!(registered(&api.ready().await).await, "A");

    let first = t.snapshot().await.of_kind("DiscoveryService")[0].id.rsplit('/').next().unwrap().to_owned();
    let mark = t.mark();
    t.aws.set_image("example/web:broken", Behaviour::Exit(1));
    let containers =
        |tag| json!([{"name": "web", "image": format!("example/web:{tag}"), "ports": [{"containerPort": 8080}]}]);
    api.patch(json!({"containers": containers("broken"), "discovery": {"name": "api-srv", "port": 8080}})).await;
    assert_eq!(registered(&api.stalled("RolledBack").await).await, "A");
    assert!(t.calls_since(&mark).action("DeleteService").mentioning(&first).is_empty());

    api.patch(json!({"containers": containers("2")})).await;
    assert_eq!(registered(&api.ready().await).await, "SRV");

    api.patch("discovery: {port: null}").await;
    assert_eq!(registered(&api.stalled("InvalidSpec").await).await, "SRV");

    api.patch("discovery: {name: null}").await;
    assert_eq!(registered(&api.ready().await).await, "A");
    t.finish().await;
}
