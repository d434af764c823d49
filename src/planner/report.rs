//! What a pass has found of each resource, and the writes that it calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;

use super::Update;
use crate::api::{ConditionDetail, Kind, Ownership, Reason};
use crate::aws::AwsError;
use crate::inventory::{Eventually, NotYet, OutsideCall};
use crate::model::stack::{Id, Output};
use crate::resources::registry::AnyOperation;
use crate::resources::{Change, restart_tasks};
use crate::rollout::evidence::Task;

/// Its messages continue a sentence that starts with the resource.
#[derive(Clone, Debug, PartialEq)]
pub enum ResourceState {
    Ready,
    /// Something went wrong that nothing depends on.
    Warning(String),
    /// On its way, and what depends on it can go ahead.
    Busy(ConditionDetail),
    /// It can be used, but needs a person to become what it should be.
    Degraded(ConditionDetail),
    /// What depends on it has to wait.
    NotYet(NotYet),
    /// The revision cannot work.
    Rejected(Rejection),
    /// Something that it depends on is not there yet.
    NotReached,
    /// It is not wanted, but has to stay.
    Kept(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    Refused(AwsError),
    Step(Box<Task>),
}

impl ResourceState {
    pub fn lets_others_follow(&self) -> bool {
        matches!(self, Self::Ready | Self::Warning(_) | Self::Busy(_) | Self::Degraded(_))
    }

    pub fn is_reading(&self) -> bool {
        *self == Self::NotYet(NotYet::Reading)
    }

    pub fn is_stalled(&self) -> bool {
        matches!(self, Self::NotYet(not_yet) if not_yet.is_stalled())
    }
}

impl From<NotYet> for ResourceState {
    fn from(not_yet: NotYet) -> Self {
        let NotYet::Unreadable(error) = &not_yet else {
            return Self::NotYet(not_yet);
        };
        let ConditionDetail { reason, message } = error.into();
        let detail = ConditionDetail::new(reason, format!("cannot be read: {message}"));
        Self::NotYet(if not_yet.is_stalled() { NotYet::Stalled(detail) } else { NotYet::Waiting(detail) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

impl Verb {
    pub(super) fn in_progress(self) -> NotYet {
        match self {
            Self::Create => NotYet::waiting(Reason::Creating, "is being created"),
            Self::Update => NotYet::waiting(Reason::Updating, "is being updated"),
            Self::Delete => NotYet::waiting(Reason::Deleting, "is being deleted"),
        }
    }

    pub fn past_tense(self) -> &'static str {
        match self {
            Self::Create => "Created",
            Self::Update => "Updated",
            Self::Delete => "Deleted",
        }
    }
}

/// What has to be done to a resource, as people are told of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub verb: Verb,
    pub changes: Vec<Change>,
    /// What is to be created.
    pub description: Value,
}

impl Action {
    pub fn new(verb: Verb, changes: Vec<Change>) -> Self {
        Self { verb, changes, description: Value::Null }
    }
}

/// The operations of one action. They are applied in order, until one fails.
#[derive(Clone, Debug)]
pub struct Write {
    pub id: Id,
    pub action: Action,
    pub operations: Vec<Arc<dyn AnyOperation>>,
    /// Whether its failure is only worth a warning.
    pub is_advisory: bool,
    /// Whether it is asked for only once the new tasks have been rolled out.
    pub is_late: bool,
}

impl Write {
    /// The event that says it has been made, and whose call has made it necessary.
    pub fn event(&self, cause: Option<&OutsideCall>) -> Update {
        let done = self.action.verb.past_tense();
        let message = match self.action.verb {
            Verb::Update => format!(
                "{done} {} ({})",
                self.id,
                self.action.changes.iter().map(|change| change.field).unique().join(", ")
            ),
            Verb::Create | Verb::Delete => format!("{done} {}", self.id),
        };
        let message = match cause {
            Some(OutsideCall { caller, action, .. }) => {
                format!("{message}. CloudTrail says that {caller} called {action}")
            }
            None => message,
        };
        Update::Event { is_warning: cause.is_some(), reason: done.into(), message }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceReport {
    pub id: Id,
    pub ownership: Ownership,
    pub users: Option<usize>,
    /// Set if it exists.
    pub output: Option<Output>,
    pub state: ResourceState,
    pub action: Option<Action>,
    /// Whether it matches, and nothing of an earlier revision is left in it.
    pub is_rolled_out: bool,
    pub retry_in: Option<Duration>,
}

impl ResourceReport {
    pub(super) fn new(id: Id, ownership: Ownership) -> Self {
        let state = ResourceState::NotReached;
        Self { id, ownership, users: None, output: None, state, action: None, is_rolled_out: false, retry_in: None }
    }

    pub fn is_to_be(&self, verb: Verb) -> bool {
        self.action.as_ref().is_some_and(|action| action.verb == verb)
    }

    pub fn restarts_tasks(&self) -> bool {
        self.action.as_ref().is_some_and(|action| restart_tasks(&action.changes))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub wanted: Vec<ResourceReport>,
    /// What is ours and not wanted, in the order of its removal.
    pub leftovers: Vec<ResourceReport>,
    pub writes: Vec<Write>,
    /// Whether the wanted revision's tasks are the only ones left, and have been given the traffic.
    pub has_taken_over: bool,
    /// How the search for leftovers has ended, if there was one.
    pub search: Option<Eventually<()>>,
    pub search_again_in: Option<Duration>,
}

impl Report {
    pub fn resources(&self) -> impl Iterator<Item = &ResourceReport> {
        self.wanted.iter().chain(&self.leftovers)
    }

    pub fn service(&self) -> Option<&ResourceReport> {
        self.wanted.iter().find(|resource| resource.id.kind == Kind::Service)
    }

    /// Whether every listener rule that it wants has its hosts, its paths and its target group.
    pub fn are_rules_ready(&self) -> bool {
        let mut rules = self.wanted.iter().filter(|resource| resource.id.kind == Kind::ListenerRule);
        rules.all(|rule| rule.state == ResourceState::Ready)
    }

    pub fn outputs(&self) -> BTreeMap<Id, Output> {
        self.wanted.iter().filter_map(|resource| Some((resource.id.clone(), resource.output.clone()?))).collect()
    }

    /// Whether every kind has been searched for leftovers.
    pub fn is_searched(&self) -> bool {
        self.search == Some(Ok(()))
    }

    /// Whether nothing is left to remove.
    pub fn is_pruned(&self) -> bool {
        self.is_searched()
            && self
                .leftovers
                .iter()
                .all(|leftover| matches!(leftover.state, ResourceState::Kept(_) | ResourceState::Warning(_)))
    }

    pub fn is_reading(&self) -> bool {
        self.resources().any(|resource| resource.state.is_reading()) || self.search == Some(Err(NotYet::Reading))
    }

    /// What shows that the revision cannot work. It can without a certificate.
    pub fn rejection(&self) -> Option<(&ResourceReport, &Rejection)> {
        self.wanted.iter().filter(|resource| resource.id.kind != Kind::Certificate).find_map(|resource| match &resource
            .state
        {
            ResourceState::Rejected(rejection) => Some((resource, rejection)),
            _ => None,
        })
    }

    pub fn retry_in(&self) -> Option<Duration> {
        self.resources().filter_map(|resource| resource.retry_in).chain(self.search_again_in).min()
    }
}

/// What the services of an environment know of its writes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharedProgress {
    /// How the last write to each of these has failed.
    pub failures: BTreeMap<Id, ResourceState>,
    /// What is being deleted right now, and so cannot be used whatever the inventory says.
    pub being_deleted: BTreeSet<Id>,
}
