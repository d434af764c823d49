//! A service's status, written only when it differs from what is there.

use itertools::Itertools;

use super::{Planner, WorkloadInputs, served};
use crate::api::{
    ConditionDetail, EcsServiceStatus, Failure, LoadBalancerStatus, Metadata, Reason, ShiftStatus, StepStatus,
};
use crate::model::Problems;
use crate::model::arn::last_part;
use crate::model::{config, service};
use crate::planner::status::{self, Conditions, Readiness};
use crate::planner::workload::WorkloadContext;
use crate::planner::{Inputs, Report};
use crate::resources::common::definitions::Definition;
use crate::rollout::evidence::ServiceState;
use crate::rollout::history::Stored;

const MAX_STEPS: usize = 20;

/// What a pass has learned. Whatever is `None` stays in status as it was.
#[derive(Default)]
pub struct Findings {
    pub report: Option<Report>,
    pub state: Option<ServiceState>,
    /// The task definition that serves, if any does.
    pub serving: Option<Option<String>>,
    /// How a revision that is not yet recorded passed preflight.
    pub preflight: Option<ConditionDetail>,
    /// About the spec as it is now. They are not stored with a revision, which lacks the count.
    pub warnings: Problems,
    /// Whether some of them wait for a read.
    pub awaits_warnings: bool,
    pub url: Option<Option<String>>,
    pub load_balancers: Option<Vec<LoadBalancerStatus>>,
    pub images: Option<Vec<String>>,
    pub stage: Option<String>,
    pub failure: Option<Failure>,
    pub shift: Option<ShiftStatus>,
    pub steps: Vec<StepStatus>,
    /// Whether requests reach whatever tasks it has.
    pub is_reachable: Option<bool>,
}

impl Findings {
    /// For a service that has nothing in AWS any more.
    pub fn forget_all(&mut self) {
        self.report = Some(Report::default());
        self.url = Some(None);
        self.load_balancers = Some(Vec::new());
        self.is_reachable = Some(false);
    }

    /// Where the revision that the report is of can be reached.
    pub fn note_addresses(&mut self, stored: &Stored, is_undone: bool, is_ready: bool) {
        let Some(outputs) = self.report.as_ref().map(Report::outputs) else {
            return;
        };
        let revision = &stored.revision;
        let has_routes = stored.found.is_none() && !is_undone;
        let url = if has_routes {
            service::url(revision, |id| Some(outputs.get(id)?.alias.as_ref()?.dns_name.clone()))
        } else {
            None
        };
        // Otherwise the load balancer may just not have been reached, and the last address stands.
        self.url = (url.is_some() || is_undone || is_ready).then_some(url);
        let balancer = |name: &String| status::load_balancer(name, outputs.get(&service::balancer_id(revision, name))?);
        self.load_balancers =
            if has_routes { revision.balancers.keys().map(balancer).collect() } else { Some(Vec::new()) };
    }
}

impl Planner<'_> {
    /// Finds what serves. Its images are in history, or for someone else's task definition in AWS.
    pub(super) fn observe_service(&mut self, context: &WorkloadContext) {
        let is_here = context
            .history
            .latest_revision()
            .is_none_or(|revision| revision.placement.location == *context.snapshot.location);
        let Some(Ok(live)) = is_here.then(|| context.live_service()) else {
            return;
        };
        let previous = self.object.status;
        self.findings.state = Some(live.as_ref().map(|live| live.state.clone()).unwrap_or_default());
        let until_now = previous.task_definition_arn.as_deref();
        let Ok(serving) = live.map_or(Ok(None), |live| served::serving(&live, until_now, &context.snapshot)) else {
            return;
        };
        self.findings.serving = Some(serving.clone());
        let Some(arn) = &serving else {
            self.findings.images = Some(Vec::new());
            return;
        };
        // ECS reorders containers, so what was read from it stands only until history has the deployment.
        if let Some(revision) = context.history.revision_with(arn) {
            self.findings.images = Some(revision.spec.containers.iter().map(|it| it.image.clone()).collect());
        } else if previous.task_definition_arn.as_ref() != Some(arn) || previous.images.is_empty() {
            let definition = context.snapshot.get::<Definition>(arn).ok().flatten();
            self.findings.images = Some(definition.map(|found| found.images.clone()).unwrap_or_default());
        }
    }

    pub(super) fn new_status(&mut self, readiness: &Readiness, is_decided: bool) -> Option<EcsServiceStatus> {
        let WorkloadInputs { common: Inputs { meta, now, .. }, history, .. } = *self.inputs;
        let (previous, generation) = (self.object.status, meta.generation());
        let findings = &self.findings;
        let mut conditions = Conditions::new(&previous.conditions, generation, now, readiness);

        let holds = |name: &str| previous.conditions.iter().find(|it| it.type_ == name).map(|it| it.status == "True");
        let is_reachable = findings.is_reachable.unwrap_or(holds("Available") == Some(true));
        match &findings.serving {
            Some(Some(definition)) if is_reachable => {
                let message = format!("{} is serving", last_part(definition));
                conditions.set("Available", true, &ConditionDetail::new(Reason::Serving, message));
            }
            Some(Some(definition)) if findings.is_reachable.is_some() => {
                let message = format!("{} is running, but no route reaches it", last_part(definition));
                conditions.set("Available", false, &ConditionDetail::new(Reason::NotServing, message));
            }
            Some(Some(_)) | None
                if findings.is_reachable != Some(false) && conditions.keep(|name| name == "Available") => {}
            _ => {
                conditions.set("Available", false, &ConditionDetail::new(Reason::NotServing, "No revision is serving"))
            }
        }
        let is_undecided = holds("PreflightPassed") == Some(true) && findings.awaits_warnings;
        match findings.preflight.clone().or_else(|| history.newest()?.attempt.preflight.clone()) {
            _ if readiness.detail().reason == Reason::PreflightFailed => {
                conditions.set("PreflightPassed", false, readiness.detail())
            }
            Some(passed) if !is_undecided => {
                conditions.set("PreflightPassed", true, &with_warnings(passed, &findings.warnings))
            }
            _ => drop(conditions.keep(|name| name == "PreflightPassed")),
        }
        conditions.set_kinds(findings.report.as_ref());

        let failure = findings
            .failure
            .clone()
            .map(|failure| Failure { message: status::shorten(&failure.message, 2000), ..failure });
        let earlier_failure =
            if matches!(readiness, Readiness::Ready(_)) { None } else { previous.last_failure.clone() };
        let steps =
            previous.steps.iter().chain(&findings.steps).unique_by(|step| &step.task_arn).cloned().collect_vec();
        let sources = self.inputs.sources.as_ref().ok().filter(|_| is_decided);
        let observed_inputs = sources.map(|sources| config::inputs_digest(sources, meta.annotations.as_ref()));
        let status = EcsServiceStatus {
            observed_generation: Some(generation),
            url: findings.url.clone().unwrap_or_else(|| previous.url.clone()),
            replicas: findings.state.as_ref().map(|state| state.desired).or(previous.replicas),
            ready_replicas: findings.state.as_ref().map(|state| state.running).or(previous.ready_replicas),
            task_definition_arn: findings.serving.clone().unwrap_or_else(|| previous.task_definition_arn.clone()),
            images: findings.images.clone().unwrap_or_else(|| previous.images.clone()),
            load_balancers: findings.load_balancers.clone().unwrap_or_else(|| previous.load_balancers.clone()),
            deployment_stage: findings.stage.clone(),
            shift: findings.shift.clone(),
            steps: steps[steps.len().saturating_sub(MAX_STEPS)..].to_vec(),
            observed_inputs: observed_inputs.unwrap_or_else(|| previous.observed_inputs.clone()),
            resources: status::resources(findings.report.as_ref(), &previous.resources),
            last_failure: failure.or(earlier_failure),
            last_handled_reconcile: self.handled_reconcile(is_decided),
            conditions: conditions.list,
        };
        self.decision.warnings = (!findings.awaits_warnings).then(|| findings.warnings.clone());
        (status != *previous).then_some(status)
    }
}

/// What preflight said, with the spec's own warnings among its others.
fn with_warnings(preflight: ConditionDetail, warnings: &Problems) -> ConditionDetail {
    match preflight.reason {
        _ if warnings.0.is_empty() => preflight,
        Reason::Warning => ConditionDetail::new(Reason::Warning, format!("{}; {warnings}", preflight.message)),
        _ => ConditionDetail::new(Reason::Warning, warnings),
    }
}
