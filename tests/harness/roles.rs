//! The operator's permissions and its queue of events, as `setup` and `iam-policy` print them.

use sandbox::SetupTemplate;

use super::{Aws, Test, Value, json, offline_cli};

impl Test {
    /// Applies the template of `setup` with these flags to the test's account, as someone else would.
    pub async fn set_up(&self, flags: &str) -> SetupTemplate {
        let template = self.apply_events_of(flags).await;
        for (action, params) in template.calls() {
            self.foreign_call("iam", action, params).await;
        }
        template.association.iter().for_each(|association| self.aws.associate(association.clone()));
        self.aws.enforce_roles();
        template
    }

    /// Makes only the queue and its rules, and returns what an environment's spec needs to use them.
    pub async fn set_up_events(&self) -> Value {
        json!({"events": {"queueUrl": self.apply_events_of("--events-only").await.output("QueueUrl")}})
    }

    async fn apply_events_of(&self, flags: &str) -> SetupTemplate {
        let printed = offline_cli(&format!("setup --installation-id sandbox {flags}"), "").await.success();
        let template = SetupTemplate::read(&printed, "aws", self.aws.account_id()).unwrap();
        for (service, action, params) in &template.event_calls {
            self.call(service, action, params.clone()).await;
        }
        template
    }

    /// Holds the operator and its commands to the policy that `iam-policy` prints with these flags.
    pub async fn enforce_iam_policy(&self, flags: &str) {
        let printed = offline_cli(&format!("iam-policy {flags}"), "").await.success();
        self.aws.enforce_policy(Some(printed.parse().unwrap()));
    }
}

/// The calls that IAM has denied so far, one on each line.
pub fn denials(aws: &Aws) -> String {
    let is_denial = |code: &String| code.contains("AccessDenied") || code.contains("Unauthorized");
    let denied = aws.calls().into_iter().filter(|call| call.error.as_ref().is_some_and(is_denial));
    denied.map(|call| format!("{call}\n")).collect()
}
