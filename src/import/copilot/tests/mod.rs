//! Copilot's rules, each on the smallest manifest that shows it.

mod files;
mod services;
mod tasks;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Options, Spec, convert};
use crate::api::compact;

const WEB: &str = "name: web\ntype: Load Balanced Web Service\nimage: {location: web, port: 80}\n";
const BACKEND: &str = "name: api\ntype: Backend Service\nimage: {location: api, port: 80}\n";
const WORKER: &str = "name: worker\ntype: Worker Service\nimage: {location: worker}\n";
const JOB: &str = "name: job\ntype: Scheduled Job\nimage: {location: job}\n";
const ENVIRONMENT: &str = "name: prod\ntype: Environment\n";

struct Imported {
    /// By the objects' names.
    specs: Value,
    /// Each as `name: field: message`.
    notes: Vec<String>,
}

impl Imported {
    /// Null for what is not there.
    fn at(&self, pointer: &str) -> Value {
        self.specs.pointer(pointer).cloned().unwrap_or_default()
    }

    /// One field of each item of a list.
    fn each(&self, pointer: &str, field: &str) -> Value {
        self.at(pointer).as_array().into_iter().flatten().map(|item| item[field].clone()).collect()
    }

    fn variable(&self, container: &str, name: &str) -> Value {
        let all = self.at(&format!("{container}/env"));
        let variable = all.as_array().into_iter().flatten().find(|variable| variable["name"] == name);
        variable.and_then(|variable| variable.get("value").or(variable.get("valueFrom"))).cloned().unwrap_or_default()
    }

    #[track_caller]
    fn assert_note(&self, text: &str) {
        assert!(self.notes.iter().any(|note| note.contains(text)), "no note has {text:?}: {:#?}", self.notes);
    }
}

fn options() -> Options {
    let variables = [("TAG", "7"), ("GROUPS", r#"["sg-1","sg-2"]"#)];
    Options {
        environment: "prod".into(),
        application: Some("shop".into()),
        environment_name: None,
        namespace: None,
        variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
    }
}

fn import_paths(paths: &[PathBuf], options: &Options) -> Result<Imported, String> {
    let mut imported = Imported { specs: json!({}), notes: Vec::new() };
    for converted in convert(paths, options).map_err(|error| error.to_string())? {
        imported.specs[&converted.name] = match converted.spec {
            Spec::Environment(spec) => compact(&spec),
            Spec::Service(spec) => compact(&spec),
            Spec::CronJob(spec) => compact(&spec),
            Spec::None => Value::Null,
        };
        let notes = converted.notes.into_list().into_iter();
        imported.notes.extend(notes.map(|note| format!("{}: {}: {}", converted.name, note.field, note.message)));
    }
    Ok(imported)
}

/// Each manifest is given as its start and the rest.
fn try_import(manifests: &[(&str, &str)]) -> Result<Imported, String> {
    let folder = tempfile::tempdir().unwrap();
    let write = |(index, (start, rest)): (usize, &(&str, &str))| {
        let file = folder.path().join(format!("{index}.yml"));
        fs::write(&file, format!("{start}{rest}\n")).unwrap();
        file
    };
    import_paths(&Vec::from_iter(manifests.iter().enumerate().map(write)), &options())
}

#[track_caller]
fn import(start: &str, rest: &str) -> Imported {
    try_import(&[(start, rest)]).unwrap()
}

/// Each case is the rest of a manifest, a pointer below `object`, and the YAML that belongs there.
#[track_caller]
fn check(start: &str, object: &str, cases: &[(&str, &str, &str)]) {
    for (rest, pointer, expected) in cases {
        assert_eq!(import(start, rest).at(&format!("/{object}/{pointer}")), yaml(expected), "{rest}");
    }
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}
