//! Security groups.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Ec2, filter, interfaces, new_id, requested_tags,
    rules::{Peer, Rule},
};
use crate::aws::{
    AwsError,
    error::{Result, require},
    json::{Fields, is_name},
    request::Request,
    snapshot::Collector,
    state::Scope,
    tags,
};

/// What names and descriptions may hold, beside letters and digits.
pub const PUNCTUATION: &str = " ._-:/()#,@[]+=&;{}!$*";

#[derive(Clone)]
pub struct Group {
    pub name: String,
    pub vpc: String,
    description: String,
    pub rules: Vec<Rule>,
}

impl Group {
    fn new(vpc: &str, name: &str, description: &str) -> Self {
        let rules = vec![Rule::all_traffic(true, Peer::Ipv4("0.0.0.0/0".to_owned()))];
        Self { name: name.to_owned(), vpc: vpc.to_owned(), description: description.to_owned(), rules }
    }

    /// A VPC's default group admits its own members.
    pub fn default_of(vpc: &str, id: &str) -> Self {
        let mut group = Self::new(vpc, "default", "default VPC security group");
        group.rules.push(Rule::all_traffic(false, Peer::Group(id.to_owned())));
        group
    }

    pub fn is_default(&self) -> bool {
        self.name == "default"
    }
}

impl Ec2 {
    pub(super) fn group(&self, id: &str) -> Result<&Group> {
        self.groups
            .get(id)
            .ok_or_else(|| AwsError::new("InvalidGroup.NotFound", format!("The security group '{id}' does not exist")))
    }

    /// The groups that a describe call can be about: few where it gives their ids or names.
    pub(super) fn candidates(&self, params: &Value) -> Vec<(&String, &Group)> {
        let filter = |name| Some(params.list("Filters").iter().find(|it| it["Name"] == name)?.texts("Values"));
        fn exact(values: Vec<&str>) -> Option<BTreeSet<&str>> {
            let is_exact = !values.is_empty() && !values.iter().any(|value| value.contains(['*', '?']));
            is_exact.then(|| values.into_iter().collect())
        }
        if let Some(ids) = exact(filter("group-id").unwrap_or(params.texts("GroupIds"))) {
            return ids.into_iter().filter_map(|id| self.groups.get_key_value(id)).collect();
        }
        let names = filter("group-name").and_then(exact);
        self.groups.iter().filter(|(_, it)| names.as_ref().is_none_or(|names| names.contains(&*it.name))).collect()
    }

    pub(super) fn collect_groups(&self, out: &mut Collector) {
        for (id, group) in &self.groups {
            let is_untouched = group.is_default() && group.rules.len() == 2 && out.tags.of(id).is_empty();
            if !is_untouched {
                let rules: Value = group.rules.iter().map(Rule::configuration).collect();
                out.add(
                    "SecurityGroup",
                    &group.name,
                    id,
                    json!({"vpcId": group.vpc, "description": group.description, "rules": rules}),
                );
            }
        }
    }
}

pub fn create(scope: &mut Scope, params: &Value) -> Result {
    let (name, description) = (params.text("GroupName"), params.text("Description"));
    require!(
        is_name(name, 255, PUNCTUATION) && !name.starts_with("sg-"),
        "InvalidParameterValue",
        "Invalid security group name. Valid names are non-empty strings less than 256 characters from the following set: a-zA-Z0-9{PUNCTUATION}"
    );
    require!(
        is_name(description, 255, PUNCTUATION),
        "InvalidParameterValue",
        "Invalid security group description. Valid descriptions are strings less than 256 characters from the following set: a-zA-Z0-9{PUNCTUATION}"
    );
    let tags = requested_tags(params, "security-group")?;
    let vpc = params.maybe("VpcId").unwrap_or(&scope.ec2.default_vpc);
    scope.ec2.vpc(vpc)?;
    let is_taken = scope.ec2.groups.values().any(|group| group.name.eq_ignore_ascii_case(name) && group.vpc == vpc);
    require!(!is_taken, "InvalidGroup.Duplicate", "The security group '{name}' already exists for VPC '{vpc}'");
    let (id, group) = (new_id("sg"), Group::new(vpc, name, description));
    let reply = json!({"groupId": id, "securityGroupArn": scope.place.arn("ec2", format!("security-group/{id}")), "tagSet": tags::lower(&tags)});
    scope.tags.set(&id, tags);
    scope.ec2.groups.insert(id, group);
    Ok(reply)
}

pub fn delete(scope: &mut Scope, params: &Value) -> Result {
    let id = params.text("GroupId");
    require!(
        !scope.ec2.group(id)?.is_default(),
        "CannotDelete",
        "the specified group: \"{id}\" name: \"default\" cannot be deleted by a user"
    );
    let mut others = scope.ec2.groups.iter().filter(|(other, _)| *other != id);
    let is_named =
        others.any(|(_, group)| group.rules.iter().any(|rule| matches!(&rule.peer, Peer::Group(peer) if peer == id)));
    require!(
        !is_named && interfaces(scope, Some(id)).is_empty(),
        "DependencyViolation",
        "resource {id} has a dependent object"
    );
    for rule in scope.ec2.groups.remove(id).into_iter().flat_map(|group| group.rules) {
        scope.tags.forget(&rule.id);
    }
    scope.tags.forget(id);
    Ok(json!({"return": true}))
}

pub fn describe(scope: &mut Scope, request: &Request) -> Result {
    let (ids, names) = (request.params.texts("GroupIds"), request.params.texts("GroupNames"));
    for id in &ids {
        scope.ec2.group(id)?;
    }
    let mut found = Vec::new();
    for (id, group) in scope.ec2.candidates(&request.params) {
        let is_named = (ids.is_empty() || ids.contains(&id.as_str()))
            && (names.is_empty() || names.contains(&group.name.as_str()));
        let peers = |egress| {
            group.rules.iter().filter(|rule| rule.egress == egress).filter_map(|rule| rule.peer.group()).collect()
        };
        let attribute = |name: &str| match name {
            "group-id" => Some(vec![id.as_str()]),
            "group-name" => Some(vec![group.name.as_str()]),
            "vpc-id" => Some(vec![group.vpc.as_str()]),
            "description" => Some(vec![group.description.as_str()]),
            "owner-id" => Some(vec![scope.place.account.as_str()]),
            "ip-permission.group-id" => Some(peers(false)),
            "egress.ip-permission.group-id" => Some(peers(true)),
            _ => None,
        };
        if is_named && filter::matches(&request.params, scope.tags.of(id), attribute)? {
            found.push(json!({
                "groupId": id,
                "groupName": group.name,
                "groupDescription": group.description,
                "vpcId": group.vpc,
                "ownerId": scope.place.account,
                "securityGroupArn": scope.place.arn("ec2", format!("security-group/{id}")),
                "ipPermissions": permissions(scope, group, false),
                "ipPermissionsEgress": permissions(scope, group, true),
                "tagSet": tags::lower(scope.tags.of(id)),
            }));
        }
    }
    Ok(json!({"securityGroupInfo": found}))
}

/// The rules of one direction, with their peers grouped by protocol and ports.
fn permissions(scope: &Scope, group: &Group, egress: bool) -> Vec<Value> {
    let rules: Vec<_> = group.rules.iter().filter(|rule| rule.egress == egress).collect();
    let kinds: BTreeSet<_> = rules.iter().map(|rule| (&rule.protocol, rule.ports)).collect();
    let permission = |(protocol, ports): (&String, (i64, i64))| {
        let mut permission =
            json!({"ipProtocol": protocol, "groups": [], "ipRanges": [], "ipv6Ranges": [], "prefixListIds": []});
        if protocol != "-1" {
            (permission["fromPort"], permission["toPort"]) = (ports.0.into(), ports.1.into());
        }
        for rule in rules.iter().filter(|rule| (&rule.protocol, rule.ports) == (protocol, ports)) {
            let (list, mut peer) = match &rule.peer {
                Peer::Ipv4(cidr) => ("ipRanges", json!({"cidrIp": cidr})),
                Peer::Ipv6(cidr) => ("ipv6Ranges", json!({"cidrIpv6": cidr})),
                Peer::Group(id) => ("groups", json!({"groupId": id, "userId": scope.place.account})),
                Peer::PrefixList(id) => ("prefixListIds", json!({"prefixListId": id})),
            };
            peer["description"] = json!(rule.description);
            if let Some(peers) = permission[list].as_array_mut() {
                peers.push(peer);
            }
        }
        permission
    };
    kinds.into_iter().map(permission).collect()
}
