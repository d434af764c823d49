//! `healthCheckGracePeriodSeconds`.

use crate::harness::*;

const FIELD: &str = "healthCheckGracePeriodSeconds";

#[tokio::test(start_paused = true)]
async fn it_is_set_changed_and_reset() {
    let t = Test::start().await;
    let plain = t.service("plain", "").await;
    let web = t.service("web", json!({FIELD: 120})).await;
    let grace = async |of: &Object| t.ecs_service(&of.ready().await).await[FIELD].take();
    assert_eq!(grace(&plain).await, 60);
    assert_eq!(grace(&web).await, 120);
    assert_eq!(t.aws.calls().action("UpdateService").len(), 0);

    web.patch(json!({FIELD: 15})).await;
    assert_eq!(grace(&web).await, 15);

    web.patch(json!({FIELD: null})).await;
    assert_eq!(grace(&web).await, grace(&plain).await);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn without_a_load_balancer_it_is_sent_only_when_asked_for() {
    let t = Test::start().await;
    let worker = t.worker("worker", "").await;
    worker.ready().await;
    worker.set_image("example/worker:2").await;
    worker.ready().await;
    assert!(t.aws.calls().mentioning(FIELD).is_empty());

    worker.patch(json!({FIELD: 30})).await;

    assert_eq!(t.ecs_service(&worker.ready().await).await[FIELD], 30);
    t.finish().await;
}
