//! What AWS cannot change in place is replaced without downtime, or refused.

use super::{second_deployment, weights};
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn a_new_port_keeps_its_target_group_and_both_ports_are_admitted_meanwhile() {
    let t = Test::start().await;
    t.aws.set_image("example/web:2", Behaviour::NeverFinishes);
    let web = t.service("web", "").await;
    let old = web.ready().await;
    let (firewall, balancer) = (old.id("SecurityGroup"), old.id("LoadBalancerSecurityGroup"));
    let from_balancer = |port: u16| format!("tcp {port} from {balancer}");
    let mark = t.settle().await;

    web.patch("containers: [{name: web, image: 'example/web:2', ports: [{containerPort: 9090}]}]").await;
    second_deployment(&t, &old).await;
    t.drift_checks(1).await;
    assert_eq!(t.ingress(&firewall).await, [8080, 9090].map(from_balancer));

    t.aws.set_image("example/web:2", Behaviour::Healthy);
    let new = web.ready().await;

    assert_eq!(t.ecs_service(&new).await["loadBalancers"][0]["containerPort"], 9090);
    assert_eq!(t.ingress(&firewall).await, [from_balancer(9090)]);
    assert!(t.writes_since(&mark).service("elbv2").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_protocol_or_health_check_takes_traffic_only_once_it_is_healthy() {
    for (route, field, value) in
        [("protocol: HTTPS", "Protocol", "HTTPS"), ("healthCheck: {path: /ready}", "HealthCheckPath", "/ready")]
    {
        let t = Test::start().await;
        t.aws.set_image("example/web:2", Behaviour::NeverFinishes);
        let web = t.service("web", "").await;
        let old = web.ready().await;
        let old_group = old.id("TargetGroup");
        let mark = t.settle().await;

        let containers = "[{name: web, image: 'example/web:2', ports: [{containerPort: 8080}]}]";
        web.patch(format!("{{containers: {containers}, routes: [{{paths: [/web], {route}}}]}}")).await;
        second_deployment(&t, &old).await;
        t.drift_checks(1).await;
        let mut meanwhile = weights(&t, &old).await;
        assert!(meanwhile.remove(&old_group).unwrap() > 0);
        assert_eq!(Vec::from_iter(meanwhile.into_values()), [0]);

        t.aws.set_image("example/web:2", Behaviour::Healthy);
        let new = web.ready().await;

        let group = new.id("TargetGroup");
        assert_eq!(t.target_group(&group).await[field], value);
        assert_eq!(Vec::from_iter(weights(&t, &new).await.into_keys()), [group]);
        let balancing = t.writes_since(&mark).service("elbv2").succeeded();
        let last = balancing.last().unwrap();
        assert!(last.action == "DeleteTargetGroup" && last.mentions(&old_group), "{balancing}");
        let snapshot = t.snapshot().await;
        assert_eq!(snapshot.of_kind("TargetGroup").len(), 1);
        assert_eq!(Vec::from_iter(snapshot.of_kind("Service").iter().map(|it| it.id.clone())), [old.id("Service")]);
        t.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_target_group_that_never_gets_healthy_takes_no_traffic_and_is_removed() {
    let t = Test::start().await;
    t.aws.set_image("example/web:2", Behaviour::responds_with(404));
    let web = t.service("web", "").await;
    let good = web.ready().await;
    let ingress = t.ingress(&good.id("SecurityGroup")).await;

    web.patch(
        "
        containers: [{name: web, image: 'example/web:2', ports: [{containerPort: 9090}]}]
        routes: [{paths: [/web], protocol: HTTPS}]",
    )
    .await;
    web.stalled("RolledBack").await;
    t.eventually("the new target group to go", async || t.snapshot().await.of_kind("TargetGroup").len() == 1).await;
    t.settle().await;

    let groups = Vec::from_iter(weights(&t, &good).await.into_keys());
    assert_eq!(groups, [good.id("TargetGroup")]);
    assert_eq!(t.ingress(&good.id("SecurityGroup")).await, ingress);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_route_leaves_its_load_balancer_only_after_its_record_has_moved() {
    let t = Test::start().await;
    let zone = t.create_hosted_zone("example.com").await;
    t.environment("default", json!({"dns": {"hostedZoneIds": [zone]}})).await;
    let web = t.service("web", "routes: [{hosts: [web.example.com]}]").await;
    web.ready().await;
    let mark = t.settle().await;

    // Until the new tasks are healthy, the record has to stay where it is.
    t.aws.set_image("example/web:2", Behaviour::NeverFinishes);
    web.patch(
        "
        containers: [{name: web, image: 'example/web:2', ports: [{containerPort: 8080}]}]
        routes: [{hosts: [web.example.com], loadBalancer: internal}]",
    )
    .await;
    t.eventually("the deployment", async || !t.writes_since(&mark).action("UpdateService").is_empty()).await;
    t.drift_checks(1).await;
    assert!(t.writes_since(&mark).service("route53").is_empty());
    t.aws.set_image("example/web:2", Behaviour::Healthy);
    let moved = web.ready().await;
    t.eventually("the old load balancer to go", async || t.snapshot().await.of_kind("LoadBalancer").len() == 1).await;

    let balancer = t.load_balancer(&moved.id("LoadBalancer")).await;
    assert_eq!(balancer["Scheme"], "internal");
    let records = t.records(&zone).await;
    let alias = records.iter().find(|it| it["Type"] == "A").unwrap();
    let target = text(&alias["AliasTarget"]["DNSName"]);
    assert!(target.contains(&text(&balancer["DNSName"]).to_lowercase()), "{target}");
    t.assert_order_since(&mark, &[("ChangeResourceRecordSets", "DeleteRule")]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn fargate_spot_takes_one_forced_update_and_ec2_is_refused() {
    let t = Test::start().await;
    let cluster = "{clusterName: mixed, capacityProviders: [FARGATE, FARGATE_SPOT]}";
    t.call("ecs", "CreateCluster", cluster).await;
    let environment = "{cluster: {existingName: mixed}, policy: {unrestricted: true}}";
    t.environment("default", environment).await;
    let worker = t.worker("worker", "").await;
    worker.ready().await;
    let mark = t.settle().await;

    worker.patch("capacityProviderStrategy: [{capacityProvider: FARGATE_SPOT}]").await;
    let service = t.ecs_service(&worker.ready().await).await;
    t.assert_quiet().await;

    assert_eq!(service["capacityProviderStrategy"][0]["capacityProvider"], "FARGATE_SPOT");
    let writes = t.writes_since(&mark);
    assert_eq!(writes.actions(), ["UpdateService"]);
    assert_eq!(writes[0].params["forceNewDeployment"], true);

    worker.patch("capacityProviderStrategy: null").await;
    let service = t.ecs_service(&worker.ready().await).await;
    assert!(!service["capacityProviderStrategy"].to_string().contains("SPOT"));

    let mark = t.settle().await;
    worker.patch("launchType: EC2").await;
    let refused = worker.stalled("InvalidSpec").await;
    assert!(refused.mentions("launchType") && refused.is("Available"));
    t.settle().await;
    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}
