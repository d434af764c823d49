//! Which web ACL of AWS WAF a load balancer has. The ACL itself is someone else's.

use serde_json::{Value, json};

use super::common::{elb, output, read_keyed};
use super::load_balancer::LiveBalancer;
use super::{Diff, Live, Operation, OwnedBy, PlanContext, Resource};
use crate::api::Kind;
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Request, Result};
use crate::inventory::{Eventually, Expectations, OutsideCall, Record};
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag};
use crate::model::wanted::WebAcl;

/// The ARN of a load balancer's web ACL.
#[derive(Debug, PartialEq)]
struct Association(String);

impl Record for Association {
    type Key = String;
    const NAME: &'static str = "web_acls";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, balancers: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(balancers, |arn| async move {
            let reply = aws.waf.get_web_acl_for_resource().resource_arn(arn).send_with(aws, arn).await?;
            Ok(reply.web_acl.map(|acl| Self(acl.arn)))
        })
        .await
    }

    fn is_changed_by(balancer: &String, _: Option<&Self>, call: &OutsideCall) -> bool {
        call.mentions(balancer)
    }
}

pub struct LiveWebAcl {
    balancer: String,
    arn: Option<String>,
    /// Whether the load balancer's tag says that it is ours to remove.
    is_marked: bool,
}

impl Resource for WebAcl {
    type Live = LiveWebAcl;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveWebAcl>> {
        let Some(balancer) = LiveBalancer::named(&cx.snapshot, &self.load_balancer.name)? else {
            return Ok(None);
        };
        let arn = cx.snapshot.get::<Association>(&balancer.arn)?.map(|association| association.0.clone());
        let is_marked = balancer.tags.contains_key(tags::WEB_ACL);
        Ok((arn.is_some() || self.arn.is_none()).then_some(LiveWebAcl { balancer: balancer.arn, arn, is_marked }))
    }

    fn create(&self, _: tags::Tags, cx: &PlanContext) -> Eventually<WebAclOperation> {
        Ok(WebAclOperation { balancer: cx.resolve(&self.load_balancer), arn: self.arn.clone() })
    }

    fn update(&self, live: &LiveWebAcl, diff: &mut Diff, _: &PlanContext) -> Eventually<Option<WebAclOperation>> {
        diff.differs("webAclArn", &live.arn, &self.arn);
        diff.differs("managed", live.is_marked, self.arn.is_some());
        Ok(Some(WebAclOperation { balancer: live.balancer.clone(), arn: self.arn.clone() }))
    }

    fn describe(&self) -> Value {
        json!({"webAclArn": self.arn})
    }
}

impl Live for LiveWebAcl {
    type Operation = WebAclOperation;
    const ACTIONS: &[Actions] = &[
        ("wafv2:AssociateWebACL DisassociateWebACL GetWebACL GetWebACLForResource", Scope::ANY),
        // WAF makes these calls in the operator's name.
        ("elasticloadbalancing:GetLoadBalancerWebACL SetWebACL", Scope::ANY),
        ("elasticloadbalancing:CreateWebACLAssociation DeleteWebACLAssociation", elb::OWN),
        elb::RETAGGING,
    ];

    fn id(&self) -> Id {
        Id::new(Kind::WebAcl, elb::name_in(&self.balancer))
    }

    fn output(&self) -> Output {
        output(self.arn.as_deref().unwrap_or_default())
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Ours
    }

    /// It ends with its load balancer, which must not be without it meanwhile.
    fn list_owned(_: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(Vec::new())
    }

    fn delete(&self, _: &PlanContext) -> WebAclOperation {
        WebAclOperation { balancer: self.balancer.clone(), arn: None }
    }
}

#[derive(Debug)]
pub struct WebAclOperation {
    balancer: String,
    arn: Option<String>,
}

impl Operation for WebAclOperation {
    /// The tag comes first and goes last, so that a crash leaves no association unmarked.
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let (balancer, name) = (&self.balancer, elb::name_in(&self.balancer).to_owned());
        match self.arn.clone() {
            Some(arn) => {
                let mark = Retag::setting(tags::WEB_ACL, "managed");
                expected.retagged::<LiveBalancer>(&name, &mark, |live| &live.tags);
                elb::retag(aws, balancer, &mark).await?;
                let request = aws.waf.associate_web_acl().resource_arn(balancer).web_acl_arn(&arn);
                expected.becomes::<Association>(balancer, move |live| live.is_some_and(|live| live.0 == arn));
                request.send_with(aws, &name).await.map(drop)
            }
            None => {
                expected.absent::<Association>(balancer);
                aws.waf.disassociate_web_acl().resource_arn(balancer).send_with(aws, &name).await?;
                let unmark = Retag::removing(tags::WEB_ACL);
                expected.retagged::<LiveBalancer>(&name, &unmark, |live| &live.tags);
                elb::retag(aws, balancer, &unmark).await
            }
        }
    }
}
