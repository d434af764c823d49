//! A listener rule as it should be.

use std::ops::RangeInclusive;

use serde::Serialize;

use crate::api::{self, Kind, Priorities, Protocol, SecretKey};
use crate::model::filter::Filter;
use crate::model::login::Login;
use crate::model::precedence::{WHOLE_RANGE, includes_host, includes_path};
use crate::model::stack::Id;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// Unique among its owner's rules on one listener. A service's starts with the route's name.
    pub name: String,
    pub load_balancer: Id,
    pub listener: Id,
    /// Whether that listener has TLS.
    pub is_secure: bool,
    /// On a network load balancer, the rule is the listener itself.
    pub network: Option<NetworkListener>,
    pub hosts: Vec<String>,
    pub path: String,
    pub filter: Filter,
    /// The range that its band is a part of.
    pub priorities: Priorities,
    pub band: RangeInclusive<i32>,
    pub login: Option<Login>,
    pub client_secret: Option<SecretKey>,
    /// Whether it asks for a login, or keeps requests from getting round one.
    pub protects: bool,
    pub rewrite: Option<Rewrite>,
    pub action: RuleAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RuleAction {
    /// With an `alternate`, ECS moves the traffic between the two.
    Forward {
        target: Id,
        alternate: Option<Id>,
    },
    RedirectToHttps {
        port: i32,
    },
    Redirect(Redirect),
    Respond(Response),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkListener {
    pub port: i32,
    pub protocol: Protocol,
    /// The first is the default.
    pub certificates: Vec<String>,
    pub ssl_policy: Option<String>,
    /// Those whose records lead to it.
    pub hosts: Vec<String>,
}

/// The route that a rule with this name belongs to.
pub fn route_of(rule_name: &str) -> &str {
    rule_name.split('/').next().unwrap_or(rule_name)
}

impl Rule {
    /// One that matches every request.
    pub fn new(name: String, load_balancer: &Id, listener: Id, action: RuleAction) -> Self {
        Self {
            name,
            load_balancer: load_balancer.clone(),
            listener,
            is_secure: false,
            network: None,
            hosts: Vec::new(),
            path: "/".into(),
            filter: Filter::default(),
            priorities: WHOLE_RANGE,
            band: WHOLE_RANGE.from..=WHOLE_RANGE.to,
            login: None,
            client_secret: None,
            protects: false,
            rewrite: None,
            action,
        }
    }

    /// Its id in a service's stack.
    pub fn id(&self) -> Id {
        Id::new(Kind::ListenerRule, format!("{}/{}", self.listener.name, self.name))
    }

    pub fn route(&self) -> &str {
        route_of(&self.name)
    }

    pub fn targets(&self) -> Vec<&Id> {
        match &self.action {
            RuleAction::Forward { target, alternate } => std::iter::once(target).chain(alternate).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it matches every request that `narrow` does.
    pub fn includes(&self, narrow: &Self) -> bool {
        includes_path(&self.path, &narrow.path)
            && (self.filter.is_empty() || self.filter == narrow.filter)
            && (self.hosts.is_empty() || !narrow.hosts.is_empty())
            && narrow.hosts.iter().all(|host| includes_host(&self.hosts, Some(host)))
    }

    /// Whether it passes HTTP requests to the tasks without a login.
    pub fn is_open(&self) -> bool {
        self.leads_round(None)
    }

    /// Whether it passes them on without a login, or with another than this one.
    pub fn leads_round(&self, login: Option<&Login>) -> bool {
        let lacks_it = self.login.as_ref().is_none_or(|own| login.is_some_and(|login| login != own));
        lacks_it && self.network.is_none() && !self.targets().is_empty()
    }
}

/// With every part filled in, as a load balancer reads it back.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Redirect {
    pub protocol: String,
    pub host: String,
    pub port: String,
    pub path: String,
    pub query: String,
    pub is_permanent: bool,
}

impl Redirect {
    pub fn of(given: &api::Redirect) -> Self {
        let usual_port = given.protocol.as_ref().map(|protocol| if protocol == "HTTP" { 80 } else { 443 });
        Self {
            protocol: given.protocol.clone().unwrap_or("#{protocol}".into()),
            host: given.host.clone().unwrap_or("#{host}".into()),
            port: given.port.or(usual_port).map_or("#{port}".into(), |port| port.to_string()),
            path: given.path.clone().unwrap_or("/#{path}".into()),
            query: given.query.clone().unwrap_or("#{query}".into()),
            is_permanent: given.status_code != Some(302),
        }
    }

    /// Whether it sends the requests for these hosts and paths to where they have come in.
    pub fn leads_back(&self, hosts: &[String], paths: &[String], protocol: &str, port: i32) -> bool {
        let has_host = !hosts.is_empty() && includes_host(hosts, Some(&self.host.to_lowercase()));
        let has_path = paths.iter().any(|own| own != "/" && includes_path(own, &self.path));
        (self.host == "#{host}" || has_host)
            && (self.path == "/#{path}" || has_path)
            && ["#{protocol}", protocol].contains(&self.protocol.as_str())
            && ["#{port}", &port.to_string()].contains(&self.port.as_str())
    }

    pub fn to_https(port: i32) -> Self {
        Self::of(&api::Redirect { protocol: Some("HTTPS".into()), port: Some(port), ..Default::default() })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    pub status_code: String,
    pub content_type: String,
    pub body: String,
}

impl Response {
    pub fn of(given: &api::Respond) -> Self {
        Self {
            status_code: given.status_code.to_string(),
            content_type: given.content_type.clone().unwrap_or("text/plain".into()),
            body: given.body.clone().unwrap_or_default(),
        }
    }

    pub fn not_found() -> Self {
        Self::of(&api::Respond { status_code: 404, ..Default::default() })
    }

    pub fn forbidden() -> Self {
        Self::of(&api::Respond { status_code: 403, body: Some("This address needs HTTPS.".into()), content_type: None })
    }
}

/// What becomes of a request's URL before a task gets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Rewrite {
    pub regex: String,
    pub replace: String,
}

impl Rewrite {
    /// The rule's conditions see to it that the prefix ends with a segment.
    pub fn without_prefix(path: &str) -> Option<Self> {
        let escaped: String =
            path.chars().map(|c| if ".$+".contains(c) { format!("\\{c}") } else { c.into() }).collect();
        (path != "/").then(|| Self { regex: format!("^{escaped}/?(.*)$"), replace: "/$1".into() })
    }
}
