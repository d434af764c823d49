//! Kubernetes loses what it knew, while the services in AWS are meant to carry on.

use super::shop::{Shop, force_away};
use crate::harness::*;

#[tokio::test]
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

#[tokio::test]
async fn deleting_the_crds_keeps_the_fleet_and_deleting_a_namespace_does_not() {
    let t = Test::setup().values("readSecrets: true").controller_manager().start().await;
    let namespace = t.namespace("team", "").await;
    let shop = Shop::prepare(&t, "team/shop").await;
    shop.create().await;
    let before = shop.settled().await;
    let mark = t.mark();

    // Between the two, the environment has no service left that needs anything.
    for kind in ["ecsservices", "ecsenvironments"] {
        t.kubectl(&format!("delete crd {kind}.{GROUP} --timeout=3m")).await.success();
        t.settle().await;
    }
    let upgrade = "upgrade ecs-operator charts/ecs-operator --namespace ecs-operator --reset-then-reuse-values";
    t.helm(&format!("{upgrade} --set defaultEnvironment.create=false")).await.success();
    t.kubectl("wait --for condition=Established --timeout=3m --filename crds").await.success();
    shop.apply_environment().await;
    shop.create().await;
    shop.returns_to(&before).await;
    t.assert_no_aws_writes_since(&mark);

    // The operator is away until the Secret and the revisions are gone, and no event can be recorded.
    t.kill_operators();
    namespace.start_deleting().await;
    t.eventually("the namespace to be emptied", async || {
        t.kubectl("get secrets,controllerrevisions --namespace team --output name").await.success().is_empty()
    })
    .await;
    t.start_operator().await;
    shop.service.gone().await;
    t.nothing_left().await;
    t.finish().await;
}
