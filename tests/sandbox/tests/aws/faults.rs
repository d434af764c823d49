//! Lagging reads, late writes and clients that go away.

use std::{sync::Arc, time::Duration};

use aws_sdk_ecs::Client;
use sandbox::{
    Side, Tripwire,
    aws::{Aws, Fault},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::shop::Shop;

const SECOND: Duration = Duration::from_secs(1);

async fn desired_count(ecs: &Client) -> i32 {
    ecs.describe_services().services("web").send().await.unwrap().services()[0].desired_count()
}

fn clusters(aws: &Aws) -> usize {
    aws.snapshot().of_kind("Cluster").len()
}

#[tokio::test(start_paused = true)]
async fn a_lagging_read_sees_each_version_in_turn_though_nobody_read_it_then() {
    let shop = Shop::serving(1, json!({})).await;
    let ecs = Client::new(&shop.aws.sdk_config());
    shop.aws.inject(Fault::reads().lag(25 * SECOND));
    for count in [2, 3] {
        shop.aws.set_desired_count("default", "web", count).unwrap();
        sleep(10 * SECOND).await;
    }
    for count in [1, 2, 3] {
        assert_eq!(desired_count(&ecs).await, count);
        sleep(10 * SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn random_lag_goes_back_in_time_but_no_further_than_its_limit() {
    fastrand::seed(1);
    let shop = Shop::serving(1, json!({})).await;
    let ecs = Client::new(&shop.aws.sdk_config());
    shop.aws.configure(|settings| settings.versions_kept = 60 * SECOND);
    shop.aws.set_desired_count("default", "web", 2).unwrap();
    sleep(10 * SECOND).await;
    shop.aws.inject(Fault::reads().lag_up_to(30 * SECOND));
    let mut counts = Vec::new();
    for _ in 0..50 {
        counts.push(desired_count(&ecs).await);
    }
    assert!(counts.windows(2).any(|pair| pair == [2, 1]), "{counts:?}");

    sleep(20 * SECOND).await;
    for _ in 0..50 {
        assert_eq!(desired_count(&ecs).await, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_write_lands_after_its_caller_has_seen_it_fail() {
    let aws = Aws::in_process();
    aws.inject(Fault::writes().land_late(20 * SECOND));
    Client::new(&aws.sdk_config()).create_cluster().send().await.unwrap_err();
    sleep(19 * SECOND).await;
    assert_eq!(clusters(&aws), 0);
    sleep(2 * SECOND).await;
    assert_eq!(clusters(&aws), 1);
    assert!(aws.calls()[0].reply.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_call_is_finished_though_its_client_has_gone() {
    let aws = Aws::in_process();
    timeout(SECOND / 100, Client::new(&aws.sdk_config()).create_cluster().send()).await.unwrap_err();
    assert_eq!(clusters(&aws), 0);
    sleep(SECOND).await;
    assert_eq!(clusters(&aws), 1);
}

#[tokio::test(start_paused = true)]
async fn a_tripwire_stops_a_write_before_or_after_it_is_applied() {
    for (side, applied) in [(Side::Before, 0), (Side::After, 1)] {
        let aws = Aws::in_process();
        let ecs = Client::new(&aws.sdk_config_behind(Arc::new(Tripwire::new(move |_, at| at == side))));
        for name in ["first", "second"] {
            ecs.create_cluster().cluster_name(name).send().await.unwrap_err();
        }
        assert_eq!(clusters(&aws), applied);
    }
}
