//! Reads a document as one of ECS's shapes, however it is spelled.
//!
//! The shape's schema leads: it decides that `ContainerPort: "80"` is `containerPort: 80`, and
//! that `value: 1.10` is the text `1.10`. Whatever does not fit is left out with a note.

use std::sync::LazyLock;

use anyhow::Context;
use itertools::Itertools;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::find::Found;
use super::notes::{Kind, Notes};
use super::placeholders;
use super::wire::{self, Shape};
use crate::manifest::document::{Content, Node, child};
use crate::manifest::suggest;

/// What ECS has and an EcsService does not, with what follows from that.
#[rustfmt::skip]
const UNSUPPORTED: &[(&str, &str)] = &[
    ("accessLogConfiguration", "Service Connect's access logs are not supported"),
    ("advancedConfiguration", "ECS will no longer shift traffic between two target groups; make sure that the listener forwards to the one in the route"),
    ("canaryConfiguration", "the Canary strategy needs a route through the environment's load balancer"),
    ("enableFaultInjection", "fault injection is not supported"),
    ("gatewayConnectors", "ECS Service Gateway is not supported; an adopted service keeps it as it is, and a new one needs a route"),
    ("inferenceAccelerators", "Elastic Inference is not supported"),
    ("linearConfiguration", "the Linear strategy needs a route through the environment's load balancer"),
    ("role", "ECS uses its service-linked role instead"),
    ("s3filesVolumeConfiguration", "S3 Files is not supported, so this volume becomes scratch space"),
    ("tagSpecifications", "a volume gets the tags that its task does"),
    ("testTrafficRules", "Service Connect's test traffic is not supported"),
    ("timeoutConfiguration", "a hook has ECS's default, and deployment.progressDeadlineSeconds limits the rollout"),
    ("tls", "TLS inside Service Connect is not supported, so calls to this port would be in plain text"),
    ("vpcLatticeConfigurations", "VPC Lattice is not supported; an adopted service keeps it as it is, and a new one has none"),
];

pub fn read<T: Shape + JsonSchema + DeserializeOwned>(found: &Found, notes: &mut Notes) -> anyhow::Result<T> {
    let schema = schema_of::<T>();
    let mut reader = Reader { file: &found.file, read_only: T::READ_ONLY, notes };
    let value = reader.object(&found.node, schema.as_value(), "");
    serde_json::from_value(value.unwrap_or(Map::new().into())).context(found.file.clone())
}

fn schema_of<T: JsonSchema>() -> Schema {
    SchemaSettings::default().with(|it| it.inline_subschemas = true).into_generator().into_root_schema_for::<T>()
}

/// Whether most of a node's fields are those of ECS's container definition.
pub fn reads_as_container(node: &Node) -> bool {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(schema_of::<wire::Container>);
    let names = || SCHEMA.as_value()["properties"].as_object().into_iter().flat_map(Map::keys);
    let known = node.fields().iter().filter(|(key, _)| names().any(|name| same_name(name, key)));
    known.count() * 2 > node.fields().len()
}

/// Whether two names differ only as camelCase, PascalCase and snake_case do.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        (name.trim().bytes().filter(|c| !b"_-".contains(c))).map(|c| c.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

struct Reader<'a> {
    file: &'a str,
    read_only: &'a [&'a str],
    notes: &'a mut Notes,
}

impl Reader<'_> {
    fn note(&mut self, kind: Kind, node: &Node, field: &str, message: &str) {
        match node.at {
            Some(at) => (self.notes).add(kind, format!("{field} ({}:{at})", self.file), message),
            None => self.notes.add(kind, field, message),
        }
    }

    fn value(&mut self, node: &Node, schema: &Value, field: &str) -> Option<Value> {
        // An optional type is a list of the type and null.
        let wanted = schema["type"].get(0).unwrap_or(&schema["type"]);
        let read = match (wanted.as_str(), &node.content) {
            (_, Content::Null) => return None,
            (_, Content::Map(_)) if schema["x-kubernetes-preserve-unknown-fields"] == true => Ok(node.to_json()),
            (Some("object"), Content::Map(_)) => return self.object(node, schema, field),
            (Some("array"), _) => return Some(self.list(node, &schema["items"], field).into()),
            (Some("string"), _) => text(node, schema),
            (Some("integer"), _) => integer(node).ok_or("a whole number".into()),
            (Some("boolean"), _) => boolean(node).ok_or("true or false".into()),
            _ => Err("a map".into()),
        };
        read.map_err(|expected| self.leave_out(node, field, &expected)).ok()
    }

    fn leave_out(&mut self, node: &Node, field: &str, expected: &str) {
        let (kind, why) = match node.text() {
            Some(text) if placeholders::is_in(text) => {
                (Kind::Placeholder, format!("{text} cannot stand for {expected}, so it is left out"))
            }
            Some(text) => (Kind::NotCarried, format!("{text:?} is not {expected}")),
            None => (Kind::NotCarried, format!("it is not {expected}")),
        };
        self.note(kind, node, field, &why);
    }

    fn object(&mut self, node: &Node, schema: &Value, field: &str) -> Option<Value> {
        let mut object = Map::new();
        let properties = || schema["properties"].as_object().into_iter().flatten();
        for (key, value) in node.fields() {
            let path = child(field, key);
            let known = properties().find(|(name, _)| same_name(name, key));
            let (name, inner) = match (known, schema.get("additionalProperties")) {
                // Exports write "" for what is not set.
                (Some(_), _) if value.text() == Some("") => continue,
                (Some(known), _) => known,
                (None, Some(inner)) => (key, inner),
                (None, None) => {
                    let is_read_only = self.read_only.iter().any(|name| same_name(name, key));
                    if !(field.is_empty() && is_read_only) {
                        self.unknown(key, value, &path, properties().map(|it| it.0.as_str()));
                    }
                    continue;
                }
            };
            if let Some(read) = self.value(value, inner, &path)
                && object.insert(name.clone(), read).is_some()
            {
                self.note(Kind::NotCarried, value, &path, "set twice; the later value is kept");
            }
        }
        let required = schema["required"].as_array().into_iter().flatten();
        for name in required.filter_map(Value::as_str) {
            if object.contains_key(name) {
                continue;
            } else if is_blank(node) {
                return None;
            } else if schema["properties"][name]["type"] != "string" {
                self.note(Kind::NotCarried, node, field, &format!("it lacks {name}"));
                return None;
            }
            object.insert(name.into(), "".into());
        }
        Some(object.into())
    }

    fn unknown<'a>(&mut self, key: &str, value: &Node, field: &str, known: impl Iterator<Item = &'a str>) {
        let why = match UNSUPPORTED.iter().find(|(name, _)| same_name(name, key)) {
            Some(_) if is_off(value) => return,
            Some((_, why)) => (*why).into(),
            None if is_blank(value) => return,
            None => match suggest::nearest(key, known) {
                Some(meant) => format!("unknown field; did you mean {meant}?"),
                None => "an EcsService has no such field".into(),
            },
        };
        self.note(Kind::NotCarried, value, field, &why);
    }

    fn list(&mut self, node: &Node, schema: &Value, field: &str) -> Vec<Value> {
        let items = match &node.content {
            Content::List(items) => items.clone(),
            Content::Map(fields) if fields.is_empty() => Vec::new(),
            _ => pairs(node, schema).unwrap_or_else(|| vec![node.clone()]),
        };
        if node.text().is_some_and(|it| it.contains([' ', ','])) && schema["type"] == "string" {
            let how = "one text where a list belongs; it is taken as the only item";
            self.note(Kind::Changed, node, field, how);
        }
        (items.iter().enumerate())
            .filter_map(|(index, item)| self.value(item, schema, &format!("{field}[{index}]")))
            .collect()
    }
}

/// Variables, secrets or tags that are written as a map, as the list that ECS wants.
fn pairs(node: &Node, item: &Value) -> Option<Vec<Node>> {
    let (key, value) = item["properties"].as_object()?.keys().collect_tuple()?;
    let is_pair = value.starts_with("value") && ["name", "key"].contains(&key.as_str());
    if !is_pair || node.fields().is_empty() || node.field_where(|it| same_name(it, key)).is_some() {
        return None;
    }
    let pair = |(name, given): &(String, Node)| {
        let at = given.at;
        let name = Node { at, content: Content::Text(name.clone()) };
        Node { at, content: Content::Map(vec![(key.clone(), name), (value.clone(), given.clone())]) }
    };
    Some(node.fields().iter().map(pair).collect())
}

fn text(node: &Node, schema: &Value) -> Result<Value, String> {
    let text = match node.fields() {
        // PowerShell's AWS module writes a constant this way.
        [(key, constant)] if key == "Value" => constant.text(),
        _ => node.text(),
    };
    let text = text.ok_or("text")?;
    let Some(choices) = schema["enum"].as_array() else {
        return Ok(text.into());
    };
    let mut choices = choices.iter().filter_map(Value::as_str);
    let choice = choices.clone().find(|choice| same_name(choice, text));
    choice.map(Value::from).ok_or_else(|| format!("one of {}", choices.join(", ")))
}

fn integer(node: &Node) -> Option<Value> {
    let number: f64 = node.text()?.trim().parse().ok()?;
    (f64::from(number as i32) == number).then(|| (number as i32).into())
}

fn boolean(node: &Node) -> Option<Value> {
    match node.text()?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true.into()),
        "false" | "no" | "off" => Some(false.into()),
        _ => None,
    }
}

fn is_blank(node: &Node) -> bool {
    all_scalars(node, &|scalar| scalar.text() == Some(""))
}

fn is_off(node: &Node) -> bool {
    all_scalars(node, &|it| it.text() == Some("") || boolean(it) == Some(false.into()))
}

fn all_scalars(node: &Node, test: &impl Fn(&Node) -> bool) -> bool {
    let mut children = node.items().iter().chain(node.fields().iter().map(|it| &it.1));
    (node.text().is_none() || test(node)) && children.all(|child| all_scalars(child, test))
}
