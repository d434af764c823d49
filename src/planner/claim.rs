//! Which installation an environment belongs to, where several that watch different namespaces see it.
//!
//! It belongs to the one that its status names, for as long as that one uses it.

use super::environment::owns_anything;
use crate::api::{EcsEnvironment, EcsEnvironmentStatus, Reason};
use crate::inventory::NotYet;

/// The installation that uses the environment, unless that is `ours`.
pub(super) fn other_installation<'a>(environment: &'a EcsEnvironment, ours: &str) -> Option<&'a str> {
    let status = environment.status.as_ref().filter(|status| is_in_use(status))?;
    status.installation_id.as_deref().filter(|id| *id != ours)
}

fn is_in_use(status: &EcsEnvironmentStatus) -> bool {
    status.services.max(status.jobs) > Some(0) || owns_anything(status)
}

/// Whether `ours` may act on an environment. It takes one from another only if it has business there.
pub(super) fn may_act(status: &EcsEnvironmentStatus, ours: &str, has_business: bool) -> bool {
    status.installation_id.as_deref().is_none_or(|id| id == ours) || (has_business && !is_in_use(status))
}

/// Whether the environment's status shows that this installation has it.
pub(super) fn is_claimed(environment: &EcsEnvironment, ours: &str) -> bool {
    environment.status.as_ref().is_some_and(|status| status.installation_id.as_deref() == Some(ours))
}

pub(super) fn conflict(environment: &str, installation: &str) -> NotYet {
    let message = format!(
        "the EcsEnvironment {environment} belongs to the installation {installation}; use another environment, \
         or if that installation is gone, remove this one's status.installationId"
    );
    NotYet::stalled(Reason::Conflict, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_environment_changes_hands_only_while_it_is_idle() {
        let cluster = json!([{"kind": "Cluster", "name": "c", "id": "c", "ownership": "Shared"}]);
        for (status, has_business, expected) in [
            (json!({}), false, true),
            (json!({"installationId": "ours", "services": 3}), false, true),
            (json!({"installationId": "theirs", "services": 0}), true, true),
            (json!({"installationId": "theirs", "services": 0}), false, false),
            (json!({"installationId": "theirs", "services": 1}), true, false),
            (json!({"installationId": "theirs", "services": 0, "resources": cluster}), true, false),
        ] {
            let read = serde_json::from_value(status.clone()).unwrap();
            assert_eq!(may_act(&read, "ours", has_business), expected, "{status} {has_business}");
        }
    }
}
