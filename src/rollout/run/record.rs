//! What is noted of the steps of one task definition, in a form that fits into a tag's value.
//!
//! The value is a list of words. A step that has succeeded is the digest of its name. The latest run
//! of any other is `digest:phase:id:attempt:since:retry`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::names::digest;

const MAX_TAG_VALUE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Purpose {
    PreDeploy,
    Job,
}

/// One request to run a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub purpose: Purpose,
    pub id: String,
    pub phase: Phase,
    /// A digest of the try that asked for it.
    pub attempt: String,
    /// When it was requested, or was first missed.
    pub since: Timestamp,
    /// A digest of the `reconcile` annotation at the time when it was missed.
    pub retry: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    /// ECS may or may not have got the request.
    Requested,
    /// ECS has answered that it started no task.
    Refused,
    Started,
    Failed,
    /// It may have run, and ECS does not show its task.
    Missing,
}

impl Run {
    /// Both its task's group and its idempotency token.
    pub fn token(&self) -> String {
        format!("{}-{}", self.purpose, self.id)
    }

    pub fn in_phase(&self, phase: Phase) -> Self {
        Self { phase, ..self.clone() }
    }

    /// The latest run of the step `name`.
    pub fn noted_in(value: &str, name: &str) -> Option<Self> {
        let key = key(name);
        value.split(' ').find_map(|word| match word.split(':').collect::<Vec<_>>()[..] {
            [step, phase, id, attempt, since, retry] if step == key => Some(Self {
                purpose: Purpose::PreDeploy,
                id: id.into(),
                // What a later release has noted may have run.
                phase: phase.parse().unwrap_or(Phase::Started),
                attempt: attempt.into(),
                since: since.parse().ok().and_then(|second| Timestamp::from_second(second).ok()).unwrap_or_default(),
                retry: retry.into(),
            }),
            _ => None,
        })
    }
}

fn key(name: &str) -> String {
    digest(&name, 5)
}

/// `value` with `run` as the latest run of the step `name`.
pub fn with_run(value: &str, name: &str, run: &Run) -> String {
    let Run { id, phase, attempt, since, retry, .. } = run;
    replace(value, name, format!("{}:{phase}:{id}:{attempt}:{}:{retry}", key(name), since.as_second()))
}

pub fn with_success(value: &str, name: &str) -> String {
    replace(value, name, key(name))
}

pub fn without(value: &str, name: &str) -> String {
    replace(value, name, String::new()).trim_end().into()
}

fn replace(value: &str, name: &str, word: String) -> String {
    let key = key(name);
    let mut words: Vec<&str> = value.split_whitespace().filter(|it| it.split(':').next() != Some(&key)).collect();
    words.push(&word);
    // Only steps that were renamed or removed again and again fill it. Their runs go first.
    while words.join(" ").len() > MAX_TAG_VALUE {
        let others = &words[..words.len() - 1];
        let oldest = others.iter().position(|it| it.contains(':')).unwrap_or(0);
        words.remove(oldest);
    }
    words.join(" ")
}
