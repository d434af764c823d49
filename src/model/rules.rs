//! The listener rules of a service, given which of its hosts have a certificate.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::environment::Balancer;
use super::login::{self, Login, Logins};
use super::precedence::{Rank, band};
use super::revision::Revision;
use super::routing::{Answer, Match, Served};
use super::service::balancer_id;
use super::stack::Id;
use super::wanted::{DEFAULT_SSL_POLICY, NetworkListener, Response, Rewrite, Rule, RuleAction, listener_id};
use crate::api::{Kind, ProtocolVersion, Route, Strategy, Tls};

/// What is known of the certificates of a revision's hosts. By default, every host has one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    /// By route, the hosts that no certificate covers yet.
    pub uncovered: BTreeMap<String, BTreeSet<String>>,
    /// By route, the ARNs of the certificates that serve the hosts for which it gives none.
    pub issued: BTreeMap<String, Vec<String>>,
    /// The routes whose secure listener cannot exist yet, and that the tasks go ahead without.
    pub deferred: BTreeSet<String>,
}

impl Coverage {
    /// The hosts of a route that have a certificate, and those that have none.
    pub fn split(&self, route: &Served) -> (Vec<String>, Vec<String>) {
        let uncovered = self.uncovered.get(&route.name);
        route.hosts.iter().cloned().partition(|host| uncovered.is_none_or(|all| !all.contains(host)))
    }

    /// The hosts whose certificate is still to be issued.
    pub fn awaited_hosts(&self, routes: &[Served]) -> BTreeSet<String> {
        let of_route = |route: &Served| {
            self.split(route).1.into_iter().filter(|host| route.issued.contains_key(host)).collect_vec()
        };
        routes.iter().flat_map(of_route).collect()
    }

    /// The route's own certificates, and those that have been issued for it.
    pub fn certificates(&self, route: &Served) -> Vec<String> {
        let issued = self.issued.get(&route.name).into_iter().flatten();
        route.certificates.iter().chain(issued).unique().cloned().collect()
    }
}

/// Whether a route is served over plain HTTP for as long as HTTPS cannot serve it. ECS shifts the traffic of one
/// rule only, so under its strategies a route has no second.
pub fn falls_back_to_http(route: &Served, revision: &Revision) -> bool {
    let fits_a_second_rule = route.backend().is_none_or(|backend| {
        backend.version == ProtocolVersion::Http1 && revision.spec.strategy() == Strategy::Rolling
    });
    route.tls == Tls::Redirect && route.auth.is_none() && fits_a_second_rule
}

/// All of a revision's rules. `logins` has the routes of the spec, which may be ahead of the revision.
pub fn of(revision: &Revision, routes: &[Served], coverage: &Coverage, logins: &[Route]) -> Vec<Rule> {
    let mut rules = routes.iter().flat_map(|route| of_route(revision, route, coverage)).collect_vec();
    let (own, latest) = (Logins::new(&revision.spec.routes, revision), Logins::new(logins, revision));
    for rule in rules.iter_mut().filter(|rule| rule.login.is_some()) {
        if let Some(auth) = latest.of(rule) {
            (rule.login, rule.client_secret) = (Login::of(auth), login::client_secret(auth).cloned());
        }
    }
    for (logins, index) in itertools::iproduct!([&latest, &own], 0..rules.len()) {
        rules.extend(logins.guards(&rules[index], &rules));
    }
    // What protects is in place before the rules that it stands ahead of.
    rules.sort_by_key(|rule| (!rule.protects, rule.login.as_ref().map_or(i32::MAX, |_| *rule.band.start())));
    rules
}

fn of_route(revision: &Revision, route: &Served, coverage: &Coverage) -> Vec<Rule> {
    let load_balancer = balancer_id(revision, &route.balancer);
    let bare = |port: i32, Match { name, hosts, path }: Match, action: RuleAction| {
        let protects = route.auth.is_some();
        Rule {
            band: band(route.priorities, hosts.first(), &path, Rank::of(&route.filter, protects)),
            priorities: route.priorities,
            filter: route.filter.clone(),
            hosts,
            path,
            protects,
            ..Rule::new(name, &load_balancer, listener_id(&load_balancer, port), action)
        }
    };
    let answering = |port: i32, matched: Match| Rule {
        rewrite: if route.strips_prefix { Rewrite::without_prefix(&matched.path) } else { None },
        ..bare(port, matched, action(revision, route))
    };

    let mut rules = Vec::new();
    if !coverage.deferred.contains(&route.name) {
        for matched in route.matches() {
            rules.push(Rule {
                is_secure: route.tls != Tls::Disabled,
                login: route.auth.as_ref().and_then(Login::of),
                client_secret: route.auth.as_ref().and_then(login::client_secret).cloned(),
                network: network_listener(revision, route, coverage),
                ..answering(route.port, matched)
            });
        }
    }
    if route.tls != Tls::Redirect {
        return rules;
    }
    let (covered, uncovered) = coverage.split(route);
    if !route.shares_redirect && (!covered.is_empty() || route.hosts.is_empty()) {
        let redirect = |matched| bare(80, matched, RuleAction::RedirectToHttps { port: route.port });
        rules.extend(route.matches_for(&route.name, &covered).into_iter().map(redirect));
    }
    if !uncovered.is_empty() {
        let name = if covered.is_empty() { route.name.clone() } else { format!("{}/plain", route.name) };
        for matched in route.matches_for(&name, &uncovered) {
            if falls_back_to_http(route, revision) {
                rules.push(answering(80, matched));
            } else if route.auth.is_some() {
                rules.push(bare(80, matched, RuleAction::Respond(Response::forbidden())));
            }
        }
    }
    rules
}

fn action(revision: &Revision, route: &Served) -> RuleAction {
    match &route.answer {
        Answer::Redirect(redirect) => RuleAction::Redirect(redirect.clone()),
        Answer::Response(response) => RuleAction::Respond(response.clone()),
        Answer::Tasks(backend) => {
            let (first, second) = revision.target_groups(&route.name, backend);
            let shifts = revision.spec.strategy() != Strategy::Rolling;
            let group = |name| Id::new(Kind::TargetGroup, name);
            RuleAction::Forward { target: group(first), alternate: shifts.then(|| group(second)) }
        }
    }
}

fn network_listener(revision: &Revision, route: &Served, coverage: &Coverage) -> Option<NetworkListener> {
    let (protocol, Balancer::Network(balancer)) = (route.network?, revision.balancers.get(&route.balancer)?) else {
        return None;
    };
    let mut listener = NetworkListener { port: route.port, protocol, hosts: route.hosts.clone(), ..Default::default() };
    if protocol.is_secure() {
        let certificates = coverage.certificates(route).into_iter().chain(balancer.certificates.clone());
        listener.certificates = certificates.unique().collect();
        listener.ssl_policy = Some(balancer.ssl_policy.clone().unwrap_or(DEFAULT_SSL_POLICY.into()));
    }
    Some(listener)
}
