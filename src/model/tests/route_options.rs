use super::fixture::*;
use crate::api::Priorities;
use crate::model::filter::Filter;
use crate::model::precedence::{LEAST_FOR_RANKS, Rank, WHOLE_RANGE, band};

const JWT: &str = "auth: {jwt: {issuer: id, jwksEndpoint: 'https://id.test/keys'}}";
const ENVIRONMENT: &str = "loadBalancers: [
    {name: public, certificateArns: ['arn:aws:acm:eu-west-1:111122223333:certificate/any']},
    {name: edge, type: Network}]";

#[test]
fn ranks_are_in_order_and_a_plain_rule_stays_where_earlier_releases_put_it() {
    let ranks = [Rank::Filtered(4), Rank::Filtered(1), Rank::Protecting, Rank::Plain, Rank::Fallback];
    let host = "a.io".to_owned();
    for range in [WHOLE_RANGE, Priorities { from: 100, to: 99 + LEAST_FOR_RANKS }] {
        let places = itertools::iproduct!([Some(&host), None], ["/a/b", "/a", "/"], ranks);
        let bands = Vec::from_iter(places.map(|(host, path, rank)| band(range, host, path, rank)));
        assert!(bands.windows(2).all(|pair| pair[0].end() < pair[1].start() && !pair[0].is_empty()), "{bands:?}");
    }
    assert_eq!(*band(WHOLE_RANGE, Some(&host), "/", Rank::Plain).start(), 1 + 15 * (50_000 / 48));
}

#[test]
fn two_matches_exclude_each_other_only_where_that_is_certain() {
    let filter = |text: &str| Filter::of(Some(&yaml(text)));
    for (one, other, expected) in [
        ("methods: [GET]", "methods: [POST, PUT]", true),
        ("methods: [GET, PUT]", "methods: [PUT]", false),
        ("headers: [{name: A, values: [x]}]", "headers: [{name: a, values: [z]}]", true),
        ("headers: [{name: a, values: [X]}]", "headers: [{name: a, values: [x]}]", false),
        ("headers: [{name: a, values: ['x*']}]", "headers: [{name: a, values: [xy]}]", false),
        ("headers: [{name: a, values: [x]}]", "query: [{name: a, values: [z]}]", false),
        ("sourceCidrs: [10.0.0.0/8]", "sourceCidrs: [10.1.0.0/16]", false),
        ("sourceCidrs: [10.0.0.0/16]", "sourceCidrs: [10.1.0.0/16]", true),
    ] {
        assert_eq!(filter(one).excludes(&filter(other)), expected, "{one} and {other}");
    }
}

#[test]
fn what_aws_cannot_do_is_refused_with_the_reason() {
    let tcp = "loadBalancer: edge, protocol: TCP, listenerPort: 1";
    for (route, expected) in [
        ("hosts: [a.io], paths: [/a], match: {methods: [GET, PUT, POST]}", "match: would need 6 values"),
        ("match: {headers: [{name: Host, values: [a]}]}", "match.headers[0].name: use the route's hosts"),
        ("match: {sourceCidrs: [10.0.0.0/33]}", "match.sourceCidrs: 10.0.0.0/33"),
        ("algorithm: weighted_random, slowStartSeconds: 30", "slowStartSeconds: round_robin"),
        ("algorithm: weighted_random, stickiness: {}", "stickiness: weighted_random"),
        ("respond: {statusCode: 301}", "respond.statusCode: use redirect"),
        ("respond: {statusCode: 200}, stripPrefix: true", "stripPrefix: no request reaches the tasks"),
        ("hosts: [a.io], redirect: {host: a.io}", "redirect: leads back"),
        ("redirect: {protocol: HTTPS}", "redirect: leads back"),
        ("tls: Disabled, redirect: {host: '#{host}', port: 80}", "redirect: leads back"),
        ("paths: [/a], redirect: {path: /a/b}", "redirect: leads back"),
        ("redirect: {host: b.io, path: '/a?b=c'}", "redirect.path: into query"),
        ("auth: {jwt: {issuer: id, jwksEndpoint: 'http://id.test'}}", "auth.jwt.jwksEndpoint: https://"),
        ("loadBalancer: edge, protocol: TCP", "listenerPort: needs one"),
        (&format!("name: a, {tcp}, hosts: [a.io]}}, {{name: b, hosts: [a.io]"), "hosts: a record leads to only one"),
        (&format!("{tcp}, paths: [/a]"), "paths: does not look at requests"),
        (&format!("{tcp}, {JWT}"), "auth: does not look at requests"),
        (&format!("{tcp}, healthCheck: {{protocol: TCP, path: /}}"), "healthCheck.protocol: no path"),
    ] {
        let stack = try_stack(&spec(&format!("routes: [{{{route}}}]")), &resolved_environment(ENVIRONMENT));
        assert_refused(stack, &format!("spec.routes[0].{expected}"));
    }
}

#[test]
fn a_login_is_refused_wherever_it_could_be_got_round() {
    for (fields, expected) in [
        (format!("routes: [{{{JWT}}}], deployment: {{strategy: Canary}}"), "Rolling"),
        (format!("routes: [{{name: a, {JWT}}}, {{name: b, paths: [/b], stripPrefix: true}}]"), "leads round the login"),
        (
            format!("routes: [{{name: a, {JWT}}}, {{name: b, loadBalancer: edge, protocol: TCP, listenerPort: 1}}]"),
            "leads round the login",
        ),
        (
            format!(
                "routes: [{{name: a, {JWT}}}, {{name: b, paths: [/b], stripPrefix: true, {}}}]",
                JWT.replace("id,", "other,")
            ),
            "leads round the login",
        ),
        (format!("routes: [{{{JWT}, tls: Disabled}}]"), "needs a route with TLS"),
        (format!("routes: [{{{JWT}, hosts: [a.io], preview: {{hosts: [b.io]}}}}]"), "preview"),
    ] {
        let problems = try_stack(&spec(&fields), &resolved_environment(ENVIRONMENT)).unwrap_err().to_string();
        assert!(problems.contains(expected), "{fields}: {problems}");
    }
}
