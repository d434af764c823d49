//! The VPC and its subnets, which are found and never made.

use aws_sdk_ec2::types::{self as sdk, RouteState, RouteTable};
use ipnet::IpNet;
use itertools::Itertools;

use super::common::ec2::{self, filter};
use super::common::{read_keyed, text};
use crate::aws::{Aws, Paged, Result};
use crate::inventory::Record;
use crate::model::network::{Egress, Subnet, Vpc};
use crate::resources::common::ec2::PAGE;

impl Record for Vpc {
    /// Without an id, the default VPC.
    type Key = Option<String>;
    const NAME: &'static str = "vpcs";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        read_keyed(keys, |id| read(aws, id.as_deref())).await
    }
}

async fn read(aws: &Aws, id: Option<&str>) -> Result<Option<Vpc>> {
    let which = id.map_or_else(|| filter("is-default", ["true"]), |id| filter("vpc-id", [id]));
    let pages = aws.ec2.describe_vpcs().filters(which).pages(aws, id.unwrap_or("the default VPC")).await?;
    let Some(vpc) = pages.iter().flat_map(|page| page.vpcs()).next() else {
        return Ok(None);
    };
    let id = text(vpc.vpc_id());
    let inside = || filter("vpc-id", [&id]);
    let (subnets, tables, endpoints) = futures::try_join!(
        aws.ec2.describe_subnets().filters(inside()).max_results(PAGE).pages(aws, &id),
        aws.ec2.describe_route_tables().filters(inside()).pages(aws, &id),
        aws.ec2.describe_vpc_endpoints().filters(inside()).pages(aws, &id),
    )?;
    let tables = tables.iter().flat_map(|page| page.route_tables()).collect_vec();
    let subnets =
        subnets.iter().flat_map(|page| page.subnets()).filter(|subnet| subnet.ipv6_native() != Some(true)).map(
            |subnet| Subnet {
                id: text(subnet.subnet_id()),
                zone: text(subnet.availability_zone()),
                egress: egress(&tables, subnet.subnet_id()),
                tags: ec2::from_tags(subnet.tags()),
                is_local: is_local(subnet, &aws.location.region),
                is_small: prefix_length(subnet).is_some_and(|length| length > 27),
                is_full: subnet.available_ip_address_count().is_some_and(|free| free < 8),
                has_ipv6: !subnet.ipv6_cidr_block_association_set().is_empty(),
            },
        );
    let ranges = vpc.cidr_block_association_set().iter().filter_map(|range| range.cidr_block());
    let mut endpoints = endpoints.iter().flat_map(|page| page.vpc_endpoints());
    Ok(Some(Vpc {
        cidrs: vpc.cidr_block().into_iter().chain(ranges).sorted().dedup().map(Into::into).collect(),
        ipv6_cidrs: vpc
            .ipv6_cidr_block_association_set()
            .iter()
            .filter_map(|it| it.ipv6_cidr_block.clone())
            .sorted()
            .collect(),
        subnets: subnets.sorted_by(|a, b| a.id.cmp(&b.id)).collect(),
        has_registry_endpoint: endpoints.any(|endpoint| text(endpoint.service_name()).ends_with(".ecr.dkr")),
        id,
    }))
}

/// One of a region's own zones is named by the region and one letter.
fn is_local(subnet: &sdk::Subnet, region: &str) -> bool {
    let suffix = subnet.availability_zone().and_then(|zone| zone.strip_prefix(region));
    suffix.is_some_and(|suffix| suffix.len() > 1) || subnet.outpost_arn().is_some()
}

fn prefix_length(subnet: &sdk::Subnet) -> Option<u8> {
    Some(subnet.cidr_block()?.parse::<IpNet>().ok()?.prefix_len())
}

fn egress(tables: &[&RouteTable], subnet: Option<&str>) -> Egress {
    let own = tables.iter().find(|table| table.associations().iter().any(|it| it.subnet_id() == subnet));
    let table =
        own.or_else(|| tables.iter().find(|table| table.associations().iter().any(|it| it.main() == Some(true))));
    let mut routes = table.into_iter().flat_map(|table| table.routes());
    match routes.find(|route| {
        route.destination_cidr_block() == Some("0.0.0.0/0") && route.state() != Some(&RouteState::Blackhole)
    }) {
        Some(route) if text(route.gateway_id()).starts_with("igw-") => Egress::InternetGateway,
        Some(_) => Egress::Private,
        None => Egress::None,
    }
}
