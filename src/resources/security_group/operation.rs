//! Writing security groups.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{ResourceType, Tag, TagSpecification};
use itertools::Itertools;

use super::{LiveGroup, Permission, read, with_own_id};
use crate::aws::Tolerate;
use crate::aws::{Aws, Paged, Request, Result};
use crate::inventory::Expectations;
use crate::model::names::Owner;
use crate::model::tags::{Retag, Tags};
use crate::resources::Operation;
use crate::resources::common::ec2::{self, PAGE, filter};
use crate::resources::common::{non_empty, text};

/// The VPC and the name.
type Key = (String, String);

#[derive(Debug)]
pub struct GroupOperation {
    pub(super) key: Key,
    pub(super) step: Step,
}

#[derive(Debug)]
pub(super) enum Step {
    /// With the prefix under which it is listed, if it is.
    Create {
        description: String,
        index: Option<String>,
        permissions: BTreeSet<Permission>,
        tags: Tags,
    },
    /// Only what there is no room for is added `late`.
    Update {
        id: String,
        early: BTreeSet<Permission>,
        revoke: BTreeMap<Permission, String>,
        late: BTreeSet<Permission>,
        lets_out: bool,
    },
    Retag {
        id: String,
        retag: Retag,
    },
    Delete {
        id: String,
        owner: Owner,
    },
}

impl Operation for GroupOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let key @ (vpc, name) = &self.key;
        match &self.step {
            Step::Create { description, index, permissions, tags } => {
                if let Some(prefix) = index {
                    expected.listed::<read::GroupNames>(&(vpc.clone(), prefix.clone()), name);
                }
                expected.present::<LiveGroup>(key);
                let tags =
                    TagSpecification::builder().resource_type(ResourceType::SecurityGroup).set_tags(ec2::to_tags(tags));
                let request = aws.ec2.create_security_group().group_name(name).description(description).vpc_id(vpc);
                let id = text(request.tag_specifications(tags.build()).send_with(aws, name).await?.group_id());
                authorize(aws, expected, key, &id, with_own_id(permissions, &id)).await?;
            }
            Step::Update { id, early, revoke: unwanted, late, lets_out } => {
                authorize(aws, expected, key, id, early.clone()).await?;
                revoke(aws, expected, key, id, unwanted.clone()).await?;
                authorize(aws, expected, key, id, late.clone()).await?;
                if *lets_out {
                    expected.shows::<LiveGroup>(key, "egress", |group| group.lets_out);
                    let request = aws.ec2.authorize_security_group_egress().group_id(id);
                    request.ip_permissions(Permission::everything().to_request()).send_with(aws, id).await?;
                }
            }
            Step::Retag { id, retag } => {
                expected.retagged::<LiveGroup>(key, retag, |group| &group.tags);
                if let Some(keys) = non_empty(retag.remove.iter().map(|key| Tag::builder().key(key).build())) {
                    aws.ec2.delete_tags().resources(id).set_tags(Some(keys)).send_with(aws, id).await?;
                }
                if let Some(tags) = ec2::to_tags(&retag.set) {
                    aws.ec2.create_tags().resources(id).set_tags(Some(tags)).send_with(aws, id).await?;
                }
            }
            Step::Delete { id, owner } => {
                let mut result = aws.ec2.delete_security_group().group_id(id).send_with(aws, id).await;
                if let Err(error) = &result
                    && error.code() == "DependencyViolation"
                {
                    result =
                        match blockers(aws, expected, vpc, id, owner).await?.as_slice() {
                            [] => aws.ec2.delete_security_group().group_id(id).send_with(aws, id).await,
                            blockers => Err(error
                                .with_message(format!("it is still used by {}", blockers.iter().take(5).join(", ")))),
                        };
                }
                expected.absent::<LiveGroup>(key);
                result.unless_gone()?;
            }
        }
        Ok(())
    }
}

async fn authorize(
    aws: &Aws,
    expected: &mut Expectations,
    key: &Key,
    id: &str,
    permissions: BTreeSet<Permission>,
) -> Result<()> {
    let Some(rules) = non_empty(permissions.iter().map(Permission::to_request)) else {
        return Ok(());
    };
    // A peer that is being deleted takes the rules that name it along, so one of them is enough.
    expected.shows::<LiveGroup>(key, "ingress", move |group| {
        permissions.iter().any(|added| group.ingress.contains_key(added))
    });
    aws.ec2
        .authorize_security_group_ingress()
        .group_id(id)
        .set_ip_permissions(Some(rules))
        .send_with(aws, id)
        .await
        .map(drop)
}

/// `unwanted` has the id of each rule.
async fn revoke(
    aws: &Aws,
    expected: &mut Expectations,
    key: &Key,
    id: &str,
    unwanted: BTreeMap<Permission, String>,
) -> Result<()> {
    let Some(rules) = non_empty(unwanted.into_values()) else {
        return Ok(());
    };
    let request = aws.ec2.revoke_security_group_ingress().group_id(id).set_security_group_rule_ids(Some(rules.clone()));
    expected.shows::<LiveGroup>(key, "ingress", move |group| group.ingress.values().all(|rule| !rules.contains(rule)));
    request.send_with(aws, id).await.map(drop)
}

/// What keeps a group from being deleted. Once no interface does, the `allowFrom` rules of the
/// environment's other services are revoked, so that they never hold a deletion up.
async fn blockers(
    aws: &Aws,
    expected: &mut Expectations,
    vpc: &str,
    id: &String,
    owner: &Owner,
) -> Result<Vec<String>> {
    let request = aws.ec2.describe_network_interfaces().filters(filter("group-id", [id]));
    let pages = request.max_results(PAGE).pages(aws, id).await?;
    let interfaces = (pages.iter().flat_map(|page| page.network_interfaces()))
        .map(|interface| format!("the network interface {}", text(interface.network_interface_id())))
        .sorted()
        .collect_vec();
    if !interfaces.is_empty() {
        return Ok(interfaces);
    }
    let is_peer =
        |other: Owner| owner.workload.is_some() && other.workload.is_some() && other.shared() == owner.shared();
    let mut blockers = Vec::new();
    for mut group in read::matching(aws, vpc, filter("ip-permission.group-id", [id])).await? {
        if !Owner::from_tags(&group.tags).is_some_and(is_peer) {
            blockers.push(format!("a rule of the security group {} ({})", group.id, group.name));
        } else if group.id != *id {
            group.ingress.retain(|permission, _| permission.source == *id);
            revoke(aws, expected, &(vpc.into(), group.name), &group.id, group.ingress).await?;
        }
    }
    Ok(blockers)
}
