//! Each kind of AWS resource: how it is read, what it takes to make it as wanted, and how that is done.
//!
//! Planning is pure, and yields an [`Operation`]. No kind knows another: what one means for another is for
//! the planner to say, and so is whether a resource is ours.

pub mod autoscaling;
pub mod certificate;
pub mod cluster;
pub mod common;
mod context;
mod diff;
pub mod discovery;
pub mod dns;
pub mod job_task;
pub mod listener;
pub mod load_balancer;
pub mod log_group;
pub mod lookups;
pub mod named_target_group;
pub mod pre_deploy;
pub mod registry;
pub mod role;
pub mod rule;
pub mod search;
pub mod secret;
pub mod security_group;
pub mod service;
pub mod subnets;
pub mod target_group;
pub mod task_definition;
mod vpc;
pub mod web_acl;

use std::fmt::Debug;
use std::time::Duration;

use serde_json::{Value, json};

pub use self::context::{KeepLogs, Phase, PlanContext, Release, Retention, SearchScope, Writer};
pub use self::diff::{Change, Diff, restart_tasks};
use self::search::{Search, Unclaimed};
use crate::api::ConditionDetail;
use crate::aws::permissions::Actions;
use crate::aws::{Aws, Result};
use crate::inventory::{Eventually, Expectations};
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::rollout::evidence::Task;

pub const HOW_TO_TAKE_OVER: &str =
    "to make this one the holder, set the annotation ecs-operator.dev/take-over on the environment to a new value";

/// A wanted resource.
pub trait Resource: 'static {
    type Live: Live;
    /// Whether `adopt` may take over one that has no owner.
    const ADOPTABLE: bool = false;
    /// Whether it is tagged with the Kubernetes cluster that holds it, even if a service owns it.
    const HELD: bool = false;

    /// The resource with this one's name, whoever owns it.
    fn find(&self, cx: &PlanContext) -> Eventually<Option<Self::Live>>;

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<<Self::Live as Live>::Operation>;

    /// The operation that makes the changes which this notes in `diff`. With none noted, it is not used.
    fn update(
        &self,
        _live: &Self::Live,
        _diff: &mut Diff,
        _cx: &PlanContext,
    ) -> Eventually<Option<<Self::Live as Live>::Operation>> {
        Ok(None)
    }

    /// What a plan shows of one that does not exist yet.
    fn describe(&self) -> Value {
        json!({})
    }

    /// The tags that it has in common with its owner's other resources.
    fn common_tags(&self, cx: &PlanContext) -> Tags {
        cx.stack.tags.clone()
    }

    /// Tags of its own, beside those.
    fn extra_tags(&self, _live: Option<&Self::Live>, _cx: &PlanContext) -> Tags {
        Tags::new()
    }

    /// How far AWS is with it, once nothing is left to change.
    fn progress(&self, _live: &Self::Live, _cx: &PlanContext) -> Eventually<Progress> {
        Ok(Progress::Done)
    }

    /// For a service that waits for a shared resource: what the environment has yet to do to it, if anything.
    fn awaited_change(&self, _live: &Self::Live, _cx: &PlanContext) -> Option<&'static str> {
        None
    }
}

/// A resource that exists.
pub trait Live: Sized + 'static {
    type Operation: Operation;
    /// Whether failing to write it is only worth a warning.
    const ADVISORY: bool = false;
    /// What the operator's IAM policy has to allow for it.
    const ACTIONS: &[Actions] = &[];

    fn id(&self) -> Id;

    fn output(&self) -> Output;

    fn owned_by(&self) -> OwnedBy<'_>;

    /// Everything of this kind that could belong to the context's owner. It needs no spec.
    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>>;

    /// Why it should stay although it is not wanted.
    fn keep(&self, _cx: &PlanContext) -> Eventually<Option<Keep>> {
        Ok(None)
    }

    /// None for a kind that has no tags.
    fn retag(&self, _retag: Retag, _cx: &PlanContext) -> Option<Self::Operation> {
        None
    }

    fn delete(&self, cx: &PlanContext) -> Self::Operation;

    /// Everyone's in the account and region, for `orphans`. A kind that another's search finds has none.
    fn search(_search: &Search) -> impl Future<Output = Result<Vec<Unclaimed>>> {
        async { Ok(Vec::new()) }
    }
}

/// A write to AWS, with all that it takes to make it.
pub trait Operation: Debug + Send + Sync + 'static {
    /// How old the readings that it was planned from may be, if that matters. A deletion's are always fresh.
    fn max_age(&self) -> Option<Duration> {
        None
    }

    fn apply(&self, aws: &Aws, expected: &mut Expectations) -> impl Future<Output = Result<()>> + Send;
}

/// What shows whose a resource is.
#[derive(Clone, Copy, Debug)]
pub enum OwnedBy<'a> {
    Tags(&'a Tags),
    /// It has no tags, and something else shows that it is ours.
    Ours,
    /// Someone else's, which will do as it is.
    Borrowed,
}

/// What stays of a resource's present permissions beside the wanted ones, since older tasks may need it.
#[derive(Clone, Debug, PartialEq)]
pub enum Retained<T> {
    Nothing,
    These(T),
    /// It is not known what they need.
    Everything,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Keep {
    /// Something that is not ours to remove depends on it.
    Needed(String),
    /// As `Needed`, once its tags have been changed to say so.
    Tagged(String, Retag),
    /// It can go once this has come to pass.
    Until(String),
    /// It can go once it has been unused for this long, during which this happens.
    For(Duration, &'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Done,
    /// Not finished, but what depends on it can go ahead.
    Usable(ConditionDetail),
    /// The same, and it takes a person to get any further.
    Degraded(ConditionDetail),
    /// The service's rollout is over and old tasks are gone, but it lacks tasks.
    RolledOut(ConditionDetail),
    StepFailed(Box<Task>),
}
