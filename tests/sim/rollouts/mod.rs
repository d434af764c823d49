//! Rollouts tell the truth, undo themselves and drop no traffic.
//!
//! The emulated AWS fails any test in which a route that has served loses its healthy targets.

mod causes;
mod controls;
mod dependencies;
mod failed_update;
mod first_deployment;
mod pre_deploy;
mod promotion;
mod replacement;
mod served;
mod settling;
mod strategies;

use std::collections::BTreeMap;

use crate::harness::*;

fn last_failure(state: &State) -> &Value {
    &state["status"]["lastFailure"]
}

/// `family:revision`, from a task definition's ARN.
fn revision_name(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap()
}

/// Waits until the service has completed a deployment of this task definition, and has no other.
async fn rolled_out(t: &Test, state: &State, task_definition: &str) {
    t.eventually(format!("ECS to run {task_definition}"), async || {
        let service = t.ecs_service(state).await;
        let is_done = matches!(items(&service["deployments"]), [only]
            if only["taskDefinition"] == task_definition && only["rolloutState"] == "COMPLETED");
        if is_done { Ok(()) } else { Err(service) }
    })
    .await;
}

/// Waits until the service has a new deployment beside its old one.
async fn second_deployment(t: &Test, state: &State) {
    t.eventually("the deployment", async || items(&t.ecs_service(state).await["deployments"]).len() == 2).await;
}

/// The weight of each target group on the first listener rule that `state` lists.
async fn weights(t: &Test, state: &State) -> BTreeMap<String, u32> {
    let params = json!({"RuleArns": [state.id("ListenerRule")]});
    let reply = t.call("elbv2", "DescribeRules", params).await;
    let groups = items(&reply["Rules"][0]["Actions"][0]["ForwardConfig"]["TargetGroups"]);
    let weight = |group: &Value| text(&group["Weight"]).parse().unwrap();
    (groups.iter()).map(|group| (text(&group["TargetGroupArn"]).to_owned(), weight(group))).collect()
}
