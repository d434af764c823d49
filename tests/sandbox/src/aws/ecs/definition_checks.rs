//! What `RegisterTaskDefinition` refuses. Defaults have been filled in by now.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    CLIENT,
    platform_checks::{check_awsvpc, check_fargate, check_windows},
};
use crate::aws::{
    error::{Result, require},
    json::{Fields, is_name},
};

pub fn check(body: &Value) -> Result<()> {
    require!(is_name(body.text("family"), 255, "_-"), CLIENT, "Family contains invalid characters or is too long.");
    let containers = body.list("containerDefinitions");
    require!(!containers.is_empty(), CLIENT, "Container list cannot be empty.");
    require!(containers.len() <= 10, CLIENT, "Too many containers: at most 10 are allowed.");
    require!(
        containers.iter().any(|container| container.flag("essential")),
        CLIENT,
        "Task definition doesn't have any essential container."
    );
    require!(
        distinct(containers.iter().map(|container| container.text("name"))),
        CLIENT,
        "Container names must be unique."
    );
    require!(
        distinct(body.list("volumes").iter().map(|volume| volume.text("name"))),
        CLIENT,
        "Volume names must be unique."
    );
    for container in containers {
        check_container(body, container)?;
        check_health_check(&container["healthCheck"])?;
        check_dependencies(containers, container)?;
    }
    check_ports(body)?;
    check_awsvpc(body)?;
    check_windows(body)?;
    for (key, total) in [("cpu", "cpu"), ("memoryReservation", "memory")] {
        let sum: i64 = containers.iter().filter_map(|container| container.int(key)).sum();
        require!(
            body.int(total).is_none_or(|total| sum <= total),
            CLIENT,
            "The sum of the containers' '{key}' values must not be greater than the task '{total}' value."
        );
    }
    let storage = body["ephemeralStorage"].int("sizeInGiB");
    require!(
        storage.is_none_or(|size| (21..=200).contains(&size)),
        CLIENT,
        "EphemeralStorage size should be between 21 and 200 GiB."
    );
    let requires = body.texts("requiresCompatibilities");
    require!(
        !requires.contains(&"EXTERNAL") || body["networkMode"] != "awsvpc",
        CLIENT,
        "The network mode 'awsvpc' is not supported for EXTERNAL."
    );
    if requires.contains(&"FARGATE") {
        check_fargate(body)?;
    }
    Ok(())
}

pub fn compatibilities(body: &Value) -> &'static [&'static str] {
    match body.text("networkMode") {
        "awsvpc" | "host" if body.texts("requiresCompatibilities").contains(&"MANAGED_INSTANCES") => {
            &["EC2", "MANAGED_INSTANCES"]
        }
        "awsvpc" if check_fargate(body).is_ok() => &["EC2", "FARGATE"],
        "awsvpc" => &["EC2"],
        _ => &["EXTERNAL", "EC2"],
    }
}

fn distinct<T: Ord>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.all(|item| seen.insert(item))
}

fn check_container(body: &Value, container: &Value) -> Result<()> {
    let name = container.text("name");
    require!(is_name(name, 255, "_-"), CLIENT, "Container.name contains invalid characters or is empty.");
    require!(!container.text("image").is_empty(), CLIENT, "Container.image should not be null or empty.");
    require!(is_name(container.text("image"), 512, "_-:./#@"), CLIENT, "Container.image contains invalid characters.");
    let (limit, reservation) = (container.int("memory"), container.int("memoryReservation"));
    require!(
        body.has("memory") || limit.or(reservation).is_some(),
        CLIENT,
        "Invalid setting for container '{name}'. At least one of 'memory' or 'memoryReservation' must be specified."
    );
    require!(
        limit.is_none() || reservation <= limit,
        CLIENT,
        "Invalid setting for container '{name}'. 'memory' must be greater than or equal to 'memoryReservation'."
    );
    require!(
        !body.has("memory") || limit <= body.int("memory"),
        CLIENT,
        "The 'memory' setting for container '{name}' is greater than for the task."
    );
    let needs_role = !container.list("secrets").is_empty()
        || container.has("repositoryCredentials")
        || !container["logConfiguration"].list("secretOptions").is_empty();
    require!(
        !needs_role || body.has("executionRoleArn"),
        CLIENT,
        "When you are specifying container secrets, you must also specify a value for 'executionRoleArn'."
    );
    let variables = container.list("environment");
    require!(
        variables.iter().all(|variable| !variable.text("name").is_empty()),
        CLIENT,
        "Environment variable name cannot be null or blank."
    );
    for secret in container.list("secrets") {
        require!(
            variables.iter().all(|variable| variable["name"] != secret["name"]),
            CLIENT,
            "The secret name must be unique and not shared with any new or existing environment variables set on the container, such as '{}'.",
            secret.text("name")
        );
    }
    for volume in container.list("mountPoints").iter().map(|mount| mount.text("sourceVolume")) {
        require!(
            body.list("volumes").iter().any(|known| known["name"] == volume),
            CLIENT,
            "Unknown volume '{volume}'."
        );
    }
    let logging = &container["logConfiguration"];
    let complete = ["awslogs-group", "awslogs-region"].iter().all(|option| logging["options"].has(option));
    require!(
        logging["logDriver"] != "awslogs" || complete,
        CLIENT,
        "Log driver awslogs requires options: awslogs-region, awslogs-group"
    );
    let has_router = body.list("containerDefinitions").iter().any(|other| other.has("firelensConfiguration"));
    require!(
        logging["logDriver"] != "awsfirelens" || has_router,
        CLIENT,
        "When awsfirelens log driver is specified in log configuration, a firelens configuration object must be configured for the container."
    );
    Ok(())
}

fn check_health_check(check: &Value) -> Result<()> {
    require!(
        check.is_null() || !check.list("command").is_empty(),
        CLIENT,
        "You must specify a health check command for the container."
    );
    for (key, allowed) in [("interval", 5..=300), ("timeout", 2..=60), ("retries", 1..=10), ("startPeriod", 0..=300)] {
        require!(
            check.int(key).is_none_or(|value| allowed.contains(&value)),
            CLIENT,
            "Health check {key} must be between {} and {}.",
            allowed.start(),
            allowed.end()
        );
    }
    Ok(())
}

fn check_dependencies(containers: &[Value], container: &Value) -> Result<()> {
    for dependency in container.list("dependsOn") {
        let other = containers
            .iter()
            .find(|other| other["name"] == dependency["containerName"] && other["name"] != container["name"]);
        require!(
            other.is_some(),
            CLIENT,
            "Cannot depend on container '{}' because it does not exist.",
            dependency.text("containerName")
        );
        match dependency.text("condition") {
            "HEALTHY" => require!(
                other.is_some_and(|other| other.has("healthCheck")),
                CLIENT,
                "A dependency container with HEALTHY condition must have health check configured."
            ),
            "SUCCESS" | "COMPLETE" => require!(
                other.is_some_and(|other| !other.flag("essential")),
                CLIENT,
                "A dependency container with SUCCESS or COMPLETE condition cannot be an essential container."
            ),
            _ => {}
        }
    }
    Ok(())
}

fn check_ports(body: &Value) -> Result<()> {
    let mappings: Vec<_> =
        body.list("containerDefinitions").iter().flat_map(|container| container.list("portMappings")).collect();
    let binds_directly = matches!(body.text("networkMode"), "awsvpc" | "host");
    for mapping in &mappings {
        let valid = mapping.has("containerPortRange")
            || mapping.int("containerPort").is_some_and(|port| (1..=65_535).contains(&port));
        require!(valid, CLIENT, "Invalid 'containerPort' setting.");
        require!(
            !binds_directly || mapping["hostPort"] == mapping["containerPort"],
            CLIENT,
            "When networkMode={}, the host ports and container ports in port mappings must match.",
            body.text("networkMode")
        );
        let well_named = |name: &str| is_name(name, 64, "_-") && name == name.to_lowercase() && !name.starts_with('-');
        require!(
            mapping.maybe("name").is_none_or(well_named),
            CLIENT,
            "Port mapping name contains invalid characters."
        );
    }
    require!(
        distinct(mappings.iter().filter_map(|mapping| mapping.maybe("name"))),
        CLIENT,
        "Port mapping names must be unique within a task."
    );
    let host_ports = mappings
        .iter()
        .filter_map(|mapping| Some((mapping.int("hostPort").filter(|port| *port != 0)?, mapping.text("protocol"))));
    require!(distinct(host_ports), CLIENT, "A host port is used multiple times in task.");
    Ok(())
}
