//! Who may write: one replica of a Kubernetes cluster, and one cluster of an installation.

use crate::harness::*;

async fn until_logged(t: &Test, replica: &Replica, line: &str) {
    t.eventually(format!("the log to say {line:?}"), async || replica.log().contains(line)).await;
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_from_a_paused_leader_which_then_writes_nothing() {
    let t = Test::setup().values("leaderElection: true").start().await;
    let first = t.operator();
    until_logged(&t, &first, "became the leader").await;
    let standby = t.start_operator().await;

    // It is paused between two calls, and its next would give the role a policy.
    let held = t.aws.inject(Fault::on("iam", "CreateRole").times(1).hold_after());
    let worker = t.worker("worker", "").await;
    t.within_timeout("CreateRole", held.reached()).await;
    // No other write may be on its way.
    t.settle().await;
    first.pause();
    held.release();
    until_logged(&t, &standby, "became the leader").await;
    worker.ready().await;
    t.environment_named("default").ready().await;

    let mark = t.settle().await;
    first.resume();
    until_logged(&t, &first, "lost the lease").await;
    t.drift_checks(1).await;
    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_from_the_api_server_writes_nothing_until_it_is_back() {
    let t = Test::setup().values("leaderElection: true").start().await;
    let worker = t.worker("worker", "replicas: 1").await;
    let state = worker.ready().await;
    let mark = t.settle().await;

    t.stop_api_server();
    until_logged(&t, &t.operator(), "lost the lease").await;
    t.call_on_service(&state, "UpdateService", "desiredCount: 3").await;
    let attempts = || t.operator().log().matches("could not reach the lease").count();
    let so_far = attempts();
    t.eventually("the outage to last", async || attempts() >= so_far + 5).await;
    t.assert_no_aws_writes_since(&mark);
    assert!(t.operator().answers("/healthz").await);

    t.start_api_server();
    t.eventually("the drift to be repaired", async || t.ecs_service(&state).await["desiredCount"] == 1).await;
    worker.ready().await;
    assert_eq!(t.writes_since(&mark).actions(), ["UpdateService"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_second_cluster_only_reads_until_it_takes_over_and_then_the_first_does() {
    let old = Test::start().await;
    let before = old.service("web", "replicas: 1").await.ready().await;
    let mark = old.settle().await;

    let new = old.second_cluster().start().await;
    let environment = new.environment_named("default");
    environment.stalled("Conflict").await;
    let report = new.cli("orphans").await.success();
    assert!(report.contains("default/web") && report.contains("Another Kubernetes cluster"), "{report}");
    for name in ["web", "newcomer"] {
        let service = new.service(name, "replicas: 2").await;
        assert!(service.stalled("Conflict").await.mentions("take-over"));
        service.delete().await;
    }
    let web = new.service("web", "replicas: 2").await;
    web.stalled("Conflict").await;
    old.assert_no_aws_writes_since(&mark);

    environment.annotate("take-over", "1").await;
    assert_eq!(web.ready().await.resources(), before.resources());
    environment.ready().await;
    old.environment_named("default").stalled("Conflict").await;
    old.service_named("web").stalled("Conflict").await;
    new.eventually("the new count", async || new.ecs_service(&before).await["desiredCount"] == 2).await;

    let mark = new.settle().await;
    old.service_named("web").delete().await;
    old.environment_named("default").delete().await;
    new.assert_no_aws_writes_since(&mark);
    new.finish().await;
    old.finish().await;
}
