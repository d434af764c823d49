//! Running `plan`.

use sandbox::Output;

use super::{Test, Value, json};

impl Test {
    /// Runs `plan` with credentials that may only read, while no operator runs.
    pub async fn run_plan(&self, flags: &str, manifests: &[Value]) -> Output {
        self.kill_operators();
        self.enforce_iam_policy("--read-only").await;
        let (mark, input) = (self.mark(), json!({"apiVersion": "v1", "kind": "List", "items": manifests}));
        let output =
            self.cli_with_input(&format!("plan --installation-id sandbox {flags} -"), &input.to_string()).await;
        self.aws.enforce_policy(None);
        self.assert_no_aws_writes_since(&mark);
        let failed = self.calls_since(&mark).failed().to_string();
        assert!(!failed.contains("AccessDenied") && !failed.contains("Unauthorized"), "{failed}");
        output
    }
}
