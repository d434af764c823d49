//! Probes.

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn it_is_alive_but_not_ready_until_it_has_reached_the_api_server() {
    let t = Test::setup().without_operator().start().await;
    t.stop_api_server();

    let operator = t.spawn_operator();
    t.eventually("the liveness probe", async || operator.answers("/healthz").await).await;
    assert!(!operator.answers("/readyz").await);

    t.start_api_server();
    t.eventually("the readiness probe", async || operator.answers("/readyz").await).await;
    t.finish().await;
}
