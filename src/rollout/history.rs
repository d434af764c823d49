//! The revisions of one workload, and what became of each. The JSON form of [`Attempt`] and
//! [`Stored`] is kept in ControllerRevisions, so later releases have to read it.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::deadline::Progress;
use super::evidence::DeploymentRef;
use super::network::NetworkChoice;
use super::promotion::Promotion;
use crate::api::{ConditionDetail, Failure, Route, SecretKey};
use crate::model::config;
use crate::model::limits::Usage;
use crate::model::needs::Needs;
use crate::model::revision::{GroupNames, Revision};
use crate::model::service_config::ServiceConfig;

pub const FORMAT: u32 = 1;
/// How many earlier revisions can still matter. More pile up only while nothing can be pruned.
pub const MOST_SUPERSEDED: usize = 5;

/// The part of a revision that never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub format: u32,
    pub revision: Revision,
    /// For the first revision of an adopted service: its settings when it was taken over.
    pub found: Option<Box<ServiceConfig>>,
}

#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub hash: String,
    pub generation: i64,
    /// When the user last asked for it.
    pub asked: Timestamp,
    /// When the current try began.
    pub started: Timestamp,
    /// How often it has been tried before.
    pub tries: u32,
    /// Whether the service has never been seen to serve. A failure may then remove it, if AWS agrees.
    pub first: bool,
    /// The `reconcile` annotation when it began.
    pub retry: Option<String>,
    /// How it passed preflight, which is not run again once it is recorded.
    pub preflight: Option<ConditionDetail>,
    /// The ids of the deployments that ECS had when the current try began.
    #[serde(default)]
    pub predecessors: Vec<String>,
    #[serde(rename = "carrier")]
    pub deployment: Option<DeploymentRef>,
    pub outcome: Outcome,
    /// While it is tried again unasked, what blocked the last try.
    pub blocked_by: Option<Failure>,
    /// When its deployment last moved forward.
    pub progress: Option<Progress>,
    /// The most tasks that the service has been allowed, which counts towards its namespace's limits.
    pub tasks: Option<i32>,
    /// What the environment said about the tasks' network, if anything.
    pub network: Option<NetworkChoice>,
    /// The hashes of the revisions that it replaces, until nothing of them serves any more.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supersedes: Vec<String>,
    /// Whether it replaces tasks of which history says nothing, until nothing of theirs serves any more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub supersedes_unknown: bool,
    #[serde(default, skip_serializing_if = "GroupNames::is_empty")]
    pub target_groups: GroupNames,
    /// The number that it had at first, once it has been returned to.
    pub number: Option<i64>,
    /// Whether it has been rolled out before, so that its steps have run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_return: bool,
    #[serde(default, skip_serializing_if = "Promotion::is_empty")]
    pub promotion: Promotion,
    /// The `abort` annotation, as it was last seen.
    pub abort: Option<String>,
    pub pin: Option<Box<Pin>>,
    /// The routes of the last spec that was admitted, if any has a login. They outlast a rollback.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logins: Vec<Route>,
}

/// A `rollback-to` annotation that is being followed, with digests of what the object asked for when it was set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    pub number: i64,
    pub spec: String,
    /// Of the values from ConfigMaps, if those were all there.
    pub values: Option<String>,
}

#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    #[default]
    Running,
    /// It may work: its deployment completed with no task to show that, or was replaced while its tasks served.
    Completed,
    Good,
    Failed(Box<Failed>),
}

impl Outcome {
    pub fn is_rolled_out(&self) -> bool {
        matches!(self, Self::Good | Self::Completed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failed {
    pub failure: Failure,
    pub at: Timestamp,
    /// Whether the cause lies outside the revision and may go away, so that it is tried again unasked.
    pub blocked: bool,
    /// Set if it was a shared resource that AWS refused.
    pub environment_generation: Option<i64>,
    /// Whether everything that it added has been removed.
    pub undone: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Higher is newer. A revision that is returned to gets a new one.
    pub order: i64,
    pub attempt: Attempt,
    /// Held in memory only while the revision could be converged.
    pub content: Option<Content>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub stored: Arc<Stored>,
    pub needs: Arc<Needs>,
}

impl Content {
    pub fn new(stored: Stored) -> Self {
        let mut needs = Needs::of(&stored.revision);
        // A service as it was found uses nothing that the environment provides.
        if stored.found.is_some() {
            (needs.balancers, needs.records, needs.discovery, needs.connect) = Default::default();
        }
        Self { needs: Arc::new(needs), stored: Arc::new(stored) }
    }
}

impl Entry {
    /// What users know it by. It never changes.
    pub fn number(&self) -> i64 {
        self.attempt.number.unwrap_or(self.order)
    }
}

impl Attempt {
    /// Whether this try or an earlier one has been rolled out.
    pub fn was_rolled_out(&self) -> bool {
        self.outcome.is_rolled_out() || self.is_return
    }

    pub fn supersedes_any(&self) -> bool {
        self.supersedes_unknown || !self.supersedes.is_empty()
    }

    /// As it is once nothing that it replaced serves any more.
    pub fn superseding_nothing(&self) -> Self {
        Self { supersedes: Vec::new(), supersedes_unknown: false, ..self.clone() }
    }

    pub fn failed(&self) -> Option<&Failed> {
        if let Outcome::Failed(failed) = &self.outcome { Some(failed) } else { None }
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(Vec<Entry>);

impl FromIterator<Entry> for History {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut history = Self(entries.into_iter().sorted_by_key(|entry| entry.order).collect());
        history.0.shrink_to_fit();
        history.drop_unused_content();
        history
    }
}

impl History {
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    pub fn newest(&self) -> Option<&Entry> {
        self.0.last()
    }

    pub fn find(&self, hash: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.attempt.hash == hash)
    }

    pub fn numbered(&self, number: i64) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.number() == number)
    }

    /// The revision that was rolled out last.
    pub fn serving(&self) -> Option<(&Attempt, &Content)> {
        self.active().into_iter().next().filter(|(attempt, _)| attempt.outcome.is_rolled_out())
    }

    /// The last good revision, or failing that the last whose deployment completed.
    pub fn fallback(&self) -> Option<&Entry> {
        let last = |outcome| self.0.iter().rfind(|entry| entry.attempt.outcome == outcome);
        last(Outcome::Good).or_else(|| last(Outcome::Completed)).filter(|entry| entry.content.is_some())
    }

    /// The revision that most recently said where the service is.
    pub fn latest_revision(&self) -> Option<&Revision> {
        self.0.iter().rev().find_map(|entry| Some(&entry.content.as_ref()?.stored.revision))
    }

    /// The revision whose task definition this is, unless someone else registered that.
    pub fn revision_with(&self, task_definition: &str) -> Option<&Revision> {
        let has_it =
            |entry: &&Entry| entry.attempt.deployment.as_ref().is_some_and(|it| it.task_definition == task_definition);
        let mut contents = self.0.iter().rev().filter(has_it).filter_map(|entry| entry.content.as_ref());
        contents.find(|content| content.stored.found.is_none()).map(|content| &content.stored.revision)
    }

    /// The revisions that have, or may have, something in AWS, with the one that serves first.
    pub fn active(&self) -> Vec<(&Attempt, &Content)> {
        let newest = self.newest().filter(|entry| entry.attempt.failed().is_none_or(|failed| !failed.undone));
        let mut entries: Vec<&Entry> = self.fallback().into_iter().chain(newest).collect();
        // One that completed with no tasks has taken over, though a failure would still return to the last good one.
        if let Some(completed) = newest.filter(|entry| entry.attempt.outcome == Outcome::Completed) {
            entries = vec![completed];
        }
        entries.extend(newest.iter().flat_map(|entry| &entry.attempt.supersedes).filter_map(|hash| self.find(hash)));
        let entries = entries.into_iter().unique_by(|entry| entry.order);
        entries.filter_map(|entry| Some((&entry.attempt, entry.content.as_ref()?))).collect()
    }

    /// The revisions beside `target` whose tasks may still run.
    pub fn previous(&self, target: &Entry) -> Vec<(&Attempt, &Content)> {
        let has_taken_over = |attempt: &Attempt| attempt.outcome.is_rolled_out() && attempt.supersedes.is_empty();
        if self.newest().is_some_and(|entry| has_taken_over(&entry.attempt)) {
            return Vec::new();
        }
        self.active().into_iter().filter(|(attempt, _)| attempt.hash != target.attempt.hash).collect()
    }

    /// The needs of the revisions that the service may end up with.
    pub fn lasting_needs(&self) -> Vec<Arc<Needs>> {
        let mut active = self.active();
        if self.newest().is_some_and(|entry| entry.attempt.outcome.is_rolled_out()) {
            active.truncate(1);
        }
        active.into_iter().map(|(_, content)| content.needs.clone()).collect()
    }

    /// What the service needs from its environment, with the revision that serves first.
    pub fn needs(&self) -> Vec<Arc<Needs>> {
        self.active().into_iter().map(|(_, content)| content.needs.clone()).collect()
    }

    /// The routes of the last spec that was admitted, if any has a login.
    pub fn logins(&self) -> &[Route] {
        self.newest().map_or(&[], |entry| &entry.attempt.logins)
    }

    /// The client secrets that its rules may need.
    pub fn client_secrets(&self) -> impl Iterator<Item = &SecretKey> {
        let routes = self.active().into_iter().map(|(_, content)| content.stored.revision.spec.routes.as_slice());
        routes.chain([self.logins()]).flat_map(config::client_secrets).map(|(_, key)| key)
    }

    /// The most tasks that the service has been allowed, if that has been recorded.
    pub fn tasks(&self) -> Option<i32> {
        self.newest()?.attempt.tasks
    }

    /// What the service would count for in its namespace with this many tasks, and with a `new` revision.
    pub fn usage(&self, tasks: i32, new: Option<(&Revision, &Needs)>) -> Usage {
        let active = self.active().into_iter().map(|(_, content)| (&content.stored.revision, &*content.needs));
        Usage::of(tasks, active.chain(new))
    }

    /// The entry that makes a revision the newest. One that it has already keeps its number.
    pub fn next_entry(&self, mut attempt: Attempt, revision: Revision) -> Entry {
        let order = self.newest().map_or(1, |newest| newest.order + i64::from(newest.attempt.hash != attempt.hash));
        attempt.number = self.find(&attempt.hash).map(Entry::number).filter(|number| *number != order);
        Entry { order, attempt, content: Some(Content::new(Stored { format: FORMAT, revision, found: None })) }
    }

    /// Adds an entry, or replaces the one with its hash.
    pub fn put(&mut self, entry: Entry) {
        self.remove(&entry.attempt.hash);
        self.0.reserve_exact(1);
        self.0.insert(self.0.partition_point(|other| other.order <= entry.order), entry);
        self.drop_unused_content();
    }

    fn drop_unused_content(&mut self) {
        let in_use = self.in_use();
        self.0.iter_mut().filter(|entry| !in_use.contains(&entry.order)).for_each(|entry| entry.content = None);
    }

    pub fn remove(&mut self, hash: &str) {
        self.0.retain(|entry| entry.attempt.hash != hash);
    }

    /// The hashes of those that are older than the newest `limit` and not in use.
    pub fn beyond(&self, limit: usize) -> Vec<String> {
        let mut in_use = self.in_use();
        let pinned = self.newest().and_then(|entry| self.numbered(entry.attempt.pin.as_ref()?.number));
        in_use.extend(pinned.map(|entry| entry.order));
        self.0
            .iter()
            .rev()
            .skip(limit)
            .filter(|entry| !in_use.contains(&entry.order))
            .map(|entry| entry.attempt.hash.clone())
            .collect()
    }

    fn in_use(&self) -> Vec<i64> {
        let active = self.active().into_iter().filter_map(|(attempt, _)| self.find(&attempt.hash));
        active.chain(self.fallback()).chain(self.newest()).map(|entry| entry.order).collect()
    }
}
