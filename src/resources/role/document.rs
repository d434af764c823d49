//! IAM policy documents, compared by what they mean.

use serde::Serialize;
use serde_json::Value;

use crate::model::roles::{self, MAX_POLICY_CHARACTERS};

/// The statements of a policy in one spelling: sorted, and with no list of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Statements(Vec<Value>);

impl Statements {
    pub fn of(statements: &[Value]) -> Self {
        Self(sorted(statements.to_vec()))
    }

    pub fn parse(document: &str) -> Self {
        match serde_json::from_str::<Value>(document).ok().and_then(|mut it| it.get_mut("Statement").map(Value::take)) {
            Some(Value::Array(statements)) => Self(sorted(statements)),
            Some(statement) => Self(sorted(vec![statement])),
            // Unlike anything wanted, so it is replaced.
            None => Self(vec![Value::Null]),
        }
    }

    pub fn contains(&self, statement: &Value) -> bool {
        self.0.contains(statement)
    }

    /// These, and those of `old` that `is_retained`, if IAM has room for them. What `old` denies stays
    /// denied for as long as anything stays that it held in check.
    pub fn widened_by(self, old: &Self, is_retained: impl Fn(&Value) -> bool, retains_policies: bool) -> Self {
        let retained = old.0.iter().filter(|statement| is_retained(statement) && !self.contains(statement));
        let (allowed, denied): (Vec<_>, Vec<_>) =
            retained.cloned().partition(|statement| statement["Effect"] == "Allow");
        if allowed.is_empty() && !retains_policies {
            return self;
        }
        let both = Self(sorted([self.0.clone(), allowed, denied].concat()));
        if both.document().len() <= MAX_POLICY_CHARACTERS { both } else { self }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn document(&self) -> String {
        roles::document(&self.0).to_string()
    }
}

fn sorted(mut items: Vec<Value>) -> Vec<Value> {
    items.iter_mut().for_each(normalise);
    items.sort_by_cached_key(Value::to_string);
    items.dedup();
    items
}

fn normalise(value: &mut Value) {
    match value {
        Value::Array(items) => {
            *value = <[Value; 1]>::try_from(sorted(std::mem::take(items))).map_or_else(Value::Array, |[only]| only)
        }
        Value::Object(fields) => {
            fields.retain(|name, field| name != "Sid" || field != "");
            fields.sort_keys();
            fields.values_mut().for_each(normalise);
        }
        // IAM reads `true` and `"true"` alike, and may hand back either.
        Value::Bool(_) | Value::Number(_) => *value = Value::String(value.to_string()),
        Value::Null | Value::String(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn allow(resource: &str) -> Value {
        json!({"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": [resource]})
    }

    #[test]
    fn order_and_lists_of_one_make_no_difference() {
        let read_back = r#"{"Statement": [{"Sid": "", "Resource": "b", "Action": "s3:GetObject", "Effect": "Allow"},
                                          {"Resource": "a", "Action": "s3:GetObject", "Effect": "Allow"}]}"#;
        assert_eq!(Statements::parse(read_back), Statements::of(&[allow("a"), allow("b")]));
        assert_ne!(Statements::parse(read_back), Statements::of(&[allow("a")]));
    }

    #[test]
    fn widening_allows_nothing_that_neither_side_does() {
        let deny = json!({"Effect": "Deny", "Action": "*", "Resource": "secret"});
        let old = Statements::of(&[allow("a"), allow("by hand"), deny.clone()]);
        let known = Statements::of(&[allow("a"), deny.clone()]);
        for (wanted, retains_policies, expected) in [
            (allow("b"), false, vec![allow("a"), allow("b"), deny.clone()]),
            (allow("a"), false, vec![allow("a")]),
            (allow("a"), true, vec![allow("a"), deny.clone()]),
        ] {
            let widened =
                Statements::of(&[wanted]).widened_by(&old, |statement| known.contains(statement), retains_policies);
            assert_eq!(widened, Statements::of(&expected));
        }
    }
}
