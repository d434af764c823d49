//! Keeps each container logging exactly as it did.

use std::cmp::Reverse;

use crate::api::{EcsServiceSpec, LogConfiguration, Logs};

/// Moves the most common configuration to `spec.logs` where that means the same. `spec.logs`
/// writes to the service's own `region`, and reaches every container without a configuration.
pub fn share(spec: &mut EcsServiceSpec, region: Option<&str>) {
    let all: Option<Vec<Box<LogConfiguration>>> =
        (spec.containers.iter()).map(|container| container.log_configuration.clone()).collect();
    let Some(all) = all else {
        spec.logs = Some(Logs { enabled: Some(false), ..Default::default() });
        return;
    };
    let shared = (all.iter().filter_map(|it| Some((it, as_logs(it, region?)?))))
        .min_by_key(|(it, _)| Reverse(all.iter().filter(|other| other == it).count()));
    let Some((shared, logs)) = shared else { return };
    for container in &mut spec.containers {
        container.log_configuration.take_if(|own| own == shared);
    }
    spec.logs = Some(logs);
}

fn as_logs(given: &LogConfiguration, region: &str) -> Option<Logs> {
    let mut options = given.options.clone()?;
    let is_local = options.remove("awslogs-region")? == region;
    let logs = Logs {
        group_name: Some(options.remove("awslogs-group")?),
        stream_prefix: Some(options.remove("awslogs-stream-prefix")?),
        mode: options.remove("mode"),
        max_buffer_size: options.remove("max-buffer-size"),
        multiline_pattern: options.remove("awslogs-multiline-pattern"),
        datetime_format: options.remove("awslogs-datetime-format"),
        ..Default::default()
    };
    // ECS lets these pairs pass, and `spec.logs` does not.
    let is_consistent = (logs.multiline_pattern.is_none() || logs.datetime_format.is_none())
        && (logs.max_buffer_size.is_none() || logs.mode.as_deref() != Some("blocking"));
    let is_whole = options.is_empty() && given.secret_options.is_empty();
    (given.log_driver == "awslogs" && is_local && is_consistent && is_whole).then_some(logs)
}
