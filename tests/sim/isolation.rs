//! One object's trouble is its own.

use crate::harness::*;

fn with_finalizer(manifest: Value) -> Value {
    merged(manifest, json!({"metadata": {"finalizers": [format!("{GROUP}/finalizer")]}}))
}

#[tokio::test(start_paused = true)]
async fn a_refused_copy_with_the_finalizer_holds_up_no_clean_up() {
    let t = Test::start().await;
    let environment = t.environment_named("default");
    let web = t.service("web", "").await;
    web.ready().await;
    let copy = t.apply(with_finalizer(Test::service_manifest("copy", "routes: [{paths: [/web]}]"))).await;
    copy.stalled("Conflict").await;
    copy.patch("routes: [{listenerPort: 81}]").await;
    copy.stalled("PolicyDenied").await;

    web.delete().await;

    t.nothing_left().await;
    environment.delete().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn pruning_that_is_held_for_a_running_service_says_so() {
    let t = Test::start().await;
    let environment = t.environment_named("default");
    let web = t.service("web", "deletionPolicy: Retain").await;
    web.ready().await;
    web.delete().await;
    let mark = t.settle().await;

    t.apply(with_finalizer(Test::service_manifest("web", "routes: [{listenerPort: 81}]"))).await;

    let held = environment.wait_for("PruningHeld", |it| it.is("PruningHeld")).await;
    assert!(held.mentions("default/web"));
    t.service("web", "").await.ready().await;
    environment.wait_for("pruning to go on", |it| !it.is("PruningHeld")).await;
    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_that_cannot_be_as_its_spec_says_stops_no_other() {
    let t = Test::start().await;
    let inside = t.service("inside", "routes: [{loadBalancer: internal}]").await;
    inside.ready().await;
    let mark = t.settle().await;

    let subnet = t.subnets_of(&t.default_vpc().await).await.remove(0);
    let balancers = json!([{"name": "public"}, {"name": "internal", "subnets": {"ids": [subnet]}}]);
    let environment = t.environment("default", json!({"loadBalancers": balancers})).await;
    assert!(environment.stalled("InvalidSpec").await.mentions("two zones"));
    t.settle().await;
    t.assert_no_aws_writes_since(&mark);

    let outside = t.service("outside", "").await;
    outside.ready().await;
    outside.delete().await;
    t.eventually("the other to go", async || t.snapshot().await.of_kind("LoadBalancer").len() == 1).await;
    inside.set_image("example/web:2").await;
    inside.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_typo_in_one_load_balancer_holds_up_only_what_is_new_on_it() {
    let t = Test::start().await;
    let inside = t.service("inside", "routes: [{loadBalancer: internal}]").await;
    inside.ready().await;
    let mark = t.settle().await;

    let mistyped = json!({
        "name": "internal",
        "attributes": {"idle_timeout.timeout_seconds": "5m"},
        "certificateArns": ["arn:aws:acm:us-east-1:111111111111:wildcard"],
    });
    let environment = t.environment("default", json!({"loadBalancers": [{"name": "public"}, mistyped]})).await;
    let field = "spec.loadBalancers[1].attributes";
    assert!(environment.stalled("InvalidSpec").await.mentions(field));
    let newcomer = t.service("newcomer", "routes: [{loadBalancer: internal, paths: [/new]}]").await;
    assert!(newcomer.stalled("PreflightFailed").await.mentions(field));
    t.settle().await;
    t.assert_no_aws_writes_since(&mark);

    t.service("outside", "").await.ready().await;
    inside.patch("replicas: 2").await;
    inside.wait_for("what serves to be scaled", |state| state["status"]["readyReplicas"] == 2).await;
    inside.set_image("example/web:2").await;
    t.serves(&inside.ready().await, "example/web:2").await;
    let doctor = t.cli("doctor default").await;
    assert_shows(&doctor.stdout, &[field, "permissions for"]);

    t.environment("default", "").await.ready().await;
    newcomer.ready().await;
    inside.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_environment_belongs_to_the_one_installation_that_uses_it() {
    let t = Test::setup().values("watchNamespaces: [shop, blog]").without_operator().start().await;
    let environment = t.environment_named("default");
    t.start_installation("first", "shop").await;
    environment.ready().await;
    t.start_installation("second", "blog").await;

    let blog = t.worker("blog/worker", "").await;
    blog.ready().await;
    let shop = t.worker("shop/worker", "").await;
    assert!(shop.stalled("Conflict").await.mentions("installation second"));
    t.assert_quiet().await;
    assert_eq!(environment.get().await["status"]["installationId"], "second");

    blog.delete().await;
    shop.ready().await;
    assert_eq!(environment.get().await["status"]["installationId"], "first");
    t.finish().await;
}
