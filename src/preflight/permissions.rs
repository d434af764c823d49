//! Asking IAM's simulator whether the operator may make its first writes.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_sdk_iam::types::{ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType};
use itertools::Itertools;

use super::probes::role;
use super::trials::{ABSENT_UNLESS_GIVEN, Feature, Question, Trial};
use super::{Preflight, Verdict, balancers_of};
use crate::api::{EcsEnvironmentSpec, EcsServiceSpec};
use crate::aws::{Aws, AwsError, Class, Paged, Result};
use crate::inventory::{Eventually, Record};
use crate::model::arn::Arn;
use crate::model::names::{Owner, WorkloadName};
use crate::model::roles;
use crate::resources::common::read_keyed;

impl Preflight<'_> {
    /// Asks IAM whether the operator may create what a service needs, or without one what any may.
    pub fn permissions(&mut self, service: Option<(&Owner, &EcsServiceSpec)>) {
        for feature in features_of(service.map(|(_, spec)| spec), self.environment) {
            let subject = format!("permissions for {feature}");
            let denials = match self.denials(feature, service) {
                Ok(Some(denials)) => denials,
                found => {
                    self.check(subject, found.map(|_| Ok(())));
                    continue;
                }
            };
            if !denials.by_own_policy.is_empty() {
                let actions = denials.by_own_policy.iter().join(", ");
                let verdict = if feature == Feature::CallsMadeByAws { Verdict::Warning } else { Verdict::Failed };
                self.add(&subject, verdict, format!("the operator may not call {actions}; {}", feature.fix()));
            }
            if !denials.by_organisation.is_empty() {
                let actions = denials.by_organisation.iter().join(", ");
                let message = format!(
                    "the organisation's service control policies may deny {actions}; \
                     IAM's simulator cannot judge all of their conditions, so the calls are tried anyway"
                );
                self.add(&subject, Verdict::Warning, message);
            }
        }
    }

    fn denials(
        &self,
        feature: Feature,
        service: Option<(&Owner, &EcsServiceSpec)>,
    ) -> Eventually<Option<Arc<Denials>>> {
        let mut question = Question {
            feature,
            owner: self.owner.clone(),
            tags: self.environment.tags.clone().unwrap_or_default(),
            boundary: self.environment.permissions_boundary(),
            existing_roles: match service {
                Some((_, spec)) if feature == Feature::ExistingRoles => existing_roles(spec),
                _ => BTreeSet::new(),
            },
        };
        if feature.is_shared() {
            return self.snapshot.get::<Denials>(&question);
        }
        // A service's own tags do not go on its roles.
        if let Some((_, spec)) = service
            && feature != Feature::Roles
        {
            question.tags.extend(spec.tags.clone().unwrap_or_default());
        }
        // One answer serves a whole fleet. A denial may be due to the made-up name, so it is asked again.
        question.owner = self.owner.with_workload(WorkloadName::service("namespace", "name"));
        match (self.snapshot.get::<Denials>(&question)?, service) {
            (Some(denials), Some((owner, _))) if !denials.by_own_policy.is_empty() => {
                self.snapshot.get::<Denials>(&Question { owner: owner.clone(), ..question })
            }
            (denials, _) => Ok(denials),
        }
    }
}

/// What the operator has to be allowed for a service, or without one for any.
fn features_of(spec: Option<&EcsServiceSpec>, environment: &EcsEnvironmentSpec) -> Vec<Feature> {
    let balancers = spec.map_or_else(|| environment.load_balancers(), |spec| balancers_of(spec, environment));
    let needed = [
        (Feature::Services, true),
        (Feature::Clusters, environment.cluster.as_ref().is_none_or(|cluster| cluster.existing_name.is_none())),
        (Feature::Roles, spec.is_none_or(roles::makes_any)),
        (Feature::ExistingRoles, spec.is_some_and(|spec| !existing_roles(spec).is_empty())),
        (Feature::Routes, !balancers.is_empty()),
        (Feature::LoadBalancers, balancers.iter().any(|balancer| balancer.existing.is_none())),
        (Feature::SecurityGroups, spec.is_none_or(EcsServiceSpec::has_own_security_group)),
        (
            Feature::Logs,
            spec.is_none_or(|spec| {
                crate::model::task::uses_default_logging(spec)
                    && spec.logs.as_ref().is_none_or(|logs| logs.group_name.is_none())
            }),
        ),
        // A service may find what it needs already made, so only `doctor` asks.
        (Feature::CallsMadeByAws, spec.is_none()),
    ];
    needed.into_iter().filter_map(|(feature, needed)| needed.then_some(feature)).collect()
}

fn existing_roles(spec: &EcsServiceSpec) -> BTreeSet<String> {
    [&spec.execution_role, &spec.task_role].into_iter().flatten().filter_map(|role| role.arn.clone()).collect()
}

/// Present if IAM's simulator denies an action that a feature needs.
#[derive(Debug, Default, PartialEq)]
struct Denials {
    by_own_policy: BTreeSet<String>,
    by_organisation: BTreeSet<String>,
}

impl Denials {
    fn add(&mut self, result: &EvaluationResult) {
        use PolicyEvaluationDecisionType::{ExplicitDeny, ImplicitDeny};
        if !matches!(result.eval_decision(), ExplicitDeny | ImplicitDeny) {
            return;
        }
        let action = result.eval_action_name().to_owned();
        let of_resources = result.resource_specific_results().iter().flat_map(|it| it.missing_context_values());
        let is_absent = |key: &String| ABSENT_UNLESS_GIVEN.iter().any(|known| known.eq_ignore_ascii_case(key));
        let lacks_context = !result.missing_context_values().iter().chain(of_resources).all(is_absent);
        // A denial that rests on context we could not give proves nothing, and the simulator never
        // says whether an organisation's does.
        if result.organizations_decision_detail().is_some_and(|detail| !detail.allowed_by_organizations()) {
            self.by_organisation.insert(action);
        } else if !lacks_context {
            self.by_own_policy.insert(action);
        }
    }
}

impl Record for Denials {
    type Key = Question;
    const NAME: &'static str = "permissions";
    const BATCH: usize = 8;

    async fn read(aws: &Aws, questions: &[Question]) -> Result<Vec<(Question, Self)>> {
        let principal = &policy_source(aws).await?;
        read_keyed(questions, |question| async move {
            let mut denials = Self::default();
            for trial in question.trials(&aws.location) {
                // A service-linked role that exists is reused, and needs no permission.
                let is_needless = match trial.unless_role_exists {
                    Some(name) => role(aws, name).await?.is_some(),
                    None => false,
                };
                if !is_needless {
                    simulate(aws, principal, &trial).await?.iter().for_each(|result| denials.add(result));
                }
            }
            Ok((denials != Self::default()).then_some(denials))
        })
        .await
    }
}

/// The simulator takes a role with its path, which a session's ARN leaves out.
async fn policy_source(aws: &Aws) -> Result<String> {
    let session =
        Arn::parse(&aws.principal).and_then(|arn| arn.resource.strip_prefix("assumed-role/")?.split('/').next());
    let Some(name) = session else {
        return Ok(aws.principal.to_string());
    };
    let unknown = || {
        AwsError::reported(
            Class::Blocked,
            format!("iam:GetRole on {name}"),
            "NoSuchEntity",
            "the operator's own role was not found",
        )
    };
    role(aws, name).await?.map(|role| role.arn).ok_or_else(unknown)
}

async fn simulate(aws: &Aws, principal: &str, trial: &Trial) -> Result<Vec<EvaluationResult>> {
    let entry = |key: &str, kind, values| {
        ContextEntry::builder()
            .context_key_name(key)
            .context_key_type(kind)
            .set_context_key_values(Some(values))
            .build()
    };
    let context = trial.context.iter().map(|(key, value)| entry(key, ContextKeyTypeEnum::String, vec![value.clone()]));
    let request = (aws.iam.simulate_principal_policy().policy_source_arn(principal).resource_arns(&trial.resource))
        .set_action_names(Some(trial.actions.iter().map(ToString::to_string).collect()))
        .set_context_entries(Some(context.collect()))
        .context_entries(entry("aws:TagKeys", ContextKeyTypeEnum::StringList, trial.tag_keys.clone()));
    let pages = request.pages(aws, principal).await?;
    Ok(pages.into_iter().flat_map(|page| page.evaluation_results).flatten().collect())
}

#[cfg(test)]
mod tests {
    use aws_sdk_iam::types::{OrganizationsDecisionDetail, ResourceSpecificResult};

    use super::*;

    #[test]
    fn only_a_certain_denial_by_the_operators_own_policy_counts_as_one() {
        let result = |decision: &str| EvaluationResult::builder().eval_action_name("a").eval_decision(decision.into());
        let organisation = |allows| OrganizationsDecisionDetail::builder().allowed_by_organizations(allows).build();
        let lacking =
            (ResourceSpecificResult::builder().eval_resource_name("r").missing_context_values("aws:SourceVpc"))
                .eval_resource_decision("implicitDeny".into())
                .build()
                .unwrap();
        let cases = [
            (result("allowed"), (0, 0)),
            (result("somethingNew"), (0, 0)),
            (result("implicitDeny"), (1, 0)),
            (result("explicitDeny").organizations_decision_detail(organisation(true)), (1, 0)),
            (result("explicitDeny").organizations_decision_detail(organisation(false)), (0, 1)),
            (result("implicitDeny").missing_context_values("aws:SourceVpc"), (0, 0)),
            (result("implicitDeny").missing_context_values("iam:PermissionsBoundary"), (1, 0)),
            (result("implicitDeny").resource_specific_results(lacking), (0, 0)),
        ];
        for (result, counts) in cases {
            let (result, mut denials) = (result.build().unwrap(), Denials::default());
            denials.add(&result);
            assert_eq!((denials.by_own_policy.len(), denials.by_organisation.len()), counts, "{result:?}");
        }
    }
}
