use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_sdk_ecs::types::{Container, HealthStatus, ManagedAgentName, Task};
use itertools::Itertools;
use serde_json::json;

use super::Host;
use super::output::{FAINT, styled};
use super::target::{SERVICES, TargetFlags};
use crate::api::{self, EcsServiceSpec, Kind};
use crate::aws::{Accounts, Request};
use crate::model::arn::last_part;
use crate::model::validate;
use crate::resources::common::{tasks, time};

const PLUGIN: &str = "session-manager-plugin";
const PLUGIN_GUIDE: &str =
    "https://docs.aws.amazon.com/systems-manager/latest/userguide/session-manager-working-with-install-plugin.html";

/// Run a command, or a shell, in a task that is serving
///
/// It uses ECS Exec with your own AWS credentials, and needs AWS's session-manager-plugin. ECS does
/// not pass the command's exit code on; `task` does.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator exec web -n shop
  ecs-operator exec web -c proxy --task 3f2a -- nginx -T")]
pub struct Args {
    /// The container [default: the only essential one, or else the first]
    #[arg(short, long)]
    container: Option<String>,
    /// The task, by the first characters of its id [default: a healthy one]
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    #[command(flatten)]
    target: TargetFlags,
    /// What to run [default: /bin/sh]
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(args: &Args, host: &dyn Host) -> Result<ExitCode> {
    let target = args.target.connect(host, SERVICES).await?;
    let service = target.service()?;
    let container = container(&service.spec, args.container.as_deref())?;
    let plugin = host.find_program(PLUGIN);
    let obstacles = obstacles(&service.spec, container, plugin.is_some());
    let plugin = match plugin {
        Some(plugin) if obstacles.is_empty() => plugin,
        _ => bail!("{}", obstacles.join("; ")),
    };
    let command = match args.command.as_slice() {
        [] => "/bin/sh".into(),
        words => shlex::try_join(words.iter().map(String::as_str))?,
    };

    let status = service.status.clone().unwrap_or_default();
    let name_of = |kind| status.resources.iter().find(|it| it.kind == kind).map(|it| &it.name);
    let (cluster, name) = name_of(Kind::Cluster).zip(name_of(Kind::Service)).context("it has no ECS service yet")?;
    let environment = target.environment().await?;
    let accounts = Accounts::for_sessions(host.sdk_config().await);
    let aws = accounts.reach(&environment.spec, &environment.status.unwrap_or_default()).await?.aws;
    let running = tasks::read(&aws, cluster, vec![aws.ecs.list_tasks().service_name(name)]).await?;
    let (task, runtime) =
        choose(&running, &container.name, args.task.as_deref(), status.task_definition_arn.as_deref())?;
    let id = last_part(task.task_arn().unwrap_or_default());
    host.remark(styled(FAINT, format!("Connecting to the container {} of the task {id}.", container.name)))?;

    let request = aws.ecs.execute_command().cluster(cluster).task(id).container(&container.name);
    let reply = request.command(command).interactive(true).send_with(&aws, id).await?;
    let session = reply.session.context("ECS has opened no session")?;
    let session =
        json!({"SessionId": session.session_id, "StreamUrl": session.stream_url, "TokenValue": session.token_value});
    // As the AWS CLI calls it. The target is what a session that is encrypted with KMS needs.
    let request = json!({"Target": format!("ecs:{cluster}_{id}_{}", runtime.runtime_id().unwrap_or_default())});
    let region = aws.location.region.clone();
    let arguments = [session.to_string(), region, "StartSession".into(), String::new(), request.to_string()];
    host.hand_over_to(&plugin, &arguments).with_context(|| format!("starting {}", plugin.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn container<'a>(spec: &'a EcsServiceSpec, given: Option<&str>) -> Result<&'a api::Container> {
    let name = given.or_else(|| validate::deciding_container(spec, None).ok());
    spec.containers.iter().find(|container| name.is_none_or(|name| name == container.name)).with_context(|| {
        let names = spec.containers.iter().map(|container| &container.name).join(", ");
        format!("the service has no container {}; choose from {names}", name.unwrap_or_default())
    })
}

/// All that can be told without AWS, so that one round of edits mends it.
fn obstacles(spec: &EcsServiceSpec, container: &api::Container, has_plugin: bool) -> Vec<String> {
    let mut found = Vec::new();
    if spec.enable_execute_command != Some(true) {
        found.push("set spec.enableExecuteCommand: true, which restarts the tasks".into());
    }
    if container.readonly_root_filesystem == Some(true) {
        let name = &container.name;
        found.push(format!("the container {name} has readonlyRootFilesystem, under which ECS Exec's agent cannot run"));
    }
    if !has_plugin {
        found.push(format!("{PLUGIN} is not on the PATH, so install it: {PLUGIN_GUIDE}"));
    }
    found
}

/// Of the tasks that can be reached, a healthy one of the revision that serves comes first, and then the oldest.
fn choose<'a>(
    tasks: &'a [Task],
    container: &str,
    id: Option<&str>,
    serving: Option<&str>,
) -> Result<(&'a Task, &'a Container)> {
    let has_id = |task: &Task, id| task.task_arn().is_some_and(|arn| last_part(arn).starts_with(last_part(id)));
    let running = tasks.iter().filter(|task| task.last_status() == Some("RUNNING"));
    let mut candidates = running.filter(|task| id.is_none_or(|id| has_id(task, id))).collect_vec();
    if let Some(id) = id {
        ensure!(candidates.len() == 1, "{} running tasks have an id that starts with {id}", candidates.len());
    }
    candidates.sort_by_key(|task| {
        let is_unhealthy = task.health_status() == Some(&HealthStatus::Unhealthy);
        let is_unproven = task.health_status() != Some(&HealthStatus::Healthy);
        (is_unhealthy, task.task_definition_arn() != serving, is_unproven, time(task.created_at()))
    });
    let (reachable, problems): (Vec<_>, Vec<_>) =
        candidates.into_iter().map(|task| reach(task, container).map(|found| (task, found))).partition_result();
    let problem = || problems.into_iter().next().unwrap_or_else(|| anyhow!("the service has no running task"));
    reachable.into_iter().next().ok_or_else(problem)
}

fn reach<'a>(task: &'a Task, name: &str) -> Result<&'a Container> {
    let id = last_part(task.task_arn().unwrap_or_default());
    ensure!(
        task.enable_execute_command(),
        "the task {id} was started without enableExecuteCommand; wait for the rollout that replaces it"
    );
    let container = task.containers().iter().find(|container| container.name() == Some(name));
    let container = container.with_context(|| format!("the task {id} has no container {name} yet"))?;
    let agent = container.managed_agents().iter().find(|it| it.name() == Some(&ManagedAgentName::ExecuteCommandAgent));
    match agent.and_then(|agent| agent.last_status()) {
        Some("RUNNING") => Ok(container),
        state => bail!(
            "ECS Exec's agent in the task {id} is {}{}; it needs a minute after the start, a way to the endpoint \
             ssmmessages, and a task role that allows that",
            state.unwrap_or("missing").to_lowercase(),
            agent.and_then(|agent| agent.reason()).map(|reason| format!(" ({reason})")).unwrap_or_default(),
        ),
    }
}
