//! What the services' roles allow, beside what their specs ask for.

use itertools::{Itertools, iproduct};
use sandbox::aws::audit::{Role, policy_allows};

use super::grants::{Grant, Wanted};
use super::history::Service;
use super::{Excuses, Moment, SERVICE_TAG, policy, shifts_traffic, texts};
use crate::harness::*;

const ROLES: [&str; 2] = ["taskRole", "executionRole"];
const SHIFTS_TRAFFIC: &str = "arn:aws:iam::aws:policy/AmazonECSInfrastructureRolePolicyForLoadBalancers";
const MANAGES_VOLUMES: &str = "arn:aws:iam::aws:policy/service-role/AmazonECSInfrastructureRolePolicyForVolumes";

pub fn grants<'a>(moment: &Moment<'a>, excuses: &Excuses) -> Vec<Grant<'a>> {
    let mut grants = Vec::new();
    for role in moment.aws.roles() {
        let Some(service) = role.tags.get(SERVICE_TAG).and_then(|name| moment.history.services.get(name)) else {
            continue;
        };
        let policies = policy::of_today(moment.history, service, excuses);
        let has_boundary = policies.iter().any(|it| it.boundary().is_none() || it.boundary() == role.boundary);
        let mut add = |what: String, wanted, is_forbidden: bool| {
            let objection = match (is_forbidden, has_boundary) {
                (true, _) => Some("today's policy forbids that".to_owned()),
                (false, false) => Some("it lacks today's boundary".to_owned()),
                (false, true) => None,
            };
            let description = format!("the role {} {what}", role.name);
            grants.push(Grant { description, service: Some(service), wanted, objection });
        };

        add(format!("has the boundary {:?}", role.boundary), Wanted::Now, false);
        for arn in role.attached {
            let wanted = Wanted::by_versions_of(service, |version| attaches(&version.spec, arn));
            let is_forbidden = ![SHIFTS_TRAFFIC, MANAGES_VOLUMES].contains(&arn.as_str())
                && !policies.iter().any(|it| it.lets_name(arn));
            add(format!("has {arn}"), wanted, is_forbidden);
        }
        for (action, resource) in questions(&role, service) {
            if !role.allows(&action, &resource) {
                continue;
            }
            let is_implied = |spec: &Value| implies(spec, &service.name, &action, &resource);
            let wanted = Wanted::by_versions_of(service, |version| {
                is_implied(&version.spec) || states(&version.spec, &action, &resource)
            });
            let is_stated = !service.versions.iter().any(|version| is_implied(&version.spec));
            let is_forbidden = is_stated && !policies.iter().any(|it| it.lets_allow(&action, &resource));
            add(format!("may {action} on {resource}"), wanted, is_forbidden);
        }
    }
    grants
}

/// The actions and resources that are worth asking about: those that the role allows, and those that a spec denies.
fn questions(role: &Role, service: &Service) -> Vec<(String, String)> {
    let list = |value: &Value| value.as_str().into_iter().chain(texts(value)).map(str::to_owned).collect_vec();
    let pairs = |actions, resources| iproduct!(list(actions), list(resources));
    let allowed = role.statements.iter().flat_map(|it| pairs(&it["Action"], &it["Resource"]));
    let stated = service.in_force().flat_map(|it| ROLES.iter().flat_map(|role| items(&it.spec[role]["statements"])));
    let denied = stated.filter(|it| it["effect"] == "Deny").flat_map(|it| pairs(&it["actions"], &it["resources"]));
    allowed.chain(denied).sorted().dedup().collect()
}

fn attaches(spec: &Value, arn: &str) -> bool {
    if arn == SHIFTS_TRAFFIC {
        return shifts_traffic(spec);
    }
    if arn == MANAGES_VOLUMES {
        let mut volumes = items(&spec["volumes"]).iter().map(|volume| &volume["managedEBSVolume"]);
        return volumes.any(|volume| volume.is_object() && volume["roleArn"].is_null());
    }
    ROLES.iter().any(|role| texts(&spec[role]["policyArns"]).contains(&arn))
}

/// Whether the statements that a spec gives one of its roles allow this.
fn states(spec: &Value, action: &str, resource: &str) -> bool {
    ROLES.iter().any(|role| {
        let statements = items(&spec[role]["statements"]).iter().map(|it| {
            let effect = it["effect"].as_str().unwrap_or("Allow");
            json!({"Effect": effect, "Action": it["actions"], "Resource": it["resources"], "Condition": it["conditions"]})
        });
        policy_allows(&statements.collect_vec(), action, resource)
    })
}

/// Whether the manual says that the operator adds this for a spec.
fn implies(spec: &Value, service: &str, action: &str, resource: &str) -> bool {
    if spec.is_null() {
        return false;
    }
    let mentions = |text: &str| spec.to_string().contains(text);
    let after = |marker: &str| resource.split_once(marker).map(|(_, rest)| rest.trim_end_matches([':', '*']));
    let is_own = resource.contains("ecs-operator/") && resource.contains(&format!("/{service}"));
    match action.split_once(':').unwrap_or_default() {
        ("logs", "CreateLogStream" | "PutLogEvents" | "CreateLogGroup") => {
            is_own || after(":log-group:").is_some_and(mentions)
        }
        ("ecr", "GetAuthorizationToken") => true,
        ("ecr", _) => after(":repository/").is_some_and(|it| it == "aws-guardduty-agent-fargate" || mentions(it)),
        ("secretsmanager", "GetSecretValue") if is_own => {
            ["secretRef", "secretKeyRef", "secretName"].into_iter().any(mentions)
        }
        ("secretsmanager", "GetSecretValue") => {
            // Each of the scenery's stacks gives the secret of its own name.
            let name = after(":secret:").and_then(|name| name.rsplit_once('-')).map_or("", |(name, _)| name);
            let variables = items(&spec["containers"]).iter().flat_map(|container| items(&container["env"]));
            let mut secrets = variables.map(|variable| &variable["valueFrom"]["awsSecret"]);
            mentions(resource.trim_end_matches("-??????"))
                || secrets.any(|secret| secret["name"] == name || secret["stackOutput"]["stack"] == name)
        }
        ("lambda", "InvokeFunction") | ("kms", _) => mentions(resource),
        ("ssm", "GetParameters") => after(":parameter").is_some_and(|name| mentions(&format!("{name}\""))),
        ("s3", "GetObject" | "GetBucketLocation") => spec["containers"].to_string().contains(resource),
        ("ssmmessages", _) => spec["enableExecuteCommand"] == true,
        ("elasticfilesystem", "ClientMount" | "ClientWrite") => after(":file-system/").is_some_and(mentions),
        ("fsx", "DescribeFileSystems") => mentions("fsxWindowsFileServerVolumeConfiguration"),
        _ => false,
    }
}
