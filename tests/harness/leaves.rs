//! Comparing documents value by value.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

/// Values by their path in a document.
pub type Leaves = BTreeMap<String, Value>;

pub fn leaves(path: &str, value: &Value) -> Leaves {
    match value {
        Value::Object(members) => {
            (members.iter()).flat_map(|(key, member)| leaves(&format!("{path}.{key}"), member)).collect()
        }
        Value::Array(list) => {
            (list.iter().enumerate()).flat_map(|(index, item)| leaves(&format!("{path}[{index}]"), item)).collect()
        }
        scalar => [(path.to_owned(), scalar.clone())].into(),
    }
}

/// A line for each path at which they differ.
pub fn differences(expected: &Leaves, found: &Leaves) -> Vec<String> {
    (expected.keys().merge(found.keys()).dedup())
        .filter(|path| expected.get(*path) != found.get(*path))
        .map(|path| {
            let show = |state: &Leaves| state.get(path).cloned().unwrap_or_default();
            format!("{path}: expected {}, found {}", show(expected), show(found))
        })
        .collect()
}
