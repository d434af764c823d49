use std::sync::Arc;

use insta::assert_snapshot;
use itertools::Itertools;

use super::fixture::*;
use crate::api::Transport;
use crate::model::environment::{PlacedBalancer, ResolvedEnvironment};
use crate::model::needs::User;
use crate::model::network::Subnet;
use crate::model::shared::{self, Observed};
use crate::model::stack::Stack;
use crate::model::wanted::Source;

fn union(resolved_environment: &ResolvedEnvironment, users: &[User]) -> Stack {
    shared::stack(resolved_environment, users, users, &Observed::default())
}

#[test]
fn three_services() {
    let resolved_environment = resolved_environment(&format!("{FULL_ENVIRONMENT}, network: {{tagSubnets: true}}"));
    let users = [
        user("shop/web", &[FULL_SERVICE], &resolved_environment),
        user(
            "shop/docs",
            &["routes: [{hosts: [shop.example.com]}]", "routes: [{loadBalancer: internal}]"],
            &resolved_environment,
        ),
        user("shop/worker", &[""], &resolved_environment),
    ];
    assert_snapshot!(outline(&union(&resolved_environment, &users)));
}

#[test]
fn nothing_is_made_before_it_is_needed() {
    let resolved_environment = resolved_environment(FULL_ENVIRONMENT);
    assert_eq!(union(&resolved_environment, &[]).nodes, []);
    let stack = union(&resolved_environment, &[user("shop/worker", &[""], &resolved_environment)]);
    assert_eq!(
        stack.nodes.iter().filter(|node| stack.writes(node)).map(|node| node.id.kind.to_string()).collect_vec(),
        ["Cluster"]
    );
}

#[test]
fn a_listener_has_everyones_certificates_and_the_environments_as_default() {
    let own = "arn:aws:acm:eu-west-1:111122223333:certificate/wildcard";
    let resolved_environment =
        resolved_environment(&format!("loadBalancers: [{{name: public, certificateArns: ['{own}']}}]"));
    let users = [
        user("blog/web", &["routes: [{paths: [/blog]}]"], &resolved_environment),
        user("shop/web", &[&format!("routes: [{{certificateArns: ['{CERTIFICATE}']}}]")], &resolved_environment),
    ];
    let [http, https] = wanted!(union(&resolved_environment, &users), Listener).try_into().unwrap();
    assert!(http.certificates.is_empty() && http.ssl_policy.is_none());
    assert_eq!(https.certificates.iter().collect_vec(), [CERTIFICATE, own]);
    assert_eq!(https.default_certificate.unwrap(), own);
}

#[test]
fn a_load_balancer_admits_its_audience_on_the_ports_that_it_has() {
    for (balancer, range, subnet) in [
        ("name: public", "0.0.0.0/0", "subnet-public-a"),
        ("name: public, scheme: Internal", "10.0.0.0/16", "subnet-private-a"),
        ("name: public, allowedCidrs: [192.0.2.7/24]", "192.0.2.0/24", "subnet-public-a"),
    ] {
        let resolved_environment = resolved_environment(&format!("loadBalancers: [{{{balancer}}}]"));
        let open_ports = [(resolved_environment.names().balancing(&"public"), [(Transport::Tcp, 81)].into())].into();
        let closing = Observed { open_ports, ..Observed::default() };
        let users = [user("shop/web", &["routes: [{}]"], &resolved_environment)];
        let stack = shared::stack(&resolved_environment, &users, &users, &closing);
        let ingress = wanted!(stack, SecurityGroup).remove(0).ingress.into_iter().map(|it| (it.ports.0, it.source));
        assert_eq!(ingress.collect_vec(), [80, 81].map(|port| (port, Source::Cidr(range.into()))));
        assert!(wanted!(stack, LoadBalancer)[0].subnets.contains(subnet));
    }
}

#[test]
fn a_record_stays_with_the_revision_that_serves() {
    let resolved_environment = resolved_environment(FULL_ENVIRONMENT);
    let moving = ["routes: [{hosts: [a.example.com]}]", "routes: [{hosts: [a.example.com], loadBalancer: internal}]"];
    let stack = union(&resolved_environment, &[user("shop/web", &moving, &resolved_environment)]);
    assert_eq!(wanted!(stack, DnsRecord)[0].load_balancer.name, resolved_environment.names().balancing(&"public"));
}

#[test]
fn a_load_balancer_that_cannot_be_as_its_spec_says_holds_up_only_itself() {
    let routes = ["routes: [{}]", "routes: [{loadBalancer: internal}]"];
    let users = routes.map(|fields| user("shop/web", &[fields], &resolved_environment("")));
    let in_both_zones = ["subnet-public-a", "subnet-public-b", "subnet-public-c"].map(String::from);
    for (public, expected) in [
        ("name: other", "cannot be removed"),
        ("name: public, subnets: {tags: {tier: data}}", "two zones"),
        ("name: public, allowedCidrs: [10.0.0.0/33]", "spec.loadBalancers[0].allowedCidrs"),
        ("name: public, attributes: {idle_timeout.timeout_seconds: '0'}", "from 1 to 4000"),
        ("name: public, certificateArns: [wildcard]", "spec.loadBalancers[0].certificateArns"),
        ("name: public, scheme: Internal", "cannot change from internet-facing to internal"),
        ("name: public, subnets: {ids: [subnet-public-a, subnet-public-c]}", "would leave eu-west-1b"),
    ] {
        let mut resolved_environment =
            resolved_environment(&format!("loadBalancers: [{{{public}}}, {{name: internal}}]"));
        let third = Subnet { id: "subnet-public-c".into(), zone: "eu-west-1c".into(), ..Subnet::default() };
        Arc::make_mut(&mut resolved_environment.vpc).subnets.push(third);
        let placed = PlacedBalancer { subnets: in_both_zones.clone().into(), ..PlacedBalancer::default() };
        resolved_environment.placed.insert("public".into(), placed);

        let stack = union(&resolved_environment, &users);

        assert_ordered(&stack);
        let [balancer, group] = wanted!(stack, Held).try_into().unwrap();
        assert!(balancer == group && balancer.why.message.contains(expected), "{balancer:?}");
        let [other] = wanted!(stack, LoadBalancer).try_into().unwrap();
        assert_eq!(other.name, resolved_environment.names().balancing(&"internal"));
        assert_eq!(wanted!(stack, Listener).len(), 2, "its listener is not pruned");
    }
}
