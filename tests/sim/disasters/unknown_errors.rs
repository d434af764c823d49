//! Nothing is concluded from an error code that the operator does not know.

use crate::harness::*;

const CODE: &str = "RegionUnderMaintenanceException";

#[tokio::test(start_paused = true)]
async fn an_unknown_code_stalls_a_write_and_proves_no_absence() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.secret("db", "password: hunter2").await;
    let refuse = |action| t.aws.inject(Fault::on("*", action).error(CODE, "Could not take hunter2 today"));
    let (secret, creation) = (refuse("CreateSecret"), refuse("CreateService"));
    let containers = |image| json!([{"name": "worker", "image": image, "envFrom": [{"secretRef": {"name": "db"}}]}]);
    let worker = t.worker("worker", json!({"containers": containers("example/worker:1")})).await;
    let stalls_on = async |action: &str| {
        worker.wait_for(action, |state| state.is_stalled_for("AwsError") && state.mentions(action)).await
    };

    let state = stalls_on("CreateSecret").await;
    assert!(state.mentions(CODE) && !state.mentions("hunter2"));
    secret.clear();
    stalls_on("CreateService").await;
    t.eventually("a retry", async || creation.hits() >= 2).await;
    creation.clear();
    let first = worker.ready().await;

    let update = refuse("UpdateService");
    worker.patch(json!({"containers": containers("example/worker:2")})).await;
    assert!(stalls_on("UpdateService").await.is("Available"));
    update.clear();
    assert_ne!(worker.ready().await.task_definition_arn(), first.task_definition_arn());
    assert!(t.aws.calls().action("De*").writes().is_empty());

    let mark = t.settle().await;
    let read = t.aws.inject(Fault::on("ecs", "DescribeServices").error("CellNotFoundException", "No such cell"));
    worker.wait_for("the failed read", |state| state.mentions("CellNotFoundException")).await;
    read.clear();
    worker.ready().await;
    t.assert_no_aws_writes_since(&mark);
    assert!(worker.history().iter().all(|state| state["status"]["lastFailure"].is_null()));
    t.finish().await;
}
