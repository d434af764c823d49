//! Subnets are chosen so that AWS can use them, and stay chosen.

use std::time::Duration;

use itertools::Itertools;

use crate::harness::*;

async fn balancer_subnets(t: &Test, state: &State) -> Vec<String> {
    let balancer = t.load_balancer(&state.id("LoadBalancer")).await;
    items(&balancer["AvailabilityZones"]).iter().map(|zone| text(&zone["SubnetId"]).to_owned()).sorted().collect()
}

#[tokio::test(start_paused = true)]
async fn someone_elses_new_subnets_move_nothing() {
    let t = Test::start().await;
    let vpc = t.default_vpc().await;
    let web = t.service("web", "routes: [{loadBalancer: internal}]").await;
    let before = t.task_subnets(&web.ready().await).await;
    let mark = t.settle().await;

    for (cidr, zone) in
        [("172.31.96.0/28", "us-east-1a"), ("172.31.97.0/24", "us-east-1b"), ("172.31.98.0/24", "us-east-1c")]
    {
        t.add_subnet(&vpc, cidr, zone, Egress::Nat, "{kubernetes.io/role/internal-elb: '1'}").await;
    }
    t.restart_operator().await;
    t.drift_checks(2).await;
    t.assert_no_aws_writes_since(&mark);
    assert!(t.environment_named("default").get().await.is_ready());

    web.set_image("example/web:2").await;
    assert_eq!(t.task_subnets(&web.ready().await).await, before);
    assert_eq!(t.task_subnets(&t.worker("newcomer", "").await.ready().await).await, before);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn tasks_wait_for_a_load_balancer_that_has_fit_subnets_in_their_zones() {
    let t = Test::start().await;
    let vpc = t.create_vpc("10.1.0.0/16").await;
    let add = async |cidr, zone, egress| t.add_subnet(&vpc, cidr, zone, egress, "").await;
    let small = add("10.1.0.0/28", "us-east-1a", Egress::Public).await;
    add("10.1.9.0/24", LOCAL_ZONE, Egress::Public).await;
    let public = [
        add("10.1.1.0/24", "us-east-1a", Egress::Public).await,
        add("10.1.2.0/24", "us-east-1b", Egress::Public).await,
    ];
    let private =
        [add("10.1.3.0/24", "us-east-1a", Egress::Nat).await, add("10.1.4.0/24", "us-east-1b", Egress::Nat).await];
    let beyond = add("10.1.5.0/24", "us-east-1c", Egress::Nat).await;
    let balancers = json!([{"name": "public"}, {"name": "cramped", "subnets": {"ids": [small, public[1]]}}]);
    let spec = json!({"network": {"vpcId": vpc}, "loadBalancers": balancers, "policy": {"unrestricted": true}});
    t.environment("default", spec).await;

    let cramped = t.service("cramped", "routes: [{loadBalancer: cramped}]").await;
    assert!(cramped.stalled("PreflightFailed").await.mentions("smaller than a /27"));
    let unreachable = t.service("unreachable", json!({"network": {"subnets": {"ids": [private[0], beyond]}}})).await;
    assert!(unreachable.stalled("PreflightFailed").await.mentions("us-east-1c"));
    assert!(t.aws.calls().writes().is_empty());

    t.aws.configure(|aws| aws.provisioning = Duration::MAX);
    let shop = t.service("shop", "replicas: 3").await;
    shop.reason("Provisioning").await;
    t.settle().await;
    assert!(t.aws.calls().action("CreateService").is_empty());
    t.aws.configure(|aws| aws.provisioning = Duration::ZERO);

    let state = shop.ready().await;
    assert_eq!(balancer_subnets(&t, &state).await, public.into_iter().sorted().collect_vec());
    assert_eq!(t.task_subnets(&state).await, private.into_iter().sorted().collect_vec());
    t.finish().await;
}
