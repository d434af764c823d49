//! Finding an environment's certificates. ACM filters by no tag, and gives the tags of one certificate in a call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aws_sdk_acm::types::{CertificateDetail, CertificateStatus, CertificateType, RenewalStatus};
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::given::names_of;
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, Eventually, Record, Snapshot};
use crate::model::certificates::{Owned, State};
use crate::model::names::Owner;
use crate::model::tags::Tags;
use crate::resources::common::{index, read_keyed, tags_of, text, time};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveCertificate {
    pub owned: Owned,
    pub(super) status: String,
    pub(super) failure: Option<String>,
    pub(super) renewal_trouble: Option<String>,
    pub(super) created: Timestamp,
    /// By domain, the name and value of the record that validates it.
    pub records: BTreeMap<String, (String, String)>,
    /// The ARNs of what ACM takes to be using it. It learns late that something has stopped.
    pub users: Vec<String>,
    pub(super) tags: Tags,
}

impl LiveCertificate {
    /// Those of the environment that `owner` is, or is in.
    pub fn of_environment(snapshot: &Snapshot, owner: &Owner) -> Eventually<Vec<Arc<Self>>> {
        let environment = owner.shared();
        let mut found = snapshot.get_all::<Self>(snapshot.names::<OwnedCertificates>(&environment)?)?;
        found.retain(|live| environment.owns(&live.tags));
        Ok(found)
    }

    /// Whether it has expired or been revoked while in use, so that it has to be replaced before it can go.
    pub fn has_lapsed(&self) -> bool {
        self.owned.state == State::Failed && !self.users.is_empty()
    }

    fn new(detail: &CertificateDetail, tags: Tags) -> Self {
        use CertificateStatus::{Expired, Failed, Inactive, Issued, Revoked, ValidationTimedOut};
        let state = match detail.status() {
            Some(Issued) => State::Issued,
            Some(Expired | Failed | Inactive | Revoked | ValidationTimedOut) => State::Failed,
            // Nothing is concluded from a status that we do not know.
            _ => State::Pending,
        };
        let renewal = detail.renewal_summary().map(|summary| summary.renewal_status());
        let trouble =
            renewal.filter(|status| matches!(status, RenewalStatus::PendingValidation | RenewalStatus::Failed));
        let records = detail.domain_validation_options().iter().filter_map(|option| {
            let record = option.resource_record()?;
            let domain = option.domain_name().trim_start_matches("*.").to_lowercase();
            Some((domain, (record.name().to_owned(), record.value().to_owned())))
        });
        Self {
            owned: Owned { arn: text(detail.certificate_arn()), names: names_of(detail), state },
            status: detail.status().map(ToString::to_string).unwrap_or_default(),
            failure: detail.failure_reason().map(ToString::to_string),
            renewal_trouble: trouble
                .map(|status| format!("that is {status}, and it expires at {}", time(detail.not_after()))),
            created: time(detail.created_at()),
            records: records.collect(),
            users: detail.in_use_by().iter().cloned().sorted().collect(),
            tags,
        }
    }
}

impl Record for LiveCertificate {
    type Key = String;
    const NAME: &'static str = "issued_certificates";
    const BATCH: usize = 4;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let reply = aws.acm.describe_certificate().certificate_arn(arn).send_with(aws, arn).await.unless_gone()?;
            let Some(detail) = reply.and_then(|reply| reply.certificate) else {
                return Ok(None);
            };
            Ok(read_tags(aws, arn).await?.map(|tags| Self::new(&detail, tags)))
        })
        .await
    }
}

async fn read_tags(aws: &Aws, arn: &str) -> Result<Option<Tags>> {
    let reply = aws.acm.list_tags_for_certificate().certificate_arn(arn).send_with(aws, arn).await.unless_gone()?;
    Ok(reply.map(|reply| tags_of(reply.tags().iter().map(|tag| (tag.key(), tag.value())))))
}

/// By ARN, the tags with which each certificate was first seen. They only say where to look.
#[derive(Default)]
pub(super) struct KnownOwners(Mutex<BTreeMap<String, Tags>>);

impl KnownOwners {
    pub fn note(&self, arn: &str, tags: &Tags) {
        self.0.lock().insert(arn.into(), tags.clone());
    }
}

/// Every certificate that ACM has issued or been asked for, with its tags.
pub(super) async fn tagged(aws: &Aws) -> Result<Vec<(String, Tags)>> {
    let pages = aws.acm.list_certificates().max_items(1000).pages(aws, "the region's certificates").await?;
    let listed = pages.iter().flat_map(|page| page.certificate_summary_list());
    let listed = listed.filter(|it| it.r#type() != Some(&CertificateType::Imported));
    let created: BTreeMap<_, _> = listed.map(|it| (text(it.certificate_arn()), time(it.created_at()))).collect();

    let memo = aws.memo::<KnownOwners>();
    let known = memo.0.lock().clone();
    let (known, created) = (&known, &created);
    let found = read_keyed(&created.keys().cloned().collect_vec(), |arn| async move {
        // A young certificate's tags may have yet to show.
        let shows_its_tags = aws.clock.now().duration_since(created[arn]).unsigned_abs() > aws.consistency_window();
        match known.get(arn).filter(|tags| shows_its_tags || !tags.is_empty()) {
            Some(tags) => Ok(Some((tags.clone(), true))),
            None => Ok(read_tags(aws, arn).await?.map(|tags| (tags, shows_its_tags))),
        }
    })
    .await?;
    let certain = found.iter().filter(|(_, (tags, is_certain))| *is_certain || !tags.is_empty());
    *memo.0.lock() = certain.map(|(arn, (tags, _))| (arn.clone(), tags.clone())).collect();
    Ok(found.into_iter().map(|(arn, (tags, _))| (arn, tags)).collect())
}

index! {
    /// The ARNs of one environment's certificates.
    pub(super) OwnedCertificates
}

impl Record for OwnedCertificates {
    type Key = Owner;
    const NAME: &'static str = "certificate_owners";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, _: &[Owner]) -> Result<Vec<(Owner, Self)>> {
        let owned = tagged(aws).await?.into_iter().filter_map(|(arn, tags)| Some((Owner::from_tags(&tags)?, arn)));
        Ok(owned
            .into_grouping_map()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|(owner, arns)| (owner, Self(arns)))
            .collect())
    }
}
