//! Writing target groups.

use aws_sdk_elasticloadbalancingv2::types::{Matcher, TargetGroupAttribute, TargetTypeEnum};

use super::{Attributes, DEREGISTRATION_DELAY, LiveTargetGroup, TargetGroups};
use crate::api::{ProtocolVersion, StringMap};
use crate::aws::Tolerate;
use crate::aws::{Aws, Request, Result};
use crate::inventory::Expectations;
use crate::model::names::balancing_prefix_of;
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::TargetGroup;
use crate::resources::Operation;
use crate::resources::common::{elb, text};

const NEW_GROUP_DELAY: i32 = 300;

#[derive(Debug)]
pub struct TargetGroupOperation {
    pub(super) name: String,
    pub(super) step: Step,
}

#[derive(Debug)]
pub(super) enum Step {
    Create {
        group: TargetGroup,
        vpc_id: String,
        tags: Tags,
    },
    /// With the group whose health check it is to get, if that differs.
    Update {
        arn: String,
        checked_as: Option<TargetGroup>,
        attributes: StringMap,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete {
        arn: String,
    },
}

impl TargetGroup {
    fn matcher(&self) -> Matcher {
        match self.version {
            ProtocolVersion::Grpc => Matcher::builder().grpc_code(&self.health_check.success_codes).build(),
            _ => Matcher::builder().http_code(&self.health_check.success_codes).build(),
        }
    }
}

/// Create and modify take the same fields, but their builders share no type.
macro_rules! with_health_check {
    ($request:expr, $group:expr) => {{
        let check = &$group.health_check;
        $request
            .set_health_check_path((!check.path.is_empty()).then(|| check.path.clone()))
            .health_check_interval_seconds(check.interval)
            .health_check_timeout_seconds(check.timeout)
            .healthy_threshold_count(check.healthy_threshold)
            .unhealthy_threshold_count(check.unhealthy_threshold)
            .health_check_protocol(check.protocol.as_str().into())
            .health_check_port(check.port.map_or("traffic-port".into(), |port| port.to_string()))
            .set_matcher((!check.success_codes.is_empty()).then(|| $group.matcher()))
    }};
}

impl TargetGroupOperation {
    fn expect(&self, expected: &mut Expectations, holds: impl Fn(Option<&LiveTargetGroup>) -> bool + Send + 'static) {
        let name = self.name.clone();
        expected.holds::<TargetGroups>(&balancing_prefix_of(&self.name).into(), &self.name, move |groups| {
            holds(groups.and_then(|groups| groups.0.iter().find(|group| group.name == name)))
        });
    }
}

impl Operation for TargetGroupOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let name = &self.name;
        match &self.step {
            // ELB answers with a namesake if there is one, so attributes wait until the tags have been read.
            Step::Create { group, vpc_id, tags } => {
                self.expect(expected, |live| live.is_some());
                let request = (aws.elb.create_target_group().name(name).vpc_id(vpc_id).port(group.port))
                    .protocol(<&str>::from(group.protocol).into())
                    .set_protocol_version((!group.protocol.is_network()).then(|| <&str>::from(group.version).into()))
                    .target_type(if group.targets_instances { TargetTypeEnum::Instance } else { TargetTypeEnum::Ip })
                    .set_tags(elb::to_tags(tags));
                let reply = with_health_check!(request, group).send_with(aws, name).await?;
                // Saves a read. If this is an older group of ours, the worst is one write that changes nothing.
                if let [created] = reply.target_groups()
                    && group.deregistration_delay != NEW_GROUP_DELAY
                {
                    let attributes = StringMap::from([(DEREGISTRATION_DELAY.into(), NEW_GROUP_DELAY.to_string())]);
                    expected.known(&text(created.target_group_arn()), Attributes(attributes));
                }
            }
            Step::Update { arn, checked_as, attributes } => {
                if let Some(group) = checked_as {
                    let check = group.health_check.clone();
                    self.expect(expected, move |live| live.is_some_and(|live| live.health_check == check));
                    with_health_check!(aws.elb.modify_target_group().target_group_arn(arn), group)
                        .send_with(aws, name)
                        .await?;
                }
                if !attributes.is_empty() {
                    let attribute = |(key, value)| TargetGroupAttribute::builder().key(key).value(value).build();
                    let request = aws.elb.modify_target_group_attributes().target_group_arn(arn);
                    let request = request.set_attributes(Some(attributes.iter().map(attribute).collect()));
                    let shown = attributes.clone();
                    expected.shows::<Attributes>(arn, "values", move |live| {
                        shown.iter().all(|(key, value)| live.0.get(key) == Some(value))
                    });
                    let reply = request.send_with(aws, name).await;
                    // After a failure, it may be the group itself that is gone.
                    let reply = reply
                        .inspect_err(|_| expected.read_again::<TargetGroups>(&balancing_prefix_of(name).into()))?;
                    let replied = Attributes::of(reply.attributes());
                    if replied.0.contains_key(DEREGISTRATION_DELAY) {
                        expected.known(arn, replied);
                    }
                }
            }
            Step::Retag { arn, retag } => {
                let shown = retag.clone();
                self.expect(expected, move |live| live.is_some_and(|live| shown.is_shown_by(&live.tags)));
                elb::retag(aws, arn, retag).await?;
            }
            Step::Delete { arn } => {
                self.expect(expected, |live| live.is_none());
                aws.elb.delete_target_group().target_group_arn(arn).send_with(aws, name).await.unless_gone()?;
            }
        }
        Ok(())
    }
}
