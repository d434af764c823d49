//! What has been run for a job, and what has come of it. The JSON form is kept in an annotation of the job, so
//! later releases have to read it.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::record::{Phase, Run};
use crate::api::{ConditionDetail, EcsJobStatus, JobAttempt, Metadata, Reason, annotation, compact};
use crate::model::arn::last_part;
use crate::model::environment::Placement;
use crate::model::names::WorkloadName;
use crate::rollout::diagnosis::{Cause, Diagnosis};
use crate::rollout::evidence::Task;

const FIRST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const MAX_MESSAGE: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobRecord {
    /// `namespace/name`. A copy of the object under another name has not run.
    pub job: String,
    pub started: Option<Timestamp>,
    pub attempts: Vec<JobAttempt>,
    /// The request for the last of them.
    pub request: Option<Request>,
    /// How many tries are used up.
    pub failures: u32,
    /// How many tasks in a row have not started.
    pub false_starts: u32,
    /// Why the last of those did not.
    pub false_start: Option<FalseStart>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub run: Run,
    pub environment: String,
    pub placement: Placement,
    /// Whose roles, security group and task definition it has.
    pub source: WorkloadName,
    /// In ECS units.
    pub cpu: u64,
    /// What the name of its log stream starts with.
    pub stream_prefix: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FalseStart {
    pub message: String,
    pub lacks_capacity: bool,
    /// Whether it looks as if AWS had yet to learn of something new, such as a role.
    pub may_be_lag: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub at: Timestamp,
    pub detail: ConditionDetail,
}

impl Ending {
    pub fn is_success(&self) -> bool {
        self.detail.reason == Reason::Complete
    }
}

impl JobRecord {
    /// A restore can lose an object's status, and `kubectl replace` its annotations, so either one keeps a job
    /// from running again.
    pub fn of(meta: &ObjectMeta, status: Option<&EcsJobStatus>, now: Timestamp) -> Self {
        let job = format!("{}/{}", meta.namespace.as_deref().unwrap_or_default(), meta.name());
        let noted = meta.annotation(annotation::RUNS).map(|text| serde_json::from_str::<Self>(&text));
        // The job's author can write the annotation, and must get no hold on another namespace by that.
        let is_local = |request: &Request| Some(&request.source.namespace) == meta.namespace.as_ref();
        let is_unreadable = match noted {
            Some(Ok(record)) if record.job != job => false,
            Some(Ok(record)) if record.request.as_ref().is_none_or(is_local) => return record,
            noted => noted.is_some(),
        };
        let status = status.cloned().unwrap_or_default();
        let final_condition =
            status.conditions.iter().find(|it| ["Complete", "Failed"].contains(&&*it.type_) && it.status == "True");
        let ending = match final_condition {
            Some(condition) => {
                let reason = serde_json::from_value(condition.reason.clone().into()).unwrap_or(Reason::OutcomeUnknown);
                Some(Ending {
                    at: condition.last_transition_time.0,
                    detail: ConditionDetail::new(reason, &condition.message),
                })
            }
            None if is_unreadable || !status.attempts.is_empty() => {
                let cause = format!("its annotation {} has been changed or removed", annotation::RUNS);
                Some(Ending { at: now, detail: unknown_outcome(&cause) })
            }
            None => None,
        };
        Self {
            job,
            started: status.start_time.map(|time| time.0),
            attempts: status.attempts,
            ending,
            ..Self::default()
        }
    }

    pub fn to_annotation(&self) -> String {
        compact(self).to_string()
    }

    /// The request whose task runs, or may.
    pub fn open_request(&self) -> Option<&Request> {
        if self.ending.is_some() {
            return None;
        }
        self.request.as_ref().filter(|request| !matches!(request.run.phase, Phase::Failed | Phase::Refused))
    }

    /// Whether nothing of the job has run, or is about to.
    pub fn has_done_nothing(&self) -> bool {
        self.ending.is_none() && self.failures == 0 && self.open_request().is_none()
    }

    pub fn begin(&mut self, request: Request, attempt: JobAttempt) {
        if self.false_starts > 0 {
            self.attempts.pop();
        }
        self.attempts.push(attempt);
        self.request = Some(request);
    }

    pub fn with_run(mut self, run: Run) -> Self {
        if let Some(request) = &mut self.request {
            request.run = run;
        }
        self
    }

    /// Notes what ECS shows of the last attempt's task.
    pub fn note_task(&mut self, task: &Task) {
        let (Some(attempt), Some(request)) = (self.attempts.last_mut(), &self.request) else {
            return;
        };
        attempt.task_arn = Some(task.arn.clone());
        attempt.task_definition_arn.clone_from(&task.task_definition);
        attempt.log_stream = request.stream_prefix.as_ref().map(|prefix| format!("{prefix}{}", last_part(&task.arn)));
        attempt.exit_code = if task.stopped { task.exit_code_of(&attempt.container) } else { None };
    }

    pub fn note_success(&mut self) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.reason = Some("Completed".into());
        }
    }

    /// Notes that the last attempt has failed. Only one that `has_run` uses up a try.
    pub fn fail(&mut self, Diagnosis { cause, failure }: Diagnosis, has_run: bool, now: Timestamp) {
        let mut message = failure.message;
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        self.false_start = (!has_run).then(|| FalseStart {
            message: message.clone(),
            lacks_capacity: cause == Cause::NoCapacity,
            may_be_lag: matches!(cause, Cause::RoleNotAssumable | Cause::SecretNotReadable | Cause::LogsNotWritable),
        });
        if let Some(attempt) = self.attempts.last_mut() {
            (attempt.reason, attempt.message) = (Some(failure.reason), Some(message));
            if !has_run {
                (attempt.log_group, attempt.log_stream) = (None, None);
            }
        }
        if let Some(request) = &mut self.request {
            request.run = Run { since: now, ..request.run.in_phase(Phase::Failed) };
        }
        self.failures += u32::from(has_run);
        self.false_starts = if has_run { 0 } else { self.false_starts + 1 };
    }

    /// When the next task may be requested, if the last one has failed.
    pub fn next_try(&self) -> Option<Timestamp> {
        let doublings = (self.failures + self.false_starts).checked_sub(1)?.min(10);
        self.request.as_ref()?.run.since.checked_add((FIRST_WAIT * 2u32.pow(doublings)).min(LONGEST_WAIT)).ok()
    }

    /// What the last attempt says of its failure.
    pub fn last_cause(&self) -> &str {
        self.attempts.last().and_then(|attempt| attempt.message.as_deref()).unwrap_or_default()
    }
}

pub fn unknown_outcome(cause: &str) -> ConditionDetail {
    let message =
        format!("It may have run, but {cause}, so its outcome is unknown. It is not run again. Read its logs");
    ConditionDetail::new(Reason::OutcomeUnknown, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_is_taken_to_be_new_only_if_nothing_says_that_it_has_run() {
        let done =
            r#"{"job":"shop/fix","ending":{"at":"2026-01-01T00:00:00Z","detail":{"reason":"Complete","message":""}}}"#;
        let condition = |kind, reason| json!([{"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
        let cases = [
            ("fix", None, json!({}), None),
            ("fix", Some(done), json!({}), Some(Reason::Complete)),
            ("copy", Some(done), json!({}), None),
            ("fix", Some("{"), json!({}), Some(Reason::OutcomeUnknown)),
            ("fix", None, json!({"conditions": condition("Complete", "Complete")}), Some(Reason::Complete)),
            (
                "fix",
                None,
                json!({"conditions": condition("Failed", "DeadlineExceeded")}),
                Some(Reason::DeadlineExceeded),
            ),
            (
                "fix",
                None,
                json!({"attempts": [{"taskDefinitionArn": "", "container": ""}]}),
                Some(Reason::OutcomeUnknown),
            ),
        ];
        for (name, noted, status, expected) in cases {
            let annotations = noted.map(|text| json!({annotation::RUNS: text}));
            let meta = serde_json::from_value(json!({"namespace": "shop", "name": name, "annotations": annotations}));
            let record =
                JobRecord::of(&meta.unwrap(), Some(&serde_json::from_value(status.clone()).unwrap()), Timestamp::MIN);
            assert_eq!(record.ending.map(|ending| ending.detail.reason), expected, "{name} {noted:?} {status}");
        }
    }
}
