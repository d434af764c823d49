//! The fields of a CRD, for tests that have to cover every one.

use crate::harness::*;

/// The path of each field that has no fields of its own. Lists add nothing to a path.
pub fn fields(schema: &Value) -> Vec<Vec<&str>> {
    let schema = schema.get("items").unwrap_or(schema);
    let Some(properties) = schema["properties"].as_object() else {
        return vec![Vec::new()];
    };
    let mut paths = Vec::new();
    for (name, field) in properties {
        // The same type serves wherever a stack is read, so its own fields count only for a variable.
        let is_repeated = name == "stackOutput" && !properties.contains_key("configMapKeyRef");
        let inner = if is_repeated { vec![Vec::new()] } else { fields(field) }.into_iter();
        paths.extend(inner.map(|rest| [vec![name.as_str()], rest].concat()));
    }
    paths
}

pub fn values<'a>(value: &'a Value, path: &[&str]) -> Vec<&'a Value> {
    match (value, path) {
        (Value::Null, _) => Vec::new(),
        (_, []) => vec![value],
        (Value::Array(list), _) => list.iter().flat_map(|item| values(item, path)).collect(),
        (_, [first, rest @ ..]) => values(&value[first], rest),
    }
}
