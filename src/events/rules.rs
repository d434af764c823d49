//! The queue and the EventBridge rules that `setup --events` makes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

pub const TASK: &str = "ECS Task State Change";
pub const DEPLOYMENT: &str = "ECS Deployment State Change";
pub const SERVICE_ACTION: &str = "ECS Service Action";
pub const HOOK: &str = "ECS Hook State Change";
pub const CALL: &str = "AWS API Call via CloudTrail";

/// The calls that can change a resource of the operator's, by their source in CloudTrail.
const CALLS: &[(&str, &str)] = &[
    // Application Auto Scaling is logged under either name.
    ("application-autoscaling", "RegisterScalableTarget DeregisterScalableTarget PutScalingPolicy DeleteScalingPolicy"),
    ("autoscaling", "PutScheduledAction DeleteScheduledAction"),
    ("ec2", "AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress RevokeSecurityGroupEgress"),
    ("ec2", "ModifySecurityGroupRules DeleteSecurityGroup"),
    ("ecs", "UpdateService DeleteService DeregisterTaskDefinition TagResource UntagResource"),
    ("ecs", "UpdateCluster UpdateClusterSettings PutClusterCapacityProviders DeleteCluster"),
    ("elasticloadbalancing", "DeleteLoadBalancer ModifyLoadBalancerAttributes SetSecurityGroups SetSubnets"),
    ("elasticloadbalancing", "SetIpAddressType ModifyListener DeleteListener RemoveListenerCertificates"),
    ("elasticloadbalancing", "ModifyRule SetRulePriorities DeleteRule"),
    ("elasticloadbalancing", "ModifyTargetGroup ModifyTargetGroupAttributes DeleteTargetGroup"),
    ("iam", "AttachRolePolicy DetachRolePolicy PutRolePolicy DeleteRolePolicy UpdateAssumeRolePolicy"),
    ("iam", "PutRolePermissionsBoundary DeleteRolePermissionsBoundary DeleteRole"),
    ("logs", "PutRetentionPolicy DeleteRetentionPolicy DeleteLogGroup"),
    ("route53", "ChangeResourceRecordSets"),
    ("secretsmanager", "DeleteSecret"),
    ("servicediscovery", "UpdateService DeleteService"),
    ("wafv2", "AssociateWebACL DisassociateWebACL"),
];

pub struct Rule {
    /// One word, for its names in AWS and in a template.
    pub purpose: &'static str,
    pub description: &'static str,
    pub state: &'static str,
    pub pattern: Value,
}

/// They cover the whole region, since the clusters are not known when they are made.
pub fn all() -> [Rule; 2] {
    let sources = CALLS.iter().map(|(source, _)| format!("{source}.amazonaws.com"));
    let actions = CALLS.iter().flat_map(|(_, actions)| actions.split(' '));
    let detail = json!({
        "eventSource": BTreeSet::from_iter(sources),
        "eventName": BTreeSet::from_iter(actions),
    });
    [
        Rule {
            purpose: "Ecs",
            description: "Tells ecs-operator when tasks and deployments change",
            state: "ENABLED",
            pattern: json!({"source": ["aws.ecs"], "detail-type": [TASK, DEPLOYMENT, SERVICE_ACTION, HOOK]}),
        },
        Rule {
            purpose: "Calls",
            description: "Tells ecs-operator when someone changes a resource",
            // AWS's documents disagree on whether ENABLED is enough for calls that write.
            state: "ENABLED_WITH_ALL_CLOUDTRAIL_MANAGEMENT_EVENTS",
            pattern: json!({"detail-type": [CALL], "detail": detail}),
        },
    ]
}

/// Whether the rule for calls sends this one.
pub fn is_watched(source: &str, action: &str) -> bool {
    let is_source = |(known, _): &(&str, &str)| source.strip_suffix(".amazonaws.com") == Some(known);
    CALLS.iter().any(is_source) && CALLS.iter().any(|(_, actions)| actions.split(' ').any(|known| known == action))
}

/// SQS allows no dot in a name.
pub fn queue_name(installation: &str) -> String {
    format!("ecs-operator-{}-events", installation.replace('.', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_is_within_the_default_quota() {
        for rule in all() {
            assert!(rule.pattern.to_string().len() <= 2048, "{}", rule.pattern);
        }
    }
}
