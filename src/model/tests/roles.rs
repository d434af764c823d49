use insta::assert_snapshot;
use itertools::Itertools;
use serde_json::{Value, json};

use super::fixture::*;
use crate::api::{Kind, Ownership};
use crate::model::roles;

fn execution_statements(fields: &str) -> Value {
    json!(wanted!(stack(fields, ""), Role)[0].statements)
}

const AGENT: &str = "arn:aws:ecr:eu-west-1:*:repository/aws-guardduty-agent-fargate";

/// Each action with each of its resources.
fn granted(fields: &str, environment: &str) -> Vec<String> {
    let mut granted = Vec::new();
    for statement in &wanted!(stack(fields, environment), Role)[0].statements {
        let list = |field: &str| statement[field].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        granted.extend(list("Action").flat_map(|action| list("Resource").map(move |arn| format!("{action} {arn}"))));
    }
    granted
}

#[test]
fn by_default_a_service_may_only_write_its_own_logs_and_pull_guard_dutys_agent() {
    let group = "arn:aws:logs:eu-west-1:111122223333:log-group:/ecs-operator/acme/prod/shop/web:*";
    let logs = ["CreateLogStream", "PutLogEvents"].map(|action| format!("logs:{action} {group}"));
    let mut agent = vec!["ecr:GetAuthorizationToken *".to_owned()];
    let pull = ["BatchCheckLayerAvailability", "BatchGetImage", "GetDownloadUrlForLayer"];
    agent.extend(pull.map(|action| format!("ecr:{action} {AGENT}")));

    assert_eq!(granted("", ""), [&agent[..], &logs].concat());
    assert_eq!(wanted!(stack("", ""), Role).len(), 1);
    assert_eq!(granted("logs: {enabled: false}", ""), agent);
    assert_eq!(granted("launchType: EC2, memory: 512", "cluster: {existingName: main}"), logs);
}

#[test]
fn an_image_may_come_through_a_pull_through_cache() {
    let image = "111122223333.dkr.ecr.eu-west-1.amazonaws.com/docker-hub/library/nginx:1";
    let mut granted = granted(&format!("containers: [{{name: a, image: '{image}'}}]"), "");
    granted.retain(|it| it.contains("Upstream") || it.contains("CreateRepository"));
    let repository = "arn:aws:ecr:eu-west-1:111122223333:repository/docker-hub/library/nginx";
    assert_eq!(granted, ["BatchImportUpstreamImage", "CreateRepository"].map(|it| format!("ecr:{it} {repository}")));
}

#[test]
fn a_policy_that_is_full_does_without_the_agent() {
    let bucket = "b".repeat(roles::MAX_POLICY_CHARACTERS - 200);
    let statement = format!("{{actions: ['s3:GetObject'], resources: ['arn:aws:s3:::{bucket}']}}");
    let granted = granted(&format!("logs: {{enabled: false}}, executionRole: {{statements: [{statement}]}}"), "");
    assert_eq!(granted, [format!("s3:GetObject arn:aws:s3:::{bucket}")]);
}

#[test]
fn roles_of_a_service_that_uses_everything() {
    let roles = wanted!(stack(FULL_SERVICE, FULL_ENVIRONMENT), Role).into_iter().map(|role| {
        json!({"name": role.name, "trust": role.trust, "policy": roles::document(&role.statements), "attached": role.policy_arns, "boundary": role.boundary})
    });
    assert_snapshot!(format!("{:#}", Value::from_iter(roles)));
}

#[test]
fn the_execution_role_reaches_exactly_what_is_named() {
    let secret = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:";
    for (fields, expected) in [
        (
            format!("image: a, repositoryCredentials: {{credentialsParameter: '{secret}hub'}}"),
            vec![format!("{secret}hub-??????")],
        ),
        (
            format!("image: a, env: [{{name: A, valueFrom: {{awsSecret: {{arn: '{secret}db-AbC123', key: a}}}}}}]"),
            vec![format!("{secret}db-AbC123")],
        ),
        (
            "image: a, env: [{name: A, valueFrom: {awsParameter: {name: 'flag:2'}}}]".into(),
            vec!["arn:aws:ssm:eu-west-1:111122223333:parameter/flag".into()],
        ),
        (
            "image: a, environmentFiles: [{value: 'arn:aws:s3:::b/a.env'}]".into(),
            vec!["arn:aws:s3:::b/a.env".into(), "arn:aws:s3:::b".into()],
        ),
        (
            format!("image: '999988887777.dkr.ecr.us-east-1.amazonaws.com/a/b@sha256:{}'", "0".repeat(64)),
            vec!["arn:aws:ecr:us-east-1:999988887777:repository/a/b".into()],
        ),
        ("image: public.ecr.aws/a/b".into(), vec![]),
    ] {
        let statements =
            execution_statements(&format!("logs: {{enabled: false}}, containers: [{{name: a, {fields}}}]"));
        let resources = statements.as_array().unwrap().iter().flat_map(|it| it["Resource"].as_array().unwrap().clone());
        let named = resources.filter(|arn| arn != "*" && arn != AGENT).dedup();
        assert_eq!(Value::from_iter(named), json!(expected), "{fields}");
    }
}

#[test]
fn a_log_driver_that_creates_its_group_may_do_so() {
    for (value, expected) in [("true", true), ("True", true), ("false", false)] {
        let stream = "awslogs-group: a, awslogs-region: eu-west-1, awslogs-stream-prefix: a";
        let logging = format!("{{logDriver: awslogs, options: {{{stream}, awslogs-create-group: '{value}'}}}}");
        let statements = execution_statements(&container(&format!("logConfiguration: {logging}")));
        assert_eq!(statements.to_string().contains("logs:CreateLogGroup"), expected, "{value}");
    }
}

#[test]
fn the_execution_role_can_mount_an_fsx_volume() {
    let fields = "launchType: EC2, memory: 512, logs: {enabled: false}, volumes: [{name: a,
        fsxWindowsFileServerVolumeConfiguration: {fileSystemId: fs-1, rootDirectory: share,
        authorizationConfig: {credentialsParameter: /login, domain: corp.example.com}}}]";
    let role = wanted!(stack(fields, "cluster: {existingName: main}"), Role).remove(0);
    let login = "arn:aws:ssm:eu-west-1:111122223333:parameter/login";
    let expected = [("ssm:GetParameters", login), ("fsx:DescribeFileSystems", "*")]
        .map(|(action, resource)| json!({"Effect": "Allow", "Action": [action], "Resource": [resource]}));
    assert_eq!(role.statements, expected);
}

#[test]
fn arns_are_in_the_callers_partition() {
    let mut resolved_environment = resolved_environment(FULL_ENVIRONMENT);
    resolved_environment.location.partition = "aws-cn".into();
    let spec = spec(&format!(
        "routes: [{{}}], deployment: {{strategy: BlueGreen}}, {}",
        container("ports: [{containerPort: 80}], envFrom: [{secretRef: {name: db}}]")
    ));
    for role in wanted!(try_stack(&spec, &resolved_environment).unwrap(), Role) {
        let text = json!([role.statements, role.policy_arns]).to_string();
        assert!(text.contains("arn:aws-cn:") && !text.contains("arn:aws:"), "{text}");
    }
}

#[test]
fn an_existing_role_is_used_as_it_is() {
    let arn = "'arn:aws:iam::111122223333:role/app'";
    let stack =
        stack(&format!("enableExecuteCommand: true, taskRole: {{arn: {arn}}}, executionRole: {{arn: {arn}}}"), "");
    assert_eq!(wanted!(stack, Role), []);
    for kind in [Kind::TaskRole, Kind::ExecutionRole] {
        assert_eq!(stack.of_kind(kind).next().unwrap().ownership, Ownership::External);
    }
}

#[test]
fn whether_any_role_is_made_is_known_from_the_spec() {
    let execution = "executionRole: {arn: 'arn:aws:iam::111122223333:role/run'}";
    let task = "taskRole: {arn: 'arn:aws:iam::111122223333:role/app'}";
    for (fields, expected) in [
        (String::new(), true),
        (execution.to_owned(), false),
        (format!("{execution}, taskRole: {{}}"), true),
        (format!("{execution}, taskRole: {{create: false}}"), false),
        (format!("{execution}, enableExecuteCommand: true"), true),
        (format!("{execution}, {task}, enableExecuteCommand: true"), false),
        (format!("{execution}, routes: [{{}}]"), false),
        (format!("{execution}, routes: [{{}}], deployment: {{strategy: BlueGreen}}"), true),
    ] {
        assert_eq!(roles::makes_any(&spec(&fields)), expected, "{fields}");
        assert_eq!(!wanted!(stack(&fields, ""), Role).is_empty(), expected, "{fields}");
    }
}
