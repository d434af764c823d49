//! Text and sizes that the API server lets through, and that must do no harm here.

use std::sync::Arc;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::fixture::*;
use crate::api::{EcsServiceSpec, compact};
use crate::model::config::{self, SourceKind};
use crate::model::revision::Revision;
use crate::model::validate;

fn strings(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn odd_text_is_refused_or_leaves_the_execution_role_as_narrow(
        field: Index,
        position: Index,
        text in r#"[*?$"'\\:/.,{} é☃\n\x00-]{1,3}|\$\{aws:userid\}|","Resource":"\*|/\.\./"#,
        replaces: bool,
    ) {
        thread_local!(static FULL: Value = compact(&spec(FULL_SERVICE)));
        let mut json = FULL.with(Value::clone);
        let mut strings = strings(&mut json);
        let string = field.get_mut(&mut strings);
        if replaces {
            string.clear();
        }
        string.insert_str(position.index(string.len() + 1), &text);
        // The schema refuses what does not deserialize.
        let Ok(spec) = serde_json::from_value::<EcsServiceSpec>(json) else { return Ok(()) };
        let resolved_environment = resolved_environment(FULL_ENVIRONMENT);
        let Ok(stack) = try_stack(&spec, &resolved_environment) else { return Ok(()) };

        assert_ordered(&stack);
        let role = wanted!(stack, Role).into_iter().find(|role| role.name.ends_with("-exec")).unwrap();
        for statement in role.statements.iter().filter(|it| it["Action"] != json!(["ecr:GetAuthorizationToken"])) {
            let agent = "arn:aws:ecr:eu-west-1:*:repository/aws-guardduty-agent-fargate";
            for resource in statement["Resource"].as_array().unwrap().iter().filter(|it| *it != agent) {
                let name = resource.as_str().unwrap().trim_end_matches(":*").trim_end_matches("-??????");
                prop_assert!(!name.contains(['*', '?', '$', '"']), "{resource}");
            }
        }
        let revision = try_revision("shop/web", &spec, &resolved_environment).unwrap();
        prop_assert_eq!(serde_json::from_value::<Revision>(compact(&revision)).unwrap(), revision);
    }
}

#[test]
fn names_that_a_grant_and_aws_would_read_differently_are_refused() {
    let secret = |name| {
        container(&format!(
            "env: [{{name: A, valueFrom: {{awsSecret: {{arn: 'arn:aws:secretsmanager:r:a:secret:{name}'}}}}}}]"
        ))
    };
    let field = "spec.containers[0].env[0].valueFrom.awsSecret.arn";
    for (fields, expected) in [
        (secret("shop/*"), format!("{field}: wildcards")),
        (secret("${aws:userid}"), format!("{field}: wildcards")),
        (secret("blog/db:key:/shop"), format!("{field}: remove the colon")),
        (container("environmentFiles: [{value: 'arn:aws:s3:::b/shop/../blog/a.env'}]"), "spec.containers[0].environmentFiles[0].value: ..".into()),
        (
            container("logConfiguration: {logDriver: awslogs, options: {awslogs-group: blog, awslogs-region: 'r:a:log-group:shop/a'}}"),
            "spec.containers[0].logConfiguration.options.awslogs-group: remove the colon".into(),
        ),
        (
            container("env: [{name: A, valueFrom: {awsParameter: {name: 'arn:aws:secretsmanager:r:a:secret:blog/db'}}}]"),
            "spec.containers[0].env[0].valueFrom.awsParameter.name: does not have the form".into(),
        ),
        (
            "taskRole: {statements: [{actions: ['ssm:*'], resources: ['arn:aws:ssm:${aws:PrincipalTag/a}:parameter/shop/a']}]}".into(),
            "spec.taskRole.statements[0].resources: all six fields".into(),
        ),
    ] {
        assert_refused(validate::service(&spec(&fields)), &expected);
    }
}

#[test]
fn a_task_definition_may_come_close_to_the_limit() {
    let with_variables = |count| {
        let env = (0..count).map(|n| format!("{{name: V{n:04}, value: abc}}")).join(", ");
        try_stack(&spec(&container(&format!("env: [{env}]"))), &resolved_environment(""))
    };
    assert_eq!(wanted!(with_variables(2000).unwrap(), TaskDefinition)[0].containers[0].environment.len(), 2000);
    assert_refused(with_variables(2200), "spec.containers: ECS allows 65536");
}

#[test]
fn what_would_multiply_is_refused_first() {
    let list = |count, item: fn(usize) -> String| (0..count).map(item).join(", ");
    let (hosts, paths) = (list(30, |n| format!("h{n}.io")), list(30, |n| format!("/{n}")));
    let route = |port| format!("{{name: r{port}, listenerPort: {port}, hosts: [{hosts}], paths: [{paths}]}}");
    for (fields, expected) in [
        (container(&format!("args: [{}]", "x".repeat(300_000))), "spec: ECS allows 65536"),
        (
            format!(
                "taskRole: {{statements: [{{actions: [{}], resources: ['*']}}]}}",
                list(2000, |n| format!("'a:b{n}'"))
            ),
            "spec.taskRole: IAM allows 10240",
        ),
        (format!("routes: [{}, {}]", route(81), route(82)), "spec.routes: 600 listener rules"),
    ] {
        assert_refused(try_revision("shop/web", &spec(&fields), &resolved_environment("")), expected);
    }
}

#[test]
fn sources_that_cannot_fit_are_refused() {
    let large = Arc::new([("key".to_owned(), Some("x".repeat(70_000)))].into_iter().collect());
    let found =
        [SourceKind::ConfigMap, SourceKind::Secret].map(|kind| ((kind, "large".to_owned()), Arc::clone(&large))).into();
    let resolve =
        |from: &str| config::resolve(&owner("shop/web"), &spec(&container(&format!("envFrom: [{{{from}}}]"))), &found);
    assert_refused(resolve("configMapRef: {name: large}"), "spec.containers: ECS allows 65536");
    assert_refused(resolve("secretRef: {name: large}"), "spec.containers: Secrets Manager's 65536");
    assert_refused(
        resolve(&format!("secretRef: {{name: large}}, prefix: {}", "P".repeat(70_000))),
        "spec.containers[0].envFrom[0]: ECS allows 65536",
    );
}

#[test]
fn problems_always_fit_into_a_condition() {
    let hosts = (0..30).map(|n| format!("{n}{}", "é".repeat(3000))).join(", ");
    let mounts = (0..300).map(|n| format!("{{name: v{n}, mountPath: /}}")).join(", ");
    for fields in [format!("routes: [{{hosts: [{hosts}]}}]"), container(&format!("volumeMounts: [{mounts}]"))] {
        let message = validate::service(&spec(&fields)).unwrap_err().to_string();
        assert!(message.len() < 32_768 && message.ends_with(" more"), "{message}");
    }
}
