//! Small helpers for requests and results, which are JSON whatever the wire protocol.

use std::collections::BTreeMap;

use serde_json::Value;

/// Forgiving accessors: query protocols carry numbers and booleans as strings.
pub trait Fields {
    fn maybe(&self, key: &str) -> Option<&str>;
    fn number(&self, key: &str) -> Option<f64>;
    fn flag(&self, key: &str) -> bool;
    fn has(&self, key: &str) -> bool;
    /// The items of a list; none if it is absent.
    fn list(&self, key: &str) -> &[Value];
    /// Sets a member unless it is set.
    fn or_default(&mut self, key: &str, value: impl Into<Value>);
    /// Overwrites the named members with those that `from` has.
    fn copy(&mut self, from: &Value, keys: &[&str]);
    fn unset(&mut self, key: &str);

    /// A string; empty if it is absent.
    fn text(&self, key: &str) -> &str {
        self.maybe(key).unwrap_or_default()
    }

    fn int(&self, key: &str) -> Option<i64> {
        self.number(key).map(|number| number as i64)
    }

    fn texts(&self, key: &str) -> Vec<&str> {
        self.list(key).iter().filter_map(Value::as_str).collect()
    }

    fn strings(&self, key: &str) -> Vec<String> {
        self.texts(key).into_iter().map(str::to_owned).collect()
    }
}

impl Fields for Value {
    fn maybe(&self, key: &str) -> Option<&str> {
        self[key].as_str()
    }

    fn number(&self, key: &str) -> Option<f64> {
        self[key].as_f64().or_else(|| self.maybe(key)?.parse().ok())
    }

    fn flag(&self, key: &str) -> bool {
        self[key] == true || self[key] == "true"
    }

    fn has(&self, key: &str) -> bool {
        !self[key].is_null()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn or_default(&mut self, key: &str, value: impl Into<Value>) {
        if !self.has(key) {
            self[key] = value.into();
        }
    }

    fn copy(&mut self, from: &Value, keys: &[&str]) {
        for key in keys.iter().filter(|key| from.has(key)) {
            self[*key] = from[*key].clone();
        }
    }

    fn unset(&mut self, key: &str) {
        if let Some(members) = self.as_object_mut() {
            members.remove(key);
        }
    }
}

pub fn items_mut<'a>(value: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

/// The items of a list, or the value alone: IAM takes either.
pub fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// An object with the members of both; `over` wins.
pub fn merged(base: &Value, over: Value) -> Value {
    let mut members = base.as_object().cloned().unwrap_or_default();
    if let Value::Object(over) = over {
        members.extend(over);
    }
    members.into()
}

pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// Visits the members of every object, at any depth, the innermost first.
pub fn each_member(value: &mut Value, visit: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_member(item, visit)),
        Value::Object(members) => {
            for (name, member) in members {
                each_member(member, visit);
                visit(name, member);
            }
        }
        _ => {}
    }
}

/// Turns every scalar into a string, as a trip through XML would.
pub fn stringify(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(stringify).collect(),
        Value::Object(members) => members.into_iter().map(|(key, member)| (key, stringify(member))).collect(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        other => other,
    }
}

/// The entries whose key starts with `prefix`. ARNs nest, so this finds a resource's children.
pub fn under<'a, T>(
    map: &'a BTreeMap<String, T>,
    prefix: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    let prefix = prefix.to_owned();
    map.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&prefix))
}

/// The name at the end of an ARN or path; a plain name stays as it is.
pub fn last_segment(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// Whether a name has 1 to `max` characters, each a letter, a digit or one of `punctuation`.
pub fn is_name(name: &str, max: usize, punctuation: &str) -> bool {
    (1..=max).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub fn hex(length: usize) -> String {
    (0..length).map(|_| fastrand::digit(16)).collect()
}

pub fn uuid() -> String {
    [8, 4, 4, 4, 12].map(hex).join("-")
}
