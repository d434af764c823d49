//! Certificates that are named in a spec or found on a listener, whoever has made them.

use std::collections::BTreeSet;

use aws_sdk_acm::types::CertificateDetail;

use crate::aws::{Aws, Request, Result, Tolerate};
use crate::inventory::{Eventually, Record, Snapshot};
use crate::model::arn::Arn;
use crate::model::certificates::Names;
use crate::resources::common::{elb, read_keyed};

#[derive(Debug, PartialEq)]
pub struct GivenCertificate {
    pub status: String,
    /// The hosts that it is for, some perhaps with a wildcard.
    pub names: Names,
}

pub(super) fn names_of(certificate: &CertificateDetail) -> Names {
    let names = certificate.domain_name.iter().chain(certificate.subject_alternative_names());
    names.map(|name| name.to_lowercase()).collect()
}

impl Record for GivenCertificate {
    type Key = String;
    const NAME: &'static str = "certificates";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let reply = aws.acm.describe_certificate().certificate_arn(arn).send_with(aws, arn).await.unless_gone()?;
            Ok(reply.and_then(|reply| reply.certificate).map(|certificate| Self {
                status: certificate.status().map(ToString::to_string).unwrap_or_default(),
                names: names_of(&certificate),
            }))
        })
        .await
    }
}

/// What these certificates are for. Nothing if one of them is not in ACM, since that one could be for any host.
pub fn names_in(snapshot: &Snapshot, arns: &BTreeSet<String>) -> Eventually<Option<Names>> {
    let in_acm = arns.iter().filter(|arn| Arn::parse(arn).is_some_and(|arn| arn.service == "acm"));
    let certificates = snapshot.get_all::<GivenCertificate>(in_acm.cloned())?;
    let names = certificates.iter().flat_map(|certificate| certificate.names.clone());
    Ok((certificates.len() == arns.len()).then(|| names.collect()))
}

/// The ARNs of all of a listener's certificates, whoever owns it.
#[derive(Debug, PartialEq)]
pub struct ListenerCertificates(pub BTreeSet<String>);

impl Record for ListenerCertificates {
    type Key = String;
    const NAME: &'static str = "listener_certificates";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, listeners: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(listeners, |arn| async move {
            let listed = elb::certificates(aws, arn).await.unless_gone()?;
            Ok(listed.map(|listed| Self(listed.into_iter().filter_map(|it| it.certificate_arn).collect())))
        })
        .await
    }
}
