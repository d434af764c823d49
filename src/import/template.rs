//! Reads files that are still templates: JSON with comments, trailing commas and unquoted
//! placeholders, and YAML with placeholders and CloudFormation's tags.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::manifest::document::{self, Dialect, Format, Node, ReadError};

pub fn parse(text: &str, format: Format) -> Result<Vec<Node>, ReadError> {
    match format {
        Format::Json => document::parse(&standard_json(text), format, Dialect::Template),
        Format::Yaml => document::parse(text, format, Dialect::Template),
    }
}

/// Blanks out comments and trailing commas, and quotes placeholders. Everything stays on its line.
fn standard_json(text: &str) -> String {
    // Strings are matched too, so that nothing inside them is.
    const STRING: &str = r#""(?:[^"\\\n]|\\.)*"?"#;
    const COMMENT: &str = r"//[^\r\n]*|/\*(?s:.*?)(?:\*/|(?<unclosed>\z))";
    const PLACEHOLDER: &str = r"\$\{[^\n{}]*\}|\{\{[^\n{}]*\}\}|<[^\n<>]*>|\$[A-Za-z0-9_]+";
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [format!("(?<blank>{COMMENT})|(?<placeholder>{PLACEHOLDER})"), r"(?<blank>,)(?<end>\s*[\]}])".into()]
            .map(|pattern| Regex::new(&format!("{STRING}|{pattern}")).expect("the pattern is valid"))
    });
    let replacement = |found: &Captures| match (found.name("placeholder"), found.name("blank")) {
        (Some(placeholder), _) => Value::from(placeholder.as_str()).to_string(),
        (_, Some(blank)) if found.name("unclosed").is_none() => {
            blank.as_str().replace(|c| c != '\n', " ") + found.name("end").map_or("", |end| end.as_str())
        }
        _ => found[0].to_owned(),
    };
    PATTERNS.iter().fold(text.into(), |text, pattern| pattern.replace_all(&text, replacement).into_owned())
}
