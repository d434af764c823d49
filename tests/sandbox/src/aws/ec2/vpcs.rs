//! VPCs and their endpoints.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{Ec2, Group, Subnet, describe::Kind, new_id, requested_tags, routes::RouteTable, subnets::zones_of};
use crate::aws::{
    AwsError,
    error::{Result, require},
    json::Fields,
    request::Place,
    state::Scope,
};

pub const VPCS: Kind = Kind {
    ids: "VpcIds",
    id: "vpcId",
    list: "vpcSet",
    not_found: "InvalidVpcID.NotFound",
    filters: &[("vpc-id", "vpcId"), ("is-default", "isDefault"), ("isDefault", "isDefault"), ("cidr", "cidrBlock")],
};

const ENDPOINTS: Kind = Kind {
    ids: "VpcEndpointIds",
    id: "vpcEndpointId",
    list: "vpcEndpointSet",
    not_found: "InvalidVpcEndpointId.NotFound",
    filters: &[("vpc-id", "vpcId"), ("service-name", "serviceName")],
};

impl Ec2 {
    /// A region as it is in a new account, with a public subnet in each zone.
    pub fn with_default_vpc(place: &Place) -> Self {
        let mut ec2 = Self::default();
        let cidr: Ipv4Net = "172.31.0.0/16".parse().expect("the range is valid");
        let (vpc, gateway) = (ec2.add_vpc(cidr), new_id("igw"));
        for (zone, cidr) in zones_of(&place.region).zip(cidr.subnets(20).expect("a /16 has /20s")) {
            ec2.subnets.insert(new_id("subnet"), Subnet { vpc: vpc.clone(), zone, cidr, is_default: true });
        }
        for table in ec2.route_tables.values_mut() {
            table.routes.push(json!({"destinationCidrBlock": "0.0.0.0/0", "gatewayId": gateway, "state": "active"}));
        }
        ec2.internet_gateways.insert(gateway, Some(vpc.clone()));
        ec2.default_vpc = vpc;
        ec2
    }

    /// Each VPC is born with a main route table and a default security group.
    fn add_vpc(&mut self, cidr: Ipv4Net) -> String {
        let (id, group) = (new_id("vpc"), new_id("sg"));
        self.vpcs.insert(id.clone(), cidr);
        self.route_tables.insert(new_id("rtb"), RouteTable::new(&id, cidr, true));
        self.groups.insert(group.clone(), Group::default_of(&id, &group));
        id
    }

    /// Its range of addresses.
    pub fn vpc(&self, id: &str) -> Result<Ipv4Net> {
        self.vpcs.get(id).copied().ok_or_else(|| VPCS.missing(id))
    }
}

/// The range of a new VPC or subnet.
pub fn requested_range(params: &Value, out_of_range: &str) -> Result<Ipv4Net> {
    let cidr = params.text("CidrBlock");
    let range: Ipv4Net = cidr.parse().map_err(|_| {
        AwsError::new("InvalidParameterValue", format!("Value ({cidr}) for parameter cidrBlock is invalid."))
    })?;
    require!((16..=28).contains(&range.prefix_len()), out_of_range, "The CIDR '{cidr}' is invalid.");
    Ok(range.trunc())
}

fn description(scope: &Scope, id: &str, cidr: Ipv4Net) -> Value {
    json!({
        "vpcId": id,
        "ownerId": scope.place.account,
        "state": "available",
        "isDefault": id == scope.ec2.default_vpc,
        "cidrBlock": cidr.to_string(),
        "cidrBlockAssociationSet": [{"cidrBlock": cidr.to_string(), "cidrBlockState": {"state": "associated"}}],
        "ipv6CidrBlockAssociationSet": ipv6_ranges(scope, id),
    })
}

/// Those of a VPC or a subnet.
pub fn ipv6_ranges(scope: &Scope, id: &str) -> Value {
    let association = |range| json!({"ipv6CidrBlock": range, "ipv6CidrBlockState": {"state": "associated"}});
    scope.ec2.ipv6_ranges.get(id).into_iter().map(association).collect()
}

pub fn add_ipv6_range(scope: &mut Scope, params: &Value) -> Result {
    let id = params.maybe("SubnetId").unwrap_or(params.text("VpcId"));
    let range = params.maybe("Ipv6CidrBlock").unwrap_or("2001:db8::/56");
    scope.ec2.ipv6_ranges.insert(id.to_owned(), range.to_owned());
    Ok(json!({}))
}

pub fn create(scope: &mut Scope, params: &Value) -> Result {
    let cidr = requested_range(params, "InvalidVpc.Range")?;
    let tags = requested_tags(params, "vpc")?;
    let id = scope.ec2.add_vpc(cidr);
    scope.tags.set(&id, tags);
    Ok(json!({"vpc": description(scope, &id, cidr)}))
}

pub fn delete(scope: &mut Scope, params: &Value) -> Result {
    let id = params.text("VpcId");
    let ec2: &mut Ec2 = scope.ec2;
    ec2.vpc(id)?;
    let is_used = ec2.subnets.values().any(|subnet| subnet.vpc == id)
        || ec2.groups.values().any(|group| group.vpc == id && !group.is_default())
        || ec2.route_tables.values().any(|table| table.vpc == id && !table.is_main)
        || ec2.internet_gateways.values().flatten().any(|vpc| vpc == id)
        || ec2.endpoints.iter().any(|endpoint| endpoint["vpcId"] == id);
    require!(!is_used, "DependencyViolation", "The vpc '{id}' has dependencies and cannot be deleted.");
    ec2.vpcs.remove(id);
    ec2.groups.retain(|_, group| group.vpc != id);
    ec2.route_tables.retain(|_, table| table.vpc != id);
    scope.tags.forget(id);
    Ok(json!({"return": true}))
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    VPCS.describe(scope, params, scope.ec2.vpcs.iter().map(|(id, cidr)| description(scope, id, *cidr)).collect())
}

/// No call changes an attribute, so each has its default.
pub fn describe_attribute(scope: &Scope, params: &Value) -> Result {
    let (id, attribute) = (params.text("VpcId"), params.text("Attribute"));
    scope.ec2.vpc(id)?;
    let value = attribute == "enableDnsSupport" || attribute == "enableDnsHostnames" && id == scope.ec2.default_vpc;
    Ok(json!({"vpcId": id, attribute: {"value": value}}))
}

pub fn create_endpoint(scope: &mut Scope, params: &Value) -> Result {
    scope.ec2.vpc(params.text("VpcId"))?;
    let endpoint = json!({
        "vpcEndpointId": new_id("vpce"),
        "vpcEndpointType": params.maybe("VpcEndpointType").unwrap_or("Gateway"),
        "vpcId": params["VpcId"],
        "serviceName": params["ServiceName"],
        "state": "available",
    });
    scope.ec2.endpoints.push(endpoint.clone());
    Ok(json!({"vpcEndpoint": endpoint}))
}

pub fn describe_endpoints(scope: &Scope, params: &Value) -> Result {
    ENDPOINTS.describe(scope, params, scope.ec2.endpoints.clone())
}
