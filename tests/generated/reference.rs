//! The field reference: a table for each object in the CRDs.

use itertools::Itertools;
use serde_json::Value;

use crate::{Crd, element, fields};

const INTRODUCTION: &str = "\
# Field reference

<!-- Generated from the CRDs by tests/generated. Edit the doc comments in src/api. -->

`kubectl explain ecssvc.spec.routes` prints the same descriptions from a cluster. The API server enforces
the limits and rules on this page when a manifest is applied. What it cannot tell, such as an impossible
Fargate size, is reported by `ecs-operator validate` and as the reason `InvalidSpec`.";

/// Kubernetes's own types, which its documentation describes.
const STANDARD: [(&str, &str); 2] = [("matchLabels", "label selector"), ("lastTransitionTime", "condition")];

pub fn page(crds: &[Crd]) -> String {
    let mut blocks = vec![INTRODUCTION.to_owned()];
    let crds = || crds.iter().sorted_by_key(|crd| !crd.is_namespaced());
    blocks.push(crds().map(|crd| format!("- {}", link(crd.kind(), crd.kind()))).join("\n"));
    let mut described = Vec::new();
    for crd in crds() {
        let scope = if crd.is_namespaced() { "namespaced" } else { "cluster-scoped" };
        let (group, version, short) = (crd.group(), crd.version(), crd.text("/spec/names/shortNames/0"));
        blocks.push(format!("## {}", crd.kind()));
        blocks.push(format!("`apiVersion: {group}/{version}`, {scope}, short name `{short}`."));
        blocks.push(description(crd.schema()));
        blocks.extend(rules(crd.schema()));
        for (name, schema) in fields(crd.schema()) {
            section(&format!("{}.{name}", crd.kind()), schema, &mut described, &mut blocks);
        }
    }
    blocks.join("\n\n") + "\n"
}

/// `described` holds the path and schema of each section so far. A later kind points to those that it shares.
fn section<'a>(path: &str, schema: &'a Value, described: &mut Vec<(String, &'a Value)>, blocks: &mut Vec<String>) {
    let object = element(schema);
    if fields(object).next().is_none() || standard_type(object).is_some() {
        return;
    }
    let kind_of = |path: &str| path.split('.').next().map(String::from);
    let is_same = |(other, known): &&(String, &Value)| kind_of(other) != kind_of(path) && *known == schema;
    if let Some((other, _)) = described.iter().find(is_same) {
        blocks.extend([format!("### {path}"), format!("The same as {}.", link(other, other))]);
        return;
    }
    described.push((path.into(), schema));
    let required = |name: &str| object["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
    let ordered = || fields(object).sorted_by_key(|(name, _)| !required(name));
    let rows = ordered().map(|(name, field)| {
        let mark = if required(name) { " (required)" } else { "" };
        let kind = type_of(&format!("{path}.{name}"), field);
        let text = std::iter::once(description(field)).chain(limits(field)).join(" ");
        format!("| `{name}`{mark} | {kind} | {} |", text.replace('|', "\\|"))
    });
    blocks.push(format!("### {path}"));
    blocks.push([description(schema), description(object)].iter().filter(|text| !text.is_empty()).dedup().join(" "));
    blocks.push(format!("| Field | Type | Description |\n|---|---|---|\n{}", rows.format("\n")));
    blocks.extend(rules(object));
    for (name, field) in ordered() {
        section(&format!("{path}.{name}"), field, described, blocks);
    }
}

/// Escapes what Markdown would take for emphasis or mathematics, outside code spans.
fn description(schema: &Value) -> String {
    let parts = schema["description"].as_str().unwrap_or_default().split('`').enumerate();
    let escape = |text: &str| text.replace('*', "\\*").replace('$', "\\$");
    parts.map(|(at, part)| if at % 2 == 0 { escape(part) } else { part.into() }).join("`")
}

fn rules(schema: &Value) -> Option<String> {
    let rules = schema["x-kubernetes-validations"].as_array()?.iter();
    Some(rules.filter_map(|rule| Some(format!("- Rule: {}.", rule["message"].as_str()?))).join("\n"))
}

fn standard_type(schema: &Value) -> Option<&'static str> {
    STANDARD.into_iter().find_map(|(field, name)| schema["properties"].get(field).and(Some(name)))
}

fn type_of(path: &str, schema: &Value) -> String {
    if let Some(items) = schema.get("items") {
        format!("list of {}", type_of(path, items))
    } else if let Some(name) = standard_type(schema) {
        name.into()
    } else if schema.get("properties").is_some() {
        link("object", path)
    } else if let Some(values) = schema.get("additionalProperties") {
        format!("map of {}", type_of(path, values))
    } else if let Some(choices) = schema["enum"].as_array() {
        choices.iter().filter_map(Value::as_str).map(|it| format!("`{it}`")).join(", ")
    } else {
        schema["type"].as_str().unwrap_or("integer or string").into()
    }
}

fn limits(schema: &Value) -> Vec<String> {
    let bounds =
        [("minimum", "maximum", ""), ("minItems", "maxItems", " items"), ("minLength", "maxLength", " characters")];
    // The bounds of an integer's type tell the reader nothing.
    let bound = |keyword: &str| schema[keyword].as_f64().filter(|bound| bound.abs() < f64::from(i32::MAX));
    let ranges = bounds.into_iter().filter_map(|(least, most, unit)| match (bound(least), bound(most)) {
        (Some(least), Some(most)) => Some(format!("From {least} to {most}{unit}.")),
        (Some(1.0), None) if !unit.is_empty() => Some("Not empty.".into()),
        (Some(least), None) => Some(format!("At least {least}{unit}.")),
        (None, Some(most)) => Some(format!("At most {most}{unit}.")),
        (None, None) => None,
    });
    let pattern = element(schema)["pattern"].as_str().map(|it| format!("Pattern: `{it}`."));
    let key = schema["x-kubernetes-list-map-keys"][0].as_str().map(|it| format!("Keyed by `{it}`."));
    ranges.chain(pattern).chain(key).collect()
}

fn link(text: &str, heading: &str) -> String {
    format!("[{text}](#{})", heading.replace('.', "").to_lowercase())
}
