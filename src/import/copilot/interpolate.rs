//! `${VAR}` in a manifest's values.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::application::Application;
use crate::manifest::document::{Content, Node, Position, child};

pub struct Variables(BTreeMap<String, String>);

/// A variable without a value, which is left as it was written.
pub struct Unset {
    pub name: String,
    pub path: String,
    pub at: Option<Position>,
}

impl Variables {
    pub fn new(application: &Application, given: &BTreeMap<String, String>) -> Self {
        let mut values = given.clone();
        values.insert("COPILOT_APPLICATION_NAME".into(), application.name.clone());
        values.insert("COPILOT_ENVIRONMENT_NAME".into(), application.environment.clone());
        Self(values)
    }

    pub fn substitute(&self, node: &mut Node, path: &str, unset: &mut Vec<Unset>) {
        let at = node.at;
        match &mut node.content {
            Content::Map(fields) => {
                for (key, value) in fields {
                    self.substitute(value, &child(path, key), unset);
                }
            }
            Content::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.substitute(item, &format!("{path}[{index}]"), unset);
                }
            }
            Content::Text(text) => {
                let text = self.expand(text, |name| unset.push(Unset { name: name.into(), path: path.into(), at }));
                // This is how one variable gives a whole list, such as that of the security groups.
                node.content = match serde_json::from_str::<Vec<String>>(&text) {
                    Ok(items) if !items.is_empty() && !is_always_text(path) => {
                        Content::List(items.into_iter().map(|item| Node { at, content: Content::Text(item) }).collect())
                    }
                    _ => Content::Text(text),
                };
            }
            Content::Null | Content::Typed(..) => {}
        }
    }

    fn expand(&self, text: &str, mut on_unset: impl FnMut(&str)) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?<escape>\\)?\$\{(?<name>[_a-zA-Z][_a-zA-Z0-9]*)\}").expect("the pattern is valid")
        });
        let replacement = |found: &Captures| {
            let name = &found["name"];
            match (found.name("escape"), self.0.get(name)) {
                (None, Some(value)) => return value.clone(),
                (None, None) => on_unset(name),
                (Some(_), _) => {}
            }
            format!("${{{name}}}")
        };
        VARIABLE.replace_all(text, replacement).into_owned()
    }
}

fn is_always_text(path: &str) -> bool {
    path.split(['.', '[']).any(|key| ["variables", "labels", "destination"].contains(&key))
}
