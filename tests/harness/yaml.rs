//! Lets a test write documents as YAML text or with `json!`, whichever reads better.

use serde_json::{Value, json};

pub trait Yaml {
    fn into_value(self) -> Value;
}

impl Yaml for Value {
    fn into_value(self) -> Value {
        self
    }
}

impl Yaml for &str {
    fn into_value(self) -> Value {
        if self.trim().is_empty() {
            return json!({});
        }
        serde_saphyr::from_str(self).unwrap_or_else(|error| panic!("{error}\nin {self}"))
    }
}

impl Yaml for String {
    fn into_value(self) -> Value {
        self.as_str().into_value()
    }
}

/// Applies a JSON merge patch: maps are merged, `null` removes, and anything else replaces.
pub fn merged(base: Value, patch: Value) -> Value {
    match (base, patch) {
        (Value::Object(mut base), Value::Object(patch)) => {
            for (key, change) in patch {
                let old = base.remove(&key).unwrap_or_default();
                if !change.is_null() {
                    base.insert(key, merged(old, change));
                }
            }
            base.into()
        }
        (_, patch) => patch,
    }
}
