//! Recognising ECS's messages, which are the same in a stopped task, an event and a deployment.

use super::Cause;

/// Fargate starts with this whichever of the two it failed to get, so it tells nothing.
const SECRETS_OR_REGISTRY: &str = "unable to pull secrets or registry auth";

const ROLE: &[&str] = &[
    "unable to assume",
    "missing permissions on ecs infrastructure role",
    "not authorized to perform: elasticloadbalancing:",
];
const PULL: &[&str] = &["cannotpullcontainer", "cannotpullecrcontainer", "cannotpullimagemanifest"];
const REGISTRY_LOGIN: &[&str] = &["ecr registry auth", "registry auth from amazon ecr"];
const NO_ROUTE: &[&str] =
    &["i/o timeout", "dial tcp", "deadline exceeded", "connection issue", "no route", "request canceled"];
const LOGS: &[&str] = &["cloudwatch log stream", "cloudwatch log group", "log group does not exist"];
const SECRET: &[&str] = &[
    "from asm",
    "from ssm",
    "retrieve secret",
    "secrets manager",
    "parameter store",
    "invalid ssm parameters",
    "env file",
    "environment file",
];
const CAPACITY: &[&str] = &[
    "capacity is unavailable",
    "no container instance",
    "reached the limit",
    "insufficientfreeaddresses",
    "unable to launch instance",
    "resource:memory",
    "resource:cpu",
    "resource:gpu",
    "resource:eni",
    "resource:ports",
    "resource:fargate",
    "timeout waiting for network interface",
    "limit exceeded while preparing network interface",
];

pub fn says(message: &str, parts: &[&str]) -> bool {
    let message = message.to_lowercase();
    parts.iter().any(|part| message.contains(part))
}

pub fn blames_a_role(message: &str) -> bool {
    says(message, ROLE)
}

/// Whole words only, since the message may hold the name of a service.
pub fn blames_an_alarm(message: &str) -> bool {
    let reason = message.split_once("deployment failed").map_or(message, |(_, reason)| reason).to_lowercase();
    reason.split([' ', '.', ',']).any(|word| matches!(word, "alarm" | "alarms" | "alarm(s)"))
}

/// What kept a task from starting, and a sentence that says so, if `message` is about that.
pub fn launch_failure(message: &str, container: Option<&str>) -> Option<(Cause, String)> {
    let specific = message.to_lowercase().replace(SECRETS_OR_REGISTRY, "");
    let says = |parts: &[&str]| says(&specific, parts);
    let image = container.map_or("An image".into(), |name| format!("The image of the container {name}"));

    // An image's name can hold any word, so a failed pull is recognised first.
    let (cause, summary) = if says(ROLE) {
        (Cause::RoleNotAssumable, "ECS is unable to use a role".into())
    } else if says(PULL) || says(REGISTRY_LOGIN) {
        if says(NO_ROUTE) {
            (Cause::RegistryUnreachable, "Tasks have no route to the image's registry".into())
        } else if says(&["no space left on device"]) {
            (Cause::TaskFailedToStart, format!("{image} does not fit into the task's storage"))
        } else if says(&["toomanyrequests", "too many requests"]) {
            (Cause::ImageNotFound, format!("{image} cannot be pulled, since its registry limits the rate of pulls"))
        } else if says(REGISTRY_LOGIN) {
            (Cause::ImageNotFound, "The execution role may not log in to the image's registry".into())
        } else {
            (Cause::ImageNotFound, format!("{image} was not found"))
        }
    // With no route to CloudWatch, Fargate may say only that its check timed out.
    } else if says(LOGS) || (says(&["logger args"]) && says(&["signal: killed"])) {
        (Cause::LogsNotWritable, "Tasks cannot write to their log group".into())
    } else if says(SECRET) && says(NO_ROUTE) {
        let summary =
            "A secret or parameter cannot be read, since tasks have no NAT gateway or VPC endpoint to reach it";
        (Cause::SecretNotReadable, summary.into())
    } else if says(SECRET) {
        (Cause::SecretNotReadable, "A secret or parameter cannot be read".into())
    } else if says(CAPACITY) {
        (Cause::NoCapacity, "ECS has nowhere to run a task".into())
    } else {
        return None;
    };
    Some((cause, format!("{summary}: {message}")))
}

/// The same for an event of a service. ECS is "unable to place" a task whatever kept it from starting.
pub fn failure_in_event(message: &str) -> Option<(Cause, String)> {
    if blames_a_role(message) {
        return launch_failure(message, None);
    }
    if !says(message, &["unable to place"]) {
        return None;
    }
    let reason = message.split_once("Reason: ").map_or("", |(_, reason)| reason);
    launch_failure(reason, None).or_else(|| {
        Some(if says(reason, &["error:"]) {
            (Cause::TaskFailedToStart, format!("A task did not start: {reason}"))
        } else {
            (Cause::NoCapacity, format!("ECS has nowhere to run a task: {message}"))
        })
    })
}
