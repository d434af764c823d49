//! The harness catches what it claims to.

use crate::harness::invariants::broken;
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn a_leak_and_a_changed_or_deleted_foreign_resource_are_caught() {
    let t = Test::setup().without_operator().start().await;
    let create = async |name: &str| t.call("logs", "CreateLogGroup", format!("logGroupName: {name}")).await;
    create("changed").await;
    create("deleted").await;
    t.worker("worker", "").await;
    t.foreign(create("late")).await;
    assert_eq!(t.differences_from_baseline().await, [""; 0]);

    create("leaked").await;
    t.call("logs", "DeleteLogGroup", "logGroupName: deleted").await;
    t.call("logs", "PutRetentionPolicy", "{logGroupName: changed, retentionInDays: 1}").await;

    let differences = t.differences_from_baseline().await;
    let verbs = differences.iter().filter_map(|line| line.split(' ').next());
    assert_eq!(Vec::from_iter(verbs), ["changed", "deleted", "leaked"]);
    t.abandon();
}

#[test]
fn a_contradictory_status_is_caught() {
    let state = "
        kind: EcsEnvironment
        metadata: {generation: 2}
        status:
          observedGeneration: 2
          conditions:
            - {type: Ready, status: 'True', reason: Fine, observedGeneration: 1}
            - {type: Stalled, status: 'False', reason: Fine}";

    assert_eq!(
        broken(&State(state.into_value()), None),
        ["conditions are written together with observedGeneration", "Reconciling and Stalled are absent when false"]
    );
}
