//! What happened in a simulation that has failed.

use itertools::Itertools;
use sandbox::aws::Call;

use super::Simulation;
use crate::harness::*;

impl Simulation {
    /// The operator's writes to AWS and the changes of the objects, by the second.
    pub(super) fn print_timeline(&self) {
        if !self.setup.is_quiet {
            eprintln!("--- Timeline ---\n{}", self.timeline());
        }
    }

    fn timeline(&self) -> String {
        let describe = |call: Call| {
            // Of an ARN, only the end says anything.
            let untagged = json!({"Tags": null, "tags": null, "TagSpecifications": null});
            let is_tagging = call.action.contains("Tag");
            let params = if is_tagging { call.params } else { merged(call.params, untagged) }.to_string();
            let parts = params
                .split('"')
                .map(|it| if it.starts_with("arn:") { it.splitn(6, ':').last().unwrap_or(it) } else { it });
            let outcome = call.error.as_ref().map_or(String::new(), |code| format!(" -> {code}"));
            (call.at, format!("  {}{outcome} {}", call.action, parts.format("")))
        };
        let changes = self.invariants.changes();
        let Some(began) = changes.first().map(|(at, _)| *at) else {
            return String::new();
        };
        let writes = self.t.aws.calls().writes().into_iter().map(describe);
        let lines = changes.into_iter().merge_by(writes, |a, b| a.0 <= b.0);
        lines.map(|(at, line)| format!("{:5} {line:.400}", (at - began).as_secs())).join("\n")
    }
}
