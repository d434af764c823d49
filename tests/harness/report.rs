//! What a failed test prints.

use itertools::Itertools;

use super::{State, Test};

impl Test {
    pub(super) fn report(&self) -> String {
        let calls = self.aws.calls();
        let last_calls = calls.iter().tail(10).map(clipped).join("\n");
        let notable = calls.iter().filter(|call| call.is_write || call.error.is_some());
        let mut sections = vec![
            ("Objects, as last seen".to_owned(), self.objects()),
            ("Events".to_owned(), self.last_events()),
            ("Last AWS writes and errors".to_owned(), notable.tail(40).map(clipped).join("\n")),
            ("Last AWS calls".to_owned(), last_calls),
        ];
        for (index, replica) in self.replicas.lock().iter().enumerate().tail(2) {
            let title = format!("End of the log of operator {}", index + 1);
            sections.push((title, replica.log().lines().tail(40).map(clipped).join("\n")));
        }
        (sections.iter()).map(|(title, body)| format!("\n--- {title} ---\n{body}")).join("\n")
    }

    fn objects(&self) -> String {
        self.observer.latest().iter().take(12).map(describe).join("\n")
    }
}

fn describe(state: &State) -> String {
    let deleting = state["metadata"].get("deletionTimestamp").map_or("", |_| ", deleting");
    let mut lines = vec![format!("{} (generation {}{deleting})", state.title(), state.generation())];
    for (field, value) in state["status"].as_object().into_iter().flatten() {
        if !value.is_array() {
            lines.push(format!("  {field}: {value}"));
        }
    }
    for c in state.conditions() {
        lines.push(format!("  {}={} {}: {}", c.r#type, c.status, c.reason, c.message));
    }
    for r in state.resources() {
        lines.push(format!("  - {} {} ({}) {}", r.kind, r.name, r.ownership, r.id));
    }
    lines.join("\n")
}

fn clipped(line: impl ToString) -> String {
    line.to_string().chars().take(600).collect()
}
