//! The differences between two JSON values, field by field.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::resources::task_definition::SECRET_VALUES;

/// One side is null for what is added or removed, be it a field or an item of a list.
#[derive(Debug, PartialEq, Serialize)]
pub struct Field {
    pub path: String,
    pub from: Value,
    pub to: Value,
}

impl Field {
    pub(super) fn within(self, parent: &str) -> Self {
        Self { path: format!("{parent}.{}", self.path), ..self }
    }
}

pub fn between(path: &str, from: &Value, to: &Value) -> Vec<Field> {
    let field = |from: &Value, to: &Value| Field { path: path.into(), from: from.clone(), to: to.clone() };
    match (from, to) {
        _ if from == to => Vec::new(),
        _ if path == SECRET_VALUES => {
            let hidden = |value: &Value, text: &str| Value::from((!value.is_null()).then_some(text));
            vec![field(&hidden(from, "(hidden)"), &hidden(to, "(new, hidden)"))]
        }
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let names = [from, to].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).unique();
            let child = |name| if path.is_empty() { String::from(name) } else { format!("{path}.{name}") };
            names.flat_map(|name| between(&child(name), &from[name], &to[name])).collect()
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) if !is_sequence(path, from, to) => {
            let (old, new) = (items(from), items(to));
            if let Some(names) = old.iter().chain(new).map(|item| item["name"].as_str()).collect::<Option<Vec<_>>>()
                && [old, new].iter().all(|list| list.iter().map(|item| &item["name"]).all_unique())
            {
                let item = |name| between(&format!("{path}[{name}]"), &named(old, name), &named(new, name));
                return names.into_iter().unique().flat_map(item).collect();
            }
            let removed = old.iter().filter(|item| !new.contains(item)).map(|item| field(item, &Value::Null));
            let added = new.iter().filter(|item| !old.contains(item)).map(|item| field(&Value::Null, item));
            let fields = removed.chain(added).collect_vec();
            if fields.is_empty() && old != new { vec![field(from, to)] } else { fields }
        }
        _ => vec![field(from, to)],
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Whether a list makes sense only as a whole, as a command line or a range does.
fn is_sequence(path: &str, from: &Value, to: &Value) -> bool {
    matches!(path.rsplit('.').next(), Some("command" | "args"))
        || items(from).iter().chain(items(to)).any(Value::is_number)
}

/// The item with this name. The path has that already, unless it is all that there is to show.
fn named(list: &[Value], name: &str) -> Value {
    let mut item = list.iter().find(|item| item["name"] == name).cloned().unwrap_or_default();
    if let Some(fields) = item.as_object_mut().filter(|fields| fields.len() > 1) {
        fields.shift_remove("name");
    }
    item
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(from: Value, to: Value) -> Vec<String> {
        between("", &from, &to).iter().map(|it| format!("{} {} {}", it.path, it.from, it.to)).collect()
    }

    #[test]
    fn named_items_are_matched_by_name() {
        let old = json!({"containers": [{"name": "a", "image": "a:1"}, {"name": "b", "image": "b:1"}]});
        let new = json!({"containers": [{"name": "c", "image": "c:1"}, {"name": "a", "image": "a:2"}]});
        assert_eq!(
            lines(old, new),
            [
                r#"containers[a].image "a:1" "a:2""#,
                r#"containers[b].image "b:1" null"#,
                r#"containers[c].image null "c:1""#
            ]
        );
    }

    #[test]
    fn sets_differ_by_item_and_sequences_as_a_whole() {
        let old = json!({"hosts": ["a", "b"], "args": ["x", "y"], "range": [1, 2], "order": ["a", "b"]});
        let new = json!({"hosts": ["b", "c"], "args": ["x", "z"], "range": [1, 3], "order": ["b", "a"]});
        assert_eq!(
            lines(old, new),
            [
                r#"hosts "a" null"#,
                r#"hosts null "c""#,
                r#"args ["x","y"] ["x","z"]"#,
                "range [1,2] [1,3]",
                r#"order ["a","b"] ["b","a"]"#
            ]
        );
    }

    #[test]
    fn the_digest_of_secret_values_is_hidden() {
        let (old, new) = (json!({SECRET_VALUES: "one"}), json!({SECRET_VALUES: "two"}));
        assert_eq!(lines(old, new), [r#"secretValues "(hidden)" "(new, hidden)""#]);
    }
}
