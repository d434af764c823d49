//! Subnets, their zones, and the addresses that tasks and load balancers hold in them.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{
    Ec2,
    describe::Kind,
    interfaces, new_id, requested_tags,
    vpcs::{ipv6_ranges, requested_range},
};
use crate::aws::{
    error::{Result, require},
    json::Fields,
    state::Scope,
};

/// AWS keeps the first four addresses of a subnet and the last.
const RESERVED: usize = 5;

const SUBNETS: Kind = Kind {
    ids: "SubnetIds",
    id: "subnetId",
    list: "subnetSet",
    not_found: "InvalidSubnetID.NotFound",
    filters: &[
        ("vpc-id", "vpcId"),
        ("subnet-id", "subnetId"),
        ("availability-zone", "availabilityZone"),
        ("cidr-block", "cidrBlock"),
        ("default-for-az", "defaultForAz"),
    ],
};

const ZONES: Kind = Kind {
    ids: "ZoneNames",
    id: "zoneName",
    list: "availabilityZoneInfo",
    not_found: "InvalidParameterValue",
    filters: &[("zone-name", "zoneName"), ("zone-type", "zoneType"), ("state", "zoneState")],
};

#[derive(Clone)]
pub struct Subnet {
    pub vpc: String,
    pub zone: String,
    pub cidr: Ipv4Net,
    /// Whether AWS made it with the default VPC.
    pub is_default: bool,
}

impl Subnet {
    pub fn is_in_local_zone(&self) -> bool {
        is_local_zone(&self.zone)
    }
}

/// As `us-east-1-bos-1a` is, beside the region's own `us-east-1a` and `us-gov-west-1a`.
fn is_local_zone(zone: &str) -> bool {
    zone.split('-').count() >= 5
}

/// The region's own zones.
pub fn zones_of(region: &str) -> impl Iterator<Item = String> {
    let last = if region == "us-east-1" { 'f' } else { 'c' };
    ('a'..=last).map(move |letter| format!("{region}{letter}"))
}

impl Ec2 {
    pub fn subnet(&self, id: &str) -> Result<&Subnet> {
        self.subnets.get(id).ok_or_else(|| SUBNETS.missing(id))
    }

    pub fn zone_of(&self, subnet: &str) -> Option<&str> {
        self.subnets.get(subnet).map(|subnet| subnet.zone.as_str())
    }

    pub fn take_addresses(&mut self, subnet: &str, count: usize) {
        *self.taken.entry(subnet.to_owned()).or_default() += count;
    }

    pub fn release_address(&mut self, subnet: &str) {
        if let Some(taken) = self.taken.get_mut(subnet) {
            *taken = taken.saturating_sub(1);
        }
    }
}

pub fn free_addresses(scope: &Scope, id: &str) -> usize {
    let size = scope.ec2.subnets.get(id).map_or(0, |subnet| 1_usize << (32 - subnet.cidr.prefix_len()));
    let balancers = scope.elb.balancers.values().filter(|balancer| balancer.network.subnets.iter().any(|it| it == id));
    size.saturating_sub(RESERVED + balancers.count() + scope.ec2.taken.get(id).copied().unwrap_or(0))
}

fn description(scope: &Scope, id: &str, subnet: &Subnet) -> Value {
    json!({
        "subnetId": id,
        "vpcId": subnet.vpc,
        "ownerId": scope.place.account,
        "state": "available",
        "cidrBlock": subnet.cidr.to_string(),
        "availabilityZone": subnet.zone,
        "availableIpAddressCount": free_addresses(scope, id),
        "defaultForAz": subnet.is_default,
        "mapPublicIpOnLaunch": subnet.is_default,
        "ipv6Native": false,
    "ipv6CidrBlockAssociationSet": ipv6_ranges(scope, id),
    })
}

/// The account has opted in to every Local Zone.
pub fn create(scope: &mut Scope, params: &Value) -> Result {
    let (vpc, region) = (params.text("VpcId"), &scope.place.region);
    let vpc_range = scope.ec2.vpc(vpc)?;
    let cidr = requested_range(params, "InvalidSubnet.Range")?;
    require!(vpc_range.contains(&cidr), "InvalidSubnet.Range", "The CIDR '{cidr}' is invalid.");
    let overlaps = |other: &Subnet| other.vpc == vpc && (other.cidr.contains(&cidr) || cidr.contains(&other.cidr));
    require!(
        !scope.ec2.subnets.values().any(overlaps),
        "InvalidSubnet.Conflict",
        "The CIDR '{cidr}' conflicts with another subnet"
    );
    let zone = params.maybe("AvailabilityZone").map_or_else(|| format!("{region}a"), str::to_owned);
    require!(
        zones_of(region).any(|own| own == zone) || is_local_zone(&zone) && zone.starts_with(region),
        "InvalidParameterValue",
        "Value ({zone}) for parameter availabilityZone is invalid."
    );
    let tags = requested_tags(params, "subnet")?;
    let id = new_id("subnet");
    scope.ec2.subnets.insert(id.clone(), Subnet { vpc: vpc.to_owned(), zone, cidr, is_default: false });
    scope.tags.set(&id, tags);
    Ok(json!({"subnet": description(scope, &id, &scope.ec2.subnets[&id])}))
}

pub fn delete(scope: &mut Scope, params: &Value) -> Result {
    let id = params.text("SubnetId");
    scope.ec2.subnet(id)?;
    let is_used = interfaces(scope, None).iter().any(|(_, network)| network.subnets.iter().any(|it| it == id))
        || scope.ec2.nat_gateways.values().any(|subnet| subnet == id);
    require!(!is_used, "DependencyViolation", "The subnet '{id}' has dependencies and cannot be deleted.");
    scope.ec2.subnets.remove(id);
    for table in scope.ec2.route_tables.values_mut() {
        table.subnets.remove(id);
    }
    scope.tags.forget(id);
    Ok(json!({"return": true}))
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let mut subnets: Vec<_> = scope.ec2.subnets.iter().collect();
    subnets.sort_by_key(|(_, subnet)| (&subnet.zone, subnet.cidr));
    SUBNETS.describe(scope, params, subnets.into_iter().map(|(id, subnet)| description(scope, id, subnet)).collect())
}

/// Of the Local Zones, those that have a subnet are listed.
pub fn describe_zones(scope: &Scope, params: &Value) -> Result {
    let region = &scope.place.region;
    let in_use = scope.ec2.subnets.values().map(|subnet| subnet.zone.clone());
    let zones: BTreeSet<_> = zones_of(region).chain(in_use).collect();
    let described = zones.iter().map(|zone| {
        let kind = if is_local_zone(zone) { "local-zone" } else { "availability-zone" };
        json!({"zoneName": zone, "zoneType": kind, "zoneState": "available", "regionName": region})
    });
    ZONES.describe(scope, params, described.collect())
}
