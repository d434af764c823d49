//! Tags, and the rules for them that AWS's services share.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    AwsError,
    error::{Result, require},
    json::Fields,
    request::Request,
    state::Scope,
    versions::Shared,
};

pub type Tags = BTreeMap<String, String>;

/// Reads a list of pairs in either capitalisation, or a map.
pub fn parse(tags: &Value) -> Tags {
    let member = |tag: &Value, upper, lower| tag.maybe(upper).unwrap_or(tag.text(lower)).to_owned();
    match tags {
        Value::Array(pairs) => {
            pairs.iter().map(|tag| (member(tag, "Key", "key"), member(tag, "Value", "value"))).collect()
        }
        Value::Object(map) => map.keys().map(|key| (key.clone(), tags.text(key).to_owned())).collect(),
        _ => Tags::new(),
    }
}

/// As `[{"Key": …, "Value": …}]`.
pub fn upper(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

/// As `[{"key": …, "value": …}]`.
pub fn lower(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

/// The tagging API, for the resources that have their tags kept by ARN.
pub fn index(scope: &mut Scope, request: &Request) -> Result {
    let arns = request.params.texts("ResourceARNList");
    if request.action != "GetResources" {
        return Err(AwsError::not_emulated(request.iam_action()));
    }
    if arns.is_empty() {
        return search(scope, request);
    }
    require!(arns.len() <= 100, "InvalidParameterException", "ResourceARNList can have at most 100 items.");
    let known = arns.into_iter().filter(|arn| scope.tags.knows(arn));
    let mappings = known.map(|arn| {
        let tags = scope.settings.frozen_tag_index.get(arn).unwrap_or(scope.tags.of(arn));
        json!({"ResourceARN": arn, "Tags": upper(tags)})
    });
    Ok(json!({"ResourceTagMappingList": mappings.collect::<Value>(), "PaginationToken": ""}))
}

/// The log groups that match every tag filter.
fn search(scope: &Scope, request: &Request) -> Result {
    if request.params.texts("ResourceTypeFilters") != ["logs:log-group"] {
        return Err(AwsError::not_emulated(request.iam_action()));
    }
    let filters = request.params["TagFilters"].as_array().map_or(&[][..], Vec::as_slice);
    let mut mappings = Vec::new();
    for (arn, tags) in scope.tags.0.iter().filter(|(arn, _)| arn.contains(":log-group:")) {
        let tags = scope.settings.frozen_tag_index.get(arn).unwrap_or(tags);
        let matches = |filter: &Value| {
            let values = filter.texts("Values");
            let value = filter["Key"].as_str().and_then(|key| tags.get(key));
            value.is_some_and(|value| values.is_empty() || values.contains(&value.as_str()))
        };
        if filters.iter().all(matches) {
            mappings.push(json!({"ResourceARN": arn, "Tags": upper(tags)}));
        }
    }
    Ok(json!({"ResourceTagMappingList": mappings, "PaginationToken": ""}))
}

/// How one service refuses tags.
pub struct Rules {
    pub invalid: &'static str,
    pub too_many: &'static str,
    pub any_character: bool,
}

impl Rules {
    pub const fn new(invalid: &'static str, too_many: &'static str) -> Self {
        Self { invalid, too_many, any_character: false }
    }

    /// The tags that a resource has once `added` joins `existing`.
    pub fn merge(&self, existing: &Tags, added: &Value) -> Result<Tags> {
        let new = parse(added);
        require!(
            added.as_array().is_none_or(|pairs| pairs.len() == new.len()),
            self.invalid,
            "Duplicate tag keys are not allowed."
        );
        let allowed = |c: char| self.any_character || c.is_alphanumeric() || " _.:/=+-@".contains(c);
        for (key, value) in &new {
            require!(
                (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256,
                self.invalid,
                "Tag '{key}' has a key or value of invalid length."
            );
            require!(
                !key.to_lowercase().starts_with("aws:"),
                self.invalid,
                "Tag keys starting with 'aws:' are reserved."
            );
            require!(
                key.chars().chain(value.chars()).all(allowed),
                self.invalid,
                "Some tags contain invalid characters. Valid characters: UTF-8 letters, spaces, numbers and _ . / = + - : @."
            );
        }
        let mut tags = existing.clone();
        tags.extend(new);
        require!(tags.len() <= 50, self.too_many, "Too many tags: a resource can have at most 50.");
        Ok(tags)
    }

    pub fn check(&self, tags: &Value) -> Result<Tags> {
        self.merge(&Tags::new(), tags)
    }
}

/// The tags of a region's resources, by ARN (EC2: by id). Having an entry means being taggable.
#[derive(Clone, Default)]
pub struct TagStore(BTreeMap<String, Shared<Tags>>);

impl TagStore {
    pub fn knows(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    pub fn of(&self, id: &str) -> &Tags {
        static NONE: Tags = Tags::new();
        self.0.get(id).map_or(&NONE, |tags| tags)
    }

    pub fn set(&mut self, id: &str, tags: Tags) {
        self.0.insert(id.to_owned(), tags.into());
    }

    pub fn add(&mut self, id: &str, added: &Value, rules: &Rules) -> Result<()> {
        let tags = rules.merge(self.of(id), added)?;
        self.set(id, tags);
        Ok(())
    }

    pub fn remove(&mut self, id: &str, keys: &[&str]) {
        if let Some(tags) = self.0.get_mut(id) {
            tags.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }

    pub fn forget(&mut self, id: &str) {
        self.0.remove(id);
    }
}
