//! What a user on call does: jobs, promotions and the commands that set annotations.

use std::time::Duration;

use super::Simulation;
use crate::harness::*;
use crate::invariants::{Invariant, Summary, name_of};

impl Simulation {
    /// Runs a command on a service, whether or not it has anything to do.
    pub async fn command(&self, command: &str, service: &str) -> sandbox::Output {
        let (namespace, name) = service.split_once('/').expect("a service has a namespace");
        self.disturb();
        self.t.cli(&format!("{command} {name} -n {namespace}")).await
    }

    /// The number of the revision that serves, if the service is `Ready` with its spec.
    pub async fn serving_revision(&self, service: &str) -> Option<i64> {
        self.try_state(service).filter(|it| it.is_ready() && it.condition("Ready").reason != "Pinned")?;
        let rows: Value = self.command("history -o json", service).await.success().parse().unwrap();
        items(&rows).iter().find(|row| row["outcome"] == "Serving")?["revision"].as_i64()
    }

    /// The user promotes whatever waits for that, and suspends the cron jobs, with which there would be no rest.
    pub(super) async fn clear_the_way(&self) {
        for service in self.objects().iter().filter(|it| it["status"]["shift"]["pause"].is_string()) {
            self.command("promote", &name_of(service)).await;
        }
        for cron_job in self.t.api_server().objects("ecscronjobs").iter().filter(|it| it["spec"]["suspend"] != true) {
            self.disturb();
            self.t.cron_job_named(&name_of(cron_job)).patch("suspend: true").await;
        }
    }

    pub fn jobs(&self) -> Vec<State> {
        self.t.api_server().objects("ecsjobs").into_iter().map(State).collect()
    }

    /// At rest, a job has ended unless something that it names stands in its way. Then all are deleted.
    pub async fn end_jobs(&self) {
        for job in self.jobs() {
            let summary = Summary::of(&job);
            if !job.is("Complete") && summary.stalled.is_none() {
                self.fail(Invariant::ItEnds, format!("the job {} has not ended: {summary}", name_of(&job)));
            }
        }
        let cron_jobs = self.t.api_server().objects("ecscronjobs");
        let jobs = self.jobs().into_iter().map(|job| self.t.job_named(&name_of(&job)));
        let all = Vec::from_iter(cron_jobs.iter().map(|it| self.t.cron_job_named(&name_of(it))).chain(jobs));
        for object in &all {
            self.disturb();
            object.start_deleting().await;
        }
        if !all.is_empty() {
            self.pass(Duration::from_secs(1)).await;
            let are_gone = || self.jobs().is_empty() && self.t.api_server().objects("ecscronjobs").is_empty();
            self.until("the jobs to be gone", are_gone).await;
            self.rest().await;
        }
    }
}
