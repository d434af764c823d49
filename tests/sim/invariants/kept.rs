//! Invariant 4: nothing is lost or done twice: logs, a service that has served, a secret version in use, or a step.

use std::collections::{BTreeMap, BTreeSet};

use sandbox::aws::audit::{Change, Run};

use super::{JOB_TAG, Moment, Verdict, owner};
use crate::harness::*;

/// What there was to lose before the latest change.
#[derive(Default)]
pub struct Kept {
    /// By name, each log group that holds logs, with its service and its retention in days.
    logs: BTreeMap<String, (String, Option<i64>)>,
    /// The services that have a healthy task, or had one and still have an ECS service.
    served: BTreeSet<String>,
    /// By ARN, the tasks of steps, also those that ECS has forgotten.
    runs: BTreeMap<String, PastRun>,
}

struct PastRun {
    definition_arn: String,
    overrides: Value,
    has_started: bool,
    has_succeeded: bool,
}

impl Kept {
    pub fn check(&mut self, moment: &Moment) -> Verdict {
        if moment.change.is_none() {
            return Ok(());
        }
        self.check_logs(moment)?;
        self.check_services(moment)?;
        if moment.operator_wrote("secretsmanager").or(moment.operator_wrote("ecs")).is_some() {
            check_secrets(moment)?;
        }
        for run in moment.aws.runs().into_iter().filter(|run| moment.aws.tag(run.arn, JOB_TAG).is_none()) {
            if !self.runs.contains_key(run.arn) {
                check_step(moment, &run, &self.runs)?;
            }
            let Run { arn, definition_arn, overrides, has_started, has_succeeded, .. } = run;
            let (definition_arn, overrides) = (definition_arn.to_owned(), overrides.clone());
            self.runs.insert(arn.to_owned(), PastRun { definition_arn, overrides, has_started, has_succeeded });
        }
        Ok(())
    }

    fn check_logs(&mut self, moment: &Moment) -> Verdict {
        let with_logs = moment.aws.log_groups().into_iter().filter(|group| group.has_events);
        let owned =
            with_logs.filter_map(|it| Some((it.name.into(), (owner(moment.aws, it.arn)?.into(), it.retention_days))));
        let before = std::mem::replace(&mut self.logs, owned.collect());
        if moment.operator_wrote("logs").is_none() {
            return Ok(());
        }
        for (name, (service, retention)) in before {
            let versions = moment.history.services.get(&service).into_iter().flat_map(|it| &it.versions);
            let mut settings = versions.map(|it| &it.spec["logs"]);
            match self.logs.get(&name) {
                None if !settings.any(|it| it["retainOnDelete"] == false) => {
                    return Err(format!("the log group {name} was deleted with its logs"));
                }
                Some((_, Some(days)))
                    if retention > Some(*days) && !settings.any(|it| it["retentionDays"] == *days) =>
                {
                    return Err(format!("the logs of {name} were cut to {days} days, which no spec asked for"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_services(&mut self, moment: &Moment) -> Verdict {
        let mut active = BTreeSet::new();
        for service in moment.aws.services().into_iter().filter(|it| it.is_active) {
            let Some(name) = owner(moment.aws, service.arn) else {
                continue;
            };
            active.insert(name);
            if !self.served.contains(name) && service.tasks.iter().any(|task| task.is_healthy) {
                self.served.insert(name.to_owned());
            }
        }
        for name in self.served.extract_if(.., |name| !active.contains(name.as_str())) {
            let is_asked = moment
                .history
                .services
                .get(&name)
                .is_some_and(|it| it.latest().spec.is_null() || it.successor().is_some());
            if !is_asked && matches!(moment.change, Some(Change::Write { by_test: false, .. })) {
                return Err(format!("{name} had served, and its ECS service was deleted"));
            }
        }
        Ok(())
    }
}

fn check_secrets(moment: &Moment) -> Verdict {
    for service in moment.aws.services().into_iter().filter(|it| it.is_active) {
        let containers = service.definitions.iter().flat_map(|it| items(&it["containerDefinitions"]));
        let mut secrets = containers.flat_map(|it| items(&it["secrets"])).map(|it| text(&it["valueFrom"]));
        if let Some(secret) = secrets.find(|it| moment.aws.may_lose_secret(it)) {
            return Err(format!("{} may start a task with {secret}, which is gone or has no label", service.arn));
        }
    }
    Ok(())
}

/// A step that has succeeded runs again only for a new `reconcile` annotation or other steps. One that has failed is
/// tried again after any edit.
fn check_step(moment: &Moment, latest: &Run, earlier: &BTreeMap<String, PastRun>) -> Verdict {
    let Some(service) = owner(moment.aws, latest.definition_arn).and_then(|name| moment.history.services.get(name))
    else {
        return Ok(());
    };
    let is_repeated = |run: &&PastRun| {
        run.has_started && run.definition_arn == latest.definition_arn && run.overrides == *latest.overrides
    };
    let repeated = Vec::from_iter(earlier.values().filter(is_repeated));
    let reasons = service.versions.windows(2).filter(|pair| {
        let steps = |index: usize| &pair[index].spec["deployment"]["preDeploy"];
        let request = |index: usize| &pair[index].annotations["ecs-operator.dev/reconcile"];
        steps(0) != steps(1) || request(0) != request(1) || pair[0].generation.0 != pair[1].generation.0
    });
    let successes = repeated.iter().filter(|run| run.has_succeeded).count();
    if successes > reasons.count() || repeated.len() >= service.versions.len() {
        return Err(format!("a step of {} ran again unasked: {}", service.name, latest.overrides));
    }
    Ok(())
}
