//! The records of a hosted zone.

use serde_json::{Value, json};

use super::Zone;
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, merged},
};

const LONGEST_PAGE: usize = 300;
const BAD_BATCH: &str = "InvalidChangeBatch";

/// The name with its labels reversed, the type and the set identifier: the order of a listing.
pub type Key = (String, String, String);

fn key(name: &str, kind: &str, set: &str) -> Key {
    let labels = name.split('.').rev().filter(|label| !label.is_empty());
    (labels.flat_map(|label| [label, "."]).collect(), kind.to_owned(), set.to_owned())
}

pub fn key_of(record: &Value) -> Key {
    key(record.text("Name"), record.text("Type"), record.text("SetIdentifier"))
}

/// Lower case, a trailing dot, and octal escapes.
pub fn canonical(name: &str) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b'\\' => char::from(byte).to_string(),
        other => format!("\\{other:03o}"),
    };
    name.trim_end_matches('.').to_lowercase().bytes().map(escape).collect::<String>() + "."
}

pub fn list(zone: &Zone, params: &Value) -> Result {
    require!(
        params.has("StartRecordName") || !params.has("StartRecordType"),
        "InvalidInput",
        "A record type cannot be given without a record name."
    );
    let start = key(
        &canonical(params.text("StartRecordName")),
        params.text("StartRecordType"),
        params.text("StartRecordIdentifier"),
    );
    Ok(
        json!({"ResourceRecordSets": zone.records.range(start..).take(LONGEST_PAGE + 1).map(|(_, record)| record).collect::<Vec<_>>()}),
    )
}

/// All of a batch is applied, or none.
pub fn change(zone: &mut Zone, params: &Value) -> Result<()> {
    let changes = params["ChangeBatch"].list("Changes");
    let size: usize = changes.iter().map(|change| if change["Action"] == "UPSERT" { 2 } else { 1 }).sum();
    require!((1..=1000).contains(&size), BAD_BATCH, "Number of records limit of 1000 exceeded, or the batch is empty.");
    let mut replaced = Vec::new();
    let outcome = changes.iter().try_for_each(|change| apply(zone, change).map(|before| replaced.push(before)));
    if outcome.is_err() {
        for (key, before) in replaced.into_iter().rev() {
            match before {
                Some(record) => zone.records.insert(key, record),
                None => zone.records.remove(&key),
            };
        }
    }
    outcome
}

/// Returns the record's key and what was there before.
fn apply(zone: &mut Zone, change: &Value) -> Result<(Key, Option<Value>)> {
    let record = checked(zone, &change["ResourceRecordSet"])?;
    let key = key_of(&record);
    let label = format!("resource record set [name='{}', type='{}']", record.text("Name"), record.text("Type"));
    match (change.text("Action"), zone.records.get(&key)) {
        ("CREATE", Some(_)) => {
            refuse!(BAD_BATCH, "[Tried to create {label} but it already exists]")
        }
        ("DELETE", None) => refuse!(BAD_BATCH, "[Tried to delete {label} but it was not found]"),
        ("DELETE", Some(current)) => {
            require!(
                *current == record,
                BAD_BATCH,
                "[Tried to delete {label} but the values provided do not match the current values]"
            );
            return Ok((key.clone(), zone.records.remove(&key)));
        }
        ("CREATE" | "UPSERT", _) => {}
        (other, _) => refuse!("InvalidInput", "'{other}' is not a valid action"),
    }
    for (_, kind, set) in zone
        .records
        .range((key.0.clone(), String::new(), String::new())..)
        .map(|(other, _)| other)
        .take_while(|other| other.0 == key.0)
    {
        let clashes =
            if *kind == key.1 { set.is_empty() != key.2.is_empty() } else { kind == "CNAME" || key.1 == "CNAME" };
        require!(
            !clashes,
            BAD_BATCH,
            "[RRSet of type {} with DNS name {} is not permitted because a conflicting RRSet of type {kind} with the same DNS name already exists in zone {}]",
            key.1,
            record.text("Name"),
            zone.name
        );
    }
    Ok((key.clone(), zone.records.insert(key, record)))
}

fn checked(zone: &Zone, requested: &Value) -> Result {
    let name = canonical(requested.text("Name"));
    require!(
        name == zone.name || name.ends_with(&format!(".{}", zone.name)),
        BAD_BATCH,
        "[RRSet with DNS name {name} is not permitted in zone {}]",
        zone.name
    );
    let given = requested.text("Name").trim_end_matches('.');
    require!(
        given.len() <= 255 && given.split('.').all(|label| (1..=63).contains(&label.len())),
        BAD_BATCH,
        "[FATAL problem: DomainLabelTooLong or DomainLabelEmpty encountered with '{given}']"
    );
    let values = requested.list("ResourceRecords");
    let is_alias = requested.has("AliasTarget");
    require!(
        is_alias != requested.has("TTL") && is_alias == values.is_empty(),
        "InvalidInput",
        "Invalid request: Expected exactly one of [AliasTarget, all of [TTL, and ResourceRecords], or TrafficPolicyInstanceId]"
    );
    let is_quoted = |text: &str| {
        text.len() >= 2
            && text.starts_with('"')
            && text.ends_with('"')
            && text.split("\" \"").all(|part| part.trim_matches('"').len() <= 255)
    };
    require!(
        requested["Type"] != "TXT" || values.iter().all(|value| is_quoted(value.text("Value"))),
        BAD_BATCH,
        "[Invalid Resource Record: 'FATAL problem: InvalidCharacterString (Value should be enclosed in quotation marks, in strings of at most 255 characters)']"
    );
    let mut record = merged(requested, json!({"Name": name}));
    if is_alias {
        record["AliasTarget"]["DNSName"] = canonical(requested["AliasTarget"].text("DNSName")).into();
        record.unset("ResourceRecords");
    }
    Ok(record)
}
