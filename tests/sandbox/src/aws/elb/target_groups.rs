//! Target groups and the health of their targets.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Balancer, Elb, INVALID, TAGS, attributes, check_name, health_checks, not_found};
use crate::aws::{
    ec2::{Ec2, Network},
    ecs::revision::Revision,
    error::{Result, require},
    json::{Fields, hex, merged},
    state::Scope,
    tags,
};

const FIXED: [&str; 6] = ["Protocol", "ProtocolVersion", "Port", "VpcId", "TargetType", "IpAddressType"];
const HEALTH_CHECK: [&str; 9] = [
    "HealthCheckEnabled",
    "HealthCheckIntervalSeconds",
    "HealthCheckPath",
    "HealthCheckPort",
    "HealthCheckProtocol",
    "HealthCheckTimeoutSeconds",
    "HealthyThresholdCount",
    "Matcher",
    "UnhealthyThresholdCount",
];

pub const ZONE_NOT_ENABLED: &str = "Target is in an Availability Zone that is not enabled for the load balancer";

#[derive(Clone, Default)]
pub struct TargetGroup {
    pub description: Value,
    pub attributes: tags::Tags,
    /// The rules that forward to it, at any weight, each with its load balancer.
    pub users: BTreeMap<String, String>,
    /// By task ARN.
    pub targets: BTreeMap<String, Target>,
}

#[derive(Clone)]
pub struct Target {
    /// An IP address or an instance's id.
    pub id: String,
    pub port: i64,
    pub health: Health,
    /// Since when its checks have disagreed with `health`.
    pub changing_since: Option<Instant>,
    pub revision: Arc<Revision>,
}

#[derive(Clone, PartialEq)]
pub enum Health {
    Initial,
    Healthy,
    Unhealthy {
        reason: String,
        description: String,
    },
    /// It is in a zone that the load balancer lacks.
    Unused,
    Draining,
}

impl TargetGroup {
    pub fn is_network(&self) -> bool {
        is_network(&self.description)
    }

    pub fn balancer(&self) -> Option<&str> {
        self.users.values().next().map(String::as_str)
    }

    /// In AWS's time.
    pub fn deregistration_delay(&self) -> Duration {
        let seconds = self.attributes.get("deregistration_delay.timeout_seconds").and_then(|value| value.parse().ok());
        Duration::from_secs(seconds.unwrap_or(300))
    }

    fn described(&self) -> Value {
        merged(&self.description, json!({"LoadBalancerArns": Vec::from_iter(self.balancer())}))
    }
}

impl Elb {
    pub(super) fn group(&self, arn: &str) -> Result<&TargetGroup> {
        Ok(self.groups.get(arn).ok_or_else(|| not_found("TargetGroup", arn))?)
    }

    pub(super) fn group_mut(&mut self, arn: &str) -> Result<&mut TargetGroup> {
        Ok(self.groups.get_mut(arn).ok_or_else(|| not_found("TargetGroup", arn))?)
    }

    /// The load balancer that checks a group's targets.
    pub fn balancer_of(&self, group: &str) -> Option<&Balancer> {
        Some(self.balancers.get(self.groups.get(group)?.balancer()?)?)
    }

    pub fn set_health(&mut self, group: &str, task: &str, health: Health, changing_since: Option<Instant>) {
        if let Some(target) = self.groups.get_mut(group).and_then(|group| group.targets.get_mut(task)) {
            target.health = health;
            target.changing_since = changing_since;
        }
    }

    /// Whether the group's load balancer gets through to a task, for traffic and for health checks.
    /// A task on an instance's own network has no groups that the sandbox knows of.
    pub fn reaches(&self, ec2: &Ec2, group: &str, task: &Network, port: i64) -> bool {
        let Some(group) = self.groups.get(group) else {
            return false;
        };
        let Some(balancer) = group.balancer().and_then(|arn| self.balancers.get(arn)) else {
            return false;
        };
        let traffic = (if group.description["Protocol"] == "UDP" { "udp" } else { "tcp" }, port);
        let checks = ("tcp", group.description.int("HealthCheckPort").unwrap_or(port));
        task.subnets.is_empty() || [traffic, checks].iter().all(|port| ec2.allows(&balancer.network, task, *port))
    }
}

pub fn is_network(settings: &Value) -> bool {
    matches!(settings.text("Protocol"), "TCP" | "TLS" | "UDP" | "TCP_UDP")
}

/// The settings that a create call asks for, with AWS's defaults.
fn settings(params: &Value) -> Value {
    let is_grpc = params["ProtocolVersion"] == "GRPC";
    let mut settings = json!({
        "TargetType": "instance",
        "IpAddressType": "ipv4",
        "HealthCheckEnabled": "true",
        "HealthCheckIntervalSeconds": "30",
        "HealthCheckPath": if is_grpc { "/AWS.ALB/healthcheck" } else { "/" },
        "HealthCheckPort": "traffic-port",
        "HealthCheckProtocol": params.maybe("Protocol").unwrap_or("HTTP"),
        "HealthCheckTimeoutSeconds": "5",
        "HealthyThresholdCount": "5",
        "UnhealthyThresholdCount": "2",
        "Matcher": if is_grpc { json!({"GrpcCode": "12"}) } else { json!({"HttpCode": "200"}) },
    });
    settings.copy(params, &FIXED);
    if is_network(params) {
        let checks = json!({"HealthCheckProtocol": "TCP", "HealthCheckTimeoutSeconds": "10"});
        settings = merged(&settings, checks);
        settings.unset("HealthCheckPath");
        settings.unset("Matcher");
    } else if settings.text("ProtocolVersion").is_empty() {
        settings["ProtocolVersion"] = "HTTP1".into();
    }
    change_health_check(&mut settings, params);
    settings
}

/// Only a check over HTTP has a path and a matcher.
fn change_health_check(settings: &mut Value, params: &Value) {
    match params.maybe("HealthCheckProtocol") {
        Some("TCP") => ["HealthCheckPath", "Matcher"].iter().for_each(|key| settings.unset(key)),
        Some(_) => {
            settings.or_default("HealthCheckPath", "/");
            settings.or_default("Matcher", json!({"HttpCode": "200-399"}));
        }
        None => {}
    }
    settings.copy(params, &HEALTH_CHECK);
}

pub fn create(scope: &mut Scope, params: &Value) -> Result {
    let name = params.text("Name");
    check_name(name)?;
    let tags = TAGS.check(&params["Tags"])?;
    let settings = settings(params);
    health_checks::validate(&settings)?;
    for key in ["Protocol", "Port", "VpcId"] {
        require!(settings.has(key), INVALID, "A value for {key} must be specified");
    }
    let vpc = settings.text("VpcId");
    require!(scope.ec2.vpc(vpc).is_ok(), INVALID, "The VPC ID '{vpc}' is not found");
    if let Some(existing) = scope.elb.groups.values().find(|group| group.description["TargetGroupName"] == name) {
        require!(
            FIXED.iter().chain(&HEALTH_CHECK).all(|key| existing.description[key] == settings[key]),
            "DuplicateTargetGroupName",
            "A target group with the same name '{name}' exists, but with different settings"
        );
        return Ok(json!({"TargetGroups": [existing.described()]}));
    }

    let arn = scope.place.arn("elasticloadbalancing", format!("targetgroup/{name}/{}", hex(16)));
    let group = TargetGroup {
        description: merged(&settings, json!({"TargetGroupArn": arn, "TargetGroupName": name})),
        attributes: attributes::defaults(attributes::of_target_group(is_network(&settings))),
        ..TargetGroup::default()
    };
    let reply = json!({"TargetGroups": [group.described()]});
    scope.tags.set(&arn, tags);
    scope.elb.groups.insert(arn, group.into());
    Ok(reply)
}

pub fn modify(scope: &mut Scope, params: &Value) -> Result {
    let group = scope.elb.group_mut(params.text("TargetGroupArn"))?;
    let mut description = group.description.clone();
    change_health_check(&mut description, params);
    health_checks::validate(&description)?;
    group.description = description;
    Ok(json!({"TargetGroups": [group.described()]}))
}

/// Deleting one that is not there succeeds.
pub fn delete(scope: &mut Scope, arn: &str) -> Result {
    require!(
        scope.elb.groups.get(arn).is_none_or(|group| group.users.is_empty()),
        "ResourceInUse",
        "Target group '{arn}' is currently in use by a listener or a rule"
    );
    scope.tags.forget(arn);
    scope.elb.groups.remove(arn);
    Ok(json!({}))
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let (arns, names, balancer) =
        (params.texts("TargetGroupArns"), params.texts("Names"), params.maybe("LoadBalancerArn"));
    let selectors = [!arns.is_empty(), !names.is_empty(), balancer.is_some()];
    require!(
        selectors.iter().filter(|given| **given).count() <= 1,
        INVALID,
        "Target group names, target group ARNs, and a load balancer ARN cannot be specified at the same time"
    );
    require!(arns.len() + names.len() <= 20, INVALID, "At most 20 target groups can be described at once");
    balancer.map(|arn| scope.elb.balancer(arn)).transpose()?;
    let all = scope.elb.groups.values().map(|group| &**group);
    let by_name = |name: &&str| {
        all.clone()
            .find(|group| group.description["TargetGroupName"] == *name)
            .ok_or_else(|| not_found("TargetGroup", name))
    };
    let mut found =
        arns.iter().map(|arn| scope.elb.group(arn)).chain(names.iter().map(by_name)).collect::<Result<Vec<_>>>()?;
    if found.is_empty() {
        found.extend(all.filter(|group| balancer.is_none() || group.balancer() == balancer));
    }
    Ok(json!({"TargetGroups": found.into_iter().map(TargetGroup::described).collect::<Value>()}))
}

pub fn describe_health(scope: &Scope, params: &Value) -> Result {
    let group = scope.elb.group(params.text("TargetGroupArn"))?;
    let asked = params.list("Targets");
    let targets = group
        .targets
        .values()
        .filter(|target| asked.is_empty() || asked.iter().any(|wanted| wanted["Id"] == target.id));
    let descriptions = targets.map(|target| {
        let (state, reason, description) = match &target.health {
            Health::Draining => ("draining", "Target.DeregistrationInProgress", "Target deregistration is in progress"),
            _ if group.users.is_empty() => ("unused", "Target.NotInUse", "Target group is not configured to receive traffic from the load balancer"),
            Health::Unused => ("unused", "Target.NotInUse", ZONE_NOT_ENABLED),
            Health::Initial => ("initial", "Elb.RegistrationInProgress", "Target registration is in progress"),
            Health::Unhealthy { reason, description } => ("unhealthy", reason.as_str(), description.as_str()),
            Health::Healthy => ("healthy", "", ""),
        };
        let health = if reason.is_empty() { json!({"State": state}) } else { json!({"State": state, "Reason": reason, "Description": description}) };
        let checked_port = group.description.int("HealthCheckPort").unwrap_or(target.port);
        json!({"Target": {"Id": target.id, "Port": target.port}, "HealthCheckPort": checked_port, "TargetHealth": health})
    });
    Ok(json!({"TargetHealthDescriptions": descriptions.collect::<Value>()}))
}
