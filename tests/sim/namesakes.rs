//! Something with a name like ours is not ours.

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn a_longer_log_group_name_and_a_group_in_another_vpc_are_left_alone() {
    let t = Test::start().await;
    // Names are deterministic, so a first life shows what they will be.
    let api = t.service("api", "").await;
    let first = api.ready().await;
    let (logs, group) = (first.resource("LogGroup").name, first.resource("SecurityGroup").name);
    api.delete().await;
    t.nothing_left().await;

    let old_logs = json!({"logGroupName": format!("{logs}-old")});
    t.foreign_call("logs", "CreateLogGroup", old_logs).await;
    let other_vpc = t.create_vpc("10.9.0.0/16").await;
    let namesake = t.create_security_group(&other_vpc, &group).await;
    let mark = t.mark();

    let state = t.service("api", "").await.ready().await;

    assert_eq!(state.resource("LogGroup").name, logs);
    assert!(t.owned_by("default/api").await.find("LogGroup", &logs).is_some());
    assert_eq!(state.resource("SecurityGroup").name, group);
    assert_ne!(state.id("SecurityGroup"), namesake);
    assert!(t.writes_since(&mark).mentioning(&namesake).is_empty());
    t.finish().await;
}
