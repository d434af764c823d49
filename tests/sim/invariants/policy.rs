//! An environment's policy, as `docs/security.md` describes it.

use itertools::Itertools;
use wildmatch::WildMatch;

use super::history::{History, Service};
use super::{Excuses, texts};
use crate::harness::*;

/// A policy as it applies to one namespace.
pub struct Policy<'a> {
    spec: &'a Value,
    namespace: &'a str,
    labels: &'a Value,
}

/// The policy, and any that it has replaced so lately that a write may have been under way.
pub fn of_today<'a>(history: &'a History, service: &'a Service, excuses: &Excuses) -> Vec<Policy<'a>> {
    let namespace = service.namespace();
    let labels = history.namespace_labels.get(namespace).unwrap_or(&Value::Null);
    let versions = history.environments.get(service.environment_name()).into_iter().flat_map(|it| &it.versions);
    let recent = versions.filter(|it| it.replaced.is_none_or(|at| excuses.may_predate(at)));
    recent.map(|it| Policy { spec: &it.spec["policy"], namespace, labels }).collect()
}

impl Policy<'_> {
    pub fn boundary(&self) -> Option<&str> {
        self.spec["permissionsBoundaryArn"].as_str()
    }

    pub fn lets_name(&self, arn: &str) -> bool {
        self.has_grant(|grant| self.covers(&grant["arns"], arn))
    }

    pub fn lets_allow(&self, action: &str, resource: &str) -> bool {
        self.has_grant(|grant| self.covers(&grant["actions"], action) && self.covers(&grant["arns"], resource))
    }

    fn has_grant(&self, fits: impl Fn(&Value) -> bool) -> bool {
        let mut grants = items(&self.spec["grants"]).iter().filter(|it| self.selects(&it["namespaceSelector"]));
        self.selects(&self.spec["namespaceSelector"]) && (self.spec["unrestricted"] == true || grants.any(fits))
    }

    fn covers(&self, patterns: &Value, text: &str) -> bool {
        texts(patterns).any(|pattern| WildMatch::new(&pattern.replace("{namespace}", self.namespace)).matches(text))
    }

    fn selects(&self, selector: &Value) -> bool {
        let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
        let holds = |expression: &Value| {
            let label = self.labels[text(&expression["key"])].as_str();
            let is_listed = label.is_some_and(|label| texts(&expression["values"]).contains(&label));
            match text(&expression["operator"]) {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => label.is_some(),
                _ => label.is_none(),
            }
        };
        labels.all(|(key, value)| self.labels[key] == *value) && items(&selector["matchExpressions"]).iter().all(holds)
    }
}
