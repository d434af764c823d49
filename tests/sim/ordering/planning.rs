//! `plan` and the operator agree about a revision that has failed.

use sandbox::Write;

use super::*;
use crate::invariants::manifest;
use crate::invariants::plan::Forecast;
use crate::simulation::{CRASHING_IMAGE, MISSING_IMAGE};

impl Forecast {
    fn of_service(&self) -> &Value {
        self.objects.iter().find(|it| it["name"] == WEB).expect("the service is planned")
    }

    /// The changes to the service, each like `destroy Service`.
    fn changes(&self) -> Vec<String> {
        let changes = items(&self.of_service()["changes"]).iter();
        changes.map(|it| format!("{} {}", text(&it["action"]), text(&it["kind"]))).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_the_policy_blocks_is_planned_as_denied() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, "taskRole: {policyArns: ['arn:aws:iam::aws:policy/AdministratorAccess']}").await;
    sim.environment("default", "policy: {unrestricted: false}").await;
    sim.service(WEB, spec(CRASHING_IMAGE, 8080, "paths: [/web]")).await;
    assert_eq!(sim.outcome(WEB).await, "PolicyDenied");

    let forecast = sim.forecast(&manifest(&sim.state(WEB))).await;

    assert_eq!(forecast.of_service()["problem"]["reason"], "PolicyDenied");
    assert_eq!(forecast.changes(), [""; 0]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn undoing_a_first_deployment_is_planned_as_removals() {
    let sim = Simulation::start().await;
    sim.kill_operator_at(|write, _| matches!(write, Write::Aws(call) if call.action.starts_with("Delete")));
    sim.service(WEB, spec(CRASHING_IMAGE, 8080, "paths: [/web]")).await;
    sim.until("the first removal", || !sim.operator_is_running()).await;
    sim.spare_operator();

    let changes = sim.forecast(&manifest(&sim.state(WEB))).await.changes();

    assert!(changes.iter().all(|it| !it.starts_with("create")), "{changes:?}");
    for kind in ["Service", "TargetGroup", "SecurityGroup"] {
        assert!(changes.contains(&format!("destroy {kind}")), "{changes:?}");
    }
    assert_eq!(sim.outcome(WEB).await, "RolloutFailed");
    assert_eq!(sim.forecast(&manifest(&sim.state(WEB))).await.changes(), [""; 0]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_is_due_is_planned() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, "").await;
    sim.service(WEB, spec(MISSING_IMAGE, 8080, "paths: [/web]")).await;
    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    sim.kill_operator();
    sim.t.aws.set_image(MISSING_IMAGE, Behaviour::Healthy);
    sim.pass(Duration::from_mins(10)).await;

    let forecast = sim.forecast(&manifest(&sim.state(WEB))).await;

    assert!(forecast.changes().contains(&"change Service".to_owned()), "{:?}", forecast.changes());
    sim.start_operator().await;
    sim.until("the retry", || sim.state(WEB).is_ready()).await;
    sim.rest().await;
    sim.check_forecast(&forecast);
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_stalled_job_that_ends_during_an_edit_is_not_held_against_its_plan() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, "paths: [/web]")).await;
    let containers = json!([{"name": "job", "image": MISSING_IMAGE}]);
    let job = json!({"containers": containers, "activeDeadlineSeconds": 300, "deletionPolicy": "Delete"});
    sim.apply(Test::job_manifest("default/report", job)).await;

    sim.apply_as_planned(Test::service_manifest(WEB, spec("example/web:2", 8080, "paths: [/web]"))).await;

    sim.finish().await;
}
