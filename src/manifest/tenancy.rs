//! An environment's policy, applied without knowing all that the operator knows.
//!
//! The policy is widened over whatever the files leave open, so that a denial is certain.

use itertools::iproduct;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::assumed::{self, ACCOUNT, REGION};
use crate::api::{EcsEnvironmentSpec, EcsServiceSpec, Policy, StringMap};
use crate::model::Problems;
use crate::model::arn::Arn;
use crate::model::limits::Usage;
use crate::model::policy::{self, Permit, Tenant};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const CLUSTER: &str = "CLUSTER";
const NAMESPACE: &str = "NAMESPACE";

/// What the files say about a service's namespace.
#[derive(Clone, Copy)]
pub struct Namespace<'a> {
    pub name: Option<&'a str>,
    pub labels: Option<&'a StringMap>,
}

impl Namespace<'_> {
    fn known_labels(&self) -> StringMap {
        let mut labels = self.labels.cloned().unwrap_or_default();
        labels.insert(NAME_LABEL.into(), self.name.unwrap_or(NAMESPACE).into());
        labels
    }
}

/// Fails with the denials. Otherwise returns what is allowed only in the right namespace.
pub fn check(
    spec: &EcsServiceSpec,
    environment: &EcsEnvironmentSpec,
    namespace: Namespace,
) -> Result<Problems, Problems> {
    let cluster = environment.cluster.clone().unwrap_or_default();
    let cluster = cluster.existing_name.or(cluster.name);
    let name = namespace.name.unwrap_or(NAMESPACE);
    let labels = namespace.known_labels();
    let tenant = Tenant {
        namespace: name,
        labels: &labels,
        location: &assumed::location(environment),
        cluster: cluster.as_deref().unwrap_or(CLUSTER),
    };
    let mut policy = environment.policy.clone().unwrap_or_default();
    for grant in &mut policy.grants {
        grant.arns = grant.arns.iter().flat_map(|it| with_assumed_values(it)).collect();
    }
    let account = &tenant.location.account;
    policy.grants.push(policy::own_repositories(if account == ACCOUNT { "*" } else { account }));
    let check = |policy: Policy| {
        let environment = EcsEnvironmentSpec { policy: Some(policy), ..environment.clone() };
        Permit::new(&environment, &tenant)?.check(spec, &[])
    };
    check(without_unknown_conditions(namespace, policy.clone()))?;

    let advice = match namespace.name {
        Some(name) => format!("the labels of the Namespace {name}; add it to the files"),
        None => "the namespace; set metadata.namespace, or pass --namespace".into(),
    };
    let mut warnings = check(policy).err().unwrap_or_default();
    for warning in &mut warnings.0 {
        warning.message = format!("whether the environment's policy allows this depends on {advice}");
    }
    Ok(warnings)
}

/// Refuses a service that exceeds its namespace's limits all by itself, whichever grants that has.
pub fn check_limits(usage: Usage, environment: &EcsEnvironmentSpec, namespace: Namespace) -> Result<(), Problems> {
    let policy = environment.policy.clone().unwrap_or_default();
    let check = |policy: Policy| {
        let environment = EcsEnvironmentSpec { policy: Some(policy), ..EcsEnvironmentSpec::default() };
        policy::allowance(&environment, &namespace.known_labels()).check(usage, Usage::default(), Usage::default())
    };
    check(policy.clone()).or_else(|_| check(without_unknown_conditions(namespace, policy)))
}

/// `pattern`, and copies of it that match a name or an id expanded with stand-ins. An ARN that the
/// service spells out holds no stand-in, so it must still match the pattern itself.
fn with_assumed_values(pattern: &str) -> Vec<String> {
    let Some(arn) = Arn::parse(pattern) else {
        return vec![pattern.into()];
    };
    let in_any_cluster = (arn.resource.strip_prefix("service/"))
        .and_then(|rest| rest.split_once('/'))
        .map(|(_, name)| format!("service/{CLUSTER}/{name}"));
    let resources = [Some(arn.resource), in_any_cluster.as_deref()];
    let (partition, service) = (arn.partition, arn.service);
    iproduct!([arn.region, REGION], [arn.account, ACCOUNT], resources.into_iter().flatten())
        .map(|(region, account, resource)| format!("arn:{partition}:{service}:{region}:{account}:{resource}"))
        .collect()
}

/// `policy` without its conditions on what is not known about `namespace`.
fn without_unknown_conditions(namespace: Namespace, mut policy: Policy) -> Policy {
    let is_known = |key: &str| namespace.labels.is_some() || (namespace.name.is_some() && key == NAME_LABEL);
    let widen = |selector: &mut LabelSelector| {
        if let Some(labels) = &mut selector.match_labels {
            labels.retain(|key, _| is_known(key));
        }
        if let Some(expressions) = &mut selector.match_expressions {
            expressions.retain(|it| is_known(&it.key));
        }
    };
    policy.namespace_selector.iter_mut().for_each(widen);
    for grant in &mut policy.grants {
        grant.namespace_selector.iter_mut().for_each(widen);
        if namespace.name.is_none() {
            for pattern in [&mut grant.arns, &mut grant.hosts, &mut grant.actions].into_iter().flatten() {
                *pattern = pattern.replace("{namespace}", "*");
            }
        }
    }
    policy
}
