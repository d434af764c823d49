//! A set-up as a CloudFormation template.

use serde_json::{Map, Value, json};

use super::{BOUNDARY_DESCRIPTION, Output, POLICY_DESCRIPTION, Part, References, Setup, boundary, events};
use crate::events::rules;

const REFERENCES: References = References {
    partition: "${AWS::Partition}",
    account: "${AWS::AccountId}",
    role_arn: "${Role.Arn}",
    boundary_arn: "${Boundary}",
    queue_url: "${Queue}",
};

pub fn template(setup: &Setup) -> Value {
    let mut resources = Map::new();
    let mut contents = Vec::new();
    if setup.has_role {
        add_role(setup, &mut resources);
        contents.push("role, policies and permissions boundary");
    }
    if setup.has_events {
        add_events(setup, &mut resources);
        contents.push("event queue");
    }

    let output = |Output { name, description, value }| (name, json!({"Description": description, "Value": value}));
    let mut template = json!({
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": format!("The {} of {}", contents.join(", and the "), setup.role_name()),
        "Resources": resources,
        "Outputs": Value::from_iter(setup.outputs(&REFERENCES).into_iter().map(output)),
    });
    substitute_references(&mut template);
    template
}

fn add_role(setup: &Setup, resources: &mut Map<String, Value>) {
    let policy_id = |part| format!("{part}Policy");
    resources.insert(
        "Role".into(),
        json!({"Type": "AWS::IAM::Role", "Properties": {
            "RoleName": setup.role_name(),
            "AssumeRolePolicyDocument": setup.trust.document(),
            "ManagedPolicyArns": Part::ALL.map(|part| json!({"Ref": policy_id(part)})),
        }}),
    );
    if let Some((cluster, account)) = setup.trust.association() {
        resources.insert(
            "Association".into(),
            json!({"Type": "AWS::EKS::PodIdentityAssociation", "Properties": {
                "ClusterName": cluster,
                "Namespace": account.namespace,
                "ServiceAccount": account.name,
                "RoleArn": REFERENCES.role_arn,
            }}),
        );
    }
    if setup.own_boundary.is_none() {
        let boundary = policy(&setup.boundary_name(), BOUNDARY_DESCRIPTION, &boundary::document());
        resources.insert("Boundary".into(), boundary);
    }
    for part in Part::ALL {
        let document = setup.policy(part, &REFERENCES);
        resources.insert(policy_id(part), policy(&setup.policy_name(part), POLICY_DESCRIPTION, &document));
    }
}

fn add_events(setup: &Setup, resources: &mut Map<String, Value>) {
    let queue_arn = "${Queue.Arn}";
    resources.insert(
        "Queue".into(),
        json!({"Type": "AWS::SQS::Queue", "DeletionPolicy": "Delete", "UpdateReplacePolicy": "Delete", "Properties": {
            "QueueName": setup.queue_name(),
            "MessageRetentionPeriod": events::RETENTION_SECONDS,
            "VisibilityTimeout": events::VISIBILITY_SECONDS,
            "SqsManagedSseEnabled": true,
        }}),
    );
    let mut rule_arns = Vec::new();
    for rule in rules::all() {
        let id = format!("{}Rule", rule.purpose);
        rule_arns.push(format!("${{{id}.Arn}}"));
        resources.insert(
            id,
            json!({"Type": "AWS::Events::Rule", "Properties": {
                "Name": setup.rule_name(&rule),
                "Description": rule.description,
                "State": rule.state,
                "EventPattern": rule.pattern,
                "Targets": [{"Id": "queue", "Arn": queue_arn}],
            }}),
        );
    }
    resources.insert(
        "QueuePolicy".into(),
        json!({"Type": "AWS::SQS::QueuePolicy", "Properties": {
            "Queues": [REFERENCES.queue_url],
            "PolicyDocument": events::queue_policy(queue_arn, &rule_arns),
        }}),
    );
}

fn policy(name: &str, description: &str, document: &Value) -> Value {
    json!({"Type": "AWS::IAM::ManagedPolicy", "Properties": {
        "ManagedPolicyName": name,
        "Description": description,
        "PolicyDocument": document,
    }})
}

/// No flag of `setup` takes a `$`, so every one belongs to a reference.
fn substitute_references(value: &mut Value) {
    match value {
        Value::String(text) if text.contains("${") => *value = json!({"Fn::Sub": text}),
        Value::Array(items) => items.iter_mut().for_each(substitute_references),
        Value::Object(fields) => fields.values_mut().for_each(substitute_references),
        _ => {}
    }
}
