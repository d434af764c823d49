//! A service's status, written only when it differs from what is there.

use super::{Pass, Scene};
use crate::api::{EcsServiceStatus, Failure, LoadBalancerStatus, Reason, annotation, compact};
use crate::controller::status::{self, Conditions, Standing};
use crate::engine::Report;
use crate::model::Problems;
use crate::model::arn::last_part;
use crate::resources::Note;
use crate::resources::task_definition::LiveDefinition;
use crate::rollout::evidence::Activity;

/// What a pass has learned. Whatever is `None` stays in status as it was.
#[derive(Default)]
pub struct Findings {
    pub report: Option<Report>,
    pub activity: Option<Activity>,
    /// How a revision that is not yet recorded passed preflight.
    pub preflight: Option<Note>,
    /// About the spec as it is now. They are not stored with a revision, which lacks the count.
    pub warnings: Problems,
    /// Whether some of them wait for a read.
    pub awaits_warnings: bool,
    pub url: Option<Option<String>>,
    pub load_balancers: Option<Vec<LoadBalancerStatus>>,
    pub images: Option<Vec<String>>,
    pub stage: Option<String>,
    pub failure: Option<Failure>,
    /// Whether it got as far as it could, and was not just waiting for a read.
    pub is_whole: bool,
}

impl Pass<'_> {
    /// Finds the images that serve: in history, or for someone else's task definition in AWS.
    pub(super) fn find_images(&mut self, scene: &Scene, previous: &EcsServiceStatus) {
        let Some(activity) = &self.findings.activity else {
            return;
        };
        let Some(arn) = activity.serving(previous.task_definition_arn.as_deref()).map(|it| &it.task_definition) else {
            self.findings.images = Some(Vec::new());
            return;
        };
        if previous.task_definition_arn.as_ref() == Some(arn) && !previous.images.is_empty() {
            return;
        }
        let history = self.history();
        let recorded =
            history.revision_with(arn).map(|it| it.spec.containers.iter().map(|it| it.image.clone()).collect());
        let read = || Some(scene.view.get::<LiveDefinition>(arn).ok()??.images.clone());
        self.findings.images = Some(recorded.or_else(read).unwrap_or_default());
    }

    /// Without a standing the inventory has yet to answer, and status that is current stays as it is.
    pub(super) async fn report(
        &mut self,
        standing: Option<Standing>,
        previous: &EcsServiceStatus,
        environment: &str,
    ) -> anyhow::Result<()> {
        let generation = self.subject.generation();
        self.findings.is_whole = standing.is_some();
        let standing = match standing {
            Some(standing) => standing,
            None if previous.observed_generation == Some(generation) => return Ok(()),
            None if self.subject.is_deleted() => {
                Standing::Reconciling(Note::new(Reason::Deleting, "Looking for what to remove"))
            }
            None => Standing::Reconciling(Note::new(Reason::Pending, "Comparing this generation with AWS")),
        };
        let (findings, is_ready) = (&self.findings, matches!(standing, Standing::Ready(_)));
        let mut conditions = Conditions::new(&previous.conditions, generation, self.context.api.clock.now(), &standing);
        let serving = findings.activity.as_ref().map(|it| it.serving(previous.task_definition_arn.as_deref()));
        match serving {
            Some(Some(it)) => conditions.set(
                "Available",
                true,
                &Note::new(Reason::Serving, format!("{} is serving", last_part(&it.task_definition))),
            ),
            None if conditions.keep(|name| name == "Available") => {}
            _ => conditions.set("Available", false, &Note::new(Reason::NotServing, "No revision is serving")),
        }
        let has_passed = previous.conditions.iter().any(|it| it.type_ == "PreflightPassed" && it.status == "True");
        let is_undecided = has_passed && findings.awaits_warnings;
        match findings.preflight.clone().or_else(|| self.history().newest()?.attempt.preflight.clone()) {
            _ if standing.note().reason == Reason::PreflightFailed => {
                conditions.set("PreflightPassed", false, standing.note())
            }
            Some(passed) if !is_undecided => {
                conditions.set("PreflightPassed", true, &with_warnings(passed, &findings.warnings))
            }
            _ => drop(conditions.keep(|name| name == "PreflightPassed")),
        }
        conditions.set_kinds(findings.report.as_ref());

        let handled = self.subject.annotation(annotation::RECONCILE).filter(|_| findings.is_whole);
        let failure = findings
            .failure
            .clone()
            .map(|failure| Failure { message: status::shorten(&failure.message, 2000), ..failure });
        let status = EcsServiceStatus {
            observed_generation: Some(generation),
            url: findings.url.clone().unwrap_or_else(|| previous.url.clone()),
            replicas: findings.activity.as_ref().map(|it| it.desired).or(previous.replicas),
            ready_replicas: findings.activity.as_ref().map(|it| it.running).or(previous.ready_replicas),
            task_definition_arn: serving
                .map_or_else(|| previous.task_definition_arn.clone(), |it| it.map(|it| it.task_definition.clone())),
            images: findings.images.clone().unwrap_or_else(|| previous.images.clone()),
            load_balancers: findings.load_balancers.clone().unwrap_or_else(|| previous.load_balancers.clone()),
            deployment_stage: findings.stage.clone(),
            resources: status::resources(findings.report.as_ref(), &previous.resources),
            last_failure: failure.or_else(|| previous.last_failure.clone().filter(|_| !is_ready)),
            last_handled_reconcile: handled.or_else(|| previous.last_handled_reconcile.clone()),
            conditions: conditions.list,
        };
        self.memory.check_since.take_if(|_| findings.is_whole);
        self.memory.counted = Some(self.context.metrics.count(&standing.as_metric("EcsService", environment)));
        if status != *previous {
            self.context.api.set_status(&self.subject, compact(&status)).await?;
            status::tell_changes(&self.context.api, &self.subject, &previous.conditions, &status.conditions).await;
        }
        Ok(())
    }
}

/// What preflight said, with the spec's own warnings among its others.
fn with_warnings(preflight: Note, warnings: &Problems) -> Note {
    match preflight.reason {
        _ if warnings.0.is_empty() => preflight,
        Reason::Warning => Note::new(Reason::Warning, format!("{}; {warnings}", preflight.message)),
        _ => Note::new(Reason::Warning, warnings),
    }
}
