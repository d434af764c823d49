//! Managed policies, and what IAM refuses in any policy document.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::no_such_entity;
use crate::aws::{
    AwsError,
    error::{Result, require},
    json::{Fields, is_name, last_segment, one_or_many},
    state::Scope,
};

const MALFORMED: &str = "MalformedPolicyDocument";

/// Those of AWS's own policies that exist here.
const AWS_MANAGED: [&str; 16] = [
    "AWSXRayDaemonWriteAccess",
    "AdministratorAccess",
    "AmazonDynamoDBReadOnlyAccess",
    "AmazonEC2ContainerRegistryReadOnly",
    "AmazonECSInfrastructureRolePolicyForLoadBalancers",
    "AmazonS3FullAccess",
    "AmazonS3ReadOnlyAccess",
    "AmazonSNSReadOnlyAccess",
    "AmazonSQSFullAccess",
    "AmazonSQSReadOnlyAccess",
    "AmazonSSMReadOnlyAccess",
    "CloudWatchAgentServerPolicy",
    "PowerUserAccess",
    "ReadOnlyAccess",
    "service-role/AmazonECSInfrastructureRolePolicyForVolumes",
    "service-role/AmazonECSTaskExecutionRolePolicy",
];

/// The documents of an account's own policies, by ARN.
#[derive(Clone, Default)]
pub struct Policies(pub BTreeMap<String, String>);

pub fn exists(scope: &Scope, arn: &str) -> bool {
    match arn.strip_prefix(&format!("arn:{}:iam::aws:policy/", scope.place.partition())) {
        Some(name) => AWS_MANAGED.contains(&name),
        None => scope.policies.0.contains_key(arn),
    }
}

pub fn get(scope: &Scope, arn: &str) -> Result {
    if !exists(scope, arn) {
        return Err(no_such_entity(format!("Policy {arn} was not found.")));
    }
    Ok(json!({"Policy": {"Arn": arn, "PolicyName": last_segment(arn), "DefaultVersionId": "v1", "IsAttachable": true}}))
}

pub fn create(scope: &mut Scope, params: &Value) -> Result {
    let name = params.text("PolicyName");
    check_name(name)?;
    check_permissions(params.text("PolicyDocument"))?;
    require!(size(params.text("PolicyDocument")) <= 6144, "LimitExceeded", "Cannot exceed quota for PolicySize: 6144");
    if scope.policies.0.keys().any(|arn| last_segment(arn).eq_ignore_ascii_case(name)) {
        return Err(AwsError::new("EntityAlreadyExists", format!("A policy called {name} already exists.")).status(409));
    }
    let arn = scope.place.arn("iam", format!("policy{}{name}", params.maybe("Path").unwrap_or("/")));
    scope.policies.0.insert(arn.clone(), params.text("PolicyDocument").to_owned());
    get(scope, &arn)
}

pub fn delete(scope: &mut Scope, arn: &str) -> Result {
    let mut used = scope.roles.0.values().flat_map(|role| role.attached.iter().chain(&role.boundary));
    if used.any(|other| other == arn) {
        return Err(AwsError::new("DeleteConflict", "Cannot delete a policy attached to entities.").status(409));
    }
    scope.policies.0.remove(arn).ok_or_else(|| no_such_entity(format!("Policy {arn} was not found.")))?;
    Ok(json!({}))
}

pub fn check_name(name: &str) -> Result<()> {
    require!(is_name(name, 128, "_+=,.@-"), "ValidationError", "The specified value for policyName is invalid.");
    Ok(())
}

/// What counts against a quota.
pub fn size(document: &str) -> usize {
    document.chars().filter(|c| !c.is_whitespace()).count()
}

pub fn check_trust(document: &str) -> Result<()> {
    require!(size(document) <= 2048, "LimitExceeded", "Cannot exceed quota for ACLSizePerRole: 2048");
    for statement in statements(document)? {
        require!(statement.has("Principal"), MALFORMED, "Missing required field Principal");
        require!(!statement.has("Resource"), MALFORMED, "Has prohibited field Resource");
    }
    Ok(())
}

pub fn check_permissions(document: &str) -> Result<()> {
    for statement in statements(document)? {
        require!(!statement.has("Principal"), MALFORMED, "Policy document should not specify a principal.");
        let resources = either(&statement, "Resource", "NotResource");
        require!(!resources.is_empty(), MALFORMED, "Policy statement must contain resources.");
        for resource in resources {
            require!(
                resource == "*" || resource.starts_with("arn:") && resource.split(':').count() >= 3,
                MALFORMED,
                "Resource {resource} must be in ARN format or \"*\"."
            );
        }
    }
    Ok(())
}

fn statements(document: &str) -> Result<Vec<Value>> {
    require!(
        document.chars().all(|c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{ff}')),
        "ValidationError",
        "The specified value for policyDocument is invalid. It must contain only printable ASCII characters."
    );
    let policy: Value =
        serde_json::from_str(document).map_err(|_| AwsError::new(MALFORMED, "This policy contains invalid Json"))?;
    let statements = one_or_many(&policy["Statement"]);
    let has_version = matches!(policy.maybe("Version"), None | Some("2008-10-17" | "2012-10-17"));
    require!(has_version && !statements.is_empty(), MALFORMED, "Syntax errors in policy.");
    for (index, statement) in statements.iter().enumerate() {
        require!(matches!(statement.text("Effect"), "Allow" | "Deny"), MALFORMED, "Syntax errors in policy.");
        require!(
            statement.text("Sid").is_empty() || statements[..index].iter().all(|it| it["Sid"] != statement["Sid"]),
            MALFORMED,
            "Statement IDs (SID) in a single policy must be unique."
        );
        let actions = either(statement, "Action", "NotAction");
        require!(!actions.is_empty(), MALFORMED, "Policy statement must contain actions.");
        require!(
            actions.iter().all(|action| *action == "*" || action.matches(':').count() == 1),
            MALFORMED,
            "Actions/Conditions must be prefaced by a vendor, e.g., iam, sdb, ec2, etc."
        );
    }
    Ok(statements.to_vec())
}

fn either<'a>(statement: &'a Value, key: &str, negated: &str) -> Vec<&'a str> {
    one_or_many(&statement[key]).iter().chain(one_or_many(&statement[negated])).filter_map(Value::as_str).collect()
}
