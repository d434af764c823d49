//! Lifecycle hooks that pause a deployment before each step of its shift, or call a Lambda function.

use std::time::Duration;

use serde_json::{Value, json};

use crate::aws::json::{Fields, hex};

/// How long a deployment with this configuration waits before each step, if it has a hook for that.
pub fn pause_timeout(configuration: &Value) -> Option<Duration> {
    let hook = configuration.list("lifecycleHooks").iter().find(|hook| {
        hook["targetType"] == "PAUSE" && hook.texts("lifecycleStages").contains(&"PRE_PRODUCTION_TRAFFIC_SHIFT")
    })?;
    Some(Duration::from_mins(hook["timeoutConfiguration"].int("timeoutInMinutes").unwrap_or(1440).unsigned_abs()))
}

/// Each pause has an id of its own.
pub fn add_pause(record: &mut Value, expires: f64) {
    let mut details = record.list("lifecycleHookDetails").to_vec();
    let id = format!("ecs-pause-{}", hex(16));
    details.push(json!({"hookId": id, "targetType": "PAUSE", "status": "AWAITING_ACTION", "expiresAt": expires, "timeoutAction": "ROLLBACK"}));
    record["lifecycleHookDetails"] = details.into();
}

pub fn awaited(record: &Value) -> Option<&str> {
    let last = record.list("lifecycleHookDetails").last();
    last.filter(|hook| hook["status"] == "AWAITING_ACTION").map(|hook| hook.text("hookId"))
}

pub fn end_pause(record: &mut Value, status: &str) {
    let last = record.get_mut("lifecycleHookDetails").and_then(|details| details.as_array_mut()?.last_mut());
    if let Some(hook) = last.filter(|hook| hook["status"] == "AWAITING_ACTION") {
        hook["status"] = status.into();
    }
}

pub fn functions(configuration: &Value) -> impl Iterator<Item = &Value> {
    configuration.list("lifecycleHooks").iter().filter(|hook| hook["targetType"] != "PAUSE")
}
