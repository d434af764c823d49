//! Prints a manifest as YAML.

use serde_json::Value;

pub fn document(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    let text = serde_saphyr::to_string_with_options(value, options).expect("all JSON is YAML");
    // The printer escapes characters that reorder text, which works only in double quotes.
    // serde-saphyr leaves them bare, so such a manifest is written in YAML's JSON style.
    if text.contains(|c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')) {
        return format!("{value:#}");
    }
    text.trim_end().into()
}
