//! What AWS cannot change in place is replaced without downtime, or refused.

use super::weights;
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn a_new_port_or_protocol_takes_traffic_only_once_it_is_healthy() {
    let t = Test::start().await;
    t.aws.set_image("example/web:2", Behaviour::NeverFinishes);
    let web = t.service("web", "").await;
    let old = web.ready().await;
    let (old_group, firewall) = (old.id("TargetGroup"), old.id("SecurityGroup"));
    let balancer = old.id("LoadBalancerSecurityGroup");
    let from_balancer = |port: u16| format!("tcp {port} from {balancer}");
    let mark = t.settle().await;

    web.patch("containers: [{name: web, image: 'example/web:2', ports: [{containerPort: 9090}]}]").await;
    t.eventually("the deployment", async || items(&t.ecs_service(&old).await["deployments"]).len() == 2).await;
    t.drift_checks(1).await;

    let mut meanwhile = weights(&t, &old).await;
    assert!(meanwhile.remove(&old_group).unwrap() > 0);
    assert_eq!(Vec::from_iter(meanwhile.into_values()), [0]);
    assert_eq!(t.ingress(&firewall).await, [8080, 9090].map(from_balancer));

    t.aws.set_image("example/web:2", Behaviour::Healthy);
    let new = web.ready().await;
    t.settle().await;

    assert_eq!(t.target_group(&new.id("TargetGroup")).await["Port"], "9090");
    assert_eq!(t.ingress(&firewall).await, [from_balancer(9090)]);
    let balancing = t.writes_since(&mark).service("elbv2").succeeded();
    let last = balancing.last().unwrap();
    assert!(last.action == "DeleteTargetGroup" && last.mentions(&old_group), "{balancing}");

    web.patch("routes: [{paths: [/web], protocol: HTTPS}]").await;
    let secure = web.ready().await;
    t.settle().await;
    let group = secure.id("TargetGroup");
    assert_eq!(t.target_group(&group).await["Protocol"], "HTTPS");
    assert_eq!(Vec::from_iter(weights(&t, &secure).await.into_keys()), [group]);
    assert_eq!(t.snapshot().await.of_kind("TargetGroup").len(), 1);
    assert!(t.writes_since(&mark).action("DeleteService").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_port_that_never_gets_healthy_takes_no_traffic_and_is_removed() {
    let t = Test::start().await;
    t.aws.set_image("example/web:2", Behaviour::responds_with(404));
    let web = t.service("web", "").await;
    let good = web.ready().await;
    let ingress = t.ingress(&good.id("SecurityGroup")).await;

    web.patch("containers: [{name: web, image: 'example/web:2', ports: [{containerPort: 9090}]}]").await;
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
    let actions = t.writes_since(&mark).succeeded().actions();
    let position = |action: &str| actions.iter().position(|it| it == action).expect(action);
    assert!(position("ChangeResourceRecordSets") < position("DeleteRule"), "{actions:?}");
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
