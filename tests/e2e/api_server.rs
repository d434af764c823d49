//! What only a real API server can show: the CRDs' rules, how it stores objects, and what deleting a CRD does.

use crate::harness::shop::Shop;
use crate::harness::*;

#[tokio::test]
async fn what_the_schema_can_tell_is_refused_at_apply() {
    let t = Test::setup().without_operator().start().await;

    for (spec, field) in [
        ("containers: [{name: web, image: a}, {name: web, image: b}]", "containers"),
        ("containers: []", "containers"),
        ("containers: [{name: web}]", "image"),
        ("containers: [{name: web, image: a, ports: [{containerPort: 70000}]}]", "containerPort"),
        ("replicas: -1", "replicas"),
        ("memory: 4294967296", "memory"),
        ("memory: 4294967296Mi", "memory"),
        ("cpu: -4294967296", "cpu"),
        ("routes: [{port: 4294967296}]", "port"),
        ("routes: [{healthCheck: {port: 4294967296}}]", "port"),
        ("discovery: {port: 4294967296}", "port"),
        ("healthCheckGracePeriodSeconds: 4294967296", "healthCheckGracePeriodSeconds"),
        ("desiredCount: 2", "desiredCount"),
        ("launchType: LAMBDA", "FARGATE"),
        ("healthCheckGracePeriodSeconds: -1", "healthCheckGracePeriodSeconds"),
        (
            "{launchType: FARGATE, capacityProviderStrategy: [{capacityProvider: FARGATE_SPOT}]}",
            "capacityProviderStrategy",
        ),
    ] {
        let refusal = t.try_apply(Test::service_manifest("web", spec)).await.err();
        assert!(refusal.as_ref().is_some_and(|r| r.contains(field)), "{spec}: {refusal:?}");
    }
    assert!(t.try_apply(Test::service_manifest(&"a".repeat(64), "")).await.is_err());

    let web = t.service("web", "").await;
    let refusal = web.try_patch("environmentName: other").await.unwrap_err();
    assert!(refusal.contains("environmentName"), "{refusal}");
    t.finish().await;
}

#[tokio::test]
async fn applying_the_same_manifest_again_changes_nothing() {
    let t = Test::start().await;
    let web = t.service("web", "replicas: 2").await;
    let before = web.ready().await;
    let mark = t.settle().await;

    for _ in 0..20 {
        t.service("web", "replicas: 2").await;
    }
    t.drift_checks(1).await;

    t.assert_no_writes_since(&mark);
    let after = web.get().await;
    assert_eq!(after.generation(), before.generation());
    let managers = items(&after["metadata"]["managedFields"]).iter();
    let of_spec = managers.filter(|entry| entry["fieldsV1"].get("f:spec").is_some());
    assert_eq!(Vec::from_iter(of_spec.map(|entry| &entry["manager"])), ["test"]);
    t.finish().await;
}

#[tokio::test]
async fn a_revision_with_any_text_is_recorded_and_read_back_after_a_restart() {
    let t = Test::start().await;
    let script = "a && b < c > d %26 \"é\" \\x\u{2028}y";
    let containers = json!([{"name": "worker", "image": "example/worker:1", "args": [script]}]);
    let state = t.worker("worker", json!({"containers": containers})).await.ready().await;
    assert_eq!(t.task_definition(&state).await["containerDefinitions"][0]["command"], json!([script]));

    let mark = t.settle().await;
    t.restart_operator().await;
    t.drift_checks(2).await;
    t.assert_no_writes_since(&mark);
    t.finish().await;
}

#[tokio::test]
async fn a_service_whose_spec_cannot_be_read_is_deleted_as_its_policy_says() {
    let t = Test::start().await;
    let (doomed, retained) = (t.worker("doomed", "").await, t.worker("retained", "deletionPolicy: Retain").await);
    doomed.ready().await;
    retained.ready().await;
    // As with a CRD from before its numbers had bounds.
    t.spoil_cluster();
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/memory";
    let patch = json!([{"op": "replace", "path": path, "value": {"x-kubernetes-int-or-string": true}}]);
    t.kubectl(&format!("patch crd ecsservices.{GROUP} --type=json -p {patch}")).await.success();

    for service in [&doomed, &retained] {
        t.eventually("the new schema", async || service.try_patch("memory: 4294967296").await).await;
        service.stalled("InvalidSpec").await;
        service.delete().await;
    }

    assert!(t.owned_by("default/doomed").await.iter().all(holds_old_logs));
    assert_eq!(t.owned_by("default/retained").await.of_kind("Service").len(), 1);
    t.worker("retained", "").await.ready().await;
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

    t.kubectl(&format!("delete crd ecsservices.{GROUP} --timeout=3m")).await.success();
    // The environment now has no service left that needs anything.
    let since = t.mark();
    t.eventually("three checks of what it shares", async || {
        shop.environment.reconcile().await;
        t.calls_since(&since).action("DescribeLoadBalancers").len() >= 3
    })
    .await;
    // This ends only once the operator has let the environment go.
    t.kubectl(&format!("delete crd ecsenvironments.{GROUP} --timeout=3m")).await.success();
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
