//! Checks a rule's conditions and actions, and puts them in the form in which they read back.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{INVALID, TargetGroup, logins};
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, is_name, items_mut},
    state::Scope,
};

pub fn conditions(requested: &[Value]) -> Result<Vec<Value>> {
    require!(!requested.is_empty(), INVALID, "A condition must be specified");
    let mut conditions = requested.to_vec();
    let mut fields = BTreeSet::new();
    let (mut count, mut wildcards) = (0, 0);
    for condition in &mut conditions {
        let field = condition.text("Field").to_owned();
        let (key, punctuation) = match field.as_str() {
            "host-header" => ("HostHeaderConfig", Some("-.*?")),
            "path-pattern" => ("PathPatternConfig", Some("_-.$/~\"'@:+&*?")),
            "http-header" => ("HttpHeaderConfig", None),
            "http-request-method" => ("HttpRequestMethodConfig", None),
            "query-string" => ("QueryStringConfig", None),
            "source-ip" => ("SourceIpConfig", None),
            _ => refuse!(INVALID, "Condition field '{field}' is not valid"),
        };
        if let Some(punctuation) = punctuation {
            require!(fields.insert(key), INVALID, "A rule can only have one '{field}' condition");
            require!(
                condition.list("Values").is_empty() || !condition.has(key),
                INVALID,
                "You cannot provide both Values and '{key}' for a condition of type '{field}'"
            );
            require!(
                condition.list("Values").len() <= 1,
                INVALID,
                "The '{field}' field contains too many values; the limit is '1'"
            );
            condition.or_default(key, json!({"Values": condition["Values"]}));
            condition["Values"] = condition[key]["Values"].clone();
            let mut seen = BTreeSet::new();
            for value in condition.texts("Values") {
                require!(
                    is_name(value, 128, punctuation),
                    INVALID,
                    "Condition value '{value}' contains a character that is not valid, or is longer than 128 characters"
                );
                require!(seen.insert(value), INVALID, "Condition values cannot contain duplicates");
            }
        }
        let is_repeatable = punctuation.is_some() || matches!(field.as_str(), "http-header" | "query-string");
        require!(is_repeatable || fields.insert(key), INVALID, "A rule can only have one '{field}' condition");
        require!(
            !condition[key].text("HttpHeaderName").eq_ignore_ascii_case("host"),
            INVALID,
            "The Host header can be matched only by a host-header condition"
        );
        condition.or_default("Values", json!([]));
        let values = condition[key].list("Values");
        require!(!values.is_empty(), INVALID, "A condition value must be specified");
        require!(values.len() <= 3, INVALID, "A condition can only have '3' values");
        count += values.len();
        wildcards += values.iter().map(|value| value.to_string().matches(['*', '?']).count()).sum::<usize>();
    }
    require!(count <= 5, INVALID, "A rule can only have '5' condition values");
    require!(wildcards <= 6, INVALID, "A rule can only have '6' wildcards");
    Ok(conditions)
}

/// `replaced` is the rule whose actions these take the place of, if any.
pub fn actions(
    scope: &Scope,
    balancer: &str,
    listener: &Value,
    replaced: &str,
    requested: &[Value],
) -> Result<Vec<Value>> {
    let routing = requested.iter().filter(|action| !logins::is_login(action));
    require!(routing.count() == 1, INVALID, "Exactly one forward, redirect or fixed-response action must be specified");
    let mut actions = requested.to_vec();
    actions.sort_by_key(|action| action.int("Order"));
    require!(
        matches!(&actions[..], [_])
            || matches!(&actions[..], [first, last] if logins::is_login(first) && first.has("Order") && first["Order"] != last["Order"]),
        INVALID,
        "A rule can have one authentication action, which must be ordered before its last action"
    );
    require!(
        !scope.elb.balancer(balancer)?.is_network() || actions[0]["Type"] == "forward",
        "InvalidLoadBalancerAction",
        "A network load balancer supports only forward actions"
    );
    for action in &mut actions {
        match action.text("Type") {
            "forward" => {
                complete_forward(action)?;
                check_groups(scope, balancer, listener, replaced, action["ForwardConfig"].list("TargetGroups"))?;
                check_stickiness(scope, &action["ForwardConfig"])?;
            }
            "redirect" => complete_redirect(&mut action["RedirectConfig"], listener)?,
            "fixed-response" => {
                let status = action["FixedResponseConfig"].int("StatusCode");
                require!(
                    matches!(status, Some(200..300 | 400..600)),
                    INVALID,
                    "The status code of a fixed response must be 2XX, 4XX or 5XX"
                );
            }
            _ if logins::is_login(action) => {
                logins::complete(action, listener, scope.elb.rules.get(replaced).map_or(&[], |rule| &rule.actions))?;
            }
            other => refuse!(INVALID, "Action type '{other}' is not valid"),
        }
    }
    Ok(actions)
}

/// A forward to one group reads back in both of its forms; a weighted one loses `TargetGroupArn`.
fn complete_forward(action: &mut Value) -> Result<()> {
    let single = action["TargetGroupArn"].clone();
    require!(
        !single.is_null() || !action["ForwardConfig"].list("TargetGroups").is_empty(),
        INVALID,
        "A target group ARN must be specified"
    );
    action.or_default("ForwardConfig", json!({"TargetGroups": [{"TargetGroupArn": single}]}));
    action["ForwardConfig"].or_default("TargetGroupStickinessConfig", json!({"Enabled": "false"}));
    items_mut(&mut action["ForwardConfig"], "TargetGroups").for_each(|group| group.or_default("Weight", "1"));
    let only = match action["ForwardConfig"].list("TargetGroups") {
        [only] => only["TargetGroupArn"].clone(),
        _ => Value::Null,
    };
    require!(
        single.is_null() || single == only,
        INVALID,
        "The TargetGroupArn and the ForwardConfig must name the same single target group"
    );
    if !only.is_null() {
        action["TargetGroupArn"] = only;
    }
    Ok(())
}

fn check_groups(scope: &Scope, balancer: &str, listener: &Value, replaced: &str, groups: &[Value]) -> Result<()> {
    require!(groups.len() <= 5, INVALID, "An action can forward to at most 5 target groups");
    let (mut arns, mut versions, mut is_any_new) = (BTreeSet::new(), BTreeSet::new(), false);
    for entry in groups {
        let arn = entry.text("TargetGroupArn");
        let group = scope.elb.group(arn)?;
        require!(arns.insert(arn), INVALID, "Target group '{arn}' is specified more than once");
        require!(
            entry.int("Weight").is_some_and(|weight| (0..=999).contains(&weight)),
            INVALID,
            "A target group's weight must be between 0 and 999"
        );
        require!(
            group.balancer().is_none_or(|user| user == balancer),
            "TargetGroupAssociationLimit",
            "The following target groups cannot be associated with more than one load balancer: {arn}"
        );
        require!(
            group.description["VpcId"] == scope.elb.balancer(balancer)?.description["VpcId"],
            "InvalidConfigurationRequest",
            "The following target groups are in a different VPC than load balancer '{balancer}': {arn}"
        );
        require!(
            fits(listener, group),
            "IncompatibleProtocols",
            "The listener and the following target groups have incompatible protocols: {arn}"
        );
        versions.extend(group.description.maybe("ProtocolVersion"));
        is_any_new |= group.users.is_empty();
    }
    require!(
        listener["Protocol"] == "HTTPS" || versions.iter().all(|version| *version == "HTTP1"),
        "InvalidLoadBalancerAction",
        "Listener protocol 'HTTP' is not supported with a target group with the protocol-version HTTP2 or GRPC"
    );
    if is_any_new {
        let others = scope.elb.rules_of(balancer).filter(|(arn, _)| *arn != replaced);
        arns.extend(others.flat_map(|(_, rule)| &rule.forwards).map(|(group, _)| group.as_str()));
        require!(
            arns.len() <= scope.settings.target_groups_per_load_balancer,
            "TooManyUniqueTargetGroupsPerLoadBalancer",
            "You've reached the limit on the number of unique target groups per load balancer across all listeners"
        );
    }
    Ok(())
}

pub fn fits(listener: &Value, group: &TargetGroup) -> bool {
    matches!(
        (listener.text("Protocol"), group.description.text("Protocol")),
        ("HTTP" | "HTTPS", "HTTP" | "HTTPS")
            | ("TCP", "TCP" | "TCP_UDP")
            | ("TLS", "TCP" | "TLS")
            | ("UDP", "UDP" | "TCP_UDP")
            | ("TCP_UDP", "TCP_UDP")
    )
}

fn check_stickiness(scope: &Scope, forward: &Value) -> Result<()> {
    let groups = forward.list("TargetGroups");
    let is_sticky = |entry: &Value| {
        scope
            .elb
            .group(entry.text("TargetGroupArn"))
            .is_ok_and(|it| it.attributes.get("stickiness.enabled").is_some_and(|value| value == "true"))
    };
    require!(
        groups.len() < 2 || !groups.iter().any(is_sticky) || forward["TargetGroupStickinessConfig"].flag("Enabled"),
        INVALID,
        "You must enable group stickiness on a rule if a target group in it has target stickiness enabled"
    );
    Ok(())
}

pub fn transforms(requested: &[Value]) -> Result<Vec<Value>> {
    for transform in requested {
        require!(
            transform["Type"] == "url-rewrite" && requested.len() == 1,
            INVALID,
            "A rule can have one url-rewrite"
        );
        let [rewrite] = transform["UrlRewriteConfig"].list("Rewrites") else {
            refuse!(INVALID, "A transform must have exactly one rewrite")
        };
        require!(regex::Regex::new(rewrite.text("Regex")).is_ok(), INVALID, "The regular expression is not valid");
    }
    Ok(requested.to_vec())
}

fn complete_redirect(redirect: &mut Value, listener: &Value) -> Result<()> {
    require!(
        matches!(redirect.text("StatusCode"), "HTTP_301" | "HTTP_302"),
        INVALID,
        "The status code of a redirect must be HTTP_301 or HTTP_302"
    );
    let unchanged = [("Protocol", "#{protocol}"), ("Port", "#{port}"), ("Host", "#{host}"), ("Path", "/#{path}")];
    for (key, default) in unchanged {
        redirect.or_default(key, default);
    }
    redirect.or_default("Query", "#{query}");
    let is_loop = unchanged.iter().all(|(key, default)| redirect[key] == *default || redirect[key] == listener[key]);
    require!(
        !is_loop,
        "InvalidLoadBalancerAction",
        "The redirect configuration is not valid because it creates a loop"
    );
    require!(
        listener["Protocol"] != "HTTPS" || redirect["Protocol"] != "HTTP",
        "InvalidLoadBalancerAction",
        "You cannot redirect HTTPS to HTTP"
    );
    Ok(())
}
