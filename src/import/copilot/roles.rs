//! Which roles the tasks run with: Copilot's where something depends on them, and else the operator's own.

use super::logging::is_traced;
use super::workload::{Type, Workload};
use crate::api::{EcsServiceSpec, Role, Statement};

/// What the collector of traces calls.
const TRACING_ACTIONS: [&str; 10] = [
    "logs:CreateLogGroup",
    "logs:CreateLogStream",
    "logs:DescribeLogGroups",
    "logs:DescribeLogStreams",
    "logs:PutLogEvents",
    "xray:GetSamplingRules",
    "xray:GetSamplingStatisticSummaries",
    "xray:GetSamplingTargets",
    "xray:PutTelemetryRecords",
    "xray:PutTraceSegments",
];

pub fn apply(workload: &Workload, spec: &mut EcsServiceSpec) {
    let copilots = |id| Role { arn_from: Some(workload.stack.resource(id).into()), ..Default::default() };
    if depends_on_task_role(workload, spec) {
        spec.task_role = Some(Box::new(copilots("TaskRole")));
    } else if is_traced(workload) {
        let actions = TRACING_ACTIONS.map(String::from).into();
        let statement = Statement { actions, resources: vec!["*".into()], ..Default::default() };
        spec.task_role = Some(Box::new(Role { statements: vec![statement], ..Default::default() }));
    }
    // Copilot encrypts these files with a key of the application's, which only its role may use.
    if spec.containers.iter().any(|container| !container.environment_files.is_empty()) {
        spec.execution_role = Some(Box::new(copilots("ExecutionRole")));
    }
}

/// Queues, keys and file systems admit Copilot's role by its ARN or its tags, and addons and overrides add to it.
fn depends_on_task_role(workload: &Workload, spec: &EcsServiceSpec) -> bool {
    workload.r#type == Type::Worker
        || !workload.get("publish").get("topics").items().is_empty()
        || spec.volumes.iter().any(|volume| volume.efs_volume_configuration.is_some())
        || workload.addons.has_templates
        || workload.is_patched
}
