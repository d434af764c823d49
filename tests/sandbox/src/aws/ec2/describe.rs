//! What the describe calls for VPCs, subnets, route tables and the like have in common.

use serde_json::{Value, json};

use super::filter;
use crate::aws::{
    AwsError,
    error::Result,
    json::{Fields, one_or_many},
    state::Scope,
    tags,
};

/// How one kind of resource is asked for and listed.
pub struct Kind {
    /// The parameter that lists ids.
    pub ids: &'static str,
    /// The member that holds a resource's id.
    pub id: &'static str,
    /// The member of the reply that holds the resources.
    pub list: &'static str,
    pub not_found: &'static str,
    /// Each filter, with the path to the values that it looks at.
    pub filters: &'static [(&'static str, &'static str)],
}

impl Kind {
    pub fn missing(&self, id: &str) -> AwsError {
        AwsError::new(self.not_found, format!("The ID '{id}' does not exist"))
    }

    pub fn describe(&self, scope: &Scope, params: &Value, all: Vec<Value>) -> Result {
        let ids = params.texts(self.ids);
        if let Some(id) = ids.iter().find(|id| all.iter().all(|item| item[self.id] != **id)) {
            return Err(self.missing(id));
        }
        let mut found = Vec::new();
        for mut item in all.into_iter().filter(|item| ids.is_empty() || ids.contains(&item.text(self.id))) {
            let tags = scope.tags.of(item.text(self.id));
            let attribute = |name: &str| {
                let (_, path) = self.filters.iter().find(|(filter, _)| *filter == name)?;
                Some(values_at(&item, path))
            };
            if filter::matches(params, tags, attribute)? {
                item["tagSet"] = tags::lower(tags);
                found.push(item);
            }
        }
        Ok(json!({self.list: found}))
    }
}

/// The path's segments are separated by dots, and it leads through every item of a list.
fn values_at<'a>(item: &'a Value, path: &str) -> Vec<&'a str> {
    let mut values = vec![item];
    for key in path.split('.') {
        values = values.into_iter().flat_map(|value| one_or_many(&value[key])).collect();
    }
    let text = |value: &'a Value| match value {
        Value::Bool(true) => Some("true"),
        Value::Bool(false) => Some("false"),
        other => other.as_str(),
    };
    values.into_iter().filter_map(text).collect()
}
