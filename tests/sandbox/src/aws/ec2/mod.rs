//! EC2: networks and security groups.

mod describe;
mod filter;
mod groups;
mod routes;
pub mod rules;
mod subnets;
mod vpcs;

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use ipnet::Ipv4Net;
use serde_json::{Value, json};

pub use self::{
    groups::Group,
    subnets::{Subnet, free_addresses},
};
use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, hex, last_segment},
    request::Request,
    snapshot::Collector,
    state::Scope,
    tags,
};

const TAGS: tags::Rules =
    tags::Rules { any_character: true, ..tags::Rules::new("InvalidParameterValue", "TagLimitExceeded") };

/// Each by id.
#[derive(Clone, Default)]
pub struct Ec2 {
    pub default_vpc: String,
    vpcs: BTreeMap<String, Ipv4Net>,
    pub subnets: BTreeMap<String, Subnet>,
    /// By subnet, how many addresses tasks and other people hold.
    taken: BTreeMap<String, usize>,
    /// By the id of a VPC or a subnet.
    pub ipv6_ranges: BTreeMap<String, String>,
    route_tables: BTreeMap<String, routes::RouteTable>,
    /// With the VPC that each is attached to.
    internet_gateways: BTreeMap<String, Option<String>>,
    /// With the subnet of each.
    nat_gateways: BTreeMap<String, String>,
    endpoints: Vec<Value>,
    pub groups: BTreeMap<String, Group>,
}

/// Where a load balancer or a task has its network interfaces.
#[derive(Clone, Default)]
pub struct Network {
    pub subnets: Vec<String>,
    pub groups: Vec<String>,
}

impl Ec2 {
    /// Without a group of their own, interfaces get their VPC's default one.
    pub fn network(&self, subnets: Vec<String>, mut groups: Vec<String>) -> Network {
        if let Some(subnet) = subnets.first().and_then(|id| self.subnets.get(id)).filter(|_| groups.is_empty()) {
            groups.extend(
                self.groups
                    .iter()
                    .filter(|(_, group)| group.vpc == subnet.vpc && group.is_default())
                    .map(|(id, _)| id.clone()),
            );
        }
        Network { subnets, groups }
    }

    pub fn collect(&self, out: &mut Collector) {
        for (id, cidr) in &self.vpcs {
            if *id != self.default_vpc || !out.tags.of(id).is_empty() {
                out.add("Vpc", &cidr.to_string(), id, json!({"vpcId": id}));
            }
        }
        for (id, subnet) in &self.subnets {
            if !subnet.is_default || !out.tags.of(id).is_empty() {
                let config = json!({"vpcId": subnet.vpc, "availabilityZone": subnet.zone});
                out.add("Subnet", &subnet.cidr.to_string(), id, config);
            }
        }
        self.collect_groups(out);
    }
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    if params.flag("DryRun") {
        return Err(
            AwsError::new("DryRunOperation", "Request would have succeeded, but DryRun flag is set.").status(412)
        );
    }
    match request.action.as_str() {
        "CreateVpc" => vpcs::create(scope, params),
        "DeleteVpc" => vpcs::delete(scope, params),
        "AssociateVpcCidrBlock" | "AssociateSubnetCidrBlock" => vpcs::add_ipv6_range(scope, params),
        "DescribeVpcs" => vpcs::describe(scope, params),
        "DescribeVpcAttribute" => vpcs::describe_attribute(scope, params),
        "CreateVpcEndpoint" => vpcs::create_endpoint(scope, params),
        "DescribeVpcEndpoints" => vpcs::describe_endpoints(scope, params),
        "CreateSubnet" => subnets::create(scope, params),
        "DeleteSubnet" => subnets::delete(scope, params),
        "DescribeSubnets" => subnets::describe(scope, params),
        "DescribeAvailabilityZones" => subnets::describe_zones(scope, params),
        "CreateRouteTable" => routes::create_table(scope, params),
        "AssociateRouteTable" => routes::associate(scope, params),
        "CreateRoute" => routes::create_route(scope, params),
        "DescribeRouteTables" => routes::describe_tables(scope, params),
        "CreateInternetGateway" => Ok(routes::create_internet_gateway(scope)),
        "AttachInternetGateway" => routes::attach_internet_gateway(scope, params),
        "DescribeInternetGateways" => routes::describe_internet_gateways(scope, params),
        "CreateNatGateway" => routes::create_nat_gateway(scope, params),
        "AllocateAddress" => Ok(routes::allocate_address()),
        "CreateSecurityGroup" => groups::create(scope, params),
        "DeleteSecurityGroup" => groups::delete(scope, params),
        "DescribeSecurityGroups" => groups::describe(scope, request),
        "DescribeSecurityGroupRules" => rules::describe(scope, request),
        "AuthorizeSecurityGroupIngress" | "AuthorizeSecurityGroupEgress" => rules::authorise(scope, request),
        "RevokeSecurityGroupIngress" | "RevokeSecurityGroupEgress" => rules::revoke(scope, request),
        "DescribeNetworkInterfaces" => describe_interfaces(scope, request),
        "CreateTags" | "DeleteTags" => tag(scope, request),
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}-{}", hex(17))
}

/// The tags that a create call gives to a resource of this type.
fn requested_tags(params: &Value, resource_type: &str) -> Result<tags::Tags> {
    let specification = params.list("TagSpecifications").first();
    require!(
        specification.is_none_or(|specification| specification["ResourceType"] == resource_type),
        "InvalidParameterValue",
        "The resource type in the tag specification is not valid for this operation."
    );
    specification.map_or(Ok(tags::Tags::new()), |specification| TAGS.check(&specification["Tags"]))
}

fn tag(scope: &mut Scope, request: &Request) -> Result {
    let ids = request.params.texts("Resources");
    let changed: Vec<_> = ids.iter().map(|id| retagged(scope, id, request)).collect::<Result<_>>()?;
    for (id, tags) in ids.iter().zip(changed) {
        scope.tags.set(id, tags);
    }
    Ok(json!({"return": true}))
}

fn retagged(scope: &Scope, id: &str, request: &Request) -> Result<tags::Tags> {
    match id.split('-').next() {
        Some("sg") => drop(scope.ec2.group(id)?),
        Some("sgr") => require!(
            scope.tags.knows(id),
            "InvalidSecurityGroupRuleId.NotFound",
            "The security group rule ID '{id}' does not exist"
        ),
        Some("subnet") => drop(scope.ec2.subnet(id)?),
        Some("vpc") => drop(scope.ec2.vpc(id)?),
        _ => return Err(AwsError::not_emulated(format!("tags on {id}"))),
    }
    let named = &request.params["Tags"];
    if request.action == "CreateTags" {
        return TAGS.merge(scope.tags.of(id), named);
    }
    let mut tags = scope.tags.of(id).clone();
    let is_named = |key: &str, value: &str| {
        request
            .params
            .list("Tags")
            .iter()
            .any(|tag| tag["Key"] == key && tag.maybe("Value").is_none_or(|wanted| wanted == value))
    };
    tags.retain(|key, value| !named.is_null() && !is_named(key, value));
    Ok(tags)
}

/// The description and network of each interface, or of those that use one group.
fn interfaces(scope: &Scope, group: Option<&str>) -> Vec<(String, Network)> {
    let wanted = |network: &Network| {
        !network.subnets.is_empty() && group.is_none_or(|group| network.groups.iter().any(|id| id == group))
    };
    let balancers =
        scope.elb.balancers.iter().filter(|(_, balancer)| wanted(&balancer.network)).map(|(arn, balancer)| {
            (format!("ELB {}", arn.split_once('/').unwrap_or_default().1), balancer.network.clone())
        });
    let tasks = scope.ecs.attachments().filter(|(_, revision)| wanted(&revision.network)).map(|(arn, revision)| {
        (scope.place.arn("ecs", format!("attachment/{}", last_segment(arn))), revision.network.clone())
    });
    let held = scope.script.held_groups.iter().filter(|id| group.is_none_or(|group| group == *id)).filter_map(|id| {
        let vpc = &scope.ec2.groups.get(id)?.vpc;
        let subnet = scope.ec2.subnets.iter().find(|(_, subnet)| subnet.vpc == *vpc).map(|(id, _)| id.clone());
        Some((
            format!("Interface that holds {id}"),
            Network { subnets: Vec::from_iter(subnet), groups: vec![id.clone()] },
        ))
    });
    balancers.chain(tasks).chain(held).collect()
}

fn describe_interfaces(scope: &mut Scope, request: &Request) -> Result {
    let mut found = Vec::new();
    for (description, network) in interfaces(scope, None) {
        let id = format!("eni-0{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(&description));
        let subnet = network.subnets.first().map_or("", String::as_str);
        let vpc = scope.ec2.subnets.get(subnet).map_or("", |subnet| &subnet.vpc);
        let matches = filter::matches(&request.params, &tags::Tags::new(), |name| match name {
            "group-id" => Some(network.groups.iter().map(String::as_str).collect()),
            "network-interface-id" => Some(vec![&id]),
            "description" => Some(vec![&description]),
            "subnet-id" => Some(vec![subnet]),
            "vpc-id" => Some(vec![vpc]),
            "status" => Some(vec!["in-use"]),
            _ => None,
        })?;
        if matches {
            let groups = network
                .groups
                .iter()
                .map(|id| json!({"groupId": id, "groupName": scope.ec2.groups.get(id).map(|group| &group.name)}));
            found.push(json!({"networkInterfaceId": id, "description": description, "subnetId": subnet, "vpcId": vpc, "status": "in-use", "interfaceType": "interface", "requesterManaged": true, "groupSet": groups.collect::<Value>()}));
        }
    }
    Ok(json!({"networkInterfaceSet": found}))
}
