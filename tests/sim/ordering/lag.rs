//! Reads and writes that are not when they seem to be.

use super::*;
use crate::simulation::SimulationSetup;

const WORKER: &str = "routes: []";

#[tokio::test(start_paused = true)]
async fn nothing_leaks_when_reads_lag_for_fifty_seconds_after_a_crash() {
    let sim = Simulation::start().await;
    sim.inject(Fault::on("ec2", "DescribeSecurityGroups").lag(Duration::from_secs(50)), Duration::from_mins(10));
    sim.kill_operator_after("CreateSecurityGroup");
    let web = sim.service(WEB, WORKER).await;
    sim.until("the crash", || !sim.operator_is_running()).await;

    web.start_deleting().await;
    sim.rest().await;

    assert!(sim.t.owned_by(WEB).await.of_kind("SecurityGroup").is_empty(), "the security group was left behind");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn nothing_leaks_when_a_write_lands_late_during_a_deletion() {
    // The write lands at each stage of the deletion, and after what would be its end.
    for seconds in [2, 6, 12, 20] {
        let sim = Simulation::start().await;
        sim.rest().await;
        let lateness = Duration::from_secs(seconds);
        let creation = sim.inject(Fault::on("ec2", "CreateSecurityGroup").land_late(lateness), Duration::from_mins(1));
        let web = sim.service(WEB, WORKER).await;
        sim.t.within_timeout("the creation", creation.reached()).await;

        web.start_deleting().await;
        sim.rest().await;

        assert!(sim.t.owned_by(WEB).await.of_kind("SecurityGroup").is_empty(), "it leaked after {seconds} s");
        sim.delete_everything().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_is_as_old_as_its_beginning() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, "routes: [{paths: [/a]}]").await;
    // This reply shows the rule as it was before the edit, and arrives after it.
    let read = sim.inject(Fault::on("elbv2", "DescribeRules").times(1).hold_after(), Duration::from_mins(7));
    sim.t.within_timeout("a drift check", read.reached()).await;
    let mark = sim.t.mark();
    sim.service(WEB, "routes: [{paths: [/b]}]").await;
    sim.pass(Duration::from_secs(10)).await;
    read.release();

    assert_eq!(sim.outcome(WEB).await, "Ready");
    assert_eq!(sim.t.writes_since(&mark).action("ModifyRule").len(), 1);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_read_that_a_newer_one_overtakes_loses_no_wake_up() {
    // No interval ends in time to make up for a lost wake-up.
    let values = json!({"statusInterval": "1h", "driftInterval": "6h"});
    let sim = SimulationSetup { values, ..SimulationSetup::default() }.start().await;
    sim.environment("default", "").await;
    let web = sim.deploy(WEB, WORKER).await;
    let read = sim.t.aws.inject(Fault::on("ecs", "DescribeServices").times(1).hold_after());
    web.annotate("reconcile", "1").await;
    sim.t.within_timeout("the read", read.reached()).await;

    web.set_image("example/web:2").await;
    sim.pass(Duration::from_secs(10)).await;
    read.release();
    sim.pass(Duration::from_mins(5)).await;

    assert!(sim.state(WEB).is_ready());
    assert_eq!(sim.running(WEB), ["example/web:2"]);
    sim.delete_everything().await;
}
