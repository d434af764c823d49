//! From HTTP to what a request asks for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use axum::http::request::Parts;
use axum::http::{Method, header};
use serde_json::Value;

use super::kinds::{self, Kind};
use super::store::Key;

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }
}

#[derive(Clone)]
pub struct Request {
    pub verb: Verb,
    pub kind: &'static Kind,
    /// What the path leaves out is empty.
    pub key: Key,
    pub is_for_status: bool,
    pub wants_only_metadata: bool,
    pub content_type: String,
    pub body: Value,
    query: BTreeMap<String, String>,
}

impl Request {
    /// Fails on anything that is not emulated.
    pub fn parse(head: &Parts, body: &[u8]) -> Result<Self> {
        let unknown = || format!("{} {} is not emulated", head.method, head.uri);
        let segments = Vec::from_iter(head.uri.path().split('/').skip(1));
        let (group, rest) = match segments.as_slice() {
            ["api", _version, rest @ ..] => ("", rest),
            ["apis", group, _version, rest @ ..] => (*group, rest),
            _ => bail!(unknown()),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let (plural, name, is_for_status) = match rest {
            [plural] => (plural, "", false),
            [plural, name] => (plural, *name, false),
            [plural, name, "status"] => (plural, *name, true),
            _ => bail!(unknown()),
        };
        let kind = kinds::find(plural).with_context(unknown)?;
        ensure!(kind.group == group && (kind.is_namespaced || namespace.is_empty()), unknown());

        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let query = BTreeMap::from_iter(query.into_owned());
        let verb = match (&head.method, name) {
            (&Method::GET, "") if query.contains_key("watch") => Verb::Watch,
            (&Method::GET, "") => Verb::List,
            (&Method::POST, "") => Verb::Create,
            (_, "") => bail!(unknown()),
            (&Method::GET, _) => Verb::Get,
            (&Method::PUT, _) => Verb::Update,
            (&Method::PATCH, _) => Verb::Patch,
            (&Method::DELETE, _) => Verb::Delete,
            _ => bail!(unknown()),
        };
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        Ok(Self {
            verb,
            kind,
            key: Key::new(kind, namespace, name),
            is_for_status,
            wants_only_metadata: header(header::ACCEPT).contains("as=PartialObjectMetadata"),
            content_type: header(header::CONTENT_TYPE).to_owned(),
            body: if body.is_empty() { Value::Null } else { serde_json::from_slice(body)? },
            query,
        })
    }

    /// A parameter of the query, which is empty if it is absent.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn is_dry_run(&self) -> bool {
        self.parameter("dryRun") == "All" || (self.verb == Verb::Delete && self.body["dryRun"][0] == "All")
    }

    /// With its subresource, as RBAC names it.
    pub fn resource(&self) -> String {
        format!("{}{}", self.kind.plural, if self.is_for_status { "/status" } else { "" })
    }
}
