//! SQS.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::{
    AwsError,
    emulator::Emulator,
    error::{Result, refuse, require},
    json::{Fields, is_name, last_segment, one_or_many, uuid},
    policy,
    request::Request,
    state::Scope,
};

/// By name. No read of a queue lags, so they have no versions.
#[derive(Default)]
pub struct Queues(BTreeMap<String, Queue>);

#[derive(Default)]
struct Queue {
    attributes: Value,
    messages: Vec<Message>,
    arrival: Arc<Notify>,
}

struct Message {
    body: String,
    visible_at: Instant,
    expires_at: Instant,
    receipt: String,
}

fn name_in(params: &Value) -> &str {
    params.maybe("QueueName").unwrap_or(last_segment(params.text("QueueUrl")))
}

pub fn arn(scope: &Scope, params: &Value) -> String {
    scope.place.arn("sqs", name_in(params))
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let name = name_in(params);
    let url = format!("https://sqs.{}.amazonaws.com/{}/{name}", scope.place.region, scope.place.account);
    if request.action == "CreateQueue" {
        require!(is_name(name.trim_end_matches(".fifo"), 80, "_-"), "InvalidParameterValue", "Invalid queue name.");
        scope.queues.0.entry(name.to_owned()).or_default();
    }
    let Some(queue) = scope.queues.0.get_mut(name) else {
        refuse!("QueueDoesNotExist", "The specified queue does not exist.");
    };
    match request.action.as_str() {
        "CreateQueue" | "SetQueueAttributes" => {
            for (key, value) in params["Attributes"].as_object().into_iter().flatten() {
                queue.attributes[key] = value.clone();
            }
            Ok(json!({"QueueUrl": url}))
        }
        "GetQueueUrl" => Ok(json!({"QueueUrl": url})),
        "GetQueueAttributes" => {
            Ok(json!({"Attributes": {"ApproximateNumberOfMessages": queue.messages.len().to_string()}}))
        }
        "SendMessage" => {
            queue.push(params.text("MessageBody").into(), Duration::ZERO);
            Ok(json!({"MessageId": uuid()}))
        }
        "ReceiveMessage" => queue.receive(params),
        "DeleteMessageBatch" => queue.delete(params.list("Entries")),
        "DeleteQueue" => {
            scope.queues.0.remove(name);
            Ok(json!({}))
        }
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

/// EventBridge tells nobody when the queue is missing, or its policy does not name the rule.
pub fn send_from_rule(scope: &mut Scope, queue_arn: &str, rule_arn: &str, body: String, delay: Duration) {
    let Some(queue) = scope.queues.0.get_mut(queue_arn.rsplit(':').next().unwrap_or_default()) else {
        return;
    };
    let policy = queue.attributes.text("Policy").parse::<Value>().unwrap_or_default();
    let allows = |statement: &Value| {
        statement["Effect"] == "Allow"
            && statement["Principal"]["Service"] == "events.amazonaws.com"
            && statement["Action"] == "sqs:SendMessage"
            && statement["Resource"] == queue_arn
            && one_or_many(&statement["Condition"]["ArnEquals"]["aws:SourceArn"]).contains(&rule_arn.into())
    };
    if policy.list("Statement").iter().any(allows) {
        queue.push(body, delay);
    }
}

/// Holds a `ReceiveMessage` until it has a message, an error or no more time.
pub async fn long_poll(emulator: &Emulator, request: &Request) {
    let wait = Duration::from_secs(request.params.int("WaitTimeSeconds").unwrap_or(0).clamp(0, 20).unsigned_abs());
    let deadline = Instant::now() + wait;
    if policy::authorise(&mut emulator.state.lock(), request).is_err() {
        return;
    }
    loop {
        let waiting = emulator.state.lock().read(&request.place, Duration::ZERO, |scope| {
            let queue = scope.queues.0.get_mut(name_in(&request.params))?;
            queue.drop_expired();
            let until = queue.messages.iter().map(|message| message.visible_at).fold(deadline, Instant::min);
            (until > Instant::now()).then(|| (until, queue.arrival.clone().notified_owned()))
        });
        let Some((until, arrival)) = waiting else {
            return;
        };
        timeout_at(until, arrival).await.ok();
    }
}

impl Queue {
    fn seconds(&self, attribute: &str, default: i64) -> Duration {
        Duration::from_secs(self.attributes.int(attribute).unwrap_or(default).unsigned_abs())
    }

    fn drop_expired(&mut self) {
        let now = Instant::now();
        self.messages.retain(|message| now < message.expires_at);
    }

    fn push(&mut self, body: String, delay: Duration) {
        self.drop_expired();
        let visible_at = Instant::now() + delay;
        let expires_at = visible_at + self.seconds("MessageRetentionPeriod", 4 * 24 * 3600);
        self.messages.push(Message { body, visible_at, expires_at, receipt: String::new() });
        self.arrival.notify_waiters();
    }

    fn receive(&mut self, params: &Value) -> Result {
        let most = params.int("MaxNumberOfMessages").unwrap_or(1);
        require!((1..=10).contains(&most), "InvalidParameterValue", "MaxNumberOfMessages must be from 1 to 10.");
        require!(params.int("WaitTimeSeconds") <= Some(20), "InvalidParameterValue", "WaitTimeSeconds is at most 20.");
        self.drop_expired();
        let now = Instant::now();
        let hidden_for = self.seconds("VisibilityTimeout", 30);
        let mut received = Vec::new();
        for message in self.messages.iter_mut().filter(|message| message.visible_at <= now).take(most as usize) {
            message.visible_at = now + hidden_for;
            message.receipt = uuid();
            received.push(json!({"MessageId": uuid(), "ReceiptHandle": message.receipt, "Body": message.body}));
        }
        Ok(if received.is_empty() { json!({}) } else { json!({"Messages": received}) })
    }

    fn delete(&mut self, entries: &[Value]) -> Result {
        require!(!entries.is_empty(), "EmptyBatchRequest", "There should be at least one entry in the request.");
        require!(entries.len() <= 10, "TooManyEntriesInBatchRequest", "Maximum number of entries per request are 10.");
        self.messages.retain(|message| entries.iter().all(|entry| entry["ReceiptHandle"] != message.receipt));
        Ok(
            json!({"Successful": Value::from_iter(entries.iter().map(|entry| json!({"Id": entry["Id"]}))), "Failed": []}),
        )
    }
}
