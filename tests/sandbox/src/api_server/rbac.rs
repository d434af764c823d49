//! What a service account may ask for.

use serde::Deserialize;

use super::request::Request;

/// A rule of a Role or a ClusterRole. It has no wildcards, since the chart uses none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    /// That of its Role. A ClusterRole has none.
    pub namespace: Option<String>,
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub resource_names: Vec<String>,
    pub verbs: Vec<String>,
}

impl Rule {
    pub(super) fn allows(&self, request: &Request) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == request.key.namespace)
            && self.api_groups.contains(&request.kind.group)
            && self.resources.contains(&request.resource())
            && (self.resource_names.is_empty() || self.resource_names.contains(&request.key.name))
            && self.verbs.iter().any(|verb| verb == request.verb.name())
    }
}
