//! A load balancer's HTTP and HTTPS listeners, with their certificates.

use aws_sdk_elasticloadbalancingv2::types::{self as sdk, Action, ActionTypeEnum, FixedResponseActionConfig};
use itertools::Itertools;
use serde_json::{Value, json};

use super::common::listener::{self, Settings};
use super::common::{elb, non_empty, output, read_each, read_keyed, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, Operation, OwnedBy, PlanContext, Resource};
use crate::api::Kind;
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, AwsError, Class, Paged, Request, Result, Tolerate};
use crate::inventory::{Eventually, Expectations, OutsideCall, Record};
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Listener;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveListener {
    pub arn: String,
    pub balancer: String,
    pub port: i32,
    pub settings: Settings,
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

    fn is_changed_by(balancer: &String, known: Option<&Self>, call: &OutsideCall) -> bool {
        call.mentions(balancer) || known.is_some_and(|all| all.0.iter().any(|listener| call.mentions(&listener.arn)))
    }
}

async fn complete(aws: &Aws, listener: sdk::Listener, tags: Tags) -> Result<LiveListener> {
    let status = |action: &Action| action.fixed_response_config().and_then(|it| it.status_code.clone());
    Ok(LiveListener {
        arn: text(listener.listener_arn()),
        balancer: text(listener.load_balancer_arn()),
        port: listener.port().unwrap_or_default(),
        settings: Settings::read(aws, &listener, &tags).await?,
        answers_not_found: listener.default_actions().iter().map(status).eq([Some("404".to_owned())]),
        tags,
    })
}

/// A request that matches no route reaches no service.
fn not_found() -> Action {
    let response = FixedResponseActionConfig::builder().status_code("404").content_type("text/plain").build();
    Action::builder().r#type(ActionTypeEnum::FixedResponse).fixed_response_config(response).build()
}

impl LiveListener {
    fn operation(&self, step: Step) -> ListenerOperation {
        ListenerOperation { balancer: self.balancer.clone(), port: self.port, step }
    }
}

impl Listener {
    fn settings(&self, live: Option<&Settings>) -> Settings {
        let certificates = (self.default_certificate.as_ref(), self.certificates.clone());
        Settings::wanted(self.protocol, self.ssl_policy.clone(), certificates, live)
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
        let settings = self.settings(Some(&live.settings));
        live.settings.compare(&settings, diff);
        let actions = diff.differs("defaultAction", live.answers_not_found, true).then(|| vec![not_found()]);
        let steps = live.settings.steps(&settings, actions);
        Ok(Some(live.operation(Step::Update { arn: live.arn.clone(), steps })))
    }

    fn describe(&self) -> Value {
        json!({"protocol": self.protocol, "certificates": self.certificates, "sslPolicy": self.ssl_policy})
    }

    fn awaited_change(&self, live: &LiveListener, _: &PlanContext) -> Option<&'static str> {
        let differs = live.settings.protocol != <&str>::from(self.protocol)
            || !self.certificates.is_subset(&live.settings.certificates());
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
    Create { settings: Settings, tags: Tags },
    Update { arn: String, steps: Vec<listener::Step> },
    Retag { arn: String, retag: Retag },
    Delete { arn: String },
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
                let request = settings.creation(aws, &self.balancer, self.port, tags);
                request.default_actions(not_found()).send_with(aws, &name).await?;
            }
            Step::Update { arn, steps } => {
                for step in steps {
                    let (shown, sets_action) = (step.clone(), matches!(step, listener::Step::Modify(_, Some(_))));
                    self.expect(expected, move |live| {
                        live.is_some_and(|live| {
                            shown.is_shown_by(&live.settings) && (live.answers_not_found || !sets_action)
                        })
                    });
                    step.send(aws, arn).await?;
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
