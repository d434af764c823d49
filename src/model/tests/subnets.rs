//! Which subnets tasks and load balancers get.

use std::sync::Arc;

use itertools::Itertools;

use super::fixture::*;
use crate::model::environment::{PlacedBalancer, ResolvedEnvironment};
use crate::model::network::{self, Egress, Subnet};

/// Each subnet is written as its id, such as `nat-a-small`: its route, its zone, and then what else is so.
fn setting_in(subnets: &str, environment: &str) -> ResolvedEnvironment {
    let subnet = |id: &str| {
        let parts = id.split('-').collect_vec();
        let has = |word| parts[2..].contains(&word);
        let role = parts[2..].iter().find_map(|part| match *part {
            "elb" => Some("kubernetes.io/role/elb"),
            "internal" => Some("kubernetes.io/role/internal-elb"),
            _ => None,
        });
        Subnet {
            id: id.into(),
            zone: parts[1].into(),
            has_ipv6: false,
            egress: match parts[0] {
                "nat" => Egress::Private,
                "igw" => Egress::InternetGateway,
                _ => Egress::None,
            },
            tags: role
                .map(|key| (key.into(), "1".into()))
                .into_iter()
                .chain([("route".into(), parts[0].into())])
                .collect(),
            is_local: has("local"),
            is_small: has("small"),
            is_full: has("full"),
        }
    };
    let mut resolved_environment = resolved_environment(environment);
    Arc::make_mut(&mut resolved_environment.vpc).subnets = subnets.split(' ').map(subnet).collect();
    resolved_environment
}

fn names(subnets: Result<Vec<&Subnet>, String>) -> String {
    subnets.map_or_else(|problem| problem, |subnets| network::ids(&subnets).iter().sorted().join(" "))
}

fn ids(list: &str) -> std::collections::BTreeSet<String> {
    list.split_whitespace().map(Into::into).collect()
}

#[test]
fn by_default_tasks_run_where_they_fit_and_their_load_balancer_reaches_them() {
    let routed = "routes: [{}]";
    for (subnets, in_use, fields, expected) in [
        ("igw-a igw-b nat-a nat-b none-a", "", "", "nat-a nat-b"),
        ("igw-a igw-b none-a", "", "", "igw-a igw-b"),
        ("igw-a igw-b nat-a-small", "", "", "igw-a igw-b"),
        ("igw-a igw-b nat-a-small nat-b-small", "", "", "nat-a-small nat-b-small"),
        ("nat-a nat-a-small nat-x-local", "", "", "nat-a"),
        ("none-a-small", "", "", "none-a-small"),
        ("igw-a igw-b nat-a nat-b nat-c", "", routed, "nat-a nat-b"),
        ("igw-a igw-b nat-a nat-b nat-c", "", "", "nat-a nat-b nat-c"),
        ("igw-a igw-b nat-c", "", routed, "none of nat-c is in a zone that all of its load balancers have"),
        ("igw-a igw-b nat-a nat-b", "igw-a igw-b", routed, "igw-a igw-b"),
        ("igw-a igw-b nat-a nat-b", "igw-a gone", "", "igw-a"),
        ("igw-a igw-b nat-a nat-b", "gone", "", "nat-a nat-b"),
    ] {
        let resolved_environment = ResolvedEnvironment { default_subnets: ids(in_use), ..setting_in(subnets, "") };
        assert_eq!(
            names(resolved_environment.task_subnets(&spec(fields))),
            expected,
            "{subnets} with {in_use:?} in use"
        );
    }
}

#[test]
fn chosen_subnets_that_a_load_balancer_cannot_reach_are_refused() {
    let mut resolved_environment =
        setting_in("igw-a igw-b nat-a nat-b nat-c", "network: {subnets: {tags: {route: nat}}}");
    let problem = resolved_environment.check_zones(&spec("routes: [{}]")).unwrap_err();
    assert!(problem.starts_with("nat-c is in c, which the load balancer public lacks"), "{problem}");
    assert_eq!(resolved_environment.check_zones(&spec("routes: [{loadBalancer: internal}]")), Ok(()));
    assert_eq!(resolved_environment.check_zones(&spec("")), Ok(()));

    resolved_environment
        .placed
        .insert("theirs".into(), PlacedBalancer { subnets: ids("igw-a igw-b"), ..Default::default() });
    assert!(resolved_environment.check_zones(&spec("routes: [{targetGroupArn: theirs}]")).is_err());
}

#[test]
fn a_load_balancer_gets_one_fit_subnet_in_each_zone_and_keeps_it() {
    let (public, internal) = ("name: public", "name: internal");
    for (subnets, current, balancer, expected) in [
        ("igw-a-small igw-a igw-b-full igw-b", "", public, "igw-a igw-b"),
        ("igw-a igw-b igw-c-small igw-x-local", "", public, "igw-a igw-b"),
        ("igw-a igw-a-elb igw-b-elb igw-c", "", public, "igw-a-elb igw-b-elb"),
        ("igw-a igw-a-elb igw-b nat-b-elb", "", public, "igw-a igw-b"),
        ("nat-a nat-b none-a-internal none-b-internal", "", internal, "none-a-internal none-b-internal"),
        ("igw-a igw-b nat-a-small", "", internal, "igw-a igw-b"),
        ("igw-a igw-b nat-a nat-b", "igw-a igw-b", internal, "igw-a igw-b"),
        ("igw-a-elb igw-a-full igw-b igw-b-elb igw-c", "igw-a-full igw-b", public, "igw-a-full igw-b"),
        ("igw-a igw-b-small", "", public, "igw-b-small is smaller than a /27"),
        (
            "igw-a igw-a-old igw-b igw-c-small",
            "igw-a-old igw-b",
            "name: public, subnets: {tags: {route: igw}}",
            "igw-a-old igw-b",
        ),
        (
            "igw-a igw-b igw-c-full",
            "",
            "name: public, subnets: {ids: [igw-a, igw-b, igw-c-full]}",
            "igw-c-full has fewer than 8 free addresses",
        ),
        (
            "igw-a igw-b igw-x-local",
            "",
            "name: public, subnets: {ids: [igw-a, igw-b, igw-x-local]}",
            "igw-x-local is in a Local Zone, which cannot be mixed with the region's own",
        ),
    ] {
        let mut resolved_environment = setting_in(subnets, &format!("loadBalancers: [{{{balancer}}}]"));
        let balancer = resolved_environment.spec.load_balancers[0].clone();
        resolved_environment.placed.insert(
            balancer.name.clone(),
            PlacedBalancer { scheme: balancer.scheme(), subnets: ids(current), ..Default::default() },
        );
        assert_eq!(names(resolved_environment.balancer_subnets(&balancer)), expected, "{subnets}, now in {current:?}");
    }
}
