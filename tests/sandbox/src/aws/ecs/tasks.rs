//! The calls that run, stop and read tasks.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Ecs, INVALID, TAGS, batch, included_tags, member_arn,
    revision::Revision,
    scheduler::lack_of_capacity,
    service::Service,
    service_checks, services,
    task::{Stop, Task},
};
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, hex, is_name, under},
    request::Request,
    state::Scope,
    tags,
};

/// A `RunTask` call, whose token replays its reply.
#[derive(Clone)]
pub struct Run {
    params: Value,
    /// The tasks' ARNs, or why none was started.
    outcome: std::result::Result<Vec<String>, &'static str>,
}

/// Forgets the tasks of `RunTask` that stopped at least this long ago, and their tokens.
pub fn forget_stopped_tasks(scope: &mut Scope, age: Duration) {
    let is_forgotten = |task: &Task| task.is_stopped() && scope.timer.has_lasted(age, task.since);
    if scope.ecs.standalone.values().any(is_forgotten) {
        let ecs: &mut Ecs = scope.ecs;
        ecs.standalone.retain(|_, task| !is_forgotten(task));
        ecs.runs.retain(|_, run| run.outcome.iter().flatten().any(|arn| ecs.standalone.contains_key(arn)));
    }
}

impl Ecs {
    fn task(&self, arn: &str) -> Option<&Task> {
        self.standalone.get(arn).or_else(|| {
            let service = self.services.get(self.task_owners.get(arn)?)?;
            service.all_tasks().find(|task| task.arn == arn)
        })
    }
}

pub fn run(scope: &mut Scope, params: &Value) -> Result {
    let token = params.text("clientToken");
    require!(token.len() <= 64, INVALID, "clientToken can have at most 64 characters.");
    if let Some(earlier) = scope.ecs.runs.get(token) {
        require!(
            earlier.params == *params,
            "ConflictException",
            "The RunTask request could not be processed due to conflicts: the clientToken is already in use with a different request."
        );
        return Ok(reply(scope, earlier));
    }
    let cluster = scope.ecs.cluster(params.text("cluster"))?;
    let definition = scope.ecs.usable_definition(params.text("taskDefinition"))?;
    let count = params.int("count").unwrap_or(1);
    require!((1..=10).contains(&count), INVALID, "count must be between 1 and 10.");
    require!(
        params.maybe("startedBy").is_none_or(|name| is_name(name, 128, "-_/")),
        INVALID,
        "startedBy can have at most 128 letters, numbers, hyphens, forward slashes and underscores."
    );
    require!(
        params["propagateTags"] != "SERVICE",
        INVALID,
        "Tags cannot be propagated from a service when running a task."
    );
    require!(params["overrides"].to_string().len() <= 8192, INVALID, "Container Overrides length must be at most 8192");
    for name in params["overrides"].list("containerOverrides").iter().map(|container| container.text("name")) {
        require!(
            definition.container(name).is_some(),
            INVALID,
            "Override for container named {name} is not a container in the TaskDefinition."
        );
    }
    let inherited = if params["propagateTags"] == "TASK_DEFINITION" { definition.arn.as_str() } else { "" };
    let tags = TAGS.merge(scope.tags.of(inherited), &params["tags"])?;
    let fields = services::first_fields(cluster, params, &definition.arn)?;
    service_checks::check_revision(scope, cluster, &fields, &definition)?;

    let mut origin = json!({"clusterArn": cluster.arn, "group": format!("family:{}", definition.body.text("family"))});
    origin.copy(params, &["group", "startedBy", "overrides", "enableExecuteCommand"]);
    let revision = Revision::new(scope, "", definition, fields, false);
    if let Some(reason) = lack_of_capacity(scope, &cluster.arn, &revision) {
        require!(!reason.starts_with("No Container Instances"), INVALID, "{reason}.");
        return Ok(remember(scope, Run { params: params.clone(), outcome: Err(reason) }));
    }
    let mut arns = Vec::new();
    for _ in 0..count {
        let mut task = Task::new(scope, revision.clone(), origin.clone());
        task.place(scope, &[]);
        arns.push(task.arn.clone());
        scope.tags.set(&task.arn, tags.clone());
        scope.ecs.standalone.insert(task.arn.clone(), task);
    }
    Ok(remember(scope, Run { params: params.clone(), outcome: Ok(arns) }))
}

fn remember(scope: &mut Scope, run: Run) -> Value {
    let reply = reply(scope, &run);
    if let Some(token) = run.params.maybe("clientToken").filter(|token| !token.is_empty()) {
        scope.ecs.runs.insert(token.to_owned(), run);
    }
    reply
}

fn reply(scope: &Scope, run: &Run) -> Value {
    let arns = match &run.outcome {
        Ok(arns) => arns,
        Err(reason) => return json!({"tasks": [], "failures": [{"reason": reason}]}),
    };
    let tasks = arns.iter().filter_map(|arn| scope.ecs.task(arn)).map(|task| {
        let mut description = task.description(scope.place);
        description["tags"] = tags::lower(scope.tags.of(&task.arn));
        description
    });
    json!({"tasks": tasks.collect::<Value>(), "failures": []})
}

pub fn stop(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    scope.ecs.cluster(params.text("cluster"))?;
    let arn = member_arn(scope.place, "task", params.text("cluster"), params.text("task"));
    let stop = Stop::new("UserInitiated", params.maybe("reason").unwrap_or("Task stopped by user"));
    if let Some(mut task) = scope.ecs.standalone.remove(&arn) {
        let container = task.revision.definition.containers()[0].text("name").to_owned();
        task.drain(scope, Stop { container, exit_code: Some(143), ..stop });
        scope.ecs.standalone.insert(arn.clone(), task);
    } else if let Some(owner) = scope.ecs.task_owners.get(&arn).cloned() {
        Service::edit(scope, &owner, |service, scope| {
            if let Some(task) = service.tasks.iter_mut().find(|task| task.arn == arn) {
                task.drain(scope, stop);
            }
        });
    }
    let Some(task) = scope.ecs.task(&arn) else { refuse!(INVALID, "The referenced task was not found.") };
    Ok(json!({"task": task.description(scope.place)}))
}

pub fn execute(scope: &Scope, params: &Value) -> Result {
    require!(params.flag("interactive"), INVALID, "Interactive is the only mode supported currently.");
    let arn = member_arn(scope.place, "task", params.text("cluster"), params.text("task"));
    let Some(task) = scope.ecs.task(&arn) else { refuse!(INVALID, "The referenced task was not found.") };
    let agent = task.revision.definition.container(params.text("container")).and_then(|it| task.exec_agent(it));
    require!(
        agent.is_some(),
        INVALID,
        "The execute command failed because execute command was not enabled when the task was run or the execute command agent isn't running."
    );
    require!(
        agent == Some("RUNNING"),
        "TargetNotConnectedException",
        "The execute command failed due to an internal error."
    );
    let id = format!("ecs-execute-command-{}", hex(17));
    let url = format!("wss://ssmmessages.invalid/v1/data-channel/{id}");
    Ok(
        json!({"taskArn": arn, "interactive": true, "session": {"sessionId": id, "streamUrl": url, "tokenValue": hex(64)}}),
    )
}

pub fn list(scope: &Scope, params: &Value) -> Result {
    let cluster = params.text("cluster");
    scope.ecs.cluster(cluster)?;
    let has_other_filter =
        ["serviceName", "family", "launchType", "containerInstance"].iter().any(|key| params.has(key));
    require!(!params.has("startedBy") || !has_other_filter, INVALID, "cannot specify startedBy with other arguments");
    let mut tasks: Vec<&Task> = Vec::new();
    let services: Vec<_> = match params.maybe("serviceName") {
        Some(name) => {
            vec![&scope.ecs.services[&scope.ecs.service_arn(scope.place, cluster, name)?]]
        }
        None => {
            tasks.extend(
                under(&scope.ecs.standalone, &member_arn(scope.place, "task", cluster, "")).map(|(_, task)| task),
            );
            under(&scope.ecs.services, &member_arn(scope.place, "service", cluster, ""))
                .map(|(_, service)| service)
                .collect()
        }
    };
    tasks.extend(services.into_iter().flat_map(|service| service.all_tasks()));
    let status = params.maybe("desiredStatus").unwrap_or("RUNNING");
    let matches = |key: &str, members: &Value| !params.has(key) || params[key] == members[key];
    tasks.retain(|task| {
        task.desired_status() == status
            && matches("startedBy", &task.origin)
            && matches("family", &task.revision.definition.body)
            && matches("launchType", &task.revision.fields)
    });
    Ok(json!({"taskArns": tasks.iter().map(|task| &task.arn).collect::<Vec<_>>()}))
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let cluster = params.text("cluster");
    scope.ecs.cluster(cluster)?;
    let arns = params.texts("tasks").iter().map(|task| member_arn(scope.place, "task", cluster, task)).collect();
    batch("tasks", arns, 100, |arn| {
        let mut description = scope.ecs.task(arn)?.description(scope.place);
        description["tags"] = included_tags(scope, params, arn);
        Some(description)
    })
}
