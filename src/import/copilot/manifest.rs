//! A manifest as it holds in one environment. It remembers which of its keys were looked at, so that none can be
//! dropped without a note.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::bail;
use itertools::Itertools;

use super::field::Field;
use super::interpolate::{Unexpanded, Variables};
use super::merge::merge;
use crate::import::notes::{Kind, Notes};
use crate::manifest::document::{self, Content, Document, Node, Position, child};
use crate::manifest::suggest::nearest;

pub struct Manifest {
    pub file: String,
    /// Each `${VAR}` that is meant as it stands: it was written `\${VAR}`, and is nowhere an unset variable.
    pub literals: BTreeSet<String>,
    root: Node,
    reading: RefCell<Reading>,
}

#[derive(Default)]
struct Reading {
    /// For each map's path, the keys that were looked for in it.
    asked: BTreeMap<String, BTreeSet<String>>,
    /// The paths that are dealt with, with all that is under them.
    settled: BTreeSet<String>,
    notes: Notes,
    /// Each with its field.
    errors: Vec<(String, String)>,
}

impl Manifest {
    /// Stands in for the manifest of an environment that has none.
    pub fn absent() -> Self {
        Self::new(String::new(), Node { at: None, content: Content::Null })
    }

    fn new(file: String, root: Node) -> Self {
        Self { file, literals: BTreeSet::new(), root, reading: RefCell::default() }
    }

    pub fn resolve(Document { file, root }: Document, environment: &str, variables: &Variables) -> Self {
        let mut manifest = Self::new(file, root);
        manifest.refuse_repeated_keys(&manifest.root, "");
        manifest.apply_overrides(environment);
        manifest.substitute(variables);
        manifest
    }

    fn substitute(&mut self, variables: &Variables) {
        let mut unexpanded = Vec::new();
        variables.substitute(&mut self.root, "", &mut unexpanded);
        let (escaped, unset): (Vec<Unexpanded>, Vec<Unexpanded>) =
            unexpanded.into_iter().partition(|variable| variable.is_escaped);
        self.literals = escaped.into_iter().map(|variable| variable.text).collect();
        for Unexpanded { text, path, at, .. } in unset {
            self.literals.remove(&text);
            self.note(Kind::Placeholder, &path, at, format!("{text} is not set; set it, and import again"));
        }
    }

    fn apply_overrides(&mut self, environment: &str) {
        let Content::Map(fields) = &mut self.root.content else { return };
        let Some((_, all)) = fields.extract_if(.., |(key, _)| key == "environments").last() else { return };
        self.ask("", "environments");
        if !matches!(all.content, Content::Map(_) | Content::Null) {
            return self.fail("environments", all.at, "write a map, with a key for each environment");
        }
        match all.fields().iter().find(|(name, _)| name == environment) {
            Some((_, overrides)) if matches!(overrides.content, Content::Map(_) | Content::Null) => {
                merge("", &mut self.root, overrides);
            }
            Some((name, other)) => self.fail(&child("environments", name), other.at, "write a map"),
            None if all.fields().is_empty() => {}
            None => {
                let others = all.fields().iter().map(|(name, _)| name).join(", ");
                let how = format!("it has overrides for {others} but not for {environment}, so none apply");
                self.note(Kind::Changed, "environments", all.at, how);
            }
        }
    }

    fn refuse_repeated_keys(&self, node: &Node, path: &str) {
        for (key, value) in node.fields().iter().duplicates_by(|(key, _)| key) {
            self.fail(&child(path, key), value.at, "this key is repeated; keep one");
        }
        for (path, inner) in children(node, path) {
            self.refuse_repeated_keys(inner, &path);
        }
    }

    pub fn root(&self) -> Field<'_> {
        Field::root(self, &self.root)
    }

    pub fn ask(&self, path: &str, key: &str) {
        self.reading.borrow_mut().asked.entry(path.into()).or_default().insert(key.into());
    }

    pub fn settle(&self, path: &str) {
        self.reading.borrow_mut().settled.insert(path.into());
    }

    pub fn note(&self, kind: Kind, field: &str, at: Option<Position>, message: impl Display) {
        let place = at.map(|at| format!(" ({}:{})", self.file, at.line)).unwrap_or_default();
        self.reading.borrow_mut().notes.add(kind, field, format!("{message}{place}"));
    }

    pub fn fail(&self, field: &str, at: Option<Position>, why: impl Display) {
        let place = document::place(&self.file, at);
        self.reading.borrow_mut().errors.push((field.into(), format!("{place}: {field}: {why}")));
    }

    /// The notes, with one for each key that was not read. Bad values make it an error, which lists them all.
    pub fn finish(&self) -> anyhow::Result<Notes> {
        self.note_unread(&self.root, "");
        let Reading { notes, errors, .. } = self.reading.take();
        if !errors.is_empty() {
            // A field's later errors follow from its first.
            bail!("{}", errors.iter().unique_by(|(field, _)| field).map(|(_, error)| error).join("\n"));
        }
        Ok(notes)
    }

    fn note_unread(&self, node: &Node, path: &str) {
        if self.reading.borrow().settled.contains(path) {
            return;
        }
        if node.text().is_some() {
            return self.note(Kind::NotCarried, path, node.at, "it has no effect beside the other settings");
        }
        for (index, item) in node.items().iter().enumerate() {
            self.note_unread(item, &format!("{path}[{index}]"));
        }
        let asked = self.reading.borrow().asked.get(path).cloned().unwrap_or_default();
        for (key, value) in node.fields().iter().filter(|(_, value)| !value.is_null()) {
            if asked.contains(key) {
                self.note_unread(value, &child(path, key));
                continue;
            }
            let meant = nearest(key, asked.iter().map(String::as_str));
            let hint = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            let why = format!("Copilot has no such key here, and ignores it{hint}");
            self.note(Kind::NotCarried, &child(path, key), value.at, why);
        }
    }
}

fn children<'a>(node: &'a Node, path: &str) -> impl Iterator<Item = (String, &'a Node)> {
    let items = node.items().iter().enumerate().map(move |(index, item)| (format!("{path}[{index}]"), item));
    items.chain(node.fields().iter().map(move |(key, value)| (child(path, key), value)))
}
