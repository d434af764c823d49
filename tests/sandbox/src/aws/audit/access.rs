//! What roles and security groups allow.

use std::{collections::BTreeMap, fmt, net::Ipv4Addr};

use serde_json::{Value, json};

use super::View;
use crate::aws::{
    ec2::rules::{Peer, Port, Rule, covers_address},
    json::{Fields, last_segment},
    policy,
};

pub struct Role<'a> {
    pub name: &'a str,
    pub tags: &'a BTreeMap<String, String>,
    pub boundary: Option<&'a str>,
    /// The ARNs of its managed policies.
    pub attached: &'a [String],
    /// Those of all its inline policies.
    pub statements: Vec<Value>,
}

impl Role<'_> {
    /// By its inline policies alone.
    pub fn allows(&self, action: &str, resource: &str) -> bool {
        policy_allows(&self.statements, action, resource)
    }
}

/// Whether these statements allow a request that has no condition keys.
pub fn policy_allows(statements: &[Value], action: &str, resource: &str) -> bool {
    policy::allows(&json!({"Statement": statements}), action, resource)
}

/// An inbound rule.
pub struct Ingress<'a> {
    pub protocol: &'a str,
    pub ports: (i64, i64),
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Or a prefix list.
    Range(&'a str),
    Group(&'a str),
}

impl fmt::Display for Ingress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Source::Range(source) | Source::Group(source)) = self.source;
        write!(f, "{} {}-{} from {source}", self.protocol, self.ports.0, self.ports.1)
    }
}

impl<'a> View<'a> {
    pub fn roles(&self) -> Vec<Role<'a>> {
        let roles = self.scope.roles.0.values().map(|role| Role {
            name: last_segment(role.arn()),
            tags: &role.tags,
            boundary: role.boundary.as_deref(),
            attached: &role.attached,
            statements: role.inline.values().flat_map(|document| policy::statements(document)).collect(),
        });
        roles.collect()
    }

    /// Their ids.
    pub fn security_groups(&self) -> Vec<&'a str> {
        self.scope.ec2.groups.keys().map(String::as_str).collect()
    }

    pub fn ingress(&self, group: &str) -> Vec<Ingress<'a>> {
        let describe = |rule: &'a Rule| {
            let source = match &rule.peer {
                Peer::Group(id) => Source::Group(id),
                Peer::Ipv4(range) | Peer::Ipv6(range) | Peer::PrefixList(range) => Source::Range(range),
            };
            Ingress { protocol: &rule.protocol, ports: rule.ports, source }
        };
        self.inbound_rules(group).map(describe).collect()
    }

    /// The DNS name of a load balancer that has this security group.
    pub fn balancer_behind(&self, group: &str) -> Option<&'a str> {
        let mut balancers = self.scope.elb.balancers.values();
        balancers.find(|it| it.network.groups.iter().any(|id| id == group)).map(|it| it.description.text("DNSName"))
    }

    /// Whether one of these groups lets a connection in from an address.
    pub(super) fn admits(&self, groups: &[String], client: Ipv4Addr, port: Port) -> bool {
        let fits =
            |rule: &Rule| rule.has_port(port) && matches!(&rule.peer, Peer::Ipv4(it) if covers_address(it, client));
        groups.iter().any(|group| self.inbound_rules(group).any(fits))
    }

    fn inbound_rules(&self, group: &str) -> impl Iterator<Item = &'a Rule> + use<'a> {
        self.scope.ec2.groups.get(group).into_iter().flat_map(|group| &group.rules).filter(|rule| !rule.egress)
    }
}
