//! Whom the operator's security groups admit, beside whom the specs ask them to.

use itertools::Itertools;
use sandbox::aws::audit::{Ingress, Source, View};

use super::addresses::{admitted_ports, balancer_spec, is_internal};
use super::grants::{Grant, Wanted};
use super::history::{Environment, Service};
use super::{ENVIRONMENT_TAG, Moment, declared_ports, owner, texts};
use crate::harness::*;

pub fn grants<'a>(moment: &Moment<'a>) -> Vec<Grant<'a>> {
    let (aws, history) = (moment.aws, moment.history);
    let mut grants = Vec::new();
    for group in aws.security_groups() {
        let Some(environment) = aws.tag(group, ENVIRONMENT_TAG).and_then(|name| history.environments.get(name)) else {
            continue;
        };
        let service = owner(aws, group).and_then(|name| history.services.get(name));
        for rule in aws.ingress(group) {
            let wanted = match service {
                Some(service) => Wanted::by_versions_of(service, |it| admits(aws, service, &it.spec, &rule)),
                None if environment.state["spec"]["suspend"] == true => Wanted::Now,
                None => wanted_by_balancer(aws, environment, group, &rule),
            };
            let holder = service.map_or("a load balancer", |it| &it.name);
            let description = format!("the security group {group} of {holder} admits {rule}");
            grants.push(Grant { description, service, wanted, objection: None });
        }
    }
    grants
}

fn admits(aws: &View, service: &Service, spec: &Value, rule: &Ingress) -> bool {
    let is_source = |from: &&Value| match rule.source {
        Source::Range(range) => from["cidr"] == range,
        Source::Group(id) => match from["service"]["name"].as_str() {
            Some(name) => {
                let namespace = from["service"]["namespace"].as_str().unwrap_or(service.namespace());
                owner(aws, id) == Some(&format!("{namespace}/{name}"))
            }
            None => from["securityGroupId"] == id,
        },
    };
    let opens = |from: &Value| {
        let (first, last) = rule.ports;
        if first == last && rule.protocol == "tcp" {
            // The proxy of Service Connect may take a port's calls on another.
            let is_proxy =
                |it: &Value| it["ingressPortOverride"].as_i64().map_or(first >= 20_000, |port| port == first);
            return admitted_ports(spec, from).contains(&(first as u16))
                || items(&spec["serviceConnect"]["services"]).iter().any(is_proxy);
        }
        declared_ports(spec)
            .any(|it| it["containerPortRange"] == format!("{first}-{last}") || it["containerPort"] == first)
    };
    if items(&spec["network"]["allowFrom"]).iter().filter(is_source).any(opens) {
        return true;
    }

    // A load balancer's group may be there before its load balancer, or after it.
    let is_balancer =
        |id| aws.balancer_behind(id).is_some() || aws.tag(id, ENVIRONMENT_TAG).is_some() && owner(aws, id).is_none();
    let is_port = |reference: &Value| {
        let mut named = declared_ports(spec).filter(|it| reference.is_null() || it["name"] == *reference);
        rule.ports.0 == rule.ports.1
            && (*reference == rule.ports.0 || named.any(|it| it["containerPort"] == rule.ports.0))
    };
    let uses_port = |route: &Value| is_port(&route["port"]) || route["healthCheck"].get("port").is_some_and(is_port);
    matches!(rule.source, Source::Group(id) if is_balancer(id)) && items(&spec["routes"]).iter().any(uses_port)
}

fn wanted_by_balancer(aws: &View, environment: &Environment, group: &str, rule: &Ingress) -> Wanted {
    let Source::Range(range) = rule.source else {
        return Wanted::Never;
    };
    if rule.ports.0 != rule.ports.1 || rule.ports.0 == 22 {
        return Wanted::Never;
    }
    let guarded = environment.balancers.iter().find(|(_, dns_name)| aws.balancer_behind(group) == Some(dns_name));
    let allows = |spec: &Value| {
        // Until status names its load balancer, the group may be that of any.
        let listed = items(&spec["loadBalancers"]).iter().map(|it| text(&it["name"])).chain(["public", "internal"]);
        let names = listed.filter(|name| guarded.is_none_or(|(guarded, _)| guarded == name));
        names.filter_map(|name| balancer_spec(spec, name)).any(|balancer| match items(&balancer["allowedCidrs"]) {
            [] => !is_internal(&balancer) || !range.ends_with("/0"),
            _ => texts(&balancer["allowedCidrs"]).contains(&range),
        })
    };
    Wanted::by(environment.versions.iter().filter(|it| allows(&it.spec)).map(|it| it.retired))
}
