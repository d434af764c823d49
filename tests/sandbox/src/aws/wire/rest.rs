//! Route 53's requests, whose action is in the method and path.

use axum::http::{Method, request::Parts};
use serde_json::{Value, json};

use super::xml;

const BASE: &str = "/2013-04-01/";

/// A segment that starts with a colon is a parameter.
const ROUTES: [(&str, Method, &str); 7] = [
    ("ChangeResourceRecordSets", Method::POST, "hostedzone/:HostedZoneId/rrset"),
    ("CreateHostedZone", Method::POST, "hostedzone"),
    ("DeleteHostedZone", Method::DELETE, "hostedzone/:Id"),
    ("GetChange", Method::GET, "change/:Id"),
    ("GetHostedZone", Method::GET, "hostedzone/:Id"),
    ("ListHostedZones", Method::GET, "hostedzone"),
    ("ListResourceRecordSets", Method::GET, "hostedzone/:HostedZoneId/rrset"),
];

const QUERY: [(&str, &str); 5] = [
    ("identifier", "StartRecordIdentifier"),
    ("marker", "Marker"),
    ("maxitems", "MaxItems"),
    ("name", "StartRecordName"),
    ("type", "StartRecordType"),
];

pub fn decode(http: &Parts, body: &[u8]) -> Option<(String, Value)> {
    let segments: Vec<_> = http.uri.path().strip_prefix(BASE)?.trim_end_matches('/').split('/').collect();
    let (action, _, template) = ROUTES.into_iter().find(|(_, method, template)| {
        *method == http.method
            && template.split('/').count() == segments.len()
            && template.split('/').zip(&segments).all(|(part, segment)| part.starts_with(':') || part == *segment)
    })?;
    let mut params = if body.is_empty() { json!({}) } else { xml::parse(body).filter(Value::is_object)? };
    for (part, segment) in template.split('/').zip(segments) {
        if let Some(name) = part.strip_prefix(':') {
            params[name] = json!(percent_encoding::percent_decode_str(segment).decode_utf8_lossy());
        }
    }
    for (key, value) in form_urlencoded::parse(http.uri.query().unwrap_or_default().as_bytes()) {
        params[QUERY.iter().find(|(wire, _)| *wire == key)?.1] = json!(value);
    }
    Some((action.to_owned(), params))
}
