//! What Elastic Load Balancing's resources have in common.

use std::collections::BTreeMap;

use aws_sdk_elasticloadbalancingv2::types::{Certificate, Listener, Tag};
use serde_json::json;

use super::{non_empty, read_each, tags_of, text};
use crate::aws::Tolerate;
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Paged, Request, Result};
use crate::model::tags::{Retag, Tags};

pub const PAGE: i32 = 400;
const TAGS_BATCH: usize = 20;

pub const NEW: Scope = Scope::of(&[
    "elasticloadbalancing:{region}:{account}:loadbalancer/*",
    "elasticloadbalancing:{region}:{account}:listener/*",
    "elasticloadbalancing:{region}:{account}:listener-rule/app/*",
    "elasticloadbalancing:{region}:{account}:targetgroup/*",
])
.being_tagged();
const ANY: Scope = Scope::of(&["elasticloadbalancing:{region}:{account}:*"]);
pub const OWN: Scope = ANY.tagged();
/// The creation itself is held to [`NEW`].
pub const TAGGING_AT_CREATION: Actions = (
    "elasticloadbalancing:AddTags",
    ANY.only_if(|_| json!({"StringLike": {"elasticloadbalancing:CreateAction": "Create*"}})),
);
pub const RETAGGING: Actions = ("elasticloadbalancing:AddTags RemoveTags", OWN);

pub fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    non_empty(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()))
}

/// By ARN, the tags of those that still exist.
pub async fn read_tags(aws: &Aws, arns: Vec<String>) -> Result<BTreeMap<String, Tags>> {
    let batches = read_each(arns.chunks(TAGS_BATCH), |batch| read_batch(aws, batch)).await?;
    Ok(batches.into_iter().flatten().collect())
}

/// One that was deleted since it was listed fails its whole batch, which is then halved.
async fn read_batch(aws: &Aws, batch: &[String]) -> Result<Vec<(String, Tags)>> {
    let (mut found, mut open) = (Vec::new(), vec![batch]);
    while let Some(batch @ [first, rest @ ..]) = open.pop() {
        match aws.elb.describe_tags().set_resource_arns(Some(batch.to_vec())).send_with(aws, first).await {
            Ok(reply) => found
                .extend((reply.tag_descriptions().iter()).map(|it| {
                    (text(it.resource_arn()), tags_of(it.tags().iter().map(|tag| (tag.key(), tag.value()))))
                })),
            Err(error) if !error.is_not_found() => return Err(error),
            Err(_) if rest.is_empty() => {}
            Err(_) => open.extend(batch.chunks(batch.len().div_ceil(2))),
        }
    }
    Ok(found)
}

pub async fn retag(aws: &Aws, arn: &str, retag: &Retag) -> Result<()> {
    if !retag.remove.is_empty() {
        aws.elb.remove_tags().resource_arns(arn).set_tag_keys(Some(retag.remove.clone())).send_with(aws, arn).await?;
    }
    if !retag.set.is_empty() {
        aws.elb.add_tags().resource_arns(arn).set_tags(to_tags(&retag.set)).send_with(aws, arn).await?;
    }
    Ok(())
}

/// The ARNs of everyone's application and network load balancers, since an environment may use an existing one.
pub async fn all_balancers(aws: &Aws) -> Result<Vec<String>> {
    let pages = aws.elb.describe_load_balancers().page_size(PAGE).pages(aws, "load balancers").await?;
    let arns = pages.iter().flat_map(|page| page.load_balancers()).map(|balancer| text(balancer.load_balancer_arn()));
    Ok(arns.filter(|arn| arn.contains(":loadbalancer/app/") || is_network(arn)).collect())
}

pub async fn listeners(aws: &Aws, balancer: &str) -> Result<Vec<Listener>> {
    let pages = aws.elb.describe_listeners().load_balancer_arn(balancer).pages(aws, balancer).await.unless_gone()?;
    Ok(pages.into_iter().flatten().flat_map(|page| page.listeners).flatten().collect())
}

pub async fn certificates(aws: &Aws, listener: &str) -> Result<Vec<Certificate>> {
    let pages = aws.elb.describe_listener_certificates().listener_arn(listener).pages(aws, listener).await?;
    Ok(pages.into_iter().flat_map(|page| page.certificates).flatten().collect())
}

pub fn is_network(balancer: &str) -> bool {
    balancer.contains(":loadbalancer/net/")
}

/// The name in the ARN of a load balancer or a target group, which ends in `NAME/ID`.
pub fn name_in(arn: &str) -> &str {
    arn.rsplit('/').nth(1).unwrap_or(arn)
}
