//! What a message in the queue is about.

use std::collections::BTreeSet;

use serde_json::Value;

use super::rules::{CALL, DEPLOYMENT, HOOK, SERVICE_ACTION, TASK, is_watched};
use crate::inventory::OutsideCall;
use crate::model::arn::{Arn, Location, last_part};

/// A request can list much more than any call of those that we watch needs.
const MOST_NAMES: usize = 200;
const LONGEST_CALLER: usize = 256;

#[derive(Debug, PartialEq)]
pub enum Notice {
    /// One of a service's tasks has changed its state.
    ServiceTask {
        cluster: String,
        service: String,
    },
    /// Anything else about a service, which a read may not show.
    Service {
        cluster: String,
        service: String,
    },
    /// The task of a job or a pre-deploy step.
    Task {
        cluster: String,
        arn: String,
    },
    Call(OutsideCall),
    /// An event that is of no use here.
    Other,
}

impl Notice {
    /// None if the message is not an event that the rules send. `principal` is the operator's own ARN.
    pub fn parse(body: &str, location: &Location, principal: &str) -> Option<Self> {
        let event: Value = serde_json::from_str(body).ok()?;
        if event["account"] != location.account || event["region"] != location.region {
            return None;
        }
        let detail = &event["detail"];
        let notice = match event["detail-type"].as_str()? {
            TASK => of_task(detail),
            DEPLOYMENT | SERVICE_ACTION => of_service(&event["resources"][0], detail),
            HOOK => of_service(&detail["serviceArn"], detail),
            CALL if is_watched(detail["eventSource"].as_str()?, detail["eventName"].as_str()?) => {
                of_call(detail, principal)
            }
            _ => return None,
        };
        Some(notice.unwrap_or(Self::Other))
    }
}

fn of_task(detail: &Value) -> Option<Notice> {
    let cluster = last_part(detail["clusterArn"].as_str()?).to_owned();
    Some(match detail["group"].as_str().and_then(|group| group.strip_prefix("service:")) {
        Some(service) => Notice::ServiceTask { cluster, service: service.into() },
        None => Notice::Task { cluster, arn: detail["taskArn"].as_str()?.into() },
    })
}

fn of_service(arn: &Value, detail: &Value) -> Option<Notice> {
    let path = Arn::parse(arn.as_str()?)?.resource.strip_prefix("service/")?;
    // An older form of ARN lacks the cluster.
    let (cluster, service) =
        path.split_once('/').or_else(|| Some((last_part(detail["clusterArn"].as_str()?), path)))?;
    Some(Notice::Service { cluster: cluster.into(), service: service.into() })
}

/// None for a call that failed, or that the operator made or asked for.
fn of_call(detail: &Value, principal: &str) -> Option<Notice> {
    let identity = &detail["userIdentity"];
    let invoker = identity["invokedBy"].as_str().unwrap_or_default();
    let caller = identity["arn"].as_str().unwrap_or(invoker);
    // A session's name changes with each renewal, and a person may share the role of an operator on their machine.
    let is_own = without_session(caller) == without_session(principal)
        && detail["userAgent"].as_str().is_some_and(|agent| agent.contains("aws-sdk-rust"));
    let is_on_our_behalf = invoker.starts_with("ecs.") || invoker.contains("autoscaling.");
    if is_own || is_on_our_behalf || !detail["errorCode"].is_null() {
        return None;
    }
    let action = detail["eventName"].as_str()?;
    let mut names = BTreeSet::new();
    collect_names(&detail["requestParameters"], &mut names);
    let caller = if is_plain(caller) { caller } else { "someone" };
    Some(Notice::Call(OutsideCall { action: action.into(), caller: caller.into(), names }))
}

fn without_session(arn: &str) -> &str {
    match arn.rsplit_once('/') {
        Some((role, _)) if arn.contains(":assumed-role/") => role,
        _ => arn,
    }
}

/// Whether it can go into a log line or a Kubernetes event as it is.
fn is_plain(text: &str) -> bool {
    let is_in_an_arn = |letter: char| letter.is_ascii_alphanumeric() || "_+=,.@:/-".contains(letter);
    (1..=LONGEST_CALLER).contains(&text.len()) && text.chars().all(is_in_an_arn)
}

/// Each call names its resource in a parameter of its own, so all of them count.
fn collect_names(parameters: &Value, names: &mut BTreeSet<String>) {
    match parameters {
        Value::String(text) if names.len() < MOST_NAMES => drop(names.insert(OutsideCall::name_in(text).into())),
        Value::Array(items) => items.iter().for_each(|item| collect_names(item, names)),
        Value::Object(fields) => fields.values().for_each(|field| collect_names(field, names)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OPERATOR: &str = "arn:aws:sts::1:assumed-role/operator/first";
    const CLUSTER: &str = "arn:aws:ecs:r:1:cluster/prod";
    const SERVICE: &str = "arn:aws:ecs:r:1:service/prod/web";

    fn event(kind: &str, resource: &str, detail: Value) -> Value {
        json!({"source": "aws.ecs", "detail-type": kind, "account": "1", "region": "r", "resources": [resource], "detail": detail})
    }

    fn parse(body: &str) -> Option<Notice> {
        Notice::parse(body, &Location { partition: "aws".into(), account: "1".into(), region: "r".into() }, OPERATOR)
    }

    #[test]
    fn each_kind_of_event_names_its_service_in_its_own_way() {
        let service = || Notice::Service { cluster: "prod".into(), service: "web".into() };
        let task = |group: &str| event(TASK, "", json!({"clusterArn": CLUSTER, "group": group, "taskArn": "task"}));
        let cases = [
            (task("service:web"), Notice::ServiceTask { cluster: "prod".into(), service: "web".into() }),
            (task("family:job"), Notice::Task { cluster: "prod".into(), arn: "task".into() }),
            (event(DEPLOYMENT, SERVICE, json!({})), service()),
            (event(SERVICE_ACTION, "arn:aws:ecs:r:1:service/web", json!({"clusterArn": CLUSTER})), service()),
            (event(HOOK, "arn:aws:ecs:r:1:service-deployment/prod/web/1", json!({"serviceArn": SERVICE})), service()),
            (event(DEPLOYMENT, "arn:aws:ecs:r:1:service/web", json!({})), Notice::Other),
            (event(TASK, "", json!({"clusterArn": 7})), Notice::Other),
            (event(TASK, "", json!("text")), Notice::Other),
        ];
        for (event, notice) in cases {
            assert_eq!(parse(&event.to_string()), Some(notice), "{event}");
        }
    }

    #[test]
    fn what_the_rules_do_not_send_is_told_apart() {
        let mut elsewhere = event(DEPLOYMENT, SERVICE, json!({}));
        elsewhere["account"] = "2".into();
        let upload = event(CALL, "", json!({"eventSource": "s3.amazonaws.com", "eventName": "PutObject"}));
        let events = [elsewhere, upload, event("Object Created", "", json!({}))].map(|event| event.to_string());
        let texts = ["", "{", "null", "[1]", r#"{"order": 1}"#, &"[".repeat(100_000)].map(String::from);
        for body in events.iter().chain(&texts) {
            assert_eq!(parse(body), None, "{body:.200}");
        }
    }

    #[test]
    fn only_the_calls_of_others_that_succeeded_count() {
        let colleague = "arn:aws:iam::1:user/colleague";
        let later_session = "arn:aws:sts::1:assumed-role/operator/second";
        let cases = [
            (json!({"userIdentity": {"arn": colleague}}), Some(colleague)),
            (json!({"userIdentity": {"arn": colleague}, "errorCode": "AccessDenied"}), None),
            (json!({"userIdentity": {"arn": later_session}, "userAgent": "aws-sdk-rust/1.3 os/linux"}), None),
            (json!({"userIdentity": {"arn": later_session}, "userAgent": "aws-cli/2"}), Some(later_session)),
            (json!({"userIdentity": {"arn": colleague, "invokedBy": "ecs.amazonaws.com"}}), None),
            (json!({"userIdentity": {"invokedBy": "ecs.application-autoscaling.amazonaws.com"}}), None),
            (json!({"userIdentity": {"arn": colleague, "invokedBy": "cloudformation.amazonaws.com"}}), Some(colleague)),
            (json!({"userIdentity": {"arn": "\u{1b}[2J run this"}}), Some("someone")),
        ];
        for (mut detail, caller) in cases {
            detail["eventSource"] = "ecs.amazonaws.com".into();
            detail["eventName"] = "UpdateService".into();
            detail["requestParameters"] = json!({"cluster": CLUSTER, "more": [{"name": "a.example.com."}], "count": 4});
            let expected = caller.map_or(Notice::Other, |caller| {
                let names = ["a.example.com", "prod"].map(String::from).into();
                Notice::Call(OutsideCall { action: "UpdateService".into(), caller: caller.into(), names })
            });
            assert_eq!(parse(&event(CALL, "", detail.clone()).to_string()), Some(expected), "{detail}");
        }
    }
}
