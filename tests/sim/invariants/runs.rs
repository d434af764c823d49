//! Invariant 4 for jobs: each runs no more often than it may, and never beside another that it must not overlap.

use std::collections::{BTreeMap, BTreeSet};

use super::{JOB_TAG, Moment, Verdict, name_of};
use crate::harness::*;

#[derive(Default)]
pub struct Runs {
    /// By `namespace/name`, each job as it was last seen. No test gives two jobs one name.
    jobs: BTreeMap<String, State>,
    /// The cron jobs that have at some time allowed their jobs to overlap.
    overlapping: BTreeSet<String>,
    /// By job and ARN, the tasks that have started, also those that ECS has forgotten, and whether each succeeded.
    started: BTreeMap<String, BTreeMap<String, bool>>,
}

impl Runs {
    pub fn record(&mut self, resource: &str, object: &Value) {
        match resource {
            "ecsjobs" => drop(self.jobs.insert(name_of(object), State(object.clone()))),
            "ecscronjobs" if object["spec"]["concurrencyPolicy"] == "Allow" => {
                self.overlapping.insert(text(&object["metadata"]["uid"]).into());
            }
            _ => {}
        }
    }

    pub fn check(&mut self, moment: &Moment) -> Verdict {
        let mut busy = BTreeMap::new();
        for run in moment.aws.runs() {
            let Some((name, job)) = moment.aws.tag(run.arn, JOB_TAG).and_then(|name| self.jobs.get_key_value(name))
            else {
                continue;
            };
            // ECS goes on listing a task that failed to start, beside the later one that took its place.
            if run.has_stopped && !run.has_started {
                continue;
            }
            let started = self.started.entry(name.clone()).or_default();
            if !started.contains_key(run.arn) && started.values().any(|has_succeeded| *has_succeeded) {
                return Err(format!("the job {name} ran again after it had succeeded"));
            }
            if run.has_started {
                started.insert(run.arn.into(), run.has_succeeded);
            }
            if started.len() as u64 > job["spec"]["backoffLimit"].as_u64().unwrap_or(0) + 1 {
                return Err(format!("the job {name} ran {} times", started.len()));
            }
            let cron_job = job["metadata"]["ownerReferences"][0]["uid"].as_str();
            let group = cron_job.filter(|uid| !self.overlapping.contains(*uid)).unwrap_or(name);
            if let Some(other) = (!run.has_stopped).then(|| busy.insert(group, name)).flatten() {
                return Err(format!("a task of the job {name} overlaps with one of {other}"));
            }
        }
        let has_succeeded = |name| self.started.get(name).is_some_and(|tasks| tasks.values().any(|it| *it));
        match self.jobs.iter().find(|(name, job)| !has_succeeded(*name) && job.is("Complete")) {
            Some((name, _)) => Err(format!("the job {name} says that it is Complete, and no task of its succeeded")),
            None => Ok(()),
        }
    }
}
