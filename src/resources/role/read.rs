//! Reading roles: with four calls for each, or for a large fleet all at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_iam::operation::get_account_authorization_details::GetAccountAuthorizationDetailsOutput;
use aws_sdk_iam::operation::get_account_authorization_details::builders::GetAccountAuthorizationDetailsFluentBuilder;
use aws_sdk_iam::types::{AttachedPermissionsBoundary, AttachedPolicy, EntityType, RoleDetail, Tag};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, timeout};

use super::listing::ListingHistory;
use crate::aws::{Aws, Class, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, OutsideCall, Record};
use crate::model::tags::Tags;
use crate::resources::common::shared_tags::share;
use crate::resources::common::{read_each, tags_of, text};

const ALL_ROLES: &str = "the account's roles";

#[derive(Clone, Debug, PartialEq)]
pub struct LiveRole {
    pub(super) name: String,
    pub(super) arn: String,
    pub trust: String,
    pub(super) boundary: Option<String>,
    /// Documents by their policy's name.
    pub(super) inline: BTreeMap<String, String>,
    pub(super) attached: BTreeSet<String>,
    pub(super) tags: Arc<Tags>,
}

impl Record for LiveRole {
    type Key = String;
    const NAME: &'static str = "roles";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let roles = read_named(aws, names).await?;
        Ok(roles.into_iter().map(|role| (role.name.clone(), role)).collect())
    }

    fn is_changed_by(name: &String, _: Option<&Self>, call: &OutsideCall) -> bool {
        call.mentions(name)
    }
}

async fn read_named(aws: &Aws, names: &[String]) -> Result<Vec<LiveRole>> {
    let (history, started) = (aws.memo::<Mutex<ListingHistory>>(), Instant::now());
    let Some(limit) = history.lock().time_limit(names.len(), started) else {
        return one_by_one(aws, names).await;
    };
    let named = |page: GetAccountAuthorizationDetailsOutput| {
        let named = page.role_detail_list().iter().filter(|role| names.binary_search(&text(role.role_name())).is_ok());
        Vec::from_iter(named.map(|role| from_listing(aws, role)))
    };
    let took = match timeout(limit, listing(aws).map_pages_within(names.len(), aws, ALL_ROLES, named)).await {
        Ok(Ok(Some(pages))) => {
            history.lock().note(started.elapsed(), Instant::now());
            return Ok(pages.into_iter().flatten().collect());
        }
        Ok(Ok(None)) => return one_by_one(aws, names).await,
        // More calls would only make this worse.
        Ok(Err(error)) if error.class() == Class::Throttled => return Err(error),
        Ok(Err(error)) => {
            tracing::warn!(%error, "could not list roles, so they are read one by one");
            Duration::MAX
        }
        Err(_) => limit * 2,
    };
    // If this fails too, the trouble says nothing about the listing.
    let roles = one_by_one(aws, names).await?;
    history.lock().note(took, Instant::now());
    Ok(roles)
}

fn listing(aws: &Aws) -> GetAccountAuthorizationDetailsFluentBuilder {
    aws.iam.get_account_authorization_details().filter(EntityType::Role).max_items(1000)
}

async fn one_by_one(aws: &Aws, names: &[String]) -> Result<Vec<LiveRole>> {
    Ok(read_each(names, |name| read_one(aws, name)).await?.into_iter().flatten().collect())
}

impl LiveRole {
    /// Every role of the account that an operator may have made.
    pub async fn all(aws: &Aws) -> Result<Vec<Self>> {
        if let Ok(pages) = listing(aws).pages(aws, ALL_ROLES).await {
            return Ok(pages.iter().flat_map(|page| page.role_detail_list()).map(|it| from_listing(aws, it)).collect());
        }
        let pages = aws.iam.list_roles().path_prefix("/ecs-operator/").max_items(1000).pages(aws, ALL_ROLES).await?;
        let names: Vec<_> = pages.iter().flat_map(|page| page.roles()).map(|role| text(role.role_name())).collect();
        one_by_one(aws, &names).await
    }
}

/// What IAM gives as a new role's ARN can briefly be something else.
fn arn(aws: &Aws, path: Option<&str>, name: &str) -> String {
    aws.location.arn("iam", &format!("role{}{name}", path.unwrap_or("/")))
}

fn from_listing(aws: &Aws, role: &RoleDetail) -> LiveRole {
    LiveRole {
        name: text(role.role_name()),
        arn: arn(aws, role.path(), role.role_name().unwrap_or_default()),
        trust: decode(role.assume_role_policy_document()),
        boundary: boundary(role.permissions_boundary()),
        inline: role
            .role_policy_list()
            .iter()
            .map(|policy| (text(policy.policy_name()), decode(policy.policy_document())))
            .collect(),
        attached: arns(role.attached_managed_policies()).collect(),
        tags: tags(aws, role.tags()),
    }
}

async fn read_one(aws: &Aws, name: &str) -> Result<Option<LiveRole>> {
    let reply = aws.iam.get_role().role_name(name).send_with(aws, name).await.unless_gone()?;
    let Some(role) = reply.and_then(|reply| reply.role) else {
        return Ok(None);
    };
    // It may be deleted between two of these calls, which must not fail the reading of the others.
    let attached = aws.iam.list_attached_role_policies().role_name(name).pages(aws, name).await.unless_gone()?;
    let listed = aws.iam.list_role_policies().role_name(name).pages(aws, name).await.unless_gone()?;
    let (Some(attached), Some(listed)) = (attached, listed) else {
        return Ok(None);
    };
    let mut inline = BTreeMap::new();
    for page in listed {
        for policy in page.policy_names {
            let request = aws.iam.get_role_policy().role_name(name).policy_name(&policy);
            if let Some(reply) = request.send_with(aws, name).await.unless_gone()? {
                inline.insert(policy, decode(Some(reply.policy_document())));
            }
        }
    }
    Ok(Some(LiveRole {
        name: name.into(),
        arn: arn(aws, Some(role.path()), role.role_name()),
        trust: decode(role.assume_role_policy_document()),
        boundary: boundary(role.permissions_boundary()),
        inline,
        attached: attached.iter().flat_map(|page| arns(page.attached_policies())).collect(),
        tags: tags(aws, role.tags()),
    }))
}

/// IAM sends documents percent-encoded, and the SDK passes them on as they are.
fn decode(document: Option<&str>) -> String {
    percent_decode_str(document.unwrap_or_default()).decode_utf8_lossy().as_ref().into()
}

fn boundary(boundary: Option<&AttachedPermissionsBoundary>) -> Option<String> {
    boundary?.permissions_boundary_arn.clone().filter(|arn| !arn.is_empty())
}

fn arns(policies: &[AttachedPolicy]) -> impl Iterator<Item = String> {
    policies.iter().map(|policy| text(policy.policy_arn()))
}

fn tags(aws: &Aws, tags: &[Tag]) -> Arc<Tags> {
    share(aws, tags_of(tags.iter().map(|tag| (tag.key(), tag.value()))))
}
