//! Checks of what a service names in AWS.

use super::probes::{NamedRole, NamedSecret, ParameterExists, PolicyExists, RegistryExists};
use super::{Preflight, Verdict};
use crate::api::EcsServiceSpec;
use crate::inventory::NotYet;
use crate::model::arn::{Arn, last_part};
use crate::model::environment::{ResolvedEnvironment, cluster_name};
use crate::model::references::{self, Reference, Target};
use crate::model::roles;
use crate::resources::cluster::LiveCluster;
use crate::resources::log_group::ListedGroup;
use crate::resources::named_target_group::NamedTargetGroup;

impl Preflight<'_> {
    /// Checks what a service names. Images may come later, so they are left to its rollout.
    pub fn service(&mut self, resolved: Option<&ResolvedEnvironment>, spec: &EcsServiceSpec) {
        if roles::makes_any(spec) {
            self.boundary();
        }
        let cluster = cluster_name(self.environment, self.owner.names(&self.snapshot.location.region));
        for reference in references::of(spec, &self.snapshot.location, &cluster) {
            let arn = &reference.arn;
            let fix = format!("create it, or correct {}", reference.field);
            match reference.target {
                Target::Certificate => self.certificate(arn),
                // A rule may admit a group of a peered VPC.
                Target::SecurityGroup => {
                    let within = if reference.field.contains("allowFrom") { None } else { resolved };
                    self.security_group(last_part(arn), within);
                }
                Target::Role => self.role(arn, &fix, "ecs-tasks", |role| role.trusts_tasks),
                Target::ServiceRole => self.role(arn, &fix, "ecs", |role| role.trusts_ecs),
                Target::Policy => self.managed_policy(arn, &fix),
                // One in a shared namespace may be another account's, which cannot be seen from here.
                Target::Registry if self.is_own(arn) => {
                    self.exists(format!("Cloud Map service {arn}"), self.snapshot.get::<RegistryExists>(arn), &fix);
                }
                Target::TargetGroup => {
                    self.exists(format!("target group {arn}"), self.snapshot.get::<NamedTargetGroup>(arn), &fix);
                }
                Target::LogGroup if reference.field == "spec.logs.groupName" => {
                    let name = Arn::parse(arn).map_or("", |arn| arn.resource).trim_start_matches("log-group:");
                    self.exists(format!("log group {name}"), self.snapshot.get::<ListedGroup>(&name.into()), &fix);
                }
                _ => {}
            }
        }
        if self.environment.cluster.as_ref().is_some_and(|cluster| cluster.existing_name.is_some())
            && let Ok(Some(live)) = self.snapshot.get::<LiveCluster>(&cluster)
            && let Some(missing) =
                spec.capacity_provider_strategy.iter().find(|it| !live.providers.contains(&it.capacity_provider))
        {
            self.add(
                format!("capacity provider {}", missing.capacity_provider),
                Verdict::Failed,
                format!("the cluster {cluster} does not have it; add it there"),
            );
        }
    }

    fn role(&mut self, arn: &str, fix: &str, service: &str, is_trusted: fn(&NamedRole) -> bool) {
        let subject = format!("role {arn}");
        // IAM finds a role by its name alone, so a made-up path could otherwise satisfy a grant.
        let role = self.snapshot.get::<NamedRole>(&last_part(arn).into());
        let role = role.map(|role| role.filter(|role| role.arn == arn));
        if let Err(NotYet::Unreadable(error)) = &role
            && self.environment.policy.as_ref().is_none_or(|policy| policy.unrestricted != Some(true))
        {
            self.add(subject, Verdict::Failed, format!("it cannot be told from another role of that name: {error}"));
        } else if self.exists(&subject, role, fix).is_some_and(|role| !is_trusted(&role)) {
            let message = format!("ECS cannot assume it; let its trust policy allow {service}.amazonaws.com");
            self.add(subject, Verdict::Failed, message);
        }
    }

    /// IAM attaches only the account's own policies and AWS's.
    pub(super) fn managed_policy(&mut self, arn: &str, fix: &str) {
        let is_attachable = self.is_own(arn) || Arn::parse(arn).is_some_and(|arn| arn.account == "aws");
        let found = if is_attachable { self.snapshot.get::<PolicyExists>(&arn.into()) } else { Ok(None) };
        self.exists(format!("policy {arn}"), found, fix);
    }

    fn is_own(&self, arn: &str) -> bool {
        Arn::parse(arn).is_some_and(|arn| arn.account == self.snapshot.location.account)
    }

    /// Checks the secrets and parameters without which no task can start. Those that the `serving`
    /// spec names too are left out, so that nothing stands in the way of going back to it.
    pub fn secrets(&mut self, spec: &EcsServiceSpec, serving: Option<&EcsServiceSpec>) {
        let location = self.snapshot.location.clone();
        let named_by = |spec: &EcsServiceSpec| references::of(spec, &location, "");
        let known = serving.map(named_by).unwrap_or_default();
        for reference in named_by(spec) {
            if known.iter().all(|other| other.arn != reference.arn) {
                self.secret_or_parameter(&reference);
            }
        }
    }

    /// What another account has cannot be seen from here, and is left to the rollout.
    fn secret_or_parameter(&mut self, Reference { field, target, arn }: &Reference) {
        let Some(parsed) = Arn::parse(arn).filter(|arn| arn.account == self.snapshot.location.account) else {
            return;
        };
        let missing = || format!("{arn} does not exist; create it, or correct the name");
        let found = match (target, parsed.resource.strip_prefix("parameter/")) {
            (Target::Secret, _) => self.snapshot.get::<NamedSecret>(arn).map(|secret| match secret {
                None => Err(missing()),
                Some(secret) if secret.is_deleted => Err(format!("{arn} is scheduled for deletion; restore it")),
                Some(_) => Ok(()),
            }),
            // AWS's public parameters, and its references to secrets, are not listed among the account's.
            (Target::Parameter, Some(name)) if !name.starts_with("aws/") => {
                let parameter = self.snapshot.get::<ParameterExists>(&(parsed.region.into(), name.into()));
                parameter.map(|parameter| parameter.map(drop).ok_or_else(missing))
            }
            _ => return,
        };
        self.check(field, found);
    }
}
