use itertools::Itertools;

use super::fixture::*;
use crate::api::Reason::{self, Conflict, QuotaExceeded};
use crate::model::claims::{self, LiveRule, Neighbours, Quotas};
use crate::model::needs::{Address, User};

const ENVIRONMENT: &str = "dns: {hostedZoneIds: [examplecom]}, discovery: {namespace: prod.internal}";

fn holder(service: &str, fields: &str) -> User {
    user(service, &[fields], &resolved_environment(ENVIRONMENT))
}

fn route(fields: &str) -> String {
    format!("routes: [{{{fields}}}]")
}

/// Why `shop/web` is refused beside `users`, with `rules` on the load balancer `public`.
fn refusal(fields: &str, users: &[User], rules: Vec<LiveRule>) -> Option<Reason> {
    let neighbours = Neighbours {
        predecessor: None,
        users,
        routes_of: &|_| None,
        rules: [("public".into(), rules)].into(),
        balancers: &[],
        quotas: Quotas::default(),
        issued: Default::default(),
    };
    let needs = &holder("shop/web", fields).needs[0];
    claims::check(&owner("shop/web"), needs, &neighbours).err().map(|it| it.reason)
}

fn live_rule(service: Option<&str>, host: &str) -> LiveRule {
    let addresses = vec![Address::plain(Some(host.into()), "/")];
    LiveRule { owner: service.map(owner), addresses, target_groups: Vec::new() }
}

#[test]
fn a_host_belongs_to_a_namespace_and_a_path_to_a_service() {
    for (service, held, wanted, expected) in [
        ("shop/api", "hosts: [a.io], paths: [/api]", "hosts: [a.io]", None),
        ("shop/api", "hosts: [a.io]", "hosts: [A.io.]", Some(Conflict)),
        ("shop/api", "hosts: ['*.a.io']", "hosts: [x.a.io]", None),
        ("shop/web", "hosts: [a.io]", "hosts: [a.io]", None),
        ("blog/web", "hosts: [a.io]", "hosts: [a.io], paths: [/login]", Some(Conflict)),
        ("blog/web", "hosts: [a.io]", "hosts: [a.io], loadBalancer: internal", Some(Conflict)),
        ("blog/web", "hosts: [a.io]", "hosts: [b.io, x.a.io]", None),
        ("blog/web", "hosts: ['*.a.io']", "hosts: [x.y.a.io]", Some(Conflict)),
        ("blog/web", "hosts: ['*.a.io']", "hosts: ['*.x.a.io']", Some(Conflict)),
        ("blog/web", "hosts: ['*.x.a.io']", "hosts: ['*.a.io']", Some(Conflict)),
        ("blog/web", "hosts: ['*.a.io']", "hosts: [a.io, xa.io, '*.xa.io']", None),
        ("blog/web", "hosts: [x.a.io]", "hosts: ['*.a.io']", None),
        ("blog/web", "paths: [/a]", "paths: [/a/]", Some(Conflict)),
        ("blog/web", "paths: [/a]", "paths: [/b]", None),
        ("blog/web", "paths: [/a]", "paths: [/a], listenerPort: 81", None),
    ] {
        let users = [holder(service, &route(held))];
        assert_eq!(refusal(&route(wanted), &users, vec![]), expected, "{wanted} beside {service} with {held}");
    }
}

#[test]
fn a_host_stays_with_its_holder_when_a_wildcard_arrives() {
    let users = [holder("shop/web", &route("hosts: [x.a.io]")), holder("blog/web", &route("hosts: ['*.a.io']"))];
    assert_eq!(refusal(&route("hosts: [x.a.io], paths: [/new]"), &users, vec![]), None);
    assert_eq!(refusal(&route("hosts: [y.a.io]"), &users, vec![]), Some(Conflict));
}

#[test]
fn a_rule_holds_its_place_without_an_object() {
    for (service, wanted, expected) in [
        (Some("shop/web"), "hosts: [a.io]", None),
        (Some("shop/retained"), "hosts: [a.io]", Some(Conflict)),
        (Some("shop/retained"), "hosts: [a.io], paths: [/b]", None),
        (Some("blog/retained"), "hosts: [a.io], paths: [/b]", Some(Conflict)),
        (None, "hosts: [a.io]", Some(Conflict)),
        (None, "hosts: [b.io]", None),
    ] {
        assert_eq!(
            refusal(&route(wanted), &[], vec![live_rule(service, "a.io")]),
            expected,
            "{wanted} beside {service:?}"
        );
    }
}

#[test]
fn a_listener_a_record_and_a_discovery_name_are_each_one_thing() {
    let https = route(&format!("listenerPort: 81, paths: [/a], certificateArns: ['{CERTIFICATE}']"));
    let internal = route("hosts: [a.example.com], loadBalancer: internal");
    for (held, wanted, expected) in [
        (https.as_str(), "routes: [{listenerPort: 81}]", Some(Conflict)),
        (&internal, "routes: [{hosts: [a.example.com]}]", Some(Conflict)),
        (&internal, "routes: [{hosts: [a.example.com], dns: false}]", None),
        ("discovery: {name: web}", "discovery: {}", Some(Conflict)),
        ("discovery: {}", "discovery: {}", None),
    ] {
        assert_eq!(refusal(wanted, &[holder("shop/api", held)], vec![]), expected, "{wanted} beside {held}");
    }
}

#[test]
fn other_peoples_rules_count_towards_the_quota() {
    let foreign = |count| vec![live_rule(None, "a.io"); count];
    assert_eq!(refusal(&route("paths: [/a, /b]"), &[], foreign(98)), None);
    assert_eq!(refusal(&route("paths: [/a, /b]"), &[], foreign(99)), Some(QuotaExceeded));
}

#[test]
fn a_service_on_a_full_load_balancer_can_still_be_edited() {
    let rules = [vec![live_rule(None, "a.io"); 99], vec![live_rule(Some("shop/web"), "b.io")]].concat();
    let users = [holder("shop/web", &route("hosts: [b.io]"))];
    assert_eq!(refusal(&route("hosts: [c.io]"), &users, rules), None);
}

#[test]
fn the_last_target_group_is_kept_for_replacements() {
    let resolved_environment = resolved_environment(ENVIRONMENT);
    let blue_green = |n| format!("routes: [{{paths: [/{n}]}}], deployment: {{strategy: BlueGreen}}");
    let mut users =
        (0..49).map(|n| user(&format!("blog/s{n}"), &[&blue_green(n)], &resolved_environment)).collect_vec();
    assert_eq!(refusal(&route(""), &users, vec![]), None);
    assert_eq!(refusal(&blue_green(49), &users, vec![]), Some(QuotaExceeded));

    users.push(holder("shop/web", &route("")));
    assert_eq!(refusal(&route("protocol: HTTPS"), &users, vec![]), None);
    assert_eq!(refusal(&blue_green(49), &users, vec![]), Some(QuotaExceeded));
}

#[test]
fn certificates_count_towards_the_quota_once_each() {
    let secured = |path: &str, n: usize| route(&format!("paths: [/{path}], certificateArns: ['{CERTIFICATE}{n}']"));
    let mut users = (0..26).map(|n| holder(&format!("blog/s{n}"), &secured(&format!("s{n}"), n))).collect_vec();
    assert_eq!(refusal(&secured("web", 26), &users, vec![]), Some(QuotaExceeded));
    assert_eq!(refusal(&secured("web", 0), &users, vec![]), None);
    users.pop();
    assert_eq!(refusal(&secured("web", 26), &users, vec![]), None);
}
