//! What the author of a wrong name probably meant.

use itertools::Itertools;

/// By the name of the parent field: what ECS or a Pod calls something, and where it goes here.
#[rustfmt::skip]
const OTHER_SPELLINGS: &[(&str, &str, &str)] = &[
    ("spec", "desiredCount", "replicas"),
    ("spec", "containerDefinitions", "containers"),
    ("spec", "template", "containers"),
    ("spec", "initContainers", "containers with essential: false, which the others name in dependsOn"),
    ("spec", "environment", "environmentName"),
    ("spec", "cluster", "environmentName, whose environment sets the cluster"),
    ("spec", "family", "metadata.name"),
    ("spec", "serviceName", "metadata.name, or adopt.serviceName for a service that runs already"),
    ("spec", "requiresCompatibilities", "launchType"),
    ("spec", "executionRoleArn", "executionRole.arn"),
    ("spec", "taskRoleArn", "taskRole.arn"),
    ("spec", "loadBalancers", "routes"),
    ("spec", "serviceRegistries", "discovery"),
    ("spec", "networkConfiguration", "network"),
    ("spec", "deploymentConfiguration", "deployment"),
    ("spec", "strategy", "deployment.strategy"),
    ("spec", "placementStrategies", "placementStrategy"),
    ("containers", "portMappings", "ports"),
    ("containers", "environment", "env"),
    ("containers", "secrets", "env with valueFrom.awsSecret or valueFrom.awsParameter"),
    ("containers", "entryPoint", "command, and args for what ECS calls command"),
    ("containers", "workingDirectory", "workingDir"),
    ("containers", "mountPoints", "volumeMounts"),
    ("containers", "resources", "cpu, memory and memoryReservation, or spec.cpu and spec.memory"),
    ("containers", "livenessProbe", "healthCheck"),
    ("containers", "readinessProbe", "a route's healthCheck"),
    ("containers", "securityContext", "user, privileged, readonlyRootFilesystem and linuxParameters"),
    ("volumeMounts", "sourceVolume", "name"),
    ("volumeMounts", "containerPath", "mountPath"),
    ("volumes", "emptyDir", "a volume with only a name"),
    ("volumes", "hostPath", "host.sourcePath"),
    ("routes", "containerPort", "port"),
    ("routes", "containerName", "port, with the name of one of that container's ports"),
    ("network", "awsvpcConfiguration", "subnets, securityGroupIds and assignPublicIp, directly under network"),
    ("network", "securityGroups", "securityGroupIds"),
    ("deployment", "deploymentCircuitBreaker", "onFailure"),
    ("deployment", "alarms", "alarmNames"),
    ("deployment", "bakeTimeInMinutes", "bakeTimeMinutes"),
    ("deployment", "canaryConfiguration", "canary"),
    ("deployment", "linearConfiguration", "linear"),
    ("autoscaling", "minCapacity", "minReplicas"),
    ("autoscaling", "maxCapacity", "maxReplicas"),
    ("logs", "retentionInDays", "retentionDays"),
];

/// Advice on the unknown field `name` in `parent`, whose fields are `known`.
pub fn field(parent: &str, name: &str, known: &[&str]) -> String {
    let parent = parent.rsplit('.').next().unwrap_or_default();
    let parent = parent.split('[').next().unwrap_or_default();
    let here = || OTHER_SPELLINGS.iter().filter(|(under, ..)| *under == parent);
    let meant = nearest(name, known.iter().copied().chain(here().map(|(_, theirs, _)| *theirs)));
    match here().find(|(_, theirs, _)| Some(*theirs) == meant && !known.contains(theirs)) {
        Some((.., ours)) => format!("use {ours}"),
        None => choice(name, known),
    }
}

pub fn choice(given: &str, known: &[&str]) -> String {
    match nearest(given, known.iter().copied()) {
        Some(meant) => format!("did you mean {meant}?"),
        None if known.len() > 15 => "`kubectl explain` lists what is possible".into(),
        None => format!("choose from {}", known.iter().format(", ")),
    }
}

/// The name that `given` is a typo away from, whatever its case and separators.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let bare = |text: &str| text.replace(['_', '-'], "").to_lowercase();
    let given = bare(given);
    let max_edits = (given.len() / 4).clamp(1, 3);
    (known.into_iter().map(|name| (name, bare(name))))
        .filter(|(_, name)| name.len().abs_diff(given.len()) <= max_edits)
        .map(|(name, bare)| (strsim::osa_distance(&given, &bare), name))
        .filter(|(distance, _)| *distance <= max_edits)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}
