//! YAML, through serde-saphyr, which expands aliases and merge keys within a budget.

use std::{fmt, iter};

use itertools::Itertools;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, Location, MessageFormatter, NonFiniteFloatPolicy, Spanned,
    Tagged, UserMessageFormatter,
};

use super::{Content, Dialect, MAX_BYTES, MAX_DEPTH, Node, Position, ReadError, too_deep};

/// The most values in a file. That is more than 16 MiB of real manifests have.
const MAX_NODES: usize = 2_000_000;
/// The most values that the aliases of one document may repeat.
const MAX_REPEATED: usize = 100_000;

/// The documents in `text`, which begins at `start` in its file.
pub fn parse(text: &str, start: Position, dialect: Dialect) -> Result<Vec<Node>, ReadError> {
    let options = serde_saphyr::options! {
        // The limits on nodes and bytes count what aliases repeat, so most others are not needed.
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_BYTES,
            max_events: usize::MAX,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_REPEATED },
        // A repeated key is reported later, with its field.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
    };
    let source = Source { text, start, dialect };
    let roots = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| source.error(&error))?;
    roots.into_iter().map(|Root(root)| source.node(root)).collect()
}

struct Source<'a> {
    text: &'a str,
    start: Position,
    dialect: Dialect,
}

impl Source<'_> {
    fn position(&self, location: Location) -> Position {
        let (line, column) = (location.line() as usize, location.column() as usize);
        match line {
            1 => Position { line: self.start.line, column: self.start.column + column - 1 },
            _ => Position { line: self.start.line + line - 1, column },
        }
    }

    fn node(&self, item: Item) -> Result<Node, ReadError> {
        let Spanned { value: Tagged(parsed, tag), defined, .. } = item;
        let at = self.position(defined);
        let span = defined.span();
        let rest = self.text.get(span.byte_offset().unwrap_or_default() as usize..).unwrap_or_default();
        let spelling = rest.get(..span.byte_len().unwrap_or_default() as usize).unwrap_or_default();
        let content = match parsed {
            Parsed::Scalar(Value::Null) => Content::Null,
            Parsed::Scalar(Value::String(text)) => Content::Text(text),
            Parsed::Scalar(value) => scalar(value, spelling),
            Parsed::NotFinite => Content::Text(spelling.into()),
            Parsed::List(items) => Content::List(items.into_iter().map(|item| self.node(item)).try_collect()?),
            // To YAML, an unquoted `{{ image }}` is a map whose key is a map.
            Parsed::Map(_) if rest.starts_with("{{") => match (rest.find("}}"), self.dialect) {
                (Some(end), Dialect::Template) => Content::Text(rest[..end + 2].into()),
                _ => return Err(ReadError::at(at, "this is a template; render it first")),
            },
            Parsed::Map(fields) => Content::Map(fields.into_iter().map(|field| self.field(field)).try_collect()?),
        };
        let node = Node { at: Some(at), content };
        // CloudFormation's `!Sub x` is short for `{"Fn::Sub": x}`.
        let function = match (tag.as_deref().and_then(|tag| tag.strip_prefix('!')), self.dialect) {
            (None | Some(""), _) | (_, Dialect::Strict) => return Ok(node),
            (Some(name @ ("Ref" | "Condition")), _) => name.to_owned(),
            (Some(name), _) => format!("Fn::{name}"),
        };
        Ok(Node { at: Some(at), content: Content::Map(vec![(function, node)]) })
    }

    fn field(&self, (key, value): (Item, Item)) -> Result<(String, Node), ReadError> {
        let key = self.node(key)?;
        let name = key.text().ok_or_else(|| ReadError { at: key.at, why: "a key must be text".into() })?;
        Ok((name.into(), Node { at: key.at, ..self.node(value)? }))
    }

    fn error(&self, error: &Error) -> ReadError {
        let why = match error {
            Error::AliasError { error: cause, .. } => self.error(cause).why,
            Error::Message { msg, .. } => msg.clone(),
            Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
            Error::ExternalMessage { source, .. } if is_too_deep(source) => too_deep(),
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
                "it has too many values, or its aliases expand to too many".into()
            }
            _ => format!("not YAML: {}", UserMessageFormatter.format_message(error)),
        };
        ReadError { at: error.location().map(|location| self.position(location)), why }
    }
}

fn is_too_deep(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if *error.kind() == ErrorKind::RecursionLimitExceeded)
}

/// A number or a boolean, as kubectl reads it.
fn scalar(value: Value, spelling: &str) -> Content {
    let is_mixed_case = spelling.contains(char::is_lowercase) && spelling.chars().skip(1).any(char::is_uppercase);
    match value.as_f64() {
        None if is_mixed_case => Content::Text(spelling.into()),
        // kubectl sends JSON, in which 2.0 is written 2.
        Some(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            Content::Typed((number as i64).into(), spelling.into())
        }
        _ => Content::Typed(value, spelling.into()),
    }
}

/// Refuses a document that is only text at once. YAML lets such text run on, so the parser would
/// blame a later line for a pasted prompt or title.
struct Root(Item);

impl<'de> Deserialize<'de> for Root {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let item = Item::deserialize(deserializer)?;
        if let Parsed::Scalar(_) = item.value.0 {
            let line = item.defined.line();
            return Err(de::Error::custom(format!("line {line} is plain text, where a map or a list should begin")));
        }
        Ok(Self(item))
    }
}

type Item = Spanned<Tagged<Parsed>>;

enum Parsed {
    Scalar(Value),
    /// Such as the hash `12e4567`, which is too large to be a number.
    NotFinite,
    List(Vec<Item>),
    Map(Vec<(Item, Item)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ParsedVisitor)
    }
}

struct ParsedVisitor;

impl<'de> Visitor<'de> for ParsedVisitor {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    fn visit_unit<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Parsed, E> {
        Ok(Number::from_f64(value).map_or(Parsed::NotFinite, |number| Parsed::Scalar(number.into())))
    }

    fn visit_str<E>(self, value: &str) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Parsed, A::Error> {
        iter::from_fn(|| items.next_element().transpose()).try_collect().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Parsed, A::Error> {
        iter::from_fn(|| fields.next_entry().transpose()).try_collect().map(Parsed::Map)
    }
}
