//! From paths to text.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use encoding_rs::UTF_8;
use itertools::Itertools;
use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use super::{MAX_BYTES, Position, ReadError};

type Input = (String, Result<String, ReadError>);

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    /// The name's ending decides. Without a known one, as on standard input, a text is JSON if it
    /// opens with a quoted key or a comment, and has no `---` line.
    pub(super) fn of(file: &str, text: &str) -> Self {
        static JSON_START: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"^\s*(/[/*]|[\[{][\[{\s]*("|/[/*]))"#).expect("the pattern is valid"));
        let is_json = || JSON_START.is_match(text) && !text.contains("\n---");
        Self::of_name(Path::new(file)).unwrap_or_else(|| if is_json() { Self::Json } else { Self::Yaml })
    }

    fn of_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "json" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

/// The name and text of each file. A file that is named twice is read once.
pub fn read(paths: &[PathBuf], stdin: &mut dyn Read) -> impl Iterator<Item = Input> {
    let files = paths.iter().flat_map(|path| files_under(path));
    files.unique().map(move |path| {
        if path == Path::new("-") {
            return ("<stdin>".into(), text(&mut *stdin));
        }
        (path.display().to_string(), File::open(&path).map_err(ReadError::whole_file).and_then(text))
    })
}

/// A file itself, or the YAML and JSON files under a folder. What cannot be listed is kept, so that
/// opening it gives the error.
fn files_under(root: &Path) -> Vec<PathBuf> {
    if !root.is_dir() {
        return vec![root.into()];
    }
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let wanted = |entry: walkdir::Result<DirEntry>| match entry {
        Ok(entry) => Some(entry.into_path()).filter(|path| path.is_file() && Format::of_name(path).is_some()),
        Err(error) => Some(error.path().unwrap_or(root).into()),
    };
    WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_visible).filter_map(wanted).collect()
}

fn text(source: impl Read) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    let mut limited = source.take(MAX_BYTES as u64 + 1);
    limited.read_to_end(&mut bytes).map_err(ReadError::whole_file)?;
    if bytes.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(ReadError::whole_file(format!("larger than {limit} MiB")));
    }
    // This follows a byte order mark. UTF-16 that lacks one comes out with zeros.
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text.into_owned()),
        Some(offset) => {
            let why = "not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8";
            Err(ReadError::at(Position::START.after(&text[..offset]), why))
        }
    }
}
