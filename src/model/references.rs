//! Everything in AWS that a spec names and does not own.
//!
//! Validation, the tenancy policy, preflight and the execution role all work from this one list,
//! so none of them can overlook a field that another knows.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::arn::{Arn, Location};
use crate::api::{Autoscaling, AwsSecret, Container, EcsServiceSpec, LogConfiguration, Volume};

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub field: String,
    pub target: Target,
    /// Ids and names are expanded.
    pub arn: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(clippy::enum_variant_names, reason = "target group is AWS's term")]
pub enum Target {
    Role,
    Policy,
    Secret,
    Parameter,
    File,
    Certificate,
    SecurityGroup,
    Subnet,
    TargetGroup,
    LogGroup,
    FileSystem,
    AccessPoint,
    WindowsFileSystem,
    Registry,
    Namespace,
    UserPool,
    Service,
    /// A role that ECS itself assumes.
    ServiceRole,
    Function,
    Key,
    Snapshot,
    Queue,
}

impl Target {
    /// The service in its ARN, and how the resource starts.
    pub fn shape(self) -> (&'static str, &'static str) {
        match self {
            Self::Role | Self::ServiceRole => ("iam", "role/"),
            Self::Policy => ("iam", "policy/"),
            Self::Secret => ("secretsmanager", "secret:"),
            Self::Parameter => ("ssm", "parameter/"),
            Self::File => ("s3", ""),
            Self::Certificate => ("acm", "certificate/"),
            Self::SecurityGroup => ("ec2", "security-group/sg-"),
            Self::Subnet => ("ec2", "subnet/subnet-"),
            Self::TargetGroup => ("elasticloadbalancing", "targetgroup/"),
            Self::LogGroup => ("logs", "log-group:"),
            Self::FileSystem => ("elasticfilesystem", "file-system/fs-"),
            Self::AccessPoint => ("elasticfilesystem", "access-point/fsap-"),
            Self::WindowsFileSystem => ("fsx", "file-system/fs-"),
            Self::Registry => ("servicediscovery", "service/"),
            Self::Namespace => ("servicediscovery", "namespace/"),
            Self::UserPool => ("cognito-idp", "userpool/"),
            Self::Service => ("ecs", "service/"),
            Self::Function => ("lambda", "function:"),
            Self::Key => ("kms", "key/"),
            Self::Snapshot => ("ec2", "snapshot/snap-"),
            Self::Queue => ("sqs", ""),
        }
    }

    /// Checks that `arn` names exactly one resource of this type, also when put into a policy.
    pub fn check(self, arn: &str) -> Result<(), String> {
        let (service, start) = self.shape();
        let fits =
            |arn: Arn| arn.service == service && arn.resource.len() > start.len() && arn.resource.starts_with(start);
        // A grant could match the trailer, while AWS reads only what comes before it.
        let has_trailer = |arn: Arn| arn.resource[start.len()..].contains(':');
        if !Arn::parse(arn).is_some_and(fits) {
            Err(format!("{arn:?} does not have the form arn:…:{service}:…:{start}…"))
        } else if arn.contains(|c: char| !c.is_ascii_graphic() || "*?$\"\\".contains(c)) {
            Err(format!("{arn:?} may hold only printable ASCII, without spaces, wildcards, quotes or $"))
        } else if arn.split('/').any(|segment| segment == "..") {
            Err(format!("{arn:?} may not have .. in its path"))
        } else if !matches!(self, Self::File | Self::Function) && Arn::parse(arn).is_some_and(has_trailer) {
            Err(format!("{arn:?} goes on after the resource's name; remove the colon and what follows"))
        } else {
            Ok(())
        }
    }
}

/// What ECS calls `valueFrom`.
pub fn secret_value(secret: &AwsSecret) -> String {
    match [&secret.key, &secret.version_stage, &secret.version_id] {
        [None, None, None] => secret.arn.clone(),
        parts => format!("{}:{}", secret.arn, parts.map(|part| part.as_deref().unwrap_or_default()).join(":")),
    }
}

pub fn parameter_arn(name: &str, location: &Location) -> String {
    // IAM knows a parameter without the `:version` or `:label` that may follow its name.
    let name = match name.rsplit_once(':') {
        Some((name, selector)) if !selector.contains('/') => name,
        _ => name,
    };
    if name.starts_with("arn:") {
        return name.into();
    }
    location.arn("ssm", &format!("parameter/{}", name.strip_prefix('/').unwrap_or(name)))
}

struct List<'a> {
    location: &'a Location,
    references: Vec<Reference>,
}

impl List<'_> {
    fn add(&mut self, field: impl Display, target: Target, arn: impl Into<String>) {
        self.references.push(Reference { field: format!("spec.{field}"), target, arn: arn.into() });
    }

    fn add_local(&mut self, field: impl Display, target: Target, resource: String) {
        self.add(field, target, self.location.arn(target.shape().0, &resource));
    }

    fn add_parameter(&mut self, field: impl Display, name: &str) {
        self.add(field, Target::Parameter, parameter_arn(name, self.location));
    }

    /// Adds a value that ECS reads from whichever store its ARN names.
    fn add_stored(&mut self, field: impl Display, value: &str) {
        match Arn::parse(value).map(|arn| arn.service) {
            // After the secret's own seven fields come a key and a version.
            Some("secretsmanager") => {
                self.add(field, Target::Secret, value.split(':').take(7).collect::<Vec<_>>().join(":"))
            }
            Some("s3") => self.add(field, Target::File, value),
            _ => self.add_parameter(field, value),
        }
    }

    fn add_volume(&mut self, field: &str, volume: &Volume) {
        if let Some(ebs) = &volume.managed_ebs_volume {
            let field = format!("{field}.managedEBSVolume");
            // A snapshot's ARN has no account.
            let anyones = Location { account: String::new(), ..self.location.clone() };
            let snapshot = ebs.snapshot_id.as_ref().map(|id| anyones.arn("ec2", &format!("snapshot/{id}")));
            let named = [
                ("snapshotId", Target::Snapshot, &snapshot),
                ("kmsKeyId", Target::Key, &ebs.kms_key_id),
                ("roleArn", Target::ServiceRole, &ebs.role_arn),
            ];
            for (name, target, arn) in named {
                arn.iter().for_each(|arn| self.add(format!("{field}.{name}"), target, arn));
            }
        }
        if let Some(efs) = &volume.efs_volume_configuration {
            let field = format!("{field}.efsVolumeConfiguration");
            if let Some(id) = efs.known_id() {
                self.add_local(format!("{field}.fileSystemId"), Target::FileSystem, format!("file-system/{id}"));
            }
            if let Some(id) = efs.authorization_config.as_ref().and_then(|config| config.access_point_id.as_ref()) {
                let resource = format!("access-point/{id}");
                self.add_local(format!("{field}.authorizationConfig.accessPointId"), Target::AccessPoint, resource);
            }
        }
        if let Some(fsx) = &volume.fsx_windows_file_server_volume_configuration {
            let field = format!("{field}.fsxWindowsFileServerVolumeConfiguration");
            let resource = format!("file-system/{}", fsx.file_system_id);
            self.add_local(format!("{field}.fileSystemId"), Target::WindowsFileSystem, resource);
            let credentials = &fsx.authorization_config.credentials_parameter;
            self.add_stored(format!("{field}.authorizationConfig.credentialsParameter"), credentials);
        }
    }

    fn add_logging(&mut self, field: &str, logging: &LogConfiguration) {
        for (index, option) in logging.secret_options.iter().enumerate() {
            self.add_stored(format!("{field}.logConfiguration.secretOptions[{index}].valueFrom"), &option.value_from);
        }
        let option = |name| logging.options.as_ref()?.get(name);
        if let Some(group) = option("awslogs-group") {
            let region = option("awslogs-region").unwrap_or(&self.location.region).clone();
            let arn = Location { region, ..self.location.clone() }.arn("logs", &format!("log-group:{group}"));
            self.add(format!("{field}.logConfiguration.options.awslogs-group"), Target::LogGroup, arn);
        }
    }

    fn add_container(&mut self, field: &str, container: &Container) {
        for (index, variable) in container.env.iter().enumerate() {
            let Some(from) = &variable.value_from else {
                continue;
            };
            if let Some(arn) = from.aws_secret.as_ref().and_then(AwsSecret::known_arn) {
                self.add(format!("{field}.env[{index}].valueFrom.awsSecret.arn"), Target::Secret, arn);
            }
            if let Some(parameter) = &from.aws_parameter {
                self.add_parameter(format!("{field}.env[{index}].valueFrom.awsParameter.name"), &parameter.name);
            }
        }
        for (index, file) in container.environment_files.iter().enumerate() {
            self.add(format!("{field}.environmentFiles[{index}].value"), Target::File, &file.value);
        }
        if let Some(credentials) = &container.repository_credentials {
            self.add(
                format!("{field}.repositoryCredentials.credentialsParameter"),
                Target::Secret,
                &credentials.credentials_parameter,
            );
        }
        for (index, spec) in container.credential_specs.iter().enumerate() {
            self.add_stored(
                format!("{field}.credentialSpecs[{index}]"),
                spec.split_once(':').map_or(spec, |(_, arn)| arn),
            );
        }
        if let Some(logging) = &container.log_configuration {
            self.add_logging(field, logging);
        }
        let firelens = container.firelens_configuration.as_ref().and_then(|firelens| firelens.options.as_ref());
        if let Some(file) =
            firelens.and_then(|options| options.get("config-file-value")).filter(|file| file.starts_with("arn:"))
        {
            self.add(format!("{field}.firelensConfiguration.options.config-file-value"), Target::File, file);
        }
    }
}

/// What has yet to be looked up is left out.
pub fn of(spec: &EcsServiceSpec, location: &Location, cluster: &str) -> Vec<Reference> {
    let mut list = List { location, references: Vec::new() };
    for (field, role) in [("executionRole", &spec.execution_role), ("taskRole", &spec.task_role)] {
        let Some(role) = role else { continue };
        if let Some(arn) = &role.arn {
            list.add(format!("{field}.arn"), Target::Role, arn);
        }
        for (index, arn) in role.policy_arns.iter().enumerate() {
            list.add(format!("{field}.policyArns[{index}]"), Target::Policy, arn);
        }
    }
    for (index, container) in spec.containers.iter().enumerate() {
        list.add_container(&format!("containers[{index}]"), container);
    }
    for (index, route) in spec.routes.iter().enumerate() {
        for (at, arn) in route.certificate_arns.iter().enumerate() {
            list.add(format!("routes[{index}].certificateArns[{at}]"), Target::Certificate, arn);
        }
        if let Some(cognito) = route.auth.as_ref().and_then(|auth| auth.cognito.as_ref()) {
            list.add(format!("routes[{index}].auth.cognito.userPoolArn"), Target::UserPool, &cognito.user_pool_arn);
        }
        if let Some(arn) = &route.target_group_arn {
            list.add(format!("routes[{index}].targetGroupArn"), Target::TargetGroup, arn);
        }
    }
    if let Some(network) = &spec.network {
        for id in network.subnets.iter().flat_map(|selector| &selector.ids) {
            list.add_local("network.subnets.ids", Target::Subnet, format!("subnet/{id}"));
        }
        for (index, id) in network.security_group_ids.iter().enumerate() {
            list.add_local(
                format!("network.securityGroupIds[{index}]"),
                Target::SecurityGroup,
                format!("security-group/{id}"),
            );
        }
        for (index, from) in network.allow_from.iter().enumerate() {
            if let Some(id) = &from.security_group_id {
                let field = format!("network.allowFrom[{index}].securityGroupId");
                list.add_local(field, Target::SecurityGroup, format!("security-group/{id}"));
            }
        }
    }
    for (index, volume) in spec.volumes.iter().enumerate() {
        list.add_volume(&format!("volumes[{index}]"), volume);
    }
    if let Some(group) = spec.logs.as_ref().and_then(|logs| logs.group_name.as_ref()) {
        list.add_local("logs.groupName", Target::LogGroup, format!("log-group:{group}"));
    }
    if let Some(arn) = spec.discovery.as_ref().and_then(|discovery| discovery.registry_arn.as_ref()) {
        list.add("discovery.registryArn", Target::Registry, arn);
    }
    if let Some(connect) = &spec.service_connect {
        match &connect.namespace {
            Some(arn) if arn.starts_with("arn:") => list.add("serviceConnect.namespace", Target::Namespace, arn),
            Some(name) => list.add_local("serviceConnect.namespace", Target::Namespace, format!("namespace/{name}")),
            None => {}
        }
        if let Some(logging) = &connect.log_configuration {
            list.add_logging("serviceConnect", logging);
        }
    }
    for (index, hook) in spec.lifecycle_hooks().iter().enumerate() {
        let field = format!("deployment.lifecycleHooks[{index}]");
        list.add(format!("{field}.hookTargetArn"), Target::Function, &hook.hook_target_arn);
        hook.role_arn.iter().for_each(|arn| list.add(format!("{field}.roleArn"), Target::ServiceRole, arn));
    }
    for (field, queue) in spec.autoscaling.as_deref().into_iter().flat_map(Autoscaling::queues) {
        if let Some(name) = queue.known_name() {
            list.add_local(format!("{field}.name"), Target::Queue, name.to_owned());
        }
    }
    if let Some(adopt) = &spec.adopt {
        list.add_local("adopt.serviceName", Target::Service, format!("service/{cluster}/{}", adopt.service_name));
    }
    list.references
}

/// The names of the log groups that a spec names.
pub fn log_groups(spec: &EcsServiceSpec, location: &Location) -> BTreeSet<String> {
    let groups = of(spec, location, "").into_iter().filter(|reference| reference.target == Target::LogGroup);
    groups.filter_map(|reference| Some(reference.arn.split_once(":log-group:")?.1.to_owned())).collect()
}
