//! The finalizer tears down in reverse order, for as long as it takes.

use std::time::Duration;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn resources_go_in_reverse_order() {
    let t = Test::start().await;
    let shop = t.full_stack().await.service;
    shop.patch("logs: {retainOnDelete: false}").await;
    shop.ready().await;
    let mark = t.settle().await;

    shop.delete().await;
    t.nothing_left().await;

    let order = [
        ("DeleteService", "DeleteTargetGroup"),
        ("DeleteService", "DeleteSecurityGroup"),
        ("DeleteService", "DeleteRole"),
        ("DeleteService", "DeleteLogGroup"),
        ("DeleteService", "DeleteCluster"),
        ("DeleteRule", "DeleteTargetGroup"),
        ("DeleteRule", "DeleteLoadBalancer"),
        ("ChangeResourceRecordSets", "DeleteLoadBalancer"),
    ];
    t.assert_order_since(&mark, &order);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_held_security_group_is_named_and_waited_for() {
    let t = Test::start().await;
    let web = t.service("web", "").await;
    let group = web.ready().await.resource("SecurityGroup");
    t.aws.hold_security_group(&group.id);

    web.start_deleting().await;

    let blocked = web.reason("DeletionBlocked").await;
    assert!(blocked.mentions(&group.id) || blocked.mentions(&group.name));
    t.eventually("further attempts", async || {
        t.aws.calls().action("DeleteSecurityGroup").mentioning(&group.id).len() >= 3
    })
    .await;
    assert!(web.get().await.has_finalizer());

    t.aws.release_security_group(&group.id);
    web.gone().await;
    t.nothing_left().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn roles_and_logs_outlive_the_tasks() {
    let t = Test::start().await;
    // It keeps the cluster, without which the other could not be looked at.
    t.worker("neighbour", "").await.ready().await;
    let worker = t.worker("worker", "").await;
    let state = worker.ready().await;
    t.aws.configure(|aws| aws.service_draining = Duration::from_secs(180));
    let mark = t.mark();

    worker.start_deleting().await;

    t.eventually("the service to drain", async || {
        let writes = t.writes_since(&mark);
        let is_inactive = t.ecs_service(&state).await["status"] == "INACTIVE";
        let too_early = writes.iter().any(|call| call.service == "iam" || call.service == "logs");
        assert!(is_inactive || !too_early, "while the tasks still ran:\n{writes}");
        is_inactive
    })
    .await;
    worker.gone().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn deleting_and_applying_again_at_once_makes_one_new_service() {
    let t = Test::start().await;
    let web = t.service("web", "").await;
    let old = web.ready().await;
    t.aws.configure(|aws| aws.service_draining = Duration::from_secs(120));
    let mark = t.mark();

    web.delete().await;
    let new = t.service("web", "").await.ready().await;

    assert_ne!(new.uid(), old.uid());
    assert_eq!(t.writes_since(&mark).action("CreateService").succeeded().len(), 1);
    assert_eq!(t.snapshot().await.of_kind("Service").len(), 1);
    assert!(!web.history().iter().any(|s| s.uid() == new.uid() && s.is("Stalled")));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_namesake_that_still_drains_is_waited_for() {
    let t = Test::start().await;
    let worker = t.worker("worker", "").await;
    let old = worker.ready().await;
    t.aws.configure(|aws| aws.service_draining = Duration::from_secs(180));
    worker.start_deleting().await;
    let is_draining = async || t.ecs_service(&old).await["status"] == "DRAINING";
    t.eventually("the service to be DRAINING", is_draining).await;
    let mark = t.mark();

    worker.remove_finalizers().await;
    worker.gone().await;
    let new = t.worker("worker", "").await.ready().await;

    assert_eq!(t.ecs_service(&new).await["status"], "ACTIVE");
    assert_eq!(t.writes_since(&mark).action("CreateService").succeeded().len(), 1);
    assert!(!worker.history().iter().any(|s| s.uid() == new.uid() && s.is("Stalled")));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn what_is_already_gone_counts_as_deleted() {
    let t = Test::start().await;
    let stack = t.full_stack().await;
    let state = stack.service.ready().await;
    t.settle().await;
    // Paused rather than stopped, so that it wakes up believing that everything still exists.
    t.operator().pause();
    t.delete_stack_by_hand(&state, &stack.zone_id).await;

    stack.service.start_deleting().await;
    t.operator().resume();

    stack.service.gone().await;
    t.nothing_left().await;
    t.finish().await;
}
