use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::subsequence;

use super::fixture::*;
use crate::api::{Kind, Route};
use crate::model::service;
use crate::model::wanted::{Rule, RuleAction};

const WITH_CERTIFICATE: &str =
    "loadBalancers: [{name: public, certificateArns: ['arn:aws:acm:eu-west-1:111122223333:certificate/any']}]";
const EXISTING: &str =
    "loadBalancers: [{name: public, existing: {listenerArns: [any], priorities: {from: 100, to: 147}}}]";

fn rules(route: &str, environment: &str) -> Vec<Rule> {
    wanted!(stack(&format!("routes: [{{{route}}}]"), environment), Rule)
}

#[test]
fn the_host_decides_precedence_and_then_the_path() {
    let deepest = format!("hosts: [a.example.com], paths: [{}]", "/x".repeat(15));
    let first_to_last = [
        &deepest,
        "hosts: [a.example.com], paths: [/api/v1]",
        "hosts: [a.example.com], paths: [/a-much-longer-segment]",
        "hosts: [a.example.com]",
        "hosts: ['*.example.com'], paths: [/api/v1/users]",
        "hosts: ['*.example.com']",
        "paths: [/api/v1/users/me]",
        "paths: [/api]",
        "",
    ];
    for (environment, allowed) in [("", 1..=50_000), (EXISTING, 100..=147)] {
        let bands = first_to_last.map(|route| rules(route, environment).remove(0).band);
        for band in &bands {
            assert!(!band.is_empty() && allowed.contains(band.start()) && allowed.contains(band.end()), "{band:?}");
        }
        assert!(bands.windows(2).all(|pair| pair[0].end() < pair[1].start()), "{bands:?}");
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn rules_fit_the_load_balancer_and_cover_each_address_once(
        hosts in subsequence(itertools::iproduct!(["", "*."], 'a'..='g').map(|(star, c)| format!("{star}{c}.example.com")).collect_vec(), 1..=14).prop_shuffle(),
        paths in subsequence(["/", "/a", "/b", "/a/b"].map(String::from).to_vec(), 1..=4),
    ) {
        let mut spec = spec("");
        spec.routes = vec![Route { hosts: hosts.clone(), paths: paths.clone(), ..Route::default() }];
        let rules = wanted!(try_stack(&spec, &resolved_environment("")).unwrap(), Rule);

        for rule in &rules {
            prop_assert!((1..=3).contains(&rule.hosts.len()));
            prop_assert!(rule.hosts.iter().map(|host| host.starts_with('*')).all_equal());
        }
        let covered = rules.iter().flat_map(|rule| rule.hosts.iter().map(|host| (host, &rule.path)));
        prop_assert_eq!(covered.sorted().collect_vec(), hosts.iter().cartesian_product(&paths).sorted().collect_vec());
    }
}

#[test]
fn spellings_of_one_address_make_one_rule() {
    let rules = rules("hosts: [Shop.Example.com., shop.example.com], paths: [/api/, /api]", "");
    let [rule] = &rules[..] else { panic!("{rules:?}") };
    assert_eq!((rule.hosts.join(","), rule.path.as_str()), ("shop.example.com".into(), "/api"));
}

#[test]
fn a_lone_rule_keeps_its_name_through_an_edit() {
    assert_eq!(rules("hosts: [a.example.com]", "")[0].name, rules("paths: [/b]", "")[0].name);
}

#[test]
fn tls_follows_from_the_certificates_and_listeners() {
    let own_certificate = format!("certificateArns: ['{CERTIFICATE}']");
    for (route, environment, expected) in [
        ("", "", "80 forwards"),
        ("listenerPort: 8000", "", "8000 forwards"),
        (&own_certificate, "", "443 forwards, 80 redirects to 443"),
        ("", WITH_CERTIFICATE, "443 forwards, 80 redirects to 443"),
        ("listenerPort: 8443", WITH_CERTIFICATE, "8443 forwards, 80 redirects to 8443"),
        ("tls: Only", WITH_CERTIFICATE, "443 forwards"),
        ("tls: Disabled", WITH_CERTIFICATE, "80 forwards"),
        ("", EXISTING, "443 forwards, 80 redirects to 443"),
        ("listenerPort: 80", EXISTING, "80 forwards"),
    ] {
        let describe = |rule: Rule| {
            let (_, port) = rule.listener.name.rsplit_once(':').unwrap();
            match rule.action {
                RuleAction::Forward { .. } => format!("{port} forwards"),
                RuleAction::RedirectToHttps { port: to } => format!("{port} redirects to {to}"),
                other => format!("{other:?}"),
            }
        };
        let stack = stack(&format!("routes: [{{{route}}}]"), environment);
        let shared = stack.of_kind(Kind::HttpsRedirect).map(|_| "80 redirects to 443".to_owned());
        assert_eq!(
            wanted!(stack, Rule).into_iter().map(describe).chain(shared).join(", "),
            expected,
            "{route} in {environment}"
        );
    }
}

#[test]
fn a_target_group_is_replaced_only_for_what_aws_cannot_change() {
    let name = |fields: &str| wanted!(stack(fields, ""), TargetGroup).remove(0).name;
    let before = name("routes: [{}]");
    assert_eq!(
        name("routes: [{name: other, paths: [/a], healthCheck: {path: /up}, deregistrationDelaySeconds: 1}]"),
        before
    );
    assert_ne!(name("routes: [{protocol: HTTPS}]"), before);
    assert_ne!(name("routes: [{loadBalancer: internal}]"), before);
    assert_ne!(name(&format!("routes: [{{}}], {}", container("ports: [{containerPort: 81}]"))), before);
}

#[test]
fn routes_to_one_port_share_a_target_group() {
    let stack = stack("routes: [{name: a, paths: [/a], port: http}, {name: b, paths: [/b], port: 8080}]", "");
    assert_eq!((wanted!(stack, TargetGroup).len(), wanted!(stack, Rule).len()), (1, 2));
    assert_eq!(wanted!(stack, Service)[0].config.attachments.len(), 1);
}

#[test]
fn a_health_checks_timeout_stays_below_its_interval() {
    for (given, expected) in [("", (10, 5)), ("intervalSeconds: 5", (5, 4)), ("timeoutSeconds: 30", (31, 30))] {
        let stack = stack(&format!("routes: [{{healthCheck: {{{given}}}}}]"), "");
        let check = wanted!(stack, TargetGroup).remove(0).health_check;
        assert_eq!((check.interval, check.timeout), expected);
    }
}

#[test]
fn routes_that_cannot_work_are_refused() {
    let own_certificate = format!("routes: [{{certificateArns: ['{CERTIFICATE}']}}]");
    for (fields, environment, expected) in [
        ("routes: [{port: grpc}]", "", "spec.routes[0].port: choose from http (8080)"),
        ("routes: [{loadBalancer: edge}]", "", "spec.routes[0].loadBalancer: choose from public, internal"),
        ("routes: [{tls: Only}]", "", "spec.routes[0].tls: certificateArns"),
        ("routes: [{protocolVersion: GRPC}]", "", "spec.routes[0].protocolVersion: need a route with TLS"),
        ("routes: [{listenerPort: 443}]", "", "spec.routes[0].listenerPort: kept for HTTPS"),
        ("routes: [{listenerPort: 80, tls: Only}]", WITH_CERTIFICATE, "spec.routes[0].listenerPort: kept for HTTP;"),
        ("routes: [{listenerPort: 81}]", EXISTING, "spec.routes[0].listenerPort: choose from HTTP 80, HTTPS 443"),
        (&own_certificate, EXISTING, "spec.routes[0].certificateArns: existing load balancer"),
        (
            "routes: [{healthCheck: {intervalSeconds: 5, timeoutSeconds: 5}}]",
            "",
            "spec.routes[0].healthCheck.timeoutSeconds: less",
        ),
        ("routes: [{name: a}, {name: b}]", "", "spec.routes: both match / on port 80"),
        ("routes: [{name: a, hosts: [a.io, b.io]}, {name: b, hosts: [b.io]}]", "", "spec.routes: both match b.io/"),
        (
            "routes: [{name: a}, {name: b, paths: [/b], healthCheck: {path: /b}}]",
            "",
            "spec.routes: the same healthCheck",
        ),
        (
            "routes: [{name: a, listenerPort: 81}, {name: b, listenerPort: 81, tls: Disabled}]",
            WITH_CERTIFICATE,
            "spec.routes: HTTP and HTTPS",
        ),
        ("routes: [{paths: [/a, /b]}], deployment: {strategy: Canary}", "", "spec.routes: needs several rules"),
        (
            "routes: [{name: a}, {name: b, paths: [/b]}], deployment: {strategy: BlueGreen}",
            "",
            "spec.routes: shifts only one rule",
        ),
    ] {
        assert_refused(try_stack(&spec(fields), &resolved_environment(environment)), expected);
    }
}

#[test]
fn the_url_is_that_of_the_first_route() {
    for (route, environment, expected) in [
        ("", "", "http://lb.example"),
        ("hosts: ['*.example.com'], listenerPort: 81", "", "http://lb.example:81"),
        ("hosts: [shop.example.com], paths: [/api/]", WITH_CERTIFICATE, "https://shop.example.com/api"),
    ] {
        let revision = revision(&format!("routes: [{{{route}}}]"), environment);
        assert_eq!(service::url(&revision, |_| Some("lb.example".into())).unwrap(), expected);
    }
}

#[test]
fn a_host_gets_its_record_in_the_narrowest_zone() {
    let routes = "routes: [
        {name: a, hosts: [example.com, a.shop.example.com, myshop.example.com, notexample.com]},
        {name: b, hosts: [staged.example.com], dns: false}]";
    let records = wanted!(stack(routes, "dns: {hostedZoneIds: [examplecom, shopexamplecom]}"), DnsRecord);
    assert_eq!(
        records.iter().map(|it| (it.host.as_str(), it.zone_id.as_str())).collect_vec(),
        [("a.shop.example.com", "shopexamplecom"), ("example.com", "examplecom"), ("myshop.example.com", "examplecom")]
    );
}
