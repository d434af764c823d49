//! Service Connect.

use super::*;
use crate::invariants::call_from;

/// It answers as `NAME:80` to these clients.
fn server(clients: &[&str]) -> Value {
    let allow_from = Vec::from_iter(clients.iter().map(|name| json!({"service": {"name": name}})));
    json!({"routes": [], "serviceConnect": {"services": [{"clientPort": 80}]}, "network": {"allowFrom": allow_from}})
}

fn client() -> Value {
    json!({"routes": [], "serviceConnect": {}})
}

fn call(aws: &View, client: &str, name: &str) -> String {
    describe(aws, call_from(aws, client, name, 80))
}

impl Simulation {
    fn call(&self, client: &str, name: &str) -> String {
        self.t.aws.view(|aws| call(aws, client, name))
    }

    async fn rollouts(&self, name: &str) -> usize {
        let reply = self.t.call_on_service(&self.state(name), "ListServiceDeployments", "{}").await;
        items(&reply["serviceDeployments"]).len()
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_reaches_what_admits_it_and_nothing_else() {
    let sim = start("discovery: null").await;

    sim.apply_as_planned(Test::service_manifest("orders", server(&["web"]))).await;
    sim.service("default/vault", server(&[])).await;
    sim.rest().await;
    sim.deploy(WEB, client()).await;

    assert_eq!(sim.call(WEB, "orders"), "default/orders");
    assert_eq!(sim.call(WEB, "vault"), "no healthy task admits it");
    let (web, definition) = (sim.state(WEB), sim.t.task_definition(&sim.state(WEB)).await);
    assert!(web.is("ServiceConnectReady"));
    assert_eq!([&definition["cpu"], &definition["memory"]], ["512", "1024"]);
    let logs = &sim.t.ecs_service(&web).await["deployments"][0]["serviceConnectConfiguration"]["logConfiguration"];
    assert_eq!(logs["options"]["awslogs-group"], web.resource("LogGroup").name);
    let stream = format!("{}/ecs-service-connect-AbC/0123456789", text(&logs["options"]["awslogs-stream-prefix"]));
    sim.t.aws.put_log_event(&web.resource("LogGroup").name, &stream, Duration::ZERO);
    // The command runs with the user's own permissions.
    sim.t.aws.enforce_policy(None);
    assert_shows(&sim.t.cli("logs web -c service-connect").await.success(), &["an earlier line"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_system_that_is_applied_together_is_deployed_once_in_any_order() {
    let system = [("web", client()), ("orders", server(&["web"])), ("stock", server(&["web", "orders"]))];
    for order in system.iter().permutations(system.len()) {
        let sim = start("").await;
        for (name, spec) in order {
            sim.service(name, spec.clone()).await;
        }
        sim.rest().await;

        for (client, name) in [(WEB, "orders"), (WEB, "stock"), ("default/orders", "stock")] {
            assert_eq!(sim.call(client, name), format!("default/{name}"));
            assert_eq!(sim.rollouts(client).await, 1, "{client}");
        }
        sim.delete_everything().await;
    }
}

#[tokio::test(start_paused = true)]
async fn servers_that_come_later_cost_their_client_one_rollout_and_others_none() {
    let sim = start("").await;
    sim.service("default/bystander", client()).await;
    sim.deploy(WEB, client()).await;

    for name in ["orders", "stock", "cart"] {
        sim.service(name, server(&["web"])).await;
    }
    sim.rest().await;

    for name in ["orders", "stock", "cart"] {
        assert_eq!(sim.call(WEB, name), format!("default/{name}"));
        assert_eq!(sim.rollouts(&format!("default/{name}")).await, 1);
    }
    assert_eq!((sim.rollouts(WEB).await, sim.rollouts("default/bystander").await), (2, 1));

    sim.deploy("default/cart", server(&["web", "bystander"])).await;
    assert_eq!(sim.call("default/bystander", "cart"), "default/cart");
    assert_eq!((sim.rollouts(WEB).await, sim.rollouts("default/bystander").await), (2, 2));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn two_services_call_each_other() {
    let sim = start("").await;

    sim.service("ping", server(&["pong"])).await;
    sim.service("pong", server(&["ping"])).await;
    sim.rest().await;

    assert_eq!([sim.call("default/ping", "pong"), sim.call("default/pong", "ping")], ["default/pong", "default/ping"]);
    assert!(sim.rollouts("default/ping").await + sim.rollouts("default/pong").await <= 3);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn calls_get_through_while_a_server_gains_a_route_that_passes_its_proxy_by() {
    let sim = start("").await;
    sim.service("orders", server(&["web"])).await;
    sim.deploy(WEB, client()).await;
    let seen = sim.follow(|aws| call(aws, WEB, "orders"));

    sim.deploy("default/orders", merged(server(&["web"]), routes("{hosts: [orders.example.com]}"))).await;
    let service = sim.t.ecs_service(&sim.state("default/orders")).await;
    assert_eq!(service["deployments"][0]["serviceConnectConfiguration"]["services"][0]["ingressPortOverride"], 28080);
    assert_eq!(sim.fetch("http://orders.example.com"), "default/orders");
    sim.deploy("default/orders", server(&["web"])).await;

    assert_eq!(seen.all(), ["default/orders"]);
    assert_eq!(sim.rollouts(WEB).await, 1);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn each_kubernetes_namespace_can_have_the_same_short_names() {
    let sim = start("discovery: {namespace: '{namespace}.preview.internal'}").await;

    for namespace in ["shop", "blog"] {
        sim.service(&format!("{namespace}/orders"), server(&["web"])).await;
        sim.service(&format!("{namespace}/web"), client()).await;
    }
    sim.rest().await;
    assert_eq!([sim.call("shop/web", "orders"), sim.call("blog/web", "orders")], ["shop/orders", "blog/orders"]);

    for name in ["blog/orders", "blog/web"] {
        sim.delete(&sim.state(name)).await;
    }
    sim.rest().await;
    assert_eq!(sim.owned("Namespace").iter().map(|it| &it.name).collect_vec(), ["shop.preview.internal"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn each_kubernetes_namespace_can_have_the_same_discovery_name() {
    let sim = start("discovery: {namespace: '{namespace}.internal'}").await;

    for namespace in ["shop", "blog"] {
        sim.deploy(&format!("{namespace}/orders"), "{routes: [], discovery: {name: orders}}").await;
    }

    let found = |name| sim.t.aws.view(|aws| describe(aws, aws.discover(name)));
    assert_eq!([found("orders.shop.internal"), found("orders.blog.internal")], ["shop/orders", "blog/orders"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_short_name_in_a_shared_namespace_belongs_to_one_service() {
    let sim = start("").await;
    sim.deploy("shop/orders", server(&[])).await;

    sim.service("blog/orders", server(&[])).await;

    sim.assert_outcome("blog/orders", "Conflict", "orders:80").await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn it_is_turned_on_repaired_and_turned_off() {
    let sim = start("").await;
    let plain = json!({"routes": [], "cpu": "0.5", "memory": "1Gi"});
    let configuration =
        async || sim.t.ecs_service(&sim.state(WEB)).await["deployments"][0]["serviceConnectConfiguration"].take();
    sim.deploy(WEB, plain.clone()).await;

    sim.apply_as_planned(Test::service_manifest(WEB, merged(plain.clone(), server(&[])))).await;
    let (on, id) = (configuration().await, sim.state(WEB).id("Service"));
    let off =
        json!({"cluster": id.split('/').nth(1), "service": id, "serviceConnectConfiguration": {"enabled": false}});
    sim.drift("ecs", "UpdateService", off).await;
    assert_eq!(configuration().await, on);

    sim.apply_as_planned(Test::service_manifest(WEB, plain)).await;
    assert_eq!(configuration().await, Value::Null);
    assert_eq!(sim.owned("Namespace"), []);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_name_that_could_pass_for_one_in_dns_needs_a_grant() {
    let sim = start("policy: {unrestricted: null}").await;

    sim.service(WEB, "{routes: [], serviceConnect: {services: [{dnsName: api.example.com}]}}").await;

    sim.assert_outcome(WEB, "PolicyDenied", "api.example.com").await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn plan_names_the_clients_that_a_new_endpoint_restarts() {
    let sim = start("").await;
    sim.service("default/bystander", client()).await;
    sim.service("orders", server(&["web"])).await;
    sim.deploy(WEB, client()).await;

    let renamed =
        merged(server(&["web"]), json!({"serviceConnect": {"services": [{"dnsName": "sales", "clientPort": 80}]}}));
    let manifest = Test::service_manifest("orders", renamed);
    let planned = sim.forecast(&manifest).await.objects;
    sim.apply(manifest).await;
    sim.rest().await;

    let restarting = planned.iter().filter(|it| it["restartsTasks"] == true).map(|it| text(&it["name"])).collect_vec();
    assert_eq!(restarting, ["default/orders", WEB]);
    assert_eq!((sim.rollouts(WEB).await, sim.rollouts("default/bystander").await), (2, 1));
    sim.finish().await;
}
