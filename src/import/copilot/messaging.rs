//! `publish` and `subscribe`. The topics and queues stay in Copilot's stacks, and the tasks are told where they are.

use serde_json::json;

use super::application::alphanumeric;
use super::field::Field;
use super::variables::{from_stack, plain};
use super::workload::{Type, Workload};
use crate::api::{EnvVar, StringMap};

/// The logical id of a worker's main queue.
pub const MAIN_QUEUE: &str = "EventsQueue";

pub fn variables(workload: &Workload) -> Vec<EnvVar> {
    let mut all = Vec::new();
    let topics = topic_arns(workload);
    if !topics.is_empty() {
        all.push(plain("COPILOT_SNS_TOPIC_ARNS", json!(topics).to_string()));
    }
    if workload.r#type == Type::Worker {
        all.push(from_stack("COPILOT_QUEUE_URI", workload.stack.resource(MAIN_QUEUE)));
    }
    if !workload.topic_queues.is_empty() {
        let urls = workload.topic_queues.iter().map(|(key, logical_id)| {
            let command = workload.stack.command_for_resource(logical_id);
            let words = format!("{} {} queue url", workload.name, logical_id.trim_end_matches(MAIN_QUEUE));
            (key.clone(), workload.application.printed_by(&words, &command))
        });
        all.push(plain("COPILOT_TOPIC_QUEUE_URIS", json!(StringMap::from_iter(urls)).to_string()));
    }
    all
}

fn topic_arns(workload: &Workload) -> StringMap {
    let topics = workload.get("publish").get("topics");
    if topics.is_set() {
        topics.changed("the topics stay in Copilot's stack, whose task role the tasks use to publish to them");
    }
    let entry = |topic: &Field| {
        let name = topic_name(topic, &topic.get("fifo"))?;
        let arn = workload.application.arn("sns", &format!("{}-{name}", workload.stack.0));
        Some((name, arn))
    };
    topics.items().iter().filter_map(entry).collect()
}

/// The queues that single subscriptions have: the key by which the application finds each, and its logical id.
pub fn topic_queues(subscribe: &Field) -> Vec<(String, String)> {
    if subscribe.is_set() {
        subscribe.changed(
            "the queues and subscriptions stay in Copilot's stack as they are set here, and the new tasks take \
             messages from them as soon as they run",
        );
    }
    subscribe.get("queue").take();
    let queue_of = |subscription: &Field| {
        subscription.get("filter_policy").take();
        let queue = subscription.get("queue");
        let service = alphanumeric(&subscription.get("service").required().text()?);
        let topic = alphanumeric(&topic_name(subscription, &queue.option("fifo"))?);
        queue.take();
        let (initial, rest) = topic.split_at_checked(1)?;
        let key = format!("{service}{}{rest}{MAIN_QUEUE}", initial.to_uppercase());
        queue.is_on().then(|| (key, format!("{service}{topic}{MAIN_QUEUE}")))
    };
    subscribe.get("topics").items().iter().filter_map(queue_of).collect()
}

fn topic_name(topic: &Field, fifo: &Field) -> Option<String> {
    let name = topic.get("name").required().text()?;
    fifo.take();
    Some(if fifo.is_on() { format!("{name}.fifo") } else { name })
}
