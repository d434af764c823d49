//! The attributes of load balancers and target groups.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::INVALID;
use crate::aws::{
    error::{Result, refuse, require},
    json::Fields,
    state::Scope,
    tags::{self, Tags},
};

pub enum Allowed {
    Any,
    Number(RangeInclusive<u32>),
    OneOf(&'static [&'static str]),
}

use Allowed::{Any, Number, OneOf};

const SWITCH: Allowed = OneOf(&["true", "false"]);

/// A key, its default and what it can be set to.
type Attribute = (&'static str, &'static str, Allowed);

const OF_BALANCER: &[Attribute] = &[
    ("access_logs.s3.bucket", "", Any),
    ("access_logs.s3.enabled", "false", SWITCH),
    ("access_logs.s3.prefix", "", Any),
    ("client_keep_alive.seconds", "3600", Number(60..=604_800)),
    ("connection_logs.s3.bucket", "", Any),
    ("connection_logs.s3.enabled", "false", SWITCH),
    ("connection_logs.s3.prefix", "", Any),
    ("deletion_protection.enabled", "false", SWITCH),
    ("health_check_logs.s3.bucket", "", Any),
    ("health_check_logs.s3.enabled", "false", SWITCH),
    ("health_check_logs.s3.prefix", "", Any),
    ("idle_timeout.timeout_seconds", "60", Number(1..=4000)),
    ("ipv6.deny_all_igw_traffic", "false", SWITCH),
    ("load_balancing.cross_zone.enabled", "true", OneOf(&["true"])),
    ("routing.http.desync_mitigation_mode", "defensive", OneOf(&["monitor", "defensive", "strictest"])),
    ("routing.http.drop_invalid_header_fields.enabled", "false", SWITCH),
    ("routing.http.preserve_host_header.enabled", "false", SWITCH),
    ("routing.http.x_amzn_tls_version_and_cipher_suite.enabled", "false", SWITCH),
    ("routing.http.xff_client_port.enabled", "false", SWITCH),
    ("routing.http.xff_header_processing.mode", "append", OneOf(&["append", "preserve", "remove"])),
    ("routing.http2.enabled", "true", SWITCH),
    ("waf.fail_open.enabled", "false", SWITCH),
    ("zonal_shift.config.enabled", "false", SWITCH),
];

const OF_TARGET_GROUP: &[Attribute] = &[
    ("deregistration_delay.timeout_seconds", "300", Number(0..=3600)),
    (
        "load_balancing.algorithm.type",
        "round_robin",
        OneOf(&["round_robin", "least_outstanding_requests", "weighted_random"]),
    ),
    (
        "load_balancing.cross_zone.enabled",
        "use_load_balancer_configuration",
        OneOf(&["true", "false", "use_load_balancer_configuration"]),
    ),
    ("slow_start.duration_seconds", "0", Number(0..=900)),
    ("stickiness.app_cookie.cookie_name", "", Any),
    ("stickiness.app_cookie.duration_seconds", "86400", Number(1..=604_800)),
    ("stickiness.enabled", "false", SWITCH),
    ("stickiness.lb_cookie.duration_seconds", "86400", Number(1..=604_800)),
    ("stickiness.type", "lb_cookie", OneOf(&["lb_cookie", "app_cookie"])),
];

const OF_NETWORK_BALANCER: &[Attribute] = &[
    ("access_logs.s3.bucket", "", Any),
    ("access_logs.s3.enabled", "false", SWITCH),
    ("access_logs.s3.prefix", "", Any),
    ("deletion_protection.enabled", "false", SWITCH),
    ("dns_record.client_routing_policy", "any_availability_zone", Any),
    ("ipv6.deny_all_igw_traffic", "false", SWITCH),
    ("load_balancing.cross_zone.enabled", "false", SWITCH),
    ("zonal_shift.config.enabled", "false", SWITCH),
];

const OF_NETWORK_TARGET_GROUP: &[Attribute] = &[
    ("deregistration_delay.connection_termination.enabled", "false", SWITCH),
    ("deregistration_delay.timeout_seconds", "300", Number(0..=3600)),
    ("preserve_client_ip.enabled", "false", SWITCH),
    ("proxy_protocol_v2.enabled", "false", SWITCH),
    ("stickiness.enabled", "false", SWITCH),
    ("stickiness.type", "source_ip", OneOf(&["source_ip"])),
];

pub fn of_balancer(is_network: bool) -> &'static [Attribute] {
    if is_network { OF_NETWORK_BALANCER } else { OF_BALANCER }
}

pub fn of_target_group(is_network: bool) -> &'static [Attribute] {
    if is_network { OF_NETWORK_TARGET_GROUP } else { OF_TARGET_GROUP }
}

pub fn defaults(known: &[Attribute]) -> Tags {
    known.iter().map(|(key, default, _)| ((*key).to_owned(), (*default).to_owned())).collect()
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let attributes = match params.maybe("TargetGroupArn") {
        Some(arn) => &scope.elb.group(arn)?.attributes,
        None => &scope.elb.balancer(params.text("LoadBalancerArn"))?.attributes,
    };
    Ok(json!({"Attributes": tags::upper(attributes)}))
}

pub fn modify(scope: &mut Scope, params: &Value) -> Result {
    let (attributes, known) = match params.maybe("TargetGroupArn") {
        Some(arn) => {
            let group = scope.elb.group_mut(arn)?;
            let known = of_target_group(group.is_network());
            (&mut group.attributes, known)
        }
        None => {
            let balancer = scope.elb.balancer_mut(params.text("LoadBalancerArn"))?;
            let known = of_balancer(balancer.is_network());
            (&mut balancer.attributes, known)
        }
    };
    let mut changed = attributes.clone();
    for (key, value) in tags::parse(&params["Attributes"]) {
        let Some((.., allowed)) = known.iter().find(|(name, ..)| *name == key) else {
            refuse!(INVALID, "The attribute key '{key}' is not recognized")
        };
        let is_valid = match allowed {
            Any => value.len() <= 1024,
            Number(range) => value.parse().is_ok_and(|number| range.contains(&number)),
            OneOf(choices) => choices.iter().any(|choice| choice.eq_ignore_ascii_case(&value)),
        };
        require!(is_valid, INVALID, "The value '{value}' is not valid for the attribute '{key}'");
        changed.insert(key, value);
    }
    for logs in changed.keys().filter_map(|key| key.strip_suffix(".s3.enabled")) {
        require!(
            changed[&format!("{logs}.s3.enabled")] != "true" || !changed[&format!("{logs}.s3.bucket")].is_empty(),
            INVALID,
            "The value of '{logs}.s3.bucket' cannot be empty"
        );
    }
    check_exclusions(&changed)?;
    *attributes = changed;
    describe(scope, params)
}

fn check_exclusions(attributes: &Tags) -> Result<()> {
    let value = |key: &str| attributes.get(key).map(String::as_str);
    let (algorithm, slow_start) = (value("load_balancing.algorithm.type"), value("slow_start.duration_seconds"));
    let slow_start: u32 = slow_start.and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
    require!(!(1..30).contains(&slow_start), INVALID, "The slow start duration must be 0, or from 30 to 900 seconds");
    require!(
        slow_start == 0 || algorithm == Some("round_robin"),
        "InvalidConfigurationRequest",
        "Slow start is supported only with the round robin algorithm"
    );
    require!(
        algorithm != Some("weighted_random") || value("stickiness.enabled") != Some("true"),
        "InvalidConfigurationRequest",
        "Stickiness is not supported with the weighted random algorithm"
    );
    Ok(())
}
