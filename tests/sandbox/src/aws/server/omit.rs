//! Reads that miss some of what exists.

use serde_json::{Value, json};

use crate::aws::{
    AwsError,
    error::Result,
    json::Fields,
    request::{Request, Service},
};

/// Leaves out the items that contain the text, and reports them as the service reports a missing one.
pub fn omit(request: &Request, mut result: Value, text: &str) -> Result {
    if request.action == "GetRole" && result.to_string().contains(text) {
        return Err(AwsError::new("NoSuchEntity", "The role cannot be found.").status(404));
    }
    let lists = result.as_object_mut().into_iter().flatten().filter(|(key, _)| *key != "failures");
    let missing: Vec<_> = lists
        .filter_map(|(_, list)| list.as_array_mut())
        .flat_map(|items| items.extract_if(.., |item| item.to_string().contains(text)))
        .collect();
    let asked_by = |keys: &[&str]| !missing.is_empty() && keys.iter().any(|key| request.params.has(key));
    if request.service == Service::Elb
        && asked_by(&["Names", "LoadBalancerArns", "TargetGroupArns", "ListenerArns", "RuleArns"])
    {
        let kind = request.action.trim_start_matches("Describe").trim_end_matches('s');
        return Err(AwsError::new(&format!("{kind}NotFound"), "One or more resources not found"));
    }
    if request.service == Service::Ec2 && asked_by(&["GroupIds"]) {
        return Err(AwsError::new("InvalidGroup.NotFound", "The security group does not exist"));
    }
    if let Some(Value::Array(failures)) = result.get_mut("failures") {
        let arns = ["serviceDeploymentArn", "serviceRevisionArn", "taskArn", "serviceArn", "clusterArn"];
        failures.extend(
            missing.iter().map(|item| json!({"arn": arns.iter().find_map(|key| item.get(key)), "reason": "MISSING"})),
        );
    }
    Ok(result)
}
