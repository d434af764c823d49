//! What a rolling deployment and a health check do to the targets that serve.

use sandbox::aws::Behaviour;
use serde_json::json;
use tokio::time::sleep;

use crate::shop::{MINUTE, Shop, items};

#[tokio::test(start_paused = true)]
async fn a_rollout_stays_between_its_minimum_and_its_maximum() {
    for (minimum, maximum, fewest, most) in [(100, 200, 4, 8), (100, 125, 4, 5), (50, 100, 2, 4), (0, 100, 0, 4)] {
        let shop = Shop::serving(4, json!({"minimumHealthyPercent": minimum, "maximumPercent": maximum})).await;
        shop.deploy("v2", &shop.blue, 80).await;
        let (mut healthy, mut started) = (Vec::new(), Vec::new());
        shop.until(async || {
            let service = shop.service().await;
            healthy.push(shop.healthy(&shop.blue).await);
            started.push(service["runningCount"].as_u64().unwrap() + service["pendingCount"].as_u64().unwrap());
            shop.is_rolled_out().await
        })
        .await;
        assert_eq!((healthy.iter().min(), started.iter().max()), (Some(&fewest), Some(&most)), "{minimum} {maximum}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_container_port_shares_the_target_group_with_the_old() {
    let shop = Shop::serving(1, json!({})).await;
    shop.deploy("v2", &shop.blue, 9090).await;
    shop.until(async || shop.targets(&shop.blue).await == ["80 healthy", "9090 initial"]).await;
    shop.until(async || shop.targets(&shop.blue).await == ["80 draining", "9090 healthy"]).await;
    let draining = shop.until(async || shop.targets(&shop.blue).await == ["9090 healthy"]).await;
    assert!((299..=301).contains(&draining), "{draining}");
}

#[tokio::test(start_paused = true)]
async fn old_tasks_leave_their_group_as_new_ones_get_healthy_whatever_the_rule_says() {
    let shop = Shop::serving(4, json!({})).await;
    shop.aws.set_image("v2", Behaviour::NeverFinishes);
    shop.deploy("v2", &shop.green, 80).await;
    sleep(30 * MINUTE).await;
    assert_eq!(shop.healthy(&shop.blue).await, 4);

    shop.aws.set_image("v2", Behaviour::Healthy);
    shop.until(async || shop.healthy(&shop.green).await == 4).await;
    assert!(shop.until(async || shop.healthy(&shop.blue).await == 0).await <= 3);
}

#[tokio::test(start_paused = true)]
async fn tasks_are_replaced_for_as_long_as_their_group_checks_a_path_that_they_lack() {
    let shop = Shop::serving(2, json!({})).await;
    shop.aws.set_image("v1", Behaviour::serves(["/healthz"]));
    let check = async |path| {
        shop.call("elbv2", "ModifyTargetGroup", json!({"TargetGroupArn": shop.blue, "HealthCheckPath": path})).await
    };
    let running = async || shop.call("ecs", "ListTasks", json!({})).await["taskArns"].take();
    let before = running().await;

    check("/ready").await;
    let noticed = shop.until(async || shop.targets(&shop.blue).await == ["80 unhealthy"; 2]).await;
    assert!((30..=32).contains(&noticed), "{noticed}");
    shop.until(async || items(&running().await).iter().all(|task| !items(&before).contains(task))).await;
    sleep(10 * MINUTE).await;
    assert_eq!(shop.healthy(&shop.blue).await, 0);

    check("/healthz?full=1").await;
    shop.until(async || shop.healthy(&shop.blue).await == 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_check_passes_by_the_port_the_path_and_the_matcher() {
    for (change, state) in [
        (json!({"HealthCheckPort": "8081"}), "80 healthy"),
        (json!({"HealthCheckPort": "8082"}), "80 unhealthy"),
        (json!({"HealthCheckPath": "/api/ready"}), "80 healthy"),
        (json!({"HealthCheckPath": "/"}), "80 unhealthy"),
        (json!({"HealthCheckPath": "/", "Matcher": {"HttpCode": "200,400-404"}}), "80 healthy"),
        (json!({"Matcher": {"HttpCode": "204"}}), "80 unhealthy"),
    ] {
        let shop = Shop::serving(1, json!({})).await;
        let paths = vec!["/healthz".into(), "/api/*".into()];
        shop.aws.set_image("v1", Behaviour::Serves { paths, ports: vec![80, 8081] });
        let mut params = change.clone();
        params["TargetGroupArn"] = shop.blue.clone();
        shop.call("elbv2", "ModifyTargetGroup", params).await;
        sleep(MINUTE * 2 / 3).await;
        assert_eq!(shop.targets(&shop.blue).await, [state], "{change}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_deployment_replaces_a_task_while_the_new_one_is_stuck() {
    let shop = Shop::serving(2, json!({})).await;
    let tasks = shop.call("ecs", "ListTasks", json!({})).await;
    shop.aws.set_image("v2", Behaviour::ImageNotFound);
    shop.deploy("v2", &shop.blue, 80).await;
    shop.call("ecs", "StopTask", json!({"task": tasks["taskArns"][0]})).await;
    assert_eq!(shop.healthy(&shop.blue).await, 1);
    shop.until(async || shop.healthy(&shop.blue).await == 2).await;
    assert!(!shop.is_rolled_out().await);
}
