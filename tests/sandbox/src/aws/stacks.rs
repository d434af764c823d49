//! CloudFormation, as far as it is read. A test says what a stack holds, and no template is run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    AwsError,
    error::Result,
    json::Fields,
    request::{Place, Request},
    state::Scope,
};

#[derive(Clone, Debug, Default)]
pub struct Stack {
    pub outputs: BTreeMap<String, String>,
    /// By the export's name.
    pub exports: BTreeMap<String, String>,
    /// By logical id, the physical id.
    pub resources: BTreeMap<String, String>,
}

/// By name.
#[derive(Clone, Default)]
pub struct Stacks(pub BTreeMap<String, Stack>);

pub fn arn(place: &Place, name: &str) -> String {
    place.arn("cloudformation", format!("stack/{name}/00000000-0000-0000-0000-000000000000"))
}

pub fn handle(scope: &Scope, request: &Request) -> Result {
    let all = &scope.stacks.0;
    let name = request.params.text("StackName");
    let named = || {
        all.get(name).ok_or_else(|| AwsError::new("ValidationError", format!("Stack with id {name} does not exist")))
    };
    match request.action.as_str() {
        "DescribeStacks" if name.is_empty() => {
            Ok(json!({"Stacks": all.iter().map(|(name, stack)| describe(scope, name, stack)).collect::<Value>()}))
        }
        "DescribeStacks" => Ok(json!({"Stacks": [describe(scope, name, named()?)]})),
        "ListExports" => {
            let exports = all.iter().flat_map(|(stack, it)| it.exports.iter().map(move |export| (stack, export)));
            let export = |(stack, (name, value)): (&String, _)| json!({"ExportingStackId": arn(scope.place, stack), "Name": name, "Value": value});
            Ok(json!({"Exports": exports.map(export).collect::<Value>()}))
        }
        "ListStackResources" => {
            let summary = |(id, physical)| json!({"LogicalResourceId": id, "PhysicalResourceId": physical, "ResourceStatus": "CREATE_COMPLETE"});
            Ok(json!({"StackResourceSummaries": named()?.resources.iter().map(summary).collect::<Value>()}))
        }
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

fn describe(scope: &Scope, name: &str, stack: &Stack) -> Value {
    let outputs = stack.outputs.iter().map(|(key, value)| json!({"OutputKey": key, "OutputValue": value}));
    json!({
        "StackName": name,
        "StackId": arn(scope.place, name),
        "StackStatus": "CREATE_COMPLETE",
        "Outputs": outputs.collect::<Value>(),
    })
}
