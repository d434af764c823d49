//! Route tables, and the gateways that their routes lead to.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{describe::Kind, new_id};
use crate::aws::{
    error::{Result, refuse, require},
    json::Fields,
    state::Scope,
};

const TABLES: Kind = Kind {
    ids: "RouteTableIds",
    id: "routeTableId",
    list: "routeTableSet",
    not_found: "InvalidRouteTableID.NotFound",
    filters: &[
        ("vpc-id", "vpcId"),
        ("route-table-id", "routeTableId"),
        ("association.main", "associationSet.main"),
        ("association.subnet-id", "associationSet.subnetId"),
    ],
};

const GATEWAYS: Kind = Kind {
    ids: "InternetGatewayIds",
    id: "internetGatewayId",
    list: "internetGatewaySet",
    not_found: "InvalidInternetGatewayID.NotFound",
    filters: &[("attachment.vpc-id", "attachmentSet.vpcId")],
};

#[derive(Clone)]
pub struct RouteTable {
    pub vpc: String,
    pub is_main: bool,
    pub routes: Vec<Value>,
    /// The id of each subnet's association.
    pub subnets: BTreeMap<String, String>,
}

impl RouteTable {
    pub fn new(vpc: &str, cidr: Ipv4Net, is_main: bool) -> Self {
        let local = json!({"destinationCidrBlock": cidr.to_string(), "gatewayId": "local", "state": "active"});
        Self { vpc: vpc.to_owned(), is_main, routes: vec![local], subnets: BTreeMap::new() }
    }

    fn description(&self, id: &str) -> Value {
        let main = self.is_main.then(|| json!({"routeTableId": id, "main": true}));
        let explicit = self.subnets.iter().map(|(subnet, association)| {
            json!({"routeTableAssociationId": association, "routeTableId": id, "subnetId": subnet, "main": false})
        });
        let associations: Value = main.into_iter().chain(explicit).collect();
        json!({"routeTableId": id, "vpcId": self.vpc, "routeSet": self.routes, "associationSet": associations})
    }
}

fn table<'a>(scope: &'a mut Scope, params: &Value) -> Result<&'a mut RouteTable> {
    let id = params.text("RouteTableId");
    scope.ec2.route_tables.get_mut(id).ok_or_else(|| TABLES.missing(id))
}

pub fn create_table(scope: &mut Scope, params: &Value) -> Result {
    let (id, vpc) = (new_id("rtb"), params.text("VpcId"));
    let table = RouteTable::new(vpc, scope.ec2.vpc(vpc)?, false);
    let reply = json!({"routeTable": table.description(&id)});
    scope.ec2.route_tables.insert(id, table);
    Ok(reply)
}

pub fn associate(scope: &mut Scope, params: &Value) -> Result {
    let subnet = params.text("SubnetId");
    let vpc = scope.ec2.subnet(subnet)?.vpc.clone();
    require!(
        scope.ec2.route_tables.values().all(|table| !table.subnets.contains_key(subnet)),
        "Resource.AlreadyAssociated",
        "The specified association for the route table conflicts with an existing association"
    );
    let table = table(scope, params)?;
    require!(table.vpc == vpc, "InvalidParameterValue", "The route table and the subnet belong to different networks");
    let association = new_id("rtbassoc");
    table.subnets.insert(subnet.to_owned(), association.clone());
    Ok(json!({"associationId": association}))
}

pub fn create_route(scope: &mut Scope, params: &Value) -> Result {
    let destination = params.text("DestinationCidrBlock");
    let (key, id, vpc) = match (params.maybe("GatewayId"), params.maybe("NatGatewayId")) {
        (Some(id), None) => match scope.ec2.internet_gateways.get(id) {
            Some(vpc) => ("gatewayId", id, vpc.clone()),
            None => refuse!("InvalidGatewayID.NotFound", "The gateway ID '{id}' does not exist"),
        },
        (None, Some(id)) => match scope.ec2.nat_gateways.get(id) {
            Some(subnet) => ("natGatewayId", id, Some(scope.ec2.subnet(subnet)?.vpc.clone())),
            None => refuse!("InvalidNatGatewayID.NotFound", "The nat gateway ID '{id}' does not exist"),
        },
        _ => refuse!("MissingParameter", "The request must contain exactly one of gatewayId and natGatewayId"),
    };
    let table = table(scope, params)?;
    require!(
        vpc.as_ref() == Some(&table.vpc),
        "InvalidParameterValue",
        "The route table and the gateway {id} belong to different networks"
    );
    require!(
        table.routes.iter().all(|route| route["destinationCidrBlock"] != destination),
        "RouteAlreadyExists",
        "The route identified by {destination} already exists."
    );
    table.routes.push(json!({"destinationCidrBlock": destination, key: id, "state": "active"}));
    Ok(json!({"return": true}))
}

pub fn describe_tables(scope: &Scope, params: &Value) -> Result {
    TABLES.describe(scope, params, scope.ec2.route_tables.iter().map(|(id, table)| table.description(id)).collect())
}

pub fn create_internet_gateway(scope: &mut Scope) -> Value {
    let id = new_id("igw");
    scope.ec2.internet_gateways.insert(id.clone(), None);
    json!({"internetGateway": {"internetGatewayId": id, "attachmentSet": []}})
}

pub fn attach_internet_gateway(scope: &mut Scope, params: &Value) -> Result {
    let (id, vpc) = (params.text("InternetGatewayId"), params.text("VpcId"));
    let attached_to = scope.ec2.internet_gateways.get(id).ok_or_else(|| GATEWAYS.missing(id))?;
    scope.ec2.vpc(vpc)?;
    require!(attached_to.is_none(), "Resource.AlreadyAssociated", "resource {id} is already attached to a network");
    require!(
        scope.ec2.internet_gateways.values().flatten().all(|other| other != vpc),
        "InvalidParameterValue",
        "Network {vpc} already has an internet gateway attached"
    );
    scope.ec2.internet_gateways.insert(id.to_owned(), Some(vpc.to_owned()));
    Ok(json!({"return": true}))
}

pub fn describe_internet_gateways(scope: &Scope, params: &Value) -> Result {
    let gateways = scope.ec2.internet_gateways.iter().map(|(id, vpc)| {
        let attachments: Value = vpc.iter().map(|vpc| json!({"vpcId": vpc, "state": "available"})).collect();
        json!({"internetGatewayId": id, "attachmentSet": attachments})
    });
    GATEWAYS.describe(scope, params, gateways.collect())
}

pub fn create_nat_gateway(scope: &mut Scope, params: &Value) -> Result {
    let (id, subnet) = (new_id("nat"), params.text("SubnetId"));
    let vpc = &scope.ec2.subnet(subnet)?.vpc;
    let reply = json!({"natGateway": {"natGatewayId": id, "subnetId": subnet, "vpcId": vpc, "state": "available"}});
    scope.ec2.nat_gateways.insert(id, subnet.to_owned());
    Ok(reply)
}

/// Nothing but a NAT gateway takes an address, and no packet is routed, so addresses are not kept.
pub fn allocate_address() -> Value {
    json!({"allocationId": new_id("eipalloc"), "domain": "vpc", "publicIp": format!("192.0.2.{}", fastrand::u8(1..255))})
}
