//! What becomes of a certificate as time passes: its records, its validation by DNS, and who is known to use it.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Certificate;
use crate::aws::{
    json::{Fields, items_mut},
    route53::Zone,
    state::Scope,
};

const UNTIL_RECORDS: Duration = Duration::from_secs(10);
const UNTIL_VERDICT: Duration = Duration::from_secs(90);
const UNTIL_TIMEOUT: Duration = Duration::from_secs(72 * 3600);
const UNTIL_RELEASE: Duration = Duration::from_secs(60);
const LIFETIME_SECONDS: f64 = 198.0 * 86_400.0;

/// Returns whether a certificate has changed.
pub fn step(scope: &mut Scope) -> bool {
    let slow = scope.certificates.0.iter().filter(|(_, it)| !it.is_from_test);
    let next = |arn, it| validated(scope, it).or_else(|| with_users(scope, arn, it));
    let changed = Vec::from_iter(slow.filter_map(|(arn, it)| Some((arn.clone(), next(arn, it)?))));
    let has_changed = !changed.is_empty();
    for (arn, certificate) in changed {
        scope.certificates.0.insert(arn, certificate);
    }
    has_changed
}

fn validated(scope: &Scope, certificate: &Certificate) -> Option<Certificate> {
    let first = &certificate.description["DomainValidationOptions"][0];
    if certificate.description["Status"] != "PENDING_VALIDATION" || first["ValidationMethod"] != "DNS" {
        return None;
    }
    let mut next = certificate.clone();
    if !first.has("ResourceRecord") {
        for option in items_mut(&mut next.description, "DomainValidationOptions") {
            option["ResourceRecord"] = record(option.text("DomainName"));
        }
        return scope.has_passed(UNTIL_RECORDS, certificate.requested).then_some(next);
    }
    match (can_see_records(scope, certificate), certificate.visible_since) {
        (true, None) => next.visible_since = Some(Instant::now()),
        (false, Some(_)) => next.visible_since = None,
        (true, Some(since)) if scope.has_passed(UNTIL_VERDICT, since) => {
            if certificate.names().iter().all(|name| caa_allows_amazon(scope, name)) {
                next.description["Status"] = "ISSUED".into();
                next.description["NotAfter"] = (scope.clock.seconds() + LIFETIME_SECONDS).into();
            } else {
                next.description["Status"] = "FAILED".into();
                next.description["FailureReason"] = "CAA_ERROR".into();
            }
        }
        (false, None) if scope.has_passed(UNTIL_TIMEOUT, certificate.requested) => {
            next.description["Status"] = "VALIDATION_TIMED_OUT".into();
        }
        _ => return None,
    }
    Some(next)
}

/// ACM learns at once that a listener has a certificate, and late that it no longer does.
fn with_users(scope: &Scope, arn: &str, certificate: &Certificate) -> Option<Certificate> {
    let users: BTreeSet<_> = scope.elb.users_of_certificate(arn).into_iter().cloned().collect();
    let (known_users, released_since) = match certificate.released_since {
        None if users == certificate.known_users => return None,
        _ if users.is_superset(&certificate.known_users) => (users, None),
        None => (certificate.known_users.clone(), Some(Instant::now())),
        Some(since) if scope.has_passed(UNTIL_RELEASE, since) => (users, None),
        Some(_) => return None,
    };
    Some(Certificate { known_users, released_since, ..certificate.clone() })
}

/// A name has the same record in every certificate, and a wildcard has that of its parent.
fn record(name: &str) -> Value {
    let domain = name.trim_start_matches("*.");
    let hash = |purpose: &str| BuildHasherDefault::<DefaultHasher>::default().hash_one((purpose, domain));
    json!({
        "Name": format!("_{:032x}.{domain}.", hash("name")),
        "Type": "CNAME",
        "Value": format!("_{:032x}.acm-validations.aws.", hash("value")),
    })
}

/// The zone that the internet asks for a name that ends with a dot.
fn public_zone<'a>(scope: &'a Scope, name: &str) -> Option<&'a Zone> {
    let is_delegated = |zone: &Zone| !scope.settings.undelegated_zones.contains(zone.name.trim_end_matches('.'));
    let zones = scope.zones.0.values().map(|zone| &**zone).filter(|zone| zone.vpc.is_none() && is_delegated(zone));
    zones.filter(|zone| format!(".{name}").ends_with(&format!(".{}", zone.name))).max_by_key(|zone| zone.name.len())
}

fn public_values<'a>(scope: &'a Scope, name: &str, kind: &str) -> Vec<&'a str> {
    let records = public_zone(scope, name).and_then(|zone| zone.record(name, kind));
    records.into_iter().flat_map(|it| it.list("ResourceRecords")).map(|it| it.text("Value")).collect()
}

pub fn can_see_records(scope: &Scope, certificate: &Certificate) -> bool {
    certificate.names().into_iter().map(record).all(|record| {
        let values = public_values(scope, record.text("Name"), "CNAME");
        values.iter().any(|value| value.trim_end_matches('.') == record.text("Value").trim_end_matches('.'))
    })
}

/// The nearest CAA records at or above a name decide.
fn caa_allows_amazon(scope: &Scope, name: &str) -> bool {
    let name = format!(".{}.", name.trim_start_matches("*."));
    let mut records = name.match_indices('.').map(|(at, _)| public_values(scope, &name[at + 1..], "CAA"));
    records.find(|values| !values.is_empty()).is_none_or(|values| values.iter().any(|it| it.contains("amazon")))
}
