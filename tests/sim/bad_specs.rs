//! A bad spec is refused with the field and the valid choices, and harms nobody.

use crate::harness::*;

/// Expects the API server or else the operator to refuse `spec`, naming all of `expected`.
async fn assert_refused(t: &Test, name: &str, spec: &str, expected: &[&str]) {
    assert_shows(&t.refusal_of(Test::service_manifest(name, spec)).await, expected);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_work_is_refused_with_the_choices_while_other_services_carry_on() {
    let t = Test::start().await;

    assert_refused(&t, "size", "{cpu: 256, memory: 8Gi}", &["memory", "512", "1024", "2048"]).await;
    assert_refused(&t, "cpu", "cpu: 300", &["cpu", "256", "512"]).await;
    assert_refused(&t, "port", "routes: [{port: grpc}]", &["routes[0].port", "http"]).await;
    assert_refused(&t, "number", "routes: [{port: 9999}]", &["routes[0].port", "8080"]).await;
    assert_refused(&t, "balancer", "routes: [{loadBalancer: edge}]", &["loadBalancer", "public"]).await;
    assert_refused(&t, "logs", "logs: {retentionDays: 2}", &["retentionDays", "30"]).await;
    let slow = "containers: [{name: web, image: a, ports: [containerPort: 80], stopTimeout: 600}]";
    assert_refused(&t, "slow", slow, &["containers[0].stopTimeout", "120"]).await;
    t.settle().await;
    assert_eq!(t.aws.calls().writes().actions(), [""; 0]);

    t.service("good", "").await.ready().await;
    t.service("size", "{cpu: 256, memory: 2Gi}").await.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_edit_leaves_the_running_service_alone() {
    let t = Test::start().await;
    // Drift checks go on only for a service whose spec is valid.
    t.worker("bystander", "").await.ready().await;
    let web = t.service("web", "").await;
    let before = web.ready().await;
    let mark = t.settle().await;

    web.patch("routes: [{port: grpc}]").await;
    let state = web.stalled("InvalidSpec").await;
    t.drift_checks(2).await;

    t.assert_no_aws_writes_since(&mark);
    assert!(state.is("Available"));
    assert_eq!(state.task_definition_arn(), before.task_definition_arn());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_probable_mistake_is_a_warning_everywhere_until_it_is_mended() {
    let t = Test::start().await;
    let spec = "{replicas: 1, autoscaling: {minReplicas: 1, maxReplicas: 2}}";
    let warnings = ["spec.replicas: it is ignored", "spec.autoscaling: it has no target"];
    let worker = t.worker("worker", spec).await;

    let state = worker.ready().await;
    let check = state.condition("PreflightPassed");
    assert_eq!((check.status.as_str(), check.reason.as_str()), ("True", "Warning"));
    assert_shows(&check.message, &warnings);
    assert_eq!(worker.event("Warning", warnings[0]).await.r#type, "Warning");
    assert_shows(&t.cli("status worker").await.success(), &warnings);
    let manifest = worker.get().await.to_string();
    for command in ["validate -", "plan -"] {
        assert_shows(&t.cli_with_input(command, &manifest).await.success(), &warnings);
    }

    // Neither field is part of a revision, so this edit runs no preflight.
    worker.patch("{replicas: null, autoscaling: {cpuPercent: 60}}").await;
    assert_eq!(worker.ready().await.condition("PreflightPassed").reason, "Passed");
    t.finish().await;
}
