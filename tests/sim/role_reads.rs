//! Listing all of an account's roles may be denied or slow, and nothing depends on it.

use crate::harness::*;

const LISTING: &str = "GetAccountAuthorizationDetails";

#[tokio::test(start_paused = true)]
async fn roles_are_read_one_by_one_in_a_small_fleet_and_when_the_listing_fails() {
    let t = Test::start().await;
    t.aws.deny(&format!("iam:{LISTING}"));
    let listings = || t.aws.calls().action(LISTING).len();
    let first = t.worker("first", "").await;
    let role = first.ready().await.resource("ExecutionRole").name;
    let is_repaired = async || !t.role_statements(&role).await.is_empty();
    t.drift_checks(2).await;
    assert_eq!(listings(), 0);

    let mut fleet = Vec::new();
    for number in 0..10 {
        fleet.push(t.worker(&format!("worker{number}"), "").await);
    }
    for worker in &fleet {
        worker.ready().await;
    }
    t.eventually("a listing to be tried", async || listings() > 0).await;
    t.delete_role_policies(&role).await;
    t.eventually("a repair with the listing denied", is_repaired).await;
    assert!(!first.history().iter().any(|state| state.is("Stalled")));
    t.cli("orphans").await.success();

    t.kill_operators();
    t.aws.allow(&format!("iam:{LISTING}"));
    let hanging = t.aws.inject(Fault::on("iam", LISTING).hang());
    t.start_operator().await;
    t.within_timeout("a listing", hanging.reached()).await;
    t.delete_role_policies(&role).await;
    t.eventually("a repair with the listing hanging", is_repaired).await;
    t.finish().await;
}
