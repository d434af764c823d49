//! What the commands print with: the `--output` flag, styles, and writers.
//!
//! Styles reach only a terminal. Text that came from a file, a cluster or AWS goes through
//! [`escaped`] or [`styled`], so that it cannot drive the terminal.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::Host;
use crate::model::policy;

pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// For commands that print Kubernetes objects.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ManifestFormat {
    Yaml,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct FormatFlag {
    /// How to print the result
    #[arg(short = 'o', long = "output", default_value = "text")]
    pub format: Format,
}

/// `text` on one line, with control characters spelled out.
pub fn escaped(text: impl Display) -> impl Display {
    fmt::from_fn(move |f| {
        text.to_string().chars().try_for_each(|c| match c {
            c if is_control(c) => write!(f, "{}", c.escape_default()),
            c => f.write_char(c),
        })
    })
}

/// `text`, [`escaped`], in `style`.
pub fn styled(style: Style, text: impl Display) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{style}{}{style:#}", escaped(&text)))
}

/// "1 error", "2 errors".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Columns that are as wide as their longest cell, under their headings.
pub fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|row| row.map(|cell| escaped(cell).to_string()));
    let rows = [headings.map(String::from)].into_iter().chain(rows).collect_vec();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let line = |row: &[String; N]| row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at))).join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).join("\n")
}

/// The grants that a refusal by policy asks for, as YAML to paste into the environment.
pub fn grants(message: &str) -> Option<String> {
    let grants = Some(policy::grants_in(message)).filter(|grants| !grants.is_empty())?;
    let yaml = serde_saphyr::to_string(&json!({"spec": {"policy": {"grants": grants}}})).ok()?;
    Some(format!("# To allow it, add this to the EcsEnvironment:\n{}", escaped_data(yaml.trim_end())))
}

impl dyn Host + '_ {
    /// Writes `text` and a line break to standard output.
    pub(super) fn print(&self, text: impl Display) -> io::Result<()> {
        self.print_while_read(text).map(drop)
    }

    /// [`Self::print`] for output that has no end. False once its reader has gone.
    pub(super) fn print_while_read(&self, text: impl Display) -> io::Result<bool> {
        write_line(self.stdout(), text)
    }

    /// Writes `text` and a line break to standard error.
    pub(super) fn remark(&self, text: impl Display) -> io::Result<()> {
        write_line(self.stderr(), text).map(drop)
    }

    pub(super) fn warn(&self, message: impl Display) -> io::Result<()> {
        self.remark(format_args!("{}: {}", styled(WARNING, "warning"), escaped(message)))
    }

    pub(super) fn print_json(&self, value: &impl Serialize) -> io::Result<()> {
        self.print(escaped_data(&serde_json::to_string_pretty(value)?))
    }
}

/// For a stream of values, one on each line.
pub fn json_line(value: &impl Serialize) -> io::Result<String> {
    Ok(escaped_data(&serde_json::to_string(value)?).to_string())
}

/// JSON or YAML with the `\u` escape for the control characters that its quoted strings still hold.
pub fn escaped_data(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|c| match c {
            c if c != '\n' && is_control(c) => write!(f, "\\u{:04x}", u32::from(c)),
            c => f.write_char(c),
        })
    })
}

/// A reader that has gone, such as `head`, wants no more. That changes no command's outcome.
fn write_line(mut stream: impl Write, text: impl Display) -> io::Result<bool> {
    match stream.write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Includes the characters that break a line or reorder the text around them.
fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(escaped("é\x1b[2J\n\u{9b}\u{202e}").to_string(), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let value = serde_json::json!(["\x1b\x7f\u{9b}\u{202e}\n"]);
        let text = escaped_data(&format!("{value:#}")).to_string();
        assert!(text.chars().all(|c| c == '\n' || !is_control(c)), "{text}");
        assert_eq!(text.parse::<serde_json::Value>().unwrap(), value);
    }
}
