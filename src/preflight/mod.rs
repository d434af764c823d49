//! Looks up what an environment and a service refer to, and checks it before the first write.
//! Every problem is reported together, each with its fix.

mod certificates;
mod coverage;
mod environment;
mod network;
mod permissions;
mod probes;
mod service;
mod trials;
mod warnings;

use std::fmt::Display;

use itertools::Itertools;

pub use self::coverage::GivenCoverage;
pub use self::warnings::Warnings;
use crate::api::{EcsEnvironmentSpec, EcsServiceSpec, LoadBalancer};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::names::Owner;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Warning,
    /// The check could not be made.
    Unknown,
    Failed,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Check {
    pub subject: String,
    pub verdict: Verdict,
    pub message: String,
}

impl Check {
    pub fn new(subject: impl Display, verdict: Verdict, message: impl Display) -> Self {
        Self { subject: subject.to_string(), verdict, message: message.to_string() }
    }
}

pub struct Preflight<'a> {
    snapshot: Snapshot,
    owner: Owner,
    environment: &'a EcsEnvironmentSpec,
    pub checks: Vec<Check>,
    /// Whether a check still waits for the inventory.
    pub is_reading: bool,
    /// The first read that failed, if any did.
    pub unreadable: Option<crate::aws::AwsError>,
}

impl<'a> Preflight<'a> {
    pub fn new(snapshot: Snapshot, owner: &Owner, environment: &'a EcsEnvironmentSpec) -> Self {
        Self { snapshot, owner: owner.shared(), environment, checks: Vec::new(), is_reading: false, unreadable: None }
    }

    /// The checks with this verdict, in one line.
    pub fn summary(&self, verdict: Verdict) -> Option<String> {
        let mut found = self
            .checks
            .iter()
            .filter(|check| check.verdict == verdict)
            .map(|it| format!("{}: {}", it.subject, it.message))
            .unique();
        Some(found.join("; ")).filter(|summary| !summary.is_empty())
    }

    /// Under the wrong credentials everything else would seem to be missing too.
    pub fn is_in_right_account(&self) -> bool {
        let guard = self.environment.account_id.as_ref();
        guard.is_none_or(|id| *id == self.snapshot.location.account)
    }

    fn add(&mut self, subject: impl Display, verdict: Verdict, message: impl Display) {
        self.checks.push(Check::new(subject, verdict, message));
    }

    /// Records a check that passes with a value, or fails with its fix.
    fn check<T>(&mut self, subject: impl Display, found: Eventually<Result<T, String>>) -> Option<T> {
        match found {
            Ok(Ok(value)) => {
                self.add(subject, Verdict::Passed, "fine");
                return Some(value);
            }
            Ok(Err(problem)) => self.add(subject, Verdict::Failed, problem),
            Err(NotYet::Unreadable(error)) => {
                self.add(subject, Verdict::Unknown, &error);
                self.unreadable.get_or_insert(error);
            }
            Err(_) => self.is_reading = true,
        }
        None
    }

    fn exists<T>(&mut self, subject: impl Display, found: Eventually<Option<T>>, fix: &str) -> Option<T> {
        let place = format!("the account {} in {}", self.snapshot.location.account, self.snapshot.location.region);
        self.check(subject, found.map(|found| found.ok_or_else(|| format!("not found in {place}; {fix}"))))
    }
}

/// The environment's load balancers that a service's routes name.
pub fn balancers_of(spec: &EcsServiceSpec, environment: &EcsEnvironmentSpec) -> Vec<LoadBalancer> {
    let is_named =
        |balancer: &LoadBalancer| spec.routes.iter().any(|route| route.load_balancer() == Some(&balancer.name));
    environment.load_balancers().into_iter().filter(is_named).collect()
}
