//! What an installation needs in AWS before it starts: a role, its policies and a permissions boundary, and
//! perhaps a queue of events.
//!
//! The documents are the same in every format. A format only says how to spell its [`References`].

mod boundary;
pub mod cloudformation;
mod events;
pub mod terraform;
mod trust;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

pub use self::trust::{ServiceAccount, Trust};
use crate::aws::permissions::{self, Confinement, Grantee};
use crate::model::arn::Location;
use crate::resources::registry;

/// IAM's limit for a managed policy, without white space.
const MAX_POLICY_CHARACTERS: usize = 6_144;

// CloudFormation cannot change the description of a named policy, so these have to stay as they are.
const POLICY_DESCRIPTION: &str = "Part of what ecs-operator may do";
const BOUNDARY_DESCRIPTION: &str = "The most that a role made by ecs-operator may do";

pub struct Setup {
    pub installation: String,
    pub trust: Trust,
    /// The roles that its environments name.
    pub assumed_roles: Vec<String>,
    /// Other people's roles that tasks may have.
    pub passed_roles: Vec<String>,
    /// An existing policy to use as the boundary, in place of making one.
    pub own_boundary: Option<String>,
    /// Further boundaries that environments may name.
    pub other_boundaries: Vec<String>,
    /// A further region of an account needs only its events, since IAM is the same in all.
    pub has_role: bool,
    pub has_events: bool,
}

/// How a template writes, inside a string, what is known only once it is applied.
struct References<'a> {
    partition: &'a str,
    account: &'a str,
    role_arn: &'a str,
    /// That of the boundary which the template makes.
    boundary_arn: &'a str,
    queue_url: &'a str,
}

/// One of the role's managed policies. An action's policy follows from its service, so that an upgrade never
/// moves one, which would take it from the operator for a moment.
#[derive(Clone, Copy, PartialEq, strum::Display)]
enum Part {
    Workloads,
    Network,
    Roles,
}

impl Part {
    const ALL: [Self; 3] = [Self::Workloads, Self::Network, Self::Roles];

    fn of(service: &str) -> Self {
        match service {
            "iam" | "sts" => Self::Roles,
            "acm" | "ec2" | "elasticloadbalancing" | "route53" | "servicediscovery" => Self::Network,
            _ => Self::Workloads,
        }
    }

    fn in_lower_case(self) -> String {
        self.to_string().to_lowercase()
    }
}

struct Output {
    name: &'static str,
    description: &'static str,
    value: String,
}

impl Setup {
    /// Refuses what IAM would, once the references have their longest values.
    pub fn check_sizes(&self) -> Result<()> {
        let (partition, account) = ("aws-us-gov", "123456789012");
        let longest = References {
            partition,
            account,
            role_arn: &format!("arn:{partition}:iam::{account}:role/{}", self.role_name()),
            boundary_arn: &format!("arn:{partition}:iam::{account}:policy/{}", self.boundary_name()),
            queue_url: "",
        };
        for part in Part::ALL {
            let characters = self.policy(part, &longest).to_string().len();
            ensure!(
                characters <= MAX_POLICY_CHARACTERS,
                "the policy {} would have {characters} characters, and IAM allows {MAX_POLICY_CHARACTERS}; \
                 cover several roles with one pattern, such as --pass-role 'arn:aws:iam::{account}:role/apps/*'",
                self.policy_name(part)
            );
        }
        Ok(())
    }

    /// It has no path, and so is not among the roles that the operator may change.
    fn role_name(&self) -> String {
        format!("ecs-operator-{}", self.installation)
    }

    fn boundary_name(&self) -> String {
        format!("{}-boundary", self.role_name())
    }

    fn policy_name(&self, part: Part) -> String {
        format!("{}-{}", self.role_name(), part.in_lower_case())
    }

    fn boundary_arn<'a>(&'a self, references: &References<'a>) -> &'a str {
        self.own_boundary.as_deref().unwrap_or(references.boundary_arn)
    }

    fn policy(&self, part: Part, references: &References) -> Value {
        let References { partition, account, .. } = *references;
        let boundary = self.boundary_arn(references);
        let grantee = Grantee {
            installation: &self.installation,
            location: &Location { partition: partition.into(), account: account.into(), region: "*".into() },
            assumed_roles: &self.assumed_roles,
            confinement: Some(Confinement {
                boundaries: [boundary.to_owned()].into_iter().chain(self.other_boundaries.clone()).collect(),
                passed_roles: self.passed_roles.clone(),
            }),
        };
        permissions::policy_for_services(&registry::actions(), &grantee, |service| Part::of(service) == part)
    }

    fn outputs(&self, references: &References) -> Vec<Output> {
        let mut outputs = if self.has_role { self.outputs_of_role(references) } else { Vec::new() };
        if self.has_events {
            let description = "For events.queueUrl of each EcsEnvironment in this account and region";
            outputs.push(Output { name: "QueueUrl", description, value: references.queue_url.into() });
        }
        outputs
    }

    fn outputs_of_role(&self, references: &References) -> Vec<Output> {
        let References { account, role_arn, queue_url, .. } = *references;
        let boundary_arn = self.boundary_arn(references);
        let output = |name, description, value| Output { name, description, value };
        let mut outputs = vec![
            output("RoleArn", "The role of the operator", role_arn.into()),
            output("PermissionsBoundary", "The boundary of every role that it makes", boundary_arn.into()),
        ];
        let mut values = json!({"installationId": self.installation, "permissionsBoundary": boundary_arn});
        let events = json!({"queueUrl": queue_url});
        if self.has_events {
            values["defaultEnvironment"] = json!({"spec": {"events": events}});
        }
        match &self.trust {
            Trust::PodIdentity { .. } => {}
            Trust::Irsa { .. } => values["aws"] = json!({"roleArn": role_arn}),
            Trust::Principal { external_id, .. } => {
                let mut spec = json!({
                    "accountId": account,
                    "assumeRole": {"roleArn": role_arn},
                    "policy": {"permissionsBoundaryArn": boundary_arn},
                });
                if let Some(id) = external_id {
                    spec["assumeRole"]["externalId"] = id.as_str().into();
                }
                if self.has_events {
                    spec["events"] = events;
                }
                outputs.push(output("EnvironmentSpec", "The spec of an EcsEnvironment here", spec.to_string()));
                values["defaultEnvironment"] = json!({"spec": spec});
            }
        }
        if let Some(account) = self.trust.service_account() {
            values["serviceAccount"] = json!({"name": account.name});
        }
        outputs.push(output("ChartValues", "A values file for the Helm chart", values.to_string()));
        outputs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_roles(count: usize) -> Setup {
        let roles =
            Vec::from_iter((0..count).map(|n| format!("arn:aws-us-gov:iam::210987654321:role/application-{n}")));
        Setup {
            installation: "i".repeat(36),
            trust: Trust::Principal { arn: "arn:aws:iam::210987654321:root".into(), external_id: None },
            assumed_roles: roles.clone(),
            passed_roles: roles,
            own_boundary: None,
            other_boundaries: Vec::new(),
            has_role: true,
            has_events: true,
        }
    }

    #[test]
    fn the_policies_fit_with_thirty_roles_to_pass_and_thirty_to_assume() {
        with_roles(30).check_sizes().unwrap();
        assert!(boundary::document().to_string().len() <= MAX_POLICY_CHARACTERS);
    }

    #[test]
    fn too_many_roles_are_refused_with_the_way_out() {
        let error = with_roles(100).check_sizes().unwrap_err().to_string();
        assert!(error.contains("-roles would have") && error.contains("--pass-role"), "{error}");
    }
}
