//! JSON. serde_json judges the syntax. It keeps no positions, so each value is then read as the YAML
//! that it also is.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::{Dialect, Node, Position, ReadError, too_deep, yaml};

/// Several values may follow each other, as the replies of several commands do.
pub fn parse(text: &str) -> Result<Vec<Node>, ReadError> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut roots = Vec::new();
    let mut offset = 0;
    let mut start = Position::START;
    while let Some(value) = values.next() {
        value.map_err(|error| syntax_error(&error, text))?;
        let source = &text[offset..values.byte_offset()];
        if !source.ends_with(['}', ']']) {
            return Err(ReadError::at(start.after(source), "expected an object or an array"));
        }
        roots.extend(yaml::parse(&as_yaml(source), start, Dialect::Strict)?);
        offset = values.byte_offset();
        start = start.after(source);
    }
    Ok(roots)
}

/// A JSON string may hold a few characters that YAML takes only as escapes.
fn as_yaml(json: &str) -> Cow<'_, str> {
    static UNPRINTABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\x7f-\x9f\u{fffe}\u{ffff}]").expect("the pattern is valid"));
    UNPRINTABLE.replace_all(json, |found: &Captures| {
        found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>()
    })
}

fn syntax_error(error: &serde_json::Error, text: &str) -> ReadError {
    let at = Position { line: error.line(), column: error.column().max(1) };
    let message = error.to_string();
    let found = text.lines().nth(at.line - 1).and_then(|line| line.get(at.column - 1..));
    let why = match message.split(" at line ").next().unwrap_or_default() {
        "recursion limit exceeded" => too_deep(),
        _ if found.is_some_and(|rest| rest.starts_with("//")) => "not JSON: remove the comment".into(),
        cause => format!("not JSON: {cause}"),
    };
    ReadError::at(at, why)
}
