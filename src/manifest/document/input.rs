//! From paths to text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use itertools::Itertools;

use super::{MAX_BYTES, Position, Unreadable};

type Input = (String, Result<String, Unreadable>);

/// The name and text of each file. A file that is named twice is read once.
pub fn read(paths: &[PathBuf], stdin: &mut dyn Read) -> impl Iterator<Item = Input> {
    let files = paths.iter().flat_map(|path| expand(path.clone()));
    files.unique_by(|(path, _)| path.clone()).map(move |(path, listed)| {
        if path == Path::new("-") {
            return ("<stdin>".into(), text(&mut *stdin));
        }
        let file = listed.and_then(|()| File::open(&path));
        let name = path.display().to_string();
        (name, file.map_err(Unreadable::whole).and_then(text))
    })
}

/// A file itself, or the YAML and JSON files under a folder. A folder that cannot be listed comes
/// with its error.
fn expand(path: PathBuf) -> Vec<(PathBuf, io::Result<()>)> {
    if !path.is_dir() {
        return vec![(path, Ok(()))];
    }
    let entries: io::Result<Vec<PathBuf>> =
        fs::read_dir(&path).and_then(|entries| entries.map_ok(|it| it.path()).collect());
    match entries {
        Ok(entries) => (entries.into_iter().filter(|it| is_wanted(it)).sorted()).flat_map(expand).collect(),
        Err(error) => vec![(path, Err(error))],
    }
}

fn is_wanted(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_ascii_lowercase();
    if name.starts_with('.') {
        false
    } else if path.is_dir() {
        // A link could lead in a circle.
        !path.is_symlink()
    } else {
        path.is_file() && [".yaml", ".yml", ".json"].iter().any(|it| name.ends_with(it))
    }
}

fn text(source: impl Read) -> Result<String, Unreadable> {
    let mut bytes = Vec::new();
    let mut limited = source.take(MAX_BYTES as u64 + 1);
    limited.read_to_end(&mut bytes).map_err(Unreadable::whole)?;
    if bytes.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(Unreadable::whole(format!("larger than {limit} MiB")));
    }
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> Result<String, Unreadable> {
    // Without a byte order mark, the zero half of the first character gives UTF-16 away.
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [0, _, ..] => (UTF_16BE, 0),
        [_, 0, ..] => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    });
    let mut text = String::with_capacity(2 * bytes.len() + 16);
    let (outcome, _) = encoding.new_decoder_without_bom_handling().decode_to_string_without_replacement(
        &bytes[mark..],
        &mut text,
        true,
    );
    let readable = text.split('\0').next().unwrap_or_default();
    if outcome != DecoderResult::InputEmpty || readable.len() < text.len() {
        let why = "not UTF-8 or UTF-16 text; save the file as UTF-8";
        return Err(Unreadable::at(Position::START.after(readable), why));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
