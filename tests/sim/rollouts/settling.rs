//! An edit of a service that has a ConfigMap waits for the rest of its `apply`. Nothing else does.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::configuration::{container, rolls_once};
use crate::harness::*;

/// How long a revision that is made of several objects has to stay the same.
const SETTLING: Duration = Duration::from_secs(3);

async fn worker_with_config_map(t: &Test) -> Object<'_> {
    t.config_map("settings", "LEVEL: info").await;
    t.worker("worker", container("envFrom: [{configMapRef: {name: settings}}]")).await
}

/// It grows with each admission, also that of a revision which has served before.
fn newest_revision(t: &Test) -> Option<i64> {
    t.api_server().objects("controllerrevisions").iter().filter_map(|it| it["revision"].as_i64()).max()
}

/// Edits the ConfigMap too often for it to settle, until a revision is admitted or two minutes have passed.
async fn is_admitted_amid_edits(t: &Test) -> bool {
    let before = newest_revision(t);
    for edit in 0..120 {
        t.config_map("settings", format!("LEVEL: level-{edit}")).await;
        sleep(SETTLING / 3).await;
        if newest_revision(t) != before {
            return true;
        }
    }
    false
}

#[tokio::test(start_paused = true)]
async fn a_first_revision_does_not_wait() {
    let t = Test::start().await;
    let worker = worker_with_config_map(&t).await;

    assert!(is_admitted_amid_edits(&t).await);
    worker.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_waits_until_no_other_follows() {
    let t = Test::start().await;
    let worker = worker_with_config_map(&t).await;

    rolls_once(&t, &worker, async { assert!(!is_admitted_amid_edits(&t).await) }).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_wait() {
    let t = Test::start().await;
    let worker = worker_with_config_map(&t).await;
    rolls_once(&t, &worker, t.config_map("settings", "LEVEL: debug")).await;
    t.settle().await;
    let (before, asked) = (newest_revision(&t), Instant::now());

    t.cli("rollback worker").await.success();
    sleep_until(asked + SETTLING).await;

    assert!(newest_revision(&t) > before);
    worker.reason("Pinned").await;
    t.finish().await;
}
