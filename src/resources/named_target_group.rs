//! Someone else's target group, which a route's `targetGroupArn` names.

use super::common::read_keyed;
use super::load_balancer::LiveBalancer;
use crate::aws::{Aws, Request, Result, Tolerate};
use crate::inventory::{Eventually, Record, Snapshot};

#[derive(Debug, PartialEq)]
pub struct NamedTargetGroup {
    balancer_arn: Option<String>,
    /// Without one, the port that takes the traffic.
    pub health_check_port: Option<i32>,
}

impl Record for NamedTargetGroup {
    type Key = String;
    const NAME: &'static str = "named_target_groups";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let reply =
                aws.elb.describe_target_groups().target_group_arns(arn).send_with(aws, arn).await.unless_gone()?;
            Ok(reply.and_then(|reply| reply.target_groups?.pop()).map(|group| Self {
                // ELB lets only one load balancer use a target group.
                balancer_arn: group.load_balancer_arns().first().cloned(),
                health_check_port: group.health_check_port().and_then(|port| port.parse().ok()),
            }))
        })
        .await
    }
}

impl NamedTargetGroup {
    /// The load balancer that sends requests to the group with this ARN.
    pub fn balancer(snapshot: &Snapshot, arn: &String) -> Eventually<Option<LiveBalancer>> {
        match snapshot.get::<Self>(arn)?.and_then(|group| group.balancer_arn.clone()) {
            Some(balancer) => LiveBalancer::with_arn(snapshot, &balancer),
            None => Ok(None),
        }
    }
}
