//! The API server goes away for minutes, in the middle of a creation and a deletion.

use std::time::Duration;

use crate::harness::*;
use crate::simulation::SimulationSetup;

/// Longer than every time-out and backoff of the operator's.
const OUTAGE: Duration = Duration::from_secs(240);

#[tokio::test(start_paused = true)]
async fn work_resumes_after_minutes_without_the_api_server() {
    let sim = SimulationSetup { values: json!({"leaderElection": true}), ..SimulationSetup::default() }.start().await;
    let t = &sim.t;
    sim.environment("default", "").await;
    let (staying, leaving) = (t.service("staying", "").await, t.service("leaving", "").await);
    let (before, _) = tokio::join!(staying.ready(), leaving.ready());
    let held = ["CreateTargetGroup", "DeleteRule"].map(|it| t.aws.inject(Fault::on("elbv2", it).times(1).hold_after()));
    leaving.start_deleting().await;
    let coming = t.service("coming", "").await;
    for write in &held {
        t.within_timeout("a write", write.reached()).await;
    }

    t.stop_api_server();
    t.aws.clear_faults();
    t.eventually("the lease to end", async || t.operator().log().contains("lost the lease")).await;
    let mark = t.settle().await;
    tokio::time::sleep(OUTAGE).await;
    t.assert_no_aws_writes_since(&mark);
    t.start_api_server();

    tokio::join!(coming.ready(), leaving.gone());
    assert_eq!(staying.ready().await.resources(), before.resources());
    assert_eq!(t.aws.calls().action("CreateService").len(), 3);
    sim.finish().await;
}
