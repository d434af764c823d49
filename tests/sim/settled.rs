//! A settled service causes no write, and a small edit causes few.

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn defaults_and_order_that_aws_adds_are_not_drift() {
    let t = Test::start().await;
    let spec = "
        cpu: 0.5 vCPU
        memory: 1 GB
        containers:
          - name: web
            image: example/web:1
            ports: [{containerPort: 8080}]
            env: [{name: ZONE, value: z}, {name: ALPHA, value: a}, {name: MID, value: m}]
            healthCheck: {command: [CMD, /bin/check]}
          - {name: agent, image: example/agent:1}";
    let web = t.service("web", spec).await;
    web.ready().await;
    let mark = t.settle().await;

    t.drift_checks(20).await;
    t.restart_operator().await;
    t.drift_checks(3).await;

    t.assert_no_writes_since(&mark);
    assert_eq!(t.aws.calls().action("RegisterTaskDefinition").len(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn every_kind_is_quiet_also_across_a_restart() {
    let t = Test::start().await;
    t.full_stack().await.service.ready().await;
    let mark = t.settle().await;

    t.drift_checks(2).await;
    t.restart_operator().await;
    t.drift_checks(2).await;

    t.assert_no_writes_since(&mark);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_image_is_one_registration_and_one_update() {
    // No drift check comes to the rescue: the edit itself must wake the operator.
    let t = Test::setup().values("driftInterval: 1d").start().await;
    let web = t.service("web", "").await;
    web.ready().await;
    let mark = t.settle().await;

    web.set_image("example/web:2").await;
    let state = web.ready().await;
    t.settle().await;

    let writes = t.writes_since(&mark);
    assert_eq!(writes.actions(), ["RegisterTaskDefinition", "UpdateService"]);
    assert_eq!(writes[1].params["taskDefinition"], state.task_definition_arn());
    t.finish().await;
}
