//! Security group rules, and the traffic that they let through.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{Ec2, Network, filter, groups::PUNCTUATION, new_id, requested_tags};
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, is_name, merged},
    request::Request,
    state::Scope,
    tags,
};

const RULES_PER_DIRECTION: usize = 60;

/// `tcp` or `udp`, and a number.
pub type Port = (&'static str, i64);

#[derive(Clone)]
pub struct Rule {
    pub id: String,
    pub egress: bool,
    pub protocol: String,
    pub ports: (i64, i64),
    pub peer: Peer,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Peer {
    Ipv4(String),
    Ipv6(String),
    Group(String),
    PrefixList(String),
}

impl Peer {
    pub fn group(&self) -> Option<&str> {
        if let Self::Group(id) = self { Some(id) } else { None }
    }
}

impl Rule {
    pub fn all_traffic(egress: bool, peer: Peer) -> Self {
        Self { id: new_id("sgr"), egress, protocol: "-1".to_owned(), ports: (-1, -1), peer, description: None }
    }

    pub fn has_port(&self, (protocol, port): Port) -> bool {
        self.protocol == "-1" || self.protocol == protocol && (self.ports.0..=self.ports.1).contains(&port)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.egress, &self.protocol, self.ports, &self.peer)
            == (other.egress, &other.protocol, other.ports, &other.peer)
    }

    pub fn configuration(&self) -> Value {
        let peer = match &self.peer {
            Peer::Ipv4(cidr) => json!({"cidrIpv4": cidr}),
            Peer::Ipv6(cidr) => json!({"cidrIpv6": cidr}),
            Peer::Group(id) => json!({"referencedGroupInfo": {"groupId": id}}),
            Peer::PrefixList(id) => json!({"prefixListId": id}),
        };
        merged(
            &peer,
            json!({"isEgress": self.egress, "ipProtocol": self.protocol, "fromPort": self.ports.0, "toPort": self.ports.1, "description": self.description}),
        )
    }

    fn description(&self, scope: &Scope, group: &str) -> Value {
        merged(
            &self.configuration(),
            json!({"securityGroupRuleId": self.id, "groupId": group, "groupOwnerId": scope.place.account, "tagSet": tags::lower(scope.tags.of(&self.id))}),
        )
    }
}

impl Ec2 {
    /// Whether the groups at both ends let a connection through.
    pub fn allows(&self, from: &Network, to: &Network, port: Port) -> bool {
        self.has_rule(from, true, to, port) && self.has_rule(to, false, from, port)
    }

    fn has_rule(&self, own: &Network, egress: bool, peer: &Network, port: Port) -> bool {
        let rules = own.groups.iter().filter_map(|id| self.groups.get(id)).flat_map(|group| &group.rules);
        rules.filter(|rule| rule.egress == egress && rule.has_port(port)).any(|rule| match &rule.peer {
            Peer::Group(id) => peer.groups.contains(id),
            Peer::Ipv4(cidr) => {
                cidr == "0.0.0.0/0"
                    || peer
                        .subnets
                        .iter()
                        .filter_map(|id| self.subnets.get(id))
                        .all(|subnet| cidr.parse().is_ok_and(|range: Ipv4Net| range.contains(&subnet.cidr)))
            }
            Peer::Ipv6(_) | Peer::PrefixList(_) => false,
        })
    }
}

pub fn covers_address(range: &str, address: Ipv4Addr) -> bool {
    range.parse::<Ipv4Net>().is_ok_and(|range| range.contains(&address))
}

/// One rule for each peer of each permission.
fn requested(request: &Request) -> Result<Vec<Rule>> {
    let params = &request.params;
    let inline = params.has("IpProtocol").then(|| merged(params, json!({"IpRanges": [{"CidrIp": params["CidrIp"]}]})));
    let mut rules = Vec::new();
    for permission in params.list("IpPermissions").iter().chain(&inline) {
        let (protocol, ports) = protocol_and_ports(permission)?;
        for list in ["IpRanges", "Ipv6Ranges", "UserIdGroupPairs", "PrefixListIds"] {
            for entry in permission.list(list) {
                let peer = match list {
                    "IpRanges" => match entry.text("CidrIp").parse::<Ipv4Net>() {
                        Ok(range) => Peer::Ipv4(range.trunc().to_string()),
                        Err(_) => refuse!("InvalidParameterValue", "CIDR block {} is malformed", entry.text("CidrIp")),
                    },
                    "Ipv6Ranges" => Peer::Ipv6(entry.text("CidrIpv6").to_lowercase()),
                    "UserIdGroupPairs" => Peer::Group(entry.text("GroupId").to_owned()),
                    _ => Peer::PrefixList(entry.text("PrefixListId").to_owned()),
                };
                let description = entry.maybe("Description").filter(|text| !text.is_empty()).map(str::to_owned);
                require!(
                    description.as_ref().is_none_or(|text| is_name(text, 255, PUNCTUATION)),
                    "InvalidParameterValue",
                    "Invalid rule description. Valid descriptions are strings less than 256 characters from the following set: a-zA-Z0-9{PUNCTUATION}"
                );
                rules.push(Rule {
                    protocol: protocol.clone(),
                    ports,
                    description,
                    ..Rule::all_traffic(request.action.ends_with("Egress"), peer)
                });
            }
        }
    }
    Ok(rules)
}

fn protocol_and_ports(permission: &Value) -> Result<(String, (i64, i64))> {
    let protocol = match permission.text("IpProtocol") {
        "-1" | "all" => return Ok(("-1".to_owned(), (-1, -1))),
        "6" => "tcp".to_owned(),
        "17" => "udp".to_owned(),
        other => other.to_lowercase(),
    };
    let (from, to) = (permission.int("FromPort").unwrap_or(-1), permission.int("ToPort").unwrap_or(-1));
    require!(
        !matches!(protocol.as_str(), "tcp" | "udp") || 0 <= from && from <= to && to <= 65_535,
        "InvalidParameterValue",
        "Invalid value for portRange. Must specify both from and to ports with TCP/UDP."
    );
    Ok((protocol, (from, to)))
}

pub fn authorise(scope: &mut Scope, request: &Request) -> Result {
    let id = request.params.text("GroupId");
    let group = scope.ec2.group(id)?;
    let tags = requested_tags(&request.params, "security-group-rule")?;
    let new = requested(request)?;
    require!(
        !new.is_empty(),
        "MissingParameter",
        "The request must contain a permission with a source or destination."
    );
    for (index, rule) in new.iter().enumerate() {
        if let Some(peer) = rule.peer.group() {
            require!(
                scope.ec2.group(peer)?.vpc == group.vpc,
                "InvalidGroup.NotFound",
                "You have specified two resources that belong to different networks."
            );
        }
        require!(
            !new[..index].iter().any(|other| other.is_same_as(rule)),
            "InvalidParameterValue",
            "The same permission must not appear multiple times"
        );
        require!(
            !group.rules.iter().any(|other| other.is_same_as(rule)),
            "InvalidPermission.Duplicate",
            "the specified rule \"peer: {:?}, {}, from port: {}, to port: {}, ALLOW\" already exists",
            rule.peer,
            rule.protocol,
            rule.ports.0,
            rule.ports.1
        );
    }
    let peers: Vec<_> =
        group.rules.iter().chain(&new).filter(|rule| rule.egress == new[0].egress).map(|rule| &rule.peer).collect();
    let ipv4 = peers.iter().filter(|peer| !matches!(peer, Peer::Ipv6(_))).count();
    let ipv6 = peers.iter().filter(|peer| !matches!(peer, Peer::Ipv4(_))).count();
    require!(
        ipv4.max(ipv6) <= RULES_PER_DIRECTION,
        "RulesPerSecurityGroupLimitExceeded",
        "The maximum number of rules per security group has been reached."
    );

    for rule in &new {
        scope.tags.set(&rule.id, tags.clone());
    }
    let described: Value = new.iter().map(|rule| rule.description(scope, id)).collect();
    scope.ec2.groups.entry(id.to_owned()).and_modify(|group| group.rules.extend(new));
    Ok(json!({"return": true, "securityGroupRuleSet": described}))
}

pub fn revoke(scope: &mut Scope, request: &Request) -> Result {
    let id = request.params.text("GroupId");
    let rules = &scope.ec2.group(id)?.rules;
    let mut revoked = request.params.strings("SecurityGroupRuleIds");
    for rule_id in &revoked {
        let exists = rules.iter().any(|rule| rule.id == *rule_id && rule.egress == request.action.ends_with("Egress"));
        require!(
            exists,
            "InvalidSecurityGroupRuleId.NotFound",
            "The security group rule ID '{rule_id}' does not exist"
        );
    }
    for named in requested(request)? {
        let Some(rule) = rules.iter().find(|rule| rule.is_same_as(&named)) else {
            refuse!("InvalidPermission.NotFound", "The specified rule does not exist in this security group.")
        };
        revoked.push(rule.id.clone());
    }
    require!(
        !revoked.is_empty(),
        "MissingParameter",
        "Either 'ipPermissions' or 'securityGroupRuleIds' should be provided."
    );
    scope.ec2.groups.entry(id.to_owned()).and_modify(|group| group.rules.retain(|rule| !revoked.contains(&rule.id)));
    revoked.iter().for_each(|id| scope.tags.forget(id));
    Ok(json!({"return": true}))
}

pub fn describe(scope: &mut Scope, request: &Request) -> Result {
    let ids = request.params.texts("SecurityGroupRuleIds");
    let groups = scope.ec2.candidates(&request.params);
    let rules = || groups.iter().flat_map(|(id, group)| group.rules.iter().map(move |rule| (id.as_str(), rule)));
    for id in &ids {
        require!(
            rules().any(|(_, rule)| rule.id == *id),
            "InvalidSecurityGroupRuleId.NotFound",
            "The security group rule ID '{id}' does not exist"
        );
    }
    let mut found = Vec::new();
    for (group, rule) in rules().filter(|(_, rule)| ids.is_empty() || ids.contains(&rule.id.as_str())) {
        let attribute = |name: &str| match name {
            "group-id" => Some(vec![group]),
            "security-group-rule-id" => Some(vec![rule.id.as_str()]),
            _ => None,
        };
        if filter::matches(&request.params, scope.tags.of(&rule.id), attribute)? {
            found.push(rule.description(scope, group));
        }
    }
    Ok(json!({"securityGroupRuleSet": found}))
}
