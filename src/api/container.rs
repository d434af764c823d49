//! A container of an `EcsService`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::crd::{keyed_by_name, rule};
use super::{LinuxParameters, StackOutput, StringMap, SystemControl, Ulimit, VolumeFrom, VolumeMount};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    /// The container's name, unique in the task.
    #[schemars(regex(pattern = r"^[A-Za-z0-9_-]{1,255}$"))]
    pub name: String,
    /// The image to run.
    #[schemars(length(min = 1, max = 1024))]
    pub image: String,
    /// Replaces the image's entry point, as in a Pod. ECS calls this entryPoint.
    #[serde(default)]
    pub command: Vec<String>,
    /// Arguments, as in a Pod. ECS calls this command. $(VAR) is not expanded.
    #[serde(default)]
    pub args: Vec<String>,
    /// The directory that the command starts in.
    pub working_dir: Option<String>,
    /// The ports that the container listens on.
    #[schemars(length(max = 100))]
    #[serde(default)]
    pub ports: Vec<Port>,
    /// Environment variables. They win over `envFrom`.
    #[schemars(length(max = 5000))]
    #[schemars(transform = keyed_by_name)]
    #[serde(default)]
    pub env: Vec<EnvVar>,
    /// ConfigMaps and Secrets whose keys become variables. Editing one rolls the tasks.
    #[schemars(length(max = 50))]
    #[serde(default)]
    pub env_from: Vec<EnvFrom>,
    /// Files of variables in S3.
    #[schemars(length(max = 10))]
    #[serde(default)]
    pub environment_files: Vec<EnvironmentFile>,
    /// Where the task's volumes appear.
    #[serde(default)]
    pub volume_mounts: Vec<VolumeMount>,
    /// Mounts the volumes of other containers.
    #[serde(default)]
    pub volumes_from: Vec<VolumeFrom>,
    /// Whether the task stops when this container does. Default: true.
    pub essential: Option<bool>,
    /// A command that ECS runs in the container to check its health.
    pub health_check: Option<Box<ContainerHealthCheck>>,
    /// Containers that must reach a state before this one starts.
    #[serde(default)]
    pub depends_on: Vec<ContainerDependency>,
    /// Restarts the container in place when it exits.
    pub restart_policy: Option<RestartPolicy>,
    /// Seconds to wait for `dependsOn`. On Fargate, 2 to 120.
    #[schemars(range(min = 0))]
    pub start_timeout: Option<i32>,
    /// Seconds between SIGTERM and SIGKILL. On Fargate, 2 to 120.
    #[schemars(range(min = 0))]
    pub stop_timeout: Option<i32>,
    /// CPU units reserved for this container, out of the task's.
    #[schemars(range(min = 0))]
    pub cpu: Option<i32>,
    /// MiB beyond which the container is killed.
    #[schemars(range(min = 6))]
    pub memory: Option<i32>,
    /// MiB reserved for this container.
    #[schemars(range(min = 6))]
    pub memory_reservation: Option<i32>,
    /// GPUs and other devices. Not on Fargate.
    #[serde(default)]
    pub resource_requirements: Vec<ResourceRequirement>,
    /// The login for a private registry.
    pub repository_credentials: Option<RepositoryCredentials>,
    /// Whether ECS pins the image's tag to a digest for each deployment. Default: enabled.
    #[schemars(extend("enum" = ["enabled", "disabled"]))]
    pub version_consistency: Option<String>,
    /// Sends logs elsewhere than `spec.logs` does.
    pub log_configuration: Option<Box<LogConfiguration>>,
    /// Makes this container the task's FireLens log router.
    pub firelens_configuration: Option<Box<FirelensConfiguration>>,
    /// The user, or user:group, to run as.
    pub user: Option<String>,
    /// Gives the container root's rights on the host. Not on Fargate.
    pub privileged: Option<bool>,
    /// Makes the root file system read-only.
    pub readonly_root_filesystem: Option<bool>,
    /// Capabilities, devices and memory settings of Linux.
    pub linux_parameters: Option<Box<LinuxParameters>>,
    /// Resource limits of the container's processes.
    #[serde(default)]
    pub ulimits: Vec<Ulimit>,
    /// Kernel parameters.
    #[serde(default)]
    pub system_controls: Vec<SystemControl>,
    /// SELinux, AppArmor and similar options. Not on Fargate.
    #[serde(default)]
    pub docker_security_options: Vec<String>,
    /// Active Directory credential specs, as credentialspec:ARN or credentialspecdomainless:ARN.
    #[serde(default)]
    pub credential_specs: Vec<String>,
    /// Docker labels.
    pub docker_labels: Option<StringMap>,
    /// Keeps standard input open.
    pub interactive: Option<bool>,
    /// Allocates a terminal.
    pub pseudo_terminal: Option<bool>,
    /// The container's host name. Not in the awsvpc network mode.
    pub hostname: Option<String>,
    /// Containers reachable by name, as name or name:alias. Only in the bridge network mode.
    #[serde(default)]
    pub links: Vec<String>,
    /// Turns networking off.
    pub disable_networking: Option<bool>,
    /// DNS servers. Not in the awsvpc network mode.
    #[serde(default)]
    pub dns_servers: Vec<String>,
    /// DNS search domains. Not in the awsvpc network mode.
    #[serde(default)]
    pub dns_search_domains: Vec<String>,
    /// Lines for /etc/hosts. Not in the awsvpc network mode.
    #[serde(default)]
    pub extra_hosts: Vec<HostEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.containerPort) != has(self.containerPortRange)", "set either containerPort or containerPortRange"))]
pub struct Port {
    /// A name that routes can refer to, unique in the task.
    #[schemars(regex(pattern = r"^[a-z0-9_][a-z0-9_-]{0,63}$"))]
    pub name: Option<String>,
    /// The port in the container.
    #[schemars(range(min = 1, max = 65535))]
    pub container_port: Option<i32>,
    /// A range of ports in the container, such as 7000-7010. Routes cannot use it.
    #[schemars(regex(pattern = r"^[0-9]{1,5}-[0-9]{1,5}$"))]
    pub container_port_range: Option<String>,
    /// The port on the host, in the bridge network mode. Default: any free one.
    #[schemars(range(min = 0, max = 65535))]
    pub host_port: Option<i32>,
    /// Default: TCP.
    pub protocol: Option<Transport>,
    /// The application protocol.
    #[schemars(extend("enum" = ["http", "http2", "grpc"]))]
    pub app_protocol: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "lowercase")]
pub enum Transport {
    #[default]
    Tcp,
    Udp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!(has(self.value) && has(self.valueFrom))", "set value or valueFrom, not both"))]
pub struct EnvVar {
    /// The variable's name.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// Its value. Default: empty.
    pub value: Option<String>,
    /// Where its value comes from.
    pub value_from: Option<EnvSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("(has(self.awsSecret) ? 1 : 0) + (has(self.awsParameter) ? 1 : 0) + (has(self.stackOutput) ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1", "set exactly one of awsSecret, awsParameter, stackOutput, secretKeyRef and configMapKeyRef"))]
pub struct EnvSource {
    /// A secret in Secrets Manager.
    pub aws_secret: Option<AwsSecret>,
    /// A parameter in Parameter Store.
    pub aws_parameter: Option<AwsParameter>,
    /// A value from CloudFormation. A change to it rolls the tasks.
    pub stack_output: Option<StackOutput>,
    /// A key of a Kubernetes Secret, which is copied to Secrets Manager. It needs the chart's
    /// `readSecrets`.
    pub secret_key_ref: Option<KeyReference>,
    /// A key of a ConfigMap.
    pub config_map_key_ref: Option<KeyReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!(has(self.versionStage) && has(self.versionId))", "set versionStage or versionId, not both"))]
#[schemars(transform = rule("(has(self.arn) ? 1 : 0) + (has(self.name) ? 1 : 0) + (has(self.stackOutput) ? 1 : 0) == 1", "set exactly one of arn, name and stackOutput"))]
pub struct AwsSecret {
    /// The secret's ARN.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub arn: String,
    /// The name of a secret in the environment's account and region.
    #[schemars(regex(pattern = r"^[A-Za-z0-9/_+=.@-]{1,512}$"))]
    pub name: Option<String>,
    /// A value from CloudFormation that is a secret's ARN, or else a parameter's name or ARN.
    pub stack_output: Option<StackOutput>,
    /// A key of the secret's JSON. Default: the whole value.
    #[schemars(regex(pattern = r"^[^:]+$"))]
    pub key: Option<String>,
    /// The staging label to read. Default: AWSCURRENT.
    #[schemars(regex(pattern = r"^[^:]+$"))]
    pub version_stage: Option<String>,
    /// The version to read.
    #[schemars(regex(pattern = r"^[^:]+$"))]
    pub version_id: Option<String>,
    /// Rolls the tasks when the secret gets a new current version.
    pub restart_on_change: Option<bool>,
}

impl AwsSecret {
    /// None while it has yet to be looked up.
    pub fn known_arn(&self) -> Option<&str> {
        if self.name.is_some() || self.stack_output.is_some() { None } else { Some(&self.arn) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsParameter {
    /// The parameter's name or ARN.
    pub name: String,
    /// Rolls the tasks when the parameter gets a new version.
    pub restart_on_change: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyReference {
    /// The object's name, in the service's namespace.
    #[schemars(regex(pattern = r"^[a-z0-9][-.a-z0-9]{0,252}$"))]
    pub name: String,
    /// The key to read.
    pub key: String,
    /// Leaves the variable unset if the object or the key is missing.
    pub optional: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.configMapRef) != has(self.secretRef)", "set either configMapRef or secretRef"))]
pub struct EnvFrom {
    /// A ConfigMap.
    pub config_map_ref: Option<ObjectReference>,
    /// A Kubernetes Secret, which is copied to Secrets Manager. It needs the chart's `readSecrets`.
    pub secret_ref: Option<ObjectReference>,
    /// Text to put before each variable's name.
    pub prefix: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReference {
    /// The object's name, in the service's namespace.
    #[schemars(regex(pattern = r"^[a-z0-9][-.a-z0-9]{0,252}$"))]
    pub name: String,
    /// Carries on if the object is missing.
    pub optional: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentFile {
    /// The ARN of an S3 object whose name ends in .env.
    pub value: String,
    /// Default: s3.
    #[schemars(extend("enum" = ["s3"]))]
    pub r#type: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerHealthCheck {
    /// CMD or CMD-SHELL, followed by the command.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// Seconds between checks. Default: 30.
    #[schemars(range(min = 5, max = 300))]
    pub interval: Option<i32>,
    /// Seconds that a check may take. Default: 5.
    #[schemars(range(min = 2, max = 60))]
    pub timeout: Option<i32>,
    /// Failures in a row that make the container unhealthy. Default: 3.
    #[schemars(range(min = 1, max = 10))]
    pub retries: Option<i32>,
    /// Seconds after the start in which failures do not count.
    #[schemars(range(min = 0, max = 300))]
    pub start_period: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerDependency {
    /// The other container.
    pub container_name: String,
    /// The state that it must reach.
    #[schemars(extend("enum" = ["START", "COMPLETE", "SUCCESS", "HEALTHY"]))]
    pub condition: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestartPolicy {
    /// Whether the container is restarted.
    pub enabled: bool,
    /// Exit codes after which it is not.
    #[schemars(length(max = 50))]
    #[serde(default)]
    pub ignored_exit_codes: Vec<i32>,
    /// Seconds that it must have run to be restarted. Default: 300.
    #[schemars(range(min = 60, max = 1800))]
    pub restart_attempt_period: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRequirement {
    /// The kind of device, such as GPU.
    pub r#type: String,
    /// How many.
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryCredentials {
    /// The ARN of a secret in Secrets Manager with the user name and password.
    pub credentials_parameter: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LogConfiguration {
    /// The Docker log driver.
    #[schemars(extend("enum" = ["awslogs", "awsfirelens", "fluentd", "gelf", "journald", "json-file", "splunk", "syslog"]))]
    pub log_driver: String,
    /// The driver's options.
    pub options: Option<StringMap>,
    /// Options whose values are secret.
    #[serde(default)]
    pub secret_options: Vec<SecretOption>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretOption {
    /// The option's name.
    pub name: String,
    /// The ARN of a secret, or the name or ARN of a parameter.
    pub value_from: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FirelensConfiguration {
    /// The log router.
    #[schemars(extend("enum" = ["fluentbit", "fluentd"]))]
    pub r#type: String,
    /// Its options, such as config-file-type and config-file-value.
    pub options: Option<StringMap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostEntry {
    /// The name.
    pub hostname: String,
    /// Its address.
    pub ip_address: String,
}
