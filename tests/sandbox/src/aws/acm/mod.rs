//! Certificate Manager.

mod validation;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::validation::step;
use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, is_name, merged, uuid},
    request::Request,
    snapshot::Collector,
    state::Scope,
    tags,
};

const INVALID: &str = "ValidationException";
const TAGS: tags::Rules = tags::Rules::new("InvalidTagException", "TooManyTagsException");
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

/// By ARN.
#[derive(Clone, Default)]
pub struct Certificates(BTreeMap<String, Certificate>);

#[derive(Clone)]
pub struct Certificate {
    description: Value,
    token: String,
    requested: Instant,
    /// One that a test has asked for skips every wait.
    is_from_test: bool,
    /// Since when ACM has been able to see all of its records.
    visible_since: Option<Instant>,
    /// The load balancers that ACM takes to have it, and since when one of them has not.
    known_users: BTreeSet<String>,
    released_since: Option<Instant>,
}

impl Certificate {
    pub fn is_issued(&self) -> bool {
        self.description["Status"] == "ISSUED"
    }

    fn names(&self) -> Vec<&str> {
        self.description.texts("SubjectAlternativeNames")
    }

    pub fn covers(&self, host: &str) -> bool {
        let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        self.names().iter().any(|name| *name == host || Some(*name) == wildcard.as_deref())
    }
}

impl Certificates {
    pub fn get(&self, arn: &str) -> Option<&Certificate> {
        self.0.get(arn)
    }

    pub fn collect(&self, out: &mut Collector) {
        for (arn, certificate) in &self.0 {
            let names = Some(certificate.names()).filter(|names| names.len() > 1);
            out.add("Certificate", certificate.description.text("DomainName"), arn, json!({"Names": names}));
        }
    }
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let (params, arn) = (&request.params, request.params.text("CertificateArn"));
    require!(
        !params.has("CertificateArn") || scope.certificates.get(arn).is_some(),
        "ResourceNotFoundException",
        "Could not find certificate {arn}."
    );
    match request.action.as_str() {
        "RequestCertificate" => create(scope, request),
        "DescribeCertificate" => Ok(json!({"Certificate": describe(scope, arn)})),
        "ListCertificates" => Ok(json!({"CertificateSummaryList": list(scope)})),
        "ListTagsForCertificate" => Ok(json!({"Tags": tags::upper(scope.tags.of(arn))})),
        "AddTagsToCertificate" => scope.tags.add(arn, &params["Tags"], &TAGS).map(|()| json!({})),
        "RemoveTagsFromCertificate" => {
            scope.tags.remove(arn, &Vec::from_iter(params.list("Tags").iter().map(|tag| tag.text("Key"))));
            Ok(json!({}))
        }
        "DeleteCertificate" => {
            require!(users(scope, arn).is_empty(), "ResourceInUseException", "Certificate {arn} is in use.");
            scope.certificates.0.remove(arn);
            scope.tags.forget(arn);
            Ok(json!({}))
        }
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

fn users<'a>(scope: &'a Scope, arn: &str) -> BTreeSet<&'a String> {
    scope.elb.users_of_certificate(arn).into_iter().chain(&scope.certificates.0[arn].known_users).collect()
}

fn describe(scope: &Scope, arn: &str) -> Value {
    let certificate = &scope.certificates.0[arn];
    let mut description = merged(&certificate.description, json!({"InUseBy": users(scope, arn)}));
    if scope.settings.certificates_are_due_for_renewal && certificate.is_issued() {
        let status = if validation::can_see_records(scope, certificate) { "SUCCESS" } else { "PENDING_VALIDATION" };
        description["RenewalSummary"] = json!({"RenewalStatus": status, "UpdatedAt": scope.clock.seconds()});
    }
    description
}

fn list(scope: &Scope) -> Value {
    let summary = |certificate: &Certificate| {
        let mut summary = json!({});
        summary.copy(&certificate.description, &["CertificateArn", "DomainName", "Status", "Type", "CreatedAt"]);
        summary
    };
    scope.certificates.0.values().map(summary).collect()
}

/// A test's is issued at once if it is to be validated by DNS. Nobody answers the email for any other.
fn create(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let (domain, token) = (params.text("DomainName"), params.text("IdempotencyToken"));
    let mut names = vec![domain];
    names.extend(params.texts("SubjectAlternativeNames").into_iter().filter(|name| *name != domain));
    let is_valid = |name: &&str| is_name(name.strip_prefix("*.").unwrap_or(name), 253, "-.") && name.contains('.');
    require!(names.iter().all(is_valid), INVALID, "A domain name failed to satisfy its constraints");
    require!(domain.len() <= 64, "InvalidDomainValidationOptionsException", "The first domain name is too long");
    require!(names.len() <= 10, "LimitExceededException", "A certificate can have at most 10 domain names");
    require!(token.is_empty() || is_name(token, 32, "_"), INVALID, "The idempotency token is not valid");
    let tags = TAGS.check(&params["Tags"])?;
    let is_repeat =
        |it: &Certificate| !token.is_empty() && it.token == token && it.requested.elapsed() < TOKEN_LIFETIME;
    if let Some((arn, _)) = scope.certificates.0.iter().find(|(_, it)| is_repeat(it)) {
        return Ok(json!({"CertificateArn": arn}));
    }

    let arn = scope.place.arn("acm", format!("certificate/{}", uuid()));
    let (method, is_from_test) = (params.maybe("ValidationMethod").unwrap_or("EMAIL"), request.caller.is_none());
    let options = names.iter().map(|name| json!({"DomainName": name, "ValidationMethod": method}));
    let description = json!({
        "CertificateArn": arn,
        "DomainName": domain,
        "SubjectAlternativeNames": names.iter().rev().collect::<Vec<_>>(),
        "DomainValidationOptions": options.collect::<Value>(),
        "Status": if method == "DNS" && is_from_test { "ISSUED" } else { "PENDING_VALIDATION" },
        "Type": "AMAZON_ISSUED",
        "KeyAlgorithm": "RSA-2048",
        "CreatedAt": scope.clock.seconds(),
    });
    let certificate = Certificate {
        description,
        token: token.to_owned(),
        requested: Instant::now(),
        is_from_test,
        visible_since: None,
        known_users: BTreeSet::new(),
        released_since: None,
    };
    scope.certificates.0.insert(arn.clone(), certificate);
    scope.tags.set(&arn, tags);
    Ok(json!({"CertificateArn": arn}))
}
