use serde_json::json;

use super::fixture::*;
use crate::api::compact;
use crate::model::lookups::{self, Lookup};

/// The part of the spec at `pointer`, if every stack's value is `value`.
fn resolved(fields: &str, value: &str, pointer: &str) -> serde_json::Value {
    let mut find = |_: &str, lookup: &Lookup| match lookup {
        Lookup::Queue(name) => Some(name.clone()),
        _ => Some(value.into()),
    };
    let resolved = lookups::resolve(&spec(fields), &location(), &mut find);
    assert!(resolved.named.iter().all(|it| it.target.check(&it.arn).is_ok()), "{:?}", resolved.named);
    compact(&resolved.spec).pointer(pointer).cloned().unwrap_or_default()
}

#[test]
fn a_secret_from_a_stack_is_read_from_whichever_store_the_value_names() {
    let arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-AbCdEf";
    let parameter = "arn:aws:ssm:eu-west-1:123456789012:parameter/db";
    let cases = [
        ("", arn.to_owned(), json!({"awsSecret": {"arn": arn}})),
        ("", format!("{arn}:password::"), json!({"awsSecret": {"arn": arn, "key": "password"}})),
        (", key: user", format!("{arn}:password::"), json!({"awsSecret": {"arn": arn, "key": "user"}})),
        ("", parameter.into(), json!({"awsParameter": {"name": parameter}})),
        (", restartOnChange: true", "/db".into(), json!({"awsParameter": {"name": "/db", "restartOnChange": true}})),
    ];
    for (more, value, expected) in cases {
        let fields =
            container(&format!("env: [{{name: A, valueFrom: {{awsSecret: {{stackOutput: {{export: a}}{more}}}}}}}]"));
        assert_eq!(resolved(&fields, &value, "/containers/0/env/0/valueFrom"), expected, "{value}");
    }
}

#[test]
fn a_queue_and_a_role_are_known_by_any_of_their_names() {
    let fields = "autoscaling: {minReplicas: 0, maxReplicas: 1, queue: {nameFrom: {stackOutput: {export: a}}, messagesPerTask: 1}}";
    for value in [
        "a.fifo",
        "https://sqs.eu-west-1.amazonaws.com/111122223333/a.fifo",
        "arn:aws:sqs:eu-west-1:111122223333:a.fifo",
    ] {
        assert_eq!(resolved(fields, value, "/autoscaling/queue/name"), "a.fifo");
    }
    let (fields, arn) = ("taskRole: {arnFrom: {stackOutput: {export: a}}}", location().arn("iam", "role/app"));
    for value in ["app", &arn] {
        assert_eq!(resolved(fields, value, "/taskRole"), json!({"arn": arn}));
    }
}

#[test]
fn a_spec_without_references_stays_as_it_is() {
    let given = spec("network: {securityGroupIds: [sg-1]}, taskRole: {arn: 'arn:aws:iam::1:role/a'}");
    let resolved = lookups::resolve(&given, &location(), &mut |_, _| None);
    assert_eq!((resolved.spec, resolved.answers), (given, Vec::new()));
}

#[test]
fn offline_checks_see_every_kind_of_reference() {
    for fields in [
        container("env: [{name: A, valueFrom: SOURCE}]").as_str(),
        container("env: [{name: A, valueFrom: {awsSecret: {name: a}}}]").as_str(),
        "executionRole: {arnFrom: SOURCE}",
        "taskRole: {arnFrom: SOURCE}",
        "network: {subnetsFrom: SOURCE}",
        "network: {securityGroups: [{name: a}]}",
        "volumes: [{name: a, efsVolumeConfiguration: {fileSystemIdFrom: SOURCE}}]",
        "volumes: [{name: a, efsVolumeConfiguration: {authorizationConfig: {accessPointIdFrom: SOURCE}}}]",
        "discovery: {registryArnFrom: SOURCE}",
        "autoscaling: {minReplicas: 0, maxReplicas: 1, additionalQueues: [{name: a, messagesPerTask: 1}]}",
    ] {
        let given = spec(&fields.replace("SOURCE", "{stackOutput: {export: a}}"));
        assert_eq!(lookups::assume(&given, &location()).answers.len(), 1, "{fields}");
    }
}
