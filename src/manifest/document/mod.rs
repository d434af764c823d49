//! YAML and JSON files as trees that remember where each value stood and how it was spelled.

mod input;
mod json;
mod yaml;

use std::fmt::{self, Display};
use std::io::Read;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::Finding;
pub use input::Format;

/// The most that one file may hold, also once its YAML aliases are expanded.
const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub enum Dialect {
    /// What kubectl reads.
    Strict,
    /// YAML may also have `{{ placeholders }}` and CloudFormation's tags.
    Template,
}

pub struct Document {
    pub file: String,
    pub root: Node,
}

/// Reads files, folders and `-` for standard input. A file that cannot be read is a finding.
pub fn read(
    paths: &[PathBuf],
    stdin: &mut dyn Read,
    parse: impl Fn(&str, Format) -> Result<Vec<Node>, ReadError>,
) -> (Vec<Document>, Vec<Finding>) {
    let mut documents = Vec::new();
    let mut findings = Vec::new();
    for (file, text) in input::read(paths, stdin) {
        match text.and_then(|text| parse(&text, Format::of(&file, &text))) {
            Ok(roots) => documents.extend(roots.into_iter().map(|root| Document { file: file.clone(), root })),
            Err(ReadError { at, why }) => findings.push(Finding::error(&file, at, why)),
        }
    }
    (documents, findings)
}

pub fn parse(text: &str, format: Format, dialect: Dialect) -> Result<Vec<Node>, ReadError> {
    let roots = match format {
        Format::Json => json::parse(text),
        Format::Yaml => yaml::parse(text, Position::START, dialect),
    };
    roots.map_err(|error| error.with_likely_cause(text))
}

pub struct ReadError {
    at: Option<Position>,
    why: String,
}

impl ReadError {
    fn at(at: Position, why: impl Display) -> Self {
        Self { at: Some(at), why: why.to_string() }
    }

    fn whole_file(why: impl Display) -> Self {
        Self { at: None, why: why.to_string() }
    }

    /// Text that was copied from a web page breaks in ways that the parser's words do not explain.
    fn with_likely_cause(mut self, text: &str) -> Self {
        let mut lines = text.lines().take(self.at.map_or(usize::MAX, |at| at.line));
        if let Some(index) = lines.position(|line| line.contains('\u{a0}')) {
            self.why += &format!("; line {} has a no-break space", index + 1);
        } else if text.trim_start().starts_with("```") {
            self.why += "; remove the Markdown fence";
        }
        self
    }
}

fn too_deep() -> String {
    format!("nested deeper than {MAX_DEPTH} levels")
}

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    const START: Self = Self { line: 1, column: 1 };

    fn after(self, text: &str) -> Self {
        text.chars().fold(self, |Self { line, column }, c| match c {
            '\n' => Self { line: line + 1, column: 1 },
            _ => Self { line, column: column + 1 },
        })
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Where it starts; for a field's value, where the field's name does. A reply from AWS has none.
    pub at: Option<Position>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Null,
    /// A number or a boolean, and how it was spelled.
    Typed(Value, String),
    Text(String),
    List(Vec<Node>),
    /// In the order written, with repeated keys.
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    /// A scalar as it was spelled.
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Typed(_, text) | Content::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A scalar with the type that kubectl gives it.
    pub fn scalar(&self) -> Option<Value> {
        match &self.content {
            Content::Typed(value, _) => Some(value.clone()),
            Content::Text(text) => Some(text.as_str().into()),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => fields.iter().map(|(key, value)| (key, value.to_json())).collect(),
            _ => self.scalar().unwrap_or_default(),
        }
    }

    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub fn fields(&self) -> &[(String, Node)] {
        match &self.content {
            Content::Map(fields) => fields,
            _ => &[],
        }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.field_where(|key| key == name)
    }

    pub fn field_where(&self, fits: impl Fn(&str) -> bool) -> Option<&Node> {
        let (_, value) = self.fields().iter().rfind(|(key, _)| fits(key))?;
        Some(value).filter(|value| !value.is_null())
    }

    /// The position of a field such as `spec.routes[0].port`, or of its nearest parent that is there.
    pub fn locate(&self, field: &str) -> Option<Position> {
        let step = || {
            let field = field.strip_prefix('.').unwrap_or(field);
            let (name, rest) = match field.strip_prefix('[') {
                Some(rest) => rest.split_once(']')?,
                None => field.split_at(field.find(['.', '[']).unwrap_or(field.len())),
            };
            let item = name.parse().ok().and_then(|at: usize| self.items().get(at));
            let child = item.or_else(|| self.get(name))?;
            child.locate(rest)
        };
        step().or(self.at)
    }
}

impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        let content = match value {
            Value::Null => Content::Null,
            Value::String(text) => Content::Text(text.clone()),
            Value::Bool(_) | Value::Number(_) => Content::Typed(value.clone(), value.to_string()),
            Value::Array(items) => Content::List(items.iter().map(Self::from).collect()),
            Value::Object(fields) => {
                Content::Map((fields.iter().map(|(key, value)| (key.clone(), value.into()))).collect())
            }
        };
        Self { at: None, content }
    }
}

/// `file:line:column`, which editors and terminals can follow.
pub fn place(file: &str, at: Option<Position>) -> String {
    match at {
        Some(at) => format!("{file}:{at}"),
        None => file.into(),
    }
}

/// The path of the field `name` in `parent`.
pub fn child(parent: &str, name: &str) -> String {
    match parent {
        _ if name.contains(['.', '[']) => format!("{parent}[{name}]"),
        "" => name.to_owned(),
        _ => format!("{parent}.{name}"),
    }
}
