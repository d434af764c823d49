//! Stopping pre-deploy steps at their time-outs, which cannot wait until a rollout has settled.

use super::Engine;
use super::report::{Outcome, Report, Verb};
use crate::api::Ownership;
use crate::resources::pre_deploy::LiveTask;
use crate::resources::{Changes, Live};

impl Engine<'_> {
    pub async fn stop_overdue(&self, tasks: &[LiveTask]) -> Report {
        let mut report = Report::default();
        for task in tasks {
            if task.is_overdue(&self.site) {
                let mut outcome = Outcome::new(task.id(), Ownership::Owned);
                self.act(&mut outcome, Verb::Delete, Changes::default(), false, task.delete(&self.site)).await;
                report.leftovers.push(outcome);
            }
        }
        report
    }
}
