//! The protocol and certificates of a listener, whichever type of load balancer it is on.

use std::collections::BTreeSet;

use aws_sdk_elasticloadbalancingv2::operation::create_listener::builders::CreateListenerFluentBuilder;
use aws_sdk_elasticloadbalancingv2::types::{self as sdk, Action, Certificate};

use super::{elb, non_empty, text};
use crate::api::Protocol;
use crate::aws::{Aws, Request, Result};
use crate::model::names::Owner;
use crate::model::tags::Tags;
use crate::resources::Diff;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub protocol: String,
    ssl_policy: Option<String>,
    default_certificate: Option<String>,
    /// Beside the default, which may be among them too.
    listed_certificates: BTreeSet<String>,
}

fn certificate(arn: impl Into<String>) -> Certificate {
    Certificate::builder().certificate_arn(arn).build()
}

impl Settings {
    /// Without a `default`, the one that `live` has stays if it is among `certificates`.
    pub fn wanted(
        protocol: Protocol,
        ssl_policy: Option<String>,
        (default, certificates): (Option<&String>, BTreeSet<String>),
        live: Option<&Self>,
    ) -> Self {
        let unchanged =
            live.and_then(|live| live.default_certificate.as_ref()).filter(|arn| certificates.contains(*arn));
        let default_certificate = default.or(unchanged).or(certificates.first()).cloned();
        Self {
            protocol: <&str>::from(protocol).into(),
            ssl_policy,
            default_certificate,
            listed_certificates: certificates,
        }
    }

    /// Someone else's further certificates are not read.
    pub async fn read(aws: &Aws, listener: &sdk::Listener, tags: &Tags) -> Result<Self> {
        let protocol = text(listener.protocol().map(|it| it.as_str()));
        let mut settings =
            Self { protocol, ssl_policy: None, default_certificate: None, listed_certificates: BTreeSet::new() };
        if !["HTTPS", "TLS"].contains(&settings.protocol.as_str()) {
            return Ok(settings);
        }
        settings.ssl_policy.clone_from(&listener.ssl_policy);
        settings.default_certificate = listener.certificates().first().and_then(|it| it.certificate_arn.clone());
        if Owner::from_tags(tags).is_some() {
            let listed = elb::certificates(aws, &text(listener.listener_arn())).await?;
            let further = listed.iter().filter(|it| it.is_default() != Some(true));
            settings.listed_certificates.extend(further.map(|it| text(it.certificate_arn())));
        }
        Ok(settings)
    }

    pub fn certificates(&self) -> BTreeSet<String> {
        self.listed_certificates.iter().chain(&self.default_certificate).cloned().collect()
    }

    /// Whether the listener has to be written for it to have the `wanted` ones.
    pub fn compare(&self, wanted: &Self, diff: &mut Diff) -> bool {
        let differences = [
            diff.differs("protocol", &self.protocol, &wanted.protocol),
            diff.differs("sslPolicy", &self.ssl_policy, &wanted.ssl_policy),
            diff.differs("defaultCertificate", &self.default_certificate, &wanted.default_certificate),
            diff.differs("certificates", &self.certificates(), &wanted.certificates()),
        ];
        differences.contains(&true)
    }

    /// It gets only its default certificate, and the others in an update.
    pub fn creation(&self, aws: &Aws, balancer: &str, port: i32, tags: &Tags) -> CreateListenerFluentBuilder {
        (aws.elb.create_listener().load_balancer_arn(balancer).port(port).protocol(self.protocol.as_str().into()))
            .set_ssl_policy(self.ssl_policy.clone())
            .set_certificates(non_empty(self.default_certificate.as_ref().map(certificate)))
            .set_tags(elb::to_tags(tags))
    }

    fn are_basics_of(&self, other: &Self) -> bool {
        (&self.protocol, &self.ssl_policy, &self.default_certificate)
            == (&other.protocol, &other.ssl_policy, &other.default_certificate)
    }

    /// The calls that turn these into the `wanted` ones. No host is without its certificate in between.
    pub fn steps(&self, wanted: &Self, actions: Option<Vec<Action>>) -> Vec<Step> {
        let further = &wanted.certificates() - &BTreeSet::from_iter(wanted.default_certificate.clone());
        let mut steps = Vec::from_iter((&further - &self.listed_certificates).into_iter().map(Step::Add));
        if actions.is_some() || !self.are_basics_of(wanted) {
            let place = if self.protocol == wanted.protocol { steps.len() } else { 0 };
            steps.insert(place, Step::Modify(wanted.clone(), actions));
        }
        steps.extend((&self.listed_certificates - &wanted.certificates()).into_iter().map(Step::Remove));
        steps
    }
}

/// One call. ELB takes one certificate in each.
#[derive(Clone, Debug)]
pub enum Step {
    Add(String),
    Modify(Settings, Option<Vec<Action>>),
    Remove(String),
}

impl Step {
    pub fn is_shown_by(&self, live: &Settings) -> bool {
        match self {
            Self::Add(arn) => live.listed_certificates.contains(arn),
            Self::Modify(wanted, _) => wanted.are_basics_of(live),
            Self::Remove(arn) => !live.listed_certificates.contains(arn),
        }
    }

    pub async fn send(&self, aws: &Aws, listener: &str) -> Result<()> {
        match self {
            Self::Add(arn) => {
                let request = aws.elb.add_listener_certificates().listener_arn(listener).certificates(certificate(arn));
                request.send_with(aws, listener).await.map(drop)
            }
            Self::Modify(wanted, actions) => {
                let request =
                    (aws.elb.modify_listener().listener_arn(listener).protocol(wanted.protocol.as_str().into()))
                        .set_ssl_policy(wanted.ssl_policy.clone())
                        .set_certificates(non_empty(wanted.default_certificate.as_ref().map(certificate)));
                request.set_default_actions(actions.clone()).send_with(aws, listener).await.map(drop)
            }
            Self::Remove(arn) => {
                let request =
                    aws.elb.remove_listener_certificates().listener_arn(listener).certificates(certificate(arn));
                request.send_with(aws, listener).await.map(drop)
            }
        }
    }
}
