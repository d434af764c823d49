//! Jobs and cron jobs. Their tasks are checked as those of a service are.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{deciding_container, forbid, overrides};
use crate::api::{EcsCronJobSpec, EcsJobSpec, EcsServiceSpec, JobMetadata, compact};
use crate::model::Problems;
use crate::model::schedule::Schedule;

/// Where a cron job has the spec of its jobs.
pub const JOB_TEMPLATE: &str = "spec.jobTemplate.spec";

/// A message about the spec of a cron job's jobs, with its fields as they are in the cron job.
pub fn in_job_template(message: &str) -> String {
    let moved =
        |problem: &str| problem.strip_prefix("spec.").map_or(problem.into(), |rest| format!("{JOB_TEMPLATE}.{rest}"));
    message.split("; ").map(moved).join("; ")
}

pub fn job(spec: &EcsJobSpec) -> Result<(), Problems> {
    let Some(from) = &spec.from_service else {
        let mut problems = super::service(&spec.template()).err().unwrap_or_default();
        problems.take("spec.container", deciding_container(&spec.task, spec.container.as_deref()));
        return problems.or(());
    };
    let mut problems = Problems::default();
    let of_tasks = EcsServiceSpec { environment_name: None, deletion_policy: None, ..spec.template() };
    for field in compact(&of_tasks).as_object().into_iter().flat_map(|fields| fields.keys()) {
        problems.add(format!("spec.{field}"), "with fromService the service decides this, so leave it out");
    }
    forbid(&mut problems, "spec", [("container", spec.container.is_some())], "set fromService.container instead");
    overrides("spec.fromService", from.container.as_deref().unwrap_or_default(), &from.args, &from.env, &mut problems);
    problems.or(())
}

pub fn cron_job(spec: &EcsCronJobSpec) -> Result<(), Problems> {
    let mut problems = Schedule::of(spec).err().unwrap_or_default();
    problems.0.extend(job(&spec.job_template.spec).err().unwrap_or_default().under(JOB_TEMPLATE).0);
    let has_policy = spec.job_template.spec.task.deletion_policy.is_some();
    forbid(&mut problems, JOB_TEMPLATE, [("deletionPolicy", has_policy)], "set spec.deletionPolicy instead");
    metadata(&spec.job_template.metadata.clone().unwrap_or_default(), &mut problems);
    problems.or(())
}

/// The API server would refuse these only when a job is due.
fn metadata(metadata: &JobMetadata, problems: &mut Problems) {
    const WORD: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [format!("^([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{WORD}$"), format!("^({WORD})?$")]
            .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    let [key_pattern, value_pattern] = &*PATTERNS;
    for (field, entries) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
        for (key, value) in entries.iter().flatten() {
            if !key_pattern.is_match(key) || (field == "labels" && !value_pattern.is_match(value)) {
                let why = "a key, and the value of a label, has at most 63 letters, digits and -_.";
                problems.add(format!("spec.jobTemplate.metadata.{field}[{key:?}]"), why);
            }
        }
    }
}
