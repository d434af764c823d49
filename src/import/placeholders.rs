//! Finds the blanks that a template, a pipeline or a tutorial left for someone to fill in.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::manifest::document::child;
use crate::model::arn::Arn;

static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\$?\{\{[^}]*\}\}",
        r"[$#]\{[^}]*\}",
        r"\$[A-Z_][A-Z0-9_]+(?-u:\b)",
        // Not HTML: the whole value, in capitals, or several words.
        r"^<[^<>]+>$|<[A-Z][A-Z0-9]{2,}>|<[A-Za-z0-9]+([-_ .][A-Za-z0-9]+)+>",
        r"%[A-Z][A-Z0-9_]{2,}%|__[A-Z][A-Z0-9_]*__|@@[A-Za-z0-9_]+@@",
        r"\{your[-_][^}]*\}|(?-u:\b)(REPLACE_?ME|CHANGE_?ME|PLACEHOLDER|YOUR[-_])[-A-Z0-9_]*",
        r"(?-u:\b)(X{4,}|x{4,})(?-u:\b)",
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

pub struct Placeholder {
    pub field: String,
    pub text: String,
    in_command: bool,
}

impl Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.in_command && self.text.starts_with('$') {
            true => write!(f, "{}, unless it is for the container's shell", self.text),
            false => f.write_str(&self.text),
        }
    }
}

pub fn is_in(text: &str) -> bool {
    MARKED.is_match(text)
}

pub fn all(manifest: &Value) -> Vec<Placeholder> {
    let mut found = Vec::new();
    visit(manifest, "", &mut found);
    found
}

fn visit(value: &Value, field: &str, found: &mut Vec<Placeholder>) {
    match value {
        Value::Object(fields) => (fields.iter()).for_each(|(name, inner)| visit(inner, &child(field, name), found)),
        Value::Array(items) => {
            (items.iter().enumerate()).for_each(|(index, item)| visit(item, &format!("{field}[{index}]"), found))
        }
        Value::String(text) => {
            let in_command = field.contains(".command[") || field.contains(".args[");
            found.extend(within(text, field, in_command).map(|text| Placeholder {
                field: field.into(),
                text: text.into(),
                in_command,
            }))
        }
        _ => {}
    }
}

fn within<'a>(text: &'a str, field: &str, in_command: bool) -> impl Iterator<Item = &'a str> {
    let marked = MARKED.find_iter(text).map(|found| found.as_str());
    let is_meant = |marked: &&str| {
        let is_shells = in_command && marked.starts_with('$') && !marked.starts_with("${");
        // Docker fills in a log driver's own templates.
        let is_dockers = field.contains(".logConfiguration.") && marked.starts_with("{{.");
        !is_shells && !is_dockers
    };
    let region = field.ends_with(".awslogs-region").then_some(text);
    let is_free_text = field.ends_with(".value") || in_command;
    let arn = if is_free_text { None } else { Arn::parse(text) };
    // Samples also put plain words, such as aws_account_id, where only one form is possible.
    let regions = (region.into_iter().chain(arn.map(|it| it.region))).filter(|it| !is_region(it));
    let accounts = arn.map(|it| it.account).filter(|it| !is_account(it));
    let words = regions.chain(accounts).filter(|it| !it.is_empty() && !is_in(it));
    marked.filter(is_meant).chain(words).unique().collect_vec().into_iter()
}

fn is_region(text: &str) -> bool {
    text.contains('-') && text.ends_with(|c: char| c.is_ascii_digit())
}

fn is_account(text: &str) -> bool {
    text.len() == 12 && text.chars().all(|c| c.is_ascii_digit())
}
