//! Lists and watches.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use axum::body::Body;
use futures::StreamExt;
use serde_json::{Value, json};

use super::request::Request;
use super::status::Refusal;
use super::store::{Change, Key, Store};
use super::{ApiServer, text};

/// The whole object, or only its metadata.
pub fn as_requested<'a>(object: &'a Value, request: &Request) -> Cow<'a, Value> {
    if !request.wants_only_metadata {
        return Cow::Borrowed(object);
    }
    Cow::Owned(json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]}))
}

/// Every page shows the objects as they were at the first. A token holds that version and the next position.
pub fn list(store: &Store, request: &Request) -> Value {
    let token = request.parameter("continue").split_once('/');
    let token = token.and_then(|(version, start)| version.parse().ok().zip(start.parse().ok()));
    let (version, start) = token.unwrap_or((store.version(), 0));

    let mut objects = BTreeMap::from_iter(store.all_of(request.key.resource));
    for change in store.changes_after(version).iter().rev() {
        match &change.before {
            Some(before) => objects.insert(&change.key, before),
            None => objects.remove(&change.key),
        };
    }
    objects.retain(|key, object| selects(request, key, object));

    let limit = request.parameter("limit").parse().unwrap_or(objects.len());
    let page = objects.values().skip(start).take(limit).map(|object| as_requested(object, request).into_owned());
    let mut list = json!({
        "apiVersion": request.kind.api_version,
        "kind": format!("{}List", request.kind.name),
        "metadata": {"resourceVersion": version.to_string()},
    });
    list["items"] = page.collect();
    if start + limit < objects.len() {
        list["metadata"]["continue"] = format!("{version}/{}", start + limit).into();
    }
    list
}

/// Streams the changes after the request's version.
pub fn watch(server: ApiServer, request: Request) -> Body {
    let timeout = Duration::from_secs(request.parameter("timeoutSeconds").parse().unwrap_or(1800));
    let version = request.parameter("resourceVersion").parse().unwrap_or(0);
    if version < server.0.store.lock().oldest_version {
        return format!("{}\n", json!({"type": "ERROR", "object": Refusal::expired(&request.key).to_json()})).into();
    }
    let batches = futures::stream::try_unfold((server, request, version), async |(server, request, mut version)| {
        let shared = server.0.clone();
        loop {
            let news = shared.news.notified();
            if !server.is_up() {
                return Err(io::Error::from(io::ErrorKind::ConnectionReset));
            }
            let lines: String = {
                let store = shared.store.lock();
                let changes = store.changes_after(std::mem::replace(&mut version, store.version()));
                changes.iter().filter_map(|change| event(&request, change)).collect()
            };
            if !lines.is_empty() {
                server.travel().await;
                return Ok(Some((lines, (server, request, version))));
            }
            news.await;
        }
    });
    Body::from_stream(batches.take_until(tokio::time::sleep(timeout)))
}

fn event(request: &Request, change: &Change) -> Option<String> {
    let was_selected = change.before.as_ref().is_some_and(|before| selects(request, &change.key, before));
    let is_selected = !change.is_gone && selects(request, &change.key, &change.object);
    let kind = match (was_selected, is_selected) {
        (false, false) => return None,
        (false, true) => "ADDED",
        (true, true) => "MODIFIED",
        (true, false) => "DELETED",
    };
    Some(format!("{{\"type\":\"{kind}\",\"object\":{}}}\n", as_requested(&change.object, request)))
}

fn selects(request: &Request, key: &Key, object: &Value) -> bool {
    let label = |name: &str| object["metadata"]["labels"][name].as_str();
    let field = |path: &str| Some(text(path.split('.').fold(object, |value, name| &value[name])));
    key.resource == request.key.resource
        && (request.key.namespace.is_empty() || key.namespace == request.key.namespace)
        && matches(request.parameter("labelSelector"), label)
        && matches(request.parameter("fieldSelector"), field)
}

/// Knows `a=b`, `a!=b`, `a` and `!a`.
fn matches<'a>(selector: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
    assert!(!selector.contains('('), "the selector {selector} is not emulated");
    selector.split_terminator(',').all(|term| {
        if let Some((name, value)) = term.split_once("!=") {
            value_of(name) != Some(value)
        } else if let Some((name, value)) = term.split_once('=') {
            value_of(name) == Some(value.trim_start_matches('='))
        } else if let Some(name) = term.strip_prefix('!') {
            value_of(name).is_none()
        } else {
            value_of(term).is_some()
        }
    })
}
