//! IAM roles: the execution role, the task role and the deployment role.

mod document;
mod listing;
mod operation;
mod read;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use self::document::Statements;
use self::operation::{RoleOperation, Step};
pub use self::read::LiveRole;
use super::common::output;
use super::search::{Search, Unclaimed};
use super::{Diff, Live, OwnedBy, PlanContext, Resource, Retained};
use crate::api::Kind;
use crate::aws::Result;
use crate::aws::permissions::{Actions, Confined, Scope};
use crate::inventory::Eventually;
use crate::model::roles;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::Role;

/// The name of our inline policy.
const POLICY: &str = "ecs-operator";
/// How many managed policies a role can have, unless the quota has been raised.
const USUAL_POLICY_QUOTA: usize = 10;

/// What a role may do.
#[derive(Clone, Debug, Default, PartialEq)]
struct Permissions {
    statements: Statements,
    attached: BTreeSet<String>,
    /// Inline policies beside ours.
    others: BTreeSet<String>,
}

impl LiveRole {
    fn permissions(&self) -> Permissions {
        Permissions {
            statements: self.inline.get(POLICY).map(|text| Statements::parse(text)).unwrap_or_default(),
            attached: self.attached.clone(),
            others: self.inline.keys().filter(|name| *name != POLICY).cloned().collect(),
        }
    }
}

#[derive(Debug)]
pub struct WantedRole {
    pub role: Role,
    /// The statements and the managed policies of the revisions before.
    pub retained: Retained<(Vec<Value>, BTreeSet<String>)>,
}

impl WantedRole {
    fn permissions(&self, live: &Permissions) -> Permissions {
        let wanted = Statements::of(&self.role.statements);
        let mut attached = self.role.policy_arns.clone();
        let (statements, policies, others) = match &self.retained {
            Retained::Nothing => return Permissions { statements: wanted, attached, others: BTreeSet::new() },
            Retained::These((statements, policies)) => {
                (Statements::of(statements), policies & &live.attached, BTreeSet::new())
            }
            Retained::Everything => (live.statements.clone(), live.attached.clone(), live.others.clone()),
        };
        // Without room for both, the new tasks could never start.
        let room = USUAL_POLICY_QUOTA.max(live.attached.len()).saturating_sub(attached.len());
        attached.extend((&policies - &attached).into_iter().take(room));
        let retains_policies = attached != self.role.policy_arns;
        let statements =
            wanted.widened_by(&live.statements, |statement| statements.contains(statement), retains_policies);
        Permissions { statements, attached, others }
    }
}

impl Resource for WantedRole {
    type Live = LiveRole;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveRole>> {
        Ok(cx.snapshot.get::<LiveRole>(&self.role.name)?.map(Arc::unwrap_or_clone))
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<RoleOperation> {
        let step = Step::Create {
            path: cx.names().role_path(),
            trust: self.role.trust.to_string(),
            boundary: self.role.boundary.clone(),
            permissions: self.permissions(&Permissions::default()),
            tags,
        };
        Ok(RoleOperation { name: self.role.name.clone(), step })
    }

    fn update(&self, live: &LiveRole, diff: &mut Diff, _: &PlanContext) -> Eventually<Option<RoleOperation>> {
        let from = live.permissions();
        let to = self.permissions(&from);
        let trust = self.role.trust.to_string();
        let trust =
            diff.differs("trustPolicy", Statements::parse(&live.trust), Statements::parse(&trust)).then_some(trust);
        // Without its boundary, a policy that stays for old tasks would allow more than it ever has.
        let still_needed = live.boundary.clone().filter(|_| to.attached != self.role.policy_arns);
        let boundary = diff.field("permissionsBoundary", &live.boundary, &self.role.boundary.clone().or(still_needed));
        let to = Permissions {
            statements: diff.field("statements", &from.statements, &to.statements).unwrap_or(from.statements.clone()),
            attached: diff.field("policyArns", &from.attached, &to.attached).unwrap_or(from.attached.clone()),
            others: diff.field("inlinePolicies", &from.others, &to.others).unwrap_or(from.others.clone()),
        };
        Ok(Some(RoleOperation { name: live.name.clone(), step: Step::Update { trust, boundary, from, to } }))
    }

    fn describe(&self) -> Value {
        let Role { statements, policy_arns, boundary, .. } = &self.role;
        json!({"statements": statements, "policyArns": policy_arns, "permissionsBoundary": boundary})
    }

    /// A policy may grant access by a role's tags, so a service has no say in them.
    fn common_tags(&self, cx: &PlanContext) -> Tags {
        tags::managed(cx.owner(), &cx.release.environment.tags.clone().unwrap_or_default())
    }
}

const OWN_WITH_BOUNDARY: Scope = Scope::OWN_ROLES.confined(Confined::ToBoundedRoles);
const PASSED_TO_ECS: Scope = Scope::of(&["iam::{account}:role/*"])
    .only_if(|_| json!({"StringEquals": {"iam:PassedToService": ["ecs-tasks.amazonaws.com", "ecs.amazonaws.com"]}}))
    .confined(Confined::ToPassedRoles);

impl Live for LiveRole {
    type Operation = RoleOperation;
    const ACTIONS: &[Actions] = &[
        (
            "iam:GetAccountAuthorizationDetails GetRole GetRolePolicy ListAttachedRolePolicies ListRolePolicies",
            Scope::ANY,
        ),
        // IAM tells no boundary to a request about tags, and only a role that allows nothing can be deleted.
        ("iam:DeleteRole TagRole UntagRole", Scope::OWN_ROLES),
        ("iam:CreateRole PutRolePermissionsBoundary UpdateAssumeRolePolicy", OWN_WITH_BOUNDARY),
        ("iam:AttachRolePolicy DeleteRolePolicy DetachRolePolicy PutRolePolicy", OWN_WITH_BOUNDARY),
        ("iam:DeleteRolePermissionsBoundary", Scope::OWN_ROLES.confined(Confined::Wholly)),
        ("iam:PassRole", PASSED_TO_ECS),
    ];

    fn id(&self) -> Id {
        let kind = match self.name.rsplit('-').next() {
            Some(roles::EXECUTION) => Kind::ExecutionRole,
            Some(roles::DEPLOYMENT) => Kind::DeploymentRole,
            _ => Kind::TaskRole,
        };
        Id::new(kind, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let names = [roles::EXECUTION, roles::TASK, roles::DEPLOYMENT].map(|purpose| cx.names().role(purpose));
        Ok(cx.snapshot.get_all::<Self>(names)?.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<RoleOperation> {
        Some(RoleOperation { name: self.name.clone(), step: Step::Retag(retag) })
    }

    fn delete(&self, cx: &PlanContext) -> RoleOperation {
        let newer_boundary =
            cx.release.environment.permissions_boundary().filter(|today| self.boundary.as_ref() != Some(today));
        let step = Step::Delete { permissions: self.permissions(), newer_boundary };
        RoleOperation { name: self.name.clone(), step }
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        Ok(Self::all(search.aws).await?.iter().filter_map(Unclaimed::of).collect())
    }
}
