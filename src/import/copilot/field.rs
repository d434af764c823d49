//! A place in a manifest, which may be empty. A value of the wrong form reads as none, and is reported to the
//! manifest, so that one run names every mistake.

use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;

use super::manifest::Manifest;
use crate::api::StringMap;
use crate::import::notes::Kind;
use crate::manifest::document::{Content, Node, child};

#[derive(Clone)]
pub struct Field<'a> {
    manifest: &'a Manifest,
    path: String,
    node: Option<&'a Node>,
    /// The nearest node that is there, for its line.
    nearest: &'a Node,
}

impl<'a> Field<'a> {
    pub fn root(manifest: &'a Manifest, node: &'a Node) -> Self {
        Self { manifest, path: String::new(), node: Some(node).filter(|node| !node.is_null()), nearest: node }
    }

    fn inner(&self, path: String, node: Option<&'a Node>) -> Self {
        let nearest = node.unwrap_or(self.nearest);
        Self { manifest: self.manifest, path, node: node.filter(|node| !node.is_null()), nearest }
    }

    pub fn get(&self, key: &str) -> Self {
        if self.is_set() && !self.is_map() {
            self.fail(format!("write a map, with keys such as {key}"));
        }
        self.option(key)
    }

    /// A key of a field that may also be written short, as a scalar or a list.
    pub fn option(&self, key: &str) -> Self {
        self.manifest.ask(&self.path, key);
        self.inner(child(&self.path, key), self.node.and_then(|node| node.get(key)))
    }

    /// The field itself if it is written short, and else the key that the short form stands for.
    pub fn short_for(&self, key: &str) -> Self {
        if self.is_map() { self.get(key) } else { self.clone() }
    }

    /// The entries of a map whose keys are the user's, in Copilot's order.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        if self.is_set() && !self.is_map() {
            self.fail("write a map");
        }
        let entry = |(key, value): &'a (String, Node)| {
            self.manifest.ask(&self.path, key);
            (key.as_str(), self.inner(child(&self.path, key), Some(value)))
        };
        self.node.iter().flat_map(|node| node.fields()).map(entry).sorted_by_key(|(key, _)| *key).collect()
    }

    /// A single value counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        let item = |(index, item)| self.inner(format!("{}[{index}]", self.path), Some(item));
        match self.node {
            Some(node) if self.is_list() => node.items().iter().enumerate().map(item).filter(Self::is_set).collect(),
            Some(_) => vec![self.clone()],
            None => Vec::new(),
        }
    }

    pub fn is_set(&self) -> bool {
        self.node.is_some()
    }

    pub fn is_map(&self) -> bool {
        self.node.is_some_and(|node| matches!(node.content, Content::Map(_)))
    }

    pub fn is_list(&self) -> bool {
        self.node.is_some_and(|node| matches!(node.content, Content::List(_)))
    }

    /// Whether it is `true`, or a map that sets anything.
    pub fn is_on(&self) -> bool {
        match self.node {
            Some(node) if self.is_map() => node.fields().iter().any(|(_, value)| !value.is_null()),
            _ => self.flag() == Some(true),
        }
    }

    /// Takes the value whole, so that nothing in it is reported as unread.
    pub fn take(&self) -> Option<&'a Node> {
        self.manifest.settle(&self.path);
        self.node
    }

    /// Reports it if it is not set.
    pub fn required(self) -> Self {
        if !self.is_set() {
            self.fail("it is missing");
        }
        self
    }

    /// A scalar that `parse` understands. `form` says what it should be.
    pub fn parse<T>(&self, form: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let text = self.take()?.text();
        let parsed = text.and_then(parse);
        match (&parsed, text) {
            (Some(_), _) => {}
            (None, Some(text)) if text.contains("${") => self.fail(format!("{text:?} has a variable; set it")),
            (None, Some(text)) => self.fail(format!("{text:?} is not {form}")),
            (None, None) => self.fail(format!("write {form}")),
        }
        parsed
    }

    pub fn text(&self) -> Option<String> {
        self.parse("a single value", |text| Some(text.to_owned()))
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::text).collect()
    }

    pub fn text_map(&self) -> Option<StringMap> {
        let entries = self.entries().into_iter().map(|(key, value)| (key.into(), value.text().unwrap_or_default()));
        Some(StringMap::from_iter(entries)).filter(|map| !map.is_empty())
    }

    pub fn number(&self) -> Option<i32> {
        self.parse("a whole number from 0 up", |text| self.whole(text).filter(|number| *number >= 0))
    }

    pub fn port(&self) -> Option<i32> {
        self.parse("a port from 1 to 65535", |text| self.whole(text).filter(is_port))
    }

    /// YAML has more spellings of a number than Rust.
    fn whole(&self, text: &str) -> Option<i32> {
        match self.node?.scalar()?.as_i64() {
            Some(number) => number.try_into().ok(),
            None => text.parse().ok(),
        }
    }

    /// Such as `443/tls`. The protocol is one of `protocols`, and by default the first.
    pub fn port_and_protocol<T: Copy>(&self, protocols: &[(&str, T)]) -> Option<(i32, T)> {
        let names = protocols.iter().map(|(name, _)| name).join(", /");
        self.parse(&format!("a port, alone or with one of /{names}"), |text| {
            let (port, protocol) = text.split_once('/').unwrap_or((text, protocols.first()?.0));
            Some((port.parse().ok().filter(is_port)?, choose(protocols, protocol)?))
        })
    }

    pub fn flag(&self) -> Option<bool> {
        self.parse("true or false", |text| self.node?.scalar()?.as_bool().or(text.parse().ok()))
    }

    pub fn duration(&self) -> Option<Duration> {
        self.parse("a duration such as 30s or 1h30m", |text| humantime::parse_duration(text).ok())
    }

    pub fn seconds(&self) -> Option<i32> {
        self.duration().map(|duration| duration.as_secs().try_into().unwrap_or(i32::MAX))
    }

    /// The meaning of one of several words, in any case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let form = format!("one of {}", choices.iter().map(|(word, _)| word).join(", "));
        self.parse(&form, |text| choose(choices, text))
    }

    /// Says why it is left out, if it is set.
    pub fn not_carried(&self, why: impl Display) {
        if self.take().is_some() {
            self.note(Kind::NotCarried, why);
        }
    }

    pub fn changed(&self, how: impl Display) {
        self.note(Kind::Changed, how);
    }

    pub fn note(&self, kind: Kind, message: impl Display) {
        self.manifest.note(kind, &self.path, self.nearest.at, message);
    }

    pub fn fail(&self, why: impl Display) {
        self.manifest.fail(&self.path, self.nearest.at, why);
    }
}

fn is_port(number: &i32) -> bool {
    (1..=65535).contains(number)
}

fn choose<T: Copy>(choices: &[(&str, T)], given: &str) -> Option<T> {
    choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)).map(|(_, meaning)| *meaning)
}
