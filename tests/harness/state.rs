//! One version of an object, as a user would read it.

use std::ops::Deref;

use serde::Deserialize;
use serde_json::Value;

use super::{Yaml, items, text};

/// Indexes like the object's JSON: `state["status"]["url"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct State(pub Value);

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
}

/// An entry of `status.resources`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Listed {
    pub kind: String,
    pub name: String,
    pub id: String,
    pub ownership: String,
}

impl State {
    pub fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn observed_generation(&self) -> i64 {
        self["status"]["observedGeneration"].as_i64().unwrap_or(-1)
    }

    /// Whether the status is about this generation.
    pub fn is_current(&self) -> bool {
        self.observed_generation() == self.generation()
    }

    pub fn is_ready(&self) -> bool {
        self.is_current() && self.is("Ready")
    }

    /// Whether this generation is `Stalled` for this reason.
    pub fn is_stalled_for(&self, reason: &str) -> bool {
        self.is_current() && self.condition("Stalled").reason == reason
    }

    /// Whether the condition is present and true.
    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition).status == "True"
    }

    /// Every field is empty if the condition is absent.
    pub fn condition(&self, r#type: &str) -> Condition {
        let found = items(&self["status"]["conditions"]).iter().find(|c| c["type"] == r#type);
        found.map(|condition| Condition::deserialize(condition).unwrap()).unwrap_or_default()
    }

    pub fn conditions(&self) -> Vec<Condition> {
        self.status_list("conditions")
    }

    /// Whether any condition's message has this text.
    pub fn mentions(&self, text: &str) -> bool {
        self.conditions().iter().any(|c| c.message.contains(text))
    }

    pub fn resources(&self) -> Vec<Listed> {
        self.status_list("resources")
    }

    pub fn resources_of(&self, kind: &str) -> Vec<Listed> {
        let mut resources = self.resources();
        resources.retain(|resource| resource.kind == kind);
        resources
    }

    /// The only resource of this kind.
    #[track_caller]
    pub fn resource(&self, kind: &str) -> Listed {
        let mut found = self.resources_of(kind);
        assert!(found.len() == 1, "expected one {kind} in status: {found:?}");
        found.remove(0)
    }

    /// The ARN or id of the only resource of this kind.
    #[track_caller]
    pub fn id(&self, kind: &str) -> String {
        self.resource(kind).id
    }

    #[track_caller]
    pub fn task_definition_arn(&self) -> &str {
        text(&self["status"]["taskDefinitionArn"])
    }

    /// `params`, with those that name its ECS service to Application Auto Scaling.
    #[track_caller]
    pub fn scaling_params(&self, params: impl Yaml) -> Value {
        let mut params = params.into_value();
        params["ServiceNamespace"] = "ecs".into();
        params["ScalableDimension"] = "ecs:service:DesiredCount".into();
        params["ResourceId"] = self.id("Service").rsplit(':').next().into();
        params
    }

    pub fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    pub fn has_finalizer(&self) -> bool {
        items(&self["metadata"]["finalizers"]).contains(&"ecs-operator.dev/finalizer".into())
    }

    /// Kind, namespace and name.
    pub(super) fn title(&self) -> String {
        let metadata = &self["metadata"];
        let (kind, name) = (text(&self["kind"]), text(&metadata["name"]));
        match metadata["namespace"].as_str() {
            Some(namespace) => format!("{kind} {namespace}/{name}"),
            None => format!("{kind} {name}"),
        }
    }

    /// Opaque by contract, but etcd's revision in fact.
    pub(super) fn version(&self) -> u64 {
        text(&self["metadata"]["resourceVersion"]).parse().unwrap()
    }

    fn status_list<T: for<'a> Deserialize<'a>>(&self, field: &str) -> Vec<T> {
        let entries = items(&self["status"][field]).iter();
        entries.map(|entry| T::deserialize(entry).unwrap()).collect()
    }
}

impl Deref for State {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}
