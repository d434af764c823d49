//! Load balancers.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Elb, INVALID, TAGS, attributes, check_name, children, listeners, not_found};
use crate::aws::{
    ec2::{self, Network},
    error::{Result, refuse, require},
    iam,
    json::{Fields, hex, last_segment, merged, under},
    request::Request,
    state::Scope,
    tags,
};

const LONGEST_PREFIX: u8 = 27;
const ADDRESSES_NEEDED: usize = 8;
/// The zone of every application load balancer's name. The records in the upgrade fixtures hold it.
const HOSTED_ZONE: &str = "Z2P70J7EXAMPLE";
const NETWORK_HOSTED_ZONE: &str = "Z26RNL4EXAMPLE";

#[derive(Clone, Default)]
pub struct Balancer {
    pub description: Value,
    pub attributes: tags::Tags,
    pub network: Network,
    pub provisioning_since: Option<Instant>,
    pub web_acl: Option<String>,
}

impl Balancer {
    pub fn name(&self) -> &str {
        self.description.text("LoadBalancerName")
    }

    pub fn is_network(&self) -> bool {
        self.description["Type"] == "network"
    }

    pub fn is_in_zone(&self, ec2: &ec2::Ec2, zone: &str) -> bool {
        self.network.subnets.iter().any(|subnet| ec2.zone_of(subnet) == Some(zone))
    }

    fn described(&self) -> Value {
        let state = if self.provisioning_since.is_some() { "provisioning" } else { "active" };
        merged(&self.description, json!({"State": {"Code": state}}))
    }

    fn place_in(&mut self, ec2: &ec2::Ec2, network: Network) {
        let zones = network
            .subnets
            .iter()
            .map(|id| json!({"SubnetId": id, "ZoneName": ec2.subnets.get(id).map(|subnet| &subnet.zone)}));
        self.description["AvailabilityZones"] = zones.collect();
        self.description["SecurityGroups"] = json!(network.groups);
        self.network = network;
    }
}

/// Returns whether one has become active.
pub fn finish_provisioning(scope: &mut Scope) -> bool {
    let is_due = |balancer: &Balancer| {
        balancer.provisioning_since.is_some_and(|since| scope.has_passed(scope.settings.provisioning, since))
    };
    let due: Vec<_> = scope.elb.balancers.iter().filter(|(_, it)| is_due(it)).map(|(arn, _)| arn.clone()).collect();
    for arn in &due {
        scope.elb.balancers.entry(arn.clone()).and_modify(|balancer| balancer.provisioning_since = None);
    }
    !due.is_empty()
}

impl Elb {
    pub(super) fn balancer(&self, arn: &str) -> Result<&Balancer> {
        Ok(self.balancers.get(arn).ok_or_else(|| not_found("LoadBalancer", arn))?)
    }

    pub(super) fn balancer_mut(&mut self, arn: &str) -> Result<&mut Balancer> {
        Ok(self.balancers.get_mut(arn).ok_or_else(|| not_found("LoadBalancer", arn))?)
    }
}

/// The network that the call asks for; what it does not name is as in `balancer`.
fn network(scope: &Scope, params: &Value, balancer: &Balancer) -> Result<Network> {
    let current = &balancer.network;
    let is_network = balancer.is_network() || params["Type"] == "network";
    let has_ipv6 =
        params.maybe("IpAddressType").unwrap_or(balancer.description.text("IpAddressType")).starts_with("dualstack");
    let mut subnets = params.strings("Subnets");
    subnets.extend(params.list("SubnetMappings").iter().map(|mapping| mapping.text("SubnetId").to_owned()));
    if subnets.is_empty() {
        subnets.clone_from(&current.subnets);
    }
    let mut groups =
        if params.has("SecurityGroups") { params.strings("SecurityGroups") } else { current.groups.clone() };
    subnets.sort();
    groups.sort();

    let (mut zones, mut vpcs) = (BTreeSet::new(), BTreeSet::new());
    for id in &subnets {
        let Some(subnet) = scope.ec2.subnets.get(id) else {
            refuse!("SubnetNotFound", "The subnet ID '{id}' is not valid")
        };
        require!(
            zones.insert(&subnet.zone),
            "InvalidConfigurationRequest",
            "A load balancer cannot be attached to multiple subnets in the same Availability Zone"
        );
        let has_room = subnet.cidr.prefix_len() <= LONGEST_PREFIX && ec2::free_addresses(scope, id) >= ADDRESSES_NEEDED;
        require!(
            has_room || current.subnets.contains(id),
            "InvalidSubnet",
            "Not enough IP space available in {id}. ELB requires at least 8 free IP addresses in each subnet."
        );
        require!(
            !has_ipv6 || scope.ec2.ipv6_ranges.contains_key(id),
            INVALID,
            "You must specify subnets with an associated IPv6 CIDR block."
        );
        vpcs.insert(&subnet.vpc);
    }
    let local = subnets.iter().filter(|id| scope.ec2.subnets[*id].is_in_local_zone()).count();
    require!(
        local == 0 || local == subnets.len(),
        INVALID,
        "You cannot specify subnets from both Local Zones and Availability Zones"
    );
    require!(
        zones.len() >= 2 || local > 0 || is_network,
        INVALID,
        "At least two subnets in two different Availability Zones must be specified"
    );
    require!(vpcs.len() == 1, "InvalidConfigurationRequest", "All subnets must belong to the same VPC");
    require!(groups.len() <= 5, INVALID, "A load balancer can have at most 5 security groups");
    let in_vpc = |id: &String| scope.ec2.groups.get(id).is_some_and(|group| vpcs.contains(&group.vpc));
    require!(groups.iter().all(in_vpc), "InvalidSecurityGroup", "One or more security groups are invalid");
    // A network load balancer does not get the default group.
    Ok(if is_network { Network { subnets, groups } } else { scope.ec2.network(subnets, groups) })
}

pub fn create(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let name = params.text("Name");
    check_name(name)?;
    require!(!name.starts_with("internal-"), INVALID, "The load balancer name '{name}' cannot begin with 'internal-'");
    let tags = TAGS.check(&params["Tags"])?;
    let scheme = params.maybe("Scheme").unwrap_or("internet-facing");
    require!(matches!(scheme, "internet-facing" | "internal"), INVALID, "The scheme '{scheme}' is not valid");
    let network = network(scope, params, &Balancer::default())?;
    if let Some(existing) = scope.elb.balancers.values().find(|balancer| balancer.name() == name) {
        require!(
            existing.description["Scheme"] == scheme
                && existing.network.subnets == network.subnets
                && existing.network.groups == network.groups,
            "DuplicateLoadBalancerName",
            "A load balancer with the same name '{name}' exists, but with different settings"
        );
        return Ok(json!({"LoadBalancers": [existing.described()]}));
    }

    let kind = params.maybe("Type").unwrap_or("application");
    let is_network = kind == "network";
    let path = if is_network { "net" } else { "app" };
    let arn = scope.place.arn("elasticloadbalancing", format!("loadbalancer/{path}/{name}/{}", hex(16)));
    let prefix = if scheme == "internal" { "internal-" } else { "" };
    let number = fastrand::u32(100_000_000..2_000_000_000);
    let dns_name = match is_network {
        true => format!("{name}-{}.elb.{}.amazonaws.com", last_segment(&arn), scope.place.region),
        false => format!("{prefix}{name}-{number}.{}.elb.amazonaws.com", scope.place.region),
    };
    let description = json!({
        "LoadBalancerArn": arn,
        "LoadBalancerName": name,
        "DNSName": dns_name,
        "CanonicalHostedZoneId": if is_network { NETWORK_HOSTED_ZONE } else { HOSTED_ZONE },
        "CreatedTime": scope.clock.iso(),
        "Scheme": scheme,
        "Type": kind,
        "VpcId": scope.ec2.subnet(&network.subnets[0])?.vpc,
        "IpAddressType": params.maybe("IpAddressType").unwrap_or("ipv4"),
        "EnablePrefixForIpv6SourceNat": "off",
    });
    let mut balancer = Balancer {
        description,
        attributes: attributes::defaults(attributes::of_balancer(is_network)),
        web_acl: None,
        network: Network::default(),
        provisioning_since: request.caller.is_some().then(Instant::now),
    };
    balancer.place_in(scope.ec2, network);
    let reply = json!({"LoadBalancers": [balancer.described()]});
    iam::ensure_linked_role(scope, iam::ELB);
    scope.tags.set(&arn, tags);
    scope.elb.balancers.insert(arn, balancer.into());
    Ok(reply)
}

/// `SetSecurityGroups`, `SetSubnets` and `SetIpAddressType`.
pub fn change(scope: &mut Scope, params: &Value) -> Result {
    let arn = params.text("LoadBalancerArn");
    require!(
        !params.has("SecurityGroups") || !params.list("SecurityGroups").is_empty(),
        INVALID,
        "A security group must be specified"
    );
    let current = scope.elb.balancer(arn)?;
    require!(
        !params.has("SecurityGroups") || !current.network.groups.is_empty(),
        "InvalidConfigurationRequest",
        "You cannot set security groups on a Network Load Balancer which was created without any security groups."
    );
    let network = network(scope, params, current)?;
    let balancer = scope.elb.balancer_mut(arn)?;
    balancer.place_in(scope.ec2, network);
    balancer.description.copy(params, &["IpAddressType"]);
    let mut reply = json!({"SecurityGroupIds": balancer.network.groups});
    reply.copy(&balancer.description, &["AvailabilityZones", "IpAddressType"]);
    Ok(reply)
}

/// Deleting one that is not there succeeds.
pub fn delete(scope: &mut Scope, arn: &str) -> Result {
    let protection =
        scope.elb.balancers.get(arn).and_then(|balancer| balancer.attributes.get("deletion_protection.enabled"));
    require!(
        protection.is_none_or(|enabled| enabled != "true"),
        "OperationNotPermitted",
        "Load balancer '{arn}' cannot be deleted because deletion protection is enabled"
    );
    let listeners: Vec<_> =
        under(&scope.elb.listeners, &children(arn, "listener")).map(|(arn, _)| arn.clone()).collect();
    for listener in listeners {
        listeners::delete(scope, &listener)?;
    }
    scope.elb.balancers.remove(arn);
    scope.tags.forget(arn);
    Ok(json!({}))
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let (arns, names) = (params.texts("LoadBalancerArns"), params.texts("Names"));
    require!(
        arns.is_empty() || names.is_empty(),
        INVALID,
        "Load balancer names and load balancer ARNs cannot be specified at the same time"
    );
    require!(arns.len() + names.len() <= 20, INVALID, "At most 20 load balancers can be described at once");
    let all = scope.elb.balancers.values().map(|balancer| &**balancer);
    let by_name = |name: &&str| {
        all.clone().find(|balancer| balancer.name() == *name).ok_or_else(|| not_found("LoadBalancer", name))
    };
    let mut found =
        arns.iter().map(|arn| scope.elb.balancer(arn)).chain(names.iter().map(by_name)).collect::<Result<Vec<_>>>()?;
    if found.is_empty() {
        found.extend(all);
    }
    Ok(json!({"LoadBalancers": found.iter().map(|balancer| balancer.described()).collect::<Vec<_>>()}))
}
