//! What one rule of a load balancer makes of an imagined request.

use std::net::IpAddr;

use ipnet::IpNet;
use regex::Regex;
use serde_json::Value;
use wildmatch::WildMatch;

use super::Request;
use crate::aws::{elb::Rule, json::Fields};

pub fn matches(rule: &Rule, request: &Request) -> bool {
    rule.conditions.iter().all(|condition| holds(condition, request))
}

fn holds(condition: &Value, request: &Request) -> bool {
    let any = |config: &str, is_met: &dyn Fn(&str) -> bool| {
        condition[config].list("Values").iter().filter_map(Value::as_str).any(is_met)
    };
    let fits_any_case = |pattern: &str, text: &str| fits(&pattern.to_lowercase(), &text.to_lowercase());
    match condition.text("Field") {
        "host-header" => any("HostHeaderConfig", &|pattern| fits(pattern, &request.host)),
        "path-pattern" => any("PathPatternConfig", &|pattern| fits(pattern, &request.path)),
        "http-request-method" => any("HttpRequestMethodConfig", &|method| method == request.method),
        "source-ip" => any("SourceIpConfig", &|range| {
            range.parse::<IpNet>().is_ok_and(|range| range.contains(&IpAddr::V4(request.client)))
        }),
        "http-header" => request.headers.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case(condition["HttpHeaderConfig"].text("HttpHeaderName"))
                && any("HttpHeaderConfig", &|pattern| fits_any_case(pattern, value))
        }),
        _ => request.query.iter().any(|(key, value)| {
            let mut pairs = condition["QueryStringConfig"].list("Values").iter();
            pairs.any(|it| fits_any_case(it.maybe("Key").unwrap_or("*"), key) && fits_any_case(it.text("Value"), value))
        }),
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    pattern == text || pattern.contains(['*', '?']) && WildMatch::new(pattern).matches(text)
}

fn last_action(rule: &Rule) -> &Value {
    rule.actions.last().unwrap_or(&Value::Null)
}

/// For a redirect that leads back to the same load balancer with the same request.
pub fn port_redirected_to(rule: &Rule) -> Option<i64> {
    let redirect = &last_action(rule)["RedirectConfig"];
    redirect.int("Port").filter(|_| redirect["Host"] == "#{host}" && redirect["Path"] == "/#{path}")
}

/// None if it forwards.
pub fn answer(rule: &Rule, listener: &Value, request: &Request) -> Option<String> {
    let (redirect, response) = (&last_action(rule)["RedirectConfig"], &last_action(rule)["FixedResponseConfig"]);
    if let Some(status) = response.maybe("StatusCode") {
        return Some(format!("{status} {}", response.text("MessageBody")).trim_end().to_owned());
    }
    let status = redirect.maybe("StatusCode")?.trim_start_matches("HTTP_");
    let [protocol, host, port, path] = ["Protocol", "Host", "Port", "Path"].map(|key| redirect.text(key));
    let location = format!("{}://{host}:{port}{path}", protocol.to_lowercase())
        .replace("#{protocol}", &listener.text("Protocol").to_lowercase())
        .replace("#{host}", &request.host)
        .replace("#{port}", listener.text("Port"))
        .replace("/#{path}", &request.path);
    Some(format!("{status} {location}"))
}

pub fn rewritten_path(rule: &Rule, request: &Request) -> Option<String> {
    let rewrite = &rule.transforms.first()?["UrlRewriteConfig"]["Rewrites"][0];
    Some(Regex::new(rewrite.text("Regex")).ok()?.replace(&request.path, rewrite.text("Replace")).into_owned())
}
