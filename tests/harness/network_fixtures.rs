//! Subnets that someone else adds to a VPC.

use serde_json::{Value, json};

use super::{Fault, Test, Yaml, items, text};

pub const LOCAL_ZONE: &str = "us-east-1-bos-1a";

/// Where a subnet's default route leads.
#[derive(Clone, Copy, Debug)]
pub enum Egress {
    Public,
    Nat,
    Isolated,
}

impl Test {
    /// Returns the id of a subnet with a route table of its own. `tags` is a map.
    pub async fn add_subnet(&self, vpc_id: &str, cidr: &str, zone: &str, egress: Egress, tags: impl Yaml) -> String {
        let mut params = json!({"VpcId": vpc_id, "CidrBlock": cidr, "AvailabilityZone": zone});
        let tags = tags.into_value();
        let tags = tags.as_object().into_iter().flatten().map(|(key, value)| json!({"Key": key, "Value": value}));
        let tags = Vec::from_iter(tags);
        if !tags.is_empty() {
            params["TagSpecifications"] = json!([{"ResourceType": "subnet", "Tags": tags}]);
        }
        self.foreign(async {
            // Until it has its own table a subnet follows the main one, which the operator must not see by chance.
            let reads = self.aws.inject(Fault::on("ec2", "DescribeSubnets").hold_before());
            let tables = self.aws.inject(Fault::on("ec2", "DescribeRouteTables").hold_before());
            let subnet = text(&self.call("ec2", "CreateSubnet", params).await["subnet"]["subnetId"]).to_owned();
            self.add_route_table(vpc_id, &subnet, egress).await;
            reads.release();
            tables.release();
            subnet
        })
        .await
    }

    async fn add_route_table(&self, vpc_id: &str, subnet_id: &str, egress: Egress) {
        let table = self.call("ec2", "CreateRouteTable", json!({"VpcId": vpc_id})).await;
        let table = &table["routeTable"]["routeTableId"];
        self.call("ec2", "AssociateRouteTable", json!({"RouteTableId": table, "SubnetId": subnet_id})).await;
        let mut route = json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0"});
        match egress {
            Egress::Isolated => return,
            Egress::Public => route["GatewayId"] = self.internet_gateway(vpc_id).await,
            Egress::Nat => {
                // No packet is routed, so it does not matter which subnet the gateway is in.
                let mut reply = self.call("ec2", "CreateNatGateway", json!({"SubnetId": subnet_id})).await;
                route["NatGatewayId"] = reply["natGateway"]["natGatewayId"].take();
            }
        }
        self.call("ec2", "CreateRoute", route).await;
    }

    /// The id of the VPC's gateway, which is made if it has none.
    async fn internet_gateway(&self, vpc_id: &str) -> Value {
        let attached = json!({"Filters": [{"Name": "attachment.vpc-id", "Values": [vpc_id]}]});
        let found = self.call("ec2", "DescribeInternetGateways", attached).await;
        if let Some(gateway) = items(&found["internetGatewaySet"]).first() {
            return gateway["internetGatewayId"].clone();
        }
        let id =
            self.call("ec2", "CreateInternetGateway", json!({})).await["internetGateway"]["internetGatewayId"].take();
        self.call("ec2", "AttachInternetGateway", json!({"InternetGatewayId": id, "VpcId": vpc_id})).await;
        id
    }
}
