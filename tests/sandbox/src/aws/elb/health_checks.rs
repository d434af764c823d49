//! The settings of a target group's health check, and what they mean.

use std::time::Duration;

use serde_json::Value;

use super::{Health, INVALID, TargetGroup, target_groups::is_network};
use crate::aws::{
    error::{Result, require},
    json::Fields,
};

impl TargetGroup {
    /// In AWS's time, how long checks must agree before a target has this health.
    pub fn time_to_become(&self, health: &Health) -> Duration {
        let threshold = if *health == Health::Healthy { "HealthyThresholdCount" } else { "UnhealthyThresholdCount" };
        let number = |key| self.description.int(key).unwrap_or(0) as u64;
        Duration::from_secs(number(threshold) * number("HealthCheckIntervalSeconds"))
    }

    /// Whether a check passes with this HTTP status. Under gRPC, 200 stands for the code that the check expects.
    pub fn accepts_status(&self, status: u16) -> bool {
        self.description["HealthCheckProtocol"] == "TCP"
            || self.description["Matcher"].maybe("HttpCode").unwrap_or("200").split(',').any(|codes| {
                let (first, last) = codes.split_once('-').unwrap_or((codes, codes));
                first.parse().is_ok_and(|first: u16| first <= status)
                    && last.parse().is_ok_and(|last: u16| status <= last)
            })
    }
}

pub fn validate(group: &Value) -> Result<()> {
    for (key, allowed) in [
        ("Port", 1..=65_535),
        ("HealthCheckIntervalSeconds", 5..=300),
        ("HealthCheckTimeoutSeconds", 2..=120),
        ("HealthyThresholdCount", 2..=10),
        ("UnhealthyThresholdCount", 2..=10),
    ] {
        require!(
            group.int(key).is_none_or(|value| allowed.contains(&value)),
            INVALID,
            "{key} must be between {} and {}",
            allowed.start(),
            allowed.end()
        );
    }
    require!(
        group.int("HealthCheckTimeoutSeconds") < group.int("HealthCheckIntervalSeconds"),
        INVALID,
        "Health check timeout must be smaller than the interval"
    );
    let (protocol, is_network) = (group.text("HealthCheckProtocol"), is_network(group));
    require!(
        matches!(protocol, "HTTP" | "HTTPS") || protocol == "TCP" && is_network,
        INVALID,
        "Health check protocol '{protocol}' is not supported for this target group"
    );
    require!(!is_network || !group.has("ProtocolVersion"), INVALID, "The protocol version is only for HTTP and HTTPS");
    if protocol == "TCP" {
        let is_bare = !group.has("HealthCheckPath") && !group.has("Matcher");
        require!(
            is_bare,
            "InvalidConfigurationRequest",
            "Health check paths and matchers are not supported for TCP health checks"
        );
        return Ok(());
    }
    let path = group.text("HealthCheckPath");
    require!(
        path.starts_with('/') && path.len() <= 1024 && path.chars().all(|c| c.is_ascii_graphic()),
        INVALID,
        "Health check path '{path}' must begin with a '/' character and can only contain printable ASCII characters, without spaces"
    );
    let (key, allowed) = match group.text("ProtocolVersion") {
        "GRPC" => ("GrpcCode", 0..=99),
        _ if is_network => ("HttpCode", 200..=599),
        _ => ("HttpCode", 200..=499),
    };
    let mut codes = group["Matcher"].text(key).split([',', '-']);
    require!(
        codes.all(|code| code.parse().is_ok_and(|code: u32| allowed.contains(&code))),
        INVALID,
        "Health check matcher must have a {key} between {} and {}",
        allowed.start(),
        allowed.end()
    );
    Ok(())
}
