//! A container's variables and secrets: the manifest's, the addons' and Copilot's own.

use serde_json::json;

use super::addons::variable_name;
use super::application::export;
use super::field::Field;
use super::workload::Workload;
use super::{http, messaging};
use crate::api::{AwsParameter, AwsSecret, Container, EnvSource, EnvVar, EnvironmentFile, StackOutput, StringMap};

/// How many fields a secret's ARN has.
const ARN_FIELDS: usize = 7;

/// Reads `variables`, `secrets` and `env_file` under `field`. The stack has that file's ARN in `file_parameter`.
pub fn apply(workload: &Workload, field: &Field, file_parameter: &str, container: &mut Container) {
    for variable in common(workload) {
        set(container, variable);
    }
    for (name, value) in field.get("variables").entries() {
        let variable = match imported(&value) {
            Some(output) => from_stack(name, output),
            None => plain(name, value.text().unwrap_or_default()),
        };
        set(container, variable);
    }
    if !container.volume_mounts.is_empty() {
        let mounts = container.volume_mounts.iter().map(|mount| (mount.name.clone(), mount.mount_path.clone()));
        let mounts = json!(StringMap::from_iter(mounts));
        set(container, plain("COPILOT_MOUNT_POINTS", mounts.to_string()));
    }
    for (name, value) in field.get("secrets").entries() {
        if let Some(secret) = Secret::read(&value) {
            set(container, from_source(name, secret.source()));
        }
    }
    let file = field.get("env_file");
    if let Some(path) = file.text().filter(|path| !path.is_empty()) {
        file.changed("the tasks read the copy that Copilot last put in S3; to edit it, move it to a Secret in envFrom");
        let meaning = format!("what {} prints for {path}", workload.stack.command_for_parameter(file_parameter));
        let words = format!("{} {}", workload.name, variable_name(file_parameter));
        let value = workload.application.placeholder(&words, meaning);
        container.environment_files.push(EnvironmentFile { value, r#type: None });
    }
}

/// Only the main container gets them.
pub fn add_addon_secrets(workload: &Workload, container: &mut Container) {
    for key in &workload.addons.secrets {
        let secret = Secret::FromStack(workload.stack.addon_output(key));
        set(container, from_source(&variable_name(key), secret.source()));
    }
}

/// What Copilot gives to every container.
fn common(workload: &Workload) -> Vec<EnvVar> {
    let application = workload.application;
    let mut all = vec![
        plain("COPILOT_APPLICATION_NAME", application.name.clone()),
        plain("COPILOT_SERVICE_DISCOVERY_ENDPOINT", format!("{}.local", application.subdomain())),
        plain("COPILOT_ENVIRONMENT_NAME", application.environment.clone()),
        plain("COPILOT_SERVICE_NAME", workload.name.clone()),
    ];
    let outputs = workload.addons.variables.iter();
    all.extend(outputs.map(|key| from_stack(&variable_name(key), workload.stack.addon_output(key))));
    all.extend(messaging::variables(workload));
    all.extend(http::balancer_variable(workload));
    all
}

/// Of two with one name the later wins, as it does in ECS.
fn set(container: &mut Container, variable: EnvVar) {
    container.env.retain(|earlier| earlier.name != variable.name);
    container.env.push(variable);
}

pub fn plain(name: &str, value: String) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value), value_from: None }
}

pub fn from_stack(name: &str, output: StackOutput) -> EnvVar {
    from_source(name, EnvSource { stack_output: Some(output), ..Default::default() })
}

fn from_source(name: &str, source: EnvSource) -> EnvVar {
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

/// The export that a value names, if it is written as `from_cfn: NAME`.
pub fn imported(field: &Field) -> Option<StackOutput> {
    field.option("from_cfn").text().map(export)
}

pub enum Secret {
    /// A parameter's name or ARN, or a secret's ARN.
    Plain(String),
    /// A name in Secrets Manager.
    Named(String),
    FromStack(StackOutput),
}

impl Secret {
    pub fn read(field: &Field) -> Option<Self> {
        if !field.is_map() {
            return field.clone().required().text().map(Self::Plain);
        }
        let secret = field.get("secretsmanager").text().map(Self::Named).or(imported(field).map(Self::FromStack));
        if secret.is_none() {
            field.fail("write a parameter's name, an ARN, `secretsmanager: NAME` or `from_cfn: EXPORT`");
        }
        secret
    }

    fn source(self) -> EnvSource {
        let secret = match self {
            Self::FromStack(output) => AwsSecret { stack_output: Some(output), ..Default::default() },
            Self::Named(text) => {
                let (name, selection) = split_selection(&text, 1);
                AwsSecret { name: Some(name), ..selection }
            }
            Self::Plain(text) if text.starts_with("arn:") && text.split(':').nth(2) == Some("secretsmanager") => {
                let (arn, selection) = split_selection(&text, ARN_FIELDS);
                AwsSecret { arn, ..selection }
            }
            Self::Plain(name) => {
                let parameter = AwsParameter { name, restart_on_change: None };
                return EnvSource { aws_parameter: Some(parameter), ..Default::default() };
            }
        };
        EnvSource { aws_secret: Some(secret), ..Default::default() }
    }
}

/// Parts the `fields` that name a secret from the `:key:stage:version` that ECS allows after them.
fn split_selection(text: &str, fields: usize) -> (String, AwsSecret) {
    let mut parts = text.split(':');
    let secret = Vec::from_iter(parts.by_ref().take(fields)).join(":");
    let mut next = || parts.next().filter(|part| !part.is_empty()).map(str::to_owned);
    (secret, AwsSecret { key: next(), version_stage: next(), version_id: next(), ..Default::default() })
}
