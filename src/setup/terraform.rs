//! A set-up as a file for Terraform or OpenTofu.
//!
//! It configures no provider, so that it can join a module that has one. A JSON value is also an expression in
//! Terraform's language, in whose strings the references are filled in.

use serde_json::{Value, json};

use super::{BOUNDARY_DESCRIPTION, Output, POLICY_DESCRIPTION, Part, References, Setup, boundary, events};
use crate::events::rules;

const REFERENCES: References = References {
    partition: "${data.aws_partition.ecs_operator.partition}",
    account: "${data.aws_caller_identity.ecs_operator.account_id}",
    role_arn: "${aws_iam_role.ecs_operator.arn}",
    boundary_arn: "${aws_iam_policy.ecs_operator_boundary.arn}",
    queue_url: "${aws_sqs_queue.ecs_operator.url}",
};

pub fn file(setup: &Setup) -> String {
    let mut blocks = Vec::new();
    if setup.has_role {
        blocks.extend(role_blocks(setup));
    }
    if setup.has_events {
        blocks.extend(event_blocks(setup));
    }
    for Output { name, description, value } in setup.outputs(&REFERENCES) {
        let heading = format!(r#"output "{}""#, snake_case(name));
        blocks.push(block(&heading, &[("description", string(description)), ("value", string(&value))]));
    }
    blocks.join("\n\n")
}

fn role_blocks(setup: &Setup) -> Vec<String> {
    let mut blocks = vec![
        r#"data "aws_partition" "ecs_operator" {}"#.to_owned(),
        r#"data "aws_caller_identity" "ecs_operator" {}"#.to_owned(),
        block(
            r#"resource "aws_iam_role" "ecs_operator""#,
            &[("name", string(&setup.role_name())), ("assume_role_policy", encoded(&setup.trust.document()))],
        ),
    ];
    if let Some((cluster, account)) = setup.trust.association() {
        blocks.push(block(
            r#"resource "aws_eks_pod_identity_association" "ecs_operator""#,
            &[
                ("cluster_name", string(cluster)),
                ("namespace", string(&account.namespace)),
                ("service_account", string(&account.name)),
                ("role_arn", string(REFERENCES.role_arn)),
            ],
        ));
    }
    if setup.own_boundary.is_none() {
        blocks.push(policy(
            "ecs_operator_boundary",
            &setup.boundary_name(),
            BOUNDARY_DESCRIPTION,
            &boundary::document(),
        ));
    }
    for part in Part::ALL {
        let label = format!("ecs_operator_{}", part.in_lower_case());
        blocks.push(policy(&label, &setup.policy_name(part), POLICY_DESCRIPTION, &setup.policy(part, &REFERENCES)));
        blocks.push(block(
            &format!(r#"resource "aws_iam_role_policy_attachment" "{label}""#),
            &[("role", "aws_iam_role.ecs_operator.name".into()), ("policy_arn", format!("aws_iam_policy.{label}.arn"))],
        ));
    }
    blocks
}

fn event_blocks(setup: &Setup) -> Vec<String> {
    let queue_arn = "${aws_sqs_queue.ecs_operator.arn}";
    let mut blocks = vec![block(
        r#"resource "aws_sqs_queue" "ecs_operator""#,
        &[
            ("name", string(&setup.queue_name())),
            ("message_retention_seconds", events::RETENTION_SECONDS.to_string()),
            ("visibility_timeout_seconds", events::VISIBILITY_SECONDS.to_string()),
            ("sqs_managed_sse_enabled", "true".into()),
        ],
    )];
    let mut rule_arns = Vec::new();
    for rule in rules::all() {
        let label = format!("ecs_operator_{}", rule.purpose.to_lowercase());
        rule_arns.push(format!("${{aws_cloudwatch_event_rule.{label}.arn}}"));
        blocks.push(block(
            &format!(r#"resource "aws_cloudwatch_event_rule" "{label}""#),
            &[
                ("name", string(&setup.rule_name(&rule))),
                ("description", string(rule.description)),
                ("state", string(rule.state)),
                ("event_pattern", encoded(&rule.pattern)),
            ],
        ));
        blocks.push(block(
            &format!(r#"resource "aws_cloudwatch_event_target" "{label}""#),
            &[("rule", format!("aws_cloudwatch_event_rule.{label}.name")), ("arn", string(queue_arn))],
        ));
    }
    blocks.push(block(
        r#"resource "aws_sqs_queue_policy" "ecs_operator""#,
        &[
            ("queue_url", string(REFERENCES.queue_url)),
            ("policy", encoded(&events::queue_policy(queue_arn, &rule_arns))),
        ],
    ));
    blocks
}

fn policy(label: &str, name: &str, description: &str, document: &Value) -> String {
    block(
        &format!(r#"resource "aws_iam_policy" "{label}""#),
        &[("name", string(name)), ("description", string(description)), ("policy", encoded(document))],
    )
}

/// Laid out as `terraform fmt` does, which aligns the values that take one line.
fn block(heading: &str, arguments: &[(&str, String)]) -> String {
    let on_one_line = arguments.iter().filter(|(_, value)| !value.contains('\n'));
    let width = on_one_line.map(|(name, _)| name.len()).max().unwrap_or_default();
    let lines = arguments.iter().map(|(name, value)| match value.contains('\n') {
        true => format!("\n  {name} = {}\n", value.replace('\n', "\n  ")),
        false => format!("  {name:width$} = {value}\n"),
    });
    format!("{heading} {{\n{}}}", String::from_iter(lines))
}

/// A string that is only a reference is written as that reference.
fn string(text: &str) -> String {
    match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(reference) => reference.into(),
        None => json!(text).to_string(),
    }
}

fn encoded(document: &Value) -> String {
    format!("jsonencode({})", format!("{document:#}").replace("\": ", "\" : "))
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
