use serde_json::{Value, json};

use super::fixture::*;
use crate::api::compact;
use crate::model::config::{self, SourceKind};

/// The plain, the copied and the AWS-held variables of a container with `fields`.
fn variables(fields: &str) -> Value {
    let container = wanted!(stack(&container(fields), ""), TaskDefinition).remove(0).containers.remove(0);
    json!([container.environment, container.copied, container.secrets])
}

#[test]
fn later_sources_win_and_env_wins_over_all() {
    let (base, extra, db) =
        ("{configMapRef: {name: base}}", "{configMapRef: {name: extra}}", "{secretRef: {name: db}}");
    for (fields, expected) in [
        (format!("envFrom: [{base}, {extra}]"), "[{A: base-a, B: extra-b, C: extra-c}, {}, {}]"),
        (format!("envFrom: [{extra}, {base}]"), "[{A: base-a, B: base-b, C: extra-c}, {}, {}]"),
        (format!("envFrom: [{base}, {db}]"), "[{A: base-a}, {B: db_B, URL: db_URL}, {}]"),
        (format!("envFrom: [{db}, {base}]"), "[{A: base-a, B: base-b}, {URL: db_URL}, {}]"),
        (format!("envFrom: [{db}], env: [{{name: B, value: own}}, {{name: URL}}]"), "[{B: own, URL: ''}, {}, {}]"),
        (
            format!("envFrom: [{base}], env: [{{name: A, valueFrom: {{awsParameter: {{name: /a}}}}}}]"),
            "[{B: base-b}, {}, {A: /a}]",
        ),
        (
            format!("envFrom: [{base}], env: [{{name: A, valueFrom: {{secretKeyRef: {{name: db, key: URL}}}}}}]"),
            "[{B: base-b}, {A: db_URL}, {}]",
        ),
        (
            format!(
                "envFrom: [{base}], env: [{{name: A, valueFrom: {{secretKeyRef: {{name: db, key: none, optional: true}}}}}}]"
            ),
            "[{A: base-a, B: base-b}, {}, {}]",
        ),
        (
            "envFrom: [{configMapRef: {name: base}, prefix: X_}, {secretRef: {name: none, optional: true}}]".into(),
            "[{X_A: base-a, X_B: base-b}, {}, {}]",
        ),
    ] {
        assert_eq!(variables(&fields), yaml::<Value>(expected), "{fields}");
    }
}

#[test]
fn what_is_missing_or_binary_is_named() {
    let mut found = sources();
    found.insert((SourceKind::Secret, "binary".into()), data_of("key: null"));
    for (fields, expected) in [
        ("envFrom: [{secretRef: {name: base}}]", "spec.containers[0].envFrom[0]: Secret base does not exist"),
        ("envFrom: [{secretRef: {name: binary}}]", "spec.containers[0].envFrom[0]: not UTF-8"),
        (
            "env: [{name: A, valueFrom: {configMapKeyRef: {name: base, key: Z}}}]",
            "spec.containers[0].env[0]: has no key \"Z\"",
        ),
    ] {
        assert_refused(config::resolve(&owner("shop/web"), &spec(&container(fields)), &found), expected);
    }
}

#[test]
fn only_what_may_yet_be_made_counts_as_missing() {
    let found = [((SourceKind::Secret, "binary".into()), data_of("has no key: null"))].into();
    let resolve =
        |from: &str| config::resolve(&owner("shop/web"), &spec(&container(&format!("envFrom: [{from}]"))), &found);
    let (absent, binary) = ("{secretRef: {name: absent}}", "{secretRef: {name: binary}}");
    assert!(matches!(resolve(absent), Err(config::Unresolved::Missing(_))));
    assert!(matches!(resolve(binary), Err(config::Unresolved::Invalid(_))));
    assert!(
        matches!(resolve(&format!("{absent}, {binary}")), Err(config::Unresolved::Invalid(both)) if both.0.len() == 2)
    );
}

#[test]
fn the_copy_holds_the_keys_in_use_and_changes_with_them() {
    let spec = spec(&container("env: [{name: A, valueFrom: {secretKeyRef: {name: db, key: B}}}]"));
    let copy = |data| {
        let found = [((SourceKind::Secret, "db".into()), data_of(data))].into();
        config::resolve(&owner("shop/web"), &spec, &found).unwrap().1.unwrap()
    };
    let first = copy("{B: one, C: unused}");
    assert_eq!(first.reveal(), r#"{"db_B":"one"}"#);
    assert_eq!(copy("{B: one, C: edited}").fingerprint(), first.fingerprint());
    assert_ne!(copy("{B: two, C: unused}").fingerprint(), first.fingerprint());
}

#[test]
fn a_secrets_value_is_in_nothing_that_is_stored_or_printed() {
    let fields = container("envFrom: [{secretRef: {name: db}}]");
    let (_, copy) = config::resolve(&owner("shop/web"), &spec(&fields), &sources()).unwrap();
    assert!(copy.as_ref().unwrap().reveal().contains("hunter2"));
    let shown = format!("{copy:?} {} {:?}", compact(&revision(&fields, "")), stack(&fields, ""));
    assert!(!shown.contains("hunter2"), "{shown}");
    assert!(!format!("{copy:?}").contains(copy.as_ref().unwrap().fingerprint()));
}
