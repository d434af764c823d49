//! Routes with a login, and the rules that keep a service's other routes from leading round it.

use itertools::{Itertools, iproduct};
use serde::Serialize;

use super::filter::Filter;
use super::names::digest;
use super::precedence::{self, Rank, band, common_hosts, common_path, depth};
use super::revision::Revision;
use super::routing::{self, host_lists};
use super::service::balancer_id;
use super::stack::Id;
use super::wanted::{Response, Rule, RuleAction, listener_id, route_of};
use crate::api::{Auth, Claim, LoginSession, Route, SecretKey};

/// A rule's first action, with every default filled in as a load balancer reads it back.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Login {
    Oidc {
        issuer: String,
        authorization_endpoint: String,
        token_endpoint: String,
        user_info_endpoint: String,
        client_id: String,
        session: Session,
    },
    Cognito {
        user_pool_arn: String,
        client_id: String,
        domain: String,
        session: Session,
    },
    /// With its claims in order.
    Jwt {
        issuer: String,
        jwks_endpoint: String,
        claims: Vec<Claim>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub cookie: String,
    pub scope: String,
    pub timeout_seconds: i64,
    pub on_unauthenticated_request: String,
}

impl Session {
    pub fn new(cookie: String, scope: Option<&str>, timeout: Option<i64>, on_unauthenticated: Option<&str>) -> Self {
        Self {
            cookie,
            scope: scope.unwrap_or("openid").into(),
            timeout_seconds: timeout.unwrap_or(604_800),
            on_unauthenticated_request: on_unauthenticated.unwrap_or("authenticate").into(),
        }
    }

    fn of(given: &LoginSession, provider: &str, client: &str) -> Self {
        // With one name for all cookies, a session from one provider would open another's routes on the same host.
        let cookie = format!("AWSELBAuthSessionCookie-{}", digest(&(provider, client), 10));
        let timeout = given.session_timeout_seconds.map(i64::from);
        Self::new(cookie, given.scope.as_deref(), timeout, given.on_unauthenticated_request.as_deref())
    }
}

impl Login {
    pub fn of(auth: &Auth) -> Option<Self> {
        if let Some(it) = auth.oidc.clone() {
            return Some(Self::Oidc {
                session: Session::of(&it.session, &it.issuer, &it.client_id),
                issuer: it.issuer,
                authorization_endpoint: it.authorization_endpoint,
                token_endpoint: it.token_endpoint,
                user_info_endpoint: it.user_info_endpoint,
                client_id: it.client_id,
            });
        }
        if let Some(it) = auth.cognito.clone() {
            return Some(Self::Cognito {
                session: Session::of(&it.session, &it.user_pool_arn, &it.user_pool_client_id),
                user_pool_arn: it.user_pool_arn,
                client_id: it.user_pool_client_id,
                domain: it.user_pool_domain,
            });
        }
        auth.jwt.clone().map(|it| Self::jwt(it.issuer, it.jwks_endpoint, it.additional_claims))
    }

    pub fn jwt(issuer: String, jwks_endpoint: String, mut claims: Vec<Claim>) -> Self {
        for claim in &mut claims {
            claim.format.get_or_insert("single-string".into());
            claim.values.sort();
        }
        claims.sort();
        Self::Jwt { issuer, jwks_endpoint, claims }
    }
}

pub fn client_secret(auth: &Auth) -> Option<&SecretKey> {
    Some(&auth.oidc.as_ref()?.client_secret.secret_key_ref)
}

/// What a spec says of logins. It holds for whichever revision serves, so that no rollback opens a route.
pub struct Logins<'a> {
    /// All of the spec's routes, each with its load balancer, if any of them has a login.
    routes: Vec<(&'a Route, Id)>,
}

impl<'a> Logins<'a> {
    pub fn new(routes: &'a [Route], revision: &Revision) -> Self {
        if routes.iter().all(|route| route.auth.is_none()) {
            return Self { routes: Vec::new() };
        }
        let with_balancer = |route: &'a Route| Some((route, balancer_id(revision, route.load_balancer()?)));
        Self { routes: routes.iter().filter_map(with_balancer).collect() }
    }

    /// The login of the route that has the very address of a rule. Of several, it is the one on the rule's port.
    pub fn of(&self, rule: &Rule) -> Option<&'a Auth> {
        let has_port =
            |route: &&Route| listener_id(&rule.load_balancer, route.listener_port.unwrap_or(443)) == rule.listener;
        self.routes_at(rule).filter(|route| route.auth.is_some()).find_or_first(has_port)?.auth.as_ref()
    }

    /// The rules that have to stand ahead of `open`, as far as `present` has none that does so already. A rule with
    /// one login is open as far as another is concerned.
    pub fn guards(&self, open: &Rule, present: &[Rule]) -> Vec<Rule> {
        let mut guards = Vec::new();
        for (route, balancer) in &self.routes {
            let login = route.auth.as_ref().and_then(Login::of);
            // Such a rule is given the route's login.
            let is_its_own = open.login.is_some() && self.routes_at(open).contains(route);
            if login.is_none() || is_its_own || !open.leads_round(login.as_ref()) {
                continue;
            }
            let hosts = Vec::from_iter(routing::hosts(route));
            let filter = Filter::of(route.r#match.as_ref());
            for (path, hosts) in iproduct!(routing::paths(route), host_lists(&hosts, "/", &Filter::default())) {
                let own_band = band(open.priorities, hosts.first(), &path, Rank::of(&filter, true));
                let is_narrower = depth(&open.path) > depth(&path)
                    || (depth(&open.path) == depth(&path) && open.band.start() < own_band.start());
                let is_meant = (is_narrower || open.load_balancer != *balancer) && self.declares(open);
                if !is_meant && !filter.excludes(&open.filter) {
                    guards.extend(guards_for(route, &hosts, &path, &filter, open));
                }
            }
        }
        guards.retain(|guard| !present.iter().any(|rule| stands_in_for(rule, guard, open)));
        guards
    }

    /// Whether the spec has this very rule, as an exception to a login.
    fn declares(&self, open: &Rule) -> bool {
        self.routes_at(open).any(|route| route.auth.is_none() || open.login.is_some())
    }

    fn routes_at(&self, rule: &Rule) -> impl Iterator<Item = &'a Route> {
        let at_it = self.routes.iter().filter(move |(route, balancer)| {
            let hosts = Vec::from_iter(routing::hosts(route));
            *balancer == rule.load_balancer
                && routing::paths(route).contains(&rule.path)
                && Filter::of(route.r#match.as_ref()) == rule.filter
                && hosts.is_empty() == rule.hosts.is_empty()
                && rule.hosts.iter().all(|host| hosts.contains(host))
        });
        at_it.map(|(route, _)| *route)
    }
}

/// The rules for the requests that both `open` and a route with a login match.
fn guards_for(route: &Route, hosts: &[String], path: &str, filter: &Filter, open: &Rule) -> Vec<Rule> {
    let (Some(hosts), Some(path), Some(auth)) =
        (common_hosts(hosts, &open.hosts), common_path(path, &open.path), &route.auth)
    else {
        return Vec::new();
    };
    let filter = if filter.is_empty() { &open.filter } else { filter };
    let rank = match open.filter.is_empty() && (open.login.is_none() || path != open.path) {
        true => Rank::of(filter, true),
        false => Rank::of(&open.filter, open.protects).ahead(),
    };
    let guard = |hosts: Vec<String>| {
        let closed = Rule {
            name: format!("{}/{}", route_of(&open.name), digest(&("login", &hosts, path, filter), 6)),
            band: precedence::band(open.priorities, hosts.first(), path, rank),
            hosts,
            path: path.into(),
            filter: filter.clone(),
            protects: true,
            ..open.clone()
        };
        match open.is_secure {
            true => Rule { login: Login::of(auth), client_secret: client_secret(auth).cloned(), ..closed },
            false => Rule { action: RuleAction::Respond(Response::forbidden()), rewrite: None, ..closed },
        }
    };
    host_lists(&hosts, path, filter).into_iter().map(guard).collect()
}

/// Whether `rule` already keeps from `open` all that `guard` would.
fn stands_in_for(rule: &Rule, guard: &Rule, open: &Rule) -> bool {
    let replaces_it = (&rule.hosts, &rule.path, &rule.filter) == (&open.hosts, &open.path, &open.filter);
    rule.protects
        && (open.login.is_none() || rule.login != open.login)
        && rule.listener == guard.listener
        && (rule.band.start() < open.band.start() || replaces_it)
        && rule.includes(guard)
}
