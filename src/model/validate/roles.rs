//! The roles' policies, and what cannot work without a role.

use serde_json::Value;

use super::forbid;
use crate::api::{Container, EcsServiceSpec, Role, compact};
use crate::model::arn::{Arn, Location};
use crate::model::task::uses_default_logging;
use crate::model::{Problems, roles};

#[rustfmt::skip]
const OPERATORS: &[&str] = &[
    "StringEquals", "StringNotEquals", "StringEqualsIgnoreCase", "StringNotEqualsIgnoreCase", "StringLike",
    "StringNotLike", "NumericEquals", "NumericNotEquals", "NumericLessThan", "NumericLessThanEquals",
    "NumericGreaterThan", "NumericGreaterThanEquals", "DateEquals", "DateNotEquals", "DateLessThan",
    "DateLessThanEquals", "DateGreaterThan", "DateGreaterThanEquals", "Bool", "BinaryEquals", "IpAddress",
    "NotIpAddress", "ArnEquals", "ArnNotEquals", "ArnLike", "ArnNotLike", "Null",
];

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    for (field, role) in [("spec.executionRole", &spec.execution_role), ("spec.taskRole", &spec.task_role)] {
        let Some(role) = role else { continue };
        let has_permissions = !role.policy_arns.is_empty() || !role.statements.is_empty();
        forbid(
            problems,
            field,
            [("create", role.create == Some(false) && has_permissions)],
            "without a role there is nothing to give permissions to",
        );
        let characters = compact(&role.statements).to_string().len();
        if characters > roles::MAX_POLICY_CHARACTERS {
            problems.add(field, roles::too_long(characters));
        }
        for (index, statement) in role.statements.iter().enumerate() {
            let field = format!("{field}.statements[{index}]");
            for action in statement.actions.iter().filter(|action| *action != "*" && !is_action(action)) {
                problems.add(format!("{field}.actions"), format!("{action:?} is not an action like s3:GetObject"));
            }
            for resource in statement.resources.iter().filter(|resource| *resource != "*" && !is_resource(resource)) {
                problems.add(
                    format!("{field}.resources"),
                    format!("{resource:?} is neither \"*\" nor an ARN with all six fields"),
                );
            }
            if !statement.conditions.as_ref().is_none_or(is_condition) {
                problems.add(
                    format!("{field}.conditions"),
                    "write it as {operator: {key: value}}, where a value may be a list of at least one",
                );
            }
            let operators = statement.conditions.iter().filter_map(Value::as_object).flat_map(|block| block.keys());
            for operator in operators.filter(|operator| !is_operator(operator)) {
                let why = format!("{operator:?} is not an operator like StringEquals");
                problems.add(format!("{field}.conditions"), why);
            }
            let text = serde_json::json!(statement).to_string();
            if text.chars().any(|c| u32::from(c) > 0xFF) {
                problems.add(field, "IAM allows only Latin-1 characters in a policy");
            }
        }
    }
    let declined = |role: &Option<Box<Role>>| role.as_ref().is_some_and(|role| role.create == Some(false));
    let why = "enableExecuteCommand and EFS's IAM authorization need a task role";
    forbid(problems, "spec.taskRole", [("create", declined(&spec.task_role) && roles::needs_task_role(spec))], why);

    if declined(&spec.execution_role)
        && let Some(need) = execution_role_need(spec)
    {
        problems.add("spec.executionRole.create", format!("{need} need an execution role"));
    }
}

/// What ECS does only with an execution role. On an instance, the instance's role pulls and logs.
fn execution_role_need(spec: &EcsServiceSpec) -> Option<&'static str> {
    let any = |test: fn(&Container) -> bool| spec.containers.iter().any(test);
    let reads_secrets = |container: &Container| {
        let mut sources = container.env.iter().filter_map(|variable| variable.value_from.as_ref());
        sources.any(|from| from.config_map_key_ref.is_none())
            || container.env_from.iter().any(|from| from.secret_ref.is_some())
            || container.repository_credentials.is_some()
            || container.log_configuration.as_ref().is_some_and(|logging| !logging.secret_options.is_empty())
    };
    let uses_awslogs =
        |container: &Container| container.log_configuration.as_ref().is_some_and(|it| it.log_driver == "awslogs");
    let is_from_ecr = |container: &Container| roles::ecr_repository(&container.image, &Location::anywhere()).is_some();
    let needs = [
        ("secrets", any(reads_secrets) || spec.volumes.iter().any(|volume| volume.secret.is_some())),
        ("environmentFiles", any(|container| !container.environment_files.is_empty())),
        ("FSx volumes", spec.volumes.iter().any(|it| it.fsx_windows_file_server_volume_configuration.is_some())),
        ("logs on Fargate", spec.on_fargate() && (uses_default_logging(spec) || any(uses_awslogs))),
        ("ECR images on Fargate", spec.on_fargate() && any(is_from_ecr)),
    ];
    needs.into_iter().find_map(|(need, applies)| applies.then_some(need))
}

fn is_action(text: &str) -> bool {
    let is_word = |word: &str, signs: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
    };
    // IAM takes no wildcard in the name of the service.
    text.split_once(':').is_some_and(|(service, action)| is_word(service, "-") && is_word(action, "-*?"))
}

fn is_operator(text: &str) -> bool {
    let text = text.to_lowercase();
    let name = ["forallvalues:", "foranyvalue:"].iter().find_map(|set| text.strip_prefix(set)).unwrap_or(&text);
    let name = name.strip_suffix("ifexists").unwrap_or(name);
    OPERATORS.iter().any(|operator| operator.eq_ignore_ascii_case(name))
}

/// A policy variable holds a colon, so before the last field it would shift the ones that grants match.
fn is_resource(text: &str) -> bool {
    Arn::parse(text).is_some_and(|arn| !arn.fields()[..4].concat().contains('$'))
}

/// Whether `block` has the shape `{operator: {key: value or values}}`.
fn is_condition(block: &Value) -> bool {
    fn every(object: &Value, test: impl Fn(&Value) -> bool) -> bool {
        object.as_object().is_some_and(|fields| fields.values().all(test))
    }
    let scalar = |value: &Value| value.is_string() || value.is_boolean() || value.is_number();
    let values = |value: &Value| match value {
        Value::Array(list) => !list.is_empty() && list.iter().all(scalar),
        value => scalar(value),
    };
    every(block, |keys| every(keys, values))
}
