//! `spec.logs`, and the containers' own log drivers and routers.

use std::sync::LazyLock;

use regex::Regex;

use super::{forbid, one_of};
use crate::api::{EcsServiceSpec, FirelensConfiguration, LogConfiguration};
use crate::model::Problems;
use crate::model::problem::choices;

const FARGATE_DRIVERS: [&str; 3] = ["awslogs", "awsfirelens", "splunk"];

const RETENTION_DAYS: [i32; 22] =
    [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653];

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    default_logging(spec, problems);
    if let Some(logging) = spec.service_connect.as_ref().and_then(|connect| connect.log_configuration.as_ref()) {
        driver(spec, "spec.serviceConnect.logConfiguration", logging, problems);
    }
    let mut has_router = false;
    for (index, container) in spec.containers.iter().enumerate() {
        if let Some(logging) = &container.log_configuration {
            driver(spec, &format!("spec.containers[{index}].logConfiguration"), logging, problems);
        }
        if let Some(firelens) = &container.firelens_configuration {
            let field = format!("spec.containers[{index}].firelensConfiguration");
            if has_router {
                problems.add(&field, "a task has only one log router");
            }
            has_router = true;
            router(spec, &field, firelens, problems);
        }
    }
}

fn default_logging(spec: &EcsServiceSpec, problems: &mut Problems) {
    let Some(logs) = &spec.logs else { return };
    if let Some(days) = logs.retention_days.filter(|days| !RETENTION_DAYS.contains(days)) {
        problems
            .add("spec.logs.retentionDays", format!("CloudWatch does not offer {days}; {}", choices(RETENTION_DAYS)));
    }
    let blocking = logs.mode.as_deref() == Some("blocking");
    forbid(
        problems,
        "spec.logs",
        [("maxBufferSize", blocking && logs.max_buffer_size.is_some())],
        "only the non-blocking mode has a buffer",
    );
    if let Some(size) = &logs.max_buffer_size {
        problems.take("spec.logs.maxBufferSize", buffer_size(size));
    }
}

fn driver(spec: &EcsServiceSpec, field: &str, logging: &LogConfiguration, problems: &mut Problems) {
    let driver = logging.log_driver.as_str();
    if spec.on_fargate() && !FARGATE_DRIVERS.contains(&driver) {
        problems.add(format!("{field}.logDriver"), format!("Fargate has no {driver}; {}", choices(FARGATE_DRIVERS)));
    }
    if driver == "awsfirelens" && spec.containers.iter().all(|it| it.firelens_configuration.is_none()) {
        problems.add(format!("{field}.logDriver"), "awsfirelens needs a container with a firelensConfiguration");
    }

    let option = |name: &str| logging.options.as_ref()?.get(name).filter(|value| !value.is_empty());
    let required: &[&str] = match driver {
        "awslogs" if spec.on_fargate() => &["awslogs-group", "awslogs-region", "awslogs-stream-prefix"],
        "awslogs" => &["awslogs-group", "awslogs-region"],
        "splunk" => &["splunk-token", "splunk-url"],
        _ => &[],
    };
    for name in required {
        if option(name).is_none() && logging.secret_options.iter().all(|secret| secret.name != *name) {
            problems.add(format!("{field}.options"), format!("{driver} needs the option {name}"));
        }
    }
    if option("awslogs-stream-prefix").is_some_and(|prefix| prefix.contains([':', '*'])) {
        problems.add(format!("{field}.options.awslogs-stream-prefix"), "a stream's name may hold neither : nor *");
    }
    // FireLens hands its options to the router, where they mean other things.
    if driver == "awsfirelens" {
        return;
    }
    if let Some(mode) = option("mode") {
        problems.take(format!("{field}.options.mode"), one_of(mode, &["blocking", "non-blocking"]));
    }
    if let Some(size) = option("max-buffer-size") {
        problems.take(format!("{field}.options.max-buffer-size"), buffer_size(size));
    }
}

fn router(spec: &EcsServiceSpec, field: &str, firelens: &FirelensConfiguration, problems: &mut Problems) {
    let option = |name: &str| firelens.options.as_ref()?.get(name).map(String::as_str);
    if let Some(switch) = option("enable-ecs-log-metadata") {
        let field = format!("{field}.options.enable-ecs-log-metadata");
        problems.take(field, one_of(&switch.to_lowercase(), &["true", "false"]));
    }
    if option("config-file-type").is_some() != option("config-file-value").is_some() {
        problems.add(format!("{field}.options"), "set both config-file-type and config-file-value, or neither");
    }
    if let Some(kind) = option("config-file-type") {
        let field = format!("{field}.options.config-file-type");
        if kind == "s3" && spec.on_fargate() {
            problems.add(&field, "Fargate reads only a file in the image; use file");
        }
        problems.take(field, one_of(kind, &["file", "s3"]));
    }
}

/// A size as Docker reads it.
fn buffer_size(text: &str) -> Result<(), String> {
    static SIZE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[0-9.]+ ?[kKmMgGtTpP]?[iI]?[bB]?$").expect("the pattern is valid"));
    if SIZE.is_match(text) { Ok(()) } else { Err(format!("{text:?} is not a size like 25m")) }
}
