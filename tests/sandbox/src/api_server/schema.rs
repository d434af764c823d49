//! What a CRD does to an object: pruning, defaults, the schema and the CEL rules.
//!
//! It shares no code with the operator's offline validation, so that each can catch the other's mistakes.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::cel::{CompiledSchema, Validator, compile_schema};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{items, text};

pub struct Schema {
    pub root: Value,
    rules: CompiledSchema,
}

impl Schema {
    pub fn new(mut root: Value) -> Self {
        let rules = compile_schema(&root);
        root["properties"]["apiVersion"] = json!({"type": "string"});
        root["properties"]["kind"] = json!({"type": "string"});
        root["properties"]["metadata"] = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        Self { root, rules }
    }

    /// Prunes and fills in `object`, and returns its problems. Unknown fields are among them if `is_strict`.
    pub fn admit(&self, old: Option<&Value>, object: &mut Value, is_strict: bool) -> Vec<String> {
        let mut walk = Walk { is_strict, problems: Vec::new() };
        walk.value(object, &self.root, "");
        if walk.problems.is_empty() && old.is_none_or(|old| old["spec"] != object["spec"]) {
            for error in Validator::new().validate_compiled(&self.rules, object, old).err().into_iter().flatten() {
                walk.add(&error.field_path, &error.message);
            }
        }
        walk.problems
    }
}

struct Walk {
    is_strict: bool,
    problems: Vec<String>,
}

impl Walk {
    fn add(&mut self, path: &str, problem: &str) {
        self.problems.push(format!("{}: {problem}", path.trim_start_matches('.')));
    }

    fn value(&mut self, value: &mut Value, schema: &Value, path: &str) {
        if schema.get("enum").is_some_and(|choices| !items(choices).contains(value)) {
            self.add(path, &format!("supported values: {}", schema["enum"]));
        }
        // Only a field that is an integer or a string has no type.
        match (text(&schema["type"]), value) {
            ("object", Value::Object(fields)) => self.object(fields, schema, path),
            ("array", Value::Array(list)) => self.list(list, schema, path),
            ("string" | "", Value::String(string)) => self.string(string, schema, path),
            (kind @ ("integer" | "number" | ""), Value::Number(number)) if kind == "number" || number.is_i64() => {
                self.bounds(number.as_f64().unwrap_or_default(), schema, ["minimum", "maximum"], path);
            }
            ("boolean", Value::Bool(_)) => {}
            (kind, _) => self.add(path, &format!("must be of type {kind}")),
        }
    }

    fn object(&mut self, fields: &mut Map<String, Value>, schema: &Value, path: &str) {
        if schema["x-kubernetes-preserve-unknown-fields"] == true {
            return;
        }
        let properties = &schema["properties"];
        fields.retain(|_, value| !value.is_null());
        for (name, property) in properties.as_object().into_iter().flatten() {
            if let Some(default) = property.get("default") {
                fields.entry(name).or_insert_with(|| default.clone());
            }
        }
        fields.retain(|name, value| {
            let (path, known) = (format!("{path}.{name}"), properties.get(name).or(schema.get("additionalProperties")));
            match known {
                Some(schema) => self.value(value, schema, &path),
                None if self.is_strict => self.add(&path, "field not declared in schema"),
                None => {}
            }
            known.is_some()
        });
        self.bounds(fields.len() as f64, schema, ["minProperties", "maxProperties"], path);
        for name in items(&schema["required"]).iter().map(text).filter(|name| !fields.contains_key(*name)) {
            self.add(&format!("{path}.{name}"), "required value");
        }
    }

    fn list(&mut self, list: &mut [Value], schema: &Value, path: &str) {
        self.bounds(list.len() as f64, schema, ["minItems", "maxItems"], path);
        let (keys, mut seen) = (items(&schema["x-kubernetes-list-map-keys"]), BTreeSet::new());
        for (index, item) in list.iter_mut().enumerate() {
            let path = format!("{path}[{index}]");
            self.value(item, &schema["items"], &path);
            if !keys.is_empty() && !seen.insert(Vec::from_iter(keys.iter().map(|key| item[text(key)].to_string()))) {
                self.add(&path, "duplicate value");
            }
        }
    }

    fn string(&mut self, string: &str, schema: &Value, path: &str) {
        static PATTERNS: Mutex<BTreeMap<String, Regex>> = Mutex::new(BTreeMap::new());
        self.bounds(string.chars().count() as f64, schema, ["minLength", "maxLength"], path);
        if let Some(pattern) = schema["pattern"].as_str() {
            let compile = || Regex::new(pattern).expect("the CRDs' patterns are valid");
            if !PATTERNS.lock().entry(pattern.into()).or_insert_with(compile).is_match(string) {
                self.add(path, &format!("should match {pattern}"));
            }
        }
    }

    fn bounds(&mut self, number: f64, schema: &Value, [least, most]: [&str; 2], path: &str) {
        if schema[least].as_f64().is_some_and(|least| number < least) {
            self.add(path, &format!("breaks {least}: {}", schema[least]));
        }
        if schema[most].as_f64().is_some_and(|most| number > most) {
            self.add(path, &format!("breaks {most}: {}", schema[most]));
        }
    }
}
