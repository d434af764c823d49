//! What a route may do beside forwarding by host and path, and which of that goes together.

use super::forbid;
use super::routes::check_host;
use crate::api::{Auth, EcsServiceSpec, Protocol, Redirect, Route, RouteMatch, Strategy};
use crate::model::filter::Filter;
use crate::model::precedence::{MAX_PATH_SEGMENTS, common_hosts, depth};
use crate::model::routing::{self, VALUES_PER_RULE};
use crate::model::{Problems, backend, firewall};

/// ALB allows six in a rule, and the hosts and the path may have the rest.
const MAX_WILDCARDS: usize = 3;

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    for (index, route) in spec.routes.iter().enumerate() {
        let field = format!("spec.routes[{index}]");
        match route.network_protocol() {
            Some(protocol) => on_network(&field, route, protocol, problems),
            None => on_application(&field, route, problems),
        }
        if spec.strategy() != Strategy::Rolling && route.forwards() {
            let why =
                "AWS does not say that ECS keeps it when it shifts a rule's traffic, so it needs the Rolling strategy";
            forbid(problems, &field, [("auth", route.auth.is_some()), ("stickiness", route.stickiness.is_some())], why);
        }
        if let Some(given) = &route.r#match {
            filter(&format!("{field}.match"), route, given, problems);
        }
        if let Some(given) = &route.auth {
            auth(&format!("{field}.auth"), given, problems);
        }
        let has_record = |it: &Route| it.dns != Some(false) && it.load_balancer().is_some();
        let is_rival = |other: &Route| {
            has_record(other)
                && other.load_balancer() != route.load_balancer()
                && routing::hosts(other).any(|host| routing::hosts(route).any(|own| own == host))
        };
        let shares_host = route.network_protocol().is_some() && has_record(route) && spec.routes.iter().any(is_rival);
        let why =
            "a route on another load balancer has the same host, and a record leads to only one; choose another host";
        forbid(problems, &field, [("hosts", shares_host)], why);
        if let Some(why) = way_round_login(spec, route) {
            problems.add(&field, why);
        }
        if let Some(given) = &route.redirect {
            redirect(&format!("{field}.redirect"), given, problems);
        }
    }
    let has_forwarding_shift = spec.strategy() != Strategy::Rolling && spec.has_forwarding_route();
    let is_beside_shift = has_forwarding_shift && spec.routes.iter().any(|it| it.auth.is_some() && !it.forwards());
    forbid(
        problems,
        "spec.deployment",
        [("strategy", is_beside_shift)],
        "a service with a login needs the Rolling strategy",
    );
}

/// How a route would let the very requests of another reach the same port without that one's login.
fn way_round_login(spec: &EcsServiceSpec, open: &Route) -> Option<String> {
    if !spec.has_login() || !open.forwards() {
        return None;
    }
    let endpoint = backend::endpoint_of(spec, open).ok()?;
    let hosts = |route| Vec::from_iter(routing::hosts(route));
    let mut guarded =
        spec.routes.iter().filter(|route| route.auth.is_some() && route.auth != open.auth && route.forwards());
    guarded.find_map(|route| {
        backend::endpoint_of(spec, route).ok().filter(|theirs| *theirs == endpoint)?;
        let strips = open.strip_prefix == Some(true) && common_hosts(&hosts(open), &hosts(route)).is_some();
        let how = match open.network_protocol().is_some() || open.target_group_arn.is_some() {
            true => "passes on any request",
            false => strips.then_some("can pass on any path with stripPrefix")?,
        };
        Some(format!(
            "it {how}, and so leads round the login of another route to port {}; give it a port of its own",
            endpoint.port
        ))
    })
}

fn on_network(field: &str, route: &Route, protocol: Protocol, problems: &mut Problems) {
    let of_http = [
        ("paths", !route.paths.is_empty()),
        ("match", route.r#match.is_some()),
        ("stripPrefix", route.strip_prefix.is_some()),
        ("auth", route.auth.is_some()),
        ("redirect", route.redirect.is_some()),
        ("respond", route.respond.is_some()),
        ("preview", route.preview.is_some()),
        ("protocolVersion", route.protocol_version.is_some()),
        ("algorithm", route.algorithm.is_some()),
        ("slowStartSeconds", route.slow_start_seconds.is_some()),
    ];
    forbid(problems, field, of_http, "a Network load balancer passes connections on, and does not look at requests");
    let mut refuse = |name, wrong: bool, why| forbid(problems, field, [(name, wrong)], why);
    let is_tls = protocol == Protocol::Tls;
    refuse("tls", route.tls.is_some(), "on a Network load balancer, set protocol: TLS in its place");
    refuse("certificateArns", !is_tls && !route.certificate_arns.is_empty(), "only protocol: TLS uses a certificate");
    refuse("stickiness", is_tls && route.stickiness.is_some(), "AWS has none for a TLS listener");
    let has_duration = route.stickiness.as_ref().is_some_and(|it| it.duration_seconds.is_some());
    refuse(
        "stickiness.durationSeconds",
        has_duration,
        "a Network load balancer goes by the client's address; set stickiness: {}",
    );
    refuse("listenerPort", !is_tls && route.listener_port.is_none(), "a TCP or UDP route needs one");
    let check = route.health_check.clone().unwrap_or_default();
    let asks_http = check.path.is_some() || check.success_codes.is_some();
    refuse(
        "healthCheck.protocol",
        check.protocol == Some(Protocol::Tcp) && asks_http,
        "TCP has no path and no successCodes",
    );
    let is_unknown = matches!(check.protocol, Some(Protocol::Udp | Protocol::Tls));
    refuse("healthCheck.protocol", is_unknown, "AWS checks only over TCP, HTTP and HTTPS");
}

fn on_application(field: &str, route: &Route, problems: &mut Problems) {
    let of_tasks = [
        ("port", route.port.is_some()),
        ("protocol", route.protocol.is_some()),
        ("protocolVersion", route.protocol_version.is_some()),
        ("healthCheck", route.health_check.is_some()),
        ("deregistrationDelaySeconds", route.deregistration_delay_seconds.is_some()),
        ("stripPrefix", route.strip_prefix.is_some()),
        ("stickiness", route.stickiness.is_some()),
        ("algorithm", route.algorithm.is_some()),
        ("slowStartSeconds", route.slow_start_seconds.is_some()),
        ("preview", route.preview.is_some()),
    ];
    if !route.forwards() {
        forbid(problems, field, of_tasks, "with redirect or respond, no request reaches the tasks");
    }
    let mut refuse = |name, wrong: bool, why| forbid(problems, field, [(name, wrong)], why);
    let algorithm = route.algorithm.as_deref().unwrap_or("round_robin");
    refuse(
        "slowStartSeconds",
        route.slow_start_seconds.is_some() && algorithm != "round_robin",
        "it needs round_robin",
    );
    refuse(
        "stickiness",
        route.stickiness.is_some() && algorithm == "weighted_random",
        "AWS has none with weighted_random",
    );
    let checks_network = route.health_check.as_ref().and_then(|check| check.protocol).is_some_and(Protocol::is_network);
    refuse("healthCheck.protocol", checks_network, "an Application load balancer checks only over HTTP and HTTPS");
    let is_redirect = route.respond.as_ref().is_some_and(|respond| (300..400).contains(&respond.status_code));
    refuse("respond.statusCode", is_redirect, "AWS takes 2xx, 4xx and 5xx; for a redirect, use redirect");
    let is_too_deep = routing::paths(route).iter().any(|path| depth(path) >= MAX_PATH_SEGMENTS);
    let is_ranked = route.auth.is_some() || route.r#match.is_some();
    refuse("paths", is_too_deep && is_ranked, "beside match or auth, a path has at most 14 segments");
}

fn filter(field: &str, route: &Route, given: &RouteMatch, problems: &mut Problems) {
    let is_plain = |text: &String| text.chars().all(|c| c.is_ascii_graphic() || c == ' ');
    for (index, header) in given.headers.iter().enumerate() {
        let is_token =
            header.name.len() <= 40 && header.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let parent = format!("{field}.headers[{index}]");
        forbid(problems, &parent, [("name", !is_token)], "it has at most 40 letters, digits, hyphens and underscores");
        forbid(
            problems,
            &parent,
            [("name", header.name.eq_ignore_ascii_case("host"))],
            "use the route's hosts for that",
        );
    }
    for (name, all) in [("headers", &given.headers), ("query", &given.query)] {
        let is_odd = all.iter().any(|it| !is_plain(&it.name) || !it.values.iter().all(is_plain));
        forbid(problems, field, [(name, is_odd)], "names and values may hold only printable ASCII");
    }
    for cidr in &given.source_cidrs {
        problems.take(format!("{field}.sourceCidrs"), firewall::cidr(cidr));
    }
    let filter = Filter::of(Some(given));
    let for_paths = routing::paths(route).iter().map(|path| routing::path_patterns(path, &filter).len()).max();
    let values = filter.values().count() + for_paths.unwrap_or_default() + route.hosts.len().min(1);
    if values > VALUES_PER_RULE {
        let why = format!(
            "a rule would need {values} values, and AWS allows {VALUES_PER_RULE}; a host takes one, a path other than / takes two, \
             and each value here one"
        );
        problems.add(field, why);
    }
    if filter.values().map(|value| value.matches(['*', '?']).count()).sum::<usize>() > MAX_WILDCARDS {
        problems.add(field, format!("its values may have {MAX_WILDCARDS} wildcards in all"));
    }
}

fn auth(field: &str, given: &Auth, problems: &mut Problems) {
    let mut urls = Vec::new();
    if let Some(oidc) = &given.oidc {
        urls.extend([
            ("oidc.issuer", &oidc.issuer),
            ("oidc.authorizationEndpoint", &oidc.authorization_endpoint),
            ("oidc.tokenEndpoint", &oidc.token_endpoint),
            ("oidc.userInfoEndpoint", &oidc.user_info_endpoint),
        ]);
    }
    urls.extend(given.jwt.iter().map(|jwt| ("jwt.jwksEndpoint", &jwt.jwks_endpoint)));
    for (name, url) in urls {
        let rest = url.strip_prefix("https://").unwrap_or_default();
        if rest.is_empty() || !rest.chars().all(|c| c.is_ascii_graphic()) {
            problems.add(format!("{field}.{name}"), format!("{url:?} is not a whole URL that starts with https://"));
        }
    }
    for (index, claim) in given.jwt.iter().flat_map(|jwt| &jwt.additional_claims).enumerate() {
        let is_reserved = ["exp", "iss", "nbf", "iat"].contains(&claim.name.as_str());
        let parent = format!("{field}.jwt.additionalClaims[{index}]");
        forbid(problems, &parent, [("name", is_reserved)], "the load balancer checks that claim by itself");
    }
    let count =
        [given.oidc.is_some(), given.cognito.is_some(), given.jwt.is_some()].into_iter().filter(|is| *is).count();
    if count != 1 {
        problems.add(field, "set exactly one of oidc, cognito and jwt");
    }
}

fn redirect(field: &str, given: &Redirect, problems: &mut Problems) {
    if let Some(host) = given.host.as_ref().filter(|host| !host.contains("#{host}")) {
        let wildcard = || Err(format!("{host:?} has a wildcard; name one host"));
        problems.take(format!("{field}.host"), if host.contains('*') { wildcard() } else { check_host(host) });
    }
    let has_query = given.path.as_ref().is_some_and(|path| path.contains('?'));
    forbid(problems, field, [("path", has_query)], "put what follows the question mark into query");
}
