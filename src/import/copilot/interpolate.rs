//! `${VAR}` in a manifest's values.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::application::Application;
use crate::manifest::document::{Content, Node, Position, child};

pub struct Variables(BTreeMap<String, String>);

/// A variable that stays in the text, because it has no value or is escaped.
pub struct Unexpanded {
    /// `${NAME}`.
    pub text: String,
    pub is_escaped: bool,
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

    pub fn substitute(&self, node: &mut Node, path: &str, unexpanded: &mut Vec<Unexpanded>) {
        let at = node.at;
        match &mut node.content {
            Content::Map(fields) => {
                for (key, value) in fields {
                    self.substitute(value, &child(path, key), unexpanded);
                }
            }
            Content::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.substitute(item, &format!("{path}[{index}]"), unexpanded);
                }
            }
            Content::Text(text) => {
                let text = self.expand(text, |variable, is_escaped| {
                    unexpanded.push(Unexpanded { text: variable.into(), is_escaped, path: path.into(), at });
                });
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

    fn expand(&self, text: &str, mut on_unexpanded: impl FnMut(&str, bool)) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?<escape>\\)?\$\{(?<name>[_a-zA-Z][_a-zA-Z0-9]*)\}").expect("the pattern is valid")
        });
        let replacement = |found: &Captures| {
            let name = &found["name"];
            let is_escaped = found.name("escape").is_some();
            if !is_escaped && let Some(value) = self.0.get(name) {
                return value.clone();
            }
            let variable = format!("${{{name}}}");
            on_unexpanded(&variable, is_escaped);
            variable
        };
        VARIABLE.replace_all(text, replacement).into_owned()
    }
}

fn is_always_text(path: &str) -> bool {
    path.split(['.', '[']).any(|key| ["variables", "labels", "destination"].contains(&key))
}
