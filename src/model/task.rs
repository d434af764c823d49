//! The task definition of a revision.

use serde::Serialize;

use super::names::Names;
use super::revision::Revision;
use super::stack::Id;
use super::{Problems, connect, files, references, size};
use crate::api::{
    self, EcsServiceSpec, EnvSource, LogConfiguration, NetworkMode, ProxyConfiguration, RuntimePlatform, StringMap,
    Volume, compact,
};

pub const LOAD_BALANCER_VARIABLE: &str = "ECS_OPERATOR_LB_DNS";
const DEFAULT_STREAM_PREFIX: &str = "ecs";
/// ECS's limit for a task definition.
pub(super) const MAX_BYTES: usize = 64 * 1024;
/// What a variable takes of that, beside its name and value.
pub(super) const PER_VARIABLE: usize = r#"{"name":"","value":""}"#.len();

/// Its JSON form is hashed to recognise it in ECS. A change to that form restarts everyone's tasks,
/// so new fields are optional and old ones keep their names.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskDefinition {
    pub family: String,
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
    pub network_mode: NetworkMode,
    pub compatibility: &'static str,
    pub runtime_platform: Option<RuntimePlatform>,
    pub ephemeral_storage: Option<i32>,
    pub pid_mode: Option<String>,
    pub ipc_mode: Option<String>,
    /// The expressions of its `memberOf` constraints.
    pub placement_constraints: Vec<String>,
    pub proxy: Option<ProxyConfiguration>,
    pub volumes: Vec<Volume>,
    pub containers: Vec<Container>,
    pub execution_role: Option<Id>,
    pub task_role: Option<Id>,
    /// The load balancer whose DNS name the containers get.
    pub load_balancer: Option<Id>,
    /// The secret that holds the copied variables, and its version.
    pub copy: Option<(Id, String)>,
    /// Not sent to ECS: a new version only has to make this a new task definition.
    pub watched: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    /// With `env` and `envFrom` turned into the maps below.
    pub spec: api::Container,
    pub environment: StringMap,
    /// Variables that ECS reads from Secrets Manager or Parameter Store.
    pub secrets: StringMap,
    /// Variables that ECS reads from these keys of the copy.
    pub copied: StringMap,
}

impl TaskDefinition {
    /// Leaves the references to other resources for the caller to fill in.
    pub(super) fn of(revision: &Revision, log_group: Option<&str>) -> Result<Self, Problems> {
        let spec = &revision.spec;
        let size = size::of(spec)?;
        let logging = log_group.map(|group| default_logging(revision, group));
        let mut containers = spec.containers.clone();
        if let Some(image) = &revision.file_writer_image {
            containers.iter_mut().for_each(|container| files::prepare(container, spec));
            containers.push(files::writer(spec, image, &revision.config.files));
        }
        let definition = Self {
            family: revision.names().base(),
            cpu: size.cpu,
            memory: size.memory,
            network_mode: spec.network_mode.unwrap_or_else(|| spec.network_mode()),
            compatibility: if spec.on_fargate() {
                "FARGATE"
            } else {
                spec.launch_type.unwrap_or(api::LaunchType::Ec2).into()
            },
            runtime_platform: spec.runtime_platform.clone(),
            ephemeral_storage: spec.ephemeral_storage.as_ref().map(|storage| storage.size_in_gib),
            pid_mode: spec.pid_mode.clone(),
            ipc_mode: spec.ipc_mode.clone(),
            placement_constraints: spec.task_placement_constraints.iter().map(|it| it.expression.clone()).collect(),
            proxy: spec.proxy_configuration.as_deref().cloned(),
            volumes: spec.volumes.iter().map(volume).collect(),
            containers: containers.into_iter().map(|given| container(revision, given, logging.as_ref())).collect(),
            watched: revision.config.watched.clone(),
            ..Self::default()
        };
        match definition.least_bytes() {
            ..=MAX_BYTES => Ok(definition),
            bytes => Err(Problems::one(
                "spec.containers",
                format!(
                    "the task definition would take over {bytes} bytes, and ECS allows {MAX_BYTES}; move variables to environmentFiles"
                ),
            )),
        }
    }

    /// The mode to register. Windows has no bridge, and its own default has no name in ECS's API.
    pub fn stated_network_mode(&self) -> Option<NetworkMode> {
        match self.network_mode {
            NetworkMode::Default => None,
            NetworkMode::Bridge if api::needs_windows(self.runtime_platform.as_ref(), &self.volumes) => None,
            mode => Some(mode),
        }
    }

    pub fn references(&self) -> impl Iterator<Item = &Id> {
        let copy = self.copy.as_ref().map(|(id, _)| id);
        self.execution_role.iter().chain(&self.task_role).chain(&self.load_balancer).chain(copy)
    }

    /// A lower bound of its size in ECS, so that nothing is refused here that ECS would take.
    fn least_bytes(&self) -> usize {
        let bytes = |container: &Container| {
            let variables = container.environment.iter().chain(&container.secrets).chain(&container.copied);
            let variables: usize = variables.map(|(name, value)| name.len() + value.len() + PER_VARIABLE).sum();
            compact(&container.spec).to_string().len() + variables
        };
        self.containers.iter().map(bytes).sum()
    }
}

/// Whether any container, or the proxy, logs the way that `spec.logs` says.
pub fn uses_default_logging(spec: &EcsServiceSpec) -> bool {
    spec.logs.as_ref().is_none_or(|logs| logs.enabled != Some(false))
        && (spec.containers.iter().any(|container| container.log_configuration.is_none()) || logs_proxy(spec))
}

/// Whether the proxy of Service Connect has the default logging. That would restart an adopted service's tasks.
pub(super) fn logs_proxy(spec: &EcsServiceSpec) -> bool {
    spec.adopt.is_none() && spec.service_connect.as_ref().is_some_and(|connect| connect.log_configuration.is_none())
}

pub(super) fn proxy_logging(revision: &Revision, group: &str) -> LogConfiguration {
    let options = [
        ("awslogs-group", group),
        ("awslogs-region", &revision.placement.location.region),
        ("awslogs-stream-prefix", connect::LOG_PREFIX),
    ];
    let options = options.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    LogConfiguration { log_driver: "awslogs".into(), options: Some(options), secret_options: Vec::new() }
}

/// Where in CloudWatch a container's tasks write.
#[derive(Clone, PartialEq)]
pub struct LogStreams {
    pub group: String,
    /// Without one, the service's.
    pub region: Option<String>,
    /// What the name of each stream starts with. Without one, they are named by Docker.
    pub prefix: Option<String>,
}

/// None for a container that does not use the `awslogs` driver.
pub fn log_streams(spec: &EcsServiceSpec, container: &api::Container, names: Names) -> Option<LogStreams> {
    let (group, region, prefix) = match &container.log_configuration {
        Some(own) if own.log_driver != "awslogs" => return None,
        Some(own) => {
            let option = |name: &str| own.options.as_ref()?.get(name).cloned();
            (option("awslogs-group")?, option("awslogs-region"), option("awslogs-stream-prefix"))
        }
        None => {
            let logs = uses_default_logging(spec).then(|| spec.logs.clone().unwrap_or_default())?;
            let group = logs.group_name.unwrap_or_else(|| names.log_group());
            (group, None, logs.stream_prefix.or(Some(DEFAULT_STREAM_PREFIX.into())))
        }
    };
    Some(LogStreams { group, region, prefix: prefix.map(|prefix| format!("{prefix}/{}/", container.name)) })
}

/// The same for the proxy of Service Connect, whose container ECS names anew for each deployment.
pub fn proxy_log_streams(spec: &EcsServiceSpec, names: Names) -> Option<LogStreams> {
    let log_configuration = spec.service_connect.as_ref()?.log_configuration.clone();
    let prefix = match &log_configuration {
        Some(own) => own.options.as_ref()?.get("awslogs-stream-prefix")?.as_str(),
        None => logs_proxy(spec).then_some(connect::LOG_PREFIX)?,
    };
    let prefix = Some(format!("{prefix}/ecs-service-connect"));
    Some(LogStreams {
        prefix,
        ..log_streams(
            spec,
            &api::Container { log_configuration: log_configuration.map(Box::new), ..Default::default() },
            names,
        )?
    })
}

fn default_logging(revision: &Revision, group: &str) -> LogConfiguration {
    let logs = revision.spec.logs.clone().unwrap_or_default();
    let options = [
        ("awslogs-group", Some(group.to_owned())),
        ("awslogs-region", Some(revision.placement.location.region.clone())),
        ("awslogs-stream-prefix", logs.stream_prefix.or(Some(DEFAULT_STREAM_PREFIX.into()))),
        ("mode", logs.mode),
        ("max-buffer-size", logs.max_buffer_size),
        ("awslogs-multiline-pattern", logs.multiline_pattern),
        ("awslogs-datetime-format", logs.datetime_format),
    ];
    let options = options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    LogConfiguration { log_driver: "awslogs".into(), options: Some(options), secret_options: Vec::new() }
}

/// To a task definition, a volume of files is scratch space, and an EBS volume is one whose settings come later.
fn volume(given: &Volume) -> Volume {
    let managed_ebs_volume = given.managed_ebs_volume.as_ref().map(|_| api::EbsVolume::default());
    Volume { config_map: None, secret: None, managed_ebs_volume, ..given.clone() }
}

fn container(revision: &Revision, mut given: api::Container, logging: Option<&LogConfiguration>) -> Container {
    let variables = std::mem::take(&mut given.env);
    given.env_from.clear();
    if given.log_configuration.is_none() {
        given.log_configuration = logging.cloned().map(Box::new);
    }
    let mut container = Container {
        environment: revision.config.values.get(&given.name).cloned().unwrap_or_default(),
        secrets: StringMap::new(),
        copied: revision.config.copied.get(&given.name).cloned().unwrap_or_default(),
        spec: given,
    };
    for api::EnvVar { name, value, value_from } in variables {
        match &value_from {
            None => container.environment.insert(name, value.unwrap_or_default()),
            Some(EnvSource { aws_secret: Some(secret), .. }) => {
                container.secrets.insert(name, references::secret_value(secret))
            }
            Some(EnvSource { aws_parameter: Some(parameter), .. }) => {
                container.secrets.insert(name, parameter.name.clone())
            }
            Some(_) => None,
        };
    }
    container
}
