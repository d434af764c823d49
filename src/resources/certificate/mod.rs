//! The certificates that an environment gets from ACM.

mod given;
mod read;

use std::sync::Arc;

use aws_sdk_acm::types::{Tag, ValidationMethod};
use itertools::Itertools;
use jiff::SignedDuration;
use serde_json::{Value, json};

pub use self::given::{GivenCertificate, ListenerCertificates, names_in};
pub use self::read::LiveCertificate;
use self::read::{KnownOwners, OwnedCertificates};
use super::common::{non_empty, output, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, Operation, OwnedBy, PlanContext, Progress, Resource};
use crate::api::{ConditionDetail, Kind, Reason};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Request, Result, Tolerate};
use crate::inventory::{Eventually, Expectations};
use crate::model::certificates::{Names, State, title};
use crate::model::names::{Owner, digest};
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::Certificate;

/// Most are issued within this time, so until then they are read often.
const USUAL_WAIT: SignedDuration = SignedDuration::from_mins(5);
/// The longest that ACM says it takes, once it can see the records.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(30);
/// How long a failed certificate stands before it is asked for again unprompted.
const RETRY_AFTER: SignedDuration = SignedDuration::from_hours(24);

fn retry_mark(cx: &PlanContext) -> Option<String> {
    cx.release.retry.as_ref().map(|value| digest(value, 12))
}

impl Resource for Certificate {
    type Live = LiveCertificate;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveCertificate>> {
        let fits = |live: &LiveCertificate| match cx.owner().workload {
            Some(_) => live.owned.names.is_superset(&self.names),
            None => live.owned.names == self.names && !live.has_lapsed(),
        };
        let all = LiveCertificate::of_environment(&cx.snapshot, cx.owner())?;
        Ok(all.into_iter().map(Arc::unwrap_or_clone).filter(fits).min_by_key(|live| live.owned.preference()))
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<CertificateOperation> {
        let token = self.token.clone().unwrap_or_default();
        Ok(CertificateOperation::Request { names: self.names.clone(), token, owner: cx.owner().clone(), tags })
    }

    /// A failure is final, so the only way to try again is with another certificate.
    fn update(
        &self,
        live: &LiveCertificate,
        diff: &mut Diff,
        cx: &PlanContext,
    ) -> Eventually<Option<CertificateOperation>> {
        let is_asked = retry_mark(cx).is_some_and(|mark| live.tags.get(tags::RETRY) != Some(&mark));
        let is_due = is_asked || cx.now.duration_since(live.created) >= RETRY_AFTER;
        if live.owned.state != State::Failed || !is_due {
            return Ok(None);
        }
        Ok(diff.differs("status", live.status.as_str(), "requested again").then(|| live.delete(cx)))
    }

    fn describe(&self) -> Value {
        json!({"names": self.names, "validation": "DNS"})
    }

    fn extra_tags(&self, live: Option<&LiveCertificate>, cx: &PlanContext) -> Tags {
        let is_open = live.is_none_or(|live| live.owned.state == State::Pending);
        if !is_open {
            return Tags::new();
        }
        Tags::from_iter(retry_mark(cx).map(|mark| (tags::RETRY.into(), mark)))
    }

    fn progress(&self, live: &LiveCertificate, cx: &PlanContext) -> Eventually<Progress> {
        let needs_a_person =
            |message: String| Progress::Degraded(ConditionDetail::new(Reason::CertificateFailed, message));
        let age = cx.now.duration_since(live.created);
        let interval = if age < USUAL_WAIT { cx.timing.poll() } else { cx.timing.status };
        if live.owned.state != State::Issued {
            cx.snapshot.every(interval).get::<LiveCertificate>(&live.owned.arn)?;
        }
        Ok(match (live.owned.state, &live.renewal_trouble) {
            (State::Issued, None) => Progress::Done,
            (State::Issued, Some(trouble)) => needs_a_person(format!("cannot be renewed: {trouble}; {NOT_DELEGATED}")),
            (State::Pending, _) if age < LONGEST_WAIT => {
                Progress::Usable(ConditionDetail::new(Reason::Provisioning, "is being validated by ACM"))
            }
            (State::Pending, _) => needs_a_person(format!("is still not validated; {NOT_DELEGATED}")),
            (State::Failed, _) => needs_a_person(format!(
                "{}. It is asked for again after a day, or when the environment's annotation ecs-operator.dev/reconcile changes",
                explain(&live.status, live.failure.as_deref())
            )),
        })
    }
}

const NOT_DELEGATED: &str = "ACM cannot see its validation record, which usually means that the hosted zone is not \
    delegated; check that the domain's NS records name the zone's name servers";

fn explain(status: &str, failure: Option<&str>) -> String {
    match (status, failure) {
        (_, Some("CAA_ERROR")) => "was refused, since a CAA record of the domain does not allow Amazon; add one for \
            amazon.com, as issuewild too"
            .into(),
        ("VALIDATION_TIMED_OUT", _) => format!("was not validated within 72 hours; {NOT_DELEGATED}"),
        (_, Some(failure)) => format!("was refused by ACM with {failure}"),
        (status, None) => format!("is {status}"),
    }
}

impl Live for LiveCertificate {
    type Operation = CertificateOperation;
    const ACTIONS: &[Actions] = &[
        ("acm:DescribeCertificate ListCertificates ListTagsForCertificate", Scope::ANY),
        ("acm:AddTagsToCertificate RequestCertificate", Scope::ANY.being_tagged()),
        ("acm:AddTagsToCertificate DeleteCertificate RemoveTagsFromCertificate", Scope::ANY.tagged()),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Certificate, title(&self.owned.names))
    }

    fn output(&self) -> Output {
        output(&self.owned.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        if !cx.scope.has_certificates {
            return Ok(Vec::new());
        }
        Ok(Self::of_environment(&cx.snapshot, cx.owner())?.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<CertificateOperation> {
        Some(CertificateOperation::Retag { arn: self.owned.arn.clone(), retag })
    }

    fn delete(&self, _: &PlanContext) -> CertificateOperation {
        CertificateOperation::Delete { arn: self.owned.arn.clone() }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let tagged = read::tagged(search.aws).await?;
        Ok(tagged.iter().filter_map(|(arn, tags)| Unclaimed::tagged(Kind::Certificate, arn, tags)).collect())
    }
}

#[derive(Debug)]
pub enum CertificateOperation {
    Request { names: Names, token: String, owner: Owner, tags: Tags },
    Retag { arn: String, retag: Retag },
    Delete { arn: String },
}

fn to_tags(tags: &Tags) -> Result<Option<Vec<Tag>>> {
    Ok(Some(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).try_collect()?))
}

impl Operation for CertificateOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        match self {
            Self::Request { names, token, owner, tags } => {
                // Only the first name is held to 64 characters.
                let first = names.iter().min_by_key(|name| name.len());
                let others = names.iter().filter(|name| Some(*name) != first).cloned();
                let request = (aws.acm.request_certificate().set_domain_name(first.cloned()))
                    .set_subject_alternative_names(non_empty(others))
                    .validation_method(ValidationMethod::Dns)
                    .idempotency_token(token)
                    .set_tags(to_tags(tags)?);
                let reply = request.send_with(aws, &title(names)).await;
                let arn =
                    text(reply.inspect_err(|_| expected.read_again::<OwnedCertificates>(owner))?.certificate_arn());
                aws.memo::<KnownOwners>().note(&arn, tags);
                expected.listed::<OwnedCertificates>(owner, &arn);
                expected.becomes::<LiveCertificate>(&arn, |live| live.is_some_and(|live| !live.tags.is_empty()));
            }
            Self::Retag { arn, retag } => {
                expected.retagged::<LiveCertificate>(arn, retag, |live| &live.tags);
                if !retag.remove.is_empty() {
                    let keys = retag.remove.iter().map(|key| Tag::builder().key(key).build()).try_collect()?;
                    let request = aws.acm.remove_tags_from_certificate().certificate_arn(arn).set_tags(Some(keys));
                    request.send_with(aws, arn).await?;
                }
                if !retag.set.is_empty() {
                    let request = aws.acm.add_tags_to_certificate().certificate_arn(arn).set_tags(to_tags(&retag.set)?);
                    request.send_with(aws, arn).await?;
                }
            }
            Self::Delete { arn } => {
                expected.absent::<LiveCertificate>(arn);
                aws.acm.delete_certificate().certificate_arn(arn).send_with(aws, arn).await.unless_gone()?;
            }
        }
        Ok(())
    }
}
