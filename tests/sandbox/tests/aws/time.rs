//! AWS's durations on the paused clock, and exact replays.

use std::time::{Duration, SystemTime};

use aws_sdk_elasticloadbalancingv2::types::LoadBalancerStateEnum;
use futures::future::join_all;
use sandbox::aws::{Behaviour, Fault};
use serde_json::json;
use tokio::time::sleep;

use crate::shop::{MINUTE, Shop, text};

#[tokio::test(start_paused = true)]
async fn a_load_balancer_provisions_for_minutes_on_the_clock_that_the_sdk_has() {
    let shop = Shop::empty().await;
    let config = shop.aws.sdk_config();
    let elb = aws_sdk_elasticloadbalancingv2::Client::new(&config);
    assert_eq!(shop.aws.now().to_string(), "2030-01-01T00:00:00Z");
    let create = elb.create_load_balancer().name("new").subnets(text(&shop.subnets[0])).subnets(text(&shop.subnets[1]));
    create.send().await.unwrap();
    let is_active = async || {
        let reply = elb.describe_load_balancers().names("new").send().await.unwrap();
        reply.load_balancers()[0].state().unwrap().code() == Some(&LoadBalancerStateEnum::Active)
    };
    assert!((179..=182).contains(&shop.until(is_active).await));
    assert!(shop.aws.now().to_string().starts_with("2030-01-01T00:03:"));
    assert_eq!(config.time_source().unwrap().now(), SystemTime::from(shop.aws.now()));
}

#[tokio::test(start_paused = true)]
async fn nothing_wakes_while_nothing_is_due() {
    let shop = Shop::serving(2, json!({})).await;
    shop.aws.set_image("v2", Behaviour::NeverFinishes);
    shop.deploy("v2", &shop.blue, 80).await;
    sleep(MINUTE).await;
    let parks = || tokio::runtime::Handle::current().metrics().worker_park_count(0);
    let before = parks();
    sleep(24 * 60 * MINUTE).await;
    assert!(parks() - before < 10, "{}", parks() - before);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_task_is_forgotten_after_an_hour() {
    let shop = Shop::serving(0, json!({})).await;
    let network = json!({"awsvpcConfiguration": {"subnets": shop.subnets}});
    let run = json!({"taskDefinition": "web", "launchType": "FARGATE", "networkConfiguration": network});
    let task = json!({"tasks": [shop.call("ecs", "RunTask", run).await["tasks"][0]["taskArn"]]});
    sleep(60 * MINUTE).await;
    assert_eq!(shop.call("ecs", "DescribeTasks", task.clone()).await["tasks"][0]["lastStatus"], "STOPPED");
    sleep(3 * MINUTE).await;
    assert_eq!(shop.call("ecs", "DescribeTasks", task).await["failures"][0]["reason"], "MISSING");
}

/// All that three clients see of a rollout, through lagging reads.
fn history(seed: u64) -> Vec<Vec<String>> {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let shop = Shop::serving(3, json!({})).await;
        let ecs = aws_sdk_ecs::Client::new(&shop.aws.sdk_config());
        shop.aws.inject(Fault::reads().lag_up_to(Duration::from_secs(20)));
        shop.deploy("v2", &shop.blue, 80).await;
        let watch = async || {
            let mut seen = Vec::new();
            for _ in 0..20 {
                let reply = ecs.describe_services().services("web").send().await.unwrap();
                seen.push(format!("{} {reply:?}", shop.aws.now()));
                sleep(Duration::from_secs(5)).await;
            }
            seen
        };
        join_all([watch(), watch(), watch()]).await
    })
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(history(1), history(1));
    assert_ne!(history(1), history(2));
}
