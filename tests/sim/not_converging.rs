//! A write that AWS accepts and never shows is reported, and holds up nothing else.

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn it_is_made_three_times_and_releases_and_scaling_go_on() {
    let t = Test::start().await;
    let fault = t.aws.inject(Fault::on("ecs", "DescribeServices").misreport("propagateTags", json!("NONE")));
    let worker = t.worker("worker", "").await;

    let state = worker.stalled("NotConverging").await;
    assert!(state.mentions(r#"propagateTags as "NONE" in place of "SERVICE""#), "{:?}", state.conditions());
    assert_eq!(t.aws.calls().action("UpdateService").len(), 3);

    worker.patch("{replicas: 2, containers: [{name: worker, image: 'example/worker:2'}]}").await;
    t.serves(&state, "example/worker:2").await;
    worker.wait_for("two tasks", |it| it["status"]["readyReplicas"] == 2).await;
    t.aws.set_image("example/worker:3", Behaviour::Exit(1));
    worker.set_image("example/worker:3").await;
    worker.wait_for("a rollback", |it| it.is_current() && it.mentions("Rolled back to revision 2")).await;

    fault.clear();
    worker.set_image("example/worker:2").await;
    worker.ready().await;
    t.finish().await;
}
