//! Checks of certificates.

use aws_sdk_acm::types::CertificateStatus;

use super::{Preflight, Verdict};
use crate::model::arn::Arn;
use crate::resources::certificate::GivenCertificate;

impl Preflight<'_> {
    pub(super) fn certificate(&mut self, arn: &String) {
        let subject = format!("certificate {arn}");
        let is_here = Arn::parse(arn).is_some_and(|arn| {
            arn.region == self.snapshot.location.region && arn.account == self.snapshot.location.account
        });
        let found = if is_here { self.snapshot.get::<GivenCertificate>(arn) } else { Ok(None) };
        let Some(certificate) = self.exists(&subject, found, "request it there in ACM, or correct certificateArns")
        else {
            return;
        };
        if let Some((verdict, message)) = judge(&certificate.status) {
            self.checks.pop();
            self.add(subject, verdict, message);
        }
    }
}

/// What is to be said of a certificate that is not simply issued.
fn judge(status: &str) -> Option<(Verdict, String)> {
    match status {
        "ISSUED" => None,
        _ if CertificateStatus::values().contains(&status) => {
            Some((Verdict::Failed, format!("it is {status}; finish its validation in ACM, or use another")))
        }
        _ => Some((Verdict::Unknown, format!("its status is {status:?}, which the operator does not know"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_status_fails_a_certificate() {
        let verdicts = ["ISSUED", "EXPIRED", "RENEWING"].map(|status| judge(status).map(|(verdict, _)| verdict));
        assert_eq!(verdicts, [None, Some(Verdict::Failed), Some(Verdict::Unknown)]);
    }
}
