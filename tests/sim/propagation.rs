//! AWS takes a while to notice what was just created.

use crate::harness::*;

/// Refuses CreateService with `message` for a while, as ECS does until a change has spread.
async fn converges_after(message: &str, cause: &str) {
    let t = Test::start().await;
    let refusal = Fault::on("ecs", "CreateService").error("InvalidParameterException", message);
    let refusal = t.aws.inject(refusal);
    let web = t.service("web", "").await;

    let waiting = web.wait_for("the cause in status", |state| state.mentions(cause)).await;
    assert!(waiting.is("Reconciling"));
    t.eventually("retries", async || refusal.hits() >= 3).await;
    refusal.clear();
    web.ready().await;

    assert!(!web.history().iter().any(|state| state.is("Stalled")));
    assert!(t.aws.calls().action("Delete*").is_empty());
    assert_eq!(t.aws.calls().action("RegisterTaskDefinition").len(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_target_group_that_seems_unattached_is_waited_for() {
    let message = "The target group does not have an associated load balancer.";
    converges_after(message, "associated load balancer").await;
}

#[tokio::test(start_paused = true)]
async fn a_new_service_linked_role_is_waited_for() {
    let message = "Unable to assume the service linked role. \
                   Please verify that the ECS service linked role exists.";
    converges_after(message, "assume the service linked role").await;
}

#[tokio::test(start_paused = true)]
async fn tasks_that_cannot_yet_assume_a_new_role_are_waited_for() {
    let t = Test::start().await;
    t.aws.set_image("example/web:1", Behaviour::RoleNotAssumable);
    let web = t.service("web", "").await;

    web.wait_for("the cause in status", |state| state.mentions("assume the role")).await;
    t.drift_checks(1).await;
    t.aws.set_image("example/web:1", Behaviour::Healthy);
    web.ready().await;

    assert!(t.aws.calls().action("Delete*").is_empty());
    assert_eq!(t.aws.calls().action("RegisterTaskDefinition").len(), 1);
    t.finish().await;
}
