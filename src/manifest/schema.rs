//! Checks a document against the part of OpenAPI that our CRDs use.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Value};

use super::document::{Content, Node, child};
use super::suggest;
use crate::model::Problems;

pub struct Schema {
    root: Value,
    /// Compiled on first use, since most manifests need few of them.
    patterns: Mutex<HashMap<String, Regex>>,
}

impl Schema {
    pub fn new(root: Value) -> Self {
        let patterns = Mutex::default();
        Self { root, patterns }
    }

    /// The document as JSON, with defaults, and without nulls and fields whose schema is `{}`.
    pub fn check(&self, node: &Node) -> Result<Value, Problems> {
        let mut checker = Checker { schema: self, problems: Problems::default() };
        let value = checker.value(node, &self.root, "");
        checker.problems.or(value)
    }

    fn matches(&self, pattern: &str, text: &str) -> bool {
        let compile = || Regex::new(pattern).expect("the CRDs' patterns are valid");
        let mut patterns = self.patterns.lock();
        (patterns.entry(pattern.into()).or_insert_with(compile)).is_match(text)
    }
}

struct Checker<'a> {
    schema: &'a Schema,
    problems: Problems,
}

impl Checker<'_> {
    fn value(&mut self, node: &Node, schema: &Value, field: &str) -> Value {
        let wanted = match schema["x-kubernetes-int-or-string"].as_bool() {
            Some(true) => "int-or-string",
            _ => schema["type"].as_str().unwrap_or_default(),
        };
        match (wanted, &node.content, node.scalar()) {
            _ if schema["x-kubernetes-preserve-unknown-fields"] == true && matches!(node.content, Content::Map(_)) => {
                node.to_json()
            }
            ("object", Content::Map(_), _) => self.object(node, schema, field).into(),
            ("array", Content::List(items), _) => self.list(items, schema, field).into(),
            ("boolean", _, Some(value @ Value::Bool(_))) => value,
            ("string" | "int-or-string", _, Some(Value::String(text))) => {
                self.text(&text, schema, field);
                text.into()
            }
            ("number" | "integer" | "int-or-string", _, Some(Value::Number(number)))
                if wanted == "number" || number.is_i64() =>
            {
                self.number(number.as_f64().unwrap_or_default(), schema, field);
                number.into()
            }
            _ => {
                self.problems.add(field, mismatch(wanted, schema, node));
                Value::Null
            }
        }
    }

    fn object(&mut self, node: &Node, schema: &Value, field: &str) -> Map<String, Value> {
        let mut object = Map::new();
        let mut seen = HashSet::new();
        let mut meant = Vec::new();
        let properties = || schema["properties"].as_object().into_iter().flatten();
        for (name, value) in node.fields() {
            let path = child(field, name);
            let known = schema["properties"].get(name);
            match known.or(schema.get("additionalProperties")) {
                _ if !seen.insert(name) => self.problems.add(path, "set twice"),
                None => {
                    let names = properties().map(|(name, _)| name.as_str()).collect_vec();
                    meant.extend(suggest::nearest(name, names.iter().copied()));
                    let advice = suggest::field(field, name, &names);
                    self.problems.add(path, format!("unknown field; {advice}"));
                }
                Some(inner) if value.is_null() || *inner == Value::Object(Map::new()) => {}
                Some(inner) => {
                    object.insert(name.clone(), self.value(value, inner, &path));
                }
            }
        }
        for (name, inner) in properties() {
            if let Some(default) = inner.get("default") {
                object.entry(name).or_insert_with(|| default.clone());
            }
        }
        // A required field that is only misspelled has been reported already.
        for name in strings(&schema["required"]) {
            if !object.contains_key(name) && !meant.contains(&name) {
                self.problems.add(child(field, name), "required");
            }
        }
        object
    }

    fn list(&mut self, items: &[Node], schema: &Value, field: &str) -> Vec<Value> {
        self.size(items.len(), schema, ["minItems", "maxItems"], "item", field);
        let mut values = Vec::new();
        let mut names = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            let field = format!("{field}[{index}]");
            let value = self.value(item, &schema["items"], &field);
            if let Some(name) = value["name"].as_str()
                && schema["x-kubernetes-list-type"] == "map"
                && !names.insert(name.to_owned())
            {
                let why = format!("an earlier item is called {name:?} too; give each its own name");
                self.problems.add(child(&field, "name"), why);
            }
            values.push(value);
        }
        values
    }

    fn text(&mut self, text: &str, schema: &Value, field: &str) {
        let length = text.chars().count();
        self.size(length, schema, ["minLength", "maxLength"], "character", field);
        let choices = strings(&schema["enum"]).collect_vec();
        if !choices.is_empty() && !choices.contains(&text) {
            let advice = suggest::choice(text, &choices);
            self.problems.add(field, format!("{text:?} is not allowed; {advice}"));
        }
        if let Some(pattern) = schema["pattern"].as_str()
            && !self.schema.matches(pattern, text)
        {
            self.problems.add(field, format!("{text:?} does not match {pattern}"));
        }
    }

    fn number(&mut self, number: f64, schema: &Value, field: &str) {
        let least = schema["minimum"].as_f64().unwrap_or(f64::MIN);
        let most = schema["maximum"].as_f64().unwrap_or(f64::MAX);
        if number < least {
            self.problems.add(field, format!("must be at least {least}"));
        } else if number > most {
            self.problems.add(field, format!("must be at most {most}"));
        }
    }

    fn size(&mut self, size: usize, schema: &Value, limits: [&str; 2], unit: &str, field: &str) {
        let (bound, limit) = match limits.map(|limit| schema[limit].as_u64()) {
            [Some(least), _] if (size as u64) < least => ("least", least),
            [_, Some(most)] if size as u64 > most => ("most", most),
            _ => return,
        };
        let plural = if limit == 1 { "" } else { "s" };
        let why = format!("must have at {bound} {limit} {unit}{plural}, and has {size}");
        self.problems.add(field, why);
    }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    (list.as_array().into_iter().flatten()).filter_map(Value::as_str)
}

/// It does not quote a text, which could be a variable's secret value.
fn mismatch(wanted: &str, schema: &Value, node: &Node) -> String {
    let found = match (&node.content, node.scalar()) {
        (Content::Null, _) => "nothing",
        (Content::List(_), _) => "a list",
        (Content::Map(_), _) => "a map",
        (_, Some(Value::Bool(_))) => "a boolean",
        (_, Some(Value::Number(number))) if number.is_i64() => "a number",
        (_, Some(Value::Number(_))) => "a fraction",
        _ => "text",
    };
    let choices = strings(&schema["enum"]).collect_vec();
    let required = strings(&schema["required"]).join(", ");
    let advice = match (wanted, &node.content) {
        ("string", _) if !choices.is_empty() => &format!("; {}", suggest::choice("", &choices)),
        ("object", _) if !required.is_empty() => &format!("; it needs {required}"),
        ("object", Content::Typed(..)) => "; for the defaults, write {}",
        ("string" | "int-or-string", Content::Typed(..)) => "; put it in quotes",
        ("integer" | "number", Content::Text(text)) if text.parse::<f64>().is_ok() => "; remove the quotes",
        ("boolean", Content::Text(text)) if text.to_lowercase().parse::<bool>().is_ok() => "; remove the quotes",
        ("array", Content::Typed(..) | Content::Text(_)) => "; put it in [ ]",
        _ => "",
    };
    let wanted = match wanted {
        "object" => "a map",
        "array" => "a list",
        "boolean" => "true or false",
        "integer" => "a whole number",
        "number" => "a number",
        "int-or-string" => "a whole number or text",
        _ => "text",
    };
    format!("expected {wanted}, but found {found}{advice}")
}
