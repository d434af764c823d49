use itertools::Itertools;

use super::fixture::*;
use crate::model::wanted::Source;

#[test]
fn tasks_get_a_public_address_only_in_public_subnets() {
    let public = "network: {subnets: {tags: {tier: public}}}";
    for (fields, environment, subnets, public_ip) in [
        ("", "", "subnet-private-a subnet-private-b", false),
        ("", public, "subnet-public-a subnet-public-b", true),
        ("network: {assignPublicIp: false}", public, "subnet-public-a subnet-public-b", false),
        ("network: {subnets: {ids: [subnet-public-a, subnet-data-a]}}", public, "subnet-data-a subnet-public-a", false),
    ] {
        let revision = revision(fields, environment);
        assert_eq!((revision.subnets.iter().join(" "), revision.assign_public_ip), (subnets.into(), public_ip));
    }
}

#[test]
fn what_the_environment_lacks_is_named() {
    for (fields, expected) in [
        ("network: {subnets: {ids: [subnet-elsewhere]}}", "spec.network.subnets: not a subnet of vpc-1"),
        ("network: {subnets: {tags: {tier: none}}}", "spec.network.subnets: no subnet of vpc-1"),
        ("discovery: {}", "spec.discovery: discovery.namespace"),
        ("launchType: EC2", "spec.launchType: cluster.existingName"),
    ] {
        assert_refused(try_stack(&spec(fields), &resolved_environment("")), expected);
    }
}

#[test]
fn tasks_admit_only_their_load_balancer_and_whom_they_list() {
    let ports = container("ports: [{name: http, containerPort: 80}, {containerPortRange: 7000-7009, protocol: UDP}]");
    for (fields, expected) in [
        ("", &[][..]),
        (
            "routes: [{healthCheck: {port: 81}}]",
            &["tcp 80-80 LoadBalancerSecurityGroup", "tcp 81-81 LoadBalancerSecurityGroup"],
        ),
        (
            "routes: [{targetGroupArn: 'arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/a/1'}]",
            &["tcp 80-80 its load balancer"],
        ),
        ("network: {allowFrom: [{service: {name: api}}]}", &["tcp 80-80 shop/api", "udp 7000-7009 shop/api"]),
        (
            "network: {allowFrom: [{cidr: 10.1.2.3/16, ports: [22, 7001]}]}",
            &["tcp 22-22 10.1.0.0/16", "udp 7001-7001 10.1.0.0/16"],
        ),
    ] {
        let group = wanted!(stack(&format!("{ports}, {fields}"), ""), SecurityGroup)
            .into_iter()
            .find(|it| it.name.starts_with("shop-web"));
        let rules = group.unwrap().ingress.into_iter().map(|rule| {
            let source = match rule.source {
                Source::Cidr(range) => range,
                Source::Group(id) => id.kind.to_string(),
                Source::Peer(service) => service.to_string(),
                Source::BalancerOf(_) => "its load balancer".into(),
            };
            format!("{} {}-{} {source}", rule.protocol, rule.ports.0, rule.ports.1)
        });
        assert_eq!(rules.collect_vec(), expected, "{fields}");
    }
}
