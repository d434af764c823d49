//! Finds the schedules that run a CloudFormation template's task definitions, directly or through a state machine.

use serde_json::{Value, json};

use super::notes::Notes;
use super::schedule;
use crate::api::{ConcurrencyPolicy, EcsCronJobSpec, EcsJobSpec, EcsServiceSpec, JobTemplate};
use crate::manifest::document::{Content, Node};

/// The types of resource that have to be resolved for [`find`].
pub const TYPES: [&str; 3] = [RULE, SCHEDULE, STATE_MACHINE];
const RULE: &str = "AWS::Events::Rule";
const SCHEDULE: &str = "AWS::Scheduler::Schedule";
const STATE_MACHINE: &str = "AWS::StepFunctions::StateMachine";

/// A resource with its functions worked out.
pub struct Resource {
    pub id: String,
    pub kind: String,
    pub properties: Node,
}

#[derive(Clone)]
pub struct Scheduled {
    /// The logical ids of the resources that it is made of.
    pub ids: Vec<String>,
    /// How the template refers to the task definition.
    pub definition: String,
    /// How and where the task runs, in the shape of a service.
    pub launch: Node,
    /// None for a rule that events start.
    expression: Option<String>,
    time_zone: Option<String>,
    is_disabled: bool,
    timeout: Option<i32>,
    retries: Option<i32>,
    /// The settings that are not read.
    unread: Vec<String>,
}

const LAUNCH_FIELDS: [&str; 7] = [
    "CapacityProviderStrategy",
    "EnableExecuteCommand",
    "LaunchType",
    "NetworkConfiguration",
    "PlacementConstraints",
    "PlacementStrategies",
    "PlatformVersion",
];

pub fn find(resources: &[Resource]) -> Vec<Scheduled> {
    let mut found = Vec::new();
    for Resource { id, properties, .. } in resources.iter().filter(|resource| resource.kind != STATE_MACHINE) {
        let text = |name| properties.get(name).and_then(Node::text);
        let targets = properties.get("Targets").map_or(&[][..], Node::items).iter().chain(properties.get("Target"));
        for target in targets {
            let Some(mut run) = direct(target).or_else(|| through_state_machine(target, resources)) else {
                continue;
            };
            run.ids.push(id.clone());
            run.expression = text("ScheduleExpression").map(Into::into);
            run.time_zone = text("ScheduleExpressionTimezone").map(Into::into);
            run.is_disabled = text("State") == Some("DISABLED");
            run.unread.extend(given(properties, &["StartDate", "EndDate", "EventPattern"]));
            run.unread.extend(given(target, &["Input", "InputTransformer", "DeadLetterConfig", "RetryPolicy"]));
            found.push(run);
        }
    }
    found
}

fn given(node: &Node, names: &[&str]) -> Vec<String> {
    names.iter().filter(|name| node.get(name).is_some()).map(|name| (*name).to_owned()).collect()
}

fn direct(target: &Node) -> Option<Scheduled> {
    with_parameters(target.get("EcsParameters")?, "TaskDefinitionArn")
}

fn with_parameters(parameters: &Node, definition_field: &str) -> Option<Scheduled> {
    let (launch, others): (Vec<_>, Vec<_>) =
        parameters.fields().iter().cloned().partition(|(name, _)| LAUNCH_FIELDS.contains(&name.as_str()));
    let is_usual = |(name, value): &(String, Node)| {
        [definition_field, "Cluster", "Group", "Group.$", "PropagateTags"].contains(&name.as_str())
            || (name == "TaskCount" && value.text() == Some("1"))
    };
    Some(Scheduled {
        ids: Vec::new(),
        definition: parameters.get(definition_field)?.text()?.replace(".TaskDefinitionArn}", "}"),
        launch: Node { at: parameters.at, content: Content::Map(launch) },
        expression: None,
        time_zone: None,
        is_disabled: false,
        timeout: None,
        retries: None,
        unread: others.into_iter().filter(|field| !is_usual(field)).map(|(name, _)| name).collect(),
    })
}

fn through_state_machine(target: &Node, resources: &[Resource]) -> Option<Scheduled> {
    let arn = target.get("Arn")?.text()?;
    let is_target =
        |it: &&Resource| [format!("${{{}}}", it.id), format!("${{{}.Arn}}", it.id)].iter().any(|id| id == arn);
    let Resource { id, properties, .. } = resources.iter().filter(|it| it.kind == STATE_MACHINE).find(is_target)?;
    let mut text = match properties.get("Definition") {
        Some(definition) => definition.to_json().to_string(),
        None => properties.get("DefinitionString")?.text()?.to_owned(),
    };
    for (name, value) in properties.get("DefinitionSubstitutions").map_or(&[][..], Node::fields) {
        text = text.replace(&format!("${{{name}}}"), value.text().unwrap_or_default());
    }
    let machine: Value = serde_json::from_str(&text).ok()?;
    let states = machine["States"].as_object()?;
    let runs_task = |state: &&Value| state["Resource"].as_str().is_some_and(|arn| arn.contains(":ecs:runTask"));
    let state = states.values().find(runs_task)?;
    let number = |value: &Value| value.as_i64()?.try_into().ok();

    let mut run = with_parameters(&Node::from(&state["Parameters"]), "TaskDefinition")?;
    run.ids.push(id.clone());
    run.timeout = number(&machine["TimeoutSeconds"]).or(number(&state["TimeoutSeconds"]));
    // A retrier that does not say tries three times.
    run.retries = state["Retry"].get(0).and_then(|retrier| number(retrier.get("MaxAttempts").unwrap_or(&json!(3))));
    run.unread.extend(states.iter().filter(|(_, other)| *other != state).map(|(name, _)| format!("States.{name}")));
    Some(run)
}

impl Scheduled {
    pub fn cron_job(&self, task: &EcsServiceSpec, notes: &mut Notes) -> EcsCronJobSpec {
        for field in &self.unread {
            notes.not_carried(format!("{}.{field}", self.ids.join("/")), "an EcsCronJob has no such setting");
        }
        let schedule = self.expression.as_deref().and_then(schedule::parse);
        match schedule.as_ref().map(|schedule| &schedule.caveat) {
            Some(Some((kind, caveat))) => notes.add(*kind, "ScheduleExpression", caveat),
            Some(None) => {}
            None => notes.not_carried("ScheduleExpression", "the template has no cron(…) or rate(…) for it"),
        }
        notes.changed(self.ids.join("/"), "the task runs twice until this schedule is turned off");
        // Of a service's fields, a job has only these.
        let task = EcsServiceSpec {
            deployment: None,
            propagate_tags: None,
            health_check_grace_period_seconds: None,
            ..task.clone()
        };
        let job = EcsJobSpec {
            active_deadline_seconds: self.timeout,
            backoff_limit: self.retries,
            task,
            ..Default::default()
        };
        EcsCronJobSpec {
            schedule: schedule.map_or("<SCHEDULE>".into(), |schedule| schedule.cron),
            time_zone: self.time_zone.clone(),
            // AWS starts a task whether or not the last has ended.
            concurrency_policy: Some(ConcurrencyPolicy::Allow),
            suspend: self.is_disabled.then_some(true),
            job_template: JobTemplate { metadata: None, spec: job },
            ..Default::default()
        }
    }
}
