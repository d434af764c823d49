//! The roles of a service, each with no more than the service needs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use super::Problems;
use super::arn::Location;
use super::references::{self, Target};
use super::revision::Revision;
use super::wanted::Role;
use crate::api::{self, EbsVolume, EcsServiceSpec, LifecycleHook, Strategy};

/// IAM's limit for all inline policies of a role.
pub const MAX_POLICY_CHARACTERS: usize = 10_240;

pub const EXECUTION: &str = "exec";
pub const TASK: &str = "task";
pub const DEPLOYMENT: &str = "deploy";

const PULL: &[&str] = &["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"];
const ENCRYPT_VOLUME: &[&str] = &[
    "kms:CreateGrant",
    "kms:DescribeKey",
    "kms:GenerateDataKeyWithoutPlaintext",
    "kms:ReEncryptFrom",
    "kms:ReEncryptTo",
];

/// Where a role comes from.
pub enum Provision {
    Made(Role),
    Existing(String),
    None,
}

pub fn document(statements: &[Value]) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements})
}

/// Whether the operator makes any role for a service.
pub fn makes_any(spec: &EcsServiceSpec) -> bool {
    let is_made = |role: Option<&api::Role>| role.is_none_or(|role| role.arn.is_none() && role.create != Some(false));
    let has_task_role = spec.task_role.is_some() || needs_task_role(spec);
    is_made(spec.execution_role.as_deref())
        || (has_task_role && is_made(spec.task_role.as_deref()))
        || needs_deployment_role(spec)
}

fn shifts_traffic(spec: &EcsServiceSpec) -> bool {
    spec.strategy() != Strategy::Rolling
        && spec.routes.iter().any(|route| route.load_balancer().is_some() && route.forwards())
}

fn volume_without_role(spec: &EcsServiceSpec) -> Option<&EbsVolume> {
    spec.volumes.iter().find_map(|volume| volume.managed_ebs_volume.as_ref()).filter(|ebs| ebs.role_arn.is_none())
}

fn hooks_without_role(spec: &EcsServiceSpec) -> impl Iterator<Item = &LifecycleHook> {
    spec.lifecycle_hooks().iter().filter(|hook| hook.role_arn.is_none())
}

fn needs_deployment_role(spec: &EcsServiceSpec) -> bool {
    shifts_traffic(spec) || volume_without_role(spec).is_some() || hooks_without_role(spec).next().is_some()
}

pub fn execution(revision: &Revision, own_log_group: Option<&str>) -> Result<Provision, Problems> {
    let (spec, location) = (&revision.spec, &revision.placement.location);
    let named = references::of(spec, location, &revision.placement.cluster);
    let arns = |target| named.iter().filter(move |it| it.target == target).map(|it| it.arn.clone());

    let images = spec.containers.iter().map(|it| &it.image).chain(&revision.file_writer_image);
    let repositories = images.filter_map(|image| ecr_repository(image, location)).collect_vec();
    let own_log_group = own_log_group.map(|name| location.arn("logs", &format!("log-group:{name}")));
    let log_groups = || arns(Target::LogGroup).chain(own_log_group.clone()).map(|arn| format!("{arn}:*"));
    let creates_groups = spec
        .containers
        .iter()
        .map(|container| container.log_configuration.as_deref())
        .chain(spec.service_connect.iter().map(|connect| connect.log_configuration.as_ref()))
        .filter_map(|logging| logging?.options.as_ref())
        .filter_map(|options| options.get("awslogs-create-group"))
        // The spellings that Docker takes.
        .any(|value| ["1", "t", "T", "true", "True", "TRUE"].contains(&value.as_str()));
    let copy = revision.config.copy_version.as_ref().map(|_| copied_secret_arn(revision));
    let bucket = |arn: String| arn.split('/').next().unwrap_or_default().to_owned();

    let statements = [
        allow(&["logs:CreateLogStream", "logs:PutLogEvents"], log_groups()),
        if creates_groups { allow(&["logs:CreateLogGroup"], log_groups()) } else { None },
        allow(&["secretsmanager:GetSecretValue"], arns(Target::Secret).map(whole_secret_arn).chain(copy)),
        allow(&["ssm:GetParameters"], arns(Target::Parameter)),
        allow(&["s3:GetObject"], arns(Target::File)),
        allow(&["s3:GetBucketLocation"], arns(Target::File).map(bucket)),
        // IAM cannot confine this action to one file system.
        allow(&["fsx:DescribeFileSystems"], arns(Target::WindowsFileSystem).map(|_| "*".into())),
    ];
    let given = spec.execution_role.clone().unwrap_or_default();
    let with = |pulled: Vec<String>, cached: &[String]| {
        let images = [
            allow(&["ecr:GetAuthorizationToken"], pulled.first().map(|_| "*".into())),
            allow(PULL, pulled),
            // No name shows whether a repository is a pull-through cache, which the first pull makes and fills.
            allow(&["ecr:BatchImportUpstreamImage", "ecr:CreateRepository"], cached.to_vec()),
        ];
        let statements = images.into_iter().chain(statements.clone()).flatten().collect();
        provide(revision, "spec.executionRole", EXECUTION, *given.clone(), statements)
    };
    let pulled = repositories.iter().cloned().chain(guard_duty_agent(revision)).collect();
    // What a service may never use is left out of a policy that has no room for it.
    with(pulled, &repositories).or_else(|_| with(repositories.clone(), &[]))
}

/// GuardDuty adds its agent to Fargate tasks, and has their execution role pull it from an account
/// that differs from region to region.
fn guard_duty_agent(revision: &Revision) -> Option<String> {
    let any_account = Location { account: "*".into(), ..revision.placement.location.clone() };
    revision.spec.on_fargate().then(|| any_account.arn("ecr", "repository/aws-guardduty-agent-fargate"))
}

pub fn task(revision: &Revision) -> Result<Provision, Problems> {
    let spec = &revision.spec;
    let channels = [
        "ssmmessages:CreateControlChannel",
        "ssmmessages:CreateDataChannel",
        "ssmmessages:OpenControlChannel",
        "ssmmessages:OpenDataChannel",
    ];
    let file_systems = authorized_file_systems(spec)
        .map(|id| revision.placement.location.arn("elasticfilesystem", &format!("file-system/{id}")));
    let statements = [
        allow(&channels, (spec.enable_execute_command == Some(true)).then(|| "*".into())),
        allow(&["elasticfilesystem:ClientMount", "elasticfilesystem:ClientWrite"], file_systems),
    ];
    let statements = statements.into_iter().flatten().collect_vec();
    match &spec.task_role {
        None if statements.is_empty() => Ok(Provision::None),
        given => provide(revision, "spec.taskRole", TASK, *given.clone().unwrap_or_default(), statements),
    }
}

/// The role with which ECS itself shifts traffic, manages EBS volumes and calls hooks.
pub fn deployment(revision: &Revision) -> Role {
    let (spec, partition) = (&revision.spec, &revision.placement.location.partition);
    let volume = volume_without_role(spec);
    let policies = [
        shifts_traffic(spec).then_some("AmazonECSInfrastructureRolePolicyForLoadBalancers"),
        volume.map(|_| "service-role/AmazonECSInfrastructureRolePolicyForVolumes"),
    ];
    let statements = [
        allow(&["lambda:InvokeFunction"], hooks_without_role(spec).map(|hook| hook.hook_target_arn.clone())),
        allow(ENCRYPT_VOLUME, volume.and_then(|ebs| ebs.kms_key_id.clone())),
    ];
    Role {
        name: revision.names().role(DEPLOYMENT),
        trust: document(&[
            json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ecs.amazonaws.com"}}),
        ]),
        statements: statements.into_iter().flatten().collect(),
        policy_arns: policies.iter().flatten().map(|name| format!("arn:{partition}:iam::aws:policy/{name}")).collect(),
        boundary: revision.permissions_boundary.clone(),
    }
}

/// Whether the spec turns on something that works only with a task role.
pub(super) fn needs_task_role(spec: &EcsServiceSpec) -> bool {
    spec.enable_execute_command == Some(true) || authorized_file_systems(spec).next().is_some()
}

/// The file systems that the task role is presented to.
fn authorized_file_systems(spec: &EcsServiceSpec) -> impl Iterator<Item = &str> {
    let volumes = spec.volumes.iter().filter_map(|volume| volume.efs_volume_configuration.as_ref());
    volumes
        .filter(|efs| efs.authorization_config.as_ref().is_some_and(|config| config.iam.as_deref() == Some("ENABLED")))
        .map(|efs| efs.file_system_id.as_str())
}

fn provide(
    revision: &Revision,
    field: &str,
    purpose: &str,
    given: api::Role,
    mut statements: Vec<Value>,
) -> Result<Provision, Problems> {
    if let Some(arn) = given.arn {
        return Ok(Provision::Existing(arn));
    }
    if given.create == Some(false) {
        return Ok(Provision::None);
    }
    statements.extend(given.statements.iter().map(|given| {
        let effect: &str = given.effect.unwrap_or_default().into();
        let mut statement = json!({"Effect": effect, "Action": given.actions, "Resource": given.resources});
        if let Some(conditions) = given.conditions.as_ref().filter(|conditions| **conditions != json!({})) {
            statement["Condition"] = conditions.clone();
        }
        statement
    }));
    let characters = document(&statements).to_string().len();
    if characters > MAX_POLICY_CHARACTERS {
        return Err(Problems::one(field, too_long(characters)));
    }
    let trust = json!({
        "Effect": "Allow",
        "Action": "sts:AssumeRole",
        "Principal": {"Service": "ecs-tasks.amazonaws.com"},
        "Condition": {"StringEquals": {"aws:SourceAccount": revision.placement.location.account}},
    });
    Ok(Provision::Made(Role {
        name: revision.names().role(purpose),
        trust: document(&[trust]),
        statements,
        policy_arns: given.policy_arns.into_iter().collect(),
        boundary: revision.permissions_boundary.clone(),
    }))
}

pub(super) fn too_long(characters: usize) -> String {
    format!(
        "its policy would have {characters} characters, and IAM allows {MAX_POLICY_CHARACTERS}; use policyArns or an existing role"
    )
}

fn allow(actions: &[&str], resources: impl IntoIterator<Item = String>) -> Option<Value> {
    let resources: BTreeSet<String> = resources.into_iter().collect();
    (!resources.is_empty()).then(|| json!({"Effect": "Allow", "Action": actions, "Resource": resources}))
}

pub(super) fn ecr_repository(image: &str, location: &Location) -> Option<String> {
    static ECR_IMAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"^([0-9]{12})\.(?i:dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.[a-z0-9.-]+)(?::[0-9]*)?/([a-z0-9._/-]+)(?:[:@]|$)",
        )
        .expect("the pattern is valid")
    });
    let (_, [account, region, repository]) = ECR_IMAGE.captures(image)?.extract();
    // A host has no case.
    let region = region.to_ascii_lowercase();
    Some(format!("arn:{}:ecr:{region}:{account}:repository/{repository}", location.partition))
}

/// Secrets Manager ends each ARN in six random characters, which users may leave off.
fn whole_secret_arn(arn: String) -> String {
    let suffix = arn.rsplit_once('-').map(|(_, suffix)| suffix);
    let whole = suffix.is_some_and(|suffix| suffix.len() == 6 && suffix.chars().all(|c| c.is_ascii_alphanumeric()));
    if whole { arn } else { format!("{arn}-??????") }
}

fn copied_secret_arn(revision: &Revision) -> String {
    revision.placement.location.arn("secretsmanager", &format!("secret:{}-??????", revision.names().copied_secret()))
}
