//! A job's status, written only when it differs from what is there.

use super::Planner;
use crate::api::{EcsJobStatus, Metadata};
use crate::planner::Inputs;
use crate::planner::status::{self, Conditions, Readiness};

impl Planner<'_> {
    pub(super) fn new_status(&self, readiness: &Readiness, is_decided: bool) -> Option<EcsJobStatus> {
        let Inputs { meta, now, .. } = self.inputs.common;
        let previous = self.object.status;
        let report = self.findings.report.as_ref();
        let record = self.findings.record.as_deref().unwrap_or(self.object.record);
        let ending = self.object.record.ending.as_ref();
        let mut conditions = Conditions::new(&previous.conditions, meta.generation(), now, readiness);
        match ending {
            // As in a Job, only the one that is true is there.
            Some(ending) => {
                conditions.set(if ending.is_success() { "Complete" } else { "Failed" }, true, &ending.detail)
            }
            None => conditions.set_kinds(report),
        }
        let has_resources = self.inputs.history.newest().is_some() || ending.is_none();
        let status = EcsJobStatus {
            observed_generation: Some(meta.generation()),
            start_time: record.started.map(status::time),
            completion_time: ending.filter(|ending| ending.is_success()).map(|ending| status::time(ending.at)),
            attempts: record.attempts.clone(),
            resources: if has_resources { status::resources(report, &previous.resources) } else { Vec::new() },
            last_handled_reconcile: self.handled_reconcile(is_decided),
            conditions: conditions.list,
        };
        (status != *previous).then_some(status)
    }
}
