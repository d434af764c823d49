//! Why tasks fail, in plain words and with a next step. Log lines are pointed to, never copied.

#[cfg(test)]
mod tests;
mod wording;

use jiff::Timestamp;

use super::Ending;
use super::evidence::{ContainerExit, Event, Task};
use crate::api::Failure;
use crate::model::arn::last_part;
use crate::model::task::TaskDefinition;

/// How the names start of the containers that AWS adds to a task.
const INJECTED: [&str; 2] = ["aws-guardduty-agent", "ecs-service-connect"];

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Cause {
    ImageNotFound,
    RegistryUnreachable,
    SecretNotReadable,
    LogsNotWritable,
    RoleNotAssumable,
    NoCapacity,
    OutOfMemory,
    ContainerExited,
    HealthCheckFailed,
    TaskFailedToStart,
    AlarmFired,
    DeadlineExceeded,
    DeploymentFailed,
    PreDeployFailed,
    RefusedByAws,
    Aborted,
    TaskStopped,
}

impl Cause {
    /// Whether it lies outside the revision, which may work once it is gone.
    pub fn blocks(self) -> bool {
        matches!(
            self,
            Self::ImageNotFound
                | Self::RegistryUnreachable
                | Self::SecretNotReadable
                | Self::LogsNotWritable
                | Self::RoleNotAssumable
                | Self::NoCapacity
        )
    }

    fn next_step(self) -> &'static str {
        match self {
            Self::ImageNotFound => "Push the image, or correct its name or credentials",
            Self::RegistryUnreachable => {
                "Give the tasks' subnets a NAT gateway or VPC endpoints, or in public subnets set assignPublicIp"
            }
            Self::SecretNotReadable => {
                "Check that it exists, and that the execution role may read it and use its KMS key"
            }
            Self::LogsNotWritable => "Check that the log group exists, and that tasks can reach it and may write to it",
            Self::RoleNotAssumable => "A new role takes a moment; an existing one has to trust ecs-tasks.amazonaws.com",
            Self::NoCapacity => "Add capacity, ask for less, or on Fargate check the account's quota",
            Self::OutOfMemory => "Raise the memory of the task or of the container",
            Self::ContainerExited | Self::PreDeployFailed => "Read its log stream, named in status.lastFailure",
            Self::HealthCheckFailed => {
                "Check the health check's path and port, or raise healthCheckGracePeriodSeconds for a slow start"
            }
            Self::AlarmFired => "See the alarm's history in CloudWatch",
            Self::DeadlineExceeded => "See the service's events in ECS, or raise deployment.progressDeadlineSeconds",
            Self::TaskFailedToStart | Self::DeploymentFailed => "See the service's events and stopped tasks in ECS",
            Self::RefusedByAws => "Correct the spec",
            Self::Aborted => "Nothing more of it is rolled out",
            Self::TaskStopped => "Its work may be half done",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub cause: Cause,
    pub failure: Failure,
}

impl Diagnosis {
    pub fn new(cause: Cause, what_happened: impl AsRef<str>) -> Self {
        let message = format!("{}. {}.", what_happened.as_ref().trim_end_matches(['.', ' ']), cause.next_step());
        Self { cause, failure: Failure { reason: cause.to_string(), message, ..Failure::default() } }
    }

    /// Adds that it was the deadline, and not ECS, that ended the attempt.
    pub fn leading_to(mut self, ending: &Ending) -> Self {
        if let Ending::Overdue { seconds } = ending {
            let passed = format!("The deadline of {seconds} seconds passed. ");
            self.failure.message.insert_str(0, &passed);
        }
        self
    }

    /// For an attempt that left no better evidence.
    pub fn of_ending(ending: &Ending, events: &[Event]) -> Self {
        match ending {
            Ending::Overdue { seconds } => {
                Self::new(Cause::DeadlineExceeded, format!("The deployment did not complete within {seconds} seconds"))
            }
            Ending::Abandoned(reason) => {
                let event = events.iter().find(|event| event.message.contains("deployment failed"));
                let reason = match event {
                    _ if !reason.is_empty() => reason.as_str(),
                    Some(event) => event.message.as_str(),
                    None => "it gave no reason",
                };
                let cause = if wording::blames_a_role(reason) {
                    Cause::RoleNotAssumable
                } else if wording::blames_an_alarm(reason) {
                    Cause::AlarmFired
                } else {
                    Cause::DeploymentFailed
                };
                Self::new(cause, format!("ECS gave up on the deployment: {reason}"))
            }
        }
    }

    pub fn of_alarms(names: &[String]) -> Option<Self> {
        let which = match names {
            [] => return None,
            [name] => format!("the alarm {name:?}"),
            _ => format!("one or more of the alarms {names:?}"),
        };
        Some(Self::new(Cause::AlarmFired, format!("ECS gave up on the deployment, since {which} fired")))
    }

    /// `container` is the one whose exit code counts.
    pub fn of_job(container: &str, task: &Task) -> Self {
        let has_ended_by_itself = matches!(task.stop_code.as_str(), "EssentialContainerExited" | "TaskFailedToStart");
        let found =
            of_task(task, None, None).filter(|found| found.cause != Cause::ContainerExited || has_ended_by_itself);
        let diagnosis = match (found, task.exit_code_of(container)) {
            // A container that is not essential may have failed too.
            (Some(found), Some(code @ 1..128)) if found.cause == Cause::ContainerExited => {
                Self::new(found.cause, format!("The container {container} exited with code {code}"))
            }
            (Some(found), _) => found,
            (None, _) => Self::new(Cause::TaskStopped, format!("The task was stopped: {}", task.stopped_reason)),
        };
        diagnosis.for_a_job()
    }

    /// For a task that ECS has refused to start, in these words.
    pub fn of_refusal(message: &str, lacks_capacity: bool) -> Self {
        let (cause, what_happened) = match wording::launch_failure(message, None) {
            Some(failure) => failure,
            None if lacks_capacity => (Cause::NoCapacity, format!("ECS has nowhere to run a task: {message}")),
            None => (Cause::TaskFailedToStart, format!("A task did not start: {message}")),
        };
        Self::new(cause, what_happened).for_a_job()
    }

    /// A job has neither a service nor a `lastFailure` to look at.
    fn for_a_job(mut self) -> Self {
        let next_step = match self.cause {
            Cause::ContainerExited => "Read its log stream, named in status.attempts",
            Cause::TaskFailedToStart => "Mend the cause, or delete the job",
            _ => return self,
        };
        self.failure.message = self.failure.message.replace(self.cause.next_step(), next_step);
        self
    }

    /// `container` is the one that runs the step.
    pub fn of_step(name: &str, container: &str, task: &Task, definition: Option<&TaskDefinition>) -> Self {
        // A cause that blocks is tried again unasked, which is safe only for a step that has done nothing.
        let has_run = task.exit_code_of(container).is_some();
        match of_task(task, None, definition) {
            Some(found) if found.cause.blocks() && !has_run => found,
            found => {
                let failure = found.map(|found| found.failure).unwrap_or_default();
                let how = match failure.exit_code {
                    Some(code) if task.stop_code == "EssentialContainerExited" => {
                        format!("it exited with code {code}")
                    }
                    _ => task.stopped_reason.clone(),
                };
                let Self { cause, failure: Failure { reason, message, .. } } =
                    Self::new(Cause::PreDeployFailed, format!("The pre-deploy step {name} failed: {how}"));
                Self { cause, failure: Failure { reason, message, ..failure } }
            }
        }
    }
}

pub struct Evidence<'a> {
    /// The stopped tasks of the deployment, newest first.
    pub tasks: Vec<&'a Task>,
    pub events: &'a [Event],
    /// When the deployment began.
    pub since: Timestamp,
    /// What a target group says of an unhealthy target.
    pub complaint: Option<String>,
    pub definition: Option<&'a TaskDefinition>,
}

pub fn diagnose(evidence: &Evidence) -> Option<Diagnosis> {
    let events =
        || evidence.events.iter().filter(|event| event.at >= evidence.since).map(|event| event.message.as_str());
    let complaint_in_events = || {
        events()
            .find_map(|message| Some(message.split_once("due to (reason ")?.1.trim_end_matches(['.', ')']).to_owned()))
    };
    let complaint = evidence.complaint.clone().or_else(complaint_in_events);
    let of_events = || events().find_map(wording::failure_in_event).map(|(cause, what)| Diagnosis::new(cause, what));
    (evidence.tasks.iter().find_map(|task| of_task(task, complaint.as_deref(), evidence.definition)))
        .or_else(of_events)
        .or_else(|| {
            Some(Diagnosis::new(
                Cause::HealthCheckFailed,
                format!("Tasks fail the load balancer's health check: {}", complaint?),
            ))
        })
}

/// The container at fault. ECS runs a task on without a container that it has added itself, and
/// without one that is not essential, unless an essential one needed it to start.
fn culprit<'a>(task: &'a Task, definition: Option<&TaskDefinition>) -> Option<&'a ContainerExit> {
    let declared = |exit: &ContainerExit| definition?.containers.iter().find(|it| it.spec.name == exit.name);
    let is_ours = |exit: &ContainerExit| match definition {
        Some(_) => declared(exit).is_some(),
        None => !INJECTED.iter().any(|start| exit.name.starts_with(start)),
    };
    let is_essential = |exit: &ContainerExit| declared(exit).is_none_or(|it| it.spec.essential != Some(false));
    let may_be_blamed =
        |exit: &&ContainerExit| is_ours(exit) && (is_essential(exit) || task.stop_code == "TaskFailedToStart");
    task.containers.iter().filter(may_be_blamed).min_by_key(|exit| {
        // When one container fails, ECS ends the others with SIGTERM and then SIGKILL.
        let has_plain_exit = matches!(exit.exit_code, None | Some(0 | 137 | 143));
        let shows_no_fault = exit.reason.is_empty() && !exit.unhealthy && has_plain_exit;
        (shows_no_fault, !is_essential(exit), exit.reason.is_empty(), !exit.unhealthy)
    })
}

fn of_task(task: &Task, complaint: Option<&str>, definition: Option<&TaskDefinition>) -> Option<Diagnosis> {
    let culprit = culprit(task, definition);
    let name = culprit.map_or("", |it| &it.name);
    let code = culprit.and_then(|it| it.exit_code);
    let said = culprit.map(|it| it.reason.as_str()).filter(|reason| !reason.is_empty()).unwrap_or(&task.stopped_reason);
    let text = format!("{said} {}", task.stopped_reason);
    let says = |parts: &[&str]| wording::says(&text, parts);

    let launch_failure = [said, task.stopped_reason.as_str()]
        .into_iter()
        .find_map(|message| wording::launch_failure(message, culprit.map(|it| it.name.as_str())));
    let (cause, what_happened) = if let Some(failure) = launch_failure {
        failure
    } else if says(&["outofmemory"]) {
        (Cause::OutOfMemory, format!("The container {name} ran out of memory"))
    } else if says(&["elb health check"]) {
        (
            Cause::HealthCheckFailed,
            format!("Tasks fail the load balancer's health check: {}", complaint.unwrap_or(&task.stopped_reason)),
        )
    } else if says(&["container health check"]) {
        (Cause::HealthCheckFailed, format!("The container {name} fails its own health check"))
    } else if task.stop_code == "TaskFailedToStart" {
        (Cause::TaskFailedToStart, format!("A task did not start: {said}"))
    } else if let Some(code) = code
        && (task.stop_code == "EssentialContainerExited" || !task.started_by.starts_with("ecs-svc/"))
    {
        (Cause::ContainerExited, format!("The container {name} exited with code {code}"))
    } else {
        return None;
    };
    let mut diagnosis = Diagnosis::new(cause, what_happened);
    if matches!(cause, Cause::RoleNotAssumable | Cause::NoCapacity) {
        return Some(diagnosis);
    }
    diagnosis.failure.container = culprit.map(|it| it.name.clone());
    diagnosis.failure.exit_code = code;
    if task.stop_code != "TaskFailedToStart" {
        (diagnosis.failure.log_group, diagnosis.failure.log_stream) =
            definition.and_then(|it| log_stream(it, name, task)).unzip();
    }
    Some(diagnosis)
}

fn log_stream(definition: &TaskDefinition, container: &str, task: &Task) -> Option<(String, String)> {
    let declared = definition.containers.iter().find(|it| it.spec.name == container)?;
    let options = declared.spec.log_configuration.as_ref()?.options.as_ref()?;
    let group = options.get("awslogs-group")?;
    let prefix = options.get("awslogs-stream-prefix")?;
    Some((group.clone(), format!("{prefix}/{container}/{}", last_part(&task.arn))))
}
