//! A secret's versions and their staging labels.

use serde_json::{Value, json};

use super::{INVALID, MISSING, Secret};
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, merged, uuid},
};

const CURRENT: &str = "AWSCURRENT";
const PREVIOUS: &str = "AWSPREVIOUS";
/// Across all versions of a secret.
const MAX_LABELS: usize = 20;
/// Beyond this many, versions that have no label and are a day old are removed.
const MAX_VERSIONS: usize = 100;
const DAY: f64 = 86_400.0;

#[derive(Clone)]
pub struct Version {
    id: String,
    /// `SecretString` or `SecretBinary`.
    value: Value,
    created: f64,
}

fn value_in(params: &Value) -> Value {
    let mut value = json!({});
    value.copy(params, &["SecretString", "SecretBinary"]);
    value
}

impl Secret {
    pub(super) fn version(&self, id: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.id == id)
    }

    pub(super) fn labels_of(&self, id: &str) -> Vec<&String> {
        self.labels.iter().filter(|(_, version)| *version == id).map(|(label, _)| label).collect()
    }

    pub(super) fn current_value(&self) -> Option<&Value> {
        Some(&self.version(self.labels.get(CURRENT)?)?.value)
    }

    /// Whether the call repeats one that has made a version.
    pub(super) fn has_same_version(&self, params: &Value) -> bool {
        self.version(params.text("ClientRequestToken")).is_some_and(|version| version.value == value_in(params))
    }

    pub(super) fn put_value(&mut self, params: &Value, now: f64) -> Result {
        // The SDKs make up this token; a call out of band may lack it.
        let id = params.maybe("ClientRequestToken").map_or_else(uuid, str::to_owned);
        require!(
            (32..=64).contains(&id.len()),
            "ValidationException",
            "The value at 'clientRequestToken' must have between 32 and 64 characters"
        );
        require!(
            params.has("SecretString") != params.has("SecretBinary"),
            "InvalidRequestException",
            "You must provide either SecretString or SecretBinary."
        );
        require!(
            params.text("SecretString").len() <= 65_536,
            "ValidationException",
            "The value at 'secretString' must have at most 65536 bytes"
        );
        if self.version(&id).is_some() {
            require!(
                self.has_same_version(params),
                "ResourceExistsException",
                "You can't modify an existing version, you can only create a new version."
            );
        } else {
            self.versions.push(Version { id: id.clone(), value: value_in(params), created: now });
            let mut labels = params.texts("VersionStages");
            if labels.is_empty() || self.versions.len() == 1 {
                labels.push(CURRENT);
            }
            for label in labels {
                self.attach(label, &id)?;
            }
            self.remove_old_versions(now);
        }
        Ok(self.reply(json!({"VersionId": id, "VersionStages": self.labels_of(&id)})))
    }

    fn attach(&mut self, label: &str, id: &str) -> Result<()> {
        let replaced = self.labels.insert(label.to_owned(), id.to_owned());
        if let Some(previous) = replaced.filter(|previous| label == CURRENT && previous != id) {
            self.labels.insert(PREVIOUS.to_owned(), previous);
        }
        require!(self.labels.len() <= MAX_LABELS, "LimitExceededException", "Too many staging labels.");
        Ok(())
    }

    fn remove_old_versions(&mut self, now: f64) {
        let mut surplus = self.versions.len().saturating_sub(MAX_VERSIONS);
        self.versions.retain(|version| {
            let goes = surplus > 0 && now - version.created > DAY && self.labels.values().all(|id| *id != version.id);
            surplus -= usize::from(goes);
            !goes
        });
    }

    pub(super) fn move_label(&mut self, params: &Value) -> Result<()> {
        let label = params.text("VersionStage");
        let (from, to) = (params.maybe("RemoveFromVersionId"), params.maybe("MoveToVersionId"));
        let holder = self.labels.get(label).map(String::as_str);
        if from.is_some() {
            require!(holder == from, INVALID, "The staging label {label} is not attached to that version.");
        } else {
            require!(holder.is_none() || holder == to, INVALID, "The staging label is attached to another version.");
        }
        match to {
            Some(id) => {
                require!(self.version(id).is_some(), MISSING, "Secrets Manager can't find the version {id}.");
                self.attach(label, id)
            }
            None => {
                require!(
                    label != CURRENT,
                    INVALID,
                    "You can only move staging label {CURRENT} to a different version."
                );
                self.labels.remove(label);
                Ok(())
            }
        }
    }

    pub(super) fn get_value(&self, params: &Value) -> Result {
        let labelled = self.labels.get(params.maybe("VersionStage").unwrap_or(CURRENT)).map(String::as_str);
        let Some(version) = params.maybe("VersionId").or(labelled).and_then(|id| self.version(id)) else {
            refuse!(MISSING, "Secrets Manager can't find the specified secret value.")
        };
        Ok(self.reply(merged(&version.value, self.describe_version(version))))
    }

    pub(super) fn list_versions(&self, params: &Value) -> Value {
        let versions = self.versions.iter().map(|version| self.describe_version(version));
        let shown = versions.filter(|version| params.flag("IncludeDeprecated") || version.has("VersionStages"));
        self.reply(json!({"Versions": shown.collect::<Value>()}))
    }

    fn describe_version(&self, version: &Version) -> Value {
        let labels = self.labels_of(&version.id);
        let labels = (!labels.is_empty()).then_some(labels);
        json!({"VersionId": version.id, "CreatedDate": version.created, "VersionStages": labels})
    }
}
