//! A cron job's status, written only when it differs from what is there.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Planner, scheduled_for};
use crate::api::{EcsCronJobStatus, Failure, Metadata};
use crate::planner::status::{self, Conditions, Readiness};
use crate::planner::{Inputs, Peer};

fn failure_of(job: &Peer) -> Option<(Timestamp, Failure)> {
    let record = job.record.as_ref()?;
    let ending = record.ending.as_ref().filter(|ending| !ending.is_success())?;
    let attempt = record.attempts.last().cloned().unwrap_or_default();
    let failure = Failure {
        generation: None,
        reason: attempt.reason.unwrap_or_else(|| ending.detail.reason.to_string()),
        message: status::shorten(&format!("The EcsJob {} failed. {}", job.name().name, ending.detail.message), 2000),
        container: Some(attempt.container).filter(|name| !name.is_empty()),
        exit_code: attempt.exit_code,
        log_group: attempt.log_group,
        log_stream: attempt.log_stream,
    };
    Some((ending.at, failure))
}

impl Planner<'_> {
    /// The time of the last success, and the failure since then. Both outlast their jobs.
    fn outcomes(&self) -> (Option<Time>, Option<Failure>) {
        let previous = self.object.status;
        let jobs = self.findings.jobs.iter().filter(|job| !job.object.meta().is_deleted());
        let endings = jobs.clone().filter_map(|job| job.record.as_ref()?.ending.as_ref());
        let successes = endings.filter(|ending| ending.is_success()).map(|ending| status::time(ending.at));
        let succeeded = successes.chain(previous.last_successful_time.clone()).max();
        let failed = jobs.filter_map(failure_of).max_by_key(|(at, _)| *at);
        let failure = match failed.filter(|(at, _)| Some(status::time(*at)) > succeeded) {
            Some((_, failure)) => Some(failure),
            None if succeeded == previous.last_successful_time => previous.last_failure.clone(),
            None => None,
        };
        (succeeded, failure)
    }

    pub(super) fn has_reported_outcomes(&self) -> bool {
        self.outcomes() == (self.object.status.last_successful_time.clone(), self.object.status.last_failure.clone())
    }

    pub(super) fn new_status(&mut self, readiness: &Readiness, is_decided: bool) -> Option<EcsCronJobStatus> {
        let Inputs { meta, now, .. } = self.inputs.common;
        let previous = self.object.status;
        let findings = &self.findings;
        let mut conditions = Conditions::new(&previous.conditions, meta.generation(), now, readiness);
        conditions.set_kinds(findings.report.as_ref());
        let scheduled =
            findings.jobs.iter().filter_map(scheduled_for).chain(findings.fired).filter(|time| *time <= now);
        let (last_successful_time, last_failure) = self.outcomes();
        let status = EcsCronJobStatus {
            observed_generation: Some(meta.generation()),
            active: findings.jobs.iter().filter(|job| !job.has_finished()).map(|job| job.name().name).collect(),
            last_schedule_time: scheduled.map(status::time).chain(previous.last_schedule_time.clone()).max(),
            next_schedule_time: findings.next.map(status::time),
            resources: status::resources(findings.report.as_ref(), &previous.resources),
            last_handled_reconcile: self.handled_reconcile(is_decided),
            conditions: conditions.list,
            last_successful_time,
            last_failure,
        };
        if let Some(failure) = &status.last_failure
            && status.last_failure != previous.last_failure
        {
            self.event(true, "JobFailed", &failure.message);
        }
        (status != *previous).then_some(status)
    }
}
