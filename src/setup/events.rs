//! The queue that EventBridge's rules send to.

use serde_json::{Value, json};

use super::Setup;
use crate::events::rules::{self, Rule};
use crate::model::roles;

/// An older event is of no use, since a start reads everything.
pub const RETENTION_SECONDS: u32 = 300;
/// A message that an operator took just before it stopped comes again after this long.
pub const VISIBILITY_SECONDS: u32 = 20;

impl Setup {
    pub(super) fn queue_name(&self) -> String {
        rules::queue_name(&self.installation)
    }

    pub(super) fn rule_name(&self, rule: &Rule) -> String {
        format!("{}-{}", self.role_name(), rule.purpose.to_lowercase())
    }
}

/// Lets only these rules send.
pub fn queue_policy(queue_arn: &str, rule_arns: &[String]) -> Value {
    roles::document(&[json!({
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": queue_arn,
        "Condition": {"ArnEquals": {"aws:SourceArn": rule_arns}},
    })])
}
