//! Lays an environment's overrides over a manifest, as Copilot does: maps are merged, and all else is replaced.

use crate::manifest::document::{Content, Node};

/// In a map with the given name, a key of either group removes those of the other.
const EXCLUSIVE: [(&str, &[&str], &[&str]); 3] = [
    ("image", &["build"], &["location"]),
    ("efs", &["uid", "gid"], &["id", "root_dir", "auth"]),
    (
        "count",
        &["spot"],
        &["range", "cooldown", "cpu_percentage", "memory_percentage", "requests", "response_time", "queue_delay"],
    ),
];

/// An entry of one of these has a single source, so two are never merged.
const OF_WHOLE_ENTRIES: [&str; 3] = ["variables", "secrets", "secretOptions"];

/// Merges `overrides` into `base`, which is the value of the key `name`.
pub fn merge(name: &str, base: &mut Node, overrides: &Node) {
    match (&mut base.content, &overrides.content) {
        (_, Content::Null) => {}
        (Content::Map(fields), Content::Map(_)) => merge_fields(name, fields, overrides),
        (_, Content::Map(fields)) if fields.is_empty() => {}
        _ => *base = overrides.clone(),
    }
}

fn merge_fields(name: &str, fields: &mut Vec<(String, Node)>, overrides: &Node) {
    for (_, one, other) in EXCLUSIVE.into_iter().filter(|(map, ..)| *map == name) {
        for (given, removed) in [(one, other), (other, one)] {
            if given.iter().any(|key| overrides.get(key).is_some()) {
                fields.retain(|(key, _)| !removed.contains(&key.as_str()));
            }
        }
    }
    for (key, value) in overrides.fields() {
        match fields.iter_mut().find(|(known, _)| known == key) {
            Some((_, base)) if OF_WHOLE_ENTRIES.contains(&name) => *base = value.clone(),
            Some((_, base)) => merge(key, base, value),
            None => fields.push((key.clone(), value.clone())),
        }
    }
}
