//! SQS. It knows which queues exist, and holds no messages.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, is_name, last_segment},
    request::Request,
    state::Scope,
};

/// Their names.
#[derive(Clone, Default)]
pub struct Queues(BTreeSet<String>);

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let name = params.maybe("QueueName").unwrap_or(last_segment(params.text("QueueUrl")));
    let url = format!("https://sqs.{}.amazonaws.com/{}/{name}", scope.place.region, scope.place.account);
    if request.action == "CreateQueue" {
        require!(is_name(name.trim_end_matches(".fifo"), 80, "_-"), "InvalidParameterValue", "Invalid queue name.");
        scope.queues.0.insert(name.to_owned());
    }
    require!(scope.queues.0.contains(name), "QueueDoesNotExist", "The specified queue does not exist.");
    match request.action.as_str() {
        "CreateQueue" | "GetQueueUrl" => Ok(json!({"QueueUrl": url})),
        "GetQueueAttributes" => Ok(json!({"Attributes": {"ApproximateNumberOfMessages": "0"}})),
        "DeleteQueue" => {
            scope.queues.0.remove(name);
            Ok(json!({}))
        }
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}
