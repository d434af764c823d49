//! Certificate Manager.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, is_name, merged, uuid},
    request::Request,
    snapshot::Collector,
    state::Scope,
};

/// By ARN.
#[derive(Clone, Default)]
pub struct Certificates(BTreeMap<String, Value>);

impl Certificates {
    pub fn get(&self, arn: &str) -> Option<&Value> {
        self.0.get(arn)
    }

    pub fn collect(&self, out: &mut Collector) {
        for (arn, certificate) in &self.0 {
            out.add("Certificate", certificate.text("DomainName"), arn, json!({}));
        }
    }
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let arn = request.params.text("CertificateArn");
    let certificate = scope
        .certificates
        .get(arn)
        .ok_or_else(|| AwsError::new("ResourceNotFoundException", format!("Could not find certificate {arn}.")));
    match request.action.as_str() {
        "RequestCertificate" => create(scope, &request.params),
        "DescribeCertificate" => {
            Ok(json!({"Certificate": merged(certificate?, json!({"InUseBy": scope.elb.users_of_certificate(arn)}))}))
        }
        "DeleteCertificate" => {
            certificate?;
            let is_unused = scope.elb.users_of_certificate(arn).is_empty();
            require!(is_unused, "ResourceInUseException", "Certificate {arn} is in use.");
            scope.certificates.0.remove(arn);
            Ok(json!({}))
        }
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

/// One that is validated by DNS is issued at once. Nobody answers the email for any other.
fn create(scope: &mut Scope, params: &Value) -> Result {
    let domain = params.text("DomainName");
    let mut names = vec![domain];
    names.extend(params.texts("SubjectAlternativeNames").into_iter().filter(|name| *name != domain));
    let is_valid = |name: &&str| is_name(name.strip_prefix("*.").unwrap_or(name), 253, "-.") && name.contains('.');
    require!(names.iter().all(is_valid), "ValidationException", "A domain name failed to satisfy its constraints");
    let arn = scope.place.arn("acm", format!("certificate/{}", uuid()));
    let certificate = json!({
        "CertificateArn": arn,
        "DomainName": domain,
        "SubjectAlternativeNames": names,
        "Status": if params["ValidationMethod"] == "DNS" { "ISSUED" } else { "PENDING_VALIDATION" },
        "Type": "AMAZON_ISSUED",
        "KeyAlgorithm": "RSA-2048",
        "CreatedAt": scope.clock.seconds(),
    });
    scope.certificates.0.insert(arn.clone(), certificate);
    Ok(json!({"CertificateArn": arn}))
}
