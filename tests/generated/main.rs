//! Keeps the files that follow from the CRDs current. After changing a type in `src/api`, run:
//!
//!     UPDATE_GENERATED=1 cargo test --test generated

mod json_schema;
mod kustomize;
mod reference;

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// One document of what `ecs-operator crds` prints.
struct Crd {
    yaml: String,
    json: Value,
}

impl Crd {
    fn text(&self, pointer: &str) -> &str {
        self.json.pointer(pointer).and_then(Value::as_str).expect(pointer)
    }

    fn group(&self) -> &str {
        self.text("/spec/group")
    }

    fn version(&self) -> &str {
        self.text("/spec/versions/0/name")
    }

    fn kind(&self) -> &str {
        self.text("/spec/names/kind")
    }

    fn plural(&self) -> &str {
        self.text("/spec/names/plural")
    }

    fn is_namespaced(&self) -> bool {
        self.text("/spec/scope") == "Namespaced"
    }

    fn schema(&self) -> &Value {
        &self.json["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    }
}

static CRDS: LazyLock<Vec<Crd>> = LazyLock::new(|| {
    let output = Command::new(env!("CARGO_BIN_EXE_ecs-operator")).arg("crds").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = format!("\n{}", String::from_utf8(output.stdout).unwrap());
    let documents = printed.split("\n---\n").skip(1);
    let crds: Vec<_> = documents
        .map(|text| Crd { yaml: format!("---\n{}\n", text.trim_end()), json: serde_saphyr::from_str(text).unwrap() })
        .collect();
    assert_eq!(crds.len(), 4, "{printed}");
    crds
});

/// The fields of an object's schema.
fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// The schema of a list's items, or else the schema itself.
fn element(schema: &Value) -> &Value {
    schema.get("items").unwrap_or(schema)
}

fn assert_current(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::fs::read_to_string(&file).is_ok_and(|found| found == expected) {
        return;
    }
    assert!(
        std::env::var_os("UPDATE_GENERATED").is_some(),
        "{path} is out of date; run `UPDATE_GENERATED=1 cargo test --test generated`"
    );
    std::fs::write(file, expected).unwrap();
}

#[test]
fn the_crds_are_current() {
    for crd in CRDS.iter() {
        // The chart has copies, since a link would not survive a Git source or a checkout on Windows.
        for folder in ["crds", "charts/ecs-operator/definitions"] {
            assert_current(&format!("{folder}/{}.yaml", crd.plural()), &crd.yaml);
        }
    }
}

#[test]
fn the_field_reference_is_current() {
    assert_current("docs/reference.md", &reference::page(&CRDS));
}

#[test]
fn the_json_schemas_are_current() {
    for crd in CRDS.iter() {
        let path = format!("integrations/schemas/{}_{}.json", crd.kind().to_lowercase(), crd.version());
        assert_current(&path, &format!("{:#}\n", json_schema::of(crd)));
    }
}

#[test]
fn the_kustomize_files_are_current() {
    assert_current("integrations/kustomize/openapi.json", &format!("{:#}\n", kustomize::openapi(&CRDS)));
    assert_current("integrations/kustomize/transformers.yaml", &kustomize::transformers(&CRDS));
}

#[test]
fn every_field_has_a_description() {
    fn undescribed(path: &str, schema: &Value) -> Vec<String> {
        let each = fields(element(schema)).flat_map(|(name, field)| {
            let path = format!("{path}.{name}");
            let missing = field["description"].as_str().is_none_or(str::is_empty);
            undescribed(&path, field).into_iter().chain(missing.then_some(path))
        });
        each.collect()
    }
    for crd in CRDS.iter() {
        assert_eq!(undescribed(crd.kind(), crd.schema()), [""; 0]);
    }
}

#[test]
fn every_number_has_bounds_that_its_type_can_hold() {
    fn numbers<'a>(path: String, schema: &'a Value, found: &mut Vec<(String, &'a Value)>) {
        for (name, field) in fields(schema) {
            numbers(format!("{path}.{name}"), field, found);
        }
        for inner in ["items", "additionalProperties"].into_iter().filter_map(|keyword| schema.get(keyword)) {
            numbers(format!("{path}[]"), inner, found);
        }
        if schema["type"] == "integer" || schema["type"] == "number" || schema["x-kubernetes-int-or-string"] == true {
            found.push((path, schema));
        }
    }
    for crd in CRDS.iter() {
        let mut found = Vec::new();
        numbers(crd.kind().into(), crd.schema(), &mut found);
        assert!(!found.is_empty());
        for (path, schema) in found {
            let held = match schema["format"].as_str() {
                Some("int64" | "uint64" | "double") => i64::MIN as f64..=i64::MAX as f64,
                _ => f64::from(i32::MIN)..=f64::from(i32::MAX),
            };
            for keyword in ["minimum", "maximum"] {
                let bound = schema[keyword].as_f64();
                assert!(bound.is_some_and(|bound| held.contains(&bound)), "the {keyword} of {path} is {bound:?}");
            }
        }
    }
}
