//! A load balancer's HTTP and HTTPS listeners, with their certificates.

use std::collections::BTreeSet;

use aws_sdk_elasticloadbalancingv2::types::{
    self as sdk, Action, ActionTypeEnum, Certificate, FixedResponseActionConfig,
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::common::{elb, non_empty, output, read_each, read_keyed, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, Operation, OwnedBy, PlanContext, Resource};
use crate::api::Kind;
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, AwsError, Class, Paged, Request, Result, Tolerate};
use crate::inventory::{Eventually, Expectations, Record};
use crate::model::names::Owner;
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Listener;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveListener {
    pub arn: String,
    pub balancer: String,
    pub port: i32,
    pub protocol: String,
    ssl_policy: Option<String>,
    default_certificate: Option<String>,
    /// Beside the default.
    listed_certificates: BTreeSet<String>,
    answers_not_found: bool,
    pub tags: Tags,
}

/// The listeners of one load balancer.
#[derive(Debug, PartialEq)]
pub struct Listeners(pub Vec<LiveListener>);

impl Record for Listeners {
    type Key = String;
    const NAME: &'static str = "listeners";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, balancers: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(balancers, |balancer| async move {
            let listed = elb::listeners(aws, balancer).await?;
            let mut tags = elb::read_tags(aws, listed.iter().map(|it| text(it.listener_arn())).collect()).await?;
            let listed = listed.into_iter().filter_map(|it| Some((tags.remove(it.listener_arn()?)?, it))).collect_vec();
            let mut listeners = read_each(listed, |(tags, listener)| complete(aws, listener, tags)).await?;
            listeners.sort_by_key(|listener| listener.port);
            Ok(non_empty(listeners).map(Self))
        })
        .await
    }
}

async fn complete(aws: &Aws, listener: sdk::Listener, tags: Tags) -> Result<LiveListener> {
    let (arn, protocol) = (text(listener.listener_arn()), text(listener.protocol().map(|it| it.as_str())));
    let secure = protocol == "HTTPS";
    let mut listed_certificates = BTreeSet::new();
    if secure && Owner::from_tags(&tags).is_some() {
        let pages = aws.elb.describe_listener_certificates().listener_arn(&arn).pages(aws, &arn).await?;
        let listed = pages.iter().flat_map(|page| page.certificates()).filter(|it| it.is_default() != Some(true));
        listed_certificates.extend(listed.map(|it| text(it.certificate_arn())));
    }
    let status = |action: &Action| action.fixed_response_config().and_then(|it| it.status_code.clone());
    Ok(LiveListener {
        balancer: text(listener.load_balancer_arn()),
        port: listener.port().unwrap_or_default(),
        ssl_policy: listener.ssl_policy.clone().filter(|_| secure),
        default_certificate: listener
            .certificates()
            .first()
            .and_then(|it| it.certificate_arn.clone())
            .filter(|_| secure),
        listed_certificates,
        answers_not_found: listener.default_actions().iter().map(status).eq([Some("404".to_owned())]),
        arn,
        protocol,
        tags,
    })
}

/// A request that matches no route reaches no service.
fn not_found() -> Action {
    let response = FixedResponseActionConfig::builder().status_code("404").content_type("text/plain").build();
    Action::builder().r#type(ActionTypeEnum::FixedResponse).fixed_response_config(response).build()
}

fn certificate(arn: impl Into<String>) -> Certificate {
    Certificate::builder().certificate_arn(arn).build()
}

impl LiveListener {
    pub fn certificates(&self) -> BTreeSet<String> {
        self.listed_certificates.iter().chain(&self.default_certificate).cloned().collect()
    }

    fn operation(&self, step: Step) -> ListenerOperation {
        ListenerOperation { balancer: self.balancer.clone(), port: self.port, step }
    }
}

impl Listener {
    fn settings(&self, live_default: Option<&String>) -> ListenerSettings {
        let unchanged = live_default.filter(|arn| self.certificates.contains(*arn));
        ListenerSettings {
            protocol: <&str>::from(self.protocol).into(),
            ssl_policy: self.ssl_policy.clone(),
            default_certificate: self.default_certificate.as_ref().or(unchanged).or(self.certificates.first()).cloned(),
        }
    }
}

impl Resource for Listener {
    type Live = LiveListener;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveListener>> {
        let listeners = cx.snapshot.get_all::<Listeners>(cx.existing(&self.load_balancer).map(Into::into))?;
        Ok(listeners.iter().flat_map(|all| &all.0).find(|listener| listener.port == self.port).cloned())
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<ListenerOperation> {
        let step = Step::Create { settings: self.settings(None), tags };
        Ok(ListenerOperation { balancer: cx.resolve(&self.load_balancer), port: self.port, step })
    }

    fn update(&self, live: &LiveListener, diff: &mut Diff, _: &PlanContext) -> Eventually<Option<ListenerOperation>> {
        let settings = self.settings(live.default_certificate.as_ref());
        let mut is_modified = diff.differs("protocol", &live.protocol, &settings.protocol);
        is_modified |= diff.differs("sslPolicy", &live.ssl_policy, &settings.ssl_policy);
        is_modified |= diff.differs("defaultAction", live.answers_not_found, true);
        is_modified |= diff.differs("defaultCertificate", &live.default_certificate, &settings.default_certificate);
        diff.differs("certificates", &live.certificates(), &self.certificates);
        let beside_default = &self.certificates - &BTreeSet::from_iter(settings.default_certificate.clone());
        Ok(Some(live.operation(Step::Update {
            arn: live.arn.clone(),
            settings: is_modified.then_some(settings),
            add: &beside_default - &live.listed_certificates,
            remove: &live.listed_certificates - &self.certificates,
        })))
    }

    fn describe(&self) -> Value {
        json!({"protocol": self.protocol, "certificates": self.certificates, "sslPolicy": self.ssl_policy})
    }

    fn awaited_change(&self, live: &LiveListener, _: &PlanContext) -> Option<&'static str> {
        let differs =
            live.protocol != <&str>::from(self.protocol) || !self.certificates.is_subset(&live.certificates());
        differs.then_some("give it its protocol and certificates")
    }
}

impl Live for LiveListener {
    type Operation = ListenerOperation;
    const ACTIONS: &[Actions] = &[
        ("elasticloadbalancing:DescribeListenerCertificates DescribeListeners DescribeRules DescribeTags", Scope::ANY),
        ("elasticloadbalancing:CreateListener", elb::NEW),
        (
            "elasticloadbalancing:AddListenerCertificates DeleteListener ModifyListener RemoveListenerCertificates",
            elb::OWN,
        ),
        elb::TAGGING_AT_CREATION,
        elb::RETAGGING,
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Listener, format!("{}:{}", elb::name_in(&self.balancer), self.port))
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(cx
            .snapshot
            .get_all::<Listeners>(cx.scope.balancers.clone()?)?
            .iter()
            .flat_map(|all| all.0.clone())
            .collect())
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<ListenerOperation> {
        Some(self.operation(Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, _: &PlanContext) -> ListenerOperation {
        self.operation(Step::Delete { arn: self.arn.clone() })
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let listed = search.read::<Listeners>(elb::all_balancers(search.aws).await?).await?;
        Ok(listed.iter().flat_map(|(_, listeners)| &listeners.0).filter_map(Unclaimed::of).collect())
    }
}

#[derive(Debug)]
pub struct ListenerOperation {
    balancer: String,
    port: i32,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Create {
        settings: ListenerSettings,
        tags: Tags,
    },
    /// With the certificates to add and to remove.
    Update {
        arn: String,
        settings: Option<ListenerSettings>,
        add: BTreeSet<String>,
        remove: BTreeSet<String>,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete {
        arn: String,
    },
}

#[derive(Clone, Debug)]
struct ListenerSettings {
    protocol: String,
    ssl_policy: Option<String>,
    default_certificate: Option<String>,
}

impl ListenerSettings {
    fn are_shown_by(&self, live: &LiveListener) -> bool {
        (&self.protocol, &self.ssl_policy, &self.default_certificate)
            == (&live.protocol, &live.ssl_policy, &live.default_certificate)
            && live.answers_not_found
    }
}

/// Create and modify take the same fields, but their builders share no type.
macro_rules! with_settings {
    ($request:expr, $settings:expr) => {
        $request
            .protocol($settings.protocol.as_str().into())
            .set_ssl_policy($settings.ssl_policy.clone())
            .set_certificates(non_empty($settings.default_certificate.as_ref().map(certificate)))
            .default_actions(not_found())
    };
}

impl ListenerOperation {
    fn expect(&self, expected: &mut Expectations, holds: impl Fn(Option<&LiveListener>) -> bool + Send + 'static) {
        let port = self.port;
        expected.holds::<Listeners>(&self.balancer, &port.to_string(), move |all| {
            holds(all.and_then(|all| all.0.iter().find(|live| live.port == port)))
        });
    }
}

impl Operation for ListenerOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        match &self.step {
            Step::Create { settings, tags } => {
                self.expect(expected, |live| live.is_some());
                let name = format!("{}:{}", elb::name_in(&self.balancer), self.port);
                let request = aws.elb.create_listener().load_balancer_arn(&self.balancer).port(self.port);
                with_settings!(request, settings).set_tags(elb::to_tags(tags)).send_with(aws, &name).await?;
            }
            Step::Update { arn, settings, add, remove } => {
                if let Some(settings) = settings {
                    let shown = settings.clone();
                    self.expect(expected, move |live| live.is_some_and(|live| shown.are_shown_by(live)));
                    with_settings!(aws.elb.modify_listener().listener_arn(arn), settings).send_with(aws, arn).await?;
                }
                let is_listed =
                    |live: Option<&LiveListener>, arn: &String| live.map(|live| live.listed_certificates.contains(arn));
                // ELB takes one certificate in each of these calls.
                for added in add.clone() {
                    let request =
                        aws.elb.add_listener_certificates().listener_arn(arn).certificates(certificate(&added));
                    self.expect(expected, move |live| is_listed(live, &added) == Some(true));
                    request.send_with(aws, arn).await?;
                }
                for removed in remove.clone() {
                    let request =
                        aws.elb.remove_listener_certificates().listener_arn(arn).certificates(certificate(&removed));
                    self.expect(expected, move |live| is_listed(live, &removed) == Some(false));
                    request.send_with(aws, arn).await?;
                }
            }
            Step::Retag { arn, retag } => {
                let shown = retag.clone();
                self.expect(expected, move |live| live.is_some_and(|live| shown.is_shown_by(&live.tags)));
                elb::retag(aws, arn, retag).await?;
            }
            Step::Delete { arn } => {
                // ELB would take rules along without a word, so they are counted once more.
                let pages = aws.elb.describe_rules().listener_arn(arn).pages(aws, arn).await.unless_gone()?;
                if pages.iter().flatten().flat_map(|page| page.rules()).any(|rule| rule.is_default() != Some(true)) {
                    return Err(AwsError::reported(
                        Class::Transient,
                        format!("deleting {arn}"),
                        "ResourceInUse",
                        "it has a rule",
                    ));
                }
                self.expect(expected, |live| live.is_none());
                aws.elb.delete_listener().listener_arn(arn).send_with(aws, arn).await.unless_gone()?;
            }
        }
        Ok(())
    }
}
