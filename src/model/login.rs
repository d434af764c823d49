//! Routes with a login, and the rules that keep a service's other routes from leading round it.

use itertools::iproduct;
use serde::Serialize;

use super::filter::Filter;
use super::names::digest;
use super::precedence::{self, Rank, band, common_hosts, common_path, depth, includes_host, includes_path};
use super::revision::Revision;
use super::routing::{self, host_lists};
use super::service::balancer_id;
use super::stack::Id;
use super::wanted::{Response, Rule, RuleAction, route_of};
use crate::api::{Auth, Claim, Route, SecretKey};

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
}

/// With one name for all cookies, a session from one provider would open another's routes on the same host.
fn cookie(provider: &str, client: &str) -> String {
    format!("AWSELBAuthSessionCookie-{}", digest(&(provider, client), 10))
}

impl Login {
    pub fn of(auth: &Auth) -> Option<Self> {
        if let Some(it) = auth.oidc.clone() {
            let (scope, otherwise) = (it.scope.as_deref(), it.on_unauthenticated_request.as_deref());
            let timeout = it.session_timeout_seconds.map(i64::from);
            return Some(Self::Oidc {
                session: Session::new(cookie(&it.issuer, &it.client_id), scope, timeout, otherwise),
                issuer: it.issuer,
                authorization_endpoint: it.authorization_endpoint,
                token_endpoint: it.token_endpoint,
                user_info_endpoint: it.user_info_endpoint,
                client_id: it.client_id,
            });
        }
        if let Some(it) = auth.cognito.clone() {
            let (scope, otherwise) = (it.scope.as_deref(), it.on_unauthenticated_request.as_deref());
            let timeout = it.session_timeout_seconds.map(i64::from);
            return Some(Self::Cognito {
                session: Session::new(cookie(&it.user_pool_arn, &it.user_pool_client_id), scope, timeout, otherwise),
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
    /// All of the spec's routes, each with its load balancer.
    routes: Vec<(&'a Route, Id)>,
}

impl<'a> Logins<'a> {
    pub fn new(routes: &'a [Route], revision: &Revision) -> Self {
        let with_balancer = |route: &'a Route| Some((route, balancer_id(revision, route.load_balancer()?)));
        Self { routes: routes.iter().filter_map(with_balancer).collect() }
    }

    /// The login of the route that has the very address of a rule.
    pub fn of(&self, rule: &Rule) -> Option<&'a Auth> {
        self.routes_at(rule).find_map(|route| route.auth.as_ref())
    }

    /// The rules that have to stand ahead of `open`, as far as `present` has none that does so already.
    pub fn guards(&self, open: &Rule, present: &[Rule]) -> Vec<Rule> {
        let mut guards = Vec::new();
        if !open.is_open() {
            return guards;
        }
        for (route, balancer) in self.routes.iter().filter(|(route, _)| route.auth.is_some()) {
            let (hosts, filter) = (Vec::from_iter(routing::hosts(route)), Filter::of(route.r#match.as_ref()));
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

    /// Whether the spec has this very rule without a login, as an exception to one.
    fn declares(&self, open: &Rule) -> bool {
        self.routes_at(open).any(|route| route.auth.is_none())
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
    let rank = if open.filter.is_empty() { Rank::of(filter, true) } else { Rank::of(&open.filter, false).ahead() };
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
        && rule.listener == guard.listener
        && (rule.band.start() < open.band.start() || replaces_it)
        && includes_path(&rule.path, &guard.path)
        && (rule.filter.is_empty() || rule.filter == guard.filter)
        && (rule.hosts.is_empty() || !guard.hosts.is_empty())
        && guard.hosts.iter().all(|host| includes_host(&rule.hosts, Some(host)))
}
