//! EventBridge's default bus, and the CloudTrail events on it.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{
    AwsError,
    error::{Result, refuse, require},
    json::{Fields, is_name, one_or_many, uuid},
    queues,
    request::{Request, Service},
    state::Scope,
};

const WITH_CALLS: &str = "ENABLED_WITH_ALL_CLOUDTRAIL_MANAGEMENT_EVENTS";
const CALL: &str = "AWS API Call via CloudTrail";
/// In AWS's time. AWS promises none.
const TRAIL_DELAY: Duration = Duration::from_secs(3);

/// By name.
#[derive(Default)]
pub struct Rules(BTreeMap<String, Rule>);

#[derive(Default)]
struct Rule {
    pattern: Value,
    state: String,
    /// The ARNs of queues.
    targets: Vec<String>,
}

/// What can happen to an event on its way. AWS delivers at least once, and in any order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delivery {
    /// The share of events that never arrive.
    pub lost: f64,
    /// The share that arrive twice.
    pub repeated: f64,
    /// Each has a random delay up to this.
    pub longest_delay: Duration,
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let name = params.maybe("Name").unwrap_or(params.text("Rule"));
    if request.action == "PutRule" {
        require!(is_name(name, 64, "._-"), "ValidationException", "Invalid rule name.");
        let pattern = params.text("EventPattern").parse::<Value>().unwrap_or_default();
        require!(pattern.is_object(), "InvalidEventPatternException", "Event pattern is not valid.");
        let rule = scope.event_rules.0.entry(name.into()).or_default();
        rule.pattern = pattern;
        rule.state = params.maybe("State").unwrap_or("ENABLED").into();
        return Ok(json!({"RuleArn": scope.place.arn("events", format!("rule/{name}"))}));
    }
    let Some(rule) = scope.event_rules.0.get_mut(name) else {
        refuse!("ResourceNotFoundException", "Rule {name} does not exist on EventBus default.");
    };
    match request.action.as_str() {
        "PutTargets" => {
            rule.targets = params.list("Targets").iter().map(|target| target.text("Arn").into()).collect();
            return Ok(json!({"FailedEntryCount": 0, "FailedEntries": []}));
        }
        "DisableRule" => rule.state = "DISABLED".into(),
        "EnableRule" => rule.state = "ENABLED".into(),
        _ => return Err(AwsError::not_emulated(request.iam_action())),
    }
    Ok(json!({}))
}

/// Puts an event of ECS's on the bus. `detail` is asked only if there is a rule.
pub fn publish(scope: &mut Scope, kind: &str, resource: &str, detail: impl FnOnce(&Scope) -> Value) {
    if !scope.event_rules.0.is_empty() {
        let event = envelope(scope, "aws.ecs", kind, &[resource], detail(scope));
        route(scope, &event, Duration::ZERO);
    }
}

/// Puts a write that has succeeded on the bus, if the account has a trail.
pub fn log_call(scope: &mut Scope, request: &Request) {
    let is_elsewhere = request.service.is_global() && scope.place.region != "us-east-1";
    if scope.event_rules.0.is_empty() || !scope.settings.has_trail || is_elsewhere || request.service == Service::Sqs {
        return;
    }
    let mut parameters = request.params.clone();
    parameters.unset("SecretString");
    let source = request.service.iam_prefix();
    let detail = json!({
        "eventSource": format!("{source}.amazonaws.com"),
        "eventName": request.action,
        "userIdentity": {"arn": request.caller.clone().unwrap_or(scope.place.arn("iam", "user/colleague"))},
        "userAgent": request.user_agent,
        "requestParameters": parameters,
    });
    let event = envelope(scope, &format!("aws.{source}"), CALL, &[], detail);
    route(scope, &event, scope.settings.scaled(TRAIL_DELAY));
}

fn envelope(scope: &Scope, source: &str, kind: &str, resources: &[&str], detail: Value) -> Value {
    json!({
        "version": "0",
        "id": uuid(),
        "detail-type": kind,
        "source": source,
        "account": scope.place.account,
        "time": scope.clock.iso(),
        "region": scope.place.region,
        "resources": resources,
        "detail": detail,
    })
}

fn route(scope: &mut Scope, event: &Value, delay: Duration) {
    let mut deliveries = Vec::new();
    for (name, rule) in &scope.event_rules.0 {
        // The stricter of AWS's two accounts of what ENABLED covers.
        let is_enabled = rule.state == WITH_CALLS || (rule.state == "ENABLED" && event["detail-type"] != CALL);
        if is_enabled && matches(&rule.pattern, event) {
            let arn = scope.place.arn("events", format!("rule/{name}"));
            deliveries.extend(rule.targets.iter().map(|queue| (arn.clone(), queue.clone())));
        }
    }
    let Delivery { lost, repeated, longest_delay } = scope.settings.event_delivery;
    for (rule, queue) in deliveries {
        let copies = if fastrand::f64() < lost { 0 } else { 1 + usize::from(fastrand::f64() < repeated) };
        for _ in 0..copies {
            queues::send_from_rule(
                scope,
                &queue,
                &rule,
                event.to_string(),
                delay + longest_delay.mul_f64(fastrand::f64()),
            );
        }
    }
}

/// It knows only exact values.
fn matches(pattern: &Value, event: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(key, pattern)| matches(pattern, &event[key])),
        Value::Array(allowed) => one_or_many(event).iter().any(|value| allowed.contains(value)),
        _ => false,
    }
}
