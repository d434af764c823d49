//! The calls with which preflight tries the operator's permissions.

use std::collections::BTreeSet;

use crate::model::arn::Location;
use crate::model::names::Owner;
use crate::model::roles;
use crate::model::tags::{self, Tags};

/// The condition keys of our own policies that a trial leaves out only if the real call lacks them too.
/// IAM's simulator reports them as missing all the same, also where no statement for the action has them.
pub const ABSENT_UNLESS_GIVEN: &[&str] = &[
    "ec2:CreateAction",
    "elasticloadbalancing:CreateAction",
    "iam:AWSServiceName",
    "iam:PermissionsBoundary",
    "route53:ChangeResourceRecordSetsNormalizedRecordNames",
    "route53:ChangeResourceRecordSetsRecordTypes",
];

/// A part of the operator's work that needs permissions of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Feature {
    Clusters,
    Services,
    Roles,
    /// Giving tasks a role that the operator did not make.
    ExistingRoles,
    SecurityGroups,
    Logs,
    LoadBalancers,
    Routes,
    /// What AWS calls in the operator's name, to make a load balancer or a scalable target.
    CallsMadeByAws,
}

/// What is asked of IAM. Services that ask the same share the answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Question {
    pub feature: Feature,
    pub owner: Owner,
    /// The user's tags, as they go on this feature's resources.
    pub tags: Tags,
    /// The permissions boundary that the environment puts on roles.
    pub boundary: Option<String>,
    /// The roles that the service names, if the feature is about those.
    pub existing_roles: BTreeSet<String>,
}

/// Calls to put to IAM's simulator.
pub struct Trial {
    pub actions: &'static [&'static str],
    pub resource: String,
    /// The condition keys that the real calls have, each with its one value.
    pub context: Vec<(String, String)>,
    pub tag_keys: Vec<String>,
    pub unless_role_exists: Option<&'static str>,
}

impl Feature {
    /// What to do if the operator's own policy denies it.
    pub fn fix(self) -> &'static str {
        match self {
            Self::Roles => {
                "give it the policies that `ecs-operator setup` or `iam-policy` prints. Under those of `setup`, its \
                 permissionsBoundary, or the environment's, has to be one that the set-up allows"
            }
            Self::ExistingRoles => "list the roles that the service names with `ecs-operator setup --pass-role`",
            _ => "give it the policies that `ecs-operator setup` or `iam-policy` prints",
        }
    }

    /// Whether it is the environment that owns its resources.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Clusters | Self::LoadBalancers | Self::CallsMadeByAws)
    }
}

impl Question {
    pub fn trials(&self, location: &Location) -> Vec<Trial> {
        let environment = self.owner.shared();
        let (names, shared) = (self.owner.names(&location.region), environment.names(&location.region));
        let all_tags = tags::managed(&self.owner, &self.tags);
        let mut context = vec![
            ("aws:RequestedRegion".to_owned(), location.region.clone()),
            ("iam:PassedToService".to_owned(), "ecs-tasks.amazonaws.com".to_owned()),
        ];
        context.extend(self.boundary.clone().map(|arn| ("iam:PermissionsBoundary".to_owned(), arn)));
        for (key, value) in &all_tags {
            context.extend(["RequestTag", "ResourceTag"].map(|scope| (format!("aws:{scope}/{key}"), value.clone())));
        }
        let trial = |actions, service, resource: String| Trial {
            actions,
            resource: location.arn(service, &resource),
            context: context.clone(),
            tag_keys: all_tags.keys().cloned().collect(),
            unless_role_exists: None,
        };
        let linked_role = |service: &str, name| {
            let mut trial =
                trial(&["iam:CreateServiceLinkedRole"], "iam", format!("role/aws-service-role/{service}/{name}"));
            trial.context.push(("iam:AWSServiceName".into(), service.into()));
            Trial { unless_role_exists: Some(name), ..trial }
        };
        let (balancer, elb) = (format!("app/{}/0", shared.balancing(&"name")), "elasticloadbalancing");
        match self.feature {
            Feature::Clusters => vec![trial(&["ecs:CreateCluster"], "ecs", format!("cluster/{}", shared.base()))],
            Feature::Services => vec![
                trial(
                    &["ecs:CreateService", "ecs:UpdateService", "ecs:TagResource"],
                    "ecs",
                    format!("service/{}/{}", shared.base(), names.base()),
                ),
                trial(&["ecs:RegisterTaskDefinition"], "ecs", format!("task-definition/{}:1", names.base())),
                linked_role("ecs.amazonaws.com", "AWSServiceRoleForECS"),
            ],
            Feature::Roles => {
                let role = format!("role{}{}", names.role_path(), names.role(roles::EXECUTION));
                vec![trial(&["iam:CreateRole", "iam:TagRole", "iam:PutRolePolicy", "iam:PassRole"], "iam", role)]
            }
            Feature::ExistingRoles => {
                let passing =
                    |arn: &String| Trial { resource: arn.clone(), ..trial(&["iam:PassRole"], "", String::new()) };
                self.existing_roles.iter().map(passing).collect()
            }
            Feature::SecurityGroups => vec![trial(
                &["ec2:CreateSecurityGroup", "ec2:AuthorizeSecurityGroupIngress"],
                "ec2",
                "security-group/sg-0".into(),
            )],
            Feature::Logs => vec![trial(
                &["logs:CreateLogGroup", "logs:PutRetentionPolicy"],
                "logs",
                format!("log-group:{}:*", names.log_group()),
            )],
            Feature::LoadBalancers => vec![
                trial(
                    &["elasticloadbalancing:CreateLoadBalancer", "elasticloadbalancing:CreateListener"],
                    elb,
                    format!("loadbalancer/{balancer}"),
                ),
                linked_role("elasticloadbalancing.amazonaws.com", "AWSServiceRoleForElasticLoadBalancing"),
            ],
            Feature::Routes => vec![
                trial(
                    &["elasticloadbalancing:CreateTargetGroup"],
                    elb,
                    format!("targetgroup/{}/0", names.balancing(&"name")),
                ),
                trial(&["elasticloadbalancing:CreateRule"], elb, format!("listener/{balancer}/0")),
            ],
            Feature::CallsMadeByAws => {
                let actions = &[
                    "cloudwatch:DeleteAlarms",
                    "cloudwatch:PutMetricAlarm",
                    "ec2:DescribeAvailabilityZones",
                    "ec2:GetSecurityGroupsForVpc",
                    "ec2:ValidateSecurityGroupQuotasForInterface",
                ];
                vec![Trial { resource: "*".into(), ..trial(actions, "", String::new()) }]
            }
        }
    }
}
