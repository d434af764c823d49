//! The check that every test has: no route loses its traffic.
//!
//! Once a rule has served, every target group to which it gives weight must hold a healthy task that the load balancer
//! can reach, unless the user or the test is the cause. It knows no specs, so a rule that is deleted escapes it.

use std::collections::BTreeMap;

use super::{Change, Recipient, View};
use crate::aws::json::Fields;

/// For each rule that serves, a task that does so.
#[derive(Default)]
pub struct Routes(BTreeMap<String, Recipient>);

impl Routes {
    /// Returns the gaps that `change` has made.
    pub fn check(&mut self, view: &View, change: Change) -> Vec<String> {
        let is_by_test = matches!(change, Change::Script | Change::Write { by_test: true, .. });
        // This looks at every rule, so it passes over the writes that a large fleet makes by the thousand.
        let only_adds = |action: &str| ["Create", "Authorize", "Add"].iter().any(|verb| action.starts_with(verb));
        let is_harmless = matches!(change, Change::Write { action, .. } if only_adds(action));
        if !is_by_test && (is_harmless || !change.may_move_traffic()) {
            return Vec::new();
        }
        let before = std::mem::take(&mut self.0);
        let mut gaps = Vec::new();
        if !view.scope.settings.watch_traffic {
            return gaps;
        }
        for (arn, rule) in view.scope.elb.rules.iter().filter(|(_, rule)| !rule.forwards.is_empty()) {
            // No request has such a host.
            if rule.conditions.iter().flat_map(|it| it.texts("Values")).any(|host| host.ends_with(".invalid")) {
                continue;
            }
            let mut delivery = view.forward(&rule.forwards);
            match (delivery.gap, before.get(arn)) {
                (None, _) => self.0.extend(delivery.recipients.pop().map(|recipient| (arn.clone(), recipient))),
                (Some(gap), Some(last)) if !is_by_test && view.scope.ecs.should_serve(&last.revision) => {
                    gaps.push(format!("traffic to {} was dropped at {arn}: {gap}", last.service()));
                }
                (Some(_), _) => {}
            }
        }
        gaps
    }
}
