//! Target groups, and the health of their targets.

mod operation;

use aws_sdk_elasticloadbalancingv2::types::{self as sdk, TargetGroupAttribute, TargetHealthStateEnum};
use itertools::Itertools;
use serde_json::{Value, json};

use self::operation::{Step, TargetGroupOperation};
use super::common::{elb, output, read_keyed, tags_of, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Keep, Live, OwnedBy, PlanContext, Resource};
use crate::api::{Kind, StringMap};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, Eventually, OutsideCall, Record};
use crate::model::names::balancing_prefix_of;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::{TargetGroup, TargetHealthCheck};

pub const DEREGISTRATION_DELAY: &str = "deregistration_delay.timeout_seconds";
/// What an attribute returns to when it leaves the spec. Those that no spec has set are left as they are.
const DEFAULT_ATTRIBUTES: [(&str, &str); 4] = [
    ("load_balancing.algorithm.type", "round_robin"),
    ("slow_start.duration_seconds", "0"),
    ("stickiness.enabled", "false"),
    ("stickiness.lb_cookie.duration_seconds", "86400"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct LiveTargetGroup {
    pub arn: String,
    pub name: String,
    pub protocol: String,
    pub version: String,
    pub targets_instances: bool,
    pub balancers: Vec<String>,
    pub health_check: TargetHealthCheck,
    pub tags: Tags,
}

/// The target groups whose names start with one service's prefix.
#[derive(Debug, PartialEq)]
pub struct TargetGroups(pub Vec<LiveTargetGroup>);

impl Record for TargetGroups {
    type Key = String;
    const NAME: &'static str = "target_groups";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, prefixes: &[String]) -> Result<Vec<(String, Self)>> {
        let pages =
            aws.elb.describe_target_groups().page_size(elb::PAGE).pages(aws, "the region's target groups").await?;
        let prefix = |group: &sdk::TargetGroup| balancing_prefix_of(&text(group.target_group_name())).to_owned();
        let listed = (pages
            .iter()
            .flat_map(|page| page.target_groups())
            .filter(|it| prefixes.binary_search(&prefix(it)).is_ok()))
        .sorted_by_key(|group| group.target_group_name())
        .collect_vec();
        let mut tags = elb::read_tags(aws, listed.iter().map(|it| text(it.target_group_arn())).collect()).await?;
        let found = listed.into_iter().filter_map(|group| {
            let live = LiveTargetGroup {
                arn: text(group.target_group_arn()),
                name: text(group.target_group_name()),
                protocol: text(group.protocol().map(|protocol| protocol.as_str())),
                version: group.protocol_version().unwrap_or("HTTP1").into(),
                targets_instances: group.target_type() == Some(&sdk::TargetTypeEnum::Instance),
                balancers: group.load_balancer_arns().to_vec(),
                health_check: health_check(group),
                tags: tags.remove(group.target_group_arn()?)?,
            };
            Some((prefix(group), live))
        });
        Ok(found.into_group_map().into_iter().map(|(prefix, groups)| (prefix, Self(groups))).collect())
    }

    fn is_changed_by(_: &String, known: Option<&Self>, call: &OutsideCall) -> bool {
        known.is_some_and(|groups| groups.0.iter().any(|group| call.mentions(&group.arn)))
    }
}

fn health_check(group: &sdk::TargetGroup) -> TargetHealthCheck {
    let protocol = text(group.health_check_protocol().map(|protocol| protocol.as_str()));
    // These may stay behind when a check becomes one over TCP.
    let of_http = |value: Option<&str>| if protocol == "TCP" { String::new() } else { text(value) };
    TargetHealthCheck {
        path: of_http(group.health_check_path()),
        interval: group.health_check_interval_seconds().unwrap_or_default(),
        timeout: group.health_check_timeout_seconds().unwrap_or_default(),
        healthy_threshold: group.healthy_threshold_count().unwrap_or_default(),
        unhealthy_threshold: group.unhealthy_threshold_count().unwrap_or_default(),
        success_codes: of_http(group.matcher().and_then(|matcher| matcher.grpc_code().or(matcher.http_code()))),
        protocol,
        port: group.health_check_port().and_then(|port| port.parse().ok()),
    }
}

#[derive(Debug, PartialEq)]
pub struct Attributes(pub StringMap);

impl Attributes {
    fn of(attributes: &[TargetGroupAttribute]) -> Self {
        Self(tags_of(attributes.iter().map(|it| (it.key(), it.value()))))
    }
}

impl Record for Attributes {
    type Key = String;
    const NAME: &'static str = "target_group_attributes";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let reply = aws
                .elb
                .describe_target_group_attributes()
                .target_group_arn(arn)
                .send_with(aws, arn)
                .await
                .unless_gone()?;
            Ok(reply.map(|reply| Self::of(reply.attributes())))
        })
        .await
    }

    fn is_changed_by(arn: &String, _: Option<&Self>, call: &OutsideCall) -> bool {
        call.action.ends_with("Attributes") && call.mentions(arn)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct TargetHealth {
    /// How many targets it has, in whatever state.
    pub registered: usize,
    pub healthy: usize,
    pub draining: usize,
    /// Why a target is unhealthy, if one is.
    pub complaint: Option<String>,
}

impl Record for TargetHealth {
    type Key = String;
    const NAME: &'static str = "target_health";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let Some(reply) =
                aws.elb.describe_target_health().target_group_arn(arn).send_with(aws, arn).await.unless_gone()?
            else {
                return Ok(None);
            };
            let targets = reply.target_health_descriptions().iter().filter_map(|it| it.target_health()).collect_vec();
            let that_are = |state| targets.iter().filter(move |target| target.state() == Some(&state));
            let complaints = that_are(TargetHealthStateEnum::Unhealthy).map(|target| {
                format!("{} ({})", text(target.description()), text(target.reason().map(|reason| reason.as_str())))
            });
            Ok(Some(Self {
                registered: targets.len(),
                healthy: that_are(TargetHealthStateEnum::Healthy).count(),
                draining: that_are(TargetHealthStateEnum::Draining).count(),
                complaint: complaints.min(),
            }))
        })
        .await
    }
}

impl TargetGroup {
    fn attributes_to_write(&self, live: &LiveTargetGroup, diff: &mut Diff, cx: &PlanContext) -> Eventually<StringMap> {
        let mut current = cx.snapshot.get::<Attributes>(&live.arn)?.map(|it| it.0.clone()).unwrap_or_default();
        let delay = current.get(DEREGISTRATION_DELAY).and_then(|seconds| seconds.parse().ok());
        let dropped = DEFAULT_ATTRIBUTES.iter().filter(|(key, _)| tags::is_listed(&live.tags, tags::ATTRIBUTES, key));
        let wanted: StringMap = tags_of(dropped.copied()).into_iter().chain(self.attributes.clone()).collect();
        current.retain(|key, _| wanted.contains_key(key));
        let mut attributes = diff.field("attributes", &current, &wanted).unwrap_or_default();
        if diff.differs("deregistrationDelaySeconds", delay, Some(self.deregistration_delay)) {
            attributes.insert(DEREGISTRATION_DELAY.into(), self.deregistration_delay.to_string());
        }
        Ok(attributes)
    }
}

impl Resource for TargetGroup {
    type Live = LiveTargetGroup;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveTargetGroup>> {
        Ok(LiveTargetGroup::list_owned(cx)?.into_iter().find(|group| group.name == self.name))
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<TargetGroupOperation> {
        let step = Step::Create { group: self.clone(), vpc_id: cx.placement.vpc_id.clone(), tags };
        Ok(TargetGroupOperation { name: self.name.clone(), step })
    }

    fn update(
        &self,
        live: &LiveTargetGroup,
        diff: &mut Diff,
        cx: &PlanContext,
    ) -> Eventually<Option<TargetGroupOperation>> {
        // They take a call for each group, which after a restart would hold up a large fleet's status for minutes.
        let attributes = match cx.snapshot.defers::<Attributes>(&live.arn) {
            true => StringMap::new(),
            false => self.attributes_to_write(live, diff, cx)?,
        };
        let step = Step::Update {
            arn: live.arn.clone(),
            checked_as: diff.differs("healthCheck", &live.health_check, &self.health_check).then(|| self.clone()),
            attributes,
        };
        Ok(Some(TargetGroupOperation { name: self.name.clone(), step }))
    }

    fn describe(&self) -> Value {
        json!({
            "port": self.port,
            "protocol": self.protocol,
            "protocolVersion": (!self.protocol.is_network()).then_some(self.version),
            "targetType": if self.targets_instances { "instance" } else { "ip" },
            "healthCheck": self.health_check,
            "deregistrationDelaySeconds": self.deregistration_delay,
            "attributes": (!self.attributes.is_empty()).then_some(&self.attributes),
        })
    }

    fn extra_tags(&self, _: Option<&LiveTargetGroup>, _: &PlanContext) -> Tags {
        let ours = (!self.attributes.is_empty()).then(|| tags::digest_list(self.attributes.keys()));
        Tags::from_iter(ours.map(|list| (tags::ATTRIBUTES.into(), list)))
    }
}

impl LiveTargetGroup {
    /// Those whose tags say that they are the owner's.
    pub fn own(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let mut groups = Self::list_owned(cx)?;
        groups.retain(|group| cx.owner().owns(&group.tags));
        Ok(groups)
    }
}

impl Live for LiveTargetGroup {
    type Operation = TargetGroupOperation;
    const ACTIONS: &[Actions] = &[
        ("elasticloadbalancing:DescribeTags DescribeTargetGroupAttributes DescribeTargetGroups", Scope::ANY),
        ("elasticloadbalancing:DescribeTargetHealth", Scope::ANY),
        ("elasticloadbalancing:CreateTargetGroup", elb::NEW),
        ("elasticloadbalancing:DeleteTargetGroup ModifyTargetGroup ModifyTargetGroupAttributes", elb::OWN),
        elb::TAGGING_AT_CREATION,
        elb::RETAGGING,
    ];

    fn id(&self) -> Id {
        Id::new(Kind::TargetGroup, &self.name)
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
            .get::<TargetGroups>(&cx.names().balancing_prefix())?
            .map(|groups| groups.0.clone())
            .unwrap_or_default())
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        let is_attached = cx.own_service()?.is_some_and(|service| service.target_groups().contains(&self.arn));
        Ok(is_attached.then(|| Keep::Until("the service has left it".into())))
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<TargetGroupOperation> {
        Some(TargetGroupOperation { name: self.name.clone(), step: Step::Retag { arn: self.arn.clone(), retag } })
    }

    fn delete(&self, _: &PlanContext) -> TargetGroupOperation {
        TargetGroupOperation { name: self.name.clone(), step: Step::Delete { arn: self.arn.clone() } }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let aws = search.aws;
        let pages = aws.elb.describe_target_groups().page_size(elb::PAGE).pages(aws, "target groups").await?;
        let arns = pages.iter().flat_map(|page| page.target_groups()).map(|group| text(group.target_group_arn()));
        let tags = elb::read_tags(aws, arns.collect()).await?;
        Ok(tags.iter().filter_map(|(arn, tags)| Unclaimed::tagged(Kind::TargetGroup, arn, tags)).collect())
    }
}
