//! Kubernetes loses what it knew, while the services in AWS are meant to carry on.

use crate::harness::shop::{Shop, force_away};
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn wiped_status_a_restored_backup_and_a_stale_deletion_cause_no_write() {
    let t = Test::setup().values("readSecrets: true").start().await;
    let shop = Shop::prepare(&t, "shop").await;
    let certificate = t.create_certificate("blog.example.com").await;
    let blog_spec = json!({"routes": [{"hosts": ["blog.example.com"], "certificateArns": [certificate]}]});
    shop.create().await;
    let blog = t.service("blog", blog_spec.clone()).await;
    let original = blog.ready().await;
    let before = shop.settled().await;
    let mark = t.mark();
    let all_is_as_before = async |after: &str| {
        blog.ready().await;
        shop.returns_to(&before).await;
        let writes = t.writes_since(&mark);
        assert!(writes.is_empty(), "after {after}:\n{writes}");
    };

    for object in [&shop.environment, &shop.service, &blog] {
        object.wipe_status().await;
    }
    all_is_as_before("wiping status").await;

    force_away(&shop.environment).await;
    shop.service.reason("EnvironmentNotFound").await;
    shop.apply_environment().await;
    all_is_as_before("losing the environment").await;

    // It wakes up to the deletion of an object whose namesake now owns everything.
    t.operator().pause();
    force_away(&shop.service).await;
    shop.create().await;
    t.operator().resume();
    all_is_as_before("a stale deletion").await;

    // A restore brings objects back one by one, with new UIDs and with their finalizers.
    t.kill_operators();
    shop.apply_secret().await.delete().await;
    for object in [&shop.service, &blog, &shop.environment] {
        force_away(object).await;
    }
    t.start_operator().await;
    shop.apply_environment().await;
    t.settle().await;
    shop.create().await;
    shop.service.reason("ConfigNotFound").await;
    shop.apply_secret().await;
    shop.service.ready().await;
    t.settle().await;
    let mut restored = Test::service_manifest("blog", blog_spec);
    restored["metadata"]["finalizers"] = original["metadata"]["finalizers"].clone();
    assert_ne!(t.apply(restored).await.ready().await.uid(), original.uid());
    all_is_as_before("a restore").await;
    t.finish().await;
}
